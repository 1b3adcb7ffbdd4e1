"""The shapes of array that recur only in the data, in training and in scoring. Lengths are in metres."""

import numpy as np
from jaxtyping import Bool, Float

Trajectory = Float[np.ndarray, "frames 3"]
Triangles = Float[np.ndarray, "faces 3 3"]
"""A vector at each corner of each face."""


Radiance = Float[np.ndarray, "height width 3"]

Pose = Float[np.ndarray, "55 3"]
"""Each joint's axis-angle rotation in its parent."""
BodyRotations = Float[np.ndarray, "frames 22 3 3"]
"""Each body joint's rotation in its parent."""
Contact = Bool[np.ndarray, "frames vertices"]
