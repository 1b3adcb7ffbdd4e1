"""A robot as its MJCF has it: upright, with flat feet, facing +X with Z up."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import mujoco
import numpy as np
from jaxtyping import Bool, Float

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
    most_roll: float
    most_lean: float
    """Radians that the shin can lean over the flat sole, sideways and forwards."""

    @property
    def outline(self) -> Points:
        """Along its two sides."""
        return np.array([(x, y, 0) for x in np.linspace(-1, 1, 5) for y in (-1, 1)]) * [*self.half_size, 0]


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

    @cached_property
    def masks(self) -> tuple[int, int]:
        """Every bit of its geoms' `contype`, and of their `conaffinity`."""
        contype, conaffinity = np.bitwise_or.reduce([self.model.geom_contype, self.model.geom_conaffinity], 1).tolist()
        return contype, conaffinity

    def geoms_from(self, body: int) -> Indices:
        """Those that collide, of a body and all that hangs on it."""
        below = np.arange(self.model.nbody) == body
        for child in range(body + 1, self.model.nbody):
            below[child] = below[self.model.body_parentid[child]]
        return self.colliding[below[self.model.geom_bodyid[self.colliding]]]

    @cached_property
    def seat_geoms(self) -> Indices:
        """Those of the pelvis and the thighs."""
        bodies = [body for side in SIDES for body in self._chain(f"{side}_knee")[1:]]
        welds = self.model.body_weldid
        return self.colliding[np.isin(welds[self.model.geom_bodyid[self.colliding]], welds[bodies])]

    @cached_property
    def soles(self) -> list[Sole]:
        return [self._sole(side) for side in SIDES]

    def _sole(self, side: str) -> Sole:
        ankle = f"{side}_ankle"
        parts = []
        for geom in self.geoms_from(self.body(ankle)):
            T_rest_geom = rigid(self._rest.geom_xmat[geom].reshape(3, 3), self._rest.geom_xpos[geom])
            parts.append(transform(T_rest_geom, geom_corners(self.model, geom)))
        points = np.concatenate(parts)
        height = points[:, 2].min()
        lowest = points[points[:, 2] < height + SOLE_DEPTH, :2]
        middle = np.r_[(lowest.min(0) + lowest.max(0)) / 2, height]
        T_link_sole = invert(self.T_rest_link(ankle)) @ rigid(np.eye(3), middle)
        most_roll = min(self._ankle_range(side, (1, 0, 0)), self._ankle_range(side, (-1, 0, 0)))
        return Sole(T_link_sole, np.ptp(lowest, axis=0) / 2, most_roll, self._ankle_range(side, (0, -1, 0)))

    def _ankle_range(self, side: str, axis: tuple[int, int, int]) -> float:
        """Radians that the foot can turn from rest, about an axis of the world."""
        model = self.model
        cosines = self._rest.xaxis @ axis
        joints = self.dofs_between(f"{side}_knee", f"{side}_ankle")[model.jnt_dofadr] & (abs(cosines) > SQUARE_COSINE)
        ends = np.where(cosines > 0, model.jnt_range[:, 1], -model.jnt_range[:, 0])
        return float(np.where(model.jnt_limited, ends, np.pi)[joints].sum())

    def dofs_between(self, start: str, end: str) -> Bool[np.ndarray, " velocities"]:
        """Those that move the second joint's body and not the first's."""
        return np.isin(self.model.dof_bodyid, np.setdiff1d(self._chain(end), self._chain(start)))

    def _chain(self, joint: str) -> list[int]:
        """Its body, and each one from there to the pelvis."""
        bodies = [self.body(joint)]
        while parent := int(self.model.body_parentid[bodies[-1]]):
            bodies.append(parent)
        return bodies

    def leg_top(self, side: str) -> Vector:
        """From between the hips at rest. Some legs hang beside their hip joints, so it is taken above the ankle."""
        x, _, z = self.rest_place(f"{side}_hip")
        return np.array([x, self.rest_place(f"{side}_ankle")[1], z]) - self.rest_hips

    @property
    def rest_hips(self) -> Vector:
        return (self.rest_place("left_hip") + self.rest_place("right_hip")) / 2

    @property
    def leg_length(self) -> float:
        """From the hip to the ankle with the knee straight, seen from the side."""
        joints = [self.rest_place(f"left_{joint}")[::2] for joint in ("hip", "knee", "ankle")]
        return float(np.linalg.norm(np.diff(joints, axis=0), axis=1).sum())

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
