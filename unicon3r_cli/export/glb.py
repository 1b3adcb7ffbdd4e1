"""GLB: skinned people with their contacts, the scene, and the camera with its path."""

from pathlib import Path

import numpy as np
from jaxtyping import Float, Integer, UInt8
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from unicon3r_cli.body.skeleton import JOINT_NAMES, PARENTS
from unicon3r_cli.core.geometry import rigid, unit
from unicon3r_cli.core.options import Export
from unicon3r_cli.export import colors
from unicon3r_cli.export.gltf import LINE_STRIP, Gltf, linear
from unicon3r_cli.export.surface import scene_surface
from unicon3r_cli.export.takes import Rows, filled_spans, span, takes
from unicon3r_cli.export.tracks import at_frames
from unicon3r_cli.result import CONTACT_THRESHOLD, Result

MARKER_RADIUS = 0.075
"""In metres: wide enough to show around a sole."""
MARKER_BULGE = 0.4
"""Half its height, in radii."""
MARKER_SIDES = 16
JOINTS_PER_VERTEX = 4
"""No more than every reader supports."""
PATCH_CORNERS = np.array([[-0.75, -0.75], [1.5, -0.75], [-0.75, 1.5]], np.float32)
"""Of a triangle centred on a patch, in the patch's own axes."""
NEAR = 0.05
FAR = 1000
"""The camera's clipping planes, in metres."""

Times = Float[np.ndarray, " frames"]
"""Seconds from the first frame."""


def write_glb(result: Result, path: Path, how: Export) -> None:
    gltf = Gltf()
    times = result.time - result.time[0]
    marker = None
    for person in result.people:
        rows = np.flatnonzero(result.person == person)
        _add_person(gltf, result, person, times)
        if (result.part_contact[rows] > CONTACT_THRESHOLD).any():
            marker = _marker(gltf) if marker is None else marker
            _add_contacts(gltf, result, rows, times, marker)
    shots = result.shots()
    for shot in shots:
        vertices, faces, rgb = scene_surface(shot) if how.surface else _patches(shot)
        if len(vertices):
            node = _add_scene(gltf, f"scene_{shot.shot[0]}" if len(shots) > 1 else "scene", vertices, faces, rgb)
            if len(shots) > 1:
                _show_only_in(gltf, node, np.flatnonzero(result.shot == shot.shot[0]), times)
    _add_camera(gltf, result, times)
    gltf.write(path)


def _show_only_in(gltf: Gltf, node: int, frames: Integer[np.ndarray, " shown"], times: Times) -> None:
    """By its scale, since glTF cannot key visibility. Only the changes are keyed."""
    changes = np.setxor1d(frames, frames.astype(int) + 1)
    changes = changes[(changes > 0) & (changes < len(times))]
    shown = np.isin(np.r_[0, changes], frames)
    # Readers round times as they like, so a switch falls between two frames and never on one.
    switches = np.r_[0, (times[changes] + times[changes - 1]) / 2]
    gltf.animate(node, "scale", gltf.accessor(switches), np.outer(shown, np.ones(3)), "STEP")


def _add_skeleton(gltf: Gltf, own: list[Result], name: str, times: Times) -> list[int]:
    """For a person's takes. Returns the joints' nodes."""
    joints = own[0].body.rest_joints(own[0].shape[0])
    tracks = list(map(at_frames, own))
    frames = np.concatenate([np.arange(take.frame[0], int(take.frame[-1]) + 1) for take in own])
    keys = gltf.accessor(times[frames])
    extras = {"takes": list(map(span, own)), "filled": [gap for take in own for gap in filled_spans(take)]}

    nodes: list[int] = []
    root = gltf.node(name, extras=extras)
    for index, (joint, parent) in enumerate(zip(JOINT_NAMES, PARENTS)):
        offset = joints[index] - (joints[parent] if index else 0)
        nodes.append(gltf.node(f"{name}_{joint}", nodes[parent] if index else root, translation=offset.tolist()))
        if (rotations := np.concatenate([track.pose[:, index] for track in tracks])).any():
            gltf.animate(nodes[-1], "rotation", keys, Rotation.from_rotvec(rotations).as_quat())
    gltf.animate(nodes[0], "translation", keys, np.concatenate([track.pelvis for track in tracks]))
    if len(frames) < len(times):
        _show_only_in(gltf, nodes[0], frames, times)
    return nodes


