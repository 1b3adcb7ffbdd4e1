"""Results of any size, made from the stored one, and the command run in this process with no model."""

import logging
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import unicon3r_cli
from unicon3r_cli.cli.main import main
from unicon3r_cli.pipeline import Pipeline
from unicon3r_cli.result import FRAME_FIELDS, ROW_FIELDS

STORED = Path(__file__).parent / "data" / "result_v1.npz"


def made_up(frames=4, people=1, shots=1, complete=True, lift=0.0):
    """`people` is a count of people who are always there, or each one's frames. `lift` tells results apart."""
    spans = [range(frames)] * people if isinstance(people, int) else people
    rows = np.array(sorted((frame, person) for person, span in enumerate(spans) for frame in span), "i4").reshape(-1, 2)
    result = unicon3r_cli.load(STORED).kept(FRAME_FIELDS, np.zeros(frames, int)).kept(ROW_FIELDS, rows[:, 0] % 3)
    ending = {"complete": True} if complete else {"complete": False, "cut_short": "it broke off"}
    result.T_world_cam[:, 1, 3] += lift
    return replace(
        result,
        meta=result.meta | ending,
        time=np.arange(frames) / 25,
        shot=np.arange(frames) * shots // frames,
        scene_shot=np.arange(len(result.scene_points)) % shots,
        scene_points=result.scene_points + lift,
        frame=rows[:, 0],
        person=rows[:, 1],
        translation=result.translation + lift,
        joints=result.joints + lift,
    )


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def shown(folder):
    """The files that a user sees."""
    return {name for name in contents(folder) if not Path(name).name.startswith(".")}


class Command:
    """In the current folder. A reconstruction gives `result`."""

    def __init__(self, monkeypatch, capsys):
        self.monkeypatch = monkeypatch
        self.capsys = capsys
        self.result = made_up()
        self.reconstructed = []
        monkeypatch.setattr(Pipeline, "run", lambda _, source, *__: self._reconstruct(source))
        monkeypatch.setattr("unicon3r_cli.cli.main.tune_memory", lambda: None)
        monkeypatch.setattr(logging.getLogger("unicon3r_cli"), "handlers", [])

    def _reconstruct(self, source):
        source.stat()
        self.reconstructed.append(source.name)
        return self.result

    def __call__(self, line):
        self.monkeypatch.setattr(sys, "argv", ["unicon3r", *line.split()])
        self.reconstructed.clear()
        try:
            main()
        except SystemExit as end:
            out, err = self.capsys.readouterr()
            return SimpleNamespace(status=end.code, written=out.split(), said=err)
