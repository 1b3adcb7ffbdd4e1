import logging
import os
import subprocess
import sys
from contextlib import chdir
from fractions import Fraction

import av
import imageio_ffmpeg
import numpy as np
import pytest
from golden import Golden
from PIL import Image

import unicon3r_cli
from unicon3r_cli.backends.downloads import SAMPLE_CLIP, fetch
from unicon3r_cli.body.model import default_body
from unicon3r_cli.cli.main import main
from unicon3r_cli.data.datasets.bodies import Bodies
from unicon3r_cli.data.sets.textures import Textures
from unicon3r_cli.media.frames import Source


def run_command(*arguments, cwd=None, **environment):
    """In a new process, for what depends on one: imports, signals, and settings that libraries read only once."""
    command = [sys.executable, "-m", "unicon3r_cli", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)


def ffmpeg(*arguments):
    subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *map(str, arguments)], check=True)


def write_video(path, pictures, milliseconds=None):
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"crf": "14"})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts = milliseconds[index] if milliseconds else 40 * index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.fixture
def call_command(monkeypatch, capfd):
    """Like `run_command`, but in this process, which saves the seconds that importing torch takes."""
    log = logging.getLogger("unicon3r_cli")
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "level", log.level)
    monkeypatch.setattr("unicon3r_cli.cli.main.tune_memory", lambda: None)

    def call(*arguments, cwd="."):
        monkeypatch.setattr(sys, "argv", ["unicon3r", *map(str, arguments)])
        capfd.readouterr()
        with chdir(cwd), pytest.raises(SystemExit) as end:
            main()
        return subprocess.CompletedProcess(sys.argv, end.value.code, *capfd.readouterr())

    return call


@pytest.fixture(scope="session")
def textures():
    return Textures()


@pytest.fixture(scope="session")
def stairs_walk(textures, tmp_path_factory):
    """A rendered video in which a handheld camera follows somebody upstairs, and its result given their height."""
    from unicon3r_cli.data.videos import Walk

    video = Walk(3, indoors=True, stairs=1, fps=10, size=(448, 256)).video(textures)
    path = tmp_path_factory.mktemp("stairs") / "walk.mp4"
    video.write(path)
    height = default_body().stature(video.take.motion.shape)
    return video, unicon3r_cli.reconstruct(path, height=height, model="compact", device="cpu")


@pytest.fixture(scope="session")
def sample_clip():
    """A tripod shot. A man jumps on a roof and flips off it, and a woman walks past on the grass."""
    return fetch(SAMPLE_CLIP)


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    done = run_command("demo", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder, done


@pytest.fixture(scope="session")
def demo(demo_run):
    return unicon3r_cli.load(demo_run[0] / "demo.npz")


@pytest.fixture(scope="session")
def walker_photo(sample_clip, tmp_path_factory):
    """Both people of the sample clip, standing in clear view."""
    path = tmp_path_factory.mktemp("photo") / "walker.png"
    Image.fromarray(next(Source(sample_clip, start=4).frames()).rgb).save(path)
    return path


@pytest.fixture(scope="session")
def bodies(tmp_path_factory):
    from standins import write_bodies

    return Bodies(write_bodies(tmp_path_factory.mktemp("bodies")))


@pytest.fixture(scope="session")
def miniature(textures):
    from standins import Miniature

    return Miniature(textures)


@pytest.fixture(scope="session")
def golden():
    return Golden()
