"""A humanoid robot that does what the person did, in their scene, for MuJoCo.

Only this module can be imported without the `robot` extra.
"""

import os
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from unicon3r_cli.core.errors import Unicon3rError, UsageError
from unicon3r_cli.core.options import Export
from unicon3r_cli.result import Result

if TYPE_CHECKING:
    from unicon3r_cli.export.robot.humanoid import Humanoid

SCENE = "scene.xml"
TERRAIN = "terrain.xml"
MOTION = "motion.npz"
MUJOCO_FILES = (SCENE, TERRAIN, MOTION)


def check_robot(how: Export, folders: Iterable[Path]) -> None:
    """Refuse before the work a robot that is missing, not wanted or not usable, or that the outputs could replace."""
    if how.format != "mujoco":
        if how.robot is not None:
            raise UsageError("--robot needs --format mujoco")
        return
    model = _humanoid(how).path.resolve()
    for folder in folders:
        if model.is_relative_to(os.path.realpath(folder)):
            raise UsageError(f"cannot write {folder}: the robot is in it")


def write_mujoco(take: Result, folder: Path, how: Export) -> None:
    robot = _humanoid(how)
    from unicon3r_cli.export.robot.write import write_take

    write_take(take, folder, robot)


def _humanoid(how: Export) -> "Humanoid":
    if how.robot is None:
        raise UsageError("--format mujoco needs --robot: an MJCF such as unitree_g1/g1.xml of MuJoCo Menagerie")
    if not all(map(find_spec, ("mujoco", "mink"))):
        raise Unicon3rError('--format mujoco needs the "robot" extra: run pip install ".[robot]" in a checkout')
    from unicon3r_cli.export.robot.humanoid import load_humanoid

    return load_humanoid(Path(how.robot))
