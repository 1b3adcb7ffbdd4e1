"""The folder of licensed body files that the data sets' labels need."""

from functools import cache
from pathlib import Path

import numpy as np
from jaxtyping import Float

from unicon3r_cli.body.licensed import read_arrays, read_body
from unicon3r_cli.body.model import Body
from unicon3r_cli.core.errors import Unicon3rError

SMPL_VERTICES = 6890
SITES = {"smplx": "smpl-x.is.tue.mpg.de", "smpl": "smpl.is.tue.mpg.de"}


class Bodies:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Not too deep, since by default this is the data set's own folder.
        patterns = ("/".join(["*"] * depth) for depth in (4, 3, 2, 1))
        # The brackets match npy, npz and pkl in one pass.
        paths = (path for pattern in patterns for path in folder.glob(f"{pattern}.[np][pk][zyl]"))
        self.files = {path.name.lower(): path for path in paths}
        self.body = cache(self._body)
        self.hands = cache(self._hands)

    def find(self, name: str) -> Path | None:
        return self.files.get(name.lower())

    def path(self, kind: str, gender: str) -> Path:
        """In any subfolder, under the name that `smplx` uses or the one that SMPL is distributed with."""
        names = [f"{kind}_{gender}.npz", f"{kind}_{gender}.pkl"]
        if kind == "smpl":
            short = "neutral" if gender == "neutral" else gender[0]
            names += [f"basicmodel_{short}_lbs_10_207_0_v1.{minor}.0.pkl" for minor in (1, 0)]
        if path := next(filter(None, map(self.find, names)), None):
            return path
        wanted = f"{kind}_{gender}".upper() + (".npz" if kind == "smplx" else ".pkl")
        raise Unicon3rError(f"expected {wanted} under {self.folder} (--bodies): register at {SITES[kind]} to get it")

    def _body(self, kind: str, gender: str, betas: int = 10) -> Body:
        return read_body(self.path(kind, gender), kind, betas)

    def _hands(self, gender: str) -> tuple[Float[np.ndarray, "2 45"], Float[np.ndarray, "2 45 45"]]:
        """SMPL-X's two relaxed hands, and their principal components."""
        keys = tuple(f"hands_{name}{side}" for name in ("mean", "components") for side in "lr")
        arrays = list(read_arrays(self.path("smplx", gender), keys).values())
        return np.array(arrays[:2]), np.array(arrays[2:])
