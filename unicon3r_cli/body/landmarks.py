"""The 33 landmarks that evidence about a person is given in: BlazePose's."""

import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, JOINT_NAMES, SIDES, mirrored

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
MIN_VISIBILITY = 0.2
"""At or below it, a landmark counts as unseen."""

# Each landmark's joint, and its offset in metres on the left of the T-pose.
ATTACHED = {
    "nose": ("head", (0, 0.01, 0.115)),
    "eye": ("head", (0.032, 0.043, 0.085)),
    "ear": ("head", (0.072, 0.025, 0.0)),
    "shoulder": ("shoulder", (0, 0, 0)),
    "elbow": ("elbow", (0, 0, 0)),
    "wrist": ("wrist", (0, 0, 0)),
    "pinky": ("wrist", (0.085, -0.005, -0.03)),
    "index": ("wrist", (0.1, -0.005, 0.025)),
    "hip": ("hip", (-0.01, 0, 0)),
    "knee": ("knee", (0, 0, 0)),
    "ankle": ("ankle", (0, 0, 0)),
    "heel": ("ankle", (0, -0.055, -0.045)),
    "toe": ("ankle", (0, -0.07, 0.195)),
}


def attachment(landmark: str) -> tuple[int, Float[np.ndarray, "3"]]:
    """The joint that carries a landmark, and the landmark's offset from it in the T-pose."""
    side, _, part = landmark.rpartition("_")
    joint, offset = ATTACHED[part]
    return JOINT.get(f"{side}_{joint}", JOINT["head"]), np.array(offset) * [-1 if side == "right" else 1, 1, 1]


def both(*parts: str) -> list[int]:
    """The left and right landmark of each part."""
    return [LANDMARK[f"{side}_{part}"] for part in parts for side in SIDES]


def _landmarks_of(joint: str) -> list[int]:
    """The two landmarks that show where a joint is; for a limb's joint, the same one twice."""
    side, _, part = joint.partition("_")
    if side in SIDES:
        return [LANDMARK[f"{side}_" + {"foot": "toe", "collar": "shoulder"}.get(part, part)]] * 2
    return both({"pelvis": "hip", "spine1": "hip", "head": "ear"}.get(joint, "shoulder"))


_JOINT_LANDMARKS = np.array([_landmarks_of(name) for name in JOINT_NAMES[:BODY_JOINTS]])


def joint_confidence(visibility: Float[np.ndarray, "33"]) -> Float[np.ndarray, "55"]:
    """How well each joint was seen, from the landmarks' visibility. The face and fingers never are."""
    visible = np.where(visibility > MIN_VISIBILITY, visibility, 0)
    return np.r_[visible[_JOINT_LANDMARKS].mean(1), np.zeros(55 - BODY_JOINTS)]
