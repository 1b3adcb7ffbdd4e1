"""PLY: the scene as points, and a folder of the people's meshes, one file a frame."""

from pathlib import Path

import numpy as np

from unicon3r_cli.export.colors import vertex_colors
from unicon3r_cli.files import atomic_files
from unicon3r_cli.geometry import Array
from unicon3r_cli.result import Result


def people_folder(path: Path) -> Path:
    return path.resolve().with_name(f"{path.stem}_people")


def write_points(points: Array, colors: Array, path: Path) -> None:
    import trimesh  # half a second that other formats need not pay

    path.write_bytes(trimesh.PointCloud(points, colors).export(file_type="ply"))


def write_people(result: Result, folder: Path) -> None:
    import trimesh

    with atomic_files(folder) as scratch:
        for frame in np.unique(result.frame):
            rows = result.rows_at(frame)
            mesh = trimesh.Trimesh(
                np.concatenate([result.mesh(row) for row in rows]),
                np.concatenate([result.faces + n * result.contact.shape[1] for n in range(len(rows))]),
                vertex_colors=np.concatenate([vertex_colors(result.person[row], result.contact[row]) for row in rows]),
                process=False,
            )
            mesh.export(scratch / f"frame_{frame:06d}.ply")
        # An earlier, longer run's frames must go. Anything else in the folder is the user's.
        for old in folder.glob("frame_" + "[0-9]" * 6 + ".ply"):
            old.unlink()
