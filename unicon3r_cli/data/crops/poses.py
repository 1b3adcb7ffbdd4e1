"""Poses to render: captured and acted ones, with limbs and whole bodies turned at random so that none is unheard of.

Poses are axis-angles in the parent. In the T-pose a body faces +Z with its left at +X.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from unicon3r_cli.body.model import default_body, forward_kinematics
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, JOINT_NAMES, OTHER_JOINT, SIDES
from unicon3r_cli.core.geometry import to_axis_angle, to_matrix
from unicon3r_cli.data.crops.dice import Dice
from unicon3r_cli.data.motions.acts import ACTS, act
from unicon3r_cli.data.motions.capture import resampled
from unicon3r_cli.data.motions.clips import read_clip
from unicon3r_cli.data.motions.take import Y, turn

Pose = Float[np.ndarray, "22 3"]
MIRROR = np.array([1, -1, -1])
RAREST = 2.5
"""How many times as often as a typical captured pose the most unusual ones are drawn."""
ACTED_SHARE = 0.2


def _joints(*parts: str) -> Int[np.ndarray, "2 parts"]:
    """The left ones, then the right."""
    return np.array([[JOINT[f"{side}_{part}"] for part in parts] for side in SIDES])


ARMS = _joints("collar", "shoulder", "elbow", "wrist")
LEGS = _joints("hip", "knee", "ankle", "foot")
SPINE = [JOINT[name] for name in ("spine1", "spine2", "spine3")]
NECK = [JOINT["neck"], JOINT["head"]]
FINGERS = np.array([[j for j in range(25, 55) if JOINT_NAMES[j].startswith(side)][:12] for side in SIDES])
_JITTER_BY_PART = {"neck": 0.1, "head": 0.15, "collar": 0.06, "wrist": 0.22, "ankle": 0.08, "knee": 0.02}
JITTER = np.array([[_JITTER_BY_PART.get(name.rpartition("_")[2], 0.04)] for name in JOINT_NAMES[:BODY_JOINTS]])
"""Standard deviations in radians."""
TRUNK_RADIUS = 0.115
LEG_RADIUS = 0.085
"""Metres: a limb this near the middle of the trunk, or of the other leg, would be inside it."""


def pose_bank(clips: Sequence[Path], acts: int, count: int, seed: int) -> Float[np.ndarray, "count 22 3"]:
    """Poses drawn from captured clips and from `acts` synthesised takes, the unusual ones most often."""
    dice = Dice(seed)
    acted = np.concatenate([act(dice.pick(list(ACTS)), 3.0, dice).motion.rotations for _ in range(acts)])
    drawn = acted[dice.integers(len(acted), size=round(count * ACTED_SHARE) if clips else count)]
    if clips:
        captured = np.concatenate([resampled(read_clip(path), 120.0, dice)[0] for path in clips])
        features = np.c_[captured[:, 0, 1], captured[:, 1:, :2].reshape(len(captured), -1) / 2]
        rarity = np.sort(cdist(features, features[dice.integers(len(features), size=400)]), 1)[:, 4]
        odds = (rarity / np.median(rarity)).clip(1 / RAREST, RAREST)
        drawn = np.r_[drawn, captured[dice.choice(len(captured), count - len(drawn), p=odds / odds.sum())]]
    return to_axis_angle(drawn).astype(np.float16)


def draw_pose(
    bank: Float[np.ndarray, "poses 22 3"], aloft: bool, dice: Dice
) -> tuple[Float[np.ndarray, "55 3 3"], Float[np.ndarray, " 2"]]:
    """Each joint's rotation in the world, and how far each hand's fingers curl."""
    rest = default_body().joint_template
    pose = np.zeros((len(rest), 3))
    curls = np.array([dice.pick([0.05, 0.25, 0.4, 1.1]) for _ in SIDES])
    pose[FINGERS, 2] = (curls * [-1, 1])[:, None]
    for _ in range(4):
        pose[:BODY_JOINTS] = _varied(bank, aloft, dice)
        local = to_matrix(pose)
        local[0] = _tumble(aloft, dice) @ turn(Y, dice.between(0, 2 * np.pi)) @ local[0]
        R_world_joint, joints = forward_kinematics(rest, local)
        if not _passes_through_itself(joints):
            break
    return R_world_joint, curls


def _varied(bank: Float[np.ndarray, "poses 22 3"], aloft: bool, dice: Dice) -> Pose:
    pose = bank[dice.integers(len(bank))].astype(float)
    if dice.chance(0.22):
        _stand_or_crouch(pose, dice)
    elif dice.chance(0.3 if aloft else 0.08):
        _set_pair(pose, LEGS, _any_leg(dice), _any_leg(dice), dice)
    elif dice.chance(0.3):  # captured knees are seldom straight
        knees = LEGS[:, 1]
        pose[knees, 0] -= dice.between(0, 0.25) * np.exp(-((pose[knees, 0] / 0.5) ** 2)) * (pose[knees, 0] > -0.05)
    if dice.chance(0.5 if aloft else 0.15):
        _set_pair(pose, ARMS, _any_arm(dice), _any_arm(dice), dice)
    elif dice.chance(0.25):
        arms = dice.pick([ARMS[0], ARMS[1], ARMS.ravel()])
        pose[arms] = bank[dice.integers(len(bank))][arms]
    if dice.chance(0.3):
        pose[SPINE] += dice.normal([0.03, 0, 0], [0.1, 0.08, 0.06])
    _lift_shoulders(pose, dice)
    pose += JITTER * dice.normal(size=pose.shape)
    return pose[OTHER_JOINT[:BODY_JOINTS]] * MIRROR if dice.chance(0.5) else pose


def _set_pair(
    pose: Pose,
    joints: Int[np.ndarray, "2 4"],
    one: Float[np.ndarray, "4 3"],
    another: Float[np.ndarray, "4 3"],
    dice: Dice,
) -> None:
    """Give the left limb one left-sided pose, and the right one much the same, another, or leave it."""
    pose[joints[0]] = one
    if dice.chance(0.8):
        pose[joints[1]] = MIRROR * (one + dice.between(0, 0.2) * (another - one) if dice.chance(0.6) else another)


def _any_arm(dice: Dice) -> Float[np.ndarray, "4 3"]:
    lift = np.arcsin(dice.between(-1, 1))
    forwards = dice.between(-0.7 if lift < 0.3 else 0, 1.9)
    # The arm hangs down, swings up in its plane, and twists about itself.
    twist = dice.between(-1.0, 1.0) + forwards * dice.between(0.5, 1) * max(np.sin(-lift), 0)
    twist -= max(lift, 0) * dice.between(0.3, 1.0)
    shoulder = Rotation.from_euler("xzy", [twist, lift, -forwards]).as_rotvec()
    bend = dice.pick([dice.between(0, 0.4), dice.between(0, 2.5), dice.between(0, 2.5)])
    pronation = dice.between(-1.2, 1.0)
    elbow = Rotation.from_euler("xy", [pronation / 2, -bend]).as_rotvec()
    wrist = [pronation / 2, 0, dice.between(-0.4, 0.9)]
    return np.array([np.zeros(3), shoulder, elbow, wrist])


def _any_leg(dice: Dice) -> Float[np.ndarray, "4 3"]:
    flexion = dice.between(-0.4, 2.1)
    spread = dice.between(-0.15, 0.5) + dice.chance(0.15) * dice.between(0, 0.7)
    hip = Rotation.from_euler("yzx", [dice.normal(0.1, 0.25), spread, -flexion]).as_rotvec()
    bend = dice.pick([dice.between(-0.17, 0.5), dice.between(0, 2.4), dice.between(0, 2.4)])
    return np.array([hip, [bend, 0, 0], [dice.between(-0.4, 0.8), 0, 0], np.zeros(3)])


def _stand_or_crouch(pose: Pose, dice: Dice) -> None:
    """Both feet flat, anywhere from standing straight to a full squat or a deep bow."""
    depth = dice.pick([0, dice.random(), dice.random()])
    thigh = depth * dice.between(1.3, 2.0) + dice.normal(-0.07, 0.05)
    shin = np.sqrt(depth) * dice.between(0.3, 0.7) + dice.between(-0.1, 0.02) + 0.1 * dice.random() ** 3
    shin = max(shin, -0.2 - thigh)
    lean = np.sqrt(depth) * dice.between(0.1, 1.0) + dice.normal(0, 0.05) + dice.chance(0.15) * dice.between(0, 1.2)
    rounded = dice.between(0, 0.5) * lean + dice.between(0, 0.25) * depth
    pose[0] = [lean - rounded, 0, 0]
    pose[SPINE] = [rounded / len(SPINE), 0, 0]
    pose[NECK] = [dice.between(-0.35, 0) * lean, 0, 0]
    spread = dice.between(-0.05, 0.14)
    R_world_leg = Rotation.from_euler("xzy", [-thigh, spread, dice.between(0, 0.35)])
    hip = (Rotation.from_rotvec(pose[0]).inv() * R_world_leg).as_rotvec()
    pose[LEGS[0]] = [hip, [thigh + shin, 0, 0], [-shin, 0, -spread], np.zeros(3)]
    pose[LEGS[1]] = pose[LEGS[0]] * MIRROR


def _lift_shoulders(pose: Pose, dice: Dice) -> None:
    """A raised arm takes its shoulder up with it, which captured skeletons leave out. The arm keeps its direction."""
    collars, shoulders = to_matrix(pose[ARMS[:, :2].T])
    arms = collars @ shoulders
    raised = (arms[:, 1, 0] * [1, -1] + 0.3).clip(0)
    lift = raised * dice.between(0.1, 0.5) + dice.normal(0, 0.05) + dice.chance(0.08) * dice.between(0, 0.3)
    forwards = arms[:, 2, 0] * [1, -1] * dice.between(0, 0.25) + dice.normal(0, 0.06)
    wanted = np.c_[np.zeros(2), -forwards, lift] * [[1, 1, 1], MIRROR]
    pose[ARMS[:, 0]] += dice.between(0.5, 1) * (wanted - pose[ARMS[:, 0]])
    pose[ARMS[:, 1]] = to_axis_angle(to_matrix(pose[ARMS[:, 0]]).mT @ arms)


def _tumble(aloft: bool, dice: Dice) -> Float[np.ndarray, "3 3"]:
    if dice.chance(0.12 if aloft else 0.03):
        return Rotation.random(rng=dice).as_matrix()
    return to_matrix(dice.normal(0, 0.45 if dice.chance(0.4 if aloft else 0.04) else 0.015, 3))


def _passes_through_itself(joints: Float[np.ndarray, "55 3"]) -> bool:
    along = np.linspace(0, 1, 5)[:, None]
    forearms, thighs, shins = (
        joints[ends[:, :1]] + along * (joints[ends[:, 1:]] - joints[ends[:, :1]])
        for ends in (ARMS[:, 2:], LEGS[:, :2], LEGS[:, 1:3])
    )
    trunk = joints[[0, *SPINE, *NECK]]
    legs = np.concatenate([thighs, shins], 1)
    return bool(
        cdist(forearms.reshape(-1, 3), trunk).min() < TRUNK_RADIUS
        or cdist(forearms.reshape(-1, 3), thighs.reshape(-1, 3)).min() < LEG_RADIUS * 0.8
        or cdist(*legs).min() < LEG_RADIUS
    )
