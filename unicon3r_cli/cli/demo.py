"""`unicon3r demo`."""

from pathlib import Path

from unicon3r_cli.cli.options import Device, Out, WeightsDir
from unicon3r_cli.cli.reconstruct import reconstruct
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.options import Export

PREVIEW = Path("demo_preview.mp4")


def demo(out: Out = None, device: Device = "auto", weights_dir: WeightsDir = None) -> None:
    """Fetch a sample clip and reconstruct it. Without --out, writes demo.glb, demo.npz and demo_preview.mp4 here."""
    from unicon3r_cli import export
    from unicon3r_cli.backends.downloads import SAMPLE_CLIP, fetch
    from unicon3r_cli.export.inputs import Inputs

    if not out:
        results = export.default_paths("demo")
        if PREVIEW.exists() and not any(path.exists() for path in results):  # a video has no mark of ours
            raise Unicon3rError(f"{PREVIEW} exists, and no demo was run here: name the outputs with --out")
        out = [*results, PREVIEW]
    for output in export.outputs(out, SAMPLE_CLIP.path, Export(), Inputs([SAMPLE_CLIP.path])):
        output.check_place()
    reconstruct([str(fetch(SAMPLE_CLIP, weights_dir))], out, device=device, weights_dir=weights_dir)
