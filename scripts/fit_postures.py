"""Fit weights/postures.npz to motion capture: `fit_postures.py MOCAP_FOLDER OUT.npz`. See weights/README.md."""

import sys
from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.special import softmax

from unicon3r_cli.body.postures import Postures
from unicon3r_cli.body.skeleton import BODY_JOINTS, OTHER_JOINT
from unicon3r_cli.core.geometry import to_axis_angle
from unicon3r_cli.data.motions.clips import find_clips, read_clip

COMPONENTS, EVERY, FLOOR_RADIANS = 12, 6, 0.06


def main(folder: Path, out: Path) -> None:
    clips = find_clips(folder, "train")
    poses = np.concatenate([to_axis_angle(read_clip(path).rotations[::EVERY, 1:]) for path in clips])
    other_side = OTHER_JOINT[1:BODY_JOINTS] - 1
    poses = np.r_[poses, poses[:, other_side] * [1, -1, -1]].reshape(-1, 63)
    shares = np.eye(COMPONENTS)[kmeans2(poses, COMPONENTS, minit="++", seed=0)[1]]
    for _ in range(20):
        covariances = [np.cov(poses.T, aweights=share) + FLOOR_RADIANS**2 * np.eye(63) for share in shares.T]
        mixture = Postures(shares.mean(0), shares.T @ poses / shares.sum(0)[:, None], np.array(covariances))
        shares = softmax(mixture.log_likelihoods(poses), 1)
    np.savez_compressed(out, weights=mixture.weights, means=mixture.means, covariances=mixture.covariances)
    print(f"{len(clips)} clips, {len(poses)} poses with their mirror images")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
