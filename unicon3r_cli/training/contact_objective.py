"""The losses of a clip that Human3R has been run on, with the contact pathway inside it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from unicon3r_cli.backends.human3r.adapter import Adapter
from unicon3r_cli.backends.human3r.network import Network
from unicon3r_cli.backends.human3r.recurrence import Recurrence, Step
from unicon3r_cli.body.model import Body, default_body
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.geometry import Array
from unicon3r_cli.core.metrics import contact_scores
from unicon3r_cli.training.contact_data import EVERY, View
from unicon3r_cli.training.contact_loss import focal_loss, part_loss
from unicon3r_cli.training.loop import Tensors
from unicon3r_cli.training.skinning import Skinning

CONFIDENCE_WEIGHT = 0.2
"""Of the reward for confidence in the pointmap's loss. Without it, the lowest confidence would do best."""
NEAREST_DEPTH = 0.3
"""Metres. Nearer joints are projected as if from here, which bounds the reprojection loss."""


class Objective:
    def __init__(self, network: Network, body: Body, contact_body: Body) -> None:
        self.network = network
        self.body = body
        self.skinning = Skinning(body, EVERY, network.device)
        vertex_part = np.unique(contact_body.vertex_part, return_inverse=True)[1]
        self.vertex_part = torch.from_numpy(vertex_part).to(network.device)

    def tensor(self, values: Array | Sequence[Array]) -> Tensor:
        return torch.tensor(np.asarray(values), dtype=torch.float32, device=self.network.device)

    def __call__(self, adapter: Adapter, views: list[View]) -> Tensors:
        """The mean of each loss over a clip, and their sum under `loss`. People are prompted at their true heads."""
        network = self.network
        terms = defaultdict(list)
        recurrence = Recurrence(network, adapter, ttt3r=False)
        with network.precision():
            encodings = network.encode(torch.from_numpy(np.stack([view.picture for view in views])))
        for view, encoded in zip(views, encodings):
            with network.precision():
                people = network.prompts(encoded, network.cells(encoded, self.tensor([p.pixel for p in view.people])))
            step = recurrence(encoded, people)
            losses = self._scene(step, view) | (self._people(step, view) if view.people else {})
            for name, value in losses.items():
                terms[name].append(value)
        means = {name: torch.stack(values).mean() for name, values in terms.items()}
        return {"loss": torch.stack([value for name, value in means.items() if name != "f1"]).sum()} | means

    def _scene(self, step: Step, view: View) -> Tensors:
        T_first_cam = step.T_state_cam
        true_T_first_cam = self.tensor(view.T_first_cam)
        terms = {"camera": (T_first_cam - true_T_first_cam)[:3].norm(dim=0).mean()}
        if view.points_cam is not None and (known := self.tensor(view.points_cam[..., 2]).isfinite()).any():
            points, confidence = (x[known] for x in step.pointmap)
            true = self.tensor(view.points_cam)[known]
            moved, true_moved = (
                x @ T[:3, :3].T + T[:3, 3] for x, T in ((points, T_first_cam), (true, true_T_first_cam))
            )
            residuals = torch.stack([points - true, moved - true_moved]).norm(dim=-1) / true.norm(dim=-1).mean()
            terms["points"] = (confidence * residuals - CONFIDENCE_WEIGHT * confidence.log()).mean()
        if view.mask is not None and self.network.config.msk_head:
            terms["mask"] = F.binary_cross_entropy_with_logits(step.mask_logits, self.tensor(view.mask))
        return terms

    def _people(self, step: Step, view: View) -> Tensors:
        rotations, shape, head = step.bodies
        truths = [person.truth for person in view.people]
        true = self.tensor([p.points_cam for p in view.people])
        true_shape = self.tensor([truth.shape for truth in truths])
        # Betas mean nothing to the default body, and a gendered body's are not the neutral one's.
        points = self.skinning(rotations, true_shape if self.body is default_body() else shape)
        points = points - points[:, JOINT["head"], None] + head[:, None]
        relative = ((points - points[:, :1]) - (true - true[:, :1])).abs().sum(-1)
        got, wanted = (x[:, :55, :2] / x[:, :55, 2:].clamp(min=NEAREST_DEPTH) for x in (points, true))
        terms = {
            "rotation": (rotations - self.tensor([p.rotations for p in view.people])).abs().sum((2, 3)).mean(),
            "place": (head - true[:, JOINT["head"]]).abs().sum(-1).mean(),
            "joints": relative[:, :55].mean(),
            "mesh": relative[:, 55:].mean(),
            "reprojection": (got - wanted).abs().sum(-1).mean() * view.K[0, 0] / max(view.picture.shape),
        }
        if self.body is not default_body() and truths[0].body.sha256 == self.body.sha256:
            terms["shape"] = (shape[:, :10] - true_shape[:, :10]).abs().mean()
        labelled = {row: truth.contact for row, truth in enumerate(truths) if truth.contact is not None}
        if labelled and step.contact_logits is not None:
            logits = step.contact_logits[list(labelled)]
            labels = self.tensor(list(labelled.values())) > 0
            if logits.shape != labels.shape:
                raise Unicon3rError(
                    f"contact is labelled on {labels.shape[1]} vertices, but SMPL has {logits.shape[1]}"
                )
            terms["contact"] = focal_loss(logits, labels) + part_loss(logits, labels, self.vertex_part)
            terms["f1"] = self.tensor(contact_scores((logits > 0).cpu().numpy(), labels.cpu().numpy())["f1"]).mean()
        return terms
