"""The scene head's training set: shards of rendered pictures as DINOv2 features, each made from its number alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from unicon3r_cli.core.dinov2 import PATCH, Dinov2
from unicon3r_cli.core.geometry import pinhole, rigid, to_matrix
from unicon3r_cli.core.shapes import Rgb, Transform, Vector
from unicon3r_cli.data.film import Film
from unicon3r_cli.data.render import FAR, Lighting, Renderer, Truth
from unicon3r_cli.data.sets.scenes import random_camera, random_scene
from unicon3r_cli.data.sets.textures import Textures
from unicon3r_cli.data.videos import TRAINING_SEEDS, Walk
from unicon3r_cli.scene.head import CELLS, encode, patch_grid, patched

SHARD = 32
"""Pictures in a shard. They have one aspect ratio, so that they batch."""
ASPECTS = (4 / 3, 16 / 9, 3 / 2, 9 / 16, 4 / 3, 16 / 9, 1, 4 / 3, 16 / 9, 3 / 4, 9 / 16)
VIEWS_A_SCENE = 8
USUAL_FOCAL = 0.75
"""Over the picture's diagonal."""
NEAR_PERCENTILE = 8
NEAREST_METRES = 0.5
"""A view with that percentile of its depths nearer, at the usual focal length, is pressed against a surface."""
MOST_SKY = 0.7
"""A share of the picture."""
LEAST_NORMAL_SPREAD = 0.25
"""The sum of the normals' three standard deviations. A view with less shows only one surface."""


@dataclass(frozen=True)
class View:
    rgb: Rgb
    truth: Truth
    up_cam: Vector
    focal: float
    """Over the picture's diagonal."""


Setup = tuple[Renderer, Vector | None, float, Transform]
"""What to render, its room, the focal length over the diagonal, and `T_world_cam`."""


def _in_a_scene(textures: Textures, rng: np.random.Generator) -> Iterator[Setup]:
    scene = random_scene(textures, rng)
    renderer = Renderer(scene.stage.pieces, textures)
    for _ in range(3 * VIEWS_A_SCENE):
        focal = float(np.clip(rng.lognormal(-0.27, 0.25) * (1.7 if rng.random() < 0.1 else 1), 0.38, 2.5))
        yield renderer, scene.room, focal, random_camera(scene, focal, rng)


def _along_a_walk(textures: Textures, rng: np.random.Generator) -> Iterator[Setup]:
    """Views that a camera on the ground never has: on stairs, and down them."""
    seed = int(rng.integers(TRAINING_SEEDS, 2**40))
    stairs = int(rng.choice([-1, 1]))
    distance = rng.uniform(1.5, 4.5) * rng.choice([-1, 1, 1])
    video = Walk(seed, rng.random() < 0.55, stairs, distance, metres=8, fps=3).video(textures)
    for frame in rng.permutation(len(video.take.time)):
        turn = rigid(to_matrix(rng.normal(0, [0.12, 0.2, 0.04])), np.zeros(3))
        focal = rng.lognormal(-0.33, 0.2)
        yield video.renderer(frame), video.lighting.room, focal, video.shot.T_world_cam[frame] @ turn


def _is_usable(truth: Truth, focal: float) -> bool:
    return bool(
        np.percentile(truth.seen_depth, NEAR_PERCENTILE) > NEAREST_METRES * focal / USUAL_FOCAL
        and np.mean(truth.depth == FAR) < MOST_SKY
        and truth.normal_cam.std((0, 1)).sum() > LEAST_NORMAL_SPREAD
    )


def views(textures: Textures, aspect: float, rng: np.random.Generator) -> Iterator[View]:
    """Views without end, leaving out those pressed against a surface or showing only one."""
    rows, columns = patch_grid(aspect, 1)
    width = columns * PATCH
    height = rows * PATCH
    while True:
        setups = (_along_a_walk if rng.random() < 0.12 else _in_a_scene)(textures, rng)
        taken = 0
        for renderer, room, focal, T_world_cam in setups:
            K = pinhole(focal * np.hypot(width, height), width, height)
            truth = renderer.truth(K, T_world_cam, columns * CELLS, rows * CELLS)
            if _is_usable(truth, focal):
                shake = rigid(to_matrix(rng.normal(0, 0.008, 3) / focal), np.zeros(3))
                T_world_later = T_world_cam @ shake if rng.random() < 0.2 else None
                rgb = renderer.picture(K, T_world_cam, Lighting(room, rng), Film.random(rng), rng, T_world_later)
                yield View(rgb, truth, T_world_cam[1, :3], focal)
                if (taken := taken + 1) == VIEWS_A_SCENE:
                    break


def write_shard(path: Path, number: int, seed: int, textures: Textures, dinov2: Dinov2, device: torch.device) -> None:
    source = views(textures, ASPECTS[number % len(ASPECTS)], np.random.default_rng([seed, number]))
    shard = [next(source) for _ in range(SHARD)]
    features = torch.cat([encode(dinov2, patched(view.rgb, device)) for view in shard]).cpu()
    # One byte a value, with a step for each channel of each picture: the set then fits in memory.
    step = features.abs().amax(1, keepdim=True) / 127
    arrays = {name: np.array([getattr(view.truth, name) for view in shard]) for name in vars(shard[0].truth)}
    arrays |= {"up_cam": np.array([view.up_cam for view in shard]), "focal": np.array([view.focal for view in shard])}
    tensors = {name: torch.from_numpy(array).half() for name, array in arrays.items()}
    save_file(tensors | {"features": (features / step).round().to(torch.int8), "step": step}, path)
