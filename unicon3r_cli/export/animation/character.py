"""Add the user's character to a GLB, once for each person, and key its bones."""

from copy import deepcopy
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.core.geometry import transform
from unicon3r_cli.export.animation.document import Document, rotation_of
from unicon3r_cli.export.animation.legs import Rest, posed
from unicon3r_cli.export.animation.retarget import hip_height, retargeted
from unicon3r_cli.export.animation.rig import Rig
from unicon3r_cli.export.gltf import Gltf
from unicon3r_cli.export.tracks import Resampled
from unicon3r_cli.result import chunks


def size_for(rig: Rig, person: Rest) -> float:
    """The scale that gives the character's hips the person's height, so that it fits their stairs and seats."""
    return hip_height(person) / hip_height(rig.rest)


def add_character(
    gltf: Gltf, rig: Rig, parent: int, is_first: bool, person: Rest, tracks: list[Resampled], keys: int
) -> None:
    """`gltf` was begun from the character's file, and `parent` is scaled by `size_for`."""
    document = rig.document
    first = 0 if is_first else _add_copy(gltf, document)
    nodes = gltf.lists["nodes"]
    nodes[parent]["children"] = [first + root for root in document.roots]
    for node in {joint for skin in document.skins for joint in skin["joints"]} | rig.bones.keys():
        _put_at_rest(nodes[first + node], document, node)

    size = size_for(rig, person)
    tracks = [retargeted(track, person, size * rig.rest) for track in tracks]
    count = len(rig.rest) if any(track.pose[:, BODY_JOINTS:].any() for track in tracks) else BODY_JOINTS
    parts = [_local_rotations(rig, track, some, count) for track in tracks for some in chunks(len(track.time))]
    for node in parts[0]:
        gltf.animate(first + node, "rotation", keys, np.concatenate([part[node] for part in parts]))
    T_parent_file = document.T_parent_node[rig.pelvis] @ np.linalg.inv(document.T_file_node[rig.pelvis])
    pelvis_file = np.concatenate([track.pelvis for track in tracks]) / size
    gltf.animate(first + rig.pelvis, "translation", keys, transform(T_parent_file, pelvis_file))


def _add_copy(gltf: Gltf, document: Document) -> int:
    """Of its nodes and skins, which share the meshes. Returns the first node's index."""
    first_node = len(gltf.lists["nodes"])
    first_skin = len(gltf.lists["skins"])
    for node in deepcopy(document.nodes):
        if "children" in node:
            node["children"] = [first_node + child for child in node["children"]]
        if "skin" in node:
            node["skin"] += first_skin
        gltf.lists["nodes"].append(node)
    for skin in deepcopy(document.skins):
        skin["joints"] = [first_node + joint for joint in skin["joints"]]
        if "skeleton" in skin:
            skin["skeleton"] += first_node
        gltf.lists["skins"].append(skin)
    return first_node


def _put_at_rest(fields: dict[str, Any], document: Document, node: int) -> None:
    """A node that is keyed may not have a matrix."""
    T = document.T_parent_node[node]
    if np.linalg.det(T) <= 0:  # mirrored or hidden, and so none of those that are keyed
        return
    fields.pop("matrix", None)
    fields["translation"] = T[:3, 3].tolist()
    fields["rotation"] = Rotation.from_matrix(rotation_of(T)).as_quat().tolist()
    fields["scale"] = np.linalg.norm(T[:3, :3], axis=0).tolist()


def _local_rotations(rig: Rig, track: Resampled, some: slice, count: int) -> dict[int, Float[np.ndarray, "ticks 4"]]:
    """By node, for the first joints. Other bones, as for twist, hair or cloth, keep still under their parents."""
    document = rig.document
    R_world_joint, _ = posed(rig.rest, track.pose[some], track.pelvis[some], count)
    R_file_node = rotation_of(document.T_file_node)
    bones = {node: joint for node, joint in rig.bones.items() if joint < count}
    R_world_node = {node: R_world_joint[:, joint] @ rig.R_joint_node[node] for node, joint in bones.items()}
    xyzw = {}
    for node in bones:
        above = document.lineage(node)[1:]
        R_world_parent = R_file_node[above[0]] if above else np.eye(3)
        if (keyed := next((other for other in above if other in bones), None)) is not None:
            R_world_parent = R_world_node[keyed] @ R_file_node[keyed].T @ R_world_parent
        xyzw[node] = Rotation.from_matrix(R_world_parent.mT @ R_world_node[node], assume_valid=True).as_quat()
    return xyzw
