"""Open a GLB in Khronos's validator, three.js and Blender: `check.py scene.glb scene.npz OUT_FOLDER`.

Compares their skinned vertices, and Blender's joints for a BVH, with the result file. Leaves renders in the folder.
Needs `chromium`, `blender` and `node` on the PATH, and `npm install` run in this folder.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import unicon3r_cli
from unicon3r_cli.export.draw import side_view
from unicon3r_cli.export.takes import takes


def main(glb: Path, npz: Path, out: Path) -> None:
    result, here = unicon3r_cli.load(npz), Path(__file__).parent
    frames = np.linspace(0, len(result.time) - 1, 6).astype(int).tolist()
    side = side_view(result, 960, 540)
    first = takes(result, result.people[0])[0]
    (bvh,), rows = unicon3r_cli.save(first, out.resolve() / "person.bvh"), slice(None, None, 40)
    job = {
        "bvh": str(bvh),
        "bvh_frames": (first.frame[rows] - first.frame[0]).tolist(),
        "glb": str(glb.resolve()),
        "out": str(out.resolve()),
        "times": (result.time[frames] - result.time[0]).tolist(),
        "side": (side.T_world_cam * [1, -1, -1, 1]).tolist(),
        "side_yfov": 2 * np.arctan(270 / side.K[1, 1]),
        "chromium": shutil.which("chromium"),
    }
    out.mkdir(parents=True, exist_ok=True)
    (out / "job.json").write_text(json.dumps(job))
    subprocess.run(["node", here / "three.js", out / "job.json"], check=True)
    blender = ["blender", "--background", "--factory-startup", "--python-exit-code", "1", "--python"]
    subprocess.run([*blender, here / "blender.py", "--", out / "job.json"], check=True, stdout=subprocess.DEVNULL)

    heads = [[bones[name] for name in result.joint_names] for bones in json.loads((out / "bvh.json").read_text())]
    bvh_miss = np.linalg.norm(heads - first.joints[rows], axis=-1).max()
    print(f"blender, BVH: at most {1000 * bvh_miss:.3f} mm")
    for viewer in ("three", "blender"):
        worst = 0.0
        for frame, meshes in zip(frames, json.loads((out / f"{viewer}.json").read_text()), strict=True):
            tracked = {int(result.person[row]): result.mesh(row) for row in result.rows_at(frame)}
            for person in result.people:
                vertices = np.reshape(meshes[f"person_{person}_body"], (-1, 3))
                # Viewers may reorder vertices. A person who is not tracked must have shrunk to a point.
                misses = KDTree(vertices).query(tracked[person])[0] if person in tracked else np.ptp(vertices, axis=0)
                worst = max(worst, misses.max())
        print(f"{viewer}: at most {1000 * worst:.3f} mm from the result file")
        if max(worst, bvh_miss) > 1e-3:
            sys.exit(1)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
