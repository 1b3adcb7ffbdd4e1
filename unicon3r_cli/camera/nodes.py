"""Odometry's keyframes, and the corners that link them."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from jaxtyping import Bool, Float

from unicon3r_cli.camera import flow
from unicon3r_cli.camera.lens import Flow, Lens
from unicon3r_cli.core.geometry import invert, look_up, pixel_grid, pixel_index, project, rays, transform
from unicon3r_cli.core.imaging import resize_like, sample
from unicon3r_cli.core.shapes import Gray, Indices, Map, Mask, PerPoint, Pixels, Points, Transform, Vector

MIN_LINKED = 15
"""The fewest corners that make a link."""
SAME_SIZE = 0.5
"""The change in a corner's log depth within which it looks much the same."""
WARP_BLUR = 1.5
"""Cells over which inverse depth is blurred before it warps a picture."""
FURTHEST_PIXEL = 2e3
"""Bounds the pixels of points that are beside or behind the other camera."""
MAX_DISTORTION = 40
"""Pixels. The lens's polynomials grow without bound outside the picture."""
BORDER = 5
"""Pixels along the picture's edge in which no match counts."""


@dataclass(eq=False)
class Node:
    """Log depths here leave out the lens's zoom, which may yet change."""

    time: float
    T_odom_cam: Transform
    flow: Flow
    gray: Gray
    people: Mask
    guess: Map
    """The scene head's coarse map of log depth."""
    log_depth: Map
    measured: Map
    """That map corrected, and how much of each cell comes from parallax, from 0 to 1."""
    bend: Vector
    """What to add to the guess at ray (x, y, 1): its dot product with these three numbers."""
    corners: Pixels
    sharpness: Float[np.ndarray, "points 2 2"]
    guesses: PerPoint
    """From here on, values at the corners."""
    log_depths: PerPoint
    parallax: PerPoint
    links: list["Link"] = field(default_factory=list)

    @classmethod
    def new(
        cls,
        time: float,
        T_odom_cam: Transform,
        speed: Flow,
        gray: Gray,
        people: Mask,
        guess: Map,
        corners: Pixels,
        log_scale: float,
    ) -> "Node":
        """With its log depths at the guess, plus `log_scale`."""
        guesses = sample(resize_like(guess, gray), corners).astype(float)
        return cls(
            time=time,
            T_odom_cam=T_odom_cam,
            flow=speed,
            gray=gray,
            people=people,
            guess=guess,
            log_depth=guess + log_scale,
            measured=np.zeros_like(guess),
            bend=np.array([0, 0, log_scale]),
            corners=corners,
            sharpness=flow.sharpness(gray, corners),
            guesses=guesses,
            log_depths=guesses + log_scale,
            parallax=np.zeros(len(corners)),
        )

    def points_odom(self, lens: Lens) -> Points:
        points_cam = lens.rays(self.corners, self.flow) * np.exp(self.log_depths + lens.log_zoom)[:, None]
        return transform(self.T_odom_cam, points_cam)

    def overlap(self, other: "Node", lens: Lens) -> float:
        """The share of the corners that the other node should see at much the same size."""
        _, inside, depths = look_up(lens.K, other.T_odom_cam, self.points_odom(lens), self.gray.shape)
        alike = abs(np.log(depths.clip(1e-3)) - self.log_depths - lens.log_zoom) < SAME_SIZE
        return float(np.sum(inside & alike) / max(len(alike), 1))

    def shift(self, other: "Node", lens: Lens) -> Float[np.ndarray, "rows columns 2"]:
        """Pixels from each cell to where another node sees it."""
        depth = np.exp(lens.log_zoom) / cv2.GaussianBlur(np.exp(-self.log_depth), (0, 0), WARP_BLUR)
        cells = pixel_grid(depth.shape[1], depth.shape[0]) * self.gray.shape[::-1] / depth.shape[::-1]
        points_cam = lens.rays(cells, self.flow) * depth[..., None]
        there = project(lens.K, transform(invert(other.T_odom_cam) @ self.T_odom_cam, points_cam)).clip(
            -FURTHEST_PIXEL, FURTHEST_PIXEL
        )
        there += (lens.distortions(there, other.flow) @ lens.values[1:]).clip(-MAX_DISTORTION, MAX_DISTORTION)
        return (there - cells).astype(np.float32)

    def link(self, other: "Node", lens: Lens, min_share: float = 0.0) -> bool:
        """Look for the corners in another node's picture. Returns whether enough of those in its view were found.

        That picture is first warped to look as it would from here, so that roll and perspective bias no match.
        """
        shift = resize_like(self.shift(other, lens), self.gray)

        def clear(pixels: Pixels) -> Bool[np.ndarray, " points"]:
            """Away from people and from the picture's border."""
            at, inside = pixel_index(pixels - BORDER, tuple(side - 2 * BORDER for side in self.gray.shape))
            return inside & ~other.people[BORDER:, BORDER:][at]

        rows = np.flatnonzero(clear(self.corners + sample(shift, self.corners)))
        if len(rows) < MIN_LINKED:
            return False
        pixels, found = flow.there_and_back(self.gray, flow.warped(other.gray, shift), self.corners[rows])
        pixels += sample(shift, pixels)
        found &= clear(pixels)
        if enough := bool(found.sum() >= max(MIN_LINKED, min_share * len(rows))):
            self.links.append(Link(other, rows[found], pixels[found]))
        return enough

    def correction(self, lens: Lens) -> Map:
        """What to multiply the scene head's depth by."""
        return np.exp(self.log_depth - self.guess + lens.log_zoom).astype(np.float32)

    def bent(self, lens: Lens) -> PerPoint:
        """The guesses after `bend`."""
        return self.guesses + rays(lens.K_guess, self.corners) @ self.bend


@dataclass(frozen=True)
class Link:
    """Where some of a node's corners are in another's picture."""

    other: Node
    rows: Indices
    pixels: Float[np.ndarray, "chosen 2"]
