"""What a pointmap says about the lens, up and the floor."""

import cv2
import numpy as np

from unicon3r_cli.core import laplacian
from unicon3r_cli.core.evidence import SceneView
from unicon3r_cli.core.geometry import Array, map_rays, pixel_grid, unit

CELLS, MIN_CONFIDENCE = 128, 1.5
"""The longer side of the maps, and the confidence below which a point is not used."""


def fit_focal(points_cam: Array) -> float:
    """By least absolute error in the picture."""
    height, width = points_cam.shape[:2]
    pixels = (pixel_grid(width, height) - 0.5 - [width // 2, height // 2]).reshape(-1, 2)
    with np.errstate(all="ignore"):
        slopes = np.nan_to_num(points_cam[..., :2] / points_cam[..., 2:], posinf=0, neginf=0).reshape(-1, 2)
    products, squares, weights = (slopes * pixels).sum(1), np.square(slopes, dtype=float).sum(1), np.ones(len(pixels))
    for _ in range(11):
        focal = weights @ products / (weights @ squares + 1e-30)
        weights = 1 / np.hypot(*(pixels - focal * slopes).T).clip(1e-8)
    return max(float(focal), 0.0)


def scene_view(depth: Array, confidence: Array, people: Array, K: Array, up: Array) -> SceneView:
    """`up` is a guess, good to some 40 degrees."""
    size = tuple(round(side * CELLS / max(depth.shape)) for side in depth.shape[::-1])
    seen = cv2.resize(np.nan_to_num(depth).clip(0.05, 300), size, interpolation=cv2.INTER_NEAREST_EXACT)
    person, unsure = (
        cv2.resize(x.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0.2
        for x in (people, confidence < MIN_CONFIDENCE)
    )
    # A plane is straight in inverse depth, so the floor runs on behind people. Rows change least along it.
    links = np.full(np.subtract(seen.shape, (1, 0)), 0.02), np.ones(np.subtract(seen.shape, (0, 1)))
    filled = laplacian.fit(np.where(person, 1e-6, 1e3), 1 / seen, links)
    depth = np.where(person, 1 / filled.clip(1 / 300), seen).astype(np.float32)
    edge = np.maximum(*(abs(cv2.Sobel(1 / depth, -1, *order, ksize=1)) for order in ((2, 0), (0, 2)))) * depth

    points = map_rays(K, *depth.shape[::-1]) * depth[..., None]
    down, right = np.gradient(cv2.blur(points, (3, 3)), axis=(0, 1))
    normals, smooth = unit(np.cross(down, right)), ~unsure & (cv2.dilate(edge, np.ones((3, 3))) < 0.05)
    for spread in (0.6, 0.3, 0.15, 0.1):
        weights = smooth * np.exp((normals @ up - 1) / spread**2 * 2)
        up = unit(np.tensordot(weights, normals, 2) + 0.002 * weights.size * up)
    level, drops = smooth & (normals @ up > 0.94), -points @ up
    ground = np.zeros_like(level)
    if (level := level & (drops > 0.1)).mean() > 0.02:
        ground = level & (abs(drops - np.percentile(drops[level], 75, method="nearest")) < 0.04 + 0.015 * depth)
    sky, sigma = unsure & ~person & (depth > np.median(depth)), np.radians(1.5 if level.mean() > 0.05 else 10)
    maps = np.array([np.where(unsure, 1, 0.03), sky, ground, person], np.float32)
    return SceneView(depth, edge, maps[0], maps[1], maps[2], maps[3], seen, up, sigma)
