"""One keyframe's depth, made to agree with the floors and the people, and what a body has under it."""

import cv2
import numpy as np
from jaxtyping import Bool
from scipy.spatial.distance import cdist

from unicon3r_cli.core.evidence import Keyframe
from unicon3r_cli.core.geometry import resize_intrinsics, unit
from unicon3r_cli.core.levels import nearest_level
from unicon3r_cli.core.shapes import PerPoint, Points
from unicon3r_cli.people.motion.cues import Pointmap
from unicon3r_cli.world.alignment import Alignment
from unicon3r_cli.world.floors import floor_cells
from unicon3r_cli.world.ground import Ground

MIN_TEAR = 0.1
"""A step in the change of log depth above which alignment has made an edge."""
WELL_MEASURED = 0.3
"""The share of a cell's depth from parallax above which it is believed to hold a sole up."""
LEVEL_COSINE = 0.85
"""Of a normal's angle from up. A cell within about 32 degrees can be stood on."""
LEDGE_REACH = 0.5
"""Metres of the average body over which a ledge's weight fades."""
MIN_LEDGE_WEIGHT = 0.1
STEP_MARGIN = 0.05
"""Metres by which a raised surface must be nearer to a sole than the floor is."""
SUNKEN_FLOOR = 0.12
"""Metres below a floor within which a surface is taken to be that floor."""


class Surface:
    def __init__(self, keyframe: Keyframe, ground: Ground, alignment: Alignment) -> None:
        self.keyframe = keyframe
        self.up = ground.up
        self.levels = ground.levels
        self.grounded = ground.found
        self.version = (ground.version, alignment.version)
        levels = ground.levels if ground.found else np.zeros(0)
        self.flat, to_floor = floor_cells(keyframe, ground.up, levels)
        """Whether a cell lies on a storey's floor."""
        depth, self.ledges = alignment.applied(keyframe, self.flat, to_floor)
        K = resize_intrinsics(keyframe.K, *depth.shape[::-1])
        points = keyframe.points(depth)
        solid = keyframe.view.sky < 0.5
        self.pointmap = Pointmap(K, keyframe.T_odom_cam, points, self.flat, solid, self.up, levels)
        """Without the seats, which are moved to the contacts and so must not be evidence of them."""
        self.depth = alignment.with_seats(keyframe, self.flat, depth)
        torn = cv2.morphologyEx(np.log(self.depth / keyframe.view.depth), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        inner = cv2.erode(self.flat.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
        self.edge = np.maximum(keyframe.view.edge, torn * (torn > MIN_TEAR)) * ~inner
        self.points = keyframe.points(self.depth)
        down, right = np.gradient(self.points, axis=(0, 1))
        self.normals = unit(np.cross(down, right))

    def support(self, soles_odom: Points, size: float) -> tuple[PerPoint, Bool[np.ndarray, " points"]]:
        """The height of what each sole stands over (NaN if unknown), and whether that is the ground."""
        cells, inside, _ = self.keyframe.look_up(soles_odom, self.depth.shape)
        # A tread is seldom seen from above, but where the stairs are measured a resting sole is on them.
        measured = self.keyframe.measured[cells] > WELL_MEASURED
        level = inside & ~self.flat[cells] & ((self.normals[cells] @ self.up > LEVEL_COSINE) | measured)
        raised = np.where(level, self.points[cells] @ self.up, np.nan)
        if len(self.ledges):  # a top that is seen edge-on or from below shows only in where somebody stood on it
            near = np.exp(-cdist(soles_odom, self.ledges, "sqeuclidean") / (LEDGE_REACH * size) ** 2)
            ledge = near @ (self.ledges @ self.up) / (near.sum(1) + 1e-30)
            raised = np.where((near.max(1) > MIN_LEDGE_WEIGHT) & ~(inside & measured), ledge, raised)
        heights = soles_odom @ self.up
        floors = nearest_level(self.levels, heights) if self.grounded else np.inf
        step = abs(heights - raised) < abs(heights - floors) - STEP_MARGIN * size
        step &= ~((floors - SUNKEN_FLOOR * size < raised) & (raised < floors))  # more likely the floor, guessed too far
        return np.where(step, raised, floors if self.grounded else np.nan), ~step & self.grounded
