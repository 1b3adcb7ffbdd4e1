"""The default body's texture coordinates. They are apart from its own file, which stored results depend on."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Integer

from unicon3r_cli.body.model import BODY_NAME


class Layout(NamedTuple):
    source: Integer[np.ndarray, " vertices"]
    """The body's vertex for each. Its own come first, and then the repeats along the seams."""
    faces: Integer[np.ndarray, "faces 3"]
    uv: Float[np.ndarray, "vertices 2"]
    """From the picture's top left corner."""


@cache
def default_layout() -> Layout:
    with (files(__package__) / f"{BODY_NAME}-uv.npz").open("rb") as file:
        return Layout(**np.load(file))
