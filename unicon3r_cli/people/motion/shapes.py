"""One person's build and proportions, at average stature."""

import numpy as np

from unicon3r_cli.body.model import Body
from unicon3r_cli.core.evidence import Regression

SETTLING_SECONDS = 3.0
"""A shape is final after this much clear view."""
AVERAGE_SECONDS = 0.005
"""What the average shape counts for, so that a figure stays neutral while there is no evidence."""
CLEAR_ERROR = 0.03
"""The keypoints' mean expected error, in metres, at which a view counts half."""


class Shape:
    """The mean of what the person network says in the first clear views. Without it, the average body."""

    def __init__(self, body: Body) -> None:
        self.coefficients = np.zeros(body.vertex_directions.shape[-1])
        self.seconds = 0.0

    def add(self, seen: Regression, seconds: float) -> bool:
        """Returns whether the shape may have changed."""
        if self.seconds > SETTLING_SECONDS:
            return False
        weight = seconds / (1 + (seen.across_errors.mean() / CLEAR_ERROR) ** 2)
        self.seconds += weight
        share = weight / (self.seconds + AVERAGE_SECONDS)
        self.coefficients = self.coefficients + share * (np.r_[0, seen.shape] - self.coefficients)
        return True
