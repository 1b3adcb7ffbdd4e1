"""The camera's path, from corners outside people, with the scene head's depth as a prior.

Pixels are those of `Frame.small`.
"""

from collections import deque
from enum import Enum, auto

import numpy as np

from unicon3r_cli.camera import flow, parallax
from unicon3r_cli.camera.bundle import Located, adjust, locate
from unicon3r_cli.camera.lens import STILL, Lens
from unicon3r_cli.camera.nodes import Link, Node
from unicon3r_cli.core.evidence import Revision, SceneView
from unicon3r_cli.core.geometry import (
    Array,
    Similarity,
    invert,
    pixel_index,
    resize_intrinsics,
    rigid,
    to_matrix,
    transform,
    unit,
)
from unicon3r_cli.core.imaging import resize_like, sample

WINDOW, LOOKS_BACK, REMEMBERED = 8, (1, 2, 4), 60
FIXED_PIXELS, RESTING_PIXELS = 1.5, 0.15
"""How far corners may stray before the camera counts as moved: the first time, and afterwards."""
CREEP_RATE, MAX_CREEP = 1.5, 5.0
"""Pixels a second, and in all, that a fixed camera may creep: tripods sag and stabilisers wander."""
MIN_POINTS, MAX_ERROR = 12, 8.0
"""Corners that miss by more pixels than this, at the median, were matched by chance."""
SCALE_ANCHORING, UP_ANCHORING = 0.015, 0.005
"""The share of its disagreement with the scene head that the window gives up at each keyframe."""
PATIENCE = 0.4
"""Seconds to wait for corners to come back, after a flash or a passer-by, before starting afresh."""
MIN_ZOOM, ZOOM_STEP, ZOOM_PAUSE = 0.008, 0.15, 0.25
"""In the focal length's logarithm, the least zoom that is believed and the most between keyframes; and the seconds
without one after which the camera may shift again."""
START_ZOOM, KEEP_ZOOM = 0.65, 1.5
"""A zoom's errors over a shift's, below which it is believed. With no zoom, this is seldom under 0.9."""


class Motion(Enum):
    NONE = auto()
    """The camera is where the last keyframe was taken."""
    SOME = auto()
    NEW_VIEW = auto()
    """A keyframe is needed to go on."""


