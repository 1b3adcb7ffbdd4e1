"""The scene as one coloured triangle surface, closed under the people's feet, for simulators to collide with.

Each patch's plane gives a signed distance at the corners of its voxel, and surface nets join the zero crossings.
"""

from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from unicon3r_cli.core.geometry import Array, unit
from unicon3r_cli.result import Result

CELLS, FINEST, COARSEST = 40_000, 0.03, 0.15
"""About how many voxels the surface passes through, and the limits on their side in metres."""
FLOOR_REACH, STEP_REACH, FLOOR_AREA = 1.0, 0.2, 5.0
"""How far around a foot a hole is closed: on a floor of at least this area, and on anything else."""
CORNERS, STRIDES = np.array(list(np.ndindex(2, 2, 2))), np.array([2**40, 2**20, 1])


class Mesh(NamedTuple):
    vertices: Array
    faces: Array
    colors: Array


def scene_surface(result: Result) -> Mesh:
    samples, side = _samples(result)
    samples = np.r_[samples, _under_feet(result, samples, side)]
    return _net(samples, side)


def _samples(result: Result) -> tuple[Array, float]:
    """(N, 9) places, normals and colours that cover the patches, and the side of a voxel."""
    axes = result.scene_axes.astype(np.float32)
    across = np.cross(axes[:, 0], axes[:, 1])
    lengths, areas = np.linalg.norm(axes, axis=-1).max(1, initial=0), np.linalg.norm(across, axis=1)
    side = float(np.clip(np.sqrt(areas[lengths < COARSEST].sum() / CELLS), FINEST, COARSEST))
    parts = [np.zeros((0, 9))]
    for count in (1, 2, 3, 4):  # far patches are larger than a voxel, and the furthest are left out
        rows, steps = (
            np.ceil(lengths / side / 0.7) == count,
            (np.array(list(np.ndindex(count, count))) + 0.5) / count - 0.5,
        )
        samples = np.c_[result.scene_points[rows], unit(across[rows]), result.scene_colors[rows]].repeat(count**2, 0)
        samples[:, :3] += (steps @ axes[rows]).reshape(-1, 3)
        parts.append(samples)
    return np.concatenate(parts), side


