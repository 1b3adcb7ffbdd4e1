"""3DPW (von Marcard et al., 2018)."""

from pathlib import Path

from unicon3r_cli.core.geometry import invert
from unicon3r_cli.core.pickles import read_pickle
from unicon3r_cli.core.shapes import Intrinsics, Rgb, Transform
from unicon3r_cli.data.datasets.bodies import Bodies
from unicon3r_cli.data.datasets.recording import Recording, Truth, entry, listed, needed, smpl_pose
from unicon3r_cli.media.photos import read_image


def recordings(root: Path, bodies: Bodies) -> list["ThreeDpw"]:
    return [
        ThreeDpw(path, root / "imageFiles" / path.stem, bodies) for path in listed(root, "sequenceFiles/test/*.pkl")
    ]


class ThreeDpw(Recording):
    def __init__(self, path: Path, images: Path, bodies: Bodies) -> None:
        stored = read_pickle(path)
        self.name = path.stem
        self.images = needed(images)
        self.K = entry(stored, path, "cam_intrinsics", 3, 3)
        self.T_world_cam = invert(entry(stored, path, "cam_poses", -1, 4, 4))
        self.tracks = [
            (
                bodies.body("smpl", "male" if gender == "m" else "female"),
                entry(stored, path, f"poses/{person}", len(self), 72),
                entry(stored, path, f"trans/{person}", len(self), 3),
                entry(stored, path, f"betas/{person}", -1)[:10],
                entry(stored, path, f"campose_valid/{person}", len(self)),
            )
            for person, gender in enumerate(entry(stored, path, "genders"))
        ]

    def __len__(self) -> int:
        return len(self.T_world_cam)

    def image(self, frame: int) -> Rgb:
        return read_image(self.images / f"image_{frame:05d}.jpg")

    def camera(self, frame: int) -> tuple[Intrinsics, Transform]:
        return self.K, self.T_world_cam[frame]

    def people(self, frame: int) -> list[Truth]:
        return [
            Truth(person, body, smpl_pose(poses[frame]), translations[frame], betas)
            for person, (body, poses, translations, betas, valid) in enumerate(self.tracks)
            if valid[frame]
        ]
