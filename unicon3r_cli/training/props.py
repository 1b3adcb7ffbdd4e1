"""Furniture, plants, vehicles and people, each built around the stage's current origin and facing +Z."""

from itertools import product

import numpy as np
import trimesh

from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.postures import default_postures
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.geometry import Array, unit
from unicon3r_cli.training.stage import PERSON, Material, Stage


def _finish(s: Stage) -> Material:
    return s.material(s.rng.choice(["wood", "plain", "any"], p=[0.4, 0.5, 0.1]))


def _legs(s: Stage, width: float, height: float, depth: float) -> None:
    metal, side = _finish(s), s.rng.uniform(0.02, 0.06)
    if s.rng.random() < 0.25:
        s.solid("cylinder", (0.06, height, 0.06), metal)
        s.solid("cylinder", (0.45, 0.03, 0.45), metal)
    else:
        for x, z in product((-0.45, 0.45), repeat=2):
            s.solid("box", (side, height, side), metal, (x * width, 0, z * depth))


def clutter(s: Stage, width: float, height: float, depth: float, count: int) -> None:
    """Papers, bottles, books, bags and screens on a level surface."""
    u = s.rng.uniform
    for _ in range(count):
        look = s.material(s.rng.choice(["plain", "print", "grid", "any"], p=[0.45, 0.35, 0.1, 0.1]), 0.25)
        with s.at(u(-0.45, 0.45) * width, height, u(-0.4, 0.4) * depth, u(0, 6.3)):
            if (kind := s.rng.random()) < 0.3:
                s.solid("box", (u(0.1, 0.45), s.rng.choice([u(0.001, 0.004), u(0.01, 0.06)]), u(0.1, 0.3)), look)
            elif kind < 0.55:
                side, tall = u(0.05, 0.11), u(0.07, 0.24)
                s.solid("cylinder", (side, tall, side), look)
                s.solid("cylinder", (side / 3, tall * u(0.9, 1.4), side / 3), look)
            elif kind < 0.93:
                s.solid(s.rng.choice(["box", "ball", "cushion", "cylinder"]), u(0.3, 1, 3) * u(0.06, 0.35), look)
            else:
                dark = s.material("plain", tint=np.full(3, u(0.03, 0.3)))
                s.solid("cylinder", (0.22, 0.015, 0.18), dark)
                s.solid("box", (0.05, 0.2, 0.03), dark)
                s.solid("box", (u(0.35, 0.6), u(0.28, 0.38), 0.04), dark if u() < 0.7 else look, (0, 0.1, 0.02))


def chair(s: Stage, look: Material | None = None) -> None:
    u, kind = s.rng.uniform, s.rng.choice(["box", "cushion"])
    look, side, thick = look or _finish(s), u(0.4, 0.52), 0.03 if kind == "box" else 0.08
    _legs(s, side, 0.43, side)
    s.solid(kind, (side, thick, side), look, (0, 0.42, 0))
    with s.at(0, 0.44, -side / 2, tilt=-u(0, 0.25)):
        gap = u(0, 0.25)
        s.solid(kind, (side, u(0.38, 0.55) - gap, thick), look, (0, gap, 0))
        for x in (-0.4, 0.4):
            s.solid("box", (0.025, 0.3, 0.025), look, (x * side, 0, 0))


def table(s: Stage) -> None:
    u = s.rng.uniform
    width, height, depth, seats = u(0.7, 2.8), s.rng.choice([0.45, 0.72, 0.72, 0.72, 1.0]), u(0.6, 1.2), _finish(s)
    _legs(s, width, height, depth)
    s.solid("box" if u() < 0.8 else "cylinder", (width, 0.035, depth), _finish(s), (0, height, 0))
    clutter(s, width, height + 0.035, depth, int(u(0, 1) * 16 * width))
    for x, side in product(np.arange(-width / 2 + 0.3, width / 2, 0.65), (-1, 1)):
        if u() < 0.45:
            with s.at(x, 0, side * (depth / 2 + u(-0.1, 0.4)), np.pi * (side > 0) + s.rng.normal(0, 0.35)):
                chair(s, seats)
    s.sight(height)
    s.sight(height + 0.1)


def sofa(s: Stage) -> None:
    look, width = s.material(s.rng.choice(["cloth", "plain"]), 0.5), s.rng.uniform(0.8, 2.4)
    s.solid("cushion", (width, 0.45, 0.9), look)
    s.solid("cushion", (width, s.rng.uniform(0.7, 1), 0.28), look, (0, 0, -0.35))
    for x in (-0.5, 0.5):
        s.solid("cushion", (0.22, 0.62, 0.9), look, (x * width, 0, 0))
    s.sight(0.5)


