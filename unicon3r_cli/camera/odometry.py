"""The camera's path, from corners outside people, with the scene head's depth as a prior.

Pixels are those of `Frame.small`.
"""

from collections import deque
from enum import Enum, auto

import cv2
import numpy as np

from unicon3r_cli.camera import flow, parallax
from unicon3r_cli.camera.bundle import Located, adjust, locate
from unicon3r_cli.camera.lens import STILL, Lens
from unicon3r_cli.camera.nodes import Link, Node
from unicon3r_cli.core.evidence import Revision, SceneView
from unicon3r_cli.core.geometry import (
    Similarity,
    invert,
    pixel_index,
    resize_intrinsics,
    rigid,
    to_matrix,
    transform,
    unit,
)
from unicon3r_cli.core.imaging import is_faint, resize_like, sample
from unicon3r_cli.core.shapes import Gray, Indices, Intrinsics, Mask, Pixels, Vector

WINDOW = 8
"""Keyframes that are adjusted together."""
LOOKS_BACK = (1, 2, 4)
"""A new keyframe is linked to those this many steps before it."""
REMEMBERED = 60
"""Older views that are kept, for closing loops."""
FIXED_PIXELS = 1.5
"""How far corners may stray before a camera that has never moved counts as moved."""
RESTING_PIXELS = 0.15
"""The same, once it has moved."""
CREEP_RATE = 1.5
"""Pixels a second that a fixed camera may creep: tripods sag and stabilisers wander."""
MAX_CREEP = 5.0
"""Pixels in all."""
UNCHANGED_LEVELS = 4
"""Of grey, which a codec's noise stays within."""
UNCHANGED_SHARE = 0.1
"""Of the picture away from people, which their shadows may change."""
MIN_POINTS = 12
"""The fewest corners that locate a camera."""
MAX_ERROR = 8.0
"""Corners whose median residual is more pixels than this were matched by chance."""
SCALE_ANCHORING = 0.015
"""The share of its disagreement with the scene head's scale that the window gives up at each keyframe."""
UP_ANCHORING = 0.005
"""The same for up."""
PATIENCE = 0.4
"""Seconds to wait for corners to come back, after a flash or a passer-by, before starting afresh."""
MIN_ZOOM = 0.008
"""The least change in the log focal length that is believed."""
ZOOM_STEP = 0.15
"""The most that it changes between keyframes."""
ZOOM_PAUSE = 0.25
"""Seconds without a zoom after which the camera may shift again."""
START_ZOOM = 0.65
"""A zoom's errors over a shift's, below which it is believed. With no zoom, this is seldom under 0.9."""
KEEP_ZOOM = 1.5
"""The same, while a zoom is under way."""
MIN_ZOOM_RATE = 0.03
"""Of the log focal length, a second. A slower zoom has paused."""
ZOOM_PERCENTILE = 75
"""Of the corners' errors, by which a zoom and a shift are compared."""
ERROR_FLOOR = 0.03
"""Pixels added to both, so that two fits that are all but exact come out equal."""
STILL_PERCENTILE = 25
"""A fixed camera has not moved while this percentage of its corners have not."""
OUTLIER_RATIO = 4
"""A corner is dropped if its error is this many times the median, within the bounds of `OUTLIER_PIXELS`."""
OUTLIER_PIXELS = (4, 15)
NEW_VIEW_LOST = 0.5
"""A keyframe is due once this share of the last one's stronger corners is lost."""
NEW_VIEW_BASELINE = 0.08
"""Or once the camera has travelled this share of their median depth."""
NEW_VIEW_SLIDE = 0.25
"""Or once they have slid by this share of the picture's longer side."""
SOON = 0.15
"""Seconds after a keyframe within which the next needs `SOON_CHANGE` times as much change."""
SOON_CHANGE = 1.6
RECENT_OVERLAP = 0.25
"""The `Node.overlap` above which a node in the window is linked to."""
RECENT_FOUND = 0.25
"""The share of the corners in view that must be found there, except in the last node."""
LOOP_OVERLAP = 0.5
"""The `Node.overlap` above which an older view is tried."""
LOOP_TRIES = 2
LOOP_FOUND = 0.35
"""The share of the corners in view that must be found in an older view."""
SAME_VIEW_OVERLAP = 0.7
"""A retired node that overlaps a remembered one by more adds nothing."""
ALIKE_BASELINE = 0.25
"""Over the median depth: how far apart two views of one place may be."""


class Motion(Enum):
    NONE = auto()
    """The camera is where the last keyframe was taken."""
    SOME = auto()
    NEW_VIEW = auto()
    """A keyframe is needed to go on."""


def _large_error(located: Located) -> float:
    return np.percentile(located.errors, ZOOM_PERCENTILE) + ERROR_FLOOR


