"""Say what starts to touch while a clip is still being read: `python live_contact.py clip.mp4`."""

import sys

import unicon3r_cli

touching = set()
for frame in unicon3r_cli.stream(sys.argv[1]):
    now = {
        (person, part) for person, on in zip(frame.person, frame.part_contact > 0.5) for part in frame.part_names[on]
    }
    for person, part in sorted(now - touching):
        print(f"{frame.time[0]:.2f} s: person {person} touches with {part}")
    touching = now
