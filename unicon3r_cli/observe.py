"""Give a model a clip's shots, one at a time and without their black bars."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from typing import Protocol

import numpy as np

from unicon3r_cli.evidence import Evidence, Keyframe, SceneView
from unicon3r_cli.geometry import pinhole
from unicon3r_cli.media.borders import find_bars, without_bars
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.media.shots import Part, with_parts


class Model(Protocol):
    def observe(self, frames: Iterable[Frame], focal: float | None) -> Generator[Evidence, None, None]: ...


Prepared = tuple[Part, tuple[int, int], Frame]


def prepared(frames: Generator[Frame, None, None]) -> Generator[Prepared, None, None]:
    """Each frame with its part of the clip, and without the bars that the part began with."""
    with closing(frames):
        for part, pairs in groupby(with_parts(frames), lambda pair: pair[0]):
            bars = None
            for _, frame in pairs:
                bars = bars or find_bars(frame.rgb)
                yield part, bars, replace(frame, rgb=without_bars(frame.rgb, bars)) if any(bars) else frame


def in_shots(model: Model, frames: Iterable[Prepared], focal: float | None) -> Generator[Evidence, None, None]:
    """The model starts afresh at each cut. Ids run on."""
    first_id = unused_id = 0
    for (part, bars), entries in groupby(frames, lambda entry: entry[:2]):
        observe = _nothing if part.opening else model.observe
        with closing(observe((frame for _, _, frame in entries), focal)) as stream:
            for seen in stream:
                people = [replace(person, person=first_id + person.person) for person in seen.people]
                unused_id = max([unused_id, *(person.person + 1 for person in people)])
                yield replace(seen, people=people, shot=part.shot, bars=bars)
        first_id = unused_id


def _nothing(frames: Iterable[Frame], focal: float | None) -> Generator[Evidence, None, None]:
    """A level camera that sees only sky. The model's first keyframe has the same number, and so replaces this one."""
    ones, keyframe = np.ones((8, 8), np.float32), None
    view = SceneView(ones, 0 * ones, 0 * ones, ones, 0 * ones, 0 * ones, ones, np.array([0, -1.0, 0]), 1.0)
    for frame in frames:
        height, width = frame.rgb.shape[:2]
        K, is_keyframe = pinhole(focal or width, width, height), keyframe is None
        keyframe = keyframe or Keyframe(0, K, np.eye(4), view, 1.0, (np.full((8, 8, 4), 255, np.uint8),), 0 * ones)
        yield Evidence(frame.time, K, np.eye(4), [], keyframe, is_keyframe, lost=True)
