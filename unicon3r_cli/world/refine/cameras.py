"""Adjust all of a clip's keyframes together, from corners matched between neighbours and across loops."""

from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Float

from unicon3r_cli.camera import flow, parallax
from unicon3r_cli.camera.bundle import adjust
from unicon3r_cli.camera.lens import KNOWN_FOCAL_SIGMA, STILL, Lens
from unicon3r_cli.camera.nodes import Node
from unicon3r_cli.core.evidence import Evidence, Keyframe
from unicon3r_cli.core.geometry import invert, nearest_rotation, project, rays, resize_intrinsics, rigid, transform
from unicon3r_cli.core.imaging import resize_like
from unicon3r_cli.core.shapes import Intrinsics

NEIGHBOURS = (-1, 1, -2, 3)
"""Each keyframe is matched with those this many steps away."""
LOOPS = 3
"""And with this many others that see the same place."""
ROUNDS = 2
"""Of matching and adjusting."""
FOCAL_SIGMA = 0.03
"""The error of the online pass's log focal length."""
SCALE_SIGMA = 0.2
"""The error of a keyframe's log scale."""
MOST_NODES = 400
"""In one adjustment, whose equations are dense."""
FURTHEST_PIXEL = 1e3
"""Bounds the pixels of points that are beside or behind a camera."""
NEIGHBOUR_FOUND = 0.25
"""The share of the corners in view that must be found in a neighbour, except in an adjacent one."""
CANDIDATES = 12
"""Keyframes that are considered for each loop, nearest first."""
VISIT_STEPS = 3
"""Keyframes that are no more steps apart than this belong to one visit."""
LOOP_OVERLAP = 0.3
"""The `Node.overlap` above which a loop is tried."""
LOOP_FOUND = 0.3
"""The share of the corners in view that must be found across a loop."""
Trajectory = Float[np.ndarray, "frames 4 4"]


def revised(evidence: list[Evidence], T_odom_cam: Trajectory, focal_known: bool) -> list[Evidence]:
    """The same evidence, with better cameras, focal length and keyframes. `T_odom_cam` is the online path."""
    keyframes = dict[int, Keyframe]()
    starts = dict[int, int]()
    for index, seen in enumerate(evidence):
        starts.setdefault(seen.keyframe.number, index)
        keyframes |= {k.number: replace(k, previous=None) for k in (seen.keyframe.previous, seen.keyframe) if k}
    last = evidence[-1].keyframe
    times = np.array([seen.time for seen in evidence])
    if len(keyframes) < 3 or any(seen.magnification != 1 for seen in evidence):  # the adjustment has one lens
        return [replace(seen, T_odom_cam=T, revision=None) for seen, T in zip(evidence, T_odom_cam)]

    K = resize_intrinsics(last.K, *last.pictures[0].shape[1::-1])
    lens = Lens.guessed(K, KNOWN_FOCAL_SIGMA if focal_known else FOCAL_SIGMA)
    nodes = [_node(keyframes[n], last.K, lens, start, times, T_odom_cam) for n, start in starts.items()]
    for _ in range(ROUNDS):
        for index in range(len(nodes)):
            _link(nodes, index, lens)
        _adjust_all(nodes, lens)

    T_first_odom = invert(nodes[0].T_odom_cam)
    for number, node in zip(starts, nodes):
        parallax.correct(node, lens)
        old = keyframes[number]
        gain = node.correction(lens) * (last.K[0, 0] / keyframes[number].K[0, 0])
        keyframes[number] = replace(
            old,
            K=lens.zoomed(last.K),
            T_odom_cam=T_first_odom @ node.T_odom_cam,
            view=replace(old.view, depth=old.view.depth * gain, person_depth=old.view.person_depth * gain),
            metres_per_unit=old.metres_per_unit / float(np.exp(np.median(node.log_depth - node.guess))),
            measured=np.maximum(old.measured, node.measured),
        )
    path = T_first_odom @ _path(times, T_odom_cam, list(starts.values()), nodes)
    K = lens.zoomed(evidence[-1].K)
    return [
        replace(seen, K=K, T_odom_cam=T, keyframe=keyframes[seen.keyframe.number], revision=None)
        for seen, T in zip(evidence, path)
    ]


