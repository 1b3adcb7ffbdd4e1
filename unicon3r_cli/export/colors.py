"""The colours of people and contact, the same in every format."""

import numpy as np

from unicon3r_cli.core.geometry import Array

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


def person_color(person: int) -> Array:
    return _PEOPLE[person % len(_PEOPLE)]


def vertex_colors(person: int, contact: Array) -> Array:
    """(V, 3) uint8: the person's colour, turning red with contact."""
    base = person_color(person)
    return (base + contact[:, None] / 255 * (CONTACT - base)).astype(np.uint8)
