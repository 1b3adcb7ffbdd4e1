"""Points that cover triangles, and MuJoCo's shapes."""

import mujoco
import numpy as np
from jaxtyping import Float, Integer
from scipy.spatial import ConvexHull

from unicon3r_cli.core.geometry import unit
from unicon3r_cli.core.shapes import Points

ROUND_DIRECTIONS = unit(np.array([x for x in np.ndindex(7, 7, 7) if {0, 6} & {*x}]) - 3.0)
"""Towards a grid on a cube's faces. They include the axes, so a round shape keeps its full extent."""


def on_triangles(
    corners: Float[np.ndarray, "faces 3 3"], spacing: float
) -> tuple[Points, Integer[np.ndarray, " points"]]:
    """Points at most `spacing` apart, and the face of each."""
    longest = np.linalg.norm(corners - np.roll(corners, 1, 1), axis=2).max(1)
    divisions = np.ceil(longest / spacing).astype(int).clip(1)
    points = [np.zeros((0, 3))]
    faces = [np.zeros(0, int)]
    for count in np.unique(divisions):
        chosen = np.flatnonzero(divisions == count)
        shares = np.array([(a, b, count - a - b) for a in range(count + 1) for b in range(count + 1 - a)]) / count
        points.append((shares @ corners[chosen]).reshape(-1, 3))
        faces.append(chosen.repeat(len(shares)))
    return np.concatenate(points), np.concatenate(faces)


def geom_corners(model: mujoco.MjModel, geom: int) -> Points:
    """Points in the geom's frame whose convex hull is what MuJoCo collides with."""
    size = model.geom_size[geom]
    directions = ROUND_DIRECTIONS
    ends = np.sign(directions) * [0, 0, size[1]]
    match model.geom_type[geom]:
        case mujoco.mjtGeom.mjGEOM_MESH | mujoco.mjtGeom.mjGEOM_SDF:
            mesh = model.geom_dataid[geom]
            return model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
        case mujoco.mjtGeom.mjGEOM_SPHERE:
            return size[0] * directions
        case mujoco.mjtGeom.mjGEOM_ELLIPSOID:
            return size * directions
        case mujoco.mjtGeom.mjGEOM_CAPSULE:
            return size[0] * directions + ends
        case mujoco.mjtGeom.mjGEOM_CYLINDER:
            return size[0] * unit(directions * [1, 1, 0]) + ends
        case _:
            return size * np.sign(directions)


def geom_surface(model: mujoco.MjModel, geom: int, spacing: float) -> Points:
    """Points in the geom's frame that cover its hull, one in each cube of side `spacing`."""
    corners = geom_corners(model, geom)
    hull = ConvexHull(corners, qhull_options="QJ")  # joggled, since a mesh that is only drawn may be flat
    points, _ = on_triangles(corners[hull.simplices], spacing)
    return points[np.unique(points // spacing, axis=0, return_index=True)[1]]
