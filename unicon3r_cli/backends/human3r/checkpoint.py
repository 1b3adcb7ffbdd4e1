"""Read a released checkpoint without running any code from it, and without copying its tensors."""

import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unicon3r_cli.backends.human3r.config import Config, needed_shapes
from unicon3r_cli.core.errors import Unicon3rError, damaged_model
from unicon3r_cli.core.layers import Weights

PARTS = 7
"""Conversion to bfloat16 takes a checkpoint in this many parts, so that it is never all in memory twice."""
LISTED_FAULTS = 5
_CLASSES = (
    *("omegaconf.dictconfig.DictConfig", "omegaconf.listconfig.ListConfig"),
    *(f"omegaconf.nodes.{kind}Node" for kind in ("Any", "String", "Integer", "Float", "Boolean")),
    *("omegaconf.base.ContainerMetadata", "omegaconf.base.Metadata", "argparse.Namespace"),
    *("typing.Any", "builtins.dict", "builtins.list", "builtins.int"),
)
# The training options are pickled objects. Each is unpickled into an empty class, which only holds its fields.
_STAND_INS: list[Any] = [(type("Inert", (), {}), name) for name in _CLASSES]
_STAND_INS.append((lambda *_: {}, "collections.defaultdict"))


def read_container(path: Path) -> tuple[str, dict[str, Tensor]]:
    """The configuration's text, and every tensor, memory-mapped."""
    try:
        with torch.serialization.safe_globals(_STAND_INS):
            if unknown := torch.serialization.get_unsafe_globals_in_checkpoint(path):
                raise Unicon3rError(f"{path} holds objects that are not safe to load: {', '.join(sorted(unknown))}")
            stored = torch.load(path, "cpu", weights_only=True, mmap=True)
        options = vars(stored["args"])
        text = options["_content"]["model"]._val if "_content" in options else options["model"]
        return str(text), {name.removeprefix("module."): tensor for name, tensor in stored["model"].items()}
    except (RuntimeError, ValueError, pickle.UnpicklingError) as error:
        raise damaged_model(path) from error
    except (KeyError, TypeError, AttributeError) as error:
        raise Unicon3rError(f"{path} is not a Human3R checkpoint: it needs `model` and `args.model`") from error


def read_checkpoint(path: Path, bfloat16: bool = False) -> tuple[Config, dict[str, Tensor]]:
    """Only the tensors that are needed."""
    text, tensors = read_container(path)
    try:
        config = Config.parse(text)
    except ValueError as error:
        raise Unicon3rError(f"cannot use the configuration in {path}: {error}") from error
    shapes = needed_shapes(config)
    check_shapes(path, tensors, shapes)
    if not bfloat16:
        return config, {name: tensors[name].float() for name in shapes}
    converted: dict[str, Tensor] = {}
    for part in range(PARTS):  # pages that have been read stay in memory until the file is mapped anew
        tensors = read_container(path)[1]
        copies = {name: tensors[name].float().clone() for name in list(shapes)[part::PARTS]}
        converted |= Weights(copies, 0, True).tensors
    return config, converted


def check_shapes(path: Path, tensors: dict[str, Tensor], shapes: dict[str, tuple[int, ...]]) -> None:
    faults = [
        f"{name} is {tuple(tensors[name].shape)} and not {tuple(shape)}" if name in tensors else f"{name} is missing"
        for name, shape in shapes.items()
        if name not in tensors or tensors[name].shape != shape
    ]
    if faults:
        more = f"; and {len(faults) - LISTED_FAULTS} more" if len(faults) > LISTED_FAULTS else ""
        raise Unicon3rError(f"{path} does not suit the model: {'; '.join(faults[:LISTED_FAULTS])}{more}")
