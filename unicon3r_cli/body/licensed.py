"""The user's own SMPL-X and SMPL files, as bodies in the one layout."""

import hashlib
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from jaxtyping import Float, Integer
from scipy.spatial import KDTree

from unicon3r_cli.body.model import Body, default_body
from unicon3r_cli.body.skeleton import BODY_JOINT_OF, BODY_JOINTS, JOINT, PARENTS
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import Array
from unicon3r_cli.core.pickles import read_pickle

SMPL_JOINTS = np.r_[:BODY_JOINTS, JOINT["left_middle1"], JOINT["right_middle1"]]
"""Where SMPL's 24 joints go in the layout. The others move nothing, and lie on their parents."""
KEYS = ("v_template", "shapedirs", "posedirs", "J_regressor", "weights", "f")
EXPRESSIONS = 10
"""The coefficients of expression that are kept, which are all that SMPL-X 1.0 has."""
SMPLX_1_1_BETAS = 300
"""They come before the expression. Version 1.0 has 10."""
MIN_JOINTS_PER_VERTEX = 4


def read_arrays(path: Path, keys: tuple[str, ...], optional: tuple[str, ...] = ()) -> dict[str, Array]:
    try:
        stored: Mapping[str, Array] = read_pickle(path) if path.suffix.lower() == ".pkl" else np.load(path)
        if missing := [key for key in keys if key not in stored]:
            raise Unicon3rError(f"{path} has no {missing[0]}, so it is not the file that was expected")
        return {key: np.asarray(stored[key]) for key in keys + optional if key in stored}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or not an .npz or .pkl of arrays"
        raise Unicon3rError(f"cannot read {path}: {reason}") from error


def read_body(path: Path, kind: str = "smplx", betas: int = 10) -> Body:
    """Its shape is the betas, and for SMPL-X then ten coefficients of expression."""
    template, shapes, correctives, regressor, weights, faces = read_arrays(path, KEYS).values()
    slots = np.arange(55) if kind == "smplx" else SMPL_JOINTS
    count = len(template)
    expected = (count, len(slots)), (len(slots), count), (count, 3, 9 * len(slots) - 9)
    if (weights.shape, regressor.shape, correctives.shape) != expected:
        name = "SMPL-X" if kind == "smplx" else "SMPL"
        raise Unicon3rError(f"{path} is not a body of {name}'s {len(slots)} joints: it has {len(regressor)}")
    shapes = _shape_directions(path, shapes, kind, betas)
    regressor = regressor[_source_joints(slots)]
    pose_directions = np.zeros((count, 3, 54, 9), np.float32)
    pose_directions[:, :, slots[1:] - 1] = correctives.reshape(count, 3, -1, 9)
    strongest = np.argsort(-weights, 1)[:, : max((weights != 0).sum(1).max(), MIN_JOINTS_PER_VERTEX)]
    body = Body(
        kind,
        hashlib.sha256(path.read_bytes()).hexdigest(),
        template,
        shapes,
        regressor @ template,
        np.tensordot(regressor, shapes, 1),
        faces.astype(default_body().faces.dtype),
        slots[strongest].astype(np.uint8),
        np.take_along_axis(weights, strongest, 1).astype(np.float32),
        np.zeros(count, np.uint8),
        default_body().part_names,
        pose_directions.reshape(3 * count, -1),
    )
    body.vertex_part[:] = default_body().vertex_part[nearest_vertices(default_body(), body)]
    return body


def _shape_directions(
    path: Path, stored: Float[np.ndarray, "vertices 3 stored"], kind: str, betas: int
) -> Float[np.ndarray, "vertices 3 coefficients"]:
    expressions = EXPRESSIONS if kind == "smplx" else 0
    stored_betas = stored.shape[-1]
    if kind != "smpl":
        stored_betas = SMPLX_1_1_BETAS if stored_betas > SMPLX_1_1_BETAS else stored_betas - EXPRESSIONS
    if stored_betas < betas:
        raise Unicon3rError(f"{path} has {stored_betas} betas where {betas} are needed: use version 1.1")
    return stored[..., np.r_[:betas, stored_betas : stored_betas + expressions]]


def _source_joints(slots: Integer[np.ndarray, " joints"]) -> Integer[np.ndarray, "55"]:
    """The file's joint for each of the layout's, or for its nearest ancestor that the file has."""
    sources = np.zeros(55, int)
    for joint in range(1, 55):
        sources[joint] = np.flatnonzero(slots == joint)[0] if joint in slots else sources[PARENTS[joint]]
    return sources


def nearest_vertices(source: Body, target: Body) -> Integer[np.ndarray, " target_vertices"]:
    """The source's vertex for each of the target's, at rest and with their joints brought together."""
    shifts = (source.joint_template - target.joint_template)[BODY_JOINT_OF]  # SMPL has no fingers or face
    return KDTree(source.template).query(target.template + target.weights @ shifts)[1]
