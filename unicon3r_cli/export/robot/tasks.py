"""What mink lacks: a limb's direction, resting on a surface, and getting out of a collision."""

from typing import NamedTuple

import mink
import mujoco
import numpy as np
from jaxtyping import Bool, Float, Integer

from unicon3r_cli.core.geometry import unit
from unicon3r_cli.core.shapes import Indices, PerPoint, Points, Vector

LOOK_AHEAD = 0.03
"""Metres within which two geoms are kept from meeting."""
GIVE = 0.001
"""Metres that geoms may overlap, so that a sole which is exactly on its support is not pushed."""
MOST_PUSH = 0.01
"""Metres out of a collision in one iteration."""

Error = Float[np.ndarray, " rows"]
Jacobian = Float[np.ndarray, "rows velocities"]
Pairs = Integer[np.ndarray, "pairs 2"]
NO_PAIRS = np.zeros((0, 2), int)


def _point_jacobian(configuration: mink.Configuration, body: int, point: Vector) -> Jacobian:
    jacobian = np.empty((3, configuration.nv))
    mujoco.mj_jac(configuration.model, configuration.data, jacobian, None, point, body)
    return jacobian


class Direction(mink.Task):
    """Points the line from one body to another along `target`, whatever its length, by moving only `dofs`."""

    def __init__(self, start: int, end: int, dofs: Bool[np.ndarray, " velocities"], cost: float) -> None:
        super().__init__(np.full(3, cost))
        self.bodies = start, end
        self.dofs = dofs
        self.target = np.zeros(3)

    def compute_error(self, configuration: mink.Configuration) -> Error:
        start, end = (configuration.data.xpos[body] for body in self.bodies)
        return unit(end - start) - self.target

    def compute_jacobian(self, configuration: mink.Configuration) -> Jacobian:
        places = configuration.data.xpos
        start, end = (_point_jacobian(configuration, body, places[body]) for body in self.bodies)
        line = places[self.bodies[1]] - places[self.bodies[0]]
        # Its part along the line is left in: taking it out would let a far target throw the limb about.
        return (end - start) * self.dofs / np.linalg.norm(line)


class Resting(mink.Task):
    """Lowers the nearest of some geoms onto the geom `support`."""

    def __init__(self, geoms: Indices) -> None:
        super().__init__(np.zeros(1))
        self.geoms = geoms
        self.support = 0

    def _nearest(self, configuration: mink.Configuration) -> tuple[int, Vector, Vector]:
        """Its body, its nearest point and the support's."""
        model = configuration.model
        ends = np.zeros((len(self.geoms), 6))
        distances = [
            mujoco.mj_geomDistance(model, configuration.data, geom, self.support, np.inf, points)
            for geom, points in zip(self.geoms, ends)
        ]
        nearest = np.argmin(distances)
        return model.geom_bodyid[self.geoms[nearest]], ends[nearest, :3], ends[nearest, 3:]

    def compute_error(self, configuration: mink.Configuration) -> Error:
        """Only the height counts, or a robot beside its seat would be drawn down past it."""
        _, point, on_support = self._nearest(configuration)
        return (point - on_support)[2:]

    def compute_jacobian(self, configuration: mink.Configuration) -> Jacobian:
        body, point, _ = self._nearest(configuration)
        return _point_jacobian(configuration, body, point)[2:]


class Touches(NamedTuple):
    geoms: Pairs
    distances: PerPoint
    places: Points
    normals: Points
    """From the first geom to the second."""


def set_margin(model: mujoco.MjModel, metres: float) -> None:
    model.geom_margin[:] = metres
    model.body_margin[:] = metres  # the compiler's summary, by which whole bodies are passed over


def touches(model: mujoco.MjModel, data: mujoco.MjData, but: Pairs = NO_PAIRS) -> Touches:
    """MuJoCo's contacts within the geoms' margins. The kinematics must be up to date."""
    mujoco.mj_collision(model, data)
    contact = data.contact
    kept = ~(contact.geom[:, None] == but).all(2).any(1)
    return Touches(contact.geom[kept], contact.dist[kept], contact.pos[kept], contact.frame[kept, :3])


def overlaps_at_rest(model: mujoco.MjModel) -> Pairs:
    """The robot's geoms that are in one another by design."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    found = touches(model, data)
    return found.geoms[(found.distances < -GIVE) & model.geom_bodyid[found.geoms].all(1)]


class Apart(mink.Limit):
    """Keeps geoms from overlapping. Unlike mink's limit, it can also push apart those that already do."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.ignored = overlaps_at_rest(model)
        self.pushes = True

    def compute_qp_inequalities(self, configuration: mink.Configuration, dt: float) -> mink.Constraint:
        model = configuration.model
        found = touches(model, configuration.data, self.ignored)
        if not len(found.distances):
            return mink.Constraint()
        jacobians = np.empty((len(found.distances), 2, 3, model.nv))
        for pair, place, bodies in zip(jacobians, found.places, model.geom_bodyid[found.geoms].tolist()):
            for jacobian, body in zip(pair, bodies):
                mujoco.mj_jac(model, configuration.data, jacobian, None, place, body)
        closing = np.einsum("tc,tcv->tv", found.normals, jacobians[:, 0] - jacobians[:, 1])
        return mink.Constraint(closing, np.maximum(found.distances + GIVE, -MOST_PUSH * self.pushes))
