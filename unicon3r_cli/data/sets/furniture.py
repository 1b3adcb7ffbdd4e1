"""Furniture, each piece around the stage's current origin and facing +Z."""

from itertools import product

import numpy as np

from unicon3r_cli.data.sets import things
from unicon3r_cli.data.sets.stage import Material, Stage


def _legs(s: Stage, width: float, height: float, depth: float, look: Material, thick: float) -> None:
    for x, z in product((-0.45, 0.45), repeat=2):
        s.solid("box", (thick, height, thick), look, (x * width, 0, z * depth))


class Chairs:
    """A style of chair, so that those round a table match. The seat is 0.46 m high."""

    def __init__(self, s: Stage) -> None:
        self.kind = s.pick("wooden", "wooden", "tubular", "office", "stool")
        self.frame = s.finish() if self.kind == "wooden" else s.metal()
        self.seat = s.pick(self.frame, s.finish(), s.material("cloth", 0.3), s.plastic())
        self.side = s.rng.uniform(0.4, 0.5)
        self.back = s.rng.uniform(0.34, 0.52)
        self.slats = s.pick(0, 2, 4)

    def __call__(self, s: Stage) -> None:
        side = self.side
        half = self.side / 2
        s.solid("cushion", (side, 0.06, side), self.seat, (0, 0.4, 0))
        if self.kind == "office":
            spokes = [[(0, 0.11, 0), (0.3 * np.cos(a), 0.04, 0.3 * np.sin(a))] for a in np.arange(5) * 1.257]
            s.rods([*spokes, [(0, 0.1, 0), (0, 0.42, 0)]], 0.05, self.frame)
        elif self.kind == "tubular":
            bends = [(0.02, -half), (0.02, half), (0.4, half), (0.4, -half), (0.75, -half - 0.04)]
            s.rods([[(x, y, z) for y, z in bends] for x in (-half, half)], 0.024, self.frame)
        else:
            _legs(s, side, 0.42, side, self.frame, 0.04 if self.kind == "wooden" else 0.022)
        with s.at(0, 0.44, -half, tilt=-0.12):
            if self.kind == "wooden":
                _legs(s, side, self.back, 0, self.frame, 0.038)
                s.solid("box", (side, 0.08, 0.025), self.frame, (0, self.back - 0.08, 0))
                for y in np.linspace(0.1, self.back - 0.08, self.slats, endpoint=False):
                    s.solid("box", (side * 0.9, 0.035, 0.018), self.frame, (0, y, 0))
            if self.kind == "office":
                s.solid("cushion", (side, self.back + 0.1, 0.08), self.seat, (0, 0.04, 0))
            elif self.kind == "tubular" or (self.kind == "wooden" and not self.slats):
                s.solid("cushion", (side, self.back - 0.15, 0.035), self.seat, (0, 0.15, 0))


def chair(s: Stage) -> None:
    Chairs(s)(s)
    s.subject(0.5)


def bench(s: Stage) -> None:
    width = s.rng.uniform(1.2, 2.2)
    look = s.finish()
    _legs(s, width, 0.42, 0.4, s.metal(), 0.05)
    for offset in (-0.14, 0, 0.14):
        s.solid("box", (width, 0.04, 0.13), look, (0, 0.42, offset))
        if width > 1.6:
            s.solid("box", (width, 0.1, 0.03), look, (0, 0.68 + offset, -0.23))
    s.subject(0.45)


def table(s: Stage) -> None:
    u = s.rng.uniform
    look = s.finish()
    seats = Chairs(s)
    width = u(0.8, 2.6)
    height = s.pick(0.42, 0.71, 0.71, 0.71, 0.71, 0.71, 1.0)
    depth = u(0.65, 1.1)
    if u() < 0.15:
        width = depth = u(0.6, 1.2)
        s.lathe([(0.25, 0), (0.24, 0.02), (0.035, 0.04), (0.035, height)], s.metal())
        s.solid("cylinder", (width, 0.03, depth), look, (0, height, 0))
    else:
        _legs(s, width, height, depth, s.pick(look, s.metal()), u(0.035, 0.08))
        s.solid("box", (width, 0.03, depth), look, (0, height, 0))
        s.solid("box", (width * 0.9, u(0.01, 0.09), depth * 0.9), look, (0, height - 0.07, 0))
    things.clutter(s, width * 0.9, height + 0.03, depth, int(u(1, 9) * width))
    for x, side in product(np.arange(-width / 2 + 0.35, width / 2, 0.62), (-1, 1)):
        if u() < 0.65 and height > 0.5:
            with s.at(x, 0, side * (depth / 2 + u(-0.15, 0.25)), np.pi * (side > 0) + s.rng.normal(0, 0.25)):
                seats(s)
    s.subject(height)
    s.subject(height, 0.9)


