"""An endless, seeded source of labelled crops.

A crop is framed as the tracker frames one, give or take its mistakes: on the hips, with the torso pointing up.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from unicon3r_cli.body.keypoints import KEYPOINT
from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.core.geometry import Array, look_at, pixel_index, unit
from unicon3r_cli.data.crops.backdrops import Backdrops
from unicon3r_cli.data.crops.dice import Dice
from unicon3r_cli.data.crops.figures import Figure, draw_figure
from unicon3r_cli.data.crops.palette import Palette
from unicon3r_cli.data.crops.props import Props
from unicon3r_cli.data.crops.raster import rasterise
from unicon3r_cli.data.crops.records import NONE, Camera, Light, Mesh, Shadow, joined
from unicon3r_cli.data.crops.shading import Maps, shade
from unicon3r_cli.data.crops.wardrobe import Wardrobe
from unicon3r_cli.data.crops.wear import filmed, inside_frame
from unicon3r_cli.data.motions.take import Y, Z, turn
from unicon3r_cli.data.sets.textures import Textures
from unicon3r_cli.people.regression.network import CROP_MARGIN

SIDE = 256
MASK_SIDE = 64
VIEWS = 3
"""Of each scene. Building one costs about as much as a view of it."""
TOUCHING = 0.035
"""Metres from the skin, so through a shoe or a sleeve."""
NEAREST = 0.15
SHADOW_SIDE = 192
SHADOW_REACH = 1.9
ALOFT_SHARE = 0.22
NEIGHBOUR_SHARE = 0.16
EMPTY_SHARE = 0.025
HIPS = [KEYPOINT["left_hip"], KEYPOINT["right_hip"]]
SHOULDERS = [KEYPOINT["left_shoulder"], KEYPOINT["right_shoulder"]]


class Example[A](NamedTuple):
    """One crop, or with a leading axis many."""

    image: A
    """(256, 256, 3) bytes."""
    mask: A
    """(64, 64): 255 where the person is seen."""
    present: A
    """Whether there is a person. If not, the labels below mean nothing."""
    R_cam_joint: A
    points_cam: A
    """(keypoints, 3) metres from the pelvis."""
    keypoints: A
    """(keypoints, 2), from -1 to 1 across the crop."""
    shape: A
    contact: A
    """(parts)."""
    up_cam: A
    reach: A
    """The tangent of half the crop's field of view."""


@dataclass(frozen=True)
class _Scene:
    figure: Figure
    mesh: Mesh
    own_faces: int
    """The first faces are the figure's. There are none if it was left out."""
    palette: Palette
    light: Light
    contact: Float[np.ndarray, " parts"]


