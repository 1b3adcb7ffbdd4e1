"""The wardrobe file: a detailed body, and skins, clothes and hair that follow its shape."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import cv2
import numpy as np
from jaxtyping import Bool, Float, Float32, Int32

from unicon3r_cli.body.model import default_body, forward_kinematics
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT_NAMES, PARENTS
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import Array
from unicon3r_cli.data.crops.raster import skinned

JOINTS = len(JOINT_NAMES)
TEXTURE_SIDE = 384
BONE_SIGMA = 0.003
"""Metres of error in a bone that are worth one unit of shape."""


@dataclass(frozen=True)
class Item:
    """The skin, or something worn."""

    mean: Float32[np.ndarray, "vertices 3"]
    """In the A-pose."""
    directions: Float32[np.ndarray, "directions coordinates"]
    t_pose: Float32[np.ndarray, "vertices 3"]
    joints: Int32[np.ndarray, "vertices 4"]
    weights: Float32[np.ndarray, "vertices 4"]
    faces: Int32[np.ndarray, "faces 3"]
    uv: Float32[np.ndarray, "faces 3 2"]
    texture: int
    hides: Bool[np.ndarray, " skin_vertices"]

    def shaped(self, shape: Float32[np.ndarray, " directions"]) -> Float32[np.ndarray, "vertices 3"]:
        return self.mean + (shape @ self.directions).reshape(-1, 3)


class Wardrobe:
    def __init__(self, path: Path) -> None:
        try:
            with np.load(path) as stored:
                self._read(dict(stored))
        except (KeyError, ValueError, TypeError, EOFError, BadZipFile) as error:
            raise Unicon3rError(f"{path} is damaged, or not a wardrobe: {error}") from error

    def _read(self, stored: dict[str, Array]) -> None:
        self.shapes = stored["shapes"]
        self.body_vertices = stored["project_vertex"]
        """The skin's nearest vertex to each of the default body's."""
        self.R_tpose_rest = stored["R_tpose_rest"]
        self.mean_joints = stored["mean"][-JOINTS:]
        self.joint_directions = stored["directions"][:, -JOINTS:].astype(np.float32)
        self.body_shapes = self._matched(stored["project_shapes"])
        """The same people in the default body's shape directions, from the second on."""
        count = len(stored["t_pose"])
        textures = [cv2.cvtColor(skin, cv2.COLOR_RGB2RGBA) for skin in stored["skins"]]
        self.skins = range(len(textures))
        T_tpose_rest = self.posed(np.zeros(len(self.joint_directions)), np.tile(np.eye(3), (JOINTS, 1, 1)))[0]
        directions = stored["directions"].astype(np.float32).swapaxes(0, 1)

        def item(prefix: str, anchors: Array, blend: Array, offsets: Array | float, hides: Array) -> Item:
            def tied(values: Array) -> Array:
                return np.einsum("vk,vk...->v...", blend, values[anchors]).astype(np.float32)

            mean = tied(stored["mean"]) + offsets
            weights = tied(stored["weights"])
            joints = np.argsort(-weights, 1)[:, :4].astype(np.int32)
            weights = np.take_along_axis(weights, joints, 1).clip(1e-6)
            weights /= weights.sum(1, keepdims=True)
            return Item(
                mean=mean,
                directions=tied(directions).swapaxes(0, 1).reshape(directions.shape[1], -1),
                t_pose=skinned(mean, joints, weights, T_tpose_rest),
                joints=joints,
                weights=weights,
                faces=stored[f"{prefix}faces"].astype(np.int32),
                uv=stored[f"{prefix}uv"].astype(np.float32),
                texture=len(textures),
                hides=hides[:count],
            )

        self.skin = item("", np.arange(count)[:, None], np.ones((count, 1)), 0.0, np.zeros(count, bool))
        self.garments: dict[str, list[Item]] = defaultdict(list)
        for prefix in sorted(key.removesuffix("faces") for key in stored if key.endswith("/faces")):
            ties = (stored[prefix + key] for key in ("anchors", "blend", "offsets", "hides"))
            self.garments[prefix.partition("/")[0]].append(item(prefix, *ties))
            textures.append(stored[f"{prefix}texture"])
        self.atlas = np.concatenate([cv2.resize(texture, (TEXTURE_SIDE, TEXTURE_SIDE)) for texture in textures])

    def _matched(self, shapes: Float[np.ndarray, "people 9"]) -> Float[np.ndarray, "people 9"]:
        """Shapes near these, whose bones are as long as those that get drawn."""
        body = default_body()
        unturned = np.tile(np.eye(3), (JOINTS, 1, 1))
        drawn = np.array([self.posed(shape, unturned)[1] for shape in self.shapes])
        misses = drawn - body.rest_joints(np.pad(shapes, [(0, 0), (1, 0)]))
        children = np.arange(1, BODY_JOINTS)
        bone_misses = (misses[:, children] - misses[:, PARENTS[children]]).reshape(len(shapes), -1)
        directions = body.joint_directions[..., 1:]
        J = (directions[children] - directions[PARENTS[children]]).reshape(-1, shapes.shape[1])
        return shapes + np.linalg.solve(J.T @ J + BONE_SIGMA**2 * np.eye(J.shape[1]), J.T @ bone_misses.T).T

    def posed(
        self, shape: Float[np.ndarray, " directions"], R_world_joint: Float[np.ndarray, "55 3 3"]
    ) -> tuple[Float32[np.ndarray, "55 3 4"], Float[np.ndarray, "55 3"]]:
        """Transforms from the A-pose and the joints' places, for rotations from the T-pose."""
        rest = self.mean_joints + np.tensordot(shape, self.joint_directions, 1)
        R = R_world_joint @ self.R_tpose_rest
        joints = forward_kinematics(rest, np.r_[R[:1], R[PARENTS[1:]].mT @ R[1:]])[1]
        return np.dstack([R, joints[..., None] - R @ rest[..., None]]).astype(np.float32), joints
