"""Results that hold a synthesised take exactly: its motion, its contact, and its floor and blocks as the scene."""

from dataclasses import replace

import numpy as np
from madeup import made_up

from unicon3r_cli.body.model import default_body
from unicon3r_cli.core.geometry import rigid
from unicon3r_cli.data.motions.take import Block

PATCH = 0.05
"""Metres."""
AROUND = 1.0
"""Metres of scene around the person."""


def _patches(block):
    """The middles and sides of patches that cover its faces."""
    R, centre = block.T_world_block[:3, :3], block.T_world_block[:3, 3]
    counts = np.ceil(block.size / PATCH).astype(int)
    sides = np.diag(block.size / counts)
    for axis, sign in np.ndindex(3, 2):
        u, v = np.roll([0, 1, 2], -axis)[1:][:: 2 * sign - 1]
        cells = np.indices(counts[[u, v]]).reshape(2, -1).T + 0.5
        points = cells @ sides[[u, v]] - block.size / 2 + sign * block.size * np.eye(3)[axis]
        yield points @ R.T + centre, np.tile(sides[[u, v]] @ R.T, (len(points), 1, 1))


def true_result(take):
    body = default_body()
    motion = take.motion
    count = len(motion.pose)
    low = motion.joints.min((0, 1)) - AROUND
    high = motion.joints.max((0, 1)) + AROUND
    floor = Block(rigid(np.eye(3), (low + high) / 2 * [1, 0, 1] - [0, 0.5, 0]), (high - low) * [1, 0, 1] + [0, 1, 0])
    points, axes = map(np.concatenate, zip(*(face for block in (floor, *take.blocks) for face in _patches(block))))
    outwards = np.cross(axes[:, 0], axes[:, 1]) / PATCH**2
    shown = (take.distance(points + 0.01 * outwards) > 0) & ((points > low) & (points < high)).all(1)
    contact = 255 * take.contact.astype(np.uint8)
    shape = np.tile(motion.shape, (count, 1))
    return replace(
        made_up(count),
        time=take.time,
        pose=motion.pose,
        translation=motion.translation,
        shape=shape,
        joints=body.joints(motion.pose, motion.translation, shape),
        contact=contact,
        part_contact=body.part_contact(contact),
        scene_points=points[shown],
        scene_axes=axes[shown].astype(np.float16),
        scene_colors=np.full((shown.sum(), 3), 150, np.uint8),
        scene_shot=np.zeros(shown.sum(), np.int32),
    )
