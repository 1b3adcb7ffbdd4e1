"""True bodies as a large backbone gives them: well posed, but floating, sinking and shaking."""

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d

from unicon3r_cli.body.model import STATURE, default_body
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT
from unicon3r_cli.core.evidence import Estimate
from unicon3r_cli.core.geometry import invert, to_matrix
from unicon3r_cli.data.cameras import Shot
from unicon3r_cli.data.motions.take import Take, Y


def estimates(take: Take, shot: Shot, metres: float, rng: np.random.Generator) -> list[Estimate]:
    """`metres` is about how far the body is from where it should be, in height."""
    motion = take.motion
    count = len(take.time)
    T_cam_world = invert(shot.T_world_cam)
    u = rng.uniform

    def noise(seconds: float, *shape: int) -> Float[np.ndarray, "frames ..."]:
        """A lasting error, a drifting one and a shake, of about unit size together."""
        drift = gaussian_filter1d(rng.normal(size=(count, *shape)), seconds * take.fps, axis=0)
        shake = rng.normal(0, u(0.02, 0.12), drift.shape)
        return 0.8 * rng.normal(size=shape) + drift * (seconds * take.fps) ** 0.5 + shake

    rotations = to_matrix(motion.pose)
    rotations[:, :BODY_JOINTS] = rotations[:, :BODY_JOINTS] @ to_matrix(u(0.02, 0.08) * noise(0.3, BODY_JOINTS, 3))
    rotations[:, 0] = T_cam_world[:, :3, :3] @ rotations[:, 0]
    cameras = shot.T_world_cam[:, :3, 3]
    heads = (motion.joints[:, JOINT["head"]] - cameras) * np.exp(metres * u(0.1, 0.6) * noise(1, 1))
    heads += metres * (u(0, 1) * (0.7 + noise(1, 1)) * Y + 0.2 * noise(1, 3))
    size = default_body().stature(motion.shape) / STATURE * rng.lognormal(0, 0.03)
    return [
        Estimate(0, R, head @ T_world_cam[:3, :3], size, np.zeros(20))
        for R, head, T_world_cam in zip(rotations, heads, shot.T_world_cam)
    ]
