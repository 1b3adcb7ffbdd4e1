"""How small, large and long an input may be."""

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.inputs import Input

MIN_SIDE = 32
"""In pixels."""
MAX_ASPECT = 8
"""The longer side over the shorter."""
MAX_PIXELS = 80_000_000
MAX_FRAMES = 500_000


def too_large(path: Input) -> Unicon3rError:
    return Unicon3rError(f"{path} is past the limit of {MAX_PIXELS // 10**6} megapixels a picture")


def check_pixels(path: Input, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise too_large(path)


def check_shape(path: Input, width: int, height: int) -> None:
    if min(width, height) < MIN_SIDE or max(width, height) > MAX_ASPECT * min(width, height):
        raise Unicon3rError(f"{path} is {width}x{height}: too small or too narrow to reconstruct")


def check_length(path: Input, frames: int) -> None:
    if frames > MAX_FRAMES:
        raise Unicon3rError(f"{path} is past the limit of {MAX_FRAMES:,} frames: give --start and --end")
