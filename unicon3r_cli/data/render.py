"""Ray-cast a scene with Embree: a photograph-like picture, and the truth about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from jaxtyping import Float, Int, Shaped

from unicon3r_cli.core.geometry import invert, map_rays, project, transform, unit
from unicon3r_cli.core.shapes import Intrinsics, Map, Mask, Rgb, Transform, Vector
from unicon3r_cli.data.film import Film
from unicon3r_cli.data.sets.stage import GROUND, PERSON, Piece
from unicon3r_cli.data.sets.textures import Textures
from unicon3r_cli.data.shapes import Radiance, Triangles

FAR = 1e4
"""Metres: the depth of a ray that meets nothing."""
SUPERSAMPLE = 1.35
"""Rays for each pixel, along each side of a picture."""
TILE = 3
"""Random light directions repeat in tiles this wide, so that a box filter as wide leaves no noise."""
RAY_OFFSET = 0.003
"""Metres off a surface at which its rays start, so that they do not meet it."""
MOST_BLUR = 30
"""Pixels of motion during the exposure."""

RayVectors = Float[np.ndarray, "rays 3"]
RayValues = Float[np.ndarray, " rays"]


@dataclass(frozen=True)
class Truth:
    """Per pixel. All but `person_depth` describe the scene without its people."""

    depth: Map
    """`FAR` on the sky."""
    normal_cam: Float[np.ndarray, "height width 3"]
    ground: Mask
    person_depth: Map
    """`FAR` where nobody is seen."""

    @property
    def person(self) -> Mask:
        return self.person_depth < FAR

    @property
    def seen_depth(self) -> Map:
        """Of the scene with its people."""
        return np.minimum(self.depth, self.person_depth)


class Lighting:
    """One lamp or the sun, light from all around, and the sky. It stays the same through a video."""

    def __init__(self, room: Vector | None, rng: np.random.Generator) -> None:
        u = rng.uniform
        self.room = room
        if room is None:
            lamp = unit(np.array([rng.normal(), u(0.4, 1.5), rng.normal()])) * 500
            softness = 4.0
        else:
            lamp = room * u([-0.35, 0.65, -0.35], [0.35, 0.85, 0.35])
            softness = u(0.03, 0.3)
        self.lamps = (lamp + softness * u(-1.7, 1.7, (TILE**2, 3))).astype(np.float32)
        self.spread = unit(rng.normal(size=(TILE**2, 3))).astype(np.float32)
        self.brightest = unit(rng.normal([0, 1, 0], 0.7)).astype(np.float32)
        self.power = u(0, 2.5)
        self.roughness = u(0.01, 0.1)
        self.haze = u(200, 2000)
        self.sky = u(0.6, 1.3)
        octaves = ((n, rng.normal(size=(n, n))) for n in (6, 16, 45))
        noise = sum(cv2.resize(grid, (128, 128), interpolation=cv2.INTER_CUBIC) / n**0.5 for n, grid in octaves)
        self.clouds = np.asarray(noise * u(0, 1) + u(0, 1.4), np.float32)

    def sky_along(self, directions: Float[np.ndarray, "rows columns 3"]) -> Float[np.ndarray, "rows columns 3"]:
        """The sky's radiance."""
        x, y, z = unit(directions).transpose(2, 0, 1)
        u, v = (64 + 22 * along / (abs(y) + 0.35) for along in (x, z))
        cloud = (cv2.remap(self.clouds, u, v, cv2.INTER_LINEAR) - y).clip(0, 1)[..., None]
        return self.sky * (cloud + (1 - cloud) * np.array([0.15, 0.35, 0.85], "f4"))


class Caster:
    def __init__(self, triangles: Triangles) -> None:
        self.embree = EmbreeScene()
        TriangleMesh(self.embree, triangles)

    def __call__(
        self, origins: Float[np.ndarray, "*#rays 3"], directions: RayVectors
    ) -> tuple[Int[np.ndarray, " rays"], RayValues, RayVectors]:
        """The face that each ray meets (-1 for none), how many directions away, and the barycentric weights there."""
        origins, directions = (np.ascontiguousarray(x, np.float32) for x in np.broadcast_arrays(origins, directions))
        hit = self.embree.run(origins, directions, output=1)
        face = hit["primID"]
        u, v = (np.where(face < 0, 0, hit[key]) for key in "uv")
        return face, np.where(face < 0, FAR, hit["tfar"]), np.stack([1 - u - v, u, v], 1)


