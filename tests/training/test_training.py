import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

import unicon3r_cli
from unicon3r_cli.cli.main import app
from unicon3r_cli.contacts.pathway import Parts
from unicon3r_cli.core.trained import shipped
from unicon3r_cli.people.motion.decoder import MotionDecoder
from unicon3r_cli.people.motion.model import MotionModel
from unicon3r_cli.scene.head import SceneHead
from unicon3r_cli.training import loop, motion_loss, scene, scene_data

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def scene_run(tmp_path_factory):
    """Its shards have a quarter of the usual pictures, of as many scenes, and so its batches are a quarter too."""
    folder = tmp_path_factory.mktemp("scene")
    arguments = ["train", "scene", "--out", str(folder), "--images", "64", "--steps", "50", "--device", "cpu"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scene_data, "SHARD", scene_data.SHARD // 4)
        patch.setattr(scene_data, "VIEWS_A_SCENE", scene_data.VIEWS_A_SCENE // 4)
        done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return folder, json.loads(done.stdout)


def test_the_scene_head_learns_and_its_weights_are_used(scene_run, walker_photo):
    folder, errors = scene_run
    untrained = scene.losses(SceneHead().eval(), load_file(folder / "shards" / "00000.safetensors"))
    assert errors["loss"] < 0.9 * untrained["loss"].item()
    ours, shipped = (unicon3r_cli.reconstruct(walker_photo, weights_dir=weights) for weights in (folder, None))
    assert ours.intrinsics[0, 0, 0] != shipped.intrinsics[0, 0, 0]


def test_a_stopped_run_resumes_exactly(scene_run, tmp_path, monkeypatch):
    def stop_near_the_end(stage, step, total):
        if step == 42:
            raise KeyboardInterrupt

    shutil.copytree(scene_run[0] / "shards", tmp_path / "shards")
    monkeypatch.setattr(loop, "SAVE_EVERY", 40)
    recipe, steps = scene.Recipe(64, 50, 0, None), []
    with pytest.raises(KeyboardInterrupt):
        scene.train(tmp_path, recipe, CPU, stop_near_the_end)
    errors = scene.train(tmp_path, recipe, CPU, lambda stage, step, total: steps.append(step))
    assert steps == list(range(40, 50))
    assert errors == pytest.approx(scene_run[1], rel=1e-3)
    with pytest.raises(unicon3r_cli.Unicon3rError, match="other options"):
        scene.train(tmp_path, scene.Recipe(64, 50, 1, None), CPU, stop_near_the_end)


def test_a_run_starts_from_stored_weights_and_its_own_are_used(scene_run, tmp_path, walker_photo):
    stored = shipped("scene_head.safetensors", None)
    shutil.copytree(scene_run[0] / "shards", tmp_path / "shards")
    scene.train(tmp_path, scene.Recipe(64, 1, 1, None, str(stored)), CPU, lambda *_: None)
    continued = load_file(tmp_path / "scene_head.safetensors")
    assert torch.allclose(continued["embed.weight"], load_file(stored)["embed.weight"], atol=1e-3)
    assert unicon3r_cli.reconstruct(walker_photo, weights_dir=tmp_path).people == [0, 1]


def test_the_motion_decoder_trains_as_two_processes_and_its_weights_are_used(tmp_path, walker_photo):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    options = f"train motion --takes 4 --videos 2 --steps 12 --without momentum --device cpu --out {tmp_path}"
    done = subprocess.run([*launch, "-m", "unicon3r_cli", *options.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    torch.manual_seed(0)
    untrained, trained = MotionDecoder(Parts(momentum=False)).eval(), MotionModel(tmp_path).decoder
    assert trained.pathway.parts == untrained.pathway.parts
    batch = {name: values[:100, None] for name, values in load_file(tmp_path / "shards" / "00001.safetensors").items()}
    batch["contact"] = torch.from_numpy(np.unpackbits(batch["contact"].numpy(), -1) > 0)
    before, after = (motion_loss.losses(decoder, batch, 1)[0]["loss"].item() for decoder in (untrained, trained))
    assert after < 0.99 * before
    assert json.loads(done.stdout)["loss"] > 0

    ours, shipped = (unicon3r_cli.contact(walker_photo, weights_dir=weights) for weights in (tmp_path, None))
    assert not np.array_equal(ours.contact, shipped.contact)
