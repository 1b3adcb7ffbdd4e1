"""The motion decoder's corrections to one person: asked for at ticks, and interpolated between them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.core.geometry import Array, to_axis_angle, unit
from unicon3r_cli.people.motion.cues import Pointmap, describe
from unicon3r_cli.people.motion.fit import Fit, Fitter
from unicon3r_cli.people.motion.inputs import Cues, DecoderOutput
from unicon3r_cli.people.motion.reprojection import reprojected
from unicon3r_cli.people.motion.smoothing import Fits, Smoothed

TICK_SECONDS = 1 / 16
"""The least time between two runs of the decoder. Its corrections change slowly, and frames between share them."""


class DecoderInput(NamedTuple):
    time: float
    cues: Cues[Array]
    guess: Smoothed
    axes: Array
    size_sigma: float
    up: Array


@dataclass(frozen=True)
class _Tick:
    time: float
    changes: Array
    """(23, 3): the pelvis's shift over `size` and its turn, both in `odom`, then changes to the other joints."""
    logits: Array


class Corrections:
    def __init__(self, vertex_joint: Array) -> None:
        self.vertex_joint = vertex_joint
        self.ticks: list[_Tick] = []
        self.carried: Array | None = None

    def next_input(
        self, fits: Fits, time: float, size: float, size_sigma: float, scene: Pointmap
    ) -> DecoderInput | None:
        """What the decoder must answer before `at` can serve this time."""
        if self.ticks and self.ticks[-1].time >= time:
            return None
        due = fits.time[fits.time >= (max(time, self.ticks[-1].time + TICK_SECONDS) if self.ticks else math.inf)]
        at = float(due[0]) if len(due) and due[0] - time < 1.5 * TICK_SECONDS else time
        seconds = max(at - self.ticks[-1].time, TICK_SECONDS) if self.ticks else 0.0
        cues, guess, (axes,) = describe(fits, np.array([at]), np.array([seconds]), size, size_sigma, scene)
        return DecoderInput(at, cues, guess, axes, size_sigma, scene.up)

    def add(self, decoder_input: DecoderInput, answer: DecoderOutput, fitter: Fitter | None) -> None:
        """With the `fitter` that made the fits, well-seen joints are drawn back towards their rays."""
        time, cues, guess, axes, size_sigma, up = decoder_input
        shift = axes @ _within_sigma(answer.shift, cues.ways[0, 0], min(size_sigma, 0.085))
        changes = np.concatenate([[shift, axes @ answer.turns[0]], answer.turns[1:]])
        if fitter is not None:
            rotations = guess.rotations[0]
            seen = guess.mean(guess.fits.confidence)[0].clip(0, 1)
            fit = Fit(rotations[0], (guess.pelvis - guess.camera)[0] / guess.size, to_axis_angle(rotations[1:]))
            touching = np.bincount(self.vertex_joint, answer.logits > 0, BODY_JOINTS).clip(max=5) / 5
            changes = reprojected(fitter, fit, changes, seen, touching, up)
        self.ticks = [*self.ticks[-1:], _Tick(time, changes, answer.logits)]
        self.carried = answer.carried

    def at(self, time: float) -> tuple[Array, Array]:
        """A tick's changes and the chances of contact, from the ticks on either side of this time."""
        a = self.ticks[0]
        b = self.ticks[-1]
        share = (time - a.time) / (b.time - a.time) if a is not b else 0.0
        return a.changes + share * (b.changes - a.changes), expit(a.logits + share * (b.logits - a.logits))


def _within_sigma(shift: Array, way: Array, size_sigma: float) -> Array:
    """A body must still cover the person in the picture, even if that leaves it off a floor that is wrong."""
    ray = unit(way)
    distance = way @ way
    across = shift - (further := shift @ ray) * ray
    most_further = (0.04 + 3 * size_sigma) * distance
    most_across = 0.04 + 2 * size_sigma
    further /= (1 + (further / most_further) ** 4) ** 0.25
    return further * ray + across / (1 + (across @ across / most_across**2) ** 2) ** 0.25
