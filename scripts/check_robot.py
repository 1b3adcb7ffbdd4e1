"""Measure folders from `--format mujoco` in MuJoCo, from their files alone, and draw them.

python scripts/check_robot.py FOLDER... [--pictures DIR]

Without a screen, set MUJOCO_GL=egl for the pictures.
"""

import argparse
from pathlib import Path

import mujoco
import numpy as np
from PIL import Image

FAR = 0.05
"""Metres. A larger gap is given as this."""
TOUCHING = 0.01
SLIPPING = 0.02
"""Metres a second."""
PICTURE = (400, 320)
"""Height and width."""


def measure(folder):
    """Centimetres, seconds and radians. Each figure is the worst of any frame, unless it is a share."""
    model = mujoco.MjModel.from_xml_path(str(folder / "scene.xml"))
    data = mujoco.MjData(model)
    motion = dict(np.load(folder / "motion.npz"))
    qpos, planted, seated = motion["qpos"], motion["planted"], motion["seated"]
    feet = [model.body(name).id for name in motion["foot_names"]]
    model.geom_margin[:] = model.body_margin[:] = FAR
    gaps = np.full((len(qpos), model.nbody), FAR)
    slips = np.full((len(qpos), 2), np.inf)
    in_scene = in_itself = 0.0
    carried = [[], []]
    for frame, data.qpos in enumerate(qpos):
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        poses = [(data.xmat[foot].reshape(3, 3).copy(), data.xpos[foot].copy()) for foot in feet]
        for side, (R, t) in enumerate(poses):  # how far the points that touched a frame ago have gone
            moves = [np.linalg.norm(R @ point_foot + t - point) for point_foot, point in carried[side]]
            slips[frame, side] = min(moves, default=np.inf) * motion["fps"]
        carried = [[], []]
        for contact in data.contact:
            first, second = model.geom_bodyid[contact.geom]
            if first and second:
                in_itself = max(in_itself, -contact.dist)
                continue
            in_scene = max(in_scene, -contact.dist)
            body = first + second
            normal = contact.frame[:3] * (1 if second else -1)
            if normal[2] > 0.7:  # it bears the link, and is not beside it
                gaps[frame, body] = min(gaps[frame, body], contact.dist)
                if body in feet and contact.dist < TOUCHING:
                    R, t = poses[feet.index(body)]
                    point = contact.pos + normal * contact.dist / 2
                    carried[feet.index(body)].append((R.T @ (point - t), point))
    staying = planted[1:] & planted[:-1]
    low, high = model.jnt_range[1:].T
    beyond = np.maximum(low - qpos[:, 7:], qpos[:, 7:] - high)[:, model.jnt_limited[1:].astype(bool)]
    person = motion["person_contact"][:, [list(motion["part_names"]).index(f"{s}_foot") for s in ("left", "right")]]
    return {
        "frames": len(qpos),
        "scene geoms": int((model.geom_bodyid == 0).sum()),
        "planted, % of the person's foot contact": 100 * planted.sum() / max((person > 0.5).sum(), 1),
        "frames with a foot planted, %": 100 * planted.any(1).mean(),
        "planted foot's gap": 100 * abs(gaps[:, feet][planted]).max(initial=0),
        "planted foot's speed": 100 * slips[1:][staying].max(initial=0),
        "planted frames over 2 cm/s": int(((slips[1:] > SLIPPING) & staying).any(1).sum()),
        "depth in the scene": 100 * in_scene,
        "depth in itself": 100 * in_itself,
        "past a limit": max(beyond.max(), 0),
        "fastest joint": abs(np.diff(qpos[:, 7:], axis=0)).max(initial=0) * motion["fps"],
        "seated frames": int(seated.sum()),
        "seat's gap": 100 * abs(np.delete(gaps, feet, 1).min(1)[seated]).max(initial=0),
        "moved when left seated": 100 * settling(folder, qpos[seated][-1]) if seated.any() else 0,
        "faulty frames": int(motion["faulty"].sum()),
    }


def settling(folder, qpos, seconds=3):
    """Metres that the pelvis moves under gravity, with springs holding the joints in this pose."""
    model = mujoco.MjModel.from_xml_path(str(folder / "scene.xml"))
    model.qpos_spring[:] = qpos
    model.jnt_stiffness[1:] = 300
    model.dof_damping[6:] = 5
    model.dof_armature[6:] = 0.02
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION.value
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_step(model, data, round(seconds / model.opt.timestep))
    return np.linalg.norm(data.qpos[:3] - qpos[:3])


def draw(folder, path, frames, azimuth=135):
    """The frames side by side. The azimuth is in degrees from where the robot faces."""
    model = mujoco.MjModel.from_xml_path(str(folder / "scene.xml"))
    model.vis.headlight.ambient = 0.4
    model.vis.headlight.specular = 0
    model.vis.quality.shadowsize = 1024
    model.vis.map.znear = 0.05 / model.stat.extent
    data = mujoco.MjData(model)
    camera = mujoco.MjvCamera()
    camera.distance = 2.2
    camera.elevation = -20
    qpos = np.load(folder / "motion.npz")["qpos"]
    pictures = []
    with mujoco.Renderer(model, *PICTURE, max_geom=model.ngeom + 100) as renderer:
        for data.qpos in qpos[frames]:
            mujoco.mj_forward(model, data)
            camera.lookat = data.qpos[:3] - [0, 0, 0.1]
            camera.azimuth = azimuth + np.degrees(np.arctan2(data.xmat[1, 3], data.xmat[1, 0]))
            renderer.update_scene(data, camera)
            pictures.append(renderer.render())
    Image.fromarray(np.hstack(pictures)).save(path, quality=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--pictures", type=Path, help="a folder for five frames of each")
    arguments = parser.parse_args()
    figures = [measure(folder) for folder in arguments.folders]
    print(f"| MuJoCo {mujoco.__version__} |", " | ".join(folder.name for folder in arguments.folders), "|")
    for name in figures[0]:
        print(f"| {name} |", " | ".join(f"{round(float(each[name]), 2):g}" for each in figures), "|")
    for folder, each in zip(arguments.folders, figures if arguments.pictures else ()):
        arguments.pictures.mkdir(parents=True, exist_ok=True)
        draw(folder, arguments.pictures / f"{folder.name}.jpg", np.linspace(0, each["frames"] - 1, 7)[1:-1].astype(int))


if __name__ == "__main__":
    main()
