"""The static scene: keyframes fused into one set of small coloured patches, within a budget."""

import cv2
import numpy as np

from unicon3r_cli.geometry import Array, unit
from unicon3r_cli.imaging import fit_within, resize_like
from unicon3r_cli.world.edges import sharp_depth, without_specks
from unicon3r_cli.world.ground import Ground
from unicon3r_cli.world.surface import Surface

BUDGET = 400_000
MOVING_SIDE = 288
"""A moving camera sees so much more that each of its keyframes is fused at this size."""
SAME_SURFACE = 0.18
"""Depths whose logarithms are this close are taken for one surface."""

PATCH = np.dtype([("point", "f4", 3), ("axes", "f4", (2, 3)), ("color", "u1", 3), ("on_ground", "?"), ("votes", "i1")])


class Fusion:
    def __init__(self) -> None:
        self.patches = np.zeros(0, PATCH)
        self.rng = np.random.default_rng(0)

    def add(self, surface: Surface, only_view: bool = False) -> None:
        picture = _background(surface.keyframe.pictures)
        lingered = only_view or len(surface.keyframe.pictures) > 2
        new, depth, valid = _patches(surface, picture if lingered else fit_within(picture, MOVING_SIDE))
        covered = self._update(surface, depth, valid)
        self.patches = np.concatenate([self.patches, new[valid & ~covered]])
        if len(self.patches) > BUDGET:
            share = 0.85 * BUDGET / len(self.patches)
            self.patches = self.patches[self.rng.random(len(self.patches)) < share]
            self.patches["axes"] /= np.sqrt(share)

    def _update(self, surface: Surface, depth: Array, valid: Array) -> Array:
        """Average the old patches with this view, drop those it sees through, and return the pixels they cover."""
        keyframe, old = surface.keyframe, self.patches
        (rows, columns), inside, depths = keyframe.look_up(old["point"], depth.shape)
        seen = np.flatnonzero(inside & valid[rows, columns])
        rows, columns, depths = rows[seen], columns[seen], depths[seen]
        behind = np.log(depths / depth[rows, columns])
        same = abs(behind) < SAME_SURFACE

        camera, votes, axes = keyframe.T_odom_cam[:3, 3], old["votes"][seen], old["axes"][seen]
        offsets = old["point"][seen] - camera
        pixel = keyframe.pixel_size(depths, depth.shape)
        area = abs(np.einsum("nc,nc->n", np.cross(axes[:, 0], axes[:, 1]), unit(offsets)))
        coarse = same & (area > 3 * pixel**2)
        old["point"][seen] = camera + offsets * np.exp(-behind * same / (votes + 1))[:, None]
        old["votes"][seen] = np.where(coarse, 0, np.where(same, np.minimum(votes + 1, 4), votes - (behind < 0)))
        self.patches = old[old["votes"] > 0]

        covered = np.zeros(depth.shape, np.uint8)
        covered[rows[same & ~coarse], columns[same & ~coarse]] = 1
        return cv2.morphologyEx(covered, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) > 0

    def levelled(self, ground: Ground) -> Array:
        """The patches, with those of the ground on its last plane."""
        patches = self.patches.copy()
        heights = patches["point"] @ ground.up - ground.level
        patches["point"] -= (patches["on_ground"] * ground.correctable(heights) * heights)[:, None] * ground.up
        return patches


def _background(pictures: tuple[Array, ...]) -> Array:
    """RGBA: the median, by brightness, of the pictures that show each pixel. Passing things are outvoted."""
    stack = np.array(pictures)
    shown = stack[..., 3] == 255
    order = np.where(shown, stack[..., :3].sum(-1, dtype=np.int16), 1000).argsort(0)
    middle = np.take_along_axis(order, (shown.sum(0, keepdims=True) - 1).clip(0) // 2, 0)
    return np.take_along_axis(stack, middle[..., None], 0)[0]


def _patches(surface: Surface, picture: Array) -> tuple[Array, Array, Array]:
    """A patch and a depth for each pixel, and which of them belong in the scene."""
    keyframe, rgb, hidden = surface.keyframe, np.ascontiguousarray(picture[..., :3]), picture[..., 3] < 255
    flat = resize_like(surface.flat.astype(np.float32), picture) > 0.99
    if hidden.any():  # people need a floor to stand on, even where they never left it
        rgb = cv2.inpaint(rgb, hidden.astype(np.uint8), 2, cv2.INPAINT_NS)
    depth = sharp_depth(surface.depth, keyframe.view.edge * (1 - surface.flat), rgb)
    points, pixel = keyframe.points(depth).astype(np.float32), keyframe.pixel_size(depth, depth.shape)

    patches = np.zeros(depth.shape, PATCH)
    patches["point"], patches["color"], patches["votes"] = points, rgb, 1
    patches["on_ground"] = flat & surface.shares_ground
    stretch = np.zeros_like(depth)
    for axis in (0, 1):
        # Of the steps to a pixel's two neighbours, the shorter is the one that crosses no edge.
        steps = np.diff(
            np.pad(points, [(int(a == axis),) * 2 for a in range(3)], "reflect", reflect_type="odd"), axis=axis
        )
        lengths = np.sqrt(np.einsum("yxc,yxc->yx", steps, steps))
        before, after = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        patches["axes"][:, :, axis] = np.where(
            (lengths[before] < lengths[after])[..., None], steps[before], steps[after]
        )
        stretch = np.maximum(stretch, np.minimum(lengths[before], lengths[after]) / pixel)
    solid = resize_like(keyframe.view.sky, picture) < 0.5
    valid = solid & np.where(flat, stretch < 30, (stretch < 8) & ~hidden)
    return patches, depth, without_specks(valid, depth) | (valid & flat)
