import json
import shutil

import numpy as np
import pytest
from PIL import Image

import unicon3r_cli


def test_each_photo_gets_a_line_of_json_and_its_own_files(call_command, walker_photo, tmp_path):
    shutil.copy(walker_photo, tmp_path / "[b] é.PNG")
    Image.new("RGB", (320, 240), "gray").save(tmp_path / "empty.jpg")
    (tmp_path / "broken.jpg").write_text("not a photo")
    outs = [word for suffix in ("png", "npz", "glb", "ply") for word in ("--out", f"out/{{stem}}.{suffix}")]
    done = call_command("contact", "[b] é.PNG", "broken.jpg", "empty.jpg", "--json", *outs, cwd=tmp_path)
    assert done.returncode == 1
    assert "broken.jpg" in done.stderr
    full, empty = map(json.loads, done.stdout.splitlines())
    assert (full["image"], len(full["people"]), empty["people"]) == ("[b] é.PNG", 2, [])
    for person in full["people"]:
        assert max(person["parts"]["left_foot"], person["parts"]["right_foot"]) > 0.5
        assert max(person["parts"][part] for part in ("head", "seat", "left_hand", "right_hand")) < 0.3
    assert unicon3r_cli.load(tmp_path / "out" / "[b] é.npz").people == [0, 1]
    red, green, _ = np.array(Image.open(tmp_path / "out" / "[b] é.png"))[:, -260:].astype(int).T
    assert (red > 2 * green + 20).sum() > 200  # soles, in the view from below
    assert len(list((tmp_path / "out").glob("empty.*"))) == 4


def test_the_table_names_the_photo_and_the_parts(call_command, walker_photo, tmp_path):
    shutil.copy(walker_photo, tmp_path / "[red]a.png")
    table = call_command("contact", "[red]a.png", cwd=tmp_path).stdout
    assert table.startswith("[red]a.png")
    assert "_foot" in table
    assert "head" not in table


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("a.png b.png --out one.npz", "{stem}"),
        ("a.png b.png --out {stem}.png", "is the input"),
        ("c.mp4", "not a photo"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(call_command, tmp_path, arguments, words):
    for name in ("a.png", "b.png", "c.mp4"):
        (tmp_path / name).write_text("kept")
    done = call_command("contact", *arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"] * 3
