"""Mesh decimation that keeps a subset of the vertices, so that their weights and shape directions carry over."""

import heapq

import numpy as np
import trimesh

from unicon3r_cli.core.geometry import Array, unit


def decimate(vertices: Array, faces: Array, importance: Array, count: int) -> tuple[Array, Array]:
    """Collapse the cheapest half-edges until `count` vertices are left. Returns their indices and the new faces.

    The cost is the quadric error plus a term in the edge's length, which keeps vertices on flat soles.
    """
    mesh = trimesh.Trimesh(vertices, faces, process=False)
    planes = np.c_[mesh.face_normals, -(mesh.face_normals * mesh.triangles_center).sum(1)]
    quadrics = np.zeros((len(vertices), 4, 4))
    np.add.at(quadrics, faces, (mesh.area_faces[:, None, None] * planes[:, :, None] * planes[:, None])[:, None])
    homogeneous = np.c_[vertices, np.ones(len(vertices))]
    faces = faces.copy()
    around = [set(row[row >= 0]) for row in mesh.vertex_faces]

    def ring(v: int) -> set[int]:
        return set(faces[list(around[v])].ravel()) - {v}

    def cost(gone: int, kept: int) -> float:
        error = homogeneous[kept] @ (quadrics[gone] + quadrics[kept]) @ homogeneous[kept]
        return error + 0.003 * importance[gone] * ((vertices[gone] - vertices[kept]) ** 2).sum() ** 2

    def normals(triangles: Array) -> Array:
        a, b, c = vertices[triangles.T]
        return unit(np.cross(b - a, c - a))

    heap = sorted((cost(a, b), a, b) for a, b in mesh.edges)
    left = len(np.unique(faces))
    while left > count:
        price, gone, kept = heapq.heappop(heap)
        shared = around[gone] & around[kept]
        if len(shared) != 2 or price != cost(gone, kept) or len(ring(gone) & ring(kept)) != 2:
            continue
        moved = list(around[gone] - shared)
        after = np.where(faces[moved] == gone, kept, faces[moved])
        if (normals(faces[moved]) * normals(after)).sum(1).min() < 0.3:  # would fold over
            continue
        for face in shared:
            for v in faces[face]:
                around[v].discard(face)
        faces[moved] = after
        around[kept] |= around[gone]
        around[gone] = set()
        quadrics[kept] += quadrics[gone]
        left -= 1
        for v in ring(kept):
            heapq.heappush(heap, (cost(v, kept), v, kept))
            heapq.heappush(heap, (cost(kept, v), kept, v))
    indices, new_faces = np.unique(faces[sorted(set().union(*around))], return_inverse=True)
    return indices, new_faces.reshape(-1, 3)
