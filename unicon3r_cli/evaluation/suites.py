"""Each data set as a suite of clips to score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.data.datasets import emdb, rich_protocols, sloper4d, threedpw
from unicon3r_cli.data.datasets.bodies import Bodies
from unicon3r_cli.data.datasets.recording import Recording
from unicon3r_cli.evaluation import folder, scoring
from unicon3r_cli.evaluation.measures import Values
from unicon3r_cli.evaluation.smpl_space import SmplSpace
from unicon3r_cli.result import Result

Case = tuple[Path | Recording, Callable[[Result], Values], dict[str, str]]
"""An input, how to score its result, and what to say of it."""


@dataclass(frozen=True)
class Suite:
    protocol: str
    cases: dict[str, Callable[[], Case]]
    groups: dict[str, slice] = field(default_factory=dict)


def _synthetic(root: Path | None) -> Suite:
    from unicon3r_cli.evaluation import synthetic  # it needs the `train` extra

    clips = synthetic.clips(root)

    def case(number: int) -> Case:
        video = clips[number]()
        about = {"motion": video.take.name, "camera": ("fixed", "moving")[number % 2]}
        return synthetic.cached(video), partial(synthetic.score, video=video), about

    return Suite(
        "rendered clips of synthesised motion" + (" and captured motion" if root else ""),
        {f"{number:02d}": partial(case, number) for number in range(len(clips))},
        {"fixed": slice(0, None, 2), "moving": slice(1, None, 2)},
    )


def _labelled(dataset: str, root: Path, bodies: Bodies, protocol: str) -> Suite:
    recordings: Sequence[Recording]
    if dataset == "rich":
        recordings, subset = rich_protocols.selected(root, bodies, protocol)
    elif dataset == "3dpw":
        recordings = threedpw.recordings(root, bodies)
        subset = "the test split"
    elif dataset == "sloper4d":
        recordings = sloper4d.recordings(root, bodies)
        subset = "every sequence present"
    else:
        recordings = emdb.recordings(root, bodies, dataset)
        subset = f"the sequences marked {dataset}"
    if not recordings:
        raise Unicon3rError(f"{root} has no recording for {dataset} with {subset}")
    for recording in recordings:  # a wrong layout fails now, and not hours into the run
        recording.check()
    space = SmplSpace(bodies, dataset == "3dpw")

    def case(recording: Recording) -> Case:
        in_world = dataset not in ("3dpw", "emdb1")
        return recording, partial(scoring.score, recording=recording, space=space, in_world=in_world), {}

    return Suite(f"{subset}; {space.description}", {r.name: partial(case, r) for r in recordings})


def suite(dataset: str, root: Path | None, bodies: Path | None, protocol: str) -> Suite:
    if dataset == "synthetic" or root is None:
        return _synthetic(root)
    if dataset != "folder":
        return _labelled(dataset, root, Bodies(bodies or root), protocol)

    def case(reference: folder.Reference) -> Case:
        return reference.video, reference.score, {}

    cases = {reference.video.relative_to(root).as_posix(): reference for reference in folder.references(root)}
    return Suite("every video with a reference", {name: partial(case, x) for name, x in cases.items()})
