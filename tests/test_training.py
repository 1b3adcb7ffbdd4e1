import json
import shutil

import pytest
import torch
from conftest import run_command

import unicon3r_cli
from unicon3r_cli.training import scene


def test_training_learns_resumes_exactly_and_gives_usable_weights(tmp_path, monkeypatch, walker_photo):
    whole, stopped = tmp_path / "whole", tmp_path / "stopped"
    done = run_command("train", "scene", "--out", whole, "--images", 64, "--steps", 40, "--device", "cpu")
    assert done.returncode == 0, done.stderr
    shard = scene.load_file(whole / "shards" / "00000.safetensors")
    assert json.loads(done.stdout)["loss"] < 0.9 * scene.losses(scene.SceneHead().eval(), shard)["loss"].item()

    def stop_half_way(stage, step, total):
        if step == 22:
            raise KeyboardInterrupt

    shutil.copytree(whole / "shards", stopped / "shards")
    monkeypatch.setattr(scene, "SAVE_EVERY", 20)
    recipe, cpu, steps = scene.Recipe(64, 40, 0, None), torch.device("cpu"), []
    with pytest.raises(KeyboardInterrupt):
        scene.train(stopped, recipe, cpu, stop_half_way)
    errors = scene.train(stopped, recipe, cpu, lambda stage, step, total: steps.append(step))
    assert steps == list(range(20, 40))
    assert errors == pytest.approx(json.loads(done.stdout), rel=1e-3)
    with pytest.raises(unicon3r_cli.Unicon3rError, match="other options"):
        scene.train(stopped, scene.Recipe(64, 40, 1, None), cpu, stop_half_way)

    ours, shipped = (unicon3r_cli.reconstruct(walker_photo, weights_dir=folder) for folder in (whole, None))
    assert ours.intrinsics[0, 0, 0] != shipped.intrinsics[0, 0, 0]
