"""How well gaps are filled in motion capture, and how much of it is taken for pops: `true_motion.py MOCAP RESULT.npz`.

The clips are the folder's test split, at 30 FPS. Any result will do: it lends them everything but their motion.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import unicon3r_cli
from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.core.geometry import Array, to_axis_angle
from unicon3r_cli.data.motions.clips import Clip, find_clips, read_clip
from unicon3r_cli.data.motions.walks import stroll
from unicon3r_cli.export.animation.pops import without_pops
from unicon3r_cli.export.tracks import at_frames
from unicon3r_cli.result import FRAME_FIELDS, ROW_FIELDS, Result

SEEN_FRAMES = 6
GAP_FRAMES = (2, 6, 14)
WALK_SECONDS = 4
MOVED_METRES = 0.01


def as_result(clip: Clip, lender: Result) -> Result:
    frames = np.arange(len(clip.pelvis))
    result = lender.kept(ROW_FIELDS + FRAME_FIELDS, 0 * frames)
    pose = np.pad(to_axis_angle(clip.rotations), [(0, 0), (0, 55 - BODY_JOINTS), (0, 0)])
    shape = 0 * result.shape
    translation = clip.pelvis - result.body.joint_template[0]
    motion = {"pose": pose, "translation": translation, "shape": shape, "part_contact": 0 * result.part_contact}
    joints = result.body.joints(pose, translation, shape)
    return replace(result, frame=frames, time=frames / clip.fps, joints=joints, **motion)


def planted_walk(lender: Result) -> Result:
    """A synthetic one, whose feet roll from heel to toe on fixed footholds."""
    walk = stroll("walk", WALK_SECONDS, np.random.default_rng(0))
    result = as_result(Clip(walk.motion.rotations, walk.motion.joints[:, 0], walk.fps), lender)
    shape = result.shape + walk.motion.shape
    contact = (255 * walk.contact).astype(np.uint8)
    joints = result.body.joints(walk.motion.pose, walk.motion.translation, shape)
    touch = {"contact": contact, "part_contact": result.body.part_contact(contact)}
    return replace(result, shape=shape, translation=walk.motion.translation, joints=joints, **touch)


def misses(truth: Result, gap: int) -> Array:
    """Of each body joint in each frame that was taken out."""
    is_kept = truth.frame % (gap + SEEN_FRAMES) < SEEN_FRAMES
    is_kept[-gap - SEEN_FRAMES :] = True
    track = at_frames(truth.kept(ROW_FIELDS, is_kept))
    joints = truth.body.joints(track.pose, track.pelvis - truth.body.joint_template[0], truth.shape)
    return np.linalg.norm(joints - truth.joints, axis=-1)[~is_kept, :BODY_JOINTS]


def main(mocap: Path, stored: Path) -> None:
    lender = unicon3r_cli.load(stored)
    truths = [as_result(read_clip(path), lender) for path in find_clips(mocap, "test")]
    for gap in GAP_FRAMES:
        print(f"Gaps of {gap} frames: {100 * np.concatenate([misses(truth, gap) for truth in truths]).mean():.1f} cm")
    moves = np.concatenate([np.linalg.norm(without_pops(x).joints - x.joints, axis=-1).max(1) for x in truths])
    print(f"Easing pops moves a joint by over 1 cm in {(moves > MOVED_METRES).sum()} of {len(moves)} frames")
    print(f"{len(truths)} clips")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
