"""The synthetic benchmark: seeded, rendered videos of motions and scenes that no training run can draw."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from unicon3r_cli.backends.downloads import cache_folder
from unicon3r_cli.body.licensed import nearest_vertices
from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, SIDES
from unicon3r_cli.core import metrics
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import invert, project, transform
from unicon3r_cli.data.cameras import shoot
from unicon3r_cli.data.motions.clips import find_clips
from unicon3r_cli.data.motions.repertoire import from_capture, synthesised
from unicon3r_cli.data.sets.textures import Textures
from unicon3r_cli.data.shapes import Contact
from unicon3r_cli.data.videos import Video, staged
from unicon3r_cli.evaluation.matching import joint_pixels, matches
from unicon3r_cli.evaluation.measures import Values, by_shot, contact_values, grounding_values, motion_values
from unicon3r_cli.result import Result

KINDS = (
    *("sit", "walk", "kneel", "stairs", "push-up", "sit", "lean", "lie", "dip"),
    *("hang", "sit", "slope", "stairs", "kneel", "lie", "lean", "sit", "push-up"),
)
CAPTURED = 8
"""Clips of captured motion."""
SECONDS = 4.0
SIZE = (400, 300)
SHORTEST_PATH = 2.0
"""Metres. A share of the path means nothing for somebody who stays put."""
FEWEST_SUPPORTING = 5
"""Touching vertices off the feet, in a frame with other support."""
FEWEST_FRAMES = 4
"""With the person found in fewer, only the recall is scored."""
THRESHOLD = 0.05
"""Metres from the scene, within which one baseline says that a vertex touches."""
SOLE_HEIGHT = 0.025
"""Metres up the body at rest, below which the other baseline says so."""
KNEE_RADIUS = 0.13
"""Metres from the joint, within which a vertex is the knee's."""


def clip(number: int, captured: list[Path], textures: Textures) -> Video:
    rng = np.random.default_rng([number, 4])
    take = synthesised(KINDS[number], SECONDS, rng) if number < len(KINDS) else from_capture(captured, SECONDS, rng)
    shot = shoot(take, SIZE, number % 2 == 1, rng.uniform(0.5, 0.7), rng)
    return staged(take, shot, rng.random() < 0.6, textures, rng)


def clips(mocap: Path | None) -> list[Callable[[], Video]]:
    """What makes each video. Those of captured motion come last, and every second one has a moving camera."""
    captured = find_clips(mocap, "test") if mocap else []
    textures = Textures()
    if mocap and not captured:
        raise Unicon3rError(f"{mocap} has no motion in its test split, which is about one clip in ten")
    return [partial(clip, number, captured, textures) for number in range(len(KINDS) + (CAPTURED if mocap else 0))]


def cached(video: Video) -> Path:
    """Rendering takes longer than reconstructing, so each video is kept, under a name that its content decides."""
    content = video.take.motion.pose, video.shot.T_world_cam, *(piece.corners for piece in video.stage.pieces)
    digest = hashlib.sha256(b"".join(x.astype(np.float16).tobytes() for x in content)).hexdigest()[:16]
    if not (path := cache_folder() / "synthetic" / f"{digest}.mp4").exists():
        video.write(path)
    return path


def _matched(result: Result, video: Video) -> tuple[Int[np.ndarray, " found"], Int[np.ndarray, " found"]]:
    """The frames in which the person was found, and their rows."""
    found = []
    for frame, (T_cam_world, joints) in enumerate(zip(invert(video.shot.T_world_cam), video.take.motion.joints)):
        got = joint_pixels(result, frame)[:, :BODY_JOINTS]
        want = project(video.shot.K, transform(T_cam_world, joints))
        found += [(frame, result.rows_at(frame)[ours]) for ours in matches(got, want[None]).values()]
    frames, rows = np.array(found, int).reshape(-1, 2).T
    return frames, rows


def _near_scene(
    result: Result, frames: Int[np.ndarray, " frames"], vertices_world: Float[np.ndarray, "frames vertices 3"]
) -> Contact:
    near = np.zeros(vertices_world.shape[:2], bool)
    for shot, own in by_shot(result, frames).items():
        scene = KDTree(result.scene_points[result.scene_shot == shot])
        near[own] = scene.query(vertices_world[own], distance_upper_bound=THRESHOLD)[0] < np.inf
    return near


def _contact_values(predicted: Contact, true: Contact, near: Contact) -> Values:
    """Of the whole body, of two baselines, and of some parts."""
    body = default_body()
    touching = true.any(1)
    values = contact_values(predicted[touching], true[touching])
    soles = np.broadcast_to(body.template[:, 1] < SOLE_HEIGHT, true.shape)
    for name, baseline in (("threshold", near), ("soles", soles)):
        values[f"f1_{name}"] = metrics.contact_scores(baseline[touching], true[touching])["f1"]
    parts = {
        "feet": np.r_[body.part("left_foot"), body.part("right_foot")],
        "hands": np.r_[body.part("left_hand"), body.part("right_hand")],
        "seat": body.part("seat"),
        "knees": np.linalg.norm(abs(body.template) - body.joint_template[JOINT["left_knee"]], axis=1) < KNEE_RADIUS,
    }
    for name, part in parts.items():
        hits, positives, truths = (x[:, part].sum(1) for x in (predicted & true, predicted, true))
        values[f"f1_{name}"] = np.c_[2 * hits, positives + truths]
    return values


def score(result: Result, video: Video, by_order: bool = False) -> Values:
    """With `by_order`, the result holds the one person, who need not be where the picture shows them."""
    take = video.take
    body = default_body()
    frames, rows = (result.frame, np.arange(len(result.frame))) if by_order else _matched(result, video)
    feet = np.r_[body.part("left_foot"), body.part("right_foot")]
    values = {
        "recall": np.isin(np.arange(len(take.time)), frames),
        "other_support": np.delete(take.contact, feet, 1).sum(1) >= FEWEST_SUPPORTING,
    }
    if len(frames) < FEWEST_FRAMES:
        return values
    nearest = nearest_vertices(result.body, body)
    vertices = np.array([result.mesh(row)[nearest] for row in rows.tolist()])
    predicted = result.contact[rows][:, nearest] >= 128
    true = take.contact[frames]

    values |= _contact_values(predicted, true, _near_scene(result, frames, vertices))

    standing = true[np.arange(len(frames)), take.motion.vertices[frames, :, 1].argmin(1)]
    lowest = vertices[np.arange(len(frames)), vertices[..., 1].argmin(1)]
    values |= grounding_values(result, frames[standing], lowest[standing])
    got = result.joints[rows, :BODY_JOINTS].astype(float)
    want = take.motion.joints[frames]
    ankles = [JOINT[f"{side}_{name}"] for side in SIDES for name in ("ankle", "foot")]
    values |= motion_values(result, frames, got, want, (got[:, ankles], want[:, ankles]), take.fps)
    if np.linalg.norm(np.ptp(want[:, 0], axis=0)) <= SHORTEST_PATH:
        values.pop("rte_percent", None)
    return values | {"pa_mpjpe_mm": metrics.pa_mpjpe(got, want)}