def cabinet(s: Stage) -> None:
    u = s.rng.uniform
    width, height, depth = u(0.4, 2.5), s.rng.choice([u(0.5, 1.2), u(0.5, 2.1)]), u(0.4, 0.7)
    s.solid("box", (width, height, depth), _finish(s) if u() < 0.8 else s.material("grid", 2))
    if u() < 0.5:
        s.solid("box", (width + 0.03, 0.03, depth + 0.03), _finish(s), (0, height, 0))
        clutter(s, width, height + 0.03, depth, int(u(0, 8) * width))
    s.sight(min(height, 1.2))


def shelves(s: Stage) -> None:
    look, width, height = _finish(s), s.rng.uniform(0.6, 2), s.rng.uniform(0.9, 2.3)
    for x in (-0.5, 0.5):
        s.solid("box", (0.03, height, 0.35), look, (x * width, 0, 0))
    for y in np.linspace(0.05, height, int(height / 0.35) + 1):
        s.solid("box", (width, 0.025, 0.35), look, (0, y, 0))
        clutter(s, width, y + 0.025, 0.2, int(s.rng.integers(0, 5)))
    s.sight(1.0)


def block(s: Stage) -> None:
    """A crate, mat, platform or ball."""
    u = s.rng.uniform
    size = u(0.25, 1.0, 3) if u() < 0.7 else (u(0.6, 3), u(0.08, 0.5), u(0.6, 3))
    s.solid(s.rng.choice(["box", "box", "box", "cushion", "cylinder", "ball"]), size, _finish(s))
    s.sight(size[1] / 2)


def pole(s: Stage) -> None:
    side, height = s.rng.choice([0.03, 0.1, 0.4]), s.rng.uniform(1.4, 5)
    s.solid(s.rng.choice(["box", "cylinder"]), (side, height, side), _finish(s))
    s.solid(s.rng.choice(["box", "ball"]), s.rng.uniform(0.1, 0.5, 3), _finish(s), (0, height, 0))


def stairs(s: Stage, climbed: bool = False) -> None:
    u = s.rng.uniform
    look, width, rise, run, steps = s.material("floor"), u(1, 4), u(0.14, 0.2), u(0.26, 0.4), s.rng.integers(2, 13)
    for step in range(steps):
        length = (steps - step) * run + 1
        s.solid("box", (width, rise, length), look, (0, step * rise, length / 2 - steps * run))
    s.sight(steps * rise / 2)
    if climbed:
        step = int(s.rng.integers(min(int(steps), 6)))
        with s.at(0, (step + 1) * rise, 0.85 - step * run, u(0, 6.3)):
            person(s)


def _foliage(s: Stage, centre: float, radius: float, leaf: float) -> None:
    rng = s.rng
    for _ in range(5):
        middle = rng.normal(0, radius / 2.5, 3) + np.array([0, centre, 0])
        leaves = unit(rng.normal(size=(260, 1, 3))) * rng.uniform(0.2, 0.7, (260, 1, 1)) * radius
        corners = middle + leaves + rng.normal(0, leaf, (260, 3, 3))
        normals = np.repeat(unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))[:, None], 3, 1)
        green = np.array([rng.uniform(0.45, 1), 1, rng.uniform(0.25, 0.6)]) * rng.uniform(0.2, 0.6)
        s.triangles(corners, normals, s.material("terrain", 1, green))


def plant(s: Stage) -> None:
    s.solid("cylinder", (0.35, 0.4, 0.35), _finish(s))
    _foliage(s, s.rng.uniform(0.7, 1.1), s.rng.uniform(0.25, 0.55), 0.035)


def tree(s: Stage) -> None:
    radius = s.rng.uniform(0.7, 4)
    height = radius * s.rng.uniform(1.2, 2.2) if radius > 1.4 else radius / 2
    with s.at(0, -0.1, 0, tilt=s.rng.normal(0, 0.07)):
        s.solid("cylinder", (radius / 6, height, radius / 6), s.material("bark"))
        _foliage(s, height, radius, radius * 0.065)


