"""`unicon3r demo`."""

from pathlib import Path

from unicon3r_cli.cli.options import Device, Out, WeightsDir
from unicon3r_cli.cli.reconstruct import reconstruct
from unicon3r_cli.options import Export


def demo(out: Out = None, device: Device = "auto", weights_dir: WeightsDir = None) -> None:
    """Fetch a sample clip and reconstruct it. Without --out, writes demo.glb, demo.npz and demo_preview.mp4 here."""
    from unicon3r_cli import export
    from unicon3r_cli.models.downloads import SAMPLE_CLIP, fetch

    out = out or [*export.default_paths("demo"), Path("demo_preview.mp4")]
    export.check(out, SAMPLE_CLIP.path, Export())
    reconstruct([fetch(SAMPLE_CLIP, weights_dir)], out, device=device, weights_dir=weights_dir)
