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
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.files import atomic
from unicon3r_cli.core.trained import halved, read_trained, write_trained
from unicon3r_cli.training.progress import STATE_NAME, State, keep_recipe, read_state, write_state

SAVE_EVERY = 250
"""Steps."""
VALIDATE_EVERY = 1000
"""Steps."""
WARM_UP = 200
"""Steps."""
Report = Callable[[str, int, int], None]
Tensors = dict[str, Tensor]
MOST_GRADIENT_NORM = 1.0
"""Longer gradients are scaled down to it."""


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
class Task[Network: nn.Module]:
    weights_name: str
    optimiser: Optimiser
    build: Callable[[Tensors | None], Network]
    """A new network, or one with these stored tensors."""
    loss: Callable[[Network, np.random.Generator], Tensor]
    """On a batch that it draws."""
    validate: Callable[[Network], dict[str, float]]
    """Errors on held-out data, with the one to choose weights by under `loss`."""
    stored: Callable[[Tensors], Tensors] = halved
    """What to write for the network's tensors."""


@dataclass(frozen=True)
class Run:
    folder: Path
    device: torch.device
    report: Report
    state: State
    """What training begins from."""
    source: Path
    """The file that its weights came from."""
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

    def train[Network: nn.Module](self, task: Task[Network], steps: int, seed: int) -> dict[str, float]:
        """Write the weights that do best in validation, and return their errors."""
        best = self._best_so_far(task)
        torch.manual_seed(seed)
        network = self._network(task, self.state.weights, self.source)
        settings = task.optimiser
        optimiser = torch.optim.AdamW(
            network.parameters(), 0, settings.betas, weight_decay=settings.weight_decay, fused=True
        )
        optimiser.load_state_dict(optimiser.state_dict() | {"state": self.state.moments})

        for step in range(self.state.done, steps):
            self.report("Training", step, steps)
            rng = np.random.default_rng([seed, step, 1 + self.rank])
            torch.manual_seed(rng.integers(2**62))
            optimiser.param_groups[0]["lr"] = settings.learning_rate * settings.schedule(step, steps)
            optimiser.zero_grad()
            for _ in range(settings.accumulation):
                (task.loss(network.train(), rng) / settings.accumulation).backward()
            if self.processes > 1:
                self._average_gradients(network)
            norm = nn.utils.clip_grad_norm_(network.parameters(), MOST_GRADIENT_NORM)
            optimiser.step()
            done = step + 1
            # Reading the norm waits for a GPU, so it is read only before anything is written.
            if (done % SAVE_EVERY == 0 or done % VALIDATE_EVERY == 0 or done == steps) and not norm.isfinite():
                raise Unicon3rError(f"training has diverged by step {done}: its gradients are not finite")
            if done % VALIDATE_EVERY == 0 and done < steps:
                best = self._validate(task, network, done, best)
            if self.rank == 0 and (done % SAVE_EVERY == 0 or done == steps):
                state = State(done, network.state_dict(), optimiser.state_dict()["state"], best)
                write_state(self.folder / STATE_NAME, state)
        return self._validate(task, network, steps, best)

    def _best_so_far[Network: nn.Module](self, task: Task[Network]) -> dict[str, float] | None:
        """The errors of the weights in the folder. If the state has no record of them, they are measured again."""
        path = self.folder / task.weights_name
        if self.rank or not path.exists():
            return None
        with torch.no_grad():
            return self.state.best or task.validate(self._network(task, read_trained(path), path).eval())

    def _network[Network: nn.Module](self, task: Task[Network], weights: Tensors | None, source: Path) -> Network:
        try:
            network = task.build(weights)
        except RuntimeError as error:
            if "loading state_dict" not in str(error):
                raise
            raise Unicon3rError(
                f"{source} does not fit this network: it is of another one, or from a newer unicon3r"
            ) from error
        return network.to(self.device)

    def _average_gradients(self, network: nn.Module) -> None:
        for parameter in network.parameters():
            if parameter.grad is None:  # another process's batch may have used it
                parameter.grad = torch.zeros_like(parameter)
            distributed.all_reduce(parameter.grad.div_(self.processes))

    def _validate[Network: nn.Module](
        self, task: Task[Network], network: Network, step: int, best: dict[str, float] | None
    ) -> dict[str, float]:
        """Write the weights unless others did better, and return the errors of those kept. Only one process does."""
        if self.rank:
            return {}
        with torch.no_grad():
            errors = task.validate(network.eval())
        with (self.folder / "validation.jsonl").open("a") as log:
            print(json.dumps({"step": step} | errors), file=log)
        if best and (errors["loss"] > best["loss"] or math.isnan(errors["loss"])):
            return best
        with atomic(self.folder / task.weights_name) as scratch:
            write_trained(scratch, task.stored(network.state_dict()))
        return errors


@contextmanager
def open_run(folder: Path, recipe: dict[str, Any], device: torch.device, report: Report) -> Iterator[Run]:
    """Stored progress and `recipe["start_from"]` are read at once, so that a bad file fails before data is made."""
    if (source := folder / STATE_NAME).exists():
        state = read_state(source)
    elif recipe["start_from"]:
        source = Path(recipe["start_from"])
        state = State(0, read_trained(source), {}, None)
    else:
        state = State(0, None, {}, None)
    keep_recipe(folder, recipe)
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield Run(folder, device, report, state, source)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        rank = distributed.get_rank()
        processes = distributed.get_world_size()
        yield Run(folder, device, (lambda *_: None) if rank else report, state, source, rank, processes)
    finally:
        distributed.destroy_process_group()
