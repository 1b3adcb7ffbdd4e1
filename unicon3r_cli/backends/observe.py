"""Give a model a clip's shots one at a time."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from itertools import chain, groupby
from typing import Protocol

import numpy as np

from unicon3r_cli.core.evidence import UNKNOWN_UP, Evidence, Keyframe, SceneView
from unicon3r_cli.core.focal import Focal, in_pixels
from unicon3r_cli.core.geometry import pinhole
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.media.shots import Part

BLANK_MAP_SHAPE = (8, 8)


class Model(Protocol):
    def observe(self, frames: Iterable[Frame], focal: float | None) -> Generator[Evidence, None, None]: ...


def in_shots(
    model: Model, frames: Iterable[tuple[Part, Frame]], focal: Focal | None
) -> Generator[Evidence, None, None]:
    """The model starts afresh at each cut. Ids run on."""
    first_id = unused_id = 0
    for part, pairs in groupby(frames, lambda pair: pair[0]):
        observe = _nothing if part.opening else model.observe
        own = (frame for _, frame in pairs)
        first = next(own)
        height, width = first.rgb.shape[:2]  # without its black bars, which are no part of the lens's picture
        focal_pixels = None if focal is None else in_pixels(focal, width, height)
        with closing(observe(chain([first], own), focal_pixels)) as stream:
            for evidence in stream:
                people = [replace(person, person=first_id + person.person) for person in evidence.people]
                unused_id = max([unused_id, *(person.person + 1 for person in people)])
                yield replace(evidence, people=people, shot=part.shot, bars=part.bars)
        first_id = unused_id


def _nothing(frames: Iterable[Frame], focal: float | None) -> Generator[Evidence, None, None]:
    """A level camera that sees only sky. The model's first keyframe has the same number, and so replaces this one."""
    ones = np.ones(BLANK_MAP_SHAPE, np.float32)
    zeros = np.zeros_like(ones)
    white = np.full((*BLANK_MAP_SHAPE, 4), 255, np.uint8)
    view = SceneView(ones, zeros, zeros, ones, zeros, zeros, ones, np.array([0, -1.0, 0]), UNKNOWN_UP)
    keyframe = None
    for frame in frames:
        height, width = frame.rgb.shape[:2]
        K = pinhole(focal or width, width, height)
        is_keyframe = keyframe is None
        keyframe = keyframe or Keyframe(0, K, np.eye(4), view, 1.0, (white,), zeros)
        yield Evidence(frame.time, K, np.eye(4), [], keyframe, is_keyframe, lost=True)
