"""Streams that the tests serve on loopback, and what a webcam is asked for."""

import base64
import io
import json
import sys
import time
import traceback
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice
from pathlib import Path
from threading import Event, Thread
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import write_video
from PIL import Image

import unicon3r_cli
from unicon3r_cli.core.errors import CutShort, Unicon3rError, UsageError
from unicon3r_cli.core.inputs import Stream, Webcam, named_input
from unicon3r_cli.core.prefetch import prefetch
from unicon3r_cli.media import capture
from unicon3r_cli.media.frames import Source
from unicon3r_cli.media.live import MAX_WAITING_PACKETS, LiveSource

PASSWORD = "hunter2"
FPS = 50


def grey(number):
    return np.full((48, 64, 3), number % 256, np.uint8)


class Camera(BaseHTTPRequestHandler):
    """As a network camera sends: one JPEG after another, with no times, to whoever has the password."""

    def do_GET(self):
        page = self.path.partition("?")[0]
        self.server.asked.append(page)
        if self.headers["Authorization"] != "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode():
            self.begin(401, {"WWW-Authenticate": 'Basic realm="camera"', "Content-Length": 0})
        elif page == "/moved":
            self.begin(302, {"Location": f"{self.server.address}/live", "Content-Length": 0})
        elif page in self.server.files:
            self.begin(200, {"Content-Length": len(self.server.files[page])})
            self.wfile.write(self.server.files[page])
        else:
            self.begin(200, {"Content-Type": "multipart/x-mixed-replace; boundary=next"})
            with suppress(ConnectionError):
                self.send_pictures(stall_at=FPS // 2 if page == "/stalls" else None)
            self.server.hung_up.set()

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def send_pictures(self, stall_at):
        began = time.monotonic()
        for number in count():
            if number == stall_at:
                self.rfile.read()
                return
            time.sleep(max(began + number / FPS - time.monotonic(), 0))
            Image.fromarray(self.server.picture(number)).save(jpeg := io.BytesIO(), "JPEG", quality=95)
            header = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
            self.wfile.write(header.encode() + jpeg.getvalue() + b"\r\n")
            self.server.sent = number

    def log_message(self, *_):
        pass


@pytest.fixture
def camera(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        server.name = f"http://127.0.0.1:{server.server_port}"
        server.address = server.name.replace("//", f"//me:{PASSWORD}@")
        server.sent = 0
        server.asked, server.files, server.picture, server.hung_up = [], {}, grey, Event()
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def frames_of(address, **span):
    return LiveSource(named_input(address), **span).frames()


def test_what_a_name_stands_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "1").mkdir()
    for given, device in ((0, 0), ("0", 0), ("webcam:1", 1), ("webcam:Desk View", "Desk View"), ("/dev/video2",) * 2):
        assert named_input(given) == Webcam(device)
    for given in ("1", "001", "./0", Path("0"), Path("webcam:0"), "a.mp4", "-", "pipe:0", "C://clips/a.mp4"):
        assert named_input(given) == Path(given)
    assert named_input("RTSP://cam/a//b/") == Stream("rtsp://cam/a//b/", "rtsp://cam")


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://me:{}@cam:554/a",
        "rtsp://me:a@{}@cam/a",
        "rtsp://me:{}/x@cam/a",
        "rtsp://me:[{}]@cam/a",
        "rtsp://{}:12#x@cam/a",
        "http://cam/video?user=me&password={}",
        "rtmp://cam/live/{}",
        "ftp://me:{}@cam/a",
    ],
)
def test_no_name_or_refusal_has_the_password(address):
    """These are only parsed."""
    address = address.format(PASSWORD)
    for given in (address, Path(address)):
        try:
            live = named_input(given)
            said = f"{live} {live!r} {live.name} {live.stem}" if isinstance(live, Stream) else ""
        except UsageError as error:
            said = "".join(traceback.format_exception(error))
        assert PASSWORD not in said


def test_slow_work_gets_recent_frames_with_their_true_times(camera):
    """The queue stands for the pipeline's, which would hold three seconds of frames."""
    source = LiveSource(named_input(f"{camera.address}/live"))
    late, numbers, times = [], [], []
    with closing(source.frames()) as decoded, prefetch(decoded, 60) as frames:
        for frame in islice(frames, 40):
            time.sleep(0.05)
            source.done(frame.time)
            numbers.append(int(frame.rgb[0, 0, 0]))
            times.append(frame.time)
            late.append((camera.sent - numbers[-1]) / FPS)
    assert max(late[-10:]) < 0.8
    assert source.dropped > 30
    assert (np.diff(times) > 0).all()
    assert times[-1] == pytest.approx((numbers[-1] - numbers[0]) / FPS, abs=0.2)
    assert camera.hung_up.wait(5)


