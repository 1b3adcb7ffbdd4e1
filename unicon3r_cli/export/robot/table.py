"""The table that says which of a robot's bodies stands for which of a person's joints."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path

from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.errors import Unicon3rError

LIMB_JOINTS = ("hip", "knee", "ankle", "shoulder", "elbow", "wrist")
JOINTS = ("pelvis", "chest", *(f"{side}_{joint}" for side in SIDES for joint in LIMB_JOINTS))

Table = Mapping[str, str]
"""A body's name for each of `JOINTS`."""

_G1_LIMBS = {
    "hip": "hip_pitch",
    "knee": "knee",
    "ankle": "ankle_roll",
    "shoulder": "shoulder_roll",
    "elbow": "elbow",
    "wrist": "wrist_pitch",
}
KNOWN: dict[str, Table] = {
    "Unitree G1": {"pelvis": "pelvis", "chest": "torso_link"}
    | {f"{side}_{joint}": f"{side}_{link}_link" for side in SIDES for joint, link in _G1_LIMBS.items()},
}


def known_table(bodies: Collection[str], model: Path) -> Table:
    for table in KNOWN.values():
        if all(name in bodies for name in table.values()):
            return table
    raise Unicon3rError(
        f"{model} does not have the bodies of a {' or '.join(KNOWN)}: give --robot a .toml table of its joints"
    )


def read_table(path: Path) -> tuple[Path, Table]:
    """The MJCF that the file names, and its table."""
    try:
        entries = tomllib.loads(path.read_text("utf-8"))
    except OSError as error:
        raise Unicon3rError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise Unicon3rError(f"{path} is not TOML: {error}") from error
    keys = ("model", *JOINTS)
    if unknown := sorted(entries.keys() - set(keys)):
        raise Unicon3rError(f"{path} has an unknown key, {unknown[0]!r}: the keys are {', '.join(keys)}")
    if missing := [key for key in keys if not isinstance(entries.get(key), str) or not entries[key]]:
        raise Unicon3rError(f"{path} needs a name in quotes for {', '.join(missing)}")
    return path.parent / entries.pop("model"), entries
