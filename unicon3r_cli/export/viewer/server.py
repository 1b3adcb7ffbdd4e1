"""Serve the page, and give each tab that opens it a player of its own."""

import asyncio
import io
import ipaddress
import re
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from functools import partial
from logging import getLogger

import viser
from websockets.asyncio import server as websocket_server

from unicon3r_cli.core.errors import Unicon3rError
from unicon3r_cli.export.viewer.show import Show
from unicon3r_cli.export.viewer.tab import Tab

log = getLogger(__name__)
LOCAL_PAGES = re.compile(r"http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")


@contextmanager
def _local_pages_only() -> Iterator[None]:
    """A server started within this refuses other sites' pages, which a browser would let reach loopback.

    viser has no setting for that, so the option goes on the function that it opens its socket with.
    """
    serve = websocket_server.serve
    # None is a client that names no origin, and so is no page.
    websocket_server.serve = partial(serve, origins=[LOCAL_PAGES, None])  # type: ignore[misc, assignment]
    try:
        yield
    finally:
        websocket_server.serve = serve  # type: ignore[misc]


def is_local(host: str) -> bool:
    """Whether only this machine could reach it. Refuses a host that viser would wait on for ever."""
    try:
        with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            return ipaddress.ip_address(probe.getsockname()[0]).is_loopback
    except OSError as error:
        raise Unicon3rError(f"cannot listen on {host}: {error.strerror}") from error


@contextmanager
def serving(show: Show, host: str, port: int) -> Iterator[str]:
    """On other threads. Gives the page's address."""
    with _local_pages_only() if is_local(host) else nullcontext(), redirect_stdout(io.StringIO()):
        server = viser.ViserServer(host, port, "unicon3r", verbose=False)
    server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
    server.scene.set_up_direction("+y")
    warnings.filterwarnings("ignore", "Queued a .* on a closed connection")  # a tab may close while it is drawn
    players: dict[int, asyncio.Task[None]] = {}

    @server.on_client_connect
    async def start(client: viser.ClientHandle) -> None:
        players[client.client_id] = asyncio.create_task(_play(client, show))

    @server.on_client_disconnect
    async def stop(client: viser.ClientHandle) -> None:
        if player := players.pop(client.client_id, None):
            player.cancel()

    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{server.get_port()}"
    finally:
        with redirect_stdout(io.StringIO()):
            server.stop()


async def _play(client: viser.ClientHandle, show: Show) -> None:
    try:
        await Tab(client, show).play()
    except Exception as error:  # or the page would freeze with no word
        log.error("A tab has stopped: %r", error)
