"""Put seats, steps, ledges, bars and walls where a motion rests on them, and nowhere that it passes through."""

from itertools import product

import numpy as np
from jaxtyping import Bool, Float, Int

from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import JOINT, SIDES
from unicon3r_cli.core.geometry import rigid, transform
from unicon3r_cli.data.motions.take import Block, Motion, Y, turn

DEEPEST = 0.04
"""Metres that flesh may sink into a block."""
TOUCH_DEPTH = 0.02
"""Metres. The vertices this near to a part's surface decide where its support goes, and how wide it must be."""
LEDGE_CLEARANCE = 0.025
"""Metres between the rest of the body and what the arms rest on."""
LEG_CLEARANCE = 0.03
"""Metres between the body and a block's legs."""
BACKING = 0.08
"""Metres of thickness added behind a slab while it is tested."""

Frames = Bool[np.ndarray, " frames"] | Int[np.ndarray, " chosen"]


def _facing(motion: Motion, frames: Frames) -> Float[np.ndarray, "3 3"]:
    """The level axes, left, up and forward, of a body in these frames."""
    x, _, z = motion.rotations[frames, 0, :, 0].mean(0)
    return turn(Y, np.arctan2(-z, x))


def support(
    motion: Motion, frames: Frames, part: Int[np.ndarray, " vertices"], kind: str, rng: np.random.Generator
) -> list[Block]:
    """Something `under`, `ahead` of or `behind` some vertices in some frames, or a `bar` in front of them.

    It is the largest of a few tries that the body never enters, and nothing if there is none.
    """
    R_world_block = _facing(motion, frames)
    u = rng.uniform
    axis, sign = (1, -1) if kind == "under" else (2, -1 if kind == "behind" else 1)
    points = motion.vertices[frames][:, part] @ R_world_block
    depths = sign * points[..., axis]
    surface = np.sort(depths, 1)[:, -8]  # past a thumb, which gives way
    touching = points[depths > surface[:, None] - TOUCH_DEPTH]
    spot = np.median(touching, 0)
    spread = np.ptp(np.percentile(touching, [10, 90], axis=0), axis=0)
    spot[axis] = sign * np.percentile(surface, 50)

    # What the arms rest on keeps off the rest of the body.
    arms = np.isin(
        default_body().vertex_joint, [JOINT[f"{side}_{name}"] for side in SIDES for name in ("elbow", "wrist")]
    )
    margins = np.where(arms[part].all() & ~arms[::7] & (kind == "under"), LEDGE_CLEARANCE, -1)

    def is_clear(block: Block, margin: float = -DEEPEST) -> bool:
        return bool((block.distance(motion.vertices[::2, ::7]) > np.maximum(margin, margins)).all())

    for scale in np.repeat([1.0, 0.6, 0.3, 0.1, 0.0], 5):
        if kind == "under":
            size = spread + 0.03 + scale * np.array([u(0.1, 1.5), 0, u(0.1, 0.7)])
            size[1] = spot[1] if u() < 0.3 + 0.4 * scale or spot[1] < 0.3 else 0.05
        elif kind == "bar":
            size = np.array([u(1.3, 2), 0.04, 0.04])
        else:
            size = np.array([4 * scale + spread[0] + 0.1, 2 * spot[1] if scale == 1 else spread[1] + scale, 0.06])
        centre = spot + (kind != "bar") * u(-0.5, 0.5, 3) * (size - spread - 0.03) * [1, scale < 1, 1]
        centre[axis] = spot[axis] + sign * size[axis] / 2
        # Nothing gets deep into a thin slab, so it is tested with some thickness behind it.
        behind = np.eye(3)[axis] * BACKING * (kind != "bar")
        if is_clear(Block(rigid(R_world_block, R_world_block @ (centre + sign * behind / 2)), size + behind)):
            block = Block(rigid(R_world_block, R_world_block @ centre), size)
            return [block, *(leg for leg in _legs(block) if is_clear(leg, LEG_CLEARANCE))]
    return []


def _legs(block: Block) -> list[Block]:
    corners = transform(block.T_world_block, np.array(list(product((-0.47, 0.47), [-0.5], (-0.4, 0.4)))) * block.size)
    R_world_block = block.T_world_block[:3, :3]
    return [Block(rigid(R_world_block, x * [1, 0.5, 1]), np.array([0.04, x[1], 0.04])) for x in corners if x[1] > 0.05]


def on_platform(motion: Motion, blocks: list[Block], rng: np.random.Generator) -> tuple[Motion, list[Block]]:
    """The same, all raised on a mat, bed, stage or roof."""
    lift = Y * rng.choice([rng.uniform(0.1, 0.6), rng.uniform(0.6, 2.2)], p=[0.75, 0.25])
    points = motion.vertices[:, ::10].reshape(-1, 3)
    low = points.min(0) - rng.uniform(0.05, 0.9, 3)
    high = points.max(0) + rng.uniform(0.05, 0.9, 3)
    low[1] = 0
    high[1] = lift[1]
    raised = [Block(rigid(np.eye(3), lift) @ block.T_world_block, block.size) for block in blocks]
    return motion.moved(lift), [*raised, Block(rigid(np.eye(3), (low + high) / 2), high - low)]
