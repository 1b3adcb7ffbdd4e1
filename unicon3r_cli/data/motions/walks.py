"""Ways to walk: on the level, on stairs and on slopes."""

import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.model import default_body
from unicon3r_cli.core.geometry import rigid
from unicon3r_cli.data.motions.gait import walk
from unicon3r_cli.data.motions.take import FPS, Block, Take, X, random_shape, turn
from unicon3r_cli.data.sets.stairs import Flight

STRIDES = 39
"""A way has this many on each side of its middle, or of its flight."""


def winding_way(flight: Flight | None, rng: np.random.Generator) -> Float[np.ndarray, "footholds 3"]:
    """Footholds along +Z, winding a little, with one on each step of a flight that starts at the origin."""
    stride = rng.uniform(0.56, 0.68)
    strides = np.arange(1, STRIDES + 1)
    treads = (np.arange(flight.steps) + 0.5) * flight.run if flight else np.zeros(1)
    z = np.r_[treads[0] - stride * strides[::-1] + 0.15 * bool(flight), treads, treads[-1] + stride * strides]
    x = (0.25 if flight else rng.uniform(0.3, 1.0)) * np.sin(z / rng.uniform(2, 4) + rng.uniform(0, 6.3))
    return np.stack([x, flight.height(z) if flight else 0 * z, z], 1)


def steps_of(flight: Flight) -> list[Block]:
    end = (flight.steps - 1) * flight.run + flight.landing
    fronts = np.arange(flight.steps) * flight.run
    centres = [np.array([0, (step + 0.5) * flight.rise, (front + end) / 2]) for step, front in enumerate(fronts)]
    return [Block(rigid(np.eye(3), x), np.array([flight.width, flight.rise, 2 * (end - x[2])])) for x in centres]


def stroll(kind: str, seconds: float, rng: np.random.Generator) -> Take:
    """`kind` is walk, stairs or slope. Either of the last two is taken up or down."""
    u = rng.uniform
    blocks = []
    pitch = 0.0
    flight = (
        Flight(u(1.2, 3), u(0.14, 0.19), u(0.29, 0.36), int(rng.integers(3, 12)), 6.0) if kind == "stairs" else None
    )
    way = winding_way(flight, rng)
    sense = int(rng.choice([-1, 1]))
    if flight:
        blocks = steps_of(flight)
    elif kind == "slope":
        pitch = u(0.08, 0.28)
        way[:, 1] = way[:, 2].clip(0) * np.tan(pitch)
        R = turn(X, -pitch)
        blocks = [Block(rigid(R, R @ [0, -2, 9]), np.array([5.0, 4, 18]))]
    steps = u(1.3, 1.9) * (np.arange(round(seconds * FPS)) / FPS - seconds / 2)
    middle = STRIDES + (flight.steps / 2 if flight else 0.7 * steps[-1])
    steps += middle if sense > 0 else len(way) - 1 - middle
    way = way[::sense]
    motion = walk(default_body(), random_shape(rng), way, steps, rng, -sense * pitch * (way[:, 1] > 0))
    return Take(kind, motion, blocks)
