"""The data sets' loaders and `bench`, on miniatures in the official layouts."""

import json
import os
import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import run_command
from damage import DAMAGE
from standins import SMPLX_ORDER
from typer.testing import CliRunner

import unicon3r_cli
from unicon3r_cli.cli.main import app
from unicon3r_cli.evaluation import bench, suites
from unicon3r_cli.evaluation.datasets import bedlam, rich
from unicon3r_cli.evaluation.measures import pooled
from unicon3r_cli.geometry import invert, rigid, to_axis_angle, to_matrix, transform
from unicon3r_cli.options import Options
from unicon3r_cli.pickles import read_pickle
from unicon3r_cli.pipeline import Pipeline
from unicon3r_cli.result import Result

LAYOUTS = {"rich": "rich", "emdb1": "emdb", "emdb2": "emdb", "3dpw": "threedpw", "sloper4d": "sloper4d"}


@pytest.fixture(scope="module")
def roots(miniature, bodies, tmp_path_factory):
    made = {x: getattr(miniature, x)(tmp_path_factory.mktemp(x), bodies) for x in {*LAYOUTS.values(), "bedlam"}}
    return made | {dataset: made[layout] for dataset, layout in LAYOUTS.items()}


def perfect(recording, miniature):
    """The labels as a result, in the renderer's world and with its floor."""
    count, frames = len(recording), [f for f in range(len(recording)) if recording.people(f)]
    T_world_cam, truths = miniature.T_world_cam[-count:], [recording.people(frame)[0] for frame in frames]
    T, body = T_world_cam[0] @ invert(recording.camera(0)[1]), truths[0].body
    pose, shape = (np.array([getattr(truth, name) for truth in truths]) for name in ("pose", "shape"))
    pose[:, 0] = to_axis_angle(T[:3, :3] @ to_matrix(pose[:, 0]))
    joints = transform(T, np.array([truth.joints() for truth in truths]))
    floor = np.mgrid[-3:3:0.05, 0:1, -3:3:0.05].reshape(3, -1).T
    contact = 255 * miniature.contact[-len(frames) :, SMPLX_ORDER]
    return Result(
        **dict.fromkeys(("image_size", "shot", "joint_names", "joint_confidence", "part_contact", "part_names")),
        scene_shot=None,
        camera_lost=None,
        meta={"body": {"sha256": body.sha256}, "contact": "checkpoint"},
        time=np.arange(count),
        intrinsics=np.tile(miniature.K, (count, 1, 1)),
        T_world_cam=T_world_cam,
        frame=np.array(frames),
        person=np.zeros(len(frames), int),
        pose=pose,
        translation=joints[:, 0] - body.rest_joints(shape)[:, 0],
        shape=shape,
        joints=joints,
        contact=contact,
        scene_points=floor,
        scene_colors=floor,
        scene_axes=np.tile(0.05 * np.eye(3)[::2], (len(floor), 1, 1)),
        faces=body.faces,
        own_body=body,
    )


