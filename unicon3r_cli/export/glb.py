"""GLB: skinned people with their contacts, the scene, and the camera with its path."""

from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from unicon3r_cli.body.skeleton import JOINT_NAMES, PARENTS
from unicon3r_cli.core.geometry import Array, rigid, unit
from unicon3r_cli.export import colors
from unicon3r_cli.export.gltf import LINE_STRIP, Gltf, linear
from unicon3r_cli.export.surface import scene_surface
from unicon3r_cli.result import Result

MARKER_RADIUS = 0.075


def write_glb(result: Result, path: Path, surface: bool) -> None:
    gltf, times = Gltf(), result.time - result.time[0]
    marker = None
    for person in result.people:
        rows = np.flatnonzero(result.person == person)
        keys = gltf.accessor(times[result.frame[rows]])
        _add_person(gltf, result, rows, keys, times)
        if (result.part_contact[rows] > 0.5).any():
            marker = _marker(gltf) if marker is None else marker
            _add_contacts(gltf, result, rows, times, marker)
    for shot in (shots := result.shots()):
        if len((scene := scene_surface(shot) if surface else _patches(shot))[0]):
            node = _add_scene(gltf, f"scene_{shot.shot[0]}" if len(shots) > 1 else "scene", *scene)
            if len(shots) > 1:
                _show_only_in(gltf, node, np.flatnonzero(result.shot == shot.shot[0]), times)
    _add_camera(gltf, result, times)
    gltf.write(path)


def _show_only_in(gltf: Gltf, node: int, frames: Array, times: Array) -> None:
    """By its scale, since glTF cannot key visibility. Only the changes are keyed."""
    changes = np.setxor1d(frames, frames.astype(int) + 1)
    changes = changes[(changes > 0) & (changes < len(times))]
    shown = np.isin(np.r_[0, changes], frames)
    # Readers round times as they like, so a switch falls between two frames and never on one.
    switches = np.r_[0, (times[changes] + times[changes - 1]) / 2]
    gltf.animate(node, "scale", gltf.accessor(switches), np.outer(shown, np.ones(3)), "STEP")


def _add_person(gltf: Gltf, result: Result, rows: Array, keys: int, times: Array) -> None:
    person, body = int(result.person[rows[0]]), result.body
    name, shape = f"person_{person}", result.shape[rows[0]]
    vertices, joints = body.rest_vertices(shape), body.rest_joints(shape)

    nodes: list[int] = []
    root = gltf.node(name)
    for index, (joint, parent) in enumerate(zip(JOINT_NAMES, PARENTS)):
        offset = joints[index] - (joints[parent] if index else 0)
        nodes.append(gltf.node(f"{name}_{joint}", nodes[parent] if index else root, translation=offset.tolist()))
        if (turns := result.pose[rows, index]).any():
            gltf.animate(nodes[-1], "rotation", keys, Rotation.from_rotvec(turns).as_quat())
    gltf.animate(nodes[0], "translation", keys, result.translation[rows] + joints[0])
    if len(rows) < len(result.time):
        _show_only_in(gltf, nodes[0], result.frame[rows], times)

    a, b, c = vertices[body.faces.T]
    normals = np.zeros_like(vertices)
    np.add.at(normals, body.faces, np.cross(b - a, c - a)[:, None])
    weights = body.skin_weights[:, :4]  # no more than every reader supports
    mesh = gltf.mesh(
        name,
        gltf.material(name, colors.person_color(person), lit=True),
        body.faces,
        POSITION=vertices,
        NORMAL=unit(normals),
        JOINTS_0=body.skin_joints[:, :4] * (weights > 0),
        WEIGHTS_0=weights / weights.sum(1, keepdims=True),
    )
    unbind = gltf.accessor(rigid(np.tile(np.eye(3), (55, 1, 1)), -joints).mT)
    skin = gltf.add("skins", name=name, joints=nodes, skeleton=nodes[0], inverseBindMatrices=unbind)
    gltf.node(f"{name}_body", mesh=mesh, skin=skin)


def _marker(gltf: Gltf) -> int:
    """A red lens, wide enough to show around a sole."""
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    points = np.r_[np.c_[np.cos(angles), 0 * angles, np.sin(angles)], [[0, 0.4, 0], [0, -0.4, 0]]] * MARKER_RADIUS
    material = gltf.material("contact", colors.CONTACT, lit=False)
    return gltf.mesh("contact", material, ConvexHull(points).simplices, POSITION=points)


def _add_contacts(gltf: Gltf, result: Result, rows: Array, times: Array, marker: int) -> None:
    """A marker on each part while it touches. Vertex colours cannot be keyed in a way that Blender reads."""
    name, touching = f"person_{result.person[rows[0]]}", result.part_contact[rows] > 0.5
    parts, places = np.flatnonzero(touching.any(0)), result.contact_places(rows)
    group = gltf.node(f"{name}_contact")
    for p in parts:
        node, on = gltf.node(f"{name}_contact_{result.part_names[p]}", group, mesh=marker), touching[:, p]
        gltf.animate(node, "translation", gltf.accessor(times[result.frame[rows[on]]]), places[on, p])
        _show_only_in(gltf, node, result.frame[rows[on]], times)


def _patches(result: Result) -> tuple[Array, None, Array]:
    """A triangle over each point's patch: bare points do not render in Blender, and are specks elsewhere."""
    corners = np.array([[-0.75, -0.75], [1.5, -0.75], [-0.75, 1.5]], np.float32) @ result.scene_axes.astype(np.float32)
    return (result.scene_points[:, None] + corners).reshape(-1, 3), None, np.repeat(result.scene_colors, 3, 0)


def _add_scene(gltf: Gltf, name: str, vertices: Array, faces: Array | None, rgb: Array) -> int:
    table = np.rint(65535 * linear(np.arange(256))).astype(np.uint16)
    material = gltf.material("scene", np.full(3, 255), lit=False)
    rgba = table[np.pad(rgb, [(0, 0), (0, 1)], constant_values=255)]
    return gltf.node(name, mesh=gltf.mesh(name, material, faces, POSITION=vertices, COLOR_0=rgba))


def _add_camera(gltf: Gltf, result: Result, times: Array) -> None:
    width, height = result.image_size.tolist()
    yfovs = 2 * np.arctan(height / 2 / result.intrinsics[:, 1, 1])
    lens = {"yfov": float(np.median(yfovs)), "aspectRatio": width / height, "znear": 0.05, "zfar": 1000}
    places = result.T_world_cam[:, :3, 3]
    turns = Rotation.from_matrix(result.T_world_cam[:, :3, :3] * [1, -1, -1]).as_quat()  # glTF's look down -Z
    camera = gltf.add("cameras", name="camera", type="perspective", perspective=lens)
    node, keys = (
        gltf.node("camera", camera=camera, translation=places[0].tolist(), rotation=turns[0].tolist()),
        gltf.accessor(times),
    )
    gltf.animate(node, "translation", keys, places)
    gltf.animate(node, "rotation", keys, turns)
    if np.ptp(yfovs):
        gltf.animate_property(f"/cameras/{camera}/perspective/yfov", keys, yfovs)
    if np.ptp(places, axis=0).any():
        material = gltf.material("camera_path", colors.CAMERA, lit=False)
        gltf.node("camera_path", mesh=gltf.mesh("camera_path", material, mode=LINE_STRIP, POSITION=places))