def test_a_decoder_that_is_behind_skips_ahead(camera):
    source = LiveSource(named_input(f"{camera.address}/live"))
    with closing(source.frames()) as frames:
        next(frames)
        while camera.sent < MAX_WAITING_PACKETS + 15:
            time.sleep(0.01)
        assert next(frames).rgb[0, 0, 0] > MAX_WAITING_PACKETS
    assert source.dropped > MAX_WAITING_PACKETS


def test_a_file_on_a_server_loses_no_frames(camera, tmp_path):
    camera.files["/a.mkv"] = write_video(tmp_path / "a.mkv", [grey(9 * number) for number in range(20)]).read_bytes()
    times = [frame.time for frame in frames_of(f"{camera.address}/a.mkv", start=0.2) if not time.sleep(0.01)]
    assert times == pytest.approx(np.arange(5, 20) / 25)


def test_a_stream_that_stalls_keeps_its_frames(camera, monkeypatch):
    monkeypatch.setattr(capture, "PATIENCE_SECONDS", 0.5)
    got = []
    with pytest.raises(CutShort, match="nothing came"):
        got.extend(frames_of(f"{camera.address}/stalls"))
    assert got


def test_nothing_that_a_file_or_a_server_names_is_opened(camera, tmp_path):
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{camera.address}/live.ts\n#EXT-X-ENDLIST\n"
    for name, text in (("a.m3u8", playlist), ("a.mp4", f"ffconcat version 1.0\nfile {camera.address}/live\n")):
        (tmp_path / name).write_text(text)
        camera.files[f"/{name}"] = text.encode()
        for frames in (Source(tmp_path / name).frames(), frames_of(f"{camera.address}/{name}")):
            with pytest.raises(Unicon3rError, match="cannot read"):
                next(frames)
    with pytest.raises(Unicon3rError, match="cannot read"):
        next(frames_of(f"{camera.address}/moved"))
    assert set(camera.asked) == {"/a.m3u8", "/a.mp4", "/moved"}


def test_a_wrong_password_is_in_no_traceback(camera):
    with pytest.raises(Unicon3rError, match=f"cannot read {camera.name}: it wants a user and password") as raised:
        next(frames_of(camera.address.replace("me:", "you:")))
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))


def test_commands_that_take_only_files_neither_open_nor_quote_an_address(camera, call_command, tmp_path):
    address = f"{camera.address}/live?key={PASSWORD}"
    stored = Path(__file__).parents[1] / "data" / "result_v1.npz"
    for arguments in (
        ("contact", address),
        ("export", address, "-o", "a.glb"),
        ("export", stored, "-o", "a.mp4", "--source", address),
    ):
        done = call_command(*arguments, cwd=tmp_path)
        assert done.returncode
        assert PASSWORD not in done.stderr
    assert not camera.asked


def test_a_stream_is_reconstructed_and_its_password_kept_nowhere(camera, call_command, walker_photo, tmp_path):
    photo = np.asarray(Image.open(walker_photo).resize((640, 360)))
    camera.picture = lambda _: photo
    done = call_command("reconstruct", f"{camera.address}/live?key={PASSWORD}", "--end", 0.6, "--json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    result = unicon3r_cli.load(tmp_path / "stream.npz")
    assert result.complete
    assert result.people
    assert result.meta["source"] == camera.name == json.loads(done.stdout.splitlines()[0])["source"]
    assert f"{result.meta['dropped']} frames were dropped" in done.stderr
    assert PASSWORD not in done.stdout + done.stderr + json.dumps(result.meta)
    assert PASSWORD.encode() not in (tmp_path / "stream.glb").read_bytes()


@pytest.mark.parametrize(
    ("platform", "device", "asked"),
    [
        ("linux", 2, ("/dev/video2", "v4l2")),
        ("linux", "Desk", ("node2", "v4l2")),
        ("darwin", "Desk", ("Desk:none", "avfoundation")),
        ("win32", 1, ("video=node2", "dshow")),
        ("win32", "Desk", ("video=node2", "dshow")),
    ],
)
def test_what_each_system_is_asked_for(monkeypatch, platform, device, asked):
    """No camera is opened."""
    listed = [("node0", "Microphone", "audio"), ("node1", "Lid", "video"), ("node2", "Desk", "video")]
    devices = [SimpleNamespace(name=name, description=label, media_types=[kind]) for name, label, kind in listed]
    monkeypatch.setattr(capture.av.device, "enumerate_input_devices", lambda _: devices)
    monkeypatch.setattr(capture.av, "open", lambda name, _, format, **__: (name, format))
    monkeypatch.setattr(sys, "platform", platform)
    assert capture.connect(Webcam(device), {"format_whitelist": ""}) == asked
    if platform != "darwin":
        with pytest.raises(Unicon3rError, match="there is no webcam Door; there are Lid, Desk"):
            capture.connect(Webcam("Door"), {"format_whitelist": ""})