@pytest.mark.parametrize("dataset", LAYOUTS)
def test_the_labels_score_no_error_and_a_known_offset_scores_itself(dataset, roots, bodies, miniature):
    (case,) = suites.suite(dataset, roots[dataset], bodies.folder, "static").cases.values()
    recording, score, _ = case()
    result = perfect(recording, miniature)
    assert abs(recording.image(len(recording) - 1).astype(int) - miniature.pictures[-1]).mean() < 4
    assert result.joints[-1, :22] == pytest.approx(miniature.take.motion.joints[miniature.count - 1], abs=0.025)
    figures = pooled([score(result)])
    assert figures["recall"] == 1
    assert max(value for name, value in figures.items() if "pjpe" in name or name == "pve_mm") < 0.01
    if dataset == "rich":
        assert [figures[name] for name in ("f1", "precision", "contact_recall", "geodesic_cm")] == [1, 1, 1, 0]

    # Larger by a tenth about the pelvis is an error only where no scale is fitted.
    grown = replace(result.body, template=1.1 * result.body.template, joint_template=1.1 * result.body.joint_template)
    grown = replace(
        grown, vertex_directions=1.1 * grown.vertex_directions, joint_directions=1.1 * grown.joint_directions
    )
    if dataset != "rich":
        figures = pooled([score(replace(result, own_body=grown))])
        meshes = np.array([result.mesh(row) - result.joints[row, 1:3].mean(0) for row in range(len(result.frame))])
        assert figures["pa_mpjpe_mm"] < 0.01
        assert figures["pve_mm"] == pytest.approx(100 * np.linalg.norm(meshes, axis=-1).mean(), rel=0.03)
    if dataset not in ("emdb1", "3dpw"):
        lowest = np.mean([result.mesh(row)[:, 1].min() for row in range(len(result.frame))])
        for lift, name in ((0.1, "float_cm"), (-0.1, "penetration_cm")):
            figures = pooled([score(replace(result, translation=result.translation + np.array([0, lift, 0])))])
            assert figures[name] == pytest.approx(100 * abs(lift + lowest), abs=0.01)
            assert figures["collision_percent"] == 100 * (lift < 0)
            assert max(figures["wa_mpjpe_mm"], figures["w_mpjpe_mm"], figures["rte_percent"]) < 0.1

    elsewhere = result.T_world_cam @ rigid(to_matrix(np.array([0, 0.6, 0])), np.zeros(3))
    assert pooled([score(replace(result, T_world_cam=elsewhere))]) == {"recall": 0}


@pytest.mark.parametrize(("dataset", "more"), [*((name, []) for name in LAYOUTS), ("rich", ["--protocol", "moving"])])
def test_the_command_scores_each_data_set_from_its_pixels(dataset, more, roots, bodies):
    arguments = ["bench", "--dataset", dataset, "--root", roots[dataset], "--bodies", bodies.folder, "--json", *more]
    report = json.loads(CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout)
    assert report["all"]["recall"] > 0.7
    assert 5 < report["all"]["pa_mpjpe_mm"] < 150
    assert report["all"]["fps"] > 0
    assert ("mpjpe_mm" in report["all"]) == (not more)
    assert ("f1" in report["all"]) == (dataset == "rich")
    assert len(report["clips"]) == 1


def test_the_table_names_the_protocol_and_marks_the_paper_s_figures(roots, bodies):
    options = ["--root", roots["rich"], "--bodies", bodies.folder, "--protocol", "moving-all", "--limit", 1]
    done = run_command("bench", "--dataset", "rich", *options, COLUMNS="150")
    assert done.returncode == 0, done.stderr
    for words in ("the moving camera, split train + val + test", "first 1 of 3", "UniCon3R (the paper's)", "81.5"):
        assert words in done.stdout


def test_a_run_over_the_user_s_own_videos_resumes(miniature, tmp_path, monkeypatch):
    def stop(stage, number, total):
        if number == 1:
            raise KeyboardInterrupt

    for name in "ab":
        miniature.folder(tmp_path / name)
    suite, pipeline, ran = suites.suite("folder", tmp_path, None, "static"), Pipeline(), []
    settings, run = {"dataset": "folder", "root": tmp_path}, pipeline.run
    monkeypatch.setattr(pipeline, "run", lambda path, options: ran.append(path.parts[-3]) or run(path, options))
    with pytest.raises(KeyboardInterrupt):
        bench.run(suite, pipeline, Options(), settings, None, stop)
    report = bench.run(suite, pipeline, Options(), settings, None, lambda *_: None)
    assert ran == ["a", "b"]
    assert [clip["name"] for clip in report["clips"]] == ["a/day one/sit.mp4", "b/day one/sit.mp4"]
    assert report["all"]["recall"] == 1
    assert 5 < report["all"]["wa_mpjpe_mm"] < 150


