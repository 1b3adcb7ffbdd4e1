"""The scene as one coloured triangle surface, closed under the people's feet, for simulators to collide with.

Each patch's plane gives a signed distance at the corners of its voxel, and surface nets join the zero crossings.
"""

from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Integer, UInt8
from scipy.spatial import KDTree

from unicon3r_cli.core.geometry import unit
from unicon3r_cli.core.options import Export
from unicon3r_cli.export.placement import turn_for
from unicon3r_cli.result import CONTACT_THRESHOLD, Result

CELLS = 40_000
"""About how many voxels the surface passes through."""
FINEST = 0.03
COARSEST = 0.15
"""The limits on a voxel's side, in metres."""
SAMPLE_SPACING = 0.7
"""The most that a patch's samples are apart, in voxels: its diagonal is then under one."""
MAX_SAMPLES_ACROSS = 4
"""Far patches are larger than a voxel. The furthest would need more than this, and are left out."""
MIN_FACE_AREA = 5e-4
"""In square voxels. Smaller triangles are dropped."""

FLOOR_REACH = 1.0
"""Metres around a foot within which a hole in a floor is closed."""
STEP_REACH = 0.2
"""The same, on anything else."""
FLOOR_AREA = 5.0
"""Square metres at one height that make a floor."""
LEVEL_COSINE = 0.7
"""A sample is level if its normal is within about 45 degrees of up."""
SOLE_CLEARANCE = 0.01
"""Metres from a foot's place of contact down to the surface that is added."""
FLOOR_TOLERANCE = 0.06
"""Metres above or below a sole within which level samples are its floor."""
SOLE_TOLERANCE = 0.25
"""The same for other soles, when no level surface was seen."""
LAYER_HEIGHT = 0.3
"""Metres of height within which only one surface is added."""
HEIGHT_WEIGHT = 0.4
"""What a difference in height counts for, against one across, in the distance from a foot to a seen surface."""
OVERLAP_HEIGHT = 0.01
"""An added sample within this many metres of the nearest seen one's height is kept, or a crack would be left."""
MAX_PENDING_DISCS = 20
"""They overlap, and a long walk has thousands, so they are merged as they come."""
UP = (0, 1, 0)
GREY = (128, 128, 128)

CORNERS = np.array(list(np.ndindex(2, 2, 2)))
AXIS_CELLS = 2**20
STRIDES = np.array([AXIS_CELLS**2, AXIS_CELLS, 1])
"""They pack a cell's three indices into one integer."""

Samples = Float[np.ndarray, "samples 9"]
"""Position, normal and colour."""
FloorPoints = Float[np.ndarray, "points 4"]
"""Position, and distance from a foot."""


class Mesh(NamedTuple):
    vertices: Float[np.ndarray, "vertices 3"]
    faces: Integer[np.ndarray, "faces 3"]
    colors: UInt8[np.ndarray, "vertices 3"]


def scene_surface(result: Result) -> Mesh:
    samples, side = _samples(result)
    samples = np.r_[samples, _under_feet(result, samples, side)]
    return _net(samples, side)


def _samples(result: Result) -> tuple[Samples, float]:
    """Samples that cover the patches, and the side of a voxel."""
    axes = result.scene_axes.astype(np.float32)
    across = np.cross(axes[:, 0], axes[:, 1])
    lengths = np.linalg.norm(axes, axis=-1).max(1, initial=0)
    areas = np.linalg.norm(across, axis=1)
    side = float(np.clip(np.sqrt(areas[lengths < COARSEST].sum() / CELLS), FINEST, COARSEST))
    parts = [np.zeros((0, 9))]
    for count in range(1, MAX_SAMPLES_ACROSS + 1):
        rows = np.ceil(lengths / side / SAMPLE_SPACING) == count
        steps = (np.array(list(np.ndindex(count, count))) + 0.5) / count - 0.5
        samples = np.c_[result.scene_points[rows], unit(across[rows]), result.scene_colors[rows]].repeat(count**2, 0)
        samples[:, :3] += (steps @ axes[rows]).reshape(-1, 3)
        parts.append(samples)
    return np.concatenate(parts), side


