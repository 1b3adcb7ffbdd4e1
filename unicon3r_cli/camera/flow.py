"""Corners, and where they go from one grey picture to another. Pixels here count from the picture's corner."""

import math

import cv2
import numpy as np

from unicon3r_cli.core.geometry import Array, pixel_index
from unicon3r_cli.core.imaging import sample

CELL, WINDOW, MIN_STRENGTH = 22, 17, 2e-5
CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 0.03)
FAINT = 6.0
"""The mean squared gradient, in grey levels a pixel, at which noise halves a corner's weight."""


def without_shading(gray: Array) -> Array:
    """Flow takes brightness to be constant, which auto-exposure and vignetting see to it that it is not."""
    return cv2.addWeighted(gray, 1, cv2.blur(gray, (95, 95)), -1, 128)


def find_corners(gray: Array, allowed: Array) -> Array:
    """(N, 2), strongest first: the best corner of each cell, so that faint floors count beside busy shelves."""
    strength = cv2.cornerMinEigenVal(gray, 7)
    strength *= allowed & (strength == cv2.dilate(strength, np.ones((9, 9), np.uint8)))
    rows, columns = ((side - 16) // CELL for side in gray.shape)
    y, x = (gray.shape[0] - rows * CELL) // 2, (gray.shape[1] - columns * CELL) // 2
    blocks = strength[y : y + rows * CELL, x : x + columns * CELL].reshape(rows, CELL, columns, CELL)
    cells = blocks.swapaxes(1, 2).reshape(rows * columns, CELL**2)
    order = np.argsort(-cells.max(1))[: np.sum(cells.max(1) > MIN_STRENGTH)]
    places = np.c_[np.divmod(order, columns)] * CELL + np.c_[np.divmod(cells[order].argmax(1), CELL)]
    return places[:, ::-1] + [x + 0.5, y + 0.5]


def sharpness(gray: Array, corners: Array) -> Array:
    """(N, 2, 2) weights for a corner's error, up to one: little along an edge, and little on a faint surface."""
    x, y = (cv2.Sobel(gray, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, xy, yy = (sample(cv2.blur(a * b, (WINDOW, WINDOW)), corners) for a, b in ((x, x), (x, y), (y, y)))
    tensors = np.array([[xx, xy], [xy, yy]]).T / (xx + yy + FAINT)[:, None, None]
    return np.linalg.cholesky(tensors + 1e-3 * np.eye(2)).mT


def warped(gray: Array, shift: Array, outside: int = 128) -> Array:
    """Each pixel takes the value that lies `shift` away from it."""
    x, y = cv2.split(shift)
    return cv2.remap(gray, x, y, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderValue=(outside,))


def _lucas_kanade(before: Array, after: Array, pixels: Array, levels: int) -> tuple[Array, Array]:
    start = (pixels - 0.5).astype(np.float32)
    end, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, start, start.copy(), winSize=(WINDOW, WINDOW), maxLevel=levels, criteria=CONVERGED
    )
    return end.astype(float) + 0.5, found[:, 0] > 0


def displacement(before: Array, after: Array, pixels: Array) -> float:
    """How far the picture has moved, by its stiller corners: the others may be on something that moves."""
    few = pixels[: max(len(pixels) // 2, 80)]
    few = few[:: len(few) // 80 + 1]
    if len(few) < 8:
        return math.inf
    moved, found = _lucas_kanade(before, after, few, 2)
    return float(np.sort(np.where(found, np.linalg.norm(moved - few, axis=1), math.inf))[int(0.4 * len(few))])


def there_and_back(before: Array, after: Array, pixels: Array) -> tuple[Array, Array]:
    """Where each pixel went, and whether following it back ends where it began."""
    there, found = _lucas_kanade(before, after, pixels, 3)
    back, found_back = _lucas_kanade(after, before, there, 3)
    inside = pixel_index(there, after.shape)[1]
    return there, found & found_back & inside & (np.linalg.norm(back - pixels, axis=1) < 1)


def follow(before: Array, after: Array, pixels: Array) -> tuple[Array, Array]:
    """As `there_and_back`, however far the picture has moved."""
    if not len(pixels):
        return pixels, np.zeros(0, bool)
    attempts = [there_and_back(before, after, pixels)]
    if attempts[0][1].mean() < 0.5 and (H := _homography(before, after)) is not None:
        warped = cv2.warpPerspective(before, H, (after.shape[1], after.shape[0]), borderValue=(128,))
        attempts.append(there_and_back(warped, after, cv2.perspectiveTransform(pixels[None] - 0.5, H)[0] + 0.5))
    return max(attempts, key=lambda attempt: attempt[1].sum())


def _homography(before: Array, after: Array) -> Array | None:
    """A rough map between pictures too far apart for flow, from matched descriptors."""
    sift = cv2.SIFT.create(600, contrastThreshold=0.01)
    (points_a, a), (points_b, b) = (sift.detectAndCompute(cv2.pyrDown(image), None) for image in (before, after))
    if min(len(points_a), len(points_b)) < 8:
        return None
    matches = [best for best, second in cv2.BFMatcher().knnMatch(a, b, 2) if best.distance < 0.8 * second.distance]
    if len(matches) < 8:
        return None
    pairs = 2 * np.array([(points_a[m.queryIdx].pt, points_b[m.trainIdx].pt) for m in matches])
    H, inliers = cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.RANSAC, 10.0)
    return H if H is not None and inliers.sum() >= 8 else None
