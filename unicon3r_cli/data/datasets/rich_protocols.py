"""Which of RICH's views each protocol scores."""

from pathlib import Path
from typing import NamedTuple

from unicon3r_cli.data.datasets import rich
from unicon3r_cli.data.datasets.bodies import Bodies

FIXED_CAMERAS = {
    "Gym_010_cooking1": "1345", "Gym_010_dips1": "0456", "Gym_010_dips2": "1245", "Gym_010_lunge1": "1456",
    "Gym_010_lunge2": "0245", "Gym_010_mountainclimber2": "3456", "Gym_010_pushup1": "3456", "Gym_010_pushup2": "2345",
    "Gym_011_burpee2": "2345", "Gym_011_cooking1": "456", "Gym_011_cooking2": "245", "Gym_011_dips1": "1345",
    "Gym_011_dips2": "1345", "Gym_011_dips3": "0345", "Gym_011_dips4": "0245", "Gym_011_pushup1": "2345",
    "Gym_011_pushup2": "2345", "Gym_012_cooking2": "345", "Gym_012_lunge1": "0345", "Gym_012_lunge2": "0456",
    "Gym_012_pushup2": "3456", "Gym_013_burpee4": "0456", "Gym_013_dips1": "0345", "Gym_013_dips2": "1245",
    "Gym_013_dips3": "1245", "Gym_013_lunge1": "1456", "Gym_013_lunge2": "0456", "Gym_013_pushup1": "0345",
    "Gym_013_pushup2": "1245", "LectureHall_009_sidebalancerun1": "0145", "LectureHall_010_plankjack1": "0246",
    "LectureHall_010_sidebalancerun1": "0124", "LectureHall_019_wipingchairs1": "0123",
    "LectureHall_021_plankjack1": "0356", "LectureHall_021_sidebalancerun1": "0456",
    "ParkingLot2_009_burpeejump1": "0123", "ParkingLot2_009_burpeejump2": "0234", "ParkingLot2_009_impro1": "0234",
    "ParkingLot2_009_impro2": "0345", "ParkingLot2_009_impro5": "0245", "ParkingLot2_009_overfence1": "0345",
    "ParkingLot2_009_overfence2": "0145", "ParkingLot2_009_spray1": "0123", "ParkingLot2_017_burpeejump1": "015",
    "ParkingLot2_017_burpeejump2": "023", "ParkingLot2_017_eating1": "024", "ParkingLot2_017_overfence1": "034",
    "ParkingLot2_017_overfence2": "014", "ParkingLot2_017_pushup1": "0145", "ParkingLot2_017_pushup2": "045",
}  # fmt: skip
"""A digit for each camera in the `view_id` column of RICH's list of test sequences. As in GVHMR and Human3R, the
sequence with two people and `Gym_010_mountainclimber1` are left out."""


class Protocol(NamedTuple):
    description: str
    splits: tuple[str, ...]
    views: int
    """In a whole download."""


PROTOCOLS = {
    "static": Protocol("static cameras", ("test",), sum(map(len, FIXED_CAMERAS.values()))),
    "moving": Protocol("the moving camera", ("test",), 9),
    "moving-all": Protocol("the moving camera", ("train", "val", "test"), 40),
}


def selected(root: Path, bodies: Bodies, name: str) -> tuple[list[rich.Rich], str]:
    """The protocol's views that are there, and words for them that say what is missing."""

    def wanted(sequence: str, camera: int) -> bool:
        return camera in map(int, FIXED_CAMERAS.get(sequence, "")) if name == "static" else camera == rich.MOVING_CAMERA

    protocol = PROTOCOLS[name]
    views = [view for split in protocol.splits for view in rich.views(root, split, bodies, wanted)]
    words = f"{protocol.description}, split {' + '.join(protocol.splits)}, {len(views)} of its {protocol.views} views"
    omitted = rich.note_missing_contact(views)
    return views, f"{words}; {omitted}" if omitted else words
