"""Memory that runs out while a model loads."""

import subprocess
import sys

import pytest
import torch

from unicon3r_cli.core.errors import ModelError, Unicon3rError, enough_memory
from unicon3r_cli.core.layers import choose_device

LOADER = """
import argparse, os, resource, psutil, torch
from pathlib import Path
from unicon3r_cli.core.errors import Unicon3rError, enough_memory
from unicon3r_cli.people.tracking.tflite import LiteRunner
from unicon3r_cli.backends.downloads import BLAZEPOSE, DINOV2, fetch
from unicon3r_cli.backends.human3r.checkpoint import read_container
from unicon3r_cli.core.layers import read_tensors

prior = fetch(BLAZEPOSE)
fetch(DINOV2)  # now, so that no download is needed under the limit
torch.save({"args": argparse.Namespace(model=""), "model": {"a": torch.zeros(10**7)}}, "a.pth")
loads = lambda: LiteRunner(prior), lambda: read_tensors(fetch(DINOV2), "cpu"), lambda: read_container(Path("a.pth"))
for load in loads:
    for megabytes in (8, 14, 20, 30):
        if os.fork():
            os.wait()
            continue
        limit = psutil.Process().memory_info().vms + (megabytes << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        try:
            with enough_memory("loading"):
                load()
        except Unicon3rError as error:
            print(error, flush=True)
        os._exit(0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on a process's memory")
def test_a_model_that_does_not_fit_is_not_called_damaged(tmp_path):
    done = subprocess.run([sys.executable, "-c", LOADER], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.splitlines()) == {"ran out of memory while loading"}


def test_a_gpu_that_is_full_is_not_called_unusable(monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(torch, "zeros", full)
    with pytest.raises(Unicon3rError, match=r"^ran out of memory while loading$"), enough_memory("loading"):
        choose_device("cuda")


def test_the_innermost_account_is_kept():
    with pytest.raises(ModelError, match=r"while loading$"), enough_memory("running"):
        try:
            with enough_memory("loading"):
                raise MemoryError
        except Unicon3rError as error:
            raise ModelError(str(error)) from error
