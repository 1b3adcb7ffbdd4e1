"""Shift each body along its whole track, so that what touches stays put and its distance is steady. No joint turns."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.linalg import spsolve

from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.core.geometry import Array, unit
from unicon3r_cli.result import Result

ACROSS_SIGMA, RANGE_SIGMA, HEIGHT_SIGMA = 0.04, 0.04, 0.002
"""How far a body may go: across the picture, over its distance along the ray, and up while it touches."""
SLIP_SIGMA, DRIFT_SIGMA, SURGE_SIGMA = 0.06, 0.3, 0.7
"""A contact's speed, the shift's speed, and the body's acceleration along the ray."""
SLIDING, WALKING = 1.0, 0.5
"""Speeds above which a contact is more likely wrong; and a body's, above which its slips are left alone, since
strides towards the camera are seen too short."""


def placed(result: Result) -> Result:
    shifts = np.zeros_like(result.translation)
    for person in result.people:
        rows = np.flatnonzero(result.person == person)
        for run in np.split(rows, np.flatnonzero(np.diff(result.frame[rows]) > 1) + 1):
            if len(run) > 3:
                shifts[run] = _shifts(result, run)
    return replace(result, translation=result.translation + shifts, joints=result.joints + shifts[:, None])


def _shifts(result: Result, rows: Array) -> Array:
    times, count, vertices = result.time[result.frame[rows]], len(rows), result.mesh(rows[0])
    seconds, slips, holds = np.diff(times), np.zeros((count - 1, 3)), np.zeros(count - 1)
    for index, pair in enumerate(pairwise(rows)):
        before, vertices = vertices, result.mesh(pair[1])
        weights = ((result.contact[list(pair)].min(0) - 128.0) / 100).clip(0, 1)
        weights *= result.joint_confidence[pair[1], result.body.vertex_joint] ** 2
        slips[index], holds[index] = weights @ (vertices - before) / (weights.sum() + 1e-6), min(weights.sum() / 30, 1)

    to_body = result.joints[rows, 0] - result.T_world_cam[result.frame[rows], :3, 3]
    along = unit(to_body)[:, :, None] * unit(to_body)[:, None]
    stay = (np.eye(3) - along) / ACROSS_SIGMA**2 + along / (RANGE_SIGMA**2 * (to_body**2).sum(1))[:, None, None]
    stay[:, 1, 1] += (result.part_contact[rows].max(1) > 0.5) / HEIGHT_SIGMA**2
    speed = sparse.diags_array([-1 / seconds, 1 / seconds], offsets=[0, 1], shape=(count - 1, count))
    velocities = gaussian_filter1d(speed @ result.joints[rows, 0], 0.3 / np.median(seconds), axis=0)
    holds /= 1 + (np.linalg.norm(velocities, axis=1) / WALKING) ** 4
    surge = sparse.block_diag(unit(to_body)[1:-1, None]) @ sparse.kron(speed.tocsr()[:-1, :-1] @ speed, np.eye(3))
    surge, middles = surge / SURGE_SIGMA, result.joints[rows, :BODY_JOINTS].mean(1, dtype=float).ravel()
    prior = sparse.block_diag(stay) + sparse.kron(speed.T @ speed, np.eye(3)) / DRIFT_SIGMA**2 + surge.T @ surge
    shifts, speeds = np.zeros((count, 3)), slips / seconds[:, None]
    for _ in range(3):
        misses = np.linalg.norm(speeds + speed @ shifts, axis=1)
        weighted = speed.T * (holds / SLIP_SIGMA**2 / (1 + (misses / SLIDING) ** 2) ** 2)
        system = prior + sparse.kron(weighted @ speed, np.eye(3))
        shifts = spsolve(system.tocsc(), -(weighted @ speeds).ravel() - surge.T @ (surge @ middles)).reshape(count, 3)
    return shifts
