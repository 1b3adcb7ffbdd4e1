"""The whole pipeline on rendered videos of people, whose truth is known."""

import json

import numpy as np
import pytest

from unicon3r_cli.body.model import default_body
from unicon3r_cli.evaluation.synthetic import CAPTURED, KINDS, clip
from unicon3r_cli.evaluation.walks import camera_errors, scene_errors


def test_a_handheld_walk_up_stairs_gives_the_true_path_through_a_level_metric_scene(stairs_walk):
    video, result = stairs_walk
    errors = camera_errors(result, video) | scene_errors(result, video)
    assert errors["ate_percent"] < 2
    assert errors["scale_error"] < 0.1
    assert errors["up_degrees"] < 3
    assert errors["floor_cm"] < 3
    assert errors["coverage"] > 0.7
    climbed, truly = (T[-1, 1, 3] - T[0, 1, 3] for T in (result.T_world_cam, video.shot.T_world_cam))
    assert climbed == pytest.approx(truly, abs=0.25)


def test_the_benchmark_is_the_same_every_time_and_much_of_it_is_not_on_the_feet(textures):
    body = default_body()
    videos, feet = [clip(n, [], textures) for n in range(len(KINDS))], np.char.endswith(body.part_names, "foot")
    assert np.array_equal(next(videos[0].pictures()), next(clip(0, [], textures).pictures()))
    others = [(video.take.contact[:, ~feet[body.vertex_part]].sum(1) >= 5).mean() for video in videos]
    assert sum(others) / (len(KINDS) + CAPTURED) >= 0.4
    assert sum(np.ptp(video.shot.T_world_cam, axis=0).any() for video in videos) == len(KINDS) / 2


def test_the_benchmark_finds_a_sitter_s_contact_better_than_either_baseline(call_command, monkeypatch):
    done = call_command("bench", "--dataset", "synthetic", "--limit", 1, "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    figures = report["all"]
    assert figures["recall"] > 0.9
    assert figures["f1"] > max(figures["f1_threshold"], figures["f1_soles"])
    assert figures["f1_seat"] > 0.4

    monkeypatch.setattr("unicon3r_cli.evaluation.bench.run", lambda *_: report)
    table = call_command("bench", "--dataset", "synthetic", "--limit", 1).stdout
    (row,) = (line for line in table.split("Measure")[1].splitlines() if "Contact F1" in line)
    assert f"{figures['f1']:.4g}" in row
