"""Recognise a view that the camera has had before, and say where it must then be. Drift then stops growing."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from unicon3r_cli.geometry import Array, invert, pixel_index, project, transform
from unicon3r_cli.models.compact import flow
from unicon3r_cli.models.compact.bundle import Lens, Node, locate

MAX_VIEWS, MIN_MATCHES, TRIES = 60, 40, 3
MIN_OVERLAP, MAX_BASELINE = 0.6, 0.2
"""The share of an old view's corners that must be in sight, and how far off it may be, over their depth."""


@dataclass(frozen=True)
class PastView:
    gray: Array
    node: Node
    depths: Array
    """Of the node's points, before the lens's zoom. The lens may be better known by the time the view is used."""

    def points(self, lens: Lens) -> Array:
        directions = lens.rays(self.node.pixels, self.node.flow)
        return transform(self.node.T_odom_cam, directions * self.depths[:, None] * np.exp(lens.log_zoom))


class Revisits:
    def __init__(self, lens: Lens) -> None:
        self.lens = lens
        self.views: deque[PastView] = deque(maxlen=MAX_VIEWS)
        self.covered = False
        """Whether a stored view already stands for the last one looked up."""

    def remember(self, gray: Array, node: Node, points: Array) -> None:
        if not self.covered and len(points) > MIN_MATCHES:
            depths = transform(invert(node.T_odom_cam), points)[:, 2] / np.exp(self.lens.log_zoom)
            self.views.append(PastView(gray, node, depths))
        self.covered = False

    def look_up(self, window: list[Node], gray: Array, people: Array) -> Array | None:
        """The pose of the window's last node according to the oldest view that matches, if one does."""
        node = window[-1]
        alike = [view for view in self.views if self._alike(view, node, gray.shape)]
        old = [view for view in alike if not any(view.node is recent for recent in window)]
        poses = (self._relocate(view, node, gray, people) for view in old[:TRIES])
        T_odom_cam = next((T for T in poses if T is not None), None)
        self.covered = T_odom_cam is not None or len(old) < len(alike)
        return T_odom_cam

    def _alike(self, view: PastView, node: Node, shape: tuple[int, ...]) -> bool:
        points_cam = transform(invert(node.T_odom_cam), view.points(self.lens))
        baseline = np.linalg.norm(view.node.T_odom_cam[:3, 3] - node.T_odom_cam[:3, 3])
        near = baseline < MAX_BASELINE * np.median(points_cam[:, 2])
        return bool(near and pixel_index(project(self.lens.K, points_cam), shape)[1].mean() > MIN_OVERLAP)

    def _relocate(self, view: PastView, node: Node, gray: Array, people: Array) -> Array | None:
        points = view.points(self.lens)
        expected = project(self.lens.K, transform(invert(node.T_odom_cam), points))
        inside = pixel_index(expected, gray.shape)[1]
        before, points = view.node.pixels[inside], points[inside]
        if (H := cv2.findHomography(before - 0.5, expected[inside] - 0.5)[0]) is None:
            return None
        pixels, found = flow.follow_through(H, view.gray, gray, before)
        found &= ~people[pixel_index(pixels, gray.shape)[0]]
        if found.sum() < MIN_MATCHES:
            return None
        T, errors = locate(self.lens.K, node.T_odom_cam, points[found], self.lens.steadied(pixels[found], node.flow))
        return T if (errors < 4).sum() >= max(MIN_MATCHES, 0.5 * len(errors)) else None
