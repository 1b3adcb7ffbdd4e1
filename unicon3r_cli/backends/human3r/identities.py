"""Who is who, by optimal transport between people's decoded tokens."""

import numpy as np
from scipy.spatial.distance import cdist

from unicon3r_cli.core.geometry import Array

NO_MATCH_COST, MIN_MATCH, ITERATIONS = 10.0, 0.2, 20
REMEMBERED = 256
"""Past this many, the people seen longest ago are forgotten, so that a long clip costs no more than a short one."""


class Identities:
    def __init__(self, width: int) -> None:
        self.tokens, self.ids, self.started = np.zeros((0, width)), np.zeros(0, int), 0

    def __call__(self, tokens: Array) -> Array:
        ids, kept = np.full(len(tokens), -1), np.ones(len(self.ids), bool)
        if len(ids) and len(kept):
            plan = _transport(cdist(self.tokens, tokens))
            for new, old in enumerate(plan.argmax(0)):
                if plan[old].argmax() == new and plan[old, new] > MIN_MATCH:
                    ids[new], kept[old] = self.ids[old], False
        count = np.count_nonzero(ids < 0)
        ids[ids < 0] = self.started + np.arange(count)
        self.started += int(count)
        self.tokens, self.ids = np.r_[tokens, self.tokens[kept]][:REMEMBERED], np.r_[ids, self.ids[kept]][:REMEMBERED]
        return ids


def _transport(costs: Array) -> Array:
    """Sinkhorn's iteration, with a last row and column for those who match nobody."""
    (m, n), scores = costs.shape, -np.pad(costs, (0, 1), constant_values=NO_MATCH_COST)
    rows, columns, v = np.log(np.r_[np.ones(m), n] / (m + n)), np.log(np.r_[np.ones(n), m] / (m + n)), np.zeros(n + 1)
    for _ in range(ITERATIONS):
        u = rows - np.logaddexp.reduce(scores + v, 1)
        v = columns - np.logaddexp.reduce(scores + u[:, None], 0)
    return (m + n) * np.exp(scores + u[:, None] + v)[:m, :n]
