"""What other skeletons call our joints."""

from itertools import product

from unicon3r_cli.body.skeleton import FINGERS, SIDES

BoneNames = dict[str, str]
"""By the names of our joints."""

MIXAMO_PREFIX = "mixamorig:"
LIMB_JOINTS = ("hip", "knee", "ankle", "foot", "collar", "shoulder", "elbow", "wrist")
TRUNK_JOINTS = ("pelvis", "spine1", "spine2", "spine3", "neck", "head")
VRM_KNUCKLES = ("Proximal", "Intermediate", "Distal")
VRM_1_THUMB = ("Metacarpal", "Proximal", "Distal")
KNUCKLES = [(finger, number) for finger in FINGERS for number in (1, 2, 3)]


def _both_sides(trunk: str, limbs: str, fingers: list[str], pattern: str, sides: tuple[str, str]) -> BoneNames:
    """The names are in the order of `TRUNK_JOINTS`, `LIMB_JOINTS` and `KNUCKLES`."""
    joints = [*LIMB_JOINTS, *(f"{finger}{number}" for finger, number in KNUCKLES)]
    names = dict(zip(TRUNK_JOINTS, trunk.split()))
    for (ours, theirs), (joint, bone) in product(zip(SIDES, sides), zip(joints, [*limbs.split(), *fingers])):
        names[f"{ours}_{joint}"] = pattern.format(side=theirs, bone=bone)
    return names


def _vrm_finger(finger: str) -> str:
    return "Little" if finger == "pinky" else finger.title()


def _vrm(thumb: tuple[str, ...]) -> BoneNames:
    return _both_sides(
        "hips spine chest upperChest neck head",
        "UpperLeg LowerLeg Foot Toes Shoulder UpperArm LowerArm Hand",
        [_vrm_finger(finger) + (thumb if finger == "thumb" else VRM_KNUCKLES)[n - 1] for finger, n in KNUCKLES],
        "{side}{bone}",
        SIDES,
    )


LAFAN1 = _both_sides(
    "Hips Spine Spine1 Spine2 Neck Head",
    "UpLeg Leg Foot Toe Shoulder Arm ForeArm Hand",
    [],
    "{side}{bone}",
    ("Left", "Right"),
)
MIXAMO = _both_sides(
    "Hips Spine Spine1 Spine2 Neck Head",
    "UpLeg Leg Foot ToeBase Shoulder Arm ForeArm Hand",
    [f"Hand{finger.title()}{number}" for finger, number in KNUCKLES],
    "{side}{bone}",
    ("Left", "Right"),
) | {"jaw": "Jaw", "left_eye_smplhf": "LeftEye", "right_eye_smplhf": "RightEye"}
UNREAL = _both_sides(
    "pelvis spine_01 spine_02 spine_03 neck_01 head",
    "thigh calf foot ball clavicle upperarm lowerarm hand",
    [f"{finger}_0{number}" for finger, number in KNUCKLES],
    "{bone}_{side}",
    ("l", "r"),
)
VROID = _both_sides(
    "J_Bip_C_Hips J_Bip_C_Spine J_Bip_C_Chest J_Bip_C_UpperChest J_Bip_C_Neck J_Bip_C_Head",
    "UpperLeg LowerLeg Foot ToeBase Shoulder UpperArm LowerArm Hand",
    [f"{_vrm_finger(finger)}{number}" for finger, number in KNUCKLES],
    "J_Bip_{side}_{bone}",
    ("L", "R"),
)
VRM_0 = _vrm(VRM_KNUCKLES)
VRM_1 = _vrm(VRM_1_THUMB)


def mixamo_name(joint: str) -> str:
    return MIXAMO_PREFIX + MIXAMO[joint]
