"""The static scene: keyframes fused into one set of small coloured patches, within a budget."""

import cv2
import numpy as np

from unicon3r_cli.core.geometry import Array, unit
from unicon3r_cli.core.imaging import background, fit_within, resize_like
from unicon3r_cli.scene.edges import sharp_depth, without_specks
from unicon3r_cli.world.ground import Ground
from unicon3r_cli.world.surface import Surface

BUDGET = 400_000
MOVING_SIDE = 288
"""A moving camera sees so much more that each of its keyframes is fused at this size."""
MAX_DOUBT, MOVING_DOUBT = 0.25, 0.09
"""Cells in more doubt are left out. A moving camera is stricter, since it will see them again."""
GUESSED, MEASURED = 0.12, 0.035
"""The error of a depth, over that depth: from the scene head alone, and from parallax."""

PATCH = np.dtype(
    [
        ("point", "f4", 3),
        ("axes", "f4", (2, 3)),
        ("color", "u1", 3),
        ("on_ground", "?"),
        ("painted", "?"),  # floor behind somebody, coloured from its surroundings
        ("sigma", "f4"),  # the error of its place
        ("votes", "i1"),
    ]
)
_BYTES = np.dtype((np.void, PATCH.itemsize))
"""NumPy copies records field by field, which is slower than copying plain bytes."""


def _chosen(patches: Array, which: Array | tuple[Array, Array]) -> Array:
    return patches.view(_BYTES)[which].view(PATCH)


class Fusion:
    def __init__(self) -> None:
        self.patches = np.zeros(0, PATCH)
        self.rng = np.random.default_rng(0)

    def add(self, surface: Surface, only_view: bool = False) -> None:
        picture = background(surface.keyframe.pictures)
        lingered = only_view or len(surface.keyframe.pictures) > 2
        picture = picture if lingered else fit_within(picture, MOVING_SIDE)
        new, depth, valid = _patches(surface, picture, MAX_DOUBT if lingered else MOVING_DOUBT)
        covered = self._update(surface, new, depth, valid)
        kept = _chosen(self.patches, self.patches["votes"] > 0), _chosen(new, valid & ~covered)
        self.patches = np.concatenate([patches.view(_BYTES) for patches in kept]).view(PATCH)
        if len(self.patches) > BUDGET:
            share = 0.85 * BUDGET / len(self.patches)
            self.patches = _chosen(self.patches, self.rng.random(len(self.patches)) < share)
            self.patches["axes"] /= np.sqrt(share)

    def _update(self, surface: Surface, new: Array, depth: Array, valid: Array) -> Array:
        """Merge a view into the old patches and vote out those that it betters or sees through.

        Returns the view's pixels that they already cover.
        """
        keyframe, camera = surface.keyframe, surface.keyframe.T_odom_cam[:3, 3]
        (rows, columns), inside, depths = keyframe.look_up(self.patches["point"], depth.shape)
        sky = (resize_like(keyframe.view.sky, depth) > 0.9) & ~new["painted"]
        seen = np.flatnonzero(inside & (valid | sky)[rows, columns])
        cells, depths = (rows[seen], columns[seen]), depths[seen]
        old, here = _chosen(self.patches, seen), _chosen(new, cells)
        offsets = old["point"] - camera

        behind = depths - depth[cells]
        slack = 2 * np.hypot(old["sigma"], here["sigma"])
        same = valid[cells] & (abs(behind) < slack)
        # Only what is clear of every surface nearby is seen through, or each outline would eat into its object.
        nearest = cv2.erode(np.where(sky, 1e6, depth).astype(np.float32), np.ones((5, 5), np.uint8))[cells]
        ghost = ~same & ~here["painted"] & (depths < nearest)
        sunk = here["on_ground"] & ~same & (behind > 0) & (old["point"] @ surface.up < surface.levels.min())
        area = abs(np.einsum("nc,nc->n", np.cross(old["axes"][:, 0], old["axes"][:, 1]), unit(offsets)))
        coarse = area > 2.5 * keyframe.pixel_size(depths, depth.shape) ** 2
        bettered = (
            same
            & ~here["painted"]
            & (coarse | old["painted"] | (old["on_ground"] != here["on_ground"]) & (here["sigma"] < old["sigma"]))
        )

        merged = same & ~here["painted"] & ~bettered
        share = merged * old["sigma"] ** 2 / (old["sigma"] ** 2 + here["sigma"] ** 2)
        old["point"] -= offsets * (share * ~old["on_ground"] * behind / depths)[:, None]
        # Neighbouring views share their errors, so seeing a thing again never makes it much surer than one view does.
        old["sigma"] = np.where(merged, np.minimum(old["sigma"], here["sigma"]), old["sigma"])
        doubts = ghost * np.where(here["sigma"] < old["sigma"], 2, 1)
        old["votes"] = np.where(bettered | sunk, 0, np.minimum(old["votes"] + merged - doubts, 4))
        self.patches.view(_BYTES)[seen] = old.view(_BYTES)

        if (both := same & ~here["painted"] & ~old["painted"]).sum() > 500:  # match the exposure, or seams show
            gain = (old["color"][both].mean(0) + 5) / (here["color"][both].mean(0) + 5)
            new["color"] = (new["color"] * gain.clip(0.6, 1.6) ** 0.85).clip(0, 255)
        covered = np.zeros(depth.shape, np.uint8)
        covered[cells[0][same & ~bettered], cells[1][same & ~bettered]] = 1
        vacated, around = np.zeros_like(covered), np.ones((3, 3), np.uint8)
        vacated[cells[0][bettered], cells[1][bettered]] = 1
        return np.where(cv2.dilate(vacated, around), covered, cv2.morphologyEx(covered, cv2.MORPH_CLOSE, around)) > 0

    def levelled(self, ground: Ground) -> Array:
        """The patches, with those of each floor on its last plane."""
        patches = self.patches.view(_BYTES).copy().view(PATCH)
        heights = patches["point"] @ ground.up - ground.level_near(patches["point"])
        patches["point"] -= (patches["on_ground"] * ground.correctable(heights) * heights)[:, None] * ground.up
        return patches


def _patches(surface: Surface, picture: Array, max_doubt: float) -> tuple[Array, Array, Array]:
    """A patch and a depth for each pixel, and which of them belong in the scene."""
    keyframe, rgb, hidden = surface.keyframe, np.ascontiguousarray(picture[..., :3]), picture[..., 3] < 255
    flat = resize_like(surface.flat.astype(np.float32), picture) > 0.99
    if hidden.any():  # people need a floor to stand on, even where they never left it
        rgb = cv2.inpaint(rgb, hidden.astype(np.uint8), 2, cv2.INPAINT_NS)
    depth = sharp_depth(surface.depth, surface.edge, rgb)
    points, pixel = keyframe.points(depth).astype(np.float32), keyframe.pixel_size(depth, depth.shape)

    patches = np.zeros(depth.shape, PATCH)
    patches["point"], patches["color"], patches["votes"] = points, rgb, 1
    patches["on_ground"], patches["painted"] = flat, hidden
    error = np.hypot(GUESSED + (MEASURED - GUESSED) * keyframe.measured, keyframe.view.log_depth_sigma)
    patches["sigma"] = depth * np.where(flat, MEASURED, resize_like(error, picture))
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
    solid &= flat | (resize_like(keyframe.view.log_depth_sigma, picture) < max_doubt)
    valid = solid & np.where(flat, stretch < 30, (stretch < 8) & ~hidden)
    return patches, depth, without_specks(valid, depth) | (valid & flat)
