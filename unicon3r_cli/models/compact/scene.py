"""Run the scene head on a picture."""

import math
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

from unicon3r_cli.evidence import SceneView
from unicon3r_cli.geometry import Array, unit
from unicon3r_cli.models.compact.planes import straighten
from unicon3r_cli.models.compact.scene_head import SceneHead, encode, patch_grid
from unicon3r_cli.models.dinov2 import Dinov2
from unicon3r_cli.models.layers import read_tensors

WEIGHTS_NAME = "scene_head.safetensors"
USUAL_FOCAL = 0.75
"""Over the diagonal, for phones and webcams. On photographs the head's guess is no surer, so the two are averaged."""


class SceneModel:
    def __init__(self, dinov2_path: Path, device: torch.device, weights_dir: Path | None = None) -> None:
        self.dinov2, self.device = Dinov2(dinov2_path, device), device
        path = Path(str(files("unicon3r_weights"))) / WEIGHTS_NAME
        if weights_dir is not None and (weights_dir / WEIGHTS_NAME).is_file():
            path = weights_dir / WEIGHTS_NAME
        self.head = SceneHead().eval().to(device)
        self.head.load_state_dict(read_tensors(path, device))

    def __call__(self, rgb: Array, both_ways: bool = False) -> tuple[SceneView, float]:
        """The scene in metres, and the focal length over the picture's diagonal.

        `both_ways` averages with the picture's mirror image: steadier, at twice the cost.
        """
        maps = self._maps(rgb)
        if both_ways:
            other, flip = self._maps(np.ascontiguousarray(rgb[:, ::-1])), np.array([-1, 1, 1], np.float32)
            other = [x[:, ::-1] if x.ndim > 1 else x for x in other]
            maps = [(a + b * sign) / 2 for a, b, sign in zip(maps, other, (1, 1, flip, 1, flip, 1))]
        log_depth, person_log_depth, normal, logits, up, log_focal = maps
        focal = math.sqrt(math.exp(log_focal) * USUAL_FOCAL)
        log_depth, edge = straighten(log_depth, normal, focal)
        sky, ground, person = np.ascontiguousarray(expit(logits).transpose(2, 0, 1))
        return SceneView(
            np.exp(log_depth), edge, sky, ground, person, np.exp(person_log_depth), unit(up.astype(float))
        ), focal

    @torch.inference_mode()
    def _maps(self, rgb: Array) -> list[Array]:
        """The fields of `SceneMaps`."""
        maps = self.head(encode(self.dinov2, rgb, self.device), patch_grid(rgb.shape[1], rgb.shape[0]))
        return [x[0].cpu().numpy() for x in maps]
