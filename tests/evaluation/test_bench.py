"""The data sets' loaders and `bench`, on miniatures in the official layouts."""

import json
import os
import pickle
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from damage import DAMAGE
from standins import SMPLX_ORDER, dump
from typer.testing import CliRunner

import unicon3r_cli
from unicon3r_cli.backends.human3r.model import Human3r
from unicon3r_cli.cli.main import app
from unicon3r_cli.core.geometry import invert, project, rigid, to_axis_angle, to_matrix, transform
from unicon3r_cli.core.options import Options
from unicon3r_cli.core.pickles import read_pickle
from unicon3r_cli.data.datasets import bedlam, rich, rich_protocols
from unicon3r_cli.data.datasets.bodies import Bodies
from unicon3r_cli.evaluation import bench, folder, suites
from unicon3r_cli.evaluation.matching import greedy_matches
from unicon3r_cli.evaluation.measures import camera_figures, pooled
from unicon3r_cli.evaluation.smpl_space import SmplSpace
from unicon3r_cli.media.frames import Frame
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
        **dict.fromkeys(("image_size", "joint_names", "joint_confidence", "part_contact", "part_names")),
        shot=np.zeros(count, int),
        scene_shot=np.zeros(len(floor), int),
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
    assert np.max([value for name, value in figures.items() if "pjpe" in name or name == "pve_mm"]) < 0.01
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
    assert report["all"]["cuts"] == 0


def test_the_table_names_the_protocol_and_marks_the_paper_s_figures(call_command, roots, bodies, monkeypatch):
    monkeypatch.setenv("COLUMNS", "150")
    options = ["--root", roots["rich"], "--bodies", bodies.folder, "--protocol", "moving-all", "--limit", 1]
    done = call_command("bench", "--dataset", "rich", *options)
    assert done.returncode == 0, done.stderr
    for words in (
        "the moving camera, split train + val + test",
        "3 of its 40 views",
        "first 1 of 3",
        "UniCon3R (the paper's)",
        "81.5",
    ):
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
        result = SimpleNamespace(time=[0], shot=[0])
        pipeline = SimpleNamespace(
            name="compact", model=None, load=lambda: None, run=lambda name, _: ran.append(name) or result
        )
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


def test_with_no_data_it_says_how_to_get_it(call_command):
    done = call_command("bench", "--dataset", "rich")
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 5
    assert all(words in done.stderr for words in ("rich.is.tue.mpg.de", "test_hsc.zip", "scan_calibration"))


def test_a_wrong_layout_names_what_is_missing(roots, bodies, miniature, tmp_path):
    with pytest.raises(unicon3r_cli.Unicon3rError, match=r"expected pictures .*rich_release.test or .*images.test"):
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


@pytest.fixture
def own_rich(roots, tmp_path):
    """A copy to rearrange."""
    return shutil.copytree(roots["rich"], tmp_path / "rich")


def labels_scored(root, bodies, miniature):
    """The figures of RICH's one static view for a perfect result, and the protocol."""
    suite = suites.suite("rich", root, bodies.folder, "static")
    ((recording, score, _),) = (case() for case in suite.cases.values())
    return pooled([score(perfect(recording, miniature))]), suite.protocol


@pytest.mark.parametrize("pictures", ["test", "ps/project/multi-ioi/rich_release/test"])
@pytest.mark.parametrize("labels", ["test", "test_body"])
def test_rich_is_read_as_its_archives_unpack(pictures, labels, own_rich, bodies, miniature):
    for kind, place in {"images": pictures, "bodies": labels, "human_scene_contact": "test_hsc"}.items():
        shutil.copytree(own_rich / kind / "test", own_rich / place, dirs_exist_ok=True)
        shutil.rmtree(own_rich / kind)
    figures, protocol = labels_scored(own_rich, bodies, miniature)
    assert (figures["recall"], figures["f1"]) == (1, 1)
    assert figures["mpjpe_mm"] < 0.01
    assert "contact leaves out" not in protocol


def test_the_static_protocol_is_191_views_whatever_else_was_downloaded(bodies, tmp_path):
    left_out = ["Gym_010_mountainclimber1", "LectureHall_009_021_reparingprojector1"]
    for number, sequence in enumerate([*rich_protocols.FIXED_CAMERAS, *left_out]):
        dump(tmp_path / "test_body" / sequence / "00005" / "010.pkl", {})
        for camera in (*range(7), 10):  # one download can mix both layouts
            (tmp_path / rich.PICTURES[number % 2].format("test") / sequence / f"cam_{camera:02d}").mkdir(parents=True)
    views, words = rich_protocols.selected(tmp_path, bodies, "static")
    assert len(views) == 191
    assert "191 of its 191 views" in words
    assert len({view.sequence for view in views} - set(left_out)) == 50
    assert [view.number for view in views if view.sequence == "Gym_013_burpee4"] == [0, 4, 5, 6]


