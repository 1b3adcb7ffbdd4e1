"""Readers of our files that share no code with the writers."""

import json
import struct

import numpy as np
from scipy.spatial.transform import Rotation

from unicon3r_cli.core.geometry import rigid


class Player:
    """Plays a GLB by the glTF specification, sharing no code with the writer."""

    def __init__(self, path):
        data = path.read_bytes()
        (length,) = struct.unpack_from("<I", data, 12)
        self.json, self.binary = json.loads(data[20 : 20 + length]), data[28 + length :]
        self.nodes = {node["name"]: index for index, node in enumerate(self.json["nodes"])}

    def read(self, index):
        accessor = self.json["accessors"][index]
        view = self.json["bufferViews"][accessor["bufferView"]]
        dtype = {5121: "u1", 5123: "u2", 5125: "u4", 5126: "f4"}[accessor["componentType"]]
        data = self.binary[view["byteOffset"] :][: view["byteLength"]]
        return np.frombuffer(data, dtype).reshape(accessor["count"], -1)

    def matrices(self, time):
        """Every node's world matrix at the last key up to `time`."""
        nodes, animation = [dict(node) for node in self.json["nodes"]], self.json["animations"][0]
        for channel in animation["channels"]:
            sampler = animation["samplers"][channel["sampler"]]
            key = max(np.searchsorted(self.read(sampler["input"])[:, 0], time + 1e-4) - 1, 0)
            nodes[channel["target"]["node"]][channel["target"]["path"]] = self.read(sampler["output"])[key].copy()
        world = np.tile(np.eye(4), (len(nodes), 1, 1))
        for index, node in enumerate(nodes):
            turn = Rotation.from_quat(node.get("rotation", [0, 0, 0, 1])).as_matrix()
            world[index] @= rigid(turn * node.get("scale", 1), node.get("translation", 0))
            world[node.get("children", [])] = world[index]
        return world

    def vertices(self, person, time):
        node = self.json["nodes"][self.nodes[f"person_{person}_body"]]
        skin, attributes = (
            self.json["skins"][node["skin"]],
            self.json["meshes"][node["mesh"]]["primitives"][0]["attributes"],
        )
        points, joints, weights = (self.read(attributes[name]) for name in ("POSITION", "JOINTS_0", "WEIGHTS_0"))
        bones = self.matrices(time)[skin["joints"]] @ self.read(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT
        return np.einsum("vk,vkij,vj->vi", weights, bones[joints], np.c_[points, np.ones(len(points))])[:, :3]


def read_bvh(path):
    """Each joint's positions in metres, by its name."""
    hierarchy, motion = path.read_text().split("MOTION\n")
    values, column = np.loadtxt(motion.splitlines()[2:], ndmin=2), 3
    assert abs(np.diff(values[:, 3:], axis=0)).max(initial=0) <= 180
    stack, name, joints = [(Rotation.identity(len(values)), values[:, :3])], None, {}
    for word, *rest in map(str.split, hierarchy.splitlines()[1:]):
        if word in ("ROOT", "JOINT", "End"):
            name = rest[0]
        elif word == "OFFSET":
            stack.append((stack[-1][0], stack[-1][1] + stack[-1][0].apply(np.array(rest, float))))
        elif word == "CHANNELS":
            turn = Rotation.from_euler("".join(x[0] for x in rest[-3:]), values[:, column : column + 3], degrees=True)
            stack[-1], column = (stack[-1][0] * turn, stack[-1][1]), column + 3
            joints[name] = stack[-1][1] / 100
        elif word == "}":
            stack.pop()
    assert column == values.shape[1]
    return joints
