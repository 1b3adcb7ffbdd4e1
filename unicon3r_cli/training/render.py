"""Ray-cast a scene with Embree: a photograph-like picture, and the truth about it."""

from dataclasses import dataclass

import cv2
import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from unicon3r_cli.geometry import Array, map_rays, unit
from unicon3r_cli.training.scenes import Scene
from unicon3r_cli.training.stage import GROUND, PERSON
from unicon3r_cli.training.textures import BLURS, SIDE

FAR = 1e4
SUPERSAMPLE = 1.4
TILE = 3
"""Random light directions repeat in tiles this wide, so that a box filter as wide leaves no noise."""


@dataclass(frozen=True)
class Truth:
    """Per pixel. All but `person_depth` describe the scene without its people."""

    depth: Array
    """`FAR` on the sky."""
    normal_cam: Array
    ground: Array
    person_depth: Array
    """`FAR` where nobody is seen."""


class Caster:
    def __init__(self, triangles: Array) -> None:
        self.embree = EmbreeScene()
        TriangleMesh(self.embree, triangles)

    def __call__(self, origins: Array, directions: Array) -> tuple[Array, Array, Array]:
        """The face that each ray meets (-1 for none), how many directions away, and the barycentric weights there."""
        origins, directions = (np.ascontiguousarray(x, np.float32) for x in np.broadcast_arrays(origins, directions))
        hit = self.embree.run(origins, directions, output=1)
        face = hit["primID"]
        u, v = (np.where(face < 0, 0, hit[key]) for key in "uv")
        return face, np.where(face < 0, FAR, hit["tfar"]), np.stack([1 - u - v, u, v], 1)