@pytest.mark.parametrize(
    ("sequence", "scan"),
    [
        ("LectureHall_009_021_reparingprojector1", "scan_yoga_scene_camcoord.ply"),
        ("LectureHall_010_plankjack1", "scan_yoga_scene_camcoord.ply"),
        ("LectureHall_021_sidebalancerun1", "scan_yoga_scene_camcoord.ply"),
        ("LectureHall_019_wipingchairs1", "scan_chair_scene_camcoord.ply"),
        ("LectureHall_018_wipingspray1", "scan_chair_scene_camcoord.ply"),
        ("LectureHall_020_wipingtable1", "scan_chair_scene_camcoord.ply"),
        ("Gym_011_cooking2", "scan_table_camcoord.ply"),
        ("Gym_011_dips1", "scan_camcoord.ply"),
        ("Pavallion_000_yoga2", "scan_camcoord.ply"),
    ],
)
def test_each_sequence_has_the_scan_that_the_toolkit_lists(sequence, scan, bodies, tmp_path):
    (tmp_path / "test" / sequence / "cam_00").mkdir(parents=True)
    dump(tmp_path / "test" / sequence / "00005" / "010.pkl", {})
    (view,) = rich.views(tmp_path, "test", bodies, lambda *_: True)
    assert view.scan == tmp_path / "scan_calibration" / sequence.partition("_")[0] / scan


def test_missing_contact_labels_are_stated_in_a_score_and_stop_training(own_rich, bodies, miniature, caplog):
    next((own_rich / "human_scene_contact" / "test").rglob("*.pkl")).unlink()
    figures, protocol = labels_scored(own_rich, bodies, miniature)
    assert figures["f1"] == 1
    assert "contact leaves out 1 of 5 frames" in protocol
    assert len(rich.recordings(own_rich, "test", bodies)) == 1
    assert len(caplog.messages) == 2
    assert all("1 of 5 frames" in message and "test_hsc" in message for message in caplog.messages)

    shutil.rmtree(own_rich / "human_scene_contact")
    figures, protocol = labels_scored(own_rich, bodies, miniature)
    assert "f1" not in figures
    assert "contact leaves out 5 of 5 frames" in protocol
    with pytest.raises(unicon3r_cli.Unicon3rError, match=r"expected contact labels .*train_hsc"):
        rich.recordings(own_rich, "train", bodies)


@pytest.mark.parametrize("name", ["smplx2smpl.pkl", "smplx_to_smpl.pkl"])
def test_the_transfer_matrix_is_used_under_either_name(name, bodies, tmp_path):
    shutil.copy(bodies.path("smpl", "neutral"), tmp_path)
    smplx = bodies.body("smplx", "male")
    matrix = np.eye(6890, len(smplx.template), 7, np.int8)
    dump(tmp_path / "utils" / name, {"matrix": matrix})
    space = SmplSpace(Bodies(tmp_path), h36m=False)
    assert f"SMPL-X by {name}" in space.description
    assert np.array_equal((space.transfer(smplx) @ smplx.template)[:9], smplx.template[7:16])
    dump(tmp_path / "utils" / name, {"matrix": matrix[:9]})
    with pytest.raises(unicon3r_cli.Unicon3rError, match=f"{name} to be 6890 x"):
        SmplSpace(Bodies(tmp_path), h36m=False).transfer(smplx)


def test_people_are_matched_nearest_first_from_a_box_overlap_of_a_twentieth():
    def at(*lefts):
        return np.array([[[left, 0], [left + 100, 200]] for left in lefts], float)

    assert greedy_matches(at(90), at(0)) == {0: 0}  # the overlap is 10 / 190
    assert greedy_matches(at(91), at(0)) == {}
    # Pairing them in order would cost less in all.
    assert greedy_matches(at(20, 70), at(0, 30)) == {1: 0, 0: 1}
    assert greedy_matches(at(20), at(0, 30)) == {1: 0}


