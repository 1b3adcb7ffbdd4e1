"""Print when and where each foot lands: `python footfalls.py clip.mp4`, or give it a stored result (.npz)."""

import sys

import numpy as np

import unicon3r_cli

path = sys.argv[1]
result = unicon3r_cli.load(path) if path.endswith(".npz") else unicon3r_cli.reconstruct(path)

for person in result.people:
    rows = np.flatnonzero(result.person == person)
    for foot in ("left_foot", "right_foot"):
        touching = result.part_contact[rows, list(result.part_names).index(foot)] > 0.5
        for row in rows[1:][touching[1:] & ~touching[:-1]]:
            x, y, z = result.joints[row, list(result.joint_names).index(foot)]
            print(f"person {person} {foot} at {result.time[result.frame[row]]:.2f} s: ({x:.2f}, {y:.2f}, {z:.2f}) m")
