"""An output's whole set of files: what is replaced, what is removed, and what is never touched."""

import json
import os
import stat
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from madeup import Command, contents, made_up, shown
from PIL import Image

import unicon3r_cli
from unicon3r_cli import Unicon3rError, save
from unicon3r_cli.core.files import atomic

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
SETS = {
    "a.bvh": None,
    "a.trc": None,
    "a.npz": "amass",
    "a.tum": None,
    "a.ply": None,
    "a": "colmap",
    "a.scene": "nerfstudio",
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (folder := tmp_path / "here").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    (tmp_path / "clip.mp4").touch()
    monkeypatch.setattr("unicon3r_cli.export.cameras.source_frames", lambda *_: [np.zeros((32, 32, 3), "u1")])
    return Command(monkeypatch, capsys)


def put(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def filmed(folder, frames):
    """A result and the folder of pictures that it is of."""
    folder.mkdir()
    for frame in range(frames):
        Image.new("RGB", (48, 32), (frames, frame, 0)).save(folder / f"{frame}.png")
    return replace(made_up(frames), time=np.arange(frames) / 30, image_size=np.array([48, 32]))


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(("first", "then"), [(3, 2), (2, 1), (1, 2)])
def test_a_rerun_leaves_what_a_first_run_would(here, tmp_path, name, first, then):
    save(made_up(6, first, first), name, format=SETS[name])
    for folder in (here, tmp_path / "fresh"):
        save(made_up(4, then, then, lift=1), folder / name, format=SETS[name])
    assert contents(here) == contents(tmp_path / "fresh")
    assert {path.name for path in here.iterdir()} == {path.name for path in (tmp_path / "fresh").iterdir()}


def test_a_rerun_that_finds_nobody_removes_the_old_people_and_is_done(command, here):
    save(made_up(people=2), "a.bvh")
    command.result = made_up(people=0)
    assert command("reconstruct ../clip.mp4 -o a.bvh").written == []
    assert shown(here) == set()
    assert "done already" in command("reconstruct ../clip.mp4 -o a.bvh --skip-done").said


@pytest.mark.parametrize(
    ("name", "mine"),
    [
        ("a.bvh", "a_person1.bvh"),
        ("a.npz", "a_person0.npz"),
        ("a.tum", "a_shot1.tum"),
        ("a.ply", "a_shot0_people/frame_000001.ply"),
        ("a", "a_shot1/sparse/cameras.txt"),
    ],
)
def test_a_file_that_has_one_of_our_names_is_never_replaced(command, here, name, mine):
    put(mine)
    with pytest.raises(Unicon3rError, match="is in the way"):
        save(made_up(4, 2, 2), name, format=SETS[name])
    done = command(f"reconstruct ../clip.mp4 -o {name} " + (f"--format {SETS[name]}" if SETS[name] else ""))
    assert (done.status, command.reconstructed) == (1, [])
    assert contents(here) == {mine: b"mine"}


def test_only_what_we_wrote_and_nobody_changed_is_removed(here):
    save(made_up(6, 3), "a.ply")
    save(made_up(6, 3), "a.bvh")
    mine = ["a_people/frame_000005.ply", "a_people/frame_009999.ply", "a_person2.bvh", "a_person7.bvh"]
    for name in mine:
        put(name)
    save(made_up(1, 1), "a.ply")
    save(made_up(1, 1), "a.bvh")
    assert shown(here) == {*mine, "a.ply", "a_people/frame_000000.ply", "a.bvh"}
    with pytest.raises(Unicon3rError, match=r"a_person2\.bvh is in the way"):
        save(made_up(6, 3), "a.bvh")


def test_a_part_that_was_made_read_only_is_kept(here):
    save(made_up(people=3), "a.bvh")
    Path("a_person2.bvh").chmod(0o444)
    save(made_up(people=1), "a.bvh")
    assert shown(here) == {"a.bvh", "a_person2.bvh"}


ASTRAY = json.dumps({"files": {str(Path(__file__).resolve()): []}, "format": ".bvh", "whole": True, "footage": None})


@pytest.mark.parametrize("record", ["", "[]", '{"files": 1}', '{"files": {"a_per', pytest.param(ASTRAY, id="astray")])
def test_with_a_damaged_record_only_the_same_files_are_written_again(here, record):
    save(made_up(people=2), "a.bvh")
    put(".a.bvh.unicon3r", record)
    with pytest.raises(Unicon3rError, match="is in the way"):
        save(made_up(people=2, lift=1), "a.bvh")
    save(made_up(people=2), "a.bvh")
    save(made_up(people=1), "a.bvh")
    assert shown(here) == {"a.bvh"}


def test_a_folder_with_an_empty_marker_is_ours(here):
    for name, text in ((".unicon3r", ""), ("sparse/cameras.txt", "old"), ("trained.bin", "mine")):
        put(f"a/{name}", text)
    save(made_up(), "a", format="colmap")
    assert "PINHOLE" in Path("a/sparse/cameras.txt").read_text()
    assert Path("a/trained.bin").read_text() == "mine"


def test_a_folder_may_be_moved_and_may_hold_both_formats(here):
    save(made_up(), "a", format="colmap")
    Path("a").rename("b")
    for lift, name in enumerate(("nerfstudio", "colmap", "nerfstudio")):
        save(made_up(lift=lift), "b", format=name)
    assert {"b/transforms.json", "b/sparse/cameras.txt"} < shown(here)


def test_a_camera_folder_keeps_only_the_pictures_of_its_result(here, tmp_path):
    longer = filmed(tmp_path / "longer", 3)
    shorter = filmed(tmp_path / "shorter", 2)
    for result, source, pictures in [
        (longer, tmp_path / "longer", 3),
        (shorter, tmp_path / "shorter", 2),
        (shorter, None, 2),
        (longer, None, 0),
    ]:
        save(result, "a", format="colmap", source=source)
        assert len(list(here.glob("a/images/*"))) == pictures


def test_export_never_writes_or_removes_its_input(command, here):
    save(made_up(people=2), "a_person0.npz")
    save(made_up(), "b.npz")
    save(made_up(complete=False), "b.npz")
    before = contents(here)
    for line in ("a_person0.npz -o a.npz --format amass", "b_incomplete.npz -o b.npz"):
        done = command(f"export {line}")
        assert done.status == 2
        assert "it is the input" in done.said
    assert contents(here) == before


@pytest.mark.parametrize(
    ("inputs", "out", "words"),
    [
        ("a.mp4 a_person0.mp4", "-o {stem}.bvh", "one file"),
        ("a_shot1.mp4 A.mp4", "-o {stem}.ply", "one file"),
        ("a.mp4 a_incomplete.mp4", "", "one file"),
        ("a.mp4 a_shot0.mp4", "-o out/{stem} --format colmap", "one file"),
        ("a.mp4", "-o b.trc -o b_person3.trc", "one file"),
        ("a_incomplete.mp4", "-o a.mp4", "could replace the input"),
        ("a_shot0/images", "-o a --format colmap", "could replace the input"),
    ],
)
def test_names_that_could_meet_are_refused_at_the_start(command, inputs, out, words):
    for name in inputs.split():
        put(name if name.endswith(".mp4") else f"{name}/frame_000000.jpg")
    done = command(f"reconstruct {inputs} {out}")
    assert (done.status, command.reconstructed) == (2, [])
    assert words in done.said


def test_names_that_only_look_alike_are_allowed(command):
    names = ["a_person0", "a_person1", "a_shot0", "a_personal"]
    for name in names:
        put(f"{name}.mp4")
    done = command(f"reconstruct {'.mp4 '.join(names)}.mp4 -o {{stem}}.bvh")
    assert done.written == [f"{name}.bvh" for name in names]


@pytest.mark.parametrize("fault", [OSError(5, "Input/output error"), KeyboardInterrupt()])
@pytest.mark.parametrize("links", [True, False])
def test_a_fault_at_any_move_leaves_the_old_set_whole(here, monkeypatch, fault, links):
    def failing(source, target):
        nonlocal left
        left -= 1
        if left == 0:
            raise fault
        return rename(source, target)

    save(made_up(6, 1, 3), "a.tum")
    before = contents(here)
    rename = Path.replace
    monkeypatch.setattr(Path, "replace", failing)
    if not links:
        monkeypatch.setattr(os, "link", Mock(side_effect=PermissionError))
    for move in range(1, 6):
        left = move
        with pytest.raises((Unicon3rError, KeyboardInterrupt)):
            save(made_up(4, 1, 2, lift=1), "a.tum")
        assert contents(here) == before


def test_a_run_killed_at_any_move_is_not_done_and_can_be_run_again(command, tmp_path, monkeypatch):
    def watched(source, target):
        rename(source, target)
        moments.append({name: data for name, data in contents(Path()).items() if ".unicon3r-" not in name})

    save(made_up(6, 1, 3), "a.tum")
    command.result = made_up(4, 1, 2, lift=1)
    moments = []
    rename = Path.replace
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", watched)
        save(command.result, "a.tum")
    assert len(moments) == 5
    for number, files in enumerate(moments):
        (folder := tmp_path / str(number)).mkdir()
        for name, data in files.items():
            (folder / name).write_bytes(data)
        assert command(f"reconstruct ../clip.mp4 -o ../{number}/a.tum --skip-done").status == 0
        assert contents(folder) == moments[-1]


def test_one_output_that_fails_does_not_cost_the_others(command, here):
    done = command("reconstruct ../clip.mp4 -o a.png -o a.npz")
    assert done.status == 1
    assert shown(here) == {"a.npz"}


@pytest.mark.parametrize(
    ("out", "lost"),
    [
        ("a.bvh", "a_person1.bvh"),
        ("a.tum", "a_shot0.tum"),
        ("a.ply", "a_shot1_people/frame_000001.ply"),
        ("a --format colmap", "a_shot1/sparse/images.txt"),
    ],
)
def test_skip_done_wants_every_file(command, out, lost):
    command.result = made_up(4, 2, 2)
    line = f"reconstruct ../clip.mp4 --skip-done -o {out}"
    assert command(line).written
    assert not command(line).written
    Path(lost).unlink()
    assert command(line).written
    assert Path(lost).exists()


def test_an_empty_folder_is_not_done(command):
    Path("a").mkdir()
    assert command("reconstruct ../clip.mp4 --skip-done -o a --format colmap").written == ["a"]


@pytest.mark.parametrize("name", ["a.glb", *SETS])
def test_an_incomplete_result_goes_beside_a_whole_one_until_a_complete_run(command, here, tmp_path, name):
    named = SETS.get(name)
    save(made_up(4, 2, 2), name, format=named)
    before = contents(here)
    for lift in (1, 2):
        save(made_up(2, complete=False, lift=lift), tmp_path / "part.npz")
        done = command(f"export ../part.npz -o {name} " + (f"--format {named}" if named else ""))
        assert done.written == [name.replace("a", "a_incomplete", 1)]
    assert before.items() < contents(here).items()
    save(made_up(4, 2, 2), name, format=named)
    assert contents(here) == before


def test_an_incomplete_export_has_a_note_and_is_not_done(command, here):
    save(made_up(complete=False), "a.glb")
    assert shown(here) == {"a.glb", "a.glb.incomplete"}
    assert command("reconstruct ../clip.mp4 -o a.glb --skip-done").written == ["a.glb"]
    assert contents(here).keys() == {"a.glb"}


@pytest.mark.parametrize("name", ["a.glb", "a.bvh"])
def test_a_whole_output_that_is_called_incomplete_is_left_alone(here, name):
    other = name.replace("a", "a_incomplete", 1)
    save(made_up(lift=1), other)
    save(made_up(), name)
    with pytest.raises(Unicon3rError, match="is in the way"):
        save(made_up(complete=False), name)
    assert shown(here) == {name, other}


def test_the_demo_does_not_replace_a_video_of_the_user_s(command, here, monkeypatch):
    monkeypatch.setattr("unicon3r_cli.backends.downloads.fetch", lambda *_: Path("../clip.mp4"))
    put("demo_preview.mp4")
    assert "demo_preview.mp4 exists" in command("demo").said
    assert contents(here) == {"demo_preview.mp4": b"mine"}


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_and_gets_a_new_time(here, mode):
    def write_all(lift):
        for name in ("a.glb", "a.ply", "a.bvh"):
            save(made_up(people=2, lift=lift), name)
        with atomic(Path("weights")) as scratch:
            scratch.write_text(str(lift))

    write_all(0)
    for name in shown(here):
        Path(name).chmod(mode)
        os.utime(name, (0, 0))
    write_all(1)
    assert {stat.S_IMODE(Path(name).stat().st_mode) for name in shown(here)} == {mode}
    assert all(Path(name).stat().st_mtime > 0 for name in shown(here))


@posix
def test_a_file_is_private_while_it_is_written_and_ordinary_afterwards(here):
    with atomic(here / "new") as scratch:
        scratch.touch()
        assert stat.S_IMODE(scratch.parent.stat().st_mode) == 0o700
    (here / "plain").touch()
    assert (here / "new").stat().st_mode == (here / "plain").stat().st_mode


def test_the_current_folder_takes_its_shots_inside(here, tmp_path):
    assert save(made_up(shots=2), ".", format="nerfstudio") == [Path("shot0"), Path("shot1")]
    assert save(made_up(complete=False), ".", format="nerfstudio") == [Path("incomplete")]
    save(made_up(), ".", format="nerfstudio")
    assert {path.name for path in here.iterdir()} == {".unicon3r", "transforms.json", "points.ply"}
    assert list(tmp_path.iterdir()) == [here]


def test_a_folder_may_be_a_mount_point(here, monkeypatch):
    def disk(path):
        return next((mount for mount in mounts if Path(path).resolve().is_relative_to(mount)), None)

    def within_a_disk(move):
        def moved(source, target):
            if disk(source) != disk(target):
                raise OSError(18, "Invalid cross-device link")
            move(source, target)

        return moved

    mounts = [here / "a", here / "b_people"]
    for mount in mounts:
        (mount / "lost+found").mkdir(parents=True)
    monkeypatch.setattr(os.path, "ismount", lambda path: Path(path) in mounts)
    monkeypatch.setattr(os, "rename", within_a_disk(os.rename))
    monkeypatch.setattr(os, "replace", within_a_disk(os.replace))
    assert save(made_up(), "a", format="colmap") == [Path("a")]
    assert save(made_up(shots=2), "a", format="colmap") == [Path("a/shot0"), Path("a/shot1")]
    for frames in (3, 2):
        save(made_up(frames), "b.ply")
    assert len(list(here.glob("b_people/*.ply"))) == 2


@pytest.mark.parametrize("out", ["", "-o new/{stem}_motion.bvh", "-o {stem}_long/a.tum --skip-done"])
def test_an_over_long_name_fails_only_its_own_input(command, out):
    names = ["a.ts", "x" * 252 + ".ts", "y" * 300 + ".ts", "b.ts"]
    for name in (*names[:2], "b.ts"):
        put(name)
    done = command(f"reconstruct {' '.join(names)} {out}")
    assert (done.status, command.reconstructed) == (1, ["a.ts", "b.ts"])
    assert done.said.splitlines()[-1] == "2 of 4 inputs failed"


@pytest.mark.parametrize("suffix", [".glb", ".bvh", ".ply"])
def test_the_longest_name_has_room_for_its_parts_and_notes(command, here, suffix):
    name = "é" * 125 + suffix
    for complete in (True, False):
        command.result = made_up(4, 2, 2, complete)
        done = command(f"reconstruct ../clip.mp4 -o {name}")
        assert done.status == 0
        assert done.written
        assert set(done.written) <= shown(here)


def test_export_puts_the_result_s_name_for_stem(command, here):
    save(made_up(), "walk.npz")
    assert command("export walk.npz -o out/{stem}.glb").written == [str(Path("out/walk.glb"))]
    assert shown(here) == {"walk.npz", "out/walk.glb"}


def test_the_summary_says_where_somebody_is_missing_the_camera_was_lost_and_why_it_ends(command):
    gappy = [*range(25), *range(51, 100)]
    result = made_up(100, [gappy, *[range(100)] * 3, range(60), [0, 2], [5]], complete=False)
    result.camera_lost[75:81] = True
    command.result = replace(result, meta=result.meta | {"cut_short": "the file is cut short"})
    lines = command("reconstruct ../clip.mp4 -o a.npz").said.splitlines()
    assert lines[1:3] == [
        "  incomplete, ending at 4.0 s: the file is cut short",
        "  the camera was lost in 6 frames: 3.0 to 3.2 s",
    ]
    assert [line for line in lines if "gaps" in line] == [
        "    has gaps in 26 frames: 1.0 to 2.0 s",
        "  and 2 more, 1 of them with gaps",
    ]
    assert json.loads(str(np.load("a.npz")["meta"]))["cut_short"] == "the file is cut short"
    assert not unicon3r_cli.load("a.npz").complete
