import numpy as np
import pytest
import torch
import trimesh
from smplx.joint_names import JOINT_NAMES as SMPLX_NAMES
from smplx.lbs import lbs

from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import JOINT, JOINT_NAMES, PARENTS

body = default_body()


def test_the_released_body_never_changes():
    assert body.sha256 == "17ea3172ec19f2cf01bffa51e5d2bebc3cba75e734a60718073b0cf64f7a0b8a"


def test_joints_are_named_as_in_smplx():
    assert list(JOINT_NAMES) == SMPLX_NAMES[:55]
    assert JOINT_NAMES[PARENTS[JOINT["right_thumb1"]]] == "right_wrist"
    assert JOINT_NAMES[PARENTS[JOINT["left_ring3"]]] == "left_ring2"


@pytest.mark.parametrize("seed", range(3))
def test_skinning_agrees_with_smplx(seed):
    rng = np.random.default_rng(seed)
    pose, shape, count = rng.normal(0, 0.5, (55, 3)), rng.normal(size=10), len(body.template)
    # smplx regresses joints from vertices, so the joints go in as 55 extra vertices.
    arrays = (
        shape[None],
        pose.reshape(1, -1),
        np.r_[body.template, body.joint_template],
        np.r_[body.vertex_directions, body.joint_directions],
        np.zeros((54 * 9, (count + 55) * 3)),
        np.eye(55, count + 55, count),
    )
    weights = torch.tensor(np.r_[body.weights.toarray(), np.eye(55)]).float()
    vertices, joints = lbs(*(torch.tensor(x).float() for x in arrays), torch.tensor(PARENTS), weights)
    assert np.allclose(body.vertices(pose, np.zeros(3), shape), vertices[0, :count], atol=1e-5)
    assert np.allclose(body.joints(pose, np.zeros(3), shape), joints[0], atol=1e-5)


def test_the_rest_pose_is_a_closed_t_pose_facing_z():
    joints = body.joint_template
    assert trimesh.Trimesh(body.template, body.faces, process=False).is_volume
    assert joints[JOINT["left_wrist"], 0] > 0.6
    assert joints[JOINT["left_wrist"], 1] == pytest.approx(joints[JOINT["left_shoulder"], 1], abs=0.01)
    assert joints[JOINT["left_foot"], 2] > joints[JOINT["left_ankle"], 2] + 0.1
    assert body.stature(body.shapes_of_sizes(np.array([0.7]))[0]) == pytest.approx(0.7 * 1.7)


@pytest.mark.parametrize(
    ("part", "facing"), [("left_foot", (0, -1, 0)), ("right_hand", (0, -1, 0)), ("seat", (0, 0, -1))]
)
def test_soles_palms_and_seat_have_vertices_to_show_contact(part, facing):
    normals = trimesh.Trimesh(body.template, body.faces, process=False).vertex_normals
    assert (normals[body.part(part)] @ facing > 0.5).sum() >= 50
