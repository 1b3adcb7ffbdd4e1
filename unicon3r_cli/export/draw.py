"""Draw a result's people, scene and camera from any viewpoint, with no graphics driver."""

from dataclasses import dataclass

import cv2
import numpy as np

from unicon3r_cli.core.geometry import Array, invert, look_at, pinhole, project, rays, transform, unit
from unicon3r_cli.export import colors
from unicon3r_cli.result import Result

BACKDROP, GRID = (28, 30, 36), (75, 78, 88)
NEAR = 0.1
SHIFT = 4
"""OpenCV takes fractional pixels as integers with this many bits after the point."""


@dataclass(frozen=True)
class Viewpoint:
    K: Array
    T_world_cam: Array

    def see(self, points: Array) -> tuple[Array, Array]:
        """Fixed-point pixels of world points, and the points in the camera's frame."""
        points_cam = transform(invert(self.T_world_cam), points)
        return ((project(self.K, points_cam).clip(-1e4, 1e4) - 0.5) * 2**SHIFT).astype(np.int32), points_cam


def side_view(result: Result, width: int, height: int, turn: float = 40, pitch: float = 20) -> Viewpoint:
    """A view of where the action is, `turn` degrees round from the camera's and looking `pitch` degrees down."""
    cameras = result.T_world_cam[:, :3, 3]
    if len(result.person):
        subject, margin = result.joints[:, 0], 1.7
    else:
        subject, margin = np.r_[result.scene_points[::50], cameras], 0.3
    low, high = np.percentile(subject, [4, 96], axis=0)
    centre, radius = (low + high) / 2, np.linalg.norm(high - low) / 2 + margin
    x, _, z = cameras.mean(0) - centre
    bearing, rise = np.arctan2(x, z) + np.radians(turn), np.radians(pitch)
    eye = centre + 2.2 * radius * np.array(
        [np.sin(bearing) * np.cos(rise), np.sin(rise), np.cos(bearing) * np.cos(rise)]
    )
    return Viewpoint(pinhole(1.1 * min(width, height), width, height), look_at(eye, centre))


def draw_scene(result: Result, view: Viewpoint) -> Array:
    """A new picture of the scene's patches, over a one-metre grid at the lowest floor that people use."""
    width, height = np.rint(2 * view.K[:2, 2]).astype(int)
    image = np.full((height, width, 3), BACKDROP, np.uint8)
    steps, middle = np.arange(-30, 31), np.rint(view.T_world_cam[:3, 3]) * [1, 0, 1]
    if len(result.person):
        middle[1] = min(np.percentile(result.joints[..., 1].min(1), 15) - 0.03, 0)
    grid = np.stack(np.meshgrid(steps, [0], steps), -1)[0] + middle
    for line in (*grid, *grid.swapaxes(0, 1)):
        _draw_line(image, view, line, GRID)
    corners = np.array([[-0.6, -0.6], [0.6, -0.6], [0.6, 0.6], [-0.6, 0.6]]) @ result.scene_axes.astype(np.float32)
    _draw_polygons(image, *view.see(result.scene_points[:, None] + corners), result.scene_colors)
    return image


def draw_people(image: Array, result: Result, frame: int, view: Viewpoint) -> None:
    draw_bodies(image, result, {row: result.mesh(row) for row in result.rows_at(frame)}, view)


def draw_bodies(image: Array, result: Result, meshes: dict[int, Array], view: Viewpoint) -> None:
    """Vertices by row, in that row's colours."""
    polygons = []
    for row, vertices in meshes.items():
        pixels, corners = (x.take(result.faces, 0) for x in view.see(vertices))
        normals = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
        front = np.einsum("fc,fc->f", normals, corners[:, 0]) < 0
        light = 0.4 + 0.6 * (normals[front] @ unit(np.array([-0.3, -0.5, -1]))).clip(0)
        paint = colors.vertex_colors(result.person[row], result.contact[row].take(result.faces[front].T).max(0))
        polygons.append((pixels[front], corners[front], paint * light[:, None]))
    if polygons:
        _draw_polygons(image, *(np.concatenate(part) for part in zip(*polygons)))


def draw_camera(image: Array, result: Result, frame: int, view: Viewpoint) -> None:
    """The camera's frustum."""
    T, color = result.T_world_cam[frame], tuple(colors.CAMERA.tolist())
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * result.image_size
    outline = np.r_[transform(T, 0.35 * rays(result.intrinsics[frame], corners)), T[None, :3, 3]]
    _draw_line(image, view, outline[[0, 1, 2, 3, 0, 4, 1, 2, 4, 3]], color)


def draw_camera_step(image: Array, result: Result, frame: int, view: Viewpoint) -> None:
    """The piece of the camera's path that leads to a frame."""
    _draw_line(image, view, result.T_world_cam[max(frame - 1, 0) : frame + 1, :3, 3], tuple(colors.CAMERA.tolist()))


def _draw_line(image: Array, view: Viewpoint, points: Array, color: tuple[int, ...]) -> None:
    pixels, points_cam = view.see(points)
    if (ahead := points_cam[:, 2] > NEAR).any():
        cv2.polylines(image, [pixels[ahead]], False, color, 1, cv2.LINE_AA, SHIFT)


def _draw_polygons(image: Array, pixels: Array, corners_cam: Array, paint: Array) -> None:
    """Far ones first, so that near ones cover them."""
    limit = np.array(image.shape[1::-1]) * 2**SHIFT
    depths, (x, y) = corners_cam[..., 2].T.copy(), pixels.T.copy()  # NumPy is slow to reduce a short last axis
    shown = (depths.min(0) > NEAR) & (x.max(0) >= 0) & (y.max(0) >= 0) & (x.min(0) < limit[0]) & (y.min(0) < limit[1])
    order = np.flatnonzero(shown)[np.argsort(-depths.sum(0)[shown])]
    for polygon, color in zip(pixels[order], zip(*paint[order].T.tolist())):  # a list each would keep the GC busy
        cv2.fillConvexPoly(image, polygon, color, cv2.LINE_8, SHIFT)
