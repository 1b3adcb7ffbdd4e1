"""The camera: TUM trajectories, and folders for COLMAP and nerfstudio."""

import json
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from unicon3r_cli.core.geometry import invert
from unicon3r_cli.export.ply import write_points
from unicon3r_cli.export.preview import source_frames
from unicon3r_cli.result import Result

MOST_POINTS = 100_000
"""Of the scene's, in a COLMAP folder."""
JPEG_QUALITY = 95
PICTURES = "images"
COLMAP_FILES = ("sparse/cameras.txt", "sparse/images.txt", "sparse/points3D.txt")
NERFSTUDIO_FILES = ("transforms.json", "points.ply")


def write_tum(result: Result, path: Path) -> None:
    T_world_cam = result.T_world_cam
    rows = np.c_[result.time, T_world_cam[:, :3, 3], Rotation.from_matrix(T_world_cam[:, :3, :3]).as_quat()]
    np.savetxt(path, rows, "%.7f", header="timestamp tx ty tz qx qy qz qw")


def picture_name(frame: int) -> str:
    return f"frame_{frame:06d}.jpg"


def _images(result: Result, folder: Path, source: Path | None) -> list[str]:
    """Their names. They are written if the input is at hand."""
    names = [picture_name(frame) for frame in range(len(result.time))]
    (folder / PICTURES).mkdir()
    for name, rgb in zip(names, source_frames(result, source) if source else ()):
        Image.fromarray(rgb).save(folder / PICTURES / name, quality=JPEG_QUALITY)
    return names


def write_colmap(result: Result, folder: Path, source: Path | None) -> None:
    sparse = folder / "sparse"
    sparse.mkdir()
    lenses, lens_of = np.unique(result.intrinsics[:, [0, 1, 0, 1], [0, 1, 2, 2]], axis=0, return_inverse=True)
    size = np.tile(result.image_size, (len(lenses), 1))
    T_cam_world = invert(result.T_world_cam)
    np.savetxt(sparse / "cameras.txt", np.c_[1 : len(lenses) + 1, size, lenses], "%d PINHOLE %d %d" + " %.6f" * 4)
    wxyz = Rotation.from_matrix(T_cam_world[:, :3, :3]).as_quat(scalar_first=True)
    poses = np.c_[wxyz, T_cam_world[:, :3, 3]].tolist()
    rows = zip(poses, lens_of.ravel() + 1, _images(result, folder, source))
    lines = (f"{n} {' '.join(map(str, pose))} {lens} {name}\n\n" for n, (pose, lens, name) in enumerate(rows, 1))
    (sparse / "images.txt").write_text("".join(lines), newline="\n")
    points = np.c_[result.scene_points, result.scene_colors][:: len(result.scene_points) // MOST_POINTS + 1]
    np.savetxt(sparse / "points3D.txt", np.c_[1 : len(points) + 1, points], "%d %.5f %.5f %.5f %d %d %d 0")


def write_nerfstudio(result: Result, folder: Path, source: Path | None) -> None:
    """With OpenGL's camera axes."""
    T_world_gl = result.T_world_cam * [1, -1, -1, 1]
    names = _images(result, folder, source)
    width, height = result.image_size.tolist()
    frames = [{"file_path": f"{PICTURES}/{name}", "transform_matrix": T} for name, T in zip(names, T_world_gl.tolist())]
    lens = {"camera_model": "OPENCV", "cx": width / 2, "cy": height / 2, "w": width, "h": height}
    # A focal length for the whole file would override the frames' own.
    for owner, K in zip(frames if np.ptp(result.intrinsics[:, 0, 0]) else [lens], result.intrinsics):
        owner |= {"fl_x": float(K[0, 0]), "fl_y": float(K[1, 1])}
    write_points(result.scene_points, result.scene_colors, folder / "points.ply")
    with (folder / "transforms.json").open("w") as file:
        json.dump(lens | {"ply_file_path": "points.ply", "frames": frames}, file, indent=1)
