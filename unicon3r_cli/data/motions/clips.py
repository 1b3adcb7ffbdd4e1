"""Read motion capture, and retarget it to our body. docs/training.md lists the formats."""

import codecs
import csv
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.transform import Rotation

from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, JOINT_NAMES, PARENTS, SIDES
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import rotation_between, to_matrix
from unicon3r_cli.data.shapes import BodyRotations, Trajectory

ALIASES = {
    "pelvis": "pelvis hips hip root",
    "spine1": "lowerback abdomen spine spine1",
    "spine2": "spine2 spine1 chest spine",
    "spine3": "spine3 upperchest chest2 spine2 spine1 chest spine",
    "neck": "neck neck1 head",
    "head": "head",
    "hip": "upleg thigh upperleg hip",
    "knee": "knee leg shin lowerleg calf",
    "ankle": "ankle foot",
    "foot": "toe toebase toes foot ankle",
    "collar": "collar clavicle shoulder",
    "shoulder": "arm upperarm uparm shldr shoulder",
    "elbow": "elbow forearm lowerarm",
    "wrist": "wrist hand",
}
"""What skeletons call each joint, the likeliest first."""
SPLITS = ("train", "val", "test")
LIMBS = (("hip", "knee"), ("knee", "ankle"), ("shoulder", "elbow"), ("elbow", "wrist"))


@dataclass(frozen=True)
class Clip:
    """Our average body's motion, with Y up and the floor at no particular height."""

    rotations: BodyRotations
    pelvis: Trajectory
    fps: float


def _indexed(index: Path, split: str) -> list[str]:
    """Spreadsheets add capitals, spaces and empty rows, drop empty last cells, and may save as UTF-16."""
    data = index.read_bytes()
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    table = csv.DictReader(data.decode(encoding, "replace").splitlines(), delimiter="\t", restval="")
    table.fieldnames = [name.strip().lower() for name in table.fieldnames or ()]
    if not {"clip", "split", "flags"} <= set(table.fieldnames):
        raise Unicon3rError(f"{index} needs the columns clip, split and flags, with tabs between them")
    names = []
    for row in table:
        given = row["split"].strip().lower()
        if given and given not in SPLITS:
            raise Unicon3rError(f"{index}, line {table.line_num}: the split is train, val or test, not {given!r}")
        if given == split and "glitch" not in row["flags"].lower():
            names.append(row["clip"].strip())
    return names


def find_clips(folder: Path, split: str) -> list[Path]:
    """The `train`, `val` or `test` clips: by the folder's `index.tsv`, or else 8, 1 and 1 in ten, by name."""
    if (index := folder / "index.tsv").exists():
        return [folder / "clips" / f"{name}.npz" for name in _indexed(index, split)]
    paths = [p for p in folder.rglob("[!.]*") if p.suffix.lower() in (".npz", ".bvh")]
    # AMASS keeps each subject's shape beside their motions.
    paths = [p for p in paths if not re.search(r"^shape|^(neutral|male|female)_stagei$", p.stem)]
    if not paths:
        raise Unicon3rError(f"{folder} has no .npz or .bvh motion in it")
    splits = ["val", "test", *["train"] * 8]
    return sorted(p for p in paths if splits[zlib.crc32(p.relative_to(folder).as_posix().encode()) % 10] == split)


