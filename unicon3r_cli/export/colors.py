"""The colours of people and contact, the same in every format."""

import numpy as np
from jaxtyping import Integer, UInt8

Color = Integer[np.ndarray, "3"]
"""sRGB, from 0 to 255."""

CONTACT = np.array([255, 40, 30])
CAMERA = np.array([255, 190, 40])
_PEOPLE = np.array(
    [
        (120, 175, 240),
        (140, 215, 160),
        (235, 215, 130),
        (190, 160, 235),
        (120, 215, 220),
        (215, 215, 220),
        (190, 205, 110),
    ]
)


def person_color(person: int) -> Color:
    return _PEOPLE[person % len(_PEOPLE)]


def css(color: Color) -> str:
    return "#{:02x}{:02x}{:02x}".format(*color)


def vertex_colors(person: int, contact: UInt8[np.ndarray, " vertices"]) -> UInt8[np.ndarray, "vertices 3"]:
    """The person's colour, turning red with contact."""
    base = person_color(person)
    return (base + contact[:, None] / 255 * (CONTACT - base)).astype(np.uint8)
