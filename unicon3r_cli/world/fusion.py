"""The static scene: keyframes fused into one set of small coloured patches, within a budget."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, Shaped

from unicon3r_cli.core.geometry import unit
from unicon3r_cli.core.imaging import background, fit_within, resize_like
from unicon3r_cli.core.shapes import Cells, Indices, Map, Mask, Rgba
from unicon3r_cli.scene.edges import sharp_depth, without_specks
from unicon3r_cli.world.ground import Ground
from unicon3r_cli.world.surface import Surface

BUDGET = 400_000
"""The most patches that are kept."""
MOVING_SIDE = 288
"""A moving camera sees so much more that each of its keyframes is fused at this size."""
MAX_SIGMA = 0.25
"""Cells with a larger sigma of log depth are left out."""
MOVING_MAX_SIGMA = 0.09
"""A moving camera is stricter, since it will see them again."""
GUESSED = 0.12
"""The error of a depth from the scene head alone, over that depth."""
MEASURED = 0.035
"""The same for one from parallax."""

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
Patches = Shaped[np.ndarray, " *batch"]
"""Records of type `PATCH`."""
FEW_PICTURES = 2
"""A keyframe with no more pictures than this was taken in passing."""
THINNED_TO = 0.85
"""The share of the budget that is left filled, so that not every keyframe thins the scene again."""
CLEAR_SKY = 0.9
"""The chance of sky above which a pixel sees through whatever was there."""
SAME_SIGMAS = 2
"""Standard deviations within which two depths are of one surface."""
CLEARANCE_WINDOW = (5, 5)
"""Pixels."""
COARSE = 2.5
"""A patch that covers more pixels than this gives way to finer ones."""
MAX_VOTES = 4
"""So that a patch that was often seen can still be voted out."""
PerPatch = Bool[np.ndarray, " patches"]
EXPOSURE_PATCHES = 500
"""A view must share more patches than this with the scene for its exposure to be matched."""
BLACK_LEVEL = 5
"""Grey levels added to both sides, so that a dark view gives no wild gain."""
EXPOSURE_GAINS = (0.6, 1.6)
"""The least and the most."""
EXPOSURE_SHARE = 0.85
"""Of the log gain, the share that is applied."""
WHOLLY_FLOOR = 0.99
"""A pixel is floor only if the cells around it all are."""
INPAINT_PIXELS = 2
MAX_FLOOR_STRETCH = 30
"""A floor patch's length over the width of its pixel. Floors are seen at a slant."""
MAX_STRETCH = 8
"""The same for other patches, where a long one hangs across an edge."""


def _chosen(patches: Patches, which: Mask | Indices | Cells) -> Patches:
    return patches.view(_BYTES)[which].view(PATCH)


class Fusion:
    def __init__(self) -> None:
        self.patches = np.zeros(0, PATCH)
        self.rng = np.random.default_rng(0)

    def add(self, surface: Surface, only_view: bool = False) -> None:
        picture = background(surface.keyframe.pictures)
        lingered = only_view or len(surface.keyframe.pictures) > FEW_PICTURES
        picture = picture if lingered else fit_within(picture, MOVING_SIDE)
        new, depth, valid = _patches(surface, picture, MAX_SIGMA if lingered else MOVING_MAX_SIGMA)
        covered = self._update(surface, new, depth, valid)
        kept = [_chosen(self.patches, self.patches["votes"] > 0), _chosen(new, valid & ~covered)]
        self.patches = np.concatenate([patches.view(_BYTES) for patches in kept]).view(PATCH)
        if len(self.patches) > BUDGET:
            share = THINNED_TO * BUDGET / len(self.patches)
            self.patches = _chosen(self.patches, self.rng.random(len(self.patches)) < share)
            self.patches["axes"] /= np.sqrt(share)

    def _update(self, surface: Surface, new: Patches, depth: Map, valid: Mask) -> Mask:
        """Merge a view into the old patches and vote out those that it betters or sees through.

        Returns the view's pixels that they already cover.
        """
        keyframe = surface.keyframe
        camera = surface.keyframe.T_odom_cam[:3, 3]
        (rows, columns), inside, depths = keyframe.look_up(self.patches["point"], depth.shape)
        sky = (resize_like(keyframe.view.sky, depth) > CLEAR_SKY) & ~new["painted"]
        seen = np.flatnonzero(inside & (valid | sky)[rows, columns])
        cells = (rows[seen], columns[seen])
        depths = depths[seen]
        old = _chosen(self.patches, seen)
        here = _chosen(new, cells)
        offsets = old["point"] - camera

        behind = depths - depth[cells]
        slack = SAME_SIGMAS * np.hypot(old["sigma"], here["sigma"])
        same = valid[cells] & (abs(behind) < slack)
        # Only what is clear of every surface nearby is seen through, or each outline would eat into its object.
        nearest = cv2.erode(np.where(sky, 1e6, depth).astype(np.float32), np.ones(CLEARANCE_WINDOW, np.uint8))[cells]
        seen_through = ~same & ~here["painted"] & (depths < nearest)
        sunk = here["on_ground"] & ~same & (behind > 0) & (old["point"] @ surface.up < surface.levels.min())
        area = abs(np.einsum("nc,nc->n", np.cross(old["axes"][:, 0], old["axes"][:, 1]), unit(offsets)))
        coarse = area > COARSE * keyframe.pixel_size(depths, depth.shape) ** 2
        bettered = (
            same
            & ~here["painted"]
            & (coarse | old["painted"] | (old["on_ground"] != here["on_ground"]) & (here["sigma"] < old["sigma"]))
        )

        merged = same & ~here["painted"] & ~bettered
        share = merged * old["sigma"] ** 2 / (old["sigma"] ** 2 + here["sigma"] ** 2)
        old["point"] -= offsets * (share * ~old["on_ground"] * behind / depths)[:, None]
        # Neighbouring views share their errors, so seeing a thing again hardly lowers its sigma.
        old["sigma"] = np.where(merged, np.minimum(old["sigma"], here["sigma"]), old["sigma"])
        votes_against = seen_through * np.where(here["sigma"] < old["sigma"], 2, 1)
        old["votes"] = np.where(bettered | sunk, 0, np.minimum(old["votes"] + merged - votes_against, MAX_VOTES))
        self.patches.view(_BYTES)[seen] = old.view(_BYTES)

        _match_exposure(new, old, here, same & ~here["painted"] & ~old["painted"])
        return _covered(depth.shape, cells, same & ~bettered, bettered)

    def levelled(self, ground: Ground) -> Patches:
        """The patches, with those of each floor on its last plane."""
        patches = self.patches.view(_BYTES).copy().view(PATCH)
        heights = patches["point"] @ ground.up - ground.level_near(patches["point"])
        patches["point"] -= (patches["on_ground"] * ground.correctable(heights) * heights)[:, None] * ground.up
        return patches


