"""Bake the default body from Anny into the SMPL-X layout: `pip install anny==0.6.2`, then run with an output path.

Stored results depend on the asset, so a released one is never baked again. A new body gets a new name.
"""

import sys

import anny
import numpy as np
import torch
import trimesh
from decimate import decimate

from unicon3r_cli.body.model import SIZE_STEP, STATURE, forward_kinematics, skin
from unicon3r_cli.body.skeleton import JOINT, JOINT_NAMES, PARENTS, SIDES
from unicon3r_cli.core.geometry import Array, rotation_between, to_matrix, unit

VERTICES, SHAPES, SAMPLES = 3000, 10, 300
Y_UP_FROM_Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])

CENTRE_BONES = {
    "pelvis": "spine04", "spine1": "spine03", "spine2": "spine02", "spine3": "spine01",
    "neck": "neck01", "head": "head", "jaw": "jaw",
}  # fmt: skip
SIDE_BONES = {
    "hip": "upperleg01", "knee": "lowerleg01", "ankle": "foot", "foot": "toe2-1", "collar": "clavicle",
    "shoulder": "upperarm01", "elbow": "lowerarm01", "wrist": "wrist", "eye_smplhf": "eye",
} | {
    f"{finger}{n}": f"finger{number}-{n}"
    for number, finger in enumerate(("thumb", "index", "middle", "ring", "pinky"), 1)
    for n in (1, 2, 3)
}  # fmt: skip
BONES = CENTRE_BONES | {f"{s}_{j}": f"{bone}.{s[0].upper()}" for s in SIDES for j, bone in SIDE_BONES.items()}
SIDE_PARTS = {
    "hip": "thigh", "knee": "shin", "ankle": "foot", "foot": "foot", "shoulder": "upper_arm", "elbow": "forearm",
}  # fmt: skip


def merged_weights(model: anny.Anny) -> Array:
    """(V, 55) weights: each of Anny's bones gives its own to the nearest ancestor that SMPL-X has."""
    joint_of_bone = {bone: JOINT[joint] for joint, bone in BONES.items()}
    owners: list[int] = []
    for label, parent in zip(model.bone_labels, model.bone_parents):
        label = f"toe2-1{label[-2:]}" if label.startswith("toe") else label
        owners.append(joint_of_bone.get(label, owners[parent] if parent >= 0 else 0))
    weights = np.zeros((len(model.template_vertices), 55))
    rows = np.arange(len(weights))[:, None]
    np.add.at(weights, (rows, np.array(owners)[model.vertex_bone_indices.numpy()]), model.vertex_bone_weights.numpy())
    return weights


def t_pose(joints: Array) -> Array:
    """Local rotations that take Anny's A-pose to level arms, palms down, straight fingers and upright legs."""
    R = np.tile(np.eye(3), (55, 1, 1))
    for side, sign in zip(SIDES, (1, -1)):
        at = {name: JOINT[f"{side}_{name}"] for name in SIDE_BONES}
        out = np.array([sign, 0.0, 0.0])

        def bone(start: str, end: str, at: dict[str, int] = at) -> Array:
            return unit(joints[at[end]] - joints[at[start]])

        def aim(start: str, end: str, direction: Array, at: dict[str, int] = at) -> None:
            above = R[PARENTS[at[start]]]
            R[at[start]] = rotation_between(above @ bone(start, end), direction) @ above

        R[at["collar"]] = to_matrix(np.array([0, 0, sign * 0.12]))
        aim("shoulder", "elbow", out)
        aim("elbow", "wrist", out)
        aim("wrist", "middle1", out)
        _, y, z = R[at["wrist"]] @ bone("pinky1", "index1")
        roll = np.array([np.arctan2(y, z), 0, 0])
        R[at["wrist"]] = to_matrix(roll) @ R[at["wrist"]]
        R[at["elbow"]] = to_matrix(roll / 2) @ R[at["elbow"]]
        for finger in ("index", "middle", "ring", "pinky"):
            for n in (1, 2):
                x, _, z = R[at["wrist"]] @ bone(f"{finger}1", f"{finger}2")
                aim(f"{finger}{n}", f"{finger}{n + 1}", np.array([x, 0, z / 2]))
            R[at[f"{finger}3"]] = R[at[f"{finger}2"]]
        aim("thumb1", "thumb2", np.array([sign * 0.7, -0.2, 0.7]))
        R[at["thumb2"]] = R[at["thumb3"]] = R[at["thumb1"]]
        for start, end in (("hip", "knee"), ("knee", "ankle")):
            aim(start, end, bone(start, end) * [0, 1, 1])
    R[1:] = R[PARENTS[1:]].swapaxes(1, 2) @ R[1:]
    return R


