"""A decoded frame as a player would show it."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import av
import av.filter
import cv2
import numpy as np

from unicon3r_cli.geometry import Array

PQ, HLG, WHITE_NITS, SHOULDER = 16, 18, 203, 0.85
"""FFmpeg's numbers for the two HDR curves, the brightness of white paper in them, and where highlights are squeezed."""
BT709_FROM_BT2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def _tables() -> tuple[dict[int, Array], Array]:
    """From each HDR signal to light, with white at one; and from 4096ths of white to an ordinary signal."""
    signal, light = np.linspace(0, 1, 256), np.arange(2**16) / 4096
    root = signal ** (1 / 78.84375)
    pq = 1e4 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    hlg = 1e3 * np.where(signal < 0.5, signal**2 / 3, (np.exp((signal - 0.559911) / 0.178833) + 0.284669) / 12) ** 1.2
    light = np.minimum(light, SHOULDER) + (1 - SHOULDER) * np.tanh((light - SHOULDER).clip(0) / (1 - SHOULDER))
    curves = {PQ: pq / WHITE_NITS, HLG: hlg / WHITE_NITS}
    return {k: (4096 * x).clip(max=2**16 - 1).astype(np.uint16) for k, x in curves.items()}, np.rint(
        255 * light ** (1 / 2.4)
    ).astype(np.uint8)


TO_LIGHT, TO_SIGNAL = _tables()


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


def as_displayed(frame: av.VideoFrame, pixel_aspect: float) -> Array:
    """Ordinary RGB with square pixels, turned and mirrored as the file's display matrix says."""
    rgb: Array = frame.to_ndarray(format="rgb24", width=round(frame.width * pixel_aspect), height=frame.height)
    if frame.color_trc in TO_LIGHT:
        light: Array = cv2.transform(cv2.LUT(rgb, TO_LIGHT[frame.color_trc]), BT709_FROM_BT2020)
        rgb = TO_SIGNAL.take(light)
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        if abs(b) > abs(a):
            rgb, a, d = cv2.transpose(rgb), c, b
        rgb = rgb[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(rgb)
