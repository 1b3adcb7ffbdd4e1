"""Stand-ins for what needs a registration: body files made from the default body, and miniature data sets."""

import pickle
import sys
import types
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import numpy as np
import OpenEXR
import torch
import trimesh
from conftest import write_video
from omegaconf import OmegaConf
from PIL import Image
from scipy.sparse import csc_matrix
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from unicon3r_cli.body.licensed import SMPL_JOINTS
from unicon3r_cli.body.model import default_body
from unicon3r_cli.body.skeleton import BODY_JOINTS
from unicon3r_cli.core.geometry import invert, to_axis_angle, to_matrix, transform
from unicon3r_cli.data.cameras import shoot
from unicon3r_cli.data.motions.repertoire import synthesised
from unicon3r_cli.data.sets.textures import Textures
from unicon3r_cli.data.videos import staged

body = default_body()
SMPLX_ORDER = np.random.default_rng(0).permutation(3000)
SMPL_ORDER = np.arange(6890) % 3000
ORIGIN = np.array([0, 1.3, 0])
"""The real bodies' soles are about this far below their origin."""
GRAIN_SEED = 2
"""Grain alone moves the detector's score for so small a person from 0.6 to 0.99, and a miniature gets one look."""


def write_checkpoint(path, text, tensors):
    """In the released container."""
    options = OmegaConf.create({"model": text, "lr": 1e-4, "sizes": [512, 288]})
    torch.save({"args": options, "model": tensors, "epoch": 3, "best_so_far": 0.5}, path)
    return path


@contextmanager
def chumpy():
    module = types.ModuleType("chumpy.ch")
    module.Ch = type("Ch", (), {"__module__": "chumpy.ch"})
    with mock.patch.dict(sys.modules, {"chumpy": module, "chumpy.ch": module}):
        yield module.Ch


def body_arrays(order, slots):
    regressor = np.zeros((55, 3000))
    neighbours = KDTree(body.template).query(body.joint_template, 80)[1]
    for row, (joint, near) in enumerate(zip(body.joint_template, neighbours)):
        regressor[row, near] = np.linalg.pinv(np.c_[body.template[near], np.ones(80)]).T @ np.r_[joint, 1]
    weights = body.weights.toarray()
    if len(slots) < 55:  # the fingers and the face go with the joint above them
        for joint in range(BODY_JOINTS, 55):
            weights[:, 15 if joint < 25 else 20 if joint < 40 else 21] += weights[:, joint]
        weights[:, BODY_JOINTS:] = 0
    place, spare = np.argsort(order[:3000]), np.arange(3000, len(order))
    return {
        "v_template": body.template[order] - ORIGIN,
        "shapedirs": np.pad(body.vertex_directions[order], [(0, 0), (0, 0), (0, 11 * (len(slots) == 55))]),
        "posedirs": np.zeros((len(order), 3, 9 * len(slots) - 9), np.float16),
        "J_regressor": regressor[slots][:, order] * (np.arange(len(order)) < 3000),
        "weights": weights[order][:, slots],
        "f": np.r_[place[body.faces], np.c_[spare, spare % 3000, spare % 3000]],
    }


def write_bodies(folder):
    (folder / "smplx").mkdir(parents=True)
    hands = {
        f"hands_{name}{side}": np.zeros((45,) * n) for name, n in (("mean", 1), ("components", 2)) for side in "lr"
    }
    smplx, smpl = body_arrays(SMPLX_ORDER, np.arange(55)) | hands, body_arrays(SMPL_ORDER, SMPL_JOINTS)
    np.save(
        folder / "J_regressor_h36m.npy",
        smpl["J_regressor"][[0, 2, 5, 8, 1, 4, 7, 6, 12, 9, 15, 16, 18, 20, 17, 19, 21]],
    )
    with chumpy() as Ch:
        shapes = Ch()
        shapes.x, shapes._dirty_vars = smpl["shapedirs"], set()
        smpl |= {"shapedirs": shapes, "J_regressor": csc_matrix(smpl["J_regressor"])}
        for gender in ("neutral", "male"):
            np.savez(folder / "smplx" / f"SMPLX_{gender.upper()}.npz", **smplx, joint2num=np.array({"Pelvis": 0}))
        for name in ("SMPL_NEUTRAL.pkl", "basicmodel_m_lbs_10_207_0_v1.0.0.pkl"):
            dump(folder / name, smpl)
    return folder


