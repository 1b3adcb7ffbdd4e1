"""Make a take of captured motion: a new body, its feet planted, and something under whatever rests above the floor."""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.ndimage import binary_closing, binary_opening, gaussian_filter1d, label

from unicon3r_cli.body.model import default_body, forward_kinematics
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, OTHER_JOINT, SIDES
from unicon3r_cli.core.geometry import nearest_rotation, rotation_between, unit
from unicon3r_cli.core.runs import runs
from unicon3r_cli.data.motions.clips import Clip
from unicon3r_cli.data.motions.supports import on_platform, support
from unicon3r_cli.data.motions.take import FPS, MIRROR, PATCH_DEPTH, Block, Motion, Take, X, Y, random_shape, turn
from unicon3r_cli.data.shapes import BodyRotations, Trajectory

RESTING_SPEED = 0.3
"""Metres a second. A part that is slower may be resting on something."""
NEAR_FLOOR = 0.07
"""Metres. A still part that is lower is on the floor."""
STANDING_SPEED = 0.15
"""Metres a second, of the ankle of a foot that stands."""
LEVEL_COSINE = 0.85
"""Of a standing foot's tilt."""
MOST_TOE_BEND = 0.95
"""Radians."""
SHORTEST_CLIP = 0.8
"""Seconds."""
FLOOR_DRIFT = 0.13
"""Metres. If the lowest resting part is no higher, the body is lowered or lifted to put it on the floor."""
SUPPORT_GAP = 0.04
"""Metres. A raised part that is nearer to a block needs no other."""
FALLING_MARGIN = 0.3
"""Metres that the weight may lie outside all that touches, in a take that is kept."""
LEANING_MARGIN = 0.2
"""Metres that the weight may lie outside all that touches, before another part must bear it."""
LONGEST_UNSUPPORTED = 0.8
"""Seconds."""
BALANCING_SPEED = 0.8
"""Metres a second. A faster body need not be over what it touches."""
PERCHED_SPEED = 0.03
"""Metres a second, of a seat that is too still for a half squat."""
LOWEST_PERCH = 0.55
"""Metres from the lower foot up to the pelvis."""
HIGHEST_PERCH = 0.78
"""Likewise."""
HIGHEST_SEAT = 0.85
"""Likewise, for a seat that the body needs for its balance."""
BEARERS = ((["left_foot", "right_foot"], 0.2, 4), (["seat"], 0.15, 7), (["left_hand", "right_hand"], 0.07, 7))
"""Parts that may rest above the floor: under what speed, in metres a second, and for at least how many frames."""

PartPoints = Float[np.ndarray, "frames parts 3"]
PartSpeeds = Float[np.ndarray, "frames parts"]
PartFlags = Bool[np.ndarray, "frames parts"]


def _speeds(points: Trajectory, fps: float) -> Float[np.ndarray, " frames"]:
    return np.linalg.norm(np.gradient(points, axis=0), axis=-1) * fps


