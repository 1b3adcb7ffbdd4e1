"""Angles, markers, steps, jumps and the report, on motion whose figures are known."""

import csv
import math
import re
from dataclasses import replace
from html.parser import HTMLParser

import c3d
import numpy as np
import pytest
from madeup import made_up
from scipy.spatial.transform import Rotation

import unicon3r_cli
from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import JOINT, OTHER_JOINT
from unicon3r_cli.core.geometry import rigid, to_matrix
from unicon3r_cli.data.motions.gait import HALF_STANCE, SWING, walk
from unicon3r_cli.export.biomechanics.charts import Chart, Line
from unicon3r_cli.export.biomechanics.figures import gait_figures, walks
from unicon3r_cli.export.biomechanics.markers import MARKER, pair
from unicon3r_cli.export.biomechanics.trial import Trial
from unicon3r_cli.export.placement import moved
from unicon3r_cli.result import ROW_FIELDS

pytestmark = pytest.mark.filterwarnings("ignore:No analog data")
BODY = default_body()
RATE = 30
FEET = [BODY.part_names.tolist().index(name) for name in ("left_foot", "right_foot")]


def acted(pose, translation=None, feet=1.0):
    """The average body, seen throughout."""
    count = len(pose)
    translation = np.zeros((count, 3)) if translation is None else translation
    part_contact = np.zeros((count, len(BODY.part_names)))
    part_contact[:, FEET] = feet
    shape = np.zeros((count, 10))
    return replace(
        made_up(count),
        time=np.arange(count) / RATE,
        pose=pose,
        translation=translation,
        shape=shape,
        joints=BODY.joints(pose, translation, shape),
        joint_confidence=np.ones((count, 55)),
        part_contact=part_contact,
    )


def walking(left=0.6, right=0.6, cadence=110, rise=0.0):
    """Along +Z for 5 s. The right foot lands at 3 - 1.5 steps, and so on."""
    z = np.cumsum(np.tile([left, right], 12))
    footholds = np.c_[0 * z, rise * np.arange(len(z)), z]
    steps = 1.5 + np.arange(5 * RATE) / RATE * cadence / 60
    motion = walk(BODY, np.zeros(10), footholds, steps, np.random.default_rng(0), 0 * z)
    return acted(motion.pose, motion.translation)


@pytest.fixture(scope="module")
def limp():
    return walking(left=0.65, right=0.55)


def jumping(flight=0.5, gravity=9.81, leaves=(1, 1), lands=(1, 1)):
    """Off at 0.51 s, and forwards at 1 m/s."""
    aloft = np.arange(2 * RATE) / RATE - 0.51
    flown = aloft.clip(0, flight)
    translation = np.c_[0 * flown, gravity * flown * (flight - flown) / 2, flown]
    chance = (0.5 + 10 * np.maximum(-aloft, aloft - flight)).clip(0, 1)
    feet = chance[:, None] * np.where(aloft[:, None] < flight / 2, leaves, lands)
    return acted(np.zeros((len(aloft), 55, 3)), translation, feet)


def angles_of(**turns):
    """Each joint's turns about the T-pose's fixed axes, in order, as ("x", degrees)."""
    pose = np.zeros((1, 55, 3))
    for joint, (axes, *degrees) in turns.items():
        pose[0, JOINT[joint]] = Rotation.from_euler(axes, [degrees], degrees=True).as_rotvec()
    return {name: float(curve[0]) for name, curve in Trial(acted(pose)).angles.items()}


