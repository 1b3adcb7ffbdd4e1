"""The scene's geoms, added to a MuJoCo model."""

from typing import Any

import mujoco
import numpy as np

from unicon3r_cli.export.robot.humanoid import Humanoid
from unicon3r_cli.export.robot.solids import Boxes
from unicon3r_cli.export.robot.supports import PLATE_THICKNESS, Supports

CLASS = "unicon3r_scene"
FLOOR_RGBA = (0.75, 0.75, 0.72, 1)
PLATE_RGBA = (0.85, 0.45, 0.25, 1)
UNDER_PLATES = 0.001
"""Metres by which boxes are lowered, since faces in one plane flicker."""


def seat_name(index: int) -> str:
    return f"seat_{index}"


def _add(spec: mujoco.MjSpec, **attributes: Any) -> None:
    spec.worldbody.add_geom(spec.find_default(CLASS), **attributes)


def add_supports(spec: mujoco.MjSpec, supports: Supports, robot: Humanoid) -> None:
    """The geoms share a default class, in which a user can set their friction."""
    geom = (spec.find_default(CLASS) or spec.add_default(CLASS, spec.default)).geom
    geom.type = mujoco.mjtGeom.mjGEOM_BOX
    geom.group = 0
    geom.conaffinity, geom.contype = robot.masks
    plane = mujoco.mjtGeom.mjGEOM_PLANE
    _add(spec, name="floor", type=plane, pos=[0, 0, supports.floor], size=[0, 0, 1], rgba=FLOOR_RGBA)
    named = [(f"tread_{index}", plate) for index, plate in enumerate(supports.treads)]
    named += [(seat_name(index), plate) for index, plate in enumerate(supports.seat_plates)]
    for name, plate in named:
        _add(
            spec,
            name=name,
            pos=plate.top - [0, 0, PLATE_THICKNESS / 2],
            quat=[np.cos(plate.heading / 2), 0, 0, np.sin(plate.heading / 2)],
            size=[*plate.half_size, PLATE_THICKNESS / 2],
            rgba=PLATE_RGBA,
        )


def add_boxes(spec: mujoco.MjSpec, boxes: Boxes) -> None:
    for low, high, color in zip(*boxes):
        _add(spec, pos=(low + high) / 2 - [0, 0, UNDER_PLATES], size=(high - low) / 2, rgba=[*color.round(2), 1])
