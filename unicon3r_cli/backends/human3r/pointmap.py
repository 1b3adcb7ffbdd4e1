"""What a pointmap says about the lens, up and the floor."""

import cv2
import numpy as np
from jaxtyping import Bool, Float

from unicon3r_cli.core import laplacian
from unicon3r_cli.core.evidence import SceneView
from unicon3r_cli.core.geometry import map_rays, pixel_grid, unit
from unicon3r_cli.core.shapes import Map, Mask

CELLS = 128
"""The longer side of the maps."""
MIN_CONFIDENCE = 1.5
"""Below it, a point is not used."""
FOCAL_ITERATIONS = 11
"""One of least squares, and the rest reweighted."""
MIN_DEPTH = 0.05
MAX_DEPTH = 300
"""In metres."""
MIN_COVERAGE = 0.2
"""The share of its pixels that marks a cell as showing a person, or as of low confidence."""
LOG_DEPTH_SIGMA = 0.03
LOW_CONFIDENCE_SIGMA = 1
"""The same, for a cell of low confidence."""

VERTICAL_LINK = 0.02
"""The weight that ties a cell to the one below, against 1 for the one beside it. A floor changes least along a row."""
SEEN_WEIGHT = 1e3
HIDDEN_WEIGHT = 1e-6
"""What ties a cell to its own depth: where the scene shows, and behind a person."""

MAX_EDGE = 0.05
"""The step in log depth beside which a normal is not used."""
UP_BANDWIDTHS = (0.6, 0.3, 0.15, 0.1)
"""In radians, of each step of the mean shift from a guess at up to the commonest normal near it."""
UP_PRIOR = 0.002
"""The share of all cells that the last guess counts for, so that it stands where nothing is level."""
LEVEL_COSINE = 0.94
"""A cell is level if its normal is within 20 degrees of up."""
MIN_DROP = 0.1
"""Metres below the camera that a level cell must be."""
MIN_GROUND_SHARE = 0.02
"""The share of level cells below which there is no ground."""
GROUND_PERCENTILE = 75
"""Of the level cells' drops below the camera: the ground is among the lowest level surfaces."""
GROUND_TOLERANCE = 0.04
"""Metres that the ground may be from that height."""
GROUND_TOLERANCE_SLOPE = 0.015
"""And this much more for each metre of depth."""
MIN_UP_SHARE = 0.05
"""The share of level cells above which up counts as measured."""
MEASURED_UP_SIGMA = np.radians(1.5)
GUESSED_UP_SIGMA = np.radians(10)


def fit_focal(points_cam: Float[np.ndarray, "height width 3"]) -> float:
    """By least absolute error in the picture."""
    height, width = points_cam.shape[:2]
    pixels = (pixel_grid(width, height) - 0.5 - [width // 2, height // 2]).reshape(-1, 2)
    with np.errstate(all="ignore"):
        slopes = np.nan_to_num(points_cam[..., :2] / points_cam[..., 2:], posinf=0, neginf=0).reshape(-1, 2)
    products = (slopes * pixels).sum(1)
    squares = np.square(slopes, dtype=float).sum(1)
    weights = np.ones(len(pixels))
    for _ in range(FOCAL_ITERATIONS):
        focal = weights @ products / (weights @ squares + 1e-30)
        weights = 1 / np.hypot(*(pixels - focal * slopes).T).clip(1e-8)
    return max(float(focal), 0.0)


def scene_view(
    depth: Float[np.ndarray, "height width"],
    confidence: Float[np.ndarray, "height width"],
    people: Bool[np.ndarray, "height width"],
    K: Float[np.ndarray, "3 3"],
    up_cam: Float[np.ndarray, "3"],
) -> SceneView:
    """`up_cam` is a guess, good to some 40 degrees."""
    size = tuple(round(side * CELLS / max(depth.shape)) for side in depth.shape[::-1])
    seen = cv2.resize(np.nan_to_num(depth).clip(MIN_DEPTH, MAX_DEPTH), size, interpolation=cv2.INTER_NEAREST_EXACT)
    person, low_confidence = (
        cv2.resize(x.astype(np.float32), size, interpolation=cv2.INTER_AREA) > MIN_COVERAGE
        for x in (people, confidence < MIN_CONFIDENCE)
    )
    depth = _without_people(seen, person)
    edge = np.maximum(*(abs(cv2.Sobel(1 / depth, -1, *order, ksize=1)) for order in ((2, 0), (0, 2)))) * depth

    points_cam = map_rays(K, *depth.shape[::-1]) * depth[..., None]
    down, right = np.gradient(cv2.blur(points_cam, (3, 3)), axis=(0, 1))
    normals_cam = unit(np.cross(down, right))
    smooth = ~low_confidence & (cv2.dilate(edge, np.ones((3, 3))) < MAX_EDGE)
    up_cam = _refined_up(up_cam, normals_cam, smooth)
    drops = -points_cam @ up_cam
    level = smooth & (normals_cam @ up_cam > LEVEL_COSINE) & (drops > MIN_DROP)
    sky = low_confidence & ~person & (depth > np.median(depth))
    return SceneView(
        depth=depth,
        edge=edge,
        log_depth_sigma=np.where(low_confidence, LOW_CONFIDENCE_SIGMA, LOG_DEPTH_SIGMA).astype(np.float32),
        sky=sky.astype(np.float32),
        ground=_ground(level, drops, depth).astype(np.float32),
        person=person.astype(np.float32),
        person_depth=seen,
        up_cam=up_cam,
        up_sigma=MEASURED_UP_SIGMA if level.mean() > MIN_UP_SHARE else GUESSED_UP_SIGMA,
    )


def _without_people(depth: Map, person: Mask) -> Map:
    """A plane is straight in inverse depth, so the floor runs on behind people."""
    links = np.full(np.subtract(depth.shape, (1, 0)), VERTICAL_LINK), np.ones(np.subtract(depth.shape, (0, 1)))
    filled = laplacian.fit(np.where(person, HIDDEN_WEIGHT, SEEN_WEIGHT), 1 / depth, links)
    return np.where(person, 1 / filled.clip(1 / MAX_DEPTH), depth).astype(np.float32)


def _refined_up(
    up_cam: Float[np.ndarray, "3"], normals_cam: Float[np.ndarray, "rows columns 3"], usable: Mask
) -> Float[np.ndarray, "3"]:
    for bandwidth in UP_BANDWIDTHS:
        weights = usable * np.exp((normals_cam @ up_cam - 1) / bandwidth**2 * 2)
        up_cam = unit(np.tensordot(weights, normals_cam, 2) + UP_PRIOR * weights.size * up_cam)
    return up_cam


def _ground(level: Mask, drops: Map, depth: Map) -> Mask:
    if level.mean() <= MIN_GROUND_SHARE:
        return np.zeros_like(level)
    ground_drop = np.percentile(drops[level], GROUND_PERCENTILE, method="nearest")
    return level & (abs(drops - ground_drop) < GROUND_TOLERANCE + GROUND_TOLERANCE_SLOPE * depth)
