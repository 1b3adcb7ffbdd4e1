"""Hold what touches in place and out of the floor, with the least change to the body.

Contact is dry friction: a part stays where it was until the body pulls at it too hard, and then it slips. So a
skater still glides, and a wrong contact never drags a limb far. Lengths are the body's own metres.
"""

import numpy as np
from scipy.linalg.lapack import dposv

from unicon3r_cli.body.model import Body, forward_kinematics, skin
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT_NAMES, MOVED_BY
from unicon3r_cli.core.geometry import Array, skew, to_matrix

GRIP = 3.2
"""About the speed, in metres a second, that a part's contact can cancel."""
RELAX_SECONDS = 0.25
SINK_SECONDS = 0.06
SETTLE_SECONDS = 0.08
FLOOR_REACH = 0.1
"""How far above the floor a touching part is drawn onto it."""
DEEPEST = 0.25
"""From how far below it any part is lifted."""
LEASH = 0.08
LIMB_LEASH = 0.12
"""Contacts lose their grip once they have held the pelvis, or the end of a limb, about this far back."""
RAY_SLACK = 0.6
"""The share of a shift along the ray that the leash overlooks, since the picture hardly shows it."""
POINTS = 8
"""How many of a part's vertices are held."""
GIVE = {
    "pelvis": (0.2, 0.2, 0.2),
    "hip": (0.7, 1.5, 0.7),
    "knee": (1.3, 0.5, 0.05),
    "ankle": (4, 3, 4),
    "foot": (3, 0, 0),
    "collar": (0.1, 0.6, 0.6),
    "shoulder": (1.2, 1.2, 1.2),
    "elbow": (0.5, 1.6, 0.05),
    "wrist": (4, 4, 4),
}
"""How readily joints turn about their own axes. The spine and neck hardly do."""
SHIFT_GIVE = 0.25
UPWARD_GIVE = 0.5
RAY_GIVE = 0.4
_JOINT_GIVE = np.ravel([GIVE.get(name.rpartition("_")[2], (0.25,) * 3) for name in JOINT_NAMES[:BODY_JOINTS]])
_STIFFNESS = np.eye(3 + len(_JOINT_GIVE))


