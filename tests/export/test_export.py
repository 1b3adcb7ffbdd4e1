import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from madeup import made_up
from readers import Player

import unicon3r_cli
from unicon3r_cli import Unicon3rError
from unicon3r_cli.core.imaging import resize
from unicon3r_cli.export.formats import FORMATS, Format
from unicon3r_cli.media.frames import Source


@pytest.fixture(scope="module")
def player(demo_run):
    return Player(demo_run[0] / "demo.glb")


def test_glb_bodies_match_the_result_within_a_millimetre(player, demo):
    for row in range(0, len(demo.person), 23):
        assert abs(player.vertices(demo.person[row], demo.time[demo.frame[row]]) - demo.mesh(row)).max() < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_glb_holds_any_pose_shape_and_start_time(demo, tmp_path, seed):
    rng = np.random.default_rng(seed)
    shapes = rng.normal(size=(max(demo.people) + 1, 10))[demo.person]
    result = replace(demo, pose=rng.normal(size=demo.pose.shape), shape=shapes, time=demo.time + 1000 * seed)
    unicon3r_cli.save(result, tmp_path / "random.glb")
    row = rng.integers(len(demo.person))
    vertices = Player(tmp_path / "random.glb").vertices(demo.person[row], demo.time[demo.frame[row]])
    assert abs(vertices - result.mesh(row)).max() < 1e-3


def test_glb_hides_a_person_who_is_not_tracked(player):
    assert np.ptp(player.vertices(1, 0.0), axis=0).max() < 1e-5


@pytest.mark.parametrize("frames", [[0, 1, 4], [2, 3, 5], [0], [5]])
def test_glb_shows_a_person_and_a_scene_in_just_their_frames(tmp_path, frames):
    result = replace(made_up(6, [frames], shots=3), time=np.arange(6.0))
    player = Player(*unicon3r_cli.save(result, tmp_path / "a.glb"))
    for name, wanted in (("person_0_pelvis", frames), ("scene_1", [2, 3])):
        shown = [player.matrices(time)[player.nodes[name], :3, :3].any() for time in result.time]
        assert np.flatnonzero(shown).tolist() == wanted


def test_glb_shows_a_marker_while_a_foot_touches(player, demo):
    node, part = player.nodes["person_1_contact_left_foot"], list(demo.part_names).index("left_foot")
    for row in np.flatnonzero(demo.person == 1)[::7]:
        marker, touching = player.matrices(demo.time[demo.frame[row]])[node], demo.part_contact[row, part] > 0.5
        assert marker[0, 0] == touching
        foot = demo.mesh(row)[demo.body.part("left_foot")]
        assert not touching or np.linalg.norm(foot - marker[:3, 3], axis=1).min() < 0.06


def test_glb_camera_is_the_result_s(player, demo):
    assert np.allclose(player.matrices(1.0)[player.nodes["camera"]] * [1, -1, -1, 1], demo.T_world_cam[30], atol=1e-5)
    assert 497 / np.tan(player.json["cameras"][0]["perspective"]["yfov"] / 2) == pytest.approx(demo.intrinsics[0, 1, 1])


def test_the_result_file_has_the_documented_keys(demo_run, demo):
    stored, rows = np.load(demo_run[0] / "demo.npz", allow_pickle=False), len(demo.person)
    shapes = {
        "format_version": (), "meta": (), "time": (230,), "image_size": (2,), "shot": (230,),
        "intrinsics": (230, 3, 3), "T_world_cam": (230, 4, 4), "frame": (rows,), "pose": (rows, 55, 3),
        "translation": (rows, 3), "shape": (rows, 10), "joints": (rows, 55, 3), "joint_confidence": (rows, 55),
        "contact": (rows, 3000), "part_contact": (rows, 17),
    }  # fmt: skip
    assert {key: stored[key].shape for key in shapes} == shapes
    assert stored["contact"].dtype == stored["scene_colors"].dtype == np.uint8
    assert list(stored["image_size"]) == [1768, 994]
    assert json.loads(str(stored["meta"]))["complete"]
    assert np.allclose(demo.body.joints(demo.pose, demo.translation, demo.shape), demo.joints, atol=1e-4)


def test_a_stored_version_1_result_opens_whole(tmp_path):
    path = Path(__file__).parents[1] / "data" / "result_v1.npz"
    result, stored = unicon3r_cli.load(path), np.load(path)
    assert all(np.array_equal(getattr(result, key), stored[key]) for key in set(stored) - {"meta", "format_version"})
    unicon3r_cli.save(result, tmp_path / "old.glb")
    assert Player(tmp_path / "old.glb").vertices(0, 0.0)[:, 1].min() == pytest.approx(0, abs=0.02)


def test_a_damaged_or_newer_result_says_so(demo_run, tmp_path):
    (tmp_path / "cut.npz").write_bytes((demo_run[0] / "demo.npz").read_bytes()[:5000])
    np.savez(tmp_path / "newer.npz", format_version=2)
    np.savez(tmp_path / "pickled.npz", format_version=1, meta=np.array([{}], object))
    for name, words in (("cut", "damaged"), ("newer", "upgrade"), ("pickled", "not a unicon3r result")):
        with pytest.raises(Unicon3rError, match=words):
            unicon3r_cli.load(tmp_path / f"{name}.npz")


def test_ply_has_the_scene_and_a_mesh_a_frame(demo, tmp_path):
    people = tmp_path / "scene_people"
    people.mkdir()
    (people / "mine.ply").touch()
    unicon3r_cli.save(demo, tmp_path / "scene.ply")
    scene, mesh = trimesh.load(tmp_path / "scene.ply"), trimesh.load(people / "frame_000100.ply", process=False)
    assert np.array_equal(scene.vertices, demo.scene_points)
    assert np.array_equal(scene.colors[:, :3], demo.scene_colors)
    rows = demo.rows_at(100)
    assert np.allclose(mesh.vertices, np.concatenate([demo.mesh(row) for row in rows]), atol=1e-4)
    green, contact = mesh.visual.vertex_colors[:, 1], demo.contact[rows].ravel()
    assert green[contact > 200].max() < 100 < green[contact < 50].min()
    assert {path.name for path in people.iterdir()} == {"mine.ply"} | {f"frame_{f:06d}.ply" for f in demo.frame}


def test_the_preview_draws_the_bodies_over_the_input(demo_run, sample_clip):
    frames = list(Source(demo_run[0] / "demo_preview.mp4", start=4.59).frames())
    assert len(frames) == 230 - 138
    assert frames[0].rgb.shape == (540, 960 + 720, 3)
    original = next(Source(sample_clip, start=4.59).frames()).rgb
    change = abs(frames[0].rgb[:, :960].astype(int) - resize(original, 960, 540)).mean(-1)
    assert change[350:390, 345:365].mean() > 2.5 * np.median(change[:, 500:]) + 10  # on the woman's torso


def test_a_failed_write_keeps_the_old_file(demo, tmp_path, monkeypatch):
    def full_disk(result, path, *_):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setitem(FORMATS, ".glb", Format(full_disk))
    (tmp_path / "out.glb").write_text("earlier")
    with pytest.raises(Unicon3rError, match="No space left"):
        unicon3r_cli.save(demo, tmp_path / "out.glb")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
