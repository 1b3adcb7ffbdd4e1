"""The paper's contact losses, with the constants of its Appendix B."""

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn import functional as F

GAMMA = 2
ALPHA = 0.25
POSITIVE_WEIGHT = 10
PART_WEIGHT = 1.5


def focal_loss(logits: Float[Tensor, "*batch vertices"], labels: Bool[Tensor, "*batch vertices"]) -> Float[Tensor, ""]:
    error_logits = torch.where(labels, -logits, logits)
    weights = torch.where(labels, POSITIVE_WEIGHT * ALPHA, 1 - ALPHA)
    return (weights * error_logits.sigmoid() ** GAMMA * F.softplus(error_logits)).mean()


def part_loss(
    logits: Float[Tensor, "*batch vertices"],
    labels: Bool[Tensor, "*batch vertices"],
    vertex_part: Int[Tensor, " vertices"],
) -> Float[Tensor, ""]:
    """Cross-entropy between each part's highest logit and whether any of its vertices touches."""
    order = vertex_part.argsort()
    sizes = vertex_part.bincount().tolist()
    highest, touches = (
        torch.stack([part.max(-1).values for part in x.index_select(-1, order).split(sizes, -1)], -1)
        for x in (logits, labels.byte())
    )
    return PART_WEIGHT * F.binary_cross_entropy_with_logits(highest, touches.to(highest.dtype))
