"""Fit weights/postures.npz to motion capture: `fit_postures.py MOCAP_FOLDER OUT.npz`. See weights/README.md."""

import csv
import sys
from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.special import softmax

from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.postures import Postures
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, JOINT_NAMES, PARENTS, SIDES, mirrored
from unicon3r_cli.geometry import Array, rotation_between, to_axis_angle, to_matrix

COMPONENTS, EVERY, FLOOR_RADIANS = 12, 6, 0.06
NAMES = JOINT_NAMES[:BODY_JOINTS]
LIMBS = (("hip", "knee"), ("knee", "ankle"), ("shoulder", "elbow"), ("elbow", "wrist"))


def retarget(path: Path) -> Array:
    """(T, 21, 3) poses of our body whose limbs point as the clip's do."""
    clip = np.load(path)
    rotations = to_matrix(clip["rot"][::EVERY])
    for joint, parent in list(enumerate(clip["parents"]))[1:]:
        rotations[:, joint] = rotations[:, parent] @ rotations[:, joint]
    theirs = [name.replace("left_", "l_").replace("right_", "r_").replace("foot", "toe") for name in NAMES]
    source = [list(clip["names"]).index(name) for name in theirs]
    rotations = rotations[:, source]
    rest = default_body().joint_template
    for start, end in ((JOINT[f"{side}_{a}"], JOINT[f"{side}_{b}"]) for side in SIDES for a, b in LIMBS):
        rotations[:, start] @= rotation_between(rest[end] - rest[start], clip["offsets"][source[end]])
    return to_axis_angle(rotations[:, PARENTS[1:BODY_JOINTS]].swapaxes(-1, -2) @ rotations[:, 1:])


def main(folder: Path, out: Path) -> None:
    with (folder / "index.tsv").open() as index:
        rows = [
            r for r in csv.DictReader(index, delimiter="\t") if r["split"] == "train" and "glitch" not in r["flags"]
        ]
    poses = np.concatenate([retarget(folder / "clips" / f"{row['clip']}.npz") for row in rows])
    other_side = [JOINT[mirrored(name)] - 1 for name in NAMES[1:]]
    poses = np.r_[poses, poses[:, other_side] * [1, -1, -1]].reshape(-1, 63)
    shares = np.eye(COMPONENTS)[kmeans2(poses, COMPONENTS, minit="++", seed=0)[1]]
    for _ in range(20):
        covariances = [np.cov(poses.T, aweights=share) + FLOOR_RADIANS**2 * np.eye(63) for share in shares.T]
        mixture = Postures(shares.mean(0), shares.T @ poses / shares.sum(0)[:, None], np.array(covariances))
        shares = softmax(mixture.log_likelihoods(poses), 1)
    np.savez_compressed(out, weights=mixture.weights, means=mixture.means, covariances=mixture.covariances)
    print(f"{len(rows)} clips, {len(poses)} poses with their mirror images")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