def dump(path, value):
    made(path).write_bytes(pickle.dumps(value, 2))


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@dataclass
class Miniature:
    """One rendered clip of somebody sitting down, which can be written in each data set's layout."""

    textures: Textures
    count: int = 6

    def __post_init__(self):
        rng = np.random.default_rng(11)
        self.take = take = synthesised("sit", 2.0, rng)
        self.video = staged(take, shoot(take, (256, 192), False, 0.65, rng), True, self.textures, rng)
        grain = np.random.default_rng(GRAIN_SEED)
        self.pictures = [self.video.picture(frame, grain) for frame in range(self.count)]
        self.K, self.T_world_cam = self.video.shot.K, self.video.shot.T_world_cam[: self.count]
        self.pose, self.betas = take.motion.pose[: self.count], take.motion.shape
        self.pelvis, self.contact = take.motion.joints[: self.count, 0], take.contact[: self.count]

    def placed(self, bodies, kind, T):
        """Poses and translations in another frame."""
        pose, rest = self.pose.copy(), bodies.body(kind, "male")
        pose[:, 0] = to_axis_angle(T[:3, :3] @ to_matrix(pose[:, 0]))
        shape = np.pad(self.betas, (0, 10 * (kind == "smplx")))
        return pose, transform(T, self.pelvis) - rest.rest_joints(shape)[0]

    def save(self, pattern, numbers=None):
        for number, picture in zip(numbers or range(self.count), self.pictures):
            Image.fromarray(picture).save(made(pattern.parent / pattern.name.format(number)), quality=95)

    def rich(self, root, bodies):
        name, T = "Gym_011_dips1", invert(self.T_world_cam[0])
        T[:3, 3] += [0.3, 0, 0]  # the labels are in camera 0's frame, and this is camera 1
        pose, translation = self.placed(bodies, "smplx", T)
        for split in ("train", "val", "test"):
            for camera in (1, 10):
                self.save(
                    root / "images" / split / name / f"cam_{camera:02d}" / f"{{:05d}}_{camera:02d}.bmp", range(7, 99)
                )
            for frame in range(1, self.count):  # the first picture has no label
                labels = {"global_orient": pose[frame, 0], "body_pose": pose[frame, 1:22].ravel(), "betas": self.betas}
                labels |= {
                    "transl": translation[frame],
                    "left_hand_pose": np.zeros(12),
                    "right_hand_pose": np.zeros(12),
                }
                at = f"{split}/{name}/{7 + frame:05d}/011.pkl"
                dump(root / "bodies" / at, {key: value[None].astype("f4") for key, value in labels.items()})
                dump(root / "human_scene_contact" / at, {"contact": 1.0 * self.contact[frame, SMPL_ORDER]})
        K_full_size = np.diag([4112 / 256, 4112 / 256, 1]) @ self.K
        matrices = {"CameraMatrix": invert(T @ self.T_world_cam[0])[:3], "Intrinsics": K_full_size}
        nodes = "".join(f"<{tag}><data>{' '.join(map(str, x.ravel()))}</data></{tag}>" for tag, x in matrices.items())
        capture = root / "scan_calibration" / "Gym"
        made(capture / "calibration" / "001.xml").write_text(f"<opencv_storage>{nodes}</opencv_storage>")
        corners = transform(T, self.video.scene.corners).reshape(-1, 3)
        trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3), process=False).export(
            capture / "scan_camcoord.ply"
        )
        return root

    def emdb(self, root, bodies):
        pose, translation = self.placed(bodies, "smpl", np.eye(4))
        pose, folder = pose[:, SMPL_JOINTS].reshape(-1, 72), root / "P2" / "19_sit"
        self.save(folder / "images" / "{:05d}.jpg")
        labels = {"gender": "male", "emdb1": True, "emdb2": True, "good_frames_mask": np.arange(self.count) > 0}
        labels["camera"] = {"intrinsics": self.K, "extrinsics": invert(self.T_world_cam), "width": 256, "height": 192}
        labels["smpl"] = {
            "poses_root": pose[:, :3],
            "poses_body": pose[:, 3:],
            "trans": translation,
            "betas": self.betas,
        }
        dump(folder / "P2_19_sit_data.pkl", labels)
        dump(root / "P2" / "20_other" / "P2_20_other_data.pkl", {"emdb1": False, "emdb2": False})
        return root

    def threedpw(self, root, bodies):
        pose, translation = self.placed(bodies, "smpl", np.eye(4))
        self.save(root / "imageFiles" / "flat_sit_00" / "image_{:05d}.jpg")
        labels = {"poses": [pose[:, SMPL_JOINTS].reshape(-1, 72)], "trans": [translation], "genders": ["m"]}
        labels |= {"betas": [np.pad(self.betas, (0, 290))], "campose_valid": [np.arange(self.count) > 0]}
        labels |= {"cam_poses": invert(self.T_world_cam), "cam_intrinsics": self.K}
        dump(root / "sequenceFiles" / "test" / "flat_sit_00.pkl", labels)
        return root

    def sloper4d(self, root, bodies):
        z_up = np.eye(4)[[2, 0, 1, 3]]
        (pose, translation), folder = self.placed(bodies, "smpl", z_up), root / "seq001_sit"
        # Only every second frame of the video has a label.
        write_video(made(folder / "rgb_data" / "sit.mp4"), [x for p in self.pictures for x in (0 * p, p)])
        person = {"opt_pose": pose[:, SMPL_JOINTS].reshape(-1, 72), "opt_trans": translation, "beta": self.betas}
        frames = {"file_basename": [f"{(2 * n + 1) / 25:.6f}.jpg" for n in range(self.count)]}
        frames |= {"cam_pose": list(invert(z_up @ self.T_world_cam)), "bbox": [[], *[[0, 0, 9, 9]] * (self.count - 1)]}
        labels = {"framerate": 20, "second_person": person | {"gender": "male"}, "RGB_frames": frames}
        labels["RGB_info"] = {"fps": 25, "intrinsics": self.K[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()}
        dump(folder / "seq001_sit_labels.pkl", labels)
        return root

    def bedlam(self, root, bodies):
        scene, T = root / "20221010_3_500_test", self.T_world_cam[0]
        stems = [f"seq_000000_{5 * frame:04d}" for frame in range(self.count)]
        pose, translation = self.placed(bodies, "smplx", invert(T))
        self.save(scene / "png" / "seq_000000" / "seq_000000_{:04d}.png", range(0, 99, 5))
        for frame, stem in enumerate(stems):
            truth = self.video.truth(frame, 256, 192)
            depth = {"Depth": 100 * truth.seen_depth.astype("f4")}
            OpenEXR.File({}, depth).write(str(made(scene / "depth" / "seq_000000" / f"{stem}_depth.exr")))
            Image.fromarray(~truth.person).save(made(scene / "masks" / "seq_000000" / f"{stem}_env.png"))
        upright = np.diag([1.0, -1, -1, 1]) @ T
        right, down, forward = 100 * upright[:3, 3]
        angles = Rotation.from_matrix(upright[:3, :3]).as_euler("YXZ", degrees=True)
        rows = [",".join(map(str, [f"{stem}.png", forward, right, -down, *angles])) for stem in stems]
        made(scene / "ground_truth" / "camera" / "seq_000000_camera.csv").write_text(
            "\n".join(["name,x,y,z,yaw,pitch,roll", *rows])
        )
        offset = np.eye(4) + np.eye(4, k=3)
        np.savez(
            made(root / "all_npz_12_training" / f"{scene.name}_6fps.npz"),
            imgname=[f"seq_000000/{stem}.png" for stem in stems],
            pose_cam=pose.reshape(-1, 165),
            shape=[np.r_[self.betas, 0]] * self.count,
            trans_cam=translation - offset[:3, 3],
            cam_int=[self.K] * self.count,
            cam_ext=[offset] * self.count,
        )
        return root

    def folder(self, root):
        write_video(made(root / "day one" / "sit.mp4"), self.pictures)
        names = ["pelvis", "LKnee", "RKnee", "left_ankle", "right_ankle", "head", "Nose"]
        joints = self.take.motion.joints[None, : self.count, [0, 4, 5, 7, 8, 15, 15]]
        np.savez(
            root / "day one" / "sit.npz", K=self.K, world_from_cam=self.T_world_cam, joints=joints, joint_names=names
        )
        return root
