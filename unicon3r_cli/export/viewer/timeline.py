"""A picture of the whole clip: cuts, where the camera is lost, who is seen, and what touches."""

from html import escape

import numpy as np
from jaxtyping import Bool, Integer

from unicon3r_cli.export import colors
from unicon3r_cli.export.viewer.story import Story
from unicon3r_cli.result import CONTACT_THRESHOLD

COLUMNS = 1000
"""A longer clip has several frames in a column, which is filled if any of them would be."""
DETAILED_PEOPLE = 3
"""With more, only the followed person's contact is shown."""
MISSING = "#f59f00"
FOUND = "#5c5f66"
CUT = "#fff"

STYLE = """
#timeline {max-height:26vh; overflow-y:auto; font-size:11px}
#timeline .lanes {position:relative; margin-left:8.5em; cursor:pointer}
#timeline .lane {position:relative; height:13px}
#timeline .lane span {position:absolute; right:100%; padding-right:6px; line-height:12px; white-space:nowrap}
#timeline svg {display:block; width:100%; height:11px; background:#25262b}
#timeline .cuts {position:absolute; top:0; height:100%; background:none; pointer-events:none}
#playhead {position:absolute; top:0; height:100%; width:2px; margin-left:-1px; background:#339af0}
"""


def timeline(story: Story, followed: int | None) -> str:
    result = story.result
    count = len(result.time)

    def marks(frames: Integer[np.ndarray, " marked"], color: str, name: str) -> str:
        return f'<path class="{name}" fill="{color}" d="{_bars(_columns(frames, count))}"/>'

    def lane(name: str, paths: str) -> str:
        return f'<div class="lane"><span>{escape(name)}</span>{_svg(paths, count)}</div>'

    lost = np.flatnonzero(result.camera_lost)
    lanes = [lane("Camera", marks(np.arange(count), FOUND, "found") + marks(lost, MISSING, "lost"))]
    people = result.people
    for person in people:
        rows = np.flatnonzero(result.person == person)
        frames = result.frame[rows]
        gaps = np.setdiff1d(np.arange(frames[0], frames[-1]), frames)
        seen = marks(frames, colors.css(colors.person_color(person)), "seen")
        lanes.append(lane(f"Person {person}", seen + marks(gaps, MISSING, "gap")))
        if len(people) <= DETAILED_PEOPLE or person == followed:
            for part, touching in zip(result.part_names, (result.part_contact[rows] > CONTACT_THRESHOLD).T):
                if touching.any():
                    touches = marks(frames[touching], colors.css(colors.CONTACT), "contact")
                    lanes.append(lane(part.replace("_", " "), touches))
    cuts = "".join(f"M{column} 0v1" for column in _column(np.flatnonzero(np.diff(result.shot)) + 1, count))
    lines = f'<path stroke="{CUT}" stroke-width="2" vector-effect="non-scaling-stroke" d="{cuts}"/>'
    return (
        f'<div id="timeline"><div class="lanes" data-frames="{count}">'
        f'{"".join(lanes)}{_svg(lines, count, "cuts")}<div id="playhead"></div></div></div>'
        f'<small><span style="color:{colors.css(colors.CONTACT)}">■</span> contact &ensp;'
        f'<span style="color:{MISSING}">■</span> gap, or camera lost &ensp;<b style="color:{CUT}">|</b> cut</small>'
    )


def playhead(frame: int, count: int) -> str:
    """A style, so that the timeline itself is sent only once."""
    return f"<style>#playhead {{left:{min((frame + 0.5) / count, 1):.2%}}}</style>"


def _svg(paths: str, count: int, name: str = "") -> str:
    return f'<svg class="{name}" viewBox="0 0 {min(count, COLUMNS)} 1" preserveAspectRatio="none">{paths}</svg>'


def _column(frames: Integer[np.ndarray, " marked"], count: int) -> Integer[np.ndarray, " marked"]:
    return frames.astype(np.int64) * min(count, COLUMNS) // count


def _columns(frames: Integer[np.ndarray, " marked"], count: int) -> Bool[np.ndarray, " columns"]:
    return np.bincount(_column(frames, count), minlength=COLUMNS) > 0


def _bars(filled: Bool[np.ndarray, " columns"]) -> str:
    edges = np.flatnonzero(np.diff(filled, prepend=False, append=False))
    return "".join(f"M{begin} 0H{end}V1H{begin}z" for begin, end in edges.reshape(-1, 2).tolist())
