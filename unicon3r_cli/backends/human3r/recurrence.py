"""One pass through a clip: the state, the pose memory and the pathway's past, in use and in training alike."""

from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float
from torch import Tensor

from unicon3r_cli.backends.human3r import heads
from unicon3r_cli.backends.human3r.adapter import Adapter, Past
from unicon3r_cli.backends.human3r.network import Encoded, Network, Prompts

NOBODY_LOGIT = -10.0
"""The mask of a model that has no head for it."""


@dataclass
class Step:
    """One frame. What is not asked for is not worked out."""

    network: Network
    encoded: Encoded
    maps: list[heads.TokenMap]
    T_state_cam: Float[Tensor, "4 4"]
    tokens: Float[Tensor, "people channels"]
    latent: Float[Tensor, "people latent_channels"]
    contact_logits: Float[Tensor, "people vertices"] | None = None

    @cached_property
    def pointmap(self) -> tuple[Tensor, ...]:
        """Points in the camera's frame, and their confidence."""
        with self.network.precision():
            return self.network.points(self.encoded.scene, *self.maps)

    @cached_property
    def bodies(self) -> heads.Bodies:
        with self.network.precision():
            return heads.bodies(self.network.w, self.latent)

    @cached_property
    def mask_logits(self) -> Float[Tensor, "height width"]:
        width, height = self.encoded.size
        if not self.network.config.msk_head:
            return self.tokens.new_full((height, width), NOBODY_LOGIT)
        with self.network.precision():
            return heads.mask_logits(self.network.w, self.encoded.human, height, width)


class Recurrence:
    def __init__(self, network: Network, adapter: Adapter | None, ttt3r: bool) -> None:
        """With `ttt3r`, each state token takes in only as much as it attends to the frame."""
        self.network = network
        self.adapter = adapter
        self.ttt3r = ttt3r
        self.fresh = True
        with network.precision():
            self.state, self.pose_memory = network.initial()
        self.past: Past | None = None

    def __call__(self, encoded: Encoded, people: Prompts) -> Step:
        network = self.network
        adapter = self.adapter
        prompts = people.tokens
        patches = people.patches
        with network.precision():
            if adapter is not None and len(prompts):
                contact = adapter.prompt(people, network.embedded(encoded.scene), self.state, self.past)
                prompts = torch.cat([prompts, contact])
                patches = torch.cat([patches, patches])
            self.state, self.pose_memory, T_state_cam, tokens, *maps = network.decode(
                encoded.scene, prompts, patches, self.state, self.pose_memory, self.fresh, self.ttt3r
            )
            self.fresh = False
            human = tokens[: len(people.tokens)]
            contact = tokens[len(people.tokens) :]
            if adapter is None:
                return Step(network, encoded, maps, T_state_cam, human, torch.cat([human, people.prior], 1))
            latent, logits = adapter.pathway.read(human, contact, people.prior)
        step = Step(network, encoded, maps, T_state_cam, human, latent, logits.float())
        points_state = step.pointmap[0] @ T_state_cam[:3, :3].T + T_state_cam[:3, 3]
        self.past = Past(points_state.detach(), people.pixels, contact)
        return step
