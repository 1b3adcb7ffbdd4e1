"""Characters, bone names, texture coordinates and pops, on a made-up walk whose feet are truly planted."""

import json
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from madeup import Command, contents, made_up
from readers import Player, read_bvh
from scipy.spatial.transform import Rotation

from unicon3r_cli import Unicon3rError, save
from unicon3r_cli.body.model import default_body, forward_kinematics, skin
from unicon3r_cli.body.skeleton import JOINT, JOINT_NAMES, PARENTS, SIDES
from unicon3r_cli.core.geometry import rigid, to_axis_angle, to_matrix, unit
from unicon3r_cli.export.animation.bone_names import LAFAN1, MIXAMO, UNREAL, VRM_0, VRM_1, VROID
from unicon3r_cli.export.animation.legs import ANKLES, reaching
from unicon3r_cli.export.animation.pops import without_pops
from unicon3r_cli.export.gltf import Gltf
from unicon3r_cli.export.motion import MEAN_PELVIS, MEAN_PELVIS_HEIGHT

BODY = default_body()
FRAMES = 30


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def moving(result, pose, translation):
    return replace(result, pose=pose, translation=translation, joints=BODY.joints(pose, translation, result.shape))


@pytest.fixture(scope="module")
def lunge():
    """Somebody sinks between their feet, turns their hips and waves, while neither foot moves."""
    result = made_up(FRAMES)
    contact = np.tile(np.char.endswith(result.part_names, "_foot"), (FRAMES, 1)).astype(float)
    result = replace(result, shape=0 * result.shape, part_contact=contact, time=np.arange(FRAMES) / 30)
    share = np.linspace(0, 1, FRAMES)[:, None]
    pose = np.zeros((FRAMES, 55, 3))
    for joint, turn in {"pelvis": (0.2, 0.4, 0), "left_shoulder": (0, -0.5, -1), "right_elbow": (0, 1.5, 0)}.items():
        pose[:, JOINT[joint]] = share * turn
    rest = BODY.joint_template
    translation = [2, -0.07, -3] + share * [0.05, -0.25, 0.1]
    ankles = np.tile(rest[ANKLES] + [[2, 0, -2.7], [2, 0, -3.3]], (FRAMES, 1, 1))
    return moving(result, reaching(rest, pose, translation + rest[0], ankles, np.eye(3)), translation)


def write_character(names, legs=1.0, sole=0.0, unit_metres=1.0, facing=0.0):
    """Our body in an A-pose, with other proportions, and with each bone's axes turned at random."""
    pose = np.zeros((55, 3))
    pose[[JOINT["left_shoulder"], JOINT["right_shoulder"]], 2] = -0.8, 0.8
    R = to_matrix(pose)
    rest = BODY.joint_template
    points = np.r_[forward_kinematics(rest, R)[1], skin(BODY.template, rest, BODY.weights, R)]
    points[:, 1] = np.interp(points[:, 1], [-1, 0, 0.06, 0.9, 2], np.cumsum([-1, 1, 0.06 + sole, 0.84 * legs, 1.1]))
    points = points @ to_matrix([0, facing, 0]).T / unit_metres
    T = rigid(Rotation.random(55, rng=0).as_matrix(), points[:55])

    gltf = Gltf()
    nodes = {-1: gltf.node("Armature", scale=[unit_metres] * 3)}
    for joint, parent in enumerate(PARENTS):
        local = np.linalg.inv(T[parent]) @ T[joint] if joint else T[0]
        name = names.get(JOINT_NAMES[joint], f"bone{joint}")
        nodes[joint] = gltf.node(name, nodes[parent], matrix=local.T.ravel().tolist())
    weights = {"JOINTS_0": BODY.skin_joints, "WEIGHTS_0": BODY.skin_weights}
    mesh = gltf.mesh("hero", gltf.material("hero", np.zeros(3), True), BODY.faces, POSITION=points[55:], **weights)
    binds = gltf.accessor(np.linalg.inv(T).mT)
    gltf.node("Head", mesh=mesh, skin=gltf.add("skins", joints=list(nodes.values())[1:], inverseBindMatrices=binds))
    gltf.write(Path("hero.glb"))
    return Path("hero.glb")


