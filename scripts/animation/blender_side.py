"""The Blender half of check.py, which runs in Blender's own Python: `blender_side.py -- JOB.json`."""

import builtins
import json
import sys
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix, Vector

np.bool = bool  # Blender 3.4's glTF add-on predates the NumPy that Debian pairs it with
real_open = open  # and its BVH importer asks for a mode that Python 3.11 dropped
builtins.open = lambda path, mode="r", *rest, **named: real_open(path, mode.replace("U", ""), *rest, **named)
Z_UP_FROM_Y_UP = Matrix.Rotation(np.pi / 2, 4, "X")


def rig(job: dict) -> None:
    """Build a character from vertices, bones and weights, and export it as an artist would."""
    mesh = bpy.data.meshes.new("Body")
    mesh.from_pydata(job["vertices"], [], job["faces"])
    mesh.polygons.foreach_set("use_smooth", [True] * len(mesh.polygons))
    bpy.ops.object.armature_add(enter_editmode=True)
    armature = bpy.context.object
    bones = armature.data.edit_bones
    bones.remove(bones[0])
    for name, bone in job["bones"].items():
        made = bones.new(name)
        made.head, made.tail, made.roll = bone["head"], bone["tail"], bone["roll"]
    for name, bone in job["bones"].items():
        bones[name].parent = bones.get(bone["parent"])
    bpy.ops.object.mode_set(mode="OBJECT")

    body = bpy.data.objects.new("Body", mesh)
    bpy.context.collection.objects.link(body)
    body.parent = armature
    body.modifiers.new("Armature", "ARMATURE").object = armature
    for name, weights in job["weights"].items():
        group = body.vertex_groups.new(name=name)
        for vertex, weight in weights:
            group.add([vertex], weight, "REPLACE")
    armature.scale = [job["scale"]] * 3
    armature.rotation_euler = job["euler"]
    bpy.ops.export_scene.gltf(filepath=job["glb"])


def open_glb(job: dict) -> list:
    bpy.context.scene.render.fps = job["fps"]
    bpy.ops.import_scene.gltf(filepath=job["glb"])
    return [o for o in bpy.context.scene.objects if o.type == "MESH" and o.find_armature()]


def seek(time: float) -> None:
    frame, subframe = divmod(time * bpy.context.scene.render.fps, 1)
    bpy.context.scene.frame_set(int(frame), subframe=subframe)


def joints(armature: bpy.types.Object) -> list:
    return [Z_UP_FROM_Y_UP.inverted() @ armature.matrix_world @ bone.head for bone in armature.pose.bones]


def skinned(body: bpy.types.Object) -> np.ndarray:
    body = body.evaluated_get(bpy.context.evaluated_depsgraph_get())
    vertices = np.empty((len(body.data.vertices), 3), np.float32)
    body.data.vertices.foreach_get("co", vertices.ravel())
    T = np.array(Z_UP_FROM_Y_UP.inverted() @ body.matrix_world)
    return vertices @ T[:3, :3].T + T[:3, 3]


def play(job: dict) -> None:
    """Note the one person's bones, and the vertices of their feet, at each time."""
    (body,) = open_glb(job)
    armature = body.find_armature()
    strongest = [
        body.vertex_groups[max(v.groups, key=lambda group: group.weight).group].name for v in body.data.vertices
    ]
    feet = [np.flatnonzero(np.isin(strongest, names)) for names in job["feet"]]
    played = {"joints": [], "left": [], "right": []}
    for time in job["times"]:
        seek(time)
        vertices = skinned(body)
        for values, now in zip(played.values(), (joints(armature), vertices[feet[0]], vertices[feet[1]])):
            values.append(now)
    np.savez(job["out"], names=armature.pose.bones.keys(), uv_maps=len(body.data.uv_layers), **played)


def play_bvh(job: dict) -> None:
    bpy.ops.import_anim.bvh(filepath=job["bvh"], global_scale=0.01)
    armature = bpy.context.object
    played = []
    for frame in range(job["frames"]):
        bpy.context.scene.frame_set(frame + 1)
        played.append(joints(armature))
    np.savez(job["out"], names=armature.pose.bones.keys(), joints=played)


def render(job: dict) -> None:
    """Through the clip's own camera, closed in on a place. A body with texture coordinates wears a grid."""
    scene = bpy.context.scene
    for body in open_glb(job):
        if body.data.uv_layers:
            tree = body.active_material.node_tree
            texture = tree.nodes.new("ShaderNodeTexImage")
            texture.image = bpy.data.images.new("grid", 1024, 1024)
            texture.image.generated_type = "COLOR_GRID"
            tree.links.new(texture.outputs["Color"], tree.nodes["Principled BSDF"].inputs["Base Color"])
    seek(job["time"])
    eye = next(o for o in scene.objects if o.type == "CAMERA").matrix_world.translation
    sight = Z_UP_FROM_Y_UP @ Vector(job["place"]) - eye
    bpy.ops.object.camera_add(location=eye, rotation=sight.to_track_quat("-Z", "Y").to_euler())
    scene.camera = bpy.context.object
    scene.camera.data.angle = 2 * np.arctan(1.15 / sight.length)
    bpy.ops.object.light_add(type="SUN", rotation=(0.9, 0, 0.5))
    bpy.context.object.data.energy = 2.5
    scene.world = bpy.data.worlds.new("sky")
    scene.world.color = 0.5, 0.55, 0.6
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 24, False
    scene.render.resolution_x, scene.render.resolution_y = 300, 400
    scene.view_settings.view_transform = "Standard"
    scene.render.filepath = job["out"]
    bpy.ops.render.render(write_still=True)


job = json.loads(Path(sys.argv[-1]).read_text())
bpy.ops.wm.read_factory_settings(use_empty=True)
{step.__name__: step for step in (rig, play, play_bvh, render)}[job["step"]](job)
