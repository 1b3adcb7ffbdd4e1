"""Every body is scored as SMPL's 6,890 vertices, and the joints regressed from them."""

from functools import cache, cached_property

import numpy as np
import trimesh
from jaxtyping import Bool, Float
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from unicon3r_cli.body.licensed import nearest_vertices, read_arrays
from unicon3r_cli.body.model import Body
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.data.datasets.bodies import SMPL_VERTICES, Bodies

FEET = [3216, 3387, 6617, 6787]
H36M_ROWS = [6, 5, 4, 1, 2, 3, 16, 15, 14, 11, 12, 13, 8, 10]
H36M_FILE = "J_regressor_h36m.npy"
GEODESIC_FILE = "smpl_neutral_geodesic_dist.npy"
TRANSFER_FILES = ("smplx2smpl.pkl", "smplx_to_smpl.pkl")
"""One matrix, under its usual name and under DECO's."""


class SmplSpace:
    def __init__(self, bodies: Bodies, h36m: bool) -> None:
        """With `h36m`, the joints are the 14 that 3DPW is scored on."""
        self.bodies = bodies
        self.smpl = bodies.body("smpl", "neutral")
        self.transfer = cache(self._transfer)
        self.transfer_path = next(filter(None, map(bodies.find, TRANSFER_FILES)), None)
        path = bodies.path("smpl", "neutral")
        self.pelvis = [2, 3] if h36m else [1, 2]
        self.regressor = read_arrays(path, ("J_regressor",))["J_regressor"]
        if h36m:
            if (found := bodies.find(H36M_FILE)) is None:
                raise Unicon3rError(f"expected {H36M_FILE} under {bodies.folder} (--bodies): it comes with SPIN's data")
            self.regressor = np.load(found)[H36M_ROWS]
            path = found
        if self.regressor.shape[1] != SMPL_VERTICES:
            raise Unicon3rError(f"{path} has {self.regressor.shape[1]} vertices, and SMPL has {SMPL_VERTICES}")

    @property
    def description(self) -> str:
        transfer = f"SMPL-X by {self.transfer_path.name}, others" if self.transfer_path else "bodies"
        geodesic = f"from {GEODESIC_FILE}" if self.table is not None else "along edges"
        return f"{len(self.regressor)} joints; {transfer} mapped to SMPL by nearest vertex; geodesics {geodesic}"

    def _transfer(self, body: Body) -> csr_array:
        """(6890, V) weights."""
        if body.name == "smplx" and self.transfer_path:
            matrix = read_arrays(self.transfer_path, ("matrix",))["matrix"]
            if matrix.shape != (SMPL_VERTICES, len(body.template)):
                raise Unicon3rError(
                    f"expected matrix in {self.transfer_path} to be {SMPL_VERTICES} x {len(body.template)}"
                )
            return csr_array(matrix)
        nearest = np.arange(SMPL_VERTICES) if body.name == "smpl" else nearest_vertices(body, self.smpl)
        return csr_array(
            (np.ones(SMPL_VERTICES), nearest, np.arange(SMPL_VERTICES + 1)), (SMPL_VERTICES, len(body.template))
        )

    @cached_property
    def table(self) -> Float[np.ndarray, "6890 6890"] | None:
        return None if (path := self.bodies.find(GEODESIC_FILE)) is None else np.load(path, mmap_mode="r")

    @cached_property
    def edges(self) -> csr_array:
        mesh = trimesh.Trimesh(self.smpl.template, self.smpl.faces, process=False)
        return csr_array((mesh.edges_unique_length + 1e-9, mesh.edges_unique.T), (SMPL_VERTICES, SMPL_VERTICES))

    def distances(self, start: Bool[np.ndarray, "6890"], end: Bool[np.ndarray, "6890"]) -> Float[np.ndarray, " starts"]:
        """Over the surface, from each of one set of vertices to the nearest of another."""
        if self.table is not None:
            return self.table[np.ix_(start, end)].min(1)
        return dijkstra(self.edges, False, np.flatnonzero(end), min_only=True)[start]