def _add_person(gltf: Gltf, result: Result, person: int, times: Times) -> None:
    name = f"person_{person}"
    own = takes(result, person)
    nodes = _add_skeleton(gltf, own, name, times)

    body = result.body
    shape = own[0].shape[0]
    vertices = body.rest_vertices(shape)
    a, b, c = vertices[body.faces.T]
    normals = np.zeros_like(vertices)
    np.add.at(normals, body.faces, np.cross(b - a, c - a)[:, None])
    weights = body.skin_weights[:, :JOINTS_PER_VERTEX]
    mesh = gltf.mesh(
        name,
        gltf.material(name, colors.person_color(person), lit=True),
        body.faces,
        POSITION=vertices,
        NORMAL=unit(normals),
        JOINTS_0=body.skin_joints[:, :JOINTS_PER_VERTEX] * (weights > 0),
        WEIGHTS_0=weights / weights.sum(1, keepdims=True),
    )
    unbind = gltf.accessor(rigid(np.tile(np.eye(3), (55, 1, 1)), -body.rest_joints(shape)).mT)
    skin = gltf.add("skins", name=name, joints=nodes, skeleton=nodes[0], inverseBindMatrices=unbind)
    gltf.node(f"{name}_body", mesh=mesh, skin=skin)


def _marker(gltf: Gltf) -> int:
    """A red lens."""
    angles = np.linspace(0, 2 * np.pi, MARKER_SIDES, endpoint=False)
    rim = np.c_[np.cos(angles), 0 * angles, np.sin(angles)]
    points = np.r_[rim, [[0, MARKER_BULGE, 0], [0, -MARKER_BULGE, 0]]] * MARKER_RADIUS
    material = gltf.material("contact", colors.CONTACT, lit=False)
    return gltf.mesh("contact", material, ConvexHull(points).simplices, POSITION=points)


def _add_contacts(gltf: Gltf, result: Result, rows: Rows, times: Times, marker: int) -> None:
    """A marker on each part while it touches. Vertex colours cannot be keyed in a way that Blender reads."""
    name = f"person_{result.person[rows[0]]}"
    touching = result.part_contact[rows] > CONTACT_THRESHOLD
    parts = np.flatnonzero(touching.any(0))
    places = result.contact_places(rows)
    group = gltf.node(f"{name}_contact")
    for part in parts:
        node = gltf.node(f"{name}_contact_{result.part_names[part]}", group, mesh=marker)
        on = touching[:, part]
        gltf.animate(node, "translation", gltf.accessor(times[result.frame[rows[on]]]), places[on, part])
        _show_only_in(gltf, node, result.frame[rows[on]], times)


def _patches(result: Result) -> tuple[Float[np.ndarray, "vertices 3"], None, UInt8[np.ndarray, "vertices 3"]]:
    """A triangle over each point's patch: bare points do not render in Blender, and are specks elsewhere."""
    corners = PATCH_CORNERS @ result.scene_axes.astype(np.float32)
    return (result.scene_points[:, None] + corners).reshape(-1, 3), None, np.repeat(result.scene_colors, 3, 0)


def _add_scene(
    gltf: Gltf,
    name: str,
    vertices: Float[np.ndarray, "vertices 3"],
    faces: Integer[np.ndarray, "faces 3"] | None,
    rgb: UInt8[np.ndarray, "vertices 3"],
) -> int:
    table = np.rint(65535 * linear(np.arange(256))).astype(np.uint16)
    material = gltf.material("scene", np.full(3, 255), lit=False)
    rgba = table[np.pad(rgb, [(0, 0), (0, 1)], constant_values=255)]
    return gltf.node(name, mesh=gltf.mesh(name, material, faces, POSITION=vertices, COLOR_0=rgba))


def _add_camera(gltf: Gltf, result: Result, times: Times) -> None:
    width, height = result.image_size.tolist()
    yfovs = 2 * np.arctan(height / 2 / result.intrinsics[:, 1, 1])
    lens = {"yfov": float(np.median(yfovs)), "aspectRatio": width / height, "znear": NEAR, "zfar": FAR}
    positions = result.T_world_cam[:, :3, 3]
    xyzw = Rotation.from_matrix(result.T_world_cam[:, :3, :3] * [1, -1, -1]).as_quat()  # glTF's look down -Z
    camera = gltf.add("cameras", name="camera", type="perspective", perspective=lens)
    node = gltf.node("camera", camera=camera, translation=positions[0].tolist(), rotation=xyzw[0].tolist())
    keys = gltf.accessor(times)
    gltf.animate(node, "translation", keys, positions)
    gltf.animate(node, "rotation", keys, xyzw)
    if np.ptp(yfovs):
        gltf.animate_property(f"/cameras/{camera}/perspective/yfov", keys, yfovs)
    if np.ptp(positions, axis=0).any():
        material = gltf.material("camera_path", colors.CAMERA, lit=False)
        gltf.node("camera_path", mesh=gltf.mesh("camera_path", material, mode=LINE_STRIP, POSITION=positions))
