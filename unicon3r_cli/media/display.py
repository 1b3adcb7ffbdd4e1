"""A decoded frame as a player would show it."""

import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain

import av
import av.filter
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from jaxtyping import Float, Integer, UInt8

from unicon3r_cli.core.inputs import Input
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.media.limits import check_pixels

PQ = 16
HLG = 18
"""FFmpeg's numbers for the two HDR curves."""
WHITE_NITS = 203
"""The brightness of white paper in HDR."""
SHOULDER = 0.85
"""The share of white above which highlights are compressed."""
WHITE_LEVEL = 4096
"""White in 16-bit linear light, which leaves room for highlights 16 times as bright."""
DISPLAY_GAMMA = 2.4
ASPECT_TOLERANCE = 0.02
"""Frames whose aspect ratios differ by less than this share are of one shape."""
STRIP_ROWS = 32
"""HDR is converted a strip at a time, since a strip stays in the processor's cache."""
BT709_FROM_BT2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def _pq_nits(signal: Float[np.ndarray, " levels"]) -> Float[np.ndarray, " levels"]:
    """SMPTE ST 2084's curve."""
    root = signal ** (1 / 78.84375)
    return 1e4 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)


def _hlg_nits(signal: Float[np.ndarray, " levels"]) -> Float[np.ndarray, " levels"]:
    """Hybrid log-gamma, on a display of 1,000 nits."""
    return 1e3 * np.where(signal < 0.5, signal**2 / 3, (np.exp((signal - 0.559911) / 0.178833) + 0.284669) / 12) ** 1.2


@cache
def _tables(curve: int) -> tuple[Integer[np.ndarray, "256"], UInt8[np.ndarray, "65536"]]:
    """From an HDR signal to linear light, and from that to an ordinary signal."""
    signal = np.linspace(0, 1, 256)
    nits = _pq_nits(signal) if curve == PQ else _hlg_nits(signal)
    to_light = (WHITE_LEVEL * nits / WHITE_NITS).clip(max=2**16 - 1).astype(np.uint16)
    light = np.arange(2**16) / WHITE_LEVEL
    light = np.minimum(light, SHOULDER) + (1 - SHOULDER) * np.tanh((light - SHOULDER).clip(0) / (1 - SHOULDER))
    return to_light, np.rint(255 * light ** (1 / DISPLAY_GAMMA)).astype(np.uint8)


def _tone_mapped(hdr: Rgb, curve: int) -> Rgb:
    to_light, to_signal = _tables(curve)
    rgb = hdr.copy()
    for strip in np.array_split(rgb, len(rgb) // STRIP_ROWS + 1):
        light: Integer[np.ndarray, "rows width 3"] = cv2.transform(cv2.LUT(strip, to_light), BT709_FROM_BT2020)
        strip[:] = to_signal.take(light)
    return rgb


def _oriented(rgb: Rgb, display_matrix: bytes) -> Rgb:
    x_from_x, y_from_x, _, x_from_y, y_from_y = struct.unpack_from("5i", display_matrix)
    sideways = abs(y_from_x) > abs(x_from_x)
    if sideways:
        rgb = cv2.transpose(rgb)
    flip_x = (x_from_y if sideways else x_from_x) < 0
    flip_y = (y_from_x if sideways else y_from_y) < 0
    if flip_x or flip_y:
        rgb = cv2.flip(rgb, -1 if flip_x and flip_y else int(flip_x))
    return rgb


def deinterlaced(frames: Iterable[av.VideoFrame], stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """One frame for each, from its first field, if the video starts interlaced."""
    frames = iter(frames)
    if (first := next(frames, None)) is None or not first.interlaced_frame:
        yield from chain([first] if first else [], frames)
        return
    graph = av.filter.Graph()
    graph.link_nodes(graph.add_buffer(template=stream), graph.add("bwdif", "mode=send_frame"), graph.add("buffersink"))
    graph.configure()
    for frame in chain([first], frames, [None]):
        graph.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield graph.vpull()


class Screen:
    """Shows one video's frames. Those of the first one's shape get its size, as when a call's quality changes."""

    def __init__(self, path: Input, pixel_aspect: float) -> None:
        self.path = path
        self.pixel_aspect = pixel_aspect
        self.reformatter = VideoReformatter()
        self.size: tuple[int, int] | None = None

    def show(self, frame: av.VideoFrame) -> Rgb:
        """Ordinary RGB with square pixels, turned and mirrored as the file's display matrix says."""
        size = max(round(frame.width * self.pixel_aspect), 1), frame.height
        self.size = self.size or size
        if math.isclose(size[0] / size[1], self.size[0] / self.size[1], rel_tol=ASPECT_TOLERANCE):
            size = self.size
        check_pixels(self.path, *size)
        rgb: Rgb = self.reformatter.reformat(frame, *size, "rgb24").to_ndarray()
        if frame.color_trc in (PQ, HLG):
            rgb = _tone_mapped(rgb, frame.color_trc)
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            rgb = _oriented(rgb, bytes(matrix))
        return np.ascontiguousarray(rgb)
