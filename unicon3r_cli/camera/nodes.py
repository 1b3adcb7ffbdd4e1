"""Odometry's keyframes, and the corners that link them."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from unicon3r_cli.camera import flow
from unicon3r_cli.camera.lens import Lens
from unicon3r_cli.core.geometry import Array, invert, look_up, pixel_grid, pixel_index, project, rays, transform
from unicon3r_cli.core.imaging import resize_like, sample

MIN_LINKED = 15


@dataclass(eq=False)
class Node:
    """Log depths here leave out the lens's zoom, which may yet change."""

    time: float
    T_odom_cam: Array
    flow: Array
    gray: Array
    people: Array
    guess: Array
    """The scene head's coarse map of log depth."""
    log_depth: Array
    measured: Array
    """That map corrected, and how much of each cell comes from parallax, from 0 to 1."""
    bend: Array
    """What to add to the guess at ray (x, y, 1): its dot product with these three numbers."""
    corners: Array
    sharpness: Array
    guesses: Array
    """From here on, values at the corners."""
    log_depths: Array
    parallax: Array
    links: list["Link"] = field(default_factory=list)

    @classmethod
    def new(
        cls, time: float, T: Array, speed: Array, gray: Array, people: Array, guess: Array, corners: Array, scale: float
    ) -> "Node":
        """With its depths at the guess, plus `scale`."""
        guesses = sample(resize_like(guess, gray), corners).astype(float)
        maps = guess, guess + scale, np.zeros_like(guess), np.array([0, 0, scale])
        at_corners = corners, flow.sharpness(gray, corners), guesses, guesses + scale, np.zeros(len(corners))
        return cls(time, T, speed, gray, people, *maps, *at_corners)

    def points(self, lens: Lens) -> Array:
        """The corners in `odom`."""
        points_cam = lens.rays(self.corners, self.flow) * np.exp(self.log_depths + lens.log_zoom)[:, None]
        return transform(self.T_odom_cam, points_cam)

    def overlap(self, other: "Node", lens: Lens) -> float:
        """The share of the corners that the other node should see at much the same size."""
        _, inside, depths = look_up(lens.K, other.T_odom_cam, self.points(lens), self.gray.shape)
        alike = abs(np.log(depths.clip(1e-3)) - self.log_depths - lens.log_zoom) < 0.5
        return float(np.sum(inside & alike) / max(len(alike), 1))

    def shift(self, other: "Node", lens: Lens) -> Array:
        """(rows, columns, 2) pixels from each cell to where another node sees it."""
        depth = np.exp(lens.log_zoom) / cv2.GaussianBlur(np.exp(-self.log_depth), (0, 0), 1.5)
        cells = pixel_grid(depth.shape[1], depth.shape[0]) * self.gray.shape[::-1] / depth.shape[::-1]
        points_cam = lens.rays(cells, self.flow) * depth[..., None]
        there = project(lens.K, transform(invert(other.T_odom_cam) @ self.T_odom_cam, points_cam)).clip(-2e3, 2e3)
        there += (lens.flaws(there, other.flow) @ lens.values[1:]).clip(-40, 40)
        return (there - cells).astype(np.float32)

    def link(self, other: "Node", lens: Lens, min_share: float = 0.0) -> bool:
        """Look for the corners in another node's picture. Returns whether enough of those in its view were found.

        That picture is first warped to look as it would from here, so that roll and perspective bias no match.
        """
        shift = resize_like(self.shift(other, lens), self.gray)

        def clear(pixels: Array) -> Array:
            """Away from people and from the picture's border."""
            at, inside = pixel_index(pixels - 5, tuple(side - 10 for side in self.gray.shape))
            return inside & ~other.people[5:, 5:][at]

        rows = np.flatnonzero(clear(self.corners + sample(shift, self.corners)))
        if len(rows) < MIN_LINKED:
            return False
        pixels, found = flow.there_and_back(self.gray, flow.warped(other.gray, shift), self.corners[rows])
        pixels += sample(shift, pixels)
        found &= clear(pixels)
        if enough := bool(found.sum() >= max(MIN_LINKED, min_share * len(rows))):
            self.links.append(Link(other, rows[found], pixels[found]))
        return enough

    def correction(self, lens: Lens) -> Array:
        """What to multiply the scene head's depth by."""
        return np.exp(self.log_depth - self.guess + lens.log_zoom).astype(np.float32)

    def bent(self, lens: Lens) -> Array:
        """The guesses after `bend`."""
        return self.guesses + rays(lens.K_guess, self.corners) @ self.bend


@dataclass(frozen=True)
class Link:
    """Where some of a node's corners are in another's picture."""

    other: Node
    rows: Array
    pixels: Array
