"""Shift each body along its whole track, so that what touches stays put. No joint turns."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from unicon3r_cli.geometry import Array, unit
from unicon3r_cli.result import Result

ACROSS_SIGMA, RANGE_SIGMA, HEIGHT_SIGMA = 0.04, 0.04, 0.002
"""How far a body may go: across the picture, over its distance along the ray, and up while it touches."""
SLIP_SIGMA, SWERVE_SIGMA = 0.03, 0.5
"""A contact's speed, and the acceleration of the shift."""
SLIDING = 0.5
"""Metres a second above which a contact is more likely wrong, or really sliding."""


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
    swerve = speed.tocsr()[:-1, :-1] @ speed
    prior = sparse.block_diag(stay) + sparse.kron(swerve.T @ swerve, np.eye(3)) / SWERVE_SIGMA**2
    shifts, speeds = np.zeros((count, 3)), slips / seconds[:, None]
    for _ in range(3):
        misses = np.linalg.norm(speeds + speed @ shifts, axis=1)
        weighted = speed.T * (holds / SLIP_SIGMA**2 / (1 + (misses / SLIDING) ** 2) ** 2)
        system = prior + sparse.kron(weighted @ speed, np.eye(3))
        shifts = spsolve(system.tocsc(), -(weighted @ speeds).ravel()).reshape(count, 3)
    return shifts
