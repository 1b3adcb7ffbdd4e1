"""One tab's 3D view."""

from typing import NamedTuple

import numpy as np
import viser
from scipy.spatial.transform import Rotation

from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.shapes import Vector
from unicon3r_cli.export import colors
from unicon3r_cli.export.preview import LABEL_RISE
from unicon3r_cli.export.viewer.framing import FIELD_OF_VIEW, framing
from unicon3r_cli.export.viewer.story import Story
from unicon3r_cli.result import CONTACT_THRESHOLD, Result

FOLLOW_GAIN = 0.3
"""The share of the way to a followed person that the view moves in each redraw, during play."""
SCENE_POINT_SIZE = 2.0
"""In median spacings of the scene's points."""
CONTACT_POINT_SIZE = 0.03
FRUSTUM_SIZE = 0.25
"""Both are in metres."""
UNMOVED_METRES = 0.01
LABEL_SCALE = 1.3
FAREWELL_SECONDS = 3.0
"""For how long the reason why somebody vanished stays where they were."""


class Layers(NamedTuple):
    scene: bool
    contact: bool
    camera: bool


class Stage:
    def __init__(self, client: viser.ClientHandle) -> None:
        self.client = client
        scene = client.scene
        nothing = np.zeros((0, 3), np.float32)
        self.cloud = scene.add_point_cloud("/scene", nothing, nothing.astype(np.uint8), precision="float32")
        self.contact = scene.add_point_cloud(
            "/contact", nothing, colors.CONTACT, point_size=CONTACT_POINT_SIZE, precision="float32"
        )
        self.frustum = scene.add_camera_frustum("/camera", 1, 1, scale=FRUSTUM_SIZE, color=colors.CAMERA.tolist())
        self.path = scene.add_line_segments("/path", nothing.reshape(0, 2, 3), tuple(colors.CAMERA.tolist()))
        self.meshes: dict[int, viser.MeshHandle] = {}
        self.labels: dict[int, viser.LabelHandle] = {}
        self._eye = np.zeros(3)
        self._set: tuple[int, np.ndarray] | None = None
        """The shot whose scene is shown, and the points that it was taken from."""

    def draw(self, story: Story, frame: int, layers: Layers) -> None:
        result = story.result
        shot = int(result.shot[frame])
        if self._set is None or self._set[0] != shot or self._set[1] is not result.scene_points:
            self._set = shot, result.scene_points
            self._draw_set(result, shot)
        self._draw_people(result, frame)
        self._draw_labels(story, frame)
        width, height = result.image_size
        self.frustum.aspect = float(width / height)
        self.frustum.fov = float(2 * np.arctan(height / 2 / result.intrinsics[frame, 1, 1]))
        self.frustum.position = result.T_world_cam[frame, :3, 3]
        self.frustum.wxyz = Rotation.from_matrix(result.T_world_cam[frame, :3, :3]).as_quat(scalar_first=True)
        self.cloud.visible = layers.scene
        self.contact.visible = layers.contact
        self.frustum.visible = self.path.visible = layers.camera

    def frame_people(self, result: Result, frame: int, followed: int | None) -> None:
        camera = self.client.camera
        camera.fov = FIELD_OF_VIEW
        # The page reports its shape before the panel has taken its share of the width.
        self._eye, centre = framing(result, frame, followed, min(camera.aspect, 1))
        camera.position = self._eye
        camera.look_at = centre

    @property
    def is_as_framed(self) -> bool:
        """Neither the user nor following has moved the view since."""
        return bool(np.linalg.norm(self.client.camera.position - self._eye) < UNMOVED_METRES)

    def follow(self, pelvis: Vector, at_once: bool) -> None:
        """The user's angle is kept. A change of position carries the point looked at with it."""
        camera = self.client.camera
        camera.position = camera.position + (1 if at_once else FOLLOW_GAIN) * (pelvis - camera.look_at)

    def _draw_set(self, result: Result, shot: int) -> None:
        own = result.scene_shot == shot
        spacings = np.linalg.norm(result.scene_axes[own, 0].astype(float), axis=1)
        size = SCENE_POINT_SIZE * float(np.median(spacings)) if len(spacings) else 1
        self.cloud = self.client.scene.add_point_cloud(
            "/scene", result.scene_points[own], result.scene_colors[own], point_size=size, precision="float32"
        )
        path = result.T_world_cam[result.shot == shot, :3, 3]
        self.path.points = np.stack([path[:-1], path[1:]], 1).astype(np.float32)

    def _draw_people(self, result: Result, frame: int) -> None:
        rows = {int(result.person[row]): row for row in result.rows_at(frame)}
        for person in self.meshes.keys() - rows.keys():
            self.meshes.pop(person).remove()
        touching = [np.zeros((0, 3))]
        for person, row in rows.items():
            vertices = result.mesh(row).astype(np.float32)
            if person not in self.meshes:
                color = colors.person_color(person).tolist()
                self.meshes[person] = self.client.scene.add_mesh_simple(
                    f"/people/{person}", vertices, result.faces, color=color
                )
            self.meshes[person].vertices = vertices
            touching.append(vertices[result.contact[row] > 255 * CONTACT_THRESHOLD])
        self.contact.points = np.concatenate(touching, dtype=np.float32)

    def _draw_labels(self, story: Story, frame: int) -> None:
        result = story.result
        wanted = {int(result.person[row]): (row, str(result.person[row])) for row in result.rows_at(frame)}
        for absence in story.missing(frame):
            if story.seconds(frame) - story.seconds(absence.frames[0]) < FAREWELL_SECONDS:
                wanted[absence.person] = absence.row, f"{absence.person} {story.reason(absence)}"
        for person in self.labels.keys() - wanted.keys():
            self.labels.pop(person).remove()
        for person, (row, text) in wanted.items():
            if person not in self.labels or self.labels[person].text != text:
                self.labels[person] = self.client.scene.add_label(
                    f"/labels/{person}", text, font_screen_scale=LABEL_SCALE, anchor="bottom-center"
                )
            self.labels[person].position = result.joints[row, JOINT["head"]] + [0, LABEL_RISE, 0]
