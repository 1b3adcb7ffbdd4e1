"""An arm that points as the person's does, and finds its way out when it is caught against its limits."""

import mink
import numpy as np

from unicon3r_cli.core.geometry import unit
from unicon3r_cli.export.robot.demonstration import Demonstration
from unicon3r_cli.export.robot.humanoid import Humanoid
from unicon3r_cli.export.robot.tasks import Direction

BONES = (("shoulder", "elbow"), ("elbow", "wrist"))
DIRECTION_COST = 2.0
DETOUR_COST = 2.0
"""For a radian."""
CAUGHT = 0.4
"""Radians between a bone and its target, beyond which another way to hold the arm is looked for."""
BETTER = 0.5
"""That way is taken if its error is under this share of the present one."""
ARRIVED = 0.3
"""Radians from it, in every joint, at which the detour ends."""
SEARCH_ITERATIONS = 8
SEARCH_DAMPING = 0.5


class Arm:
    """Raised overhead, a shoulder passes its gimbal lock, and it may come down on the side where its limits are."""

    def __init__(self, side: str, person: Demonstration, robot: Humanoid, configuration: mink.Configuration) -> None:
        model = configuration.model
        self.configuration = configuration
        self.dofs = robot.dofs_between("chest", f"{side}_wrist")
        self.positions = model.jnt_qposadr[model.dof_jntid[self.dofs]]
        bones = [(f"{side}_{start}", f"{side}_{end}") for start, end in BONES]
        self.bones = [Direction(robot.body(start), robot.body(end), self.dofs, DIRECTION_COST) for start, end in bones]
        self.directions = [unit(person.places[end] - person.places[start]) for start, end in bones]
        self.trial = mink.Configuration(model)
        self.detour = mink.PostureTask(model, DETOUR_COST * self.dofs)
        self.on_detour = False

    def tasks(self, tick: int) -> list[mink.Task]:
        for bone, directions in zip(self.bones, self.directions):
            bone.target = directions[tick]
        error = self._error(self.configuration)
        if self.on_detour or error > CAUGHT:
            self._search()
            is_far = abs(self.trial.q - self.configuration.q)[self.positions].max(initial=0) > ARRIVED
            self.on_detour = is_far and (self.on_detour or self._error(self.trial) < BETTER * error)
            self.detour.set_target(self.trial.q)
        return [self.detour] if self.on_detour else [*self.bones]

    def _error(self, configuration: mink.Configuration) -> float:
        return max(float(np.linalg.norm(bone.compute_error(configuration))) for bone in self.bones)

    def _search(self) -> None:
        """Solve this arm alone, from rest."""
        start = self.configuration.q
        start[self.positions] = self.trial.model.qpos0[self.positions]
        self.trial.update(start)
        for _ in range(SEARCH_ITERATIONS):
            self.trial.integrate_inplace(mink.solve_ik(self.trial, self.bones, 1.0, "daqp", SEARCH_DAMPING), 1.0)
