"""Reconstruct the reference clips, score them, and write the tables of docs/measurements.md.

    python benchmarks/accuracy.py REFERENCES OUT [TABLE ...]

REFERENCES holds `score.py`, `cases.py` and the `data/` that docs/measurements.md describes. None of that is part of
this repository. OUT keeps the results: give a new folder for fresh runs, or the same one to carry on after a stop.
"""

import argparse
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path

import numpy as np

import unicon3r_cli
from unicon3r_cli.core.options import ModelName, Options
from unicon3r_cli.pipeline import Pipeline

PAGE = Path(__file__).parents[1] / "docs" / "measurements.md"
BODY_SETS = {
    "OpenCap laboratory": "opencap_lab_*",
    "LAAS Parkour": "parkour/*",
    "OpenCap, two phones": "opencap_two_*",
    "Pose2Sim balance": "pose2sim_balance",
}
STEADY_CLIPS = {
    "Sitting down and standing up": "sit_stand_chair",
    "Juggling a football": "juggle_ball",
    "Squats, at 5 FPS": "squats",
    "Dips on a bench, at 10 FPS": "bench_dips",
}
CAMERA_CLIPS = {
    "7-Scenes kitchen: handheld, 3.7 m": "7scenes_kitchen",
    "HoloLens room: an 18 m walk at 5 FPS": "hololens_room",
    "The next 11 m of that walk": "hololens_later",
    "TUM `fr1/rpy`: fast rotation within 0.2 m": "tum_fr1_rpy",
}
Rows = Iterator[list[str]]
"""A table's headings, then its rows."""


def means(scores: Iterable[dict[str, float]], formats: dict[str, str]) -> list[str]:
    scores = list(scores)
    return [format(np.nanmean([score[name] for score in scores]), spec) for name, spec in formats.items()]


