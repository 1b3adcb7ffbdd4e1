"""Pipes, many inputs, Ray and the viewer."""

import json
import runpy
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
import pytest
from conftest import ffmpeg, run_command
from ray.cluster_utils import Cluster
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import unicon3r_cli

COMMAND = [sys.executable, "-m", "unicon3r_cli"]


@pytest.fixture(scope="module")
def clips(sample_clip, tmp_path_factory):
    """Two short clips and a bad one, after one run over all three."""
    folder = tmp_path_factory.mktemp("clips")
    for name, start in (("a", 4), ("c", 5)):
        ffmpeg("-ss", start, "-t", 1, "-i", sample_clip, "-vf", "scale=640:-2,fps=8", folder / f"{name}.mkv")
    (folder / "b.mkv").write_text("not a video")
    return folder, run_command("reconstruct", "a.mkv", "b.mkv", "c.mkv", "--out", "out/{stem}.npz", cwd=folder)


def same(a, b):
    a, b = unicon3r_cli.load(a), unicon3r_cli.load(b)
    return all(np.array_equal(getattr(a, name), getattr(b, name)) for name in ("joints", "contact", "scene_points"))


def test_a_bad_clip_fails_the_run_but_not_the_others(call_command, clips):
    folder, done = clips
    assert done.returncode == 1
    assert done.stdout.split() == ["out/a.npz", "out/c.npz"]
    assert "cannot read b.mkv" in done.stderr
    assert done.stderr.splitlines()[-1] == "1 of 3 inputs failed"
    done = call_command("reconstruct", "a.mkv", "c.mkv", "--out", "out/{stem}.npz", "--skip-done", cwd=folder)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "2 of 2 are done already\n")
    for arguments, words in [
        ("c.mkv -o one.glb", "would be written to one file"),
        ("a.mp4 -o {stem}.mp4", "is the input"),
    ]:
        (folder / "a.mp4").touch()
        done = call_command("reconstruct", "a.mkv", *arguments.split(), cwd=folder)
        assert done.returncode == 2
        assert words in done.stderr


def test_a_piped_video_gives_a_line_a_frame_and_the_file_s_result(clips):
    folder, command = clips[0], [*COMMAND, "reconstruct", "-", "--json", "-o", "piped.npz"]
    done = subprocess.run(command, input=(folder / "a.mkv").read_bytes(), capture_output=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["frame"] for line in lines] == list(range(8))
    assert np.shape(lines[-1]["people"][0]["joints"]) == (55, 3)
    assert same(folder / "piped.npz", folder / "out" / "a.npz")


def test_a_closed_pipe_ends_the_run_quietly(sample_clip, tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": tmp_path, "text": True}
    with subprocess.Popen([*COMMAND, "reconstruct", sample_clip, "--json"], **pipes) as process:
        assert json.loads(process.stdout.readline())["frame"] == 0
        process.stdout.close()
        assert all(line.startswith("Frames") for line in process.stderr)
    assert not list(tmp_path.iterdir())


def test_two_ray_nodes_give_one_process_s_results_though_a_worker_is_killed(clips, monkeypatch):
    def kill_a_worker():
        while not killed and not finished.wait(0.2):
            for process in psutil.Process().children(recursive=True):
                if process.is_running() and process.name().startswith("ray::_task"):
                    time.sleep(1)
                    process.send_signal(signal.SIGKILL)
                    return killed.append(process)

    folder, killed, finished = clips[0], [], threading.Event()
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps Ray on loopback
    node = {"num_cpus": 2, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        threading.Thread(target=kill_a_worker).start()
        done = run_command(
            "reconstruct", "a.mkv", "b.mkv", "c.mkv", "-o", "ray/{stem}.npz", "--ray", cluster.address, cwd=folder
        )
    finally:
        finished.set()
        cluster.shutdown()
    assert killed
    assert sorted(done.stdout.split()) == ["ray/a.npz", "ray/c.npz"], done.stderr
    assert done.stderr.splitlines()[-1] == "1 of 3 inputs failed"
    assert all(same(folder / "ray" / name, folder / "out" / name) for name in ("a.npz", "c.npz"))


def test_the_viewer_serves_this_machine_s_own_pages_only(clips):
    with subprocess.Popen([*COMMAND, "view", clips[0] / "out" / "a.npz"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            listening = psutil.Process(server.pid).net_connections()
            assert {socket.laddr.ip for socket in listening} == {"127.0.0.1"}
            assert b"<html" in build_opener(ProxyHandler({})).open(address).read().lower()
            connect(address.replace("http", "ws"), origin=address, proxy=None).close()
            with pytest.raises(InvalidStatus, match="403"):
                connect(address.replace("http", "ws"), origin="https://another.example", proxy=None)
            assert server.poll() is None
        finally:
            server.terminate()


def test_the_streaming_example_reports_feet(clips, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["live_contact.py", str(clips[0] / "a.mkv")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "live_contact.py"))
    assert "touches with left_foot" in capsys.readouterr().out
