"""Depth maps and straight lines, on small inputs whose answers are exact."""

import cv2
import numpy as np
import pytest

from unicon3r_cli.core import laplacian
from unicon3r_cli.core.geometry import invert, look_at, pinhole, project, to_matrix, transform
from unicon3r_cli.scene.edges import sharp_depth
from unicon3r_cli.scene.vanishing import Calibration, refine


@pytest.mark.parametrize("shape", [(5, 9), (9, 5), (2, 2)])
def test_a_map_held_at_one_cell_is_rebuilt_from_its_steps(shape):
    rng = np.random.default_rng(0)
    truth, holds = rng.normal(size=shape), np.zeros(shape)
    holds[1, 1] = 1
    steps = np.diff(truth, axis=0), np.diff(truth, axis=1)
    stiffness = tuple(rng.uniform(0.1, 5, step.shape) for step in steps)
    assert np.allclose(laplacian.fit(holds, truth[1, 1], stiffness, steps), truth, atol=1e-4)


def test_a_blurred_depth_edge_moves_to_the_colour_edge_and_leaves_nothing_between():
    depth = cv2.GaussianBlur(np.where(np.arange(40) < 20, 2, 6) * np.ones((30, 1), "f4"), (0, 0), 1.2).astype("f4")
    rgb = np.where(np.arange(200)[:, None] < 103, 200, 40).astype("u1") * np.ones((150, 1, 3), "u1")
    sharp = sharp_depth(depth, abs(np.gradient(np.log(depth), axis=1)), rgb)
    assert sharp[:, :102].max() < 2.5
    assert sharp[:, 105:].min() > 5


def test_a_room_s_lines_correct_up_and_the_focal_length():
    K, T = pinhole(420, 640, 480), look_at(np.array([3, 1.6, 4.0]), np.array([0, 0.6, 0]))
    rgb, rng = np.full((480, 640, 3), 220, "u1"), np.random.default_rng(0)
    for start in rng.uniform([-3, 0, -3], [2, 2.5, 2], (90, 3)):
        ends = project(K, transform(invert(T), start + np.outer([0, 0.8], np.eye(3)[rng.integers(3)])))
        cv2.line(rgb, *np.rint(16 * (ends - 0.5)).astype(int).tolist(), (30, 30, 30), 2, cv2.LINE_AA, 4)
    found = refine(rgb, Calibration(to_matrix(np.radians([4, 0, 2])) @ T[1, :3], 0.62), False)
    assert np.degrees(np.arccos(found.up @ T[1, :3])) < 1
    assert found.focal * 800 == pytest.approx(420, rel=0.05)