def edit(path, change):
    data = path.read_bytes()
    end = 20 + struct.unpack_from("<I", data, 12)[0]
    content = json.loads(data[20:end])
    change(content)
    text = json.dumps(content).encode()
    text += b" " * (-len(text) % 4)
    path.write_bytes(
        struct.pack("<4sIII4s", b"glTF", 2, len(data) - end + 20 + len(text), len(text), b"JSON") + text + data[end:]
    )
    return path


def assert_acts(result, character):
    """Its soles stay on the person's, and its arms point as theirs do."""
    player = Player(*save(result, "out.glb", character=character))
    feet = np.r_[BODY.part("left_foot"), BODY.part("right_foot")]
    soles = feet[BODY.template[feet, 1] < 0.004]
    rows = [0, 15, 29]
    played = np.array([player.skinned(player.nodes["Head"], result.time[row])[soles] for row in rows])
    assert np.ptp(played, axis=0).max() < 0.002
    assert played[..., 1].min() == pytest.approx(0, abs=0.002)
    arms = [[JOINT[f"{side}_{joint}"] for joint in ("shoulder", "elbow", "wrist")] for side in SIDES]
    for row in rows:
        joints = player.matrices(result.time[row])[1:56, :3, 3]
        assert abs(joints - result.joints[row])[ANKLES][:, [0, 2]].max() < 0.002
        theirs, ours = (unit(np.diff(x[arms], axis=1)) for x in (joints, result.joints[row]))
        assert theirs == pytest.approx(ours, abs=0.01)
    return player


@pytest.mark.parametrize(
    ("names", "build"),
    [
        ({joint: f"mixamorig7:{name}_0{JOINT[joint]}" for joint, name in MIXAMO.items()}, {"unit_metres": 0.01}),
        (UNREAL, {"legs": 0.6, "sole": 0.05}),
        (VROID, {"facing": np.pi, "legs": 1.3}),
        (VRM_1, {"facing": 1.0}),
    ],
)
def test_a_character_of_any_build_acts_with_its_feet_planted(lunge, names, build):
    assert_acts(lunge, write_character(names, **build))


@pytest.mark.parametrize("version", [0, 1])
def test_a_vrm_s_table_is_followed_whatever_its_bones_are_called(lunge, version):
    old = [{"bone": name, "node": 1 + JOINT[joint]} for joint, name in VRM_0.items()]
    new = {name: {"node": 1 + JOINT[joint]} for joint, name in VRM_1.items()}
    table = {"VRMC_vrm": {"humanoid": {"humanBones": new}}} if version else {"VRM": {"humanoid": {"humanBones": old}}}
    assert_acts(lunge, edit(write_character({}), lambda content: content.update(extensions=table)))


def test_a_character_that_was_saved_in_mid_motion_acts_the_same(lunge):
    def bend(content):
        for joint in ("pelvis", "spine2", "left_ankle", "right_knee"):
            node = content["nodes"][1 + JOINT[joint]]
            node["matrix"] = (
                (rigid(to_matrix([0.5, 0.3, 0.6]), np.zeros(3)) @ np.reshape(node["matrix"], (4, 4))).ravel().tolist()
            )

    assert_acts(lunge, edit(write_character(MIXAMO), bend))


def test_a_character_s_fingers_are_keyed_only_if_the_person_s_move(lunge):
    knuckle, tip = JOINT["left_index1"], JOINT["left_index3"]
    pose = lunge.pose.copy()
    pose[:, knuckle, 2] = -1
    pointing = moving(lunge, pose, lunge.translation)
    still, player = (Player(*save(x, "out.glb", character=write_character(UNREAL))) for x in (lunge, pointing))
    assert 1 + knuckle not in [channel["target"]["node"] for channel in still.json["animations"][0]["channels"]]
    theirs, ours = (x[tip] - x[knuckle] for x in (player.matrices(0)[1:, :3, 3], pointing.joints[0]))
    assert theirs == pytest.approx(ours, abs=1e-3)


def test_each_person_gets_the_character_with_its_textures_and_credit():
    own = {"samplers": [{"wrapS": 33071}], "images": [{"uri": "data:image/png;base64,"}], "textures": [{"source": 0}]}
    character = edit(write_character(MIXAMO), lambda content: content.update(own, asset={"copyright": "an artist"}))
    result = made_up(6, [range(6), range(3, 6)])
    result.translation[result.person == 1] += [3, 0, 0]
    player = Player(*save(result, "out.glb", character=character))
    assert own.items() <= player.json.items()
    assert player.json["asset"]["copyright"] == "an artist"
    first, second = (index for index, node in enumerate(player.json["nodes"]) if "skin" in node)
    assert np.ptp(player.skinned(second, 0), axis=0).max() == 0
    assert (player.skinned(second, 0.2) - player.skinned(first, 0.2)).mean(0) == pytest.approx([3, 0, 0], abs=1e-3)


