"""A camera turned to face a person. Its picture is free of the stretching at the edge of a wide lens."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from unicon3r_cli.core.geometry import project, rays, unit


@dataclass(frozen=True)
class Viewpoint:
    """Places in its square picture run from -1 to 1."""

    K: Float[np.ndarray, "3 3"]
    """Of the real camera."""
    R_cam_view: Float[np.ndarray, "3 3"]
    reach: float
    """The tangent of half its field of view."""

    @classmethod
    def facing(
        cls, K: Float[np.ndarray, "3 3"], centre: Float[np.ndarray, " 2"], top: Float[np.ndarray, " 2"]
    ) -> "Viewpoint":
        """`top` leads from the pixel at the view's centre to about the middle of its upper side."""
        forward = unit(rays(K, centre))
        # A short step, since a whole one may end far outside the picture.
        upwards = (unit(rays(K, centre + 1e-3 * top)) - forward) * 1e3
        down = unit((upwards @ forward) * forward - upwards)
        return cls(K, np.stack([np.cross(down, forward), down, forward], 1), float(np.linalg.norm(upwards)))

    def H_image_view(self, side: int) -> Float[np.ndarray, "3 3"]:
        step = 2 * self.reach / side
        return self.K @ self.R_cam_view @ [[step, 0, -self.reach], [0, step, -self.reach], [0, 0, 1]]

    def places(self, pixels: Float[np.ndarray, "count 2"]) -> Float[np.ndarray, "count 2"]:
        return project(np.eye(3), rays(self.K, pixels) @ self.R_cam_view) / self.reach

    def pixels(self, places: Float[np.ndarray, "count 2"]) -> Float[np.ndarray, "count 2"]:
        return project(self.K, rays(np.eye(3), places * self.reach) @ self.R_cam_view.T)

    def origin(
        self,
        points_view: Float[np.ndarray, "count 3"],
        places: Float[np.ndarray, "count 2"],
        errors: Float[np.ndarray, " count"],
    ) -> Float[np.ndarray, " 3"]:
        """The shift that puts points nearest to the rays through their places, whose `errors` are relative."""
        slopes = places * self.reach
        rows = np.dstack([np.broadcast_to(np.eye(2), (len(slopes), 2, 2)), -slopes]) / errors[:, None, None]
        return np.linalg.lstsq(rows.reshape(-1, 3), -(rows @ points_view[..., None]).ravel())[0]