def _under_feet(result: Result, samples: Samples, side: float) -> Samples:
    """Level samples where people stood and nothing was seen."""
    level = samples[samples[:, 4] > LEVEL_COSINE]
    level = level[np.unique((level[:, :3] // side).astype(int) @ STRIDES, return_index=True)[1]]
    points = _floor_points(_soles(result), level, side)
    positions = points[:, :3]
    if not len(level):
        return np.c_[positions, np.tile([*UP, *GREY], (len(points), 1))]
    # Right under a foot, only a surface at its height will do. Further off, a lower one shows that there is an edge.
    squash = [1, HEIGHT_WEIGHT, 1]
    distances, nearest = KDTree(level[:, :3] * squash).query(positions * squash)
    distances_across, _ = KDTree(level[:, :3] * [1, 0, 1]).query(positions * [1, 0, 1])
    missing = np.where(points[:, 3] <= STEP_REACH, distances, distances_across) > SAMPLE_SPACING * side
    missing |= abs(level[nearest, 1] - positions[:, 1]) < OVERLAP_HEIGHT
    return np.c_[positions, np.tile(UP, (len(points), 1)), level[nearest, 6:]][missing]


def _soles(result: Result) -> Float[np.ndarray, "soles 3"]:
    """Just under each foot, in each frame in which it touches."""
    feet = np.char.endswith(result.part_names, "_foot")
    soles = [np.zeros((0, 3))]
    for person in result.people:
        rows = np.flatnonzero(result.person == person)
        planted = (result.part_contact[rows] > CONTACT_THRESHOLD) & feet
        soles.append(result.contact_places(rows)[planted] - [0, SOLE_CLEARANCE, 0])
    return np.concatenate(soles)


def _floor_points(soles: Float[np.ndarray, "soles 3"], level: Samples, side: float) -> FloorPoints:
    """A level disc around each sole: wide on a floor, and narrow on anything else."""
    heights = np.sort((level if len(level) else soles)[:, 1])
    tolerance = FLOOR_TOLERANCE if len(level) else SOLE_TOLERANCE
    discs = [np.zeros((0, 4))]
    for sole in soles[np.unique(soles // STEP_REACH, axis=0, return_index=True)[1]]:
        alike = heights[slice(*np.searchsorted(heights, sole[1] + np.array([-tolerance, tolerance])))]
        on_floor = len(alike) * side**2 >= min(FLOOR_AREA, len(level) * side**2 / 2)
        reach = round((FLOOR_REACH if on_floor else STEP_REACH) / side)
        cells, lengths = _disc(reach)
        disc = (cells + sole // side + 0.5) * side
        disc[:, 1] = alike[len(alike) // 2] if on_floor else sole[1]
        discs.append(np.c_[disc, lengths * side])
        if len(discs) > MAX_PENDING_DISCS:
            discs = [_nearest_in_each_cell(discs, side)]
    return _nearest_in_each_cell(discs, side)


@cache
def _disc(reach: int) -> tuple[Integer[np.ndarray, "cells 3"], Float[np.ndarray, " cells"]]:
    """The level cells within reach of zero, and how far each is."""
    cells = np.mgrid[-reach : reach + 1, :1, -reach : reach + 1].reshape(3, -1).T
    lengths = np.linalg.norm(cells, axis=1)
    return cells[lengths <= reach], lengths[lengths <= reach]


def _nearest_in_each_cell(discs: list[FloorPoints], side: float) -> FloorPoints:
    points = np.concatenate(discs)
    points = points[points[:, 3].argsort(kind="stable")]
    return points[np.unique((points[:, :3] // [side, LAYER_HEIGHT, side]).astype(int) @ STRIDES, return_index=True)[1]]


def _net(samples: Samples, side: float) -> Mesh:
    if not len(samples):
        return Mesh(np.zeros((0, 3)), np.zeros((0, 3), int), np.zeros((0, 3), np.uint8))
    # The grid is offset, so that the floor at zero passes through the middle of its voxels.
    origin = (samples[:, :3].min(0) // side - 2.5) * side
    nodes, values = _signed_distances((samples[:, :3] - origin) / side, samples[:, 3:6], samples[:, 6:])
    quads, crossings = _zero_crossings(nodes, values)
    vertex_of = np.unique(quads, return_inverse=True)[1].reshape(-1, 4)
    totals = _sums(vertex_of.ravel(), (column.repeat(4) for column in crossings.T))
    means = totals[:, :6] / totals[:, 6:]
    faces = vertex_of[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    a, b, c = means[faces.T, :3]
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
    return Mesh(origin + side * means[:, :3], faces[areas > MIN_FACE_AREA], means[:, 3:].astype(np.uint8))


def _signed_distances(
    points_grid: Float[np.ndarray, "samples 3"],
    normals: Float[np.ndarray, "samples 3"],
    colors: Float[np.ndarray, "samples 3"],
) -> tuple[Integer[np.ndarray, " nodes"], Float[np.ndarray, "nodes 4"]]:
    """The packed corners of the voxels that hold samples, and each one's mean signed distance and colour."""
    voxels, voxel_of = np.unique(points_grid.astype(int) @ STRIDES, return_inverse=True)
    sums = _sums(voxel_of, [*normals.T, (normals * (points_grid % 1)).sum(1), *colors.T])
    nodes, node_of = np.unique(voxels[:, None] + CORNERS @ STRIDES, return_inverse=True)
    heights = sums[:, :3] @ CORNERS.T - sums[:, 3:4]
    totals = _sums(node_of.ravel(), chain([heights.ravel()], (column.repeat(8) for column in sums[:, 4:].T)))
    return nodes, totals[:, :4] / totals[:, 4:5]


def _zero_crossings(
    nodes: Integer[np.ndarray, " nodes"], values: Float[np.ndarray, "nodes 4"]
) -> tuple[Integer[np.ndarray, "edges 4"], Float[np.ndarray, "edges 6"]]:
    """For each edge whose ends differ in sign: the four voxels around it, and the crossing's position and colour."""
    quads = []
    crossings = []
    for axis, (step, u, v) in enumerate(np.roll(STRIDES, -k) for k in range(3)):
        ends = np.searchsorted(nodes, nodes + step).clip(max=len(nodes) - 1)
        starts = np.flatnonzero((nodes[ends] == nodes + step) & ((values[:, 0] > 0) != (values[ends, 0] > 0)))
        a = values[starts]
        b = values[ends[starts]]
        place = nodes[starts, None] // STRIDES % AXIS_CELLS + np.outer(a[:, 0] / (a[:, 0] - b[:, 0]), np.eye(3)[axis])
        around = nodes[starts, None] - [u + v, v, 0, u]
        quads.append(np.where(a[:, :1] > 0, around[:, ::-1], around))
        crossings.append(np.c_[place, (a + b)[:, 1:] / 2])
    return np.concatenate(quads), np.concatenate(crossings)


def _sums(
    groups: Integer[np.ndarray, " items"], columns: Iterable[Float[np.ndarray, " items"]]
) -> Float[np.ndarray, "groups columns"]:
    """Each group's sum of each column, and then its count."""
    return np.stack([np.bincount(groups, column) for column in chain(columns, [None])], 1)


def tidy_surface(result: Result) -> Mesh:
    """Without the vertices that no triangle uses."""
    vertices, faces, colors = scene_surface(result)
    used, faces = np.unique(faces, return_inverse=True)
    return Mesh(vertices[used], faces.reshape(-1, 3), colors[used])


def write_obj(result: Result, path: Path, how: Export) -> None:
    vertices, faces, colors = tidy_surface(result)
    with path.open("w", newline="\n") as file:
        np.savetxt(file, np.c_[vertices @ turn_for(how.up).T, colors / 255], "v" + " %.6f" * 6)
        np.savetxt(file, faces + 1, "f %d %d %d")
