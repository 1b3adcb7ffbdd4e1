"""The person detector: DETR with a ResNet-50, run straight from its Hub checkpoint."""

import math
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional as F

from unicon3r_cli.core.graphs import captured
from unicon3r_cli.core.layers import Weights, attend, image_tensor, mixed_precision, read_tensors
from unicon3r_cli.core.shapes import Rgb

BACKBONE = "model.backbone.conv_encoder.model"
PERSON_CLASS = 1
MIN_SCORE = 0.5
PIXELS = 190_000
"""Pictures are resized to about this area, which finds people down to a tenth of their height."""
SURE_SCORE = 0.9
CROWD = 10
"""DETR grows unsure of everybody in a crowd. When its unsure scores add up to this many people, it looks closer."""
MOST_HALVINGS = 3
HALF = 0.58
"""Of a picture's longer side, so that the halves overlap."""
Detections = Float[np.ndarray, "people 5"]
"""x0, y0, x1, y1 and a score."""


def box_overlaps(a: Float[np.ndarray, "a _"], b: Float[np.ndarray, "b _"]) -> Float[np.ndarray, "a b"]:
    """The intersection over union of boxes given as x0, y0, x1, y1."""
    common = (np.minimum(a[:, None, 2:4], b[:, 2:4]) - np.maximum(a[:, None, :2], b[:, :2])).clip(0).prod(-1)
    areas_a, areas_b = ((x[:, 2:4] - x[:, :2]).prod(-1) for x in (a, b))
    return common / np.maximum(areas_a[:, None] + areas_b - common, 1e-9)


class Detector:
    def __init__(self, path: Path, device: torch.device) -> None:
        tensors = read_tensors(path, device)
        for norm in [name.removesuffix(".running_var") for name in tensors if name.endswith(".running_var")]:
            conv = norm.replace(".bn", ".conv").replace("downsample.1", "downsample.0")
            gain = tensors[f"{norm}.weight"] / (tensors[f"{norm}.running_var"] + 1e-5).sqrt()
            folded = tensors[f"{conv}.weight"] * gain[:, None, None, None]
            tensors[f"{conv}.weight"] = folded.contiguous(memory_format=torch.channels_last)
            tensors[f"{conv}.bias"] = tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * gain
        self.weights = Weights(tensors, 1e-5)
        self.device = device
        self.run = captured(self._boxes)

    @torch.inference_mode()
    def __call__(self, rgb: Rgb) -> Detections:
        """The best first."""
        boxes = self._search(rgb, MOST_HALVINGS)
        boxes = boxes[np.argsort(-boxes[:, 4])]
        return boxes[~np.tril(box_overlaps(boxes, boxes) > 0.6, -1).any(1)]

    def _search(self, rgb: Rgb, halvings: int) -> Detections:
        height, width = rgb.shape[:2]
        zoom = math.sqrt(PIXELS / (width * height))
        image = image_tensor(rgb, 32 * round(width * zoom / 32), 32 * round(height * zoom / 32), self.device)
        boxes = self.run(image)[0].cpu().numpy().clip(0, 1) * [width, height, width, height, 1]
        scores = boxes[:, 4]
        found = [boxes[scores > MIN_SCORE]]
        if halvings and zoom < 1 and scores[scores < SURE_SCORE].sum() > CROWD:
            found += [self._search_half(rgb, far, halvings - 1) for far in (False, True)]
        return np.concatenate(found)

    def _search_half(self, rgb: Rgb, far: bool, halvings: int) -> Detections:
        """One end of the longer side. Whoever is cut by its inner edge is left to the other half."""
        axis = int(rgb.shape[0] > rgb.shape[1])
        length = rgb.shape[1 - axis]
        part = round(HALF * length)
        start = far * (length - part)
        boxes = self._search(rgb[start : start + part] if axis else rgb[:, start : start + part], halvings)
        clearance = boxes[:, axis] if far else part - boxes[:, axis + 2]
        boxes[:, [axis, axis + 2]] += start
        return boxes[clearance > 0.01 * part]

    def _boxes(self, image: Tensor) -> tuple[Tensor]:
        with mixed_precision(self.device):
            w = self.weights
            queries = self._transformer(self._backbone(image))
            scores = w.linear("class_labels_classifier", queries).float().softmax(-1)[:, PERSON_CLASS, None]
            for layer in range(2):
                queries = w.linear(f"bbox_predictor.layers.{layer}", queries).relu()
            centre, size = w.linear("bbox_predictor.layers.2", queries).float().sigmoid().chunk(2, -1)
        return (torch.cat([centre - size / 2, centre + size / 2, scores], -1),)

    def _conv(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        return self.weights.conv(name, x, stride, self.weights[f"{name}.weight"].shape[-1] // 2)

    def _backbone(self, image: Tensor) -> Tensor:
        x = F.max_pool2d(self._conv(f"{BACKBONE}.conv1", image, 2), 3, 2, 1).relu_()
        for stage, blocks in enumerate((3, 4, 6, 3), 1):
            for block in range(blocks):
                at = f"{BACKBONE}.layer{stage}.{block}"
                stride = 2 if stage > 1 and block == 0 else 1
                h = self._conv(f"{at}.conv2", self._conv(f"{at}.conv1", x).relu_(), stride).relu_()
                skip = x if block else self._conv(f"{at}.downsample.0", x, stride)
                x = self._conv(f"{at}.conv3", h).add_(skip).relu_()
        return self._conv("model.input_projection", x)

    def _transformer(self, features: Tensor) -> Tensor:
        w = self.weights

        def attention(name: str, x: Tensor, x_place: Tensor, source: Tensor, source_place: Tensor) -> Tensor:
            q = w.linear(f"{name}.q_proj", x + x_place)
            k = w.linear(f"{name}.k_proj", source + source_place)
            h = w.linear(f"{name}.out_proj", attend(q, k, w.linear(f"{name}.v_proj", source), 8))
            return w.norm(f"{name}_layer_norm", x + h)

        def mlp(at: str, x: Tensor) -> Tensor:
            return w.norm(f"{at}.final_layer_norm", x + w.linear(f"{at}.fc2", w.linear(f"{at}.fc1", x).relu_()))

        memory = features.flatten(2).mT.float()
        places = _sine_places(features.shape[2], features.shape[3], self.device)
        for at in (f"model.encoder.layers.{layer}" for layer in range(6)):
            memory = mlp(at, attention(f"{at}.self_attn", memory, places, memory, places))
        slots = w["model.query_position_embeddings.weight"][None].float()
        x = torch.zeros_like(slots)
        for at in (f"model.decoder.layers.{layer}" for layer in range(6)):
            x = attention(f"{at}.self_attn", x, slots, x, slots)
            x = mlp(at, attention(f"{at}.encoder_attn", x, slots, memory, places))
        return w.norm("model.decoder.layernorm", x)[0]


def _sine_places(rows: int, columns: int, device: torch.device) -> Tensor:
    """(rows * columns, 256): sines and cosines of y, then of x."""
    turns = torch.cartesian_prod(*(torch.arange(1, count + 1, device=device) / count for count in (rows, columns)))
    angles = 2 * math.pi * turns[..., None] / 10000 ** (torch.arange(64, device=device) / 64)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
