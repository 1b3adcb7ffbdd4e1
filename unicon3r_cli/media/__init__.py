"""Videos, photos, frame folders, webcams and streams as timestamped frames."""

import os
import sys
from importlib import import_module
from pathlib import Path

STANDARD_ERROR = 2


def _load_quietly(*modules: str) -> None:
    kept = os.dup(STANDARD_ERROR)
    try:
        with Path(os.devnull).open("wb") as null:
            os.dup2(null.fileno(), STANDARD_ERROR)
        for module in modules:
            import_module(module)
    finally:
        os.dup2(kept, STANDARD_ERROR)
        os.close(kept)


# Each brings a libavdevice, and macOS warns of their like-named classes as the second loads. Each library captures with
# its own. Only this package imports PyAV, so the second always loads here.
if sys.platform == "darwin":
    _load_quietly("av", "cv2")
