"""One browser tab, with its own controls and its own place in the clip."""

import asyncio
import math
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from html import escape
from typing import NamedTuple

import numpy as np
import viser

from unicon3r_cli.export.draw import BACKDROP
from unicon3r_cli.export.preview import draw_ids, overlay
from unicon3r_cli.export.viewer import script, timeline
from unicon3r_cli.export.viewer.framing import FRAMED_SECONDS
from unicon3r_cli.export.viewer.playback import Playback
from unicon3r_cli.export.viewer.show import Show
from unicon3r_cli.export.viewer.stage import Layers, Stage
from unicon3r_cli.export.viewer.story import Story

NOBODY = "nobody"
PERIOD = 1 / 30
"""Seconds between redraws."""
MIN_SLEEP = 0.002
"""Seconds of pause after a redraw, however long it took."""
MAX_UNSEEN = 2
"""Drawings on their way. A slow page or link would otherwise fall ever further behind its own controls."""
SETTLING_SECONDS = 0.4
"""After the user's last move of the slider, it is set again: frames that were on their way may have moved it."""
TIMELINE_SECONDS = 1.0
"""Between redraws of a growing timeline."""
REFRAMING_SECONDS = 2.0
"""Of a growing result, between framings."""
PANEL_PIXELS = 500
OPACITY = 0.6
ID_SIZE = 1.6
"""The footage is shown at about half its size."""
JPEG_QUALITY = 85
STYLE = """
.words {padding:0 0.75em 0.5em; font-size:13px}
img[src^='blob:']:not([role=dialog] *) {max-height:36vh; margin:auto}
"""


class Wanted(NamedTuple):
    """Everything that a drawing depends on."""

    story: Story
    frame: int
    playing: bool
    followed: int | None
    opacity: float
    layers: Layers
    framings: int
    """How often the user has asked for the people to be framed."""


