"""Least squares for odometry: one camera against known points, or a window of keyframes with their corners' depths."""

from typing import NamedTuple

import numpy as np

from unicon3r_cli.camera.lens import HIGHEST, LOWEST, Lens, magnified
from unicon3r_cli.camera.nodes import Link, Node
from unicon3r_cli.core.geometry import Array, invert, project, rays, rigid, skew, to_matrix, transform

LOG_DEPTH_SIGMA, TILT_SIGMA, SCALE_SIGMA = 0.15, 0.05, 0.02
MIN_PIXEL_SIGMA, DOUBT = 0.12, 2.0
"""A match's error is taken to be `DOUBT` times the usual miss, since neighbours' errors are alike."""
LENS_SHARE = 0.15
"""Windows overlap, so each counts for only this share of what it knows about the lens."""
ITERATIONS = 4
POSE, BEND, LENS = 6, 3, 4


def _linearise(K: Array, points_cam: Array) -> tuple[Array, Array]:
    """Derivatives of the pixel by the point, and by a turn and shift of the camera's frame."""
    x, y, z = points_cam[..., 0], points_cam[..., 1], np.maximum(points_cam[..., 2], 1e-3)
    by_point = np.zeros((*z.shape, 2, 3))
    by_point[..., 0, 0], by_point[..., 0, 2] = K[0, 0] / z, -K[0, 0] * x / z**2
    by_point[..., 1, 1], by_point[..., 1, 2] = K[1, 1] / z, -K[1, 1] * y / z**2
    return by_point, np.concatenate([by_point @ -skew(points_cam), by_point], -1)


def _moved(T_cam_odom: Array, step: Array) -> Array:
    return rigid(to_matrix(step[..., :3]), step[..., 3:6]) @ T_cam_odom


class Located(NamedTuple):
    T_odom_cam: Array
    log_magnification: float
    errors: Array
    """Each point's, in pixels."""


def locate(K: Array, T_odom_cam: Array, points: Array, pixels: Array, zooming: bool = False) -> Located:
    """The camera near `T_odom_cam` that sees the points at these pixels. If `zooming`, it may not shift."""
    T, shifted, zoom = invert(T_odom_cam), np.zeros(6), 0.0
    # A turn and a sideways shift look alike in a flat or distant scene, so prefer the turn.
    stiffness = np.r_[
        np.full(3, 1e-3), np.full(3, (30 / np.median(np.linalg.norm(points - T_odom_cam[:3, 3], axis=1))) ** 2)
    ]
    for _ in range(10):
        points_cam, zoomed = transform(T, points), magnified(K, zoom)
        misses = pixels - (seen := project(zoomed, points_cam))
        errors = np.linalg.norm(misses, axis=1)
        weights = np.repeat((points_cam[:, 2] > 1e-2) / (1 + (errors / max(np.median(errors), 1.0)) ** 2), 2)
        J = _linearise(zoomed, points_cam)[1].reshape(-1, 6)
        if zooming:
            J[:, 3:5], J[:, 5] = 0, (seen - K[:2, 2]).ravel()
        step = np.linalg.solve(
            J.T * weights @ J + np.diag(stiffness), J.T * weights @ misses.ravel() - stiffness * shifted
        )
        T, shifted = _moved(T, step * np.repeat([1, not zooming], 3)), shifted + step
        zoom = float(np.clip(shifted[5], -1, 1)) * zooming
        if np.abs(J @ step).mean() < 0.02:
            break
    return Located(invert(T), zoom, errors)


def _link_rows(lens: Lens, node: Node, link: Link, flaws: tuple[Array, Array], T_other_node: Array) -> Array:
    """(matches, 2, columns), weighted: derivatives by both poses, the lens and the log depth, then the misses."""
    K, R, depths = lens.K, T_other_node[:3, :3], np.exp(node.log_depths[link.rows] + lens.log_zoom)[:, None]
    own = rays(K, node.corners[link.rows] - flaws[0] @ lens.values[1:]) * depths
    seen = own @ R.T + T_other_node[:3, 3]
    pixels = project(K, seen)
    misses = link.pixels - flaws[1] @ lens.values[1:] - pixels
    by_seen, by_other = _linearise(K, seen)
    by_own = (by_seen.reshape(-1, 3) @ R).reshape(-1, 2, 3)
    by_zoom = pixels - K[:2, 2] + by_own[..., 2] * depths
    by_flaws = flaws[1] - by_own[..., :2] @ flaws[0] * (depths / K[0, 0])[..., None]
    columns = [by_own @ skew(own), -by_own, by_other, by_zoom[..., None], by_flaws, by_own @ own[..., None]]
    roll = np.arctan2(R[1, 0] - R[0, 1], R[0, 0] + R[1, 1])
    rows = node.sharpness[link.rows] @ to_matrix(np.array([0, 0, -roll]))[:2, :2] @ np.dstack([*columns, misses])
    errors = np.hypot(*rows[..., -1].T)
    usual = max(float(np.median(errors)), MIN_PIXEL_SIGMA)
    roots = (seen[:, 2] > 0.05 * depths[:, 0]) / (DOUBT * usual) / np.sqrt(1 + (errors / usual / 2) ** 2)
    return rows * roots[:, None, None]


