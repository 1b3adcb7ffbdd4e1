"""PLY: the scene as points, and a folder of the people's meshes, one file a frame."""

from pathlib import Path

import numpy as np
from jaxtyping import Float, Integer, UInt8

from unicon3r_cli.export.colors import vertex_colors
from unicon3r_cli.result import Result


def write_points(
    points: Float[np.ndarray, "points 3"],
    colors: UInt8[np.ndarray, "points 3"],
    path: Path,
    faces: Integer[np.ndarray, "faces 3"] | None = None,
) -> None:
    """With `faces`, a mesh. trimesh would take longer to import, and to build each frame, than this takes to write."""
    vertices = np.empty(len(points), [("place", "<f4", 3), ("color", "u1", 3), ("alpha", "u1")])
    vertices["place"] = points
    vertices["color"] = colors
    vertices["alpha"] = 255
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    header += [f"property float {axis}" for axis in "xyz"]
    header += [f"property uchar {channel}" for channel in ("red", "green", "blue", "alpha")]
    blocks = [vertices]
    if faces is not None:
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        triangles = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
        triangles["count"] = 3
        triangles["corners"] = faces
        blocks.append(triangles)
    with path.open("wb") as file:
        file.writelines(["\n".join([*header, "end_header\n"]).encode(), *(block.data for block in blocks)])


def write_people(result: Result, folder: Path) -> None:
    for frame in np.unique(result.frame):
        rows = result.rows_at(frame)
        write_points(
            np.concatenate([result.mesh(row) for row in rows]),
            np.concatenate([vertex_colors(result.person[row], result.contact[row]) for row in rows]),
            folder / f"frame_{frame:06d}.ply",
            np.concatenate([result.faces + n * result.contact.shape[1] for n in range(len(rows))]),
        )
