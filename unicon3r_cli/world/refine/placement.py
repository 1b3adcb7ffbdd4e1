"""Shift each body along its whole track, so that what touches stays put and its distance is steady. No joint turns."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.linalg import spsolve

from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.core.geometry import unit
from unicon3r_cli.core.least_squares import Terms, reweighted
from unicon3r_cli.core.runs import split_at_gaps
from unicon3r_cli.core.shapes import Indices
from unicon3r_cli.result import Result

ACROSS_SIGMA = 0.04
"""Metres that a body may shift across the picture."""
RANGE_SIGMA = 0.04
"""The same along its ray, over its distance."""
HEIGHT_SIGMA = 0.002
"""Metres that it may rise or sink while it touches."""
SLIP_SIGMA = 0.06
"""A contact's speed, in metres a second."""
DRIFT_SIGMA = 0.3
"""The shift's speed, in metres a second."""
SURGE_SIGMA = 0.7
"""The body's acceleration along its ray, in metres a second squared."""
SLIDING = 1.0
"""Metres a second above which a contact is more likely wrong."""
WALKING = 0.5
"""A body's metres a second above which its slips are left alone, since strides towards the camera are seen too
short."""
SHORT_RUN = 3
"""A run of no more frames than this stays where it is."""
CONTACT_FROM = 128.0
"""A vertex's contact, out of 255, from which it starts to hold the body."""
CONTACT_RAMP = 100
"""How much more makes it hold fully."""
FULL_CONTACT = 30
"""Vertices in contact that give a frame's slip its whole weight."""
TOUCHING = 0.5
"""The chance of contact above which a part keeps the body at its height."""
VELOCITY_SECONDS = 0.3
"""The sigma with which the pelvis's velocity is smoothed."""
ROUNDS = 3
Shifts = Float[np.ndarray, "frames 3"]


def placed(result: Result) -> Result:
    shifts = np.zeros_like(result.translation)
    for person in result.people:
        rows = np.flatnonzero(result.person == person)
        for run in split_at_gaps(rows, result.frame[rows]):
            if len(run) > SHORT_RUN:
                shifts[run] = _shifts(result, run)
    return replace(result, translation=result.translation + shifts, joints=result.joints + shifts[:, None])


def _slips(result: Result, rows: Indices) -> tuple[Float[np.ndarray, "steps 3"], Float[np.ndarray, " steps"]]:
    """How far the touching vertices move from each frame to the next, and the weight of that, from 0 to 1."""
    slips = np.zeros((len(rows) - 1, 3))
    holds = np.zeros(len(rows) - 1)
    vertices = result.mesh(rows[0])
    for index, pair in enumerate(pairwise(rows)):
        before = vertices
        vertices = result.mesh(pair[1])
        weights = ((result.contact[list(pair)].min(0) - CONTACT_FROM) / CONTACT_RAMP).clip(0, 1)
        weights *= result.joint_confidence[pair[1], result.body.vertex_joint] ** 2
        slips[index] = weights @ (vertices - before) / (weights.sum() + 1e-6)
        holds[index] = min(weights.sum() / FULL_CONTACT, 1)
    return slips, holds


def _shifts(result: Result, rows: Indices) -> Shifts:
    count = len(rows)
    seconds = np.diff(result.time[result.frame[rows]])
    to_body = result.joints[rows, 0] - result.T_world_cam[result.frame[rows], :3, 3]
    along = unit(to_body)[:, :, None] * unit(to_body)[:, None]
    stay = (np.eye(3) - along) / ACROSS_SIGMA**2 + along / (RANGE_SIGMA**2 * (to_body**2).sum(1))[:, None, None]
    stay[:, 1, 1] += (result.part_contact[rows].max(1) > TOUCHING) / HEIGHT_SIGMA**2

    speed = sparse.diags_array([-1 / seconds, 1 / seconds], offsets=[0, 1], shape=(count - 1, count))
    surge = sparse.block_diag(unit(to_body)[1:-1, None]) @ sparse.kron(speed.tocsr()[:-1, :-1] @ speed, np.eye(3))
    surge = surge / SURGE_SIGMA
    middles = result.joints[rows, :BODY_JOINTS].mean(1, dtype=float).ravel()
    prior = sparse.block_diag(stay) + sparse.kron(speed.T @ speed, np.eye(3)) / DRIFT_SIGMA**2 + surge.T @ surge

    slips, holds = _slips(result, rows)
    slip_velocities = slips / seconds[:, None]
    velocities = gaussian_filter1d(speed @ result.joints[rows, 0], VELOCITY_SECONDS / np.median(seconds), axis=0)
    holds /= 1 + (np.linalg.norm(velocities, axis=1) / WALKING) ** 4

    def solve(weights: Terms) -> Shifts:
        weighted = speed.T * weights[0]
        system = prior + sparse.kron(weighted @ speed, np.eye(3))
        right_side = -(weighted @ slip_velocities).ravel() - surge.T @ (surge @ middles)
        return spsolve(system.tocsc(), right_side).reshape(count, 3)

    def residuals_of(shifts: Shifts) -> Terms:
        return [np.linalg.norm(slip_velocities + speed @ shifts, axis=1)]

    unshifted = residuals_of(np.zeros((count, 3)))
    return reweighted(solve, residuals_of, [holds / SLIP_SIGMA**2], unshifted, SLIDING, ROUNDS)[0]
