"""`--format mujoco`, on true motion and a humanoid of our own, measured in MuJoCo from the files."""

import runpy
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest
from madeup import STORED, Command, contents, made_up, shown
from truth import true_result

import unicon3r_cli
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.geometry import unit
from unicon3r_cli.data.motions.repertoire import synthesised
from unicon3r_cli.export.placement import R_ZUP_WORLD
from unicon3r_cli.export.robot.table import KNOWN, read_table
from unicon3r_cli.result import ROW_FIELDS, SCENE_FIELDS

TESTS = Path(__file__).parents[1]
STICK = TESTS / "data" / "robot" / "stick.toml"
measure = runpy.run_path(str(TESTS.parent / "scripts" / "check_robot.py"))["measure"]


def truth(kind, seed, seconds):
    return true_result(synthesised(kind, seconds, np.random.default_rng(seed)))


class Exported:
    def __init__(self, result, folder, robot=STICK):
        self.result = result
        (self.folder,) = unicon3r_cli.save(result, folder, format="mujoco", robot=robot)
        self.motion = dict(np.load(folder / "motion.npz"))
        self.model = mujoco.MjModel.from_xml_path(str(folder / "scene.xml"))
        self.figures = measure(folder)

    def assert_sound(self):
        assert self.figures["planted foot's gap"] < 1
        assert self.figures["planted foot's speed"] < 2
        assert max(self.figures["depth in the scene"], self.figures["depth in itself"]) < 1
        assert self.figures["past a limit"] == self.figures["faulty frames"] == 0

    def path_of(self, body):
        data = mujoco.MjData(self.model)
        path = []
        for data.qpos in self.motion["qpos"]:
            mujoco.mj_kinematics(self.model, data)
            path.append(data.body(body).xpos.copy())
        return np.array(path)

    def person_path(self, joint):
        """At the robot's size and times."""
        path = self.motion["scale"] * self.result.joints[:, JOINT[joint]] @ R_ZUP_WORLD.T
        return np.stack([np.interp(self.motion["time"], self.result.time, axis) for axis in path.T], 1)

    def touching(self, *bodies):
        return self.motion["contact"][:, np.isin(self.motion["body_names"], bodies)].any(1)


@pytest.fixture(scope="module")
def stairs(tmp_path_factory):
    return Exported(truth("stairs", 1, 2.5), tmp_path_factory.mktemp("robot") / "stairs")


@pytest.fixture
def stick(tmp_path):
    """A copy to spoil."""
    return shutil.copytree(STICK.parent, tmp_path / "robot") / STICK.name


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_robot_climbs_stairs_as_the_person_does(stairs):
    stairs.assert_sound()
    assert stairs.figures["frames with a foot planted, %"] == 100
    assert np.ptp(stairs.motion["qpos"][:, 2]) > 0.4
    for side, planted in zip(("left", "right"), stairs.motion["planted"].T):
        assert stairs.touching(f"{side}_foot")[planted].all()
        assert not stairs.touching(f"{side}_foot").all()
        assert abs(stairs.path_of(f"{side}_foot") - stairs.person_path(f"{side}_ankle")).mean() < 0.02
        forearm = unit(stairs.path_of(f"{side}_hand") - stairs.path_of(f"{side}_forearm"))
        wanted = unit(stairs.person_path(f"{side}_wrist") - stairs.person_path(f"{side}_elbow"))
        assert np.linalg.norm(forearm - wanted, axis=1).mean() < 0.15


def test_the_terrain_is_the_scene_that_was_seen(stairs):
    model = mujoco.MjModel.from_xml_path(str(stairs.folder / "terrain.xml"))
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    normals = unit(np.cross(*stairs.result.scene_axes.astype(float).swapaxes(0, 1)))
    tops = stairs.motion["scale"] * stairs.result.scene_points[normals[:, 1] > 0.9][::20] @ R_ZUP_WORLD.T
    drops = [mujoco.mj_ray(model, data, np.add(top, [0, 0, 1]), [0, 0, -1.0], None, 1, -1, None) for top in tops]
    assert model.nbody == 1
    assert np.ptp(tops[:, 2]) > 0.4
    assert np.mean(abs(np.array(drops) - 1) < 0.015) > 0.75  # the rest are within a cell of a step's edge


def test_velocities_lead_from_frame_to_frame(stairs):
    qpos, qvel = stairs.motion["qpos"], stairs.motion["qvel"]
    reached = qpos[:-2].copy()
    for position, velocity in zip(reached, qvel[1:]):
        mujoco.mj_integratePos(stairs.model, position, velocity, 2 / stairs.motion["fps"])
    np.testing.assert_allclose(reached, qpos[2:], atol=1e-6)
    np.testing.assert_allclose(stairs.model.key("unicon3r_start").qpos, qpos[0], atol=1e-4)


def test_the_robot_sits_on_the_seat(tmp_path):
    sit = Exported(truth("sit", 1, 3), tmp_path / "sit")
    seated = sit.motion["seated"]
    sit.assert_sound()
    assert sit.figures["moved when left seated"] < 2
    assert 0.2 < seated.mean() < 0.9
    assert sit.touching("hips", "left_thigh", "right_thigh")[seated].all()
    assert np.linalg.norm(sit.path_of("hips") - sit.person_path("pelvis"), axis=1).max() < 0.1


