"""Follow people with the pose prior. The detector starts tracks, finds lost ones again, and ends false ones."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from unicon3r_cli.body.landmarks import both
from unicon3r_cli.core.evidence import Sighting
from unicon3r_cli.core.geometry import Array
from unicon3r_cli.core.imaging import fit_within
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.people.tracking.detector import box_overlaps
from unicon3r_cli.people.tracking.outfits import Outfit, colours
from unicon3r_cli.people.tracking.pose_prior import Crop, Pose
from unicon3r_cli.people.tracking.sides import Sides

MIN_POSE_SCORE = 0.5
MIN_START_SCORE = 0.9
MAX_PEOPLE = 50
MAX_HIDDEN_SECONDS = 2.5
"""For how long a track is looked for where it should be. After that it can only be recognised."""
SAME_OUTFIT = 20.0
"""The most that one person's outfit differs from itself, in levels of 255."""
RETURN_RADII = 2.0
"""How many of a crop's radii from where they left somebody may return."""
GLIMPSE_SECONDS = 1.2
GLIMPSE_RADII = 1.2
"""Somebody whose outfit has not shown yet is known again only this soon, and this near."""
BUSY_PERIOD = 0.3
"""Seconds between detections after somebody came or went."""
CALM_PERIOD = 1.0
"""While anything else moves."""
IDLE_PERIOD = 3.0
"""While nothing does."""
JOINTS = both("ear", "shoulder", "hip", "knee", "ankle")

Prior = Callable[[Array, Crop, list[Pose], Pose | None], Pose]
"""As `PosePrior`."""


@dataclass(eq=False)
class Track:
    person: int
    pose: Pose
    seen: float
    colours: Array
    """Lately. They change as the person turns."""
    outfit: Outfit
    """Over all the frames in which the detector confirmed the track."""
    velocity: Array = field(default_factory=lambda: np.zeros(2))
    unconfirmed: int = 0
    """Detections in a row that found nobody here."""
    sides: Sides = field(default_factory=Sides)

    def travel(self, time: float) -> Array:
        return self.velocity * min(time - self.seen, 1.5)

    def expected(self, time: float) -> Crop:
        crop = self.pose.next_crop
        return Crop(crop.centre + self.travel(time), crop.top)

    def surprise(self, pose: Pose, frame: Frame) -> float:
        """How unlike this track a pose is, in place, size and clothes. Above 1 it is somebody else."""
        expected = self.expected(frame.time)
        found = pose.next_crop
        elapsed = min(frame.time - self.seen, 1.5)
        moved = np.linalg.norm(found.centre - expected.centre) / (expected.radius * (1.2 + 2 * elapsed))
        change = _colours(frame.rgb, pose) - self.colours
        clothes = np.abs(change - change.mean() / 2).mean() / 60  # light changes brightness more than hue
        # Turning round changes the colours too, so they alone part a track only after a gap.
        limit = 0.7 + elapsed
        return float(
            np.linalg.norm([moved, math.log(found.radius / expected.radius), limit * np.tanh(clothes / limit)])
        )

    def update(self, pose: Pose, frame: Frame) -> None:
        if (elapsed := frame.time - self.seen) > 0:
            velocity = (pose.next_crop.centre - self.pose.next_crop.centre) / elapsed
            self.velocity += (1 - math.exp(-elapsed / 0.3)) * (velocity - self.velocity)
            self.colours += min(elapsed, 0.3) * (_colours(frame.rgb, pose) - self.colours)
        self.pose = pose
        self.seen = frame.time


