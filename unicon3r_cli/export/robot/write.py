"""One take as a robot's trajectory, and the scene that it moves in."""

from logging import getLogger
from pathlib import Path

import mujoco
import numpy as np
from jaxtyping import Bool, Float

from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.geometry import invert
from unicon3r_cli.export.robot import MOTION, SCENE, TERRAIN
from unicon3r_cli.export.robot.demonstration import RATE, Demonstration, demonstration, seen_around
from unicon3r_cli.export.robot.humanoid import Humanoid
from unicon3r_cli.export.robot.mjcf import add_boxes, add_supports
from unicon3r_cli.export.robot.plan import Plan, make_plan
from unicon3r_cli.export.robot.retarget import Trajectory, retarget
from unicon3r_cli.export.robot.solids import solids
from unicon3r_cli.export.robot.supports import find_supports
from unicon3r_cli.export.robot.tasks import overlaps_at_rest, set_margin, touches
from unicon3r_cli.result import Result

log = getLogger(__name__)
TOLERANCE = 0.01
"""Metres within which a link touches the scene. A deeper overlap is a fault, as is a foot further out of place."""
ASTRAY = 0.25
"""The same for the hips, as a share of their height."""
SLIPPING = 0.02
"""Metres a second, over which a planted foot's speed is a fault."""
START_KEY = "unicon3r_start"


def write_take(result: Result, folder: Path, robot: Humanoid) -> None:
    person = demonstration(result, robot)
    seen = seen_around(result, person.scale)
    supports = find_supports(person, seen, robot)
    plan = make_plan(person, supports, robot)
    qpos = retarget(person, supports, plan, robot)
    boxes = solids(seen, supports, robot, qpos)

    terrain = mujoco.MjSpec()
    terrain.modelname = "terrain"
    scene = robot.spec.copy()
    (scene.key(START_KEY) or scene.add_key(name=START_KEY)).qpos = qpos[0]
    for spec, name in ((terrain, TERRAIN), (scene, SCENE)):
        add_supports(spec, supports, robot)
        add_boxes(spec, boxes)
        model = spec.compile()
        (folder / name).write_text(spec.to_xml(), "utf-8", newline="\n")

    contact, faulty = _played(model, qpos, plan, robot)
    if faulty.any():
        log.warning(
            "The robot cannot follow person %d in %d of %d frames, first at %.2f s: they are marked `faulty` in %s",
            *(result.person[0], faulty.sum(), len(faulty), person.time[faulty.argmax()], MOTION),
        )
    with (folder / MOTION).open("wb") as file:
        arrays = _motion(model, qpos, person, plan) | {"contact": contact, "faulty": faulty}
        arrays["foot_names"] = np.array([robot.table[f"{side}_ankle"] for side in SIDES])
        np.savez_compressed(file, allow_pickle=False, **arrays)


def _motion(model: mujoco.MjModel, qpos: Trajectory, person: Demonstration, plan: Plan) -> dict[str, np.ndarray]:
    return {
        "fps": np.array(RATE),
        "time": person.time,
        "seen": person.seen,
        "scale": np.array(person.scale),
        "qpos": qpos,
        "qvel": _velocities(model, qpos),
        "joint_names": np.array([model.joint(joint).name for joint in range(1, model.njnt)]),
        "body_names": np.array([model.body(body).name for body in range(model.nbody)]),
        "planted": plan.planted.T,
        "seated": plan.sitting == 1,
        "person_contact": np.stack(list(person.contact.values()), 1).astype(np.float32),
        "part_names": np.array(list(person.contact)),
    }


def _velocities(model: mujoco.MjModel, qpos: Trajectory) -> Float[np.ndarray, "ticks velocities"]:
    """Central differences, and one-sided ones at the ends."""
    qvel = np.zeros((len(qpos), model.nv))
    for tick, velocity in enumerate(qvel):
        before = max(tick - 1, 0)
        after = min(tick + 1, len(qpos) - 1)
        mujoco.mj_differentiatePos(model, velocity, max(after - before, 1) / RATE, qpos[before], qpos[after])
    return qvel


def _played(
    model: mujoco.MjModel, qpos: Trajectory, plan: Plan, robot: Humanoid
) -> tuple[Bool[np.ndarray, "ticks bodies"], Bool[np.ndarray, " ticks"]]:
    """Which links touch the scene, and whether anything overlaps or is out of place."""
    set_margin(model, TOLERANCE)
    data = mujoco.MjData(model)
    by_design = overlaps_at_rest(model)
    feet = [robot.body(f"{side}_ankle") for side in SIDES]
    hips = [robot.body(f"{side}_hip") for side in SIDES]
    places = np.array([T @ invert(sole.T_link_sole) for T, sole in zip(plan.Ts_world_sole, robot.soles)])[..., :3, 3]
    contact = np.zeros((len(qpos), model.nbody), bool)
    faulty = np.zeros(len(qpos), bool)
    misses = np.zeros_like(places)
    for tick, data.qpos in enumerate(qpos):
        mujoco.mj_kinematics(model, data)
        misses[:, tick] = data.xpos[feet] - places[:, tick]
        faulty[tick] = np.linalg.norm(data.xpos[hips].mean(0) - plan.hips[tick]) > ASTRAY * robot.hip_height
        found = touches(model, data, by_design)
        others, bodies = np.sort(model.geom_bodyid[found.geoms]).T
        contact[tick, bodies[(others == 0) & (found.distances < TOLERANCE)]] = True
        faulty[tick] |= (found.distances < -TOLERANCE).any()
    faulty |= (plan.planted & (np.linalg.norm(misses, axis=2) > TOLERANCE)).any(0)
    slipping = np.linalg.norm(np.diff(misses, axis=1), axis=2) * RATE > SLIPPING
    faulty[1:] |= (slipping & plan.planted[:, 1:] & plan.planted[:, :-1]).any(0)
    return contact, faulty
