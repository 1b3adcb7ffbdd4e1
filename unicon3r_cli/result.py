"""The result of a reconstruction, and its file. docs/formats.md describes every field."""

import json
import math
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Integer, Shaped, UInt8

from unicon3r_cli.body.model import Body, default_body
from unicon3r_cli.core.errors import Unicon3rError, UsageError, check_version, enough_memory
from unicon3r_cli.core.geometry import Array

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
LAYOUT = {
    "time": "f F", "image_size": "i 2", "shot": "i F", "camera_lost": "b F", "intrinsics": "f F 3 3",
    "T_world_cam": "f F 4 4", "frame": "i R", "person": "i R", "pose": "f R 55 3", "translation": "f R 3",
    "shape": "f R B", "joints": "f R 55 3", "joint_names": "U 55", "joint_confidence": "f R 55", "contact": "u R V",
    "part_contact": "f R P", "part_names": "U P", "scene_points": "f N 3", "scene_colors": "u N 3",
    "scene_axes": "f N 2 3", "scene_shot": "i N", "faces": "i T 3", "vertices": "f R V 3",
}  # fmt: skip
"""Each array's kind of number, as NumPy has it, and its axes, which `Result` spells out."""
LARGEST_ITEM = 256
"""In bytes, of one number or name."""
LARGEST_META = 2**24
"""In bytes."""
LARGEST_VALUE = 1e12
"""A number beyond it is taken for damage."""
DETERMINANT_TOLERANCE = 0.01
"""How far from 1 a stored rotation's determinant may be."""
CONTACT_THRESHOLD = 0.5
"""The probability above which a part is reported as touching."""
MIN_CONTACT_WEIGHT = np.float32(1e-3)
"""Added to each vertex's contact, of 255, so that a part with none has a place too: its middle."""
CHUNK = 500
"""Rows or frames at a time, so that the working arrays of a long clip stay small."""


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Metres, Y up, the first floor at zero. A row is one person in one frame."""

    meta: dict[str, Any]
    time: Float[np.ndarray, " frames"]
    image_size: Integer[np.ndarray, "2"]
    shot: Integer[np.ndarray, " frames"]
    intrinsics: Float[np.ndarray, "frames 3 3"]
    T_world_cam: Float[np.ndarray, "frames 4 4"]
    frame: Integer[np.ndarray, " rows"]
    person: Integer[np.ndarray, " rows"]
    pose: Float[np.ndarray, "rows 55 3"]
    translation: Float[np.ndarray, "rows 3"]
    shape: Float[np.ndarray, "rows coefficients"]
    joints: Float[np.ndarray, "rows 55 3"]
    joint_names: Shaped[np.ndarray, "55"]
    joint_confidence: Float[np.ndarray, "rows 55"]
    contact: UInt8[np.ndarray, "rows vertices"]
    part_contact: Float[np.ndarray, "rows parts"]
    part_names: Shaped[np.ndarray, " parts"]
    scene_points: Float[np.ndarray, "points 3"]
    scene_colors: UInt8[np.ndarray, "points 3"]
    scene_axes: Float[np.ndarray, "points 2 3"]
    scene_shot: Integer[np.ndarray, " points"]
    camera_lost: Bool[np.ndarray, " frames"]
    faces: Integer[np.ndarray, "faces 3"]
    vertices: Float[np.ndarray, "rows vertices 3"] | None = None
    own_body: Body | None = None
    """The user's licensed one, which is not stored in the file."""

    def __repr__(self) -> str:
        return f"Result({len(self.time)} frames, {len(self.people)} people, {len(self.scene_points)} scene points)"

    @property
    def people(self) -> list[int]:
        return np.unique(self.person).tolist()

    @property
    def complete(self) -> bool:
        """Whether it goes on to the end of its input."""
        return bool(self.meta.get("complete", True))

    @property
    def body(self) -> Body:
        body = self.own_body or default_body()
        needed = self.meta["body"]
        if needed["sha256"] != body.sha256:
            if needed["name"] == "smplx":
                raise Unicon3rError("this result needs the SMPL-X file that it was made with, given as its body")
            raise Unicon3rError(f"this result needs the body {needed['name']}, not {body.name}")
        return body

    def rows_at(self, frame: int) -> range:
        bounds = np.array([frame, frame + 1], self.frame.dtype)  # of another type, every row would be converted
        return range(*np.searchsorted(self.frame, bounds))

    def mesh(self, row: int) -> Float[np.ndarray, "vertices 3"]:
        """The world vertices of one row."""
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

    def kept(
        self, names: Sequence[str], which: Bool[np.ndarray, " length"] | Integer[np.ndarray, " kept"] | slice
    ) -> "Result":
        return replace(self, **{name: x[which] for name in names if (x := getattr(self, name)) is not None})

    def contact_places(self, rows: Integer[np.ndarray, " rows"]) -> Float[np.ndarray, "rows parts 3"]:
        """Where each part touches, for some of one person's rows."""
        body = self.body
        shape = self.shape[rows[0]]
        basis = body.basis(shape)
        parts = list(map(body.part, body.part_names))
        places = np.empty((len(rows), len(parts), 3), np.float32)
        for some in chunks(len(rows)):
            bones = body.bones(self.pose[rows[some]], self.translation[rows[some]], shape)
            contact = self.contact[rows[some]]
            for index, part in enumerate(parts):
                weights = contact[:, part] + MIN_CONTACT_WEIGHT
                means = weights @ basis[part] / weights.sum(1, keepdims=True)
                places[some, index] = np.einsum("rck,rk->rc", bones.reshape(len(bones), 3, -1), means)
        return places

    def with_vertices(self) -> "Result":
        vertices = np.empty((*self.contact.shape, 3), np.float32)
        for row in range(len(vertices)):
            vertices[row] = self.mesh(row)
        return replace(self, vertices=vertices)


