"""Keep a decoded body over the person in the picture.

The decoder knows depth and contact better than the fit does. But it draws a posture that it has not met towards one
that it has, and across the picture the fit is the better witness.
"""

import numpy as np

from unicon3r_cli.core.geometry import Array, to_axis_angle, to_matrix, unit
from unicon3r_cli.people.motion.fit import Fit, Fitter

ACROSS_SIGMA = 0.05
"""Metres that a well-seen landmark may be from the fit's ray."""
DEPTH_SIGMA = 0.08
"""Metres from its decoded depth."""
HEIGHT_SIGMA = 0.02
"""Metres from its decoded height, if it touches."""
TURN_SIGMA = 0.3
"""Radians from a joint's decoded rotation."""
STIFFNESS = np.diag(np.r_[np.ones(3), np.full(66, TURN_SIGMA**-2)])


def reprojected(fitter: Fitter, guess: Fit, changes: Array, seen: Array, touching: Array, up: Array) -> Array:
    """New (23, 3) changes to a guess, which is placed from the camera. `seen` and `touching` are by joint."""
    rays = unit(fitter.landmarks(guess)[0])
    fit = guess.stepped(changes.ravel())
    x, J = fitter.landmarks(fit)
    along = rays[:, :, None] * rays[:, None]
    across = (np.eye(3) - along) * (seen[fitter.joints, None, None] ** 2 / ACROSS_SIGMA) ** 2
    keep = along / DEPTH_SIGMA**2 + touching[fitter.joints, None, None] * np.outer(up, up) / HEIGHT_SIGMA**2
    rows = J.reshape(-1, J.shape[-1])
    pulls = across @ x[..., None]
    step = -np.linalg.solve(STIFFNESS + rows.T @ ((across + keep) @ J).reshape(rows.shape), rows.T @ pulls.ravel())
    changes, turn = changes + step.reshape(-1, 3), to_matrix(step[3:6]) @ to_matrix(changes[1])
    return np.r_[changes[:1], [to_axis_angle(turn)], changes[2:]]
