"""Score a result against a recording of one of the paper's data sets."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.core import metrics
from unicon3r_cli.core.geometry import invert, project, transform
from unicon3r_cli.core.shapes import Intrinsics, Transform, Vector
from unicon3r_cli.data.datasets.recording import Recording, Truth
from unicon3r_cli.evaluation.matching import greedy_matches, joint_pixels
from unicon3r_cli.evaluation.measures import Values, contact_values, grounding_values, joined, motion_values
from unicon3r_cli.evaluation.smpl_space import FEET, SmplSpace
from unicon3r_cli.result import Result


class _Match(NamedTuple):
    """A person in a frame: ours and then the true one, each in its own world."""

    frame: int
    joints: Float[np.ndarray, "2 joints 3"]
    feet: Float[np.ndarray, "2 points 3"]
    lowest: Vector
    """Our lowest vertex."""


def _rows(
    result: Result, frame: int, people: list[Truth], camera: tuple[Intrinsics, Transform] | None
) -> dict[int, int]:
    """The result's row for each true person who was found. With no calibration, the one subject is the largest."""
    rows = result.rows_at(frame)
    got = joint_pixels(result, frame)[:, :BODY_JOINTS]
    if camera is None:
        return {0: rows[np.ptp(got, axis=1).max(1).argmax()]} if rows and people else {}
    want = [project(camera[0], transform(invert(camera[1]), truth.joints()[:BODY_JOINTS])) for truth in people]
    return {true: rows[ours] for true, ours in greedy_matches(got, np.array(want)).items()}


def score(result: Result, recording: Recording, space: SmplSpace, in_world: bool) -> Values:
    scores: list[Values] = []
    tracks: dict[int, list[_Match]] = defaultdict(list)
    for frame in range(len(recording)):
        people = recording.people(frame)
        camera = recording.camera(frame)
        rows = _rows(result, frame, people, camera)
        scores.append({"recall": np.isin(np.arange(len(people)), list(rows))})
        for index, row in rows.items():
            truth = people[index]
            mesh = result.mesh(row)
            vertices = np.array([space.transfer(result.body) @ mesh, space.transfer(truth.body) @ truth.vertices()])
            joints = space.regressor @ vertices
            tracks[truth.person].append(_Match(frame, joints, vertices[:, FEET], mesh[mesh[:, 1].argmin()]))
            scores.append({"pa_mpjpe_mm": metrics.pa_mpjpe(joints[:1], joints[1:])})
            if camera is not None:
                R_world_cam = np.array([result.T_world_cam[frame, :3, :3], camera[1][:3, :3]])
                pelvis = (joints @ R_world_cam)[:, space.pelvis].mean(1, keepdims=True)
                for name, points in (("mpjpe_mm", joints), ("pve_mm", vertices)):
                    scores.append({name: metrics.mean_error(*(points @ R_world_cam - pelvis))[None]})
            if truth.contact is not None and result.meta["contact"] != "none":
                predicted = space.transfer(result.body) @ result.contact[row].astype(float) >= 127.5
                scores.append(contact_values(predicted[None], truth.contact[None]))
                geodesic = metrics.geodesic(predicted, truth.contact, space.distances)
                scores.append({"geodesic_cm": np.array([100 * geodesic])})
    for track in tracks.values() if in_world else ():
        frames, joints, feet, lowest = map(np.array, zip(*track))
        scores.append(
            motion_values(result, frames, joints[:, 0], joints[:, 1], (feet[:, 0], feet[:, 1]), recording.fps)
        )
        scores.append(grounding_values(result, frames, lowest))
    return joined(scores)
