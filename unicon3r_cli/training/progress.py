"""What a run's folder keeps so that a stopped run can carry on: its options, and how far training has come."""

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from unicon3r_cli.core.errors import Unicon3rError, check_version
from unicon3r_cli.core.files import atomic

RECIPE_NAME = "recipe.json"
STATE_NAME = "state.pt"
STATE_VERSION = 1


class State(NamedTuple):
    done: int
    """Steps."""
    weights: dict[str, Tensor] | None
    """None for a new network."""
    moments: dict[int, Any]
    """The optimiser's, by the parameter's number."""
    best: dict[str, float] | None
    """The errors of the weights that the run has written."""


def write_state(path: Path, state: State) -> None:
    stored = {"head": state.weights, "optimiser": {"state": state.moments}, "done": state.done, "best": state.best}
    with atomic(path) as scratch:
        torch.save(stored | {"format_version": STATE_VERSION}, scratch)


def read_state(path: Path) -> State:
    """On the CPU."""
    with path.open("rb") as file:
        try:
            if zipfile.ZipFile(file).testzip():  # torch does not check the sums that it writes
                raise zipfile.BadZipFile
            file.seek(0)
            stored = torch.load(file, "cpu", weights_only=True)
            check_version(path, stored["format_version"], STATE_VERSION)
            return State(int(stored["done"]), stored["head"], stored["optimiser"]["state"], stored["best"])
        except Unicon3rError:
            raise
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise Unicon3rError(
                f"{path} is damaged: put back a copy, or delete it to train on the run's data from the first step"
            ) from error


def keep_recipe(folder: Path, recipe: dict[str, Any]) -> None:
    """Store a run's options, unless it began with others."""
    path = folder / RECIPE_NAME
    text = json.dumps(recipe)
    if path.exists():
        try:
            stored = {**json.loads(path.read_text())}  # a TypeError unless it is an object
        except (ValueError, TypeError) as error:
            raise Unicon3rError(
                f"{path} is damaged: delete it, and give the options that the run began with"
            ) from error
        if unknown := [name for name in stored if name not in recipe]:
            raise Unicon3rError(
                f"{folder} holds a run of another network, or of a newer unicon3r (its {RECIPE_NAME} has"
                f" `{unknown[0]}`): give another folder, or upgrade"
            )
        if not (folder / STATE_NAME).exists():  # the data does not depend on it, so a wrong file can be put right
            stored["start_from"] = recipe["start_from"]
        if stored != json.loads(text):
            raise Unicon3rError(
                f"{folder} holds a run with other options (see its {RECIPE_NAME}): give those or another folder"
            )
    with atomic(path) as scratch:
        scratch.write_text(text)
