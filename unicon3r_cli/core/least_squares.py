"""Least squares with a fixed, small amount of work, for problems that come with each frame or keyframe.

A problem that should run to convergence goes to `scipy.optimize`.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

Terms = Sequence[Float[np.ndarray, " *terms"]]
"""A value for each term of a cost, in groups that may differ in shape."""


def solve_with_prior(
    J: Float[np.ndarray, "residuals unknowns"],
    residuals: Float[np.ndarray, " residuals *problems"],
    precision: Float[np.ndarray, " unknowns"],
    weights: Float[np.ndarray, " residuals"] | None = None,
    offset: Float[np.ndarray, " unknowns *problems"] | None = None,
) -> Float[np.ndarray, " unknowns *problems"]:
    """The x that minimises sum(weights * (J x - residuals)^2) + sum(precision * (x + offset)^2).

    As a Gauss-Newton step, `offset` is how far earlier steps have gone from the prior's mean.
    """
    weighted = J.T if weights is None else J.T * weights
    right_side = weighted @ residuals
    if offset is not None:
        right_side -= (precision * offset.T).T
    return np.linalg.solve(weighted @ J + np.diag(precision), right_side)


def cauchy_inflation(residuals: Float[np.ndarray, " *terms"], scale: float) -> Float[np.ndarray, " *terms"]:
    """What to multiply each variance by, for Cauchy's robust loss. Its square gives Geman and McClure's."""
    return 1 + (residuals / scale) ** 2


def reweighted[Solution](
    solve: Callable[[Terms], Solution],
    residuals_of: Callable[[Solution], Terms],
    weights: Terms,
    residuals: Terms,
    scale: float,
    rounds: int,
) -> tuple[Solution, Terms]:
    """Iteratively reweighted least squares with the Geman-McClure loss: the solution, and its residuals.

    `solve` is given each term's weight. The first round takes `residuals` to be those of the start.
    """
    for _ in range(rounds):
        solution = solve([w / cauchy_inflation(r, scale) ** 2 for w, r in zip(weights, residuals)])
        residuals = residuals_of(solution)
    return solution, residuals
