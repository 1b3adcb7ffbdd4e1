"""Find our joints among a character's bones, and how each bone lies when the character stands in our T-pose."""

import re
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path

import numpy as np

from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import JOINT, JOINT_NAMES, PARENTS, SIDES
from unicon3r_cli.core.errors import Unicon3rError, enough_memory
from unicon3r_cli.core.geometry import rotation_between, to_matrix, unit
from unicon3r_cli.core.shapes import RotationMatrix, Vector
from unicon3r_cli.export.animation.bone_names import LAFAN1, MIXAMO, UNREAL, VRM_0, VRM_1, VROID, BoneNames
from unicon3r_cli.export.animation.document import Document, read_document, rotation_of
from unicon3r_cli.export.animation.legs import ANKLES, BALLS, HIPS, KNEES, Rest, leg_lengths

KNOWN = (
    ("Mixamo", MIXAMO),
    ("Unreal", UNREAL),
    ("VRM", VRM_1),
    ("VRM", VRM_0),
    ("VRoid", VROID),
    ("LAFAN1", LAFAN1),
)
CHAINS = (
    ("pelvis", "head"),
    *(("pelvis", f"{side}_hip", f"{side}_knee", f"{side}_ankle") for side in SIDES),
    *(("pelvis", f"{side}_shoulder", f"{side}_elbow", f"{side}_wrist") for side in SIDES),
)
"""The joints that a character must have. Each hangs from the one before, if only by way of others."""
NEEDED = tuple(dict.fromkeys(joint for chain in CHAINS for joint in chain))
SPINE = [JOINT[f"spine{number}"] for number in (1, 2, 3)]
AIMS = {
    JOINT[f"{side}_{start}"]: JOINT[f"{side}_{end}"]
    for side in SIDES
    for start, end in (
        ("hip", "knee"),
        ("knee", "ankle"),
        ("shoulder", "elbow"),
        ("elbow", "wrist"),
        ("wrist", "middle1"),
    )
}
"""The bones that an A-pose holds differently from a T-pose, and what each points at."""
LISTED_BONES = 4
UNEVEN_SCALE = 0.01
SHORTEST_BONE = 0.01
HIGHEST_ANKLE = 0.5
"""Both in leg lengths. A mesh that reaches further under the ankles does so with something other than a sole."""

Bones = dict[int, int]
"""The joint of ours that each node follows."""


@dataclass(frozen=True, eq=False)
class Rig:
    document: Document
    pelvis: int
    """Its node."""
    bones: Bones
    R_joint_node: dict[int, RotationMatrix]
    """By node: the bone's own axes, in those of the joint that it follows."""
    rest: Rest
    """In the file's units, with the soles at y = 0. Only the pelvis and the legs are the character's."""


class _Unfit(Exception):
    """Says why a sound file cannot be animated."""


def read_rig(path: Path) -> Rig:
    with enough_memory(f"reading {path}"):
        try:
            with np.errstate(all="raise", under="ignore"):
                return _rig(read_document(path))
        except OSError as error:
            raise Unicon3rError(f"cannot read {path}: {error.strerror}") from error
        except _Unfit as error:
            raise Unicon3rError(f"cannot animate {path}: {error}") from None
        except Unicon3rError:
            raise
        except Exception as error:  # any field of the JSON may be missing, or of any type
            raise Unicon3rError(f"{path} is damaged, or not a GLB file") from error


def _rig(document: Document) -> Rig:
    nodes = _named_nodes(document)
    _check_tree(document, nodes)
    R_body_file = _body_axes(document, nodes)
    places = {joint: R_body_file @ document.T_file_node[node, :3, 3] for joint, node in nodes.items()}
    R_tpose_body = _to_t_pose(places)
    bones = {node: joint for joint, node in nodes.items() if joint not in SPINE} | _spine(document, nodes)
    R_joint_node = {
        node: R_tpose_body[joint] @ R_body_file @ rotation_of(document.T_file_node[node])
        for node, joint in bones.items()
    }
    heights = document.corners(nodes[ANKLES[0]]) @ R_body_file[1]
    floor = heights.min() if len(heights) else 0.0
    return Rig(document, nodes[0], bones, R_joint_node, _rest(places, R_tpose_body, floor))


