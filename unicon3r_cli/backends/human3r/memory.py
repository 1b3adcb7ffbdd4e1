"""The pose memory. It is read by one token and written by one, which leaves little of its attention to do."""

import torch
from jaxtyping import Float
from torch import Tensor

from unicon3r_cli.backends.human3r.config import MEMORY_DEPTH
from unicon3r_cli.core.layers import Weights
from unicon3r_cli.core.transformer import feed_forward, self_attention

Token = Float[Tensor, "1 1 channels"]
Memory = Float[Tensor, "1 slots pairs"]
"""A slot is as wide as a key and a pose token together."""


def read(w: Weights, memory: Memory, key: Token, heads: int) -> Token:
    """The pose query for a frame with this key."""
    x = torch.cat([key, w["pose_retriever.masked_token"]], -1)
    for index in range(MEMORY_DEPTH):
        at = f"pose_retriever.read_blocks.{index}"
        x = x + self_attention(w, at, x, heads)
        rows = w.norm(f"{at}.norm_y", memory)[0]
        query = w.linear(f"{at}.cross_attn.projq", w.norm(f"{at}.norm2", x)).view(heads, 1, -1)
        # The query and the answer are projected, so that the rows need not be. A key's bias changes no weight.
        to_keys, to_values = (w[f"{at}.cross_attn.proj{name}.weight"].unflatten(0, (heads, -1)) for name in "kv")
        answers = ((query @ to_keys)[:, 0] @ rows.T * query.shape[-1] ** -0.5).softmax(-1) @ rows
        values = (to_values @ answers[..., None]).reshape(x.shape) + w[f"{at}.cross_attn.projv.bias"]
        x = x + w.linear(f"{at}.cross_attn.proj", values)
        x = x + feed_forward(w, f"{at}.mlp", w.norm(f"{at}.norm3", x))
    return x[..., key.shape[-1] :]


def write(w: Weights, memory: Memory, key: Token, pose: Token, heads: int) -> Memory:
    for index in range(MEMORY_DEPTH):
        at = f"pose_retriever.write_blocks.{index}"
        value = w.linear(f"{at}.cross_attn.projv", w.norm(f"{at}.norm_y", torch.cat([key, pose], -1)))
        memory = memory + self_attention(w, at, memory, heads) + w.linear(f"{at}.cross_attn.proj", value)
        memory = memory + feed_forward(w, f"{at}.mlp", w.norm(f"{at}.norm3", memory))
    return memory
