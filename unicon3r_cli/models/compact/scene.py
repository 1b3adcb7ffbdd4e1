"""Run the scene head on a picture."""

from importlib.resources import files
from pathlib import Path

import torch
from safetensors.torch import load

from unicon3r_cli.evidence import SceneView
from unicon3r_cli.geometry import Array
from unicon3r_cli.models.compact.scene_head import SceneHead, encode, patch_grid
from unicon3r_cli.models.dinov2 import Dinov2

WEIGHTS_NAME = "scene_head.safetensors"


class SceneModel:
    def __init__(self, dinov2_path: Path, device: torch.device, weights_dir: Path | None = None) -> None:
        self.dinov2, self.device = Dinov2(dinov2_path, device), device
        folder = weights_dir if weights_dir and (weights_dir / WEIGHTS_NAME).is_file() else files("unicon3r_weights")
        self.head = SceneHead().eval().to(device)
        self.head.load_state_dict(load((folder / WEIGHTS_NAME).read_bytes()))

    @torch.inference_mode()
    def __call__(self, rgb: Array) -> tuple[SceneView, float]:
        """The scene in metres, and the focal length over the picture's diagonal."""
        maps = self.head(encode(self.dinov2, rgb, self.device), patch_grid(rgb.shape[1], rgb.shape[0]))
        sky, ground, person = maps.logits[0].sigmoid().permute(2, 0, 1).contiguous().cpu().numpy()
        depth, person_depth = (x[0].exp().cpu().numpy() for x in (maps.log_depth, maps.person_log_depth))
        view = SceneView(depth, sky, ground, person, person_depth, maps.up[0].cpu().numpy().astype(float))
        return view, maps.log_focal.exp().item()
