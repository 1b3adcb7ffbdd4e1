"""The real models on a rendered room with nobody in it, where the camera's path and the depth are known."""

import numpy as np
import pytest
from conftest import write_video

import unicon3r_cli
from unicon3r_cli.core.geometry import invert, look_at, pinhole, pixel_index, project, to_axis_angle, transform
from unicon3r_cli.data.film import Film
from unicon3r_cli.data.render import Lighting, Renderer
from unicon3r_cli.data.sets import furniture
from unicon3r_cli.data.sets.stage import Stage

K, SIZE = pinhole(380, 400, 300), (400, 300)
PATH = np.array([look_at(np.array([x, 1.5, 2.6]), np.array([x / 3, 0.7, -1])) for x in np.linspace(-0.8, 0.8, 30)])


@pytest.fixture(scope="module")
def renderer(textures):
    stage = Stage(textures, np.random.default_rng(5))
    stage.solid("box", (8, 1, 8), stage.material("grid", 2), (0, -1, 0))
    for side in range(4):
        with stage.at(0, 0, 0, side * np.pi / 2):
            stage.solid("box", (8, 3, 0.2), stage.material("print", 2), (0, 0, -3))
    for x, z, prop in ((-0.3, -0.5, furniture.table), (1.8, -2, furniture.sofa), (-1.8, -2.5, furniture.shelves)):
        with stage.at(x, 0, z):
            prop(stage)
    return Renderer(stage.pieces, stage.textures)


@pytest.fixture(scope="module")
def pictures(renderer):
    rng = np.random.default_rng(1)
    lighting, film = Lighting(np.array([6, 3, 6]), rng), Film.random(rng)
    return [renderer.picture(K, T, lighting, film, rng) for T in PATH]


@pytest.fixture(scope="module")
def result(pictures, tmp_path_factory):
    return unicon3r_cli.reconstruct(write_video(tmp_path_factory.mktemp("room") / "room.mp4", pictures))


def test_the_path_has_the_true_shape_and_about_the_true_length(result):
    got, want = invert(result.T_world_cam[0]) @ result.T_world_cam, invert(PATH[0]) @ PATH
    scale = np.linalg.norm(want[-1, :3, 3]) / np.linalg.norm(got[-1, :3, 3])
    assert result.meta["camera"] == "moving"
    assert 0.65 < scale < 1.5
    assert np.abs(scale * got[:, :3, 3] - want[:, :3, 3]).max() < 0.12
    assert np.degrees(np.linalg.norm(to_axis_angle((invert(got) @ want)[:, :3, :3]), axis=1)).max() < 3


def test_up_is_up_and_the_floor_is_at_zero(result):
    assert np.degrees(np.arccos((result.T_world_cam[:, 1, :3] * PATH[:, 1, :3]).sum(1))).max() < 6
    assert np.mean(abs(result.scene_points[:, 1]) < 0.03) > 0.1
    assert np.mean(result.scene_points[:, 1] < -0.25) < 0.03


def test_the_scene_has_the_room_s_depth(result, renderer):
    points = transform(invert(result.T_world_cam[15]), result.scene_points)
    truth = renderer.truth(K, PATH[15], *SIZE).depth
    cells, inside = pixel_index(project(result.intrinsics[15], points), truth.shape)
    ratios = (points[:, 2] / truth[cells])[inside]
    assert np.median(abs(ratios / np.median(ratios) - 1)) < 0.1


def test_a_clip_with_nobody_in_it_writes_every_format(result, pictures, tmp_path):
    source = write_video(tmp_path / "room.mp4", pictures)
    for suffix in ("glb", "npz", "ply", "mp4"):
        unicon3r_cli.save(result, tmp_path / f"out.{suffix}", source=source)
        assert (tmp_path / f"out.{suffix}").stat().st_size > 50_000
    assert unicon3r_cli.load(tmp_path / "out.npz").joints.shape == (0, 55, 3)


def test_noise_a_flash_and_a_passing_thing_do_not_move_a_fixed_camera(pictures, tmp_path):
    rng = np.random.default_rng(0)
    frames = [(pictures[0] + rng.normal(0, 4, pictures[0].shape)).clip(0, 255).astype("u1") for _ in range(30)]
    for index, frame in enumerate(frames):
        frame[60:240, 8 * index : 8 * index + 140] = pictures[-1][60:240, 130:270]
    frames[12][:] = 255
    result = unicon3r_cli.reconstruct(write_video(tmp_path / "still.mp4", frames))
    assert (result.T_world_cam == result.T_world_cam[0]).all()


def test_a_camera_that_comes_back_is_where_it_started_and_sees_the_same_scene(pictures, result, tmp_path):
    both_ways = unicon3r_cli.reconstruct(write_video(tmp_path / "back.mp4", pictures + pictures[::-1]))
    assert np.linalg.norm(both_ways.T_world_cam[-1, :3, 3] - both_ways.T_world_cam[0, :3, 3]) < 0.06
    assert len(both_ways.scene_points) < 1.5 * len(result.scene_points)
