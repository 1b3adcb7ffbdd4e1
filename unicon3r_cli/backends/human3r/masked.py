"""Fit the default body to a person's masked points: for its size, since the betas mean nothing to it, and its place."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from unicon3r_cli.body.model import default_body, forward_kinematics, skin
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.geometry import Array, pixel_index, project, rays

SMALLEST, LARGEST, MIN_SPAN = 0.45, 1.3, 1.0
REACH, THICKNESS = 1.0, 0.06
"""How far across the picture a body may be from its points, and how far they lie before its middle, in metres."""


def fit_masked(rotations: Array, head_cam: Array, K: Array, depth: Array, mask: Array) -> list[tuple[float, Array]]:
    """Everybody's size, NaN if they are cut off; and their head's place, NaN if they have no points."""
    body, fits = default_body(), []
    rest = body.joint_template
    offsets = np.array(
        [skin(body.template, rest, body.weights, R) - forward_kinematics(rest, R)[1][JOINT["head"]] for R in rotations]
    )[:, ::4]
    pixels, outlines = np.argwhere(mask)[:, ::-1] + 0.5, project(K, offsets + head_cam[:, None])
    away, nearest = KDTree(outlines.reshape(-1, 2).clip(-1e4, 1e4)).query(pixels)
    islands = cv2.connectedComponents(mask.astype(np.uint8))[1][mask]
    for row, head in enumerate(head_cam):
        own = (nearest // offsets.shape[1] == row) & (depth[mask] > 0.3)
        own &= np.isin(islands, islands[own & (away * head[2] < REACH * K[0, 0])])
        own &= abs(depth[mask] - np.median(depth[mask][own] if own.any() else 0)) < 1
        found = own.sum() >= 30 and head[2] > 0.3
        fits.append(_fit(offsets[row], head, pixels[own], K, depth) if found else (np.nan, head * np.nan))
    return fits


def _fit(offsets: Array, head: Array, pixels: Array, K: Array, depth: Array) -> tuple[float, Array]:
    """`offsets` are the vertices, from the head."""

    def depths(places: Array) -> Array:
        return depth[pixel_index(places, depth.shape)[0]]

    distance, middle = np.median(depths(pixels)) + THICKNESS, (offsets.min(0) + offsets.max(0)) / 2
    on_ray = head * (distance - middle[2]) / head[2]
    axes = np.linalg.eigh(np.cov(project(K, head + offsets).T))[1]
    along = pixels @ axes[:, 1]
    ends = pixels[[along.argmin(), along.argmax()]]
    beyond = ends + np.outer([-1, 1], axes[:, 1]) * 0.08 * K[0, 0] / distance
    whole = pixel_index(beyond, depth.shape)[1] & (depths(beyond) > 0.9 * depths(ends) - 0.3)
    if not whole.any():
        return np.nan, on_ray

    # With one end cut off, the other still says where the body is, though not how large.
    size, place, wanted = 1.0, on_ray + middle, pixels @ axes
    for _ in range(3):
        got = project(K, place + size * (offsets - middle)) @ axes
        misses = np.array([wanted.min(0) - got.min(0), wanted.max(0) - got.max(0)])
        miss = axes @ [misses[:, 0].mean(), misses[whole, 1].mean()]
        size *= np.ptp(along) / np.ptp(got[:, 1]) if whole.all() else 1
        place = rays(K, project(K, place) + miss) * distance
    if not SMALLEST < size < LARGEST:
        return np.nan, on_ray
    # Seen end on, a body's span says more about the errors in its pose than about its size.
    sure = whole.all() and np.ptp(along) * distance > MIN_SPAN * size * K[0, 0]
    return size if sure else np.nan, place - size * middle
