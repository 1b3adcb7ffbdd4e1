import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from conftest import ffmpeg, write_video
from PIL import Image, ImageCms

from unicon3r_cli import Unicon3rError, reconstruct
from unicon3r_cli.core.errors import CutShort
from unicon3r_cli.media import limits
from unicon3r_cli.media.frames import Source
from unicon3r_cli.media.video import DECODER_OPTIONS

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
    Image.new("RGB", (64, 48)).save(tmp_path / "cover.jpg")
    Image.new("RGB", (40, 40)).save(tmp_path / "frame1_small.png")
    (tmp_path / "frame3.png").mkdir()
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
        ("100%d.mp4", "-vf scale=out_color_matrix=bt709:out_range=pc -colorspace bt709 -color_range pc -crf 10"),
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


def test_a_focal_length_comes_from_the_pitch_of_the_pixels_unless_the_photo_was_edited(tmp_path):
    (exif := Image.Exif()).get_ifd(0x8769).update({0x920A: 50.0, 0xA20E: 4000.0, 0xA002: 6400, 0xA003: 4800})
    Image.fromarray(PICTURE).save(tmp_path / "camera.jpg", exif=exif)
    exif[0x0131] = "an editor"
    Image.fromarray(PICTURE).save(tmp_path / "edited.jpg", exif=exif)
    assert Source(tmp_path / "camera.jpg").focal() == pytest.approx(50 * 4000 / 25.4 / 100)
    assert Source(tmp_path / "edited.jpg").focal() is None


def test_a_photo_s_colour_profile_is_followed_unless_it_is_damaged(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"tXYZ").replace(b"gXYZ", b"rXYZ").replace(b"tXYZ", b"gXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "GRB!".encode("utf-16-be"))
    Image.fromarray(PICTURE[..., [1, 0, 2]]).save(tmp_path / "swapped.png", icc_profile=swapped)
    Image.fromarray(PICTURE).save(tmp_path / "damaged.png", icc_profile=swapped[:99])
    assert_shows(tmp_path / "swapped.png", PICTURE)
    assert_shows(tmp_path / "damaged.png", PICTURE)


@pytest.mark.parametrize("name", ["a.jpg", "a.mp4", "a"])
def test_a_photo_may_have_the_wrong_suffix(tmp_path, name):
    Image.fromarray(PICTURE).save(tmp_path / name, "PNG")
    assert_shows(tmp_path / name, PICTURE)


def test_a_folder_of_turned_floating_point_tiffs_is_read(tmp_path):
    for number in range(2):
        Image.fromarray(np.rot90(PICTURE[..., 0] / np.float32(255))).save(tmp_path / f"{number}.tif", tiffinfo={274: 6})
    assert Source(tmp_path).check() == 2
    assert_shows(tmp_path, PICTURE[..., [0, 0, 0]])


def test_a_damaged_frame_in_a_folder_is_passed_over(tmp_path, caplog):
    for number in range(3):
        Image.fromarray(PICTURE).save(tmp_path / f"{number}.bmp")
    (tmp_path / "1.bmp").write_bytes((tmp_path / "1.bmp").read_bytes()[:500])
    assert times(tmp_path, fps=1) == [0, 2]
    assert "1.bmp" in caplog.text


def test_a_turned_interlaced_video_with_non_square_pixels_comes_out_upright(tmp_path):
    stored = write_video(tmp_path / "stored.mp4", [np.rot90(PICTURE, -1)[:, ::2]] * 3)
    ffmpeg("-i", stored, "-vf", "setsar=2,setfield=tff", "-flags", "+ildct", "-crf", 5, tmp_path / "fields.mp4")
    ffmpeg("-display_rotation", 90, "-i", tmp_path / "fields.mp4", "-c", "copy", tmp_path / "all.mp4")
    assert_shows(tmp_path / "all.mp4", PICTURE)


@pytest.mark.parametrize("name", ["a.mkv", "a.mov"])
def test_a_cover_in_the_first_stream_is_not_the_video(tmp_path, name):
    Image.new("RGB", (40, 40)).save(tmp_path / "cover.jpg")
    video = write_video(tmp_path / "plain.mp4", [PICTURE] * 5)
    ffmpeg("-i", tmp_path / "cover.jpg", "-i", video, "-map", 0, "-map", 1, "-c", "copy", tmp_path / name)
    assert_shows(tmp_path / name, PICTURE)


def test_a_video_keeps_its_first_size_and_ends_where_its_shape_changes(tmp_path):
    parts = PICTURE, PICTURE.repeat(2, 0).repeat(2, 1), np.rot90(PICTURE)
    data = [write_video(tmp_path / "part.h264", [picture] * 2).read_bytes() for picture in parts]
    (tmp_path / "call.h264").write_bytes(b"".join(data))
    frames = []
    with pytest.raises(CutShort, match="changes shape"):
        frames.extend(Source(tmp_path / "call.h264").frames())
    assert [frame.rgb.shape for frame in frames] == [PICTURE.shape] * 4


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", "-output_ts_offset 100"),
        ("a.webm", "-deadline realtime"),
        ("a.avi", ""),
        ("a.flv", ""),
        ("a.ts", ""),
        ("a.gif", ""),
        ("fragments.mp4", "-movflags frag_keyframe+empty_moov"),
    ],
)
def test_a_video_that_is_cut_short_says_so_after_its_frames(tmp_path, name, options):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=64x48:r=10:d=4", *options.split(), path := tmp_path / name)
    assert len(times(path)) == 40
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])
    frames = []
    with pytest.raises(CutShort, match="breaks off"):
        frames.extend(Source(path).frames())
    assert 0 < len(frames) < 40