def chunks(count: int) -> list[slice]:
    return [slice(start, start + CHUNK) for start in range(0, count, CHUNK)]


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
    with enough_memory(f"reading {path}"):
        try:
            with Path(path).open("rb") as file:
                return _read(file, path)
        except OSError as error:
            raise Unicon3rError(f"cannot read {path}: {error.strerror}") from error


class _Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def _read(file: BinaryIO, path: str | PathLike[str]) -> Result:
    """A small file can inflate to gigabytes, so an array is read only if it is wanted and its header fits."""
    try:
        with zipfile.ZipFile(file) as archive:
            check_version(path, int(_read_scalar(archive, "format_version")), FORMAT_VERSION)
            for member in archive.infolist():  # or a field whose name is damaged would pass for an unknown one
                archive.open(member).close()
            meta = json.loads(str(_read_scalar(archive, "meta")))
            headers = {name: _read_header(archive, name) for name in LAYOUT if f"{name}.npy" in archive.namelist()}
            _refuse(_faults_of_layout(meta, headers), path)
            arrays: dict[str, Any] = {name: _read_array(archive, name) for name in headers}
        arrays.setdefault("scene_shot", np.zeros(len(arrays["scene_points"]), np.int32))
        arrays.setdefault("camera_lost", np.zeros(len(arrays["time"]), bool))
        result = Result(meta, **arrays)
        _refuse(_faults_of_values(result), path)
    except (Unicon3rError, MemoryError):
        raise
    except Exception as error:  # a changed byte raises any of a dozen kinds in the readers of zip, NumPy and JSON
        raise Unicon3rError(f"{path} is damaged, or not a unicon3r result") from error
    return result


def _refuse(faults: Iterator[str], path: str | PathLike[str]) -> None:
    """Faults are the fields that a writer or the viewer would trip over. Only the first is reliable."""
    if fault := next(faults, None):
        raise Unicon3rError(f"{path} is damaged: its `{fault}` is not valid")


def _read_header(archive: zipfile.ZipFile, name: str) -> _Header:
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        # NumPy would set aside as much memory as the header asks for.
        if member.tell() + math.prod(shape) * dtype.itemsize != archive.getinfo(f"{name}.npy").file_size:
            raise ValueError(f"{name} is not of the size that it declares")
    return _Header(shape, dtype)


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as member:
        return np.lib.format.read_array(member, allow_pickle=False)


def _read_scalar(archive: zipfile.ZipFile, name: str) -> Array:
    header = _read_header(archive, name)
    if header.shape or header.dtype.itemsize > LARGEST_META:
        raise ValueError(f"{name} is not one small value")
    return _read_array(archive, name)


def _faults_of_layout(meta: dict[str, Any], headers: dict[str, _Header]) -> Iterator[str]:
    body = meta["body"]
    options = meta["options"]
    numbers = options["start"], options["end"] or 0, options["fps"] or 0
    if not all(isinstance(body[key], str) for key in ("name", "sha256")) or not all(x >= 0 for x in numbers):
        yield "meta"
    sizes = {"P": len(default_body().part_names)}
    if body["sha256"] == default_body().sha256:
        sizes["V"], _, sizes["B"] = default_body().vertex_directions.shape
        sizes["T"] = len(default_body().faces)
    for name, (shape, dtype) in headers.items():
        kind, *axes = LAYOUT[name].split()
        wanted = tuple(int(axis) if axis.isdigit() else sizes.setdefault(axis, n) for axis, n in zip(axes, shape))
        if len(shape) != len(axes) or shape != wanted:
            yield name
        if dtype.kind not in kind.replace("i", "iu") or dtype.itemsize > LARGEST_ITEM:
            yield name


def _faults_of_values(result: Result) -> Iterator[str]:
    for name, layout in LAYOUT.items():
        kind = layout[0]
        array = getattr(result, name)
        if kind in "fi" and array is not None and array.size:
            least = -LARGEST_VALUE if kind == "f" else 0
            if not least <= float(array.min()) <= float(array.max()) < LARGEST_VALUE:  # NaN fails too
                yield name
    valid = {
        "time": len(result.time) and (np.diff(result.time) > 0).all(),
        "image_size": result.image_size.all(),
        "shot": (result.shot[1:] >= result.shot[:-1]).all(),
        "intrinsics": (result.intrinsics[:, [0, 1], [0, 1]] > 0).all(),
        "T_world_cam": np.allclose(np.linalg.det(result.T_world_cam[:, :3, :3]), 1, atol=DETERMINANT_TOLERANCE),
        "frame": (result.frame[1:] >= result.frame[:-1]).all() and (result.frame < len(result.time)).all(),
        "part_names": np.array_equal(result.part_names, default_body().part_names),
        "faces": (result.faces < result.contact.shape[1]).all(),
        "contact": result.contact.itemsize == 1,
        "scene_colors": result.scene_colors.itemsize == 1,
    }
    yield from (name for name in valid if not valid[name])
