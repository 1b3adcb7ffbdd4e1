import signal
import subprocess
import sys
import wave

import numpy as np
import pytest
from conftest import ffmpeg, run_command, write_video

import unicon3r_cli
from unicon3r_cli.backends.downloads import MODEL_FILES
from unicon3r_cli.core.options import Export
from unicon3r_cli.export.output import Output


@pytest.fixture
def folder(tmp_path):
    write_video(tmp_path / "clip.mp4", [np.zeros((48, 64, 3), "u1")] * 3)
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a video")
    (tmp_path / "text.jpg").write_text("not a photo")
    (tmp_path / "phone.HEIC").write_text("tiles")
    write_video(tmp_path / "taken.mp4", [np.zeros((48, 64, 3), "u1")])
    np.savez(tmp_path / "taken.npz", calibration=np.eye(3))
    (tmp_path / "nothing").mkdir()
    (tmp_path / "folder.glb").mkdir()
    with wave.open(str(tmp_path / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("[red]gone.mp4", 1, "[red]gone.mp4: no such file"),
        ("empty.mp4", 1, "is empty"),
        ("text.mp4", 1, "not a video"),
        ("text.jpg", 1, "not an image"),
        ("sound.wav", 1, "not a video"),
        ("phone.HEIC", 1, "not an image"),
        ("taken.mp4", 1, "taken.npz exists"),
        ("nothing", 1, "no frames"),
        ("clip.mp4 --out scene.fbx", 2, ".glb"),
        ("clip.mp4 --out text.mp4/scene.glb", 1, "cannot write"),
        ("clip.mp4 --out folder.glb", 1, "is a folder"),
        ("clip.mp4 --out clip.mp4", 2, "is the input"),
        ("nothing --out nothing/1.png", 2, "one of the input's frames"),
        ("clip.mp4 --body taken.npz --out taken.npz", 2, "is the input"),
        ("clip.mp4 --focal 24", 2, "write 24mm"),
        ("clip.mp4 --focal 50000", 2, "no lens has"),
        ("clip.mp4 --height 180", 2, "metres"),
        ("clip.mp4 --height tall", 2, "metres"),
        ("clip.mp4 --start 2 --end 1", 2, "after the start"),
        ("clip.mp4 --device abacus", 1, "abacus"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(call_command, folder, arguments, status, words):
    before = {path: path.stat().st_size for path in folder.rglob("*")}
    done = call_command("reconstruct", *arguments.split(), cwd=folder)
    assert (done.returncode, done.stdout) == (status, "")
    assert len(done.stderr.splitlines()) == 1
    assert words in done.stderr
    assert {path: path.stat().st_size for path in folder.rglob("*")} == before


@pytest.mark.parametrize(
    ("variable", "offline", "name"),
    [
        ("UNICON3R_CACHE", {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "nothing"}, "mediapipe"),
        ("HF_HUB_CACHE", {"HF_HUB_OFFLINE": "1"}, "facebook/dinov2-small"),
    ],
)
def test_a_failed_download_is_named(folder, variable, offline, name):
    done = run_command("reconstruct", "clip.mp4", cwd=folder, **{variable: str(folder / "cache")}, **offline)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("error: could not download")
    assert name in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_a_weights_folder_serves_a_machine_with_no_network(call_command, folder):
    assert call_command("models", "download", "--weights-dir", "models", cwd=folder).returncode == 0
    cache = str(folder / "cache")
    offline = {"UNICON3R_CACHE": cache, "HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": "1", "PIP_NO_INDEX": "1"}
    listed = run_command("models", "list", **offline).stdout.splitlines()
    assert {line.split()[0] for line in listed} == set(MODEL_FILES)
    assert all(line.endswith("not downloaded") for line in listed)
    done = run_command("reconstruct", "clip.mp4", "--weights-dir", "models", cwd=folder, **offline)
    assert done.stdout.split() == ["clip.glb", "clip.npz"]
    # The clip is black, which must give a result with nothing undefined in it.
    result = unicon3r_cli.load(folder / "clip.npz")
    assert np.isfinite(result.T_world_cam).all()
    assert len(result.scene_points) == 0

    (folder / "models" / "detr-resnet-50.safetensors").write_bytes(b"cut short")
    done = call_command("reconstruct", "clip.mp4", "--weights-dir", "models", cwd=folder)
    assert done.returncode == 1
    assert "detr-resnet-50.safetensors is damaged" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_exits_with_130_and_leaves_the_frames_done_and_the_old_output(sample_clip, tmp_path, number):
    command = [sys.executable, "-m", "unicon3r_cli", "reconstruct", sample_clip, "-o", "out.npz", "-o", "old.glb"]
    (tmp_path / "old.glb").write_text("earlier")
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Frames") for line in process.stderr)
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    result = unicon3r_cli.load(tmp_path / "out.npz")
    assert (tmp_path / "old.glb").read_text() == "earlier"
    assert (tmp_path / "old_incomplete.glb").stat().st_size > 10_000
    assert not result.meta["complete"]
    assert 0 < len(result.time) < 100
    assert not Output(tmp_path / "out.npz", Export()).is_done()


def test_help_loads_no_heavy_library():
    code = "import sys, unicon3r_cli.cli.main; print({'torch', 'numpy', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_video_that_breaks_off_gives_a_result_marked_incomplete(call_command, sample_clip, tmp_path):
    ffmpeg("-i", sample_clip, "-vf", "scale=320:-2,fps=5", "-movflags", "+faststart", tmp_path / "whole.mp4")
    whole = (tmp_path / "whole.mp4").read_bytes()
    (tmp_path / "part.mp4").write_bytes(whole[: len(whole) // 2])
    done = call_command("reconstruct", "part.mp4", "--out", "new/folder/part.npz", cwd=tmp_path)
    assert "breaks off" in done.stderr
    result = unicon3r_cli.load(tmp_path / "new/folder/part.npz")
    assert not result.meta["complete"]
    assert 0 < len(result.time) < 30
