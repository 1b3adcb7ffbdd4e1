"""Laying things out on the ground."""

from collections.abc import Callable, Sequence

import numpy as np

from unicon3r_cli.data.sets.stage import GROUND, Stage

Prop = Callable[[Stage], None]


def scatter(s: Stage, choices: Sequence[Prop], count: int, width: float, depth: float, apart: float = 1.4) -> None:
    """Try `count` places in a rectangle round the origin, passing over those that are taken or kept clear."""
    taken = [np.full(2, np.inf)]
    for _ in range(count):
        x, z = place = s.rng.uniform(-0.5, 0.5, 2) * [width, depth]
        if np.linalg.norm(taken - place, axis=1).min() > apart:
            taken.append(place)
            with s.at(x, 0, z, s.rng.integers(4) * np.pi / 2 if s.rng.random() < 0.6 else s.rng.uniform(0, 6.3)):
                s.place(s.pick(*choices))


def ground(s: Stage, kind: str, width: float, depth: float, extent: float) -> None:
    """The ground with rugs, paths and painted lines, which change its look and not its height."""
    u = s.rng.uniform
    s.solid("box", (width, 1, depth), s.material(kind if u() < 0.85 else "plain", 1.6, label=GROUND), (0, -1, 0))
    for layer in range(s.pick(0, 1, 2, 6)):
        with s.at(u(-0.5, 0.5) * extent, 0, u(-0.5, 0.5) * extent, u(0, 3) * (u() < 0.5)):
            size = (s.pick(0.07, u(0.1, 0.5) * extent), 0.002 + 0.001 * layer, u(0.3, 2) * extent)
            s.solid("box", size, s.material(s.pick(kind, "plain"), 1.6, label=GROUND))
