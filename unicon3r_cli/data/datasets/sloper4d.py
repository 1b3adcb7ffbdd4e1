"""SLOPER4D (Dai et al., 2023): the filmed subject, in the video's frames that have labels."""

from collections.abc import Generator
from itertools import islice
from pathlib import Path

import numpy as np

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import invert
from unicon3r_cli.core.pickles import read_pickle
from unicon3r_cli.core.shapes import Intrinsics, Rgb, Transform
from unicon3r_cli.data.datasets.bodies import Bodies
from unicon3r_cli.data.datasets.recording import Recording, Truth, entry, listed, smpl_pose
from unicon3r_cli.media.frames import Frame, Source

USUAL_CAMERA = {"RGB_info": {"fps": 29.97, "intrinsics": [599.628, 599.466, 971.613, 540.258]}}


def recordings(root: Path, bodies: Bodies) -> list["Sloper4d"]:
    return [Sloper4d(path, bodies) for path in listed(root, "*/*_labels.pkl")]


class Sloper4d(Recording):
    def __init__(self, path: Path, bodies: Bodies) -> None:
        stored = USUAL_CAMERA | read_pickle(path)
        self.name = path.parent.name
        self.video = listed(path.parent, "rgb_data/*.[mM][pP]4")[0]
        self.fps = float(entry(stored, path, "framerate"))
        seconds = [float(Path(name).stem) for name in entry(stored, path, "RGB_frames/file_basename")]
        self.numbers = np.rint(np.multiply(seconds, entry(stored, path, "RGB_info/fps")))[: stored.get("total_frames")]
        fx, fy, cx, cy = entry(stored, path, "RGB_info/intrinsics", 4)
        self.K = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        self.T_world_cam = invert(entry(stored, path, "RGB_frames/cam_pose", -1, 4, 4))
        self.seen = [len(box) > 0 for box in entry(stored, path, "RGB_frames/bbox")]
        self.body = bodies.body("smpl", entry(stored, path, "second_person/gender"))
        self.pose, self.translation, (self.betas, *_) = (
            entry(stored, path, f"second_person/{key}", -1, width)
            for key, width in {"opt_pose": 72, "opt_trans": 3, "beta": 10}.items()
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def frames(self) -> Generator[Frame, None, None]:
        given = 0
        for number, frame in enumerate(Source(self.video).frames()):
            while self.numbers[given] <= number:
                yield Frame(given / self.fps, frame.rgb)
                if (given := given + 1) == len(self):
                    return
        raise Unicon3rError(f"{self.video} ends before its labels do")

    def image(self, frame: int) -> Rgb:
        return next(islice(self.frames(), frame, None)).rgb

    def camera(self, frame: int) -> tuple[Intrinsics, Transform]:
        return self.K, self.T_world_cam[frame]

    def people(self, frame: int) -> list[Truth]:
        truth = Truth(0, self.body, smpl_pose(self.pose[frame]), self.translation[frame], self.betas)
        return [truth] if self.seen[frame] else []
