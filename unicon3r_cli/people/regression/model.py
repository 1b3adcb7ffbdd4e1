"""Run the trained person network on one person in a picture."""

from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, UInt8
from scipy.special import expit
from torch import Tensor

from unicon3r_cli.body.skeleton import BODY_JOINTS, PARENTS
from unicon3r_cli.core.dinov2 import Dinov2
from unicon3r_cli.core.evidence import Regression
from unicon3r_cli.core.graphs import captured
from unicon3r_cli.core.imaging import cut_out
from unicon3r_cli.core.layers import gains_from_bfloat16, mixed_precision, sent
from unicon3r_cli.core.trained import read_trained, shipped
from unicon3r_cli.people.regression.network import VIEW_SIDE, WEIGHTS_NAME, PersonNetwork, Prediction, View
from unicon3r_cli.people.regression.viewpoint import Viewpoint

NEAREST = 0.3
"""Metres from the camera to a pelvis."""


class PersonModel:
    """May be called from several threads at once."""

    def __init__(self, dinov2: Path, device: torch.device, weights_dir: Path | None = None) -> None:
        self.device = device
        self.network = PersonNetwork(Dinov2.from_hub(dinov2, device, bfloat16=False)).eval()
        self.network.load_state_dict(read_trained(shipped(WEIGHTS_NAME, weights_dir)))
        self.network.to(device)
        self.network.backbone.merge(torch.bfloat16 if gains_from_bfloat16(device) else torch.float32)
        self.run = captured(self._forward)

    def __call__(
        self,
        rgb: UInt8[np.ndarray, "height width 3"],
        viewpoint: Viewpoint,
        landmarks: Float[np.ndarray, "33 6"],
        up_cam: Float[np.ndarray, " 3"],
    ) -> tuple[Regression, Float[np.ndarray, "32 32"]]:
        """The body, and the logits of its mask over the view. `landmarks` are as in `View`."""
        image = cut_out(rgb, viewpoint.H_image_view(VIEW_SIDE), VIEW_SIDE)
        told = np.r_[landmarks.ravel().clip(-3, 3), up_cam @ viewpoint.R_cam_view, viewpoint.reach]
        with torch.inference_mode():
            outputs = self.run(sent(image[None], self.device), sent(told[None].astype(np.float32), self.device))
        predicted = Prediction(*(x[0].cpu().numpy().astype(float) for x in outputs))
        return regression_of(predicted, viewpoint), predicted.mask_logits

    def _forward(self, images: Tensor, told: Tensor) -> tuple[Tensor, ...]:
        view = View(images.permute(0, 3, 1, 2).float(), told[:, :-4].unflatten(1, (-1, 6)), told[:, -4:-1], told[:, -1])
        with mixed_precision(self.device):
            return tuple(self.network(view))


def regression_of(predicted: Prediction[np.ndarray], viewpoint: Viewpoint) -> Regression:
    place_errors, bone_errors = np.exp(predicted.log_errors).T
    pelvis_view = viewpoint.origin(predicted.points_cam, predicted.keypoints, place_errors)
    pelvis_view[2] = max(pelvis_view[2], NEAREST)
    R_view_joint = predicted.R_cam_joint
    return Regression(
        rotations=np.r_[
            viewpoint.R_cam_view @ R_view_joint[:1], R_view_joint[PARENTS[1:BODY_JOINTS]].mT @ R_view_joint[1:]
        ],
        shape=predicted.shape,
        points_cam=(predicted.points_cam + pelvis_view) @ viewpoint.R_cam_view.T,
        pixels=viewpoint.pixels(predicted.keypoints),
        across_errors=place_errors * viewpoint.reach * pelvis_view[2],
        bone_errors=bone_errors,
        part_contact=expit(predicted.contact_logits),
        presence=float(expit(predicted.presence_logit)),
    )
