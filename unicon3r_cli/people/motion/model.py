"""Run the trained motion decoder: one tick of several people at a time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.contacts.pathway import Parts
from unicon3r_cli.core.geometry import Array
from unicon3r_cli.core.graphs import captured
from unicon3r_cli.core.layers import choose_device, sent
from unicon3r_cli.core.trained import read_trained, shipped
from unicon3r_cli.people.motion.decoder import CARRIED, VERTICES, MotionDecoder
from unicon3r_cli.people.motion.inputs import ANCHORS, PATCH, PATCHES, PERSON, Cues, DecoderOutput

WEIGHTS_NAME = "motion_decoder.safetensors"


class MotionModel:
    """Each person's input is one row, and so is their output, so that a tick costs one transfer each way."""

    def __init__(self, weights_dir: Path | None = None, device: str = "cpu") -> None:
        self.device = choose_device(device)
        tensors = read_trained(shipped(WEIGHTS_NAME, weights_dir))
        self.decoder = MotionDecoder(Parts(*tensors["parts"].bool().tolist())).eval()
        self.decoder.load_state_dict(tensors)
        self.decoder.to(self.device)
        self.tick = captured(self._tick)

    @torch.inference_mode()
    def __call__(self, people: Sequence[tuple[Cues[Array], Array | None]]) -> list[DecoderOutput]:
        """For each person's cues, and what their last answer `carried`."""
        rows = [np.concatenate([*cues, np.zeros(CARRIED) if last is None else last], None) for cues, last in people]
        outputs = self.tick(sent(np.array(rows, np.float32), self.device))[0].cpu().numpy()
        turns, shifts, logits, carried = np.split(outputs, np.cumsum([3 * BODY_JOINTS, 3, VERTICES]), 1)
        return list(map(DecoderOutput, turns.reshape(-1, BODY_JOINTS, 3), shifts, logits, carried))

    def _tick(self, rows: Tensor) -> tuple[Tensor]:
        person, anchors, patches, ways, fresh, carried = rows[None].split(
            [PERSON, ANCHORS, PATCHES * PATCH, 6, 1, CARRIED], 2
        )
        cues = Cues(person, anchors, patches.unflatten(2, (PATCHES, PATCH)), ways.unflatten(2, (2, 3)), fresh[..., 0])
        (turns, shift, logits), carried = self.decoder(cues, carried.transpose(0, 1))
        gain, offset = self.decoder.calibration
        return (torch.cat([turns[0].flatten(1), shift[0], gain * logits[0] + offset, carried[:, 0]], 1),)
