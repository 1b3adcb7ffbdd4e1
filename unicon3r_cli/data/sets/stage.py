"""A scene under construction: textured triangles, added one solid at a time. Y is up and the ground is at zero."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from math import cos, sin
from typing import NamedTuple, TypeVar

import numpy as np
import trimesh
from jaxtyping import Float

from unicon3r_cli.core.geometry import transform, unit
from unicon3r_cli.core.shapes import Points, Transform, Vector
from unicon3r_cli.data.sets.textures import Textures, colour
from unicon3r_cli.data.shapes import Triangles

THING, GROUND, PERSON = range(3)
T = TypeVar("T")
PROP_CLEARANCE = 0.5
"""Metres between a prop's bounding box and the ways of people and cameras."""

TextureCoordinates = Float[np.ndarray, "faces 3 2"]


@dataclass(frozen=True)
class Material:
    texture: int
    colour: Vector
    contrast: float
    """How much of the texture shows on the colour."""
    metres: float
    """The side of one repeat."""
    gloss: float = 0.0
    glow: float = 0.0
    label: int = THING


class Piece(NamedTuple):
    """Triangles of one material, in the world."""

    corners: Triangles
    normals: Triangles
    uv: TextureCoordinates
    material: Material


@cache
def unit_solid(kind: str) -> tuple[Triangles, Triangles]:
    """Corners and normals of a solid that fills the unit cube around the origin."""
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
        normals = unit(corners**5)
        corners = corners / np.linalg.norm(corners, 7, -1, keepdims=True) / 2
    return corners, normals


def box_uv(corners: Triangles, normals: Float[np.ndarray, "faces corners 3"], material: Material) -> TextureCoordinates:
    """Texture coordinates in whichever plane of the axes each triangle is nearest to."""
    plane = np.array([[2, 1], [0, 2], [0, 1]])[abs(normals.sum(1)).argmax(1)]
    return np.take_along_axis(corners, plane[:, None], 2) / -material.metres


def _quads(grid: Float[np.ndarray, "*batch rows columns channels"]) -> Float[np.ndarray, "faces 3 channels"]:
    """From values at a grid's nodes to those at its triangles' corners."""
    a = grid[..., :-1, :-1, :]
    b = grid[..., :-1, 1:, :]
    c = grid[..., 1:, 1:, :]
    d = grid[..., 1:, :-1, :]
    return np.stack([a, b, c, a, c, d], -2).reshape(-1, 3, grid.shape[-1])


@cache
def _ring(sides: int) -> Points:
    angles = np.linspace(0, 2 * np.pi, sides + 1)
    return np.stack([np.cos(angles), 0 * angles, np.sin(angles)], 1)


