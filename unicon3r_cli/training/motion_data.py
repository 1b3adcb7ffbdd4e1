"""The motion decoder's training set: takes, fitted from evidence with measured errors, as cues beside the truth."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Shaped
from scipy.ndimage import gaussian_filter1d

from unicon3r_cli.body.model import default_body, forward_kinematics
from unicon3r_cli.body.postures import default_postures
from unicon3r_cli.core.evidence import BODY_RANGE_SIGMA, Estimate, Sighting
from unicon3r_cli.core.geometry import map_rays, rigid, transform
from unicon3r_cli.core.imaging import resize_like
from unicon3r_cli.data.cameras import Shot, shoot
from unicon3r_cli.data.motions.take import MIRROR, Block, Motion, Take, Y, turn
from unicon3r_cli.data.perturbed import estimates
from unicon3r_cli.data.render import FAR, Caster
from unicon3r_cli.data.sets.stage import unit_solid
from unicon3r_cli.data.shapes import Trajectory
from unicon3r_cli.people.motion.cues import Pointmap, describe
from unicon3r_cli.people.motion.fit import Fitter
from unicon3r_cli.people.motion.samples import Sampler
from unicon3r_cli.people.motion.smoothing import Fits
from unicon3r_cli.training.errors import Errors, LandmarkErrors, TrueLandmarks, mirrored

USES_A_SHOT = 3
"""Fitting is the slow part, so each shot's fits are used under several errors of size, place and scene."""
SIZES = ((96, 56), (84, 64), (56, 96), (72, 72))
"""Of pictures, in the scene head's cells."""
KEYFRAME_TICKS = 13
"""A moving camera gives a new pointmap about this often."""

MOST_OFF_CENTRE = 0.9
"""The landmarks' mean distance from the picture's middle, over its size. The edge is at 0.5."""
RAISED_METRES = 0.06
"""A body whose lowest point is usually higher is not standing on the floor."""
LOWEST_CAMERA = 0.5
"""Metres above a floor that is believed."""
FEWEST_TOUCHING = 8
"""Vertices. With no more than this, a frame's offset is interpolated from other frames'."""
CLUTTER_CLEARANCE = 0.2
"""Metres between an added block and the body, or the first sight line to it."""
MAX_DEPTH = 60
"""Metres."""


Examples = dict[str, Shaped[np.ndarray, "ticks ..."]]


class Footage(NamedTuple):
    take: Take
    shot: Shot
    errors: LandmarkErrors | None = None
    """The pose prior's on this very shot, if they were measured."""

    def mirrored(self) -> "Footage":
        shot = Shot(self.shot.K, MIRROR * self.shot.T_world_cam)
        return Footage(self.take.mirrored(), shot, None if self.errors is None else mirrored(self.errors))


def any_shot(take: Take, rng: np.random.Generator) -> Shot:
    """One with somebody to track in every frame."""
    while True:
        fill = rng.uniform(1.1, 2) if rng.random() < 0.13 else rng.uniform(0.2, 0.9)
        shot = shoot(take, SIZES[rng.integers(len(SIZES))], rng.random() < 0.45, fill, rng)
        if abs(TrueLandmarks(take.motion, shot).pixels() / shot.size - 0.5).max(-1).mean(1).max() < MOST_OFF_CENTRE:
            return shot


