"""The viewer, without a browser. scripts/viewers/browser.py uses it in one."""

import asyncio
import os
from dataclasses import replace
from html.parser import HTMLParser
from threading import Semaphore
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from conftest import ffmpeg, write_video
from madeup import made_up
from PIL import Image

import unicon3r_cli
from unicon3r_cli.core.geometry import invert, look_at, pinhole, project, transform
from unicon3r_cli.export.viewer import footage, tab
from unicon3r_cli.export.viewer.absences import absences
from unicon3r_cli.export.viewer.framing import FIELD_OF_VIEW, framing
from unicon3r_cli.export.viewer.playback import Playback
from unicon3r_cli.export.viewer.show import GrowingShow, Show
from unicon3r_cli.export.viewer.story import Story
from unicon3r_cli.export.viewer.timeline import timeline
from unicon3r_cli.media.frames import Frame, Source
from unicon3r_cli.media.replay import Replay
from unicon3r_cli.result import FRAME_FIELDS, ROW_FIELDS, SCENE_FIELDS

SIZE = (96, 64)


def staged(*places, frames=40):
    """A level camera at the origin looks along -Z at no scene. Each person has a pelvis for each first frame."""
    result = made_up(frames, [range(len(own)) for own in places]).kept(SCENE_FIELDS, slice(0))
    pelvis = np.array([places[person][frame] for frame, person in zip(result.frame, result.person)])
    return replace(
        result,
        joints=result.joints[0] - result.joints[0, 0] + pelvis[:, None],
        image_size=np.array([640, 480]),
        intrinsics=np.tile(pinhole(600, 640, 480), (frames, 1, 1)),
        T_world_cam=np.tile(np.diag([1.0, -1, -1, 1]), (frames, 1, 1)),
    )


def still(place, frames=20):
    return np.tile(place, (frames, 1)).astype(float)


def walled(result, z):
    across = np.arange(-2, 2, 0.05)
    points = np.stack(np.meshgrid(across, across, [z]), -1).reshape(-1, 3)
    return replace(result, scene_points=points, scene_shot=np.zeros(len(points), int))


def numbered(count):
    return [np.full((*SIZE[::-1], 3), 3 * number, np.uint8) for number in range(count)]


def of_video(name, frames=10):
    result = made_up(frames)
    options = {"start": 0, "end": None, "fps": None}
    return replace(result, image_size=np.array(SIZE), meta=result.meta | {"source": name, "options": options})


def test_absences_end_at_a_return_or_a_cut():
    result = made_up(20, [[0, 1, 5, 6], range(10), range(12, 20)], shots=2)
    assert [(gone.person, gone.frames, gone.returns) for gone in absences(result)] == [
        (0, range(2, 5), True),
        (0, range(7, 10), False),
    ]
    assert "is back at 0.20 s" in Story(result).html(3)
    assert "cut at 0.40 s" in Story(result).html(10)
    assert "Nobody was found" in Story(made_up(people=0)).html(0)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: staged(np.linspace([0, 0, -4], [-2, 0, -4], 20)), "left the picture on the left"),
        (lambda: staged(np.linspace([0, 0, -4], [2, 0, -4], 20)), "left the picture on the right"),
        (lambda: staged(still([0, 0, -6]), still([0, 0, -4], 40)), "went behind person 1"),
        (lambda: staged(still([0, 0, -4]), still([0, 0, -6], 40)), "was lost by the tracker"),
        (lambda: walled(staged(still([0, 0, -6])), -4), "went behind something"),
        (lambda: walled(staged(still([0, 0, -6])), -7), "was lost by the tracker"),
        (lambda: staged(still([0, 0, -40])), "was too small"),
        (lambda: replace(staged(still([0, 0, -4])), camera_lost=np.arange(40) >= 20), "was lost with the camera"),
    ],
)
def test_why_somebody_has_vanished(make, reason):
    story = Story(make())
    assert reason not in story.html(19)
    assert reason in story.html(20)


