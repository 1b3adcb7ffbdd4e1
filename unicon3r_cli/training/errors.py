"""The real errors of the pose prior and the scene head: measured on rendered video, and laid on other takes.

Landmarks are those that the fit uses, in metres, in the frame of a camera turned to face the person.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float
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
"""The length of each stretch of errors that is laid on a take."""
SIDE = 224
"""Pixels along each side of the videos."""
SWAP = np.array([USED.index(other) for other in OTHER_SIDE[USED]])
HIPS = [ROW["left_hip"], ROW["right_hip"]]
LEGS = [row for name, row in ROW.items() if name.endswith(("knee", "ankle", "heel", "toe"))]
PORTRAIT_METRES = 2.5
"""The width of a portrait's view, at the person."""
LOST_METRES = 0.5
"""A detection whose median landmark is further off is not of the person."""
LEAST_FOUND = 0.7
"""The share of a video's frames that need a detection, for its errors to be used."""
MOST_DEPTH_ERROR = 0.6
"""In the logarithm of depth."""
DEPTH_ERROR_SIDE = 24
"""Cells along each side of a stored map of depth errors."""
SWAP_RATIO = 0.8
"""A body was seen back to front if undoing that leaves less than this share of its error across the picture."""
BIAS_OUTLIER_METRES = 0.08
"""A frame with this RMS error has half the weight in the fit of the bias."""
BIAS_RIDGE = 0.002
"""Square metres a frame, which regularise that fit."""
NEIGHBOURS = 16
"""Errors are drawn from so many stretches with the nearest postures."""
OVERLAP = 6
"""Frames over which one stretch fades into the next."""
KNEE_DROP = 0.4
"""Metres below the hips, when standing."""
FOOT_DROP = 0.82
"""Likewise."""

Landmarks = Float[np.ndarray, "frames landmarks 3"]
LandmarkErrors = Float[np.ndarray, "frames landmarks 6"]


class TrueLandmarks:
    """A motion's true landmarks in a shot."""

    def __init__(self, motion: Motion, shot: Shot) -> None:
        body = default_body()
        self.K = shot.K
        fitter = Fitter(body, default_postures())
        T_cam_world = invert(shot.T_world_cam)
        R = forward_kinematics(body.rest_joints(motion.shape), motion.rotations)[0]
        points_world = motion.joints[:, fitter.joints] + (R[:, fitter.joints] @ fitter.offsets)[..., 0]
        points_cam = points_world @ T_cam_world[:, :3, :3].mT + T_cam_world[:, None, :3, 3]
        towards = unit(points_cam[:, HIPS].mean(1))
        self.R_cam_view = to_matrix(unit(np.cross(Z, towards)) * np.arccos(towards[:, 2:]))
        self.points_view = points_cam @ self.R_cam_view
        self.posture = self.points_view - self.points_view[:, HIPS].mean(1, keepdims=True)

    def errors(self, frame: int, sighting: Sighting) -> Float[np.ndarray, "landmarks 6"]:
        """Two across the picture and three in 3D, and then the visibility."""
        directions = rays(self.K, sighting.pixels[USED]) @ self.R_cam_view[frame]
        true = self.points_view[frame]
        across = directions[:, :2] / directions[:, 2:] * true[:, 2:] - true[:, :2]
        return np.c_[across, sighting.points[USED] - self.posture[frame], sighting.visibility[USED]]

    def pixels(self, errors: Landmarks | float = 0.0) -> Float[np.ndarray, "frames landmarks 2"]:
        return project(self.K, (self.points_view + errors) @ self.R_cam_view.mT)


def portrait(take: Take, shot: Shot) -> Shot:
    """From the same places, turned to the person and zoomed in on them."""
    truth = TrueLandmarks(take.motion, shot)
    focal = SIDE / PORTRAIT_METRES * np.percentile(truth.points_view[:, HIPS, 2], 25)
    return Shot(pinhole(focal, SIDE, SIDE), shot.T_world_cam @ rigid(truth.R_cam_view, np.zeros(3)))


