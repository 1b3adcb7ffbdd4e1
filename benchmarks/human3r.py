"""Human3R on seeded weights, against the best rate that torch reaches for a matrix product in the same run.

    python benchmarks/human3r.py FOLDER [672S|896L] [DEVICE]

The checkpoint is written to FOLDER once, and each precision is then timed in a process of its own. The operations are
counted by torch, for 288 x 512 frames with the pointmap and the mask in every one.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path
from timeit import repeat

import numpy as np
import torch
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from unicon3r_cli.backends.human3r.config import Config, needed_shapes
from unicon3r_cli.backends.human3r.model import Human3r
from unicon3r_cli.backends.human3r.network import Network
from unicon3r_cli.core.process import tune_memory
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.media.photos import read_image

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from golden import DATA, released, seeded


def write(path):
    from standins import write_checkpoint

    text = released(path.stem.rpartition("_")[2])
    tensors = {key: torch.from_numpy(seeded(key, shape)) for key, shape in needed_shapes(Config.parse(text)).items()}
    tensors["downstream_head.mlp_classif.2.bias"] -= 9  # a seeded detector would find hundreds of people
    write_checkpoint(path, text, tensors)


def best_rate(device, dtype):
    x, w = (torch.randn(shape, device=device, dtype=dtype) for shape in ((1, 4096, 1, 1024), (4096, 1024)))
    routes = (lambda: F.linear(x, w), lambda: F.conv2d(x.permute(0, 3, 1, 2), w[..., None, None]))
    # Reading a value back waits for a GPU to finish.
    seconds = min(min(repeat(lambda r=route: r()[0, 0, 0, 0].item(), number=1, repeat=2)) for route in routes)
    return 2 * x.numel() * len(w) / seconds


def attention(query, key, *_, **__):
    return 4 * int(np.prod(query)) * key[-2]


def measure(path, device, precision):
    tune_memory()
    began = time.perf_counter()
    model = Human3r(Network.stored(path, device, precision == "bf16"))
    loaded, times, peaks = time.perf_counter() - began, [], []
    count = 6 if device == "cpu" else 160
    steps = model.predictions([Frame(0, read_image(DATA / "frames" / "frame-0.png"))] * (count + 1))
    rates, dtype = [], torch.bfloat16 if precision == "bf16" else torch.float32
    for _ in range(count):
        began = time.perf_counter()
        next(steps).get_maps()
        times.append(time.perf_counter() - began)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
        if device == "cpu" or not rates:
            rates.append(best_rate(device, dtype))
    seconds, rate = np.mean(times[count // 5 :]), max(rates)
    row = f"| {precision} | {loaded:.1f} | {seconds:.3g} | {peaks[1]:.2f}, {peaks[-1]:.2f} | {rate / 1e9:.0f} |"
    if device == "cpu":
        fused = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention}
        with FlopCounterMode(display=False, custom_mapping=fused) as counter:
            next(steps).get_maps()
        row += f" {counter.get_total_flops() / 1e9:.0f} | {counter.get_total_flops() / seconds / rate:.0%} |"
    print(row)


def main(folder, variant="672S", device="cpu", job=None):
    path = Path(folder) / f"human3r_{variant}.pth"
    if job == "write":
        write(path)
    elif job:
        measure(path, device, job)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        print("| Precision | Load, s | Frame, s | Peak GB, early and late | Best GFLOP/s | GFLOP | Share of the best |")
        for job in ("fp32", "bf16") if path.exists() else ("write", "fp32", "bf16"):
            subprocess.run([sys.executable, __file__, folder, variant, device, job], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
