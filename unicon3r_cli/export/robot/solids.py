"""The scene as boxes: columns on a grid, less the room that the robot moves through, joined where they are alike.

A cell and a layer are packed into one integer, with the layer last. A column is then a span of integers.
"""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np
from jaxtyping import Bool, Float, Integer
from scipy.spatial import KDTree

from unicon3r_cli.core.shapes import Points
from unicon3r_cli.export.robot.demonstration import Seen
from unicon3r_cli.export.robot.humanoid import Humanoid
from unicon3r_cli.export.robot.sampling import geom_surface
from unicon3r_cli.export.robot.supports import LAYER, SAME_LEVEL, Supports

CELL = 0.05
"""A column's side, in metres."""
SIDES = np.array([CELL, CELL, LAYER])
AXIS_CELLS = 2**20
STRIDES = np.array([AXIS_CELLS**2, AXIS_CELLS, 1])
MIDDLE = AXIS_CELLS // 2
"""The index of zero on each axis."""
CLOSED_GAP = 12
"""Layers. A narrower gap in a column is filled."""
THICKNESS = 3
"""Layers of solid under a surface."""
FOOTING = 40
"""The same for a level one with nothing seen below it, so that steps and ledges are solid."""
COARSE = 8
"""Layers to which undersides and the tops of walls are rounded, so that more columns are alike."""
APRON = 0.08
"""Metres around a plate that are at its height."""
LEVELLED = 0.25
"""Metres around a plate within which a surface at nearly its height is brought to it."""
ROBOT_SPACING = 0.02
"""Metres between samples of the robot's surface."""
SINK = 0.003
"""Metres that the robot may be in a top without cutting it away."""
TICKS_AT_ONCE = 10
GREY = (0.5, 0.5, 0.5)

Keys = Integer[np.ndarray, " keys"]
Spans = Integer[np.ndarray, "spans 2"]
"""The first layer of each, and the one after its last."""
Corners = Integer[np.ndarray, "boxes 2 3"]


class Boxes(NamedTuple):
    low: Points
    high: Points
    colors: Float[np.ndarray, "points 3"]


