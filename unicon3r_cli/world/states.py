"""What the world gives for each frame, and a shot's worth of it kept small."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Shaped

from unicon3r_cli.core.geometry import invert, to_axis_angle, to_matrix
from unicon3r_cli.core.shapes import Transform
from unicon3r_cli.people.motion.state import PersonState

PLACES = ("pelvis", "pivot", "sole", "base")
BLOCK = 128
"""Records that are compressed together. Most of a row is contact, and most of that is zeros."""


@dataclass(frozen=True)
class FrameState:
    time: float
    first_focal: float
    magnification: float
    T_odom_cam: Transform
    people: list[PersonState]
    lost: bool


@dataclass(frozen=True)
class States:
    """Many frames: an array for each field of `FrameState` and `PersonState`. A row also has its `frame`."""

    frames: dict[str, Shaped[np.ndarray, "frames ..."]]
    rows: dict[str, Shaped[np.ndarray, "rows ..."]]

    @classmethod
    def of(cls, stream: Iterable[FrameState], vertices: int) -> "States":
        frames = _Table(time="f8", first_focal="f8", magnification="f8", T_odom_cam="(4,4)f8", lost="?")
        rows = _Table(
            **dict.fromkeys(("frame", "person"), "i4"),
            **dict.fromkeys(PLACES, "(3,)f8"),
            **dict.fromkeys(("size", "clearance", "on_ground"), "f8"),
            pose="(55,3)f4",
            shape="(20,)f4",
            confidence="(55,)f4",
            contact=f"({vertices},)u1",
            rests="?",
        )
        for index, frame in enumerate(stream):
            frames.add(vars(frame))
            for state in frame.people:
                rows.add(vars(state) | {"frame": index})
        return cls(frames.columns(), rows.columns())

    def moved(self, T_odom_cam: Float[np.ndarray, "frames 4 4"]) -> "States":
        """With the cameras elsewhere, and the people as they saw them."""
        T_new_old = (T_odom_cam @ invert(self.frames["T_odom_cam"]))[self.rows["frame"]]
        pose = self.rows["pose"].copy()
        pose[:, 0] = to_axis_angle(T_new_old[:, :3, :3] @ to_matrix(pose[:, 0]))
        places = {n: (T_new_old[:, :3, :3] @ self.rows[n][..., None])[..., 0] + T_new_old[:, :3, 3] for n in PLACES}
        return States(self.frames | {"T_odom_cam": T_odom_cam}, self.rows | places | {"pose": pose})


class _Table:
    def __init__(self, **types: str) -> None:
        self.names = list(types)
        self.count = 0
        self.blocks = list[bytes]()
        self.latest = np.empty(BLOCK, list(types.items()))

    def add(self, record: dict[str, object]) -> None:
        self.latest[self.count % BLOCK] = tuple(record[name] for name in self.names)
        self.count += 1
        if self.count % BLOCK == 0:
            self.blocks.append(zlib.compress(self.latest.data, 1))

    def columns(self) -> dict[str, Shaped[np.ndarray, "records ..."]]:
        columns = {name: np.empty(self.count, self.latest.dtype[name]) for name in self.names}
        for start, data in zip(range(0, self.count, BLOCK), [*self.blocks, None]):
            block = np.frombuffer(zlib.decompress(data), self.latest.dtype) if data else self.latest
            for name, column in columns.items():
                column[start : start + BLOCK] = block[name][: self.count - start]
        return columns
