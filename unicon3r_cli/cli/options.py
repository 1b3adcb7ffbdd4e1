"""Options and checks that several commands share."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.options import BoneNaming, ModelName, NamedFormat, Precision, Up


def folder(help: str) -> Any:
    return typer.Option(metavar="DIR", exists=True, file_okay=False, help=help)


OUT_HELP = (
    "A .glb, .npz, .bvh, .trc, .c3d, .mot, .obj, .ply, .tum, .csv, .mp4 or .png to write. May repeat. "
    "{stem} stands for the input's name."
)
Out = Annotated[list[Path] | None, typer.Option("--out", "-o", metavar="PATH", help=OUT_HELP)]
FormatName = Annotated[NamedFormat | None, typer.Option(help="For an --out that is an .npz, a .csv or a folder.")]
Surface = Annotated[bool, typer.Option("--surface", help="In GLB and PLY, the scene as a surface to collide with.")]
UpAxis = Annotated[
    Up | None, typer.Option(help="The axis that points up. Without it, the scene follows the motion written with it.")
]
Origin = Annotated[bool, typer.Option("--origin", help="Start the main person over the origin, facing +X.")]
Names = Annotated[BoneNaming, typer.Option(help="Whose names the bones have: mixamo for GLB and BVH, lafan1 for BVH.")]
Character = Annotated[
    Path | None,
    typer.Option(metavar="FILE", readable=False, help="Your rigged humanoid, as GLB or VRM, to act in a GLB."),
]
KeepPops = Annotated[bool, typer.Option("--keep-pops", help="In GLB, BVH and AMASS, leave the pelvis's jolts in.")]
Robot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="For --format mujoco: a Unitree G1's MJCF, or a table of joints.")
]
ResultFile = Annotated[Path, typer.Argument(metavar="RESULT.npz", readable=False, help="From `reconstruct`.")]
Device = Annotated[
    str, typer.Option(metavar="NAME", help="cpu, cuda, cuda:1, mps, ...; auto takes a GPU where there is one.")
]
WeightsDir = Annotated[Path | None, folder("A folder to look in first for models.")]
Model = Annotated[ModelName, typer.Option(help="regression needs weights of your own. Human3R is non-commercial.")]
Checkpoint = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="From `train contact`: a file, its run's folder, or a Hub repository."),
]
BodyFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Your licensed SMPL-X file, to use as the body.")]
PrecisionName = Annotated[Precision | None, typer.Option(help="Of Human3R's arithmetic: fp32 unless you ask.")]
NoContact = Annotated[bool, typer.Option("--no-contact", help="The model's own bodies, uncorrected, as a baseline.")]
Refine = Annotated[bool, typer.Option("--refine", help="Then adjust the camera and placement over the whole clip.")]
Focal = Annotated[
    str | None,
    typer.Option(
        metavar="PIXELS|MM", help="The focal length, if you know it: pixels, or a 35 mm equivalent like 26mm."
    ),
]
Height = Annotated[
    list[str] | None,
    typer.Option(metavar="[ID=]METRES", help="The main person's stature, or person ID's. Sets the scale. May repeat."),
]
Start = Annotated[float, typer.Option(metavar="S", help="Skip this many seconds.")]
End = Annotated[float | None, typer.Option(metavar="S", help="Stop this many seconds into the clip.")]
Fps = Annotated[
    float | None, typer.Option(metavar="N", help="Use at most N frames a second. For a folder, its rate (30).")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
TexturesDir = Annotated[Path | None, folder("Photographs of surfaces.")]
BodiesDir = Annotated[Path | None, folder("Your licensed SMPL and SMPL-X files, which the labels need.")]


def need_renderer(library: str = "embreex") -> None:
    if find_spec(library) is None:
        raise Unicon3rError('rendering needs the "train" extra: run uv tool install ".[train]" in a clone')
