"""The tracker's choices, with a pose prior whose mistakes are known."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import unicon3r_cli
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.people.tracking.pose_prior import Crop, Pose
from unicon3r_cli.people.tracking.tracker import Tracker

BOX = np.array([120.0, 20, 360, 270, 0.99])
"""A head and shoulders, at the bottom of the picture."""
WHOLE_BODY_RADIUS = 250


def prior(rgb, crop, others, own):
    """Like BlazePose, it squeezes a whole body into a crop that is too small, and is then content with that crop."""
    squeezed = crop.radius < WHOLE_BODY_RADIUS or crop.top[1] >= 0
    corners = ([190, 60], [290, 240]) if squeezed else ([150, 60], [330, 270])
    pixels = np.linspace(*corners, 33)
    return Pose(0.9, pixels, np.zeros((33, 3)), np.ones(33), crop, np.zeros((128, 128), np.uint8), crop)


@pytest.fixture
def tracker():
    with ThreadPoolExecutor(1) as threads:
        yield Tracker(lambda rgb: BOX[None], prior, threads)


def look(tracker, time):
    (sighting,), (pose,) = tracker(Frame(time, np.zeros((270, 480, 3), np.uint8)))
    return sighting.person, pose.crop.radius > WHOLE_BODY_RADIUS


def test_a_head_and_shoulders_is_not_taken_for_a_whole_body(tracker):
    assert look(tracker, 0) == (0, True)


def test_a_track_that_has_gone_wrong_is_mended_at_the_next_detection_and_keeps_its_id(tracker):
    look(tracker, 0)
    (track,) = tracker.tracks
    track.pose = prior(None, Crop.around(BOX), [], None)
    seen = [look(tracker, time) for time in np.arange(0.25, 3.3, 0.25)]
    assert seen[0] == (0, False)
    assert seen[-1] == (0, True)


def test_the_regression_model_says_how_to_get_its_weights(walker_photo):
    with pytest.raises(unicon3r_cli.Unicon3rError, match="unicon3r train person"):
        unicon3r_cli.reconstruct(walker_photo, model="regression")