def adjust(lens: Lens, window: list[Node], scale_sigma: float = SCALE_SIGMA) -> None:
    """Refine the lens and the window's nodes in place. Its first node, and older ones that it links to, anchor it."""
    older = {link.other: None for node in window for link in node.links if link.other not in window}
    nodes, stride = [*window, *older], POSE + BEND
    size, index = stride * len(nodes) + LENS, {node: k for k, node in enumerate(nodes)}
    T, lens_at = invert(np.array([node.T_odom_cam for node in nodes])), np.arange(size - LENS, size)
    flaws = {
        id(link): (lens.flaws(node.corners[link.rows], node.flow), lens.flaws(link.pixels, link.other.flow))
        for node in window
        for link in node.links
    }
    reach = np.exp(np.median(window[-1].log_depth) + lens.log_zoom)
    # Anchors give a little, or their own errors would bend the window.
    holds = np.r_[3e5 if older else 1e10, np.ones(len(window) - 1), np.full(len(older), 1e6)]
    scales = np.where(np.arange(len(nodes)) == len(window) - 1, 10, scale_sigma**-2)
    poses = holds[:, None] * np.repeat([1, reach**-2], 3)
    stiffness = np.r_[
        np.c_[poses, np.full((len(nodes), 2), TILT_SIGMA**-2), scales].ravel(), lens.certainty / LENS_SHARE
    ]
    strain = np.r_[np.ravel([[*np.zeros(POSE), *node.bend[:2], 0] for node in nodes]), np.zeros(LENS)]

    for _ in range(ITERATIONS):
        H, pull, depth_terms = np.diag(stiffness), -stiffness * strain, []
        for k, node in enumerate(window):
            # The head's guesses tie each depth to the node's bend. Then each depth is eliminated (Schur's complement).
            misses, by_bend = node.bent(lens) - node.log_depths, rays(lens.K_guess, node.corners)
            guessed = 1 / (LOG_DEPTH_SIGMA**2 + misses**2 / 2)
            # Only the columns that this node has to do with: its own, the lens's, and each link's other pose.
            others = (stride * index[link.other] + np.arange(POSE) for link in node.links)
            columns = np.concatenate([stride * k + np.arange(stride), lens_at, *others])
            own, own_pull, coupling = guessed.copy(), guessed * misses, np.zeros((len(misses), len(columns)))
            block, block_pull = np.zeros((len(columns),) * 2), np.zeros(len(columns))
            coupling[:, POSE:stride] = -by_bend * guessed[:, None]
            block[POSE:stride, POSE:stride], block_pull[POSE:stride] = (
                by_bend.T * guessed @ by_bend,
                -by_bend.T @ own_pull,
            )
            for number, link in enumerate(node.links):
                rows = _link_rows(lens, node, link, flaws[id(link)], T[index[link.other]] @ invert(T[k]))
                at = np.r_[:POSE, stride + LENS + POSE * number + np.arange(POSE), stride : stride + LENS]
                flat = rows.reshape(-1, 18)
                products, by_depth = flat.T @ flat, np.einsum("nr,nrc->nc", rows[..., -2], rows)
                block[np.ix_(at, at)] += products[:-2, :-2]
                block_pull[at] += products[:-2, -1]
                coupling[np.ix_(link.rows, at)] += by_depth[:, :-2]
                own[link.rows] += by_depth[:, -2]
                own_pull[link.rows] += by_depth[:, -1]
            np.add.at(H, np.ix_(columns, columns), block - coupling.T / own @ coupling)
            np.add.at(pull, columns, block_pull - coupling.T @ (own_pull / own))
            depth_terms.append((own, own_pull, coupling, columns))
            node.parallax = 1 - guessed / own
        solved = np.linalg.solve(H, np.c_[pull, np.eye(size, LENS, LENS - size)])
        step, lens_variance = solved[:, 0], solved[-LENS:, 1:].diagonal()
        step /= max(abs(step[-LENS]) / 0.15, 1)
        steps, strain = step[:-LENS].reshape(-1, stride), strain + step
        T, lens.values = _moved(T, steps), np.clip(lens.values + step[-LENS:], LOWEST, HIGHEST)
        for node, node_step, (own, own_pull, coupling, columns) in zip(window, steps, depth_terms):
            node.bend = node.bend + node_step[POSE:]
            node.log_depths = node.log_depths + ((own_pull - coupling @ step[columns]) / own).clip(-0.5, 0.5)

    lens.certainty = np.maximum(lens.certainty, LENS_SHARE / lens_variance)
    for node, T_odom_cam in zip(window, invert(T)):
        node.T_odom_cam = T_odom_cam
