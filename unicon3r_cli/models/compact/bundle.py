"""Least squares for odometry: one camera against known points, or a window of keyframes together with their points."""

from dataclasses import dataclass, field

import numpy as np

from unicon3r_cli.geometry import Array, invert, project, rays, rigid, skew, to_matrix

PIXEL_SIGMA, LOG_DEPTH_SIGMA, TILT_SIGMA = 1.0, 0.25, 0.05
ITERATIONS = 5


@dataclass
class Lens:
    """What is learned about the camera itself."""

    K_guess: Array
    certainty: Array
    """One over the variance of each of `values`."""
    values: Array = field(default_factory=lambda: np.zeros(3))
    """`log_zoom`, and the seconds that a rolling shutter takes to cross the picture rightwards and downwards."""

    @property
    def log_zoom(self) -> float:
        """The focal length against the first guess. Depth grows with it, so that things keep their width."""
        return float(self.values[0])

    def smear(self, pixels: Array, flow: Array) -> Array:
        """(..., 2, 2): how far a second of each rolling shutter would have moved these pixels."""
        places = pixels / self.K_guess[:2, 2] / 2 - 0.5
        velocities = (places[..., None, :] @ flow[..., :2, :] + flow[..., 2:, :])[..., 0, :]
        return velocities[..., :, None] * places[..., None, :]

    def flow(self, before: Array, after: Array, seconds: float) -> Array:
        """(3, 2): pixels a second, as an affine function of the place in the picture."""
        places = np.c_[after / self.K_guess[:2, 2] / 2 - 0.5, np.ones(len(after))]
        return np.linalg.solve(places.T @ places + 0.1 * np.eye(3), places.T @ (after - before)) / seconds

    def steadied(self, pixels: Array, flow: Array) -> Array:
        """Where the pixels would be if the whole picture were taken at once."""
        return pixels - self.smear(pixels, flow) @ self.values[1:]

    def rays(self, pixels: Array, flow: Array) -> Array:
        """The points at depth 1 behind pixels that were taken during `flow`."""
        return rays(self.K, self.steadied(pixels, flow))

    def zoomed(self, K: Array) -> Array:
        return K * np.exp(self.log_zoom * np.array([1, 1, 0]))

    @property
    def K(self) -> Array:
        return self.zoomed(self.K_guess)


@dataclass
class Node:
    """A keyframe's part in the adjustment."""

    T_odom_cam: Array
    ids: Array
    """The points that it sees, ascending."""
    pixels: Array
    log_depths: Array
    """The scene head's, at those pixels."""
    flow: Array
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


def adjust(lens: Lens, nodes: list[Node], ids: Array, points: Array) -> Array:
    """Refine the lens and the nodes in place, and return the refined points. The first node holds frame and scale."""
    count = len(nodes)
    seen, measured = np.zeros((len(ids), count), bool), np.zeros((len(ids), count, 3))
    for k, node in enumerate(nodes):
        rows = np.searchsorted(ids, node.ids)
        seen[rows, k], measured[rows, k] = True, np.c_[node.pixels, node.log_depths]
    shared = seen.sum(1) > 1
    seen, measured, X = seen[shared], measured[shared], points[shared]
    directions, lens_before = rays(lens.K_guess, measured[..., :2]), lens.values
    smear = lens.smear(measured[..., :2], np.array([node.flow for node in nodes]))
    T, bends = invert(np.array([node.T_odom_cam for node in nodes])), np.array([node.bend for node in nodes])
    sigma = np.array([PIXEL_SIGMA, PIXEL_SIGMA, LOG_DEPTH_SIGMA])
    # Each node has a turn, a shift and a bend; the lens comes last.
    stiffness = np.r_[np.tile(np.r_[np.ones(6), np.full(2, TILT_SIGMA**-2), 1], count), lens.certainty]

    for _ in range(ITERATIONS):
        X_cam = np.einsum("kij,nj->nki", T[:, :3, :3], X) + T[:, :3, 3]
        log_depths = np.log(np.maximum(X_cam[..., 2], 1e-3)) - (directions * bends).sum(-1) - lens.log_zoom
        pixels = project(lens.K, X_cam)
        misses = (measured - np.concatenate([pixels + smear @ lens.values[1:], log_depths[..., None]], -1)) / sigma
        squares = misses**2 @ np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]])
        roots = (seen & (X_cam[..., 2] > 1e-2))[..., None] / np.sqrt(1 + squares / 2)
        by_point, by_camera = _linearise(lens.K, X_cam)
        by_bend = -np.array([0, 0, 1])[:, None] * directions[..., None, :]
        by_zoom = np.concatenate([pixels - lens.K[:2, 2], -np.ones((*seen.shape, 1))], -1)[..., None]
        by_shutter = np.concatenate([smear, np.zeros((*seen.shape, 1, 2))], -2)
        A = np.concatenate([by_camera, by_bend, by_zoom, by_shutter], -1) * (roots / sigma)[..., None]
        B = by_point @ T[:, :3, :3] * (roots / sigma)[..., None]
        misses *= roots

        # Eliminate the points, whose blocks are independent (the Schur complement).
        B_rows, blocks = B.reshape(len(X), 3 * count, 3), (B.mT @ A).transpose(0, 2, 1, 3)
        point_inverse = np.linalg.inv(B_rows.mT @ B_rows + 1e-6 * np.eye(3))
        point_pull = B_rows.mT @ misses.reshape(len(X), 3 * count, 1)
        coupling = np.dstack([blocks[..., :9].reshape(len(X), 3, 9 * count), blocks[..., 9:].sum(2)])
        reduced = (point_inverse @ coupling).reshape(-1, len(stiffness))
        strain = np.r_[np.c_[np.zeros((count, 6)), bends * [1, 1, 0]].ravel(), lens.values - lens_before]
        H = np.diag(stiffness) - coupling.reshape(-1, len(stiffness)).T @ reduced
        pull = -stiffness * strain - reduced.T @ point_pull.ravel()
        for k in range(count):
            own, at = A[:, k].reshape(-1, 12), np.r_[9 * k : 9 * k + 9, -3:0]
            H[np.ix_(at, at)] += own.T @ own
            pull[at] += own.T @ misses[:, k].ravel()
        covariance = np.linalg.inv(H[9:, 9:])
        step = np.r_[np.zeros(9), covariance @ pull[9:]]
        step /= max(abs(step[-3]) / 0.15, 1)

        move = (point_inverse @ point_pull)[..., 0] - (reduced @ step).reshape(-1, 3)
        limit = 0.3 * np.where(seen, np.abs(X_cam[..., 2]), np.inf).min(1)
        X = X + move * np.minimum(limit / (np.linalg.norm(move, axis=1) + 1e-12), 1)[:, None]
        T, bends = _moved(T, step[:-3].reshape(count, 9)), bends + step[:-3].reshape(count, 9)[:, 6:]
        lens.values = np.clip(lens.values + step[-3:], [-0.7, -0.05, -0.05], [1.4, 0.05, 0.05])

    # Windows overlap, so each adds only its share of what it knows about the lens.
    lens.certainty += (1 / covariance.diagonal()[-3:] - lens.certainty).clip(0) / count
    for node, T_odom_cam, bend in zip(nodes[1:], invert(T[1:]), bends[1:]):
        node.T_odom_cam, node.bend = T_odom_cam, bend
    points = points.copy()
    points[shared] = X
    return points
