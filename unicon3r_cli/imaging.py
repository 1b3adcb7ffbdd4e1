"""Small operations on pictures and maps."""

import cv2
import numpy as np

from unicon3r_cli.geometry import Array


def resize(image: Array, width: int, height: int) -> Array:
    while image.shape[1] >= 2 * width:  # halving is many times faster than averaging by any other factor
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, (width, height))


def fit_within(image: Array, side: int) -> Array:
    """Resize so that the longer side is `side`."""
    zoom = side / max(image.shape[:2])
    return resize(image, round(image.shape[1] * zoom), round(image.shape[0] * zoom))


def resize_like(image: Array, other: Array) -> Array:
    return cv2.resize(image, (other.shape[1], other.shape[0]))


def spread(values: Array, weights: Array, reach: float, doubt: float) -> Array:
    """A smooth map through scattered values. It fades to zero where the mean weight within `reach` is below `doubt`."""
    total, weight = (cv2.GaussianBlur(x.astype(np.float32), (0, 0), reach) for x in (values * weights, weights))
    return total / (weight + doubt)
