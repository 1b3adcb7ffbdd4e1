"""Who is who, by optimal transport between people's decoded tokens."""

import numpy as np
from jaxtyping import Float, Integer
from scipy.spatial.distance import cdist

NO_MATCH_COST = 10.0
"""The distance between tokens that costs as much as matching nobody."""
MIN_MATCH = 0.2
"""The share of a person that the transport plan must give to their match."""
ITERATIONS = 20
REMEMBERED = 256
"""Past this many, the people seen longest ago are forgotten, so that a long clip costs no more than a short one."""


class Identities:
    def __init__(self, width: int) -> None:
        self.tokens = np.zeros((0, width))
        self.ids = np.zeros(0, int)
        self.started = 0

    def __call__(self, tokens: Float[np.ndarray, "people channels"]) -> Integer[np.ndarray, " people"]:
        ids = np.full(len(tokens), -1)
        kept = np.ones(len(self.ids), bool)
        if len(ids) and len(kept):
            plan = _transport(cdist(self.tokens, tokens))
            for new, old in enumerate(plan.argmax(0)):
                if plan[old].argmax() == new and plan[old, new] > MIN_MATCH:
                    ids[new] = self.ids[old]
                    kept[old] = False
        count = np.count_nonzero(ids < 0)
        ids[ids < 0] = self.started + np.arange(count)
        self.started += int(count)
        self.tokens = np.r_[tokens, self.tokens[kept]][:REMEMBERED]
        self.ids = np.r_[ids, self.ids[kept]][:REMEMBERED]
        return ids


def _transport(costs: Float[np.ndarray, "known people"]) -> Float[np.ndarray, "known people"]:
    """Sinkhorn's iteration, with a last row and column for those who match nobody."""
    m, n = costs.shape
    scores = -np.pad(costs, (0, 1), constant_values=NO_MATCH_COST)
    rows = np.log(np.r_[np.ones(m), n] / (m + n))
    columns = np.log(np.r_[np.ones(n), m] / (m + n))
    v = np.zeros(n + 1)
    for _ in range(ITERATIONS):
        u = rows - np.logaddexp.reduce(scores + v, 1)
        v = columns - np.logaddexp.reduce(scores + u[:, None], 0)
    return (m + n) * np.exp(scores + u[:, None] + v)[:m, :n]
