from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from unicon3r_cli.imaging import resize
from unicon3r_cli.models.compact.tflite import LiteRunner, TorchRunner
from unicon3r_cli.models.downloads import BLAZEPOSE, fetch


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 5e-2)])
def test_the_pose_prior_in_torch_agrees_with_litert_for_each_person_of_a_batch(miniature, dtype, tolerance):
    picture = resize(miniature.pictures[0][:, 32:-32], 256, 256)
    pictures, path = [picture, picture[:, ::-1], np.roll(picture, 12, 0)], fetch(BLAZEPOSE)
    ours, theirs = TorchRunner(path, torch.device("cpu"), dtype), LiteRunner(path)
    with ThreadPoolExecutor(3) as threads:
        for got, want in zip(threads.map(ours, pictures), map(theirs, pictures)):
            assert [x.shape for x in got] == [x.shape for x in want]
            assert max(abs(a - b).mean() / max(abs(b).mean(), 1) for a, b in zip(got, want)) < tolerance
