"""Enlarge a coarse depth map so that its edges fall on the picture's."""

import cv2
import numpy as np
from jaxtyping import Float

from unicon3r_cli.core.imaging import resize_like
from unicon3r_cli.core.shapes import Map, Mask, Rgb

MAX_STEP = 0.035
"""Cells with a larger unexplained step in log depth are on a blurred edge, not on one surface."""
MAX_JOINED_STEP = 0.07
"""The step in log depth across a pixel that parts two islands."""
MIN_ISLAND = 0.003
"""The share of the picture that an island must cover."""
EDGE_SHARE = 0.45
"""A cell is on an edge only if its step is this share of the largest within `EDGE_WINDOW` cells."""
EDGE_WINDOW = (7, 7)
GAP_PIXELS = 3
"""How far depth is grown into the gaps that flooding leaves."""
MEDIAN_PIXELS = 5
"""The side of the filter that tidies a flooded edge."""


def sharp_depth(depth: Map, steps: Map, rgb: Rgb) -> Float[np.ndarray, "height width"]:
    """Depth at the picture's size. `steps` is `SceneView.edge`.

    A blurred edge is a sheet of points hanging between foreground and background. Its pixels are handed to one side
    or the other by flooding inwards from both until the floods meet at a change of colour.
    """
    # A ridge or valley too narrow to be level still holds the best depth that there is for a thin thing.
    blurred = (steps > MAX_STEP) & (steps > EDGE_SHARE * cv2.dilate(steps, np.ones(EDGE_WINDOW, np.uint8)))
    smooth = 1 / resize_like(1 / depth, rgb)  # inverse depth keeps planes flat
    on_edge = resize_like(blurred.astype(np.float32), rgb) > 0.5
    if on_edge.all():
        return smooth
    sources = np.where(on_edge, 0, 1 + np.arange(smooth.size, dtype=np.int32).reshape(smooth.shape))
    # OpenCV gives up the outermost pixels, and every pixel where two floods meet.
    padded = cv2.copyMakeBorder(np.ascontiguousarray(rgb), 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    sources = cv2.watershed(padded, np.pad(sources, 1))[1:-1, 1:-1]
    flooded = np.where(sources > 0, smooth.ravel()[sources.clip(1) - 1], np.inf).astype(np.float32)
    for _ in range(GAP_PIXELS):
        flooded = np.where(np.isinf(flooded), cv2.erode(flooded, np.ones((3, 3), np.uint8)), flooded)
    return np.where(on_edge & (flooded < 1e6), cv2.medianBlur(flooded, MEDIAN_PIXELS), smooth)


def without_specks(valid: Mask, depth: Map) -> Mask:
    """`valid`, less the small islands that no surface joins: what is left of an edge looks like confetti."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    joined = valid & (cv2.morphologyEx(np.log(depth), cv2.MORPH_GRADIENT, cross) < MAX_JOINED_STEP)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(joined.astype(np.uint8), connectivity=4)
    large = joined & (stats[:, cv2.CC_STAT_AREA].take(labels.astype(int)) > MIN_ISLAND * valid.size)
    return valid & (cv2.dilate(large.astype(np.uint8), cross) > 0)
