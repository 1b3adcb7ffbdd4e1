"""Things that a person rests on, holds or narrowly misses, and clutter. Each is made of rounded boxes."""

from functools import cache

import numpy as np
from jaxtyping import Float, Int

from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import JOINT, SIDES
from unicon3r_cli.core.geometry import rotation_between, to_matrix, unit
from unicon3r_cli.data.crops.dice import Dice
from unicon3r_cli.data.crops.figures import Figure
from unicon3r_cli.data.crops.palette import Palette
from unicon3r_cli.data.crops.raster import distances
from unicon3r_cli.data.crops.records import Mesh
from unicon3r_cli.data.motions.take import Y, Z, turn

Solid = Float[np.ndarray, "6 3"]
"""As `distances` takes it."""
EDGE = 0.006
"""Metres: the rounding of a box."""
DEEPEST = 0.03
"""Metres that a prop may press into the body."""
BAR_CLEARANCE = 0.006
MISSED_SHARE = 0.3
ON_FLOOR = np.array([1.0, 0, 1])
CORNERS = np.array([[-1, 0, -1], [-1, 0, 1], [1, 0, -1], [1, 0, 1]])


def _solid(
    centre: Float[np.ndarray, " 3"],
    R_world_solid: Float[np.ndarray, "3 3"],
    half: Float[np.ndarray, " 3"] | list[float],
    radius: float = EDGE,
) -> Solid:
    return np.array([*R_world_solid.T, centre, half, (radius, 0, 0)])


def _bar(start: Float[np.ndarray, " 3"], end: Float[np.ndarray, " 3"], radius: float) -> Solid:
    length = float(np.linalg.norm(end - start))
    return _solid((start + end) / 2, rotation_between(Z, end - start + 1e-6), [0, 0, length / 2], radius)


@cache
def _template() -> tuple[Float[np.ndarray, "96 3"], Float[np.ndarray, "96 3"], Int[np.ndarray, "108 3"]]:
    """A cube whose sides are 4 x 4 grids. Each vertex has its corner's signs, and a direction to swell in."""
    steps = np.array([-1, -1e-4, 1e-4, 1])
    grid = np.stack(np.meshgrid(steps, steps, indexing="ij"), -1).reshape(-1, 2)
    points = np.concatenate([np.insert(grid, axis, sign, 1) for axis in range(3) for sign in (-1, 1)])
    cells = np.arange(len(points)).reshape(6, 4, 4)[:, :3, :3].reshape(-1, 1, 1)
    return np.sign(points), unit(points), (cells + np.array([[0, 1, 5], [0, 5, 4]])).reshape(-1, 3)


