"""Least squares for odometry: one camera against known points, or a window of keyframes with their corners' depths."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from unicon3r_cli.camera.lens import HIGHEST, LOWEST, Lens, magnified
from unicon3r_cli.camera.nodes import Link, Node
from unicon3r_cli.core.geometry import invert, project, rays, rigid, skew, to_matrix, transform
from unicon3r_cli.core.least_squares import cauchy_inflation, solve_with_prior
from unicon3r_cli.core.shapes import Indices, Intrinsics, PerPoint, Pixels, Points, Transform, Transforms

LOG_DEPTH_SIGMA = 0.15
"""The error of the scene head's log depth at a corner, after its node's bend."""
TILT_SIGMA = 0.05
"""The prior's, for the two slopes of a node's bend."""
SCALE_SIGMA = 0.02
"""For the change in the constant of a node's bend, during one adjustment."""
MIN_PIXEL_SIGMA = 0.12
"""The least that a link's median residual is taken to be."""
SIGMA_INFLATION = 2.0
"""A match's sigma over its link's median residual. It is above one since neighbours' errors are alike."""
LENS_SHARE = 0.15
"""Windows overlap, so each counts for only this share of what it knows about the lens."""
ITERATIONS = 4
POSE = 6
BEND = 3
LENS = 4
"""How many unknowns a node's pose, its bend and the lens have."""
STRIDE = POSE + BEND
COLUMNS = 2 * POSE + LENS + 2
"""Of a link's rows: two poses, the lens, a log depth and the residual."""
NEWEST_SCALE_PRECISION = 10
"""One over that variance for the newest node, whose scale has not been adjusted before."""
FIRST_PRECISION = 1e10
"""One over the variance of the window's first pose, in radians and median depths, where it is the only anchor."""
LINKED_FIRST_PRECISION = 3e5
"""The same where older nodes anchor the window too. Anchors give a little, or their own errors would bend it."""
OLDER_PRECISION = 1e6
"""The same for those older nodes."""
MAX_FOCAL_STEP = 0.15
"""In the log focal length. A step that would change it by more is shortened as a whole."""
MAX_DEPTH_STEP = 0.5
"""In a corner's log depth."""
NEAREST_SHARE = 0.05
"""A match counts only if its depth in the other camera is at least this share of that in its own."""
TURN_PRECISION = 1e-3
"""From here on, of `locate`. One over the variance of a turn, in radians: next to no prior."""
SHIFT_PIXELS = 30
"""A shift by the points' median distance costs as much as one residual of this many pixels."""
LOCATE_ITERATIONS = 10
CONVERGED_PIXELS = 0.02
"""The mean movement of the points below which a step is the last."""
MIN_DEPTH = 1e-2
"""In odometry's units. Nearer points, and those behind the camera, do not count."""
MIN_ROBUST_PIXELS = 1.0
"""The least scale of the robust loss, which is otherwise the median error."""
Distortions = Float[np.ndarray, "matches 2 3"]


def _linearise(
    K: Intrinsics, points_cam: Points
) -> tuple[Float[np.ndarray, "points 2 3"], Float[np.ndarray, "points 2 6"]]:
    """Derivatives of the pixel by the point, and by a turn and shift of the camera's frame."""
    x = points_cam[..., 0]
    y = points_cam[..., 1]
    z = np.maximum(points_cam[..., 2], 1e-3)
    by_point = np.zeros((*z.shape, 2, 3))
    by_point[..., 0, 0] = K[0, 0] / z
    by_point[..., 0, 2] = -K[0, 0] * x / z**2
    by_point[..., 1, 1] = K[1, 1] / z
    by_point[..., 1, 2] = -K[1, 1] * y / z**2
    return by_point, np.concatenate([by_point @ -skew(points_cam), by_point], -1)


def _moved(T_cam_odom: Transforms, step: Float[np.ndarray, "*batch unknowns"]) -> Transforms:
    return rigid(to_matrix(step[..., :3]), step[..., 3:6]) @ T_cam_odom


class Located(NamedTuple):
    T_odom_cam: Transform
    log_magnification: float
    errors: PerPoint
    """Each point's, in pixels."""


