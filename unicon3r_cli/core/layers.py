"""Pieces that the torch networks share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from timeit import repeat

import cv2
import numpy as np
import torch
from jaxtyping import Float
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from unicon3r_cli.core.errors import Unicon3rError, damaged_model
from unicon3r_cli.core.geometry import Array
from unicon3r_cli.core.shapes import Rgb

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255
Tokens = Float[Tensor, "batch tokens width"]
Linear = Callable[[Tensor, Tensor, Tensor | None], Tensor]
CACHED_SCORES = 1 << 20
"""About how many attention scores fit in a processor's cache."""
LARGE_PRODUCT = 3e8
"""Multiplications in a matrix product above which the faster route is looked for."""


def choose_device(name: str) -> torch.device:
    """`auto` is the GPU that torch can use, be it through CUDA or Apple's `mps`, and otherwise the CPU."""
    wanted = torch.accelerator.current_accelerator(check_available=True) if name == "auto" else name
    try:
        device = torch.device("cpu" if wanted is None else wanted)
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise Unicon3rError(f"cannot use device {name!r}: {str(error).splitlines()[0]}") from error
    return device


@cache
def gains_from_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """Matrix products in bfloat16, on a processor that has instructions for them."""
    return torch.autocast(device.type, torch.bfloat16) if gains_from_bfloat16(device) else nullcontext()


def read_tensors(path: Path, device: torch.device) -> dict[str, Tensor]:
    try:
        return load_file(path, str(device))
    except SafetensorError as error:
        raise damaged_model(path) from error


def sent(array: Array, device: torch.device) -> Tensor:
    """To a GPU it goes through pinned memory, without waiting for the work that is queued there."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def image_tensor(rgb: Rgb, width: int, height: int, device: torch.device) -> Float[Tensor, "1 3 height width"]:
    """Normalised as for ImageNet and laid out channels last."""
    resized = cv2.resize(
        rgb, (width, height), interpolation=cv2.INTER_AREA if width < rgb.shape[1] else cv2.INTER_CUBIC
    )
    return sent((resized - IMAGENET_MEAN) / IMAGENET_STD, device)[None].permute(0, 3, 1, 2)


def attend(
    queries: Tokens,
    keys: Float[Tensor, "batch sources width"],
    values: Float[Tensor, "batch sources width"],
    heads: int,
) -> Tokens:
    """Multi-head attention."""
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (queries, keys, values))
    if q.is_cpu and q.dtype == torch.bfloat16:  # the fused kernel takes twice as long
        step = max(CACHED_SCORES // (q.shape[2] * k.shape[2]), 1)
        groups = zip(*(x.split(step, 1) for x in (q * q.shape[-1] ** -0.5, k, v)))
        mixed = torch.cat([(q @ k.mT).softmax(-1) @ v for q, k, v in groups], 1)
    elif (linear := _linear_route(q, q.numel() * k.shape[2])) is not F.linear:
        each = zip(*(x.flatten(0, 1).contiguous() for x in (q * q.shape[-1] ** -0.5, k, v.mT)))
        mixed = torch.stack([linear(linear(q, k, None).softmax(-1), v, None) for q, k, v in each]).view(q.shape)
    else:
        mixed = F.scaled_dot_product_attention(q, k, v)
    return mixed.transpose(1, 2).flatten(2)


def _as_convolution(
    x: Float[Tensor, "*batch inputs"], weight: Float[Tensor, "outputs inputs"], bias: Float[Tensor, " outputs"] | None
) -> Float[Tensor, "*batch outputs"]:
    pixels = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    return F.conv2d(pixels, weight[:, :, None, None], bias).permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


@cache
def _fastest_linear(threads: int) -> Linear:
    """For float32 on the CPU. Torch gives convolutions to another library, on some processors twice as fast."""
    arguments = torch.ones(512, 768), torch.ones(768, 768), torch.ones(768)
    return min(
        (F.linear, _as_convolution), key=lambda route: min(repeat(lambda: route(*arguments), number=1, repeat=8))
    )


def _linear_route(factor: Tensor, products: int) -> Linear:
    """Training must repeat to the last bit, so it takes no route that is chosen by the clock."""
    large = factor.is_cpu and factor.dtype == torch.float32 and products > LARGE_PRODUCT
    return _fastest_linear(torch.get_num_threads()) if large and torch.is_inference_mode_enabled() else F.linear


class Weights:
    """A frozen network's tensors, applied by name. Inference needs no modules, and so no time to build them."""

    def __init__(self, tensors: dict[str, Tensor], norm_epsilon: float, bfloat16: bool | None = None) -> None:
        """Matrices are converted to `bfloat16` once, not at every use; by default, where `mixed_precision` would."""
        self.tensors = tensors
        self.norm_epsilon = norm_epsilon
        for name, tensor in tensors.items():
            wanted = gains_from_bfloat16(tensor.device) if bfloat16 is None else bfloat16
            if wanted and name.endswith(".weight") and tensor.ndim > 1:
                tensors[name] = tensor.bfloat16()

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[name]

    def linear(self, name: str, x: Float[Tensor, "*batch inputs"]) -> Float[Tensor, "*batch outputs"]:
        weight = self[f"{name}.weight"]
        bias = self[f"{name}.bias"]
        return _linear_route(weight, x.numel() * len(weight))(x, weight, bias)

    def conv(
        self, name: str, x: Float[Tensor, "batch inputs height width"], stride: int = 1, padding: int = 0
    ) -> Float[Tensor, "batch outputs rows columns"]:
        return F.conv2d(x, self[f"{name}.weight"], self.tensors.get(f"{name}.bias"), stride, padding)

    def norm(self, name: str, x: Float[Tensor, "*batch width"]) -> Float[Tensor, "*batch width"]:
        return F.layer_norm(x, x.shape[-1:], self[f"{name}.weight"], self[f"{name}.bias"], self.norm_epsilon)


def mlp(inputs: int, hidden: int, outputs: int, zero: bool = False) -> nn.Sequential:
    """With `zero`, it gives zeros until it is trained."""
    last = nn.Linear(hidden, outputs)
    for parameter in last.parameters() if zero else ():
        nn.init.zeros_(parameter)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), last)


class QueryAttention(nn.Module):
    """Attention from a few tokens to many. The queries and the answers are projected, so the many never are."""

    def __init__(self, width: int, source_width: int, heads: int = 4) -> None:
        super().__init__()
        self.query = nn.Linear(width, heads * source_width)
        self.out = nn.Linear(heads * source_width, width)

    def forward(
        self, x: Float[Tensor, "*batch tokens width"], source: Float[Tensor, "*batch sources source_width"]
    ) -> Float[Tensor, "*batch tokens width"]:
        queries = self.query(x).view(*x.shape[:-2], -1, source.shape[-1])
        answers = (queries @ source.mT * source.shape[-1] ** -0.5).softmax(-1) @ source
        return self.out(answers.view(*x.shape[:-1], -1))