class Tracker:
    def __init__(self, detector: Callable[[Array], Array], prior: Prior, threads: Executor) -> None:
        self.detector = detector
        self.prior = prior
        self.threads = threads
        self.tracks: list[Track] = []
        self.gone: deque[Track] = deque(maxlen=MAX_PEOPLE)
        self.left_out = 0
        """People whom the last detection found past the limit."""
        self.started = 0
        self.previous_time = -math.inf
        self.detected = -math.inf
        self.period = BUSY_PERIOD
        self.thumbnail: Array = np.zeros(0)
        self.explained: Array = np.zeros(0, bool)
        """Where in the thumbnail known people have been since the last detection."""

    def __call__(self, frame: Frame) -> tuple[list[Sighting], list[Pose]]:
        self.gone += [track for track in self.tracks if frame.time - track.seen > MAX_HIDDEN_SECONDS]
        self.tracks = [track for track in self.tracks if frame.time - track.seen <= MAX_HIDDEN_SECONDS]
        self._follow(frame)
        if self._detection_due(frame):
            self._detect(frame)
        self.previous_time = frame.time
        present = self._present(frame)
        sightings = [
            Sighting(t.person, t.pose.pixels, t.pose.points, t.pose.visibility, body=t.pose.body) for t in present
        ]
        return [t.sides(frame.time, s) for t, s in zip(present, sightings)], [t.pose for t in present]

    def _present(self, frame: Frame) -> list[Track]:
        return [track for track in self.tracks if track.seen == frame.time]

    def _look(self, rgb: Array, crop: Crop, others: list[Pose], own: Pose | None = None) -> Pose | None:
        """The prior's answer, asked again while it shows that the crop was off."""
        for _ in range(3):
            pose = self.prior(rgb, crop, others, own)
            if pose.score < MIN_POSE_SCORE or pose.next_crop.radius < 8:
                return None
            crop, off = pose.next_crop, crop
            if np.linalg.norm(np.r_[crop.centre - off.centre, crop.top - off.top]) < 0.2 * crop.radius:
                break
        return pose if pose.visibility.sum() > 5 else None

    def _look_in_box(self, rgb: Array, box: Array, others: list[Pose]) -> Pose | None:
        crop = Crop.around(box)
        (width, height) = box[2:4] - box[:2]
        # The box may hold only the upper half of somebody, or somebody crouching or lying.
        crops = [crop, Crop(crop.centre - crop.top, 2.2 * crop.top)]
        if width > 0.8 * height:
            crops[1:1] = [Crop(crop.centre, side * crop.top[::-1]) for side in (1, -1)]
        return next(filter(None, (self._look(rgb, crop, others) for crop in crops)), None)

    def _follow(self, frame: Frame) -> None:
        recent = [track for track in self.tracks if frame.time - track.seen < 0.45 and track.unconfirmed < 2]
        ahead = {track.person: track.pose.shifted(track.travel(frame.time)) for track in recent}
        steady = [track.person for track in recent if track.seen == self.previous_time]

        def look(track: Track) -> Pose | None:
            others = [ahead[person] for person in steady if person != track.person]
            return self._look(frame.rgb, track.expected(frame.time), others, ahead[track.person])

        poses = self.threads.map(look, recent) if len(recent) > 1 else map(look, recent)  # waking a thread takes time
        found = [(track.surprise(pose, frame), track, pose) for track, pose in zip(recent, poses) if pose]
        # When two tracks land on one person, the one that had them last, or expected them, keeps them.
        for surprise, track, pose in sorted(found, key=lambda entry: (-entry[1].seen, entry[0])):
            # After a miss the crop may be on nobody, and the prior half sees a body in anything.
            sure = track.person in steady or pose.score > 0.95
            if sure and surprise < 1 and not self._taken(pose, frame):
                track.update(pose, frame)
        if any(track.seen < frame.time for track in recent):
            self.period = BUSY_PERIOD

    def _start(self, pose: Pose, frame: Frame) -> None:
        outfit = Outfit.of(frame.rgb, pose)
        track = Track(self.started, pose, frame.time, _colours(frame.rgb, pose), outfit)
        if known := self._recognised(track):
            (self.gone if known in self.gone else self.tracks).remove(known)
            track.person = known.person
            track.outfit = known.outfit.merged(outfit)
        else:
            self.started += 1
        self.tracks.append(track)

    def _recognised(self, newcomer: Track) -> Track | None:
        """Of those out of view, the only one that a newcomer could be. Many people dress alike, so place counts too."""
        absent = [*self.gone, *(track for track in self.tracks if track.seen < newcomer.seen)]
        crop = newcomer.pose.next_crop

        def could_be(track: Track) -> bool:
            distance = np.linalg.norm(track.pose.next_crop.centre - crop.centre) / crop.radius
            difference = track.outfit.difference(newcomer.outfit)
            if math.isinf(difference):  # only a head or an arm has shown, as when somebody steps into view
                return bool(newcomer.seen - track.seen < GLIMPSE_SECONDS and distance < GLIMPSE_RADII)
            return bool(difference < SAME_OUTFIT and (distance < RETURN_RADII or self.started == 1))

        candidates = list(filter(could_be, absent))
        return candidates[0] if len(candidates) == 1 else None

    def _taken(self, pose: Pose, frame: Frame) -> bool:
        return any(_same_person(pose, track.pose) for track in self._present(frame))

    def _detection_due(self, frame: Frame) -> bool:
        thumbnail = fit_within(frame.small, 128)
        elapsed = frame.time - self.detected
        due = elapsed >= IDLE_PERIOD
        if not due:
            self._explain(frame)
            due = elapsed >= self.period and (
                len(self._present(frame)) < len(self.tracks) or self._something_else_moved(thumbnail)
            )
        if due:
            self.detected = frame.time
            self.thumbnail = thumbnail
            self.explained = np.zeros(thumbnail.shape[:2], bool)
        return due

    def _something_else_moved(self, thumbnail: Array) -> bool:
        same = cv2.inRange(cv2.absdiff(thumbnail, self.thumbnail), (0, 0, 0), (25, 25, 25)) > 0
        return bool(np.sum(~same & ~self.explained) >= 8)

    def _explain(self, frame: Frame) -> None:
        for track in self._present(frame):
            margin = 0.15 * track.pose.crop.radius * np.array([-1, -1, 1, 1])
            box = (_box(track.pose, frame) + margin) * len(self.thumbnail) / len(frame.rgb)
            x0, y0, x1, y1 = box.clip(0).round().astype(int)
            self.explained[y0:y1, x0:x1] = True

    def _detect(self, frame: Frame) -> None:
        boxes = self.detector(frame.rgb)
        present = self._present(frame)
        overlaps = box_overlaps(np.array([_box(track.pose, frame) for track in present]).reshape(-1, 4), boxes)
        pairs = {t: b for t, b in zip(*linear_sum_assignment(-overlaps)) if overlaps[t, b] > 0.25}
        for index, track in enumerate(present):
            track.unconfirmed = 0 if index in pairs else track.unconfirmed + 1
            if index in pairs:
                track.outfit = track.outfit.merged(Outfit.of(frame.rgb, track.pose))

        spare = np.delete(boxes, list(pairs.values()), 0)
        poses = self.threads.map(
            lambda box: self._look_in_box(frame.rgb, box, [track.pose for track in present]), spare
        )
        newcomers: list[tuple[Array, Pose]] = []
        for box, pose in zip(spare, poses):
            if pose is None or self._taken(pose, frame) or any(_same_person(pose, other) for _, other in newcomers):
                continue
            if box_overlaps(box[None], _box(pose, frame)[None]).item() > 0.3:
                newcomers.append((box, pose))

        lost = [track for track in self.tracks if track.seen < frame.time]
        costs = np.array([[track.surprise(pose, frame) for track in lost] for _, pose in newcomers])
        costs = costs.reshape(len(newcomers), len(lost)).clip(max=1)
        returning = {n: lost[t] for n, t in zip(*linear_sum_assignment(costs)) if costs[n, t] < 1}
        for index, track in returning.items():
            track.update(newcomers[index][1], frame)
            track.unconfirmed = 0
        sure = [pose for n, (box, pose) in enumerate(newcomers) if n not in returning and box[4] > MIN_START_SCORE]
        room = max(MAX_PEOPLE - len(self._present(frame)), 0)
        self.left_out = max(len(sure) - room, 0)
        for pose in sorted(sure, key=lambda pose: -pose.next_crop.radius)[:room]:
            self._start(pose, frame)
        unsettled = sure or returning or len(pairs) < len(present)
        self.period = BUSY_PERIOD if unsettled else min(self.period * 1.5, CALM_PERIOD)