class Props:
    def __init__(self, figure: Figure, palette: Palette, dice: Dice) -> None:
        self.figure = figure
        self.dice = dice
        self.not_hands = ~np.isin(default_body().vertex_joint, [JOINT[f"{side}_wrist"] for side in SIDES])
        self.finishes = [palette.plain(palette.prop()) for _ in range(5)]
        self.solids: list[Solid] = []
        self.layers: list[int] = []

    def furnish(self, aloft: bool) -> None:
        dice = self.dice
        thighs_level = all(self.figure.R_world_joint[JOINT[f"{side}_hip"], 1, 1] < 0.6 for side in SIDES)
        if thighs_level and dice.chance(0.5):
            self._add(self._support("seat"))
        for side in SIDES:
            if dice.chance(0.4 if aloft else 0.12):
                self._add(self._support(f"{side}_foot"))
            if dice.chance(0.12):
                self._add(self._support(f"{side}_hand"))
            if dice.chance(0.1):
                self._add(self._held(side))
        if dice.chance(0.7 if aloft or self.figure.curls.min() > 1 else 0.15):
            self._add(self._rail())
        if dice.chance(0.08):
            self._add(self._support(dice.pick(default_body().part_names.tolist())))
        if dice.chance(0.2):
            self._add(self._wall())
        if dice.chance(0.18):
            self._frame()
        for _ in range(dice.integers(9)):
            half = np.exp(dice.uniform(-3.5, -0.2, 3))
            centre = dice.normal(0, 2.2, 3) * ON_FLOOR + Y * half[1] * dice.pick([1, 1, 3])
            self._add([_solid(centre, self._heading(), half, dice.pick([EDGE, EDGE, 0.08]))])

    def add_decoy(self) -> None:
        """A heap or a stand, about where the person would be."""
        dice = self.dice
        for _ in range(dice.integers(1, 8)):
            centre = self.figure.joints[0] + dice.normal(0, [0.15, 0.4, 0.15])
            half = np.exp(dice.uniform(-4, -1, 3))
            self.solids.append(_solid(centre, to_matrix(dice.normal(0, 0.6, 3)), half, dice.scale(0.01, 0.15)))
            self.layers.append(dice.pick(self.finishes))

    def gaps(self) -> Float[np.ndarray, " 3000"]:
        """From each of the body's vertices to the floor or a prop."""
        vertices = self.figure.vertices
        return np.minimum(vertices[:, 1], distances(vertices, np.reshape(self.solids, (-1, 6, 3))))

    def mesh(self) -> Mesh:
        signs, directions, faces = _template()
        solids = np.reshape(self.solids, (-1, 6, 3))
        local = signs * solids[:, 4:5] + directions * solids[:, 5:, :1]
        vertices = local @ solids[:, :3] + solids[:, 3:4]
        # Patterns lie on x and y. The shear gives them to the other sides too.
        rest = local + local[..., 2:] * [0, 0.5, 0]
        faces = (faces + len(signs) * np.arange(len(solids))[:, None, None]).reshape(-1, 3).astype(np.int32)
        return Mesh(
            vertices=vertices.reshape(-1, 3).astype(np.float32),
            normals=(directions @ solids[:, :3]).reshape(-1, 3).astype(np.float32),
            rest=rest.reshape(-1, 3).astype(np.float32),
            faces=faces,
            uv=np.zeros((len(faces), 3, 2), np.float32),
            layer=np.repeat(np.array(self.layers, np.int32), len(faces) // max(len(solids), 1)),
        )

    def _add(self, solids: list[Solid], finish: int | None = None) -> None:
        if solids and all(map(self._is_clear, solids)):
            self.solids += solids
            self.layers += [self.dice.pick(self.finishes) if finish is None else finish] * len(solids)

    def _is_clear(self, solid: Solid) -> bool:
        """No vertex lies deep inside a thin bar, even one that runs through the body. So only hands may touch one."""
        gaps = distances(self.figure.vertices, solid[None])
        is_round = solid[5, 0] > EDGE
        return bool(gaps.min() > -DEEPEST and not (is_round and gaps[self.not_hands].min() < BAR_CLEARANCE))

    def _heading(self) -> Float[np.ndarray, "3 3"]:
        return turn(Y, self.dice.between(0, 2 * np.pi))

    def _miss(self) -> float:
        return self.dice.between(0.06, 0.3) * self.dice.chance(MISSED_SHARE)

    def _support(self, part: str) -> list[Solid]:
        """A block, or a stool or table."""
        dice = self.dice
        points = self.figure.vertices[default_body().part(part)]
        top = points[points[:, 1].argmin()] - Y * (self._miss() + EDGE)
        if top[1] < 0.06:
            return []
        on_legs = dice.chance(0.5)
        half = np.array([dice.between(0.08, 0.6), 0.02 if on_legs else top[1] / 2, dice.between(0.08, 0.35)])
        R = self._heading()
        centre = top - Y * half[1] + R @ (half * ON_FLOOR * dice.uniform(-0.7, 0.7, 3))
        legs = centre + (0.85 * half * CORNERS) @ R.T if on_legs else []
        return [_solid(centre, R, half), *(_bar(leg, leg * ON_FLOOR, 0.018) for leg in legs)]

    def _palm(self, side: str) -> tuple[Float[np.ndarray, " 3"], Float[np.ndarray, "3 3"]]:
        """The middle of a grip, and the hand's rotation. In the T-pose a palm faces down."""
        wrist = JOINT[f"{side}_wrist"]
        R = self.figure.R_world_joint[wrist]
        joints = self.figure.joints
        return 0.8 * joints[JOINT[f"{side}_middle1"]] + 0.2 * joints[wrist] - 0.035 * R[:, 1], R

    def _held(self, side: str) -> list[Solid]:
        """A ball, a box or a stick."""
        dice = self.dice
        palm, R = self._palm(side)
        radius = dice.scale(0.01, 0.12)
        half = dice.pick([np.zeros(3), dice.uniform(0, [0.12, 0.02, 0.15]), Z * dice.between(0, 0.012 / radius)])
        return [_solid(palm - R[:, 1] * (radius + half[1] - 0.02), R, half, radius)]

    def _rail(self) -> list[Solid]:
        dice = self.dice
        grips = [self._palm(side) for side in (SIDES if dice.chance(0.65) else [dice.pick(SIDES)])]
        (first, R) = grips[0]
        (last, _) = grips[-1]
        axis = unit(last - first) if len(grips) == 2 else R[:, 2]
        away = -R[:, 1] * self._miss()
        ends = first + away - axis * dice.between(0.1, 1.2), last + away + axis * dice.between(0.1, 1.2)
        radius = dice.between(0.012, 0.028)
        posts = [_bar(end, end * ON_FLOOR, radius) for end in ends] if dice.chance(0.6) else []
        return [_bar(*ends, radius), *posts]

    def _wall(self) -> list[Solid]:
        dice = self.dice
        R = self._heading()
        distance = (self.figure.vertices @ R[:, 2]).max() + dice.pick([0, self._miss(), dice.between(0.3, 2)])
        half = np.array([dice.between(0.3, 1.8), dice.between(0.3, 1.6), 0.1])
        return [_solid(R @ [0, half[1], distance + half[2]], R, half)]

    def _frame(self) -> None:
        """Railings, a rack or a climbing frame."""
        dice = self.dice
        R = self._heading()
        finish = dice.pick(self.finishes)
        radius = dice.between(0.01, 0.03)
        for _ in range(dice.integers(2, 16)):
            middle = dice.normal([0, 1.2, 0], [0.8, 0.7, 0.8])
            along = np.roll(R, dice.integers(3), 1)
            self._add([_solid(middle, along, Z * dice.between(0.5, 1.5), radius)], finish)
