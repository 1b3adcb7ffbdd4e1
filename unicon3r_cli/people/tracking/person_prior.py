"""The person network in the pose prior's place. BlazePose's landmarks are only a hint to it."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.keypoints import KEYPOINT, LANDMARK_KEYPOINTS
from unicon3r_cli.body.landmarks import both
from unicon3r_cli.core.evidence import Regression
from unicon3r_cli.core.geometry import pixel_index, rotation_between, unit
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.people.regression.model import PersonModel
from unicon3r_cli.people.regression.network import CROP_MARGIN, VIEW_SHARE
from unicon3r_cli.people.regression.viewpoint import Viewpoint
from unicon3r_cli.people.tracking.pose_prior import SIDE, Crop, Pose, PosePrior

FORWARD = np.array([0, 0, 1.0])
HALF_SEEN = 0.06
"""The expected error, in metres, at which a keypoint's visibility is a half."""
CROWN = 0.15
"""Metres from the head's joint to its top."""


class PersonPrior:
    """For one shot. `K` and `up_cam` are the camera's latest, and are set before each frame."""

    K: Float[np.ndarray, "3 3"]
    up_cam: Float[np.ndarray, " 3"]

    def __init__(self, landmarker: PosePrior, model: PersonModel) -> None:
        self.landmarker = landmarker
        self.model = model

    def __call__(self, rgb: Rgb, crop: Crop, others: Sequence[Pose] = (), own: Pose | None = None) -> Pose:
        hint = self.landmarker(rgb, crop, others, own)
        viewpoint = Viewpoint.facing(self.K, crop.centre, VIEW_SHARE * crop.top)
        # BlazePose's 3D points are along the picture's axes, as if the person were straight ahead.
        R_ahead_view = rotation_between(viewpoint.R_cam_view[:, 2], FORWARD) @ viewpoint.R_cam_view
        landmarks = np.c_[viewpoint.places(hint.pixels), hint.points @ R_ahead_view, hint.visibility]
        body, mask_logits = self.model(rgb, viewpoint, landmarks, self.up_cam)

        pixels = body.pixels[LANDMARK_KEYPOINTS]
        points = body.points_cam[LANDMARK_KEYPOINTS]
        hips = points[both("hip")].mean(0)
        visibility = pixel_index(pixels, rgb.shape)[1] / (1 + (body.across_errors[LANDMARK_KEYPOINTS] / HALF_SEEN) ** 4)
        return Pose(
            score=body.presence,
            pixels=pixels,
            points=(points - hips) @ rotation_between(FORWARD, hips),
            visibility=visibility,
            crop=Crop(crop.centre, VIEW_SHARE * crop.top),
            mask=(cv2.resize(mask_logits, (SIDE // 2, SIDE // 2)) > -1).view(np.uint8),
            next_crop=_framing(body, self.K),
            body=body,
        )


def _framing(body: Regression, K: Float[np.ndarray, "3 3"]) -> Crop:
    """As the network's training crops were framed."""
    hips, shoulders = body.pixels[LANDMARK_KEYPOINTS[both("hip", "shoulder")]].reshape(2, 2, 2).mean(1)
    distances = np.linalg.norm(body.pixels - hips, axis=1)
    distances[KEYPOINT["head"]] += CROWN * K[0, 0] / max(body.points_cam[0, 2], CROWN)
    return Crop(hips, CROP_MARGIN * distances.max() * unit(shoulders - hips))
