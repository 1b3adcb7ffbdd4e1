"""Rooms, halls and corridors."""

from functools import partial

import numpy as np

from unicon3r_cli.core.shapes import Vector
from unicon3r_cli.data.sets import furniture as f
from unicon3r_cli.data.sets import things
from unicon3r_cli.data.sets.layout import Prop, ground, scatter
from unicon3r_cli.data.sets.stage import Stage

USES: tuple[tuple[list[Prop], list[Prop]], ...] = (
    ([f.table, f.table, f.table, f.chair], [f.cabinet, f.cabinet, f.shelves, f.plant, f.sofa, f.block]),
    ([f.desk, f.desk, f.desk, f.table, f.stand], [f.desk, f.desk, f.cabinet, f.shelves, f.block]),
    ([f.table, f.sofa, f.chair, f.block], [f.sofa, f.sofa, f.cabinet, f.shelves, f.plant, f.bed, f.stand, f.chair]),
    ([f.block, f.block, f.bench, f.stand, f.chair], [f.bench, f.cabinet, f.block, f.stand, f.desk]),
)
"""What stands in the open and what by the walls, for eating, working, living and exercise."""


def room_size(rng: np.random.Generator) -> Vector:
    """Width, height and depth of a room, a hall or a corridor."""
    ranges = [((3, 2.4, 3), (7, 3.2, 8)), ((8, 3, 8), (20, 7, 20)), ((1.6, 2.4, 8), (3, 3, 25))]
    low, high = ranges[rng.choice(3, p=[0.78, 0.13, 0.09])]
    return rng.uniform(low, high)


def room(s: Stage, size: Vector) -> None:
    """Centred on the origin."""
    rng = s.rng
    u = s.rng.uniform
    width, height, depth = size
    use = int(rng.choice(4, p=[0.35, 0.3, 0.23, 0.12]))
    in_the_open, by_the_wall = USES[use]
    ground(s, "floor", width, depth, max(width, depth))
    white = np.full(3, u(0.6, 0.95)) + rng.normal(0, 0.02, 3)
    paint = s.material("plain", tint=white)
    trim = s.material("plain")
    lamp = s.material("light", tint=white)
    s.solid("box", (width, 0.1, depth), paint if u() < 0.7 else s.material("grid", 3), (0, height, 0))
    for x, z in u(-0.4, 0.4, (rng.integers(6), 2)):
        s.solid("box", (u(0.1, 0.6), 0.05, u(0.3, 1.2)), lamp, (x * width, height - 0.05, z * depth))
    busy = u(0.2, 0.8) * min(1, 8 / max(width, depth)) if width > 3 else 0.06
    for side, (length, away) in enumerate([(width, depth), (depth, width)] * 2):
        with s.at(0, 0, 0, side * np.pi / 2), s.at(0, 0, -away / 2):
            look = paint if u() < 0.7 else s.material(s.pick("plain", "wall"), 2)
            s.solid("box", (length, height, 0.2), look, (0, 0, -0.1))
            s.solid("box", (length, 0.08, 0.03), trim)
            if use == 0 and side < 2 and width > 3 and u() < 0.6:
                with s.at(0, 0, 0.32):
                    s.place(partial(f.kitchen, width=min(length, u(2, 5))))
                continue
            for x in np.arange(-length / 2 + 0.7, length / 2 - 0.4, 1.4):
                with s.at(x + u(-0.2, 0.2), 0, 0):
                    s.place(s.pick(_door, _door, _window, _notices, _notices, _notices, _pier, _switch, _switch))
                if u() < busy:
                    with s.at(x, 0, 0.38):
                        s.place(s.pick(*by_the_wall))
    if width > 3:
        scatter(s, in_the_open, int(u(0.05, 0.3) * min(width * depth, 50)) + 1, width - 2, depth - 2, 1.7)
        scatter(s, [things.packet, things.crate, things.cable], int(rng.integers(6)), width, depth, 0)


def _door(s: Stage) -> None:
    s.solid("box", (1.02, 2.1, 0.07), s.material("plain"))
    s.solid("box", (0.88, 2.03, 0.075), s.plastic())
    s.solid("box", (0.86, 2.01, 0.08), s.finish(), (0, 0.01, 0))
    s.rods([(0.37, 1.03, 0), (0.37, 1.03, 0.1), (0.24, 1.03, 0.1)], 0.022, s.metal())
    s.subject(1.2)


def _window(s: Stage) -> None:
    u = s.rng.uniform
    width = u(0.7, 1.4)
    height = u(0.9, 1.4)
    frame = s.material("plain")
    s.solid("box", (width + 0.12, height + 0.12, 0.04), frame, (0, 0.84, 0))
    s.solid("box", (width, height, 0.05), s.material("light", tint=u(0.8, 1, 3)), (0, 0.9, 0))
    s.solid("box", (0.05, height, 0.08), frame, (0, 0.9, 0))
    s.solid("box", (width + 0.2, 0.03, 0.3), frame, (0, 0.82, 0))
    if u() < 0.5:  # a radiator
        s.rods([[(x, 0.15, 0.09), (x, 0.72, 0.09)] for x in np.arange(-0.45, 0.45, 0.05)], 0.036, frame)
    if u() < 0.4:  # a curtain
        x, y = np.meshgrid(np.linspace(u(-0.8, 0.4), 0.8, 40), [u(0, 0.8), height + 1])
        s.surface(np.dstack([x, y, 0.2 + 0.03 * np.sin(x * u(25, 45))]), s.material("cloth", 0.5))


def _notices(s: Stage) -> None:
    """A poster, framed picture, board or screen, or sheets of paper."""
    u = s.rng.uniform
    if (kind := u()) < 0.3:
        for x, y in u([-0.5, 1.1], [0.5, 1.6], (s.pick(1, 2, 6), 2)):
            s.picture(0.21, 0.297, "page", (x, y, u(0.001, 0.005)))
    elif kind < 0.4:
        with s.at(0, 0, 0.05):
            things.screen(s, u(0.8, 1.3), u(1, 1.3))
    else:
        width = u(0.35, 1.2)
        height = u(0.4, 1)
        base = u(1, 1.3)
        s.solid("box", (width + 0.05, height + 0.05, s.pick(0.002, 0.04)), s.finish(), (0, base - 0.025, 0))
        s.picture(width, height, s.pick("print", "page", "any", "plain"), (0, base, 0.021))
    s.subject(1.3)


def _pier(s: Stage) -> None:
    u = s.rng.uniform
    if u() < 0.6:
        s.solid("box", (u(0.3, 1.4), 7, u(0.3, 1.6)), s.material("plain"))
    else:  # a shelf
        s.solid("box", (1.1, 0.03, 0.5), s.finish(), (0, 1.25, 0))
        with s.at(0, 0, 0.13):
            things.clutter(s, 1.1, 1.28, 0.1, 5)


def _switch(s: Stage) -> None:
    s.solid("box", (0.085, 0.085, 0.025), s.plastic(), (0, s.pick(0.3, 1.1), 0))