class Studio:
    def __init__(
        self, wardrobe: Wardrobe, poses: Float[np.ndarray, "poses 22 3"], textures: Path | None, panoramas: Path | None
    ) -> None:
        self.wardrobe = wardrobe
        self.poses = poses
        self.textures = Textures(textures)
        self.backdrops = Backdrops(panoramas, self.textures)
        self.maps = Maps(self.wardrobe.atlas, self.textures.atlas, _folds())
        body = default_body()
        self.parts = [body.part(name) for name in body.part_names]

    def examples(self, count: int, *seed: int) -> Example[Array]:
        dice = Dice(*seed)
        made: list[Example[Array]] = []
        while len(made) < count:
            scene = self._scene(dice)
            made += filter(None, (self._view(scene, dice) for _ in range(min(VIEWS, count - len(made)))))
        return Example(*map(np.stack, zip(*made)))

    def _scene(self, dice: Dice) -> _Scene:
        palette = Palette(self.textures, dice)
        aloft = dice.chance(ALOFT_SHARE)
        figure = draw_figure(self.wardrobe, self.poses, Y * aloft * dice.between(0.05, 0.9), palette, dice)
        props = Props(figure, palette, dice)
        props.furnish(aloft)
        meshes = [] if dice.chance(EMPTY_SHARE) else list(figure.meshes)
        own_faces = sum(len(mesh.faces) for mesh in meshes)
        if not own_faces:
            props.add_decoy()
        elif dice.chance(NEIGHBOUR_SHARE):
            place = turn(Y, dice.between(0, 2 * np.pi)) @ Z * dice.scale(0.5, 2.0)
            meshes += draw_figure(self.wardrobe, self.poses, place * [1, 0, 1], palette, dice).meshes
        mesh = joined([*meshes, props.mesh()])
        gaps = props.gaps()
        contact = np.array([gaps[part].min() < TOUCHING for part in self.parts])
        return _Scene(figure, mesh, own_faces, palette, self._light(mesh, palette, figure.joints[0], dice), contact)

    def _light(self, mesh: Mesh, palette: Palette, pelvis: Float[np.ndarray, " 3"], dice: Dice) -> Light:
        layers = palette.layers()
        materials = palette.materials()

        def shadow(towards: Float[np.ndarray, " 3"], side: int, softness: float) -> Shadow:
            axes = look_at(np.zeros(3), towards)[:3, :3].T
            axes[:2] *= side / 2 / SHADOW_REACH
            A = np.c_[axes, [side / 2, side / 2, 50] - axes @ (pelvis * [1, 0.6, 1])].astype(np.float32)
            screen = mesh.vertices @ A[:, :3].T + A[:, 3]
            return Shadow(A, rasterise(screen, mesh, layers, materials, self.maps.atlas, side, False)[0], softness)

        sun = unit(np.array([dice.normal(), dice.between(0.2, 2.2), dice.normal()]))
        lamp = unit(dice.normal([0, 0.5, 0]))
        strength = dice.between(0.1, 1.3)
        warmth = dice.normal(0, 0.08) * np.array([1, 0, -1])
        sky = dice.between(0.8, 1.6) * (1.05 - 0.55 * strength) * (1 - warmth)
        lamp_colour = dice.between(0, 0.7) ** 2 * dice.uniform(0.85, 1.15, 3)
        return Light(
            sun=sun.astype(np.float32),
            sun_colour=(strength * (1 + warmth)).astype(np.float32),
            lamp=lamp.astype(np.float32),
            lamp_colour=lamp_colour.astype(np.float32),
            sky_colour=sky.astype(np.float32),
            sun_shadow=shadow(sun, SHADOW_SIDE, dice.scale(0.7, 7)),
            sky_shadow=shadow(np.array([0.01, 1, 0.01]), SHADOW_SIDE // 2, 4.0),
        )

    def _view(self, scene: _Scene, dice: Dice) -> Example[Array] | None:
        """None if too little of the person would be seen."""
        figure = scene.figure
        points = figure.keypoints
        camera = _camera(figure, points, dice)
        final_side = round(dice.scale(64, 140) if dice.chance(0.16) else min(dice.between(140, 320), SIDE))
        side = round(max(final_side * dice.between(1.15, 1.4), 150))

        cam = (scene.mesh.vertices - camera.eye) @ camera.R_world_cam
        nearness = (cam[:, 2] > NEAREST) / cam[:, 2].clip(NEAREST)
        screen = cam * (nearness * (side / 2 / camera.reach))[:, None] + (side - 1) / 2
        screen[:, 2] = nearness
        layers = scene.palette.layers()
        materials = scene.palette.materials()
        seen = rasterise(screen, scene.mesh, layers, materials, self.maps.atlas, side, True)

        points_cam = (points - camera.eye) @ camera.R_world_cam
        keypoints = points_cam[:, :2] / points_cam[:, 2:].clip(NEAREST) / camera.reach
        cells, in_view = pixel_index((keypoints + 1) * side / 2, (side, side))
        hidden = seen[1][cells] >= scene.own_faces
        if scene.own_faces and (hidden[in_view].mean() > dice.between(0.15, 0.65) or points_cam[:, 2].min() < NEAREST):
            return None

        image = self.backdrops.draw(camera, side, dice)
        shade(image, seen, scene.mesh, layers, materials, self.maps, scene.light, camera, dice.scale(1.5, 12))
        metre = 1 / (points_cam[0, 2] * camera.reach)
        image = filmed(image, keypoints, metre, final_side, dice)
        image = cv2.resize(image, (SIDE, SIDE))
        up_cam = camera.R_world_cam[1]
        inside = inside_frame(SIDE, np.arctan2(up_cam[0], -up_cam[1]), dice.chance(0.14), dice)
        own = (seen[1] != NONE) & (seen[1] < scene.own_faces)
        mask = cv2.resize(own.view(np.uint8), (SIDE, SIDE), interpolation=cv2.INTER_NEAREST) * inside
        if scene.own_faces and mask.mean() < 2:
            return None
        labels = (
            scene.own_faces > 0,
            camera.R_world_cam.T @ figure.R_world_joint[:BODY_JOINTS],
            points_cam - points_cam[0],
            keypoints,
            figure.shape,
            scene.contact,
            up_cam,
            camera.reach,
        )
        return Example(
            cv2.bitwise_and(image, image, mask=inside),
            cv2.resize(mask, (MASK_SIDE, MASK_SIDE), interpolation=cv2.INTER_AREA),
            *(np.asarray(label, np.float32) for label in labels),
        )


def _camera(figure: Figure, points: Float[np.ndarray, "keypoints 3"], dice: Dice) -> Camera:
    hips = points[HIPS].mean(0)
    shoulders = points[SHOULDERS].mean(0)
    close_up = dice.chance(0.07)
    # In a close-up the tracker squeezes a whole body into what it can see.
    target = shoulders + dice.between(-0.5, 0.3) * (shoulders - hips) if close_up else hips
    distance = dice.scale(0.8, 3) if close_up else dice.scale(1.6, 9) * dice.pick([1] * 9 + [4])
    pitch = np.clip(dice.normal(0.08, 0.13) if dice.chance(0.7) else dice.normal(0.3, 0.35), -0.6, 1.3)
    heading = dice.between(0, 2 * np.pi)
    if dice.chance(0.9 if close_up else 0.2):  # people tend to face a camera
        facing = figure.R_world_joint[0, :, 2]
        heading = np.arctan2(facing[0], facing[2]) + dice.normal(0, 0.5)
    eye = target + distance * turn(Y, heading) @ [0, np.sin(pitch), np.cos(pitch)]
    eye[1] = max(eye[1], 0.15)
    slip = 0.15 if dice.chance(0.1) else 0.035
    R_world_cam = look_at(eye, target + dice.normal(0, slip, 3))[:3, :3]

    def flat(places: Float[np.ndarray, "count 3"]) -> Float[np.ndarray, "count 2"]:
        cam = (places - eye) @ R_world_cam
        return cam[:, :2] / cam[:, 2:].clip(NEAREST)

    x, y = np.diff(flat(np.array([hips, shoulders])), axis=0)[0]
    roll = np.arctan2(x, -y) + dice.normal(0, 0.12) if dice.chance(0.92) else dice.between(0, 2 * np.pi)
    R_world_cam = R_world_cam @ turn(Z, roll)
    if close_up:
        reach = dice.between(0.3, 0.8) / distance
    else:
        reach = CROP_MARGIN * np.linalg.norm(flat(figure.vertices[::10]), axis=1).max() * dice.lognormal(0, 0.09)
    return Camera(R_world_cam.astype(np.float32), eye.astype(np.float32), float(min(reach, 1.5)))


def _folds(side: int = 256) -> UInt8[np.ndarray, "side side 3"]:
    """Tilts of a wrinkled cloth, in long creases that cross at a slant."""
    dice = Dice(0)
    u, v = np.meshgrid(np.fft.fftfreq(side), np.fft.fftfreq(side))
    tilts = np.zeros((side, side, 3))
    for angle in (0.3, 1.1, 1.6, 2.2, 3.0):
        across = u * np.cos(angle) + v * np.sin(angle)
        along = v * np.cos(angle) - u * np.sin(angle)
        creases, patches = (
            np.fft.ifft2(np.fft.fft2(dice.normal(size=u.shape)) * np.exp(-((across / a) ** 2) - (along / b) ** 2)).real
            for a, b in ((0.09, 0.012), (0.012, 0.012))
        )
        tilts += (creases * (patches > 0) * patches)[..., None] * unit(dice.normal(size=3))
    return (128 + 30 * tilts / tilts.std()).clip(0, 255).astype(np.uint8)
