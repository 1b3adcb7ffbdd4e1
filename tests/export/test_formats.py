"""The formats for other programs, read back by readers that are not ours wherever there is one."""

import csv
import json
import re
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pycolmap
import pytest
import torch
import trimesh
from conftest import run_command
from evo.tools.file_interface import read_tum_trajectory_file
from PIL import Image
from readers import read_bvh
from scipy.spatial import KDTree
from smplx.lbs import lbs

import unicon3r_cli
from unicon3r_cli.body.skeleton import JOINT, JOINT_NAMES, PARENTS
from unicon3r_cli.core.geometry import invert, project, rigid, to_matrix, transform

Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


@pytest.fixture(scope="module")
def walker(demo):
    """The woman, who arrives late, timed at exactly 30 FPS."""
    return replace(demo.only([1]), time=np.arange(len(demo.time)) / 30)


@pytest.fixture(scope="module")
def moving(demo):
    rng = np.random.default_rng(0)
    return replace(
        demo, T_world_cam=demo.T_world_cam @ rigid(to_matrix(rng.normal(0, 0.1, (len(demo.time), 3))), rng.random(3))
    )


def test_the_command_writes_a_file_for_each_person_and_loads_no_model(call_command, demo_run, demo, tmp_path):
    stored = demo_run[0] / "demo.npz"
    done = run_command(
        "export", stored, "-o", "a.bvh", "-o", "a.npz", "--format", "amass", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1"
    )
    names = [name.replace("_take0", "") for name in done.stdout.split() if not re.search("_take[1-9]", name)]
    assert names == [f"a_person{person}.{kind}" for kind in ("bvh", "npz") for person in demo.people]
    assert "torch" not in done.stderr
    assert "mean shape" in done.stderr
    assert call_command("export", stored, "-o", "a.trc", "--person", 1, cwd=tmp_path).stdout.split() == ["a.trc"]
    for arguments, words in [
        (["-o", stored, "--format", "amass"], "is the input"),
        (["-o", "b.bvh", "--person", 9], "no person 9"),
    ]:
        done = call_command("export", stored, *arguments, cwd=tmp_path)
        assert done.returncode == 2
        assert words in done.stderr


def test_amass_is_posed_by_smplx_to_the_result_s_joints(walker, bodies, tmp_path):
    unicon3r_cli.save(walker, tmp_path / "result.npz")
    path = bodies.path("smplx", "neutral")
    unicon3r_cli.save(unicon3r_cli.load(tmp_path / "result.npz", body=path), tmp_path / "amass.npz", format="amass")
    motion, model = np.load(tmp_path / "amass.npz"), np.load(path)
    poses, directions = motion["poses"][walker.frame - walker.frame[0]], model["shapedirs"][..., :16]
    arrays = np.tile(motion["betas"], (len(poses), 1)), poses, model["v_template"], directions
    arrays += model["posedirs"].reshape(-1, 486).T, model["J_regressor"]
    joints = lbs(
        *(torch.tensor(x).float() for x in arrays), torch.tensor(PARENTS), torch.tensor(model["weights"]).float()
    )[1]
    assert abs((joints.numpy() + motion["trans"][motion["present"], None]) @ Z_UP - walker.joints).max() < 1e-3
    assert (motion["gender"], motion["mocap_frame_rate"]) == ("neutral", 30)
    assert np.array_equal(np.c_[motion["root_orient"], motion["pose_body"]], motion["poses"][:, :66])
    assert np.array_equal(np.flatnonzero(motion["present"]) + round(30 * float(motion["start_time"])), walker.frame)
    assert 0.3 < (motion["foot_contact"] > 0.5).mean() < 0.95


def test_amass_at_another_rate_and_without_a_body_keeps_its_length_and_its_floor(walker, tmp_path):
    unicon3r_cli.save(replace(walker, time=walker.time * 30 / 25), tmp_path / "amass.npz", format="amass")
    motion = np.load(tmp_path / "amass.npz")
    assert len(motion["poses"]) == pytest.approx(1.2 * np.ptp(walker.frame) + 1, abs=1)
    assert not motion["betas"].any()
    assert np.median(motion["trans"][motion["present"], 2]) == pytest.approx(np.median(walker.joints[:, 0, 1]), rel=0.1)


def test_bvh_s_own_kinematics_give_the_result_s_joints(walker, tmp_path):
    joints = read_bvh(*unicon3r_cli.save(walker, tmp_path / "a.bvh"))
    positions = np.stack([joints[name] for name in JOINT_NAMES], 1)
    assert abs(positions[walker.frame - walker.frame[0]] - walker.joints).max() < 1e-3