def _under_feet(result: Result, samples: Array, side: float) -> Array:
    """Level samples where people stood and nothing was seen."""
    level, feet = samples[samples[:, 4] > 0.7], np.char.endswith(result.part_names, "_foot")
    level = level[np.unique((level[:, :3] // side).astype(int) @ STRIDES, return_index=True)[1]]
    soles, heights, discs = np.zeros((0, 3)), np.sort(level[:, 1]), [np.zeros((0, 4))]
    for rows in (np.flatnonzero(result.person == person) for person in result.people):
        soles = np.r_[soles, result.contact_places(rows)[(result.part_contact[rows] > 0.5) & feet] - [0, 0.01, 0]]
    heights, layer = (heights, 0.06) if len(level) else (np.sort(soles[:, 1]), 0.25)
    for sole in soles[np.unique(soles // STEP_REACH, axis=0, return_index=True)[1]]:
        alike = heights[slice(*np.searchsorted(heights, sole[1] + np.array([-layer, layer])))]
        on_floor = len(alike) * side**2 >= min(FLOOR_AREA, len(level) * side**2 / 2)
        reach = round((FLOOR_REACH if on_floor else STEP_REACH) / side)
        cells, lengths = _disc(reach)
        disc = (cells + sole // side + 0.5) * side
        disc[:, 1] = alike[len(alike) // 2] if on_floor else sole[1]
        discs.append(np.c_[disc, lengths * side])
        if len(discs) > 20:  # they overlap, and a long walk has thousands
            discs = [_nearest_in_each_cell(discs, side)]
    points = _nearest_in_each_cell(discs, side)
    if not len(level):
        return np.c_[points[:, :3], np.tile([0, 1, 0, 128, 128, 128], (len(points), 1))]
    # Right under a foot, only a surface at its height will do. Further off, a lower one shows that there is an edge.
    (away, nearest), (beside, _) = (KDTree(level[:, :3] * [1, k, 1]).query(points[:, :3] * [1, k, 1]) for k in (0.4, 0))
    missing = np.where(points[:, 3] <= STEP_REACH, away, beside) > 0.7 * side
    missing |= abs(level[nearest, 1] - points[:, 1]) < 0.01  # they overlap what was seen, or a crack is left
    return np.c_[points[:, :3], np.tile([0, 1, 0], (len(points), 1)), level[nearest, 6:]][missing]


@cache
def _disc(reach: int) -> tuple[Array, Array]:
    """The level cells within reach of zero, and how far each is."""
    cells = np.mgrid[-reach : reach + 1, :1, -reach : reach + 1].reshape(3, -1).T
    lengths = np.linalg.norm(cells, axis=1)
    return cells[lengths <= reach], lengths[lengths <= reach]


def _nearest_in_each_cell(discs: list[Array], side: float) -> Array:
    """Of (N, 4) places and their distances from a foot."""
    points = np.concatenate(discs)
    points = points[points[:, 3].argsort(kind="stable")]
    return points[np.unique((points[:, :3] // [side, 0.3, side]).astype(int) @ STRIDES, return_index=True)[1]]


def _net(samples: Array, side: float) -> Mesh:
    """From (N, 9) places, normals and colours."""
    if not len(samples):
        return Mesh(np.zeros((0, 3)), np.zeros((0, 3), int), np.zeros((0, 3), np.uint8))
    # The grid is offset, so that the floor at zero passes through the middle of its voxels.
    origin = (samples[:, :3].min(0) // side - 2.5) * side
    places, normals = (samples[:, :3] - origin) / side, samples[:, 3:6]
    voxels, voxel_of = np.unique(places.astype(int) @ STRIDES, return_inverse=True)
    sums = _sums(voxel_of, [*normals.T, (normals * (places % 1)).sum(1), *samples[:, 6:].T])
    nodes, node_of = np.unique(voxels[:, None] + CORNERS @ STRIDES, return_inverse=True)
    heights = sums[:, :3] @ CORNERS.T - sums[:, 3:4]
    totals = _sums(node_of.ravel(), chain([heights.ravel()], (column.repeat(8) for column in sums[:, 4:].T)))
    values = totals[:, :4] / totals[:, 4:5]

    quads, crossings = [], []
    for axis, (step, u, v) in enumerate(np.roll(STRIDES, -k) for k in range(3)):
        ends = np.searchsorted(nodes, nodes + step).clip(max=len(nodes) - 1)
        starts = np.flatnonzero((nodes[ends] == nodes + step) & ((values[:, 0] > 0) != (values[ends, 0] > 0)))
        a, b = values[starts], values[ends[starts]]
        place = nodes[starts, None] // STRIDES % 2**20 + np.outer(a[:, 0] / (a[:, 0] - b[:, 0]), np.eye(3)[axis])
        around = nodes[starts, None] - [u + v, v, 0, u]
        quads.append(np.where(a[:, :1] > 0, around[:, ::-1], around))
        crossings.append(np.c_[place, (a + b)[:, 1:] / 2])
    vertex_of = np.unique(np.concatenate(quads), return_inverse=True)[1].reshape(-1, 4)
    totals = _sums(vertex_of.ravel(), (column.repeat(4) for column in np.concatenate(crossings).T))
    means = totals[:, :6] / totals[:, 6:]
    faces = vertex_of[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    a, b, c = means[faces.T, :3]
    return Mesh(
        origin + side * means[:, :3],
        faces[np.linalg.norm(np.cross(b - a, c - a), axis=1) > 1e-3],
        means[:, 3:].astype(np.uint8),
    )


def _sums(groups: Array, columns: Iterable[Array]) -> Array:
    """Each group's sum of each column, and then its count."""
    return np.stack([np.bincount(groups, column) for column in chain(columns, [None])], 1)


def tidy_surface(result: Result) -> Mesh:
    """Without the vertices that no triangle uses."""
    vertices, faces, colors = scene_surface(result)
    used, faces = np.unique(faces, return_inverse=True)
    return Mesh(vertices[used], faces.reshape(-1, 3), colors[used])


def write_obj(result: Result, path: Path) -> None:
    vertices, faces, colors = tidy_surface(result)
    with path.open("w", newline="\n") as file:
        np.savetxt(file, np.c_[vertices, colors / 255], "v" + " %.6f" * 6)
        np.savetxt(file, faces + 1, "f %d %d %d")
