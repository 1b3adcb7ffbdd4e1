"""A stored contact pathway: version 1 goes on loading, and a bad file is named.

`PYTHONPATH=tests python tests/backends/test_checkpoint.py` wrote the fixture and its outputs. A new format version
gets new files beside them.
"""

import lzma
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from damage import DAMAGE
from golden import DATA, Golden, seeded
from safetensors.torch import load_file, save_file

from unicon3r_cli import Unicon3rError
from unicon3r_cli.backends.human3r.adapter import Adapter
from unicon3r_cli.backends.human3r.model import Human3r
from unicon3r_cli.backends.human3r.network import Network
from unicon3r_cli.contacts.pathway import Parts
from unicon3r_cli.core.trained import write_trained
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.media.photos import read_image

FIXTURE, OUTPUTS = DATA.parent / "contact_pathway_v1.safetensors.xz", DATA.parent / "contact_pathway_v1_outputs.npz"


def tiny_network(golden):
    return Network(golden.config, golden.tensors, torch.device("cpu"), False)


@torch.inference_mode()
def outputs(golden, path):
    """Of the second frame, which reads the first one's pointmap and contact."""
    model = Human3r(tiny_network(golden), path)
    frames = [Frame(0, read_image(DATA / "frames" / f"frame-{n}.png")) for n in range(2)]
    *_, (_, _, step, _, _) = model.steps(frames, 160)
    values = {"contact": step.contact_logits[:, model.adapter.nearest], "mask": step.mask_logits[::8, ::8]}
    return {name: x.numpy() for name, x in (values | step.bodies._asdict()).items()}


@pytest.fixture
def checkpoint(tmp_path):
    (path := tmp_path / "contact_pathway.safetensors").write_bytes(lzma.decompress(FIXTURE.read_bytes()))
    return path


def test_version_1_loads_whole_and_gives_its_stored_outputs(golden, checkpoint):
    stored, loaded = load_file(checkpoint), Adapter.stored(tiny_network(golden), checkpoint).state_dict()
    assert stored["format_version"] == 1
    assert loaded.keys() == stored.keys()
    assert all(torch.equal(loaded[name], stored[name]) for name in stored)
    got = outputs(golden, checkpoint)
    assert len(got["contact"]) >= 2
    for name, want in np.load(OUTPUTS).items():
        np.testing.assert_allclose(got[name], want, rtol=0, atol=5e-4 * abs(want).max(), err_msg=name)


def test_one_with_no_version_and_no_checksum_loads(golden, checkpoint, tmp_path):
    tensors = load_file(checkpoint)
    del tensors["format_version"]
    save_file(tensors, tmp_path / "plain.safetensors")
    loaded = Adapter.stored(tiny_network(golden), tmp_path / "plain.safetensors").state_dict()
    assert all(torch.equal(loaded[name], tensors[name]) for name in tensors)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_one_says_so(golden, checkpoint, damage):
    checkpoint.write_bytes(DAMAGE[damage](checkpoint.read_bytes()))
    with pytest.raises(Unicon3rError, match=r"contact_pathway.safetensors is damaged.*copy it again"):
        Adapter.stored(tiny_network(golden), checkpoint)


@pytest.mark.parametrize(
    ("name", "tensor", "words"),
    [
        ("format_version", torch.tensor(2), "from a newer unicon3r, with format version 2: upgrade"),
        ("pathway.gate.0.bias", torch.full((48,), torch.nan), "damaged: some of its weights are not finite"),
        ("pathway.gate.0.bias", None, "pathway.gate.0.bias is missing"),
        ("parts", torch.ones(5), r"parts is \(5,\)"),
        ("backbone", torch.tensor([1024, 896]), "give --model human3r-896l"),
        ("nearest", None, "not written by `unicon3r train contact`"),
    ],
)
def test_one_that_is_newer_or_does_not_fit_says_so(golden, checkpoint, tmp_path, name, tensor, words):
    tensors = load_file(checkpoint) | {name: tensor}
    write_trained(tmp_path / "other.safetensors", {key: x for key, x in tensors.items() if x is not None})
    with pytest.raises(Unicon3rError, match=words):
        Adapter.stored(tiny_network(golden), tmp_path / "other.safetensors")


def write_fixture():
    """Even the tiny model's checkpoint is 19 MB. Each tensor repeats 251 seeded values, so that it compresses."""
    golden = Golden()
    adapter = Adapter(tiny_network(golden), 500, torch.arange(3000) * 7 % 500, Parts())
    for name, parameter in adapter.named_parameters():
        values = seeded(name.replace("/", "."), parameter.shape)
        parameter.data = torch.from_numpy(np.resize(values.ravel()[:251], values.shape))
    with tempfile.TemporaryDirectory() as folder:
        write_trained(path := Path(folder) / "checkpoint.safetensors", adapter.state_dict())
        FIXTURE.write_bytes(lzma.compress(path.read_bytes()))
        np.savez_compressed(OUTPUTS, **outputs(golden, path))


if __name__ == "__main__":
    write_fixture()