@pytest.mark.parametrize(
    ("joint", "turn", "name", "change"),
    [  # The T-pose faces +Z, with its right at -X.
        ("right_hip", ("x", -30), "hip_flexion_r", 30),
        ("right_hip", ("z", 10), "hip_adduction_r", 10),
        ("right_hip", ("y", 15), "hip_rotation_r", 15),
        ("right_knee", ("x", 60), "knee_angle_r", 60),
        ("right_ankle", ("x", -10), "ankle_angle_r", 10),
        ("right_ankle", ("z", 10), "ankle_inversion_r", 10),
        ("right_elbow", ("y", 70), "elbow_flex_r", 70),
        ("right_elbow", ("x", 20), "pro_sup_r", 20),
        ("right_wrist", ("x", 20), "pro_sup_r", 20),
        ("right_wrist", ("z", 25), "wrist_flex_r", 25),
        ("right_wrist", ("y", -15), "wrist_dev_r", 15),
        ("right_shoulder", ("z", 60), "shoulder_elevation_r", 60),
        ("right_shoulder", ("y", 80), "shoulder_plane_r", 80),
        ("spine2", ("x", 20), "lumbar_extension", -20),
        ("neck", ("y", 20), "neck_rotation", 20),
        ("pelvis", ("xy", 10, 50), "pelvis_anterior_tilt", 10),
        ("pelvis", ("zy", 10, 50), "pelvis_obliquity", 10),
    ],
)
def test_a_turn_of_one_joint_shows_in_its_angle_with_the_usual_sign(joint, turn, name, change):
    assert angles_of(**{joint: turn})[name] - angles_of()[name] == pytest.approx(change, abs=0.5)


def test_angles_are_zero_in_the_anatomical_position_and_not_in_the_t_pose():
    rest = angles_of()
    assert rest["shoulder_elevation_r"] == pytest.approx(-90, abs=0.1)
    assert rest["shoulder_plane_r"] == pytest.approx(0, abs=0.1)
    assert rest["pro_sup_l"] == pytest.approx(90, abs=0.1)
    thigh, shank = np.diff(BODY.joint_template[[JOINT[f"left_{x}"] for x in ("hip", "knee", "ankle")]], axis=0)
    bend = math.degrees(math.acos(thigh @ shank / np.linalg.norm(thigh) / np.linalg.norm(shank)))
    assert rest["knee_angle_l"] == pytest.approx(bend, abs=0.1)
    facing_x = angles_of(pelvis=("y", 90), right_shoulder=("zx", 90, -40))
    assert [facing_x[f"pelvis_{name}"] for name in ("tilt", "list", "rotation")] == pytest.approx([0] * 3, abs=0.1)
    assert [facing_x[f"arm_{name}_r"] for name in ("flex", "add", "rot")] == pytest.approx([40, 0, 0], abs=0.1)


def test_a_mirrored_pose_swaps_the_sides_angles():
    pose = np.random.default_rng(0).normal(0, 0.3, (1, 55, 3))
    angles, mirrored = (Trial(acted(x)).angles for x in (pose, pose[:, OTHER_JOINT] * [1, -1, -1]))
    for name in (name for name in angles if name.endswith("_r")):
        assert mirrored[name[:-1] + "l"] == pytest.approx(angles[name], abs=0.1), name


def test_hip_is_between_the_hips_and_head_is_the_crown():
    result = acted(np.zeros((1, 55, 3)))
    (markers,) = Trial(result).markers
    assert markers[MARKER["Hip"]] == pytest.approx(markers[pair("Hip")].mean(0), abs=1e-5)
    assert markers[MARKER["Head"]] == pytest.approx(max(result.mesh(0), key=lambda vertex: vertex[1]), abs=0.005)


@pytest.mark.parametrize("heading", [0, 2.0])
def test_a_limp_s_figures_are_those_that_it_was_made_with(limp, heading):
    steps = Trial(moved(limp, rigid(to_matrix(np.array([0, heading, 0])), np.ones(3)))).steps
    figures = {key: figure.value for key, figure in gait_figures(steps).items()}
    assert len(steps) == 8
    assert figures["step_length", "left"] == pytest.approx(0.65, abs=0.01)
    assert figures["step_length", "right"] == pytest.approx(0.55, abs=0.01)
    assert figures["step_length_symmetry", "both"] == pytest.approx(100 * 0.1 / 0.6, abs=2)
    assert figures["step_width", "both"] == pytest.approx(2 * HALF_STANCE, abs=0.02)
    assert figures["cadence", "both"] == pytest.approx(110, abs=1)
    assert figures["speed", "both"] == pytest.approx(0.6 * 110 / 60, abs=0.03)
    # This foot eases off and on, so it keeps up with the hips for a little of its swing.
    assert 0 < figures["stance_share", "both"] - 100 * (1 - SWING / 2) < 10
    assert figures["double_support_share", "both"] == pytest.approx(2 * figures["stance_share", "both"] - 100, abs=1)


