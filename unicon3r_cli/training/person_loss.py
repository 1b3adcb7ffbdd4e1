"""The person network's losses."""

import torch
from torch import Tensor
from torch.nn import functional as F

from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.data.crops.studio import Example
from unicon3r_cli.people.regression.network import PersonNetwork, Prediction

WEIGHTS = {
    "rotations": 1.5,
    "local_rotations": 0.7,
    "points": 5.0,
    "bones": 10.0,
    "keypoints": 4.0,
    "peaks": 2.0,
    "heat": 0.12,
    "errors": 0.03,
    "shape": 0.06,
    "contact": 0.7,
    "mask": 0.5,
    "presence": 0.3,
}
HEAT_SIGMA = 0.06
"""In the view's unit, which is eight patches."""
OUTSIDE_WEIGHT = 0.15
"""Of a keypoint beyond the view."""


def losses(network: PersonNetwork, predicted: Prediction[Tensor], labels: Example[Tensor]) -> dict[str, Tensor]:
    """Each term, and their weighted sum under `loss`. `points` and `bones` are mean distances in metres."""
    parents = network.parents

    def of_people(values: Tensor) -> Tensor:
        return (values.flatten(1).mean(1) * labels.present).sum() / labels.present.sum().clamp(min=1)

    def local(R: Tensor) -> Tensor:
        return (R[:, parents[:BODY_JOINTS], :, :, None] * R[:, :, :, None]).sum(2)

    point_misses = predicted.points_cam - labels.points_cam
    bone_errors = _length(point_misses - point_misses[:, parents])
    keypoint_errors = _length(predicted.keypoints - labels.keypoints.clamp(-4, 4))
    inside = labels.keypoints.abs().amax(-1) < 1
    distances = (labels.keypoints[:, :, None] - network.centres).square().sum(-1)
    heat = (-distances / (2 * HEAT_SIGMA**2)).softmax(-1)
    errors = torch.stack([keypoint_errors, bone_errors], -1).detach() + 1e-3
    terms = {
        "rotations": of_people(_length((predicted.R_cam_joint - labels.R_cam_joint).flatten(2)) / 3),
        "local_rotations": of_people(
            _length((local(predicted.R_cam_joint) - local(labels.R_cam_joint)).flatten(2)) / 3
        ),
        "points": of_people(_length(point_misses - point_misses[:, 1:3].mean(1, keepdim=True))),
        "bones": of_people(bone_errors),
        "keypoints": of_people(keypoint_errors * torch.where(inside, 1, OUTSIDE_WEIGHT)),
        "peaks": of_people(_length(predicted.peaks - labels.keypoints) * inside),
        "heat": of_people(-(heat * predicted.heat_logits.log_softmax(-1)).sum(-1) * inside),
        "errors": of_people(errors / predicted.log_errors.exp() + predicted.log_errors),
        "shape": of_people(F.smooth_l1_loss(predicted.shape, labels.shape, reduction="none")),
        "contact": of_people(
            F.binary_cross_entropy_with_logits(predicted.contact_logits, labels.contact, reduction="none")
        ),
        "mask": F.binary_cross_entropy_with_logits(predicted.mask_logits, labels.mask),
        "presence": F.binary_cross_entropy_with_logits(predicted.presence_logit, labels.present),
    }
    return {"loss": torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum()} | terms


def _length(vectors: Tensor) -> Tensor:
    """With a gradient at zero."""
    return (vectors.square().sum(-1) + 1e-6).sqrt()
