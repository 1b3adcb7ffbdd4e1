"""Match two pictures that may be far apart, by descriptors."""

import cv2
import numpy as np
from jaxtyping import Float

from unicon3r_cli.core.shapes import Gray

SIFT_FEATURES = 600
SIFT_CONTRAST = 0.01
"""A quarter of OpenCV's default."""
LOWE_RATIO = 0.8
"""The most that a descriptor's best match may differ, over its second best."""
RANSAC_PIXELS = 10.0
"""Loose, since a scene is seldom flat."""
MIN_PAIRS = 8
Pairs = Float[np.ndarray, "pairs 2 2"]
"""A pixel before, and the pixel after."""


def matched(before: Gray, after: Gray) -> Pairs:
    sift = cv2.SIFT.create(SIFT_FEATURES, contrastThreshold=SIFT_CONTRAST)
    (points_a, a), (points_b, b) = (sift.detectAndCompute(cv2.pyrDown(image), None) for image in (before, after))
    if min(len(points_a), len(points_b)) < MIN_PAIRS:
        return np.zeros((0, 2, 2))
    nearest = cv2.BFMatcher().knnMatch(a, b, 2)
    matches = [best for best, second in nearest if best.distance < LOWE_RATIO * second.distance]
    return 2 * np.array([(points_a[m.queryIdx].pt, points_b[m.trainIdx].pt) for m in matches]).reshape(-1, 2, 2)


def homography(pairs: Pairs) -> tuple[Float[np.ndarray, "3 3"], Pairs] | None:
    """A rough map from before to after, and the pairs that agree with it. None if too few do."""
    if len(pairs) < MIN_PAIRS:
        return None
    H, inliers = cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.RANSAC, RANSAC_PIXELS)
    return (H, pairs[inliers[:, 0] > 0]) if H is not None and inliers.sum() >= MIN_PAIRS else None
