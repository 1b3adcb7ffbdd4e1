"""The one training loop. A run's folder holds its data and its progress, so a stopped run carries on.

Under torchrun, the processes share out the shards, then each draws its own batches and their gradients are averaged.
"""

import json
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, distributed, nn

from unicon3r_cli.errors import Unicon3rError
from unicon3r_cli.files import atomic
from unicon3r_cli.models.layers import read_tensors

SAVE_EVERY, VALIDATE_EVERY, WARM_UP = 250, 1000, 200
Report = Callable[[str, int, int], None]
Tensors = dict[str, Tensor]
Network = TypeVar("Network", bound=nn.Module)


def plateau(step: int, steps: int) -> float:
    """A short warm-up, and a straight fall over the second half."""
    return min((step + 1) / WARM_UP, 1, 2 * (1 - step / steps))


@dataclass(frozen=True)
class Optimiser:
    """AdamW."""

    learning_rate: float
    betas: tuple[float, float] = (0.9, 0.98)
    weight_decay: float = 0.1
    schedule: Callable[[int, int], float] = plateau
    accumulation: int = 1


@dataclass(frozen=True)
class Task(Generic[Network]):
    weights_name: str
    optimiser: Optimiser
    build: Callable[[Tensors | None], Network]
    """A new network, or one with these stored tensors."""
    loss: Callable[[Network, np.random.Generator], Tensor]
    """On a batch that it draws."""
    validate: Callable[[Network], dict[str, float]]
    """Errors on held-out data, with the one to choose weights by under `loss`."""
    stored_as: torch.dtype = torch.float16


@dataclass(frozen=True)
class Run:
    folder: Path
    device: torch.device
    report: Report
    rank: int = 0
    processes: int = 1

    def files(self, stage: str, paths: Sequence[Path], write: Callable[[Path, int], None]) -> None:
        """Write those that are missing, each from its number alone."""
        for number, path in list(enumerate(paths))[self.rank :: self.processes]:
            if not path.exists():
                self.report(stage, number, len(paths))
                with atomic(path) as scratch:
                    write(scratch, number)
        if self.processes > 1:
            distributed.barrier()

    def train(self, task: Task[Network], steps: int, seed: int, start_from: str | None) -> dict[str, float]:
        """Write the weights that do best in validation, and return their errors."""
        state: dict[str, Any] = {"done": 0}
        if (state_path := self.folder / "state.pt").exists():
            state = torch.load(state_path, map_location=self.device, weights_only=True)
        elif start_from:
            state["head"] = read_tensors(Path(start_from), self.device)
        torch.manual_seed(seed)
        network, best = task.build(state.get("head")).to(self.device), state.get("best", {"loss": math.inf})
        recipe = task.optimiser
        optimiser = torch.optim.AdamW(
            network.parameters(), 0, recipe.betas, weight_decay=recipe.weight_decay, fused=True
        )
        if state["done"]:
            # Parameters that the run was stored without come last, and start with no momentum.
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state["optimiser"]["state"]})

        for step in range(state["done"], steps):
            self.report("Training", step, steps)
            rng = np.random.default_rng([seed, step, 1 + self.rank])
            torch.manual_seed(rng.integers(2**62))
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * recipe.schedule(step, steps)
            optimiser.zero_grad()
            for _ in range(recipe.accumulation):
                (task.loss(network.train(), rng) / recipe.accumulation).backward()
            for parameter in network.parameters() if self.processes > 1 else ():
                if parameter.grad is None:  # another process's batch may have used it
                    parameter.grad = torch.zeros_like(parameter)
                distributed.all_reduce(parameter.grad.div_(self.processes))
            nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
            optimiser.step()
            if (done := step + 1) % VALIDATE_EVERY == 0 and done < steps:
                best = self._validate(task, network, done, best)
            if self.rank == 0 and (done % SAVE_EVERY == 0 or done == steps):
                with atomic(state_path) as scratch:
                    stored = {"head": network.state_dict(), "optimiser": optimiser.state_dict()}
                    torch.save(stored | {"done": done, "best": best}, scratch)
        return self._validate(task, network, steps, best)

    def _validate(self, task: Task[Network], network: Network, step: int, best: dict[str, float]) -> dict[str, float]:
        if self.rank:
            return best
        with torch.no_grad():
            errors = task.validate(network.eval())
        with (self.folder / "validation.jsonl").open("a") as log:
            print(json.dumps({"step": step} | errors), file=log)
        if errors["loss"] > best["loss"]:
            return best
        with atomic(self.folder / task.weights_name) as scratch:
            tensors = network.state_dict().items()
            save_file({name: x.to(task.stored_as) if x.is_floating_point() else x for name, x in tensors}, scratch)
        return errors


@contextmanager
def open_run(folder: Path, recipe: dict[str, Any], device: torch.device, report: Report) -> Iterator[Run]:
    path, recipe = folder / "recipe.json", json.loads(json.dumps(recipe))
    if path.exists() and dict.fromkeys(recipe) | json.loads(path.read_text()) != recipe:
        raise Unicon3rError(
            f"{folder} holds a run with other options (see its recipe.json): give those or another folder"
        )
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(recipe))
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield Run(folder, device, report)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        rank = distributed.get_rank()
        yield Run(folder, device, (lambda *_: None) if rank else report, rank, distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
