"""The shapes of array that recur. A variable's name gives its frame, as in `points_cam` and `T_world_cam`."""

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

Vector = Float[np.ndarray, " 3"]
Vectors = Float[np.ndarray, "*batch 3"]
RotationMatrix = Float[np.ndarray, "3 3"]
Transform = Float[np.ndarray, "4 4"]
Transforms = Float[np.ndarray, "*batch 4 4"]
Intrinsics = Float[np.ndarray, "3 3"]

Points = Float[np.ndarray, "points 3"]
Pixels = Float[np.ndarray, "points 2"]
"""Across, then down, from the picture's corner."""
PerPoint = Float[np.ndarray, " points"]
Indices = Int[np.ndarray, " chosen"]

Map = Float[np.ndarray, "rows columns"]
"""A value for each cell of a grid that covers the picture."""
Mask = Bool[np.ndarray, "rows columns"]
Cells = tuple[Int[np.ndarray, " *batch"], Int[np.ndarray, " *batch"]]
"""Rows and columns, which index a map."""
Gray = UInt8[np.ndarray, "height width"]
Rgb = UInt8[np.ndarray, "height width 3"]
Rgba = UInt8[np.ndarray, "height width 4"]
