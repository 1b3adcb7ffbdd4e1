"""One person over time: fitted frame by frame, then smoothed and stood on the scene."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from unicon3r_cli.body.fit import Fit, Fitter
from unicon3r_cli.body.landmarks import joint_confidence
from unicon3r_cli.body.model import Body, skin
from unicon3r_cli.body.skeleton import BODY_JOINTS, PARENTS
from unicon3r_cli.evidence import Evidence, Sighting
from unicon3r_cli.geometry import Array, nearest_rotation, to_axis_angle, to_matrix, unit
from unicon3r_cli.world.contact import contact_by_distance
from unicon3r_cli.world.surface import Surface

POSE_SECONDS, RANGE_SECONDS = 0.035, 0.18
"""Widths of the smoothing. Distance from the camera is far noisier than anything seen across the picture."""
MAX_GAP_SECONDS = 0.45
RESTING_SPEED = 0.35
MAX_GIVE = 0.25


@dataclass(frozen=True)
class Sample:
    """One fit. Vectors are in the axes of `odom` and in the average body's metres."""

    time: float
    seconds: float
    camera: Array
    rotations: Array
    """(22, 3, 3): the pelvis in `odom`, then each joint in its parent."""
    give: Array
    """(22, 3): how the pelvis best turns and the joints best bend if the feet prove to be a metre further off."""
    to_pelvis: Array
    to_vertices: Array
    lowest: int
    confidence: Array
    resting: float
    """How surely the lowest vertex is seen to rest on something."""

    @property
    def to_sole(self) -> Array:
        return self.to_vertices[self.lowest]


@dataclass(frozen=True)
class PersonState:
    """One person in one frame, in `odom`."""

    person: int
    pose: Array
    pelvis: Array
    size: float
    confidence: Array
    contact: Array
    sole: Array
    """The lowest vertex."""
    clearance: float
    """The sole's height above the ground, over `size`."""
    on_ground: float


def drop(gap: Array, to_sole: Array, up: Array, size: Array) -> Array:
    """The (..., 3) shift that lowers a body by `gap`: mostly along its ray, unless that ray is nearly level."""
    along = to_sole @ up
    share = 0.05**2 * along / (0.05**2 * along**2 + (0.02 * size) ** 2)
    return -gap[..., None] * (share[..., None] * to_sole + (1 - share * along)[..., None] * up)


