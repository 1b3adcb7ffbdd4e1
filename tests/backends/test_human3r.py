"""Human3R on seeded weights: against the reference's outputs, and through the command."""

import hashlib
import json
import os
import pickle
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
import trimesh
from conftest import run_command
from golden import BFLOAT16_TOLERANCE, DATA, write_noise_body
from standins import write_checkpoint

import unicon3r_cli
from unicon3r_cli.backends.human3r import images
from unicon3r_cli.backends.human3r.checkpoint import read_checkpoint, read_container
from unicon3r_cli.backends.human3r.config import Config, needed_shapes
from unicon3r_cli.backends.human3r.identities import Identities
from unicon3r_cli.backends.human3r.observer import Observer
from unicon3r_cli.backends.human3r.pointmap import fit_focal
from unicon3r_cli.core.geometry import to_matrix
from unicon3r_cli.core.options import Options
from unicon3r_cli.core.transformer import rotary_table, turned
from unicon3r_cli.evaluation import backbone, measures, synthetic
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.media.photos import read_image
from unicon3r_cli.pipeline import Pipeline

RELEASED = Config(1024, 24, 16, 768, 12, 12, 768, 896, "RoPE100", msk_head=True)


@pytest.fixture(scope="module")
def noise_body(tmp_path_factory):
    return write_noise_body(tmp_path_factory.mktemp("body") / "body.npz")


