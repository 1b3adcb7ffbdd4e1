"""A scene under construction: textured triangles, added one solid at a time. Y is up and the ground is at zero."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
import trimesh

from unicon3r_cli.geometry import Array, rigid, to_matrix, transform, unit
from unicon3r_cli.training.textures import Textures, colour

THING, GROUND, PERSON = range(3)


@dataclass(frozen=True)
class Material:
    texture: int
    colour: Array
    contrast: float
    """How much of the texture shows on the colour."""
    metres: float
    """The side of one repeat."""
    gloss: float = 0.0
    glow: float = 0.0
    label: int = THING


@cache
def _solid(kind: str) -> tuple[Array, Array]:
    """Corners and normals, (F, 3, 3) each, of a solid that fills the unit cube around the origin."""
    if kind == "box":
        mesh = trimesh.creation.box()
    elif kind == "cylinder":
        mesh = trimesh.creation.cylinder(0.5, segment=[[0, -0.5, 0], [0, 0.5, 0]], sections=14)
    else:
        mesh = trimesh.creation.icosphere(2, 0.5)
    corners = np.array(mesh.triangles)
    normals = np.repeat(mesh.face_normals[:, None], 3, 1)
    if kind == "cylinder":
        normals = np.where(abs(normals[..., 1:2]) > 0.5, normals, unit(corners * [1, 0, 1]))
    elif kind == "ball":
        normals = unit(corners)
    elif kind == "cushion":
        corners, normals = corners / np.linalg.norm(corners, 7, -1, keepdims=True) / 2, unit(corners**5)
    return corners, normals


class Stage:
    def __init__(self, textures: Textures, rng: np.random.Generator) -> None:
        self.textures, self.rng = textures, rng
        self.pieces: list[tuple[Array, Array, Array, Material]] = []
        """World corners, world normals, texture coordinates and material."""
        self.sights: list[Array] = []
        """Places worth pointing a camera at."""
        self._T_world_local = np.eye(4)

    def material(
        self, kind: str, metres: float = 1.0, tint: Sequence[float] | Array | None = None, label: int = THING
    ) -> Material:
        """A random material. `plain` is paint or plastic, `light` glows, and other kinds are those of `Textures`."""
        rng = self.rng
        texture, plain = self.textures.pick(kind, self.rng), kind in ("plain", "light")
        if tint is None:
            tint = colour(rng) if plain or rng.random() < 0.15 else self.textures.means[texture]
        return Material(
            texture,
            np.asarray(tint),
            rng.uniform(0, 0.25) if plain else rng.uniform(0.5, 1.2),
            metres * rng.lognormal(0, 0.35),
            gloss=rng.uniform(0, 0.5) * (rng.random() < 0.4 and kind not in ("terrain", "cloth", "bark")),
            glow=rng.uniform(1, 4) * (kind == "light"),
            label=label,
        )

    @contextmanager
    def at(self, x: float, y: float, z: float, yaw: float = 0.0, tilt: float = 0.0) -> Iterator[None]:
        """Build in a frame placed within the current one."""
        outer = self._T_world_local
        turn = to_matrix(np.array([0, yaw, 0])) @ to_matrix(np.array([tilt, 0, 0]))
        self._T_world_local = outer @ rigid(turn, np.array([x, y, z]))
        yield
        self._T_world_local = outer

    def sight(self, height: float) -> None:
        self.sights.append(transform(self._T_world_local, np.array([0, height, 0])))

    def triangles(self, corners: Array, normals: Array, material: Material) -> None:
        plane = np.array([[2, 1], [0, 2], [0, 1]])[abs(normals.sum(1)).argmax(1)]
        uv = np.take_along_axis(corners, plane[:, None], 2) / -material.metres
        T = self._T_world_local
        self.pieces.append((transform(T, corners), normals @ T[:3, :3].T, uv, material))

    def solid(
        self, kind: str, size: Sequence[float] | Array, material: Material, base: Sequence[float] = (0, 0, 0)
    ) -> None:
        """A box, cylinder, ball or cushion whose underside is centred on `base`."""
        corners, normals = _solid(kind)
        self.triangles((corners + np.array([0, 0.5, 0])) * size + base, unit(normals / size), material)
