"""The Blender half of check.py. Runs in Blender's own Python."""

import builtins
import json
import sys
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix

np.bool = bool  # Blender 3.4's importer predates the NumPy that Debian pairs it with
real_open = open  # and its BVH importer asks for a mode that Python 3.11 dropped
builtins.open = lambda path, mode="r", *rest, **named: real_open(path, mode.replace("U", ""), *rest, **named)
Z_UP_FROM_Y_UP = Matrix.Rotation(np.pi / 2, 4, "X")

job = json.loads(Path(sys.argv[-1]).read_text())
bpy.ops.wm.read_factory_settings(use_empty=True)
bpy.ops.import_scene.gltf(filepath=job["glb"])
scene = bpy.context.scene


def seek(time: float) -> dict[str, list]:
    frame, subframe = divmod(time * scene.render.fps, 1)
    scene.frame_set(int(frame), subframe=subframe)
    bodies = [o.evaluated_get(bpy.context.evaluated_depsgraph_get()) for o in scene.objects if o.name.endswith("_body")]
    to_result = Z_UP_FROM_Y_UP.inverted()
    return {o.name: [list(to_result @ o.matrix_world @ v.co) for v in o.data.vertices] for o in bodies}


Path(job["out"], "blender.json").write_text(json.dumps([seek(time) for time in job["times"]]))

bpy.ops.import_anim.bvh(filepath=job["bvh"], global_scale=0.01)
rig, joints = bpy.context.object, []
for frame in job["bvh_frames"]:
    scene.frame_set(frame + 1)
    joints.append(
        {bone.name: list(Z_UP_FROM_Y_UP.inverted() @ rig.matrix_world @ bone.head) for bone in rig.pose.bones}
    )
Path(job["out"], "bvh.json").write_text(json.dumps(joints))

own = next(o for o in scene.objects if o.type == "CAMERA")
bpy.ops.object.camera_add()
side = bpy.context.object
side.matrix_world = Z_UP_FROM_Y_UP @ Matrix(job["side"])
side.data.sensor_fit = "VERTICAL"
side.data.angle_y = job["side_yfov"]
bpy.ops.object.light_add(type="SUN", rotation=(1, 0, 0.6))
bpy.context.object.data.energy = 3
scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 4, False
scene.render.resolution_x, scene.render.resolution_y = 960, 540
scene.view_settings.view_transform = "Standard"
seek(job["times"][2])
for name, camera in (("camera", own), ("side", side)):
    scene.camera = camera
    scene.render.filepath = f"{job['out']}/blender_{name}.png"
    bpy.ops.render.render(write_still=True)