@pytest.mark.parametrize(
    ("dataset", "every", "words"),
    [
        ("rich", None, "state never reset"),
        ("emdb2", 50, "state reset every 50 frames"),
        ("emdb1", 100, "state reset every 100 frames"),
        ("3dpw", 100, "state reset every 100 frames"),
    ],
)
def test_human3r_s_state_is_reset_as_each_data_set_s_protocol_has_it(dataset, every, words, tmp_path, monkeypatch):
    def run(source, options):
        assert not list(model.observe([Frame(0, np.zeros((9, 9, 3), np.uint8))]))
        return SimpleNamespace(time=[0], shot=[0])

    monkeypatch.setenv("UNICON3R_CACHE", str(tmp_path))
    model = Human3r(network=None)
    asked = []
    monkeypatch.setattr(model, "steps", lambda frames, reset_every: asked.append(reset_every) or [])
    pipeline = SimpleNamespace(name="human3r-672s", model=model, load=lambda: None, run=run)
    suite = suites.Suite("all", {"clip": lambda: (None, lambda _: {}, {})})
    report = bench.run(suite, pipeline, Options(), {"dataset": dataset}, None, lambda *_: None)
    assert asked == [every]
    assert report["protocol"] == f"all; {words}"


def with_cut(result, first):
    """From this frame on, in another world: turned, 3 m along, and with its floor 30 cm higher."""
    T = rigid(to_matrix(np.array([0, 1.0, 0])), np.array([3, 0.3, 0]))
    shot = (np.arange(len(result.time)) >= first).astype(int)
    rows = shot[result.frame] == 1
    T_world_cam, pose, joints = (x.copy() for x in (result.T_world_cam, result.pose, result.joints))
    T_world_cam[first:] = T @ T_world_cam[first:]
    pose[rows, 0] = to_axis_angle(T[:3, :3] @ to_matrix(pose[rows, 0]))
    joints[rows] = transform(T, joints[rows])
    return replace(
        result,
        shot=shot,
        T_world_cam=T_world_cam,
        pose=pose,
        joints=joints,
        translation=result.translation + joints[:, 0] - result.joints[:, 0],
        scene_points=np.r_[result.scene_points, transform(T, result.scene_points)],
        scene_axes=np.r_[result.scene_axes, result.scene_axes],
        scene_shot=np.r_[result.scene_shot, result.scene_shot + 1],
    )


def test_nothing_is_aligned_or_compared_across_a_cut(roots, bodies, miniature):
    (case,) = suites.suite("emdb2", roots["emdb2"], bodies.folder, "static").cases.values()
    recording, score, _ = case()
    result = perfect(recording, miniature)
    whole, cut = (pooled([score(x)]) for x in (result, with_cut(result, 3)))
    assert max(cut["wa_mpjpe_mm"], cut["w_mpjpe_mm"], cut["rte_percent"]) < 0.1
    assert cut["slide_mm"] < 10
    assert "jitter" not in cut  # neither shot has four frames
    for name in ("float_cm", "penetration_cm", "pen_max_cm", "collision_percent"):
        assert cut[name] == pytest.approx(whole[name], abs=0.01)

    path = np.array([rigid(np.eye(3), np.array([x, x * x, 0])) for x in np.linspace(0, 1, miniature.count)])
    errors = camera_figures(with_cut(replace(result, T_world_cam=path), 3), path)
    assert errors == pytest.approx({"ate_cm": 0, "rotation_degrees": 0, "scale_error": 0}, abs=1e-4)


def test_where_people_stand_is_aligned_in_each_shot(roots, bodies, miniature, tmp_path):
    result = perfect(rich.recordings(roots["rich"], "train", bodies)[0], miniature)
    walked = np.array([[0.1 * frame, 0, 0.02 * frame**2] for frame in range(len(result.time))])
    result = replace(result, joints=result.joints + walked[:, None])
    pixels = project(miniature.K, transform(invert(result.T_world_cam[0]), result.joints[:, 0]))
    places = result.joints[:, 0].copy()
    places[:, 1] = result.joints[..., 1].min(1)
    arrays = {"boxes": [np.c_[pixels - 50, pixels + 50]], "ground_points": [places]}
    np.savez(tmp_path / "gt.npz", K=miniature.K, world_from_cam=result.T_world_cam, **arrays)
    figures = pooled([folder.Reference(tmp_path / "a.mp4", tmp_path / "gt.npz").score(with_cut(result, 3))])
    assert (figures["recall"], figures["position_m"], figures["scale_error"]) == (1, 0, 0)
