"""A pipe whose writer has stalled."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from conftest import ffmpeg

import unicon3r_cli

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and named pipes")
PATIENCE = 60
COMMAND = [sys.executable, "-m", "unicon3r_cli", "reconstruct"]
FRAMES = 12
READER = """
import sys
from pathlib import Path
from unicon3r_cli.cli.interrupt import Interruption
from unicon3r_cli.core.errors import CutShort
from unicon3r_cli.media.frames import Source
from unicon3r_cli.core.prefetch import prefetch

with Interruption() as interruption, prefetch(Source(Path(sys.argv[1])).frames(), 4) as decoded:
    with prefetch((frame for frame in decoded), 4) as frames:
        for count in range(int(sys.argv[2])):
            next(frames)
            interruption.check()
        print("waiting", flush=True)
        if sys.argv[3] == "wait":
            try:
                next(frames)
            except CutShort:
                print("kept", flush=True)
"""


@pytest.fixture(scope="module")
def video(sample_clip, tmp_path_factory):
    """Uncompressed, so that the decoder holds no frame back."""
    path = tmp_path_factory.mktemp("pipe") / "a.y4m"
    ffmpeg("-ss", 4, "-i", sample_clip, "-vf", "scale=640:-2,fps=8", "-frames:v", FRAMES, path)
    return path.read_bytes()


@contextmanager
def stalled(command, data, folder, named=None):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    if named:
        os.mkfifo(folder / named)
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        try:
            with (folder / named).open("wb") if named else process.stdin as pipe:
                pipe.write(data)
                pipe.flush()
                yield process
        finally:
            process.kill()


@pytest.mark.parametrize("named", [None, "pipe"])
@pytest.mark.parametrize(("count", "said"), [(0, b""), (FRAMES, b"kept\n")])
def test_one_signal_ends_the_wait(video, tmp_path, named, count, said):
    command = [sys.executable, "-c", READER, named or "-", str(count), "wait"]
    with stalled(command, video if count else b"", tmp_path, named) as process:
        assert process.stdout.readline() == b"waiting\n"
        process.send_signal(signal.SIGTERM)
        process.wait(PATIENCE)
        assert process.stdout.read() == said
        assert process.stderr.read().endswith(b"KeyboardInterrupt\n")


def test_a_reader_that_has_had_enough_does_not_wait_for_the_writer(video, tmp_path):
    with stalled([sys.executable, "-c", READER, "-", str(FRAMES), "leave"], video, tmp_path) as process:
        assert process.wait(PATIENCE) == 0


def test_ctrl_c_writes_the_frames_done(video, tmp_path):
    with stalled([*COMMAND, "-", "-o", "a.npz"], video, tmp_path) as process:
        assert any(line.startswith(b"Frames") for line in process.stderr)
        with pytest.raises(subprocess.TimeoutExpired):  # by then it has run out of frames
            process.wait(5)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
        assert b"Traceback" not in process.stderr.read()
    result = unicon3r_cli.load(tmp_path / "a.npz")
    assert not result.meta["complete"]
    assert 0 < len(result.time) <= FRAMES
