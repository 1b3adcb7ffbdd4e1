import json

import numpy as np
import pytest
import torch

from unicon3r_cli.backends.downloads import DINOV2, fetch
from unicon3r_cli.body.keypoints import KEYPOINT, KEYPOINT_PARENTS
from unicon3r_cli.body.model import default_body
from unicon3r_cli.core.geometry import pixel_index
from unicon3r_cli.core.trained import quantised, read_trained, write_trained
from unicon3r_cli.data.crops.poses import pose_bank
from unicon3r_cli.data.crops.studio import Example, Studio
from unicon3r_cli.data.crops.wardrobe import Wardrobe
from unicon3r_cli.people.regression.model import PersonModel
from unicon3r_cli.people.regression.network import WEIGHTS_NAME
from unicon3r_cli.training.person_batches import Augmenter, Pool

KINDS = ("suit", "coat", "dress", "top", "bottom", "shoes", "hair", "hat", "eyes")
TRUNK = [KEYPOINT[name] for name in ("pelvis", "spine1", "spine2", "spine3", "neck", "head")]


@pytest.fixture(scope="module")
def wardrobe(tmp_path_factory):
    """The default body, with one vest for every kind of garment."""
    body = default_body()
    count = len(body.template)
    rng = np.random.default_rng(0)
    shapes = rng.normal(size=(5, 9)).astype(np.float32)
    stored = {
        "mean": np.r_[body.template, body.joint_template],
        "directions": np.r_[body.vertex_directions, body.joint_directions][..., 1:].transpose(2, 0, 1),
        "shapes": shapes,
        "project_shapes": shapes,
        "project_vertex": np.arange(count),
        "t_pose": body.template,
        "R_tpose_rest": np.tile(np.eye(3), (55, 1, 1)),
        "weights": 255 * body.weights.toarray(),
        "faces": body.faces,
        "uv": rng.random((len(body.faces), 3, 2)),
        "skins": np.full((1, 8, 8, 3), (200, 150, 130), np.uint8),
    }
    vest = np.isin(body.faces, body.part("chest")).all(1)
    for kind in KINDS:
        garment = {
            "faces": body.faces[vest],
            "uv": stored["uv"][vest],
            "anchors": np.arange(count)[:, None],
            "blend": np.ones((count, 1)),
            "offsets": np.full((count, 3), (0, 0, 0.01), np.float32),
            "hides": np.zeros(count, bool),
            "texture": np.full((8, 8, 4), 255, np.uint8),
        }
        stored |= {f"{kind}/vest/{name}": value for name, value in garment.items()}
    path = tmp_path_factory.mktemp("wardrobe") / "wardrobe.npz"
    np.savez(path, **stored)
    return path


@pytest.fixture(scope="module")
def studio(wardrobe):
    return Studio(Wardrobe(wardrobe), pose_bank([], 4, 100, 0), None, None)


@pytest.fixture(scope="module")
def examples(studio):
    return studio.examples(60, 1)


def share_on_the_mask(masks, keypoints):
    side = masks.shape[-1]
    found = []
    for mask, places in zip(masks, keypoints[:, TRUNK]):
        cells, inside = pixel_index((places + 1) * side / 2, mask.shape)
        found += list(mask[cells][inside] > 0.3 * masks.max())
    return np.mean(found)


def test_a_seed_decides_the_crops(studio, examples):
    assert all(map(np.array_equal, studio.examples(60, 1), examples))
    assert not np.array_equal(studio.examples(3, 2).image, examples.image[:3])


def test_labels_lie_on_the_person_that_is_drawn(examples):
    people = examples.present > 0
    assert share_on_the_mask(examples.mask[people], examples.keypoints[people]) > 0.8
    assert share_on_the_mask(examples.mask[people], np.roll(examples.keypoints[people], 7, 0) * 2) < 0.6


def test_mirrored_and_turned_views_keep_their_labels_true(examples):
    torch.manual_seed(0)
    people = Example(*(torch.from_numpy(x[examples.present > 0]) for x in examples))
    landmarks = torch.zeros(len(people.image), 33, 6)
    _, labels = Augmenter(torch.device("cpu"))((people, landmarks))
    assert share_on_the_mask(labels.mask.numpy(), labels.keypoints.numpy()) > 0.75

    parents = KEYPOINT_PARENTS[:22]
    rest = default_body().rest_joints(np.pad(labels.shape.numpy(), [(0, 0), (1, 0)]))[:, :22]
    bones = (labels.R_cam_joint.numpy()[:, parents] @ (rest - rest[:, parents])[..., None])[..., 0]
    points = labels.points_cam.numpy()[:, :22]
    assert abs(bones - (points - points[:, parents])).max() < 0.005
    # Turning and mirroring a picture changes nobody's height above their pelvis.
    heights = (labels.points_cam @ labels.up_cam[..., None])[:, KEYPOINT["head"]]
    assert torch.allclose(heights, (people.points_cam @ people.up_cam[..., None])[:, KEYPOINT["head"]], atol=1e-4)


def test_the_pool_holds_only_the_newest_crops(examples):
    pool = Pool(8)
    for first in range(0, 20, 5):
        lot = Example(*(torch.from_numpy(x[first : first + 5]) for x in examples))
        pool.add((lot, torch.arange(first, first + 5)))
    drawn, numbers = pool.draw(200)
    assert set(numbers.tolist()) == set(range(12, 20))
    assert np.array_equal(drawn.keypoints, examples.keypoints[numbers])


def test_quantised_weights_come_back_within_half_a_step(tmp_path):
    torch.manual_seed(0)
    tensors = {"matrix": torch.randn(400, 300) * torch.rand(400, 1), "bias": torch.randn(400)}
    write_trained(tmp_path / "weights.safetensors", quantised(tensors))
    read = read_trained(tmp_path / "weights.safetensors")
    assert (tmp_path / "weights.safetensors").stat().st_size < 130_000
    assert read.keys() == tensors.keys() and torch.equal(read["bias"], tensors["bias"])
    assert ((read["matrix"] - tensors["matrix"]).abs() <= tensors["matrix"].abs().amax(1, keepdim=True) / 253).all()


def test_the_command_trains_weights_that_the_model_loads(call_command, wardrobe, tmp_path):
    options = "--steps", 2, "--batch", 2, "--fresh", 2, "--device", "cpu"
    done = call_command("train", "person", "--wardrobe", wardrobe, "--out", tmp_path, *options)
    assert done.returncode == 0, done.stderr
    assert 0 < json.loads(done.stdout)["points"] < 1
    changes = [x for name, x in read_trained(tmp_path / WEIGHTS_NAME).items() if name.startswith("backbone.")]
    assert changes
    assert all(x.abs().max() > 0 for x in changes)
    assert torch.equal(
        PersonModel(fetch(DINOV2), torch.device("cpu"), tmp_path).network.queries,
        read_trained(tmp_path / WEIGHTS_NAME)["queries"],
    )


def test_a_file_that_is_no_wardrobe_is_named(call_command, tmp_path):
    np.savez(tmp_path / "other.npz", mean=np.zeros(3))
    done = call_command(
        "train", "person", "--wardrobe", tmp_path / "other.npz", "--out", tmp_path / "run", "--steps", 1
    )
    assert done.returncode == 1 and "other.npz is damaged, or not a wardrobe" in done.stderr
