"""Play a result in the browser, on viser."""

import io
import ipaddress
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import partial

import numpy as np
import viser
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from websockets.asyncio import server as websocket_server

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.export import colors
from unicon3r_cli.export.draw import side_view
from unicon3r_cli.result import CONTACT_THRESHOLD, Result

NOBODY = "nobody"
PERIOD = 1 / 30
"""Seconds between redraws."""
MIN_SLEEP = 0.002
"""Seconds of pause after a redraw, however long it took."""
FOLLOW_GAIN = 0.3
"""The share of the way to a followed person that the view moves in each redraw."""
SCENE_POINT_SIZE = 2.0
"""In median spacings of the scene's points."""
CONTACT_POINT_SIZE = 0.03
FRUSTUM_SIZE = 0.25
"""In metres."""
LOCAL_PAGES = re.compile(r"http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")


@contextmanager
def _local_pages_only() -> Iterator[None]:
    """A server started within this refuses other sites' pages, which a browser would let reach loopback.

    viser has no setting for that, so the option goes on the function that it opens its socket with.
    """
    serve = websocket_server.serve
    # None is a client that names no origin, and so is no page.
    websocket_server.serve = partial(serve, origins=[LOCAL_PAGES, None])  # type: ignore[misc, assignment]
    try:
        yield
    finally:
        websocket_server.serve = serve  # type: ignore[misc]


def _serve(host: str, port: int) -> viser.ViserServer:
    try:  # viser would wait for ever
        with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            local = ipaddress.ip_address(probe.getsockname()[0]).is_loopback
    except OSError as error:
        raise Unicon3rError(f"cannot listen on {host}: {error.strerror}") from error
    with _local_pages_only() if local else nullcontext(), redirect_stdout(io.StringIO()):
        server = viser.ViserServer(host, port, "unicon3r", verbose=False)
    server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
    return server


class Viewer:
    """The browser's callbacks only change the controls. `play` reads them, and draws."""

    def __init__(self, result: Result, host: str, port: int) -> None:
        self.result = result
        self.body = result.body
        self.server = _serve(host, port)
        self.address = f"http://{f'[{host}]' if ':' in host else host}:{self.server.get_port()}"
        self.times = result.time - result.time[0]
        gui = self.server.gui
        self.playing = gui.add_checkbox("Play", len(self.times) > 1)
        self.frame = gui.add_slider("Frame", 0, max(len(self.times) - 1, 1), 1, 0)
        self.speed = gui.add_slider("Speed", 0.1, 2.0, 0.1, 1.0)
        self.follow = gui.add_dropdown("Follow", [NOBODY, *(f"person {person}" for person in result.people)])
        self.shown = {name: gui.add_checkbox(name, True) for name in ("Scene", "Contact", "Camera")}
        self.status = gui.add_markdown("")
        self.meshes: dict[int, viser.MeshHandle] = {}
        self._add_scene()

    def _add_scene(self) -> None:
        result = self.result
        scene = self.server.scene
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
                point_size=SCENE_POINT_SIZE * spacing,
                precision="float32",
            )
            for shot in result.shots()
        }
        width, height = result.image_size
        self.fovs = 2 * np.arctan(height / 2 / result.intrinsics[:, 1, 1])
        path = result.T_world_cam[:, :3, 3]
        self.camera = scene.add_camera_frustum(
            "/camera", self.fovs[0], width / height, scale=FRUSTUM_SIZE, color=colors.CAMERA.tolist()
        )
        self.path = scene.add_line_segments("/path", np.stack([path[:-1], path[1:]], 1), colors.CAMERA)
        self.contact = scene.add_point_cloud(
            "/contact", np.zeros((0, 3)), colors.CONTACT, point_size=CONTACT_POINT_SIZE, precision="float32"
        )

    def play(self) -> None:
        clock = 0.0
        then = time.monotonic()
        drawn = None
        frame = 0
        length = self.times[-1] * len(self.times) / max(len(self.times) - 1, 1) + 1e-6
        while True:
            now = time.monotonic()
            if self.frame.value != frame:  # scrubbed
                frame = min(self.frame.value, len(self.times) - 1)
                clock = self.times[frame]
                self.playing.value = False  # type: ignore[misc]
            elif self.playing.value and self.server.get_clients():
                clock = (clock + (now - then) * self.speed.value) % length
                frame = int(np.searchsorted(self.times, clock, "right")) - 1
                self.frame.value = frame  # type: ignore[misc]
            wanted = frame, self.follow.value, *(box.value for box in self.shown.values())
            if wanted != drawn:
                with self.server.atomic():
                    self._draw(frame, drawn is None or wanted[1] != drawn[1])
            then = now
            drawn = wanted
            time.sleep(max(now + PERIOD - time.monotonic(), MIN_SLEEP))

    def _draw(self, frame: int, new_subject: bool) -> None:
        result = self.result
        rows = {int(self.result.person[row]): row for row in self.result.rows_at(frame)}
        for person in self.meshes.keys() - rows.keys():
            self.meshes.pop(person).remove()
        touching = [np.zeros((0, 3))]
        lines = [f"{result.time[frame]:.2f} s"]
        for person, row in rows.items():
            vertices = result.mesh(row).astype(np.float32)
            color = colors.person_color(person).tolist()
            if person not in self.meshes:
                self.meshes[person] = self.server.scene.add_mesh_simple(
                    f"/people/{person}", vertices, result.faces, color=color
                )
            self.meshes[person].vertices = vertices
            touching.append(vertices[result.contact[row] > 255 * CONTACT_THRESHOLD])
            parts = ", ".join(self.body.part_names[result.part_contact[row] > CONTACT_THRESHOLD]).replace("_", " ")
            lines.append(f"Person {person}: {parts or 'no contact'}")
            if self.follow.value == f"person {person}":
                self._follow(result.joints[row, 0], new_subject)
        self.contact.points = np.concatenate(touching, dtype=np.float32)
        self.status.content = "\n\n".join(lines)
        self.camera.position = result.T_world_cam[frame, :3, 3]
        self.camera.fov = self.fovs[frame]
        self.camera.wxyz = Rotation.from_matrix(result.T_world_cam[frame, :3, :3]).as_quat(scalar_first=True)
        scene_shown, self.contact.visible, self.camera.visible = (box.value for box in self.shown.values())
        for shot, cloud in self.clouds.items():
            cloud.visible = bool(scene_shown and shot == result.shot[frame])
        self.path.visible = self.camera.visible

    def _follow(self, pelvis: Float[np.ndarray, "3"], at_once: bool) -> None:
        """Each viewer keeps their own angle. A change of position carries the point looked at with it."""
        for client in self.server.get_clients().values():
            camera = client.camera
            camera.position = camera.position + (1 if at_once else FOLLOW_GAIN) * (pelvis - camera.look_at)
