"""Small things that stand on tables and shelves, each around the stage's current origin and facing +Z."""

import numpy as np

from unicon3r_cli.core.geometry import unit
from unicon3r_cli.data.sets.stage import Stage


def mug(s: Stage) -> None:
    r = s.rng.uniform(0.036, 0.046)
    h = s.rng.uniform(0.085, 0.115)
    look = s.material(s.pick("plain", "print"), 0.2)
    s.lathe([(r * 0.85, 0), (r, 0.02), (r, h), (r - 0.005, h), (r - 0.006, 0.02), (0, 0.02)], look)
    if s.rng.random() < 0.7:
        s.rods([(r, 0.02, 0), (r + 0.028, 0.035, 0), (r + 0.028, 0.07, 0), (r, 0.08, 0)], 0.011, look)


def bottle(s: Stage) -> None:
    r = s.rng.uniform(0.028, 0.042)
    h = s.rng.uniform(0.16, 0.31)
    s.lathe([(r, 0), (r, 0.6 * h), (0.8 * r, 0.7 * h), (0.014, 0.82 * h), (0.014, h), (0, h)], s.material("plain"))
    s.lathe([(r + 0.001, 0.15 * h), (r + 0.001, 0.5 * h)], s.material("print", 0.15))


def dish(s: Stage) -> None:
    """A plate or bowl, perhaps of fruit."""
    r = s.rng.uniform(0.08, 0.17)
    h = s.pick(0.02, 0.07)
    s.lathe([(0, 0.004), (0.55 * r, 0.004), (0.85 * r, h / 2), (r, h)], s.finish())
    peel = np.array(s.pick((0.9, 0.5, 0.1), (0.7, 0.15, 0.1), (0.6, 0.7, 0.2), (0.9, 0.8, 0.2)))
    for x, y, z in s.rng.uniform(-0.5, 0.5, (s.pick(0, 0, 3, 9), 3)):
        s.solid("ball", (0.07, 0.065, 0.07), s.material("plain", tint=peel), (x * r, h / 2 + y * 0.05, z * r))


def book(s: Stage) -> None:
    """Or a sheet of paper, or a phone."""
    u = s.rng.uniform
    width, depth, thick = s.pick(
        (0.21, 0.297, u(0.001, 0.006)), (u(0.13, 0.2), u(0.2, 0.26), u(0.01, 0.05)), (0.07, 0.145, 0.009)
    )
    s.solid("box", (width, thick, depth), s.material("plain"))
    with s.at(0, thick + 0.0005, depth / 2, tilt=-np.pi / 2):
        s.picture(width, depth, s.pick("page", "page", "print"))


def packet(s: Stage) -> None:
    """A carton, tin, bag or toy."""
    size = s.rng.uniform(0.3, 1, 3) * s.rng.uniform(0.06, 0.32)
    s.solid(s.pick("box", "box", "ball", "cushion", "cylinder"), size, s.material(s.pick("plain", "print", "any"), 0.2))


def crate(s: Stage) -> None:
    width, height, depth = s.rng.uniform([0.2, 0.06, 0.15], [0.5, 0.25, 0.35])
    look = s.finish()
    for side in (-0.5, 0.5):
        s.solid("box", (width, height, 0.008), look, (0, 0, side * depth))
        s.solid("box", (0.008, height, depth), look, (side * width, 0, 0))
    s.solid("cushion", (width, height * s.rng.uniform(0.2, 1.4), depth), s.material(s.pick("print", "any"), 0.2))


def cable(s: Stage) -> None:
    """Or a pen."""
    heading = s.rng.normal(0, 0.7, s.pick(4, 4, 12)).cumsum() * s.pick(0, 1)
    line = 0.04 * np.stack([np.cos(heading), 0 * heading, np.sin(heading)], 1).cumsum(0)
    s.rods(line + np.array([0, 0.005, 0]), 0.008, s.material("plain"))


def keyboard(s: Stage, width: float = 0.44) -> None:
    s.solid("box", (width + 0.015, 0.018, 0.16), s.plastic())
    with s.at(0, 0.019, 0.075, tilt=-np.pi / 2):
        s.picture(width, 0.15, "keys")


def screen(s: Stage, width: float, base: float) -> None:
    height = width * s.pick(0.57, 0.57, 0.78)
    s.solid("box", (width + 0.03, height + 0.035, 0.025), s.plastic(), (0, base, 0))
    if s.rng.random() < 0.5:
        s.picture(width, height, s.pick("page", "print"), (0, base + 0.02, 0.014))
    else:
        s.solid("box", (width, height, 0.028), s.material("plain", tint=(0.07, 0.07, 0.08)), (0, base + 0.02, 0))


def computer(s: Stage) -> None:
    u = s.rng.uniform
    case = s.plastic()
    if u() < 0.35:  # a laptop
        keyboard(s, 0.3)
        s.solid("box", (0.315, 0.017, 0.23), case, (0, 0, 0.025))
        with s.at(0, 0.01, -0.09, tilt=-u(0.1, 0.5)):
            screen(s, 0.29, 0)
        return
    with s.at(0, 0, -0.15):
        s.solid("cylinder", (0.23, 0.015, 0.19), case)
        s.solid("box", (0.06, 0.25, 0.03), case, (0, 0, -0.03))
        screen(s, u(0.36, 0.6), u(0.06, 0.16))
    with s.at(u(-0.1, 0.1), 0, 0.15, u(-0.3, 0.3)):
        keyboard(s)
        s.solid("ball", (0.06, 0.04, 0.11), case, (0.32, -0.005, 0))


def lamp(s: Stage, height: float = 0.3) -> None:
    s.lathe([(0.08, 0), (0.07, 0.02), (0.012, 0.03), (0.012, height)], s.metal())
    s.lathe([(0.15, height), (s.rng.uniform(0.05, 0.15), height + 0.18)], s.material(s.pick("plain", "light")))


def foliage(s: Stage, centre: float, radius: float, leaf: float) -> None:
    rng = s.rng
    for _ in range(5):
        middle = rng.normal(0, radius / 2.5, 3) + np.array([0, centre, 0])
        leaves = unit(rng.normal(size=(260, 1, 3))) * rng.uniform(0.2, 0.7, (260, 1, 1)) * radius
        corners = middle + leaves + rng.normal(0, leaf, (260, 3, 3))
        normals = np.repeat(unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))[:, None], 3, 1)
        green = np.array([rng.uniform(0.45, 1), 1, rng.uniform(0.25, 0.6)]) * rng.uniform(0.2, 0.6)
        s.triangles(corners, normals, s.material("terrain", 1, green))


def clutter(s: Stage, width: float, height: float, depth: float, count: int) -> None:
    """Scatter things on a level surface."""
    u = s.rng.uniform
    for _ in range(count):
        with s.at(u(-0.45, 0.45) * width, height, u(-0.4, 0.4) * depth, u(0, 6.3)):
            s.pick(*[book] * 5, *[packet] * 4, mug, mug, mug, bottle, bottle, dish, cable, cable, crate)(s)
