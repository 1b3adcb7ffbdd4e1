"""Human3R as a model: frames in, evidence out."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, Integer

from unicon3r_cli.backends.human3r import heads
from unicon3r_cli.backends.human3r.adapter import Adapter
from unicon3r_cli.backends.human3r.identities import Identities
from unicon3r_cli.backends.human3r.images import SIDE, scene_picture
from unicon3r_cli.backends.human3r.network import Network
from unicon3r_cli.backends.human3r.observer import Maps, Observer, Prediction
from unicon3r_cli.backends.human3r.recurrence import Recurrence, Step
from unicon3r_cli.body.model import Body
from unicon3r_cli.core.errors import CutShort
from unicon3r_cli.core.evidence import Evidence
from unicon3r_cli.core.shapes import Rgb
from unicon3r_cli.media.frames import Frame

RESET_EVERY = 100
"""Frames. A state that has seen too much drifts."""
CUDA_BATCH = 8
"""Frames that the encoders take at once on CUDA."""


class Human3r:
    def __init__(
        self, network: Network, checkpoint: Path | None = None, body: Body | None = None, align: bool = False
    ) -> None:
        self.network = network
        self.body = body
        self.align = align
        self.adapter = Adapter.stored(network, checkpoint) if checkpoint else None
        self.reset_every: int | None = RESET_EVERY
        """Frames, or None for never."""

    def observe(self, frames: Iterable[Frame], focal: float | None = None) -> Generator[Evidence, None, None]:
        yield from map(Observer(focal, self.body, self.align), self.predictions(frames))

    def predictions(self, frames: Iterable[Frame]) -> Iterator[Prediction]:
        for frame, picture, step, ids, T_world_cam in self.steps(frames, reset_every=self.reset_every):
            yield self._prediction(frame, picture, step, ids, T_world_cam)

    @torch.inference_mode()
    def steps(
        self, frames: Iterable[Frame], side: int = SIDE, ttt3r: bool = True, reset_every: int | None = RESET_EVERY
    ) -> Iterator[tuple[Frame, Rgb, Step, Integer[np.ndarray, " people"], Float[np.ndarray, "4 4"]]]:
        """Each frame with its scene picture, its step, its people's ids and its camera."""
        network = self.network
        count = 0
        T_world_state = np.eye(4)
        recurrence = Recurrence(network, self.adapter, ttt3r)
        identities = Identities(network.config.dec_embed_dim)
        with ThreadPoolExecutor(CUDA_BATCH) as threads:
            for batch in _batches(iter(frames), CUDA_BATCH if network.device.type == "cuda" else 1):
                pictures = list(threads.map(lambda frame: scene_picture(frame.rgb, side), batch))
                with network.precision():
                    encodings = network.encode(torch.from_numpy(np.stack(pictures)))
                for frame, picture, encoded in zip(batch, pictures, encodings):
                    with network.precision():
                        people = network.prompts(encoded, encoded.found.nonzero())
                    step = recurrence(encoded, people)
                    count += 1
                    T_world_cam = T_world_state @ step.T_state_cam.cpu().numpy()
                    yield frame, picture, step, identities(step.tokens.cpu().numpy()), T_world_cam
                    # The new state starts from the same frame, which ties it to the world.
                    if reset_every and count % reset_every == 0:
                        recurrence = Recurrence(network, self.adapter, ttt3r)
                        T_world_state = T_world_cam
                        identities(recurrence(encoded, people).tokens.cpu().numpy())

    @torch.inference_mode()
    def _prediction(
        self,
        frame: Frame,
        picture: Rgb,
        step: Step,
        ids: Integer[np.ndarray, " people"],
        T_world_cam: Float[np.ndarray, "4 4"],
    ) -> Prediction:
        @torch.inference_mode()
        def maps() -> Maps:
            return Maps(*(x.cpu().numpy() for x in (*step.pointmap, heads.chance(step.mask_logits))))

        contact = None
        if self.adapter is not None and step.contact_logits is not None:
            contact = step.contact_logits[:, self.adapter.nearest].sigmoid().cpu().numpy()
        rotations, shape, head_cam = (x.cpu().numpy().astype(float) for x in step.bodies)
        return Prediction(frame, picture, T_world_cam, ids, rotations, shape, head_cam, contact, maps)


def _batches(frames: Iterator[Frame], size: int) -> Iterator[list[Frame]]:
    """A video that breaks off still gives the frames before the break."""
    while True:
        batch: list[Frame] = []
        try:
            batch.extend(islice(frames, size))
        except CutShort:
            if batch:
                yield batch
            raise
        if not batch:
            return
        yield batch
