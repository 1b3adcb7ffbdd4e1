"""Photos, and folders of them, as a viewer would show them."""

import math
import re
import struct
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from io import BytesIO
from logging import getLogger
from numbers import Real
from pathlib import Path

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, ImageOps

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.media.limits import check_pixels, too_large

log = getLogger(__name__)
SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif", ".ppm", ".pgm")
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "HEIF", "PPM")
"""Pillow knows more, and runs another program for some."""
FILM_DIAGONAL = 43.27
"""Millimetres, of the 35 mm film that photos give their focal length for."""
MILLIMETRES_IN_UNIT: dict[float, float] = {2: 25.4, 3: 10, 4: 1}
ANIMATED = ("PNG", "WEBP", "AVIF")
"""Those that may be timed sequences. FFmpeg reads GIFs."""
STRIP_ROWS = 64
"""Each step of a conversion copies, and a strip stays in the processor's cache."""
SIDEWAYS = (5, 6, 7, 8)
"""The EXIF orientations that swap width and height."""
CROP_TOLERANCE = 0.01
"""A photo whose aspect ratio has changed by more than this share has been cropped."""
MIN_FOCAL_DIAGONALS = 0.1
MAX_FOCAL_DIAGONALS = 100
"""A focal length outside these, in diagonals of the picture, is taken for a bad tag."""
Tag = ExifTags.Base

pi_heif.register_heif_opener()


def is_photo(path: Path) -> bool:
    """By its first bytes, or else by its name."""
    named = path.suffix.lower() in SUFFIXES
    with suppress(Unicon3rError):
        if path.is_file():  # a pipe can be read only once
            with _opened(path) as image:
                if image.format == "GIF":
                    return named and not _holds_several(image)
                return not _animation_frames(image)
    return named


def animation_length(path: Path) -> int:
    """In frames, or zero for any other kind of file."""
    with suppress(Unicon3rError):
        if path.is_file():
            with _opened(path) as image:
                return len(_animation_frames(image))
    return 0


def _animation_frames(image: Image.Image) -> range:
    """An animated PNG may begin with a poster, for viewers that cannot play it."""
    if image.format not in ANIMATED or not _holds_several(image):
        return range(0)
    return range(bool(image.info.get("default_image")), getattr(image, "n_frames", 0))


def _holds_several(image: Image.Image) -> bool:
    """A JPEG's other pictures do not count: they are thumbnails, depth maps or gain maps."""
    return image.format != "MPO" and getattr(image, "is_animated", False)


def read_animation(path: Path, usual_seconds: float) -> Iterator[tuple[float, Image.Image]]:
    """Each picture with its time. One that gives no duration lasts the usual one."""
    with _opened(path) as image:
        time = 0.0
        for index in _animation_frames(image):
            image.seek(index)
            yield time, image.copy()  # the next is drawn over the original
            time += image.info.get("duration", 0) / 1000 or usual_seconds


def image_files(folder: Path) -> list[Path]:
    """The images in a folder, with 2 before 10."""
    paths = (p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES and p.name[0] != "." and not p.is_dir())
    return sorted(paths, key=lambda p: [int(x) if i % 2 else x for i, x in enumerate(re.split(r"(\d+)", p.name))])


def frame_files(folder: Path) -> list[Path]:
    """Where most are named alike, one named otherwise is a cover or a thumbnail, unless numbered and of their size."""
    patterns = {path: re.sub(r"\d+", "0", path.stem) for path in image_files(folder)}
    usual, count = max(Counter(patterns.values()).items(), key=lambda item: item[1], default=("", 0))
    if count < max(len(patterns) / 2, 2):
        return list(patterns)
    size = upright_size(next(path for path in patterns if patterns[path] == usual))
    return [path for path, name in patterns.items() if name == usual or ("0" in name and upright_size(path) == size)]


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of sizes that we refuse, and tags that we can do without
            image = Image.open(path, formats=(*FORMATS, "GIF"))
        with image:
            check_pixels(path, *image.size)
            yield image
    except Image.DecompressionBombError as error:
        raise too_large(path) from error
    except (OSError, EOFError, ValueError, TypeError, SyntaxError, RuntimeError, struct.error) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or not an image"
        raise Unicon3rError(f"cannot read {path}: {reason}") from error


def upright_size(path: Path) -> tuple[int, int]:
    with _opened(path) as image:
        # The base class reads only the header; a PNG's own method decodes it all. A TIFF's size is upright already.
        sideways = Image.Image.getexif(image).get(Tag.Orientation) in SIDEWAYS and image.format != "TIFF"
        return (image.height, image.width) if sideways else image.size


def exif_focal(path: Path) -> float | None:
    """In pixels, unless the photo has since been cropped to another shape."""
    with _opened(path) as image:
        exif = image.getexif()
        sides = sorted(image.size)
        given = exif.get_ifd(ExifTags.IFD.Exif).items()
    tags = {tag: float(x) for tag, x in given if isinstance(x, Real) and float(x) > 0}
    taken = tags.get(Tag.ExifImageWidth, sides[0]), tags.get(Tag.ExifImageHeight, sides[1])
    diagonals = tags.get(Tag.FocalLengthIn35mmFilm, 0) / FILM_DIAGONAL
    # Some cameras give the pitch of their pixels instead, which an editor leaves as it was when it resizes.
    if not diagonals and Tag.ExifImageWidth in tags and Tag.Software not in exif:
        unit = MILLIMETRES_IN_UNIT.get(tags.get(Tag.FocalPlaneResolutionUnit, 2), math.inf)
        diagonals = tags.get(Tag.FocalLength, 0) * tags.get(Tag.FocalPlaneXResolution, 0) / unit / math.hypot(*taken)
    uncropped = math.isclose(min(taken) / max(taken), sides[0] / sides[1], rel_tol=CROP_TOLERANCE)
    plausible = MIN_FOCAL_DIAGONALS < diagonals < MAX_FOCAL_DIAGONALS
    return diagonals * math.hypot(*sides) if uncropped and plausible else None


@lru_cache(4)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where nothing would change, or the profile is damaged or for another kind of picture."""
    with suppress(ImageCms.PyCMSError):
        if "sRGB" not in ImageCms.getProfileDescription(BytesIO(profile)):
            return ImageCms.buildTransform(BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    return None


def read_image(path: Path) -> Rgb:
    with _opened(path) as image:
        if _holds_several(image):
            log.warning("%s holds several pictures, of which only one is used", path)
        return upright_rgb(image)


def upright_rgb(image: Image.Image) -> Rgb:
    """In sRGB. The image itself is turned too."""
    ImageOps.exif_transpose(image, in_place=True)
    rgb = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, STRIP_ROWS):
        strip = image.crop((0, top, image.width, min(top + STRIP_ROWS, image.height)))
        rgb[top : top + STRIP_ROWS] = np.asarray(_plain(strip))
    return rgb


def _plain(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode[0] in "IF":  # Pillow clips deep grey instead of scaling it
        image = Image.fromarray((np.asarray(image) / (1 / 255 if image.mode == "F" else 257)).clip(0, 255).astype("u1"))
    if image.has_transparency_data:  # what lies under a clear pixel is not meant to be seen
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    if profile and (transform := _to_srgb(profile, image.mode)):
        return transform.apply(image)
    return image.convert("RGB")