def test_feet_that_creep_and_hover_are_planted_and_step(tmp_path):
    walk = truth("walk", 0, 2.5)
    drift = np.outer(walk.time, [0.2, 0, 0]) + np.outer(1 + np.sin(3 * walk.time), [0, 0.015, 0])
    always = np.tile(np.char.endswith(walk.part_names, "_foot"), (len(drift), 1)).astype(np.float32)
    spoilt = replace(walk, translation=walk.translation + drift, joints=walk.joints + drift[:, None])
    exported = Exported(replace(spoilt, part_contact=always), tmp_path / "walk")
    exported.assert_sound()
    assert exported.figures["frames with a foot planted, %"] == 100
    assert exported.figures["scene geoms"] == 1
    assert 0.4 < exported.motion["planted"].mean() < 0.8


def test_stairs_that_were_not_seen_are_built_under_the_feet(stairs, tmp_path):
    blind = Exported(stairs.result.kept(SCENE_FIELDS, slice(0)).kept(ROW_FIELDS, slice(20)), tmp_path / "blind")
    blind.assert_sound()
    assert blind.figures["frames with a foot planted, %"] == 100
    assert np.ptp(blind.motion["qpos"][:, 2]) > 0.2


def test_a_robot_that_cannot_follow_is_reported(stairs, stick, tmp_path, caplog):
    edit(stick.with_suffix(".xml"), 'range="-130 45"', 'range="-1 1"')
    edit(stick.with_suffix(".xml"), 'range="0 150"', 'range="0 1"')
    stiff = Exported(stairs.result.kept(ROW_FIELDS, slice(8)), tmp_path / "stiff", stick)
    assert stiff.figures["past a limit"] == 0
    assert f"cannot follow person 0 in {stiff.motion['faulty'].sum()} of" in caplog.text


def test_each_person_gets_a_folder_and_a_g1_needs_no_table(stick, tmp_path, call_command):
    model, table = read_table(stick)
    for joint, body in table.items():
        edit(model, f'<body name="{body}"', f'<body name="{KNOWN["Unitree G1"][joint]}"')
    unicon3r_cli.save(made_up(3, [range(3), [1]]), tmp_path / "two.npz")
    done = call_command(
        "export", "two.npz", "--format", "mujoco", "--robot", "robot/stick.xml", "-o", "g", cwd=tmp_path
    )
    assert done.stdout.split() == ["g_person0", "g_person1"], done.stderr
    assert shown(tmp_path / "g_person1") == {"scene.xml", "terrain.xml", "motion.npz"}
    assert measure(tmp_path / "g_person1")["frames"] == 1


@pytest.mark.parametrize(
    ("suffix", "old", "new", "said"),
    [
        (".toml", '"trunk"', "trunk", "is not TOML"),
        (".toml", "chest =", "torso =", "unknown key, 'torso'"),
        (".toml", '"trunk"', "3", "needs a name in quotes for chest"),
        (".toml", '"trunk"', '"spine"', "no body 'spine'"),
        (".toml", "stick.xml", "gone.xml", "cannot read"),
        (".xml", "hand.obj", "gone.obj", "MuJoCo cannot load"),
        (".xml", "</mujoco>", "", "MuJoCo cannot load"),
        (".xml", "<freejoint/>", "", "free joint"),
        (".xml", '<geom type="box"', '<geom contype="0" conaffinity="0" type="box"', "left foot has no geom"),
        (".xml", 'name="hips"', 'name="hips" euler="0 0 90"', "face +X"),
        (".xml", "</worldbody>", '<body><geom type="sphere" size="1"/></body></worldbody>', "not the robot's"),
    ],
)
def test_a_bad_robot_is_refused_in_one_line(stick, tmp_path, suffix, old, new, said):
    edit(stick.with_suffix(suffix), old, new)
    with pytest.raises(unicon3r_cli.Unicon3rError) as refusal:
        unicon3r_cli.save(made_up(), tmp_path / "out", format="mujoco", robot=stick)
    assert said in str(refusal.value)
    assert "\n" not in str(refusal.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--format mujoco -o out", "needs --robot"),
        ("--robot robot/stick.toml -o out.glb", "needs --format mujoco"),
        ("--format mujoco --robot robot/stick.xml -o out", "give --robot a .toml table"),
        ("--format mujoco --robot robot/stick.toml -o robot", "the robot is in it"),
    ],
)
def test_options_that_make_no_sense_are_refused(stick, tmp_path, call_command, options, said):
    before = contents(tmp_path)
    done = call_command("export", STORED, *options.split(), cwd=tmp_path)
    assert done.returncode
    assert said in done.stderr
    assert contents(tmp_path) == before


def test_reconstruct_checks_the_robot_before_the_work(stick, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("clip.mp4").touch()
    command = Command(monkeypatch, capsys)
    assert command("reconstruct clip.mp4 --format mujoco --robot robot/stick.xml -o out").status == 1
    assert not command.reconstructed
    assert command("reconstruct clip.mp4 --format mujoco --robot robot/stick.toml -o out").written == ["out"]


def test_without_the_extra_the_error_names_it(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "mink", None)
    with pytest.raises(unicon3r_cli.Unicon3rError, match=r'"\.\[robot\]"'):
        unicon3r_cli.save(made_up(), tmp_path / "out", format="mujoco", robot=STICK)
