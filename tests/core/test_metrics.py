"""The metrics against values that the field's reference code gave for seeded inputs."""

from pathlib import Path

import numpy as np
import pytest

from unicon3r_cli.core import metrics

VECTORS = np.load(Path(__file__).parents[1] / "data" / "metric-vectors.npz")


def case(name):
    return {key.partition("__")[2]: VECTORS[key].astype(float) for key in VECTORS if key.startswith(f"{name}__")}


def agree(values, expected, absolute=0.01, relative=1e-4):
    for name, value in values.items():
        np.testing.assert_allclose(value, expected[name], relative, absolute, err_msg=name)


@pytest.mark.parametrize("name", ["world_drift", "world_scaled", "world_tail", "world_mirror"])
def test_world_metrics(name):
    v = case(name)
    got, want = v["pred_joints"], v["gt_joints"]
    values = {"wa_mpjpe": metrics.world_mpjpe(got, want), "w_mpjpe": metrics.world_mpjpe(got, want, 2)}
    values |= {"rte": metrics.rte(got[:, 0], want[:, 0]), "jitter": metrics.jitter(got, 30)}
    agree(values | {"foot_sliding": metrics.foot_sliding(v["pred_feet"], v["gt_feet"])}, v)


@pytest.mark.parametrize("name", ["local24", "local14"])
def test_camera_frame_metrics(name):
    v = case(name)
    pelvis = {side: v[f"{side}_joints"][:, v["pelvis"].astype(int)].mean(1, keepdims=True) for side in ("pred", "gt")}
    joints, vertices = ([v[f"{side}_{kind}"] - pelvis[side] for side in pelvis] for kind in ("joints", "verts"))
    agree({"mpjpe": metrics.mean_error(*joints), "pve": metrics.mean_error(*vertices)}, v)
    agree({"pa_mpjpe": metrics.pa_mpjpe(*joints)}, v)


def test_contact_metrics():
    v = case("contact")
    got, want = v["pred"] >= 0.5, v["gt"] > 0
    errors = [metrics.geodesic(*pair, lambda a, b: v["dist"][np.ix_(a, b)].min(1)) for pair in zip(got, want)]
    agree(metrics.contact_scores(got, want) | {"fp_geo": errors}, v, 1e-6, 0)


def test_grounding_metrics():
    v = case("ground")
    means = np.array(
        [[x.sum() / max(len(x), 1) for x in metrics.grounding(clip[..., 2].min(1))] for clip in v["verts"]]
    )
    agree({"float": means[:, 0], "penetrate": means[:, 1]}, v, 1e-6, 0)
