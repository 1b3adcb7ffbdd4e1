"""Fitting, sizes and contact, from exact evidence about people whose truth is known."""

import tracemalloc

import numpy as np
import pytest

from unicon3r_cli.body.landmarks import LANDMARK_NAMES, OTHER_SIDE, both
from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.evidence import Evidence, Keyframe, SceneView, Sighting
from unicon3r_cli.core.geometry import (
    invert,
    look_at,
    pinhole,
    pixel_grid,
    project,
    rays,
    resize_intrinsics,
    rotation_between,
    to_matrix,
    transform,
)
from unicon3r_cli.core.options import Options
from unicon3r_cli.people.tracking.sides import Sides
from unicon3r_cli.pipeline import Pipeline

K = pinhole(900, 960, 720)
T_WORLD_CAM = look_at(np.array([0, 1.8, 5.0]), np.array([0, 0.8, 0]))
POSE = np.zeros((55, 3))
POSE[[JOINT["left_shoulder"], JOINT["right_shoulder"]], 2] = -1.3, 1.3
JOINTS = default_body().joints(POSE, np.zeros(3), np.zeros(10))
pipeline = Pipeline()


def standing_landmarks():
    """Read off the posed skeleton and mesh. Made by the fitter's own model, they would share its mistakes."""
    body = default_body()
    vertices = body.vertices(POSE, np.zeros(3), np.zeros(10))
    head = vertices[body.part("head")]
    face = head[head[:, 1] > JOINTS[JOINT["head"], 1] - 0.02]
    places = {"nose": face[face[:, 2].argmax()]}
    for side, outwards in (("left", 1), ("right", -1)):
        foot = vertices[body.part(f"{side}_foot")]
        sole = foot[foot[:, 1] < 0.03]
        own = {name: JOINTS[JOINT[f"{side}_{name}"]] for name in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")}
        own |= {name: JOINTS[JOINT[f"{side}_{name}1"]] for name in ("pinky", "index", "thumb")}
        own |= dict.fromkeys(("eye_inner", "eye", "eye_outer"), JOINTS[JOINT[f"{side}_eye_smplhf"]])
        own["ear"] = face[(outwards * face[:, 0]).argmax()]
        own["mouth"] = JOINTS[JOINT["jaw"]]
        own["heel"] = sole[sole[:, 2].argmin()]
        own["toe"] = sole[sole[:, 2].argmax()]
        places |= {f"{side}_{name}": place for name, place in own.items()}
    return np.array([places[name] for name in LANDMARK_NAMES])


STANDING = standing_landmarks()


def sighting(person, feet, size=1.0):
    """Somebody `size` times the average height, standing at `feet`."""
    points_cam = transform(invert(T_WORLD_CAM), feet + size * STANDING)
    hips_cam = points_cam[both("hip")].mean(0)
    facing = rotation_between(np.array([0, 0, 1.0]), hips_cam)
    return Sighting(person, project(K, points_cam), (points_cam - hips_cam) / size @ facing, np.ones(33))


def reconstruct(people_at, seconds=2.0, unit=1.0, tilt=0.0, **options):
    """An empty floor, whose depth is given in `unit` metres and whose up is off by `tilt` degrees."""
    descent = -rays(resize_intrinsics(K, 80, 60), pixel_grid(80, 60)) @ T_WORLD_CAM[1, :3]
    depth, floor = (1.8 / descent.clip(0.03) / unit).astype("f4"), (descent > 0.03).astype("f4")
    up = to_matrix(np.radians([tilt, 0, 0])) @ T_WORLD_CAM[1, :3]
    view = SceneView(depth, 0 * floor, 0 * floor, 1 - floor, floor, 0 * floor, depth, up, np.radians(3))
    keyframe = Keyframe(0, K, np.eye(4), view, 1.0, (np.full((120, 160, 4), 255, "u1"),), 0 * floor)
    times = np.arange(0, seconds, 0.05)
    return pipeline.build(
        [Evidence(t, K, np.eye(4), people_at(t), keyframe, t == 0) for t in times], Options(**options), {}
    )


def lowest(result):
    return np.array([result.mesh(row)[:, 1].min() for row in range(len(result.person))])


@pytest.mark.parametrize("unit", [0.5, 2.0])
def test_the_person_sets_the_scale_and_stands_on_the_floor(unit):
    result = reconstruct(lambda t: [sighting(0, np.zeros(3), 1.1)], unit=unit, heights={None: 1.87})
    assert result.T_world_cam[0, 1, 3] == pytest.approx(1.8, abs=0.08)
    assert abs(lowest(result)).max() < 0.015
    assert set(result.part_names[result.part_contact[-1] > 0.5]) == {"left_foot", "right_foot"}


def test_the_joints_are_where_the_person_s_are():
    result = reconstruct(lambda t: [sighting(0, np.zeros(3))], 1.0)
    got = transform(invert(result.T_world_cam[-1]), result.joints[-1, :22])
    want = transform(invert(T_WORLD_CAM), JOINTS[:22])
    assert np.linalg.norm(got - got[0] - (want - want[0]), axis=1).mean() < 0.015
    assert np.linalg.norm(project(K, got) - project(K, want), axis=1).mean() < 2


def test_free_fingers_curl_towards_the_palms():
    result = reconstruct(lambda t: [sighting(0, np.zeros(3))], seconds=0.3)
    flat = np.r_[result.pose[-1, :22], np.zeros((33, 3))]
    straight = result.body.joints(flat, result.translation[-1], result.shape[-1])
    for side, outwards in (("left", 1), ("right", -1)):
        tip = JOINT[f"{side}_middle3"]
        assert 0.015 < outwards * (straight[tip, 0] - result.joints[-1, tip, 0]) < 0.05  # the palms face the thighs


def test_a_child_beside_adults_stays_a_child():
    places = [([-1.5, 0, 0], 1), ([1.5, 0, -1], 1), ([0, 0, 0.5], 0.65)]
    result = reconstruct(lambda t: [sighting(p, np.array(feet), size) for p, (feet, size) in enumerate(places)])
    assert [result.body.stature(shape) for shape in result.shape[:3]] == pytest.approx([1.7, 1.7, 1.1], abs=0.1)
    assert abs(lowest(result)).max() < 0.02


def test_a_jump_leaves_the_floor():
    result = reconstruct(lambda t: [sighting(0, np.array([0, max(0.44 - 4.9 * (t - 1.5) ** 2, 0), 0]))], 2.5)
    assert result.joints[30, 0, 1] - result.joints[10, 0, 1] == pytest.approx(0.44, abs=0.08)
    assert lowest(result)[30] > 0.25  # toes point down in the air
    assert result.part_contact[30].max() < 0.1
    assert abs(lowest(result)[[10, 45]]).max() < 0.02


def test_where_people_stand_corrects_a_tilted_ground():
    result = reconstruct(lambda t: [sighting(0, np.array([0, 0, 1 - 1.5 * int(t / 0.5)]))], 3.0, tilt=4)
    assert np.degrees(np.arccos(result.T_world_cam[0, 1, :3] @ T_WORLD_CAM[1, :3])) < 2


def test_a_blink_in_a_track_is_filled_and_marked_as_unseen():
    result = reconstruct(lambda t: [] if 0.52 < t < 0.68 or 1.02 < t < 1.78 else [sighting(0, np.zeros(3))])
    assert result.joint_confidence[result.frame == 12].max() == 0
    assert result.joint_confidence[result.frame == 5, :22].min() == 1
    assert 28 not in result.frame


def test_a_front_to_back_swap_is_undone_until_it_has_lasted():
    right = sighting(0, np.zeros(3))
    wrong = Sighting(0, right.pixels[OTHER_SIDE], right.points[OTHER_SIDE] * [1, 1, -1], right.visibility)
    sides = Sides()
    out = [sides(frame / 30, right if frame < 20 else wrong) for frame in range(75)]
    assert all(np.array_equal(s.pixels, right.pixels) and np.array_equal(s.points, right.points) for s in out[:50])
    assert out[-1] is wrong


def test_a_longer_clip_takes_little_more_memory():
    def peak(seconds):
        tracemalloc.start()
        reconstruct(lambda t: [sighting(0, np.zeros(3))], seconds)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    reconstruct(lambda t: [sighting(0, np.zeros(3))], 1)  # loads the decoder
    short = peak(2)
    long = peak(5)
    assert (long - short) / 60 < 30_000  # bytes a frame; a mesh is 72,000