class Hold:
    def __init__(
        self, body: Body, shape: Array, grip: float = GRIP, rigid: bool = False, limb_leash: float = LIMB_LEASH
    ) -> None:
        """A `rigid` body is only shifted."""
        self.give = _JOINT_GIVE * (not rigid)
        self.limb_leash = limb_leash
        self.body = body
        self.grip = np.full(len(body.template), grip)
        """Of each vertex."""
        self.rest = body.rest_vertices(shape)
        self.rest_joints = body.rest_joints(shape)
        self.parts = [body.part(name) for name in body.part_names]
        self.by_part = np.concatenate(self.parts), np.cumsum([0, *map(len, self.parts[:-1])])
        self.change = np.zeros((1 + BODY_JOINTS, 3))
        """A shift of the pelvis, then a turn of each joint in its own frame."""
        self.lowered = np.zeros(3)
        self.vertices: Array | None = None
        self.contact = np.zeros(len(self.rest))
        """Both as of the last frame."""

    def posed(self, rotations: Array, pelvis: Array) -> Array:
        return skin(self.rest, self.rest_joints, self.body.weights, rotations) + (pelvis - self.rest_joints[0])

    def settled(
        self, rotations: Array, pelvis: Array, contact: Array, seconds: float, up: Array, floor: float, down: Array
    ) -> Array:
        """The pelvis, moved along `down` towards where the body stands on the floor. What is held moves with it."""
        heights = self.posed(rotations, pelvis + self.lowered) @ up - floor
        rate = 1 - np.exp(-seconds / SETTLE_SECONDS)
        step = rate * (np.nan_to_num(heights.min()) * contact[heights.argmin()] * down - 0.1 * self.lowered)
        self.lowered = self.lowered + step
        self.vertices = None if self.vertices is None else self.vertices + step
        return pelvis + self.lowered

    def __call__(
        self, rotations: Array, pelvis: Array, contact: Array, seconds: float, up: Array, floor: float, ray: Array
    ) -> tuple[Array, Array, Array]:
        """The new rotations, pelvis and vertices. `floor` is a height, or NaN; the body moves freely along `ray`."""
        self.change *= np.exp(-seconds / RELAX_SECONDS)
        bent = rotations @ to_matrix(self.change[1:])
        moved = pelvis + self.change[0]
        vertices = self.posed(bent, moved)
        held, misses, grips = self._pulls(vertices, contact, seconds, up, floor)
        if len(held):
            axes, joints = forward_kinematics(self.rest_joints, bent)
            levers = (joints + moved - joints[0] - vertices[held, None]) * MOVED_BY[
                self.body.vertex_joint[held], :, None
            ]
            by_turns = (skew(levers) @ axes).transpose(0, 2, 1, 3).reshape(len(held), 3, -1)
            bends = np.linalg.norm(by_turns @ self.change[1:].ravel(), axis=1)
            shown = self.change[0] - RAY_SLACK * (self.change[0] @ ray) * ray
            strain = (np.linalg.norm(shown) / LEASH) ** 4 + (bends / self.limb_leash) ** 4
            slips = 0.3 * misses
            grips = grips * self.grip[held] / (1 + strain)
            by_turns = by_turns * self.give
            by_shift = SHIFT_GIVE * np.eye(3) + UPWARD_GIVE * np.outer(up, up) + RAY_GIVE * np.outer(ray, ray)
            J = np.dstack([np.broadcast_to(by_shift, (len(held), 3, 3)), by_turns]).reshape(3 * len(held), -1)
            for _ in range(4):
                weighted = J.T * (seconds * grips / (np.linalg.norm(slips, axis=1) + 0.004 * seconds)).repeat(3)
                step = dposv(_STIFFNESS + weighted @ J, weighted @ misses.ravel())[1]
                slips = misses - (J @ step).reshape(-1, 3)
            self.change += np.r_[by_shift @ step[:3], self.give * step[3:]].reshape(-1, 3).clip(-0.3, 0.3)
            bent = rotations @ to_matrix(self.change[1:])
            moved = pelvis + self.change[0]
            vertices = self.posed(bent, moved)
        depth = np.fmax(floor - (vertices @ up).min(), 0)
        lift = up * depth * np.exp(-((depth / DEEPEST) ** 4))
        self.vertices = vertices + lift
        self.contact = contact
        return bent, moved + lift, self.vertices

    def _pulls(self, vertices: Array, contact: Array, seconds: float, up: Array, floor: float) -> tuple[Array, ...]:
        """Vertices, how far each is from where it should be, and how firmly it is held."""
        pulls = [(np.zeros(0, int), np.zeros((0, 3)), np.zeros(0))]
        heights = vertices @ up - floor
        order, starts = self.by_part
        lowests = np.minimum.reduceat(heights[order], starts)
        surests = np.maximum.reduceat(contact[order], starts)
        for part, lowest, surest in zip(self.parts, lowests.tolist(), surests.tolist()):
            if surest > 0.3:
                held = part[contact[part] > 0.3]
                held = held[:: len(held) // POINTS + 1]
                anchors = vertices[held]
                sure = ((contact[held] - 0.3) / 0.4).clip(max=1)
                if self.vertices is not None:  # a contact that is new has no place yet
                    lasting = (self.contact[held] / np.minimum(contact[held], 0.7)).clip(max=1)
                    anchors = anchors + lasting[:, None] * (self.vertices[held] - anchors)
                if -DEEPEST < lowest < 2 * FLOOR_REACH:
                    # Flatten the part, and bring its lowest point to the floor.
                    excess = anchors @ up - floor - (heights[held].mean() - lowest)
                    share = (1 - np.exp(-seconds / SINK_SECONDS)) * np.exp(-((max(lowest, 0) / FLOOR_REACH) ** 4))
                    anchors = anchors - np.outer(share * excess, up)
                pulls.append((held, anchors - vertices[held], sure / max(len(held), 3)))
            elif -DEEPEST < lowest < 0:
                pulls.append((part[[heights[part].argmin()]], -lowest * up[None], np.full(1, 2.0)))
        return tuple(np.concatenate(column) for column in zip(*pulls))
