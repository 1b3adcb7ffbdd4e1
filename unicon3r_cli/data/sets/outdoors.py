"""Streets, lawns and squares."""

from functools import partial
from itertools import product

import numpy as np

from unicon3r_cli.data.sets import furniture, things
from unicon3r_cli.data.sets.layout import Prop, ground, scatter
from unicon3r_cli.data.sets.stage import GROUND, Stage
from unicon3r_cli.data.sets.stairs import stairs


def tree(s: Stage) -> None:
    radius = s.rng.uniform(0.7, 4)
    height = radius * s.rng.uniform(1.2, 2.2) if radius > 1.4 else radius / 2
    with s.at(0, -0.1, 0, tilt=s.rng.normal(0, 0.07)):
        s.solid("cylinder", (radius / 6, height, radius / 6), s.material("bark"))
        things.foliage(s, height, radius, radius * 0.065)


def car(s: Stage) -> None:
    paint = s.material("plain")
    dark = s.material("plain", tint=(0.1, 0.1, 0.12))
    s.solid("cushion", (1.8, 0.8, 4.3), paint, (0, 0.2, 0))
    s.solid("cushion", (1.6, 1.0, 2.5), dark, (0, 0.45, -0.2))
    s.solid("cushion", (1.4, 0.1, 1.9), paint, (0, 1.38, -0.2))
    for x, z in product((-0.82, 0.82), (-1.3, 1.3)):
        s.solid("ball", (0.25, 0.65, 0.65), dark, (x, 0, z))


def pole(s: Stage) -> None:
    """A bollard, sign or lamp post."""
    side = s.pick(0.06, 0.1, 0.3)
    height = s.pick(0.9, 2.3, s.rng.uniform(3, 7))
    s.solid(s.pick("box", "cylinder"), (side, height, side), s.finish())
    size = s.rng.uniform(0.1, 0.6, 3) * (height > 1) + 0.01
    s.solid(s.pick("box", "ball"), size, s.material(s.pick("plain", "print"), 0.5), (0, height, 0))


def fence(s: Stage) -> None:
    u = s.rng.uniform
    length = u(3, 25)
    height = u(0.5, 2.5)
    look = s.material(s.pick("wall", "print", "any", "terrain"), 2.5)
    if u() < 0.6:
        s.solid("box", (length, height, u(0.1, 0.5)), look)
    else:
        posts = [[(x, 0, 0), (x, height, 0)] for x in np.arange(-length / 2, length / 2, s.pick(0.2, 1.5))]
        rails = [[(-length / 2, y, 0), (length / 2, y, 0)] for y in (height / 2, height)]
        s.rods(posts + rails, 0.05, s.metal())


def _building(s: Stage, width: float) -> None:
    """Its front faces +Z from the origin."""
    u = s.rng.uniform
    storeys = s.pick(1, 2, 2, 3, 5)
    pitch = s.rng.uniform(2, 3.2)
    frame = s.material("plain")
    glass = s.metal()
    pane = (u(0.9, 1.7), u(1.1, 1.7), 0.12)
    s.solid("box", (width, 3 * storeys + 0.5, 10), s.material(s.pick("wall", "wall", "plain"), 2), (0, 0, -5))
    s.solid("box", (width, 0.3, 10.8), frame, (0, 3 * storeys + 0.5, -5))
    for storey, x in product(range(storeys), np.arange(-width / 2 + 1.3, width / 2 - 1, pitch)):
        size, y, look = ((1.0, 2.15, 0.12), 0, s.finish()) if storey == 0 and u() < 0.3 else (pane, 0.9, glass)
        s.solid("box", np.add(size, (0.2, 0.2, -0.04)), frame, (x, 3 * storey + y - 0.1, 0))
        s.solid("box", size, look, (x, 3 * storey + y, 0))


def _street(s: Stage) -> None:
    """Along Z, with the origin on one of its pavements."""
    u = s.rng.uniform
    road = u(5, 10)
    pavement = u(2.5, 6)
    middle = (road + pavement) / 2
    s.solid("box", (road, 0.01, 200), s.material("terrain", 3, np.full(3, u(0.25, 0.5)), GROUND), (middle, 0, 0))
    for yaw in (0, np.pi):
        with s.at(middle, 0, 0, yaw), s.at(-road / 2, 0, 0, np.pi / 2):
            s.solid("box", (200, 0.015, 0.2), s.material("plain", label=GROUND))
            x = -32.0
            while x < 32:
                width = u(6, 14)
                with s.at(x + width / 2, 0, -pavement - u(0, 1.5)):
                    s.place(partial(_building, width=width))
                with s.at(x, 0, -0.5):
                    s.place(s.pick(pole, pole, tree, furniture.bench, furniture.block))
                with s.at(x + 3, 0, 1.1, np.pi / 2):
                    s.place(s.pick(car, lambda _: None))
                x += width


OPEN_AIR: list[Prop] = [*[tree] * 4, car, fence, fence, pole, pole, furniture.block, furniture.bench, stairs]


def outdoors(s: Stage) -> None:
    rng = s.rng
    u = s.rng.uniform
    ground(s, "terrain", 900, 900, 30)
    if u() < 0.35:
        _street(s)
        return
    for _ in range(s.pick(0, 3, 8)):
        with s.at(0, 0, 0, u(0, 6.3)), s.at(0, 0, -u(14, 60), u(-0.6, 0.6)):
            s.place(partial(_building, width=u(6, 25)))
    for _ in range(s.pick(0, 8)):  # hills
        with s.at(0, -40, 0, u(0, 6.3)):
            s.solid("ball", (u(150, 400), u(45, 90), 120), s.material("terrain", 60), (0, 0, u(150, 300)))
    scatter(s, [tree], s.pick(0, 10, 25), 90, 90)
    scatter(s, OPEN_AIR, int(rng.integers(4, 28)), 34, 34)
