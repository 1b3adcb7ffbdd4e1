"""A checkpoint's configuration, and the tensors that it calls for."""

import ast
from dataclasses import dataclass, fields

from unicon3r_cli.core.dinov2 import PATCH, TRAINED_GRID

HEAD = "downstream_head."
HUMAN = "backbone.encoder."
"""How the names of the heads' tensors, and of the human encoder's, begin."""
BACKBONES = {"dinov2_vits14": (384, 12), "dinov2_vitb14": (768, 12), "dinov2_vitl14": (1024, 24)}
"""Width and depth."""
SCENE_PATCH = 16
"""The side of a scene token's patch, in pixels."""
JOINTS = 53
"""SMPL-X's, without the eyes."""
BETAS = 10
EXPRESSIONS = 10
MEMORY_DEPTH = 2
"""Blocks that read the pose memory, and as many that write it."""
_ONLY = {"head_type": "'dpt'", "state_pe": "'2d'", "patch_size": "16", "mlp_ratio": "4", "conf_mode": "('exp', 1, inf)"}
_ONLY |= dict.fromkeys(("depth_mode", "pose_mode"), "('exp', -inf, inf)")


@dataclass(frozen=True)
class Config:
    enc_embed_dim: int
    enc_depth: int
    enc_num_heads: int
    dec_embed_dim: int
    dec_depth: int
    dec_num_heads: int
    state_size: int
    mhmr_img_res: int
    pos_embed: str
    backbone: str = "dinov2_vitl14"
    state_dec_num_heads: int = 16
    local_mem_size: int = 256
    msk_head: bool = False

    @classmethod
    def parse(cls, text: str) -> "Config":
        """From a checkpoint's nested Python call, which is read and never run. Raises ValueError."""
        try:
            values = {k.arg: k.value for k in ast.walk(ast.parse(text.strip())) if isinstance(k, ast.keyword)}
            config = cls(**{f.name: ast.literal_eval(values[f.name]) for f in fields(cls) if f.name in values})
        except (SyntaxError, TypeError) as error:
            raise ValueError(str(error)) from error
        odd = [name for name, only in _ONLY.items() if name in values and ast.unparse(values[name]) != only]
        odd += [f.name for f in fields(cls) if type(getattr(config, f.name)) is not f.type]
        if not odd:
            known = {"backbone": config.backbone in BACKBONES, "pos_embed": config.rope_base != 0}
            odd = [name for name in known if not known[name]]
        if odd:
            raise ValueError(f"its {' and '.join(odd)} is not one that we run")
        return config

    @property
    def prior_width(self) -> int:
        return BACKBONES[self.backbone][0]

    @property
    def rope_base(self) -> float:
        return float(self.pos_embed[4:]) if self.pos_embed.startswith("RoPE") else 0.0


class _Shapes(dict[str, tuple[int, ...]]):
    """Tensors' shapes by name."""

    def layer(self, name: str, *shape: int) -> None:
        self[f"{name}.weight"] = shape
        self[f"{name}.bias"] = shape[:1]

    def two_layers(self, first: str, second: str, inputs: int, hidden: int, outputs: int) -> None:
        self.layer(first, hidden, inputs)
        self.layer(second, outputs, hidden)

    def block(self, at: str, width: int, norms: tuple[str, ...] = ("1", "2"), cross: tuple[str, ...] = ()) -> None:
        for norm in norms:
            self.layer(f"{at}.norm{norm}", width)
        for name in ("attn.proj", *(f"cross_attn.proj{part}" for part in cross)):
            self.layer(f"{at}.{name}", width, width)
        self.layer(f"{at}.attn.qkv", 3 * width, width)
        self.two_layers(f"{at}.mlp.fc1", f"{at}.mlp.fc2", width, 4 * width, width)


def needed_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    return _learned_inputs(config) | _transformer_shapes(config) | _head_shapes(config) | _pointmap_shapes(config)


def _learned_inputs(config: Config) -> dict[str, tuple[int, ...]]:
    """The tensors that are no layer's: tokens, positions and the mean body."""
    token = config.dec_embed_dim
    return {
        "pose_token": (1, 1, token),
        "register_tokens.weight": (config.state_size, config.enc_embed_dim),
        "pose_retriever.masked_token": (1, 1, token),
        "pose_retriever.mem": (1, config.local_mem_size, 2 * token),
        f"{HUMAN}cls_token": (1, 1, config.prior_width),
        f"{HUMAN}pos_embed": (1, 1 + TRAINED_GRID**2, config.prior_width),
        f"{HEAD}init_body_pose": (1, 6 * JOINTS),
        f"{HEAD}init_betas": (1, BETAS),
        f"{HEAD}init_expression": (1, EXPRESSIONS),
    }


