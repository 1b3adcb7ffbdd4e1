"""Check the report on motion that is known: `against_capture.py MOCAP [--filmed CLIP...]`.

MOCAP is an indexed folder of captured motion, whose plain walks, runs and jumps are put on our body and given to the
report as they are. Truth owes nothing to the report's method: a foot is down while some of it rests on the floor,
and its footprint is where its heel is while it lies flattest. With `--filmed`, those clips are rendered from the side
and reconstructed first, which needs the "train" extra.
"""

import argparse
import csv
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.ndimage import find_objects, label

import unicon3r_cli
from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.geometry import look_at, pinhole, unit
from unicon3r_cli.data.motions import capture
from unicon3r_cli.data.motions.clips import read_clip
from unicon3r_cli.data.motions.take import Take
from unicon3r_cli.export.biomechanics.figures import trials
from unicon3r_cli.export.biomechanics.gait import LEVEL, UP
from unicon3r_cli.export.biomechanics.trial import Trial
from unicon3r_cli.result import FRAME_FIELDS, ROW_FIELDS, Result

KINDS = {"walk": "walk", "run": "run", "run/jog": "run", "jump": "jump", "forward jump": "jump", "high jump": "jump"}
STORED = Path(__file__).parents[2] / "tests" / "data" / "result_v1.npz"
SECONDS = 4.0
RATE = 30
ON_FLOOR = 0.015
"""Metres."""
AT_REST = 0.5
"""Metres a second. A swinging foot skims the floor, so height alone would have it land early."""
SHORTEST_SPELL = 0.15
MATCH_SECONDS = 0.25
PICTURE = (800, 450)
FOCAL = 700

Errors = dict[str, list[float]]


def on_our_body(path: Path, seed: int) -> Take | None:
    with patch.object(capture, "FPS", RATE):  # training's 15 frames a second are too few to time a step
        take = capture.captured(path.stem, read_clip(path), SECONDS, np.random.default_rng(seed))
    return take and replace(take, fps=RATE)


def as_result(take: Take) -> Result:
    motion = take.motion
    first = np.zeros(len(take.time), int)
    contact = 255 * take.contact.astype(np.uint8)
    return replace(
        unicon3r_cli.load(STORED).kept(FRAME_FIELDS + ROW_FIELDS, first),
        time=take.time,
        frame=np.arange(len(first)),
        pose=motion.pose,
        translation=motion.translation,
        shape=np.tile(motion.shape, (len(first), 1)),
        joints=motion.joints,
        joint_confidence=np.ones((len(first), 55)),
        contact=contact,
        part_contact=default_body().part_contact(contact),
    )


def filmed(take: Take) -> Result:
    from unicon3r_cli.data.cameras import Shot
    from unicon3r_cli.data.sets.textures import Textures
    from unicon3r_cli.data.videos import staged
    from unicon3r_cli.evaluation.synthetic import cached

    joints = take.motion.joints
    middle = (joints.min((0, 1)) + joints.max((0, 1))) / 2
    travel = np.linalg.norm(joints[-1, 0] - joints[0, 0])
    eye = middle + max(travel + 1, 4.5) * unit((joints[:, 1] - joints[:, 2]).mean(0) * LEVEL) + 0.2 * UP
    shot = Shot(pinhole(FOCAL, *PICTURE), np.tile(look_at(eye, middle), (len(joints), 1, 1)))
    video = staged(take, shot, False, Textures(), np.random.default_rng(0))
    return unicon3r_cli.reconstruct(cached(video), height=default_body().stature(take.motion.shape))


def spells_below(time: np.ndarray, heights: np.ndarray) -> list[tuple[float, float]]:
    """Those under zero, to the millisecond. An end that is not in the clip is infinite."""
    fine = np.arange(time[0], time[-1], 0.001)
    runs = [run for (run,) in find_objects(label(np.interp(fine, time, heights) < 0)[0])]
    edges = np.r_[-np.inf, fine[1:], np.inf]
    return [(edges[run.start], edges[run.stop]) for run in runs if edges[run.stop] - edges[run.start] > SHORTEST_SPELL]


def score_steps(take: Take, true: Trial, found: Trial, errors: Errors) -> None:
    stances = []
    for side, name in enumerate(SIDES):
        foot = take.motion.vertices[:, default_body().part(f"{name}_foot")]
        sole = foot[..., 1]
        speeds = np.linalg.norm(np.gradient(foot, take.time, axis=0), axis=-1)
        for start, end in spells_below(take.time, np.maximum(sole / ON_FLOOR, speeds / AT_REST).min(1) - 1):
            frames = np.flatnonzero((take.time >= start) & (take.time <= end))
            stances.append((start, end, side, true.legs.heels[frames[sole[frames].mean(1).argmin()], side]))
    stances.sort(key=lambda stance: stance[:2])
    for earlier, other, (strike, _, side, heel) in zip(stances, stances[1:], stances[2:]):
        if earlier[2] != side or other[2] == side or strike > take.time[-1] - MATCH_SECONDS:
            continue
        near = [step for step in found.steps if step.side == side and abs(step.strike - strike) < MATCH_SECONDS]
        errors["steps found, %"].append(100 * bool(near))
        if near:
            along = unit((heel - earlier[3]) * LEVEL)
            errors["step length, cm"].append(100 * (near[0].length - (heel - other[3]) @ along))
            width = (heel - other[3]) @ np.cross(UP, along) * (1 - 2 * side)
            errors["step width, cm"].append(100 * (near[0].width - width))
            errors["heel strike, ms"].append(1000 * (near[0].strike - strike))
            errors["toe-off, ms"].append(1000 * (near[0].toe_off - earlier[1]))


def score_jumps(take: Take, true: Trial, found: Trial, errors: Errors) -> None:
    for start, end in spells_below(take.time, ON_FLOOR - take.motion.vertices[..., 1].min(1)):
        if np.isinf(end - start):
            continue
        near = [jump for jump in found.jumps if abs(jump.take_off - start) < MATCH_SECONDS]
        errors["jumps found, %"].append(100 * bool(near))
        if near:
            errors["flight time, ms"].append(1000 * (near[0].flight_time - (end - start)))
        if near and found is not true:
            same = min(true.jumps, key=lambda jump: abs(jump.take_off - start))
            errors["jump height, cm"].append(100 * (near[0].height - same.height))


def main(mocap: Path, filmed_clips: list[str]) -> None:
    errors: Errors = defaultdict(list)
    with (mocap / "index.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["description"] in KINDS]
    for seed, row in enumerate(rows):
        if row["flags"] != "-" or (filmed_clips and row["clip"] not in filmed_clips):
            continue
        take = on_our_body(mocap / "clips" / f"{row['clip']}.npz", seed)
        if take is None or take.blocks:
            continue
        true = found = Trial(as_result(take))
        if filmed_clips:
            found = max((trial for _, trial in trials(filmed(take))), key=lambda trial: len(trial.time))
        kind = KINDS[row["description"]]
        if kind == "walk":
            score_steps(take, true, found, errors)
        else:
            errors[f"steps in each {kind}"].append(len(found.steps))
        if kind == "jump":
            score_jumps(take, true, found, errors)
        else:
            errors[f"jumps in each {kind}"].append(len(found.jumps))
    for name, values in sorted(errors.items()):
        print(f"{name}: mean {np.mean(values):+.2f}, mean absolute {np.abs(values).mean():.2f}, of {len(values)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mocap", type=Path)
    parser.add_argument("--filmed", nargs="+", default=[], metavar="CLIP", dest="filmed_clips")
    main(**vars(parser.parse_args()))
