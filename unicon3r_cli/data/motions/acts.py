"""Synthesised sitting, kneeling, lying, leaning, push-ups, dips and hanging, which motion capture has little of.

An act is a chain of key poses, seen from the side. Angles are in degrees, in the world: limbs count forwards from
hanging down, the torso forwards from upright, a foot toes down from flat, and a palm from 90, facing down.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.ndimage import gaussian_filter1d

from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT, MOVED_BY, PARENTS, SIDES, mirrored
from unicon3r_cli.core.geometry import nearest_rotation, to_matrix
from unicon3r_cli.data.motions.supports import on_platform, support
from unicon3r_cli.data.motions.take import FPS, PATCH_DEPTH, Motion, Take, X, Y, Z, random_shape, turn
from unicon3r_cli.data.shapes import BodyRotations, Contact

Uniform = Callable[[float, float], float]
FEET = "left_foot right_foot"
HANDS = "left_hand right_hand"
KNEES = f"left_shin right_shin {FEET}"
LEAST_SHARE = 0.97
"""A part touches in a frame if the keys in which it does make up this much of the frame's pose."""


@dataclass(frozen=True)
class Key:
    torso: float
    leg: tuple[float, float, float]
    """Thigh, shin and foot."""
    arm: tuple[float, ...] = (0, 15)
    """Upper arm and forearm, and the palm if it is turned to bear weight."""
    floor: str = FEET
    """The parts that are on the floor."""
    props: dict[str, str] = field(default_factory=dict)
    """Other parts that touch, and the kind of `support` for them."""
    left_leg: tuple[float, float, float] | None = None
    rests: bool = True
    roll: float = 0
    """How far all but the legs that stand tips to the right."""

    def mirrored(self) -> "Key":
        floor = " ".join(map(mirrored, self.floor.split()))
        return replace(self, leg=self.left_leg or self.leg, left_leg=self.leg, floor=floor, roll=-self.roll)


STAND = Key(0, (0, 0, 0))
HALF_KNEEL = Key(8, (-8, -100, 70), floor=f"right_shin {FEET}", left_leg=(88, -5, 0))
KNEEL = Key(0, (0, -101, 75), floor=KNEES)
ALL_FOURS = Key(82, (0, -101, 75), (3, 3, 90), f"{KNEES} {HANDS}")


def _sit(u: Uniform) -> list[Key]:
    leg = (u(62, 100), u(-25, 25), 0)
    lean = u(-18, 25)
    seat = {"seat": "under"}
    back = {"back": "behind"} if lean < -3 else {}
    hands = (u(0, 25), u(45, 100))
    desk = Key(u(10, 25), leg, (u(30, 50), 90, 90), props=seat | {f"{HANDS} left_forearm right_forearm": "under"})
    rising = Key(u(25, 45), (0.6 * leg[0], min(leg[1], 0) - 8, 0), (u(0, 40), u(20, 70)), rests=False)
    upright = Key(u(5, 30), leg, hands, props=seat)
    settled = Key(lean, leg, hands, props=seat | back)
    return [replace(desk, torso=desk.torso + 8), desk] if u(0, 1) < 0.25 else [STAND, rising, upright, settled]


def _squat(u: Uniform) -> list[Key]:
    """Low with nothing under the seat, or bent with nothing under the hands."""
    low = Key(u(25, 50), (u(65, 115), u(-42, -30), 0), (u(10, 90), u(60, 140)))
    return [low, STAND, Key(u(50, 100), (u(10, 30), u(0, 10), 0), (u(-10, 30), u(0, 40)))]


def _balance(u: Uniform) -> list[Key]:
    """A foot that is still, and touches nothing."""
    legs = [(u(20, 90), u(-50, 20), 20), (u(-10, 20), u(-90, -30), 60), (back := u(-70, 0), back - u(0, 30), 20 - back)]
    torsos = (0, 5, -0.9 * back)
    rolls = (u(-5, 10), u(0, 15), u(0, 50))
    arms = (u(-10, 120), u(30, 150))
    raised = [Key(t, (8, -8, 0), arms, "right_foot", left_leg=leg, roll=r) for t, leg, r in zip(torsos, legs, rolls)]
    return [STAND, raised[int(u(0, 3))], raised[2]][int(u(0, 2)) :]


def _lunge(u: Uniform) -> list[Key]:
    arms = (u(0, 170), u(60, 175))
    high = ((-25, -40, 35), (35, 12, 0))
    low = ((u(-45, -20), -80, 65), (u(65, 85), -10, 0))
    return [Key(u(0, 20), back, arms, left_leg=front) for back, front in (high, low)]


def _kneel(u: Uniform) -> list[Key]:
    on_heels = Key(u(0, 25), (u(40, 60), -100, 80), (10, 45), KNEES)
    return [STAND, HALF_KNEEL, KNEEL, on_heels, ALL_FOURS] if u(0, 1) < 0.5 else [HALF_KNEEL, KNEEL, ALL_FOURS]


