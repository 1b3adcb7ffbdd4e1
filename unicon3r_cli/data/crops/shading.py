"""Light what the rasteriser found, and the floor under it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Shaped, UInt8

from unicon3r_cli.data.crops.raster import Seen, Vector, atlas_pixel, blended, compiled, inlined, material_at
from unicon3r_cli.data.crops.records import NONE, Camera, Light, Mesh
from unicon3r_cli.data.sets.textures import ACROSS, BLURS, SIDE, TILE

TAPS = np.random.default_rng(0).uniform(-1, 1, (64, 2)).astype(np.float32)
"""Scattered offsets. Neighbouring pixels use different ones, and shrinking the picture averages them."""
CREVICE = 0.07
OVERHANG = 0.3
"""Metres: a surface is shaded by what lies this near across the picture, and at most this far in front."""
FOLD_REPEATS = 1.6
LEVELS = len(BLURS)


class Maps(NamedTuple):
    atlas: UInt8[np.ndarray, "rows columns _"]
    """The wardrobe's RGBA textures."""
    patterns: UInt8[np.ndarray, "rows columns _"]
    """`Textures.atlas`."""
    folds: UInt8[np.ndarray, "rows columns _"]
    """A tile of tilts of the normal, about 128."""


@inlined
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _plus(a: Vector, times: float, b: Vector) -> Vector:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@inlined
def _scaled(a: Vector, times: float) -> Vector:
    return a[0] * times, a[1] * times, a[2] * times


@inlined
def _unit(a: Vector) -> Vector:
    return _scaled(a, 1 / np.sqrt(_dot(a, a) + 1e-20))


@inlined
def _vector(values: Float32[np.ndarray, " 3"]) -> Vector:
    return float(values[0]), float(values[1]), float(values[2])


@inlined
def _texel(image: UInt8[np.ndarray, "rows columns _"], row: int, column: int) -> Vector:
    return image[row, column, 0] / 255, image[row, column, 1] / 255, image[row, column, 2] / 255


@inlined
def _bilinear(image: UInt8[np.ndarray, "rows columns _"], x: float, y: float) -> Vector:
    row = int(y)
    column = int(x)
    down = y - row
    across = x - column
    colour = _scaled(_texel(image, row, column), (1 - down) * (1 - across))
    colour = _plus(colour, (1 - down) * across, _texel(image, row, column + 1))
    colour = _plus(colour, down * (1 - across), _texel(image, row + 1, column))
    return _plus(colour, down * across, _texel(image, row + 1, column + 1))


@inlined
def _patterned(
    colour: Vector, patterns: UInt8[np.ndarray, "rows columns _"], material: np.record, u: float, v: float, pixel: float
) -> Vector:
    """`u`, `v` and the pixel's width are in metres."""
    texels = pixel * material.repeats * SIDE
    tile = material.pattern * LEVELS + int(texels > 2.5) + int(texels > 8) + int(texels > 24)
    u *= material.repeats
    v *= material.repeats
    x = tile % ACROSS * TILE + (u - np.floor(u)) * (SIDE - 0.01)
    y = tile // ACROSS * TILE + (v - np.floor(v)) * (SIDE - 0.01)
    return _plus(_scaled(colour, 1 - material.strength), material.strength, _bilinear(patterns, x, y))


@inlined
def _lit(
    A: Float32[np.ndarray, "3 4"], nearness: Float32[np.ndarray, "side side"], softness: float, point: Vector, tap: int
) -> float:
    """The share of a light that reaches a point, from the fields of its `Shadow`."""
    x = A[0, 0] * point[0] + A[0, 1] * point[1] + A[0, 2] * point[2] + A[0, 3]
    y = A[1, 0] * point[0] + A[1, 1] * point[1] + A[1, 2] * point[2] + A[1, 3]
    if min(x, y) < softness or max(x, y) > len(nearness) - softness - 1:
        return 1.0
    z = A[2, 0] * point[0] + A[2, 1] * point[1] + A[2, 2] * point[2] + A[2, 3] + 0.02 + 0.012 * softness
    share = 0.0
    for k in range(tap, tap + 4):
        row = int(y + 0.5 + softness * TAPS[k & 63, 0])
        column = int(x + 0.5 + softness * TAPS[k & 63, 1])
        share += 0.25 * (nearness[row, column] < z)
    return share


@inlined
def _openness(nearness: Float32[np.ndarray, "side side"], x: int, y: int, radius: float, tap: int) -> float:
    """Ambient occlusion, from the depths around a pixel."""
    depth = 1 / nearness[y, x]
    share = 1.0
    for k in range(tap, tap + 6):
        row = min(max(int(y + 0.5 + radius * TAPS[k & 63, 0]), 0), len(nearness) - 1)
        column = min(max(int(x + 0.5 + radius * TAPS[k & 63, 1]), 0), len(nearness) - 1)
        ahead = depth - 1 / max(nearness[row, column], 1e-3)
        share -= 0.16 * min(max(ahead / 0.05 - 0.4, 0.0), 1.0) * max(1 - ahead / OVERHANG, 0.0)
    return share


