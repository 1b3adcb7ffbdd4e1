"""Draw a result's people, scene and camera from any viewpoint, with no graphics driver."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, Integer, Num

from unicon3r_cli.core.geometry import invert, look_at, pinhole, project, rays, transform, unit
from unicon3r_cli.core.shapes import Rgb, Transform, Vector
from unicon3r_cli.export import colors
from unicon3r_cli.result import Result

BACKDROP = (28, 30, 36)
GRID = (75, 78, 88)
NEAR = 0.1
"""Metres from the viewpoint within which nothing is drawn."""
SHIFT = 4
"""OpenCV takes fractional pixels as integers with this many bits after the point."""
FARTHEST_PIXEL = 1e4
"""Keeps points far outside the picture within those integers."""

PEOPLE_MARGIN = 1.7
"""Metres that the side view takes in around the pelvises, so that whole bodies show."""
SCENE_MARGIN = 0.3
"""The same around the scene, when there is nobody."""
SCENE_STRIDE = 50
"""One scene point in this many is used to frame it."""
FRAMED_PERCENTILES = (4, 96)
"""Stray points beyond these do not widen the side view."""
SIDE_DISTANCE = 2.2
"""In radii of what is framed."""
SIDE_FOCAL = 1.1
"""In lengths of the picture's shorter side."""

GRID_REACH = 30
"""Metres from the viewpoint."""
FLOOR_PERCENTILE = 15
"""Of the heights of people's lowest joints."""
SOLE_DEPTH = 0.03
"""Metres from the lowest joint down to the floor."""
PATCH_CORNERS = 0.6 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
"""In a patch's own axes. They are past a half, so that neighbours overlap."""
AMBIENT_LIGHT = 0.4
DIRECT_LIGHT = 0.6
TO_LIGHT_CAM = unit(np.array([-0.3, -0.5, -1]))
FRUSTUM_DEPTH = 0.35
"""In metres."""


@dataclass(frozen=True)
class Viewpoint:
    K: Float[np.ndarray, "3 3"]
    T_world_cam: Float[np.ndarray, "4 4"]

    def project(
        self, points_world: Float[np.ndarray, "*batch 3"]
    ) -> tuple[Integer[np.ndarray, "*batch 2"], Float[np.ndarray, "*batch 3"]]:
        """Fixed-point pixels of world points, and the points in the camera's frame."""
        points_cam = transform(invert(self.T_world_cam), points_world)
        pixels = project(self.K, points_cam).clip(-FARTHEST_PIXEL, FARTHEST_PIXEL)
        return ((pixels - 0.5) * 2**SHIFT).astype(np.int32), points_cam


def side_view(result: Result, width: int, height: int, turn: float = 40, pitch: float = 20) -> Viewpoint:
    """A view of where the action is, `turn` degrees round from the camera's and looking `pitch` degrees down."""
    cameras = result.T_world_cam[:, :3, 3]
    if len(result.person):
        subject = result.joints[:, 0]
        margin = PEOPLE_MARGIN
    else:
        subject = np.r_[result.scene_points[::SCENE_STRIDE], cameras]
        margin = SCENE_MARGIN
    low, high = np.percentile(subject, FRAMED_PERCENTILES, axis=0)
    centre = (low + high) / 2
    radius = np.linalg.norm(high - low) / 2 + margin
    T_world_view = side_pose(centre, cameras.mean(0), SIDE_DISTANCE * radius, turn, pitch)
    return Viewpoint(pinhole(SIDE_FOCAL * min(width, height), width, height), T_world_view)


def side_pose(centre: Vector, camera: Vector, distance: float, turn: float, pitch: float) -> Transform:
    x, _, z = camera - centre
    bearing = np.arctan2(x, z) + np.radians(turn)
    rise = np.radians(pitch)
    direction = np.array([np.sin(bearing) * np.cos(rise), np.sin(rise), np.cos(bearing) * np.cos(rise)])
    return look_at(centre + distance * direction, centre)


