"""Compare a result's steps with those of reference joints: `against_joints.py RESULT.npz REFERENCE.npz`.

The reference has `t` (frames), `joint_names` as in our TRC files, and `joints` (1, frames, joints, 3) with Y up. Its
steps are found by the report's own method, so the differences are the reconstruction's. Where it has no heels and
toes, its ankles stand in for them.
"""

import sys

import numpy as np

import unicon3r_cli
from unicon3r_cli.body.skeleton import SIDES
from unicon3r_cli.core.geometry import unit
from unicon3r_cli.export.biomechanics.figures import gait_figures, trials
from unicon3r_cli.export.biomechanics.gait import Legs, Step, steps_of
from unicon3r_cli.export.biomechanics.trial import Trial

MATCH_SECONDS = 0.3
COMPARED = {"length": "cm", "width": "cm", "strike": "ms", "toe_off": "ms"}
FACTORS = {"cm": 100, "ms": 1000}


def reference_legs(path: str) -> Legs:
    stored = np.load(path)
    time = stored["t"]
    paths = dict(zip(stored["joint_names"], stored["joints"][0].swapaxes(0, 1)))

    def both(name: str) -> np.ndarray:
        sides = [paths.get(side + name, paths[side + "Ankle"]) for side in "LR"]
        filled = [np.interp(time, time[np.isfinite(x)], x[np.isfinite(x)]) for side in sides for x in side.T]
        return np.transpose(filled).reshape(-1, 2, 3)

    is_whole = np.isfinite([paths["LAnkle"], paths["RAnkle"]]).all((0, 2))
    return Legs(time, both("Hip"), both("Heel"), both("BigToe"), is_whole)


def compare(found: list[Step], true: list[Step]) -> None:
    errors = []
    for step in true:
        near = [x for x in found if x.side == step.side and abs(x.strike - step.strike) < MATCH_SECONDS]
        said = "not found"
        if near:
            errors.append([FACTORS[unit] * (getattr(near[0], x) - getattr(step, x)) for x, unit in COMPARED.items()])
            said = ", ".join(f"{x} {error:+.1f} {unit}" for (x, unit), error in zip(COMPARED.items(), errors[-1]))
        print(f"  {SIDES[step.side]} at {step.strike:.2f} s, {step.length:.3f} m: {said}")
    print(f"{len(errors)} of {len(true)} steps were found, and {len(found) - len(errors)} others")
    for (name, units), column in zip(COMPARED.items(), np.abs(errors).T):
        print(f"  {name}: mean absolute error {column.mean():.1f} {units}, largest {column.max():.1f}")
    ours = gait_figures(found)
    for key, figure in gait_figures(true).items():
        if key[1] == "both" and key in ours:
            print(f"  {key[0]}: {ours[key].value:.3f} for {figure.value:.3f} {figure.unit}")


def knee_errors(trial: Trial, path: str) -> np.ndarray:
    """Degrees. The reference has no rotations, so its flexion is the angle between thigh and shank."""
    stored = np.load(path)
    paths = dict(zip(stored["joint_names"], stored["joints"][0].swapaxes(0, 1)))
    errors = []
    for side in "LR":
        thigh = unit(paths[side + "Knee"] - paths[side + "Hip"])
        shank = unit(paths[side + "Ankle"] - paths[side + "Knee"])
        true = np.degrees(np.arccos((thigh * shank).sum(1).clip(-1, 1)))
        errors.append(trial.angles[f"knee_angle_{side.lower()}"] - np.interp(trial.time, stored["t"], true))
    return np.array(errors)


def main(stored: str, reference: str) -> None:
    trial = max((trial for _, trial in trials(unicon3r_cli.load(stored))), key=lambda trial: len(trial.time))
    compare(trial.steps, steps_of(reference_legs(reference)))
    errors = knee_errors(trial, reference)
    print(f"Knee flexion: mean error {np.nanmean(errors):+.1f} degrees, SD {np.nanstd(errors):.1f}")
    print(f"{len(trial.jumps)} jumps")


if __name__ == "__main__":
    main(*sys.argv[1:])
