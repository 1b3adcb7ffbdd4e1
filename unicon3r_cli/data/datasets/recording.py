"""What every data set gives: pictures from one camera, and the truth about them."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from unicon3r_cli.body.licensed import SMPL_JOINTS
from unicon3r_cli.body.model import Body, Shape
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import to_matrix, transform
from unicon3r_cli.core.shapes import Intrinsics, Map, Mask, Rgb, Transform, Vector
from unicon3r_cli.data.shapes import Pose
from unicon3r_cli.media.frames import Frame


@dataclass(frozen=True)
class Truth:
    """One person in one frame."""

    person: int
    body: Body
    pose: Pose
    translation: Vector
    shape: Shape
    contact: Bool[np.ndarray, " vertices"] | None = None
    T_world_label: Transform = field(default_factory=lambda: np.eye(4))
    """From the frame that the pose is given in."""

    def vertices(self) -> Float[np.ndarray, "vertices 3"]:
        """In the world, as are the joints and the root's rotation."""
        return transform(self.T_world_label, self.body.vertices(self.pose, self.translation, self.shape))

    def joints(self) -> Float[np.ndarray, "55 3"]:
        return transform(self.T_world_label, self.body.joints(self.pose, self.translation, self.shape))

    def rotations(self) -> Float[np.ndarray, "55 3 3"]:
        rotations = to_matrix(self.pose)
        return np.r_[self.T_world_label[None, :3, :3] @ rotations[0], rotations[1:]]


class Recording(ABC):
    name: str
    fps = 30.0

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def image(self, frame: int) -> Rgb: ...

    @abstractmethod
    def people(self, frame: int) -> list[Truth]: ...

    @abstractmethod
    def camera(self, frame: int) -> tuple[Intrinsics, Transform] | None:
        """The intrinsics and `T_world_cam`, if they are known."""

    def frames(self) -> Generator[Frame, None, None]:
        return (Frame(frame / self.fps, self.image(frame)) for frame in range(len(self)))

    def check(self) -> int:
        """Read a frame's labels, so that a wrong layout fails at once. Returns how many frames there are."""
        if not len(self):
            raise Unicon3rError(f"{self.name} has no picture with a label")
        self.people(0)
        return len(self)

    def surfaces(self, frame: int, K: Intrinsics, width: int, height: int) -> tuple[Map | None, Mask | None]:
        """Depth (NaN where unknown) and whether somebody is seen, for a picture of this frame with other intrinsics."""
        return None, None


def needed(path: Path) -> Path:
    if not path.exists():
        raise Unicon3rError(f"expected {path}, and it is not there")
    return path


def listed(root: Path, pattern: str) -> list[Path]:
    if not (paths := sorted(root.glob(pattern))):
        raise Unicon3rError(f"expected {root / pattern}, and there is none")
    return paths


def smpl_pose(values: Float[np.ndarray, "72"]) -> Pose:
    pose = np.zeros((55, 3))
    pose[SMPL_JOINTS] = values.reshape(24, 3)
    return pose


def entry(stored: Mapping[str, Any], path: Path, key: str, *shape: int) -> Any:
    """A value under a key such as `camera/intrinsics`: as an array if a shape is given, where -1 is any length."""
    value: Any = stored
    try:
        for part in key.split("/"):
            value = value[int(part) if isinstance(value, list) else part]
        return np.asarray(value, float).reshape(shape) if shape else value
    except (KeyError, IndexError, TypeError):
        raise Unicon3rError(f"expected the key {key} in {path}, and it is not there") from None
    except ValueError:
        wanted = " x ".join("N" if length < 0 else str(length) for length in shape)
        raise Unicon3rError(f"expected {key} in {path} to be {wanted}") from None
