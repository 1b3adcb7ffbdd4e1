"""Dressed bodies."""

import numpy as np
import trimesh
from jaxtyping import Float, Int

from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.postures import default_postures
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.geometry import unit
from unicon3r_cli.core.shapes import Vector
from unicon3r_cli.data.sets.furniture import Chairs
from unicon3r_cli.data.sets.stage import PERSON, Stage, box_uv
from unicon3r_cli.data.sets.stairs import Flight

SKIN, HAIR, TOP, LEGS, SHOES = range(5)


class Outfit:
    """Skin, hair and clothes, as colours and thicknesses on the default body."""

    def __init__(self, s: Stage) -> None:
        u = s.rng.uniform
        self.body = default_body()
        x = abs(self.body.template[:, 0])
        y = self.body.template[:, 1]
        z = self.body.template[:, 2]
        neck = 1.44
        waist = u(0.85, 1.02)
        hair = y > 1.64 + np.minimum(z - 0.12, 0) * u(0.6, 2)
        top = (y > waist) & (y < neck) & (x < s.pick(0, 0.17, *[0.32, 0.65] * 5))
        legs = (y <= waist) & (y > s.pick(0.08, 0.08, 0.6))
        self.garment = np.select([hair & (x < 0.2), top, legs, y < 0.09], [HAIR, TOP, LEGS, SHOES], SKIN)
        padding = np.array([0, u(0.005, 0.025), u(0.005, 0.035), u(0.005, 0.03), 0.004])[self.garment]
        folds = np.sin(self.body.template @ s.rng.normal(0, 35, (3, 4))).mean(1)
        self.padding = padding * (1 + 0.6 * folds) * (y > 0.02)
        skin = np.array([1, 0.76, 0.64]) * u(0.35, 0.95)
        looks = [("plain", skin), ("plain", skin * u(0.1, 0.6)), (s.pick("plain", "plain", "cloth", "print"), None)]
        looks += [(s.pick("plain", "cloth"), None), ("plain", None)]
        self.materials = [s.material(kind, 0.4, tint, PERSON) for kind, tint in looks]

    def wear(self, s: Stage, vertices: Float[np.ndarray, "vertices 3"]) -> None:
        """Add the posed body to the stage."""
        normals = _vertex_normals(vertices, self.body.faces)
        dressed = vertices + normals * self.padding[:, None]
        for garment, material in enumerate(self.materials):
            faces = self.body.faces[self.garment[self.body.faces[:, 0]] == garment]
            rest = self.body.template[faces]  # so that a pattern moves with the cloth
            uv = box_uv(rest, trimesh.triangles.cross(rest)[:, None], material)
            s.triangles(dressed[faces], normals[faces], material, uv)


def _vertex_normals(
    vertices: Float[np.ndarray, "vertices 3"], faces: Int[np.ndarray, "faces 3"]
) -> Float[np.ndarray, "vertices 3"]:
    areas = trimesh.triangles.cross(vertices[faces]).repeat(3, 0)
    return unit(np.stack([np.bincount(faces.ravel(), area, len(vertices)) for area in areas.T], 1))


def person(s: Stage) -> None:
    """Somebody standing on the origin, or sitting on a chair there."""
    rng = s.rng
    pose = np.zeros((55, 3))
    pose[1:22] = default_postures().sample(rng).reshape(21, 3)
    if seated := rng.random() < 0.22:
        pose[[JOINT["left_hip"], JOINT["right_hip"]]] = rng.normal([-1.45, 0, 0], 0.1, (2, 3))
        pose[[JOINT["left_knee"], JOINT["right_knee"]]] = rng.normal([1.5, 0, 0], 0.1, (2, 3))
    else:
        pose[0] = rng.normal(0, 0.08, 3) - pose[1:3].mean(0) / 3
    vertices = default_body().vertices(pose, np.zeros(3), rng.normal(size=10))
    Outfit(s).wear(s, vertices - [0, vertices[:, 1].min(), 0])
    if seated:
        Chairs(s)(s)
    s.subject(0.8, 3.0)


def person_on_stairs(s: Stage) -> None:
    flight = Flight.random(s.rng, 9)
    flight.build(s)
    z = s.rng.uniform(-1.2, 0.8 * flight.steps * flight.run)
    with s.at(0, float(flight.height(z)), z, s.rng.uniform(0, 6.3)):
        person(s)


def person_on_platform(s: Stage) -> None:
    size = s.rng.uniform([0.5, 0.1, 0.5], [3, 0.8, 3])
    s.solid("box", size, s.material(s.pick("plain", "floor", "any")))
    _stand_on(s, size)


def person_on_roof(s: Stage) -> None:
    size = s.rng.uniform([0.6, 0.8, 1.5], [4, 3, 7])
    s.solid("box", size, s.material(s.pick("wall", "grid", "plain"), 2.5))
    s.solid("box", (size[0] + 0.2, 0.1, size[2] + 0.2), s.material("plain"), (0, size[1] - 0.09, 0))
    _stand_on(s, size)


def _stand_on(s: Stage, size: Vector) -> None:
    x, _, z = s.rng.uniform(-0.4, 0.4, 3) * size
    with s.at(x, size[1], z, s.rng.uniform(0, 6.3)):
        person(s)
