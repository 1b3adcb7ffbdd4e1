"""The robot's joints at each tick, by mink's inverse kinematics."""

from contextlib import suppress

import mink
import mujoco
import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.geometry import invert, rigid
from unicon3r_cli.export.robot.arms import Arm
from unicon3r_cli.export.robot.demonstration import RATE, Demonstration
from unicon3r_cli.export.robot.humanoid import Humanoid
from unicon3r_cli.export.robot.mjcf import add_supports, seat_name
from unicon3r_cli.export.robot.plan import Plan, Poses
from unicon3r_cli.export.robot.supports import Supports
from unicon3r_cli.export.robot.tasks import LOOK_AHEAD, Apart, Resting, set_margin

PLANTED_COSTS = (3000.0, 600.0)
SWINGING_COSTS = (30.0, 3.0)
PELVIS_COSTS = (20.0, 3.0)
CHEST_COSTS = (0.0, 3.0)
SHIN_COSTS = (0.0, 0.7)
"""For a metre, and for a radian."""
REST_COST = 0.2
"""For a radian of each joint from zero."""
STEADY_COST = 1.0
"""For a radian of each joint from the tick before."""
SEATED_FIRMNESS = 20.0
"""How many times more the seat counts than the person's height on it."""
FASTEST_JOINT = 15.0
"""Radians a second."""
LIMIT_MARGIN = 1e-3
"""Radians that joints keep from their limits, which the MJCF that we write rounds."""
LEAST_BEND = 0.15
NEARLY_STRAIGHT = 0.4
"""In radians. A knee keeps the first from zero, if one end of its range is within the second."""
LONGEST_ITERATION = 0.2
"""Radians or metres."""
SETTLED = 2e-3
"""An iteration that moves nothing by more radians or metres is a tick's last."""
MOST_ITERATIONS = 12
DAMPING = 1.0
LANDING = np.linspace(0.3, 0, 30)
"""Metres from which the robot is lowered into its first pose, so that it comes at its supports from above."""

Positions = Float[np.ndarray, " positions"]
Trajectory = Float[np.ndarray, "ticks positions"]


def retarget(person: Demonstration, supports: Supports, plan: Plan, robot: Humanoid) -> Trajectory:
    solver = _Solver(person, supports, plan, robot)
    for height in LANDING:
        solver.solve(0, height)
    return np.array([solver.solve(tick) for tick in range(len(person.time))])


class _Solver:
    def __init__(self, person: Demonstration, supports: Supports, plan: Plan, robot: Humanoid) -> None:
        spec = robot.spec.copy()
        add_supports(spec, supports, robot)
        _make_hands_collide(spec, robot)
        model = spec.compile()
        set_margin(model, LOOK_AHEAD / 2)
        self.plan = plan
        self.frames = _frame_targets(person, plan, robot)
        self.tasks = {joint: mink.FrameTask(robot.table[joint], "body", *_costs(joint)) for joint in self.frames}
        self.rest = mink.PostureTask(model, REST_COST)
        self.rest.set_target(model.qpos0)
        self.steady = mink.PostureTask(model, STEADY_COST)
        # The world's geoms come first, so the robot's have moved along.
        self.resting = Resting(robot.seat_geoms + model.ngeom - robot.model.ngeom)
        self.seats = _nearest_seats(model, supports, len(person.time))
        self.apart = Apart(model)
        self.range = mink.ConfigurationLimit(model, 1.0, LIMIT_MARGIN)
        self.bounds = _with_knees_bent(self.range.lower.copy(), self.range.upper.copy(), robot)
        start = model.qpos0.clip(*self.bounds)
        pelvis = mink.SE3.from_matrix(self.frames["pelvis"][0])
        start[:7] = np.r_[pelvis.translation() + np.array([0, 0, LANDING[0]]), pelvis.rotation().wxyz]
        self.configuration = mink.Configuration(model, start)
        self.arms = [Arm(side, person, robot, self.configuration) for side in SIDES]

    def solve(self, tick: int, height: float = 0) -> Positions:
        tasks = self._aim(tick, height)
        before = self.configuration.q
        self.steady.set_target(before)
        self.range.lower = np.maximum(self.bounds[0], before - FASTEST_JOINT / RATE)
        self.range.upper = np.minimum(self.bounds[1], before + FASTEST_JOINT / RATE)
        for _ in range(MOST_ITERATIONS):
            step = self._step(tasks)
            longest = float(np.abs(step).max())
            self.configuration.integrate_inplace(step, LONGEST_ITERATION / max(longest, LONGEST_ITERATION))
            if longest < SETTLED:
                break
        return self.configuration.q

    def _aim(self, tick: int, height: float) -> list[mink.Task]:
        raised = rigid(np.eye(3), np.array([0, 0, height]))
        for joint, task in self.tasks.items():
            task.set_target(mink.SE3.from_matrix(raised @ self.frames[joint][tick]))
        for side, held in zip(SIDES, self.plan.held[:, tick]):
            position, orientation = np.power(PLANTED_COSTS, held) * np.power(SWINGING_COSTS, 1 - held)
            self.tasks[f"{side}_ankle"].set_position_cost(position)
            self.tasks[f"{side}_ankle"].set_orientation_cost(orientation)
        tasks = [*self.tasks.values(), *(task for arm in self.arms for task in arm.tasks(tick)), self.rest, self.steady]
        sitting = self.plan.sitting[tick]
        if not sitting or height or not len(self.resting.geoms):
            return tasks
        # Against the pelvis's own task, this cost takes the robot that share of the way to the seat.
        self.resting.cost[:] = PELVIS_COSTS[0] * np.sqrt(sitting / (1 - sitting + SEATED_FIRMNESS**-2))
        self.resting.support = self.seats[tick]
        return [*tasks, self.resting]

    def _step(self, tasks: list[mink.Task]) -> Float[np.ndarray, " velocities"]:
        for self.apart.pushes in (True, False):  # a wedged limb cannot be pushed out, but it can always stay
            with suppress(mink.NoSolutionFound):
                return mink.solve_ik(self.configuration, tasks, 1.0, "daqp", DAMPING, limits=[self.range, self.apart])
        return np.zeros(self.configuration.nv)