class Stage:
    def __init__(self, textures: Textures, rng: np.random.Generator) -> None:
        self.textures = textures
        self.rng = rng
        self.pieces: list[Piece] = []
        self.subjects: list[tuple[Vector, float]] = []
        """Places worth pointing a camera at, and how far from them it usually is in a room."""
        self.clear = np.zeros((0, 3))
        """Points along the ways of people and cameras, which `place` keeps props away from."""
        self._T_world_local = np.eye(4)

    def pick(self, *choices: T) -> T:
        return choices[self.rng.integers(len(choices))]

    def material(
        self, kind: str, metres: float = 1.0, tint: Sequence[float] | Vector | None = None, label: int = THING
    ) -> Material:
        """A random material. `plain` is paint or plastic, `light` glows, and other kinds are those of `Textures`."""
        rng = self.rng
        texture = self.textures.pick(kind, self.rng)
        plain = kind in ("plain", "light")
        if tint is None:
            tint = colour(rng) if plain or rng.random() < 0.12 else self.textures.means[texture]
        return Material(
            texture,
            np.asarray(tint),
            rng.uniform(0, 0.25) if plain else rng.uniform(0.5, 1.2),
            metres * rng.lognormal(0, 0.35),
            gloss=rng.uniform(0, 0.5) * (rng.random() < 0.4 and kind not in ("terrain", "cloth", "bark")),
            glow=rng.uniform(1, 4) * (kind == "light"),
            label=label,
        )

    def finish(self) -> Material:
        """What furniture is made of."""
        return self.material(self.pick("wood", "wood", "wood", "plain", "plain", "plain", "plain", "any"))

    def metal(self) -> Material:
        return replace(self.material("plain", tint=np.full(3, self.pick(0.1, 0.6, 0.75))), gloss=0.7)

    def plastic(self) -> Material:
        return self.material("plain", tint=np.full(3, self.pick(0.07, 0.12, 0.25, 0.85)))

    def at(self, x: float, y: float, z: float, yaw: float = 0.0, tilt: float = 0.0) -> AbstractContextManager[None]:
        c = cos(yaw)
        s = sin(yaw)
        ct = cos(tilt)
        st = sin(tilt)
        return self.within(np.array([[c, s * st, s * ct, x], [0, ct, -st, y], [-s, c * st, c * ct, z], [0, 0, 0, 1]]))

    @contextmanager
    def within(self, T_outer_inner: Transform) -> Iterator[None]:
        """Build in a frame placed within the current one."""
        outer = self._T_world_local
        self._T_world_local = self._T_world_local @ T_outer_inner
        yield
        self._T_world_local = outer

    def place(self, prop: Callable[["Stage"], None]) -> None:
        """Build a prop, and take it away again if it stands in somebody's way."""
        pieces = len(self.pieces)
        subjects = len(self.subjects)
        prop(self)
        if len(self.clear) and self.pieces[pieces:]:
            corners = np.concatenate([piece.corners.reshape(-1, 3) for piece in self.pieces[pieces:]])
            low = corners.min(0) - PROP_CLEARANCE
            high = corners.max(0) + PROP_CLEARANCE
            if ((self.clear > low) & (self.clear < high)).all(1).any():
                del self.pieces[pieces:], self.subjects[subjects:]

    def subject(self, height: float, distance: float = 1.8) -> None:
        self.subjects.append((transform(self._T_world_local, np.array([0, height, 0])), distance))

    def triangles(
        self, corners: Triangles, normals: Triangles, material: Material, uv: TextureCoordinates | None = None
    ) -> None:
        uv = box_uv(corners, normals, material) if uv is None else uv
        T_world_local = self._T_world_local
        self.pieces.append(Piece(transform(T_world_local, corners), normals @ T_world_local[:3, :3].T, uv, material))

    def solid(
        self, kind: str, size: Sequence[float] | Vector, material: Material, base: Sequence[float] = (0, 0, 0)
    ) -> None:
        """A box, cylinder, ball or cushion whose underside is centred on `base`."""
        corners, normals = unit_solid(kind)
        self.triangles((corners + np.array([0, 0.5, 0])) * size + base, unit(normals / size), material)

    def surface(self, nodes: Float[np.ndarray, "rows columns 3"], material: Material) -> None:
        """A smooth sheet through a grid of points."""
        normals = unit(np.cross(*np.gradient(nodes, axis=(0, 1))))
        self.triangles(_quads(nodes), _quads(normals), material)

    def lathe(self, profile: Sequence[tuple[float, float]], material: Material) -> None:
        """What a line of (radius, height) points sweeps around the Y axis."""
        radius, height = np.array(profile).T[..., None, None]
        self.surface(radius.clip(1e-4) * _ring(12) + height * [0, 1, 0], material)

    def rods(
        self, lines: Sequence | Float[np.ndarray, "*batch points 3"], thickness: float, material: Material
    ) -> None:
        """Round bars along lines."""
        points = np.asarray(lines, float)
        ends = np.stack([points[..., :-1, :], points[..., 1:, :]], -2)[..., None, :]
        along = unit(np.diff(ends, axis=-3))
        across = unit(np.cross(along, [0.31, 0.47, 0.83]))
        outward = across * _ring(6)[:, :1] + np.cross(along, across) * _ring(6)[:, 2:] + 0 * ends
        self.triangles(_quads(ends + outward * thickness / 2), _quads(outward), material)

    def picture(self, width: float, height: float, kind: str, base: Sequence[float] = (0, 0, 0)) -> None:
        """A rectangle that faces +Z and shows one whole texture."""
        unit_square = _quads(np.array([[[0, 1, 0], [1, 1, 0]], [[0, 0, 0], [1, 0, 0]]], float))
        material = replace(self.material(kind), metres=width, contrast=1.0)
        corners = (unit_square - [0.5, 0, 0]) * [width, height, 0] + base
        self.triangles(corners, 0 * corners + [0, 0, 1], material, 0.99 * abs(unit_square[..., :2] - [0, 1]))
