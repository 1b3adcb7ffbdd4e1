"""A focal length as a user gives it: pixels, or a 35 mm equivalent such as "85mm"."""

import math

from unicon3r_cli.core.errors import UsageError

FILM_DIAGONAL = math.hypot(36, 24)
LEAST_PIXELS = 50
MOST_PIXELS = 100_000
WIDEST_MM = 8
LONGEST_MM = 4000
"""A little past the widest lens that keeps lines straight, and the longest zoom."""

Focal = float | str


def parse_focal(given: Focal) -> Focal:
    """As a plain number of pixels, or as text that ends in mm."""
    text = str(given).strip().lower()
    try:
        number = float(text.removesuffix("mm") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        raise UsageError(
            f"a focal length is pixels, as in 1400, or a 35 mm equivalent, as in 85mm, not {given!r}"
        ) from None
    if text.endswith("mm"):
        if not WIDEST_MM <= number <= LONGEST_MM:
            raise UsageError(f"a 35 mm equivalent focal length is from {WIDEST_MM}mm to {LONGEST_MM}mm, not {text}")
        return f"{number:g}mm"
    if not LEAST_PIXELS <= number <= MOST_PIXELS:
        raise UsageError(
            f"the focal length is in pixels, from {LEAST_PIXELS} to {MOST_PIXELS}, not {number:g}{_hint(number)}"
        )
    return number


def in_pixels(focal: Focal, width: int, height: int) -> float:
    if isinstance(focal, str):
        return float(focal.removesuffix("mm")) / FILM_DIAGONAL * math.hypot(width, height)
    return focal


def check_field_of_view(focal: Focal, width: int, height: int) -> None:
    """Millimetres need no picture, so `parse_focal` has checked them."""
    if isinstance(focal, str):
        return
    diagonal = math.hypot(width, height)
    if not WIDEST_MM <= focal / diagonal * FILM_DIAGONAL <= LONGEST_MM:
        degrees = math.degrees(2 * math.atan(diagonal / 2 / focal))
        raise UsageError(
            f"a focal length of {focal:g} pixels gives a {width}x{height} picture a field of view of "
            f"{degrees:.3g} degrees, which no lens has{_hint(focal)}"
        )


def _hint(number: float) -> str:
    return f"; for a 35 mm equivalent, write {number:g}mm" if WIDEST_MM <= number <= LONGEST_MM else ""
