"""Files in a photo's format that hold several pictures."""

import numpy as np
import pytest
from PIL import Image

from unicon3r_cli.core.errors import CutShort, UsageError
from unicon3r_cli.media.frames import Source, check_photo

GREYS = [40, 90, 140, 190]
MILLISECONDS = [40, 100, 60, 50]
TIMES = [0, 0.04, 0.14, 0.2]


def write(path, kind, **options):
    first, *others = (Image.new("RGB", (64, 48), (grey,) * 3) for grey in GREYS)
    first.save(path, kind, save_all=True, append_images=others, **{"duration": MILLISECONDS} | options)
    return path


def greys(source):
    return [frame.rgb.mean() for frame in source.frames()]


def times(source):
    return [frame.time for frame in source.frames()]


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a.webp", "WEBP"), ("a.png", "PNG"), ("a.apng", "PNG"), ("a.avif", "AVIF"), ("a.mp4", "WEBP"), ("a.png", "GIF")],
)
def test_an_animation_is_a_video_with_its_own_times(tmp_path, name, kind):
    source = Source(write(tmp_path / name, kind))
    assert source.check() == 4
    assert greys(source) == pytest.approx(GREYS, abs=3)
    assert times(source) == pytest.approx(TIMES)
    assert times(Source(source.path, start=0.04, end=0.2)) == pytest.approx(TIMES[1:3])
    assert times(Source(source.path, fps=5)) == pytest.approx([0, 0.2])
    with pytest.raises(UsageError, match="not a photo"):
        check_photo(source.path)


def test_an_animation_without_times_runs_at_a_folder_s_rate(tmp_path):
    assert times(Source(write(tmp_path / "a.webp", "WEBP", duration=0))) == pytest.approx(np.arange(4) / 30)


def test_the_poster_of_an_animated_png_is_no_frame(tmp_path):
    source = Source(write(tmp_path / "a.png", "PNG", default_image=True, duration=40))
    assert source.check() == 3
    assert greys(source) == GREYS[1:]


@pytest.mark.parametrize("kind", ["PNG", "WEBP"])
def test_every_frame_of_an_animation_is_turned_upright(tmp_path, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    source = Source(write(tmp_path / "a", kind, exif=exif))
    assert [frame.rgb.shape for frame in source.frames()] == [(64, 48, 3)] * 4


def test_an_animation_that_is_cut_short_says_so_after_its_frames(tmp_path):
    data = write(tmp_path / "a.png", "PNG").read_bytes()
    (tmp_path / "a.png").write_bytes(data[: data.rindex(b"fdAT") + 12])
    frames = []
    with pytest.raises(CutShort):
        frames.extend(Source(tmp_path / "a.png").frames())
    assert len(frames) == 3


def test_pictures_that_are_not_used_are_mentioned_once(tmp_path, caplog):
    (tmp_path / "frames").mkdir()
    write(tmp_path / "frames" / "1.webp", "WEBP")
    for path in (write(tmp_path / "pages.tif", "TIFF"), tmp_path / "frames"):
        caplog.clear()
        source = Source(path)
        assert source.check() == 1
        assert greys(source) == pytest.approx(GREYS[:1], abs=3)
        assert caplog.text.count("holds several pictures") == 1


def test_a_phone_s_jpeg_with_a_gain_map_is_a_plain_photo(tmp_path, caplog):
    assert greys(Source(write(tmp_path / "a.jpg", "MPO"))) == pytest.approx(GREYS[:1], abs=3)
    assert not caplog.text