def _with_knees_bent(lower: Positions, upper: Positions, robot: Humanoid) -> tuple[Positions, Positions]:
    """A knee that gets past straight stays there, since bending it further back also shortens the leg."""
    model = robot.model
    for knee in model.jnt_qposadr[np.isin(model.jnt_bodyid, [robot.body(f"{side}_knee") for side in SIDES])]:
        if -NEARLY_STRAIGHT < lower[knee] < LEAST_BEND < NEARLY_STRAIGHT < upper[knee]:
            lower[knee] = LEAST_BEND
        elif lower[knee] < -NEARLY_STRAIGHT < -LEAST_BEND < upper[knee] < NEARLY_STRAIGHT:
            upper[knee] = -LEAST_BEND
    return lower, upper


def _make_hands_collide(spec: mujoco.MjSpec, robot: Humanoid) -> None:
    """Some models only draw them, and a real hand would strike the thigh."""
    for side in SIDES:
        for geom in spec.body(robot.table[f"{side}_wrist"]).find_all("geom"):
            geom.contype = geom.contype or robot.masks[1]
            geom.conaffinity = geom.conaffinity or robot.masks[0]


def _costs(joint: str) -> tuple[float, float]:
    by_kind = {"pelvis": PELVIS_COSTS, "chest": CHEST_COSTS, "knee": SHIN_COSTS, "ankle": SWINGING_COSTS}
    return by_kind[joint.split("_")[-1]]


def _frame_targets(person: Demonstration, plan: Plan, robot: Humanoid) -> dict[str, Poses]:
    """`T_world_link` of each link that has a task. Only the pelvis's and the feet's places count."""
    T_hips_rest = rigid(np.eye(3), -robot.rest_hips)
    joints = ("pelvis", "chest", *(f"{side}_knee" for side in SIDES))
    targets = {
        joint: rigid(person.turns[joint], plan.hips) @ T_hips_rest @ robot.T_rest_link(joint) for joint in joints
    }
    for side, sole, T_world_sole in zip(SIDES, robot.soles, plan.Ts_world_sole):
        targets[f"{side}_ankle"] = T_world_sole @ invert(sole.T_link_sole)
    return targets


def _nearest_seats(model: mujoco.MjModel, supports: Supports, count: int) -> list[int]:
    """For each tick, the geom under the seated stance that is nearest in time."""
    if not supports.seats:
        return []
    plates = iter(range(len(supports.seat_plates)))
    names = [seat_name(next(plates)) if seat.place[2] > supports.floor else "floor" for seat in supports.seats]
    ends = [tick for seat in supports.seats for tick in (seat.ticks.start, seat.ticks.stop - 1)]
    nearest = np.interp(np.arange(count), ends, np.arange(len(names)).repeat(2)).round().astype(int)
    return [model.geom(names[index]).id for index in nearest]
