"""Every body is scored as SMPL's 6,890 vertices, and the joints regressed from them."""

from functools import cache, cached_property

import numpy as np
import trimesh
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from unicon3r_cli.body.licensed import nearest_vertices, read_arrays
from unicon3r_cli.body.model import Body
from unicon3r_cli.errors import Unicon3rError
from unicon3r_cli.evaluation.datasets.bodies import Bodies
from unicon3r_cli.geometry import Array

VERTICES, FEET = 6890, [3216, 3387, 6617, 6787]
H36M_ROWS = [6, 5, 4, 1, 2, 3, 16, 15, 14, 11, 12, 13, 8, 10]
H36M_FILE, GEODESIC_FILE, TRANSFER_FILE = "J_regressor_h36m.npy", "smpl_neutral_geodesic_dist.npy", "smplx_to_smpl.pkl"


class SmplSpace:
    def __init__(self, bodies: Bodies, h36m: bool) -> None:
        """With `h36m`, the joints are the 14 that 3DPW is scored on."""
        self.bodies, self.smpl, self.transfer = bodies, bodies.body("smpl", "neutral"), cache(self._transfer)
        path, self.pelvis = bodies.path("smpl", "neutral"), [2, 3] if h36m else [1, 2]
        self.regressor = read_arrays(path, ("J_regressor",))["J_regressor"]
        if h36m:
            if (found := bodies.find(H36M_FILE)) is None:
                raise Unicon3rError(f"expected {H36M_FILE} under {bodies.folder} (--bodies): it comes with SPIN's data")
            self.regressor, path = np.load(found)[H36M_ROWS], found
        if self.regressor.shape[1] != VERTICES:
            raise Unicon3rError(f"{path} has {self.regressor.shape[1]} vertices, and SMPL has {VERTICES}")

    @property
    def description(self) -> str:
        transfer = f"SMPL-X by {TRANSFER_FILE}, others" if self.bodies.find(TRANSFER_FILE) else "bodies"
        geodesic = f"from {GEODESIC_FILE}" if self.table is not None else "along edges"
        return f"{len(self.regressor)} joints; {transfer} mapped to SMPL by nearest vertex; geodesics {geodesic}"

    def _transfer(self, body: Body) -> csr_array:
        """(6890, V) weights."""
        if body.name == "smplx" and (path := self.bodies.find(TRANSFER_FILE)):
            return csr_array(read_arrays(path, ("matrix",))["matrix"])
        nearest = np.arange(VERTICES) if body.name == "smpl" else nearest_vertices(body, self.smpl)
        return csr_array((np.ones(VERTICES), nearest, np.arange(VERTICES + 1)), (VERTICES, len(body.template)))

    @cached_property
    def table(self) -> Array | None:
        return None if (path := self.bodies.find(GEODESIC_FILE)) is None else np.load(path, mmap_mode="r")

    @cached_property
    def edges(self) -> csr_array:
        mesh = trimesh.Trimesh(self.smpl.template, self.smpl.faces, process=False)
        return csr_array((mesh.edges_unique_length + 1e-9, mesh.edges_unique.T), (VERTICES, VERTICES))

    def distances(self, start: Array, end: Array) -> Array:
        """Over the surface, from each of one set of vertices to the nearest of another."""
        if self.table is not None:
            return self.table[np.ix_(start, end)].min(1)
        return dijkstra(self.edges, False, np.flatnonzero(end), min_only=True)[start]
