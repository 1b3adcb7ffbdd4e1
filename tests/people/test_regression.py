"""The geometry around the person network, with the network's answers replaced by the truth."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from unicon3r_cli.body.keypoints import KEYPOINT, KEYPOINT_PARENTS, LANDMARK_KEYPOINTS, TIP_OFFSETS
from unicon3r_cli.body.model import default_body, forward_kinematics
from unicon3r_cli.body.postures import default_postures
from unicon3r_cli.core.geometry import pinhole, pixel_grid, project, to_matrix
from unicon3r_cli.core.imaging import cut_out
from unicon3r_cli.people.motion.fit import Fitter
from unicon3r_cli.people.motion.samples import Sampler
from unicon3r_cli.people.regression.model import regression_of
from unicon3r_cli.people.regression.viewpoint import Viewpoint
from unicon3r_cli.people.tracking.person_prior import PersonPrior
from unicon3r_cli.people.tracking.pose_prior import Crop

K = pinhole(600, 1280, 720)
UP = np.array([0, -1.0, 0])


class Person:
    """Anywhere in a wide lens's picture, turned any way."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.shape = rng.normal(size=9)
        self.rotations = to_matrix(np.r_[rng.normal(0, 2, 3), default_postures().sample(rng)].reshape(22, 3))
        self.R_cam_joint, joints = forward_kinematics(default_body().rest_joints(np.r_[0, self.shape]), self.rotations)
        parents = KEYPOINT_PARENTS[22:]
        points = np.r_[joints, joints[parents] + (self.R_cam_joint[parents] @ TIP_OFFSETS[..., None])[..., 0]]
        self.points_cam = points - points[0] + rng.uniform([-2, -0.5, 3.5], [2, 0.5, 6])
        self.pixels = project(K, self.points_cam)
        self.crop = Crop(self.pixels[0] + rng.normal(0, 10, 2), rng.uniform(100, 200, 2) * rng.choice([-1, 1], 2))

    def model(self, rgb, viewpoint, landmarks, up_cam):
        predicted = SimpleNamespace(
            R_cam_joint=viewpoint.R_cam_view.T @ self.R_cam_joint,
            shape=self.shape,
            points_cam=(self.points_cam - self.points_cam[0]) @ viewpoint.R_cam_view,
            keypoints=viewpoint.places(self.pixels),
            log_errors=np.full((len(self.pixels), 2), np.log(0.01)),
            contact_logits=np.zeros(17),
            presence_logit=9.0,
        )
        return regression_of(predicted, viewpoint), np.ones((32, 32))

    def pose(self):
        hint = SimpleNamespace(pixels=self.pixels[LANDMARK_KEYPOINTS], points=np.zeros((33, 3)), visibility=np.ones(33))
        prior = PersonPrior(lambda *_: hint, self.model)
        prior.K = K
        prior.up_cam = UP
        return prior(np.zeros((720, 1280, 3), np.uint8), self.crop)


@pytest.mark.parametrize("seed", range(8))
def test_a_view_shows_each_pixel_at_its_place(seed):
    person = Person(seed)
    viewpoint = Viewpoint.facing(K, person.crop.centre, person.crop.top)
    spot = (person.crop.centre + 0.4 * person.crop.top).astype(int)
    picture = cv2.circle(np.zeros((720, 1280, 3), np.uint8), spot.tolist(), 6, (255, 255, 255), -1)
    view = cut_out(picture, viewpoint.H_image_view(224), 224)[..., 0].astype(float)
    found = np.tensordot(view, pixel_grid(224, 224), 2) / view.sum() / 112 - 1
    assert found == pytest.approx(viewpoint.places(spot[None] + 0.5)[0], abs=0.004)
    assert found == pytest.approx([0, -0.4], abs=0.04)
    assert viewpoint.pixels(viewpoint.places(person.pixels)) == pytest.approx(person.pixels)


@pytest.mark.parametrize("seed", range(8))
def test_a_true_answer_gives_the_true_body_and_a_crop_around_it(seed):
    person = Person(seed)
    pose = person.pose()
    assert pose.body.points_cam == pytest.approx(person.points_cam, abs=1e-6)
    assert pose.body.rotations == pytest.approx(person.rotations, abs=1e-6)
    hips = person.pixels[[KEYPOINT["left_hip"], KEYPOINT["right_hip"]]].mean(0)
    assert pose.next_crop.centre == pytest.approx(hips)
    assert 0.5 < np.linalg.norm(person.pixels - hips, axis=1).max() / pose.next_crop.radius < 0.82


@pytest.mark.parametrize("seed", range(4))
def test_a_track_takes_the_shape_that_is_seen_and_then_keeps_it(seed):
    person = Person(seed)
    body = default_body()
    sampler = Sampler(body, Fitter(body, default_postures()))
    sighting = person.pose().sighting(0)
    for time in np.arange(0, 5, 0.1):
        sample = sampler.add(sighting, time, K, np.eye(4), UP, 1.0)
    settled = sampler.shape.coefficients
    assert settled == pytest.approx(np.r_[0, person.shape], abs=0.01)
    assert np.linalg.norm(sample.to_joints - person.points_cam[:22], axis=1).max() < 0.02
    sampler.add(Person(seed + 1).pose().sighting(0), 5.0, K, np.eye(4), UP, 1.0)
    assert np.array_equal(sampler.shape.coefficients, settled)