def _match_exposure(view: Patches, old: Patches, here: Patches, alike: PerPatch) -> None:
    """Change a view's colours, or seams show. `old` and `here` are pairs, which show one surface where `alike`."""
    if alike.sum() > EXPOSURE_PATCHES:
        gain = (old["color"][alike].mean(0) + BLACK_LEVEL) / (here["color"][alike].mean(0) + BLACK_LEVEL)
        view["color"] = (view["color"] * gain.clip(*EXPOSURE_GAINS) ** EXPOSURE_SHARE).clip(0, 255)


def _covered(shape: tuple[int, ...], cells: Cells, staying: PerPatch, leaving: PerPatch) -> Mask:
    """The pixels that old patches stay in, and the small gaps between them, except beside a patch that leaves."""
    covered = np.zeros(shape, np.uint8)
    covered[cells[0][staying], cells[1][staying]] = 1
    vacated = np.zeros_like(covered)
    vacated[cells[0][leaving], cells[1][leaving]] = 1
    around = np.ones((3, 3), np.uint8)
    return np.where(cv2.dilate(vacated, around), covered, cv2.morphologyEx(covered, cv2.MORPH_CLOSE, around)) > 0


def _shorter_steps(
    points: Float[np.ndarray, "rows columns 3"], axis: int
) -> tuple[Float[np.ndarray, "rows columns 3"], Map]:
    """Of the steps to a pixel's two neighbours, the shorter, which is the one that crosses no edge; and its length."""
    padded = np.pad(points, [(int(a == axis),) * 2 for a in range(3)], "reflect", reflect_type="odd")
    steps = np.diff(padded, axis=axis)
    lengths = np.sqrt(np.einsum("yxc,yxc->yx", steps, steps))
    before, after = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
    shorter = np.where((lengths[before] < lengths[after])[..., None], steps[before], steps[after])
    return shorter, np.minimum(lengths[before], lengths[after])


def _patches(surface: Surface, picture: Rgba, max_sigma: float) -> tuple[Patches, Map, Mask]:
    """A patch and a depth for each pixel, and which of them belong in the scene."""
    keyframe = surface.keyframe
    rgb = np.ascontiguousarray(picture[..., :3])
    hidden = picture[..., 3] < 255
    flat = resize_like(surface.flat.astype(np.float32), picture) > WHOLLY_FLOOR
    if hidden.any():  # people need a floor to stand on, even where they never left it
        rgb = cv2.inpaint(rgb, hidden.astype(np.uint8), INPAINT_PIXELS, cv2.INPAINT_NS)
    depth = sharp_depth(surface.depth, surface.edge, rgb)
    points_odom = keyframe.points(depth).astype(np.float32)
    pixel = keyframe.pixel_size(depth, depth.shape)

    patches = np.zeros(depth.shape, PATCH)
    patches["point"] = points_odom
    patches["color"] = rgb
    patches["votes"] = 1
    patches["on_ground"] = flat
    patches["painted"] = hidden
    error = np.hypot(GUESSED + (MEASURED - GUESSED) * keyframe.measured, keyframe.view.log_depth_sigma)
    patches["sigma"] = depth * np.where(flat, MEASURED, resize_like(error, picture))
    stretch = np.zeros_like(depth)
    for axis in (0, 1):
        patches["axes"][:, :, axis], lengths = _shorter_steps(points_odom, axis)
        stretch = np.maximum(stretch, lengths / pixel)
    solid = resize_like(keyframe.view.sky, picture) < 0.5
    solid &= flat | (resize_like(keyframe.view.log_depth_sigma, picture) < max_sigma)
    valid = solid & np.where(flat, stretch < MAX_FLOOR_STRETCH, (stretch < MAX_STRETCH) & ~hidden)
    return patches, depth, without_specks(valid, depth) | (valid & flat)
