"""The files that a training run goes on from, on a network of one layer."""

import json

import pytest
import torch
from damage import DAMAGE
from safetensors.torch import load_file

from unicon3r_cli import Unicon3rError
from unicon3r_cli.core.trained import write_trained
from unicon3r_cli.training.loop import Optimiser, Task, open_run


def build(stored):
    network = torch.nn.Linear(64, 64)
    if stored is not None:
        network.load_state_dict(stored)
    return network


def train(folder, start_from=None):
    """Gives the steps that were taken."""
    steps, recipe = [], {"seed": 0, "start_from": start_from and str(start_from)}
    task = Task("weights.safetensors", Optimiser(0.1), build, lambda n, _: n.bias.sum(), lambda _: {"loss": 1.0})
    with open_run(folder, recipe, torch.device("cpu"), lambda stage, step, total: steps.append(step)) as run:
        run.train(task, 2, 0)
    return steps


@pytest.fixture
def run(tmp_path):
    assert train(tmp_path / "run") == [0, 1]
    return tmp_path / "run"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def refused(folder, words):
    before = contents(folder)
    with pytest.raises(Unicon3rError, match=words) as error:
        train(folder)
    return "\n" not in str(error.value) and contents(folder) == before


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_state_is_named_and_nothing_is_overwritten(run, damage):
    (run / "state.pt").write_bytes(DAMAGE[damage]((run / "state.pt").read_bytes()))
    assert refused(run, "state.pt is damaged")


def test_a_newer_state_is_named_and_nothing_is_overwritten(run):
    torch.save({"format_version": 2}, run / "state.pt")
    assert refused(run, "state.pt is from a newer unicon3r")


@pytest.mark.parametrize(
    ("text", "words"),
    [('{"seed', "recipe.json is damaged"), ("[]", "recipe.json is damaged"), (json.dumps({"new": 1}), "newer")],
)
def test_a_damaged_or_newer_recipe_is_named_and_nothing_is_overwritten(run, text, words):
    (run / "recipe.json").write_text(text)
    assert refused(run, words)


def test_a_finished_run_takes_no_more_steps_and_writes_weights_that_were_lost(run):
    state = torch.load(run / "state.pt", weights_only=True)
    torch.save(state | {"best": {"loss": 0.5}}, run / "state.pt")
    (run / "weights.safetensors").unlink()
    assert train(run) == []
    assert torch.equal(load_file(run / "weights.safetensors")["bias"], state["head"]["bias"].half())


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"format_version": torch.tensor(2)}, "is from a newer"),
        ({"x": torch.ones(1)}, "does not fit"),
        ({}, "does not"),
    ],
)
def test_weights_that_cannot_be_started_from_are_named_and_others_may_then_be_given(run, tmp_path, tensors, words):
    write_trained(tmp_path / "bad.safetensors", tensors)
    with pytest.raises(Unicon3rError, match=f"bad.safetensors {words}"):
        train(tmp_path / "next", tmp_path / "bad.safetensors")
    assert train(tmp_path / "next", run / "weights.safetensors") == [0, 1]


def test_damaged_weights_to_start_from_fail_in_one_line_before_any_data_is_made(call_command, run, tmp_path):
    weights = run / "weights.safetensors"
    weights.write_bytes(DAMAGE["one bit changed"](weights.read_bytes()))
    done = call_command(
        "train", "scene", "--images", 64, "--steps", 1, "--out", tmp_path / "next", "--start-from", weights
    )
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "weights.safetensors is damaged" in line
    assert not (tmp_path / "next").exists()


def test_a_run_that_has_lost_its_state_keeps_better_weights(tmp_path):
    def trained(steps):
        """The bias falls at every step, so more steps are better."""
        loss = lambda network, _=None: network.bias.sum()  # noqa: E731
        task = Task("weights.safetensors", Optimiser(1.0), build, loss, lambda network: {"loss": loss(network).item()})
        (tmp_path / "state.pt").unlink(missing_ok=True)
        with open_run(tmp_path, {"start_from": None}, torch.device("cpu"), lambda *_: None) as run:
            return run.train(task, steps, 0)["loss"], (tmp_path / "weights.safetensors").read_bytes()

    loss, weights = trained(20)
    assert trained(2) == (pytest.approx(loss, rel=1e-3), weights)
    better_loss, better_weights = trained(40)
    assert better_loss < loss and better_weights != weights
