"""Least squares for odometry: one camera against known points, or a window of keyframes together with their points."""

from dataclasses import dataclass

import numpy as np

from unicon3r_cli.geometry import Array, invert, project, rays, rigid, skew, to_matrix

PIXEL_SIGMA, LOG_DEPTH_SIGMA, TILT_SIGMA = 1.0, 0.25, 0.05


@dataclass
class Node:
    """A keyframe's part in the adjustment."""

    T_odom_cam: Array
    ids: Array
    """The points that it sees, ascending."""
    pixels: Array
    log_depths: Array
    """The scene head's, at those pixels."""
    bend: Array
    """What to add to the head's log depth at ray (x, y, 1): its dot product with these three numbers."""


def _linearise(K: Array, points_cam: Array) -> tuple[Array, Array]:
    """Derivatives of (u, v, log depth) by the point, and by a turn and shift of the camera's frame."""
    x, y, z = points_cam[..., 0], points_cam[..., 1], np.maximum(points_cam[..., 2], 1e-3)
    by_point = np.zeros((*z.shape, 3, 3))
    by_point[..., 0, 0], by_point[..., 0, 2] = K[0, 0] / z, -K[0, 0] * x / z**2
    by_point[..., 1, 1], by_point[..., 1, 2] = K[1, 1] / z, -K[1, 1] * y / z**2
    by_point[..., 2, 2] = 1 / z
    return by_point, np.concatenate([by_point @ -skew(points_cam), by_point], -1)


def _moved(T_cam_odom: Array, step: Array) -> Array:
    return rigid(to_matrix(step[..., :3]), step[..., 3:6]) @ T_cam_odom


def locate(K: Array, T_odom_cam: Array, points: Array, pixels: Array) -> tuple[Array, Array]:
    """The camera near `T_odom_cam` that sees the points at these pixels, and each point's error in pixels."""
    T, shifted = invert(T_odom_cam), np.zeros(6)
    # A turn and a sideways shift look alike in a flat or distant scene, so prefer the turn.
    stiffness = np.r_[
        np.full(3, 1e-3), np.full(3, (30 / np.median(np.linalg.norm(points - T_odom_cam[:3, 3], axis=1))) ** 2)
    ]
    for _ in range(10):
        points_cam = points @ T[:3, :3].T + T[:3, 3]
        misses = pixels - project(K, points_cam)
        errors = np.linalg.norm(misses, axis=1)
        weights = np.repeat((points_cam[:, 2] > 1e-2) / (1 + (errors / max(np.median(errors), 1.0)) ** 2), 2)
        J = _linearise(K, points_cam)[1][:, :2].reshape(-1, 6)
        step = np.linalg.solve(
            J.T * weights @ J + np.diag(stiffness), J.T * weights @ misses.ravel() - stiffness * shifted
        )
        T, shifted = _moved(T, step), shifted + step
        if np.abs(J @ step).mean() < 0.02:
            break
    return invert(T), errors


def adjust(K: Array, nodes: list[Node], ids: Array, points: Array) -> Array:
    """Refine the nodes in place and return the refined points. The first node holds the frame and the scale."""
    count = len(nodes)
    seen, measured = np.zeros((len(ids), count), bool), np.zeros((len(ids), count, 3))
    for k, node in enumerate(nodes):
        rows = np.searchsorted(ids, node.ids)
        seen[rows, k], measured[rows, k] = True, np.c_[node.pixels, node.log_depths]
    shared = seen.sum(1) > 1
    seen, measured, X = seen[shared], measured[shared], points[shared]
    directions = rays(K, measured[..., :2])
    T, bends = invert(np.array([node.T_odom_cam for node in nodes])), np.array([node.bend for node in nodes])
    sigma = np.array([PIXEL_SIGMA, PIXEL_SIGMA, LOG_DEPTH_SIGMA])

    for _ in range(5):
        X_cam = np.einsum("kij,nj->nki", T[:, :3, :3], X) + T[:, :3, 3]
        log_depths = np.log(np.maximum(X_cam[..., 2], 1e-3)) - (directions * bends).sum(-1)
        misses = (measured - np.concatenate([project(K, X_cam), log_depths[..., None]], -1)) / sigma
        squares = misses**2 @ np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]])
        roots = (seen & (X_cam[..., 2] > 1e-2))[..., None] / np.sqrt(1 + squares / 2)
        by_point, by_camera = _linearise(K, X_cam)
        by_bend = -np.array([0, 0, 1])[:, None] * directions[..., None, :]
        A = np.concatenate([by_camera, by_bend], -1) * (roots / sigma)[..., None]
        B = by_point @ T[:, :3, :3] * (roots / sigma)[..., None]
        misses *= roots

        # Eliminate the points, whose blocks are independent (the Schur complement).
        B_rows = B.reshape(len(X), 3 * count, 3)
        point_inverse = np.linalg.inv(B_rows.mT @ B_rows + 1e-6 * np.eye(3))
        point_pull = B_rows.mT @ misses.reshape(len(X), 3 * count, 1)
        coupling = (B.mT @ A).transpose(0, 2, 1, 3).reshape(len(X), 3, 9 * count)
        reduced = (point_inverse @ coupling).reshape(-1, 9 * count)
        H, pull = -coupling.reshape(-1, 9 * count).T @ reduced, -reduced.T @ point_pull.ravel()
        for k in range(count):
            own, at = A[:, k].reshape(-1, 9), slice(9 * k, 9 * k + 9)
            stiffness = np.r_[np.full(6, 1.0), np.full(2, TILT_SIGMA**-2), 1.0]
            H[at, at] += own.T @ own + np.diag(stiffness)
            pull[at] += own.T @ misses[:, k].ravel() - stiffness * np.r_[np.zeros(6), bends[k, :2], 0]
        step = np.r_[np.zeros(9), np.linalg.solve(H[9:, 9:], pull[9:])]

        move = (point_inverse @ point_pull)[..., 0] - (reduced @ step).reshape(-1, 3)
        limit = 0.3 * np.where(seen, np.abs(X_cam[..., 2]), np.inf).min(1)
        X = X + move * np.minimum(limit / (np.linalg.norm(move, axis=1) + 1e-12), 1)[:, None]
        T, bends = _moved(T, step.reshape(count, 9)), bends + step.reshape(count, 9)[:, 6:]

    for node, T_odom_cam, bend in zip(nodes[1:], invert(T[1:]), bends[1:]):
        node.T_odom_cam, node.bend = T_odom_cam, bend
    points = points.copy()
    points[shared] = X
    return points