@pytest.fixture
def three_clips(tmp_path, monkeypatch):
    """Runs a suite that scores each clip by its name. Gives the clips that were reconstructed, and the report."""
    monkeypatch.setenv("UNICON3R_CACHE", str(tmp_path / "cache"))
    (tmp_path / "weights").touch()
    settings = {"dataset": "folder", "checkpoint": tmp_path / "weights"}
    cases = {name: lambda name=name: (name, lambda _: {"f1": np.full(99, int(name))}, {}) for name in "123"}

    def run(limit=None, stop_at=None):
        def report(stage, number, total):
            if number == stop_at:
                raise KeyboardInterrupt

        ran = []
        result = SimpleNamespace(time=[0])
        pipeline = SimpleNamespace(name="none", load=lambda: None, run=lambda name, _: ran.append(name) or result)
        return ran, bench.run(suites.Suite("", cases), pipeline, Options(), settings, limit, report)

    with pytest.raises(KeyboardInterrupt):
        run(stop_at=2)
    return run


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_clip_whose_stored_scores_are_damaged_is_named_and_scored_again(three_clips, damage, tmp_path, caplog):
    path = next((tmp_path / "cache").rglob("*.npz"))
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    (again, last), report = three_clips()
    assert caplog.messages == [f"The stored scores of {again} are damaged, so it is scored again"]
    assert (last, report["all"]["f1"]) == ("3", 2)
    assert not any((tmp_path / "cache" / "bench").iterdir())


def test_scores_of_other_code_or_weights_are_not_resumed_and_it_says_so(three_clips, tmp_path, caplog):
    os.utime(tmp_path / "weights", (1, 1))
    assert three_clips()[0] == ["1", "2", "3"]
    (message,) = caplog.messages
    assert "another version of unicon3r, or other weights" in message


def test_a_look_at_the_first_clip_keeps_an_interrupted_run_s_scores(three_clips):
    assert three_clips(limit=1)[0] == []
    assert three_clips()[0] == ["3"]


def test_with_no_data_it_says_how_to_get_it():
    done = run_command("bench", "--dataset", "rich")
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 5
    assert all(words in done.stderr for words in ("rich.is.tue.mpg.de", "test_hsc.zip", "scan_calibration"))


def test_a_wrong_layout_names_what_is_missing(roots, bodies, miniature, tmp_path):
    with pytest.raises(unicon3r_cli.Unicon3rError, match=r"expected .*images.test"):
        suites.suite("rich", roots["emdb2"], bodies.folder, "static")
    with pytest.raises(unicon3r_cli.Unicon3rError, match=r"SMPL_MALE.pkl .* register at smpl.is"):
        suites.suite("emdb2", roots["emdb2"], None, "static")
    path = next(miniature.emdb(tmp_path, bodies).rglob("*sit_data.pkl"))
    path.write_bytes(pickle.dumps(read_pickle(path) | {"smpl": {}}))
    with pytest.raises(unicon3r_cli.Unicon3rError, match=r"the key smpl/poses_root in .*P2_19_sit_data.pkl"):
        suites.suite("emdb2", tmp_path, bodies.folder, "static")


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "labels.pkl").write_bytes(pickle.dumps({"pose": Hostile()}))
    with pytest.raises(unicon3r_cli.Unicon3rError, match="mkdir, which is not safe"):
        read_pickle(tmp_path / "labels.pkl")
    assert not (tmp_path / "made").exists()


def test_the_training_sets_give_the_true_depth_and_bodies(roots, bodies, miniature):
    truth, K = miniature.video.truth(miniature.count - 1, 128, 96), miniature.K * [[0.5], [0.5], [1]]
    for recording in (rich.recordings(roots["rich"], "train", bodies)[0], *bedlam.recordings(roots["bedlam"], bodies)):
        last = len(recording) - 1
        (own, T), (depth, _) = recording.camera(last), recording.surfaces(last, K, 128, 96)
        assert own == pytest.approx(miniature.K)
        assert np.nanpercentile(abs(depth / truth.seen_depth - 1), 90) < 0.02
        joints = transform(miniature.T_world_cam[0] @ invert(T), recording.people(last)[0].joints()[:22])
        assert joints == pytest.approx(miniature.take.motion.joints[miniature.count - 1], abs=0.025)