def _plain(name: str) -> str:
    """Programs add a namespace to a bone's name, and drop its punctuation."""
    name = re.split(r"[:|]", name)[-1].lower()
    return re.sub(r"^mixamorig\d*|[^a-z0-9]", "", name)


def _named_nodes(document: Document) -> dict[int, int]:
    """Each joint's node, by the VRM table if there is one, and otherwise by the names that fit best."""
    extensions = document.json.get("extensions", {})
    if "VRMC_vrm" in extensions:
        table = extensions["VRMC_vrm"]["humanoid"]["humanBones"]
        return _matched([(name, bone["node"]) for name, bone in table.items()], "VRM", VRM_1)
    if "VRM" in extensions:
        table = extensions["VRM"]["humanoid"]["humanBones"]
        return _matched([(bone["bone"], bone["node"]) for bone in table if bone.get("node", -1) >= 0], "VRM", VRM_0)

    joints = {joint for skin in document.skins for joint in skin["joints"]} & document.parents.keys()
    if not joints:
        raise _Unfit("it has no skeleton; rig it first, and export it with skinning")
    named = [(document.nodes[node].get("name", ""), node) for node in sorted(joints)]
    unnumbered = [(re.sub(r"[._]\d+$", "", name), node) for name, node in named]  # as Sketchfab and Blender add them

    def fit(named: list[tuple[str, int]], names: BoneNames) -> tuple[int, int]:
        present = {_plain(name) for name, _ in named}
        found = {joint for joint, name in names.items() if _plain(name) in present}
        return len(found.intersection(NEEDED)), len(found)

    named, (family, names) = max(product((named, unnumbered), KNOWN), key=lambda pair: fit(pair[0], pair[1][1]))
    if fit(named, names)[0] < len(NEEDED) / 2:
        examples = ", ".join(ascii(name) for name, _ in named[:LISTED_BONES])
        raise _Unfit(f"its bones ({examples}) do not have Mixamo's, VRM's or Unreal's names; rename them")
    return _matched(named, family, names)


def _matched(named: list[tuple[str, int]], family: str, names: BoneNames) -> dict[int, int]:
    by_name: dict[str, list[int]] = {}
    for name, node in named:
        by_name.setdefault(_plain(name), []).append(node)
    found = {joint: by_name[_plain(name)] for joint, name in names.items() if _plain(name) in by_name}
    if missing := [names[joint] for joint in NEEDED if joint not in found]:
        raise _Unfit(f"it has {family}'s bone names, but no {', '.join(missing)}")
    if repeated := [names[joint] for joint in NEEDED if len(found[joint]) > 1]:
        raise _Unfit(f"it has several bones called {repeated[0]}; export one character alone")
    return {JOINT[joint]: nodes[0] for joint, nodes in found.items()}


def _check_tree(document: Document, nodes: dict[int, int]) -> None:
    def name(node: int) -> str:
        return ascii(document.nodes[node].get("name", node))

    for chain in CHAINS:
        for above, below in pairwise(nodes[JOINT[joint]] for joint in chain):
            if above not in document.lineage(below)[1:]:
                raise _Unfit(f"its bone {name(below)} does not hang from {name(above)}")
    for node in sorted({above for bone in nodes.values() for above in document.lineage(bone)[1:]}):
        linear = document.T_parent_node[node, :3, :3]
        scales = np.linalg.svdvals(linear)
        if np.linalg.det(linear) <= 0 or np.ptp(scales) > UNEVEN_SCALE * scales[0]:
            raise _Unfit(f"{name(node)} is mirrored or stretched; apply its scale before exporting")


def _spine(document: Document, nodes: dict[int, int]) -> Bones:
    """Rigs have from one to five bones there, so they go by their order. The arms hang from the last."""
    left, right = (document.lineage(nodes[JOINT[f"{side}_shoulder"]]) for side in SIDES)
    legs = {node for hip in HIPS for node in document.lineage(nodes[hip])}
    downwards = [node for node in left if node in right and node not in legs and node != nodes.get(JOINT["neck"])]
    order = np.linspace(len(SPINE) - 1, 0, len(downwards)).round().astype(int)
    return {node: SPINE[index] for node, index in zip(downwards, order)}