@compiled
def shade(
    image: UInt8[np.ndarray, "rows columns _"],
    seen: Seen,
    mesh: Mesh,
    layers: Shaped[np.ndarray, " layers"],
    materials: Shaped[np.ndarray, " materials"],
    maps: Maps,
    light: Light,
    camera: Camera,
    floor_radius: float,
) -> None:
    """Paint over a backdrop, and clear the faces in `seen` that the floor hides. The floor is the first material."""
    nearness, face_at, weights = seen
    normals = mesh.normals
    rests = mesh.rest
    faces = mesh.faces
    uv = mesh.uv
    face_layer = mesh.layer
    atlas, patterns, folds = maps
    A_sun, sun_map, sun_softness = light.sun_shadow
    A_sky, sky_map, sky_softness = light.sky_shadow
    sun = _vector(light.sun)
    lamp = _vector(light.lamp)
    eye = _vector(camera.eye)
    sun_colour = _vector(light.sun_colour)
    lamp_colour = _vector(light.lamp_colour)
    sky_colour = _vector(light.sky_colour)
    R = camera.R_world_cam
    right = _vector(R[:, 0])
    down = _vector(R[:, 1])
    forward = _vector(R[:, 2])
    side = len(image)
    step = 2 * camera.reach / side
    for y in range(side):
        for x in range(side):
            ray = _plus(_plus(forward, (x + 0.5 - side / 2) * step, right), (y + 0.5 - side / 2) * step, down)
            tap = 23 * x + 10 * y + (x * y >> 2)
            depth = -eye[1] / ray[1] if ray[1] < -1e-4 else 1e4
            f = face_at[y, x]
            gleam = 0.0
            if f == NONE or depth * nearness[y, x] < 1:
                face_at[y, x] = NONE
                point = _plus(eye, depth, ray)
                if max(abs(point[0]), abs(point[2])) > floor_radius:
                    continue
                sunny = sun[1] * _lit(A_sun, sun_map, sun_softness, point, tap)
                ambient = 0.55 + 0.45 * _lit(A_sky, sky_map, sky_softness, point, tap)
                lamplit = max(lamp[1], 0.0)
                floor = materials[0]
                if floor.pattern == NONE:  # the backdrop's own ground takes the shadows
                    colour = _scaled(_texel(image, y, x), 1 / np.sqrt(sky_colour[1] + sun[1] * sun_colour[1]))
                else:
                    width = depth * step / np.sqrt(-ray[1])
                    colour = _patterned(_vector(floor.colour), patterns, floor, point[0], point[2], width)
            else:
                depth = 1 / nearness[y, x]
                b = weights[y, x, 0]
                c = weights[y, x, 1]
                rest = blended(rests, faces, f, b, c)
                material = materials[material_at(layers[face_layer[f]], rest)]
                normal = _unit(blended(normals, faces, f, b, c))
                if _dot(normal, ray) > 0.2:  # the inside of a garment
                    normal = _scaled(normal, -1.0)
                point = _plus(_plus(eye, depth, ray), 0.015, normal)
                colour = _vector(material.colour)
                if material.texture != NONE:
                    u, v = atlas_pixel(uv, f, b, c, material.texture, atlas.shape[1])
                    own = _bilinear(atlas, u, v)
                    if material.own_colours:
                        colour = colour[0] * own[0], colour[1] * own[1], colour[2] * own[2]
                    else:
                        colour = _scaled(colour, 0.7 + 0.7 * own[1])
                u = rest[0] + 0.6 * rest[2]
                v = rest[1]
                if material.strength > 0:
                    colour = _patterned(colour, patterns, material, u, v, depth * step)
                if material.folds > 0:
                    if abs(rest[0]) > 0.2:  # sleeves wrinkle around the arm
                        u = rest[1] + rest[2]
                        v = rest[0]
                    u = FOLD_REPEATS * u + material.repeats
                    v = FOLD_REPEATS * v + 7 * material.repeats
                    span = len(folds) - 1.01
                    tilt = _bilinear(folds, (u - np.floor(u)) * span, (v - np.floor(v)) * span)
                    normal = _unit(_plus(normal, 6 * material.folds, _plus(tilt, -0.5, (1.0, 1.0, 1.0))))
                sunny = max(_dot(normal, sun), 0.0)
                if sunny > 0:
                    sunny *= _lit(A_sun, sun_map, sun_softness, point, tap)
                openness = _openness(nearness, x, y, CREVICE / (depth * step), tap)
                ambient = 0.72 + 0.28 * _lit(A_sky, sky_map, sky_softness, _plus(point, 0.05, normal), tap)
                ambient *= openness * (0.7 + 0.3 * normal[1])
                lamplit = openness * max(_dot(normal, lamp), 0.0)
                gleam = material.gloss * sunny * max(_dot(normal, _unit(_plus(sun, -1.0, ray))), 0.0) ** 16
            falling = _plus(_plus(_scaled(sky_colour, ambient), sunny, sun_colour), lamplit, lamp_colour)
            for channel in range(3):
                radiance = colour[channel] ** 2 * falling[channel] + gleam * sun_colour[channel]
                image[y, x, channel] = min(255 * np.sqrt(radiance), 255.0)
