"""Follow people with the pose prior. The detector starts tracks, finds lost ones again, and ends false ones."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
from jaxtyping import Bool
from scipy.optimize import linear_sum_assignment

from unicon3r_cli.core.evidence import Sighting
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.people.tracking.detector import SURE_SCORE, Detections, box_overlaps
from unicon3r_cli.people.tracking.outfits import Outfit
from unicon3r_cli.people.tracking.pose_prior import Box, Crop, Pose
from unicon3r_cli.people.tracking.schedule import Schedule
from unicon3r_cli.people.tracking.track import Track, recognised, same_person

MAX_PEOPLE = 50
MIN_POSE_SCORE = 0.5
RESUMING_SCORE = 0.95
"""After a miss the crop may be on nobody, and the prior half sees a body in anything."""
MIN_RADIUS = 8
"""Of a crop, in pixels."""
MIN_LANDMARKS = 5
"""That must be visible."""
TRIES = 3
FRAMED_RADII = 0.2
"""The prior is asked again while its answer moves the crop by more than this."""
FOLLOWING_SECONDS = 0.45
"""For how long the prior alone looks for somebody that it has missed."""
MAX_HIDDEN_SECONDS = 2.5
"""For how long a detection may take up a track by its place. After that the person can only be recognised."""
MAX_UNCONFIRMED = 2
CONFIRMING_OVERLAP = 0.25
"""Intersection over union of a pose's box and a detection."""
LEAST_AGREEMENT = 0.4
"""The least `_agreement` of a pose from a detection. Among people, a worse one is often partly of another."""
LONE_AGREEMENT = 0.3
"""The same, for the only person in view."""
GOOD_AGREEMENT = 0.65
"""Above this, no other pose is looked for."""
BETTER_AGREEMENT = 0.1
"""By this much, a pose must be better than the one that it replaces."""
LYING_ASPECT = 0.8
"""A box this wide for its height may hold somebody crouching or lying."""
UPPER_HALF_ZOOM = 2.2
"""From the crop of a box that holds only the upper half of somebody to that of their whole body."""
MASK_MARGIN = 3
"""In 128ths of a crop: for hair, clothes and blur."""

Prior = Callable[[Rgb, Crop, list[Pose], Pose | None], Pose]
"""As `PosePrior`."""


