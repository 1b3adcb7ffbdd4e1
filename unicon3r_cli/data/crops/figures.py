"""One dressed person, posed."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Float32

from unicon3r_cli.body.keypoints import KEYPOINT_PARENTS, TIP_OFFSETS
from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.data.crops.dice import Dice
from unicon3r_cli.data.crops.palette import FAR, Layer, Palette
from unicon3r_cli.data.crops.poses import draw_pose
from unicon3r_cli.data.crops.raster import ARMPIT_Y, SHOULDER_X, faces_with_any, skinned, vertex_normals
from unicon3r_cli.data.crops.records import Mesh
from unicon3r_cli.data.crops.wardrobe import Item, Wardrobe

OUTFITS = [
    *[("suit",)] * 10,
    *[("suit", "coat")] * 2,
    *[()] * 4,
    ("dress",),
    ("dress",),
    ("top", "bottom"),
    ("top",),
    ("bottom",),
]
"""Where none of these covers the skin, tight clothes may be drawn on it."""
ACCESSORIES = {"eyes": 1.0, "shoes": 0.78, "hair": 0.88, "hat": 0.07}
SOLE = 0.008
"""Metres between the skin and what it stands on."""
OVERLAP = 0.07
"""Metres of skin that are kept under a cut sleeve or hem."""


@dataclass(frozen=True)
class Figure:
    meshes: list[Mesh]
    vertices: Float32[np.ndarray, "3000 3"]
    """The skin, at the default body's vertices."""
    joints: Float[np.ndarray, "55 3"]
    R_world_joint: Float[np.ndarray, "55 3 3"]
    curls: Float[np.ndarray, " 2"]
    shape: Float[np.ndarray, " 9"]

    @property
    def keypoints(self) -> Float[np.ndarray, "keypoints 3"]:
        parents = KEYPOINT_PARENTS[BODY_JOINTS:]
        tips = self.joints[parents] + (self.R_world_joint[parents] @ TIP_OFFSETS[..., None])[..., 0]
        return np.r_[self.joints[:BODY_JOINTS], tips]


def draw_figure(
    wardrobe: Wardrobe,
    bank: Float[np.ndarray, "poses 22 3"],
    place: Float[np.ndarray, " 3"],
    palette: Palette,
    dice: Dice,
) -> Figure:
    """The pelvis is over `place`, and the lowest point is at its height."""
    who = dice.integers(len(wardrobe.shapes))
    shape = wardrobe.shapes[who]
    R_world_joint, curls = draw_pose(bank, place[1] > 0, dice)
    T_world_rest, joints = wardrobe.posed(shape, R_world_joint)
    skin = wardrobe.skin
    body = skinned(skin.shaped(shape), skin.joints, skin.weights, T_world_rest)
    shift = (place - [joints[0, 0], body[:, 1].min() - SOLE, joints[0, 2]]).astype(np.float32)
    T_world_rest[..., 3] += shift
    body += shift

    kinds = [*dice.pick(OUTFITS), *(kind for kind, share in ACCESSORIES.items() if dice.chance(share))]
    meshes = []
    hidden = np.zeros(len(body), bool)
    for kind in kinds:
        item = dice.pick(wardrobe.garments[kind])
        layer = _garment_layer(kind, item, palette, dice)
        vertices = skinned(item.shaped(shape), item.joints, item.weights, T_world_rest)
        normals = vertex_normals(vertices, item.faces)
        if kind in ("suit", "coat", "dress"):
            vertices += _slack(item, normals, kind == "coat", dice)
            normals = vertex_normals(vertices, item.faces)
        layers = np.full(len(item.faces), palette.layer(layer), np.int32)
        meshes.append(Mesh(vertices, normals, item.t_pose, item.faces, item.uv, layers))
        hidden |= item.hides & _well_inside(layer, skin.t_pose)
    shown = faces_with_any(skin.faces, ~hidden)
    faces = skin.faces.take(shown, 0)
    layers = np.full(len(faces), palette.layer(_skin_layer(kinds, wardrobe, palette, dice)), np.int32)
    meshes.append(Mesh(body, vertex_normals(body, faces), skin.t_pose, faces, skin.uv.take(shown, 0), layers))
    return Figure(meshes, body[wardrobe.body_vertices], joints + shift, R_world_joint, curls, wardrobe.body_shapes[who])


def _garment_layer(kind: str, item: Item, palette: Palette, dice: Dice) -> Layer:
    if kind in ("hair", "eyes"):
        material = palette.hair(item.texture) if kind == "hair" else palette.textured(item.texture)
        return Layer(material, material)
    upper = palette.cloth(item.texture, kind in ("dress", "top", "bottom"), 0.1 if kind == "shoes" else 0.5)
    if kind == "coat":
        hem = dice.pick([-FAR, dice.between(0.4, 0.9)])
        return Layer(upper, upper, waist=1.0, hem=hem, opening=dice.pick([0, dice.between(0, 0.1)]))
    if kind != "suit":
        return Layer(upper, upper)
    return Layer(
        upper,
        upper if dice.chance(0.12) else palette.cloth(item.texture),
        sleeve=dice.pick([FAR, FAR, dice.between(0.2, 0.55)]),
        waist=dice.between(0.82, 1.03),
        hem=dice.pick([-FAR, -FAR, -FAR, dice.between(0.3, 0.75)]),
    )


def _skin_layer(kinds: list[str], wardrobe: Wardrobe, palette: Palette, dice: Dice) -> Layer:
    """Skin, with sportswear, underwear and socks drawn on it."""
    bare = palette.skin(wardrobe.skins)
    has_top = bool({"suit", "top", "dress"} & set(kinds))
    return Layer(
        upper=bare if has_top or dice.chance(0.4) else palette.cloth(folds=0.25),
        lower=palette.cloth(folds=0.25),
        socks=palette.cloth(folds=0.1),
        bare=bare,
        sleeve=dice.pick([0, dice.between(0.22, 0.4), 0.65]),
        collar=dice.between(1.33, 1.43),
        midriff=dice.pick([0, 0, dice.between(1.05, 1.2)]),
        waist=dice.between(0.93, 1.05),
        hem=dice.between(0.62, 0.84) if "suit" in kinds or dice.chance(0.6) else dice.between(0.1, 0.62),
        sock=dice.scale(0.08, 0.4) if dice.chance(0.7 if "shoes" in kinds else 0.2) else -FAR,
    )


def _slack(
    item: Item, normals: Float32[np.ndarray, "vertices 3"], outer: bool, dice: Dice
) -> Float32[np.ndarray, "vertices 3"]:
    """Loose cloth stands off the body in waves, and sags."""
    gap = dice.between(0, 0.19) ** 2 + 0.012 * outer
    waves = np.sin(item.t_pose @ dice.normal(0, 28, (3, 3)).astype(np.float32)) @ np.full(3, 0.3, np.float32)
    sag = 1 - 0.7 * normals[:, 1]
    return normals * (gap * (1 + waves) * sag)[:, None]


def _well_inside(layer: Layer, t_pose: Float32[np.ndarray, "vertices 3"]) -> Bool[np.ndarray, " vertices"]:
    across = abs(t_pose[:, 0])
    on_arm = (across > SHOULDER_X) & (t_pose[:, 1] > ARMPIT_Y)
    covered = np.where(on_arm, across < layer.sleeve - OVERLAP, t_pose[:, 1] > layer.hem + OVERLAP)
    return covered & (layer.opening == 0)
