"""The user's own videos, each with a reference NPZ. docs/benchmarks.md gives its layout."""

import re
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from unicon3r_cli.body.licensed import read_arrays
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core import metrics
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import Similarity, invert, project, transform
from unicon3r_cli.data.datasets.recording import entry
from unicon3r_cli.evaluation.matching import joint_pixels, matches
from unicon3r_cli.evaluation.measures import Values, by_shot, camera_figures, joined, motion_values
from unicon3r_cli.result import Result

VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v")
OPTIONAL = ("joints", "joint_names", "boxes", "ground_points")
FEWEST_PLACES = 3
"""A similarity fits fewer exactly."""


def references(root: Path) -> list["Reference"]:
    videos = sorted(path for path in root.rglob("[!.]*") if path.suffix.lower() in VIDEO_SUFFIXES)
    paths = {
        video: [p for p in (video.with_suffix(".npz"), video.with_name("gt.npz")) if p.exists()] for video in videos
    }
    if not any(paths.values()):
        raise Unicon3rError(f"expected a video under {root} with NAME.npz or gt.npz beside it, and there is none")
    return [Reference(video, found[0]) for video, found in paths.items() if found]


def _our_name(name: str) -> str:
    """OpenPose's `LKnee` is our `left_knee`. Its hips and neck are not where a body model's are, and are left out."""
    match = re.fullmatch("([LR])(Shoulder|Elbow|Wrist|Knee|Ankle)", name)
    return f"{'left' if match[1] == 'L' else 'right'}_{match[2].lower()}" if match else name


class Reference:
    def __init__(self, video: Path, path: Path) -> None:
        self.video = video
        self.path = path
        stored = read_arrays(path, ("K", "world_from_cam"), OPTIONAL)
        self.K = entry(stored, path, "K", 3, 3)
        self.T_world_cam = entry(stored, path, "world_from_cam", -1, 4, 4)
        count = len(self.T_world_cam)
        self.joints = None
        self.boxes = None
        if "joints" in stored:
            names = [_our_name(str(name)) for name in entry(stored, path, "joint_names")]
            known = [index for index, name in enumerate(names) if name in JOINT]
            if len(known) < 4:
                raise Unicon3rError(f"expected joint_names in {path} to have at least four of SMPL-X's names")
            self.joints = entry(stored, path, "joints", -1, count, len(names), 3)[:, :, known]
            self.names = [names[index] for index in known]
        elif "boxes" in stored:
            self.boxes = entry(stored, path, "boxes", -1, count, 4)
            self.ground_points = entry(stored, path, "ground_points", len(self.boxes), count, 3)

    def score(self, result: Result) -> Values:
        if len(result.time) != len(self.T_world_cam):
            raise Unicon3rError(f"{self.path} has {len(self.T_world_cam)} rows for {len(result.time)} frames of video")
        scores = [{"focal_error": abs(result.intrinsics[:1, 0, 0] / self.K[0, 0] - 1)}]
        scores.append({name: np.array([error]) for name, error in camera_figures(result, self.T_world_cam).items()})
        if self.joints is not None:
            scores += self._bodies(result, self.joints)
        if self.boxes is not None:
            scores += self._places(result, self.boxes)
        return joined(scores)

    def _bodies(self, result: Result, joints: Float[np.ndarray, "people frames joints 3"]) -> list[Values]:
        ours = [JOINT[name] for name in self.names]
        fps = 1 / np.median(np.diff(result.time)) if len(result.time) > 1 else 1
        frames_cam = map(transform, map(invert, self.T_world_cam), joints.swapaxes(0, 1))
        pixels = np.stack([project(self.K, joints_cam) for joints_cam in frames_cam], 1)
        rows, values = _follow(result, pixels, ours, None)
        feet = np.char.endswith(self.names, "_ankle")
        scores = [values]
        for track, want in zip(rows, joints):
            if len(frames := np.flatnonzero(track >= 0)) > 1:
                got = result.joints[track[frames]][:, ours].astype(float)
                want = want[frames]
                scores.append(motion_values(result, frames, got, want, (got[:, feet], want[:, feet]), float(fps)))
                scores[-1]["pa_mpjpe_mm"] = metrics.pa_mpjpe(got, want)
                if self.names[0] != "pelvis":
                    scores[-1].pop("rte_percent", None)
        return scores

    def _places(self, result: Result, boxes: Float[np.ndarray, "people frames 4"]) -> list[Values]:
        middles = (boxes[..., None, :2] + boxes[..., None, 2:]) / 2
        rows, values = _follow(result, middles, [0], (boxes[..., 2:] - boxes[..., :2]).max(-1))
        found = rows >= 0
        got = result.joints[rows[found], 0].astype(float)
        got[:, 1] = result.joints[rows[found], :, 1].min(1)
        want = self.ground_points[found]
        scores = [values]
        for shot in by_shot(result, found.nonzero()[1]).values():
            if len(shot) >= FEWEST_PLACES:
                aligned = Similarity.between(got[shot], want[shot])
                errors = np.linalg.norm(aligned.points(got[shot]) - want[shot], axis=1)
                scores.append({"position_m": errors, "scale_error": np.array([abs(1 / aligned.scale - 1)])})
        return scores


def _follow(
    result: Result,
    pixels: Float[np.ndarray, "people frames points 2"],
    joints: list[int],
    sides: Float[np.ndarray, "people frames"] | None,
) -> tuple[Int[np.ndarray, "people frames"], Values]:
    """Rows for true pixels, or -1; with the recall and the changes of id."""
    present = np.isfinite(pixels.sum((2, 3)))
    rows = np.full(pixels.shape[:2], -1)
    for frame, here in enumerate(map(np.flatnonzero, present.T)):
        got = joint_pixels(result, frame)[:, joints]
        size = None if sides is None else sides[here, frame]
        for true, ours in matches(got, pixels[here, frame], size).items():
            rows[here[true], frame] = result.rows_at(frame)[ours]
    switches = sum(np.count_nonzero(np.diff(result.person[track[track >= 0]])) for track in rows)
    return rows, {"recall": rows[present] >= 0, "id_switches": np.array([switches])}