@pytest.fixture(scope="module")
def weights_dir(golden, tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    write_checkpoint(folder / "human3r_672S.pth", golden.meta["model"], golden.tensors | {"unused": torch.ones(3)})
    return folder


@pytest.mark.parametrize("run", ["plain", "ttt3r", "half", "reset", "portrait"])
def test_each_run_matches_the_reference(golden, noise_body, run):
    errors = golden.errors(run, noise_body, golden.model())
    assert len(errors) >= 35
    assert {name: error for name, error in errors.items() if not error <= 1} == {}  # NaN is an error too


def test_the_unit_cases_match_the_reference(golden):
    stored = golden.stored
    for width in (64, 48):
        table = rotary_table(torch.from_numpy(stored["unit/rope_pos"]), width, 100.0)
        got = turned(torch.from_numpy(stored[f"unit/rope{width}/in"]).view(1, 6, -1), table)
        assert golden.error(f"unit/rope{width}/out", got) < 1e-4
    for name, side in [("square", 160), ("small", 160), ("small", 512), ("portrait", 512)]:
        picture = images.scene_picture(read_image(DATA / "frames" / f"{name}.png"), side)
        scene = images.scene_input(torch.from_numpy(picture[None]))
        assert golden.error(f"unit/pre/{name}-{side}/scene_input", scene) < 1e-4
        assert golden.error(f"unit/pre/{name}-{side}/human_input", images.human_input(scene, 224)) < 1e-4
    identities = Identities(96)
    for frame in range(6):
        assert identities(stored[f"unit/track/{frame}/tokens"]).tolist() == stored[f"unit/track/{frame}/ids"].tolist()
    assert golden.error("unit/focal/out", fit_focal(stored["unit/focal/points"])) < 1e-4


def test_bfloat16_finds_the_same_people_in_much_the_same_places(golden):
    assert 0 < golden.bfloat16_error() < BFLOAT16_TOLERANCE


@pytest.mark.parametrize(
    ("backbone", "count", "digest"),
    [("s", 1239, "148f0373bddefb4e"), ("b", 1239, "ff0e153b12b45faf"), ("l", 1407, "45d429e718780d34")],
)
def test_the_needed_tensors_are_those_of_the_released_models(backbone, count, digest):
    """The digests are of the reference's own tables. 672L and 896L have the same."""
    shapes = sorted(needed_shapes(replace(RELEASED, backbone=f"dinov2_vit{backbone}14")).items())
    assert len(shapes) == count
    text = " ".join(f"{name} {'x'.join(map(str, shape))}" for name, shape in shapes)
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == digest


def test_a_checkpoint_is_read_without_running_anything_and_its_faults_are_named(golden, tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    text, tensors = read_container(DATA / "container-sample.pth")
    assert Config.parse(text) == RELEASED
    assert len(tensors) == 2
    path, hostile = tmp_path / "bad.pth", f"C(state_size=__import__('os').mkdir({str(tmp_path / 'made')!r}))"
    for write, words in [
        (
            lambda: write_checkpoint(path, text, {"pose_token": torch.ones(2)}),
            r"pose_token is \(2,\) .* reg\S* is missing",
        ),
        (lambda: write_checkpoint(path, hostile, {}), "cannot use the configuration"),
        (lambda: write_checkpoint(path, text.replace("'dpt'", "'linear'"), {}), "head_type"),
        (lambda: torch.save({"args": Hostile()}, path), "not safe to load: .*mkdir"),
        (lambda: torch.save({"weights": torch.ones(1)}, path), "not a Human3R checkpoint"),
        (lambda: path.write_bytes(pickle.dumps(Hostile())), "damaged"),
    ]:
        write()
        with pytest.raises(unicon3r_cli.Unicon3rError, match=words):
            read_checkpoint(path)
    assert not (tmp_path / "made").exists()


@pytest.fixture
def hub(weights_dir, tmp_path):
    """A Hub on loopback that has the smallest model only. Gives the environment that points at it."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            found = self.path == "/faneggg/human3r/resolve/main/human3r_672S.pth"
            self.send_response(200 if found else 403)
            size = (weights_dir / "human3r_672S.pth").stat().st_size * found
            for name, value in {
                "Content-Length": size,
                "ETag": '"' + "b" * 64 + '"',
                "X-Repo-Commit": "a" * 40,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            return found

        def do_GET(self):
            if self.do_HEAD():
                self.wfile.write((weights_dir / "human3r_672S.pth").read_bytes())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield {
            "HF_ENDPOINT": address,
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "no_proxy": "127.0.0.1",
            "HF_TOKEN": "",
            "HF_HUB_ETAG_TIMEOUT": "30",
        }
        server.shutdown()


def test_a_model_goes_from_the_hub_to_a_glb(hub, tmp_path):
    (tmp_path / "clip").mkdir()
    for number in range(3):
        shutil.copy(DATA / "frames" / f"frame-{number}.png", tmp_path / "clip")
    done = run_command("reconstruct", "clip", "--model", "human3r-672s", cwd=tmp_path, **hub)
    assert done.returncode == 0, done.stderr
    assert "3390 MB, non-commercial" in done.stderr.splitlines()[0]
    result = unicon3r_cli.load(tmp_path / "clip.npz")
    assert len(result.time) == 3
    assert np.isfinite(result.joints).all()
    assert abs(result.pose[:, 25:]).max() > 0.1
    assert "masked pointmap" in result.meta["guessed"]["stature"]
    assert len(trimesh.load(tmp_path / "clip.glb").geometry) > len(result.people) >= 2

    cached = next((tmp_path / "hub").rglob("human3r_672S.pth"))
    size = cached.stat().st_size
    os.truncate(cached, size // 2)
    assert run_command("models", "download", "--model", "human3r-672s", **hub).returncode == 0
    assert cached.stat().st_size == size

    done = run_command("reconstruct", "clip", "--model", "human3r-896l", cwd=tmp_path, **hub)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 2
    assert all(words in done.stderr.splitlines()[1] for words in ("403", "--weights-dir", "compact"))


def test_without_contact_the_bodies_are_the_backbone_s_own(golden, weights_dir, bodies, tmp_path):
    photo, body = DATA / "frames" / "frame-1.png", bodies.path("smplx", "neutral")
    ((_, _, step, _, _),) = golden.model().steps([Frame(0, read_image(photo))])
    result = unicon3r_cli.contact(photo, model="human3r-672s", weights_dir=weights_dir, body=body, contact=False)
    T = result.T_world_cam[0]
    assert (result.joints[:, 15] - T[:3, 3]) @ T[:3, :3] == pytest.approx(step.bodies.head_cam.numpy(), abs=1e-3)
    assert to_matrix(result.pose[:, 1:]) == pytest.approx(step.bodies.rotations[:, 1:].numpy(), abs=1e-3)
    assert result.shape == pytest.approx(step.bodies.shape.numpy(), abs=1e-3)
    assert not result.contact.any()


def test_the_user_s_smplx_file_is_worn_and_needed_again_for_meshes(call_command, walker_photo, bodies, tmp_path):
    body, default = bodies.path("smplx", "neutral"), unicon3r_cli.contact(walker_photo)
    done = call_command("contact", walker_photo, "--body", body, "--json", "-o", "a.npz", "-o", "a.glb", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["people"][0]["parts"]["left_foot"] > 0.5
    result = unicon3r_cli.load(tmp_path / "a.npz", body=body)
    assert result.joints[:, :22] == pytest.approx(default.joints[:, :22], abs=0.04)
    assert result.mesh(0)[:, 1].min() == pytest.approx(default.mesh(0)[:, 1].min(), abs=1e-3)
    assert result.mesh(0)[result.contact[0] > 127, 1].max() < result.mesh(0)[:, 1].min() + 0.15
    with pytest.raises(unicon3r_cli.Unicon3rError, match="SMPL-X file that it was made with"):
        unicon3r_cli.load(tmp_path / "a.npz").mesh(0)
    with pytest.raises(unicon3r_cli.Unicon3rError, match="55 joints: it has 24"):
        unicon3r_cli.contact(walker_photo, body=bodies.path("smpl", "neutral"))


def test_a_floating_body_is_grounded_with_its_own_rotations_and_stature(textures):
    video, figures = synthetic.clip(1, [], textures), {}
    predictions = list(backbone.predictions(video, np.random.default_rng(1)))
    for contact in (False, True):
        evidence = map(Observer(None, None, contact), predictions)
        result = Pipeline(model="human3r-672s", contact=contact).build(evidence, Options(), {})
        figures[contact] = measures.pooled([synthetic.score(result, video, by_order=True)])
        assert to_matrix(result.pose[:, 1:]) == pytest.approx(
            np.array([p.rotations[0, 1:] for p in predictions]), abs=1e-4
        )
    assert figures[False]["float_cm"] > 20
    assert figures[True]["float_cm"] < 5.5
    assert figures[True]["penetration_cm"] < 1.6
    assert figures[True]["f1"] > 0.7
    assert result.body.stature(result.shape[0]) == pytest.approx(result.body.stature(video.take.motion.shape), abs=0.06)
