"""The real models on the sample clip, judged by what a viewer would notice."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import write_video
from PIL import Image

import unicon3r_cli
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.geometry import invert, project, transform
from unicon3r_cli.media.frames import Source

MAN, WOMAN = 0, 1
WOMAN_BOX = 690, 500, 930, 872


def rows_of(result, person, first, last):
    return np.flatnonzero((result.person == person) & (result.frame >= first) & (result.frame <= last))


def pixel_of(result, row, joint):
    frame = result.frame[row]
    return project(
        result.intrinsics[frame], transform(invert(result.T_world_cam[frame]), result.joints[row, JOINT[joint]])
    )


def test_the_demo_names_its_files_and_sums_up(demo_run):
    folder, done = demo_run
    assert done.stdout.split() == ["demo.glb", "demo.npz", "demo_preview.mp4"]
    assert sorted(path.name for path in folder.iterdir()) == done.stdout.split()
    assert "230 frames" in done.stderr


def test_a_tripod_does_not_move_at_all(demo):
    assert (demo.T_world_cam == demo.T_world_cam[0]).all()
    assert (demo.intrinsics == demo.intrinsics[0]).all()
    assert demo.T_world_cam[0, 1, 1] < -0.98


def test_each_person_has_one_track_from_when_they_appear(demo):
    assert len(rows_of(demo, MAN, 0, 159)) == 160
    assert len(rows_of(demo, WOMAN, 70, 189)) == 120
    assert len(rows_of(demo, WOMAN, 0, 20)) == 0
    assert (np.diff(demo.frame) >= 0).all()


def test_bodies_cover_the_people_in_the_picture(demo):
    # Model-labelled from frame 138.
    man, woman = (rows_of(demo, person, 138, 138)[0] for person in (MAN, WOMAN))
    assert pixel_of(demo, man, "right_ankle") == pytest.approx([748, 440], abs=30)
    assert pixel_of(demo, man, "pelvis") == pytest.approx([760, 255], abs=30)
    assert pixel_of(demo, woman, "head") == pytest.approx([650, 555], abs=30)


def test_people_are_adult_sized_upright_and_keep_their_shape(demo):
    for person in (MAN, WOMAN):
        rows = rows_of(demo, person, 70, 140)
        assert 1.5 < demo.body.stature(demo.shape[rows[0]]) < 1.9
        assert (demo.shape[demo.person == person] == demo.shape[rows[0]]).all()
        spine = np.median(demo.joints[rows, JOINT["neck"]] - demo.joints[rows, JOINT["pelvis"]], 0)
        assert spine[1] > 0.9 * np.linalg.norm(spine)


def test_the_first_floor_stood_on_is_at_zero(demo):
    assert np.percentile([demo.mesh(row)[:, 1].min() for row in rows_of(demo, MAN, 0, 140)], 25) == pytest.approx(
        0, abs=0.1
    )


def test_the_woman_walks_on_the_grass_with_her_feet(demo):
    rows, names = rows_of(demo, WOMAN, 75, 165), list(demo.part_names)
    soles = np.array([vertices[vertices[:, 1].argmin()] for vertices in map(demo.mesh, rows[::5])])
    nearest = [np.linalg.norm(demo.scene_points - sole, axis=1).min() for sole in soles]
    assert np.median(nearest) < 0.06
    assert 0.7 < np.linalg.norm(soles[-1] - soles[0]) / 3 < 2  # metres a second
    touching = demo.part_contact[rows] > 0.5
    assert touching[:, [names.index("left_foot"), names.index("right_foot")]].any(1).mean() > 0.8
    assert touching[:, [names.index(part) for part in ("head", "seat", "chest")]].mean() < 0.05


def test_a_walker_s_feet_take_turns_and_stay_where_they_land(demo):
    rows, names = rows_of(demo, WOMAN, 75, 165), list(demo.part_names)
    left, right = (demo.part_contact[rows, names.index(f"{side}_foot")] > 0.5 for side in ("left", "right"))
    assert min((left & ~right).mean(), (right & ~left).mean()) > 0.15
    feet = demo.joints[rows][:, [JOINT[f"{side}_{part}"] for side in ("left", "right") for part in ("ankle", "foot")]]
    assert np.median(np.linalg.norm(np.diff(feet, axis=0), axis=-1).min(1)) * 30 < 0.15  # metres a second


def test_the_scene_holds_no_ghost_of_the_woman(demo):
    for row in rows_of(demo, WOMAN, 75, 130)[::10]:
        assert np.linalg.norm(demo.scene_points - demo.joints[row, JOINT["spine3"]], axis=1).min() > 0.15


def test_a_known_height_and_focal_length_are_used(walker_photo):
    result = unicon3r_cli.reconstruct(walker_photo, height={1: 1.55}, focal=1100, vertices=True)
    assert result.people == [0, 1]
    assert result.body.stature(result.shape[1]) == pytest.approx(1.55, abs=0.005)
    assert result.intrinsics[0, 0, 0] == 1100
    assert not {"focal", "scale"} & set(result.meta["guessed"])
    assert np.allclose(result.vertices[1], result.mesh(1), atol=1e-5)


def test_a_track_survives_a_short_occlusion(sample_clip, tmp_path):
    pictures = [frame.rgb for frame in Source(sample_clip, start=3, end=5, fps=15).frames()]
    for picture in pictures[10:18]:
        picture[480:, 650:1200] = 90
    result = unicon3r_cli.reconstruct(write_video(tmp_path / "hidden.mp4", pictures, [67 * i for i in range(30)]))
    on_grass = np.array([pixel_of(result, row, "pelvis")[1] > 550 for row in range(len(result.person))])
    assert len(set(result.person[on_grass])) == 1
    assert {5, 28} <= set(result.frame[on_grass])
    assert 14 not in result.frame[on_grass]
    assert result.meta["camera"] == "fixed"


@pytest.mark.parametrize("changed", [False, True])
def test_somebody_who_comes_back_keeps_their_id_and_a_stranger_gets_another(sample_clip, tmp_path, changed):
    frames = Source(sample_clip, start=3.6, end=4.4, fps=5).frames()
    walking = [frame.rgb[450:, 400:1200].copy() for frame in frames]
    empty = next(Source(sample_clip).frames()).rgb[450:, 400:1200]
    again = [picture.copy() for picture in walking[::-1]]
    for picture in again if changed else ():
        own = np.abs(picture.astype(int) - empty).sum(-1) > 40
        picture[own] = picture[own] // 2 + np.array([120, 10, 10], np.uint8)
    pictures = [*walking, *[empty] * 18, *again, *again[-1:] * 4]
    result = unicon3r_cli.reconstruct(write_video(tmp_path / "back.mp4", pictures, range(0, 200 * len(pictures), 200)))
    assert set(result.person[result.frame < 8]) == {0}
    assert set(result.person[result.frame > 20]) == {int(changed)}


def test_a_crowd_of_forty_is_found(walker_photo, tmp_path):
    woman = Image.open(walker_photo).crop(WOMAN_BOX).resize((174, 270))
    Image.fromarray(np.tile(woman, (4, 11, 1))).save(tmp_path / "crowd.png")
    assert 30 <= len(unicon3r_cli.reconstruct(tmp_path / "crowd.png").people) <= 44


def test_a_frame_depends_on_nothing_more_than_half_a_second_later(sample_clip):
    short, long = (list(unicon3r_cli.stream(sample_clip, start=3, end=end)) for end in (3.9, 4.3))
    settled = [(a, b) for a, b in zip(short, long) if a.time[0] + 0.5 < short[-1].time[0]]
    assert len(settled) >= 10
    for a, b in settled:
        assert a.people == b.people == [0, 1]
        assert np.allclose(a.joints, b.joints, atol=1e-5)
        assert np.allclose(a.T_world_cam, b.T_world_cam, atol=1e-5)
        assert np.array_equal(a.contact, b.contact)


def test_the_example_lists_footfalls(demo_run, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["footfalls.py", str(demo_run[0] / "demo.npz")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "footfalls.py"), run_name="__main__")
    assert capsys.readouterr().out.count("person 1 ") >= 4
