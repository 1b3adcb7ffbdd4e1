"""Ask FFmpeg for a webcam or a stream, and for nothing that it names in turn."""

import errno
import ssl
import sys

import av
import av.device

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.core.inputs import Live, Stream, Webcam

PATIENCE_SECONDS = 10
"""For an answer, and then for each packet."""
PROBE_MICROSECONDS = 1_000_000
"""Frames that come while FFmpeg is looking for the stream's format are stale by the time it is done."""
PROTOCOLS = {
    "rtsp": "tcp,udp,rtp",
    "rtsps": "tcp,tls",
    "rtmp": "rtmp,tcp",
    "rtmps": "rtmps,tcp,tls",
    "http": "http,tcp",
    "https": "https,tcp,tls",
    "tcp": "tcp",
    "udp": "udp",
}
"""Those that each scheme is carried on. No other may be opened, and so no file."""
STREAM_FORMATS = "rtsp,mpjpeg,mjpeg,live_flv"
"""Beside those that a file may have."""
WEBCAM_DRIVERS = {"darwin": "avfoundation", "win32": "dshow"}
LINUX_DRIVER = "v4l2"
MAC_RATE = "30"
"""FFmpeg asks a Mac's camera for 29.97 frames a second, which few offer."""
NO_VIDEO = "it sends no video that we read; playlists, such as HLS, are refused"
REASONS: dict[type[av.FFmpegError], str] = {
    av.HTTPUnauthorizedError: "it wants a user and password, or other ones",
    av.InvalidDataError: NO_VIDEO,
    av.ArgumentError: NO_VIDEO,
}
BROKEN = "the connection broke, it redirects to another address, or its certificate is not trusted"
"""FFmpeg has one number for these."""


def connect(live: Live, limits: dict[str, str]) -> av.container.InputContainer:
    """`limits` are the options that a file is opened with."""
    name, driver, options = _webcam(live) if isinstance(live, Webcam) else _stream(live)
    formats = f"{limits['format_whitelist']},{driver or STREAM_FORMATS}"
    options = limits | options | {"format_whitelist": formats}
    return av.open(name, "r", format=driver, options=options, timeout=PATIENCE_SECONDS)


def reason(live: Live, error: av.FFmpegError) -> str:
    """Never the error's own text, which quotes the address."""
    said = error.strerror or "it failed"
    if isinstance(error, av.ExitError | TimeoutError) or error.errno == errno.ETIMEDOUT:
        return f"nothing came for {PATIENCE_SECONDS} s"
    if isinstance(live, Webcam):
        return "there is no such device" if error.errno == errno.ENOENT else said
    return BROKEN if error.errno == errno.EIO else REASONS.get(type(error), said)


def _stream(stream: Stream) -> tuple[str, None, dict[str, str]]:
    options = {
        "protocol_whitelist": PROTOCOLS[stream.scheme],
        "max_redirects": "0",
        "analyzeduration": str(PROBE_MICROSECONDS),
        "fpsprobesize": "0",
        "rtsp_flags": "prefer_tcp",  # a busy machine loses UDP packets
        "allowed_media_types": "video",
        "tls_verify": "1",
    }
    # PyAV's FFmpeg looks for certificates where the machine that built it kept them.
    if certificates := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = certificates
    return stream.address, None, options


def _webcam(webcam: Webcam) -> tuple[str, str, dict[str, str]]:
    driver = WEBCAM_DRIVERS.get(sys.platform, LINUX_DRIVER)
    device = webcam.device
    if driver == "avfoundation":  # it takes indices and names itself
        return f"{device}:none", driver, {"framerate": MAC_RATE}
    if driver == LINUX_DRIVER and isinstance(device, int):
        return f"/dev/video{device}", driver, {}
    if driver == LINUX_DRIVER and str(device).startswith("/"):
        return str(device), driver, {}
    cameras = [found for found in av.device.enumerate_input_devices(driver) if "video" in found.media_types]
    # Linux lists a camera's picture before its other nodes, which have the same name.
    cameras.sort(key=lambda found: (len(found.name), found.name) if driver == LINUX_DRIVER else ())
    for index, found in enumerate(cameras):
        if device in (index, found.name, found.description):
            return found.name if driver == LINUX_DRIVER else f"video={found.name}", driver, {}
    known = ", ".join(dict.fromkeys(found.description for found in cameras))
    raise Unicon3rError(f"there is no {webcam}; " + (f"there are {known}" if known else "none was found"))