def _body_axes(document: Document, nodes: dict[int, int]) -> RotationMatrix:
    """`R_body_file`. A character is modelled upright along some axis of its mesh, and may face any way."""
    places = {joint: document.T_file_node[node, :3, 3] for joint, node in nodes.items()}
    T_file_mesh = document.mesh_space(nodes[ANKLES[0]])
    axes = np.eye(3) if T_file_mesh is None else rotation_of(T_file_mesh).T
    along = axes @ (places[JOINT["head"]] - places[ANKLES[0]])
    up = (axes * np.sign(along)[:, None])[abs(along).argmax()]
    forward = np.cross(places[HIPS[0]] - places[HIPS[1]], up)
    bones = [places[end] - places[start] for start, end in AIMS.items() if JOINT_NAMES[end] in NEEDED]
    lengths = np.linalg.norm([forward, *bones], axis=1)
    if lengths.min() <= SHORTEST_BONE * lengths.max():
        raise _Unfit("two of its joints are in one place")
    return np.array([np.cross(up, unit(forward)), up, unit(forward)])


def _to_t_pose(places: dict[int, Vector]) -> list[RotationMatrix]:
    """For each joint, the turn that takes it from the character's own pose. The trunk and fingers keep their curves."""
    ours = default_body().joint_template.astype(float)
    R = [np.eye(3)] * len(JOINT_NAMES)
    for joint in range(1, len(R)):
        R[joint] = R[PARENTS[joint]]
        if (end := AIMS.get(joint)) in places:
            R[joint] = rotation_between(R[joint] @ (places[end] - places[joint]), ours[end] - ours[joint]) @ R[joint]
        if joint in ANKLES:  # the sole is flat as it was modelled, however the leg leans
            ball = BALLS[ANKLES.index(joint)]
            our_foot = ours[ball] - ours[joint]
            R[joint] = _twist(places[ball] - places[joint], our_foot, np.eye(3)[1]) if ball in places else np.eye(3)
        if JOINT_NAMES[joint].endswith("wrist"):
            index, pinky = (JOINT[JOINT_NAMES[joint].replace("wrist", name)] for name in ("index1", "pinky1"))
            if {index, pinky} <= places.keys():
                knuckles = R[joint] @ (places[index] - places[pinky])
                R[joint] = _twist(knuckles, ours[index] - ours[pinky], np.eye(3)[0]) @ R[joint]
    return R


def _twist(source: Vector, target: Vector, axis: Vector) -> RotationMatrix:
    """The turn about an axis that brings one direction nearest to another."""
    cosine = source @ target - (source @ axis) * (target @ axis)
    return to_matrix(axis * np.arctan2(np.cross(source, target) @ axis, cosine))


def _rest(places: dict[int, Vector], R_tpose_body: list[RotationMatrix], floor: float) -> Rest:
    ours = default_body().joint_template.astype(float)
    rest = np.zeros_like(ours)
    for joint in (*HIPS, *KNEES, *ANKLES):
        parent = PARENTS[joint]
        rest[joint] = rest[parent] + R_tpose_body[parent] @ (places[joint] - places[parent])
    leg = leg_lengths(rest).mean()
    size = leg / leg_lengths(ours).mean()
    for ankle, ball in zip(ANKLES, BALLS):
        foot = (
            R_tpose_body[ankle] @ (places[ball] - places[ankle])
            if ball in places
            else size * (ours[ball] - ours[ankle])
        )
        rest[ball] = rest[ankle] + foot
    ankle_height = np.mean([places[ankle][1] for ankle in ANKLES]) - floor
    if not 0 <= ankle_height < HIGHEST_ANKLE * leg:
        ankle_height = size * ours[ANKLES, 1].mean()
    rest[:, 1] += ankle_height - rest[ANKLES, 1].mean()
    return rest
