"""One frame as a line of JSON, for a program that follows a run."""

import json

from unicon3r_cli.core.geometry import Array
from unicon3r_cli.result import Result

DECIMALS = 5


def json_line(result: Result, number: int) -> str:
    """Of a one-frame result."""

    def rounded(values: Array) -> list[float]:
        return values.astype(float).round(DECIMALS).tolist()

    people = [
        {"person": person}
        | {name: rounded(getattr(result, name)[row]) for name in ("pose", "translation", "shape", "joints")}
        | {"contact": dict(zip(result.part_names.tolist(), rounded(result.part_contact[row])))}
        for row, person in enumerate(result.person.tolist())
    ]
    camera = {"intrinsics": rounded(result.intrinsics[0]), "T_world_cam": rounded(result.T_world_cam[0])}
    frame = {
        "source": result.meta["source"],
        "frame": number,
        "shot": int(result.shot[0]),
        "time": float(result.time[0]),
    } | camera
    world = {"world_from_odom": result.meta["world_from_odom"], "people": people}
    return json.dumps(frame | world, separators=(",", ":"))
