"""The motion decoder's losses."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

from unicon3r_cli.body.model import default_body
from unicon3r_cli.core.layers import mixed_precision
from unicon3r_cli.people.motion.decoder import Decoded, MotionDecoder
from unicon3r_cli.people.motion.inputs import POSE_AT, Cues
from unicon3r_cli.training.contact_loss import focal_loss, part_loss
from unicon3r_cli.training.loop import Tensors
from unicon3r_cli.training.skinning import kinematics

VERTEX_WEIGHT = 30
"""Nearly all vertices are far from touching, so without its weight their mean would be lost beside the parts'."""
WEIGHTS = {"posture": 1, "across": 1, "further": 0.3, "height": 0.5, "speed": 3, "turn": 0.1}
"""Of the joints' errors, which are in metres, or metres a tick for `speed`. `turn` is between rotation matrices."""


def _to_matrix(turns: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3 3"]:
    angles = turns.square().sum(-1)[..., None, None].add(1e-10).sqrt()
    cross = torch.linalg.cross(torch.eye(3).to(turns).expand(*turns.shape, 3), turns[..., None, :])
    outer = turns[..., None] * turns[..., None, :] / angles**2
    return angles.cos() * torch.eye(3).to(turns) + angles.sin() / angles * cross + (1 - angles.cos()) * outer


def _posed(
    person: Float[Tensor, "ticks runs features"], decoded: Decoded
) -> tuple[Float[Tensor, "ticks runs 22 3"], Float[Tensor, "ticks runs 22 3 3"]]:
    """The corrected joints' places, and their rotations in the cues' frame."""
    root, pose = person[..., POSE_AT].float().split([9, 63], -1)
    local = _to_matrix(decoded.turns + F.pad(pose, (3, 0)).unflatten(-1, (-1, 3)))
    local = torch.cat([local[..., :1, :, :] @ root.unflatten(-1, (1, 3, 3)), local[..., 1:, :, :]], -3)
    places, rotations = kinematics(torch.from_numpy(default_body().joint_template).to(root), local)
    return places + decoded.shift[..., None, :], rotations


def _length(vectors: Float[Tensor, "*batch width"]) -> Float[Tensor, "*batch"]:
    return vectors.square().sum(-1).add(1e-6).sqrt()


def losses(
    decoder: MotionDecoder, batch: Tensors, contact_weight: float
) -> tuple[Tensors, Float[Tensor, "ticks runs vertices"]]:
    """The training loss under `loss` with errors that a person can read, and the logits."""
    cues = Cues(*(batch[name].float() for name in Cues._fields))
    with mixed_precision(cues.person.device):
        decoded = decoder(cues)[0]
    joints, rotations = _posed(cues.person, decoded)
    residuals = joints - batch["joints"]
    ray = F.normalize(cues.ways[..., None, 0, :], dim=-1)
    further = (residuals * ray).sum(-1)
    terms = {
        "posture": _length(residuals - residuals.mean(-2, keepdim=True)).mean(),
        "across": _length(residuals - further[..., None] * ray).mean(),
        "further": further.abs().mean(),
        "height": residuals[..., 1].abs().mean(),
        "speed": (_length(residuals.diff(dim=0)).mean(-1) * (1 - cues.fresh[1:])).mean(),
        "turn": _length((rotations - batch["rotations"]).flatten(-2)).mean(),
    }
    # Neighbouring ticks teach much the same about contact, which is the costliest part of the loss.
    logits = decoded.logits[1::3].float()
    labels = batch["contact"][1::3]
    vertex_part = torch.from_numpy(default_body().vertex_part).to(logits.device, torch.long)
    terms["contact"] = VERTEX_WEIGHT * focal_loss(logits, labels) + part_loss(logits, labels, vertex_part)
    loss = sum((weight * terms[name] for name, weight in WEIGHTS.items()), contact_weight * terms["contact"])
    return {"loss": loss} | terms, decoded.logits
