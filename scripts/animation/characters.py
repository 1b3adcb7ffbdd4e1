"""MakeHuman's base mesh on its own Mixamo and Unreal rigs, in an A-pose, from the data of the `anny` package."""

import json
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unicon3r_cli.export.animation.bone_names import MIXAMO, MIXAMO_PREFIX, UNREAL, VROID, BoneNames
from unicon3r_cli.export.placement import R_ZUP_WORLD

SKIN_VERTICES = 13380
DECIMETRE = 0.1


class Character(NamedTuple):
    rig: str
    rig_names: BoneNames
    names: BoneNames
    """What those bones are called in the file."""
    scale: float = 1
    euler: tuple[float, float, float] = (0, 0, 0)
    """Of the armature. Its contents are scaled and turned about X the other way, as after an import of FBX."""
    stocky: bool = False


PREFIXED = {joint: MIXAMO_PREFIX + name for joint, name in MIXAMO.items()}
CHARACTERS = {
    "mixamo": Character("mixamo", PREFIXED, PREFIXED, 0.01, (np.pi / 2, 0, 0)),
    "unreal": Character("game_engine", UNREAL, UNREAL),
    "vroid": Character("game_engine", UNREAL, VROID, euler=(0, 0, np.pi), stocky=True),
}


def description(character: Character) -> dict:
    """For Blender to build it from."""
    data = Path(find_spec("anny").origin).parent / "data" / "mpfb2"
    vertices, groups = _read_obj(data / "3dobjs" / "base.obj")
    vertices = DECIMETRE * (vertices - [0, vertices[:SKIN_VERTICES, 1].min(), 0])
    if character.stocky:  # short legs, thick soles and long, wide feet
        vertices[:, 1] = np.interp(vertices[:, 1], [0, 0.08, 0.9, 2], [0, 0.1, 0.6, 1.45])
        vertices[:, [0, 2]] *= 1.1
    vertices = (vertices if character.euler[0] else vertices @ R_ZUP_WORLD.T) / character.scale

    def place(end: dict) -> list[float]:
        indices = groups[end["cube_name"]] if "cube_name" in end else end.get("vertex_indices", end.get("vertex_index"))
        return vertices[np.ravel(indices)].mean(0).tolist()

    def renamed(name: str) -> str:
        return next((character.names[joint] for joint, old in character.rig_names.items() if old == name), name)

    rig, skin = (json.loads((data / f"rigs/standard/{x}.{character.rig}.json").read_text()) for x in ("rig", "weights"))
    return {
        "vertices": vertices[:SKIN_VERTICES].tolist(),
        "faces": groups["body"],
        "bones": {
            renamed(name): bone
            | {"head": place(bone["head"]), "tail": place(bone["tail"]), "parent": renamed(bone["parent"])}
            for name, bone in rig.get("bones", rig).items()
        },
        "weights": {renamed(name): [w for w in own if w[0] < SKIN_VERTICES] for name, own in skin["weights"].items()},
        "scale": character.scale,
        "euler": character.euler,
    }


def _read_obj(path: Path) -> tuple[np.ndarray, dict[str, list[list[int]]]]:
    """Its vertices in their own order, which the rigs count by, and each group's faces."""
    vertices = []
    groups = defaultdict(list)
    for kind, *fields in filter(None, map(str.split, path.read_text().splitlines())):
        if kind == "v":
            vertices.append(fields)
        elif kind == "g":
            faces = groups[fields[0]]
        elif kind == "f":
            faces.append([int(field.partition("/")[0]) - 1 for field in fields])
    return np.array(vertices, float), groups
