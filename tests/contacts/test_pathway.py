"""The contact pathway inside the shipped motion decoder."""

import numpy as np
import pytest
import torch

from unicon3r_cli.contacts.pathway import Parts
from unicon3r_cli.people.motion.inputs import ANCHORS, PATCH, PATCHES, PERSON, Cues
from unicon3r_cli.people.motion.model import MotionModel
from unicon3r_cli.training.contact_loss import focal_loss, part_loss


@pytest.fixture
def decoder():
    with torch.no_grad():
        yield MotionModel().decoder


@pytest.fixture
def cues():
    """Six ticks of three people."""
    torch.manual_seed(0)
    shapes = [(PERSON,), (ANCHORS,), (PATCHES, PATCH), (2, 3)]
    return Cues(*(torch.randn(6, 3, *shape) / 3 for shape in shapes), torch.zeros(6, 3))


def test_the_residual_moves_the_body_and_leaves_the_contact_alone(decoder, cues):
    whole = decoder(cues)[0]
    decoder.pathway.parts = Parts(refinement=False)
    without = decoder(cues)[0]
    assert torch.equal(whole.logits, without.logits)
    assert (whole.shift - without.shift).abs().max() > 0.005


@pytest.mark.parametrize("part", ["context", "geometry", "momentum"])
def test_each_part_of_the_prompt_reaches_the_contact(decoder, cues, part):
    whole = decoder(cues)[0]
    decoder.pathway.parts = Parts(**{part: False})
    assert (whole.logits - decoder(cues)[0].logits).abs().max() > 0.05


def test_a_person_decoded_alone_and_tick_by_tick_gets_what_they_get_in_a_batch(decoder, cues):
    whole, carried = decoder(cues)[0], None
    for tick in range(6):
        alone, carried = decoder(Cues(*(x[tick : tick + 1, 1:2] for x in cues)), carried)
    assert torch.allclose(alone.logits[0, 0], whole.logits[-1, 1], atol=1e-3)


def test_a_new_track_remembers_nothing(decoder, cues):
    cues.fresh[4] = 1
    assert torch.allclose(decoder(cues)[0].shift[4:], decoder(Cues(*(x[4:] for x in cues)))[0].shift, atol=1e-5)


def test_the_losses_have_the_paper_s_weights():
    logits, labels = torch.logit(torch.tensor([[0.2, 0.6, 0.3]])), torch.tensor([[True, False, False]])
    focal = -(2.5 * 0.8**2 * np.log(0.2) + 0.75 * 0.6**2 * np.log(0.4) + 0.75 * 0.3**2 * np.log(0.7)) / 3
    assert focal_loss(logits, labels).item() == pytest.approx(focal, rel=1e-5)
    parts = -1.5 * (np.log(0.6) + np.log(0.7)) / 2
    assert part_loss(logits, labels, torch.tensor([1, 1, 0])).item() == pytest.approx(parts, rel=1e-5)
