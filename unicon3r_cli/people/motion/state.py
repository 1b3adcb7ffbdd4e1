"""What is known of one person in one frame."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, UInt8


@dataclass(frozen=True)
class PersonState:
    """One person in one frame, in `odom`."""

    person: int
    pose: Float[np.ndarray, "55 3"]
    shape: Float[np.ndarray, " 20"]
    """As in `Estimate`, and zero from other evidence."""
    pelvis: Float[np.ndarray, " 3"]
    size: float
    pivot: Float[np.ndarray, " 3"]
    """What stays in place if the size proves wrong."""
    confidence: Float[np.ndarray, " 55"]
    contact: UInt8[np.ndarray, " vertices"]
    """Probabilities x 255."""
    sole: Float[np.ndarray, " 3"]
    """The lowest vertex."""
    base: Float[np.ndarray, " 3"]
    """At the sole's height, amid the low vertices. The sole hops from foot to foot, and this does not."""
    rests: bool
    """Whether it is seen, and touches."""
    clearance: float
    """The sole's height above the nearest storey, over `size`."""
    on_ground: float
