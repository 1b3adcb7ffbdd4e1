"""Run the scene head on a picture."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from scipy.special import expit

from unicon3r_cli.core.dinov2 import Dinov2
from unicon3r_cli.core.evidence import SceneView
from unicon3r_cli.core.geometry import rotation_between, unit
from unicon3r_cli.core.graphs import captured
from unicon3r_cli.core.imaging import resize
from unicon3r_cli.core.shapes import Map, Rgb, Vector
from unicon3r_cli.core.trained import read_trained, shipped
from unicon3r_cli.scene.head import SceneHead, encode, patch_grid, patched
from unicon3r_cli.scene.planes import straighten
from unicon3r_cli.scene.vanishing import Calibration

WEIGHTS_NAME = "scene_head.safetensors"
USUAL_FOCAL = 0.75
"""Over the diagonal, for phones and webcams. On photographs the head's guess is no better, so the two are averaged."""


class Look(NamedTuple):
    """The head's `SceneMaps` for one picture."""

    log_depth: Map
    log_sigma: Map
    person_log_depth: Map
    normal: Float[np.ndarray, "rows columns 3"]
    logits: Float[np.ndarray, "rows columns 3"]
    up: Vector
    log_focal: Float[np.ndarray, ""]

    def calibration(self, focal: float | None) -> Calibration:
        """The head's guess, with the focal length over the diagonal if that is known."""
        return Calibration(unit(self.up.astype(float)), focal or math.sqrt(math.exp(self.log_focal) * USUAL_FOCAL))

    def merged(self, later: "Look", shares: Map, share: float) -> "Look":
        """With a later look from the same place, which has `shares` of each cell and `share` of up. People are its."""
        sky = self.logits[..., 0]
        offset = np.median((self.log_depth - later.log_depth)[sky <= max(0, sky.min())])
        return Look(
            self.log_depth + shares * (later.log_depth + offset - self.log_depth),
            self.log_sigma + shares * (later.log_sigma - self.log_sigma),
            later.person_log_depth + offset,
            self.normal + shares[..., None] * (later.normal - self.normal),
            self.logits + np.dstack([shares, shares, np.ones_like(shares)]) * (later.logits - self.logits),
            self.up + share * (later.up - self.up),
            self.log_focal,
        )

    def view(self, rgb: Rgb, camera: Calibration) -> SceneView:
        """The scene in metres, with its edges on those of the picture."""
        small = resize(rgb, self.log_depth.shape[1], self.log_depth.shape[0])
        normal = self.normal @ rotation_between(self.up, camera.up).T
        log_depth, edge = straighten(self.log_depth, normal, camera.up, small, camera.focal)
        sky, ground, person = np.ascontiguousarray(expit(self.logits).transpose(2, 0, 1))
        log_depth_sigma = np.exp(self.log_sigma)
        person_depth = np.exp(self.person_log_depth)
        return SceneView(
            np.exp(log_depth), edge, log_depth_sigma, sky, ground, person, person_depth, camera.up, camera.up_sigma
        )


class SceneModel:
    def __init__(self, dinov2_path: Path, device: torch.device, weights_dir: Path | None = None) -> None:
        self.dinov2 = Dinov2.from_hub(dinov2_path, device)
        self.device = device
        self.head = SceneHead.stored(read_trained(shipped(WEIGHTS_NAME, weights_dir))).eval().to(device)
        self.run = captured(lambda image, grid: self.head(encode(self.dinov2, image), grid))

    @torch.inference_mode()
    def __call__(self, rgb: Rgb) -> Look:
        maps = self.run(patched(rgb, self.device), patch_grid(rgb.shape[1], rgb.shape[0]))
        return Look(*(x[0].cpu().numpy() for x in maps))

    def both_ways(self, rgb: Rgb) -> Look:
        """The mean of a look at the picture and one at its mirror image: steadier, at twice the cost."""
        other = self(np.ascontiguousarray(rgb[:, ::-1]))
        flip = np.array([-1, 1, 1], np.float32)
        other = Look(*(x[:, ::-1] if x.ndim > 1 else x for x in other))
        other = other._replace(normal=other.normal * flip, up=other.up * flip)
        return Look(*((a + b) / 2 for a, b in zip(self(rgb), other)))
