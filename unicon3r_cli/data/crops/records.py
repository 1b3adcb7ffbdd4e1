"""What the rasteriser draws: meshes, the layers and materials that cover them, and the light."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int32

NONE = -1
"""In place of a material, a texture or a pattern."""

MATERIAL = np.dtype(
    [
        ("texture", "i4"),  # in the wardrobe's atlas
        ("own_colours", "?"),  # whether the texture gives the colours, or only seams and shading
        ("cut_out", "?"),  # whether the texture's transparent texels are holes
        ("colour", "f4", 3),
        ("pattern", "i4"),  # in `Textures`
        ("repeats", "f4"),  # of the pattern, in a metre
        ("strength", "f4"),  # the pattern's share of the colour
        ("gloss", "f4"),
        ("folds", "f4"),  # how far wrinkles tilt the surface, in radians
    ],
    align=True,
)

LAYER = np.dtype(
    [
        *((zone, "i4") for zone in ("upper", "lower", "socks", "bare")),
        *((edge, "f4") for edge in ("sleeve", "collar", "midriff", "waist", "hem", "sock", "opening")),
    ],
    align=True,
)
"""A surface's material in each zone of the body, and the zones' edges in metres in the T-pose."""


class Mesh(NamedTuple):
    vertices: Float32[np.ndarray, "vertices 3"]
    normals: Float32[np.ndarray, "vertices 3"]
    rest: Float32[np.ndarray, "vertices 3"]
    """Places that do not move with the pose, for laying patterns and zones on."""
    faces: Int32[np.ndarray, "faces 3"]
    uv: Float32[np.ndarray, "faces 3 2"]
    layer: Int32[np.ndarray, " faces"]


def joined(meshes: Sequence[Mesh]) -> Mesh:
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)], dtype=np.int32)
    shifted = [mesh._replace(faces=mesh.faces + start) for mesh, start in zip(meshes, starts)]
    return Mesh(*map(np.concatenate, zip(*shifted)))


class Shadow(NamedTuple):
    """The nearest surface to a distant light."""

    A_map_world: Float32[np.ndarray, "3 4"]
    nearness: Float32[np.ndarray, "side side"]
    softness: float
    """In texels."""


class Light(NamedTuple):
    """A sun, a second lamp that casts no shadow, and a sky. Directions point to the light."""

    sun: Float32[np.ndarray, " 3"]
    sun_colour: Float32[np.ndarray, " 3"]
    lamp: Float32[np.ndarray, " 3"]
    lamp_colour: Float32[np.ndarray, " 3"]
    sky_colour: Float32[np.ndarray, " 3"]
    sun_shadow: Shadow
    sky_shadow: Shadow


class Camera(NamedTuple):
    R_world_cam: Float32[np.ndarray, "3 3"]
    eye: Float32[np.ndarray, " 3"]
    reach: float
    """The tangent of half its field of view. The picture is square."""
