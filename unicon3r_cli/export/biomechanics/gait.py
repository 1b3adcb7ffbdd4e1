"""Heel strikes, toe-offs and steps, from the paths of the hips, heels and toes alone.

Events are by Zeni et al. (2008): a heel strikes when it is farthest ahead of the pelvis, and a toe leaves when it is
farthest behind. Predicted contact can begin too early and end too late to time a step.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy  # `scipy.signal` loads on first use, which spares every other export a third of its start
from jaxtyping import Bool, Float
from scipy.ndimage import gaussian_filter1d

from unicon3r_cli.core.geometry import unit
from unicon3r_cli.core.shapes import Vector

UP = np.array([0.0, 1, 0])
LEVEL = 1 - UP
CUTOFF = 6.0
"""Hertz, of a second-order Butterworth filter that is run both ways, as is usual for walking."""
HEADING_SECONDS = 0.3
"""The spread of the smoothing that takes each step's twist out of the way that the pelvis faces."""
LEAST_PROMINENCE = 0.04
"""Metres that a foot must come back by, for its farthest point to be an event."""
SWING_SECONDS = (0.15, 1.0)
LONGEST_STEP = 1.5
"""Seconds. After a longer wait, the walk has stopped."""
LEAST_PASSING = 0.25
"""Metres that a swinging foot gains on the other one. Less is a shuffle."""
SHORTEST_STEP = 0.1
"""Metres. A foot that lands beside the other one ends a walk, and is no step of it."""
QUICKEST_STEP = 60 / 140
"""Seconds. Adults break into a run at about 140 steps a minute."""
ADULT_LEG = 0.87
"""Metres from hip to heel. A shorter leg swings faster, as a pendulum does."""
FOOTPRINT_SECONDS = 1.0
"""The most of a stance that its footprint is taken from."""
SETTLING_SECONDS = 0.1
"""That a take must go on for after a strike, to show where the foot came to rest."""
SLOWEST_BELT = 0.4
"""Metres a second. Standing feet that travel backwards faster are on a treadmill."""

Pairs = Float[np.ndarray, "ticks 2 3"]
"""Left and right, in metres, with Y up."""
Directions = Float[np.ndarray, "ticks 3"]


@dataclass(frozen=True)
class Legs:
    time: Float[np.ndarray, " ticks"]
    """Evenly spaced."""
    hips: Pairs
    heels: Pairs
    toes: Pairs
    trusted: Bool[np.ndarray, " ticks"]
    """Where an event may be believed."""

    def tick(self, time: float) -> int:
        return min(int(np.searchsorted(self.time, time)), len(self.time) - 1)


class Event(NamedTuple):
    time: float
    side: int
    """0 is the left."""
    is_strike: bool


@dataclass(frozen=True)
class Step:
    """One foot's swing and landing, in seconds and metres. What the take does not show is NaN."""

    side: int
    toe_off: float
    strike: float
    length: float
    """From the other heel's footprint to this one's, along this foot's stride."""
    width: float
    """Across the stride. It is negative where the feet cross."""
    rise: float
    duration: float
    """Since the other foot's strike."""
    stride_duration: float
    """Until this foot's next strike."""
    stance_share: float
    """Of that stride, with this foot down."""
    double_support_share: float
    on_treadmill: bool


def steps_of(legs: Legs) -> list[Step]:
    """Of forward walking, and not of running or of walking backwards."""
    if len(legs.time) < 3 or np.ptp(legs.time) < SWING_SECONDS[0]:
        return []
    walk = _Walk(legs)
    steps = [step for index in range(1, len(walk.events)) if (step := walk.step(index))]
    leg = np.linalg.norm(legs.hips - legs.heels, axis=-1).max()
    quickest = QUICKEST_STEP * math.sqrt(leg / ADULT_LEG)
    # One swing alone may be a kick or a lunge.
    bouts = [bout for bout in _bouts(steps) if len(bout) > 1]
    return [step for bout in bouts if np.median(np.diff([x.strike for x in bout])) > quickest for step in bout]


def _bouts(steps: list[Step]) -> list[list[Step]]:
    """The runs of steps that follow one another, foot after foot."""
    bouts = [steps[:1]]
    for before, step in pairwise(steps):
        if step.side == before.side or step.strike - before.strike > LONGEST_STEP:
            bouts.append([])
        bouts[-1].append(step)
    return bouts


