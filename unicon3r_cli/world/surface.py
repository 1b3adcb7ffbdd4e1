"""One keyframe's depth, bent to agree with the ground and with where people have stood."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from unicon3r_cli.evidence import Keyframe
from unicon3r_cli.geometry import Array, unit
from unicon3r_cli.imaging import spread
from unicon3r_cli.world.ground import Ground


def find_footing(
    keyframe: Keyframe, depth: Array, soles: Array, up: Array, size: float
) -> tuple[tuple[Array, Array], Array]:
    """The cell of a depth map that holds each (N, 3) sole up, and its depth over the sole's; NaN out of view."""
    (rows, columns), inside, depths = keyframe.look_up(
        soles - size * np.array([0.02, 0.3])[:, None, None] * up, depth.shape
    )
    under, lower = depth[rows, columns]
    # On top of something tall, the sole is at a blurred edge with the far background, and the thing itself is below.
    pick = (
        ((under > 1.35 * lower) & (keyframe.view.ground[rows[0], columns[0]] < 0.5)).astype(int),
        np.arange(len(soles)),
    )
    cells = rows[pick], columns[pick]
    return cells, np.where(inside[0], depth[cells] / depths[pick].clip(1e-3), np.nan)


class Surface:
    def __init__(self, keyframe: Keyframe, ground: Ground) -> None:
        self.keyframe, self.version, self.up = keyframe, ground.version, ground.up
        self.depth, self.flat = keyframe.view.depth, np.zeros_like(keyframe.view.depth)
        """`flat` is how fully a cell lies on this keyframe's floor, which is at `level`."""
        self.level, self.ledges = ground.level, np.zeros((0, 3))
        if ground.found:
            self._flatten(ground)
        self.shares_ground = ground.found and self.level == ground.level
        self._meet_footprints(ground)
        self.points = keyframe.points(self.depth)
        down, right = np.gradient(self.points, axis=(0, 1))
        self.normals = unit(np.cross(down, right))

    def _flatten(self, ground: Ground) -> None:
        """Make the floor a level plane, and move what stands on it along with it."""
        view, camera = self.keyframe.view, self.keyframe.T_odom_cam[:3, 3] @ self.up
        descent = -self.keyframe.directions(view.depth.shape[1], view.depth.shape[0]) @ self.up
        floor = ((view.ground - 0.35) / 0.3).clip(0, 1) * (descent > 0.01) * (view.sky < 0.5)
        if np.mean(floor) < 0.01:
            return
        own = camera - np.average(view.depth * descent, weights=floor / view.depth**2)
        if self.keyframe.number and abs(own - ground.level) > 0.3 * abs(camera - ground.level):
            self.level = float(own)  # the camera has moved to another storey, or its odometry has drifted
        if camera <= self.level:
            return
        wanted = np.log((camera - self.level) / descent.clip(0.01) / view.depth)
        floor *= np.exp(-((wanted / 0.7) ** 4))
        if not floor.any():
            return
        # Walls and furniture follow the floor at their own feet, all the way up, so that they stay upright.
        rim = floor * (1.02 - np.roll(floor, 2, 0)) / (1 + (wanted / 0.3) ** 2)
        bend = np.average(wanted, weights=rim)
        bend += spread(wanted - bend, rim, 12, 1e-4)
        self.flat = floor * np.exp(-(((wanted - bend - spread(wanted - bend, floor, 3, 0.05)) / 0.3) ** 4))
        self.flat[self.flat > 0.9] = 1
        self.depth = (view.depth * np.exp(bend + self.flat * (wanted - bend))).astype(np.float32)

    def _meet_footprints(self, ground: Ground) -> None:
        """Bring steps, roofs and slopes to the feet on them. On the ground it is the feet that move."""
        raised = [(key[0], place) for key, place in ground.places.items() if not ground.is_on_ground(key[0], place)]
        if not (raised := raised[-30:]):
            return
        soles, size = np.array([ground.sole(*entry) for entry in raised]), math.exp(ground.log_typical)
        cells, ratios = find_footing(self.keyframe, self.depth, soles, self.up, size)
        wanted = -np.log(np.nan_to_num(ratios, nan=100))
        weights = np.exp(-((wanted / 0.6) ** 4)) * [min(place.seconds / 0.3, 1) for _, place in raised]
        points = self.keyframe.points(self.depth)
        reach = 1.5 * size * np.exp(-wanted.clip(-1, 1))
        near = weights * np.exp(-cdist(points.reshape(-1, 3), points[cells], "sqeuclidean") / reach**2)
        bend = (near @ wanted / (near.sum(-1) + 0.05)).reshape(self.depth.shape) * (1 - self.flat)
        self.depth = (self.depth * np.exp(bend)).astype(np.float32)
        self.ledges = soles[weights > 0.5]

    def support(self, soles: Array, size: float) -> tuple[Array, Array]:
        """The height of what each (N, 3) sole stands over (NaN if unknown), and whether that is the ground."""
        cells, inside, _ = self.keyframe.look_up(soles, self.depth.shape)
        level = inside & (self.flat[cells] < 0.5) & (self.normals[cells] @ self.up > 0.85)
        raised = np.where(level, self.points[cells] @ self.up, np.nan)
        if len(self.ledges):  # a top that is seen edge-on or from below shows only in where somebody stood on it
            near = np.exp(-cdist(soles, self.ledges, "sqeuclidean") / (0.5 * size) ** 2)
            ledge = near @ (self.ledges @ self.up) / (near.sum(1) + 1e-30)
            raised = np.where(near.max(1) > 0.1, ledge, raised)
        heights = soles @ self.up
        step = abs(heights - raised) < abs(heights - self.level) - 0.05 * size
        floor_known = self.shares_ground or self.flat.any()
        step |= ~np.isnan(raised) & (not floor_known)
        return np.where(step, raised, self.level if floor_known else np.nan), ~step & self.shares_ground

    def distance(self, vertices: Array, reach: float) -> Array:
        """How far each vertex is in front of the surface that it is seen against, if that is within `reach`."""
        cells, inside, _ = self.keyframe.look_up(vertices, self.depth.shape)
        offsets = vertices - self.points[cells]
        near = inside & (self.keyframe.view.sky[cells] < 0.5) & (np.einsum("vc,vc->v", offsets, offsets) < reach**2)
        return np.where(near, np.einsum("vc,vc->v", offsets, self.normals[cells]), np.inf)
