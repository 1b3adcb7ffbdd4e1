"""Corners, and where they go from one grey picture to another. Pixels here count from the picture's corner."""

import math

import cv2
import numpy as np

from unicon3r_cli.geometry import Array, pixel_index

CORNERS, SPACING = 400, 14


def find_corners(gray: Array, allowed: Array, known: Array) -> Array:
    """(N, 2) new corners where `allowed`, away from the known ones."""
    mask = allowed.astype(np.uint8)
    for x, y in known.astype(int).tolist():
        cv2.circle(mask, (x, y), SPACING, (0,), -1)
    corners = cv2.goodFeaturesToTrack(gray, max(CORNERS - len(known), 30), 0.003, SPACING, mask=mask, blockSize=5)
    return np.zeros((0, 2)) if corners is None else corners[:, 0].astype(float) + 0.5


def _lucas_kanade(before: Array, after: Array, pixels: Array, levels: int) -> tuple[Array, Array]:
    start = (pixels - 0.5).astype(np.float32)
    end, found, _ = cv2.calcOpticalFlowPyrLK(before, after, start, start.copy(), winSize=(17, 17), maxLevel=levels)
    return end.astype(float) + 0.5, found[:, 0] > 0


def displacement(before: Array, after: Array, pixels: Array) -> float:
    """How far the picture has moved, by its stiller corners: the others may be on something that moves."""
    few = pixels[:: len(pixels) // 80 + 1]
    if len(few) < 8:
        return math.inf
    moved, found = _lucas_kanade(before, after, few, 2)
    return float(np.sort(np.where(found, np.linalg.norm(moved - few, axis=1), math.inf))[int(0.4 * len(few))])


def _there_and_back(before: Array, after: Array, pixels: Array) -> tuple[Array, Array]:
    # Flow assumes that brightness is constant, and auto-exposure sees to it that it is not.
    before = cv2.addWeighted(before, 1, before, 0, float(after.mean() - before.mean()))
    there, found = _lucas_kanade(before, after, pixels, 3)
    back, found_back = _lucas_kanade(after, before, there, 3)
    inside = pixel_index(there, after.shape)[1]
    return there, found & found_back & inside & (np.linalg.norm(back - pixels, axis=1) < 1)


def follow(before: Array, after: Array, pixels: Array) -> tuple[Array, Array]:
    """Where each pixel went, and whether it was found."""
    if not len(pixels):
        return pixels, np.zeros(0, bool)
    attempts = [_there_and_back(before, after, pixels)]
    if attempts[0][1].mean() < 0.7 and (H := _homography(before, after)) is not None:
        attempts.append(follow_through(H, before, after, pixels))
    return max(attempts, key=lambda attempt: attempt[1].sum())


def follow_through(H: Array, before: Array, after: Array, pixels: Array) -> tuple[Array, Array]:
    """As `follow`, for pictures that a homography brings roughly into line."""
    warped = cv2.warpPerspective(before, H, (after.shape[1], after.shape[0]), borderMode=cv2.BORDER_REPLICATE)
    return _there_and_back(warped, after, cv2.perspectiveTransform(pixels[None] - 0.5, H)[0] + 0.5)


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
