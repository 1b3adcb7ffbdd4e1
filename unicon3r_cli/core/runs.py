"""Unbroken stretches of a sequence."""

import numpy as np
from jaxtyping import Bool, Integer
from scipy.ndimage import find_objects, label


def runs(flags: Bool[np.ndarray, " length"]) -> list[slice]:
    """Where the flags are set."""
    return [run for (run,) in find_objects(label(flags)[0])]


def split_at_gaps(values: np.ndarray, frames: Integer[np.ndarray, " length"]) -> list[np.ndarray]:
    """The values of each run of consecutive frames."""
    return np.split(values, np.flatnonzero(np.diff(frames) > 1) + 1)
