"""Random rooms and outdoor places, and cameras in them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unicon3r_cli.geometry import Array, look_at, rigid, to_matrix
from unicon3r_cli.training import props
from unicon3r_cli.training.stage import GROUND, Stage
from unicon3r_cli.training.textures import Textures

Prop = Callable[[Stage], None]
FURNITURE: tuple[Prop, ...] = (
    *[props.table] * 4,
    props.chair,
    props.sofa,
    props.cabinet,
    *[props.block] * 2,
    props.pole,
)
BY_THE_WALL: tuple[Prop, ...] = (*[props.cabinet] * 3, props.shelves, props.table, props.sofa, props.chair, props.plant)
STREET: tuple[Prop, ...] = (*[props.tree] * 4, props.car, props.fence, *[props.pole] * 2, props.block, props.stairs)


@dataclass(frozen=True)
class Scene:
    stage: Stage
    room: Array | None
    """Width, height and depth, centred on the origin; None outdoors."""


def _scatter(s: Stage, choices: tuple[Prop, ...], count: int, width: float, depth: float) -> None:
    taken = [np.full(2, np.inf)]
    for _ in range(count):
        x, z = place = s.rng.uniform(-0.5, 0.5, 2) * [width, depth]
        if np.linalg.norm(taken - place, axis=1).min() > 1.2:
            taken.append(place)
            with s.at(x, 0, z, s.rng.integers(4) * np.pi / 2 if s.rng.random() < 0.6 else s.rng.uniform(0, 6.3)):
                choices[s.rng.integers(len(choices))](s)


def _ground(s: Stage, kind: str, width: float, depth: float, extent: float) -> None:
    """The ground with rugs, paths and painted lines, which change its look and not its height."""
    u = s.rng.uniform
    s.solid("box", (width, 1, depth), s.material(kind if u() < 0.8 else "plain", 2, label=GROUND), (0, -1, 0))
    for layer in range(s.rng.choice([0, 1, 2, 6])):
        with s.at(u(-0.5, 0.5) * extent, 0, u(-0.5, 0.5) * extent, u(0, 3) * (u() < 0.5)):
            size = (s.rng.choice([0.07, u(0.1, 0.5) * extent]), 0.002 + 0.001 * layer, u(0.3, 2) * extent)
            s.solid("box", size, s.material(s.rng.choice([kind, "plain"]), 2, label=GROUND))


def _room(s: Stage) -> Array:
    rng, u = s.rng, s.rng.uniform
    width, height, depth = (
        (u(3, 8), u(2.4, 3.2), u(3, 9)), (u(8, 22), u(3, 7), u(8, 22)), (u(1.6, 3), u(2.4, 3), u(8, 25))
    )[rng.choice(3, p=[0.7, 0.22, 0.08])]  # fmt: skip
    _ground(s, "floor", width, depth, max(width, depth))
    white = np.full(3, u(0.7, 0.95)) + rng.normal(0, 0.02, 3)
    paint, trim, lamp = s.material("plain", tint=white), s.material("plain"), s.material("light", tint=white)
    s.solid("box", (width, 0.1, depth), paint if u() < 0.7 else s.material("grid", 3), (0, height, 0))
    for _ in range(rng.integers(6)):
        s.solid(
            "box", (u(0.1, 0.6), 0.05, u(0.3, 1.2)), lamp, (u(-0.4, 0.4) * width, height - 0.05, u(-0.4, 0.4) * depth)
        )
    busy = u(0.1, 0.9) if width > 3 else 0.05
    for side, (length, away) in enumerate([(width, depth), (depth, width)] * 2):
        with s.at(0, 0, 0, side * np.pi / 2), s.at(0, 0, -away / 2):
            look = paint if u() < 0.65 else s.material(rng.choice(["plain", "wall"]), 2)
            s.solid("box", (length, height, 0.2), look, (0, 0, -0.1))
            s.solid("box", (length, 0.08, 0.03), trim)
            for x in np.arange(-length / 2 + 0.7, length / 2 - 0.4, 1.4):
                with s.at(x + u(-0.3, 0.3), 0, 0):
                    _wall_fitting(s)
                if u() < busy:
                    with s.at(x, 0, 0.35):
                        BY_THE_WALL[rng.integers(len(BY_THE_WALL))](s)
    if width > 3:
        _scatter(s, FURNITURE, int(u(0.03, 0.3) * min(width * depth, 70)) + 1, width - 1.5, depth - 1.5)
        _scatter(s, (props.stairs,), int(u() < 0.12), width, depth)
        props.clutter(s, width, 0, depth, int(rng.integers(8)))
    _scatter(s, (props.person,), rng.choice([0, 0, 1, 2, 4]), width * 0.7, depth * 0.7)
    return np.array([width, height, depth])


def _wall_fitting(s: Stage) -> None:
    u = s.rng.uniform
    if (kind := u()) < 0.17:  # a door
        s.solid("box", (1.0, 2.1, 0.05), s.material("plain"))
        s.solid("box", (0.86, 2.03, 0.06), s.material(s.rng.choice(["plain", "wood"])))
        s.solid("box", (0.12, 0.03, 0.16), s.material("plain"), (0.33, 1.02, 0))
        s.sight(1.2)
    elif kind < 0.3:  # a window
        width, height, frame = u(0.7, 1.4), u(0.9, 1.5), s.material("plain")
        s.solid("box", (width + 0.12, height + 0.12, 0.04), frame, (0, 0.84, 0))
        s.solid("box", (width, height, 0.05), s.material("light", tint=u(0.8, 1, 3)), (0, 0.9, 0))
        s.solid("box", (0.05, height, 0.08), frame, (0, 0.9, 0))
    elif kind < 0.55:  # a picture
        s.solid("box", (u(0.2, 1.2), u(0.3, 1), 0.02), s.material("print", 0.7), (0, u(0.9, 1.5), 0))
        s.sight(1.3)
    elif kind < 0.63:  # a cupboard
        s.solid("box", (u(0.6, 1.4), u(0.04, 0.7), 0.65), s.material("plain"), (0, u(1.4, 1.7), 0))
    elif kind < 0.7:  # a pier
        s.solid("box", (u(0.3, 1.4), 7, u(0.3, 2)), s.material("plain"))


def _outdoors(s: Stage) -> None:
    rng, u = s.rng, s.rng.uniform
    _ground(s, "terrain", 900, 900, 30)
    for _ in range(rng.choice([0, 4, 10, 16])):
        with s.at(0, 0, 0, u(0, 6.3)), s.at(0, 0, u(20, 70), u(0, 3)):
            size = (u(5, 25), u(3, 18), u(5, 20))
            s.solid("box", size, s.material("grid", 9) if u() < 0.65 else s.material("wall", 3))
            s.solid("box", (size[0] + 0.6, 0.4, size[2] + 0.6), s.material("plain"), (0, size[1], 0))
    for _ in range(rng.choice([0, 8])):  # hills
        with s.at(0, -40, 0, u(0, 6.3)):
            s.solid("ball", (u(150, 400), u(45, 90), 120), s.material("terrain", 60), (0, 0, u(150, 300)))
    _scatter(s, (props.tree,), rng.choice([0, 10, 30]), 90, 90)
    _scatter(s, STREET, int(rng.integers(3, 28)), 36, 36)
    _scatter(s, (props.person,), rng.choice([1, 2, 4, 7]), 16, 16)


def random_scene(textures: Textures, rng: np.random.Generator, raised: bool = False) -> Scene:
    """With `raised`, the sights are people on stairs, platforms and roofs."""
    stage, room = Stage(textures, rng), None
    if rng.random() < (0.45 if raised else 0.7):
        room = _room(stage)
    else:
        _outdoors(stage)
    if raised:
        stage.sights.clear()
        if room is None:
            _scatter(stage, (props.person_on_platform, props.person_on_stairs, *[props.person_on_roof] * 2), 3, 16, 16)
        else:
            _scatter(stage, (*[props.person_on_platform] * 2, props.person_on_stairs), 1, room[0] / 2, room[2] / 2)
    return Scene(stage, room)


def random_camera(scene: Scene, focal: float, rng: np.random.Generator) -> Array:
    """`T_world_cam` of somebody filming one of the sights. `focal` is over the picture's diagonal."""
    sights = scene.stage.sights or [np.zeros(3)]
    target = sights[rng.integers(len(sights))] + rng.normal(0, 0.25, 3)
    reach = focal / 0.75 * (rng.lognormal(0.9, 0.55) if scene.room is not None else rng.lognormal(1.75, 0.6))
    bearing = rng.uniform(0, 2 * np.pi)
    eye = target + reach * np.array([np.cos(bearing), 0, np.sin(bearing)])
    eye[1] = rng.uniform(1.0, 1.9) if rng.random() < 0.75 else rng.uniform(0.4, 1.5 + reach / 2)
    if scene.room is not None:
        limit = scene.room * [0.5, 1, 0.5] - 0.25
        eye = eye.clip(-limit, limit)
    wobble = rng.normal(0, [0.08 / focal, 0.12 / focal, rng.choice([0.015, 0.06, 0.3], p=[0.45, 0.35, 0.2])])
    return look_at(eye, target) @ rigid(to_matrix(wobble), np.zeros(3))