class Tables:
    def __init__(self, references: Path, out: Path, person_weights: Path | None) -> None:
        sys.path.insert(0, str(references))
        self.scorer = import_module("score")
        self.hard_cases = import_module("cases")
        self.data = references / "data"
        self.out = out
        self.models: dict[ModelName, Pipeline] = {"compact": Pipeline()}
        if person_weights:
            self.models["regression"] = Pipeline(weights_dir=person_weights, model="regression")

    def result(self, source: Path, model: ModelName = "compact", **options: bool) -> Path:
        path = self.out / model / f"{'_'.join([*options, source.parent.name, source.stem])}.npz"
        if not path.exists():
            print(f"{model}: {source}", file=sys.stderr, flush=True)
            unicon3r_cli.save(self.models[model].run(source, Options(**options)), path)
        return path

    def labelled(self, kind: str, pattern: str, model: ModelName) -> Iterator[dict[str, float]]:
        for video in sorted(self.data.glob(f"people/{pattern}/*.mp4")):
            yield self.scorer.score(kind, self.result(video, model), video.with_suffix(".npz"))

    def bodies(self) -> Rows:
        formats = {"pa_mpjpe_mm": ".0f", "wa_mpjpe_mm": ".0f", "knee_error_deg": ".1f", "reprojection_mm": ".0f"}
        formats |= {"slide_mm": ".1f", "jitter": ".0f", "recall": ".2f"}
        yield ["Set", "Model", "PA-MPJPE", "WA-MPJPE", "Knee", "Reprojection", "Slide", "Jitter", "Recall"]
        for name, pattern in BODY_SETS.items():
            for model in self.models:
                yield [name, model, *means(self.labelled("body", pattern, model), formats)]

    def contact(self) -> Rows:
        yield ["Model", "Feet", "Hands"]
        for model in self.models:
            videos = sorted(self.data.glob("people/parkour/*/*.mp4"))
            pairs = [(np.load(self.result(video, model)), np.load(video.with_suffix(".npz"))) for video in videos]
            scores = self.scorer.contact(*(self.scorer.touches(dict(got), dict(want)) for got, want in pairs))
            yield [model, *means([scores], {"feet_f1": ".2f", "hands_f1": ".2f"})]
        yield ["Always touching", *means([scores], {"feet_always_f1": ".2f", "hands_always_f1": ".2f"})]

    def steadiness(self) -> Rows:
        yield ["Clip", "Model", "Stance speed, cm/s", "Gap, cm"]
        for name, clip in STEADY_CLIPS.items():
            for model in self.models:
                score = self.scorer.score("steady", self.result(self.data / f"clips/{clip}.mp4", model, vertices=True))
                speeds = "{stance_speed_cm_s:.1f}, {stance_speed_p90:.1f}".format(**score)
                yield [name, model, speeds, "{support_gap_cm:.1f}, {support_gap_p90:.1f}".format(**score)]

    def crowd(self) -> Rows:
        formats = {"recall": ".2f", "precision": ".2f", "id_switches": ".0f", "position_error_m": ".2f"}
        yield ["Model", "Recall", "Precision", "Id switches", "Median position error, m", "Scale"]
        for model in self.models:
            yield [model, *means(self.labelled("crowd", "pets2009_s2l1", model), formats | {"scale_error": ".2f"})]

    def cases(self) -> Rows:
        def cell(value: float, least: float | None, most: float | None) -> str:
            holds = (least is None or value >= least) and (most is None or value <= most)
            return f"{value:.3g}" if holds else f"**{value:.3g}**"

        yield ["Clip", "Check", "Right value", *self.models]
        for case in self.hard_cases.CASES:
            video = next(self.data.glob(f"*/{case.__name__}.mp4"))
            verdicts = [self.hard_cases.judge(case, dict(np.load(self.result(video, model)))) for model in self.models]
            for checks in zip(*verdicts):
                name, _, least, most = checks[0]
                right = f"at least {least}" if most is None else f"at most {most}" if least is None else str(least)
                yield [case.__name__.replace("_", " "), name, right, *(cell(*check[1:]) for check in checks)]

    def depth(self) -> Rows:
        photos = sorted(self.data.glob("rgbd/*.jpg"))
        scores = (self.scorer.score("depth", self.result(x), x.with_name(f"{x.stem}_depth.png")) for x in photos)
        yield ["AbsRel", "AbsRel of one constant depth", "Coverage"]
        yield means(scores, {"abs_rel": ".3f", "flat_abs_rel": ".3f", "coverage": ".2f"})

    def camera(self) -> Rows:
        formats = {"ate_cm": ".1f", "rotation_error_deg": ".1f"}
        yield ["Clip", "ATE, cm", "Rotation, degrees", "Scale", "Focal", "With `--refine`: ATE, rotation"]
        for name, folder in CAMERA_CLIPS.items():
            video = self.data / "camera" / folder / "video.mp4"
            results = self.result(video), self.result(video, refine=True)
            online, refined = ([self.scorer.score("camera", path, video.with_name("gt.npz"))] for path in results)
            errors = means(online, formats | {"scale_error": ".2f", "focal_error": ".2f"})
            yield [name, *errors, ", ".join(means(refined, formats))]


TABLES: list[Callable[[Tables], Rows]] = [
    Tables.bodies,
    Tables.contact,
    Tables.steadiness,
    Tables.crowd,
    Tables.cases,
    Tables.depth,
    Tables.camera,
]


def markdown(rows: Rows) -> str:
    headings = next(rows)
    lines = [f"| {' | '.join(row)} |\n" for row in (headings, *rows)]
    return "".join([lines[0], "|---" * len(headings) + "|\n", *lines[1:]])


def main() -> None:
    tables = {table.__name__: table for table in TABLES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("references", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("tables", nargs="*", metavar="table", help=f"all by default: {', '.join(tables)}")
    parser.add_argument("--person-weights", type=Path, metavar="FOLDER", help="score the regression model too")
    given = parser.parse_intermixed_args()
    scored = Tables(given.references, given.out, given.person_weights)
    for name in given.tables or tables:
        text = markdown(tables[name](scored))
        print(text, flush=True)
        # On the page, each table follows a comment that names it.
        marker = f"<!-- {name} -->\n"
        before, after = PAGE.read_text().split(marker)
        PAGE.write_text(before + marker + text + re.sub(r"\A(\|.*\n)*", "", after))


if __name__ == "__main__":
    main()