def draw_scene(result: Result, view: Viewpoint) -> Rgb:
    """A new picture of the scene's patches, over a one-metre grid at the lowest floor that people use."""
    width, height = np.rint(2 * view.K[:2, 2]).astype(int)
    image = np.full((height, width, 3), BACKDROP, np.uint8)
    steps = np.arange(-GRID_REACH, GRID_REACH + 1)
    middle = np.rint(view.T_world_cam[:3, 3]) * [1, 0, 1]
    if len(result.person):
        middle[1] = min(np.percentile(result.joints[..., 1].min(1), FLOOR_PERCENTILE) - SOLE_DEPTH, 0)
    grid = np.stack(np.meshgrid(steps, [0], steps), -1)[0] + middle
    for line in (*grid, *grid.swapaxes(0, 1)):
        _draw_line(image, view, line, GRID)
    corners = PATCH_CORNERS @ result.scene_axes.astype(np.float32)
    _draw_polygons(image, *view.project(result.scene_points[:, None] + corners), result.scene_colors)
    return image


def draw_people(image: Rgb, result: Result, frame: int, view: Viewpoint) -> None:
    draw_bodies(image, result, {row: result.mesh(row) for row in result.rows_at(frame)}, view)


def draw_bodies(
    image: Rgb, result: Result, meshes: dict[int, Float[np.ndarray, "vertices 3"]], view: Viewpoint
) -> None:
    """Vertices by row, in that row's colours."""
    polygons = []
    for row, vertices in meshes.items():
        pixels, corners_cam = (x.take(result.faces, 0) for x in view.project(vertices))
        normals = unit(np.cross(corners_cam[:, 1] - corners_cam[:, 0], corners_cam[:, 2] - corners_cam[:, 0]))
        front = np.einsum("fc,fc->f", normals, corners_cam[:, 0]) < 0
        light = AMBIENT_LIGHT + DIRECT_LIGHT * (normals[front] @ TO_LIGHT_CAM).clip(0)
        paint = colors.vertex_colors(result.person[row], result.contact[row].take(result.faces[front].T).max(0))
        polygons.append((pixels[front], corners_cam[front], paint * light[:, None]))
    if polygons:
        _draw_polygons(image, *(np.concatenate(part) for part in zip(*polygons)))


def draw_camera(image: Rgb, result: Result, frame: int, view: Viewpoint) -> None:
    """The camera's frustum."""
    T_world_cam = result.T_world_cam[frame]
    color = tuple(colors.CAMERA.tolist())
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * result.image_size
    corners_cam = FRUSTUM_DEPTH * rays(result.intrinsics[frame], corners)
    outline = np.r_[transform(T_world_cam, corners_cam), T_world_cam[None, :3, 3]]
    _draw_line(image, view, outline[[0, 1, 2, 3, 0, 4, 1, 2, 4, 3]], color)


def draw_camera_step(image: Rgb, result: Result, frame: int, view: Viewpoint) -> None:
    """The piece of the camera's path that leads to a frame."""
    _draw_line(image, view, result.T_world_cam[max(frame - 1, 0) : frame + 1, :3, 3], tuple(colors.CAMERA.tolist()))


def _draw_line(
    image: Rgb, view: Viewpoint, points_world: Float[np.ndarray, "points 3"], color: tuple[int, ...]
) -> None:
    pixels, points_cam = view.project(points_world)
    if (ahead := points_cam[:, 2] > NEAR).any():
        cv2.polylines(image, [pixels[ahead]], False, color, 1, cv2.LINE_AA, SHIFT)


def _draw_polygons(
    image: Rgb,
    pixels: Integer[np.ndarray, "polygons corners 2"],
    corners_cam: Float[np.ndarray, "polygons corners 3"],
    paint: Num[np.ndarray, "polygons 3"],
) -> None:
    """Far ones first, so that near ones cover them."""
    limit = np.array(image.shape[1::-1]) * 2**SHIFT
    # NumPy is slow to reduce a short last axis.
    depths = corners_cam[..., 2].T.copy()
    x, y = pixels.T.copy()
    shown = (depths.min(0) > NEAR) & (x.max(0) >= 0) & (y.max(0) >= 0) & (x.min(0) < limit[0]) & (y.min(0) < limit[1])
    order = np.flatnonzero(shown)[np.argsort(-depths.sum(0)[shown])]
    for polygon, color in zip(pixels[order], zip(*paint[order].T.tolist())):  # a list each would keep the GC busy
        cv2.fillConvexPoly(image, polygon, color, cv2.LINE_8, SHIFT)