def desk(s: Stage) -> None:
    u = s.rng.uniform
    width = u(1.2, 2)
    look = s.pick(s.finish(), s.material("plain", tint=u(0.85, 0.95, 3)))
    _legs(s, width, 0.71, 0.8, s.metal(), 0.05)
    s.solid("box", (width, 0.03, 0.8), look, (0, 0.71, 0))
    s.solid("box", (u(0.2, 0.42), u(0.42, 0.6), 0.5), s.plastic(), (width / 2 - 0.35, 0, 0))
    for x in s.pick([0.0], [0.2], [-0.35, 0.35]):
        with s.at(x, 0.74, 0, u(-0.4, 0.4)):
            things.computer(s)
    things.clutter(s, width, 0.74, 0.8, int(u(3, 22)))
    if u() < 0.3:
        with s.at(0.15 - width / 2, 0.74, -0.25):
            things.lamp(s)
    with s.at(u(-0.4, 0.4), 0, u(0.45, 0.9), s.rng.normal(np.pi, 0.6)):
        Chairs(s)(s)
    s.subject(0.8, 1.3)
    s.subject(0.85, 0.8)


def sofa(s: Stage) -> None:
    look = s.material(s.pick("cloth", "plain"), 0.5)
    seats = s.pick(1, 2, 2, 3)
    width = seats * s.rng.uniform(0.55, 0.7)
    s.solid("box", (width, 0.25, 0.8), look, (0, 0.05, 0))
    for x in (np.arange(seats) + 0.5 - seats / 2) * width / seats:
        s.solid("cushion", (width / seats * 1.05, 0.2, 0.75), look, (x, 0.26, 0.08))
    s.solid("cushion", (width + 0.3, s.rng.uniform(0.7, 0.95), 0.28), look, (0, 0, -0.33))
    for side in (-1, 1):
        s.solid("cushion", (0.2, 0.6, 0.9), look, (side * (width / 2 + 0.08), 0.02, 0))
        if s.rng.random() < 0.4:
            with s.at(side * (width / 2 - 0.2), 0.44, 0, -side * 0.4, -0.4):
                s.solid("cushion", (0.42, 0.4, 0.14), s.material("cloth", 0.3))
    s.subject(0.5)


def bed(s: Stage) -> None:
    width = s.pick(0.9, 1.4, 1.8)
    frame = s.finish()
    s.solid("box", (width + 0.06, 0.3, 2.05), frame, (0, 0.03, 0.7))
    s.solid("box", (width + 0.06, 1, 0.06), frame, (0, 0, -0.3))
    s.solid("cushion", (width * 1.12, 0.3, 2.15), s.material("cloth", 0.6), (0, 0.25, 0.75))
    s.solid("cushion", (width * 0.75, 0.15, 0.4), s.material("plain"), (0, 0.52, 0))
    s.subject(0.5)


def _fronts(s: Stage, width: float, low: float, high: float, depth: float, look: Material, rows: int = 1) -> None:
    """A carcass with doors or drawers, and their handles."""
    columns = max(round(width / 0.55), 1)
    height = (high - low) / rows
    s.solid("box", (width, high - low, depth), look, (0, low, 0))
    xs = (np.arange(columns) + 0.5) * width / columns - width / 2
    places = list(product(xs, low + height * np.arange(rows)))
    handle = []
    s.solid("box", (width - 0.02, high - low - 0.02, 0.004), s.plastic(), (0, low + 0.01, depth / 2))
    for x, y in places:
        s.solid("box", (width / columns - 0.008, height - 0.008, 0.02), look, (x, y + 0.004, depth / 2 + 0.005))
        grip = float(np.clip(1.0, y + 0.06, y + height - 0.06))
        handle.append([(x - 0.07, grip, depth / 2 + 0.04), (x + 0.07, grip, depth / 2 + 0.04)])
    s.rods(handle, 0.014, s.metal())