class Odometry:
    def __init__(self, K: Array, focal_sigma: float, gray: Array) -> None:
        self.lens = Lens.guessed(resize_intrinsics(K, gray.shape[1], gray.shape[0]), focal_sigma)
        self.T_odom_cam, self.flow = np.eye(4), STILL
        self.has_moved, self.creep = False, 0.0
        self.window: list[Node] = []
        self.past: deque[Node] = deque(maxlen=REMEMBERED)
        """Nodes that the window has left behind, one for each view."""
        self.up = np.zeros(3)
        """The weighted sum of every keyframe's guess."""
        # The last node's corners that are still followed, and the picture in which the camera last moved.
        self.rows, self.pixels, self.reference = np.zeros(0, int), np.zeros((0, 2)), gray
        self.tracked_at = self.zoomed_at = -np.inf
        self.log_magnification = 0.0
        """Since the last node."""
        self.displacement, self.still_at = 0.0, 0.0
        """The corners' latest displacement, and when it last failed to grow."""

    def track(self, time: float, gray: Array, people: Array, usable: bool) -> Motion:
        """Update `T_odom_cam`. A camera that stays put keeps its reference picture, so that no error builds up.

        If the corners are lost, it starts afresh only from a `usable` picture.
        """
        clear = ~people[pixel_index(self.pixels, gray.shape)[0]]
        displacement = flow.displacement(self.reference, gray, self.pixels[clear])
        self.still_at = time if displacement <= self.displacement else self.still_at
        self.displacement = displacement
        if displacement < (RESTING_PIXELS if self.has_moved else FIXED_PIXELS + self.creep):
            self.creep = min(displacement, self.creep + CREEP_RATE * (time - self.tracked_at), MAX_CREEP)
            self.tracked_at, self.flow = time, STILL
        elif self._move(time, gray, people):
            self.tracked_at = time
            if self._view_has_changed(time):
                return Motion.NEW_VIEW
        elif usable and (
            time - self.tracked_at > PATIENCE or (self.has_moved and gray.std() > 6 and len(self.rows) >= MIN_POINTS)
        ):
            self.rows, self.pixels = self.rows[:0], self.pixels[:0]
            return Motion.NEW_VIEW
        if self.log_magnification:
            done = abs(self.log_magnification) > ZOOM_STEP or time - self.zoomed_at > ZOOM_PAUSE
            return Motion.NEW_VIEW if done and self.tracked_at == time else Motion.SOME
        return Motion.NONE if np.array_equal(self.T_odom_cam, self.window[-1].T_odom_cam) else Motion.SOME

    def onset(self, time: float) -> Revision:
        """Spread the first movement over the frames that were held while it built up."""
        T = self.window[-1].T_odom_cam
        return Revision(np.array([self.still_at, time]), np.array([T, T]), np.array([T, self.T_odom_cam]))

    def _move(self, time: float, gray: Array, people: Array) -> bool:
        pixels, found = flow.follow(self.reference, gray, self.pixels)
        found &= ~people[pixel_index(pixels, gray.shape)[0]]
        if found.sum() < MIN_POINTS:
            return False
        node, rows, before, pixels = self.window[-1], self.rows[found], self.pixels[found], pixels[found]
        if not self.has_moved and np.percentile(np.hypot(*(pixels - before).T), 25) < FIXED_PIXELS + self.creep:
            return True  # something covers much of the picture, and the rest is where it was
        self.flow = self.lens.flow(before, pixels, time - self.tracked_at)
        if self.tracked_at == node.time:  # a node's flow is best known from the frames on both sides of it
            node.flow = (node.flow + self.flow) / 2 if len(self.window) > 1 else self.flow
        T_odom_cam, zoom, errors = self._locate(time, rows, self.lens.steadied(pixels, self.flow))
        good = errors < np.clip(4 * np.median(errors), 4, 15)
        if good.sum() < max(MIN_POINTS, len(rows) / 2) or np.median(errors) > MAX_ERROR:
            return False
        if abs(zoom - self.log_magnification) > 0.03 * (time - self.tracked_at):
            self.zoomed_at = time
        self.T_odom_cam, self.log_magnification, self.has_moved = T_odom_cam, zoom, True
        self.rows, self.pixels, self.reference = rows[good], pixels[good], gray
        return True

    def _locate(self, time: float, rows: Array, pixels: Array) -> Located:
        """Walking forwards enlarges near things more than far ones, and a zoom enlarges all alike."""
        node, zooming = self.window[-1], time - self.zoomed_at <= ZOOM_PAUSE or self.log_magnification != 0
        K, points = self.lens.K, node.points(self.lens)[rows]
        shifted = locate(K, self.T_odom_cam, points, pixels)
        growth = np.log(pixels.std(0).sum() / node.corners[rows].std(0).sum())
        if not zooming and abs(growth) < MIN_ZOOM:
            return shifted
        zoomed = locate(K, rigid(self.T_odom_cam[:3, :3], node.T_odom_cam[:3, 3]), points, pixels, zooming=True)
        ratio = (np.percentile(zoomed.errors, 75) + 0.03) / (np.percentile(shifted.errors, 75) + 0.03)
        believed = ratio < KEEP_ZOOM if zooming else ratio < START_ZOOM and abs(zoomed.log_magnification) > MIN_ZOOM
        return zoomed if believed else shifted

    def _view_has_changed(self, time: float) -> bool:
        node = self.window[-1]
        travelled = np.linalg.norm(self.T_odom_cam[:3, 3] - node.T_odom_cam[:3, 3])
        depth = np.exp(np.median(node.log_depths) + self.lens.log_zoom)
        slid = np.median(np.linalg.norm(self.pixels - node.corners[self.rows], axis=1))
        kept = np.mean(np.isin(np.arange(len(node.corners) // 2), self.rows))  # the faint half comes and goes
        change = max((1 - kept) / 0.5, travelled / depth / 0.08, slid / max(node.gray.shape) / 0.25)
        return bool(change > (1 if time - node.time > 0.15 else 1.6))

    def add_keyframe(self, time: float, gray: Array, people: Array, view: SceneView) -> Revision:
        """Adjust the window with this frame in it. Returns how that moved the recent path."""
        node, self.still_at = self._new_node(time, gray, people, view), time
        if self.log_magnification:  # nodes share one lens, so the old ones cannot stay
            self.lens.log_magnification += self.log_magnification
            self.window, self.rows, self.log_magnification = [], self.rows[:0], 0.0
            self.past.clear()
        if linked := len(self.rows) > 0:
            self._link(node)
        self._retire(len(self.window) + 1 - WINDOW if linked else len(self.window))
        self.window.append(node)
        before = np.array([node.T_odom_cam for node in self.window])
        if linked:
            adjust(self.lens, self.window)
            self._resist_drift(view.up_cam)
            for recent in self.window[-2:]:
                parallax.correct(recent, self.lens)
        self.T_odom_cam, self.up = node.T_odom_cam, self.up + node.T_odom_cam[:3, :3] @ view.up_cam / view.up_sigma**2
        self.rows, self.pixels, self.reference, self.tracked_at = np.arange(len(node.corners)), node.corners, gray, time
        times, after = (np.array([getattr(node, name) for node in self.window]) for name in ("time", "T_odom_cam"))
        return Revision(times, before, after)

    def _new_node(self, time: float, gray: Array, people: Array, view: SceneView) -> Node:
        guess = np.log(view.depth)
        full = resize_like(guess, gray)
        scale = self.window[-1].bend[2] if self.window else 0.0  # with no corners, trust the head to keep its scale
        if len(self.rows):
            depths = transform(invert(self.T_odom_cam), self.window[-1].points(self.lens)[self.rows])[:, 2]
            scale = np.median(np.log(depths.clip(1e-3)) - sample(full, self.pixels))
            scale -= self.lens.log_zoom + self.log_magnification
        corners = flow.find_corners(gray, ~people & (resize_like(view.sky, gray) < 0.5))
        return Node.new(time, self.T_odom_cam, self.flow, gray, people, guess, corners, scale)

    def _link(self, node: Node) -> None:
        """Link a new node to the window, and to the oldest view that it has come back to. Drift then stops growing."""
        last = self.window[-1]
        if not last.link(node, self.lens):
            last.links.append(Link(node, self.rows, self.pixels))
        for steps in LOOKS_BACK:
            if steps <= len(self.window) and node.overlap(self.window[-steps], self.lens) > 0.25:
                node.link(self.window[-steps], self.lens, 0.25 * (steps > 1))
        for old in [old for old in self.past if self._alike(node, old, 0.5)][:2]:
            if node.link(old, self.lens, 0.35):
                break

    def _alike(self, node: Node, other: Node, overlap: float) -> bool:
        baseline = np.linalg.norm(node.T_odom_cam[:3, 3] - other.T_odom_cam[:3, 3])
        return baseline < 0.25 * np.exp(np.median(node.log_depth)) and node.overlap(other, self.lens) > overlap

    def _retire(self, count: int) -> None:
        gone, self.window = self.window[: max(count, 0)], self.window[max(count, 0) :]
        for node in gone:
            node.links.clear()
            if not any(self._alike(node, old, 0.7) for old in self.past):
                self.past.append(node)
        for node in self.window:
            node.links = [link for link in node.links if link.other not in gone]

    def _resist_drift(self, up_cam: Array) -> None:
        """Move the window a little towards what does not drift: the head's scale and up."""
        T, log_scale = self.window[-1].T_odom_cam, -SCALE_ANCHORING * self.window[-1].bend[2]
        scale, rotation = np.exp(log_scale), to_matrix(UP_ANCHORING * np.cross(T[:3, :3] @ up_cam, unit(self.up)))
        nudge = Similarity(scale, rotation, T[:3, 3] - scale * rotation @ T[:3, 3])
        for node in self.window:
            node.T_odom_cam, node.log_depths = nudge.poses(node.T_odom_cam), node.log_depths + log_scale
            node.bend[2] += log_scale
