"""A decoded frame as a player would show it."""

import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path

import av
import av.filter
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from unicon3r_cli.core.geometry import Array
from unicon3r_cli.media.limits import check_pixels

PQ, HLG, WHITE_NITS, SHOULDER = 16, 18, 203, 0.85
"""FFmpeg's numbers for the two HDR curves, the brightness of white paper in them, and where highlights are squeezed."""
BT709_FROM_BT2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


@cache
def _tables(curve: int) -> tuple[Array, Array]:
    """From an HDR signal to light in 4096ths of white, and from that to an ordinary signal."""
    signal, light = np.linspace(0, 1, 256), np.arange(2**16) / 4096
    root = signal ** (1 / 78.84375)
    pq = 1e4 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    hlg = 1e3 * np.where(signal < 0.5, signal**2 / 3, (np.exp((signal - 0.559911) / 0.178833) + 0.284669) / 12) ** 1.2
    to_light = (4096 * (pq if curve == PQ else hlg) / WHITE_NITS).clip(max=2**16 - 1).astype(np.uint16)
    light = np.minimum(light, SHOULDER) + (1 - SHOULDER) * np.tanh((light - SHOULDER).clip(0) / (1 - SHOULDER))
    return to_light, np.rint(255 * light ** (1 / 2.4)).astype(np.uint8)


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

    def __init__(self, path: Path, pixel_aspect: float) -> None:
        self.path, self.pixel_aspect, self.reformatter = path, pixel_aspect, VideoReformatter()
        self.size: tuple[int, int] | None = None

    def show(self, frame: av.VideoFrame) -> Array:
        """Ordinary RGB with square pixels, turned and mirrored as the file's display matrix says."""
        size = max(round(frame.width * self.pixel_aspect), 1), frame.height
        first = self.size = self.size or size
        size = first if math.isclose(size[0] / size[1], first[0] / first[1], rel_tol=0.02) else size
        check_pixels(self.path, *size)
        rgb: Array = self.reformatter.reformat(frame, *size, "rgb24").to_ndarray()
        if frame.color_trc in (PQ, HLG):
            to_light, to_signal = _tables(frame.color_trc)
            for strip in np.array_split(rgb := rgb.copy(), len(rgb) // 32 + 1):  # a strip stays in the cache
                light: Array = cv2.transform(cv2.LUT(strip, to_light), BT709_FROM_BT2020)
                strip[:] = to_signal.take(light)
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
            if abs(b) > abs(a):
                rgb, a, d = cv2.transpose(rgb), c, b
            if a < 0 or d < 0:
                rgb = cv2.flip(rgb, -1 if a < 0 and d < 0 else int(a < 0))
        return np.ascontiguousarray(rgb)