def cabinet(s: Stage) -> None:
    u = s.rng.uniform
    width = u(0.45, 1.8)
    height = s.pick(u(0.5, 1.2), u(0.7, 1.2), u(1.7, 2.1))
    depth = u(0.4, 0.6)
    _fronts(s, width, 0.04, height, depth, s.finish(), s.pick(1, 3) if height < 1.5 else 1)
    s.solid("box", (width + 0.03, 0.03, depth + 0.05), s.finish(), (0, height, 0))
    things.clutter(s, width, height + 0.03, depth, int(u(0, 5) * width))
    if height < 0.8 and u() < 0.5:
        things.screen(s, u(0.8, 1.3), height + 0.06)
    s.subject(min(height, 1.2))


def kitchen(s: Stage, width: float) -> None:
    u = s.rng.uniform
    look = s.finish()
    s.solid("box", (width, 0.1, 0.5), s.plastic())
    _fronts(s, width, 0.1, 0.87, 0.58, look, s.pick(1, 1, 3))
    s.solid("box", (width, 0.035, 0.64), s.pick(s.finish(), s.plastic()), (0, 0.87, 0.01))
    s.solid("box", (width, 0.55, 0.01), s.material(s.pick("plain", "grid", "floor"), 0.6), (0, 0.9, -0.3))
    if u() < 0.7:
        with s.at(0, 0, -0.14):
            _fronts(s, width, u(1.38, 1.5), 2.15, 0.32, look)
    with s.at(u(-0.35, 0.35) * width, 0.905, 0):  # a sink
        steel = s.metal()
        s.solid("box", (0.6, 0.004, 0.42), steel)
        s.rods([(0, 0, -0.22), (0, 0.26, -0.22), (0, 0.31, -0.14), (0, 0.25, -0.05)], 0.025, steel)
    for x in u(-0.4, 0.4, s.pick(0, 1, 2)) * width:  # appliances
        size = u([0.18, 0.22, 0.25], [0.5, 0.4, 0.38])
        s.solid("box", size, s.plastic(), (x, 0.905, -0.08))
        s.picture(size[0] * 0.9, size[1] * 0.7, s.pick("grid", "keys"), (x, 0.94, size[2] / 2 - 0.078))
    things.clutter(s, width, 0.905, 0.5, int(u(1, 8) * width))
    for x in (-0.3, 0, 0.3):
        with s.at(x * width, 0, 0.1):
            s.subject(u(0.6, 1.1), u(0.8, 2.5))


def shelves(s: Stage) -> None:
    u = s.rng.uniform
    look = s.finish()
    width = u(0.6, 1.6)
    height = u(0.9, 2.2)
    for x in (-0.5, 0.5):
        s.solid("box", (0.025, height, 0.32), look, (x * width, 0, 0))
    for y in np.linspace(0.05, height, int(height / 0.35) + 1):
        s.solid("box", (width, 0.025, 0.32), look, (0, y, 0))
        if u() < 0.5:
            things.clutter(s, width, y + 0.025, 0.2, int(u(0, 4)))
            continue
        thick = u(0.02, 0.07, int(u(3, 12)))
        for x, side in zip(thick.cumsum() - thick / 2 + u(-0.5, -0.1) * width, thick):
            s.solid("box", (side, u(0.19, 0.3), 0.2), s.material(s.pick("plain", "page"), 0.2), (x, y + 0.025, 0.03))
    s.subject(1.0)


def block(s: Stage) -> None:
    """A crate, bin, mat, platform or ball."""
    u = s.rng.uniform
    size = u(0.25, 0.75, 3) if u() < 0.7 else (u(0.6, 2), u(0.03, 0.4), u(0.6, 2))
    s.solid(s.pick("box", "box", "box", "cushion", "cylinder", "ball"), size, s.finish())
    s.subject(size[1] / 2)


def stand(s: Stage) -> None:
    """A floor lamp, or a tripod with something on it."""
    height = s.rng.uniform(1.2, 1.8)
    if s.rng.random() < 0.5:
        things.lamp(s, height)
    else:
        s.rods([[(0.4 * np.cos(a), 0, 0.4 * np.sin(a)), (0, height, 0)] for a in (0, 2.1, 4.2)], 0.028, s.metal())
        s.solid("box", s.rng.uniform(0.08, 0.25, 3), s.plastic(), (0, height, 0))


def plant(s: Stage) -> None:
    s.lathe([(0.14, 0), (0.2, 0.38), (0.18, 0.38), (0, 0.34)], s.finish())
    things.foliage(s, s.rng.uniform(0.7, 1.2), s.rng.uniform(0.25, 0.55), 0.035)