def read_clip(path: Path) -> Clip:
    try:
        if path.suffix.lower() == ".bvh":
            return _read_bvh(path.read_text(encoding="utf-8-sig", errors="replace"))
        with np.load(path) as stored:
            if "poses" in stored:
                return _read_amass(stored)
            local = to_matrix(stored["rot"])
            fps = float(stored["fps"])
            return _retarget(stored["names"].tolist(), stored["parents"], stored["offsets"], local, stored["root"], fps)
    except (KeyError, IndexError, ValueError, ZeroDivisionError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise Unicon3rError(f"cannot read the motion in {path}: {error}") from error


def _read_amass(stored: np.lib.npyio.NpzFile) -> Clip:
    rotations = to_matrix(stored["poses"][:, :66].reshape(-1, BODY_JOINTS, 3))
    y_up = to_matrix(np.r_[-np.pi / 2, 0, 0])
    rotations[:, 0] = y_up @ rotations[:, 0]
    fps = stored["mocap_framerate" if "mocap_framerate" in stored else "mocap_frame_rate"]
    return Clip(rotations, stored["trans"] @ y_up.T, float(fps))


def _read_bvh(text: str) -> Clip:
    hierarchy, motion = text.split("MOTION")
    names = []
    parents = []
    offsets = []
    channels = []
    above = [-1]
    for word, *rest in filter(None, map(str.split, hierarchy.splitlines())):
        if word in ("ROOT", "JOINT", "End"):
            names.append(" ".join(rest))
            parents.append(above[-1])
            above.append(len(names) - 1)
        elif word == "OFFSET":
            offsets.append([float(x) for x in rest])
        elif word == "CHANNELS":
            channels += [(len(names) - 1, name) for name in rest[1:]]
        elif word == "}":
            above.pop()
    period, *numbers = motion.split("Time:")[1].split()
    values = np.array(numbers, float).reshape(-1, len(channels))
    local = np.tile(np.eye(3), (len(values), len(names), 1, 1))
    root = np.zeros((len(values), 3))
    for (joint, name), column in zip(channels, values.T):
        if name.lower().endswith("rotation"):
            local[:, joint] @= Rotation.from_euler(name[0].upper(), column[:, None], degrees=True).as_matrix()
        elif joint == channels[0][0]:
            root[:, "xyz".index(name[0].lower())] = column
    return _retarget(names, np.array(parents), np.array(offsets), local, root, 1 / float(period))


def _source_joints(names: list[str]) -> list[int]:
    plain = [re.sub(r"[^a-z0-9]", "", name.lower().rpartition(":")[2]) for name in names]
    found = []
    for name in JOINT_NAMES[:BODY_JOINTS]:
        side, _, part = name.rpartition("_")
        spellings = (x for a in ALIASES[part].split() for x in (side + a, side[:1] + a, a + side[:1]))
        if (match := next((x for x in spellings if x in plain), None)) is None:
            raise ValueError(f"no joint is named like {name}")
        found.append(plain.index(match))
    return found


def _retarget(
    names: list[str],
    parents: Int[np.ndarray, " joints"],
    offsets: Float[np.ndarray, "joints 3"],
    local: Float[np.ndarray, "frames joints 3 3"],
    root: Trajectory,
    fps: float,
) -> Clip:
    """Our limbs point as theirs do, and steps shrink or grow with the legs."""
    rotations = local.copy()
    theirs = offsets.astype(float)
    for joint, parent in list(enumerate(parents))[1:]:
        rotations[:, joint] = rotations[:, parent] @ rotations[:, joint]
        theirs[joint] += theirs[parent]
    source = _source_joints(names)
    ours = default_body().joint_template
    rotations = rotations[:, source]
    theirs = theirs[source]
    lengths = []
    for start, end in ((JOINT[f"{side}_{a}"], JOINT[f"{side}_{b}"]) for a, b in LIMBS for side in SIDES):
        bones = ours[end] - ours[start], theirs[end] - theirs[start]
        rotations[:, [start, end][: 1 + JOINT_NAMES[end].endswith("wrist")]] @= rotation_between(*bones)
        lengths.append(np.linalg.norm(bones, axis=1))
    scale = np.divide(*np.sum(lengths[:4], 0))
    # Skeletons put the pelvis in different places, but agree on the hips.
    hips = scale * (theirs[1:3].mean(0) - theirs[0]) - (ours[1:3].mean(0) - ours[0])
    pelvis = scale * root + rotations[:, 0] @ hips
    rotations[:, 1:] = rotations[:, PARENTS[1:BODY_JOINTS]].mT @ rotations[:, 1:]
    return Clip(rotations, pelvis, fps)
