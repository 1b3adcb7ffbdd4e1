"""Adjust all of a clip's keyframes together, from corners matched between neighbours and across loops."""

from dataclasses import replace

import cv2
import numpy as np

from unicon3r_cli.camera import flow, parallax
from unicon3r_cli.camera.bundle import adjust
from unicon3r_cli.camera.lens import STILL, Lens
from unicon3r_cli.camera.nodes import Node
from unicon3r_cli.core.evidence import Evidence, Keyframe
from unicon3r_cli.core.geometry import (
    Array,
    invert,
    nearest_rotation,
    project,
    rays,
    resize_intrinsics,
    rigid,
    transform,
)
from unicon3r_cli.core.imaging import resize_like

NEIGHBOURS, LOOPS, ROUNDS = (-1, 1, -2, 3), 3, 2
"""The keyframes that each is matched with: those this many steps away, and this many others that see the same place."""
FOCAL_SIGMA, SCALE_SIGMA, MOST_NODES = 0.03, 0.2, 400


def revised(evidence: list[Evidence], T_odom_cam: Array, focal_known: bool) -> list[Evidence]:
    """The same evidence, with better cameras, focal length and keyframes. `T_odom_cam` is the online path."""
    keyframes, starts = dict[int, Keyframe](), dict[int, int]()
    for index, seen in enumerate(evidence):
        starts.setdefault(seen.keyframe.number, index)
        keyframes |= {k.number: replace(k, previous=None) for k in (seen.keyframe.previous, seen.keyframe) if k}
    last, times = evidence[-1].keyframe, np.array([seen.time for seen in evidence])
    if len(keyframes) < 3 or any(seen.magnification != 1 for seen in evidence):  # the adjustment has one lens
        return [replace(seen, T_odom_cam=T, revision=None) for seen, T in zip(evidence, T_odom_cam)]

    K = resize_intrinsics(last.K, *last.pictures[0].shape[1::-1])
    lens = Lens.guessed(K, 1e-6 if focal_known else FOCAL_SIGMA)
    nodes = [_node(keyframes[n], last.K, lens, start, times, T_odom_cam) for n, start in starts.items()]
    for _ in range(ROUNDS):
        for index in range(len(nodes)):
            _link(nodes, index, lens)
        for start in range(0, len(nodes) - 1, MOST_NODES):
            before = nodes[: start + MOST_NODES + 1][-1].T_odom_cam
            adjust(lens, window := nodes[start : start + MOST_NODES + 1], SCALE_SIGMA)
            for node in nodes[start + MOST_NODES + 1 :]:
                node.T_odom_cam = window[-1].T_odom_cam @ invert(before) @ node.T_odom_cam

    T_first_odom = invert(nodes[0].T_odom_cam)
    for number, node in zip(starts, nodes):
        parallax.correct(node, lens)
        old, gain = keyframes[number], node.correction(lens) * (last.K[0, 0] / keyframes[number].K[0, 0])
        keyframes[number] = replace(
            old,
            K=lens.zoomed(last.K),
            T_odom_cam=T_first_odom @ node.T_odom_cam,
            view=replace(old.view, depth=old.view.depth * gain, person_depth=old.view.person_depth * gain),
            metres_per_unit=old.metres_per_unit / float(np.exp(np.median(node.log_depth - node.guess))),
            measured=np.maximum(old.measured, node.measured),
        )
    path, K = T_first_odom @ _path(times, T_odom_cam, list(starts.values()), nodes), lens.zoomed(evidence[-1].K)
    return [
        replace(seen, K=K, T_odom_cam=T, keyframe=keyframes[seen.keyframe.number], revision=None)
        for seen, T in zip(evidence, path)
    ]


def _node(keyframe: Keyframe, K: Array, lens: Lens, frame: int, times: Array, T_odom_cam: Array) -> Node:
    """Its depth is stretched to suit `K`, the last focal length."""
    picture, guess = keyframe.pictures[0], np.log(keyframe.view.depth * (K[0, 0] / keyframe.K[0, 0]), dtype=np.float32)
    gray, people = flow.without_shading(cv2.cvtColor(picture, cv2.COLOR_RGBA2GRAY)), picture[..., 3] < 255
    corners = flow.find_corners(gray, ~people & (resize_like(keyframe.view.sky, gray) < 0.5))
    node = Node.new(times[frame], keyframe.T_odom_cam, STILL, gray, people, guess, corners, 0.0)
    around = np.clip([frame - 1, frame + 1], 0, len(times) - 1)
    # A rolling shutter skews the picture by how fast it moves.
    points = transform(T_odom_cam[frame], rays(lens.K, corners) * np.exp(node.guesses)[:, None])
    before, after = (project(lens.K, transform(invert(T), points)).clip(-1e3, 1e3) for T in T_odom_cam[around])
    node.flow = lens.flow(corners - (after - before), corners, np.ptp(times[around]))
    return node


def _link(nodes: list[Node], index: int, lens: Lens) -> None:
    node = nodes[index]
    node.links.clear()
    for step in NEIGHBOURS:
        if 0 <= index + step < len(nodes):
            node.link(nodes[index + step], lens, 0.25 * (abs(step) > 1))
    T = np.array([other.T_odom_cam for other in nodes])
    unlike = np.linalg.norm(T[:, :3, 3] - T[index, :3, 3], axis=1) / np.exp(np.median(node.log_depth))
    unlike += np.linalg.norm(T[:, :3, 2] - T[index, :3, 2], axis=1)
    tried = [index]
    for other in np.argsort(unlike)[: 12 * LOOPS]:
        # Each is from another visit than the others.
        if len(tried) <= LOOPS and abs(other - np.array(tried)).min() > 3 and node.overlap(nodes[other], lens) > 0.3:
            tried.append(other)
            node.link(nodes[other], lens, 0.3)


def _path(times: Array, T_odom_cam: Array, frames: list[int], nodes: list[Node]) -> Array:
    """Each camera keeps its place beside the keyframes before and after it."""
    place = np.interp(times, times[frames], np.arange(len(frames)))
    poses, scales = np.array([node.T_odom_cam for node in nodes]), np.exp([node.bend[2] for node in nodes])
    blend, before = np.zeros_like(T_odom_cam), place.astype(int)
    for side, share in ((before, 1 - place % 1), ((before + 1).clip(max=len(nodes) - 1), place % 1)):
        step = invert(T_odom_cam[frames][side]) @ T_odom_cam
        blend += share[:, None, None] * poses[side] @ rigid(step[:, :3, :3], step[:, :3, 3] * scales[side, None])
    return rigid(nearest_rotation(blend[:, :3, :3]), blend[:, :3, 3])
