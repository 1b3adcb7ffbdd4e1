"""The Hub's cache, as its own client lays it out."""

import hashlib

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

from unicon3r_cli import Unicon3rError
from unicon3r_cli.backends.downloads import HubFile, fetch

WHOLE = safetensors.numpy.save({"weight": np.ones(4)})
REVISION = "1" * 40
XET_HASH = "ab" * 32
FILE = HubFile("model", "owner/model", 1, "", REVISION)


@pytest.fixture(params=["plain", "xet", "without links"])
def cached(request, tmp_path, monkeypatch):
    """A file that came through Xet is stored under Xet's own hash, which is not its SHA-256."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda _: None)
    repository = tmp_path / "models--owner--model"
    path = repository / "snapshots" / REVISION / FILE.member
    blob = repository / "blobs" / hashlib.sha256(WHOLE).hexdigest()
    shared = tmp_path / "blobs" / XET_HASH[:2] / XET_HASH
    for place in (path, blob, shared):
        place.parent.mkdir(parents=True)
    if request.param != "without links":
        path.symlink_to(blob)
    if request.param == "xet":
        blob.symlink_to(shared)
    path.write_bytes(WHOLE)
    return path


def serve(monkeypatch, path, data):
    def download(*_, force_download, **__):
        if force_download:
            path.write_bytes(data)
        return str(path)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)


def test_a_cached_file_is_used_without_a_download(cached, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("it was fetched again"))
    assert fetch(FILE) == cached


def test_a_cached_file_that_is_cut_short_is_fetched_again(cached, monkeypatch):
    cached.write_bytes(WHOLE[:-1])
    serve(monkeypatch, cached, WHOLE)
    assert fetch(FILE).read_bytes() == WHOLE


def test_a_file_that_arrives_cut_short_is_refused(cached, monkeypatch):
    cached.write_bytes(WHOLE[:-1])
    serve(monkeypatch, cached, WHOLE[:-1])
    with pytest.raises(Unicon3rError, match="arrives damaged"):
        fetch(FILE)
