"""The paper's contact losses, with the constants of its Appendix B."""

import torch
from torch import Tensor
from torch.nn import functional as F

GAMMA = 2
ALPHA = 0.25
POSITIVE_WEIGHT = 10
PART_WEIGHT = 1.5


def focal_loss(logits: Tensor, labels: Tensor) -> Tensor:
    wrongness = torch.where(labels, -logits, logits)
    weights = torch.where(labels, POSITIVE_WEIGHT * ALPHA, 1 - ALPHA)
    return (weights * wrongness.sigmoid() ** GAMMA * F.softplus(wrongness)).mean()


def part_loss(logits: Tensor, labels: Tensor, vertex_part: Tensor) -> Tensor:
    """Cross-entropy between each part's surest vertex and whether any of its vertices touches."""
    order = vertex_part.argsort()
    sizes = vertex_part.bincount().tolist()
    surest, touches = (
        torch.stack([part.max(-1).values for part in x.index_select(-1, order).split(sizes, -1)], -1)
        for x in (logits, labels.byte())
    )
    return PART_WEIGHT * F.binary_cross_entropy_with_logits(surest, touches.to(surest.dtype))