def examples(footage: Iterable[Footage], errors: Errors, rng: np.random.Generator) -> Examples:
    """Runs of ticks, end to end."""
    body = default_body()
    runs = []
    fitter = Fitter(body, default_postures())

    def sampled(people: Sequence[Sighting | Estimate], take: Take, shot: Shot) -> Fits:
        sampler = Sampler(body, fitter)
        frames = zip(people, take.time, shot.T_world_cam)
        return Fits.of([sampler.add(person, time, shot.K, T_world_cam, Y, 1.0) for person, time, T_world_cam in frames])

    for take, shot, own in footage:
        average = Motion.of(take.motion.rotations, 0 * take.motion.translation, 0 * take.motion.shape)
        fits = sampled(errors.sightings(take, shot, rng, own), take, shot)
        for size_sigma in np.where(rng.random(USES_A_SHOT) < 0.75, 0.025, rng.uniform(0.025, 0.085, USES_A_SHOT)):
            runs.append(_run(take, average, shot, fits, _SizeAndFloor.of(take, fits, size_sigma, rng), errors, rng))
        if own is None and rng.random() < 0.6:
            given = estimates(take, shot, rng.uniform(0, 0.4), rng)
            estimated = _SizeAndFloor(given[0].size, BODY_RANGE_SIGMA, 0)
            runs.append(_run(take, average, shot, sampled(given, take, shot), estimated, errors, rng))
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}


class _SizeAndFloor(NamedTuple):
    size: float
    size_sigma: float
    floor: float

    @classmethod
    def of(cls, take: Take, fits: Fits, size_sigma: float, rng: np.random.Generator) -> "_SizeAndFloor":
        """Size and floor are found together, from where the soles are.

        So the fit's errors pass into the size, and somebody who hangs, or stands on a landing, is often given a floor
        right under them.
        """
        ranges = np.linalg.norm([take.motion.joints[:, 0] - fits.camera, fits.to_joints[:, 0]], axis=-1)
        size = np.median(ranges[0] / ranges[1])
        floor = 0.0
        noise = min(size_sigma, 0.06) * np.clip(rng.standard_t(4), -4, 4)
        if rng.random() < 0.6:
            lowest = take.motion.vertices[..., 1].min(1)
            first = slice(rng.integers(8, len(take.time) + 1))
            if np.median(lowest[first]) > RAISED_METRES:
                floor = np.median((fits.camera + size * fits.to_sole)[first, 1]) * (rng.random() < 0.7)
            elif 0.7 < (standing := np.median(fits.camera[first, 1] / -fits.to_sole[first, 1]) / size) < 1.4:
                size = size * standing
                noise = 0.4 * noise
        return cls(size * np.exp(noise), size_sigma, floor * (0 < floor < fits.camera[:, 1].min() - LOWEST_CAMERA))


