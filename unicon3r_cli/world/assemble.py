"""Gather the frames of a run into a result, under the last estimate of up, ground, sizes and focal length."""

from typing import Any

import numpy as np

from unicon3r_cli.body.skeleton import JOINT_NAMES
from unicon3r_cli.core.geometry import rigid, to_axis_angle, to_matrix
from unicon3r_cli.core.levels import drop
from unicon3r_cli.result import Result, chunks
from unicon3r_cli.world.footholds import conformed
from unicon3r_cli.world.fusion import PATCH
from unicon3r_cli.world.states import States
from unicon3r_cli.world.world import World


def assemble(states: States, world: World, meta: dict[str, Any], with_scene: bool = True) -> Result:
    """The result takes over the states' arrays."""
    body = world.body
    ground = world.ground
    frames = states.frames
    rows = states.rows
    T_odom_cam = frames["T_odom_cam"]
    frame_of_row = rows["frame"]

    # Early frames get the settled size. A fit is scaled about the camera, so that it looks the same from there.
    cameras = T_odom_cam[frame_of_row, :3, 3]
    sizes = np.array([*map(ground.size, rows["person"].tolist())])
    growth = (sizes / rows["size"])[:, None]
    pivots = rows["pivot"]
    to_body = pivots + growth * (np.array([rows[name] for name in ("pelvis", "sole", "base")]) - pivots) - cameras
    # It does too when stretched along the camera's axis to suit the last focal length.
    latest = world.latest
    axes = T_odom_cam[frame_of_row, :3, 2]
    zoom = latest.first_focal / frames["first_focal"][frame_of_row]
    to_body += axes * ((zoom - 1) * (to_body[0] * axes).sum(1))[:, None]
    bases = cameras + to_body[2]
    gaps = bases @ ground.up - ground.level_near(bases) - sizes * rows["clearance"]
    gaps *= rows["on_ground"] * ground.correctable(gaps)
    world_from_odom = ground.similarity(bases)
    pelvis, soles = world_from_odom.points(cameras + drop(gaps, to_body[2], ground.up, sizes) + to_body[:2])

    pose = rows["pose"]
    pose[:, 0] = to_axis_angle(world_from_odom.rotation @ to_matrix(pose[:, 0]))
    statures = sizes * world_from_odom.scale
    shape = body.shapes_of_sizes(statures).astype(np.float32)
    for person, known in world.shapes.items():
        own = rows["person"] == person
        shape[own] += np.outer(statures[own], known.coefficients)
    translation = (pelvis - body.rest_joints(shape)[:, 0]).astype(np.float32)
    joints = np.empty_like(pose)
    for some in chunks(len(pose)):
        joints[some] = body.joints(pose[some], translation[some], shape[some])
    contact = rows["contact"]
    patches = np.zeros(0, PATCH)
    if with_scene:
        patches = world.fusion.levelled(ground)
    linear = (world_from_odom.scale * world_from_odom.rotation).astype(np.float32)
    axes = (patches["axes"].reshape(-1, 3) @ linear.T).reshape(-1, 2, 3)
    points = conformed(world_from_odom.points(patches["point"]), axes, patches["on_ground"], soles[rows["rests"]])
    T_world_odom = rigid(world_from_odom.scale * world_from_odom.rotation, world_from_odom.translation)
    intrinsics = np.tile(latest.K, (len(T_odom_cam), 1, 1))
    intrinsics[:, :2, :2] *= frames["magnification"][:, None, None] / latest.magnification
    intrinsics[:, :2, 2] += latest.bars
    return Result(
        meta=meta | {"world_from_odom": T_world_odom.tolist()},
        time=frames["time"],
        image_size=np.rint(2 * intrinsics[0, :2, 2]).astype(np.int32),
        shot=np.full(len(T_odom_cam), world.shot, np.int32),
        intrinsics=intrinsics,
        T_world_cam=world_from_odom.poses(T_odom_cam),
        frame=frame_of_row,
        person=rows["person"],
        pose=pose,
        translation=translation,
        shape=shape,
        joints=joints,
        joint_names=np.array(JOINT_NAMES),
        joint_confidence=rows["confidence"],
        contact=contact,
        part_contact=body.part_contact(contact),
        part_names=body.part_names,
        scene_points=points.astype(np.float32),
        scene_colors=patches["color"].copy(),
        scene_axes=axes.astype(np.float16),
        scene_shot=np.full(len(points), world.shot, np.int32),
        camera_lost=frames["lost"],
        faces=body.faces,
    )
