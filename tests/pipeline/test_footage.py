"""Difficult footage: bars, zooms, fades, blank frames and noise, made from the sample clip."""

import json
import struct
from itertools import islice

import cv2
import numpy as np
import pytest
from conftest import write_video
from PIL import Image

import unicon3r_cli
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.cli.summary import summarise
from unicon3r_cli.core.geometry import invert, project, transform
from unicon3r_cli.core.imaging import resize
from unicon3r_cli.core.options import Options
from unicon3r_cli.media.borders import find_bars
from unicon3r_cli.media.frames import Frame, Source
from unicon3r_cli.media.shots import with_parts
from unicon3r_cli.people.tracking import tracker
from unicon3r_cli.pipeline import Pipeline


@pytest.fixture(scope="module")
def pictures(sample_clip):
    return [resize(frame.rgb, 640, 360) for frame in islice(Source(sample_clip, start=4).frames(), 16)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    pipeline = Pipeline()

    def run(pictures, **options):
        result = pipeline.run(write_video(tmp_path_factory.mktemp("clip") / "a.mp4", pictures), Options(**options))
        assert all(np.isfinite(x).all() for x in vars(result).values() if getattr(x, "dtype", None) in ("f4", "f8"))
        return result

    return run


@pytest.fixture(scope="module")
def clean(run, pictures):
    return run(pictures)


def pelvis_pixels(result):
    pelvises = transform(invert(result.T_world_cam[-1]), result.joints[result.rows_at(len(result.time) - 1), 0])
    return np.sort(project(result.intrinsics[-1], pelvises), 0)


def black_share(result):
    return np.mean(result.scene_colors.max(1) < 12)


@pytest.mark.parametrize("bars", [(0, 60), (110, 0)])
def test_black_bars_are_no_part_of_the_scene_and_pixels_stay_the_input_s(run, pictures, clean, bars):
    result = run([np.pad(x, [(bars[1],) * 2, (bars[0],) * 2, (0, 0)]) for x in pictures])
    assert result.image_size.tolist() == [640 + 2 * bars[0], 360 + 2 * bars[1]]
    assert result.intrinsics[0, 0, 0] == pytest.approx(clean.intrinsics[0, 0, 0], rel=0.15)
    assert pelvis_pixels(result) - bars == pytest.approx(pelvis_pixels(clean), abs=8)
    assert black_share(result) < 0.005


def test_subtitles_do_not_hide_bars_and_a_dark_scene_has_none(pictures):
    framed = np.pad(pictures[0], [(60, 60), (0, 0), (0, 0)], constant_values=16)
    cv2.putText(framed, "Some words", (200, 460), 0, 1, (255, 255, 255), 2)
    assert find_bars(framed) == (0, 61)
    spotlight = np.exp(-((np.linalg.norm(np.mgrid[-180:180, -320:320], axis=0) / 110) ** 4))
    assert find_bars((pictures[0] * spotlight[..., None]).astype("u1")) == find_bars(0 * framed) == (0, 0)


@pytest.mark.parametrize("bars", [(0, 130), (250, 0)])
def test_a_cut_is_seen_between_bars(pictures, bars):
    shots = [*pictures[:5], *(resize(x[180:, 80:400], 640, 360) for x in pictures[5:10])]
    frames = [Frame(n / 30, np.pad(x, [(bars[1],) * 2, (bars[0],) * 2, (0, 0)])) for n, x in enumerate(shots)]
    assert [part.shot for part, _ in with_parts(frames)] == [0] * 5 + [1] * 5


def test_a_crowd_past_the_limit_gives_its_largest_people_and_says_so(run, pictures, monkeypatch):
    both = run(pictures[:1])
    assert len(both.people) == 2 and "left_out" not in both.meta
    monkeypatch.setattr(tracker, "MAX_PEOPLE", 1)
    result = run(pictures)
    assert result.meta["complete"] and len(result.time) == len(pictures)
    assert result.people == [0] and result.meta["left_out"] == 1
    assert any("up to 1 person left out" in line.text for line in summarise(result, 1.0))


def test_a_zoom_changes_the_focal_length_and_does_not_move_the_camera(run, pictures, tmp_path):
    zooms = np.interp(range(16), [2, 12], [1, 1.4])
    zoomed = [cv2.warpAffine(x, cv2.getRotationMatrix2D((320, 180), 0, z), (640, 360)) for x, z in zip(pictures, zooms)]
    result = run(zoomed, focal=500, refine=True)
    assert result.intrinsics[:, 0, 0] == pytest.approx(500 * zooms, rel=0.02)
    assert np.ptp(result.T_world_cam[:, :3, 3], axis=0).max() < 0.05

    data = unicon3r_cli.save(result, tmp_path / "a.glb")[0].read_bytes()
    document = json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])
    animation = document["animations"][0]
    (channel,) = (channel for channel in animation["channels"] if channel["target"]["path"] == "pointer")
    fovs = document["accessors"][animation["samplers"][channel["sampler"]]["output"]]
    assert fovs["min"] + fovs["max"] == pytest.approx(2 * np.arctan([180 / 700, 180 / 500]), rel=0.02)
    folder = unicon3r_cli.save(result, tmp_path / "nerf", format="nerfstudio")[0]
    transforms = json.loads((folder / "transforms.json").read_text())
    assert "fl_x" not in transforms
    assert [frame["fl_x"] for frame in transforms["frames"]] == pytest.approx(result.intrinsics[:, 0, 0])