def test_trc_has_the_joints_at_their_times(walker, tmp_path):
    (path,) = unicon3r_cli.save(walker, tmp_path / "a.trc")
    lines, rows = [line.split("\t") for line in path.read_text().splitlines()], np.loadtxt(path, skiprows=5)
    header, names = dict(zip(*lines[1:3])), lines[3][2:-1:3]
    assert (int(header["NumFrames"]), 2 + 3 * int(header["NumMarkers"])) == rows.shape
    markers = dict(
        zip(names, rows[walker.frame - walker.frame[0], 2:].reshape(len(walker.frame), -1, 3).swapaxes(0, 1))
    )
    assert rows[0, 1] == pytest.approx(walker.time[walker.frame[0]], abs=1e-4)
    assert abs(markers["LKnee"] - walker.joints[:, JOINT["left_knee"]]).max() < 1e-3
    for name in ("RHeel", "LBigToe", "Nose"):
        assert KDTree(walker.mesh(9)).query(markers[name][9])[0] < 0.03


def test_evo_reads_the_camera(moving, tmp_path):
    path = read_tum_trajectory_file(*unicon3r_cli.save(moving, tmp_path / "a.tum"))
    assert np.array(path.poses_se3) == pytest.approx(moving.T_world_cam, abs=1e-5)
    assert path.timestamps == pytest.approx(moving.time, abs=1e-6)


def test_colmap_and_nerfstudio_cameras_project_as_ours_do(moving, tmp_path):
    for name in ("colmap", "nerfstudio"):
        unicon3r_cli.save(moving, tmp_path / name, format=name)
    frame, joint = moving.frame[50], moving.joints[50, 0]
    pixel = project(moving.intrinsics[frame], transform(invert(moving.T_world_cam[frame]), joint))
    model = pycolmap.Reconstruction(tmp_path / "colmap" / "sparse")
    assert model.images[frame + 1].project_point(joint) == pytest.approx(pixel, abs=0.01)
    assert model.points3D[1].xyz == pytest.approx(moving.scene_points[0], abs=1e-3)
    nerf = json.loads((tmp_path / "nerfstudio" / "transforms.json").read_text())
    x, y, z = transform(np.linalg.inv(nerf["frames"][frame]["transform_matrix"]), Z_UP @ joint)
    assert [nerf["cx"] - nerf["fl_x"] * x / z, nerf["cy"] + nerf["fl_y"] * y / z] == pytest.approx(pixel, abs=0.01)
    points = trimesh.load(tmp_path / "nerfstudio" / nerf["ply_file_path"]).vertices
    assert points[:9] @ Z_UP == pytest.approx(moving.scene_points[:9], abs=1e-3)


def test_a_camera_folder_has_the_pictures_and_replaces_nothing_of_the_user_s(walker_photo, tmp_path):
    result, folder = unicon3r_cli.contact(walker_photo), tmp_path / "scene"
    for source in (walker_photo, None):
        unicon3r_cli.save(result, folder, format="colmap", source=source)
        assert Image.open(folder / "images" / "frame_000000.jpg").size == tuple(result.image_size)
        (folder / "sparse" / "trained.bin").touch()
    assert (folder / "sparse" / "trained.bin").exists()
    with pytest.raises(unicon3r_cli.Unicon3rError, match="not a folder that unicon3r made"):
        unicon3r_cli.save(result, tmp_path, format="colmap")


def test_contact_events_are_the_walker_s_steps(walker, tmp_path):
    (path,) = unicon3r_cli.save(walker, tmp_path / "a.csv")
    steps = [row for row in csv.DictReader(path.read_text().splitlines()) if row["part"].endswith("foot")]
    assert len(steps) >= 4
    for step in steps:
        frames = np.rint(30 * np.array([step["start"], step["end"]], float))
        rows = (walker.frame >= frames[0]) & (walker.frame <= frames[1])
        assert walker.part_contact[rows, walker.part_names.tolist().index(step["part"])].min() > 0.5
        assert np.median(walker.joints[rows, JOINT[step["part"]]], 0) == pytest.approx(
            [float(step[c]) for c in "xyz"], abs=0.2
        )


def test_the_surface_is_the_same_in_each_format_and_lies_on_the_scene(demo, tmp_path):
    obj, ply, glb = (
        trimesh.load(*unicon3r_cli.save(demo, tmp_path / f"a.{x}", surface=True)) for x in ("obj", "ply", "glb")
    )
    for other in (ply, glb.geometry["scene"]):
        assert other.area == pytest.approx(obj.area, rel=1e-3)
    assert np.median(KDTree(demo.scene_points).query(obj.vertices)[0]) < 0.05
    floor = abs(obj.triangles_center[:, 1] - demo.only([1]).mesh(50)[:, 1].min()) < 0.03
    assert np.median(obj.face_normals[floor, 1]) > 0.99
    assert obj.visual.vertex_colors[:, :3].std() > 10


@pytest.mark.parametrize("seen", [True, False])
def test_a_ball_dropped_beside_somebody_rests_at_their_soles(demo, seen, tmp_path, monkeypatch, capsys):
    scene = {
        name: getattr(demo, name)[: None if seen else 0]
        for name in ("scene_points", "scene_colors", "scene_axes", "scene_shot")
    }
    unicon3r_cli.save(replace(demo, **scene), tmp_path / "result.npz")
    monkeypatch.setattr(sys, "argv", ["drop_a_ball.py", str(tmp_path / "result.npz")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "drop_a_ball.py"))
    assert abs(float(capsys.readouterr().out.split()[5])) < 3
