"""Read the pickles that body models and data sets come as. Nothing is built but plain values and arrays."""

import codecs
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from unicon3r_cli.core.errors import Unicon3rError


class _Fields:
    """Stands in for a chumpy or SciPy array, and only keeps its fields."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.fields = state


class _Columns(_Fields):
    """A sparse matrix that is stored by columns."""


_ARRAY: Any = np.zeros(1)
_ALLOWED = {
    "numpy": {"ndarray": np.ndarray, "dtype": np.dtype},
    "numpy.core.multiarray": {"_reconstruct": _ARRAY.__reduce__()[0], "scalar": _ARRAY[0].__reduce__()[0]},
    "numpy.core.numeric": {"_frombuffer": _ARRAY.__reduce_ex__(5)[0]},
    "builtins": {"set": set, "frozenset": frozenset, "object": object},
    "copyreg": {"_reconstructor": lambda kind, *_: kind()},
    "_codecs": {"encode": lambda text, _: codecs.encode(text, "latin1")},
    "collections": {"OrderedDict": OrderedDict},
    "chumpy.ch": {"Ch": _Fields},
    "scipy.sparse.csc": {"csc_matrix": _Columns},
}
_RENAMED = {"._core": ".core", "._csc": ".csc", "__builtin__": "builtins", "copy_reg": "copyreg"}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        for theirs, ours in _RENAMED.items():
            module = module.replace(theirs, ours)
        if name not in _ALLOWED.get(module, {}):
            raise pickle.UnpicklingError(f"it holds a {module}.{name}, which is not safe to load")
        return _ALLOWED[module][name]


def _plain(value: Any) -> Any:
    if isinstance(value, _Columns):
        parts = tuple(value.fields[name] for name in ("data", "indices", "indptr"))
        (matrix := sparse.csc_array(parts, value.fields["_shape"])).check_format()
        return matrix.toarray()
    return value.fields["x"] if isinstance(value, _Fields) else value


def read_pickle(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return {name: _plain(value) for name, value in _Unpickler(file, encoding="latin1").load().items()}
    except OSError as error:
        raise Unicon3rError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise Unicon3rError(f"cannot read {path}: {error}") from error