def test_fades_from_and_to_black_leave_no_black_walls(run, pictures, clean):
    gains = [0] * 3 + [0.2, 0.5] + [1] * 8 + [0.4, 0.1] + [0] * 14
    result = run([(pictures[np.clip(n - 5, 0, 15)] * gain).astype("u1") for n, gain in enumerate(gains)])
    assert result.camera_lost[:5].all()
    assert not result.camera_lost[5:14].any()  # a known view is still followed at 0.4
    assert result.camera_lost[15:].all()
    assert np.ptp(result.T_world_cam, axis=0).max() < 0.01
    assert result.scene_colors.mean() == pytest.approx(clean.scene_colors.mean(), rel=0.05)
    assert result.shot.max() == 0
    assert result.intrinsics[0, 0, 0] == pytest.approx(clean.intrinsics[0, 0, 0], rel=0.1)
    assert result.people == clean.people
    assert black_share(result) < 0.005


def test_a_black_clip_is_an_empty_world_that_can_be_written(run, pictures, tmp_path):
    result = run([0 * pictures[0]] * 20)
    assert result.camera_lost.all()
    assert len(result.scene_points) == len(result.person) == 0
    for suffix in ("glb", "ply", "obj", "npz"):
        assert unicon3r_cli.save(result, tmp_path / f"a.{suffix}")[0].exists()
    assert len(unicon3r_cli.load(tmp_path / "a.npz").time) == 20


def test_noise_does_not_send_the_camera_flying(run):
    result = run(np.random.default_rng(0).integers(0, 256, (10, 240, 320, 3), "u1"))
    assert result.camera_lost[1:].all()
    assert np.ptp(result.T_world_cam, axis=0).max() < 0.05


def test_a_sudden_pan_is_no_cut_and_a_cut_under_a_caption_is_one(pictures):
    def captioned(picture):
        text = "the same words stay here"
        return cv2.putText(picture.copy(), text, (20, 330), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255, 255, 255), 2)

    def shots(clip):
        return [part.shot for part, _ in with_parts(Frame(n / 30, captioned(x)) for n, x in enumerate(clip))]

    before = [picture[:, :380] for picture in pictures[:5]]
    assert shots([*before, *(picture[:, 160:540] for picture in pictures[5:10])]) == [0] * 10
    assert shots([*before, *(picture[::-1, 260:] for picture in pictures[5:10])]) == [0] * 5 + [1] * 5


def test_a_tripod_before_a_plain_backdrop_is_still_and_not_lost(run, pictures):
    backdrop = np.full_like(pictures[0], 235)
    result = run([cv2.rectangle(backdrop, (300, 100), (340, 260), (40, 40, 90), -1)] * 20)
    assert not result.camera_lost.any()
    assert result.meta["camera"] == "fixed"


def test_somebody_upside_down_is_found_upside_down(walker_photo, tmp_path):
    Image.open(walker_photo).crop((560, 470, 1100, 994)).rotate(180).save(tmp_path / "inverted.png")
    result = unicon3r_cli.reconstruct(tmp_path / "inverted.png")
    joints_cam = transform(invert(result.T_world_cam[0]), result.joints[0])
    head, ankle = project(result.intrinsics[0], joints_cam[[JOINT["head"], JOINT["left_ankle"]]])
    assert head[1] > ankle[1] + 200
