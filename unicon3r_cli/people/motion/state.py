"""What is known of one person in one frame."""

from dataclasses import dataclass

from unicon3r_cli.core.geometry import Array


@dataclass(frozen=True)
class PersonState:
    """One person in one frame, in `odom`."""

    person: int
    pose: Array
    shape: Array
    """As in `Estimate`, and zero from other evidence."""
    pelvis: Array
    size: float
    pivot: Array
    """What stays in place if the size proves wrong."""
    confidence: Array
    contact: Array
    """(V) probabilities x 255."""
    sole: Array
    """The lowest vertex."""
    base: Array
    """At the sole's height, amid the low vertices. The sole hops from foot to foot, and this does not."""
    rests: bool
    """Whether it is seen, and touches."""
    clearance: float
    """The sole's height above the nearest storey, over `size`."""
    on_ground: float