def _push_up(u: Uniform) -> list[Key]:
    floor = f"{FEET} {HANDS}"
    plank = Key(70, (-72, -72, 62), (0, 0, 90), floor)
    low = Key(83, (-84, -84, 72), (-85, -5, 90), floor, rests=False)
    prone = Key(88, (-88, -98, 80), (-110, 10, 90), f"chest belly {floor}")
    return [ALL_FOURS, plank, low, prone] if u(0, 1) < 0.4 else [plank, low]


def _lie(u: Uniform) -> list[Key]:
    leg = (135, 42, 0) if u(0, 1) < 0.5 else (92, 88, -65)
    seated = Key(u(-25, -12), leg, (-28, -28, 90), f"seat {FEET} {HANDS}")
    flat = Key(-90, leg, (86, 90), f"seat back head {FEET}")
    return [seated, Key(u(-5, 15), leg, (35, 85), f"seat {FEET}"), flat]


def _lean(u: Uniform) -> list[Key]:
    wall = [Key(a, (-a, -a, 0), arm, props={HANDS: "ahead"}) for a, arm in ((10, (78, 95, 180)), (20, (25, 130, 180)))]
    table = Key(u(30, 60), (u(0, 10), 0, 0), (arm := u(5, 25), arm, 90), props={HANDS: "under"})
    back = Key(u(-8, 0), (slant := u(8, 18), slant - u(0, 10), 0), (5, u(15, 110)), props={"back": "behind"})
    return [STAND, *(wall, [table], [table], [back])[int(u(0, 4))]]


def _dip(u: Uniform) -> list[Key]:
    if u(0, 1) < 0.5:
        keys = [(0, (62, 40, -25), (-25, -25, 90), FEET), (8, (88, 55, -35), (-80, -5, 90), FEET)]
    else:
        keys = [(8, (15, -70, 90), (-3, 0, 90), ""), (25, (15, -80, 100), (-75, 5, 90), "")]
    return [Key(*key, props={"left_hand": "under", "right_hand": "under"}) for key in keys]


def _hang(u: Uniform) -> list[Key]:
    poses = [(0, (5, u(-50, 0), 50), (168, 176, 180)), (-10, (u(10, 80), u(-40, 10), 40), (u(45, 120), 170, 180))]
    return [Key(*pose, floor="", props={HANDS: "bar"}) for pose in poses]


ACTS = {"sit": _sit, "squat": _squat, "kneel": _kneel, "push-up": _push_up, "lie": _lie}
ACTS |= {"lean": _lean, "dip": _dip, "hang": _hang, "balance": _balance, "lunge": _lunge}


def _rotations(key: Key, spread: Float[np.ndarray, "2"], rng: np.random.Generator) -> Float[np.ndarray, "22 3 3"]:
    """In the world. `spread` is how far the arms and the legs point sideways."""

    def pitched(degrees: float, sigma: float = 3) -> Float[np.ndarray, "3 3"]:
        return turn(X, np.radians(degrees + rng.normal(0, sigma)))

    R = np.tile(pitched(key.torso), (BODY_JOINTS, 1, 1))
    R[0] = pitched(key.torso - 0.12 * np.clip(key.leg[0] + key.torso, 0, 150))  # the lower back rounds as hips bend
    R[JOINT["head"]] = pitched(0.8 * key.torso if key.torso > 0 else key.torso, 6)
    arm = [pitched(-degrees) for degrees in key.arm[:2]]  # alike on both sides, or only one hand would touch
    for side, sign, (thigh, shin, foot) in zip(SIDES, (1, -1), (key.left_leg or key.leg, key.leg)):
        out = turn(Y, sign * spread[1])
        down = turn(Z, -sign * (np.pi / 2 - spread[0]))
        angles = {"hip": -thigh, "knee": -shin, "ankle": foot, "foot": foot - np.clip(foot, 0, 55)}
        for name, degrees in angles.items():
            R[JOINT[f"{side}_{name}"]] = out @ pitched(degrees, 1.5 * (name in ("hip", "knee")))
        R[JOINT[f"{side}_shoulder"]], forearm = (R_arm @ down for R_arm in arm)
        palm = pitched(90 - key.arm[-1], 0) @ turn(Y, -sign * 1.3) if len(key.arm) > 2 else forearm
        R[JOINT[f"{side}_elbow"]] = forearm
        R[JOINT[f"{side}_wrist"]] = palm
    standing = MOVED_BY[:, [JOINT[f"{side}_hip"] for side in SIDES if f"{side}_foot" in key.floor]].any(1)
    R[~standing] = turn(Z, np.radians(key.roll)) @ R[~standing]
    return R


