"""What a user can name as an input: a path, a webcam or a stream's address.

Only `named_input` makes a live input, and only from what the user typed. Everything else that reads takes paths.
"""

import os
import re
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from urllib.parse import urlsplit

from unicon3r_cli.core.errors import UsageError

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp", "udp")
WEBCAM_PREFIX = "webcam:"
WEBCAM_INDEX = re.compile(r"[1-9]?[0-9]")
"""A missing folder such as 001 must not turn a camera on."""
WEBCAM_DEVICE = re.compile(r"/dev/(video\d+|v4l/.+)")
ADDRESS = re.compile(r"([A-Za-z][A-Za-z\d+.-]+)://(.*)", re.DOTALL)
"""A scheme of one letter is a drive on Windows."""
ADDRESS_AS_PATH = re.compile(rf"\b({'|'.join(SCHEMES)}):[/\\](?![/\\]).*?(?=: | is |$)", re.IGNORECASE)
"""A path keeps only one of an address's two slashes."""


@dataclass(frozen=True)
class Webcam:
    device: int | str
    """Its index or its name."""
    stem = "webcam"

    @property
    def name(self) -> str:
        return f"webcam {self.device}"

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Stream:
    address: str = field(repr=False)
    """For FFmpeg alone, since it may hold a password."""
    name: str
    """The scheme, host and port. Cameras take passwords in the path and the query too."""
    stem = "stream"

    @property
    def scheme(self) -> str:
        return self.address.partition(":")[0]

    def __str__(self) -> str:
        return self.name


Live = Webcam | Stream
Input = Path | Live


def named_input(given: str | int | PathLike[str]) -> Input:
    """A file or folder of that name comes first. A path object is always a path."""
    if isinstance(given, int):
        return Webcam(given)
    if not isinstance(given, str):
        if ADDRESS_AS_PATH.match(os.fspath(given)) and not os.path.lexists(given):
            raise UsageError("a stream's address is given as a string, not as a path")
        return Path(given)
    if WEBCAM_DEVICE.fullmatch(given):
        return Webcam(given)
    if os.path.lexists(given):
        return Path(given)
    if address := ADDRESS.fullmatch(given):
        return _stream(address[1].lower(), address[2])
    device = given.removeprefix(WEBCAM_PREFIX)
    if WEBCAM_INDEX.fullmatch(device):
        return Webcam(int(device))
    return Path(given) if device == given else Webcam(device)


def without_addresses(message: str) -> str:
    """For an address that was given where only a path is taken, and so is quoted whole."""
    return ADDRESS_AS_PATH.sub(r"\1://...", message)


def _stream(scheme: str, rest: str) -> Stream:
    if scheme not in SCHEMES:
        raise UsageError(f"a stream's address starts with one of {', '.join(SCHEMES)}, not {scheme}")
    address = f"{scheme}://{rest}"
    try:
        parts = urlsplit(address)
        valid = bool(parts.hostname) and parts.port != 0 and address.isprintable()
    except ValueError:  # its message quotes the address
        valid = False
    if not valid:
        raise UsageError(f"the {scheme} address has no valid host and port; percent-encode any / ? # [ ] in a password")
    # After a password with a bare slash in it, what looks like the host and port is the user and its first part.
    ambiguous = address.count("@") > parts.netloc.count("@")
    return Stream(address, f"{scheme}://{'...' if ambiguous else parts.netloc.rpartition('@')[2]}")