def test_a_treadmill_gives_the_same_steps(limp):
    belt = np.outer(limp.time, [0, 0, 0.6 * 110 / 60])
    (activity, steps), *others = walks(Trial(replace(limp, translation=limp.translation - belt)).steps).items()
    assert (activity, others) == ("treadmill", [])
    assert [step.length for step in steps] == pytest.approx([step.length for step in Trial(limp).steps], abs=0.01)


def test_stairs_are_kept_apart_from_level_walking():
    assert list(walks(Trial(walking(0.33, 0.33, rise=0.16)).steps)) == ["stairs_up"]


def test_what_is_not_seen_to_be_forward_walking_has_no_steps(limp):
    seated = limp.part_contact + (BODY.part_names == "seat")
    assert not Trial(walking(cadence=170)).steps
    assert not Trial(replace(limp, pose=limp.pose[::-1], translation=limp.translation[::-1])).steps
    assert not Trial(replace(limp, joint_confidence=0 * limp.joint_confidence)).steps
    assert not Trial(replace(limp, part_contact=seated)).steps
    assert not Trial(jumping()).steps


def test_no_event_is_taken_from_a_filled_gap(limp):
    whole = Trial(limp).steps
    steps = Trial(limp.kept(ROW_FIELDS, abs(limp.time - whole[3].strike) > 0.07)).steps
    assert [step.strike for step in steps] == pytest.approx([x.strike for x in whole if x is not whole[3]], abs=0.02)
    assert math.isnan(steps[3].duration)
    assert math.isnan(steps[1].stance_share)


def test_a_jump_s_figures_are_those_of_its_parabola():
    (jump,) = Trial(jumping()).jumps
    assert (jump.take_off, jump.flight_time) == pytest.approx((0.51, 0.5), abs=0.005)
    assert (jump.height, jump.height_from_time) == pytest.approx([9.81 * 0.5**2 / 8] * 2, abs=0.02)
    assert jump.distance == pytest.approx(0.5, abs=0.02)


def test_a_hop_is_a_jump_but_a_stride_a_float_and_a_filled_gap_are_not():
    assert len(Trial(jumping(leaves=(1, 0), lands=(1, 0))).jumps) == 1
    assert not Trial(jumping(leaves=(1, 0), lands=(0, 1))).jumps
    assert not Trial(jumping(flight=1.0, gravity=1.0)).jumps
    assert not Trial(jumping().kept(ROW_FIELDS, np.r_[:20, 24:60])).jumps


@pytest.mark.parametrize("up", ["y", "z"])
def test_c3d_has_the_trc_s_markers_with_its_gap_marked_and_the_gait_events(limp, tmp_path, up):
    result = limp.kept(ROW_FIELDS, np.r_[5:40, 42:150])
    trc = np.loadtxt(*unicon3r_cli.save(result, tmp_path / "a.trc", up=up), skiprows=5)
    with unicon3r_cli.save(result, tmp_path / "a.c3d", up=up)[0].open("rb") as file:
        reader = c3d.Reader(file)
        numbers, points, _ = map(np.array, zip(*reader.read_frames()))
    assert [label.strip() for label in reader.point_labels] == list(MARKER)
    assert (reader.point_rate, numbers.tolist()) == (RATE, trc[:, 0].tolist())
    assert points[..., :3].reshape(len(trc), -1) == pytest.approx(1000 * trc[:, 2:], abs=0.02)
    assert points[0, MARKER["Head"], "xyz".index(up)] > 1500
    assert (numbers[points[:, 0, 3] == 0] - 1).tolist() == [40, 41]
    step = Trial(result).steps[0]
    assert reader.get("EVENT:TIMES").float_array[:2] @ [60, 1] == pytest.approx([step.toe_off, step.strike])
    assert [label.strip() for label in reader.get("EVENT:LABELS").string_array[:2]] == ["Foot Off", "Foot Strike"]