def car(s: Stage) -> None:
    paint, dark = s.material("plain"), s.material("plain", tint=(0.1, 0.1, 0.12))
    s.solid("cushion", (1.8, 0.8, 4.3), paint, (0, 0.2, 0))
    s.solid("cushion", (1.6, 1.0, 2.5), dark, (0, 0.45, -0.2))
    s.solid("cushion", (1.4, 0.1, 1.9), paint, (0, 1.38, -0.2))
    for x, z in product((-0.82, 0.82), (-1.3, 1.3)):
        s.solid("ball", (0.25, 0.65, 0.65), dark, (x, 0, z))


def fence(s: Stage) -> None:
    u = s.rng.uniform
    length, height, look = u(3, 25), u(0.5, 3), s.material(s.rng.choice(["wall", "print", "any"]), 2.5)
    if u() < 0.65:
        s.solid("box", (length, height, u(0.1, 0.5)), look)
    else:
        s.solid("box", (length, 0.06, 0.06), look, (0, height, 0))
        for x in np.linspace(-length / 2, length / 2, 14):
            s.solid("box", (0.05, height, 0.05), look, (x, 0, 0))


def person(s: Stage) -> None:
    """Somebody dressed, standing on the origin or sitting on a chair there."""
    rng, body = s.rng, default_body()
    pose = np.zeros((55, 3))
    pose[1:22] = default_postures().sample(rng).reshape(21, 3)
    if seated := rng.random() < 0.15:
        pose[[JOINT["left_hip"], JOINT["right_hip"]]] = rng.normal([-1.4, 0, 0], 0.12, (2, 3))
        pose[[JOINT["left_knee"], JOINT["right_knee"]]] = rng.normal([1.5, 0, 0], 0.12, (2, 3))
    else:
        pose[0] = rng.normal(0, 0.08, 3) - pose[1:3].mean(0) / 3
    mesh = trimesh.Trimesh(body.vertices(pose, np.zeros(3), rng.normal(size=10)), body.faces, process=False)

    x, y, z = abs(body.template[:, 0]), body.template[:, 1], body.template[:, 2]
    neck, waist, hair = 1.44, rng.uniform(0.85, 1.02), y > 1.63 + np.minimum(z - 0.13, 0) * rng.uniform(0.6, 2)
    top = (y > waist) & (y < neck) & (x < rng.choice([0, 0.17, 0.32, 0.32, 0.65, 0.65, 0.65]))
    legs = (y <= waist) & (y > rng.choice([0.08, 0.08, 0.6]))
    garment = np.select([hair & (x < 0.2), top, legs, y < 0.09], [1, 2, 3, 4])
    padding = np.array([0, rng.uniform(0.005, 0.025), rng.uniform(0.005, 0.04), rng.uniform(0.005, 0.03), 0.008])
    vertices = mesh.vertices + mesh.vertex_normals * padding[garment, None]
    vertices[:, 1] -= vertices[:, 1].min()
    skin = np.array([1, 0.76, 0.64]) * rng.uniform(0.3, 0.95)
    for index, tint in enumerate((skin, skin * rng.uniform(0.1, 0.7), None, None, None)):
        kind = rng.choice(["plain", "plain", "cloth", "print"]) if index == 2 else "plain"
        faces = body.faces[garment[body.faces[:, 0]] == index]
        s.triangles(vertices[faces], mesh.vertex_normals[faces], s.material(kind, 0.4, tint, PERSON))
    if seated:
        chair(s)
    s.sight(0.9)
    s.sight(0.9)


def person_on_stairs(s: Stage) -> None:
    stairs(s, climbed=True)


def person_on_platform(s: Stage) -> None:
    size = s.rng.uniform([0.5, 0.1, 0.5], [3, 0.8, 3])
    s.solid("box", size, s.material(s.rng.choice(["plain", "floor", "any"])))
    _stand_on(s, size)


def person_on_roof(s: Stage) -> None:
    size = s.rng.uniform([0.6, 0.8, 1.5], [4, 3, 7])
    s.solid("box", size, s.material(s.rng.choice(["wall", "grid", "plain"]), 2.5))
    s.solid("box", (size[0] + 0.2, 0.1, size[2] + 0.2), s.material("plain"), (0, size[1] - 0.09, 0))
    _stand_on(s, size)
    s.sight(size[1] / 2)


def _stand_on(s: Stage, size: Array) -> None:
    x, _, z = s.rng.uniform(-0.4, 0.4, 3) * size
    with s.at(x, size[1], z, s.rng.uniform(0, 6.3)):
        person(s)
