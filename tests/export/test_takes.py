"""Gaps and takes, and the one frame that motion and scene share."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from madeup import Command, made_up, shown
from readers import Player, read_bvh

from unicon3r_cli import Unicon3rError, load, save
from unicon3r_cli.body.skeleton import JOINT_NAMES
from unicon3r_cli.core.geometry import invert, to_axis_angle, to_matrix, transform
from unicon3r_cli.export.motion import MEAN_PELVIS
from unicon3r_cli.export.placement import R_ZUP_WORLD, at_origin
from unicon3r_cli.export.takes import takes
from unicon3r_cli.export.tracks import resampled

GAPPY = [*range(5, 15), *range(20, 30), *range(60, 70)]
"""At 25 FPS: a late start, a short gap and a long one."""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def circling(frames, people, shots=1):
    """People who go round a circle of 2 m at 1 rad/s, turning as they go."""
    result = made_up(frames, people, shots)
    angles = 2.5 + result.time[result.frame] + result.person
    pose = result.pose[:1].repeat(len(angles), 0)
    pose[:, 0] = to_axis_angle(to_matrix(np.outer(angles, [0, 1, 0])))
    translation = np.c_[3 - 2 * np.cos(angles), 0 * angles, 2 * np.sin(angles) - 9]
    return replace(
        result, pose=pose, translation=translation, joints=result.body.joints(pose, translation, result.shape)
    )


def table(name):
    return [tuple(row.values()) for row in csv.DictReader(Path(f"{name}.takes.csv").read_text().splitlines())]


def test_a_short_gap_is_filled_along_the_curve_and_marked():
    truth = circling(70, [range(5, 30)])
    track = resampled(takes(circling(70, [GAPPY]), 0)[0], 25)
    assert np.flatnonzero(~track.seen).tolist() == [10, 11, 12, 13, 14]
    assert abs(track.pelvis - truth.joints[:, 0]).max() < 0.002  # a straight line is 14 mm off
    assert abs(to_matrix(track.pose) - to_matrix(truth.pose)).max() < 0.001


@pytest.mark.parametrize(("name", "named"), [("a.bvh", None), ("a.trc", None), ("a.npz", "amass")])
def test_a_long_gap_splits_the_take_and_a_rerun_clears_the_parts(tmp_path, name, named):
    first, second = (name.replace("a", f"a_person0_take{take}", 1) for take in (0, 1))
    assert save(circling(70, [GAPPY]), name, format=named) == [Path(first), Path(second)]
    assert table(name) == [
        (first, "0", "take", "0.2", "1.16"),
        (first, "0", "filled", "0.56", "0.8"),
        (second, "0", "take", "2.4", "2.76"),
    ]
    save(circling(70, 1), name, format=named)
    assert shown(tmp_path) == {name}


def test_files_hold_a_take_s_frames_and_no_others():
    result = circling(70, [GAPPY])
    assert [len(read_bvh(path)["pelvis"]) for path in save(result, "a.bvh")] == [25, 10]
    rows = np.loadtxt(save(result, "a.trc")[0], skiprows=5)
    assert np.isfinite(rows).all()
    assert rows[:, 1] == pytest.approx(np.arange(5, 30) / 25)
    motion = np.load(save(result, "a.npz", format="amass")[0])
    filled = motion["start_time"] + np.flatnonzero(~motion["present"]) / 30
    assert filled == pytest.approx(np.arange(18, 24) / 30)


def test_a_glb_shows_a_person_through_a_short_gap_only():
    result = circling(70, [GAPPY])
    player = Player(*save(result, "a.glb"))
    pelvis = np.array([player.matrices(time)[player.nodes["person_0_pelvis"]] for time in result.time])
    assert np.flatnonzero(pelvis[:, 1, 1]).tolist() == [*range(5, 30), *range(60, 70)]
    assert pelvis[17, :3, 3] == pytest.approx(circling(70, 1).joints[17, 0], abs=0.002)
    assert player.json["nodes"][player.nodes["person_0"]]["extras"]["filled"] == [[0.56, 0.8]]


def test_a_hole_in_the_video_is_a_gap_but_a_slow_or_thinned_video_is_not():
    for times, count in (([0, 0.04, 0.08, 5, 5.04], 2), (range(5), 1), (np.array([0, 1, 2, 4, 5]) / 3, 1)):
        assert len(takes(replace(made_up(5), time=np.array(times, float)), 0)) == count


def test_a_table_of_the_user_s_is_left_alone():
    Path("a.bvh.takes.csv").write_text("mine")
    with pytest.raises(Unicon3rError, match="is in the way"):
        save(circling(70, [GAPPY]), "a.bvh")


def test_a_name_in_the_table_is_not_a_formula():
    save(circling(9, [range(3, 9)]), "=a.bvh")
    assert table("=a.bvh")[0][0] == "./=a.bvh"


def test_a_scene_takes_the_axis_and_the_scale_of_the_motion_beside_it(monkeypatch, capsys):
    command = Command(monkeypatch, capsys)
    result = replace(circling(9, 1), time=np.arange(9) / 30)
    save(result, "r.npz")
    assert command("export r.npz -o y.obj -o y.bvh").status == 0
    assert command("export r.npz -o z.obj -o z.npz --format amass").status == 0
    y_up, z_up = (trimesh.load(name, process=False).vertices for name in ("y.obj", "z.obj"))
    assert z_up == pytest.approx(y_up @ R_ZUP_WORLD.T, abs=1e-5)
    pelvis = (np.load("z.npz")["trans"] + MEAN_PELVIS) @ R_ZUP_WORLD
    assert pelvis[:, [0, 2]] == pytest.approx(result.joints[:, 0, [0, 2]], abs=1e-3)
    assert "--up gives them one" in command("export r.npz -o m.obj -o m.bvh -o m.npz --format amass").said


@pytest.mark.parametrize("up", ["y", "z"])
def test_every_format_starts_at_the_origin_under_either_axis(up):
    result = circling(9, 1)
    how = {"up": up, "origin": True}
    R_file_world = R_ZUP_WORLD if up == "z" else np.eye(3)
    bvh = read_bvh(*save(result, "a.bvh", **how))
    joints = np.stack([bvh[name] for name in JOINT_NAMES], 1)
    assert joints[0, 0] == pytest.approx(R_file_world @ [0, result.joints[0, 0, 1], 0], abs=1e-4)
    assert (joints[1, 0] - joints[0, 0]) * 25 / 2 == pytest.approx([1, 0, 0], abs=0.03)  # they face the way they go

    start = at_origin(result)
    assert joints == pytest.approx(start.joints @ R_file_world.T, abs=1e-4)
    motion = np.load(*save(result, "a.npz", format="amass", **how))
    assert to_matrix(motion["root_orient"][0])[:, 2] == pytest.approx([1, 0, 0], abs=1e-4)
    assert to_matrix(motion["root_orient"][0])[:, 1] == pytest.approx(R_file_world[:, 1], abs=1e-4)
    assert np.loadtxt(*save(result, "a.tum", **how))[0, 1:4] == pytest.approx(
        R_file_world @ start.T_world_cam[0, :3, 3], abs=1e-5
    )
    points = trimesh.load(*save(result, "a.ply", **how)).vertices
    assert points == pytest.approx(start.scene_points @ R_file_world.T, abs=1e-4)
    mesh = trimesh.load("a_people/frame_000004.ply", process=False).vertices
    assert mesh == pytest.approx(start.mesh(4) @ R_file_world.T, abs=1e-4)
    assert Player(*save(result, "a.glb", **how)).vertices(0, 0.16) == pytest.approx(start.mesh(4), abs=1e-3)
    assert np.array_equal(load(*save(result, "r.npz", **how)).joints, result.joints)


def test_each_shot_moves_to_its_own_origin_as_one():
    result = circling(8, [range(2), range(4), range(4, 8)], shots=2)
    start = at_origin(result)
    for person in (1, 2):
        assert start.only([person]).joints[0, 0, [0, 2]] == pytest.approx(0, abs=1e-5)
    for shots in zip(result.shots(), start.shots()):
        before, after = (
            transform(invert(shot.T_world_cam[0]), np.r_[shot.scene_points, shot.mesh(1)]) for shot in shots
        )
        assert after == pytest.approx(before, abs=1e-4)
