"""Every kind of take, by name."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.data.motions.acts import ACTS, act
from unicon3r_cli.data.motions.capture import captured
from unicon3r_cli.data.motions.clips import read_clip
from unicon3r_cli.data.motions.take import Take
from unicon3r_cli.data.motions.walks import stroll

MIX = {"sit": 5, "squat": 2, "kneel": 2, "push-up": 2, "lie": 2, "lean": 3, "dip": 1, "hang": 1}
MIX |= {"balance": 3, "lunge": 1, "walk": 1, "stairs": 4, "slope": 1}
"""How often each kind is drawn, relative to the others."""
MOST_TRIES = 100
"""Clips drawn for one take, before the folder is taken to have none that can be used."""


def synthesised(kind: str, seconds: float, rng: np.random.Generator) -> Take:
    return (act if kind in ACTS else stroll)(kind, seconds, rng)


def from_capture(clips: Sequence[Path], seconds: float, rng: np.random.Generator) -> Take:
    """Long clips come up more often, though not in proportion, since they repeat themselves."""
    odds = np.sqrt([path.stat().st_size for path in clips])
    for index in rng.choice(len(clips), MOST_TRIES, p=odds / odds.sum()):
        if take := captured(clips[index].stem, read_clip(clips[index]), seconds, rng):
            return take
    raise Unicon3rError(f"no usable motion beside {clips[0]}: a clip must last a second, with Y up and a floor")


def takes(clips: Sequence[Path], seconds: float, rng: np.random.Generator, captured_share: float) -> Iterator[Take]:
    """Without end."""
    while True:
        if clips and rng.random() < captured_share:
            yield from_capture(clips, seconds, rng)
        else:
            yield synthesised(str(rng.choice(np.repeat(list(MIX), list(MIX.values())))), seconds, rng)
