"""The result of a reconstruction, and its file. docs/formats.md describes every field."""

import json
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from unicon3r_cli.body.model import Body, default_body
from unicon3r_cli.errors import Unicon3rError, UsageError
from unicon3r_cli.geometry import Array

FORMAT_VERSION = 1
ROW_FIELDS = (
    "frame",
    "person",
    "pose",
    "translation",
    "shape",
    "joints",
    "joint_confidence",
    "contact",
    "part_contact",
    "vertices",
)
FRAME_FIELDS = ("time", "shot", "intrinsics", "T_world_cam", "camera_lost")
SCENE_FIELDS = ("scene_points", "scene_colors", "scene_axes", "scene_shot")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Metres, Y up, the first floor at zero. F counts frames, R person-frames, V vertices and N scene points."""

    meta: dict[str, Any]
    time: Array
    image_size: Array
    shot: Array
    intrinsics: Array
    T_world_cam: Array
    frame: Array
    person: Array
    pose: Array
    translation: Array
    shape: Array
    joints: Array
    joint_names: Array
    joint_confidence: Array
    contact: Array
    part_contact: Array
    part_names: Array
    scene_points: Array
    scene_colors: Array
    scene_axes: Array
    scene_shot: Array
    camera_lost: Array
    faces: Array
    vertices: Array | None = None
    own_body: Body | None = None
    """The user's licensed one, which is not stored in the file."""

    def __repr__(self) -> str:
        return f"Result({len(self.time)} frames, {len(self.people)} people, {len(self.scene_points)} scene points)"

    @property
    def people(self) -> list[int]:
        return np.unique(self.person).tolist()

    @property
    def body(self) -> Body:
        body, needed = self.own_body or default_body(), self.meta["body"]
        if needed["sha256"] != body.sha256:
            if needed["name"] == "smplx":
                raise Unicon3rError("this result needs the SMPL-X file that it was made with, given as its body")
            raise Unicon3rError(f"this result needs the body {needed['name']}, not {body.name}")
        return body

    def rows_at(self, frame: int) -> range:
        return range(*np.searchsorted(self.frame, [frame, frame + 1]))

    def mesh(self, row: int) -> Array:
        """(V, 3) world vertices of one row."""
        return self.body.vertices(self.pose[row], self.translation[row], self.shape[row])

    def only(self, people: Sequence[int]) -> "Result":
        """With the other people left out."""
        if unknown := sorted(set(people) - set(self.people)):
            raise UsageError(
                f"there is no person {unknown[0]}; the ids are {', '.join(map(str, self.people)) or 'none'}"
            )
        return self.kept(ROW_FIELDS, np.isin(self.person, people))

    def shots(self) -> list["Result"]:
        """A result for each shot. Their frames count from zero."""
        if self.shot[0] == self.shot[-1]:
            return [self]
        parts = []
        for shot, first in zip(*np.unique(self.shot, return_index=True)):
            part = self.kept(ROW_FIELDS, self.shot[self.frame] == shot).kept(FRAME_FIELDS, self.shot == shot)
            parts.append(replace(part.kept(SCENE_FIELDS, self.scene_shot == shot), frame=part.frame - int(first)))
        return parts

    def kept(self, names: Sequence[str], which: Array | slice) -> "Result":
        return replace(self, **{name: x[which] for name in names if (x := getattr(self, name)) is not None})

    def contact_places(self, rows: Array) -> Array:
        """(rows, P, 3): where each part touches, for some of one person's rows."""
        body, shape = self.body, self.shape[rows[0]]
        bones, basis = body.bones(self.pose[rows], self.translation[rows], shape), body.basis(shape)
        places = []
        for part in map(body.part, body.part_names):
            weights = self.contact[np.ix_(rows, part)] + np.float32(1e-3)
            means = weights @ basis[part] / weights.sum(1, keepdims=True)
            places.append(np.einsum("rck,rk->rc", bones.reshape(len(rows), 3, -1), means))
        return np.stack(places, 1)

    def with_vertices(self) -> "Result":
        vertices = np.empty((*self.contact.shape, 3), np.float32)
        for row in range(len(vertices)):
            vertices[row] = self.mesh(row)
        return replace(self, vertices=vertices)


def concatenated(shots: Sequence[Result]) -> Result:
    """Shots whose numbers and ids already differ. The first one's `meta` is kept."""
    if len(shots) == 1:
        return shots[0]
    firsts = np.cumsum([0, *(len(shot.time) for shot in shots)]).tolist()
    shots = [replace(shot, frame=shot.frame + first) for shot, first in zip(shots, firsts)]
    names = (name for name in (*ROW_FIELDS, *FRAME_FIELDS, *SCENE_FIELDS) if getattr(shots[0], name) is not None)
    arrays: dict[str, Any] = {name: np.concatenate([getattr(shot, name) for shot in shots]) for name in names}
    return replace(shots[0], **arrays)


def write_npz(result: Result, path: Path) -> None:
    # The version comes first, so that the file's first bytes tell what it is.
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION} | vars(result) | {"meta": json.dumps(result.meta)}
    del arrays["own_body"]
    if result.vertices is None:
        del arrays["vertices"]
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def load(path: str | PathLike[str]) -> Result:
    """Read a result file."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            if (version := int(stored["format_version"])) > FORMAT_VERSION:
                raise Unicon3rError(f"{path} has format version {version}: upgrade unicon3r to read it")
            arrays: dict[str, Any] = {
                field.name: stored[field.name] for field in fields(Result)[:-1] if field.name in stored
            }
        arrays.setdefault("scene_shot", np.zeros(len(arrays["scene_points"]), np.int32))
        arrays.setdefault("camera_lost", np.zeros(len(arrays["time"]), bool))
        return Result(json.loads(str(arrays.pop("meta"))), **arrays)
    except OSError as error:
        raise Unicon3rError(f"cannot read {path}: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise Unicon3rError(f"{path} is damaged, or not a unicon3r result") from error