def test_mot_and_the_angles_csv_are_one_table_and_a_plain_csv_is_still_contact(limp, tmp_path):
    result = limp.kept(ROW_FIELDS, np.r_[5:40, 42:150])
    header, body = unicon3r_cli.save(result, tmp_path / "a.mot")[0].read_text().split("endheader\n")
    assert unicon3r_cli.save(result, tmp_path / "a.csv", format="angles")[0].read_text() == body.replace("\t", ",")
    table = np.genfromtxt(body.splitlines(), names=True)
    assert f"nRows={len(table)}\nnColumns={len(table.dtype)}\ninDegrees=yes" in header
    assert table["time"][table["seen"] == 0] == pytest.approx(limp.time[40:42], abs=1e-4)
    assert 40 < table["knee_angle_r"].max() < 80
    assert unicon3r_cli.save(result, tmp_path / "b.csv")[0].read_text().startswith("person,part,start")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_command_writes_a_page_that_stands_alone_and_its_figures(call_command, limp, tmp_path):
    name = "<script>alert(1)</script>\udcff.mp4"
    unicon3r_cli.save(replace(limp, meta=limp.meta | {"source": name}), tmp_path / "a.npz")
    for _ in range(2):  # it replaces its own files
        assert call_command("report", "a.npz", cwd=tmp_path).stdout.split() == ["a_report.html", "a_report.csv"]
    with (tmp_path / "a_report.csv").open() as file:
        walk = {(row["measure"], row["side"]): row for row in csv.DictReader(file) if row["activity"] == "walk"}
    assert float(walk["step_length", "left"]["value"]) == pytest.approx(0.65, abs=0.01)
    page = Page(tmp_path / "a_report.html")
    assert f"{float(walk['speed', 'both']['value']):.2f} m/s" in page.text
    assert "<script>alert(1)</script>" in page.text
    assert not any(tag == "script" or {"src", "href"} & attributes.keys() for tag, attributes in page.tags)
    assert sum(attributes.get("aria-label") == "Knee flexion" for _, attributes in page.tags) == 2


def test_the_command_spares_other_files_and_refuses_other_formats(call_command, tmp_path):
    unicon3r_cli.save(made_up(), tmp_path / "a.npz")
    (tmp_path / "a_report.csv").write_text("mine")
    for arguments, status, words in [
        ([], 1, "a_report.csv exists"),
        (["-o", "a.pdf"], 2, ".html or .csv"),
        (["-o", "b.html", "--person", 4], 2, "no person 4"),
    ]:
        done = call_command("report", "a.npz", *arguments, cwd=tmp_path)
        assert (done.returncode, words in done.stderr) == (status, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npz", "a_report.csv"]
    assert (tmp_path / "a_report.csv").read_text() == "mine"


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("frames", "people", "sections"), [(1, 1, 1), (4, 0, 0), (60, [[0, 1, 40, 41, 44], [59]], 3)])
def test_a_photo_nobody_and_scraps_of_motion_get_a_page(tmp_path, frames, people, sections):
    page = Page(*unicon3r_cli.save(made_up(frames, people), tmp_path / "a.html"))
    assert sum(tag == "section" for tag, _ in page.tags) == sections
    assert ("Nobody was found" in page.text) == (not sections)
    assert not any(re.search("nan|inf", attributes.get("d", "")) for _, attributes in page.tags)


def test_a_long_curve_is_drawn_with_few_points_and_keeps_its_peak_and_its_gap():
    values = np.zeros(100_000)
    values[12_345] = 50
    values[60_000:70_000] = np.nan
    chart = Chart("", "", np.arange(len(values)), {"left": Line(values)})
    path = chart.path(chart.lines["left"])
    assert path.count("M") == 2
    assert path.count(",") <= 600
    assert f",{chart.height - chart.upward.place(50):.1f} " in path