class Odometry:
    def __init__(self, K: Intrinsics, focal_sigma: float, gray: Gray) -> None:
        self.lens = Lens.guessed(resize_intrinsics(K, gray.shape[1], gray.shape[0]), focal_sigma)
        self.T_odom_cam = np.eye(4)
        self.flow = STILL
        self.has_moved = False
        self.creep = 0.0
        self.window: list[Node] = []
        self.past: deque[Node] = deque(maxlen=REMEMBERED)
        """Nodes that the window has left behind, one for each view."""
        self.up = np.zeros(3)
        """The weighted sum of every keyframe's guess."""
        self.rows = np.zeros(0, int)
        """Which of the last node's corners are still followed."""
        self.pixels = np.zeros((0, 2))
        self.reference = gray
        """The picture in which the camera last moved, and in which those corners are at `pixels`."""
        self.tracked_at = self.zoomed_at = -np.inf
        self.log_magnification = 0.0
        """Since the last node."""
        self.displacement = 0.0
        """The corners' latest, in pixels."""
        self.still_at = 0.0
        """When that last failed to grow."""

    def track(self, time: float, gray: Gray, people: Mask, usable: bool) -> Motion:
        """Update `T_odom_cam`. A camera that stays put keeps its reference picture, so that no error builds up.

        If the corners are lost, it starts afresh only from a `usable` picture.
        """
        clear = ~people[pixel_index(self.pixels, gray.shape)[0]]
        displacement = flow.displacement(self.reference, gray, self.pixels[clear])
        self.still_at = time if displacement <= self.displacement else self.still_at
        self.displacement = displacement
        if displacement < (RESTING_PIXELS if self.has_moved else FIXED_PIXELS + self.creep):
            self.creep = min(displacement, self.creep + CREEP_RATE * (time - self.tracked_at), MAX_CREEP)
            self.tracked_at = time
            self.flow = STILL
        elif self._move(time, gray, people):
            self.tracked_at = time
            if self._view_has_changed(time):
                return Motion.NEW_VIEW
        elif usable and not self.has_moved and self._is_unchanged(gray, people):
            self.tracked_at = time
        elif usable and (
            time - self.tracked_at > PATIENCE
            or (self.has_moved and not is_faint(gray) and len(self.rows) >= MIN_POINTS)
        ):
            self.rows = self.rows[:0]
            self.pixels = self.pixels[:0]
            return Motion.NEW_VIEW
        if self.log_magnification:
            done = abs(self.log_magnification) > ZOOM_STEP or time - self.zoomed_at > ZOOM_PAUSE
            return Motion.NEW_VIEW if done and self.tracked_at == time else Motion.SOME
        return Motion.NONE if np.array_equal(self.T_odom_cam, self.window[-1].T_odom_cam) else Motion.SOME

    def _is_unchanged(self, gray: Gray, people: Mask) -> bool:
        """A plain backdrop has no corners to follow. A fixed camera before one is still, not lost."""
        # Taking out the shading leaves a halo around each person, where they are and where they were.
        halos = cv2.dilate((people | self.window[-1].people).view(np.uint8), np.ones(flow.SHADING_WINDOW, np.uint8))
        backdrop = halos == 0
        changed = cv2.absdiff(self.reference, gray) > UNCHANGED_LEVELS
        return bool(np.sum(changed & backdrop) < UNCHANGED_SHARE * np.sum(backdrop))

    def onset(self, time: float) -> Revision:
        """Spread the first movement over the frames that were held while it built up."""
        held = self.window[-1].T_odom_cam
        return Revision(np.array([self.still_at, time]), np.array([held, held]), np.array([held, self.T_odom_cam]))

    def _move(self, time: float, gray: Gray, people: Mask) -> bool:
        pixels, found = flow.follow(self.reference, gray, self.pixels)
        found &= ~people[pixel_index(pixels, gray.shape)[0]]
        if found.sum() < MIN_POINTS:
            return False
        node = self.window[-1]
        rows = self.rows[found]
        before = self.pixels[found]
        pixels = pixels[found]
        if (
            not self.has_moved
            and np.percentile(np.hypot(*(pixels - before).T), STILL_PERCENTILE) < FIXED_PIXELS + self.creep
        ):
            return True  # something covers much of the picture, and the rest is where it was
        self.flow = self.lens.flow(before, pixels, time - self.tracked_at)
        if self.tracked_at == node.time:  # a node's flow is best known from the frames on both sides of it
            node.flow = (node.flow + self.flow) / 2 if len(self.window) > 1 else self.flow
        T_odom_cam, zoom, errors = self._locate(time, rows, self.lens.undistorted(pixels, self.flow))
        good = errors < np.clip(OUTLIER_RATIO * np.median(errors), *OUTLIER_PIXELS)
        if good.sum() < max(MIN_POINTS, len(rows) / 2) or np.median(errors) > MAX_ERROR:
            return False
        if abs(zoom - self.log_magnification) > MIN_ZOOM_RATE * (time - self.tracked_at):
            self.zoomed_at = time
        self.T_odom_cam = T_odom_cam
        self.log_magnification = zoom
        self.has_moved = True
        self.rows = rows[good]
        self.pixels = pixels[good]
        self.reference = gray
        return True

    def _locate(self, time: float, rows: Indices, pixels: Pixels) -> Located:
        """Walking forwards enlarges near things more than far ones, and a zoom enlarges all alike."""
        node = self.window[-1]
        zooming = time - self.zoomed_at <= ZOOM_PAUSE or self.log_magnification != 0
        K = self.lens.K
        points_odom = node.points_odom(self.lens)[rows]
        shifted = locate(K, self.T_odom_cam, points_odom, pixels)
        growth = np.log(pixels.std(0).sum() / node.corners[rows].std(0).sum())
        if not zooming and abs(growth) < MIN_ZOOM:
            return shifted
        zoomed = locate(K, rigid(self.T_odom_cam[:3, :3], node.T_odom_cam[:3, 3]), points_odom, pixels, zooming=True)
        ratio = _large_error(zoomed) / _large_error(shifted)
        believed = ratio < KEEP_ZOOM if zooming else ratio < START_ZOOM and abs(zoomed.log_magnification) > MIN_ZOOM
        return zoomed if believed else shifted

    def _view_has_changed(self, time: float) -> bool:
        node = self.window[-1]
        travelled = np.linalg.norm(self.T_odom_cam[:3, 3] - node.T_odom_cam[:3, 3])
        depth = np.exp(np.median(node.log_depths) + self.lens.log_zoom)
        slid = np.median(np.linalg.norm(self.pixels - node.corners[self.rows], axis=1))
        kept = np.mean(np.isin(np.arange(len(node.corners) // 2), self.rows))  # the faint half comes and goes
        change = max(
            (1 - kept) / NEW_VIEW_LOST,
            travelled / depth / NEW_VIEW_BASELINE,
            slid / max(node.gray.shape) / NEW_VIEW_SLIDE,
        )
        return bool(change > (1 if time - node.time > SOON else SOON_CHANGE))

    def add_keyframe(self, time: float, gray: Gray, people: Mask, view: SceneView) -> Revision:
        """Adjust the window with this frame in it. Returns how that moved the recent path."""
        node = self._new_node(time, gray, people, view)
        self.still_at = time
        if self.log_magnification:  # nodes share one lens, so the old ones cannot stay
            self.lens.log_magnification += self.log_magnification
            self.window = []
            self.rows = self.rows[:0]
            self.log_magnification = 0.0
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
        self.T_odom_cam = node.T_odom_cam
        self.up = self.up + node.T_odom_cam[:3, :3] @ view.up_cam / view.up_sigma**2
        self.rows = np.arange(len(node.corners))
        self.pixels = node.corners
        self.reference = gray
        self.tracked_at = time
        after = np.array([node.T_odom_cam for node in self.window])
        return Revision(np.array([node.time for node in self.window]), before, after)

    def _new_node(self, time: float, gray: Gray, people: Mask, view: SceneView) -> Node:
        guess = np.log(view.depth)
        full = resize_like(guess, gray)
        scale = self.window[-1].bend[2] if self.window else 0.0  # with no corners, trust the head to keep its scale
        if len(self.rows):
            depths = transform(invert(self.T_odom_cam), self.window[-1].points_odom(self.lens)[self.rows])[:, 2]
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
            if steps <= len(self.window) and node.overlap(self.window[-steps], self.lens) > RECENT_OVERLAP:
                node.link(self.window[-steps], self.lens, RECENT_FOUND * (steps > 1))
        for old in [old for old in self.past if self._alike(node, old, LOOP_OVERLAP)][:LOOP_TRIES]:
            if node.link(old, self.lens, LOOP_FOUND):
                break

    def _alike(self, node: Node, other: Node, overlap: float) -> bool:
        baseline = np.linalg.norm(node.T_odom_cam[:3, 3] - other.T_odom_cam[:3, 3])
        return (
            baseline < ALIKE_BASELINE * np.exp(np.median(node.log_depth)) and node.overlap(other, self.lens) > overlap
        )

    def _retire(self, count: int) -> None:
        gone = self.window[: max(count, 0)]
        self.window = self.window[len(gone) :]
        for node in gone:
            node.links.clear()
            if not any(self._alike(node, old, SAME_VIEW_OVERLAP) for old in self.past):
                self.past.append(node)
        for node in self.window:
            node.links = [link for link in node.links if link.other not in gone]

    def _resist_drift(self, up_cam: Vector) -> None:
        """Move the window a little towards what does not drift: the head's scale and up."""
        T_odom_cam = self.window[-1].T_odom_cam
        log_scale = -SCALE_ANCHORING * self.window[-1].bend[2]
        scale = np.exp(log_scale)
        rotation = to_matrix(UP_ANCHORING * np.cross(T_odom_cam[:3, :3] @ up_cam, unit(self.up)))
        nudge = Similarity(scale, rotation, T_odom_cam[:3, 3] - scale * rotation @ T_odom_cam[:3, 3])
        for node in self.window:
            node.T_odom_cam = nudge.poses(node.T_odom_cam)
            node.log_depths = node.log_depths + log_scale
            node.bend[2] += log_scale
