"""Skinning and rasterising in Numba. Loops are written out, since small arrays would each cost an allocation."""

import numpy as np
from jaxtyping import Bool, Float, Float32, Int, Int32, Shaped, UInt8
from numba import njit

from unicon3r_cli.data.crops.records import NONE, Mesh

compiled = njit(cache=True, fastmath=True, error_model="numpy")
inlined = njit(fastmath=True, error_model="numpy", inline="always")
Vector = tuple[float, float, float]
Seen = tuple[Float32[np.ndarray, "side side"], Int32[np.ndarray, "side side"], Float32[np.ndarray, "side side 2"]]
"""Each pixel's nearness, face, and two corner weights."""

SHOULDER_X = 0.15
ARMPIT_Y = 1.2
NECK_X = 0.085
"""Metres in the T-pose: where an arm begins, and half the width of the neck."""
NARROW = 6
"""Pixels. A wider triangle is worth clipping row by row."""


@compiled
def skinned(
    rest: Float32[np.ndarray, "vertices 3"],
    joints: Int32[np.ndarray, "vertices 4"],
    weights: Float32[np.ndarray, "vertices 4"],
    T_world_joint: Float32[np.ndarray, "joints 3 4"],
) -> Float32[np.ndarray, "vertices 3"]:
    """Each vertex is moved by four of the joints."""
    posed = np.zeros_like(rest)
    for v in range(len(rest)):
        for k in range(4):
            j = joints[v, k]
            for axis in range(3):
                moved = T_world_joint[j, axis, 3]
                for c in range(3):
                    moved += T_world_joint[j, axis, c] * rest[v, c]
                posed[v, axis] += weights[v, k] * moved
    return posed


@compiled
def vertex_normals(
    vertices: Float32[np.ndarray, "vertices 3"], faces: Int32[np.ndarray, "faces 3"]
) -> Float32[np.ndarray, "vertices 3"]:
    normals = np.zeros_like(vertices)
    for f in range(len(faces)):
        i = faces[f, 0]
        j = faces[f, 1]
        k = faces[f, 2]
        for a in range(3):
            b = (a + 1) % 3
            c = (a + 2) % 3
            area = (vertices[j, b] - vertices[i, b]) * (vertices[k, c] - vertices[i, c])
            area -= (vertices[j, c] - vertices[i, c]) * (vertices[k, b] - vertices[i, b])
            normals[i, a] += area
            normals[j, a] += area
            normals[k, a] += area
    for v in range(len(normals)):
        length = np.sqrt(normals[v, 0] ** 2 + normals[v, 1] ** 2 + normals[v, 2] ** 2) + 1e-20
        for a in range(3):
            normals[v, a] /= length
    return normals


@compiled
def faces_with_any(
    faces: Int32[np.ndarray, "faces 3"], chosen: Bool[np.ndarray, " vertices"]
) -> Int[np.ndarray, " kept"]:
    kept = np.empty(len(faces), np.bool_)
    for f in range(len(faces)):
        kept[f] = chosen[faces[f, 0]] | chosen[faces[f, 1]] | chosen[faces[f, 2]]
    return np.flatnonzero(kept)


@inlined
def blended(
    values: Float32[np.ndarray, "vertices 3"], faces: Int32[np.ndarray, "faces 3"], f: int, b: float, c: float
) -> Vector:
    """At the point of a face whose second and third corners weigh `b` and `c`."""
    i = faces[f, 0]
    j = faces[f, 1]
    k = faces[f, 2]
    a = 1 - b - c
    x = a * values[i, 0] + b * values[j, 0] + c * values[k, 0]
    y = a * values[i, 1] + b * values[j, 1] + c * values[k, 1]
    z = a * values[i, 2] + b * values[j, 2] + c * values[k, 2]
    return x, y, z


@inlined
def atlas_pixel(
    uv: Float32[np.ndarray, "faces 3 2"], f: int, b: float, c: float, texture: int, side: int
) -> tuple[float, float]:
    """In an atlas of square textures, one above another."""
    u = (1 - b - c) * uv[f, 0, 0] + b * uv[f, 1, 0] + c * uv[f, 2, 0]
    v = (1 - b - c) * uv[f, 0, 1] + b * uv[f, 1, 1] + c * uv[f, 2, 1]
    return (u - np.floor(u)) * (side - 1.01), texture * side + (np.ceil(v) - v) * (side - 1.01)


