"""Equations 1, 2 and 4 to 6 of the paper. Equation 3, the joint decoding, is the host's own.

A host calls `prompt`, decodes the prompt beside its human token, and calls `read` on what comes out. Tokens are
(..., people, width). Momentum is whatever the host kept for the same track, so it never passes between people.
"""

from collections.abc import Collection
from dataclasses import dataclass, fields

import torch
from torch import Tensor, nn

from unicon3r_cli.core.layers import QueryAttention, mlp


@dataclass(frozen=True)
class Parts:
    """What is switched on, as in the paper's Table 4."""

    context: bool = True
    geometry: bool = True
    momentum: bool = True
    refinement: bool = True

    @classmethod
    def without(cls, names: Collection[str]) -> "Parts":
        return cls(*(field.name not in names for field in fields(cls)))


class ContactPathway(nn.Module):
    def __init__(
        self, width: int, scene_width: int, geometry_width: int, prior_width: int, vertices: int, parts: Parts
    ) -> None:
        super().__init__()
        self.parts, wide = parts, width + prior_width
        self.current, self.memory = QueryAttention(width, scene_width), QueryAttention(width, scene_width)
        self.gate, self.fusion = mlp(3 * width, width // 2, width), mlp(4 * width, width, width)
        self.geometry, self.momentum = mlp(geometry_width, width, width), mlp(width, width // 2, width)
        self.contact, self.residual = mlp(wide, wide, vertices), mlp(wide, wide, wide, zero=True)
        nn.init.constant_(self.contact.get_parameter("2.bias"), -2.0)  # most of a body never touches anything

    def prompt(self, human: Tensor, image: Tensor, state: Tensor, pooled: Tensor, previous: Tensor) -> Tensor:
        """`pooled` is the pointmap around the person's anchors, and `previous` their last decoded contact token."""
        scene = geometry = momentum = torch.zeros_like(human)
        if self.parts.context:
            current, remembered = self.current(human, image), self.memory(human, state)
            gate = self.gate(torch.cat([human, current, remembered], -1)).sigmoid()
            scene = remembered + gate * (current - remembered)
        if self.parts.geometry:
            geometry = self.geometry(pooled)
        if self.parts.momentum:
            momentum = self.momentum(previous)
        return self.fusion(torch.cat([human, scene, geometry, momentum], -1))

    def read(self, human: Tensor, contact: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        """From the decoded tokens: the latent to regress the body from, and a contact logit for each vertex."""
        human, contact = torch.cat([human, prior], -1), torch.cat([contact, prior], -1)
        return human + self.residual(contact) if self.parts.refinement else human, self.contact(contact)
