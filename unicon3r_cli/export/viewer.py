"""Play a result in the browser, on viser."""

import io
import ipaddress
import re
import socket
import time
from contextlib import redirect_stdout
from functools import partial
from unittest import mock

import numpy as np
import viser
from scipy.spatial.transform import Rotation
from websockets.asyncio import server as websocket_server

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import Array
from unicon3r_cli.export import colors
from unicon3r_cli.export.draw import side_view
from unicon3r_cli.result import Result

NOBODY, PERIOD = "nobody", 1 / 30
LOCAL_PAGES = re.compile(r"http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")


def _serve(host: str, port: int) -> viser.ViserServer:
    try:  # viser would wait for ever
        with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            local = ipaddress.ip_address(probe.getsockname()[0]).is_loopback
    except OSError as error:
        raise Unicon3rError(f"cannot listen on {host}: {error.strerror}") from error
    # A browser lets any site's page reach loopback, and viser has no setting to turn those away.
    serve = partial(websocket_server.serve, origins=[LOCAL_PAGES, None] if local else None)
    with mock.patch.object(websocket_server, "serve", serve), redirect_stdout(io.StringIO()):
        server = viser.ViserServer(host, port, "unicon3r", verbose=False)
    server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
    return server


class Viewer:
    """The browser's callbacks only change the controls. `play` reads them, and draws."""

    def __init__(self, result: Result, host: str, port: int) -> None:
        self.result, self.body, self.server = result, result.body, _serve(host, port)
        self.address = f"http://{f'[{host}]' if ':' in host else host}:{self.server.get_port()}"
        self.times, gui = result.time - result.time[0], self.server.gui
        self.playing = gui.add_checkbox("Play", len(self.times) > 1)
        self.frame = gui.add_slider("Frame", 0, max(len(self.times) - 1, 1), 1, 0)
        self.speed = gui.add_slider("Speed", 0.1, 2.0, 0.1, 1.0)
        self.follow = gui.add_dropdown("Follow", [NOBODY, *(f"person {person}" for person in result.people)])
        self.shown = {name: gui.add_checkbox(name, True) for name in ("Scene", "Contact", "Camera")}
        self.status = gui.add_markdown("")
        self.meshes: dict[int, viser.MeshHandle] = {}
        self._add_scene()

    def _add_scene(self) -> None:
        result, scene = self.result, self.server.scene
        scene.set_up_direction("+y")
        middle = result.joints[:, 0] if len(result.person) else np.r_[result.scene_points, np.zeros((1, 3))]
        self.server.initial_camera.position = side_view(result, 960, 540).T_world_cam[:3, 3]
        self.server.initial_camera.look_at = np.median(middle, 0)
        spacings = np.linalg.norm(result.scene_axes[:, 0].astype(float), axis=1)
        spacing = np.median(spacings) if len(spacings) else 1
        self.clouds = {
            shot.shot[0]: scene.add_point_cloud(
                f"/scene/{shot.shot[0]}",
                shot.scene_points,
                shot.scene_colors,
                point_size=2.0 * spacing,
                precision="float32",
            )
            for shot in result.shots()
        }
        width, height = result.image_size
        self.fovs, path = 2 * np.arctan(height / 2 / result.intrinsics[:, 1, 1]), result.T_world_cam[:, :3, 3]
        self.camera = scene.add_camera_frustum(
            "/camera", self.fovs[0], width / height, scale=0.25, color=colors.CAMERA.tolist()
        )
        self.path = scene.add_line_segments("/path", np.stack([path[:-1], path[1:]], 1), colors.CAMERA)
        self.contact = scene.add_point_cloud(
            "/contact", np.zeros((0, 3)), colors.CONTACT, point_size=0.03, precision="float32"
        )

    def play(self) -> None:
        clock, then, drawn = 0.0, time.monotonic(), None
        frame, length = 0, self.times[-1] * len(self.times) / max(len(self.times) - 1, 1) + 1e-6
        while True:
            now = time.monotonic()
            if self.frame.value != frame:  # scrubbed
                frame = min(self.frame.value, len(self.times) - 1)
                clock, self.playing.value = self.times[frame], False  # type: ignore[misc]
            elif self.playing.value and self.server.get_clients():
                clock = (clock + (now - then) * self.speed.value) % length
                frame = int(np.searchsorted(self.times, clock, "right")) - 1
                self.frame.value = frame  # type: ignore[misc]
            if (wanted := (frame, self.follow.value, *(box.value for box in self.shown.values()))) != drawn:
                with self.server.atomic():
                    self._draw(frame, drawn is None or wanted[1] != drawn[1])
            then, drawn = now, wanted
            time.sleep(max(now + PERIOD - time.monotonic(), 0.002))

    def _draw(self, frame: int, new_subject: bool) -> None:
        result, rows = self.result, {int(self.result.person[row]): row for row in self.result.rows_at(frame)}
        for person in self.meshes.keys() - rows.keys():
            self.meshes.pop(person).remove()
        touching, lines = [np.zeros((0, 3))], [f"{result.time[frame]:.2f} s"]
        for person, row in rows.items():
            vertices, color = result.mesh(row).astype(np.float32), colors.person_color(person).tolist()
            if person not in self.meshes:
                self.meshes[person] = self.server.scene.add_mesh_simple(
                    f"/people/{person}", vertices, result.faces, color=color
                )
            self.meshes[person].vertices = vertices
            touching.append(vertices[result.contact[row] >= 128])
            parts = ", ".join(self.body.part_names[result.part_contact[row] > 0.5]).replace("_", " ")
            lines.append(f"Person {person}: {parts or 'no contact'}")
            if self.follow.value == f"person {person}":
                self._follow(result.joints[row, 0], new_subject)
        self.contact.points, self.status.content = np.concatenate(touching, dtype=np.float32), "\n\n".join(lines)
        self.camera.position, self.camera.fov = result.T_world_cam[frame, :3, 3], self.fovs[frame]
        self.camera.wxyz = Rotation.from_matrix(result.T_world_cam[frame, :3, :3]).as_quat(scalar_first=True)
        scene_shown, self.contact.visible, self.camera.visible = (box.value for box in self.shown.values())
        for shot, cloud in self.clouds.items():
            cloud.visible = bool(scene_shown and shot == result.shot[frame])
        self.path.visible = self.camera.visible

    def _follow(self, pelvis: Array, at_once: bool) -> None:
        """Each viewer keeps their own angle. A change of position carries the point looked at with it."""
        for client in self.server.get_clients().values():
            camera = client.camera
            camera.position = camera.position + (1 if at_once else 0.3) * (pelvis - camera.look_at)
