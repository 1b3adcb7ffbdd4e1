"""The real errors of the pose prior and the scene head: measured on rendered video, and laid on other takes.

Landmarks are those that the fit uses, in metres, in the frame of a camera turned to face the person.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d

from unicon3r_cli.backends.compact.model import CompactModel
from unicon3r_cli.body.landmarks import OTHER_SIDE
from unicon3r_cli.body.licensed import read_arrays
from unicon3r_cli.body.model import default_body, forward_kinematics
from unicon3r_cli.body.postures import default_postures
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.evidence import Sighting
from unicon3r_cli.core.geometry import Array, invert, pinhole, project, rays, rigid, to_matrix, unit
from unicon3r_cli.core.imaging import resize, spread
from unicon3r_cli.data.cameras import Shot
from unicon3r_cli.data.motions.take import Motion, Take, Z
from unicon3r_cli.data.render import FAR
from unicon3r_cli.data.videos import Video
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.people.motion.fit import ROW, USED, Fitter
from unicon3r_cli.people.tracking.tracker import Tracker

FRAMES = 30
SIDE = 224
"""The length of each stretch of errors that is laid on a take, and the size of the videos."""
SWAP = np.array([USED.index(other) for other in OTHER_SIDE[USED]])
HIPS = [ROW["left_hip"], ROW["right_hip"]]
LEGS = [row for name, row in ROW.items() if name.endswith(("knee", "ankle", "heel", "toe"))]


class Seen:
    """A motion's true landmarks in a shot."""

    def __init__(self, motion: Motion, shot: Shot) -> None:
        body = default_body()
        self.K = shot.K
        fitter = Fitter(body, default_postures())
        T = invert(shot.T_world_cam)
        R = forward_kinematics(body.rest_joints(motion.shape), motion.rotations)[0]
        world = motion.joints[:, fitter.joints] + (R[:, fitter.joints] @ fitter.offsets)[..., 0]
        points_cam = world @ T[:, :3, :3].mT + T[:, None, :3, 3]
        towards = unit(points_cam[:, HIPS].mean(1))
        self.R_cam_view = to_matrix(unit(np.cross(Z, towards)) * np.arccos(towards[:, 2:]))
        self.points = points_cam @ self.R_cam_view
        self.posture = self.points - self.points[:, HIPS].mean(1, keepdims=True)

    def errors(self, frame: int, sighting: Sighting) -> Array:
        """(L, 6): across the picture, in 3D, and the visibility."""
        directions = rays(self.K, sighting.pixels[USED]) @ self.R_cam_view[frame]
        true = self.points[frame]
        across = directions[:, :2] / directions[:, 2:] * true[:, 2:] - true[:, :2]
        return np.c_[across, sighting.points[USED] - self.posture[frame], sighting.visibility[USED]]

    def pixels(self, errors: Array | float = 0.0) -> Array:
        return project(self.K, (self.points + errors) @ self.R_cam_view.mT)


def portrait(take: Take, shot: Shot) -> Shot:
    """From the same places, turned to the person and zoomed in on them."""
    seen = Seen(take.motion, shot)
    focal = SIDE / 2.5 * np.percentile(seen.points[:, HIPS, 2], 25)
    return Shot(pinhole(focal, SIDE, SIDE), shot.T_world_cam @ rigid(seen.R_cam_view, np.zeros(3)))


def measure(video: Video, model: CompactModel, with_depth: bool) -> dict[str, Array]:
    """The true `posture` and its `errors`, unless the person was mostly lost; and the scene's `depth` error."""
    seen = Seen(video.take.motion, video.shot)
    found = {}
    count = len(video.take.time)
    with ThreadPoolExecutor(1) as thread:
        tracker = Tracker(lambda _: np.r_[video.box(frame).ravel(), 1][None], model.prior, thread)
        for frame, (time, rgb) in enumerate(zip(video.take.time, video.sketches())):
            for errors in (seen.errors(frame, sighting) for sighting in tracker(Frame(time, rgb))[0]):
                if np.median(np.linalg.norm(errors[:, :2], axis=1)) < 0.5:
                    found[frame] = errors
    measured = {"depth": _depth_error(video, model)} if with_depth else {}
    if len(found) < 0.7 * count:
        return measured
    nearest = [found[min(found, key=lambda other: abs(other - frame))] for frame in range(count)]
    return measured | {"posture": seen.posture, "errors": np.array(nearest)}


def read_measured(path: Path) -> dict[str, Array]:
    """What `measure` gave."""
    return read_arrays(path, (), ("posture", "errors", "depth"))


def _depth_error(video: Video, model: CompactModel) -> Array:
    guess = model.scene(next(video.pictures())).log_depth
    truth = video.truth(0, *guess.shape[::-1])
    misses = guess - np.log(truth.depth)
    things = (truth.depth < FAR) & ~truth.ground
    misses -= np.median(misses[truth.ground if truth.ground.any() else truth.depth < FAR])  # the floor sets the scale
    return resize(spread(misses.clip(-0.6, 0.6), things, 2, 0.02), 24, 24)


def mirrored(errors: Array) -> Array:
    return errors[..., SWAP, :] * [-1, 1, -1, 1, 1, 1]


def _unswapped(posture: Array, errors: Array) -> tuple[Array, Array, Array]:
    """Errors with any seeing back to front undone, visibility, and where there was any."""
    true = posture[..., [0, 1, 0, 1, 2]]
    undone = (errors[..., :5] + true)[..., SWAP, :] * [1, 1, 1, 1, -1] - true
    swapped = abs(undone[..., :2]).sum((-2, -1)) < 0.8 * abs(errors[..., :2]).sum((-2, -1))
    return np.where(swapped[..., None, None], undone, errors[..., :5]), errors[..., 5], swapped