def measure(video: Video, model: CompactModel, with_depth: bool) -> dict[str, Array]:
    """The true `posture` and its `errors`, unless the person was mostly lost; and the scene's `depth` error."""
    truth = TrueLandmarks(video.take.motion, video.shot)
    found = {}
    count = len(video.take.time)
    with ThreadPoolExecutor(1) as thread:
        tracker = Tracker(lambda _: np.r_[video.box(frame).ravel(), 1][None], model.prior, thread)
        for frame, (time, rgb) in enumerate(zip(video.take.time, video.sketches())):
            for errors in (truth.errors(frame, sighting) for sighting in tracker(Frame(time, rgb))[0]):
                if np.median(np.linalg.norm(errors[:, :2], axis=1)) < LOST_METRES:
                    found[frame] = errors
    measured = {"depth": _depth_error(video, model)} if with_depth else {}
    if len(found) < LEAST_FOUND * count:
        return measured
    nearest = [found[min(found, key=lambda other: abs(other - frame))] for frame in range(count)]
    return measured | {"posture": truth.posture, "errors": np.array(nearest)}


def read_measured(path: Path) -> dict[str, Array]:
    """What `measure` gave."""
    return read_arrays(path, (), ("posture", "errors", "depth"))


def _depth_error(video: Video, model: CompactModel) -> Float[np.ndarray, "side side"]:
    predicted = model.scene(next(video.pictures())).log_depth
    truth = video.truth(0, *predicted.shape[::-1])
    residuals = predicted - np.log(truth.depth)
    things = (truth.depth < FAR) & ~truth.ground
    floor = truth.ground if truth.ground.any() else truth.depth < FAR
    residuals -= np.median(residuals[floor])  # the floor sets the scale
    filled = spread(residuals.clip(-MOST_DEPTH_ERROR, MOST_DEPTH_ERROR), things, 2, 0.02)
    return resize(filled, DEPTH_ERROR_SIDE, DEPTH_ERROR_SIDE)


def mirrored(errors: LandmarkErrors) -> LandmarkErrors:
    return errors[..., SWAP, :] * [-1, 1, -1, 1, 1, 1]


