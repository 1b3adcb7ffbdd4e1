import numpy as np
import pytest

from unicon3r_cli.core import geometry as g

pytestmark = pytest.mark.parametrize("batch", [(), (1,), (2,), (3,), (4, 3)])


def random_poses(rng, batch):
    return g.rigid(g.to_matrix(rng.normal(size=(*batch, 3))), rng.normal(size=(*batch, 3)))


def test_rotations_survive_a_round_trip(batch):
    R = g.to_matrix(np.random.default_rng(0).normal(size=(*batch, 3)) * 2)
    assert np.allclose(g.to_matrix(g.to_axis_angle(R)), R)
    assert np.allclose(g.nearest_rotation(3 * R), R)


def test_nearest_rotation_is_never_a_reflection(batch):
    assert np.allclose(np.linalg.det(g.nearest_rotation(np.random.default_rng(1).normal(size=(*batch, 3, 3)))), 1)


def test_a_pose_times_its_inverse_is_the_identity(batch):
    T = random_poses(np.random.default_rng(2), batch)
    assert np.allclose(T @ g.invert(T), np.eye(4))


def test_points_on_a_ray_project_to_its_pixel(batch):
    rng, K = np.random.default_rng(3), g.pinhole(700, 640, 360)
    pixels = rng.uniform(0, 360, (*batch, 2))
    points = g.rays(K, pixels) * rng.uniform(0.5, 20, (*batch, 1))
    assert np.allclose(g.project(K, points), pixels)
    assert np.allclose(g.project(g.resize_intrinsics(K, 320, 90), points), pixels * [0.5, 0.25])


def test_a_similarity_does_not_change_what_a_camera_sees(batch):
    rng = np.random.default_rng(4)
    similarity = g.Similarity(2.5, g.to_matrix(rng.normal(size=3)), rng.normal(size=3))
    T, points = random_poses(rng, ()), rng.normal(size=(*batch, 3))
    moved = g.transform(g.invert(similarity.poses(T)), similarity.points(points))
    assert np.allclose(moved, 2.5 * g.transform(g.invert(T), points))