def sample_bodies(model: anny.Anny, weights: Array) -> Array:
    """(SAMPLES, V + 55, 3) vertices and joints of adults in T-pose, all of one stature."""
    rng = np.random.default_rng(0)
    bones = [model.bone_labels.index(BONES[name]) for name in JOINT_NAMES]
    bodies = []
    for _ in range(SAMPLES):
        traits = {name: rng.beta(2.5, 2.5) for name in model.phenotype_labels}
        traits |= {"gender": rng.beta(0.5, 0.5), "age": rng.uniform(0.7, 0.95), "height": rng.uniform(0.25, 0.55)}
        with torch.no_grad():
            output = model(phenotype_kwargs=traits)
        vertices = output["rest_vertices"][0].numpy() @ Y_UP_FROM_Z_UP.T
        joints = output["rest_bone_heads"][0, bones].numpy() @ Y_UP_FROM_Z_UP.T
        R = t_pose(joints)
        points = np.r_[skin(vertices, joints, weights, R), forward_kinematics(joints, R)[1]]
        points -= [0, points[:, 1].min(), joints[0, 2]]
        bodies.append(points * STATURE / points[:, 1].max())
    return np.array(bodies)


def name_parts(vertices: Array, joints: Array, weights: Array) -> Array:
    """Each vertex's part, from the joint that moves it most and where it lies."""
    names = []
    for (_, y, z), joint in zip(vertices, np.array(JOINT_NAMES)[weights.argmax(1)]):
        side, _, bone = joint.partition("_")
        behind = z < joints[JOINT["left_hip"], 2] - 0.01
        if behind and joint in ("pelvis", "left_hip", "right_hip") and -0.16 < y - joints[JOINT["left_hip"], 1] < 0.06:
            names.append("seat")
        elif joint in ("neck", "head", "jaw") or "eye" in joint:
            names.append("head")
        elif side not in SIDES or bone == "collar":
            names.append("back" if behind else "chest" if y > joints[JOINT["spine2"], 1] else "belly")
        else:
            names.append(f"{side}_{SIDE_PARTS.get(bone, 'hand')}")
    return np.array(names)


def main(path: str) -> None:
    model = anny.Anny(rig="makehuman", topology="notoes")
    weights, faces = merged_weights(model), model.faces.numpy()
    bodies = sample_bodies(model, weights)
    mean = bodies.mean(0)
    vertices, joints = mean[:-55], mean[-55:]
    parts = name_parts(vertices, joints, weights)

    down = trimesh.Trimesh(vertices, faces, process=False).vertex_normals[:, 1] < -0.5
    importance = np.ones(len(vertices))
    importance[down & (np.char.endswith(parts, "foot") | np.char.endswith(parts, "hand"))] = 40
    importance[parts == "seat"] = 15
    kept, faces = decimate(vertices, faces, importance, VERTICES)

    rows = np.r_[kept, len(vertices) + np.arange(55)]
    mean = mean[rows]
    _, spread, axes = np.linalg.svd((bodies[:, rows] - mean).reshape(SAMPLES, -1), full_matrices=False)
    directions = (axes * spread[:, None] / np.sqrt(SAMPLES))[: SHAPES - 1].T.reshape(-1, 3, SHAPES - 1)
    mean[:, 1] -= mean[:, 1].min()
    mean *= STATURE / mean[:, 1].max()
    directions = np.concatenate([SIZE_STEP * mean[..., None], directions], -1).astype(np.float32)

    skin_joints = np.argsort(-weights[kept], 1)[:, :4]
    skin_weights = np.take_along_axis(weights[kept], skin_joints, 1)
    part_names, vertex_part = np.unique(parts[kept], return_inverse=True)
    np.savez_compressed(
        path,
        template=mean[:-55].astype(np.float32),
        vertex_directions=directions[:-55],
        joint_template=mean[-55:].astype(np.float32),
        joint_directions=directions[-55:],
        faces=faces.astype(np.int32),
        skin_joints=np.where(skin_weights > 0, skin_joints, 0).astype(np.uint8),
        skin_weights=(skin_weights / skin_weights.sum(1, keepdims=True)).astype(np.float32),
        vertex_part=vertex_part.astype(np.uint8),
        part_names=part_names,
    )


if __name__ == "__main__":
    main(sys.argv[1])