def _unswapped(
    posture: Float[np.ndarray, "*batch landmarks 3"], errors: Float[np.ndarray, "*batch landmarks 6"]
) -> tuple[Float[np.ndarray, "*batch landmarks 5"], Float[np.ndarray, "*batch landmarks"], Bool[np.ndarray, "*batch"]]:
    """Errors with any seeing back to front undone, visibility, and where there was any."""
    true = posture[..., [0, 1, 0, 1, 2]]
    undone = (errors[..., :5] + true)[..., SWAP, :] * [1, 1, 1, 1, -1] - true
    swapped = abs(undone[..., :2]).sum((-2, -1)) < SWAP_RATIO * abs(errors[..., :2]).sum((-2, -1))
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
        weighted = x.T / (1 + (y**2).mean(1) / BIAS_OUTLIER_METRES**2)
        self.bias = np.linalg.solve(weighted @ x + BIAS_RIDGE * len(x) * np.eye(x.shape[1]), weighted @ y)
        self.residuals = errors - (x @ self.bias).reshape(errors.shape)

    def _drawn(
        self, posture: Landmarks, rng: np.random.Generator
    ) -> tuple[
        Float[np.ndarray, "frames landmarks 5"], Float[np.ndarray, "frames landmarks"], Bool[np.ndarray, " frames"]
    ]:
        """Errors, visibility and swaps, joined from videos of like postures."""
        count = len(posture)
        step = FRAMES - OVERLAP
        residuals = np.zeros((count + 2 * FRAMES, len(USED), 5))
        visibility = np.zeros((count + 2 * FRAMES, len(USED)))
        swaps = rng.random() < 0.5  # real people are mistaken so less often than our faceless ones
        swapped = np.zeros(len(residuals), bool)
        fade = np.interp(np.arange(FRAMES), [0, OVERLAP - 1, step, FRAMES - 1], [0, 1, 1, 0])
        for start in range(rng.integers(OVERLAP, step), count + FRAMES, step):
            middle = posture[np.clip(start - FRAMES // 2, 0, count - 1)]
            a, b = rng.choice(np.argsort(((self.postures - middle) ** 2).sum((1, 2)))[:NEIGHBOURS], 2)
            # Their signs are kept, because like postures are mistaken in like ways.
            angle = rng.uniform(-0.6, 0.6)
            span = slice(start, start + FRAMES)
            residuals[span] += np.sqrt(fade)[:, None, None] * (
                np.cos(angle) * self.residuals[a] + np.sin(angle) * self.residuals[b, ::-1]
            )
            visibility[span] += fade[:, None] * self.visibility[a]
            swapped[span] = self.swapped[a] & swaps
        inner = slice(FRAMES, -FRAMES)
        return residuals[inner], visibility[inner], swapped[inner]

    def sightings(
        self, take: Take, shot: Shot, rng: np.random.Generator, own: LandmarkErrors | None = None
    ) -> list[Sighting]:
        """With the take's `own` errors, if they were measured in this shot."""
        truth = TrueLandmarks(take.motion, shot)
        u = rng.uniform
        if own is None:
            residuals, visibility, swapped = self._drawn(truth.posture, rng)
            bias = u(0.4, 1.2) * (truth.posture.reshape(len(residuals), -1) @ self.bias).reshape(residuals.shape)
            share = 0.4
        else:
            residuals, visibility, swapped = _unswapped(truth.posture, own)
            bias = 0.0
            share = 0.8
        slow = gaussian_filter1d(residuals, 1.5, axis=0)  # a higher frame rate averages the quick part away
        errors = bias + u(share, 1.15) * (slow + u(0.4, 1.1) * (residuals - slow))

        hidden, imagined = _hidden(truth, take, shot, rng)
        errors += imagined
        visibility = np.where(hidden, u(0, 0.15), visibility.clip(0, 1))

        full = np.zeros((len(errors), len(OTHER_SIDE), 6))
        full[:, USED] = np.dstack(
            [truth.pixels(errors[..., :3] * [1, 1, 0]), truth.posture + errors[..., 2:], visibility]
        )
        full[swapped] = full[swapped][:, OTHER_SIDE] * [1, 1, 1, 1, -1, 1]
        return [Sighting(0, x[:, :2], x[:, 2:5], x[:, 5]) for x in full]


def _hidden(
    truth: TrueLandmarks, take: Take, shot: Shot, rng: np.random.Generator
) -> tuple[Bool[np.ndarray, "frames landmarks"], Float[np.ndarray, "frames landmarks 5"]]:
    """What is out of the picture or behind something, and the errors of imagining it. Legs are imagined standing."""
    u = rng.uniform
    pixels = truth.pixels()
    time = take.time[:, None]
    hidden = ((pixels < 0) | (pixels > shot.size)).any(-1)
    if rng.random() < 0.12:
        hidden |= (truth.posture[..., 1] > u(0.1, 0.7)) & (abs(time - u(0, time.max())) < u(0.3, 6))
    wander = gaussian_filter1d(rng.normal(0, 0.2, truth.posture.shape), 3, axis=0)
    wander[:, LEGS] += u(0.2, 0.9) * (_standing(truth.posture) - truth.posture[:, LEGS])
    return hidden, gaussian_filter1d(hidden.astype(float), 1, axis=0)[..., None] * wander[..., [0, 1, 0, 1, 2]]


def _standing(posture: Landmarks) -> Float[np.ndarray, "frames legs 3"]:
    """`LEGS`, hanging straight down the picture from the hips."""
    drops = [KNEE_DROP if list(ROW)[row].endswith("knee") else FOOT_DROP for row in LEGS]
    return posture[:, HIPS * (len(LEGS) // 2)] + np.outer(drops, [0, 1, 0])
