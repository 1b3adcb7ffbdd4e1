"""Equations 1, 2 and 4 to 6 of the paper. Equation 3, the joint decoding, is the host's own.

A host calls `prompt`, decodes the prompt beside its human token, and calls `read` on what comes out.
Momentum is whatever the host kept for the same track, so it never passes between people.
"""

from collections.abc import Collection
from dataclasses import dataclass, fields

import torch
from jaxtyping import Float
from torch import Tensor, nn

from unicon3r_cli.core.layers import QueryAttention, mlp

FIRST_LOGIT = -2.0
"""Of every vertex, before training: most of a body never touches anything."""
PersonTokens = Float[Tensor, "*batch people width"]
SceneTokens = Float[Tensor, "*batch tokens scene_width"]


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
        self.parts = parts
        wide = width + prior_width
        self.current = QueryAttention(width, scene_width)
        self.memory = QueryAttention(width, scene_width)
        self.gate = mlp(3 * width, width // 2, width)
        self.fusion = mlp(4 * width, width, width)
        self.geometry = mlp(geometry_width, width, width)
        self.momentum = mlp(width, width // 2, width)
        self.contact = mlp(wide, wide, vertices)
        self.residual = mlp(wide, wide, wide, zero=True)
        nn.init.constant_(self.contact.get_parameter("2.bias"), FIRST_LOGIT)

    def prompt(
        self,
        human: PersonTokens,
        image: SceneTokens,
        state: SceneTokens,
        pooled: Float[Tensor, "*batch people geometry_width"],
        previous: PersonTokens,
    ) -> PersonTokens:
        """`pooled` is the pointmap around the person's anchors, and `previous` their last decoded contact token."""
        scene = geometry = momentum = torch.zeros_like(human)
        if self.parts.context:
            current = self.current(human, image)
            remembered = self.memory(human, state)
            gate = self.gate(torch.cat([human, current, remembered], -1)).sigmoid()
            scene = remembered + gate * (current - remembered)
        if self.parts.geometry:
            geometry = self.geometry(pooled)
        if self.parts.momentum:
            momentum = self.momentum(previous)
        return self.fusion(torch.cat([human, scene, geometry, momentum], -1))

    def read(
        self, human: PersonTokens, contact: PersonTokens, prior: Float[Tensor, "*batch people prior_width"]
    ) -> tuple[Float[Tensor, "*batch people width+prior_width"], Float[Tensor, "*batch people vertices"]]:
        """From the decoded tokens: the latent to regress the body from, and a contact logit for each vertex."""
        human = torch.cat([human, prior], -1)
        contact = torch.cat([contact, prior], -1)
        return human + self.residual(contact) if self.parts.refinement else human, self.contact(contact)
