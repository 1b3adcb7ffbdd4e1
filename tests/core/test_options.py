"""The focal length, and options that come from NumPy."""

import json
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import write_video

import unicon3r_cli
from unicon3r_cli.core.errors import UsageError
from unicon3r_cli.core.options import Options
from unicon3r_cli.pipeline import Pipeline

PICTURE = np.random.default_rng(0).integers(60, 256, (9, 12, 3), "u1").repeat(40, 0).repeat(40, 1)


class Observed(Exception):
    """The model was asked, with this focal length."""


@pytest.fixture
def focal_given_to_model(monkeypatch, tmp_path):
    def observe(_, focal):
        raise Observed(focal)

    def run(picture, focal):
        with pytest.raises(Observed) as asked:
            Pipeline().run(write_video(tmp_path / "a.mp4", [picture] * 2), Options(focal))
        return asked.value.args[0]

    monkeypatch.setattr(Pipeline, "model", SimpleNamespace(observe=observe))
    monkeypatch.setattr(Pipeline, "motion", None)
    return run


@pytest.mark.parametrize(("focal", "pixels"), [("85mm", 1178.7), ("26.5 MM", 367.5), ("500", 500), (500, 500)])
@pytest.mark.parametrize("bar", [0, 80])
def test_millimetres_are_of_the_picture_s_diagonal_without_its_bars(focal_given_to_model, focal, pixels, bar):
    picture = np.pad(PICTURE, [(0, 0), (bar, bar), (0, 0)])
    assert focal_given_to_model(picture, focal) == pytest.approx(pixels, rel=0.005)


@pytest.mark.parametrize(("focal", "words"), [(85, "148 degrees, which no lens has.* 85mm$"), (90_000, "no lens has$")])
def test_a_field_of_view_that_no_lens_has_is_refused_before_a_model_loads(monkeypatch, tmp_path, focal, words):
    monkeypatch.setattr(Pipeline, "load", lambda _: pytest.fail("a model was loaded"))
    with pytest.raises(UsageError, match=words):
        unicon3r_cli.reconstruct(write_video(tmp_path / "a.mp4", [PICTURE]), focal=focal)


@pytest.mark.parametrize("focal", [24, 0, -500, np.nan, "infmm", "2mm", "9000mm", "mm", "wide", [1, 2]])
def test_a_focal_length_that_suits_no_picture_is_refused(focal):
    with pytest.raises(UsageError, match="focal length"):
        Options(focal)


def test_numpy_scalars_become_plain_options():
    heights = {np.int64(1): np.float32(1.5), None: np.array(1.75)}
    options = Options(np.float32(900), heights, np.int64(1), np.float16(2), np.uint8(10), np.True_, np.False_)
    assert json.dumps(asdict(options)) == json.dumps(asdict(Options(900.0, {1: 1.5, None: 1.75}, 1.0, 2.0, 10.0, True)))


@pytest.mark.parametrize("wrong", [{"start": "soon"}, {"heights": {0.5: 1.7}}, {"fps": np.ones(2)}])
def test_an_option_that_is_no_number_is_refused(wrong):
    with pytest.raises(UsageError, match="are numbers"):
        Options(**wrong)
