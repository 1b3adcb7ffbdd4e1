"""Whole scenes, and cameras for still pictures of them."""

from dataclasses import dataclass

import numpy as np

from unicon3r_cli.core.geometry import look_at, rigid, to_matrix
from unicon3r_cli.core.shapes import Transform, Vector
from unicon3r_cli.data.sets import people
from unicon3r_cli.data.sets.indoors import room, room_size
from unicon3r_cli.data.sets.layout import scatter
from unicon3r_cli.data.sets.outdoors import outdoors
from unicon3r_cli.data.sets.stage import Stage
from unicon3r_cli.data.sets.textures import Textures


@dataclass(frozen=True)
class Scene:
    stage: Stage
    room: Vector | None
    """Width, height and depth, centred on the origin; None outdoors."""


def random_scene(textures: Textures, rng: np.random.Generator) -> Scene:
    """One in five is about people on stairs, platforms or roofs."""
    stage = Stage(textures, rng)
    raised = rng.random() < 0.2
    size = room_size(rng) if rng.random() < (0.4 if raised else 0.82) else None
    if size is None:
        outdoors(stage)
    else:
        room(stage, size)
    width, depth = (12, 12) if size is None else size[[0, 2]] * 0.7
    if raised:
        stage.subjects.clear()
        kinds = [people.person_on_platform, *[people.person_on_stairs] * 3, *[people.person_on_roof] * (size is None)]
        scatter(stage, kinds, 3 if size is None else 1, width, depth, 4)
    else:
        scatter(stage, [people.person], stage.pick(2, 3, 6) if size is None else stage.pick(0, 0, 1, 3), width, depth)
    return Scene(stage, size)


def random_camera(scene: Scene, focal: float, rng: np.random.Generator) -> Transform:
    """`T_world_cam` of somebody filming one of the subjects. `focal` is over the picture's diagonal."""
    subjects = scene.stage.subjects or [(np.zeros(3), 2.0)]
    subject, usual = subjects[rng.integers(len(subjects))]
    reach = focal / 0.75 * (4.8 if scene.room is None else usual) * rng.lognormal(0, 0.45)
    target = subject + rng.normal(0, min(reach / 8, 0.3), 3)
    bearing = rng.uniform(0, 2 * np.pi)
    eye = target + reach * np.array([np.cos(bearing), 0, np.sin(bearing)])
    eye[1] = rng.uniform(1.1, 1.75) if rng.random() < 0.8 else rng.uniform(0.4, 1.5 + reach / 2)
    eye[1] = max(eye[1], subject[1] - 0.25 * reach)
    if scene.room is not None:
        limit = scene.room * [0.5, 1, 0.5] - 0.25
        eye = eye.clip(-limit, limit)
    roll = float(rng.choice([0.015, 0.06, 0.3], p=[0.45, 0.35, 0.2]))
    wobble = rng.normal(0, [0.08 / focal, 0.12 / focal, roll])
    return look_at(eye, target) @ rigid(to_matrix(wobble), np.zeros(3))