class _Walk:
    def __init__(self, legs: Legs) -> None:
        self.legs = legs
        self.rate = (len(legs.time) - 1) / float(np.ptp(legs.time))
        leftward = gaussian_filter1d(legs.hips[:, 0] - legs.hips[:, 1], HEADING_SECONDS * self.rate, axis=0)
        self.forward: Directions = unit(np.cross(leftward, UP))
        self.heels_ahead = self._ahead(legs.heels)
        self.events = sorted([*self._farthest(self.heels_ahead, True), *self._farthest(-self._ahead(legs.toes), False)])
        self.belt_speed = self._belt_speed()
        self.heels = legs.heels + np.cumsum(self.forward, 0)[:, None] * self.belt_speed / self.rate
        """Over the surface that is walked on."""

    def _ahead(self, feet: Pairs) -> Float[np.ndarray, "ticks 2"]:
        ahead = np.einsum("tsc,tc->ts", feet - self.legs.hips.mean(1, keepdims=True), self.forward)
        if self.rate <= 2 * CUTOFF + 1:  # nothing faster was recorded
            return ahead
        low_pass = scipy.signal.butter(2, CUTOFF, fs=self.rate, output="sos")
        padding = min(len(ahead) - 1, round(self.rate / 2))
        return scipy.signal.sosfiltfilt(low_pass, ahead, axis=0, padlen=padding)

    def _farthest(self, reach: Float[np.ndarray, "ticks 2"], is_strike: bool) -> list[Event]:
        events = []
        for side, curve in enumerate(reach.T):
            peaks, _ = scipy.signal.find_peaks(curve, prominence=LEAST_PROMINENCE)
            rise = curve[peaks] - curve[peaks - 1]
            fall = curve[peaks] - curve[peaks + 1]
            shift = (rise - fall) / (2 * (rise + fall)).clip(np.finfo(float).tiny)  # to the top of a parabola
            events += [Event(float(time), side, is_strike) for time in self.legs.time[peaks] + shift / self.rate]
        return events

    def _belt_speed(self) -> float:
        """Zero on firm ground. The foot that stands is the one at rest, or going backwards, while the other swings."""
        backward = -np.einsum("tsc,tc->ts", np.gradient(self.legs.heels, axis=0), self.forward) * self.rate
        speeds = [
            backward[self.legs.tick((off.time + strike.time) / 2), 1 - strike.side]
            for off, strike in zip(self.events, self.events[1:])
            if strike.is_strike and not off.is_strike and off.side == strike.side
        ]
        speed = float(np.median(speeds)) if speeds else 0.0
        return speed if speed > SLOWEST_BELT else 0.0

    def _time(self, index: int, side: int, is_strike: bool) -> float:
        """Of that event, if it is of the kind that a walk would have there."""
        if not 0 <= index < len(self.events):
            return math.nan
        event = self.events[index]
        is_expected = event.side == side and event.is_strike == is_strike
        return event.time if is_expected and self.legs.trusted[self.legs.tick(event.time)] else math.nan

    def step(self, index: int) -> Step | None:
        """The one that lands at this event."""
        side = self.events[index].side
        other = 1 - side
        toe_off = self._time(index - 1, side, False)
        strike = self._time(index, side, True)
        if not SWING_SECONDS[0] < strike - toe_off < SWING_SECONDS[1]:
            return None
        ends = [self.legs.tick(toe_off), self.legs.tick(strike)]
        lead = self.heels_ahead[ends, side] - self.heels_ahead[ends, other]
        if lead[1] - lead[0] < LEAST_PASSING or strike + SETTLING_SECONDS > self.legs.time[-1]:
            return None

        start = self._footprint(index - 1, side, self.events[index - 1].time)
        passed = self._footprint(index, other, (toe_off + strike) / 2)
        end = self._footprint(index + 1, side, strike)
        along = unit((end - start) * LEVEL)
        outward = np.cross(UP, along) * (1 if side == 0 else -1)
        offset = end - passed
        if offset @ along < SHORTEST_STEP:
            return None

        duration = strike - self._time(index - 2, other, True)
        other_off = self._time(index + 1, other, False)
        other_strike = self._time(index + 2, other, True)
        next_off = self._time(index + 3, side, False)
        stride = self._time(index + 4, side, True) - strike
        is_whole = max(other_strike - strike, strike + stride - other_strike) < LONGEST_STEP
        stride = stride if is_whole and not math.isnan(other_off + next_off) else math.nan
        return Step(
            side,
            toe_off,
            strike,
            length=float(offset @ along),
            width=float(offset @ outward),
            rise=float(offset @ UP),
            duration=duration if duration < LONGEST_STEP else math.nan,
            stride_duration=stride,
            stance_share=(next_off - strike) / stride,
            double_support_share=(other_off - strike + next_off - other_strike) / stride,
            on_treadmill=self.belt_speed > 0,
        )

    def _footprint(self, index: int, side: int, near: float) -> Vector:
        """The heel's median place between its events before that index and from it on, and not far from a time."""
        earlier = (self.events[at] for at in range(index - 1, -1, -1))
        later = (self.events[at] for at in range(index, len(self.events)))
        start = next((event.time for event in earlier if event.side == side), self.legs.time[0])
        end = next((event.time for event in later if event.side == side), self.legs.time[-1])
        first = self.legs.tick(max(start, near - FOOTPRINT_SECONDS))
        last = self.legs.tick(min(end, near + FOOTPRINT_SECONDS))
        return np.median(self.heels[first : last + 1, side], 0)