class Renderer:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.textures = scene, scene.stage.textures
        pieces = sorted(scene.stage.pieces, key=lambda piece: piece[3].label == PERSON)
        *geometry, materials = zip(*pieces)
        corners, self.normals, self.uv = (np.concatenate(part, dtype=np.float32) for part in geometry)
        counts = [len(part) for part in geometry[0]]

        def by_face(field: str, dtype: type = np.float32) -> Array:
            return np.repeat(np.array([getattr(material, field) for material in materials], dtype), counts, 0)

        self.texture, self.label = by_face("texture", int), by_face("label", int)
        self.colour, self.contrast, self.metres = by_face("colour").clip(0, 1), by_face("contrast"), by_face("metres")
        self.gloss, self.glow = by_face("gloss"), by_face("glow")
        self.cast, self.cast_without_people = Caster(corners), Caster(corners[self.label != PERSON])

    def _facing_normals(self, face: Array, weights: Array, directions: Array) -> Array:
        normals = unit(np.einsum("nk,nkc->nc", weights, self.normals.take(face, 0)))
        return normals * -np.sign(_dot(normals, directions))[:, None]

    def truth(self, K: Array, T_world_cam: Array, width: int, height: int) -> Truth:
        directions = _directions(K, T_world_cam, width, height)
        face, depth, weights = self.cast_without_people(T_world_cam[:3, 3], directions)
        front, front_depth, _ = self.cast(T_world_cam[:3, 3], directions)
        return Truth(
            depth.reshape(height, width),
            (self._facing_normals(face, weights, directions) @ T_world_cam[:3, :3]).reshape(height, width, 3),
            ((face >= 0) & (self.label[face] == GROUND)).reshape(height, width),
            np.where(self.label[front] == PERSON, front_depth, FAR).reshape(height, width),
        )

    def picture(self, K: Array, T_world_cam: Array, width: int, height: int, rng: np.random.Generator) -> Array:
        """(height, width, 3) uint8, under lighting drawn from `rng`."""
        w, h = round(width * SUPERSAMPLE), round(height * SUPERSAMPLE)
        eye, directions = T_world_cam[:3, 3].astype(np.float32), _directions(K, T_world_cam, w, h)
        face, depth, weights = self.cast(eye, directions)
        normals = self._facing_normals(face, weights, directions)
        pixel_metres = depth / (K[0, 0] * w / 2 / K[0, 2]) / np.sqrt(abs(_dot(normals, directions)) + 0.01)
        albedo = self._albedo(face, weights, pixel_metres)

        # Light varies slowly, so it is traced for a quarter of the pixels.
        few = np.arange(w * h).reshape(h, w)[::2, ::2]
        at = few.ravel()
        points = eye + directions[at] * depth[at, None] * 0.999 + 0.003 * normals[at]
        slot = at // w // 2 % TILE * TILE + at % w // 2 % TILE
        lights = self._light(points, normals[at], unit(directions[at]), self.gloss[face[at]], slot, rng)
        diffuse, mirrored = (
            cv2.resize(cv2.blur(x.reshape(*few.shape, 3).astype(np.float32), (TILE, TILE)), (w, h)).reshape(-1, 3)
            for x in lights
        )
        radiance = albedo * albedo * (diffuse + self.glow[face, None]) + mirrored
        radiance /= np.percentile(radiance[::17, 1], 75) * rng.uniform(1.2, 3.5) + 1e-4
        if self.scene.room is None:
            haze = 1 - np.exp(-depth / rng.uniform(200, 2000))[:, None]
            radiance += haze * (_sky(directions, w, h, rng) - radiance)
        return _develop(cv2.resize(radiance.reshape(h, w, 3), (width, height), interpolation=cv2.INTER_AREA), rng)

    def _albedo(self, face: Array, weights: Array, pixel_metres: Array) -> Array:
        u, v = ((np.einsum("nk,nkc->nc", weights, self.uv.take(face, 0)) % 1 * SIDE).astype(int) % SIDE).T
        level = np.searchsorted(1.3 * np.array(BLURS[1:]), pixel_metres * SIDE / self.metres[face])
        texture = self.texture[face]
        texels = self.textures.texels.reshape(-1, 3).take(((texture * len(BLURS) + level) * SIDE + v) * SIDE + u, 0)
        detail = texels / np.float32(255) - self.textures.means.take(texture, 0)
        return (self.colour.take(face, 0) + self.contrast[face, None] * detail).clip(0.02, 1)

    def _light(
        self, points: Array, normals: Array, view: Array, gloss: Array, slot: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Diffuse light from one lamp or the sun, with shadow and one bounce; and what glossy surfaces mirror."""
        room = self.scene.room
        if room is None:
            lamp, softness = unit(np.array([rng.normal(), rng.uniform(0.4, 1.5), rng.normal()])) * 500, 4.0
        else:
            lamp, softness = room * rng.uniform([-0.35, 0.65, -0.35], [0.35, 0.85, 0.35]), rng.uniform(0.03, 0.3)
        to_lamp = lamp + softness * rng.uniform(-1.7, 1.7, (TILE**2, 3))[slot] - points
        distance = np.linalg.norm(to_lamp, axis=1)
        direct = _dot(normals, to_lamp).clip(0) / distance * (self.cast(points, to_lamp)[1] > 1)
        direct *= rng.uniform(0, 2.5) * (1 if room is None else 1.5 / (1 + (distance / room.max() * 2) ** 2))

        ambient = np.zeros_like(points)
        spread = unit(rng.normal(size=(TILE**2, 3)))[slot]
        for sign in (-0.99, 0.99):
            face, far, _ = self.cast(points, unit(normals + sign * spread))
            enclosed = np.exp(-far / (3 if room is None else 0.7))[:, None]
            ambient += (1 - enclosed * (1 - 0.35 * self.colour[face])) / 2
        ambient *= 0.75 + 0.3 * normals @ unit(rng.normal([0, 1, 0], 0.7))[:, None]

        shiny, mirrored = np.flatnonzero(gloss), np.zeros_like(points)
        cosine = -_dot(view[shiny], normals[shiny])[:, None]
        bounced = unit(view[shiny] + 2 * cosine * normals[shiny] + rng.uniform(0.01, 0.1) * spread[shiny])
        face = self.cast(points[shiny], bounced)[0]
        seen = np.where(face[:, None] < 0, 1, self.colour[face] ** 2 * (1 + 2 * self.glow[face, None]))
        highlight = _dot(bounced, unit(to_lamp[shiny])).clip(0) ** 40 * direct[shiny] * 3
        mirrored[shiny] = gloss[shiny, None] * (0.12 + (1 - cosine) ** 3) * (seen + highlight[:, None])
        return ambient + direct[:, None] * [1, 0.95, 0.85], mirrored


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("nc,nc->n", a, b)


def _directions(K: Array, T_world_cam: Array, width: int, height: int) -> Array:
    directions_cam = map_rays(K, width, height).reshape(-1, 3)
    return (directions_cam @ T_world_cam[:3, :3].T).astype(np.float32)


def _sky(directions: Array, width: int, height: int, rng: np.random.Generator) -> Array:
    noise = sum(
        cv2.resize(rng.normal(size=(2 * n, n)), (width, height), interpolation=cv2.INTER_CUBIC) / n for n in (2, 5, 14)
    )
    cloud = (np.ravel(noise) * rng.uniform(0, 1.5) + rng.uniform(-0.4, 1) + 0.4 - directions[:, 1]).clip(0, 1)[:, None]
    return rng.uniform(0.6, 1.3) * (cloud + (1 - cloud) * np.array([0.15, 0.35, 0.85]))


def _develop(radiance: Array, rng: np.random.Generator) -> Array:
    """What a camera does to light: white balance, gamma, blur, noise and compression."""
    image = (radiance * rng.lognormal(0, 0.06, 3).astype(np.float32)).clip(0, 1) ** np.float32(rng.uniform(0.42, 0.65))
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.2, 1.2), sigmaY=rng.uniform(0.2, 1.2))
    image = (255 * image + rng.uniform(0, 3) * rng.standard_normal(image.shape, np.float32)).clip(0, 255)
    jpeg = cv2.imencode(".jpg", image.astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(65, 98))])[1]
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