class Tracker:
    def __init__(self, detector: Callable[[Rgb], Detections], prior: Prior, threads: Executor) -> None:
        self.detector = detector
        self.prior = prior
        self.threads = threads
        self.schedule = Schedule()
        self.tracks: list[Track] = []
        self.gone: deque[Track] = deque(maxlen=MAX_PEOPLE)
        self.left_out = 0
        """People whom the last detection found past the limit."""
        self.started = 0
        self.previous_time = -math.inf

    def __call__(self, frame: Frame) -> tuple[list[Sighting], list[Pose]]:
        self.gone += [track for track in self.tracks if frame.time - track.seen > MAX_HIDDEN_SECONDS]
        self.tracks = [track for track in self.tracks if frame.time - track.seen <= MAX_HIDDEN_SECONDS]
        self._follow(frame)
        if self.schedule.is_due(frame, (track.pose for track in self._present(frame)), bool(self._lost(frame))):
            self._detect(frame)
        self.previous_time = frame.time
        present = self._present(frame)
        sightings = [track.sides(frame.time, track.pose.sighting(track.person)) for track in present]
        return sightings, [track.pose for track in present]

    def _present(self, frame: Frame) -> list[Track]:
        return [track for track in self.tracks if track.seen == frame.time]

    def _lost(self, frame: Frame) -> list[Track]:
        return [track for track in self.tracks if track.seen < frame.time]

    def _taken(self, pose: Pose, frame: Frame) -> bool:
        return any(same_person(pose, track.pose) for track in self._present(frame))

    def _look(self, rgb: Rgb, crop: Crop, others: list[Pose], own: Pose | None = None) -> Pose | None:
        """The prior's answer, asked again while it shows that the crop was off."""
        for _ in range(TRIES):
            pose = self.prior(rgb, crop, others, own)
            if pose.score < MIN_POSE_SCORE or pose.next_crop.radius < MIN_RADIUS:
                return None
            moved = np.linalg.norm(np.r_[pose.next_crop.centre - crop.centre, pose.next_crop.top - crop.top])
            crop = pose.next_crop
            if moved < FRAMED_RADII * crop.radius:
                break
        return pose if pose.visibility.sum() > MIN_LANDMARKS else None

    def _look_in_box(self, rgb: Rgb, box: Box, others: list[Pose], least: float = LEAST_AGREEMENT) -> Pose | None:
        """Of the ways in which a body might fill a box, the one that suits it best.

        The prior sees a whole upright body in almost anything, such as a face, so its first answer will not do.
        """
        crop = Crop.around(box)
        width, height = box[2:4] - box[:2]
        crops = [crop, Crop(crop.centre - crop.top, UPPER_HALF_ZOOM * crop.top), Crop(crop.centre, -crop.top)]
        if width > LYING_ASPECT * height:
            crops += [Crop(crop.centre, side * crop.top[::-1]) for side in (1, -1)]
        best = None
        to_beat = least
        for pose in filter(None, (self._look(rgb, crop, others) for crop in crops)):
            if (agreement := _agreement(pose, box, rgb)) > GOOD_AGREEMENT:
                return pose
            if agreement > to_beat:
                best = pose
                to_beat = agreement + BETTER_AGREEMENT
        return best

    def _follow(self, frame: Frame) -> None:
        recent = [
            track
            for track in self.tracks
            if frame.time - track.seen < FOLLOWING_SECONDS and track.unconfirmed < MAX_UNCONFIRMED
        ]
        ahead = {track.person: track.pose.shifted(track.travel(frame.time)) for track in recent}
        steady = [track.person for track in recent if track.seen == self.previous_time]

        def look(track: Track) -> Pose | None:
            others = [ahead[person] for person in steady if person != track.person]
            return self._look(frame.rgb, track.expected(frame.time), others, ahead[track.person])

        poses = self.threads.map(look, recent) if len(recent) > 1 else map(look, recent)  # waking a thread takes time
        found = [(track.cost(pose, frame), track, pose) for track, pose in zip(recent, poses) if pose]
        # When two tracks land on one person, the one that had them last, or expected them, keeps them.
        for cost, track, pose in sorted(found, key=lambda entry: (-entry[1].seen, entry[0])):
            trusted = track.person in steady or pose.score > RESUMING_SCORE
            if trusted and cost < 1 and not self._taken(pose, frame):
                track.update(pose, frame)
        if any(track.seen < frame.time for track in recent):
            self.schedule.hurry()

    def _detect(self, frame: Frame) -> None:
        detections = self.detector(frame.rgb)
        present = self._present(frame)
        spare = self._confirm(present, detections, frame)
        # An unsure detection starts no track, so it is worth a look only if somebody is lost.
        newcomers = self._newcomers(spare if self._lost(frame) else spare[spare[:, 4] > SURE_SCORE], frame)
        resumed = self._resume([pose for _, pose in newcomers], frame)
        new = [pose for n, (score, pose) in enumerate(newcomers) if n not in resumed and score > SURE_SCORE]
        room = max(MAX_PEOPLE - len(self._present(frame)), 0)
        self.left_out = max(len(new) - room, 0)
        for pose in sorted(new, key=lambda pose: -pose.next_crop.radius)[:room]:
            self._start(pose, frame)
        if new or resumed or any(track.unconfirmed for track in present):
            self.schedule.hurry()
        else:
            self.schedule.calm()

    def _confirm(self, present: list[Track], detections: Detections, frame: Frame) -> Detections:
        """Returns the detections that are of none of these tracks."""
        boxes = np.array([track.pose.box(frame.rgb.shape) for track in present]).reshape(-1, 4)
        overlaps = box_overlaps(boxes, detections)
        pairs = {t: d for t, d in zip(*linear_sum_assignment(-overlaps)) if overlaps[t, d] > CONFIRMING_OVERLAP}
        for index, track in enumerate(present):
            track.unconfirmed = 0 if index in pairs else track.unconfirmed + 1
            if index in pairs:
                self._mend(track, detections[pairs[index], :4], frame)
                track.outfit = track.outfit.merged(Outfit.of(frame.rgb, track.pose))
        return np.delete(detections, list(pairs.values()), 0)

    def _mend(self, track: Track, box: Box, frame: Frame) -> None:
        """Following keeps up a wrong pose as readily as a right one, so one that ill suits its box is found anew."""
        agreement = _agreement(track.pose, box, frame.rgb)
        if agreement > GOOD_AGREEMENT:
            return
        others = [other.pose for other in self._present(frame) if other is not track]
        pose = self._look_in_box(frame.rgb, box, others)
        if pose is None or any(same_person(pose, other) for other in others):
            return
        if _agreement(pose, box, frame.rgb) > agreement + BETTER_AGREEMENT:
            track.pose = pose

    def _newcomers(self, detections: Detections, frame: Frame) -> list[tuple[float, Pose]]:
        """The poses that are nobody's yet, each with its detection's score."""
        known = [track.pose for track in self._present(frame)]
        least = LONE_AGREEMENT if len(detections) == 1 and not self.tracks else LEAST_AGREEMENT
        poses = self.threads.map(lambda box: self._look_in_box(frame.rgb, box, known, least), detections[:, :4])
        newcomers: list[tuple[float, Pose]] = []
        for detection, pose in zip(detections, poses):
            if pose is None or self._taken(pose, frame) or any(same_person(pose, other) for _, other in newcomers):
                continue
            newcomers.append((detection[4], pose))
        return newcomers

    def _resume(self, poses: list[Pose], frame: Frame) -> set[int]:
        """Give lost tracks the poses that suit them. Returns the indices of those poses."""
        lost = self._lost(frame)
        costs = np.array([[track.cost(pose, frame) for track in lost] for pose in poses])
        costs = costs.reshape(len(poses), len(lost)).clip(max=1)
        resumed = {n: lost[t] for n, t in zip(*linear_sum_assignment(costs)) if costs[n, t] < 1}
        for index, track in resumed.items():
            track.update(poses[index], frame)
            track.unconfirmed = 0
        return set(resumed)

    def _start(self, pose: Pose, frame: Frame) -> None:
        track = Track.start(self.started, pose, frame)
        if known := recognised(track, [*self.gone, *self._lost(frame)], anywhere=self.started == 1):
            (self.gone if known in self.gone else self.tracks).remove(known)
            track.person = known.person
            track.outfit = known.outfit.merged(track.outfit)
        else:
            self.started += 1
        self.tracks.append(track)


def _agreement(pose: Pose, box: Box, rgb: Rgb) -> float:
    """From 0 to 1: how sure the prior is of a pose, and how well that fills a detection's box."""
    return pose.score * box_overlaps(box[None], pose.box(rgb.shape)[None]).item()


def people_mask(poses: list[Pose], zoom: float, shape: tuple[int, ...]) -> Bool[np.ndarray, "height width"]:
    """Where the people are in the picture resized by `zoom`."""
    mask = np.zeros(shape[:2], bool)
    for pose in poses:
        mask |= pose.silhouette(zoom * np.eye(2, 3), shape, MASK_MARGIN)
    return mask
