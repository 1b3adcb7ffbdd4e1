"""The weight files that `unicon3r train` writes: safetensors, with a checksum of the tensors in the metadata."""

import zlib
from importlib.resources import files
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from unicon3r_cli.core.errors import Unicon3rError, check_version

FORMAT_VERSION = 1
"""Of a file that holds no `format_version` tensor too."""
STEP_SUFFIX = ":step"
"""Of the tensor that says what one unit is worth in each row of a quantised matrix."""
QUANTISED_FROM = 100_000
"""The number of values above which a matrix counts as large."""


def shipped(name: str, weights_dir: Path | None) -> Path:
    """One of our own weight files, unless the user's folder has one of that name."""
    if weights_dir is not None and (weights_dir / name).is_file():
        return weights_dir / name
    return Path(str(files("unicon3r_weights"))) / name


def halved(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: x.half() if x.is_floating_point() else x for name, x in tensors.items()}


def quantised(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Large matrices in one byte a value. `read_trained` undoes it."""
    stored = dict(tensors)
    for name, x in tensors.items():
        if x.ndim == 2 and x.numel() > QUANTISED_FROM:
            step = x.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
            stored[name] = (x / step).round().to(torch.int8)
            stored[name + STEP_SUFFIX] = step
    return stored


def _checksum(tensors: dict[str, Tensor]) -> str:
    """The container notices a file that is cut short, but not one whose values have changed."""
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].cpu().reshape(-1).view(torch.uint8).numpy().data, zlib.crc32(name.encode(), crc))
    return f"{crc:08x}"


def write_trained(path: Path, tensors: dict[str, Tensor]) -> None:
    save_file(tensors, path, {"crc32": _checksum(tensors)})


def read_trained(path: Path) -> dict[str, Tensor]:
    """On the CPU. These cannot be fetched again, so no message advises deleting one."""
    damaged = Unicon3rError(f"{path} is damaged, or not a .safetensors file: copy it again from the run that wrote it")
    try:
        with safe_open(path, "pt") as file:
            checksum = (file.metadata() or {}).get("crc32")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
    except SafetensorError as error:
        raise damaged from error
    version = tensors.get("format_version", torch.tensor(FORMAT_VERSION))
    # The shipped scene head and motion decoder hold no checksum.
    if checksum not in (None, _checksum(tensors)) or version.numel() != 1:
        raise damaged
    check_version(path, int(version), FORMAT_VERSION)
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise Unicon3rError(f"{path} is damaged: some of its weights are not finite")
    for name in [name for name in tensors if name + STEP_SUFFIX in tensors]:
        tensors[name] = tensors[name] * tensors.pop(name + STEP_SUFFIX)
    return tensors
