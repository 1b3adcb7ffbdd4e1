"""Fingers, for a model that does not see them."""

import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.model import Body
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, JOINT_NAMES, SIDES

CURL = (0.3, 0.45, 0.25)
"""Radians at a resting finger's three joints, from the knuckle out."""
FINGER_SHARES = {"index": 0.8, "middle": 1.0, "ring": 1.1, "pinky": 1.2}


def _resting(side: str) -> Float[np.ndarray, "33 3"]:
    """In the T-pose a palm faces down, so fingers curl about Z."""
    pose = np.zeros((len(JOINT_NAMES), 3))
    for finger, share in FINGER_SHARES.items():
        for number, angle in enumerate(CURL, 1):
            pose[JOINT[f"{side}_{finger}{number}"], 2] = share * angle * (-1 if side == "left" else 1)
    return pose[BODY_JOINTS:]


class Hands:
    def __init__(self, body: Body) -> None:
        self.parts = [body.part(f"{side}_hand") for side in SIDES]
        self.resting = np.array([_resting(side) for side in SIDES])

    def pose(self, contact: Float[np.ndarray, " vertices"]) -> Float[np.ndarray, "33 3"]:
        """The joints after the body's. A hand opens as it touches, since holding takes its fingers to be flat."""
        free = [1 - contact[part].max() for part in self.parts]
        return np.tensordot(free, self.resting, 1)
