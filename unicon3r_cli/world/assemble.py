"""Gather the frames of a run into a result, under the last estimate of up, ground, sizes and focal length."""

from typing import Any

import numpy as np

from unicon3r_cli.body.skeleton import JOINT_NAMES
from unicon3r_cli.geometry import Array, rigid, to_axis_angle, to_matrix
from unicon3r_cli.result import Result
from unicon3r_cli.world.floors import drop
from unicon3r_cli.world.footholds import conformed
from unicon3r_cli.world.fusion import PATCH
from unicon3r_cli.world.states import FrameState
from unicon3r_cli.world.world import World


def assemble(frames: list[FrameState], world: World, meta: dict[str, Any], with_scene: bool = True) -> Result:
    body, ground = world.body, world.ground
    T_odom_cam = np.array([frame.T_odom_cam for frame in frames])
    frame_of_row = np.repeat(np.arange(len(frames), dtype=np.int32), [len(frame.people) for frame in frames])
    states = [state for frame in frames for state in frame.people]

    def column(name: str, *shape: int, dtype: type = float) -> Array:
        return np.array([getattr(state, name) for state in states], dtype).reshape(len(states), *shape)

    # Early frames get the settled size. A fit is scaled about the camera, so that it looks the same from there.
    cameras, sizes = T_odom_cam[frame_of_row, :3, 3], np.array([ground.size(state.person) for state in states])
    growth, pivots = (sizes / column("size"))[:, None], column("pivot", 3)
    to_pelvis, to_sole = (pivots + growth * (column(name, 3) - pivots) - cameras for name in ("pelvis", "sole"))
    # It does too when stretched along the camera's axis to suit the last focal length.
    K, axes = world.K, T_odom_cam[frame_of_row, :3, 2]
    zoom = np.array([K[0, 0] / frame.K[0, 0] for frame in frames])[frame_of_row]
    stretch = axes * ((zoom - 1) * (to_pelvis * axes).sum(1))[:, None]
    to_pelvis, to_sole = to_pelvis + stretch, to_sole + stretch
    gaps = (cameras + to_sole) @ ground.up - ground.level_near(cameras + to_sole) - sizes * column("clearance")
    gaps *= column("on_ground") * ground.correctable(gaps)
    world_from_odom = ground.similarity(cameras + to_sole)
    pelvis, soles = world_from_odom.points(cameras + drop(gaps, to_sole, ground.up, sizes) + [to_pelvis, to_sole])

    pose = column("pose", 55, 3, dtype=np.float32)
    pose[:, 0] = to_axis_angle(world_from_odom.rotation @ to_matrix(pose[:, 0]))
    shape = body.shapes_of_sizes(sizes * world_from_odom.scale).astype(np.float32)
    translation = (pelvis - body.rest_joints(shape)[:, 0]).astype(np.float32)
    joints = np.empty_like(pose)
    for rows in (slice(start, start + 1000) for start in range(0, len(states), 1000)):
        joints[rows] = body.joints(pose[rows], translation[rows], shape[rows])
    contact, patches = column("contact", len(body.template), dtype=np.uint8), np.zeros(0, PATCH)
    if with_scene:
        patches = world.fusion.levelled(ground)
    axes = world_from_odom.scale * patches["axes"] @ world_from_odom.rotation.T
    points = conformed(world_from_odom.points(patches["point"]), axes, patches["on_ground"], soles[column("rests") > 0])
    T_world_odom = rigid(world_from_odom.scale * world_from_odom.rotation, world_from_odom.translation)
    return Result(
        meta=meta | {"world_from_odom": T_world_odom.tolist()},
        time=np.array([frame.time for frame in frames]),
        image_size=np.rint(2 * K[:2, 2]).astype(np.int32),
        shot=np.full(len(frames), world.shot, np.int32),
        intrinsics=np.tile(K, (len(frames), 1, 1)),
        T_world_cam=world_from_odom.poses(T_odom_cam),
        frame=frame_of_row,
        person=column("person", dtype=np.int32),
        pose=pose,
        translation=translation,
        shape=shape,
        joints=joints,
        joint_names=np.array(JOINT_NAMES),
        joint_confidence=column("confidence", 55, dtype=np.float32),
        contact=contact,
        part_contact=body.part_contact(contact),
        part_names=body.part_names,
        scene_points=points.astype(np.float32),
        scene_colors=patches["color"].copy(),
        scene_axes=axes.astype(np.float16),
        scene_shot=np.full(len(points), world.shot, np.int32),
        camera_lost=np.array([frame.lost for frame in frames]),
        faces=body.faces,
    )