def resampled(clip: Clip, seconds: float, rng: np.random.Generator) -> tuple[BodyRotations, Trajectory, float]:
    """Some of a clip, at another pace, with its standing feet level and its toes bent. Also its floor's height."""
    rest = default_body().joint_template
    step = max(round(clip.fps / FPS), 1)
    R, joints = forward_kinematics(rest, clip.rotations[::step])
    joints += clip.pelvis[::step, None] - rest[0]
    floor = float(np.percentile(joints[..., 1].min(1), 10)) - 0.025

    step_frames = clip.fps / FPS * rng.uniform(0.85, 1.15)
    places = np.arange(
        rng.uniform(0, max(len(clip.pelvis) - seconds * FPS * step_frames, 0)), len(clip.pelvis) - 1, step_frames
    )
    before, share = (x[: round(seconds * FPS)] for x in np.divmod(places, 1))
    before = before.astype(int)
    rotations = nearest_rotation(
        clip.rotations[before] + share[:, None, None, None] * np.diff(clip.rotations, axis=0)[before]
    )
    for ankle, ball in ((JOINT[f"{side}_ankle"], JOINT[f"{side}_foot"]) for side in SIDES):
        standing = (_speeds(joints[:, ankle], clip.fps / step) < STANDING_SPEED) & (R[:, ankle, 1, 1] > LEVEL_COSINE)
        if standing.sum() > 3:
            rotations[:, ankle] @= rotation_between(Y, unit(np.median(R[standing, ankle, 1], 0)))
        pitch = -np.arcsin(forward_kinematics(rest, rotations)[0][:, ankle, 1, 2].clip(-1, 1))
        low = np.exp(-(((joints[before // step, ball, 1] - floor) / 0.12) ** 4))
        rotations[:, ball] = turn(X, -pitch.clip(0, MOST_TOE_BEND) * low)
    return rotations, clip.pelvis[before] + share[:, None] * np.diff(clip.pelvis, axis=0)[before], floor


def _grounded(motion: Motion, parts: list[Int[np.ndarray, " vertices"]]) -> tuple[Motion, PartPoints, PartSpeeds]:
    """The motion with its lowest resting part on the floor, and the place and speed of each part's lowest point."""
    frames = np.arange(len(motion.pose))
    lowest = np.stack([part[motion.vertices[:, part, 1].argmin(1)] for part in parts], 1)
    points = motion.vertices[frames[:, None], lowest]
    around = (frames + np.c_[[-1, 1]]).clip(0, frames[-1])
    speeds = FPS * np.linalg.norm(motion.vertices[around[..., None], lowest] - points, axis=-1).min(0)
    bottom = np.where(speeds < RESTING_SPEED, points[..., 1], np.inf).min(1)
    if (grounded := bottom < FLOOR_DRIFT).any():
        drops = gaussian_filter1d(np.interp(frames, frames[grounded], bottom[grounded]), 2)
        motion = motion.moved(-np.outer(drops, Y))
        points = points - np.outer(drops, Y)[:, None]
    return motion, points, speeds


def captured(name: str, clip: Clip, seconds: float, rng: np.random.Generator) -> Take | None:
    """None if the motion is too short, or hangs in the air with no support that we can find."""
    if len(clip.pelvis) < SHORTEST_CLIP * clip.fps:
        return None
    body = default_body()
    shape = random_shape(rng)
    rotations, pelvis, floor = resampled(clip, seconds, rng)
    if rng.random() < 0.5:
        rotations = rotations[:, OTHER_JOINT[:BODY_JOINTS]] * MIRROR[:3, :3]
        pelvis = pelvis * [-1, 1, 1]
    growth = body.rest_joints(shape)[1, 1] / body.joint_template[1, 1]
    motion = Motion.of(rotations, growth * (pelvis - [pelvis[:, 0].mean(), floor, pelvis[:, 2].mean()]), shape)

    parts = [body.part(name) for name in body.part_names]
    frames = np.arange(len(rotations))
    motion, points, speeds = _grounded(motion, parts)
    on_floor = (points[..., 1] < NEAR_FLOOR * np.exp(-speeds / 1.5)) & (speeds < 2 * RESTING_SPEED)

    raised = _raised(motion, points, speeds, on_floor)
    contact = np.zeros(motion.vertices.shape[:2])
    for index, part in enumerate(parts):
        low = motion.vertices[:, part, 1] < points[:, index, 1, None] + PATCH_DEPTH
        contact[:, part] = low & (on_floor | raised)[:, index, None]
    motion = motion.held(contact)
    blocks: list[Block] = []
    for index, part in enumerate(parts):
        for span in runs(raised[:, index]):
            if np.median(Take(name, motion, blocks).distance(motion.vertices[span][:, part]).min(1)) > SUPPORT_GAP:
                blocks += support(motion, frames[span], part, "under", rng)
    if rng.random() < 0.08:
        motion, blocks = on_platform(motion, blocks, rng)
    take = Take(name, motion, blocks)
    falling = _needs_support(motion, motion.vertices[:, ::3], take.contact[:, ::3], FALLING_MARGIN)
    unsupported = falling | ~take.contact.any(1)
    return None if binary_opening(unsupported, np.ones(round(LONGEST_UNSUPPORTED * FPS))).any() else take


def _needs_support(
    motion: Motion,
    points: Float[np.ndarray, "frames points 3"],
    touching: Bool[np.ndarray, "frames points"],
    margin: float,
) -> Bool[np.ndarray, " frames"]:
    """Whether the body is slow, and its weight lies well outside those of the points that touch."""
    centre = motion.vertices[:, ::10].mean(1) / 2 + motion.joints[:, 0] / 2
    low = np.where(touching[..., None], points, 99).min(1)
    high = np.where(touching[..., None], points, -99).max(1)
    return (np.maximum(low - centre, centre - high)[:, ::2].max(1) > margin) & (_speeds(centre, FPS) < BALANCING_SPEED)


def _raised(motion: Motion, points: PartPoints, speeds: PartSpeeds, on_floor: PartFlags) -> PartFlags:
    """Feet, then the seat, then hands that are still above the floor while the body needs them."""
    names = default_body().part_names.tolist()
    raised = np.zeros_like(on_floor)
    hip_height = motion.joints[:, 0, 1] - points[:, [names.index(f"{side}_foot") for side in SIDES], 1].min(1)
    for group, limit, least in BEARERS:
        needed = _needs_support(motion, points, on_floor | raised, LEANING_MARGIN)
        if group == ["seat"]:  # nobody holds a half squat quite still
            half_squat = (hip_height > LOWEST_PERCH) & (hip_height < HIGHEST_PERCH)
            perched = half_squat & (speeds[:, names.index("seat")] < PERCHED_SPEED)
            needed = (needed & (hip_height < HIGHEST_SEAT)) | perched
        for index in map(names.index, group):
            still = binary_closing(np.pad(speeds[:, index] < limit, 2, "edge"), np.ones(3))[2:-2]
            spans, count = label(binary_opening(still & (points[:, index, 1] > NEAR_FLOOR), np.ones(least)))
            raised[:, index] = np.isin(spans, [k for k in range(1, count + 1) if needed[spans == k].sum() > least / 2])
    return raised
