"""Clips of any size, length and number of people, made from a real one with one person in it."""

from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from unicon3r_cli.core.imaging import resize
from unicon3r_cli.media.frames import Source

FPS = 30


@dataclass(frozen=True)
class Clip:
    height: int = 720
    seconds: int = 10
    people: int = 1
    moving: bool = False

    def __str__(self) -> str:
        camera = "moving" if self.moving else "fixed"
        return f"{self.height}p, {self.seconds} s, {self.people} {'person' if self.people == 1 else 'people'}, {camera}"

    def made(self, source: Path, folder: Path) -> Path:
        """The source forwards and backwards at 30 FPS. Several people are copies of its middle, each out of step."""
        path = folder / f"{source.stem}_{self.height}_{self.seconds}_{self.people}.mp4"
        if path.exists():
            return path
        pictures, width = [frame.rgb for frame in Source(source).frames()], self.height * 16 // 9 // 2 * 2
        pictures += pictures[-2:0:-1]
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", FPS, {"preset": "veryfast"}, width=width, height=self.height)
            stream.thread_type = "FRAME"
            for frame in range(FPS * self.seconds):
                copies = [pictures[(frame + 37 * person) % len(pictures)] for person in range(self.people)]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(resize(_tiled(copies), width, self.height))))
            container.mux(stream.encode())
        return path


def _tiled(pictures: list[np.ndarray]) -> np.ndarray:
    rows = 1 if len(pictures) % 2 else 2
    columns, width = -(-len(pictures) // rows), pictures[0].shape[1]
    margin = (width - width * rows // columns) // 2
    tiles = [picture[:, margin : width - margin] for picture in pictures]
    return np.vstack([np.hstack(tiles[row::rows]) for row in range(rows)])
