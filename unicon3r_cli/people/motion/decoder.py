"""The network. It corrects a guess at a body, tick by tick, and says where the body touches the scene."""

from dataclasses import astuple
from typing import NamedTuple

import torch
from torch import Tensor, nn

from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.contacts.pathway import ContactPathway, Parts
from unicon3r_cli.core.layers import QueryAttention, mlp
from unicon3r_cli.people.motion.inputs import ANCHORS, PATCH, PATCHES, PERSON, Cues

WIDTH = 192
PRIOR = 64
SCENE = 48
MEMORIES = 5
VERTICES = 3000
CARRIED = MEMORIES * SCENE + WIDTH


class Decoded(NamedTuple):
    """In the cues' frame and unit."""

    turns: Tensor
    """(22, 3): how to turn the pelvis, then what to add to each joint's axis-angle."""
    shift: Tensor
    logits: Tensor


class Block(nn.Module):
    """The human and contact tokens read each other, the patches and the state."""

    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.exchange = nn.Linear(WIDTH, WIDTH)
        self.glance = QueryAttention(WIDTH, SCENE)  # stored weights know it by this name
        self.mlp = mlp(WIDTH, 2 * WIDTH, WIDTH)

    def forward(self, tokens: Tensor, scene: Tensor) -> Tensor:
        x = self.norms[0](tokens)
        tokens = tokens + self.exchange(x).flip(-2) + self.glance(x, scene)
        return tokens + self.mlp(self.norms[1](tokens))


class MotionDecoder(nn.Module):
    calibration: Tensor
    """A gain and an offset that make the logits, which the focal loss bends, those of probabilities."""
    parts: Tensor
    """Which of the pathway's `Parts` it was trained with."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.dropout = nn.Dropout(0.1)
        self.person = nn.Sequential(nn.Linear(PERSON, 384), nn.GELU(), self.dropout, nn.Linear(384, WIDTH + PRIOR))
        self.patch = nn.Linear(PATCH, SCENE)
        self.places = nn.Parameter(torch.randn(PATCHES + MEMORIES, SCENE) / 2)
        self.recall = nn.Linear(MEMORIES * SCENE, WIDTH)
        self.remember = nn.Linear(WIDTH, 2 * MEMORIES * SCENE)
        self.pathway = ContactPathway(WIDTH, SCENE, ANCHORS, PRIOR, VERTICES, parts)
        self.blocks = nn.ModuleList(Block() for _ in range(2))
        self.norm = nn.LayerNorm(WIDTH)
        self.body = mlp(WIDTH + PRIOR, 384, 3 * BODY_JOINTS + 5, zero=True)
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))
        self.register_buffer("parts", torch.tensor(astuple(parts), dtype=torch.float32))

    def forward(self, cues: Cues[Tensor], carried: Tensor | None = None) -> tuple[Decoded, Tensor]:
        """Cues are (ticks, people, ...). Also returns what to carry to the same people's next ticks."""
        humans, priors = self.person(cues.person)[:, :, None].split([WIDTH, PRIOR], -1)
        images = self.patch(cues.patches) + self.places[:PATCHES].to(humans.dtype)
        slots = self.places[PATCHES:].to(humans.dtype)
        decoded = []
        if carried is None:
            carried = humans.new_zeros(humans.shape[1], 1, CARRIED)
        for human, image, anchors, fresh in zip(humans, images, cues.anchors[:, :, None], cues.fresh.to(humans.dtype)):
            memory, previous = (carried * (1 - fresh[:, None, None])).split([MEMORIES * SCENE, WIDTH], -1)
            human = human + self.recall(memory)
            state = memory.reshape(-1, MEMORIES, SCENE) + slots
            tokens = torch.cat([human, self.pathway.prompt(human, image, state, anchors, previous)], 1)
            scene = torch.cat([image, state], 1)
            for block in self.blocks:
                tokens = block(tokens, scene)
            decoded.append(self.norm(tokens))
            human, contact = decoded[-1].split(1, 1)
            gate, news = self.remember(human).chunk(2, -1)
            carried = torch.cat([memory.lerp(news.tanh(), gate.sigmoid()), contact.to(memory.dtype)], -1)
        human, contact = self.dropout(torch.stack(decoded)).unbind(2)
        latent, logits = self.pathway.read(human, contact, priors[:, :, 0])
        turns, shift, along = (0.1 * self.body(latent).float()).split([3 * BODY_JOINTS, 3, 2], -1)
        shift = shift + (along[..., None] * cues.ways).sum(-2)
        return Decoded(turns.unflatten(-1, (-1, 3)), shift, logits), carried