class Errors:
    def __init__(self, paths: list[Path]) -> None:
        measured = [read_measured(path) for path in paths]
        if not any("errors" in stored for stored in measured):
            raise Unicon3rError("the pose prior lost the person in every filmed take: give more --videos")
        self.depths = [stored["depth"] for stored in measured if "depth" in stored]
        posture, errors = (
            np.concatenate(
                [sliding_window_view(m[key], FRAMES, 0)[:: FRAMES // 2] for m in measured if key in m]
            ).transpose(0, 3, 1, 2)
            for key in ("posture", "errors")
        )
        posture = np.r_[posture, posture[:, :, SWAP] * [-1, 1, 1]]
        errors, self.visibility, self.swapped = _unswapped(posture, np.r_[errors, mirrored(errors)])
        self.postures = posture.mean(1)

        # Some error follows from the posture: where the landmarks sit on a body, and depths that are too cautious.
        x = posture.reshape(-1, 3 * len(USED))
        y = errors.reshape(-1, 5 * len(USED))
        weighted = x.T / (1 + (y**2).mean(1) / 0.08**2)
        self.bias = np.linalg.solve(weighted @ x + 0.002 * len(x) * np.eye(x.shape[1]), weighted @ y)
        self.rest = errors - (x @ self.bias).reshape(errors.shape)

    def _drawn(self, posture: Array, rng: np.random.Generator) -> tuple[Array, ...]:
        """Errors, visibility and swaps, joined from videos of like postures."""
        count = len(posture)
        step = FRAMES - 6
        rest = np.zeros((count + 2 * FRAMES, len(USED), 5))
        visibility = np.zeros((count + 2 * FRAMES, len(USED)))
        swaps = rng.random() < 0.5  # real people are mistaken so less often than our faceless ones
        swapped = np.zeros(len(rest), bool)
        fade = np.interp(np.arange(FRAMES), [0, 5, step, FRAMES - 1], [0, 1, 1, 0])
        for start in range(rng.integers(6, step), count + FRAMES, step):
            middle = posture[np.clip(start - FRAMES // 2, 0, count - 1)]
            a, b = rng.choice(np.argsort(((self.postures - middle) ** 2).sum((1, 2)))[:16], 2)
            # Their signs are kept, because like postures are mistaken in like ways.
            angle = rng.uniform(-0.6, 0.6)
            span = slice(start, start + FRAMES)
            rest[span] += np.sqrt(fade)[:, None, None] * (
                np.cos(angle) * self.rest[a] + np.sin(angle) * self.rest[b, ::-1]
            )
            visibility[span] += fade[:, None] * self.visibility[a]
            swapped[span] = self.swapped[a] & swaps
        return tuple(x[FRAMES:-FRAMES] for x in (rest, visibility, swapped))

    def sightings(self, take: Take, shot: Shot, rng: np.random.Generator, own: Array | None = None) -> list[Sighting]:
        """With the take's `own` errors, if they were measured in this shot."""
        seen = Seen(take.motion, shot)
        u = rng.uniform
        if own is None:
            rest, visibility, swapped = self._drawn(seen.posture, rng)
            bias = u(0.4, 1.2) * (seen.posture.reshape(len(rest), -1) @ self.bias).reshape(rest.shape)
            share = 0.4
        else:
            rest, visibility, swapped = _unswapped(seen.posture, own)
            bias = 0.0
            share = 0.8
        slow = gaussian_filter1d(rest, 1.5, axis=0)  # a higher frame rate averages the quick part away
        errors = bias + u(share, 1.15) * (slow + u(0.4, 1.1) * (rest - slow))

        # What is out of the picture or behind something is imagined, and legs are imagined standing.
        pixels = seen.pixels()
        time = take.time[:, None]
        hidden = ((pixels < 0) | (pixels > shot.size)).any(-1)
        if rng.random() < 0.12:
            hidden |= (seen.posture[..., 1] > u(0.1, 0.7)) & (abs(time - u(0, time.max())) < u(0.3, 6))
        wander = gaussian_filter1d(rng.normal(0, 0.2, seen.posture.shape), 3, axis=0)
        wander[:, LEGS] += u(0.2, 0.9) * (_standing(seen.posture) - seen.posture[:, LEGS])
        errors += gaussian_filter1d(hidden.astype(float), 1, axis=0)[..., None] * wander[..., [0, 1, 0, 1, 2]]
        visibility = np.where(hidden, u(0, 0.15), visibility.clip(0, 1))

        full = np.zeros((len(errors), len(OTHER_SIDE), 6))
        full[:, USED] = np.dstack(
            [seen.pixels(errors[..., :3] * [1, 1, 0]), seen.posture + errors[..., 2:], visibility]
        )
        full[swapped] = full[swapped][:, OTHER_SIDE] * [1, 1, 1, 1, -1, 1]
        return [Sighting(0, x[:, :2], x[:, 2:5], x[:, 5]) for x in full]


def _standing(posture: Array) -> Array:
    """`LEGS`, hanging straight down the picture from the hips."""
    drops = [0.4 if list(ROW)[row].endswith("knee") else 0.82 for row in LEGS]
    return posture[:, HIPS * (len(LEGS) // 2)] + np.outer(drops, [0, 1, 0])
