"""Drop a ball beside somebody in MuJoCo: `python drop_a_ball.py result.npz`. Needs `pip install mujoco`."""

import sys
import tempfile
from pathlib import Path

import mujoco
import numpy as np

import unicon3r_cli

RADIUS = 0.1
result = unicon3r_cli.load(sys.argv[1])
# A frame in which somebody stands firmly, and low down.
heights = np.where(result.part_contact.max(1) > 0.9, result.joints[:, :, 1].min(1), np.inf)
row = np.argsort(heights)[np.isfinite(heights).sum() // 8]
sole, (x, _, z) = result.mesh(row)[:, 1].min(), result.joints[row, 0]

# A mesh geom would collide as its convex hull, so the scene is a rigid flex. Gravity is along our -Y.
with tempfile.TemporaryDirectory() as folder:
    unicon3r_cli.save(result, scene := Path(folder) / "scene.obj")
    model = mujoco.MjModel.from_xml_string(f"""
    <mujoco><option gravity="0 -9.81 0"/><worldbody>
      <flexcomp name="scene" type="mesh" file="{scene}" rigid="true" dim="2" radius="0.001"/>
      <body pos="{x + 0.4} {sole + 0.4} {z}">
        <freejoint/><geom size="{RADIUS}" condim="6" friction="1 0.05 0.05"/>
      </body>
    </worldbody></mujoco>""")
data = mujoco.MjData(model)
mujoco.mj_step(model, data, 1000)
print(f"The ball came to rest {100 * (data.qpos[1] - RADIUS - sole):.1f} cm above person {result.person[row]}'s soles")