def _schedule(keys: list[Key], frames: int, rng: np.random.Generator) -> Float[np.ndarray, " frames"]:
    """Each frame's place along the chain, going to and fro and pausing at keys."""
    at = int(rng.integers(len(keys)))
    step = int(rng.choice([-1, 1]))
    times = [0.0]
    places = []
    while times[-1] < frames / FPS:
        places += [at, at]
        times += list(times[-1] + np.cumsum([0.01 + keys[at].rests * rng.exponential(0.9), rng.uniform(0.5, 1.3)]))
        step = step if 0 <= at + step < len(keys) else -step
        at += step
    return np.interp(np.arange(frames) / FPS, times, [*places, at])


def _fidgets(bearing: Float[np.ndarray, " frames"], rng: np.random.Generator) -> BodyRotations:
    """Turns of the head, the spine, and the arms where they bear no weight."""
    noise = gaussian_filter1d(rng.normal(size=(len(bearing) + 40, BODY_JOINTS, 3)), rng.uniform(3, 9), axis=0)[20:-20]
    arms = MOVED_BY[:, [JOINT[f"{side}_shoulder"] for side in SIDES]].any(1)
    amounts = np.full((len(bearing), BODY_JOINTS, 1), 0.015)
    amounts[:, [JOINT["neck"], JOINT["head"]]] = 0.12
    amounts[:, arms] += rng.uniform(0.03, 0.3) * gaussian_filter1d(1.0 - bearing, 3)[:, None, None] ** 3
    return to_matrix(noise / noise.std() * amounts)


def _vertices_of(names: str) -> Int[np.ndarray, " vertices"]:
    return np.concatenate([default_body().part(name) for name in names.split()])


def _contact(motion: Motion, touches: list[tuple[tuple[str, str], Bool[np.ndarray, " frames"]]]) -> Contact:
    """Each touching part's vertices that face its support. A touch is some parts, the kind of support, and when."""
    contact = np.zeros(motion.vertices.shape[:2], bool)
    for (names, kind), frames in touches:
        for vertices in map(default_body().part, names.split()):
            depths = motion.vertices[:, vertices] @ {"ahead": Z, "bar": Z, "behind": -Z}.get(kind, -Y)
            contact[:, vertices] |= frames[:, None] & (depths > depths.max(1, keepdims=True) - PATCH_DEPTH)
    return contact


def _planted(motion: Motion, contact: Contact, on_floor: bool, rng: np.random.Generator) -> Motion:
    """Moved so that the touching vertices stay put. Without a floor to stand on, it hangs a little above one."""
    both = (contact[1:] & contact[:-1])[..., None]
    shifts = -np.r_[[np.zeros(3)], (np.diff(motion.vertices, axis=0) * both).sum(1) / both.sum(1).clip(1)].cumsum(0)
    lowest = motion.vertices[..., 1].min(1)
    shifts[:, 1] = -lowest if on_floor else shifts[:, 1] - (lowest + shifts[:, 1]).min() + rng.uniform(0.1, 0.4)
    return motion.moved(shifts).held(contact.astype(float))


def act(name: str, seconds: float, rng: np.random.Generator) -> Take:
    shape = random_shape(rng)
    keys = ACTS[name](rng.uniform)
    if rng.random() < 0.5:
        keys = [key.mirrored() for key in keys]
    spread = rng.uniform([0.3 if name == "dip" else 0.1, 0], [0.4, 0.3])
    places = _schedule(keys, round(seconds * FPS), rng)
    shares = gaussian_filter1d((1 - abs(places[:, None] - np.arange(len(keys)))).clip(0), 1.5, axis=0)

    R = nearest_rotation(np.tensordot(shares, np.array([_rotations(key, spread, rng) for key in keys]), 1))
    R[:, 1:] = R[:, PARENTS[1:BODY_JOINTS]].mT @ R[:, 1:]
    R = R @ _fidgets(shares @ [len(key.arm) > 2 for key in keys], rng)
    motion = Motion.of(R, np.zeros((len(R), 3)), shape)

    props = {
        pair: shares @ [pair in k.props.items() for k in keys] > LEAST_SHARE
        for key in keys
        for pair in key.props.items()
    }
    floors = {n: shares @ [n in k.floor.split() for k in keys] > LEAST_SHARE for key in keys for n in key.floor.split()}
    contact = _contact(motion, [*props.items(), *(((part, "floor"), frames) for part, frames in floors.items())])
    motion = _planted(motion, contact, bool(floors), rng)
    blocks = []
    for (parts, kind), frames in props.items():
        if frames.any():
            blocks += support(motion, frames, _vertices_of(parts), kind, rng)
    if rng.random() < (0.3 if name == "lie" else 0.06):
        motion, blocks = on_platform(motion, blocks, rng)
    return Take(name, motion, blocks)
