"""Bounds on the whole pipeline's errors, from pixels and with the shipped weights.

Each is about 10% above the worst that we have measured, on processors with bfloat16 and without. For F1, that
is 10% more of what is missed. Jitter differs by a tenth between them and has 20%; the scale's error is near zero
and has 0.01. On the stairs, the number of cores that encoded the video moves sliding by an eighth.
Tighten a bound when a change improves its figure.
"""

import numpy as np
import pytest
from scipy.spatial import KDTree

import unicon3r_cli
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, SIDES
from unicon3r_cli.core import metrics
from unicon3r_cli.evaluation import synthetic
from unicon3r_cli.evaluation.measures import pooled
from unicon3r_cli.evaluation.walks import camera_errors, scene_errors

AT_MOST = {
    "sit": {"pa_mpjpe_mm": 32.2, "wa_mpjpe_mm": 49, "slide_mm": 3.3, "jitter": 5.8, "abs_rel": 0.0405},
    "walk": {
        "pa_mpjpe_mm": 24.5,
        "wa_mpjpe_mm": 35.3,
        "slide_mm": 7.6,
        "jitter": 15.4,
        "abs_rel": 0.009,
        "ate_percent": 0.22,
        "rotation_degrees": 0.565,
        "scale_error": 0.03,
    },
    "stairs": {
        "pa_mpjpe_mm": 41.7,
        "wa_mpjpe_mm": 152,
        "slide_mm": 42,
        "jitter": 11.3,
        "abs_rel": 0.159,
        "ate_percent": 0.905,
        "rotation_degrees": 0.287,
        "scale_error": 0.023,
    },
    "sample": {"slide_mm": 4.9, "jitter": 51, "sole_to_scene_cm": 2.0},
}
AT_LEAST = {
    "sit": {"recall": 0.98, "f1": 0.815},
    "walk": {"recall": 0.98, "f1": 0.952},
    "stairs": {"recall": 0.98, "f1": 0.888},
}
WOMAN = 1
WALKING = range(75, 166)
"""The frames of the sample clip in which she is in clear view."""


def rendered_figures(video, result):
    figures = pooled([synthetic.score(result, video)]) | scene_errors(result, video)
    camera_moves = np.ptp(video.shot.T_world_cam, axis=0).any()
    return figures | camera_errors(result, video) if camera_moves else figures


def sample_figures(result):
    """The clip has no labels, but a walker always has one foot at rest on the ground."""
    rows = np.flatnonzero((result.person == WOMAN) & np.isin(result.frame, WALKING))
    fps = 1 / np.diff(result.time).mean()
    joints = result.joints[rows, :BODY_JOINTS].astype(float)
    feet = joints[:, [JOINT[f"{side}_{part}"] for side in SIDES for part in ("ankle", "foot")]]
    soles = [vertices[vertices[:, 1].argmin()] for vertices in map(result.mesh, rows)]
    return {
        "slide_mm": 1000 * np.linalg.norm(np.diff(feet, axis=0), axis=-1).min(1).mean(),
        "jitter": metrics.jitter(joints, fps).mean(),
        "sole_to_scene_cm": 100 * KDTree(result.scene_points).query(soles)[0].mean(),
    }


def out_of_bounds(clip, figures):
    """Every figure that is, with its bound. One that is NaN is too."""
    high = {name: most for name, most in AT_MOST[clip].items() if not figures[name] <= most}
    low = {name: least for name, least in AT_LEAST.get(clip, {}).items() if not figures[name] >= least}
    return [f"{name} is {figures[name]:.4g}, past {bound}" for name, bound in (high | low).items()]


@pytest.mark.parametrize("kind", ["sit", "walk"])
def test_a_benchmark_clip_is_no_worse(kind, textures):
    """The sitter is filmed from a tripod, and the walker by hand."""
    video = synthetic.clip(synthetic.KINDS.index(kind), [], textures)
    result = unicon3r_cli.reconstruct(synthetic.cached(video), model="compact", device="cpu")
    worse = out_of_bounds(kind, rendered_figures(video, result))
    assert not worse, "\n".join(worse)


def test_the_walk_up_stairs_is_no_worse(stairs_walk):
    worse = out_of_bounds("stairs", rendered_figures(*stairs_walk))
    assert not worse, "\n".join(worse)


def test_the_sample_clip_is_no_worse(demo):
    assert demo.meta["model"] == "compact"
    worse = out_of_bounds("sample", sample_figures(demo))
    assert not worse, "\n".join(worse)