def _adjust_all(nodes: list[Node], lens: Lens) -> None:
    """In windows that share a node at each end. Later nodes move with the last one before them."""
    for start in range(0, len(nodes) - 1, MOST_NODES):
        window = nodes[start : start + MOST_NODES + 1]
        before = window[-1].T_odom_cam
        adjust(lens, window, SCALE_SIGMA)
        for node in nodes[start + MOST_NODES + 1 :]:
            node.T_odom_cam = window[-1].T_odom_cam @ invert(before) @ node.T_odom_cam


def _node(
    keyframe: Keyframe,
    K: Intrinsics,
    lens: Lens,
    frame: int,
    times: Float[np.ndarray, " frames"],
    T_odom_cam: Trajectory,
) -> Node:
    """Its depth is stretched to suit `K`, the last focal length."""
    picture = keyframe.pictures[0]
    guess = np.log(keyframe.view.depth * (K[0, 0] / keyframe.K[0, 0]), dtype=np.float32)
    gray = flow.without_shading(cv2.cvtColor(picture, cv2.COLOR_RGBA2GRAY))
    people = picture[..., 3] < 255
    corners = flow.find_corners(gray, ~people & (resize_like(keyframe.view.sky, gray) < 0.5))
    node = Node.new(times[frame], keyframe.T_odom_cam, STILL, gray, people, guess, corners, 0.0)
    around = np.clip([frame - 1, frame + 1], 0, len(times) - 1)
    # A rolling shutter skews the picture by how fast it moves.
    points_odom = transform(T_odom_cam[frame], rays(lens.K, corners) * np.exp(node.guesses)[:, None])
    before, after = (
        project(lens.K, transform(invert(T), points_odom)).clip(-FURTHEST_PIXEL, FURTHEST_PIXEL)
        for T in T_odom_cam[around]
    )
    node.flow = lens.flow(corners - (after - before), corners, np.ptp(times[around]))
    return node


def _link(nodes: list[Node], index: int, lens: Lens) -> None:
    node = nodes[index]
    node.links.clear()
    for step in NEIGHBOURS:
        if 0 <= index + step < len(nodes):
            node.link(nodes[index + step], lens, NEIGHBOUR_FOUND * (abs(step) > 1))
    T = np.array([other.T_odom_cam for other in nodes])
    unlike = np.linalg.norm(T[:, :3, 3] - T[index, :3, 3], axis=1) / np.exp(np.median(node.log_depth))
    unlike += np.linalg.norm(T[:, :3, 2] - T[index, :3, 2], axis=1)
    tried = [index]
    for other in np.argsort(unlike)[: CANDIDATES * LOOPS]:
        # Each is from another visit than the others.
        if (
            len(tried) <= LOOPS
            and abs(other - np.array(tried)).min() > VISIT_STEPS
            and node.overlap(nodes[other], lens) > LOOP_OVERLAP
        ):
            tried.append(other)
            node.link(nodes[other], lens, LOOP_FOUND)


def _path(
    times: Float[np.ndarray, " frames"], T_odom_cam: Trajectory, frames: list[int], nodes: list[Node]
) -> Trajectory:
    """Each camera keeps its place beside the keyframes before and after it."""
    place = np.interp(times, times[frames], np.arange(len(frames)))
    poses = np.array([node.T_odom_cam for node in nodes])
    scales = np.exp([node.bend[2] for node in nodes])
    blend = np.zeros_like(T_odom_cam)
    before = place.astype(int)
    for side, share in ((before, 1 - place % 1), ((before + 1).clip(max=len(nodes) - 1), place % 1)):
        step = invert(T_odom_cam[frames][side]) @ T_odom_cam
        blend += share[:, None, None] * poses[side] @ rigid(step[:, :3, :3], step[:, :3, 3] * scales[side, None])
    return rigid(nearest_rotation(blend[:, :3, :3]), blend[:, :3, 3])