def locate(K: Intrinsics, T_odom_cam: Transform, points_odom: Points, pixels: Pixels, zooming: bool = False) -> Located:
    """The camera near `T_odom_cam` that sees the points at these pixels. If `zooming`, it may not shift."""
    T_cam_odom = invert(T_odom_cam)
    offset = np.zeros(POSE)
    zoom = 0.0
    # A turn and a sideways shift look alike in a flat or distant scene, so prefer the turn.
    distance = np.median(np.linalg.norm(points_odom - T_odom_cam[:3, 3], axis=1))
    precision = np.repeat([TURN_PRECISION, (SHIFT_PIXELS / distance) ** 2], 3)
    for _ in range(LOCATE_ITERATIONS):
        points_cam = transform(T_cam_odom, points_odom)
        K_zoomed = magnified(K, zoom)
        projected = project(K_zoomed, points_cam)
        residuals = pixels - projected
        errors = np.linalg.norm(residuals, axis=1)
        weights = (points_cam[:, 2] > MIN_DEPTH) / cauchy_inflation(errors, max(np.median(errors), MIN_ROBUST_PIXELS))
        J = _linearise(K_zoomed, points_cam)[1].reshape(-1, POSE)
        if zooming:  # the zoom takes the place of the shift forwards
            J[:, 3:5] = 0
            J[:, 5] = (projected - K[:2, 2]).ravel()
        step = solve_with_prior(J, residuals.ravel(), precision, np.repeat(weights, 2), offset)
        T_cam_odom = _moved(T_cam_odom, step * np.repeat([1, not zooming], 3))
        offset = offset + step
        zoom = float(np.clip(offset[5], -1, 1)) * zooming
        if np.abs(J @ step).mean() < CONVERGED_PIXELS:
            break
    return Located(invert(T_cam_odom), zoom, errors)


def _link_rows(
    lens: Lens, node: Node, link: Link, distortions: tuple[Distortions, Distortions], T_other_node: Transform
) -> Float[np.ndarray, "matches 2 columns"]:
    """Weighted derivatives by both poses, the lens and the log depth, then the weighted residuals."""
    K = lens.K
    R_other_node = T_other_node[:3, :3]
    own_distortions, other_distortions = distortions
    depths = np.exp(node.log_depths[link.rows] + lens.log_zoom)[:, None]
    points_node = rays(K, node.corners[link.rows] - own_distortions @ lens.values[1:]) * depths
    points_other = points_node @ R_other_node.T + T_other_node[:3, 3]
    pixels = project(K, points_other)
    residuals = link.pixels - other_distortions @ lens.values[1:] - pixels

    by_point_other, by_other_pose = _linearise(K, points_other)
    by_point = (by_point_other.reshape(-1, 3) @ R_other_node).reshape(-1, 2, 3)
    by_zoom = pixels - K[:2, 2] + by_point[..., 2] * depths
    by_distortion = other_distortions - by_point[..., :2] @ own_distortions * (depths / K[0, 0])[..., None]
    by_depth = by_point @ points_node[..., None]
    columns = [by_point @ skew(points_node), -by_point, by_other_pose, by_zoom[..., None], by_distortion, by_depth]

    roll = np.arctan2(R_other_node[1, 0] - R_other_node[0, 1], R_other_node[0, 0] + R_other_node[1, 1])
    rows = node.sharpness[link.rows] @ to_matrix(np.array([0, 0, -roll]))[:2, :2] @ np.dstack([*columns, residuals])
    errors = np.hypot(*rows[..., -1].T)
    sigma = SIGMA_INFLATION * max(float(np.median(errors)), MIN_PIXEL_SIGMA)
    in_front = points_other[:, 2] > NEAREST_SHARE * depths[:, 0]
    return rows * (in_front / sigma / np.sqrt(cauchy_inflation(errors, sigma)))[:, None, None]


class _NodeEquations:
    """One node's part of the normal equations, in its corners' log depths and the unknowns that it has to do with.

    Those are its own pose and bend, the lens, and the other pose of each link. `columns` says where they are among
    the window's.
    """

    def __init__(self, node: Node, lens: Lens, columns: Indices) -> None:
        """Starts from the head's guesses, which tie each depth to the node's bend."""
        residuals = node.bent(lens) - node.log_depths
        by_bend = rays(lens.K_guess, node.corners)
        self.columns = columns
        self.guess_precision = 1 / (LOG_DEPTH_SIGMA**2 + residuals**2 / 2)
        self.depth_precision = self.guess_precision.copy()
        self.depth_right_side = self.guess_precision * residuals
        self.coupling = np.zeros((len(residuals), len(columns)))
        self.coupling[:, POSE:STRIDE] = -by_bend * self.guess_precision[:, None]
        self.block = np.zeros((len(columns),) * 2)
        self.block[POSE:STRIDE, POSE:STRIDE] = by_bend.T * self.guess_precision @ by_bend
        self.right_side = np.zeros(len(columns))
        self.right_side[POSE:STRIDE] = -by_bend.T @ self.depth_right_side

    def add_link(self, number: int, link: Link, rows: Float[np.ndarray, "matches 2 columns"]) -> None:
        at = np.r_[:POSE, STRIDE + LENS + POSE * number + np.arange(POSE), STRIDE : STRIDE + LENS]
        flat = rows.reshape(-1, COLUMNS)
        products = flat.T @ flat
        by_depth = np.einsum("nr,nrc->nc", rows[..., -2], rows)
        self.block[np.ix_(at, at)] += products[:-2, :-2]
        self.right_side[at] += products[:-2, -1]
        self.coupling[np.ix_(link.rows, at)] += by_depth[:, :-2]
        self.depth_precision[link.rows] += by_depth[:, -2]
        self.depth_right_side[link.rows] += by_depth[:, -1]

    def add_to(self, H: Float[np.ndarray, "unknowns unknowns"], right_side: Float[np.ndarray, " unknowns"]) -> None:
        """With the depths eliminated (Schur's complement)."""
        block = self.block - self.coupling.T / self.depth_precision @ self.coupling
        np.add.at(H, np.ix_(self.columns, self.columns), block)
        depth_steps = self.depth_right_side / self.depth_precision
        np.add.at(right_side, self.columns, self.right_side - self.coupling.T @ depth_steps)

    def depth_steps(self, step: Float[np.ndarray, " unknowns"]) -> PerPoint:
        """Those that go with a step in the window's unknowns."""
        return (self.depth_right_side - self.coupling @ step[self.columns]) / self.depth_precision


