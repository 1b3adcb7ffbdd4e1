"""The contact pathway inside Human3R's frozen decoders, with the heads that are tuned beside it."""

from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

import torch
from jaxtyping import Float, Integer
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from unicon3r_cli.backends.human3r.checkpoint import check_shapes
from unicon3r_cli.backends.human3r.config import HEAD
from unicon3r_cli.backends.human3r.network import Network, Prompts
from unicon3r_cli.body.model import default_body
from unicon3r_cli.contacts.pathway import ContactPathway, Parts
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.trained import FORMAT_VERSION, read_trained

TUNED = tuple(f"{HEAD}{name}" for name in ("deccam", "decpose", "decshape", "decexpression", "mlp_msk"))
WINDOW = 24
"""Half the side, in pixels, of the square that the pointmap is pooled over."""
SAME_HEAD = 0.15
"""How far a head may move between two frames, over the picture's longer side."""


class Past(NamedTuple):
    """What the pathway keeps of the frame before."""

    points_state: Float[Tensor, "height width 3"]
    pixels: Float[Tensor, "people 2"]
    contact: Float[Tensor, "people channels"]


class Adapter(nn.Module):
    backbone: Integer[Tensor, "2"]
    """The human encoder's width and picture size, which tell the released models apart."""
    parts: Integer[Tensor, "4"]
    nearest: Integer[Tensor, " body_vertices"]
    """The contact head's vertex for each vertex of the default body."""

    def __init__(
        self, network: Network, vertices: int, nearest: Integer[Tensor, " body_vertices"], parts: Parts
    ) -> None:
        """From here on, the network uses this module's heads."""
        super().__init__()
        config = network.config
        tensors = network.w.tensors
        self.pathway = ContactPathway(
            config.dec_embed_dim, config.dec_embed_dim, 3, config.prior_width, vertices, parts
        )
        self.heads = nn.ParameterDict()
        for name in [name for name in tensors if name.startswith(TUNED)]:
            tensors[name] = nn.Parameter(tensors[name].float().clone())
            self.heads[name.replace(".", "/")] = tensors[name]
        self.register_buffer("backbone", torch.tensor([config.prior_width, config.mhmr_img_res]))
        self.register_buffer("parts", torch.tensor(astuple(parts)))
        self.register_buffer("nearest", nearest)
        self.register_buffer("format_version", torch.tensor(FORMAT_VERSION))
        self.to(network.device)

    @classmethod
    def stored(cls, network: Network, path: Path) -> "Adapter":
        tensors = {"format_version": torch.tensor(FORMAT_VERSION)} | read_trained(path)
        if not {"backbone", "parts", "nearest", "pathway.contact.2.bias"} <= set(tensors):
            raise Unicon3rError(f"{path} was not written by `unicon3r train contact`")
        check_shapes(path, tensors, {"backbone": (2,), "parts": (4,), "nearest": (len(default_body().template),)})
        vertices = len(tensors["pathway.contact.2.bias"])
        parts = Parts(*tensors["parts"].tolist())
        adapter = cls(network, vertices, tensors["nearest"], parts)
        if adapter.backbone.tolist() != tensors["backbone"].tolist():
            width, side = tensors["backbone"].tolist()
            size = {384: "s", 768: "b"}.get(width, "l")
            raise Unicon3rError(f"{path} was trained on another model: give --model human3r-{side}{size}")
        check_shapes(path, tensors, {name: tuple(x.shape) for name, x in adapter.state_dict().items()})
        adapter.load_state_dict(tensors, strict=False)
        return adapter.eval()

    def prompt(
        self,
        people: Prompts,
        image: Float[Tensor, "1 patches channels"],
        state: Float[Tensor, "1 state_tokens channels"],
        past: Past | None,
    ) -> Float[Tensor, "people channels"]:
        pooled = people.tokens.new_zeros(len(people.tokens), 3)
        previous = torch.zeros_like(people.tokens)
        if past is not None:
            for row, (x, y) in enumerate(people.pixels.round().long().tolist()):
                window = past.points_state[max(y - WINDOW, 0) : y + WINDOW, max(x - WINDOW, 0) : x + WINDOW]
                pooled[row] = window.mean((0, 1))
            # Track ids come from the decoded tokens, so before decoding a person is known by where their head was.
            moved = (people.pixels[:, None] - past.pixels).norm(dim=-1).cpu() / max(past.points_state.shape[:2])
            for now, then in zip(*linear_sum_assignment(moved.clamp(max=SAME_HEAD))):
                if moved[now, then] < SAME_HEAD:
                    previous[now] = past.contact[then]
        return self.pathway.prompt(people.tokens, image[0], state[0], pooled, previous).float()
