"""The body's kinematics and skinning again, in torch, for the losses to differentiate."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from unicon3r_cli.body.model import Body
from unicon3r_cli.body.skeleton import PARENTS


def kinematics(
    rest: Float[Tensor, "*#batch all_joints 3"], local: Float[Tensor, "*batch joints 3 3"]
) -> tuple[Float[Tensor, "*batch joints 3"], Float[Tensor, "*batch joints 3 3"]]:
    """The first joints' places from the pelvis, and their global rotations."""
    turns = local.unbind(-3)
    rotations = [turns[0]]
    places = [torch.zeros_like(turns[0][..., 0])]
    for joint, parent in list(enumerate(PARENTS))[1 : len(turns)]:
        bone = rest[..., joint, None, :] - rest[..., parent, None, :]
        places.append(places[parent] + (rotations[parent] * bone).sum(-1))
        rotations.append((rotations[parent][..., None] * turns[joint][..., None, :, :]).sum(-2))
    return torch.stack(places, -2), torch.stack(rotations, -3)


class Skinning:
    def __init__(self, body: Body, every: int, device: torch.device) -> None:
        """Of one vertex in `every`."""
        correctives = np.zeros((body.template.size, 486)) if body.pose_directions is None else body.pose_directions
        vertices = body.template, body.vertex_directions, correctives.reshape(-1, 3, 486), body.weights.toarray()
        self.joints, self.joint_directions, self.template, self.directions, self.correctives, self.weights = (
            torch.tensor(x, dtype=torch.float32, device=device)
            for x in (body.joint_template, body.joint_directions, *(x[::every] for x in vertices))
        )

    def __call__(
        self, local: Float[Tensor, "people 55 3 3"], shape: Float[Tensor, "people betas"]
    ) -> Float[Tensor, "people points 3"]:
        """The 55 joints and then the vertices, from the pelvis."""
        rest = self.joints + torch.einsum("jcb,nb->njc", self.joint_directions, shape)
        vertices = self.template + torch.einsum("vcb,nb->nvc", self.directions, shape)
        bends = (local[:, 1:] - torch.eye(3).to(local)).flatten(1)
        vertices = vertices + torch.einsum("vcb,nb->nvc", self.correctives, bends)
        joints, rotations = kinematics(rest, local)
        offsets = self.weights @ (joints - (rotations @ rest[..., None])[..., 0])
        blended = torch.einsum("vj,njcd->nvcd", self.weights, rotations)
        return torch.cat([joints, (blended @ vertices[..., None])[..., 0] + offsets], 1)
