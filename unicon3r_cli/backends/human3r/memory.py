"""The pose memory. It is read by one token and written by one, which leaves little of its attention to do."""

import torch
from torch import Tensor

from unicon3r_cli.core.layers import Weights
from unicon3r_cli.core.transformer import feed_forward, self_attention


def read(w: Weights, memory: Tensor, key: Tensor, heads: int) -> Tensor:
    """The pose query for a frame with this (1, 1, width) key."""
    x = torch.cat([key, w["pose_retriever.masked_token"]], -1)
    for index in range(2):
        at = f"pose_retriever.read_blocks.{index}"
        x, rows = x + self_attention(w, at, x, heads), w.norm(f"{at}.norm_y", memory)[0]
        query = w.linear(f"{at}.cross_attn.projq", w.norm(f"{at}.norm2", x)).view(heads, 1, -1)
        # The query and the answer are projected, so that the rows need not be. A key's bias changes no weight.
        to_keys, to_values = (w[f"{at}.cross_attn.proj{name}.weight"].unflatten(0, (heads, -1)) for name in "kv")
        answers = ((query @ to_keys)[:, 0] @ rows.T * query.shape[-1] ** -0.5).softmax(-1) @ rows
        values = (to_values @ answers[..., None]).reshape(x.shape) + w[f"{at}.cross_attn.projv.bias"]
        x = x + w.linear(f"{at}.cross_attn.proj", values)
        x = x + feed_forward(w, f"{at}.mlp", w.norm(f"{at}.norm3", x))
    return x[..., key.shape[-1] :]


def write(w: Weights, memory: Tensor, key: Tensor, pose: Tensor, heads: int) -> Tensor:
    for index in range(2):
        at = f"pose_retriever.write_blocks.{index}"
        value = w.linear(f"{at}.cross_attn.projv", w.norm(f"{at}.norm_y", torch.cat([key, pose], -1)))
        memory = memory + self_attention(w, at, memory, heads) + w.linear(f"{at}.cross_attn.proj", value)
        memory = memory + feed_forward(w, f"{at}.mlp", w.norm(f"{at}.norm3", memory))
    return memory
