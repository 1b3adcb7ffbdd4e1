"""Transformer blocks over frozen weights, with rotary positions where they have them."""

import torch
from jaxtyping import Float, Shaped
from torch import Tensor
from torch.nn import functional as F

from unicon3r_cli.core.layers import Tokens, Weights, attend

RotaryTable = Float[Tensor, "2 tokens 1 2 2 quarter_head"]


def rotary_table(positions: Shaped[Tensor, "tokens 2"], head_width: int, base: float) -> RotaryTable:
    """Cosines and signed sines, for the tokens' rows and columns."""
    quarter = head_width // 4
    angles = positions[:, None, :, None, None] * base ** (-torch.arange(quarter, device=positions.device) / quarter)
    return torch.stack([torch.cat([angles.cos()] * 2, -2), torch.cat([-angles.sin(), angles.sin()], -2)])


def turned(x: Tokens, table: RotaryTable | None) -> Tokens:
    """Queries or keys, each head turned by its token's position."""
    if table is None:
        return x
    pairs = x.unflatten(-1, (-1, *table.shape[-3:]))
    return torch.addcmul(pairs * table[0], pairs.flip(-2), table[1]).flatten(2).to(x.dtype)


def self_attention(w: Weights, at: str, x: Tokens, heads: int, table: RotaryTable | None = None) -> Tokens:
    q, k, v = w.linear(f"{at}.attn.qkv", w.norm(f"{at}.norm1", x)).chunk(3, -1)
    return w.linear(f"{at}.attn.proj", attend(turned(q, table), turned(k, table), v, heads))


def feed_forward(w: Weights, at: str, x: Float[Tensor, "*batch inputs"]) -> Float[Tensor, "*batch outputs"]:
    return w.linear(f"{at}.fc2", F.gelu(w.linear(f"{at}.fc1", x)))


def encoder_block(w: Weights, at: str, x: Tokens, heads: int, table: RotaryTable | None = None) -> Tokens:
    """The pre-norm block, with layer scales where the weights have them."""

    def add(change: Tokens, scale: str) -> Tokens:
        gamma = w.tensors.get(f"{at}.{scale}.gamma")
        return x + change if gamma is None else torch.addcmul(x, change, gamma)

    x = add(self_attention(w, at, x, heads, table), "ls1")
    return add(feed_forward(w, f"{at}.mlp", w.norm(f"{at}.norm2", x)), "ls2")


def decoder_block(
    w: Weights,
    at: str,
    x: Tokens,
    context: Float[Tensor, "batch sources width"],
    heads: int,
    table: RotaryTable,
    context_table: RotaryTable,
) -> tuple[Tokens, Float[Tensor, "batch tokens 1"]]:
    """The new tokens, and each one's mean cross-attention logit."""
    x = x + self_attention(w, at, x, heads, table)
    y = w.norm(f"{at}.norm_y", context)
    q = turned(w.linear(f"{at}.cross_attn.projq", w.norm(f"{at}.norm2", x)), table)
    k = turned(w.linear(f"{at}.cross_attn.projk", y), context_table)
    v = w.linear(f"{at}.cross_attn.projv", y)
    x = x + w.linear(f"{at}.cross_attn.proj", attend(q, k, v, heads))
    # The mean of the logits is the logit of the mean key, so attention can stay fused.
    logit = (q * k.mean(1, keepdim=True, dtype=torch.float32)).sum(-1, keepdim=True) / (heads * x.shape[-1]) ** 0.5
    return x + feed_forward(w, f"{at}.mlp", w.norm(f"{at}.norm3", x)), logit
