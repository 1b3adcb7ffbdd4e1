"""Give the default body texture coordinates: `python unwrap_body.py OUT.npz`. Needs `blender` on the PATH.

Each piece of the body is cut into two halves, which Blender flattens and packs. Users' textures depend on the layout,
so a released one is never made again.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import trimesh
from scipy.sparse import coo_array

from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import JOINT_NAMES
from unicon3r_cli.core.geometry import Array

PIECES = {
    "hip": "leg", "knee": "leg", "ankle": "foot", "foot": "foot", "shoulder": "arm", "elbow": "arm", "wrist": "hand",
    "neck": "head", "head": "head",
}  # fmt: skip
CUT_LEVEL = ("hand", "foot")
"""The others are cut into a front and a back."""
NORMAL_BLUR = 12
LABEL_BLUR = 4
"""Rounds of averaging between neighbouring triangles."""
FLATTEN = """
import bpy, sys, numpy as np
job = np.load(sys.argv[-1])
mesh = bpy.data.meshes.new("body")
mesh.from_pydata(job["vertices"].tolist(), [], job["faces"].tolist())
seams = set(map(frozenset, job["seams"].tolist()))
for edge in mesh.edges:
    edge.use_seam = frozenset(edge.vertices) in seams
bpy.data.objects["Cube"].data = mesh
bpy.ops.object.mode_set(mode="EDIT")
bpy.ops.mesh.select_all(action="SELECT")
bpy.ops.uv.unwrap(method="ANGLE_BASED")
bpy.ops.uv.select_all(action="SELECT")
bpy.ops.uv.average_islands_scale()
bpy.ops.uv.pack_islands(margin=0.01)
bpy.ops.object.mode_set(mode="OBJECT")
np.savez(sys.argv[-1], uv=[corner.uv for corner in mesh.uv_layers[0].data])
"""


def blurred(mesh: trimesh.Trimesh, values: Array, rounds: int) -> Array:
    neighbours = coo_array((np.ones(len(mesh.face_adjacency)), mesh.face_adjacency.T), (len(mesh.faces),) * 2)
    for _ in range(rounds):
        values = (values + (neighbours + neighbours.T) @ values) / 4
    return values


def islands(mesh: trimesh.Trimesh) -> Array:
    """Each triangle's."""
    joints = np.array(JOINT_NAMES)[default_body().vertex_joint[mesh.faces[:, 0]]]
    pieces = np.array([PIECES.get(joint.rpartition("_")[2], "trunk") for joint in joints])
    _, up, forward = blurred(mesh, mesh.face_normals * mesh.area_faces[:, None], NORMAL_BLUR).T
    is_far_half = np.where(np.isin(pieces, CUT_LEVEL), up, forward) < 0
    labels = 2 * np.unique(pieces, return_inverse=True)[1] + is_far_half
    return blurred(mesh, np.eye(labels.max() + 1)[labels], LABEL_BLUR).argmax(1)


def main(path: str) -> None:
    body = default_body()
    mesh = trimesh.Trimesh(body.template, body.faces, process=False)
    seams = mesh.face_adjacency_edges[np.ptp(islands(mesh)[mesh.face_adjacency], axis=1) > 0]
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder) / "job.npz"
        np.savez(job, vertices=body.template, faces=body.faces, seams=seams)
        blender = ["blender", "--background", "--factory-startup", "--python-exit-code", "1"]
        subprocess.run([*blender, "--python-expr", FLATTEN, "--", job], check=True)
        u, v = np.load(job)["uv"].T

    # A vertex on a seam is repeated. The repeats go last, so that the body's own vertices keep their numbers.
    corners, corner_of = np.unique(np.c_[body.faces.ravel(), u, 1 - v], axis=0, return_inverse=True)
    order = np.argsort(np.diff(corners[:, 0], prepend=-1) == 0, kind="stable")
    np.savez_compressed(
        path,
        source=corners[order, 0].astype(np.uint16),
        faces=order.argsort()[corner_of].reshape(-1, 3).astype(np.uint16),
        uv=corners[order, 1:].astype(np.float32),
    )


if __name__ == "__main__":
    main(sys.argv[1])
