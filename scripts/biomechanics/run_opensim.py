"""Scale an OpenSim model to a TRC file and run inverse kinematics: `run_opensim.py WALK.trc SETUP OUT`.

Run it with a Python that has OpenSim. SETUP is Pose2Sim's `OpenSim_Setup` folder, whose model, markers and settings are
used as they are. A `WALK.mot` beside the TRC file guides the arms. It is checked too, as is a `WALK.c3d`. The exit
status is 1 if the markers' RMS error is over 2 cm.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import opensim

MOST_RMS_CM = 2
OUR_NAMES = {
    "L5_S1_Flex_Ext": "lumbar_extension",
    "L5_S1_Lat_Bending": "lumbar_bending",
    "L5_S1_axial_rotation": "lumbar_rotation",
    "neck_flexion": "neck_extension",
}
"""Of the coordinates that Pose2Sim's model does not name as Rajagopal's does."""
GUIDED = [f"arm_{turn}_{side}" for turn in ("flex", "add", "rot") for side in "rl"]
GUIDE_WEIGHT = 0.0001
"""A radian then counts as much as 1 cm at a marker."""
COMPARED = ("hip_flexion", "hip_adduction", "knee_angle", "ankle_angle", "elbow_flex")

Columns = dict[str, np.ndarray]


def columns(table: opensim.TimeSeriesTable) -> Columns:
    return dict(zip(table.getColumnLabels(), table.getMatrix().to_numpy().T))


def points(table: opensim.TimeSeriesTableVec3) -> Columns:
    flat = table.flatten()  # its matrix is a view, which must not outlive it
    places = flat.getMatrix().to_numpy().reshape(table.getNumRows(), -1, 3)
    return dict(zip(table.getColumnLabels(), places.swapaxes(0, 1)))


def scaled(trc: Path, setup: Path, times: tuple[float, ...]) -> opensim.Model:
    """By the distances between markers. No marker is moved to fit, which would hide a misplaced one."""
    model = opensim.Model(str(setup / "Model_Pose2Sim_simple.osim"))
    model.set_MarkerSet(opensim.MarkerSet(str(setup / "Markers_Halpe26.xml")))
    model.initSystem()
    tool = opensim.ScaleTool(str(setup / "Scaling_Setup_Pose2Sim_Halpe26.xml"))
    scaler = tool.getModelScaler()
    span = opensim.ArrayDouble()
    span.append(times[0])
    span.append(times[-1])
    scaler.setTimeRange(span)
    scaler.setMarkerFileName(str(trc))
    if not scaler.processModel(model, "", tool.getSubjectMass()):
        sys.exit(f"OpenSim could not scale its model to {trc}")
    return model


def guide(tool: opensim.InverseKinematicsTool, mot: Path) -> None:
    """Markers do not show a straight arm's twist. Left free, it may turn over, and then the elbow cannot bend again."""
    tool.setCoordinateFileName(str(mot))
    for name in GUIDED:
        task = opensim.IKCoordinateTask()
        task.setName(name)
        task.setValueType(opensim.IKCoordinateTask.FromFile)
        task.setWeight(GUIDE_WEIGHT)
        tool.getIKTaskSet().cloneAndAppend(task)


def inverse_kinematics(model: opensim.Model, trc: Path, setup: Path, times: tuple[float, ...], out: Path) -> Columns:
    tool = opensim.InverseKinematicsTool(str(setup / "IK_Setup_Pose2Sim_Halpe26.xml"), False)
    tool.setModel(model)
    tool.setMarkerDataFileName(str(trc))
    tool.setStartTime(times[0])
    tool.setEndTime(times[-1])
    tool.setResultsDir(str(out.parent))
    tool.setOutputMotionFileName(str(out))
    tool.set_report_errors(False)
    if (mot := trc.with_suffix(".mot")).exists():
        guide(tool, mot)
    tool.run()
    return columns(opensim.TimeSeriesTable(str(out)))


def marker_errors_cm(model: opensim.Model, motion: Columns, markers: Columns) -> np.ndarray:
    """By frame and marker, with the model put in each of the motion's poses."""
    state = model.initSystem()
    errors = np.empty((len(motion["pelvis_tx"]), len(markers)))
    for frame in range(len(errors)):
        for coordinate in model.getCoordinateSet():
            name = coordinate.getName()
            if (values := motion.get(name, motion.get(OUR_NAMES.get(name, name)))) is not None:
                is_length = name in ("pelvis_tx", "pelvis_ty", "pelvis_tz")
                coordinate.setValue(state, values[frame] if is_length else np.radians(values[frame]), False)
        model.realizePosition(state)
        for index, (name, path) in enumerate(markers.items()):
            place = model.getMarkerSet().get(name).getLocationInGround(state).to_numpy()
            errors[frame, index] = 100 * np.linalg.norm(place - path[frame])
    return errors


def rms(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    return np.sqrt(np.mean(np.square(values), axis))


def list_markers(markers: Columns, errors: np.ndarray) -> None:
    print("  " + ", ".join(f"{name} {error:.1f}" for name, error in zip(markers, rms(errors, 0))))


def check_mot(path: Path, model: opensim.Model, solved: Columns, markers: Columns) -> None:
    ours = columns(opensim.TimeSeriesTable(str(path)))
    errors = marker_errors_cm(model, ours, markers)
    print(f"{path.name} played on the model: marker RMS {rms(errors):.1f} cm")
    list_markers(markers, errors)
    for name in COMPARED:
        differences = np.array([ours[f"{name}_{side}"] - solved[f"{name}_{side}"] for side in "rl"])
        print(f"  {name} minus OpenSim's: {differences.mean():+.1f} degrees, SD {differences.std():.1f}")


def check_c3d(path: Path, markers: Columns) -> None:
    adapter = opensim.C3DFileAdapter()
    read = points(adapter.getMarkersTable(adapter.read(str(path))))
    apart = max(abs(read[name] - 1000 * markers[name]).max() for name in markers)
    print(f"{path.name}: {len(read)} markers, at most {apart:.3f} mm from the TRC file's")


def main(trc: Path, setup: Path, out: Path) -> None:
    opensim.Logger.removeFileSink()
    opensim.Logger.setLevelString("error")
    opensim.ModelVisualizer.addDirToGeometrySearchPaths(str(setup / "Geometry"))
    out.mkdir(parents=True, exist_ok=True)
    table = opensim.TimeSeriesTableVec3(str(trc))
    times = table.getIndependentColumn()
    markers = points(table)
    model = scaled(trc, setup, times)
    model.printToXML(str(out / f"{trc.stem}.osim"))
    solved = inverse_kinematics(model, trc, setup, times, out / f"{trc.stem}_ik.mot")
    errors = marker_errors_cm(model, solved, markers)
    print(f"OpenSim {opensim.GetVersion()} solved {len(errors)} of the {len(times)} frames of {trc.name}")
    print(f"Marker RMS {rms(errors):.2f} cm; in the worst frame {rms(errors, 1).max():.2f} cm")
    list_markers(markers, errors)
    if (mot := trc.with_suffix(".mot")).exists():
        check_mot(mot, model, solved, markers)
    if (c3d := trc.with_suffix(".c3d")).exists():
        check_c3d(c3d, markers)
    sys.exit(int(len(errors) < len(times) or rms(errors) > MOST_RMS_CM))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("trc", "setup", "out"):
        parser.add_argument(argument, type=lambda name: Path(name).resolve())
    main(**vars(parser.parse_args()))
