"""Read the user's GLB: its JSON, its nodes' tree, and the pose that its skins were bound in."""

import json
import struct
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import nearest_rotation, rigid, transform
from unicon3r_cli.core.shapes import Points, Transform
from unicon3r_cli.export.gltf import ADDED_TO

FILE_HEADER = struct.Struct("<4sII")
CHUNK_HEADER = struct.Struct("<I4s")
FLOAT = 5126
LARGEST_INTEGER = {5120: 127, 5121: 255, 5122: 32767, 5123: 65535}
"""By component type. It stands for 1 in a normalised accessor."""
SAME_OFFSET = 0.02
"""The share by which a bone's offset from its parent may differ between the file's pose and a skin's."""

NodeTransforms = Float[np.ndarray, "nodes 4 4"]


@dataclass(frozen=True, eq=False)
class Document:
    json: dict[str, Any]
    binary: bytes

    @property
    def nodes(self) -> list[dict[str, Any]]:
        return self.json.get("nodes", [])

    @property
    def skins(self) -> list[dict[str, Any]]:
        return self.json.get("skins", [])

    @property
    def roots(self) -> list[int]:
        """Of the scene that the file shows."""
        if scenes := self.json.get("scenes"):
            return scenes[self.json.get("scene", 0)].get("nodes", [])
        children = {child for node in self.nodes for child in node.get("children", ())}
        return [node for node in range(len(self.nodes)) if node not in children]

    @cached_property
    def parents(self) -> dict[int, int | None]:
        """Of that scene's nodes, each after its own parent."""
        parents: dict[int, int | None] = {}
        waiting: list[tuple[int, int | None]] = [(root, None) for root in self.roots]
        for node, parent in waiting:
            if node in parents or node < 0:
                raise ValueError("the nodes are not a tree")
            parents[node] = parent
            waiting += [(child, node) for child in self.nodes[node].get("children", ())]
        return parents

    def lineage(self, node: int | None) -> list[int]:
        """The node, its parent, and so on."""
        nodes = []
        while node is not None:
            nodes.append(node)
            node = self.parents[node]
        return nodes

    @cached_property
    def inverse_binds(self) -> list[dict[int, Transform]]:
        """Each skin's, by joint. A skin has none here if they are compressed."""
        return [dict(zip(skin["joints"], self._matrices(skin.get("inverseBindMatrices")))) for skin in self.skins]

    def _matrices(self, index: int | None) -> NodeTransforms:
        accessor = {} if index is None else self.json["accessors"][index]
        view = self.json["bufferViews"][accessor["bufferView"]] if "bufferView" in accessor else {}
        if view.get("buffer") != 0 or "extensions" in view or accessor["componentType"] != FLOAT:
            return np.zeros((0, 4, 4))
        start = view.get("byteOffset", 0) + accessor.get("byteOffset", 0)
        return np.frombuffer(self.binary, "<f4", 16 * accessor["count"], start).reshape(-1, 4, 4).mT.astype(float)

    @cached_property
    def T_parent_node(self) -> NodeTransforms:
        """In the pose of binding, since a file may be saved in the middle of some motion."""
        T = np.array([_local_transform(node) for node in self.nodes])
        if not np.isfinite(T).all():
            raise ValueError("a node has no place")
        for binds in sorted(self.inverse_binds, key=len):
            for node in binds.keys() & self.parents.keys():
                if (parent := self.parents[node]) is None or parent not in binds:
                    continue
                bound = binds[parent] @ np.linalg.pinv(binds[node])
                offset = T[node, :3, 3]
                # Some programs write any matrix for a bone that moves no vertex.
                if np.linalg.norm(bound[:3, 3] - offset) <= SAME_OFFSET * np.linalg.norm(offset):
                    T[node, :3, :3] = nearest_rotation(bound[:3, :3]) @ rotation_of(T[node]).T @ T[node, :3, :3]
        return T

    @cached_property
    def T_file_node(self) -> NodeTransforms:
        T = self.T_parent_node.copy()
        for node, parent in self.parents.items():
            if parent is not None:
                T[node] = T[parent] @ T[node]
        return T

    def mesh_space(self, bone: int) -> Transform | None:
        """`T_file_mesh`, for the meshes that this bone moves."""
        return next((self.T_file_node[bone] @ binds[bone] for binds in self.inverse_binds if bone in binds), None)

    def corners(self, bone: int) -> Points:
        """Of the boxes around the meshes that this bone may move. Their vertices may be compressed."""
        corners = [np.zeros((0, 3))]
        for node in (self.nodes[index] for index in self.parents):
            if "skin" not in node or bone not in (binds := self.inverse_binds[node["skin"]]):
                continue
            for primitive in self.json["meshes"][node["mesh"]]["primitives"]:
                accessor = self.json["accessors"][primitive["attributes"]["POSITION"]]
                box = np.array(list(product(*zip(accessor["min"], accessor["max"]))), float)
                box /= LARGEST_INTEGER[accessor["componentType"]] if accessor.get("normalized") else 1
                corners.append(transform(self.T_file_node[bone] @ binds[bone], box))
        return np.concatenate(corners)


def rotation_of(T: Float[np.ndarray, "*batch 4 4"]) -> Float[np.ndarray, "*batch 3 3"]:
    return nearest_rotation(T[..., :3, :3])


def _local_transform(node: dict[str, Any]) -> Transform:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    rotation = Rotation.from_quat(node.get("rotation", [0, 0, 0, 1])).as_matrix()
    return rigid(rotation * node.get("scale", 1), np.array(node.get("translation", [0, 0, 0])))


def read_document(path: Path) -> Document:
    with path.open("rb") as file:
        header = file.read(FILE_HEADER.size)
        if not header.startswith(b"glTF\2\0\0\0"):
            raise Unicon3rError(f"{path} is not a GLB or VRM file: export the character as glTF Binary (.glb)")
        data = file.read()
    if FILE_HEADER.size + len(data) < FILE_HEADER.unpack(header)[2]:
        raise Unicon3rError(f"{path} is cut short")
    end = CHUNK_HEADER.size + CHUNK_HEADER.unpack_from(data)[0]
    content = json.loads(data[CHUNK_HEADER.size : end])
    json.dumps(content, allow_nan=False)  # or it would fail only when it is written out again
    length, kind = CHUNK_HEADER.unpack_from(data, end) if len(data) > end else (0, b"")
    binary = data[end + CHUNK_HEADER.size :][:length] if kind == b"BIN\0" else b""
    outside = any("uri" in buffer for buffer in content.get("buffers", ()))
    if outside or any(not image.get("uri", "data:").startswith("data:") for image in content.get("images", ())):
        raise Unicon3rError(f"{path} refers to other files: export it with its textures and buffers packed in")
    parts = [(content.get(key, []), list) for key in (*ADDED_TO, "buffers", "extensionsUsed")]
    parts += [(content["asset"], dict), *((name, str) for name in content.get("extensionsUsed", ()))]
    if not all(isinstance(part, kind) for part, kind in parts):
        raise ValueError("it cannot be added to")
    return Document(content, binary)
