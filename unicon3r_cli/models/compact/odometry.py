"""The camera's path, from corners outside people, with the scene head's depth as a prior."""

from enum import Enum, auto

import numpy as np

from unicon3r_cli.evidence import SceneView
from unicon3r_cli.geometry import (
    Array,
    Similarity,
    invert,
    map_rays,
    pixel_index,
    rays,
    resize_intrinsics,
    to_axis_angle,
    to_matrix,
    transform,
    unit,
)
from unicon3r_cli.imaging import resize_like, spread
from unicon3r_cli.models.compact import flow
from unicon3r_cli.models.compact.bundle import Lens, Node, adjust, locate
from unicon3r_cli.models.compact.revisit import Revisits

SIDE = 640
"""The longer side of the pictures that odometry works on."""
WINDOW = 7
FOCAL_SIGMA, SHUTTER_SIGMA = 0.1, 0.005
FIXED_PIXELS, RESTING_PIXELS = 1.5, 0.15
"""How far corners may stray before the camera counts as moved: the first time, and afterwards."""
CREEP_RATE, MAX_CREEP = 1.5, 5.0
"""Pixels a second, and in all, that a fixed camera may creep: tripods sag and stabilisers wander."""
MIN_POINTS = 12
REVISITING = 0.5
"""The share of its disagreement with a past view that the window gives up at a keyframe. More would jolt."""
ANCHORING = 0.03
"""The share of its disagreement with the scene head, on scale and up, that the window gives up at each keyframe."""
PATIENCE = 0.4
"""Seconds to wait for corners to come back, after a flash or a passer-by, before starting afresh."""


class Motion(Enum):
    NONE = auto()
    """The camera is where the last keyframe was taken."""
    SOME = auto()
    NEW_VIEW = auto()
    """A keyframe is needed to go on."""


