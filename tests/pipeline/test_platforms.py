"""What can be checked of Windows and macOS on any system."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import write_video

import unicon3r_cli
from unicon3r_cli.core.layers import choose_device
from unicon3r_cli.core.options import Options
from unicon3r_cli.media.encode import write_mp4
from unicon3r_cli.media.frames import Source
from unicon3r_cli.pipeline import Pipeline
from unicon3r_cli.result import FRAME_FIELDS

STORED = Path(__file__).parents[1] / "data" / "result_v1.npz"
PACKAGE = Path(unicon3r_cli.__file__).parent


def test_a_preview_needs_no_other_process_and_holds_each_frame_as_long_as_it_lasted(tmp_path, monkeypatch):
    result = unicon3r_cli.load(STORED).kept(FRAME_FIELDS, np.array([0, 1, 2, 2]))
    result = replace(result, time=np.array([0, 0.04, 0.08, 0.2]))
    result.meta["options"].update(start=0, end=None, fps=None)
    width, height = result.image_size
    pictures = [np.full((height, width, 3), grey, "u1") for grey in (40, 90, 140, 190)]
    source = write_video(tmp_path / "source.mkv", pictures, [0, 40, 80, 200])
    monkeypatch.delattr(subprocess, "Popen")
    unicon3r_cli.save(result, tmp_path / "a.mp4", source=source)
    frames = list(Source(tmp_path / "a.mp4").frames())
    assert [frame.time for frame in frames] == pytest.approx(np.arange(6) / 25)
    assert [frame.rgb[0, 0, 0] for frame in frames] == pytest.approx([40, 90, 140, 140, 140, 190], abs=3)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_the_encoder_says_why_it_could_not_write():
    with pytest.raises(OSError, match="No space left"):
        write_mp4(Path("/dev/full"), iter([(np.zeros((48, 64, 3), "u1"), 2)]), 25)


@pytest.mark.parametrize("earlier", ["os", "cv2"])
def test_macos_does_not_warn_of_two_copies_of_libavdevice(tmp_path, earlier):
    for name, other in (("av", "cv2"), ("cv2", "av")):
        warning = f"import os, sys\nif {other!r} in sys.modules: os.write(2, b'objc: implemented in both')"
        (tmp_path / f"{name}.py").write_text(warning)
    code = (
        f"import os, sys, {earlier}; sys.platform = 'darwin'; import unicon3r_cli.media, av, cv2; os.write(2, b'ours')"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True).stderr == b"ours"


def test_only_the_media_package_loads_pyav():
    importers = [
        path for path in PACKAGE.rglob("*.py") if re.search(r"^ *(import|from) av\b", path.read_text("utf-8"), re.M)
    ]
    assert {path.parent for path in importers} == {PACKAGE / "media"}


@pytest.mark.parametrize(
    ("found", "chosen"), [(torch.device("mps"), "mps"), (torch.device("cuda"), "cuda"), (None, "cpu")]
)
def test_auto_takes_the_gpu_that_torch_has(monkeypatch, found, chosen):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: found)
    monkeypatch.setattr(torch, "zeros", lambda *_, **__: None)
    assert choose_device("auto") == torch.device(chosen)
    assert choose_device("cpu") == torch.device("cpu")


def test_no_network_is_given_float64_which_mps_lacks(walker_photo, monkeypatch):
    def from_numpy(array):
        kinds.add(array.dtype)
        return original(array)

    kinds = set()
    original = torch.from_numpy
    monkeypatch.setattr(torch, "from_numpy", from_numpy)
    assert Pipeline("cpu").run(walker_photo, Options()).people
    assert kinds == {np.dtype("float32")}
