"""Fit the default body to a person's masked points: for its size, since the betas mean nothing to it, and its place."""

import cv2
import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import KDTree

from unicon3r_cli.body.model import default_body, forward_kinematics, skin
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.geometry import pixel_index, project, rays

SMALLEST = 0.45
LARGEST = 1.3
"""A fitted size outside these, in average bodies, is not believed."""
MIN_SPAN = 1.0
"""Metres that an average body must span in the picture. Seen end on, its span tells more of its pose than its size."""
REACH = 1.0
"""Metres across the picture that a body may be from its points."""
DEPTH_TOLERANCE = 1
"""Metres that a person's points may lie from their median depth."""
THICKNESS = 0.06
"""Metres that a body's points lie before its middle."""
MIN_DEPTH = 0.3
"""In metres. Nearer points and heads are not used."""
MIN_PIXELS = 30
VERTEX_STRIDE = 4
"""One vertex in this many stands for the body's outline."""
FARTHEST_PIXEL = 1e4
"""Vertices behind the camera project far outside the picture, and are brought in to this."""
OCCLUDER_REACH = 0.08
"""Metres beyond each end of a body at which something in front of it is looked for."""
OCCLUDER_DEPTH_RATIO = 0.9
OCCLUDER_GAP = 0.3
"""What is there hides the body if it is nearer than that share of the end's depth, less this many metres."""
ITERATIONS = 3

Fit = tuple[float, Float[np.ndarray, "3"]]
"""A size, NaN if the body is cut off; and the head in the camera's frame, NaN if the body has no points."""


def fit_masked(
    rotations: Float[np.ndarray, "people 55 3 3"],
    head_cam: Float[np.ndarray, "people 3"],
    K: Float[np.ndarray, "3 3"],
    depth: Float[np.ndarray, "height width"],
    mask: Bool[np.ndarray, "height width"],
) -> list[Fit]:
    offsets = np.array([_vertices_from_head(R) for R in rotations])[:, ::VERTEX_STRIDE]
    pixels = np.argwhere(mask)[:, ::-1] + 0.5
    outlines = project(K, offsets + head_cam[:, None])
    distances, nearest = KDTree(outlines.reshape(-1, 2).clip(-FARTHEST_PIXEL, FARTHEST_PIXEL)).query(pixels)
    components = cv2.connectedComponents(mask.astype(np.uint8))[1][mask]
    depths = depth[mask]
    fits = []
    for row, head in enumerate(head_cam):
        own = (nearest // offsets.shape[1] == row) & (depths > MIN_DEPTH)
        own &= np.isin(components, components[own & (distances * head[2] < REACH * K[0, 0])])
        own &= abs(depths - np.median(depths[own] if own.any() else 0)) < DEPTH_TOLERANCE
        found = own.sum() >= MIN_PIXELS and head[2] > MIN_DEPTH
        fits.append(_fit(offsets[row], head, pixels[own], K, depth) if found else (np.nan, head * np.nan))
    return fits


def _vertices_from_head(rotations: Float[np.ndarray, "55 3 3"]) -> Float[np.ndarray, "vertices 3"]:
    body = default_body()
    _, joints = forward_kinematics(body.joint_template, rotations)
    return skin(body.template, body.joint_template, body.weights, rotations) - joints[JOINT["head"]]


def _fit(
    offsets: Float[np.ndarray, "vertices 3"],
    head_cam: Float[np.ndarray, "3"],
    pixels: Float[np.ndarray, "pixels 2"],
    K: Float[np.ndarray, "3 3"],
    depth: Float[np.ndarray, "height width"],
) -> Fit:
    """`offsets` are the vertices, from the head."""

    def depths(at: Float[np.ndarray, "pixels 2"]) -> Float[np.ndarray, " pixels"]:
        return depth[pixel_index(at, depth.shape)[0]]

    distance = np.median(depths(pixels)) + THICKNESS
    middle = (offsets.min(0) + offsets.max(0)) / 2
    on_ray = head_cam * (distance - middle[2]) / head_cam[2]
    axes = np.linalg.eigh(np.cov(project(K, head_cam + offsets).T))[1]
    along = pixels @ axes[:, 1]
    ends = pixels[[along.argmin(), along.argmax()]]
    beyond = ends + np.outer([-1, 1], axes[:, 1]) * OCCLUDER_REACH * K[0, 0] / distance
    unoccluded = depths(beyond) > OCCLUDER_DEPTH_RATIO * depths(ends) - OCCLUDER_GAP
    visible = pixel_index(beyond, depth.shape)[1] & unoccluded
    if not visible.any():
        return np.nan, on_ray

    # With one end cut off, the other still says where the body is, though not how large.
    size = 1.0
    middle_cam = on_ray + middle
    observed = pixels @ axes
    for _ in range(ITERATIONS):
        predicted = project(K, middle_cam + size * (offsets - middle)) @ axes
        residuals = np.array([observed.min(0) - predicted.min(0), observed.max(0) - predicted.max(0)])
        shift = axes @ [residuals[:, 0].mean(), residuals[visible, 1].mean()]
        size *= np.ptp(along) / np.ptp(predicted[:, 1]) if visible.all() else 1
        middle_cam = rays(K, project(K, middle_cam) + shift) * distance
    if not SMALLEST < size < LARGEST:
        return np.nan, on_ray
    measurable = visible.all() and np.ptp(along) * distance > MIN_SPAN * size * K[0, 0]
    return size if measurable else np.nan, middle_cam - size * middle
