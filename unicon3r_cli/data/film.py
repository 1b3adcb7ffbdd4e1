"""What a camera does to light."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from unicon3r_cli.core.geometry import pixel_grid
from unicon3r_cli.core.shapes import Rgb, Vector
from unicon3r_cli.data.shapes import Radiance

MOST_BLUR_TAPS = 7
"""Shifted copies of the picture that motion blur averages."""


@dataclass(frozen=True)
class Film:
    exposure: float
    balance: Vector
    gamma: float
    contrast: float
    vignette: float
    softness: float
    """Blur in pixels; sharpening when negative."""
    noise: float
    quality: int

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Film":
        u = rng.uniform
        balance = rng.lognormal(0, 0.06, 3).astype(np.float32)
        softness = u(-1, 1) * (u() < 0.6)
        return cls(u(0.28, 0.72), balance, u(0.42, 0.6), u(0, 1) ** 2, u(0, 0.4), softness, u(0, 4), int(u(65, 98)))

    def radiance(self, rgb: Rgb) -> Radiance:
        """Roughly what `develop` was given."""
        return (rgb / np.float32(255)) ** (1 / self.gamma) / (self.balance * self.exposure)

    def develop(
        self, radiance: Radiance, flow: Float[np.ndarray, "height width 2"] | None, rng: np.random.Generator
    ) -> Rgb:
        """`flow` is how far each pixel moves while the shutter is open."""
        height, width = radiance.shape[:2]
        grid = (pixel_grid(width, height) - 0.5).astype(np.float32)
        if flow is not None and (taps := min(int(abs(flow).mean() * 3), MOST_BLUR_TAPS)) > 1:
            shifts = (grid + flow * t for t in np.linspace(-0.5, 0.5, taps, dtype=np.float32))
            warped = [
                cv2.remap(radiance, at[..., 0], at[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
                for at in shifts
            ]
            radiance = np.mean(warped, 0)
        corner = (np.square(grid / np.array([width, height], "f4") - 0.5) @ np.full(2, 2, "f4"))[..., None]
        image = radiance * (1 - self.vignette * corner) * (self.balance * self.exposure)
        image = cv2.pow(image.clip(1e-6, 1), self.gamma)
        image += self.contrast * (image * image * (3 - 2 * image) - image)
        if self.softness:
            blurred = cv2.GaussianBlur(image, (0, 0), abs(self.softness) + 0.2)
            image = blurred if self.softness > 0 else 1.7 * image - 0.7 * blurred
        image = (255 * image + self.noise * rng.standard_normal(image.shape, np.float32)).clip(0, 255)
        jpeg = cv2.imencode(".jpg", image.astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, self.quality])[1]
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
