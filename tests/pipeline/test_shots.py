"""Cuts, blank frames, and `--refine`."""

from itertools import islice

import numpy as np
import pytest
import trimesh
from conftest import write_video

import unicon3r_cli
from unicon3r_cli.backends.compact.model import CompactModel
from unicon3r_cli.core.imaging import resize
from unicon3r_cli.core.metrics import camera_errors
from unicon3r_cli.core.options import Options
from unicon3r_cli.data.videos import Walk
from unicon3r_cli.media.frames import Source
from unicon3r_cli.pipeline import Pipeline


def test_a_cut_starts_a_new_world_and_a_flash_or_a_black_frame_does_not(sample_clip, tmp_path):
    pictures = [resize(frame.rgb, 1280, 720) for frame in islice(Source(sample_clip, start=5).frames(), 16)]
    park, closer = [resize(x, 640, 360) for x in pictures[:10]], [x[360:, 160:800] for x in pictures[10:]]
    park[4], park[6] = 0 * park[4], (1.5 * park[6]).clip(max=255).astype("u1")
    clip = write_video(tmp_path / "cut.mp4", [*park, *closer])
    result = unicon3r_cli.reconstruct(clip)
    assert result.shot.tolist() == [0] * 10 + [1] * 6
    assert result.camera_lost[4]
    first, second = result.shots()
    assert max(first.people) < min(second.people)
    assert np.ptp(first.T_world_cam, axis=0).max() < 0.05
    assert second.frame[0] == 0
    assert [path.name for path in unicon3r_cli.save(result, tmp_path / "a.tum")] == ["a_shot0.tum", "a_shot1.tum"]
    assert {"scene_0", "scene_1"} <= set(trimesh.load(*unicon3r_cli.save(result, tmp_path / "a.glb")).geometry)
    assert unicon3r_cli.save(result, tmp_path / "a.mp4", source=clip)[0].stat().st_size > 10_000


def test_refining_takes_drift_out_of_the_camera_and_turns_no_joint(textures, tmp_path):
    video = Walk(5, indoors=True, metres=4, fps=5, size=(384, 224)).video(textures)
    video.write(tmp_path / "walk.mp4")
    evidence, pipeline = list(CompactModel().observe(Source(tmp_path / "walk.mp4").frames())), Pipeline()
    for seen in evidence:  # keyframes share these arrays, so they drift too
        seen.T_odom_cam[0, 3] += 0.2 * np.sin(seen.time)
    online, refined = (pipeline.build(evidence, Options(refine=refine), {}) for refine in (False, True))
    before, after = (
        camera_errors(result.T_world_cam, video.shot.T_world_cam)["ate_cm"] for result in (online, refined)
    )
    assert after < 0.7 * before
    assert len(online.pose) > len(online.time) / 2
    assert refined.pose[:, 1:] == pytest.approx(online.pose[:, 1:])
