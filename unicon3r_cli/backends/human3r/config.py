"""A checkpoint's configuration, and the tensors that it calls for."""

import ast
from dataclasses import dataclass, fields

from unicon3r_cli.core.dinov2 import PATCH, TRAINED_GRID

HEAD, HUMAN = "downstream_head.", "backbone.encoder."
BACKBONES = {"dinov2_vits14": (384, 12), "dinov2_vitb14": (768, 12), "dinov2_vitl14": (1024, 24)}
"""Width and depth."""
SCENE_PATCH, JOINTS = 16, 53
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


def needed_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    e, c, (d, depth) = config.enc_embed_dim, config.dec_embed_dim, BACKBONES[config.backbone]
    shapes: dict[str, tuple[int, ...]] = {
        "pose_token": (1, 1, c),
        "register_tokens.weight": (config.state_size, e),
        "pose_retriever.masked_token": (1, 1, c),
        "pose_retriever.mem": (1, config.local_mem_size, 2 * c),
        f"{HUMAN}cls_token": (1, 1, d),
        f"{HUMAN}pos_embed": (1, 1 + TRAINED_GRID**2, d),
        f"{HEAD}init_body_pose": (1, 6 * JOINTS),
        f"{HEAD}init_betas": (1, 10),
        f"{HEAD}init_expression": (1, 10),
    }

    def layer(name: str, *shape: int) -> None:
        shapes.update({f"{name}.weight": shape, f"{name}.bias": shape[:1]})

    def two_layers(first: str, second: str, inputs: int, hidden: int, outputs: int) -> None:
        layer(first, hidden, inputs)
        layer(second, outputs, hidden)

    def block(at: str, width: int, norms: tuple[str, ...] = ("1", "2"), cross: tuple[str, ...] = ()) -> None:
        for norm in norms:
            layer(f"{at}.norm{norm}", width)
        for name in ("attn.proj", *(f"cross_attn.proj{part}" for part in cross)):
            layer(f"{at}.{name}", width, width)
        layer(f"{at}.attn.qkv", 3 * width, width)
        two_layers(f"{at}.mlp.fc1", f"{at}.mlp.fc2", width, 4 * width, width)

    layer("patch_embed.proj", e, 3, SCENE_PATCH, SCENE_PATCH)
    layer(f"{HUMAN}patch_embed.proj", d, 3, PATCH, PATCH)
    for name, width in {"enc_norm": e, f"{HUMAN}norm": d, "dec_norm": c, "dec_norm_state": c}.items():
        layer(name, width)
    for name in ("decoder_embed", "decoder_embed_state", "pose_retriever.proj_q"):
        layer(name, c, e)
    for index in range(config.enc_depth):
        block(f"enc_blocks.{index}", e)
    for index in range(depth):
        block(f"{HUMAN}blocks.{index}", d)
        shapes |= {f"{HUMAN}blocks.{index}.ls{n}.gamma": (d,) for n in (1, 2)}
    decoders = {"dec_blocks": (config.dec_depth, c), "dec_blocks_state": (config.dec_depth, c)}
    for name, (count, width) in (decoders | {"pose_retriever.read_blocks": (2, 2 * c)}).items():
        for index in range(count):
            block(f"{name}.{index}", width, ("1", "2", "3", "_y"), ("q", "k", "v", ""))
    for index in range(2):
        block(f"pose_retriever.write_blocks.{index}", 2 * c, ("1", "3", "_y"), ("v", ""))

    two_layers(f"{HEAD}pose_head.mlp.fc1", f"{HEAD}pose_head.mlp.fc2", c, 4 * c, 7)
    heads = {"mlp_classif": (d, d, 1), "mlp_offset": (d, d, 2), "mlp_fuse.mlp.layers": (d + e, 4 * (d + e), c)}
    heads |= {"mlp_msk.mlp.layers": (d, d, PATCH**2)} if config.msk_head else {}
    for name, outputs in {"cam": 3, "pose": 6 * JOINTS, "shape": 10, "expression": 10}.items():
        width = c if name == "cam" else c + d
        heads[f"dec{name}.mlp.layers"] = width, 4 * width, outputs
    for name, sizes in heads.items():
        two_layers(f"{HEAD}{name}.0", f"{HEAD}{name}.2", *sizes)

    dpt = f"{HEAD}dpt_self"
    for index, (width, kernel) in enumerate([(96, 4), (192, 2), (384, 0), (768, 3)]):
        layer(f"{dpt}.act_postprocess.{index}.0", width, c if index else e, 1, 1)
        if kernel:
            layer(f"{dpt}.act_postprocess.{index}.1", width, width, kernel, kernel)
        shapes[f"{dpt}.scratch.layer{index + 1}_rn.weight"] = 256, width, 3, 3
        layer(f"{dpt}.scratch.refinenet{index + 1}.out_conv", 256, 256, 1, 1)
        for unit, conv in [(2, 1), (2, 2), (1, 1), (1, 2)][: 2 if index == 3 else 4]:
            layer(f"{dpt}.scratch.refinenet{index + 1}.resConfUnit{unit}.conv{conv}", 256, 256, 3, 3)
    for index, shape in {0: (128, 256, 3, 3), 2: (128, 128, 3, 3), 4: (4, 128, 1, 1)}.items():
        layer(f"{dpt}.head.{index}", *shape)
    return shapes
