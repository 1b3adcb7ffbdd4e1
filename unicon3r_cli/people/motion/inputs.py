"""The layout of the motion decoder's input and output."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

PERSON = 451
ANCHORS = 78
PATCHES = 16
PATCH = 20
POSE_AT = slice(72)
"""Where the person's cues hold the guess: the pelvis's rotation matrix, then the other joints' axis-angles."""


class Cues[A](NamedTuple):
    """A tick's input, as `world.cues` makes it. Any leading axes are ticks, then people."""

    person: A
    anchors: A
    patches: A
    ways: A
    """(2, 3): the ray to the pelvis, and the cheapest way down. A guess errs mostly along these."""
    fresh: A
    """One where a track starts."""


class DecoderOutput(NamedTuple):
    """One person's tick, in the cues' frame and unit."""

    turns: Float[np.ndarray, "22 3"]
    shift: Float[np.ndarray, " 3"]
    logits: Float[np.ndarray, " vertices"]
    """Of true chances."""
    carried: Float[np.ndarray, " carried"]
    """To pass back with the same person's next tick."""