def _transformer_shapes(config: Config) -> _Shapes:
    """The two encoders, the two decoders and the pose memory."""
    scene = config.enc_embed_dim
    token = config.dec_embed_dim
    prior, prior_depth = BACKBONES[config.backbone]
    shapes = _Shapes()
    shapes.layer("patch_embed.proj", scene, 3, SCENE_PATCH, SCENE_PATCH)
    shapes.layer(f"{HUMAN}patch_embed.proj", prior, 3, PATCH, PATCH)
    for name, width in {"enc_norm": scene, f"{HUMAN}norm": prior, "dec_norm": token, "dec_norm_state": token}.items():
        shapes.layer(name, width)
    for name in ("decoder_embed", "decoder_embed_state", "pose_retriever.proj_q"):
        shapes.layer(name, token, scene)
    for index in range(config.enc_depth):
        shapes.block(f"enc_blocks.{index}", scene)
    for index in range(prior_depth):
        shapes.block(f"{HUMAN}blocks.{index}", prior)
        shapes |= {f"{HUMAN}blocks.{index}.ls{n}.gamma": (prior,) for n in (1, 2)}
    for name, depth, width in [
        ("dec_blocks", config.dec_depth, token),
        ("dec_blocks_state", config.dec_depth, token),
        ("pose_retriever.read_blocks", MEMORY_DEPTH, 2 * token),
    ]:
        for index in range(depth):
            shapes.block(f"{name}.{index}", width, ("1", "2", "3", "_y"), ("q", "k", "v", ""))
    for index in range(MEMORY_DEPTH):
        shapes.block(f"pose_retriever.write_blocks.{index}", 2 * token, ("1", "3", "_y"), ("v", ""))
    return shapes


def _head_shapes(config: Config) -> _Shapes:
    """Those for the camera and the people."""
    token = config.dec_embed_dim
    prior = config.prior_width
    fused = prior + config.enc_embed_dim
    shapes = _Shapes()
    shapes.two_layers(f"{HEAD}pose_head.mlp.fc1", f"{HEAD}pose_head.mlp.fc2", token, 4 * token, 7)
    heads = {
        "mlp_classif": (prior, prior, 1),
        "mlp_offset": (prior, prior, 2),
        "mlp_fuse.mlp.layers": (fused, 4 * fused, token),
    }
    if config.msk_head:
        heads["mlp_msk.mlp.layers"] = prior, prior, PATCH**2
    for name, outputs in {"cam": 3, "pose": 6 * JOINTS, "shape": BETAS, "expression": EXPRESSIONS}.items():
        width = token if name == "cam" else token + prior
        heads[f"dec{name}.mlp.layers"] = width, 4 * width, outputs
    for name, sizes in heads.items():
        shapes.two_layers(f"{HEAD}{name}.0", f"{HEAD}{name}.2", *sizes)
    return shapes


def _pointmap_shapes(config: Config) -> _Shapes:
    dpt = f"{HEAD}dpt_self"
    shapes = _Shapes()
    for index, (width, kernel) in enumerate([(96, 4), (192, 2), (384, 0), (768, 3)]):
        inputs = config.dec_embed_dim if index else config.enc_embed_dim
        shapes.layer(f"{dpt}.act_postprocess.{index}.0", width, inputs, 1, 1)
        if kernel:
            shapes.layer(f"{dpt}.act_postprocess.{index}.1", width, width, kernel, kernel)
        shapes[f"{dpt}.scratch.layer{index + 1}_rn.weight"] = 256, width, 3, 3
        shapes.layer(f"{dpt}.scratch.refinenet{index + 1}.out_conv", 256, 256, 1, 1)
        for unit, conv in [(2, 1), (2, 2), (1, 1), (1, 2)][: 2 if index == 3 else 4]:
            shapes.layer(f"{dpt}.scratch.refinenet{index + 1}.resConfUnit{unit}.conv{conv}", 256, 256, 3, 3)
    for index, shape in {0: (128, 256, 3, 3), 2: (128, 128, 3, 3), 4: (4, 128, 1, 1)}.items():
        shapes.layer(f"{dpt}.head.{index}", *shape)
    return shapes