class Tab:
    """The controls are read and set only on viser's event loop, where its own updates are, so neither loses one."""

    def __init__(self, client: viser.ClientHandle, show: Show) -> None:
        self.client = client
        self.show = show
        self.footage = show.footage()
        self.playback = Playback()
        self.stage = Stage(client)
        self._waiters = ThreadPoolExecutor(MAX_UNSEEN)
        self._framings = 0
        self._chose_whom = False
        self._settles = math.inf
        self._listed: tuple[Story, int | None] | None = None
        self._listed_at = -math.inf
        self._framed: tuple[int, bool, int] | None = None
        self._add_controls(client.gui)

    def _add_controls(self, gui: viser.GuiApi) -> None:
        gui.main_panel.dock_left()
        gui.main_panel.set_width(PANEL_PIXELS)
        gui.add_html(f"<style>{STYLE}{timeline.STYLE}</style>{script.LOADER}")
        self.notice = gui.add_html(_words("Waiting for the first frames"))
        self.picture = gui.add_image(np.zeros((1, 1, 3), np.uint8), format="jpeg", jpeg_quality=JPEG_QUALITY)
        self.picture.visible = False
        self.playing = gui.add_checkbox("Play", True)
        self.frame = gui.add_slider("Frame", 0, 1, 1, 0, marks=())
        self.timeline = gui.add_html("")
        self.status = gui.add_html("")
        self.follow: viser.GuiDropdownHandle[str] = gui.add_dropdown("Follow", [NOBODY])
        self.speed = gui.add_slider("Speed", 0.1, 2.0, 0.1, 1.0, marks=())
        self.opacity = gui.add_slider("Overlay", 0.0, 1.0, 0.1, OPACITY, marks=(), visible=bool(self.footage))
        self.layers = [gui.add_checkbox(name.title(), True) for name in Layers._fields]
        gui.add_button("Frame the people").on_click(self._on_framing)
        self.frame.on_update(self._on_seek)
        self.follow.on_update(self._on_follow)

    async def _on_seek(self, event: viser.GuiEvent) -> None:
        if event.client and self.show.story:  # our own changes have no client
            self.playback.seek(self.frame.value, len(self.show.story.result.time))
            self.playing.value = False  # type: ignore[misc]
            self._settles = time.monotonic() + SETTLING_SECONDS

    async def _on_follow(self, event: viser.GuiEvent) -> None:
        self._chose_whom |= bool(event.client)

    async def _on_framing(self, _: viser.GuiEvent) -> None:
        self._framings += 1

    async def play(self) -> None:
        drawn = None
        then = time.monotonic()
        receipts = deque[asyncio.Future[None]]()
        while True:
            if len(receipts) >= MAX_UNSEEN:
                await receipts.popleft()
            now = time.monotonic()
            if story := self.show.story:
                self._move(story, now - then if drawn else 0)
                self._list(story)
                wanted = self._wanted(story)
                if wanted != drawn:
                    await asyncio.to_thread(self._draw, wanted, drawn)
                    receipts.append(asyncio.get_running_loop().run_in_executor(self._waiters, self._await_page))
                drawn = wanted
            then = now
            await asyncio.sleep(max(now + PERIOD - time.monotonic(), MIN_SLEEP))

    def _await_page(self) -> None:
        """A page answers in order, so any question tells when it has caught up. Its answer does not matter."""
        with suppress(RuntimeError):  # the tab has closed, or has no storage
            self.client.local_storage.get_item("unicon3r")

    def _move(self, story: Story, seconds: float) -> None:
        times = story.result.time
        if self.playing.value and self.show.live and self.show.growing:
            self.playback.seek(len(times), len(times))
        elif self.playing.value:
            self.playback.advance(times, seconds, _within(self.speed), loop=not self.show.growing)
        self.frame.max = max(len(times) - 1, 1)
        settled = time.monotonic() > self._settles
        if settled:
            self._settles = math.inf
            self.frame.value = -1  # type: ignore[misc]  # viser sends only changes, and only the last of these two
        if settled or self.playing.value:
            self.frame.value = self.playback.frame  # type: ignore[misc]

    def _followed(self) -> int | None:
        return None if self.follow.value == NOBODY else int(self.follow.value.split()[1])

    def _list(self, story: Story) -> None:
        """The parts of the page that are about the whole clip."""
        waiting = self.show.growing and time.monotonic() < self._listed_at + TIMELINE_SECONDS
        if waiting or self._listed == (story, self._followed()):
            return
        result = story.result
        if self.follow.options != (options := (NOBODY, *(f"person {person}" for person in result.people))):
            self.follow.options = options  # type: ignore[misc]
        # A camera that moves is usually after somebody, who would soon leave a still view.
        if not self._chose_whom and result.meta.get("camera") == "moving" and story.main_person is not None:
            self.follow.value = f"person {story.main_person}"  # type: ignore[misc]
        self.timeline.content = f'<div class="words">{timeline.timeline(story, self._followed())}</div>'
        notes = story.caveats()
        if self.show.growing:
            notes.append(f"Reconstructing, at {story.seconds(-1):.1f} s. The scale and the scene are still settling")
        if not self.footage:
            notes.append("To see the footage here, name it with --source")
        self.notice.content = "".join(map(_words, notes))
        self._listed = story, self._followed()
        self._listed_at = time.monotonic()

    def _wanted(self, story: Story) -> Wanted:
        layers = Layers(*(box.value for box in self.layers))
        frame = self.playback.frame
        return Wanted(story, frame, self.playing.value, self._followed(), _within(self.opacity), layers, self._framings)

    def _draw(self, wanted: Wanted, drawn: Wanted | None) -> None:
        """The footage, the 3D view and the words go as one message, and so stay in step."""
        story = wanted.story
        result = story.result
        frame = wanted.frame
        rgb = self.footage.at(float(result.time[frame])) if self.footage else None
        lacking = "<div>This frame's footage is no longer at hand</div>" if self.footage and rgb is None else ""
        if self.footage:
            rgb = overlay(result, frame, np.full((1, 1, 3), BACKDROP, np.uint8) if rgb is None else rgb, wanted.opacity)
            draw_ids(rgb, result, frame, ID_SIZE)
        listed = self._listed[0] if self._listed else story
        clock = f"<b>{story.seconds(frame):.2f} s</b>{timeline.playhead(frame, len(listed.result.time))}"
        with self.client.atomic():
            if rgb is not None:
                self.picture.image = rgb
                self.picture.visible = True
            self.status.content = f'<div class="words" id="status">{clock}{story.html(frame)}{lacking}</div>'
            self.stage.draw(story, frame, wanted.layers)
            self._aim(wanted, drawn)

    def _aim(self, wanted: Wanted, drawn: Wanted | None) -> None:
        result = wanted.story.result
        shot = int(result.shot[wanted.frame])
        peopled = bool(len(result.frame) and result.shot[result.frame[-1]] >= shot)
        reframed = self._framed != (shot, peopled, wanted.framings)
        if reframed:
            self._framed = shot, peopled, wanted.framings
            self.stage.frame_people(result, wanted.frame, wanted.followed)
        elif drawn and wanted.followed is None and self.stage.is_as_framed and _has_grown(wanted.story, drawn.story):
            # Where people would go was not known when the view was framed.
            since = np.searchsorted(result.time, min(result.time[wanted.frame], result.time[-1] - FRAMED_SECONDS))
            self.stage.frame_people(result, int(max(since, np.searchsorted(result.shot, shot))), None)
        if drawn and not wanted.playing and drawn._replace(story=wanted.story) == wanted:
            return  # more frames have come, which is no reason to undo the user's panning
        at_once = reframed or not wanted.playing or drawn is None or drawn.followed != wanted.followed
        for row in result.rows_at(wanted.frame):
            if result.person[row] == wanted.followed:
                self.stage.follow(result.joints[row, 0], at_once)


def _has_grown(story: Story, earlier: Story) -> bool:
    return story.seconds(-1) // REFRAMING_SECONDS > earlier.seconds(-1) // REFRAMING_SECONDS


def _within(slider: viser.GuiSliderHandle[float]) -> float:
    """Any number can be typed into a slider's box."""
    return min(max(slider.value, slider.min), slider.max)


def _words(text: str) -> str:
    return f'<div class="words">{escape(text)}</div>'