def solids(seen: Seen, supports: Supports, robot: Humanoid, qpos: Float[np.ndarray, "ticks positions"]) -> Boxes:
    origin = np.array([*(qpos[0, :2] // CELL * CELL), supports.floor])
    solid = _without(_columns(seen, supports, origin), _swept(robot, qpos, origin))
    bottoms = solid[:, :1] // STRIDES % AXIS_CELLS
    corners = np.stack([bottoms, bottoms + np.c_[np.ones((len(solid), 2), int), np.diff(solid)]], 1)
    low, high = ((_joined(_joined(corners, 0), 1) - MIDDLE) * SIDES + origin).swapaxes(0, 1)
    if not len(seen.points):
        return Boxes(low, high, np.tile(GREY, (len(low), 1)))
    tops = np.c_[(low + high)[:, :2] / 2, high[:, 2]]
    return Boxes(low, high, seen.colors[KDTree(seen.points, balanced_tree=False).query(tops)[1]])


def _keys(offsets: Points) -> Keys:
    return (np.floor(offsets / SIDES).astype(int) + MIDDLE) @ STRIDES


def _columns(seen: Seen, supports: Supports, origin: Float[np.ndarray, " 3"]) -> Spans:
    """What is solid above the floor."""
    points, level = _with_aprons(seen, supports)
    keys = _keys(points - origin + [0, 0, LAYER / 2])  # a top is at the nearest boundary of two layers
    spans = _united(np.c_[keys, keys + CLOSED_GAP]) - [0, CLOSED_GAP]
    cells, (bottoms, tops) = spans[:, 0] // AXIS_CELLS, (spans % AXIS_CELLS - MIDDLE).T
    lowest = np.diff(cells, prepend=-1) > 0
    flat = np.isin(spans[:, 1], keys[level])
    bottoms = (bottoms - np.where(lowest & flat, FOOTING, THICKNESS)) // COARSE * COARSE
    tops = np.where(flat, tops, tops // COARSE * COARSE)
    spans = np.c_[bottoms.clip(0), tops] + (cells * AXIS_CELLS + MIDDLE)[:, None]
    return _united(spans[tops * LAYER >= SAME_LEVEL])


def _with_aprons(seen: Seen, supports: Supports) -> tuple[Points, Bool[np.ndarray, " points"]]:
    """The samples and which are level, with a level surface around each plate."""
    plates = [*supports.treads, *supports.seat_plates]
    if not plates:
        return seen.points, seen.level
    tops = np.array([plate.top for plate in plates])
    nearest = KDTree(tops)
    points = seen.points.copy()
    distances, which = nearest.query(points)
    alike = (distances < LEVELLED) & (abs(points[:, 2] - tops[which, 2]) < SAME_LEVEL)
    points[alike, 2] = tops[which[alike], 2]
    aprons = []
    for plate in plates:
        steps = np.arange(-1, 1, 1 / 16) * (np.linalg.norm(plate.half_size) + APRON)
        grid = plate.top + np.stack(np.meshgrid(steps, steps, [0]), -1).reshape(-1, 3)
        aprons.append(grid[plate.outside(grid) < APRON])
    added = np.concatenate(aprons)
    return np.r_[points, added], np.r_[seen.level | alike, np.ones(len(added), bool)]


def _swept(robot: Humanoid, qpos: Float[np.ndarray, "ticks positions"], origin: Float[np.ndarray, " 3"]) -> Spans:
    """The room that the robot takes up at any tick."""
    parts = []
    for surfaces in _surfaces(robot, qpos):
        spans = []
        for points in surfaces:
            # A sample stands for the surface around it, so it is given to the four cells at its nearest corner.
            keys = np.sort(_keys(points.reshape(-1, 3) - origin + [CELL / 2, CELL / 2, SINK]))
            # A geom is convex, so it fills a cell from its lowest sample there to its highest.
            firsts = np.diff(keys // AXIS_CELLS, prepend=-1) > 0
            spans.append(np.c_[keys[firsts], keys[np.roll(firsts, -1)] + THICKNESS])
        parts.append(_united(np.concatenate(spans)))
    at_corners = _united(np.concatenate(parts))
    return _united(np.concatenate([at_corners - STRIDES[:2] @ cell for cell in np.ndindex(2, 2)]))


def _surfaces(robot: Humanoid, qpos: Float[np.ndarray, "ticks positions"]) -> Iterator[list[Points]]:
    """For a few ticks at a time, the samples of each geom that collides or is drawn."""
    model = robot.model
    data = mujoco.MjData(model)
    surfaces = [geom_surface(model, geom, ROBOT_SPACING) for geom in range(model.ngeom)]
    for start in range(0, len(qpos), TICKS_AT_ONCE):
        places = []
        turns = []
        for data.qpos in qpos[start : start + TICKS_AT_ONCE]:
            mujoco.mj_kinematics(model, data)
            places.append(data.geom_xpos.copy())
            turns.append(data.geom_xmat.reshape(-1, 3, 3).swapaxes(1, 2).copy())
        poses = zip(surfaces, np.swapaxes(turns, 0, 1), np.swapaxes(places, 0, 1))
        yield [points @ turn + place[:, None] for points, turn, place in poses]


def _united(spans: Spans) -> Spans:
    """In order, with those that overlap or meet made one."""
    starts, ends = np.sort(spans, 0).T
    firsts = starts > np.r_[-1, ends[:-1]][: len(starts)]
    return np.c_[starts[firsts], ends[np.roll(firsts, -1)]]


def _without(spans: Spans, removed: Spans) -> Spans:
    """Both are united."""
    edges = np.unique(np.r_[spans, removed])
    inside, gone = (np.searchsorted(each.ravel(), edges[:-1], "right") % 2 == 1 for each in (spans, removed))
    return _united(np.c_[edges[:-1], edges[1:]][inside & ~gone])


def _joined(corners: Corners, axis: int) -> Corners:
    """Boxes that meet along an axis, and are alike across it, made one."""
    across = np.delete(corners, axis, 2).reshape(-1, 4)
    order = np.lexsort([corners[:, 0, axis], *across.T])
    corners = corners[order]
    firsts = np.ones(len(corners), bool)
    firsts[1:] = np.diff(across[order], axis=0).any(1) | (corners[1:, 0, axis] != corners[:-1, 1, axis])
    return np.stack([corners[firsts, 0], corners[np.roll(firsts, -1), 1]], 1)
