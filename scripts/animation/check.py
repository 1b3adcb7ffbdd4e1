"""Play results on our body and on three characters in Blender: `check.py OUT_FOLDER RESULT.npz...`.

Prints the figures of docs/animation.md for each result's longest take, and leaves a picture of it in the folder.
Needs `blender` on the PATH, and `pip install --no-deps anny==0.6.2` for the characters.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from characters import CHARACTERS, PREFIXED, description
from PIL import Image

import unicon3r_cli
from unicon3r_cli.body.skeleton import JOINT, SIDES
from unicon3r_cli.core.geometry import Array, unit
from unicon3r_cli.export.animation.bone_names import LAFAN1, BoneNames
from unicon3r_cli.export.animation.pops import SHIFT_LIMIT, pops, shifts, without_pops
from unicon3r_cli.export.bvh import LAFAN1_RATE
from unicon3r_cli.export.takes import takes
from unicon3r_cli.export.tracks import frame_rate, resampled
from unicon3r_cli.result import Result

SURE = 0.7
"""The probability of contact from which a foot counts as planted."""
BEARING_METRES = 0.01
"""Above a foot's lowest vertex."""
ARM = ("shoulder", "elbow", "wrist")


def blender(folder: Path, step: str, **job: object) -> None:
    (folder / "job.json").write_text(json.dumps(job | {"step": step}, default=str))
    command = ["blender", "--background", "--factory-startup", "--python-exit-code", "1", "--python"]
    script = Path(__file__).with_name("blender_side.py")
    subprocess.run([*command, script, "--", folder / "job.json"], check=True, stdout=subprocess.DEVNULL)


def played(folder: Path, step: str, names: BoneNames, **job: object) -> dict[str, Array]:
    """What Blender noted, with each bone's path under our name for its joint."""
    blender(folder, step, out=folder / "played.npz", **job)
    noted = dict(np.load(folder / "played.npz"))
    paths = dict(zip(noted["names"], noted["joints"].swapaxes(0, 1)))
    return noted | {joint: paths[name] for joint, name in names.items() if name in paths}


def soles(take: Result, motion: dict[str, Array]) -> tuple[Array, Array]:
    """For each step of a planted foot: its lowest vertex's height, and the speed of those that bear on the floor."""
    heights, speeds = [], []
    for side in SIDES:
        planted = take.part_contact[:, take.part_names.tolist().index(f"{side}_foot")] > SURE
        planted = planted[1:] & planted[:-1]
        foot = motion[side]
        lowest = foot[..., 1].min(1, keepdims=True)
        bearing = (foot[..., 1] < lowest + BEARING_METRES)[1:, :, None]
        moves = (np.diff(foot, axis=0) * bearing).sum(1) / bearing.sum(1)
        heights.append(lowest[1:, 0][planted])
        speeds.append((np.hypot(moves[:, 0], moves[:, 2]) / np.diff(take.time[take.frame]))[planted])
    return np.concatenate(heights), np.concatenate(speeds)


def arms(motion: dict[str, Array]) -> Array:
    return unit(np.diff([[motion[f"{side}_{joint}"] for joint in ARM] for side in SIDES], axis=1))


def check(result: Result, name: str, folder: Path) -> None:
    take = max((take for person in result.people for take in takes(result, person)), key=lambda take: len(take.frame))
    times = take.time[take.frame] - take.time[0]
    row = int(np.argmin(take.joints[:, 0, 1] - take.joints[:, JOINT["left_ankle"], 1]))  # the deepest bend
    print(f"{name}: {pops(shifts(take.joints[:, 0]), times, SHIFT_LIMIT).any(1).sum()} pops in the result")
    pictures = []
    for body in ("ours", *CHARACTERS):
        how = {"names": "mixamo"} if body == "ours" else {"character": folder / f"{body}.glb"}
        names = PREFIXED if body == "ours" else CHARACTERS[body].names
        (glb,) = unicon3r_cli.save(take, folder / f"{name}_{body}.glb", **how)
        clip = {"glb": glb, "fps": round(frame_rate(take))}
        feet = [[names[f"{side}_{joint}"] for joint in ("ankle", "foot")] for side in SIDES]
        motion = played(folder, "play", names, times=times.tolist(), feet=feet, **clip)
        if body == "ours":
            ours = motion
            assert ours["uv_maps"] == 1
        heights, speeds = soles(take, motion)
        off = 100 * abs(heights - soles(take, ours)[0])
        askew = np.degrees(np.arccos(np.vecdot(arms(motion), arms(ours)).clip(max=1))).max()
        print(
            f"  {body}: soles {off.mean():.1f} cm from ours ({np.percentile(off, 95):.1f} at the 95th percentile), "
            f"sliding {100 * speeds.mean():.1f} cm/s, arms within {askew:.2f} degrees, "
            f"{pops(shifts(motion['pelvis']), times, SHIFT_LIMIT).any(1).sum()} pops"
        )
        place = (take.joints[row].min(0) + take.joints[row].max(0)) / 2
        blender(folder, "render", time=times[row], place=place.tolist(), out=folder / "view.png", **clip)
        pictures.append(np.asarray(Image.open(folder / "view.png").convert("RGB")))
    Image.fromarray(np.hstack(pictures)).save(folder / f"{name}.jpg", quality=80)

    (bvh,) = unicon3r_cli.save(take, folder / f"{name}.bvh", names="lafan1")
    track = resampled(without_pops(take), LAFAN1_RATE)
    joints = take.body.joints(track.pose, track.pelvis - take.body.rest_joints(take.shape[0])[0], take.shape[0])
    motion = played(folder, "play_bvh", LAFAN1, bvh=bvh, frames=len(joints))
    miss = max(abs(motion[joint] - joints[:, JOINT[joint]]).max() for joint in LAFAN1 if joint != "pelvis")
    print(f"  BVH with LAFAN1's names: joints within {1000 * miss:.2f} mm")


def main(folder: Path, *results: Path) -> None:
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    for name, character in CHARACTERS.items():
        blender(folder, "rig", glb=folder / f"{name}.glb", **description(character))
    for path in results:
        check(unicon3r_cli.load(path), path.stem, folder)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
