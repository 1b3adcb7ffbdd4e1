"""A robot as its MJCF has it: upright, with flat feet, facing +X with Z up."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import mujoco
import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import invert, rigid, transform, unit
from unicon3r_cli.core.shapes import Indices, Points, Transform, Vector
from unicon3r_cli.export.robot.sampling import geom_corners
from unicon3r_cli.export.robot.table import Table, known_table, read_table

SOLE_DEPTH = 0.002
"""Metres above a foot's lowest point that count as its sole."""
SQUARE_COSINE = 0.9
"""At rest, the legs are within about 25 degrees of Z, and the line between the hips of Y."""


@dataclass(frozen=True)
class Sole:
    T_link_sole: Transform
    """To the middle of the sole, with X forwards and Z up."""
    half_size: Float[np.ndarray, " 2"]

    @property
    def corners(self) -> Points:
        return np.array([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]]) * [*self.half_size, 0]


@dataclass(frozen=True, eq=False)
class Humanoid:
    path: Path
    spec: mujoco.MjSpec
    """Without the floor or other scenery of its file."""
    model: mujoco.MjModel
    table: Table

    def body(self, joint: str) -> int:
        return self.model.body(self.table[joint]).id

    @cached_property
    def _rest(self) -> mujoco.MjData:
        data = mujoco.MjData(self.model)
        mujoco.mj_kinematics(self.model, data)
        return data

    def T_rest_link(self, joint: str) -> Transform:
        body = self._rest.body(self.body(joint))
        return rigid(body.xmat.reshape(3, 3), body.xpos)

    def rest_place(self, joint: str) -> Vector:
        return self.T_rest_link(joint)[:3, 3]

    @cached_property
    def colliding(self) -> Indices:
        return np.flatnonzero(self.model.geom_contype | self.model.geom_conaffinity)

    def geoms_from(self, body: int) -> Indices:
        """Those that collide, of a body and all that hangs on it."""
        below = np.arange(self.model.nbody) == body
        for child in range(body + 1, self.model.nbody):
            below[child] = below[self.model.body_parentid[child]]
        return self.colliding[below[self.model.geom_bodyid[self.colliding]]]

    @cached_property
    def seat_geoms(self) -> Indices:
        """Those of the pelvis and the thighs."""
        bodies = [self.body("pelvis")]
        for side in SIDES:
            body = self.body(f"{side}_knee")
            while body := self.model.body_parentid[body]:
                bodies.append(body)
        welds = self.model.body_weldid
        return self.colliding[np.isin(welds[self.model.geom_bodyid[self.colliding]], welds[bodies])]

    @cached_property
    def soles(self) -> list[Sole]:
        return [self._sole(f"{side}_ankle") for side in SIDES]

    def _sole(self, ankle: str) -> Sole:
        parts = []
        for geom in self.geoms_from(self.body(ankle)):
            T_rest_geom = rigid(self._rest.geom_xmat[geom].reshape(3, 3), self._rest.geom_xpos[geom])
            parts.append(transform(T_rest_geom, geom_corners(self.model, geom)))
        points = np.concatenate(parts)
        height = points[:, 2].min()
        lowest = points[points[:, 2] < height + SOLE_DEPTH, :2]
        middle = np.r_[(lowest.min(0) + lowest.max(0)) / 2, height]
        return Sole(invert(self.T_rest_link(ankle)) @ rigid(np.eye(3), middle), np.ptp(lowest, axis=0) / 2)

    @cached_property
    def hip_height(self) -> float:
        """Metres above the soles."""
        T_rest_sole = self.T_rest_link("left_ankle") @ self.soles[0].T_link_sole
        return float(self.rest_place("left_hip")[2] - T_rest_sole[2, 3])


def load_humanoid(path: Path) -> Humanoid:
    """From the MJCF of a robot that we know, or from a table that names one."""
    path, table = read_table(path) if path.suffix.lower() == ".toml" else (path, None)
    spec, model = _read_mjcf(path)
    bodies = {body.name for body in spec.bodies}
    table = table or known_table(bodies, path)
    for joint, name in table.items():
        if name not in bodies:
            raise Unicon3rError(f"{path} has no body {name!r}, which the table gives for {joint}")
    robot = Humanoid(path, spec, model, table)
    if fault := _fault(robot):
        raise Unicon3rError(f"cannot use the robot in {path}: {fault}")
    return robot


def _read_mjcf(path: Path) -> tuple[mujoco.MjSpec, mujoco.MjModel]:
    if path.suffix != ".xml" or not path.is_file():
        raise Unicon3rError(f"cannot read {path}: a robot is an MJCF file (.xml) or a table of joints (.toml)")
    try:
        spec = mujoco.MjSpec.from_file(str(path.resolve()))
        scenery = {geom.name for geom in spec.worldbody.geoms}
        pairs = [pair for pair in spec.pairs if scenery & {pair.geomname1, pair.geomname2}]
        for element in (*pairs, *spec.worldbody.geoms):
            spec.delete(element)
        # The copy that we write is in another folder.
        spec.meshdir = str(path.resolve().parent / spec.meshdir)
        spec.texturedir = str(path.resolve().parent / spec.texturedir)
        return spec, spec.compile()
    except (ValueError, mujoco.FatalError) as error:
        raise Unicon3rError(f"MuJoCo cannot load {path}: {' '.join(str(error).split())}") from error


def _fault(robot: Humanoid) -> str | None:
    model = robot.model
    kinds = model.jnt_type.tolist()
    if kinds[:1] != [mujoco.mjtJoint.mjJNT_FREE.value] or model.jnt_bodyid[0] != robot.body("pelvis"):
        return "its first joint must be a free joint, on the pelvis"
    if not set(kinds[1:]) <= {mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value}:
        return "its other joints must be hinges or slides"
    if (model.body_rootid[1:] != robot.body("pelvis")).any():
        return "the file has bodies that are not the robot's"
    for side in SIDES:
        if not len(robot.geoms_from(robot.body(f"{side}_ankle"))):
            return f"its {side} foot has no geom that collides"
    up = unit(robot.rest_place("left_hip") - robot.rest_place("left_ankle"))
    left = unit(robot.rest_place("left_hip") - robot.rest_place("right_hip"))
    if min(up[2], left[1]) < SQUARE_COSINE:
        return "with its joints at zero it must stand along Z and face +X"
    return None
