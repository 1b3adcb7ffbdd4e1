"""What can be checked of the GPU's code without one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from unicon3r_cli.backends.downloads import BLAZEPOSE, DETR, DINOV2, fetch
from unicon3r_cli.core import layers
from unicon3r_cli.core.imaging import resize
from unicon3r_cli.people.motion.model import MotionModel
from unicon3r_cli.people.tracking.detector import Detector
from unicon3r_cli.people.tracking.tflite import LiteRunner, TorchRunner
from unicon3r_cli.scene.model import SceneModel


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 5e-2)])
def test_the_pose_prior_in_torch_agrees_with_litert_for_each_person_of_a_batch(miniature, dtype, tolerance):
    picture = resize(miniature.pictures[0][:, 32:-32], 256, 256)
    pictures, path = [picture, picture[:, ::-1], np.roll(picture, 12, 0)], fetch(BLAZEPOSE)
    ours, theirs = TorchRunner(path, torch.device("cpu"), dtype), LiteRunner(path)
    with ThreadPoolExecutor(3) as threads:
        for got, want in zip(threads.map(ours, pictures), map(theirs, pictures)):
            assert [x.shape for x in got] == [x.shape for x in want]
            assert all(abs(a - b).mean() / max(abs(b).mean(), 1) < tolerance for a, b in zip(got, want))


class OffTheHost(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        output = operation(*args, **kwargs or {})
        assert not any(x.is_cpu for x in tree_leaves([args, output]) if isinstance(x, torch.Tensor)), operation
        return output


def test_no_network_touches_the_host_while_it_runs_so_each_can_be_a_cuda_graph(monkeypatch):
    """The meta device has shapes and no values, so reading one fails there."""
    meta = torch.device("meta")
    monkeypatch.setattr(layers, "load_file", lambda path, on: {k: x.to(on) for k, x in load_file(path).items()})
    image, crops = torch.empty(1, 3, 224, 448, device=meta), torch.empty(3, 256, 256, 3, dtype=torch.uint8, device=meta)
    cases = [
        (Detector(fetch(DETR), meta).run, [image], (100, 5)),
        (SceneModel(fetch(DINOV2), meta).run, [image, (16, 32)], (1, 64, 128)),
        (TorchRunner(fetch(BLAZEPOSE), meta).run, [crops], (3, 195)),
        (MotionModel(device="meta").tick, [torch.empty(3, 1288, device=meta)], (3, 3501)),
    ]
    for run, arguments, shape in cases:
        with torch.inference_mode(), OffTheHost():
            assert run(*arguments)[0].shape == shape