def _box(pose: Pose, frame: Frame) -> Array:
    """Roughly what the detector would draw around this pose."""
    seen = pose.pixels[pose.visibility >= min(0.3, pose.visibility.max())]
    margin = 0.08 * pose.next_crop.radius
    return (
        np.array([seen.min(0) - margin * np.array([1, 1.5]), seen.max(0) + margin])
        .clip(0, frame.rgb.shape[1::-1])
        .ravel()
    )


def _same_person(a: Pose, b: Pose) -> bool:
    middles = (a.pixels[JOINTS] - b.pixels[JOINTS]).reshape(-1, 2, 2).mean(1)  # blind to left/right swaps
    weights = (a.visibility[JOINTS] * b.visibility[JOINTS]).reshape(-1, 2).mean(1) + 0.02
    distance = np.average(np.linalg.norm(middles, axis=1), weights=weights)
    return bool(distance < 0.14 * max(a.next_crop.radius, b.next_crop.radius))


def _colours(rgb: Array, pose: Pose) -> Array:
    """(2, 3): the colours of the torso and the thighs."""
    return colours(rgb, pose, 2)


def people_mask(poses: list[Pose], zoom: float, shape: tuple[int, ...]) -> Array:
    """Where the people are in the picture resized by `zoom`, with a margin for hair, clothes and blur."""
    mask = np.zeros(shape[:2], bool)
    for pose in poses:
        mask |= pose.silhouette(zoom * np.eye(2, 3), shape, 3)
    return mask