def _run(
    take: Take,
    average: Motion,
    shot: Shot,
    fits: Fits,
    estimated: _SizeAndFloor,
    errors: Errors,
    rng: np.random.Generator,
) -> Examples:
    size, size_sigma, floor = estimated
    drift = gaussian_filter1d(rng.normal(size=fits.camera.shape), 15, axis=0) * 0.07 * rng.random()  # odometry's
    fits = replace(fits, to_joints=fits.to_joints + drift[:, None], to_sole=fits.to_sole + drift)

    # Lower frame rates, frames that were missed, and photographs.
    step = int(rng.choice([1, 2, 3, 6], p=[0.68, 0.12, 0.1, 0.1]))
    frames = np.arange(rng.integers(step), len(take.time), step)
    kept = frames[(abs(frames - rng.uniform(0, 8 * frames[-1])) > rng.uniform(0.5, 2.5)) | (step > 1)]
    stretch = 100 if step == 6 else rng.uniform(0.95, 1.2)
    times = take.time[frames] * stretch
    fits = replace(Fits(*(x[kept] for x in vars(fits).values())), time=take.time[kept] * stretch)
    seconds = np.diff(times, prepend=times[0]) * (step < 6)

    scene = _Scene(take, shot, floor, errors, rng)
    parts = []
    for ticks in np.array_split(np.arange(len(frames)), 1 + (len(take.time) // KEYFRAME_TICKS) * scene.moving):
        if len(ticks):
            cues, guess, axes = describe(
                fits, times[ticks], seconds[ticks], size, size_sigma, scene.pointmap(frames[ticks[0]])
            )
            parts.append(cues._asdict() | {"axes": axes, "pelvis": guess.pelvis})
    run = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    axes = run.pop("axes")
    R = forward_kinematics(default_body().joint_template, average.rotations[frames])[0]
    pelvis = _true_pelvis(take, average, size)[frames] - run.pop("pelvis")
    run |= {"joints": (average.joints[frames] + pelvis[:, None] / size) @ axes, "rotations": axes.mT[:, None] @ R}
    run = {name: values.astype(np.float16) for name, values in run.items()}
    return run | {"contact": np.packbits(take.contact[frames], 1)}


def _true_pelvis(take: Take, average: Motion, size: float) -> Trajectory:
    """Where the average body, at the estimated size, touches what the true one does."""
    counts = take.contact.sum(1)
    frames = np.arange(len(take.time))
    offsets = take.motion.vertices[:, ::3] - size * average.vertices[:, ::3] - take.motion.joints[:, :1]
    weights = take.contact[:, ::3] + 1e-6
    offsets = (weights[:, None] @ offsets)[:, 0] / weights.sum(1, keepdims=True)
    if (touching := counts > FEWEST_TOUCHING).any():
        offsets = np.stack([np.interp(frames, frames[touching], axis[touching]) for axis in offsets.T], 1)
    return take.motion.joints[:, 0] + gaussian_filter1d(offsets, 1.5, axis=0)


class _Scene:
    """The take's blocks among others, as the scene head shows them: some missed, and all blurred and out of place."""

    def __init__(self, take: Take, shot: Shot, floor: float, errors: Errors, rng: np.random.Generator) -> None:
        self.shot = shot
        self.errors = errors
        self.rng = rng
        u = rng.uniform
        self.moving = not np.array_equal(shot.T_world_cam[0], shot.T_world_cam[-1])
        missed = rng.random()
        self.error_gain = u(0, 1.3)
        blocks = [block for block in take.blocks if missed > (0.5 if min(block.size) < 0.25 else 0.2)]
        joints = take.motion.joints[::5].reshape(-1, 3)
        sight_line = np.linspace(joints[0], shot.T_world_cam[0, :3, 3], 30)
        for _ in range(rng.choice([0, 3, 8])):
            size = u(0.2, 1.5, 3) if u() < 0.7 else np.array([u(3, 10), 3, 0.2])
            place = joints[rng.integers(len(joints))] * [1, 0, 1] + rng.normal(0, 1.5, 3) * [1, 0, 1] + size * Y / 2
            block = Block(rigid(turn(Y, u(0, 3.14)), place), size)
            if block.distance(np.r_[joints, sight_line]).min() > CLUTTER_CLEARANCE:
                blocks.append(block)
        blocks.insert(0, Block(rigid(np.eye(3), (floor - 1) * Y), np.array([200.0, 2, 200])))
        corners = [transform(block.T_world_block, unit_solid("box")[0] * block.size) for block in blocks]
        self.cast = Caster(np.concatenate(corners, dtype=np.float32))
        tops = [(2 * b.T_world_block[1, 3]) for b in take.blocks[-1:] if min(b.size[::2]) > 2 and u() < 0.3]
        self.levels = np.array([floor, *(top for top in tops if top > floor + 0.4)] if u() < 0.93 else [])

    def pointmap(self, frame: int) -> Pointmap:
        width, height = self.shot.size
        T_world_cam = self.shot.T_world_cam[frame]
        directions = map_rays(self.shot.K, width, height) @ T_world_cam[:3, :3].T
        face, depth = (x.reshape(height, width) for x in self.cast(T_world_cam[:3, 3], directions.reshape(-1, 3))[:2])
        flat = (face >= 0) & (face < 12) & (len(self.levels) > 0)  # the floor is the first box
        exact = np.log(depth.clip(max=MAX_DEPTH)).astype(np.float32)
        error = self.errors.depths[self.rng.integers(len(self.errors.depths))]
        perturbed = cv2.GaussianBlur(exact, (0, 0), 0.7) + self.error_gain * resize_like(error, exact)
        points = T_world_cam[:3, 3] + directions * np.exp(np.where(flat, exact, perturbed))[..., None]
        return Pointmap(self.shot.K, T_world_cam, points, flat, depth < FAR, Y, self.levels)
