"""What mink lacks: a limb's direction, resting on a surface, and getting out of a collision."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import mink
import mujoco
import numpy as np
from jaxtyping import Float

from unicon3r_cli.core.geometry import unit
from unicon3r_cli.core.shapes import Indices, Vector

LOOK_AHEAD = 0.03
"""Metres within which two geoms are kept from meeting."""
GIVE = 0.001
"""Metres that geoms may overlap, so that a sole which is exactly on its support is not pushed."""
MOST_PUSH = 0.01
"""Metres out of a collision in one iteration."""
SEAT_REACH = 0.2
"""Metres from which a seat draws the robot down."""

Error = Float[np.ndarray, " rows"]
Jacobian = Float[np.ndarray, "rows velocities"]


def _point_jacobian(configuration: mink.Configuration, body: int, point: Vector) -> Jacobian:
    jacobian = np.empty((3, configuration.nv))
    mujoco.mj_jac(configuration.model, configuration.data, jacobian, None, point, body)
    return jacobian


class Direction(mink.Task):
    """Points the line from one body to another along `target`, whatever its length."""

    def __init__(self, start: int, end: int, cost: float) -> None:
        super().__init__(np.full(3, cost))
        self.bodies = start, end
        self.target = np.zeros(3)

    def compute_error(self, configuration: mink.Configuration) -> Error:
        start, end = (configuration.data.xpos[body] for body in self.bodies)
        return unit(end - start) - self.target

    def compute_jacobian(self, configuration: mink.Configuration) -> Jacobian:
        places = configuration.data.xpos
        start, end = (_point_jacobian(configuration, body, places[body]) for body in self.bodies)
        line = places[self.bodies[1]] - places[self.bodies[0]]
        # Its part along the line is left in: taking it out would let a far target throw the limb about.
        return (end - start) / np.linalg.norm(line)


class Resting(mink.Task):
    """Lowers the nearest of some geoms onto the geom `support`."""

    def __init__(self, geoms: Indices) -> None:
        super().__init__(np.zeros(1))
        self.geoms = geoms
        self.support = 0

    def _nearest(self, configuration: mink.Configuration) -> tuple[float, int, Vector]:
        """Its distance, its body and its nearest point."""
        model = configuration.model
        found = []
        for geom in self.geoms:
            ends = np.zeros(6)
            distance = mujoco.mj_geomDistance(model, configuration.data, geom, self.support, SEAT_REACH, ends)
            found.append((distance, model.geom_bodyid[geom], ends[:3]))
        return min(found, key=lambda each: each[0])

    def compute_error(self, configuration: mink.Configuration) -> Error:
        distance, _, _ = self._nearest(configuration)
        return np.array([distance if distance < SEAT_REACH else 0])

    def compute_jacobian(self, configuration: mink.Configuration) -> Jacobian:
        distance, body, point = self._nearest(configuration)
        return _point_jacobian(configuration, body, point)[2:] * (distance < SEAT_REACH)


class Touch(NamedTuple):
    geoms: tuple[int, int]
    distance: float
    place: Vector
    normal: Vector
    """From the first geom to the second."""


def touches(model: mujoco.MjModel, data: mujoco.MjData, but: Collection[tuple[int, int]] = ()) -> Iterator[Touch]:
    """MuJoCo's contacts within the geoms' margins. The kinematics must be up to date."""
    mujoco.mj_collision(model, data)
    contact = data.contact
    for geoms, *rest in zip(contact.geom.tolist(), contact.dist.tolist(), contact.pos, contact.frame[:, :3]):
        if tuple(geoms) not in but:
            yield Touch(tuple(geoms), *rest)


def overlaps_at_rest(model: mujoco.MjModel) -> set[tuple[int, int]]:
    """The robot's geoms that are in one another by design."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    overlapping = (touch.geoms for touch in touches(model, data) if touch.distance < -GIVE)
    return {geoms for geoms in overlapping if model.geom_bodyid[list(geoms)].all()}


class Apart(mink.Limit):
    """Keeps geoms from overlapping. Unlike mink's limit, it can also push apart those that already do."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.ignored = overlaps_at_rest(model)
        self.pushes = True

    def compute_qp_inequalities(self, configuration: mink.Configuration, dt: float) -> mink.Constraint:
        bodies = configuration.model.geom_bodyid
        closing = []
        room = []
        for touch in touches(configuration.model, configuration.data, self.ignored):
            first, second = (_point_jacobian(configuration, bodies[geom], touch.place) for geom in touch.geoms)
            closing.append(touch.normal @ (first - second))
            room.append(max(touch.distance + GIVE, -MOST_PUSH * self.pushes))
        return mink.Constraint(np.array(closing), np.array(room)) if room else mink.Constraint()
