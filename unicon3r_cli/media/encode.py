"""Write pictures as an MP4 that any player shows."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
from av.video.reformatter import VideoReformatter

from unicon3r_cli.core.shapes import Rgb

PIXELS = "yuv420p"
QUALITY = {"preset": "veryfast", "crf": "21"}
RATE_DENOMINATOR = 10_000


def write_mp4(path: Path, pictures: Iterator[tuple[Rgb, int]], rate: float) -> None:
    """Each RGB picture comes with the number of frames that it is held for."""
    first = next(pictures)
    reformatter = VideoReformatter()
    try:
        with av.open(f"file:{path}", "w", "mp4", {"movflags": "+faststart"}) as container:
            stream = container.add_stream("libx264", Fraction(rate).limit_denominator(RATE_DENOMINATOR), QUALITY)
            encoder = stream.codec_context
            encoder.height, encoder.width = first[0].shape[:2]
            encoder.pix_fmt = PIXELS
            encoder.thread_type = "FRAME"  # so that it encodes while the next picture is drawn
            written = 0
            for rgb, repeats in chain([first], pictures):
                frame = reformatter.reformat(av.VideoFrame.from_numpy_buffer(rgb, "rgb24"), format=PIXELS)
                for number in range(written, written + repeats):
                    frame.pts = number
                    container.mux(stream.encode(frame))
                written += repeats
            container.mux(stream.encode())
    except av.FFmpegError as error:
        raise OSError(error.errno, error.strerror) from error
