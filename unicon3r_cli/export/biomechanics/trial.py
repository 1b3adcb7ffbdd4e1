"""One take as a laboratory would have it: at a constant rate, with markers, angles, steps and jumps."""

from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from unicon3r_cli.body.skeleton import JOINT, SIDES
from unicon3r_cli.export.biomechanics.angles import Angles, joint_angles
from unicon3r_cli.export.biomechanics.gait import Legs, Step, steps_of
from unicon3r_cli.export.biomechanics.jumps import Jump, jumps_of
from unicon3r_cli.export.biomechanics.markers import Markers, marker_paths, pair
from unicon3r_cli.export.tracks import frame_rate, resampled
from unicon3r_cli.result import CONTACT_THRESHOLD, Result

ANKLES = ("left_ankle", "right_ankle")


class Trial:
    """Each thing is worked out when it is first wanted. Y is up."""

    def __init__(self, take: Result) -> None:
        self.take = take
        self.person = int(take.person[0])
        self.rate = frame_rate(take)
        self.track = resampled(take, self.rate)
        self.time = self.track.time
        self.first_frame = round(self.time[0] * self.rate) + 1
        """Marker files count from 1."""

    @cached_property
    def markers(self) -> Markers:
        return marker_paths(self.take, self.track)

    @cached_property
    def angles(self) -> Angles:
        return joint_angles(self.take, self.track)

    def contact(self, *parts: str) -> Float[np.ndarray, "ticks parts"]:
        return self.track.part_contact[:, [self.take.part_names.tolist().index(part) for part in parts]]

    def shows(self, *joints: str) -> Bool[np.ndarray, " ticks"]:
        """Whether the video showed any of these joints. Otherwise they were guessed, or the tick was filled in."""
        confidence = self.take.joint_confidence[:, [JOINT[joint] for joint in joints]].max(1)
        row_times = self.take.time[self.take.frame] - self.take.time[0]
        return self.track.seen & (np.interp(self.time, row_times, confidence) > 0)

    @cached_property
    def legs(self) -> Legs:
        hips, heels, toes = (self.markers[:, pair(name)] for name in ("Hip", "Heel", "BigToe"))
        is_seated = self.contact("seat")[:, 0] > CONTACT_THRESHOLD  # pedalling is much like walking
        return Legs(self.time, hips, heels, toes, self.shows(*ANKLES) & ~is_seated)

    @cached_property
    def steps(self) -> list[Step]:
        return steps_of(self.legs)

    @cached_property
    def jumps(self) -> list[Jump]:
        feet = self.contact(*(f"{side}_foot" for side in SIDES))
        support = self.track.part_contact.max(1)
        return jumps_of(self.time, self.markers, support, feet, self.track.seen, self.shows(*ANKLES))