def test_an_avi_that_was_written_to_a_pipe_is_whole(clean, tmp_path):
    ffmpeg("-i", clean, "-seekable", 0, tmp_path / "piped.avi")
    source = Source(tmp_path / "piped.avi")
    assert source.check() is None
    assert len(list(source.frames())) == len(list(Source(clean).frames()))


def test_a_picture_past_the_limit_ends_a_video_midway(tmp_path, monkeypatch):
    monkeypatch.setitem(DECODER_OPTIONS, "max_pixels", "10000")
    parts = PICTURE, PICTURE.repeat(4, 0).repeat(4, 1)
    data = [write_video(tmp_path / "part.h264", [picture] * 20).read_bytes() for picture in parts]
    (tmp_path / "grows.h264").write_bytes(b"".join(data))
    with pytest.raises(CutShort, match="breaks off"):
        times(tmp_path / "grows.h264")


@pytest.mark.parametrize("name", ["a.mkv", "a.wmv", "a.mp4"])
def test_sound_that_outlasts_the_picture_is_no_break(tmp_path, name):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=64x48:r=10:d=1", "-f", "lavfi", "-i", "sine=d=3", tmp_path / name)
    assert len(times(tmp_path / name)) == 10


@pytest.mark.parametrize("side", [9_500, 12_000, 60_000])
@pytest.mark.filterwarnings("error")
def test_a_photo_past_the_limit_is_refused_from_its_header(tmp_path, side):
    Image.new("RGB", (1, 1)).save(path := tmp_path / "huge.png")
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(Unicon3rError, match="limit of 80 megapixels"):
        Source(path).check()


def test_an_input_past_the_frame_limit_is_refused_or_ends_there(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FRAMES", 3)
    for number in range(4):
        Image.fromarray(PICTURE).save(tmp_path / f"{number}.png")
    for path in (tmp_path, write_video(tmp_path / "a.mp4", [PICTURE] * 4)):
        with pytest.raises(Unicon3rError, match="limit of 3 frames"):
            Source(path).check()
    untimed, frames = Source(write_video(tmp_path / "a.h264", [PICTURE] * 4)), []
    assert untimed.check() is None
    with pytest.raises(CutShort, match="limit of 3 frames"):
        frames.extend(untimed.frames())
    assert len(frames) == 3
