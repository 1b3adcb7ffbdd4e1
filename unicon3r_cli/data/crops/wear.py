"""What filming, a codec and cutting out a crop do to a picture."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from unicon3r_cli.body.keypoints import KEYPOINT
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.data.crops.dice import Dice

Keypoints = Float[np.ndarray, "keypoints 2"]
"""From -1 to 1 across the picture."""
SIDES = range(4)
BOTTOM = 1
"""Of a frame, in quarter turns from its right."""
LIMB_ENDS = [KEYPOINT[f"{side}_{part}"] for side in ("left", "right") for part in ("wrist", "ankle")]


def filmed(image: Rgb, keypoints: Keypoints, metre: float, side: int, dice: Dice) -> Rgb:
    """Shrunk to `side`, blurred and compressed. `metre` is a metre at the person, in the keypoints' unit."""
    image = cv2.resize(cv2.blur(image, (2, 2)) if len(image) > 1.6 * side else image, (side, side))
    if dice.chance(0.12):  # footage from laboratories often has its faces hidden
        face = (keypoints[KEYPOINT["nose"]] + keypoints[KEYPOINT["head"]]) / 2
        region = _around(image, face, 0.09 * metre)
        if region.size:
            region[:] = cv2.blur(region, (len(region) // 2 + 1,) * 2)
    if dice.chance(0.2):
        whole = dice.chance(0.5)
        region = image if whole else _around(image, keypoints[dice.pick(LIMB_ENDS)], 0.3 * metre)
        if region.size:
            region[:] = cv2.filter2D(region, -1, _streak(side * dice.between(0.003, 0.012 if whole else 0.02), dice))
    jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, round(dice.between(40 if side > 128 else 70, 98))])[1]
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))


def inside_frame(side: int, roll: float, close: bool, dice: Dice) -> UInt8[np.ndarray, "side side"]:
    """255 on the part of a crop that the video's frame covers. A `close` frame cuts the body."""
    inside = np.full((side, side), 255, np.uint8)
    edges = [(dice.pick(SIDES), dice.between(0.55, 1)) for _ in range(dice.pick([0, 0, 1, 1, 2]))]
    if close:
        edges.append(
            (BOTTOM, dice.between(-0.42, 0.45)) if dice.chance(0.7) else (dice.pick(SIDES), dice.between(0, 0.45))
        )
    for quarter, distance in edges:
        angle = roll + quarter * np.pi / 2 + dice.normal(0, 0.05)
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        beyond = np.array([[distance, -2], [distance, 2], [3, 2], [3, -2]]) @ axes
        cv2.fillConvexPoly(inside, ((beyond + 1) * side / 2).astype(np.int32), 0)
    return inside


def _around(image: Rgb, centre: Float[np.ndarray, " 2"], radius: float) -> Rgb:
    left, top, right, bottom = ((np.r_[centre - radius, centre + radius] + 1) * len(image) / 2).clip(0).astype(int)
    return image[top:bottom, left:right]


def _streak(reach: float, dice: Dice) -> Float[np.ndarray, "side side"]:
    middle = int(reach) + 1
    angle = dice.between(0, np.pi)
    x = round(reach * np.cos(angle))
    y = round(reach * np.sin(angle))
    kernel = np.zeros((2 * middle + 1,) * 2, np.float32)
    cv2.line(kernel, (middle - x, middle - y), (middle + x, middle + y), 1)
    return kernel / kernel.sum()
