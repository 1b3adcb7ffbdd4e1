"""Small operations on pictures and maps."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float, Shaped

from unicon3r_cli.core.geometry import pixel_grid, pixel_index, project, rays
from unicon3r_cli.core.shapes import Intrinsics, Map, Pixels, Rgba

Image = Shaped[np.ndarray, "height width *channels"]
BLANK_CONTRAST = 3.0
"""Grey levels of `contrast` up to which a picture shows nothing."""
FAINT_CONTRAST = 6.0
"""Grey levels of `contrast` up to which a picture's failure to match another is no sign that the view has changed."""
PIXELS_PER_SAMPLE = 1.5
"""How many of the picture's pixels a cut must step over for each further sample along a side."""
MAX_SAMPLES = 3


def resize(image: Image, width: int, height: int) -> Image:
    while image.shape[1] >= 2 * width:  # halving is many times faster than averaging by any other factor
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if image.shape[:2] == (height, width) else cv2.resize(image, (width, height))


def fit_within(image: Image, side: int) -> Image:
    """Resize so that the longer side is `side`."""
    zoom = side / max(image.shape[:2])
    return resize(image, round(image.shape[1] * zoom), round(image.shape[0] * zoom))


def resize_like(image: Image, other: Image) -> Image:
    return cv2.resize(image, (other.shape[1], other.shape[0]))


def cut_out(
    rgb: Image, A_image_cut: Float[np.ndarray, "rows 3"], side: int
) -> Shaped[np.ndarray, "side side *channels"]:
    """A square, given a (2, 3) affine map or a (3, 3) homography from its pixels. Beyond the picture it is black."""
    H = np.r_[A_image_cut, [[0, 0, 1]]][:3]
    # Sample more finely and average where the cut shrinks much, or a large picture aliases.
    middles = H @ [[side / 2, side / 2 + 1], [side / 2, side / 2], [1, 1]]
    fine = int(np.clip(np.linalg.norm(np.diff(middles[:2] / middles[2])) / PIXELS_PER_SAMPLE, 1, MAX_SAMPLES))
    # OpenCV counts from a pixel's centre.
    H = [[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]] @ H @ [[1 / fine, 0, 0.5 / fine], [0, 1 / fine, 0.5 / fine], [0, 0, 1]]
    warp = cv2.warpAffine if len(A_image_cut) == 2 else cv2.warpPerspective
    cut = warp(rgb, H[: len(A_image_cut)], (side * fine, side * fine), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return cv2.resize(cut, (side, side), interpolation=cv2.INTER_AREA) if fine > 1 else cut


def sample(image: Image, pixels: Pixels) -> Shaped[np.ndarray, " points *channels"]:
    """An image's values at pixels, interpolated."""
    if not len(pixels):
        return image[0, :0]
    x, y = (pixels - 0.5).astype(np.float32).T[:, None]
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]


def seen_through(image: Image, K: Intrinsics, other_K: Intrinsics, width: int, height: int) -> Image:
    """The nearest pixels, for the same camera with other intrinsics."""
    return image[pixel_index(project(K, rays(other_K, pixel_grid(width, height))), image.shape)[0]]


def spread(values: Map, weights: Map, sigma: float, prior_weight: float) -> Map:
    """A smooth map through scattered values. It fades to zero where their blurred weight is below `prior_weight`."""
    total, weight = (cv2.GaussianBlur(x.astype(np.float32), (0, 0), sigma) for x in (values * weights, weights))
    return total / (weight + prior_weight)


def contrast(image: Image) -> float:
    """The standard deviation of the channel that varies most."""
    return float(cv2.meanStdDev(image)[1].max())


def is_faint(image: Image) -> bool:
    return contrast(image) <= FAINT_CONTRAST


def background(pictures: Sequence[Rgba]) -> Rgba:
    """The median, by brightness, of the pictures that show each pixel. Passing things are outvoted."""
    if len(pictures) == 1:
        return pictures[0]
    stack = np.array(pictures)
    shown = stack[..., 3] == 255
    order = np.where(shown, stack[..., 0].astype(np.int16) + stack[..., 1] + stack[..., 2], 1000).argsort(0)
    middle = np.take_along_axis(order, (shown.sum(0, keepdims=True) - 1).clip(0) // 2, 0)
    return np.take_along_axis(stack.view(np.uint32), middle[..., None], 0)[0].view(np.uint8)
