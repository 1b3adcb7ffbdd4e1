"""The result of a reconstruction, and its file. docs/formats.md describes every field."""

import json
import zipfile
import zlib
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from unicon3r_cli.body.model import Body, default_body
from unicon3r_cli.errors import Unicon3rError
from unicon3r_cli.geometry import Array

FORMAT_VERSION = 1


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
    faces: Array
    vertices: Array | None = None

    def __repr__(self) -> str:
        return f"Result({len(self.time)} frames, {len(self.people)} people, {len(self.scene_points)} scene points)"

    @property
    def people(self) -> list[int]:
        return np.unique(self.person).tolist()

    @property
    def body(self) -> Body:
        if self.meta["body"]["sha256"] != default_body().sha256:
            raise Unicon3rError(f"this result needs the body {self.meta['body']['name']}, which this version lacks")
        return default_body()

    def rows_at(self, frame: int) -> range:
        return range(*np.searchsorted(self.frame, [frame, frame + 1]))

    def mesh(self, row: int) -> Array:
        """(V, 3) world vertices of one row."""
        return self.body.vertices(self.pose[row], self.translation[row], self.shape[row])

    def with_vertices(self) -> "Result":
        vertices = np.empty((*self.contact.shape, 3), np.float32)
        for row in range(len(vertices)):
            vertices[row] = self.mesh(row)
        return replace(self, vertices=vertices)


def write_npz(result: Result, path: Path) -> None:
    # The version comes first, so that the file's first bytes tell what it is.
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION} | vars(result) | {"meta": json.dumps(result.meta)}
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
            arrays = {field.name: stored[field.name] for field in fields(Result) if field.name in stored}
        return Result(json.loads(str(arrays.pop("meta"))), **arrays)
    except OSError as error:
        raise Unicon3rError(f"cannot read {path}: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise Unicon3rError(f"{path} is damaged, or not a unicon3r result") from error