class Track:
    def __init__(self, person: int, body: Body, fitter: Fitter) -> None:
        self.person, self.body, self.fitter = person, body, fitter
        self.samples: deque[Sample] = deque()
        self.fit: Fit | None = None
        self.gap, self.on_ground = 0.0, 0.0
        """As of the last footfall: how far the fits float, over the person's size, and whether above the ground."""

    def _vertices(self, rotations: Array) -> Array:
        """(V, 3) from the pelvis."""
        R = np.r_[rotations, np.broadcast_to(np.eye(3), (55 - BODY_JOINTS, 3, 3))]
        return skin(self.body.template, self.body.joint_template, self.body.weights, R) - self.body.joint_template[0]

    def add(self, sighting: Sighting, evidence: Evidence, up: Array, size: float) -> Sample:
        R_odom_cam, camera = evidence.T_odom_cam[:3, :3], evidence.T_odom_cam[:3, 3]
        elapsed = evidence.time - self.samples[-1].time if self.samples else math.inf
        if self.fit is not None:
            self.fit = Fit(R_odom_cam.T @ self.samples[-1].rotations[0], self.fit.pelvis_cam, self.fit.pose)
        fit, give = self.fitter(sighting, evidence.K, up @ R_odom_cam, self.fit, elapsed)
        self.fit, give = fit, np.r_[R_odom_cam @ give[3:6], give[6:]].reshape(BODY_JOINTS, 3)

        rotations, to_pelvis = (
            np.r_[(R_odom_cam @ fit.R_cam_root)[None], to_matrix(fit.pose)],
            R_odom_cam @ fit.pelvis_cam,
        )
        to_vertices, confidence = self._vertices(rotations) + to_pelvis, joint_confidence(sighting.visibility)
        lowest = int((to_vertices @ up).argmin())
        joint = self.body.skin_joints[lowest, 0]
        while joint >= BODY_JOINTS:
            joint = PARENTS[joint]
        resting = 0.3
        if elapsed < MAX_GAP_SECONDS:
            before = [s for s in self.samples if evidence.time - s.time <= max(elapsed, 0.15)]
            moved = np.array([(s.camera - camera) / size + s.to_vertices[lowest] for s in before])
            across = np.linalg.norm(np.cross(moved, unit(to_vertices[lowest])), axis=1).max()
            resting = 0.03 + math.exp(-((across / max(elapsed, 0.15) / RESTING_SPEED) ** 2))
        resting *= confidence[joint] ** 2
        seconds = elapsed if elapsed < MAX_GAP_SECONDS else 0.1
        sample = Sample(
            evidence.time, seconds, camera, rotations, give, to_pelvis, to_vertices, lowest, confidence, resting
        )
        self.samples.append(sample)
        return sample

    def state(self, time: float, camera: Array, size: float, surface: Surface, level: float) -> PersonState | None:
        """The person at `time`, from the samples around it. None if they were away for longer than a blink."""
        while len(self.samples) > 1 and self.samples[0].time < time - 0.5:
            self.samples.popleft()
        samples, up = self.samples, surface.up
        lags = np.array([sample.time - time for sample in samples])
        before, after = lags[lags <= 0].max(initial=-math.inf), lags[lags >= 0].min(initial=math.inf)
        if after - before > MAX_GAP_SECONDS:
            return None

        sharp = _smoother(lags, max(POSE_SECONDS, (after - before) / 3))
        rotations = nearest_rotation(np.tensordot(sharp, np.array([s.rotations for s in samples]), 1))
        cameras = np.array([s.camera for s in samples])
        pelvises = cameras + size * np.array([s.to_pelvis for s in samples])
        pelvis = sharp @ pelvises
        ray = unit(pelvis - camera)
        pelvis += ray * ((_smoother(lags, RANGE_SECONDS) @ pelvises - pelvis) @ ray)

        # Stand the body where its resting soles meet the scene. In flight the last correction fades slowly.
        soles = cameras + size * np.array([s.to_sole for s in samples])
        supports, on_ground = surface.support(soles, size)
        gaps = np.nan_to_num((soles @ up - supports) / size, nan=9.0)
        tolerance = 0.2 + 0.1 * abs((pelvis - camera) @ up) / size
        kernel = _bell(lags, RANGE_SECONDS) * [s.seconds for s in samples]
        weights = kernel / kernel.sum() * [s.resting for s in samples] * np.exp(-((gaps / tolerance) ** 4))
        faded = self.gap * math.exp(-samples[-1].seconds / 1.5)
        self.gap = (weights @ gaps + 0.01 * faded) / (weights.sum() + 0.01)
        self.on_ground = (weights @ on_ground + 0.01 * self.on_ground) / (weights.sum() + 0.01)
        offsets = size * self._vertices(rotations)
        lowest = (offsets @ up).argmin()
        to_sole = pelvis + offsets[lowest] - camera
        shift = drop(np.array(self.gap * size), to_sole, up, np.array(size))
        # Knees and hips take up what they can, so that the body still covers the person in the picture.
        further = np.clip(shift @ unit(to_sole) / size, -MAX_GIVE, MAX_GIVE)
        give = further * np.tensordot(kernel / kernel.sum(), np.array([s.give for s in samples]), 1)
        rotations = np.r_[to_matrix(give[:1]) @ rotations[:1], to_matrix(to_axis_angle(rotations[1:]) + give[1:])]
        offsets = size * self._vertices(rotations)
        pelvis, sole = camera + to_sole + shift - offsets[lowest], offsets[(offsets @ up).argmin()]

        distances = surface.distance(pelvis + offsets, 0.5 * size)
        if weights.sum() > 1e-3:
            support = np.nansum(weights * supports) / weights.sum()
            gap = ((pelvis + sole) @ up - support) / size
            resting = min(2 * _bell(lags, 0.06) @ [s.resting for s in samples] / _bell(lags, 0.06).sum(), 1)
            lift = (
                -size * gap * (math.exp(-((gap / 0.25) ** 4)) if gap < 0 else resting * math.exp(-((gap / 0.08) ** 4)))
            )
            pelvis += lift * up
            heights = (pelvis + offsets) @ up - support
            distances = np.where(abs(heights) < abs(distances), heights, distances)

        pose = np.r_[to_axis_angle(rotations), np.zeros((55 - BODY_JOINTS, 3))]
        confidence = samples[int(abs(lags).argmin())].confidence * (after == 0)
        clearance = float((pelvis + sole) @ up - level) / size
        contact = contact_by_distance(distances / size)
        return PersonState(
            self.person, pose, pelvis, size, confidence, contact, pelvis + sole, clearance, self.on_ground
        )


def _bell(lags: Array, width: float) -> Array:
    return np.exp(-((lags / width) ** 2) / 2) + 1e-12


def _smoother(lags: Array, width: float) -> Array:
    """Weights of a local straight-line fit, which does not lag at the ends of a track as a plain average does."""
    weights = _bell(lags, width)
    weights /= weights.sum()
    centred = lags - (mean := weights @ lags)
    return weights * (1 - mean * centred / (weights @ centred**2 + (width / 5) ** 2))
