"""Just enough of glTF 2.0 to build one binary file with skins and one animation."""

import json
import struct
from collections import defaultdict
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Integer, Num

from unicon3r_cli.export.colors import Color

VERTICES = 34962
INDICES = 34963
LINE_STRIP = 3
TRIANGLES = 4
COMPONENT_TYPES = {"uint8": 5121, "uint16": 5123, "uint32": 5125, "float32": 5126}
TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
UNLIT = "KHR_materials_unlit"
POINTER = "KHR_animation_pointer"
ROUGHNESS = 0.7
ADDED_TO = ("accessors", "bufferViews", "cameras", "materials", "meshes", "nodes", "skins")
REPLACED = ("animations", "scene", "scenes")
"""Of the lists in a file that we go on from."""
HEADER_BYTES = 28
"""The file's header, and those of its two chunks."""


def linear(srgb: Num[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """glTF's colours are linear, in [0, 1]."""
    x = srgb / 255
    return np.where(x < 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)


class Gltf:
    def __init__(self, base: dict[str, Any] | None = None, binary: bytes = b"") -> None:
        """It may go on from another file's JSON and buffer, whose indices stay valid. Its animations are dropped."""
        self.base = {key: value for key, value in deepcopy(base or {}).items() if key not in REPLACED}
        self.lists: dict[str, list[dict[str, Any]]] = defaultdict(list, {k: self.base.pop(k, []) for k in ADDED_TO})
        self.extensions: set[str] = set(self.base.pop("extensionsUsed", ()))
        self.binary = bytearray(binary)
        self.animation: dict[str, list[dict[str, Any]]] = {"samplers": [], "channels": []}
        self.roots: list[int] = []

    def add(self, kind: str, **fields: Any) -> int:
        self.lists[kind].append(fields)
        return len(self.lists[kind]) - 1

    def node(self, name: str, parent: int | None = None, **fields: Any) -> int:
        index = self.add("nodes", name=name, **fields)
        if parent is None:
            self.roots.append(index)
        else:
            self.lists["nodes"][parent].setdefault("children", []).append(index)
        return index

    def accessor(self, array: Num[np.ndarray, "count ..."], target: int | None = None, **fields: Any) -> int:
        array = array.reshape(len(array), -1).astype(np.float32 if array.dtype.kind == "f" else array.dtype)
        self.binary += bytes(-len(self.binary) % 4)
        place = {"byteOffset": len(self.binary), "byteLength": array.nbytes} | ({"target": target} if target else {})
        self.binary += array.tobytes()
        if array.dtype.kind == "f" and array.shape[1] in (1, 3):  # positions and times must state their bounds
            fields |= {"min": [float(x.min()) for x in array.T], "max": [float(x.max()) for x in array.T]}
        return self.add(
            "accessors",
            bufferView=self.add("bufferViews", buffer=0, **place),
            componentType=COMPONENT_TYPES[array.dtype.name],
            count=len(array),
            type=TYPES[array.shape[1]],
            **fields,
        )

    def material(self, name: str, srgb: Color, lit: bool) -> int:
        surface = {
            "baseColorFactor": [*linear(srgb).clip(0, 1).tolist(), 1],
            "metallicFactor": 0,
            "roughnessFactor": ROUGHNESS,
        }
        unlit = {} if lit else {"extensions": {UNLIT: {}}, "doubleSided": True}
        self.extensions |= set() if lit else {UNLIT}
        return self.add("materials", name=name, pbrMetallicRoughness=surface, **unlit)

    def mesh(
        self,
        name: str,
        material: int,
        faces: Integer[np.ndarray, "faces 3"] | None = None,
        mode: int = TRIANGLES,
        **attributes: Num[np.ndarray, "vertices _"],
    ) -> int:
        accessors = {
            key: self.accessor(array, VERTICES, **({"normalized": True} if key == "COLOR_0" else {}))
            for key, array in attributes.items()
        }
        indices = {} if faces is None else {"indices": self.accessor(faces.ravel().astype(np.uint32), INDICES)}
        return self.add(
            "meshes", name=name, primitives=[{"attributes": accessors, "material": material, "mode": mode} | indices]
        )

    def animate(
        self, node: int, path: str, times: int, values: Float[np.ndarray, "keys _"], interpolation: str = "LINEAR"
    ) -> None:
        """Key a node's translation, rotation (xyzw) or scale at the times of an accessor."""
        if path == "rotation":  # q and -q are one rotation, but some readers interpolate the long way between them
            flips = np.r_[1, np.where((values[1:] * values[:-1]).sum(1) < 0, -1, 1)]
            values = values * np.cumprod(flips)[:, None]
        self._channel({"node": node, "path": path}, times, values, interpolation)

    def animate_property(self, pointer: str, times: int, values: Float[np.ndarray, " keys"]) -> None:
        """Key anything else, by its JSON pointer. Readers without this extension leave it as it is."""
        self.extensions.add(POINTER)
        self._channel({"path": "pointer", "extensions": {POINTER: {"pointer": pointer}}}, times, values, "LINEAR")

    def _channel(
        self, target: dict[str, Any], times: int, values: Float[np.ndarray, "keys ..."], interpolation: str
    ) -> None:
        self.animation["channels"].append({"sampler": len(self.animation["samplers"]), "target": target})
        sampler = {"input": times, "output": self.accessor(values), "interpolation": interpolation}
        self.animation["samplers"].append(sampler)

    def write(self, path: Path) -> None:
        credit = {key: value for key, value in self.base.get("asset", {}).items() if key in ("copyright", "extras")}
        document = {
            "asset": {"version": "2.0", "generator": "unicon3r"} | credit,
            "scene": 0,
            "scenes": [{"nodes": self.roots}],
            "animations": [{"name": "motion"} | self.animation],
            "buffers": [{"byteLength": len(self.binary)}, *self.base.get("buffers", [])[1:]],
        }
        document |= {key: value for key, value in (self.base | self.lists).items() if value and key not in document}
        if self.extensions:
            document["extensionsUsed"] = sorted(self.extensions)
        text = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
        text += b" " * (-len(text) % 4)
        self.binary += bytes(-len(self.binary) % 4)
        with path.open("wb") as file:
            file.write(struct.pack("<4sII", b"glTF", 2, HEADER_BYTES + len(text) + len(self.binary)))
            for kind, chunk in ((b"JSON", text), (b"BIN\0", self.binary)):
                file.write(struct.pack("<I4s", len(chunk), kind))
                file.write(chunk)
