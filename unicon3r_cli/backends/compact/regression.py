"""The regression model: the compact one, with the person network looking at everybody in every frame."""

from collections.abc import Generator, Iterable
from itertools import chain
from pathlib import Path

from unicon3r_cli.backends.compact.keyframes import Camera
from unicon3r_cli.backends.compact.model import CompactModel, Tracked, people_threads
from unicon3r_cli.backends.downloads import DINOV2, fetch
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.evidence import Evidence
from unicon3r_cli.core.layers import choose_device
from unicon3r_cli.core.trained import shipped
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.people.regression.model import PersonModel
from unicon3r_cli.people.regression.network import WEIGHTS_NAME
from unicon3r_cli.people.tracking.person_prior import PersonPrior
from unicon3r_cli.people.tracking.tracker import Tracker


class RegressionModel(CompactModel):
    def __init__(self, device: str = "auto", weights_dir: Path | None = None) -> None:
        if not shipped(WEIGHTS_NAME, weights_dir).is_file():
            raise Unicon3rError(
                f"the regression model needs {WEIGHTS_NAME}, which unicon3r does not ship:"
                " make it with `unicon3r train person`, and give its folder as --weights-dir"
            )
        super().__init__(device, weights_dir)
        self.person = PersonModel(fetch(DINOV2, weights_dir), choose_device(device), weights_dir)

    def observe(self, frames: Iterable[Frame], focal: float | None = None) -> Generator[Evidence, None, None]:
        """Of one shot. The network is told the lens and which way is up, so the people cannot run ahead."""
        first = next(frames := iter(frames))
        camera = Camera(self.scene, first, focal)
        prior = PersonPrior(self.prior, self.person)
        with people_threads() as threads:
            tracker = Tracker(self.detector, prior, threads)
            for frame in chain([first], frames):
                prior.K = camera.K
                prior.up_cam = camera.up_cam
                yield Tracked.of(frame, tracker).evidence(camera)
