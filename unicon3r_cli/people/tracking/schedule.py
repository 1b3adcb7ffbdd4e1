"""When to run the detector, which costs as much as following ten to thirty people."""

import math
from collections.abc import Iterable

import cv2
import numpy as np
from jaxtyping import Bool, UInt8

from unicon3r_cli.core.imaging import fit_within
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.people.tracking.pose_prior import Pose

BUSY_PERIOD = 0.3
"""Seconds between detections after somebody came or went."""
CALM_PERIOD = 1.0
"""While anything else moves."""
IDLE_PERIOD = 3.0
"""While nothing does."""
CALMING = 1.5
"""How much longer the period grows at each detection that finds nothing new."""
THUMBNAIL_SIDE = 128
CHANGED_LEVELS = 25
CHANGED_PIXELS = 8
"""Something has moved when this many of the thumbnail's pixels have changed by more than those levels."""
MARGIN_RADII = 0.15
"""Around a known person, within which change is theirs."""


class Schedule:
    def __init__(self) -> None:
        self.detected = -math.inf
        self.period = BUSY_PERIOD
        self.thumbnail: UInt8[np.ndarray, "rows columns 3"] = np.zeros(0, np.uint8)
        self.explained: Bool[np.ndarray, "rows columns"] = np.zeros(0, bool)
        """Where in the thumbnail known people have been since the last detection."""

    def hurry(self) -> None:
        self.period = BUSY_PERIOD

    def calm(self) -> None:
        self.period = min(self.period * CALMING, CALM_PERIOD)

    def is_due(self, frame: Frame, poses: Iterable[Pose], somebody_is_lost: bool) -> bool:
        """If it is, the detector is taken to run on this frame."""
        thumbnail = fit_within(frame.small, THUMBNAIL_SIDE)
        elapsed = frame.time - self.detected
        due = elapsed >= IDLE_PERIOD
        if not due:
            self._explain(frame, poses)
            due = elapsed >= self.period and (somebody_is_lost or self._something_else_moved(thumbnail))
        if due:
            self.detected = frame.time
            self.thumbnail = thumbnail
            self.explained = np.zeros(thumbnail.shape[:2], bool)
        return due

    def _something_else_moved(self, thumbnail: UInt8[np.ndarray, "rows columns 3"]) -> bool:
        same = cv2.inRange(cv2.absdiff(thumbnail, self.thumbnail), (0, 0, 0), (CHANGED_LEVELS,) * 3) > 0
        return bool(np.sum(~same & ~self.explained) >= CHANGED_PIXELS)

    def _explain(self, frame: Frame, poses: Iterable[Pose]) -> None:
        for pose in poses:
            margin = MARGIN_RADII * pose.crop.radius * np.array([-1, -1, 1, 1])
            box = (pose.box(frame.rgb.shape) + margin) * len(self.thumbnail) / len(frame.rgb)
            x0, y0, x1, y1 = box.clip(0).round().astype(int)
            self.explained[y0:y1, x0:x1] = True
