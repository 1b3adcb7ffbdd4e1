"""`train contact`, on the tiny Human3R with seeded weights."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from golden import DATA
from safetensors.torch import load_file, save_file
from standins import write_checkpoint

import unicon3r_cli
from unicon3r_cli.backends.human3r.adapter import TUNED, Adapter
from unicon3r_cli.backends.human3r.network import Network
from unicon3r_cli.backends.human3r.recurrence import Recurrence
from unicon3r_cli.body.model import default_body
from unicon3r_cli.contacts.pathway import Parts
from unicon3r_cli.training import contact, loop
from unicon3r_cli.training.contact_data import Rendered, clip
from unicon3r_cli.training.contact_objective import Objective

CPU, NAME = torch.device("cpu"), "contact_pathway.safetensors"


@pytest.fixture(scope="module")
def recipe(golden, tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    write_checkpoint(folder / "human3r_672S.pth", golden.meta["model"].replace("res=224", "res=56"), golden.tensors)
    return contact.Recipe("human3r-672s", str(folder), None, None, None, 3, 20, 1, 1, 2, 64, 3e-3)


@pytest.fixture(scope="module")
def trained(recipe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    contact.train(folder, recipe, CPU, lambda *_: None)
    return folder


def network_of(recipe):
    return Network.stored(f"{recipe.weights_dir}/human3r_672S.pth", "cpu", False)


@torch.no_grad()
def test_training_lowers_the_losses_and_learns_its_clips_contact(recipe, trained):
    clips = [clip(Rendered(trained / "clips" / f"0000{n}.npz"), 2, 64, np.random.default_rng(0)) for n in (1, 2)]
    losses = []
    for make in (
        lambda n: Adapter(n, 3000, torch.arange(3000), Parts()),
        lambda n: Adapter.stored(n, trained / NAME),
    ):
        network = network_of(recipe)
        adapter, objective = make(network), Objective(network, default_body(), default_body())
        terms = [objective(adapter, views) for views in clips]
        losses.append({name: np.mean([t[name] for t in terms]) for name in terms[0]})
    for name in ("loss", "rotation", "place", "joints", "mesh", "mask", "contact"):
        assert losses[1][name] < 0.8 * losses[0][name], name
    assert losses[1]["f1"] > 0.7


def test_a_stopped_run_resumes_exactly_and_the_backbone_is_untouched(recipe, trained, tmp_path, monkeypatch):
    def stop(stage, step, total):
        if step == 3:
            raise KeyboardInterrupt

    for name in "ab":
        shutil.copytree(trained / "clips", tmp_path / name / "clips")
    short, networks, stored = replace(recipe, epochs=4, accumulation=2), [], Network.stored
    monkeypatch.setattr(loop, "SAVE_EVERY", 2)
    monkeypatch.setattr(Network, "stored", lambda *arguments: networks.append(stored(*arguments)) or networks[-1])
    contact.train(tmp_path / "a", short, CPU, lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        contact.train(tmp_path / "b", short, CPU, stop)
    contact.train(tmp_path / "b", short, CPU, lambda *_: None)
    whole, resumed = (load_file(tmp_path / name / NAME) for name in "ab")
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    assert {name.partition(".")[0] for name in whole} == {
        "pathway",
        "heads",
        "backbone",
        "parts",
        "nearest",
        "format_version",
    }
    fresh = stored(f"{recipe.weights_dir}/human3r_672S.pth", "cpu", networks[0].bfloat16)
    for name, tensor in networks[0].w.tensors.items():
        assert name.startswith(TUNED) or torch.equal(tensor, fresh.w[name]), name


@torch.no_grad()
def test_zeroing_the_residual_changes_the_body_and_not_the_contact(recipe, trained):
    network, steps = network_of(recipe), []
    adapter = Adapter.stored(network, trained / NAME)
    view, _ = clip(Rendered(trained / "clips" / "00001.npz"), 2, 64, np.random.default_rng(0))
    (encoded,) = network.encode(torch.from_numpy(view.picture[None]))
    for _ in range(2):
        steps.append(Recurrence(network, adapter, False)(encoded, network.prompts(encoded, torch.tensor([[1, 2]]))))
        for parameter in adapter.pathway.residual[2].parameters():
            parameter.zero_()
    assert torch.equal(steps[0].contact_logits, steps[1].contact_logits)
    assert (steps[0].bodies.rotations - steps[1].bodies.rotations).abs().max() > 1e-4
    assert (steps[0].bodies.head_cam - steps[1].bodies.head_cam).abs().max() > 1e-4


def test_a_run_that_starts_from_another_model_s_checkpoint_is_marked_as_its_own_model_s(recipe, trained, tmp_path):
    save_file(load_file(trained / NAME) | {"backbone": torch.tensor([384, 896])}, tmp_path / "other.safetensors")
    shutil.copytree(trained / "clips", tmp_path / "clips")
    short = replace(recipe, epochs=1, learning_rate=0, start_from=str(tmp_path / "other.safetensors"))
    contact.train(tmp_path, short, CPU, lambda *_: None)
    continued = Adapter.stored(network_of(recipe), tmp_path / NAME).state_dict()
    assert all(torch.equal(tensor, continued[name]) for name, tensor in load_file(trained / NAME).items())


def test_rich_and_bedlam_train_as_two_processes_and_the_checkpoint_is_used(recipe, golden, miniature, bodies, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    options = ["train", "contact", "--model=human3r-672s", "--epochs=4", "--batch=2", "--frames=2", "--side=64"]
    paths = {"rich": miniature.rich(tmp_path / "rich", bodies), "bedlam": miniature.bedlam(tmp_path / "bedlam", bodies)}
    paths |= {"bodies": bodies.folder, "weights-dir": recipe.weights_dir, "out": tmp_path / "run"}
    options += [f"--{name}={path}" for name, path in paths.items()]
    done = subprocess.run([*launch, "-m", "unicon3r_cli", *options, "--device=cpu"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"points", "camera", "mesh", "contact"} <= set(json.loads(done.stdout))
    assert load_file(tmp_path / "run" / NAME)["pathway.contact.2.bias"].shape == (6890,)

    # The seeded detector needs its own picture size to find the discs in the golden frames.
    write_checkpoint(tmp_path / "human3r_672S.pth", golden.meta["model"], golden.tensors)
    photo, setup = DATA / "frames" / "frame-1.png", {"model": "human3r-672s", "weights_dir": tmp_path}
    with pytest.raises(unicon3r_cli.Unicon3rError, match="trained on another model"):
        unicon3r_cli.contact(photo, checkpoint=tmp_path / "run", **setup)
    save_file(load_file(tmp_path / "run" / NAME) | {"backbone": torch.tensor([384, 224])}, tmp_path / NAME)
    result = unicon3r_cli.contact(photo, checkpoint=tmp_path / NAME, **setup)
    assert result.meta["contact"] == "checkpoint"
    assert result.contact.shape[1:] == (3000,)
    assert result.contact.std() > 0