def _prior_precision(lens: Lens, window: list[Node], older: int, scale_sigma: float) -> Float[np.ndarray, " unknowns"]:
    """For the pose and bend of each node in the window and of the `older` ones after them, then for the lens."""
    count = len(window) + older
    depth = np.exp(np.median(window[-1].log_depth) + lens.log_zoom)
    first = LINKED_FIRST_PRECISION if older else FIRST_PRECISION
    poses = np.r_[first, np.ones(len(window) - 1), np.full(older, OLDER_PRECISION)][:, None] * np.repeat(
        [1, depth**-2], 3
    )
    scales = np.where(np.arange(count) == len(window) - 1, NEWEST_SCALE_PRECISION, scale_sigma**-2)
    return np.r_[np.c_[poses, np.full((count, 2), TILT_SIGMA**-2), scales].ravel(), lens.precision / LENS_SHARE]


def adjust(lens: Lens, window: list[Node], scale_sigma: float = SCALE_SIGMA) -> None:
    """Refine the lens and the window's nodes in place. Its first node, and older ones that it links to, anchor it."""
    older = {link.other: None for node in window for link in node.links if link.other not in window}
    nodes = [*window, *older]
    index = {node: k for k, node in enumerate(nodes)}
    size = STRIDE * len(nodes) + LENS
    T_cam_odom = invert(np.array([node.T_odom_cam for node in nodes]))
    distortions = {
        id(link): (lens.distortions(node.corners[link.rows], node.flow), lens.distortions(link.pixels, link.other.flow))
        for node in window
        for link in node.links
    }
    precision = _prior_precision(lens, window, len(older), scale_sigma)
    offset = np.r_[np.ravel([[*np.zeros(POSE), *node.bend[:2], 0] for node in nodes]), np.zeros(LENS)]

    def equations_of(node: Node) -> _NodeEquations:
        others = (STRIDE * index[link.other] + np.arange(POSE) for link in node.links)
        columns = np.concatenate([STRIDE * index[node] + np.arange(STRIDE), np.arange(size - LENS, size), *others])
        equations = _NodeEquations(node, lens, columns)
        for number, link in enumerate(node.links):
            T_other_node = T_cam_odom[index[link.other]] @ invert(T_cam_odom[index[node]])
            equations.add_link(number, link, _link_rows(lens, node, link, distortions[id(link)], T_other_node))
        return equations

    for _ in range(ITERATIONS):
        H = np.diag(precision)
        right_side = -precision * offset
        parts = [equations_of(node) for node in window]
        for node, equations in zip(window, parts):
            equations.add_to(H, right_side)
            node.parallax = 1 - equations.guess_precision / equations.depth_precision
        solved = np.linalg.solve(H, np.c_[right_side, np.eye(size, LENS, LENS - size)])
        lens_variance = solved[-LENS:, 1:].diagonal()
        step = solved[:, 0]
        step /= max(abs(step[-LENS]) / MAX_FOCAL_STEP, 1)
        node_steps = step[:-LENS].reshape(-1, STRIDE)
        offset = offset + step
        T_cam_odom = _moved(T_cam_odom, node_steps)
        lens.values = np.clip(lens.values + step[-LENS:], LOWEST, HIGHEST)
        for node, node_step, equations in zip(window, node_steps, parts):
            node.bend = node.bend + node_step[POSE:]
            node.log_depths = node.log_depths + equations.depth_steps(step).clip(-MAX_DEPTH_STEP, MAX_DEPTH_STEP)

    lens.precision = np.maximum(lens.precision, LENS_SHARE / lens_variance)
    for node, T_odom_cam in zip(window, invert(T_cam_odom)):
        node.T_odom_cam = T_odom_cam
