"""The person network's keypoints: the body's joints, then the landmarks on the face, hands and feet."""

import numpy as np

from unicon3r_cli.body.landmarks import LANDMARK_NAMES, attachment
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT_NAMES, PARENTS, mirrored

_TIPS = [name for name in LANDMARK_NAMES if name.endswith(("nose", "eye", "ear", "pinky", "index", "heel", "toe"))]
KEYPOINT_NAMES = (*JOINT_NAMES[:BODY_JOINTS], *_TIPS)
KEYPOINT = {name: index for index, name in enumerate(KEYPOINT_NAMES)}
OTHER_KEYPOINT = np.array([KEYPOINT[mirrored(name)] for name in KEYPOINT_NAMES])

KEYPOINT_PARENTS = np.array([0, *PARENTS[1:BODY_JOINTS], *(attachment(name)[0] for name in _TIPS)])
"""The joint whose rotation carries each keypoint. The pelvis is its own."""
TIP_OFFSETS = np.array([attachment(name)[1] for name in _TIPS])
"""Metres from its parent, in the T-pose, of each keypoint that is no joint."""

_STAND_INS = {"inner": "eye", "outer": "eye", "thumb": "index"}


def _nearest(landmark: str) -> int:
    if landmark.endswith(("nose", "mouth")):
        return KEYPOINT["nose"]
    side, *_, part = landmark.split("_")
    return KEYPOINT[f"{side}_{_STAND_INS.get(part, part)}"]


LANDMARK_KEYPOINTS = np.array([_nearest(name) for name in LANDMARK_NAMES])
"""The keypoint at each of the 33 landmarks, or the nearest one."""
