import numpy as np
import pillow_heif
import pytest
from conftest import ffmpeg, write_video
from PIL import Image

from unicon3r_cli import Unicon3rError, reconstruct
from unicon3r_cli.media.frames import Source

# Four differently coloured quarters, so that any turn or mirror shows.
PICTURE = np.kron([[[220, 30, 30], [30, 220, 30]], [[30, 30, 220], [230, 230, 230]]], np.ones((24, 32, 1))).astype("u1")


def times(path, **options):
    return [frame.time for frame in Source(path, **options).frames()]


def assert_shows(path, picture):
    rgb = next(Source(path).frames()).rgb
    assert rgb.shape == picture.shape
    assert np.abs(rgb.astype(int) - picture).mean() < 8


def test_a_variable_frame_rate_keeps_its_timestamps(tmp_path):
    path = write_video(tmp_path / "a: [b].mkv", [PICTURE] * 5, [0, 40, 50, 200, 233])
    assert times(path) == pytest.approx([0, 0.04, 0.05, 0.2, 0.233])


def test_start_end_and_fps_choose_frames(tmp_path):
    path = write_video(tmp_path / "clip.mp4", [PICTURE] * 50)
    assert times(path, start=0.4, end=1.0, fps=5) == pytest.approx([0.4, 0.6, 0.8])
    assert Source(path).check() == 50
    with pytest.raises(Unicon3rError, match="no frames between"):
        Source(path, start=5).check()


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [[], ["-display_hflip"]])
def test_a_tagged_video_looks_as_it_does_in_a_player(tmp_path, degrees, mirror):
    plain, tagged = write_video(tmp_path / "plain.mp4", [PICTURE]), tmp_path / "tagged.MOV"
    ffmpeg("-display_rotation", degrees, *mirror, "-i", plain, "-c", "copy", tagged)
    ffmpeg("-i", tagged, tmp_path / "shown.png")
    assert_shows(tagged, np.array(Image.open(tmp_path / "shown.png")))


def test_non_square_pixels_are_made_square(tmp_path):
    ffmpeg("-i", write_video(tmp_path / "narrow.mp4", [PICTURE[:, ::2]]), "-vf", "setsar=2", tmp_path / "wide.mp4")
    assert_shows(tmp_path / "wide.mp4", PICTURE)


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    path = tmp_path / "titled.avi"
    ffmpeg("-i", write_video(tmp_path / "plain.mp4", [PICTURE]), "-metadata", "title=cafe!", "-q", 1, path)
    path.write_bytes(path.read_bytes().replace(b"cafe!", b"caf\xe9!"))
    assert_shows(path, PICTURE)


def test_a_photo_follows_its_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "photo.JPG", exif=exif, quality=95)
    assert_shows(tmp_path / "photo.JPG", PICTURE)


def test_sixteen_bit_grey_is_scaled(tmp_path):
    Image.fromarray(PICTURE[..., 0].astype("u2") * 257).save(tmp_path / "deep.png")
    assert_shows(tmp_path / "deep.png", PICTURE[..., [0, 0, 0]])


def test_a_folder_is_read_in_numeric_order_without_its_stray_files(tmp_path):
    for number in (10, 2, 1):
        Image.new("RGB", (64, 48), (number, 0, 0)).save(tmp_path / f"frame{number}.png")
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "._frame1.png").write_text("left by macOS")
    assert [frame.rgb[0, 0, 0] for frame in Source(tmp_path).frames()] == [1, 2, 10]
    assert times(tmp_path, fps=10) == pytest.approx([0, 0.1, 0.2])


def test_a_folder_of_mixed_sizes_is_refused_before_any_work(tmp_path):
    for number, size in enumerate([(64, 48), (64, 48), (48, 64)]):
        Image.new("RGB", size).save(tmp_path / f"{number}.png")
    with pytest.raises(Unicon3rError, match=r"2\.png"):
        Source(tmp_path).check()


def test_a_playlist_opens_no_other_file(tmp_path):
    write_video(tmp_path / "private.mp4", [PICTURE])
    (tmp_path / "clip.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(Unicon3rError, match="not a video"):
        Source(tmp_path / "clip.mp4").check()


@pytest.fixture(scope="module")
def clean(sample_clip, tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "clean.mkv"
    ffmpeg("-i", sample_clip, "-frames:v", 6, "-vf", "scale=320:180", "-c:v", "ffv1", "-an", path)
    return path


HDR = "zscale=tin=bt709:pin=bt709:min=bt709:rin=tv:p=bt2020:m=bt2020nc:npl=203:t={},format=yuv420p10le"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("hevc.MOV", "-c:v libx265 -x265-params log-level=none -crf 10"),
        ("pq.mkv", f"-vf {HDR.format('smpte2084')} -c:v ffv1"),
        ("hlg.mkv", f"-vf {HDR.format('arib-std-b67')} -c:v ffv1"),
        ("é [1].webm", "-crf 5 -b:v 0"),
        ("old.avi", "-q:v 1"),
        ("loop.gif", "-vf split[a][b];[a]palettegen[p];[b][p]paletteuse"),
        ("sound first.mkv", "-f lavfi -i anullsrc -map 1:a -map 0:v -shortest -crf 10"),
    ],
)
def test_each_kind_of_video_shows_the_clean_one_s_picture(clean, tmp_path, name, options):
    ffmpeg("-i", clean, *options.split(), tmp_path / name)
    assert_shows(tmp_path / name, next(Source(clean).frames()).rgb)


def test_an_interlaced_video_shows_no_combs(tmp_path):
    write_video(tmp_path / "fields.mp4", [np.roll(PICTURE, 8 * step, 1) for step in range(8)])
    ffmpeg(
        "-i", tmp_path / "fields.mp4", "-vf", "interlace=lowpass=0", "-flags", "+ildct", "-crf", 5, tmp_path / "a.mp4"
    )
    frames = list(Source(tmp_path / "a.mp4").frames())
    assert [frame.time for frame in frames] == pytest.approx([0, 0.08, 0.16, 0.24])
    assert abs(np.diff(frames[1].rgb[28:44].astype(int), axis=0)).mean() < 4


@pytest.mark.parametrize(("name", "mode"), [("a.heic", "RGB"), ("a.jpg", "CMYK"), ("a.png", "RGBA")])
def test_each_kind_of_photo_shows_the_clean_one_s_picture(tmp_path, name, mode):
    image = Image.fromarray(PICTURE).convert(mode)
    (pillow_heif.from_pillow(image) if name == "a.heic" else image).save(tmp_path / name, quality=95)
    assert_shows(tmp_path / name, PICTURE)


def test_a_photo_s_focal_length_is_used_unless_it_was_cropped(tmp_path):
    (exif := Image.Exif()).get_ifd(0x8769).update({0xA405: 26, 0xA002: 4032, 0xA003: 3024})
    Image.fromarray(PICTURE).save(tmp_path / "whole.jpg", exif=exif)
    Image.fromarray(PICTURE[:, :50]).save(tmp_path / "cropped.jpg", exif=exif)
    assert reconstruct(tmp_path / "whole.jpg").intrinsics[0, 0, 0] == pytest.approx(26 / 43.27 * 80)
    assert Source(tmp_path / "cropped.jpg").focal() is None
