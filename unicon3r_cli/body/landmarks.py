"""The 33 landmarks that evidence about a person is given in: BlazePose's."""

import numpy as np

from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT_NAMES, SIDES, mirrored
from unicon3r_cli.geometry import Array

_PAIRS = (
    "ear",
    "mouth",
    "shoulder",
    "elbow",
    "wrist",
    "pinky",
    "index",
    "thumb",
    "hip",
    "knee",
    "ankle",
    "heel",
    "toe",
)
LANDMARK_NAMES = (
    "nose",
    *(f"{side}_{part}" for side in SIDES for part in ("eye_inner", "eye", "eye_outer")),
    *(f"{side}_{part}" for part in _PAIRS for side in SIDES),
)
LANDMARK = {name: index for index, name in enumerate(LANDMARK_NAMES)}
OTHER_SIDE = np.array([LANDMARK[mirrored(name)] for name in LANDMARK_NAMES])


def both(*parts: str) -> list[int]:
    """The left and right landmark of each part."""
    return [LANDMARK[f"{side}_{part}"] for part in parts for side in SIDES]


def _witnesses(joint: str) -> list[int]:
    """The two landmarks that show where a joint is; for a limb's joint, the same one twice."""
    side, _, part = joint.partition("_")
    if side in SIDES:
        return [LANDMARK[f"{side}_" + {"foot": "toe", "collar": "shoulder"}.get(part, part)]] * 2
    return both({"pelvis": "hip", "spine1": "hip", "head": "ear"}.get(joint, "shoulder"))


_WITNESSES = np.array([_witnesses(name) for name in JOINT_NAMES[:BODY_JOINTS]])


def joint_confidence(visibility: Array) -> Array:
    """(55): how well each joint was seen, from the landmarks' visibility. The face and fingers never are."""
    return np.r_[np.where(visibility > 0.2, visibility, 0)[_WITNESSES].mean(1), np.zeros(55 - BODY_JOINTS)]
