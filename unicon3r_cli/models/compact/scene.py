"""Run the scene head on a picture."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import torch

from unicon3r_cli.evidence import SceneView
from unicon3r_cli.geometry import Array
from unicon3r_cli.models.compact.planes import straighten
from unicon3r_cli.models.compact.scene_head import SceneHead, encode, patch_grid
from unicon3r_cli.models.dinov2 import Dinov2
from unicon3r_cli.models.layers import read_tensors

WEIGHTS_NAME = "scene_head.safetensors"


class SceneModel:
    def __init__(self, dinov2_path: Path, device: torch.device, weights_dir: Path | None = None) -> None:
        self.dinov2, self.device = Dinov2(dinov2_path, device), device
        path = Path(str(files("unicon3r_weights"))) / WEIGHTS_NAME
        if weights_dir is not None and (weights_dir / WEIGHTS_NAME).is_file():
            path = weights_dir / WEIGHTS_NAME
        self.head = SceneHead().eval().to(device)
        self.head.load_state_dict(read_tensors(path, device))

    @torch.inference_mode()
    def __call__(self, rgb: Array) -> tuple[SceneView, float]:
        """The scene in metres, and the focal length over the picture's diagonal."""
        maps = self.head(encode(self.dinov2, rgb, self.device), patch_grid(rgb.shape[1], rgb.shape[0]))
        sky, ground, person = maps.logits[0].sigmoid().permute(2, 0, 1).contiguous().cpu().numpy()
        log_depth, person_log_depth, normal, up = (
            x[0].cpu().numpy() for x in (maps.log_depth, maps.person_log_depth, maps.normal, maps.up)
        )
        focal = maps.log_focal.exp().item()
        log_depth, edge = straighten(log_depth, normal, focal)
        return SceneView(
            np.exp(log_depth), edge, sky, ground, person, np.exp(person_log_depth), up.astype(float)
        ), focal
