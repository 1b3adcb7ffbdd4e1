"""The shapes of array that recur in the data, in training and in scoring. Lengths are in metres."""

import numpy as np
from jaxtyping import Bool, Float, UInt8

Vector = Float[np.ndarray, "3"]
Points = Float[np.ndarray, "points 3"]
Trajectory = Float[np.ndarray, "frames 3"]
Triangles = Float[np.ndarray, "faces 3 3"]
"""A vector at each corner of each face."""

Intrinsics = Float[np.ndarray, "3 3"]
Transform = Float[np.ndarray, "4 4"]
Transforms = Float[np.ndarray, "frames 4 4"]

Picture = UInt8[np.ndarray, "height width 3"]
"""RGB."""
Radiance = Float[np.ndarray, "height width 3"]
DepthMap = Float[np.ndarray, "height width"]
Mask = Bool[np.ndarray, "height width"]

Shape = Float[np.ndarray, " betas"]
Pose = Float[np.ndarray, "55 3"]
"""Each joint's axis-angle rotation in its parent."""
BodyRotations = Float[np.ndarray, "frames 22 3 3"]
"""Each body joint's rotation in its parent."""
Contact = Bool[np.ndarray, "frames vertices"]
