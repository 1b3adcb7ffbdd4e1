"""Synthesised and captured motion, its supports, and the holding step."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from unicon3r_cli import Unicon3rError
from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import BODY_JOINTS, JOINT_NAMES, PARENTS
from unicon3r_cli.core.geometry import to_axis_angle, to_matrix
from unicon3r_cli.data.motions.capture import captured
from unicon3r_cli.data.motions.clips import Clip, find_clips, read_clip
from unicon3r_cli.data.motions.repertoire import MIX, synthesised
from unicon3r_cli.data.motions.take import Y
from unicon3r_cli.people.motion.hold import Hold

body = default_body()
BEARS = {"sit": "seat", "kneel": "shin", "push-up": "hand", "lie": "seat", "dip": "hand", "hang": "hand"}


def touching(take, part):
    return take.contact[:, body.part(part)].any(1)


@pytest.mark.parametrize("kind", MIX)
def test_a_synthesised_body_is_held_up_and_neither_sinks_nor_slides(kind):
    take = synthesised(kind, 6, np.random.default_rng(2))
    assert take.contact.any(1).all()
    assert any(touching(take, part).mean() > 0.2 for part in body.part_names if BEARS.get(kind, "foot") in part)
    assert take.distance(take.motion.vertices).min() > -0.06
    steps = np.linalg.norm(np.diff(take.motion.vertices, axis=0), axis=-1)
    assert np.median(steps[take.contact[1:] & take.contact[:-1]]) < 0.005


@pytest.mark.parametrize(("kind", "seated"), [("sit", True), ("walk", False)])
def test_captured_motion_gets_a_seat_only_if_it_sits(kind, seated):
    motion = synthesised(kind, 6, np.random.default_rng(2)).motion
    take = captured(kind, Clip(motion.rotations, motion.joints[:, 0] + 0.4 * Y, 15), 6, np.random.default_rng(0))
    assert touching(take, "seat").any() == seated
    assert (touching(take, "left_foot") | touching(take, "right_foot")).mean() > 0.9


def write_bvh(path, motion):
    """In centimetres, with Mixamo's names and a Z, X, Y order."""
    names = {"pelvis": "Hips", "spine1": "Spine", "spine2": "Spine1", "spine3": "Spine2", "neck": "Neck"}
    names |= {"head": "Head", "hip": "UpLeg", "knee": "Leg", "ankle": "Foot", "foot": "ToeBase", "collar": "Shoulder"}
    names |= {"shoulder": "Arm", "elbow": "ForeArm", "wrist": "Hand"}
    order, rest = [], 100 * body.joint_template

    def lines(joint):
        order.append(joint)
        side, _, part = JOINT_NAMES[joint].rpartition("_")
        yield f"{'JOINT' if joint else 'ROOT'} mixamorig:{side.title()}{names[part]}\n{{"
        yield "OFFSET {} {} {}".format(*(rest[joint] - rest[max(PARENTS[joint], 0)]))
        yield f"CHANNELS {'3' if joint else '6 Xposition Yposition Zposition'} Zrotation Xrotation Yrotation"
        for child in np.flatnonzero(PARENTS[:BODY_JOINTS] == joint):
            yield from lines(child)
        yield "}"

    header = "\n".join(["HIERARCHY", *lines(0), "MOTION", f"Frames: {len(motion.pose)}", "Frame Time: 0.04"])
    angles = Rotation.from_rotvec(motion.pose[:, order].reshape(-1, 3)).as_euler("ZXY", degrees=True)
    values = np.c_[100 * motion.joints[:, 0], angles.reshape(len(motion.pose), -1)]
    np.savetxt(path, values, header=header.replace("\n", "\r\n"), newline="\r\n", comments="")


def write_amass(path, motion):
    z_up, pose = to_matrix(np.array([np.pi / 2, 0, 0])), motion.pose[:, :52].copy()
    pose[:, 0] = to_axis_angle(z_up @ motion.rotations[:, 0])
    np.savez(path, poses=pose.reshape(-1, 156), trans=motion.joints[:, 0] @ z_up.T, mocap_framerate=25.0)


@pytest.mark.parametrize(("name", "write"), [("clip.BVH", write_bvh), ("clip.npz", write_amass)])
def test_a_user_s_motion_is_read_as_it_was_written(tmp_path, name, write):
    motion = synthesised("stairs", 2, np.random.default_rng(0)).motion
    write(tmp_path / name, motion)
    assert [path for split in ("train", "val", "test") for path in find_clips(tmp_path, split)] == [tmp_path / name]
    clip = read_clip(tmp_path / name)
    assert clip.fps == pytest.approx(25)
    assert np.allclose(clip.rotations, motion.rotations, atol=1e-4)
    assert np.allclose(clip.pelvis, motion.joints[:, 0], atol=1e-4)

    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:900])
    with pytest.raises(Unicon3rError, match=name):
        read_clip(tmp_path / name)


def test_an_index_may_leave_its_flags_empty_and_must_have_its_columns(tmp_path):
    (tmp_path / "index.tsv").write_text("clip\tsplit\tflags\na\ttrain\nb\ttrain\tglitch\nc\tval\t\n")
    assert find_clips(tmp_path, "train") == [tmp_path / "clips" / "a.npz"]
    (tmp_path / "index.tsv").write_text("clip,split,flags\na,train,\n")
    with pytest.raises(Unicon3rError, match="needs the columns"):
        find_clips(tmp_path, "train")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_index_is_read_as_a_spreadsheet_saves_it(tmp_path, encoding):
    rows = [
        "Clip \t SPLIT\tFlags\t",
        "Aa \tTrain \t",
        "b\tTRAIN\t Glitch ",
        '"c"\t"train\xa0"\t"Sunk, fast"',
        "d\t Val",
        "\t\t",
    ]
    (tmp_path / "index.tsv").write_bytes("\r\n".join(rows).encode(encoding))
    assert [path.name for path in find_clips(tmp_path, "train")] == ["Aa.npz", "c.npz"]
    assert [path.name for path in find_clips(tmp_path, "val")] == ["d.npz"]


def test_a_split_that_is_misspelt_is_named_with_its_line(tmp_path):
    (tmp_path / "index.tsv").write_text("clip\tsplit\tflags\na\ttrain\nb\ttrian\n")
    with pytest.raises(Unicon3rError, match=r"line 3: .* not 'trian'"):
        find_clips(tmp_path, "train")


def held_soles(places, fps):
    hold, soles = Hold(body, np.zeros(10)), body.template[:, 1] < 0.02
    rotations = np.tile(np.eye(3), (BODY_JOINTS, 1, 1))
    frames = [hold(rotations, body.joint_template[0] + x, 1.0 * soles, 1 / fps, Y, 0.0, 0 * Y)[2] for x in places]
    return np.array(frames)[:, soles]


@pytest.mark.parametrize("fps", [5, 30, 120])
def test_a_swaying_floating_body_is_planted_at_any_frame_rate(fps):
    time = np.arange(2 * fps) / fps
    soles = held_soles(np.c_[0.04 * np.sin(5 * time), 0.04 + 0 * time, 0.03 * np.cos(4 * time)], fps)[fps:]
    assert np.ptp(soles.mean(1), axis=0).max() < 0.01
    assert abs(soles[..., 1].min(1)).max() < 0.005


def test_a_skater_still_glides():
    soles = held_soles(np.outer(np.arange(60) / 30, [0, 0, 3]), 30)
    assert soles[-1, :, 2].mean() - soles[0, :, 2].mean() == pytest.approx(5.9, abs=0.4)
