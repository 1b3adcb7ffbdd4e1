"""What a user can tell a reconstruction, checked before any work starts."""

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal, TypedDict, get_args

from unicon3r_cli.core.errors import UsageError
from unicon3r_cli.core.focal import Focal, parse_focal

ModelName = Literal["compact", "regression", "human3r-672s", "human3r-672b", "human3r-672l", "human3r-896l"]
NamedFormat = Literal["amass", "angles", "figures", "colmap", "nerfstudio", "mujoco"]
Up = Literal["y", "z"]
BoneNaming = Literal["smplx", "mixamo", "lafan1"]
Precision = Literal["fp32", "bf16"]
SHORTEST_METRES = 0.5
TALLEST_METRES = 2.6


def is_human3r(model: str) -> bool:
    return model.startswith("human3r")


class Setup(TypedDict, total=False):
    """Which models run, and where. These are the command's options of the same names."""

    device: str
    weights_dir: str | PathLike[str] | None
    model: ModelName
    checkpoint: str | PathLike[str] | None
    body: str | PathLike[str] | None
    precision: Precision | None
    contact: bool


@dataclass(frozen=True)
class Export:
    format: NamedFormat | None = None
    surface: bool = False
    up: Up | None = None
    """A writer is always told one: the user's, or else what suits the formats that are written together."""
    origin: bool = False
    names: BoneNaming = "smplx"
    character: str | PathLike[str] | None = None
    keep_pops: bool = False
    robot: str | PathLike[str] | None = None

    def __post_init__(self) -> None:
        check_choice(self.format, NamedFormat, optional=True)
        check_choice(self.up, Up, optional=True)
        check_choice(self.names, BoneNaming, optional=True)


def check_choice(value: str | None, choices: Any, optional: bool = False) -> None:
    if value not in get_args(choices) and not (optional and value is None):
        raise UsageError(f"{value!r} is not one of {', '.join(get_args(choices))}")


@dataclass(frozen=True)
class Options:
    focal: Focal | None = None
    heights: Mapping[int | None, float] = field(default_factory=dict)
    """Statures in metres by person, or under None for the most prominent one."""
    start: float = 0.0
    end: float | None = None
    fps: float | None = None
    vertices: bool = False
    refine: bool = False

    def __post_init__(self) -> None:
        self._make_plain()
        for height in self.heights.values():
            if not SHORTEST_METRES <= height <= TALLEST_METRES:
                raise UsageError(f"a height is in metres, from {SHORTEST_METRES} to {TALLEST_METRES}, not {height:g}")
        if not 0 <= self.start < math.inf or not (self.end is None or self.start < self.end < math.inf):
            raise UsageError("start and end are seconds into the clip, with the end after the start")
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise UsageError(f"the frame rate must be above zero, not {self.fps:g}")

    def _make_plain(self) -> None:
        """The options are stored with the result as JSON, which cannot hold NumPy's scalars."""
        try:
            heights = {
                None if person is None else operator.index(person): float(height)
                for person, height in self.heights.items()
            }
            plain = {
                "heights": heights,
                "start": float(self.start),
                "end": None if self.end is None else float(self.end),
                "fps": None if self.fps is None else float(self.fps),
                "vertices": bool(self.vertices),
                "refine": bool(self.refine),
            }
        except (TypeError, ValueError) as error:
            raise UsageError(f"start, end, fps and heights are numbers, and ids are whole: {error}") from error
        plain["focal"] = None if self.focal is None else parse_focal(self.focal)
        for name, value in plain.items():
            object.__setattr__(self, name, value)
