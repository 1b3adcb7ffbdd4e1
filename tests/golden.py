"""Seeded Human3R weights, and the comparison with the reference's outputs on them."""

import json
import math
import zlib
from pathlib import Path

import numpy as np
import torch

from unicon3r_cli.backends.human3r import images
from unicon3r_cli.backends.human3r.config import Config, needed_shapes
from unicon3r_cli.backends.human3r.heads import chance
from unicon3r_cli.backends.human3r.model import Human3r
from unicon3r_cli.backends.human3r.network import Network
from unicon3r_cli.body.licensed import read_body
from unicon3r_cli.body.skeleton import JOINT
from unicon3r_cli.core.geometry import to_axis_angle, to_matrix, transform
from unicon3r_cli.media.frames import Frame
from unicon3r_cli.media.photos import read_image

DATA = Path(__file__).parent / "data" / "human3r"
TOLERANCES = dict.fromkeys(("rotmat", "rotvec", "verts_world"), 5e-4)
BFLOAT16_TOLERANCE = 0.1
REFERENCE_ORDER = np.r_[:22, 25:55, 22]


def drawn(key, shape):
    return np.random.default_rng(zlib.crc32(key.encode())).random(shape, np.float32) - 0.5


def released(variant):
    """The configuration's text for a variant such as 672S."""
    return (
        "Model(Config(enc_embed_dim=1024, enc_depth=24, enc_num_heads=16, dec_embed_dim=768, dec_depth=12,"
        " dec_num_heads=12, state_size=768, pos_embed='RoPE100', msk_head=True,"
        f" backbone='dinov2_vit{variant[-1].lower()}14', mhmr_img_res={variant[:-1]}))"
    )


def seeded(key, shape, draw=drawn):
    r = draw(key, shape)
    if key.endswith(".bias"):
        return 0.2 * r
    if len(shape) == 1:
        return 1 + 0.4 * r
    if not key.endswith(".weight") or key == "register_tokens.weight":
        return 2 * r
    gain = 1.25 if key.split(".")[-2] in ("qkv", "projq", "projk") else 0.25 if key.endswith(".head.4.weight") else 1
    return r * (gain * math.sqrt(12 / math.prod(shape[1:])))


def write_noise_body(path):
    """SMPL-X's layout, with none of its data."""
    vertices, weights = np.arange(10475), np.zeros((10475, 55))
    weights[vertices, vertices % 55], weights[vertices, (vertices + 7) % 55] = 0.75, 0.25
    sizes = {"v_template": (1, ()), "shapedirs": (0.04, (400,)), "posedirs": (0.004, (486,))}
    arrays = {name: scale * drawn(f"body.{name}", (10475, 3, *more)) for name, (scale, more) in sizes.items()}
    regressor = (np.eye(55, 10475) + np.eye(55, 10475, 55)) / 2
    np.savez(path, **arrays, weights=weights, J_regressor=regressor, f=np.array([[0, 1, 2]]))
    return read_body(path)


class Golden:
    def __init__(self, path=DATA / "golden-tiny.npz"):
        self.stored = dict(np.load(path))
        self.meta = json.loads(bytes(self.stored["meta"]))
        self.config = Config.parse(self.meta["model"])
        self.tensors = {
            key: torch.from_numpy(
                self.stored[f"override/{key}"] if f"override/{key}" in self.stored else seeded(key, shape)
            )
            for key, shape in needed_shapes(self.config).items()
        }

    def model(self, device="cpu", bfloat16=False):
        return Human3r(Network(self.config, self.tensors, torch.device(device), bfloat16))

    def error(self, name, got):
        layout, want = self.meta["arrays"][name], self.stored[name].ravel()
        got = np.asarray(got.cpu() if isinstance(got, torch.Tensor) else got)
        assert got.size == math.prod(layout["shape"]), f"{name} is {got.shape}"
        return abs(got.ravel()[:: layout["stride"]] - want).max(initial=0) / max(abs(want).max(initial=0), 1e-9)

    @torch.inference_mode()
    def errors(self, run, body, model):
        """By name, over their tolerances."""
        settings, errors, count = self.meta["runs"][run], {}, 0
        frames = [Frame(0, read_image(DATA / "frames" / f"{name}.png")) for name in settings["frames"]]
        every = settings["reset_interval"]
        for index, (_, picture, step, ids, T) in enumerate(
            model.steps(frames, self.meta["size"], settings["ttt3r"], every)
        ):
            scene, cells = images.scene_input(torch.from_numpy(picture[None])), step.encoded.found.nonzero()
            people, (points, confidence) = model.network.prompts(step.encoded, cells), step.pointmap
            rotations, shapes, heads = (x.cpu().numpy() for x in step.bodies)
            poses = to_axis_angle(rotations) if len(ids) else np.zeros((0, 55, 3))
            place = step.T_state_cam.cpu().numpy()
            turn = to_axis_angle(place[:3, :3])
            meshes = [
                body.vertices(pose, head - body.joints(pose, np.zeros(3), shape)[JOINT["head"]], shape)
                for pose, shape, head in zip(poses, shapes, heads)
            ]
            half = np.linalg.norm(turn) / 2
            assert np.allclose(to_matrix(turn), place[:3, :3], atol=1e-5)
            arrays = {
                f"image/{settings['frames'][index]}": {
                    "scene_input": scene,
                    "human_input": images.human_input(scene, self.config.mhmr_img_res),
                    "scene_tokens": step.encoded.scene,
                    "human_tokens": step.encoded.human,
                    "det_cells": cells,
                    "prior": people.prior,
                    "prompt": people.tokens,
                    "prompt_pos": people.patches,
                    "mask_image": chance(step.mask_logits),
                },
                f"{run}/step{count}": {
                    "person_tokens": step.tokens,
                    "points_cam": points,
                    "conf": confidence,
                    "camera_pose": np.r_[place[:3, 3], np.cos(half), np.sin(half) * turn / (2 * half)],
                    "rotmat": rotations[:, REFERENCE_ORDER],
                    "betas": shapes[:, :10],
                    "expression": shapes[:, 10:],
                    "transl": heads,
                    "ids": ids,
                },
                f"{run}/out{index}": {
                    "cam_to_world": T,
                    "points_world": transform(T, points.cpu().numpy()),
                    "rotvec": poses[:, REFERENCE_ORDER],
                    "verts_world": transform(T, np.reshape(meshes, (-1, 3))),
                },
            }
            for group, values in arrays.items():
                for name in (name for name in values if f"{group}/{name}" in self.stored):
                    tolerance = 3e-3 if run == "half" else TOLERANCES.get(name, 1e-4)
                    errors[f"{group}/{name}"] = self.error(f"{group}/{name}", values[name]) / tolerance
            count += 2 if every and (index + 1) % every == 0 else 1
        return errors

    def bfloat16_error(self, device="cpu"):
        """Of the heads' places in the second frame. It must find the same people."""
        frames = [Frame(0, read_image(DATA / "frames" / f"frame-{n}.png")) for n in range(2)]
        *_, (_, _, step, ids, _) = self.model(device, bfloat16=True).steps(frames, self.meta["size"])
        assert ids.tolist() == self.stored["ttt3r/step1/ids"].tolist()
        return self.error("ttt3r/step1/transl", step.bodies.head_cam)
