"""One person who is being followed, and how to tell whether a pose is theirs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.landmarks import both
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.people.tracking.outfits import Outfit, colours
from unicon3r_cli.people.tracking.pose_prior import Crop, Pixel, Pose
from unicon3r_cli.people.tracking.sides import Sides

COASTING_SECONDS = 1.5
"""For how long somebody unseen is taken to go on as they were."""
MEMORY_SECONDS = 0.3
"""Of a track's velocity."""
MOST_COLOUR_SHARE = 0.3
"""Of a track's colours, that one frame may replace."""
STRAY_RADII = 1.2
STRAY_SPEED = 2.0
"""Somebody is expected within this many of their crop's radii, and this many more each second."""
COLOUR_SIGMA = 60.0
"""Levels of 255."""
MOST_COLOUR_COST = 0.7
"""Turning round changes the colours too, so they alone part a track only after a gap."""
RECENT_REGIONS = 2
"""The torso and the thighs."""
SAME_OUTFIT = 20.0
"""The most that one person's outfit differs from itself, in levels of 255."""
RETURN_RADII = 2.0
"""How many of a crop's radii from where they left somebody may return."""
GLIMPSE_SECONDS = 1.2
GLIMPSE_RADII = 1.2
"""Somebody whose outfit has not shown yet is known again only this soon, and this near."""
SAME_PERSON_RADII = 0.14
"""Two poses whose joints are this near, on average, are of one person."""
JOINTS = both("ear", "shoulder", "hip", "knee", "ankle")


@dataclass(eq=False)
class Track:
    person: int
    pose: Pose
    seen: float
    colours: Float[np.ndarray, "2 3"]
    """Lately. They change as the person turns."""
    outfit: Outfit
    """Over all the frames in which the detector confirmed the track."""
    velocity: Pixel = field(default_factory=lambda: np.zeros(2))
    unconfirmed: int = 0
    """Detections in a row that found nobody here."""
    sides: Sides = field(default_factory=Sides)

    @classmethod
    def start(cls, person: int, pose: Pose, frame: Frame) -> "Track":
        return cls(person, pose, frame.time, colours(frame.rgb, pose, RECENT_REGIONS), Outfit.of(frame.rgb, pose))

    def travel(self, time: float) -> Pixel:
        return self.velocity * min(time - self.seen, COASTING_SECONDS)

    def expected(self, time: float) -> Crop:
        crop = self.pose.next_crop
        return Crop(crop.centre + self.travel(time), crop.top)

    def cost(self, pose: Pose, frame: Frame) -> float:
        """How unlike this track a pose is, in place, size and clothes. Above 1 it is somebody else."""
        expected = self.expected(frame.time)
        found = pose.next_crop
        elapsed = min(frame.time - self.seen, COASTING_SECONDS)
        moved = np.linalg.norm(found.centre - expected.centre) / (
            expected.radius * (STRAY_RADII + STRAY_SPEED * elapsed)
        )
        grown = math.log(found.radius / expected.radius)
        change = colours(frame.rgb, pose, RECENT_REGIONS) - self.colours
        clothes = np.abs(change - change.mean() / 2).mean() / COLOUR_SIGMA  # light changes brightness more than hue
        limit = MOST_COLOUR_COST + elapsed
        return float(np.linalg.norm([moved, grown, limit * np.tanh(clothes / limit)]))

    def update(self, pose: Pose, frame: Frame) -> None:
        if (elapsed := frame.time - self.seen) > 0:
            velocity = (pose.next_crop.centre - self.pose.next_crop.centre) / elapsed
            self.velocity += (1 - math.exp(-elapsed / MEMORY_SECONDS)) * (velocity - self.velocity)
            change = colours(frame.rgb, pose, RECENT_REGIONS) - self.colours
            self.colours += min(elapsed, MOST_COLOUR_SHARE) * change
        self.pose = pose
        self.seen = frame.time


def recognised(newcomer: Track, absent: Iterable[Track], anywhere: bool) -> Track | None:
    """The only one of the absent that a newcomer could be. Many people dress alike, so place counts too."""
    crop = newcomer.pose.next_crop

    def could_be(track: Track) -> bool:
        distance = np.linalg.norm(track.pose.next_crop.centre - crop.centre) / crop.radius
        difference = track.outfit.difference(newcomer.outfit)
        if math.isinf(difference):  # only a head or an arm has shown, as when somebody steps into view
            return bool(newcomer.seen - track.seen < GLIMPSE_SECONDS and distance < GLIMPSE_RADII)
        return bool(difference < SAME_OUTFIT and (anywhere or distance < RETURN_RADII))

    candidates = list(filter(could_be, absent))
    return candidates[0] if len(candidates) == 1 else None


def same_person(a: Pose, b: Pose) -> bool:
    """Of two poses in one frame."""
    middles = (a.pixels[JOINTS] - b.pixels[JOINTS]).reshape(-1, 2, 2).mean(1)  # blind to left/right swaps
    weights = (a.visibility[JOINTS] * b.visibility[JOINTS]).reshape(-1, 2).mean(1) + 0.02
    distance = np.average(np.linalg.norm(middles, axis=1), weights=weights)
    return bool(distance < SAME_PERSON_RADII * max(a.next_crop.radius, b.next_crop.radius))
