"""Damaged results and models, full disks, kills, odd names and long results."""

import io
import json
import os
import socket
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from madeup import STORED, made_up

import unicon3r_cli
from unicon3r_cli import Unicon3rError
from unicon3r_cli.cli import batch
from unicon3r_cli.core.options import Options
from unicon3r_cli.result import FRAME_FIELDS, ROW_FIELDS


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("pose", None),
        ("pose", lambda x: x[:2]),
        ("pose", lambda x: x * np.nan),
        ("shape", lambda x: x[:, :4]),
        ("contact", lambda x: x[:, :99]),
        ("time", lambda x: x * 0),
        ("time", lambda x: x.astype(str)),
        ("frame", lambda x: x + 1),
        ("frame", lambda x: x - 1),
        ("frame", lambda x: x[::-1]),
        ("faces", lambda x: x + 1),
        ("T_world_cam", lambda x: x * 0),
        ("part_names", lambda x: x[::-1]),
        ("meta", lambda x: "{"),
        ("meta", lambda x: "[]"),
        ("meta", lambda x: json.dumps(json.loads(str(x)) | {"body": "anny"})),
        ("meta", lambda x: json.dumps(json.loads(str(x)) | {"options": {}})),
    ],
)
def test_a_result_that_does_not_hold_together_is_called_damaged(tmp_path, key, change):
    arrays = dict(np.load(STORED))
    old = arrays.pop(key)
    np.savez(tmp_path / "bad.npz", **arrays | ({key: change(old)} if change else {}))
    with pytest.raises(Unicon3rError, match=r"bad\.npz is damaged"):
        unicon3r_cli.load(tmp_path / "bad.npz")


def test_a_changed_bit_is_noticed_or_does_no_harm(tmp_path):
    whole, good = STORED.read_bytes(), unicon3r_cli.load(STORED)
    for place in (*range(0, len(whole), 997), *range(len(whole) - 1200, len(whole), 11)):
        (data := bytearray(whole))[place] ^= 1 << place % 8
        (tmp_path / "bad.npz").write_bytes(data)
        try:
            result = unicon3r_cli.load(tmp_path / "bad.npz")
        except Unicon3rError as error:
            assert "is damaged" in str(error)
        else:
            assert all(np.array_equal(value, getattr(good, name)) for name, value in vars(result).items())


def test_an_array_that_declares_terabytes_is_called_damaged(tmp_path):
    (path := tmp_path / "bad.npz").write_bytes(STORED.read_bytes())
    shape = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 3000, 3)}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), shape)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("vertices.npy", header.getvalue())
    with pytest.raises(Unicon3rError, match="is damaged"):
        unicon3r_cli.load(path)


@pytest.mark.parametrize(
    "grab",
    [
        lambda *_: np.empty(2**60, "u1"),
        lambda *_: torch.empty(2**58),
        lambda *_: cv2.resize(np.zeros((1, 1)), (2**28, 2**28)),
    ],
)
def test_running_out_of_memory_is_said_in_one_line(grab):
    with pytest.raises(Unicon3rError, match=r"^ran out of memory while reconstructing a\.mp4$"):
        batch.Job(Path("a.mp4"), [], Options()).run(SimpleNamespace(run=grab))


@pytest.mark.parametrize("name", ["a.glb", "a.ply"])
def test_a_disk_that_fills_as_it_is_flushed_keeps_the_old_files(tmp_path, monkeypatch, name):
    def full(_):
        raise OSError(28, "No space left on device")

    result = unicon3r_cli.load(STORED)
    unicon3r_cli.save(result, tmp_path / name)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(Unicon3rError, match="No space left"):
        unicon3r_cli.save(replace(result, translation=result.translation + 1), tmp_path / name)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_what_a_killed_run_left_is_cleared_once_it_is_old(tmp_path):
    for name in (".unicon3r-killed00", ".unicon3r-running0"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "partial.mp4").touch()
        os.utime(tmp_path / name, (0, 0))
    os.utime(tmp_path / ".unicon3r-killed00" / "partial.mp4", (0, 0))
    unicon3r_cli.save(unicon3r_cli.load(STORED), tmp_path / "a.glb")
    assert {path.name for path in tmp_path.iterdir()} == {".unicon3r-running0", "a.glb"}


def test_outputs_may_have_odd_names(call_command, tmp_path):
    names = ["[red]é: 100%d.glb", "-a.bvh", "file:b.PLY"]
    done = call_command("export", STORED, *(f"--out={name}" for name in names), cwd=tmp_path)
    assert done.stdout.splitlines() == names
    assert all((tmp_path / name).stat().st_size for name in names)


def test_a_closed_port_is_refused_before_ray_starts_trying(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray would try for 40 s"))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with socket.socket() as closed, pytest.raises(Unicon3rError, match="cannot reach Ray"):
        closed.bind(("127.0.0.1", 0))
        next(batch.on_ray([], {}, f"127.0.0.1:{closed.getsockname()[1]}"))


@pytest.mark.parametrize("name", ["a.glb", "a.csv", "a.trc"])
def test_a_long_result_is_written_in_little_memory(tmp_path, name):
    frames = np.arange(4000)
    result = unicon3r_cli.load(STORED).kept(ROW_FIELDS + FRAME_FIELDS, frames % 3)
    result = replace(result, frame=frames, time=frames / 30)
    assert peak_memory(lambda: unicon3r_cli.save(result, tmp_path / name)) < 25e6


def peak_memory(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "people"), [("a.trc", 3), ("a.bvh", 1), ("a.glb", 20)])
def test_passers_by_cost_little_more_memory_in_a_long_clip_than_in_a_short_one(tmp_path, name, people):
    def peak(frames):
        result = made_up(frames, [range(10 * person, 10 * person + 9) for person in range(people)])
        return peak_memory(lambda: unicon3r_cli.save(result, tmp_path / name))

    assert peak(10_000) < peak(200) + 2e6