def hang_the_left_leg_from_the_root(content):
    content["nodes"][1]["children"].remove(2)
    content["nodes"][0]["children"].append(2)


@pytest.mark.parametrize(
    ("names", "change", "words"),
    [
        ({}, len, r"its bones \('bone0', .* do not have Mixamo's, VRM's or Unreal's names"),
        (UNREAL | {"left_knee": "shin"}, len, "it has Unreal's bone names, but no calf_l$"),
        (MIXAMO | {"jaw": "Hips"}, len, "several bones called Hips"),
        (MIXAMO, hang_the_left_leg_from_the_root, "'LeftUpLeg' does not hang from 'Hips'"),
        (MIXAMO, lambda content: content.pop("skins"), "has no skeleton"),
        (MIXAMO, lambda content: content["nodes"][0].update(scale=[1, 2, 1]), "'Armature' is mirrored or stretched"),
        (MIXAMO, lambda content: content.update(images=[{"uri": "../skin.png"}]), "refers to other files"),
        (MIXAMO, lambda content: content.update(extensionsUsed=[1]), "is damaged"),
        (MIXAMO, lambda content: content["nodes"][9].update(children=[0]), "is damaged"),
        (MIXAMO, lambda content: content["nodes"][9].update(matrix=[float("nan")] * 16), "is damaged"),
    ],
)
def test_a_rig_that_cannot_be_mapped_says_why(lunge, names, change, words):
    with pytest.raises(Unicon3rError, match=words):
        save(lunge, "out.glb", character=edit(write_character(names), change))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-o a.glb --character clip.mp4", "is not a GLB or VRM file"),
        ("-o a.glb --character none.glb", "cannot read none.glb"),
        ("-o hero.glb --character hero.glb", "it is the input"),
        ("-o a.bvh --character hero.glb", "needs an --out that is a .glb"),
        ("-o a.glb --names lafan1", "needs an --out that is a .bvh"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(monkeypatch, capsys, tmp_path, options, words):
    command = Command(monkeypatch, capsys)
    write_character(MIXAMO)
    Path("clip.mp4").touch()
    before = contents(tmp_path)
    assert words in command(f"reconstruct clip.mp4 {options}").said
    assert (command.reconstructed, contents(tmp_path)) == ([], before)


def test_our_body_has_texture_coordinates_and_can_have_mixamo_s_names(lunge):
    player = Player(*save(lunge, "a.glb", names="mixamo"))
    hand = lunge.joints[9, JOINT["left_wrist"]]
    assert player.matrices(0.3)[player.nodes["mixamorig:LeftHand"], :3, 3] == pytest.approx(hand, abs=1e-4)
    assert read_bvh(*save(lunge, "a.bvh", names="mixamo"))["mixamorig:LeftHand"][9] == pytest.approx(hand, abs=1e-4)

    (mesh,) = player.json["meshes"][0]["primitives"]
    faces = player.read(mesh["indices"]).reshape(-1, 3)
    points, uv = (player.read(mesh["attributes"][name])[faces] for name in ("POSITION", "TEXCOORD_0"))
    assert np.array_equal(points, BODY.template[BODY.faces])
    assert 0 <= uv.min() <= uv.max() <= 1
    areas = -np.linalg.det(uv[:, 1:] - uv[:, :1]) / 2
    assert (areas > 0).mean() > 0.999
    assert 0.5 < areas.sum() < 1


def test_lafan1_s_bones_are_where_ours_are_at_30_fps(lunge):
    slow = replace(lunge, time=2 * lunge.time)
    joints = read_bvh(*save(slow, "a.bvh", names="lafan1"))
    assert len(joints) == 22
    assert joints.pop("Hips")[::2] == pytest.approx(lunge.joints[:, 1:3].mean(1), abs=1e-4)
    for joint, name in LAFAN1.items():
        assert joint == "pelvis" or joints[name][::2] == pytest.approx(lunge.joints[:, JOINT[joint]], abs=1e-4)


def test_lafan1_s_axes_give_gmr_a_robot_that_stands_as_the_person_does(lunge):
    """GMR turns each bone by a fixed wxyz to get a G1 link's axes, which are forward, left and up at rest."""
    standing = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])
    hanging = np.zeros_like(lunge.pose)
    hanging[:, [JOINT["left_shoulder"], JOINT["right_shoulder"]], 2] = -np.pi / 2, np.pi / 2
    hanging[:, [JOINT["left_elbow"], JOINT["right_elbow"]], 1] = -np.pi / 2, np.pi / 2  # as the G1's forearms rest
    bones = read_bvh(*save(moving(lunge, hanging, lunge.translation), "a.bvh", names="lafan1"), rotations=True)
    offsets = {"Hips": (1, 1, 1, 1), "Spine2": (1, 1, 1, 1)}
    for side in ("Left", "Right"):
        offsets |= dict.fromkeys((f"{side}UpLeg", f"{side}Leg"), (-1, 1, 1, -1))
        offsets |= dict.fromkeys((f"{side}ForeArm", f"{side}Hand"), (1, 1, 0, 0))
        offsets |= {f"{side}Toe": (-1, 1, 0, 0), f"{side}Arm": (1, 1, -1, -1)}
    for name, wxyz in offsets.items():
        link = bones[name][0] * Rotation.from_quat(wxyz, scalar_first=True)
        assert link.as_matrix() == pytest.approx(standing, abs=0.1), name