class Paths(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = {}
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        if tag == "path":
            self.found.setdefault(dict(attributes).get("class", "cut"), []).append(dict(attributes)["d"])


def test_the_timeline_has_contacts_gaps_and_cuts():
    result = made_up(20, [[0, 1, 5, 6]], shots=2)
    touching = np.zeros_like(result.part_contact)
    touching[1:3, -1] = 1
    paths = Paths(timeline(Story(replace(result, part_contact=touching, camera_lost=np.arange(20) > 17)), None)).found
    assert paths["contact"] == ["M1 0H2V1H1zM5 0H6V1H5z"]
    assert paths["gap"] == ["M2 0H5V1H2z"]
    assert paths["lost"] == ["M18 0H20V1H18z"]
    assert paths["cut"] == ["M10 0v1"]


def test_a_long_timeline_keeps_a_gap_of_one_frame():
    assert Paths(timeline(Story(made_up(3000, [[*range(1500), 1501]])), None)).found["gap"] == ["M500 0H501V1H500z"]


@pytest.mark.parametrize("aspect", [0.6, 1])
def test_the_near_people_fill_the_opening_view(aspect):
    result = staged(np.linspace([3, 0, -6], [5, 0, -6], 40), still([9, 0, -60], 40))
    joints_view = transform(invert(look_at(*framing(result, 0, None, aspect))), result.joints[result.person == 0])
    reach = abs(project(np.eye(3), joints_view)) / np.tan(FIELD_OF_VIEW / 2) / [aspect, 1]
    assert 0.6 < reach.max() < 1


def test_play_keeps_the_source_s_timing():
    times = np.array([5, 5.1, 5.2, 5.6, 5.7])
    for loop, frames in ((True, [1, 2, 2, 2, 3, 4, 4, 0]), (False, [1, 2, 2, 2, 3, 4, 4, 4])):
        playback = Playback()
        assert [playback.advance(times, 0.0605, 2, loop) or playback.frame for _ in frames] == frames


@pytest.mark.parametrize("kind", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.h264", "a.gif", "a.webp", "folder"])
def test_footage_is_found_in_any_order(tmp_path, kind):
    path = tmp_path / kind
    pictures = [Image.fromarray(picture) for picture in numbered(80)]
    if kind == "folder":
        path.mkdir()
        for number, picture in enumerate(pictures):
            picture.save(path / f"{number}.png")
    elif kind == "a.webp":
        pictures[0].save(path, save_all=True, append_images=pictures[1:], duration=40)
    else:
        ffmpeg("-i", write_video(tmp_path / "in.mp4", numbered(80)), "-g", 12, path)
    source = Source(path, start=0.3, fps=10)
    frames = list(source.frames())
    replay = Replay(source)
    for index in (0, 1, -1, 5, 5, 4, 12, 0):
        assert np.array_equal(replay.at(frames[index].time), frames[index].rgb)
    assert replay.at(frames[3].time + 0.001) is None


def test_a_result_leads_only_to_its_own_footage_beside_it(tmp_path):
    here = tmp_path / "here"
    here.mkdir()
    for path in (here / "a.mp4", tmp_path / "private.mp4"):
        write_video(path, numbered(10))
    assert footage.find_source(of_video("a.mp4"), [here]).path == here / "a.mp4"
    assert footage.find_source(of_video("a.mp4", frames=11), [here]) is None
    if hasattr(os, "mkfifo"):
        os.mkfifo(here / "pipe")
    for name in ("../private.mp4", str(tmp_path / "private.mp4"), "..", "pipe", "0", "-", "a\0", "a" * 300, 7):
        assert footage.find_source(of_video(name), [here]) is None


def test_only_the_latest_live_pictures_are_kept(monkeypatch):
    monkeypatch.setattr(footage, "KEPT_BYTES", 20_000)
    kept = footage.KeptPictures()
    for number, rgb in enumerate(numbered(20)):
        kept.add(Frame(number, rgb))
    assert kept.at(0) is None
    assert kept.at(19).mean() == pytest.approx(57, abs=1)


def test_a_growing_result_is_the_frames_so_far():
    whole = made_up(9, [range(2, 9), [4, 5]])
    show = GrowingShow(None, live=False)
    results = []
    for frame in range(9):
        one = whole.kept(ROW_FIELDS, whole.frame == frame).kept(FRAME_FIELDS, [frame])
        show.solved(replace(one, frame=0 * one.frame).kept(SCENE_FIELDS, slice(0)), lambda: whole)
        results.append(show.story.result)
    for frame, result in enumerate(results):
        assert np.array_equal(result.time, whole.time[: frame + 1])
        assert np.array_equal(result.frame, whole.frame[whole.frame <= frame])
        assert np.array_equal(result.joints, whole.joints[whole.frame <= frame])
        assert np.array_equal(result.scene_points, whole.scene_points)


class Camera:
    """As viser's, where a change of position carries the point looked at."""

    aspect = 1.5
    look_at = _position = np.zeros(3)

    @property
    def position(self):
        return self._position

    @position.setter
    def position(self, position):
        self.look_at = self.look_at + position - self._position
        self._position = position


def page_of(show):
    """A tab whose browser is a stand-in."""
    client = MagicMock(camera=Camera())
    client.gui.add_checkbox = lambda _, value: MagicMock(value=value)
    client.gui.add_slider = lambda _, low, high, step, value, **__: MagicMock(min=low, max=high, value=value)
    client.gui.add_dropdown = lambda _, options: MagicMock(value=options[0])
    client.gui.add_html = lambda content: SimpleNamespace(content=content)
    return tab.Tab(client, show)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


def test_each_tab_seeks_and_follows_on_its_own(monkeypatch):
    monkeypatch.setattr(tab, "SETTLING_SECONDS", 0)
    result = staged(np.linspace([0, 0, -4], [9, 0, -4], 40))
    show = Show(replace(result, meta=result.meta | {"complete": False, "cut_short": "<script>"}), None)

    async def use():
        first, second = page_of(show), page_of(show)
        players = [asyncio.create_task(page.play()) for page in (first, second)]
        first.follow.value = "person 0"
        await until(lambda: first.frame.value)
        for typed, frame in ((900, 39), (-3, 0), (20, 20)):
            first.frame.value = typed
            await first._on_seek(SimpleNamespace(client=first.client))
            await until(lambda at=frame: np.allclose(first.client.camera.look_at, result.joints[at, 0]))
            assert (first.frame.value, first.playing.value) == (frame, False)
        assert "0.80 s" in first.status.content
        assert "&lt;script&gt;" in first.notice.content
        await until(lambda was=second.frame.value: second.frame.value != was)
        assert not any(player.done() for player in players)

    asyncio.run(use())


@pytest.mark.parametrize("moved", [False, True])
def test_the_view_widens_as_a_result_grows_unless_the_user_has_moved_it(moved):
    whole = staged(np.linspace([0, 0, -4], [6, 0, -4], 60), frames=60)
    page = page_of(Show(whole.kept(ROW_FIELDS, slice(1)).kept(FRAME_FIELDS, slice(1)), None))
    page._draw(first := page._wanted(page.show.story), None)
    page.client.camera.position = page.client.camera.position + np.array([0, moved, 0])
    page._draw(page._wanted(Story(whole)), first)
    assert page.client.camera.look_at[0] == pytest.approx(0 if moved else 3, abs=0.3)


def test_a_page_that_is_behind_is_sent_no_more():
    answers = Semaphore(0)

    async def use():
        page = page_of(Show(made_up(40), None))
        page.client.local_storage.get_item = lambda _: answers.acquire(timeout=20)
        player = asyncio.create_task(page.play())
        await until(lambda: page.client.atomic.call_count == tab.MAX_UNSEEN)
        await asyncio.sleep(0.2)
        assert page.client.atomic.call_count == tab.MAX_UNSEEN
        answers.release(100)
        await until(lambda: page.client.atomic.call_count > tab.MAX_UNSEEN)
        player.cancel()

    asyncio.run(use())


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("a.npz --source other.mp4", 1, "other.mp4 is not the input"),
        ("a.npz --source none.mp4", 1, "no such file"),
        ("a.npz --source -", 2, "cannot be a pipe"),
        ("a.npz --end 3", 2, "is a result already"),
        ("other.mp4 --source other.mp4", 2, "is for a stored result"),
        ("other.mp4 -o other.mp4", 2, "it is the input"),
        ("none.mp4", 1, "no such file"),
    ],
)
def test_mistakes_are_refused_before_there_is_a_page(call_command, tmp_path, arguments, status, said):
    unicon3r_cli.save(of_video("a.mp4"), tmp_path / "a.npz")
    write_video(tmp_path / "other.mp4", numbered(3))
    done = call_command("view", *arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (status, "")
    assert said in done.stderr


def test_watching_shows_the_scene_at_once_and_changes_nothing(walker_photo, monkeypatch, tmp_path):
    Image.open(walker_photo).resize((640, 360)).save(photo := tmp_path / "a.jpg")
    plain = unicon3r_cli.reconstruct(photo)
    show = GrowingShow(None, live=False)
    before_the_end = []
    monkeypatch.setattr(show, "finished", lambda _: before_the_end.append(show.story.result))
    monkeypatch.setattr(unicon3r_cli._default_pipeline("auto"), "watcher", show)
    watched = unicon3r_cli.reconstruct(photo)
    assert show.footage().at(0.0) is not None
    for result in (watched, *before_the_end):
        assert len(result.scene_points)
        assert np.array_equal(result.scene_points, plain.scene_points)
        assert np.array_equal(result.joints, plain.joints)