@inlined
def material_at(layer: np.record, rest: Vector) -> int:
    across = abs(rest[0])
    height = rest[1]
    if across > SHOULDER_X and height > ARMPIT_Y:
        return layer.upper if across < layer.sleeve else layer.bare
    if across < layer.opening and rest[2] > 0:
        return layer.bare
    if height > layer.collar and (across < NECK_X or height > layer.collar + 0.09):
        return layer.bare
    if height > layer.waist:
        return layer.upper if height > layer.midriff else layer.bare
    if height > layer.hem:
        return layer.lower
    return layer.socks if height < layer.sock else layer.bare


@inlined
def _clipped(first: float, last: float, at_zero: float, slope: float) -> tuple[float, float]:
    """The part of a span of x in which a linear function of x is positive."""
    if slope > 1e-9:
        return max(first, -at_zero / slope - 1), last
    if slope < -1e-9:
        return first, min(last, -at_zero / slope + 1)
    return first, last


@compiled
def rasterise(
    screen: Float32[np.ndarray, "vertices 3"],
    mesh: Mesh,
    layers: Shaped[np.ndarray, " layers"],
    materials: Shaped[np.ndarray, " materials"],
    atlas: UInt8[np.ndarray, "rows side 4"],
    side: int,
    perspective: bool,
) -> Seen:
    """`screen` is x, y and a nearness above zero."""
    faces = mesh.faces
    rest = mesh.rest
    uv = mesh.uv
    face_layer = mesh.layer
    nearness = np.zeros((side, side), np.float32)
    face_at = np.full((side, side), NONE, np.int32)
    weights = np.empty((side, side, 2), np.float32)
    for f in range(len(faces)):
        i = faces[f, 0]
        j = faces[f, 1]
        k = faces[f, 2]
        xs = screen[i, 0], screen[j, 0], screen[k, 0]
        ys = screen[i, 1], screen[j, 1], screen[k, 1]
        left = max(np.ceil(min(xs)), 0.0)
        right = min(np.floor(max(xs)), side - 1.0)
        top = max(np.ceil(min(ys)), 0.0)
        bottom = min(np.floor(max(ys)), side - 1.0)
        if left > right or top > bottom:
            continue
        zs = screen[i, 2], screen[j, 2], screen[k, 2]
        area = (xs[1] - xs[0]) * (ys[2] - ys[0]) - (xs[2] - xs[0]) * (ys[1] - ys[0])
        if abs(area) < 1e-9 or min(zs) <= 0:
            continue
        b_slope = (ys[2] - ys[0]) / area
        c_slope = (ys[0] - ys[1]) / area
        for y in range(int(top), int(bottom) + 1):
            b_start = (xs[0] - xs[2]) * (y - ys[0]) / area - b_slope * xs[0]
            c_start = (xs[1] - xs[0]) * (y - ys[0]) / area - c_slope * xs[0]
            first = left
            last = right
            if right - left > NARROW:
                first, last = _clipped(first, last, b_start, b_slope)
                first, last = _clipped(first, last, c_start, c_slope)
                first, last = _clipped(first, last, 1 - b_start - c_start, -b_slope - c_slope)
            if first > last:
                continue
            for x in range(int(first), int(last) + 1):
                b = b_start + b_slope * x
                c = c_start + c_slope * x
                z = zs[0] + b * (zs[1] - zs[0]) + c * (zs[2] - zs[0])
                if b < 0 or c < 0 or b + c > 1 or z <= nearness[y, x]:
                    continue
                if perspective:
                    b *= zs[1] / z
                    c *= zs[2] / z
                m = material_at(layers[face_layer[f]], blended(rest, faces, f, b, c))
                if m == NONE:
                    continue
                if materials[m].cut_out:
                    u, v = atlas_pixel(uv, f, b, c, materials[m].texture, atlas.shape[1])
                    if atlas[int(v), int(u), 3] < 100:
                        continue
                nearness[y, x] = z
                face_at[y, x] = f
                weights[y, x, 0] = b
                weights[y, x, 1] = c
    return nearness, face_at, weights


@compiled
def distances(
    points: Float[np.ndarray, "points 3"], solids: Float[np.ndarray, "solids 6 3"]
) -> Float[np.ndarray, " points"]:
    """From points to the nearest of some rounded boxes, and negative inside.

    A solid has rows for its three axes, its centre and the half sizes of its core. The last begins with its radius.
    """
    nearest = np.full(len(points), 1e3)
    for s in range(len(solids)):
        for p in range(len(points)):
            outside = 0.0
            inside = -1e3
            for axis in range(3):
                along = 0.0
                for c in range(3):
                    along += solids[s, axis, c] * (points[p, c] - solids[s, 3, c])
                beyond = abs(along) - solids[s, 4, axis]
                outside += max(beyond, 0.0) ** 2
                inside = max(inside, beyond)
            nearest[p] = min(nearest[p], np.sqrt(outside) + min(inside, 0.0) - solids[s, 5, 0])
    return nearest
