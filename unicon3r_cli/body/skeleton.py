"""SMPL-X's 55 joints: their names, order and parents."""

import numpy as np

SIDES = ("left", "right")
FINGERS = ("index", "middle", "pinky", "ring", "thumb")

JOINT_NAMES = (
    *("pelvis", "left_hip", "right_hip", "spine1", "left_knee", "right_knee", "spine2", "left_ankle", "right_ankle"),
    *("spine3", "left_foot", "right_foot", "neck", "left_collar", "right_collar", "head"),
    *("left_shoulder", "right_shoulder", "left_elbow", "right_elbow", "left_wrist", "right_wrist"),
    *("jaw", "left_eye_smplhf", "right_eye_smplhf"),
    *(f"{side}_{finger}{n}" for side in SIDES for finger in FINGERS for n in (1, 2, 3)),
)
JOINT = {name: index for index, name in enumerate(JOINT_NAMES)}

BODY_JOINTS = 22
"""The joints before the face and fingers."""

PARENTS = np.array(
    [-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 15, 15, 15]
    + [j - 1 if (j - 25) % 3 else 20 + (j >= 40) for j in range(25, 55)]
)

BODY_JOINT_OF = np.arange(55)
"""A finger's wrist, the face's head, and any other joint itself."""
for _child in range(BODY_JOINTS, 55):
    BODY_JOINT_OF[_child] = BODY_JOINT_OF[PARENTS[_child]]

MOVED_BY = np.eye(BODY_JOINTS, dtype=bool)
"""Whether what hangs on the row's joint moves when the column's joint turns."""
for _child in range(1, BODY_JOINTS):
    MOVED_BY[_child] |= MOVED_BY[PARENTS[_child]]


def mirrored(name: str) -> str:
    """The name of the same thing on the other side of the body."""
    return name.replace("left", "right") if "left" in name else name.replace("right", "left")


OTHER_JOINT = np.array([JOINT[mirrored(name)] for name in JOINT_NAMES])