class Renderer:
    def __init__(self, pieces: Sequence[Piece], textures: Textures) -> None:
        self.textures = textures
        *geometry, materials = zip(*sorted(pieces, key=lambda piece: piece.material.label == PERSON))
        self.corners, self.normals, self.uv = (np.concatenate(part, dtype=np.float32) for part in geometry)
        counts = [len(part) for part in geometry[0]]

        def by_face(field: str, dtype: type = np.float32) -> Shaped[np.ndarray, "faces ..."]:
            return np.repeat(np.array([getattr(material, field) for material in materials], dtype), counts, 0)

        self.texture = by_face("texture", int)
        self.label = by_face("label", int)
        self.colour = by_face("colour").clip(0, 1)
        self.contrast = by_face("contrast")
        self.metres = by_face("metres")
        self.gloss = by_face("gloss")
        self.glow = by_face("glow")
        self.cast = Caster(self.corners)

    @cached_property
    def cast_without_people(self) -> Caster:
        return Caster(self.corners[self.label != PERSON]) if (self.label == PERSON).any() else self.cast

    def _facing_normals(
        self, face: Int[np.ndarray, " rays"], weights: RayVectors, directions: RayVectors
    ) -> RayVectors:
        normals = unit(np.einsum("nk,nkc->nc", weights, self.normals.take(face, 0)))
        return normals * -np.sign(_dot(normals, directions))[:, None]

    def truth(self, K: Intrinsics, T_world_cam: Transform, width: int, height: int) -> Truth:
        directions = _directions(K, T_world_cam, width, height)
        face, depth, weights = self.cast_without_people(T_world_cam[:3, 3], directions)
        front, front_depth, _ = self.cast(T_world_cam[:3, 3], directions)
        return Truth(
            depth.reshape(height, width),
            (self._facing_normals(face, weights, directions) @ T_world_cam[:3, :3]).reshape(height, width, 3),
            ((face >= 0) & (self.label[face] == GROUND)).reshape(height, width),
            np.where((front >= 0) & (self.label[front] == PERSON), front_depth, FAR).reshape(height, width),
        )

    def picture(
        self,
        K: Intrinsics,
        T_world_cam: Transform,
        lighting: Lighting,
        film: Film,
        rng: np.random.Generator,
        T_world_later: Transform | None = None,
    ) -> Rgb:
        """Of the size that `K` is centred in. The camera moves to `T_world_later` during the exposure."""
        size = round(2 * K[0, 2]), round(2 * K[1, 2])
        w, h = (round(side * SUPERSAMPLE) for side in size)
        eye = T_world_cam[:3, 3].astype(np.float32)
        directions = _directions(K, T_world_cam, w, h)
        face, depth, weights = self.cast(eye, directions)
        normals = self._facing_normals(face, weights, directions)
        pixel_metres = depth / float(K[0, 0] * SUPERSAMPLE) / np.sqrt(abs(_dot(normals, directions)) + 0.01)
        albedo = self._albedo(face, weights, pixel_metres, (h, w))

        # Light varies slowly, so it is traced for a quarter of the pixels.
        few = np.arange(w * h).reshape(h, w)[::2, ::2]
        at = few.ravel()
        points_world = eye + directions[at] * depth[at, None] * 0.999 + RAY_OFFSET * normals[at]
        slot = at // w // 2 % TILE * TILE + at % w // 2 % TILE
        lights = self._light(points_world, normals[at], unit(directions[at]), self.gloss[face[at]], slot, lighting)
        diffuse, mirrored = (
            cv2.resize(cv2.blur(x.reshape(*few.shape, 3), (TILE, TILE)), (w, h)).reshape(-1, 3) for x in lights
        )
        radiance = (albedo * albedo * (diffuse + self.glow.take(face)[:, None]) + mirrored).reshape(h, w, 3)
        radiance /= _metered(radiance)
        if lighting.room is None:
            sky = cv2.resize(lighting.sky_along(directions[at].reshape(*few.shape, 3)), (w, h)) / film.exposure
            radiance += (1 - np.exp(-depth / lighting.haze)).reshape(h, w, 1) * (sky - radiance)
        flow = None
        if T_world_later is not None:
            then, now = (project(K, transform(invert(T), points_world)) for T in (T_world_later, T_world_cam))
            flow = cv2.resize((then - now).clip(-MOST_BLUR, MOST_BLUR).reshape(*few.shape, 2).astype(np.float32), size)
        return film.develop(cv2.resize(radiance, size, interpolation=cv2.INTER_AREA), flow, rng)

    def sketch(
        self,
        K: Intrinsics,
        T_world_cam: Transform,
        lighting: Lighting,
        backdrop: Radiance,
        box: Float[np.ndarray, "2 2"],
    ) -> Radiance:
        """The backdrop's radiance with the people in a box of pixels over it, lit by the lamp and with no bounce."""
        (left, top), (right, bottom) = box.clip(0, backdrop.shape[1::-1]).astype(int)
        at = np.arange(backdrop[..., 0].size).reshape(backdrop.shape[:2])[top:bottom, left:right].ravel()
        eye = T_world_cam[:3, 3]
        directions = _directions(K, T_world_cam, *backdrop.shape[1::-1])[at]
        face, depth, weights = self.cast(eye, directions)
        if not (shown := (face >= 0) & (self.label[face] == PERSON)).any():
            return backdrop
        at, directions, face, depth, weights = (x[shown] for x in (at, directions, face, depth, weights))
        normals = self._facing_normals(face, weights, directions)
        points_world = eye + directions * depth[:, None] + RAY_OFFSET * normals
        to_lamp = lighting.lamps[0] - points_world
        direct = lighting.power * _dot(normals, unit(to_lamp)).clip(0) * (self.cast(points_world, to_lamp)[1] > 1)
        light = (0.75 + 0.3 * normals @ lighting.brightest + direct) / (0.3 + 0.15 * lighting.power)
        radiance = backdrop.copy()
        albedo = self._albedo(face, weights, depth / K[0, 0], (1, len(at)))
        radiance.reshape(-1, 3)[at] = albedo * albedo * light[:, None]
        return cv2.GaussianBlur(radiance, (3, 3), 0.5)

    def _albedo(
        self, face: Int[np.ndarray, " rays"], weights: RayVectors, pixel_metres: RayValues, shape: tuple[int, int]
    ) -> RayVectors:
        uv = np.einsum("nk,nkc->nc", weights, self.uv.take(face, 0))
        texture = self.texture.take(face)
        repeats = pixel_metres / self.metres.take(face)
        texels = self.textures.sample(texture.reshape(shape), uv.reshape(*shape, 2), repeats.reshape(shape))
        detail = texels.reshape(-1, 3) - self.textures.means.take(texture, 0)
        return (self.colour.take(face, 0) + self.contrast.take(face)[:, None] * detail).clip(0.02, 1)

    def _light(
        self,
        points_world: RayVectors,
        normals: RayVectors,
        view: RayVectors,
        gloss: RayValues,
        slot: Int[np.ndarray, " rays"],
        lighting: Lighting,
    ) -> tuple[RayVectors, RayVectors]:
        """Diffuse light, with shadow and one bounce; and what glossy surfaces mirror."""
        room = lighting.room
        to_lamp = lighting.lamps[slot] - points_world
        distance = np.linalg.norm(to_lamp, axis=1)
        direct = lighting.power * _dot(normals, to_lamp).clip(0) / distance * (self.cast(points_world, to_lamp)[1] > 1)
        if room is not None:
            direct *= 1.5 / (1 + (distance / room.max() * 2) ** 2)

        ambient = np.zeros_like(points_world)
        spread = lighting.spread[slot]
        for sign in (-0.99, 0.99):
            face, far, _ = self.cast(points_world, unit(normals + sign * spread))
            enclosed = np.exp(-far / (3 if room is None else 0.7))[:, None]
            ambient += (1 - enclosed * (1 - 0.35 * self.colour[face])) / 2
        ambient *= 0.75 + 0.3 * normals @ lighting.brightest[:, None]

        shiny = np.flatnonzero(gloss)
        mirrored = np.zeros_like(points_world)
        cosine = -_dot(view[shiny], normals[shiny])[:, None]
        bounced = unit(view[shiny] + 2 * cosine * normals[shiny] + lighting.roughness * spread[shiny])
        face = self.cast(points_world[shiny], bounced)[0]
        seen = np.where(face[:, None] < 0, 1, self.colour[face] ** 2 * (1 + 2 * self.glow[face, None]))
        highlight = _dot(bounced, unit(to_lamp[shiny])).clip(0) ** 40 * direct[shiny] * 3
        mirrored[shiny] = gloss[shiny, None] * (0.12 + (1 - cosine) ** 3) * (seen + highlight[:, None])
        return ambient + direct[:, None] * np.array([1, 0.95, 0.85], "f4"), mirrored


def _metered(radiance: Radiance) -> Float[np.ndarray, ""]:
    """The brightness that a camera exposes for: between the mean and the highlights of a sparse grid of green."""
    green = radiance[::7, ::7, 1]
    return 0.5 * green.mean() + 0.45 * np.percentile(green, 80) + 1e-4


def _dot(a: RayVectors, b: RayVectors) -> RayValues:
    return np.einsum("nc,nc->n", a, b)


def _directions(K: Intrinsics, T_world_cam: Transform, width: int, height: int) -> RayVectors:
    rays_cam = map_rays(K, width, height).reshape(-1, 3)
    return (rays_cam @ T_world_cam[:3, :3].T).astype(np.float32)
