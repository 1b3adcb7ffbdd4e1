"""Corners, and where they go from one grey picture to another. Pixels here count from the picture's corner."""

import math

import cv2
import numpy as np
from jaxtyping import Bool, Float

from unicon3r_cli.core.geometry import pixel_index
from unicon3r_cli.core.imaging import sample
from unicon3r_cli.core.matching import homography, matched
from unicon3r_cli.core.shapes import Gray, Mask, Pixels

CELL = 22
"""The side, in pixels, of the squares that each give one corner."""
WINDOW = 17
"""The side, in pixels, of the patch that is matched."""
MIN_STRENGTH = 2e-5
"""A corner's least eigenvalue, as OpenCV scales it."""
CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 0.03)
"""At most this many iterations, or until a step is under this many pixels."""
NOISE_GRADIENT = 6.0
"""The mean squared gradient, in grey levels a pixel, at which noise halves a corner's weight."""
Found = Bool[np.ndarray, " points"]
MID_GRAY = 128
SHADING_WINDOW = (95, 95)
"""Pixels. Changes of brightness that are slower than this are taken out."""
CORNER_BLOCK = 7
"""Pixels across which a corner's gradients are summed."""
PEAK_WINDOW = (9, 9)
"""Pixels within which a corner must be the strongest."""
BORDER = 16
"""Pixels of the picture's two borders together that give no corners."""
LEAST_WEIGHT = 1e-3
SAMPLED = 80
"""About how many corners tell whether the picture has moved."""
MIN_MATCHES = 8
STILL_QUANTILE = 0.4
"""Of the corners' displacements. Under a half, since many may be on something that moves."""
NEAR_LEVELS = 2
"""Of the pyramid, for telling whether the picture has moved."""
LEVELS = 3
"""Of the pyramid, for following corners."""
MAX_ROUND_TRIP = 1
"""Pixels from its start at which a corner may end, when followed there and back."""
MIN_FOUND = 0.5
"""The share of the corners below which descriptors are tried too."""


def without_shading(gray: Gray) -> Gray:
    """Flow takes brightness to be constant, which auto-exposure and vignetting see to it that it is not."""
    return cv2.addWeighted(gray, 1, cv2.blur(gray, SHADING_WINDOW), -1, MID_GRAY)


def find_corners(gray: Gray, allowed: Mask) -> Pixels:
    """Strongest first: the best corner of each cell, so that faint floors count beside busy shelves."""
    strength = cv2.cornerMinEigenVal(gray, CORNER_BLOCK)
    strength *= allowed & (strength == cv2.dilate(strength, np.ones(PEAK_WINDOW, np.uint8)))
    rows, columns = ((side - BORDER) // CELL for side in gray.shape)
    y = (gray.shape[0] - rows * CELL) // 2
    x = (gray.shape[1] - columns * CELL) // 2
    blocks = strength[y : y + rows * CELL, x : x + columns * CELL].reshape(rows, CELL, columns, CELL)
    cells = blocks.swapaxes(1, 2).reshape(rows * columns, CELL**2)
    order = np.argsort(-cells.max(1))[: np.sum(cells.max(1) > MIN_STRENGTH)]
    places = np.c_[np.divmod(order, columns)] * CELL + np.c_[np.divmod(cells[order].argmax(1), CELL)]
    return places[:, ::-1] + [x + 0.5, y + 0.5]


def sharpness(gray: Gray, corners: Pixels) -> Float[np.ndarray, "points 2 2"]:
    """Weights for a corner's error, up to one: little along an edge, and little on a faint surface."""
    x, y = (cv2.Sobel(gray, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, xy, yy = (sample(cv2.blur(a * b, (WINDOW, WINDOW)), corners) for a, b in ((x, x), (x, y), (y, y)))
    tensors = np.array([[xx, xy], [xy, yy]]).T / (xx + yy + NOISE_GRADIENT)[:, None, None]
    return np.linalg.cholesky(tensors + LEAST_WEIGHT * np.eye(2)).mT


def warped(gray: Gray, shift: Float[np.ndarray, "height width 2"], outside: int = MID_GRAY) -> Gray:
    """Each pixel takes the value that lies `shift` away from it."""
    x, y = cv2.split(shift)
    return cv2.remap(gray, x, y, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderValue=(outside,))


def _lucas_kanade(before: Gray, after: Gray, pixels: Pixels, levels: int) -> tuple[Pixels, Found]:
    start = (pixels - 0.5).astype(np.float32)
    end, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, start, start.copy(), winSize=(WINDOW, WINDOW), maxLevel=levels, criteria=CONVERGED
    )
    return end.astype(float) + 0.5, found[:, 0] > 0


def displacement(before: Gray, after: Gray, pixels: Pixels) -> float:
    """How far the picture has moved, by its stiller corners: the others may be on something that moves."""
    few = pixels[: max(len(pixels) // 2, SAMPLED)]
    few = few[:: len(few) // SAMPLED + 1]
    if len(few) < MIN_MATCHES:
        return math.inf
    moved, found = _lucas_kanade(before, after, few, NEAR_LEVELS)
    return float(
        np.sort(np.where(found, np.linalg.norm(moved - few, axis=1), math.inf))[int(STILL_QUANTILE * len(few))]
    )


def there_and_back(before: Gray, after: Gray, pixels: Pixels) -> tuple[Pixels, Found]:
    """Where each pixel went, and whether following it back ends where it began."""
    there, found = _lucas_kanade(before, after, pixels, LEVELS)
    back, found_back = _lucas_kanade(after, before, there, LEVELS)
    inside = pixel_index(there, after.shape)[1]
    return there, found & found_back & inside & (np.linalg.norm(back - pixels, axis=1) < MAX_ROUND_TRIP)


def follow(before: Gray, after: Gray, pixels: Pixels) -> tuple[Pixels, Found]:
    """As `there_and_back`, however far the picture has moved."""
    if not len(pixels):
        return pixels, np.zeros(0, bool)
    attempts = [there_and_back(before, after, pixels)]
    if attempts[0][1].mean() < MIN_FOUND and (rough := homography(matched(before, after))):
        H = rough[0]
        warped = cv2.warpPerspective(before, H, (after.shape[1], after.shape[0]), borderValue=(MID_GRAY,))
        attempts.append(there_and_back(warped, after, cv2.perspectiveTransform(pixels[None] - 0.5, H)[0] + 0.5))
    return max(attempts, key=lambda attempt: attempt[1].sum())