class Odometry:
    def __init__(self, K: Array, focal_known: bool, gray: Array) -> None:
        sigmas = np.array([1e-6 if focal_known else FOCAL_SIGMA, SHUTTER_SIGMA, SHUTTER_SIGMA])
        self.lens, self.flow = Lens(resize_intrinsics(K, gray.shape[1], gray.shape[0]), sigmas**-2), np.zeros((3, 2))
        self.T_odom_cam = np.eye(4)
        self.has_moved, self.creep = False, 0.0
        self.nodes: list[Node] = []
        self.point_ids, self.points = np.zeros(0, int), np.zeros((0, 3))
        self.next_id, self.revisits = 0, Revisits(self.lens)
        self.up = np.zeros(3)
        """The sum of every keyframe's guess."""
        # The corners being followed, and the picture in which the camera last moved.
        self.ids, self.pixels, self.reference = np.zeros(0, int), np.zeros((0, 2)), gray
        self.tracked_at = self.keyed_at = -np.inf

    def track(self, time: float, gray: Array, people: Array) -> Motion:
        """Update `T_odom_cam`. A camera that stays put keeps its reference picture, so that no error builds up."""
        clear = ~people[pixel_index(self.pixels, gray.shape)[0]]
        displacement = flow.displacement(self.reference, gray, self.pixels[clear])
        if displacement < (RESTING_PIXELS if self.has_moved else FIXED_PIXELS + self.creep):
            self.creep = min(displacement, self.creep + CREEP_RATE * (time - self.tracked_at), MAX_CREEP)
            self.tracked_at, self.flow = time, np.zeros((3, 2))
        elif self._move(time - self.tracked_at, gray, people):
            self.tracked_at = time
            if self._view_has_changed(time):
                return Motion.NEW_VIEW
        elif time - self.tracked_at > PATIENCE or (self.has_moved and gray.std() > 8 and len(self.ids) >= MIN_POINTS):
            self.ids, self.pixels = self.ids[:0], self.pixels[:0]
            return Motion.NEW_VIEW
        return Motion.NONE if np.array_equal(self.T_odom_cam, self.nodes[-1].T_odom_cam) else Motion.SOME

    def _move(self, seconds: float, gray: Array, people: Array) -> bool:
        pixels, found = flow.follow(self.reference, gray, self.pixels)
        found &= ~people[pixel_index(pixels, gray.shape)[0]]
        if found.sum() < MIN_POINTS:
            return False
        ids, pixels = self.ids[found], pixels[found]
        if (
            not self.has_moved
            and np.percentile(np.linalg.norm(pixels - self.pixels[found], axis=1), 25) < FIXED_PIXELS + self.creep
        ):
            return True  # something covers much of the picture, and the rest is where it was
        self.flow = self.lens.flow(self.pixels[found], pixels, seconds)
        if not self.has_moved and self.tracked_at == self.keyed_at:  # it was already moving at the first keyframe
            self.nodes[-1].flow = self.flow
        T_odom_cam, errors = locate(
            self.lens.K, self.T_odom_cam, self._points(ids), self.lens.steadied(pixels, self.flow)
        )
        good = errors < np.clip(4 * np.median(errors), 4, 15)
        if good.sum() < max(MIN_POINTS, len(ids) / 2):
            return False
        self.T_odom_cam, self.has_moved = T_odom_cam, True
        self.ids, self.pixels, self.reference = ids[good], pixels[good], gray
        return True

    def _points(self, ids: Array) -> Array:
        return self.points[np.searchsorted(self.point_ids, ids)]

    def _view_has_changed(self, time: float) -> bool:
        node = self.nodes[-1]
        travelled = np.linalg.norm(self.T_odom_cam[:3, 3] - node.T_odom_cam[:3, 3])
        depth = np.exp(np.median(node.log_depths) + node.bend[2] + self.lens.log_zoom)
        slid = np.median(np.linalg.norm(self.pixels - node.pixels[np.searchsorted(node.ids, self.ids)], axis=1))
        change = max((1 - len(self.ids) / len(node.ids)) / 0.4, travelled / depth / 0.08, slid / SIDE / 0.2)
        return bool(change > (1 if time - self.keyed_at > 0.15 else 1.6))

    def add_keyframe(self, time: float, gray: Array, people: Array, view: SceneView) -> Array:
        """Adjust the window with this frame in it, and start new corners. Returns what to multiply its depth by."""
        log_depth = resize_like(np.log(view.depth), gray)
        node = Node(
            self.T_odom_cam,
            self.ids,
            self.pixels,
            log_depth[pixel_index(self.pixels, gray.shape)[0]],
            self.flow,
            np.zeros(3),
        )
        local = np.zeros_like(view.depth)
        if len(self.ids):
            node.bend[2] = np.median(self._excess(node))
            self.nodes = [*self.nodes[1 - WINDOW :], node]
            self.points = adjust(self.lens, self.nodes, self.point_ids, self.points)
            self._resist_drift(view.up_cam, self.revisits.look_up(self.nodes, gray, people))
            self.T_odom_cam = node.T_odom_cam
            local = self._parallax_correction(node, view.depth.shape)
        else:  # nothing links this frame to the last, so trust the head to keep its scale
            node.bend[2] = self.nodes[-1].bend[2] if self.nodes else 0
            self.nodes = [node]
        self.up += self.T_odom_cam[:3, :3] @ view.up_cam
        height, width = view.depth.shape
        correction = local + self.lens.log_zoom + map_rays(self.lens.K_guess, width, height) @ node.bend

        new = flow.find_corners(gray, ~people & (resize_like(view.sky, gray) < 0.5), self.pixels)
        cells = pixel_index(new, gray.shape)[0]
        depths = np.exp(log_depth[cells] + resize_like(correction, gray)[cells])
        new_ids, self.next_id = self.next_id + np.arange(len(new)), self.next_id + len(new)
        node.ids, node.pixels = self.ids, self.pixels = np.r_[self.ids, new_ids], np.r_[self.pixels, new]
        node.log_depths = np.r_[node.log_depths, log_depth[cells]]
        kept = np.isin(self.point_ids, np.concatenate([n.ids for n in self.nodes]))
        self.point_ids = np.r_[self.point_ids[kept], new_ids]
        self.points = np.r_[
            self.points[kept],
            transform(self.T_odom_cam, self.lens.rays(new, self.flow) * depths[:, None]),
        ]
        self.revisits.remember(gray, node, self._points(self.ids))
        self.reference, self.keyed_at, self.tracked_at = gray, time, time
        return np.exp(correction).astype(np.float32)

    def _resist_drift(self, up_cam: Array, T_odom_revisited: Array | None) -> None:
        """Move the window towards what does not drift: a past view if there is one, and the head's scale and up."""
        T, log_scale = self.nodes[-1].T_odom_cam, -ANCHORING * self.nodes[-1].bend[2]
        turn, place = ANCHORING * np.cross(T[:3, :3] @ up_cam, unit(self.up)), T[:3, 3]
        if T_odom_revisited is not None:
            turn = REVISITING * to_axis_angle(T_odom_revisited[:3, :3] @ T[:3, :3].T)
            place = place + REVISITING * (T_odom_revisited[:3, 3] - place)
        scale, rotation = np.exp(log_scale), to_matrix(turn)
        nudge = Similarity(scale, rotation, place - scale * rotation @ T[:3, 3])
        self.points = nudge.points(self.points)
        for node in self.nodes:
            node.T_odom_cam = nudge.poses(node.T_odom_cam)
            node.bend[2] += log_scale

    def _excess(self, node: Node) -> Array:
        """The log depth of a node's points, less the head's."""
        depths = transform(invert(node.T_odom_cam), self._points(node.ids))[:, 2].clip(1e-3)
        return np.log(depths) - node.log_depths - self.lens.log_zoom

    def _parallax_correction(self, node: Node, shape: tuple[int, ...]) -> Array:
        """A smooth map of how far the adjusted points' log depth is from the head's."""
        misses = self._excess(node) - rays(self.lens.K_guess, node.pixels) @ node.bend
        cells = pixel_index(node.pixels * shape[1] / self.reference.shape[1], shape)[0]
        values, weights = np.zeros(shape), np.zeros(shape)
        values[cells], weights[cells] = misses, 1 / (1 + (misses / 0.25) ** 2)
        return spread(values, weights, 5, 0.004)