@pytest.mark.parametrize("size", [-4, 4])
def test_amass_s_mean_body_stands_in_the_footprints_of_a_person_of_any_size(lunge, size):
    shape = lunge.shape + size * np.eye(10)[0]
    result = moving(replace(lunge, shape=shape), lunge.pose, lunge.translation * (1 + 0.05 * size))
    motion = np.load(*save(result, "a.npz", format="amass", up="y"))
    rest = BODY.joint_template * MEAN_PELVIS_HEIGHT / BODY.joint_template[0, 1]
    joints = forward_kinematics(rest, to_matrix(motion["poses"].reshape(-1, 55, 3)))[1]
    ankles = joints[:, ANKLES] + (motion["trans"] + MEAN_PELVIS - rest[0])[:, None]
    assert abs(ankles - result.joints[:, ANKLES])[..., [0, 2]].max() < 0.002
    assert abs(ankles - rest[ANKLES])[..., 1].max() < 0.002


def jolt(values):
    return np.linalg.norm(np.diff(values, 2, axis=0), axis=-1).max()


@pytest.mark.parametrize("frames", [slice(15, 16), slice(15, None)])
def test_a_pop_of_the_pelvis_is_eased_while_the_feet_stay(lunge, frames):
    pose, translation = lunge.pose.copy(), lunge.translation.copy()
    translation[frames] += [0, -0.06, 0.06]
    pose[frames, 0, 1] += 0.4
    rest = BODY.joint_template
    popped = moving(lunge, reaching(rest, pose, translation + rest[0], lunge.joints[:, ANKLES], np.eye(3)), translation)
    bvh = read_bvh(*save(popped, "a.bvh"))
    assert jolt(bvh["pelvis"]) < jolt(popped.joints[:, 0]) / 8
    assert jolt(bvh["left_hip"] - bvh["pelvis"]) < jolt(popped.joints[:, 1] - popped.joints[:, 0]) / 8
    assert np.ptp(bvh["left_foot"], axis=0).max() < 1e-3
    assert bvh["pelvis"][[0, -1]] == pytest.approx(popped.joints[[0, -1], 0], abs=1e-4)
    assert jolt(read_bvh(*save(popped, "a.bvh", keep_pops=True))["pelvis"]) > 0.08
    player = Player(*save(popped, "a.glb"))
    assert player.matrices(0.5)[player.nodes["person_0_pelvis"], :3, 3] == pytest.approx(bvh["pelvis"][15], abs=1e-4)


def test_a_jump_and_a_somersault_are_not_taken_for_pops(lunge):
    push, flight = (lunge.time - 0.1).clip(0, 0.2), (lunge.time - 0.3).clip(0, 0.6)
    height = 15 * push**2 / 2 + 3 * flight - 9.81 * flight**2 / 2
    pose = lunge.pose.copy()
    pose[:, 0] = to_axis_angle(to_matrix(np.outer(50 * push**2 / 2 + 10 * flight, [1, 0, 0])))
    jump = moving(lunge, pose, np.outer(height, [0, 1, 0]))
    assert without_pops(jump) is jump
