"""Jumps: spells in which no part of the body touches anything, and its centre of mass falls freely."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from scipy.constants import g as GRAVITY

from unicon3r_cli.core.runs import runs
from unicon3r_cli.export.biomechanics.markers import MARKER, Markers, pair
from unicon3r_cli.result import CONTACT_THRESHOLD

LIMB_MASSES = (
    ("Shoulder", "Elbow", 0.0263, 0.576),
    ("Elbow", "Wrist", 0.015, 0.457),
    ("Wrist", "Wrist", 0.0058, 0.0),
    ("Hip", "Knee", 0.1447, 0.385),
    ("Knee", "Ankle", 0.0457, 0.437),
    ("Heel", "BigToe", 0.0133, 0.42),
)
TRUNK_MASSES = (("Neck", "Hip", 0.4302, 0.505), ("Head", "Neck", 0.0681, 0.492))
"""A segment's ends, its share of the mass, and how far along it that is centred: de Leva's (1996), for either sex."""
SHORTEST_FLIGHT = 0.15
"""Seconds, which is a jump of 3 cm."""
LEAST_HEIGHT = 0.02
"""Metres. A body that rises less has only stepped off something."""
LEAST_PULL = 0.25
"""Of gravity. A body that curves down less is being held up by a contact that was missed."""
FEWEST_TICKS = 3
"""That show a curve."""
TOGETHER = 0.1
"""Seconds within which both feet count as leaving, or as landing, at once."""
LEVEL_WITHIN = 0.15
"""Metres between the take-off's and the landing's heights."""

Curve = Float[np.ndarray, " ticks"]


@dataclass(frozen=True)
class Jump:
    """In seconds and metres."""

    take_off: float
    landing: float
    height: float
    """That the centre of mass rises after take-off."""
    distance: float
    """That it travels over the ground."""
    drop: float
    """From the feet at take-off to the feet at landing."""

    @property
    def flight_time(self) -> float:
        return self.landing - self.take_off

    @property
    def height_from_time(self) -> float:
        """What a contact mat would say. It needs no scale, but holds only for a landing at the take-off's level."""
        return GRAVITY * self.flight_time**2 / 8 if abs(self.drop) < LEVEL_WITHIN else np.nan


def centre_of_mass(markers: Markers) -> Float[np.ndarray, "ticks 3"]:
    limbs = [(side + near, side + far, mass, along) for side in "LR" for near, far, mass, along in LIMB_MASSES]
    weights = np.zeros(len(MARKER))
    for near, far, mass, along in (*TRUNK_MASSES, *limbs):
        weights[MARKER[near]] += mass * (1 - along)
        weights[MARKER[far]] += mass * along
    return weights @ markers / weights.sum()


def jumps_of(
    time: Curve,
    markers: Markers,
    support: Curve,
    foot_contact: Float[np.ndarray, "ticks 2"],
    seen: Bool[np.ndarray, " ticks"],
    feet_shown: Bool[np.ndarray, " ticks"],
) -> list[Jump]:
    """`support` is the highest chance of contact among all the parts."""
    centre = centre_of_mass(markers)
    soles = markers[:, pair("Heel") + pair("BigToe"), 1].min(1)
    jumps = []
    for flight in runs(support < CONTACT_THRESHOLD):
        before = flight.start - 1
        after = flight.stop
        if before < 0 or after == len(time) or after - flight.start < FEWEST_TICKS - 1:
            continue
        around = slice(before, after + 1)
        take_off = _crossing(time, support, flight.start, before)
        landing = _crossing(time, support, after - 1, after)
        if landing - take_off < SHORTEST_FLIGHT or not seen[around].all() or not feet_shown[around].any():
            continue
        curvature = np.polyfit(time[around] - take_off, centre[around, 1], 2)[0]
        if -2 * curvature < LEAST_PULL * GRAVITY or not _is_from_feet(time, foot_contact, before, after):
            continue
        path = np.array([np.interp([take_off, landing], time[around], axis) for axis in centre[around].T])
        height = centre[flight, 1].max() - path[1, 0]
        if height < LEAST_HEIGHT:
            continue
        distance = np.linalg.norm(np.diff(path[[0, 2]]))
        jumps.append(Jump(take_off, landing, float(height), float(distance), float(soles[before] - soles[after])))
    return jumps


def _crossing(time: Curve, support: Curve, free: int, touching: int) -> float:
    """When the chance of contact passes the threshold, between two neighbouring ticks."""
    return float(np.interp(CONTACT_THRESHOLD, support[[free, touching]], time[[free, touching]]))


def _is_from_feet(time: Curve, foot_contact: Float[np.ndarray, "ticks 2"], before: int, after: int) -> bool:
    """From feet to feet, and not from one foot to the other, which is a running stride."""
    first, last = np.searchsorted(time, [time[before] - TOGETHER, time[after] + TOGETHER])
    leaving = foot_contact[first : before + 1].max(0) >= CONTACT_THRESHOLD
    landing = foot_contact[after : last + 1].max(0) >= CONTACT_THRESHOLD
    return bool((leaving & landing).any())
