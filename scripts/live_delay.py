"""How far results lag a stream: `live_delay.py CLIP [SECONDS]`. The clip is served on loopback at its own pace."""

import socket
import sys
import time
from itertools import count
from threading import Thread

import av
import numpy as np

import unicon3r_cli

SETTLING_SECONDS = 5


def serve(clip: str, listener: socket.socket, began: list[float]) -> None:
    """As MPEG-TS, over and over, until the reader hangs up."""
    connection, _ = listener.accept()
    began.append(time.monotonic())
    with av.open(clip) as source:
        video = source.streams.video[0]
        out = av.open(connection.makefile("wb", buffering=0), "w", "mpegts", {"flush_packets": "1"})
        stream = out.add_stream_from_template(video)
        for lap in count():
            source.seek(0)
            for packet in source.demux(video):
                if packet.dts is None:
                    continue
                packet.pts += lap * video.duration
                packet.dts += lap * video.duration
                time.sleep(max(began[0] + packet.dts * video.time_base - time.monotonic(), 0))
                packet.stream = stream
                try:
                    out.mux(packet)
                except (OSError, av.FFmpegError):
                    return


def main(clip: str, seconds: str = "30") -> None:
    unicon3r_cli.reconstruct(clip, end=0.2)  # loads the models
    began: list[float] = []
    used = time.process_time()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=serve, args=(clip, listener, began), daemon=True).start()
        results = unicon3r_cli.stream(f"tcp://127.0.0.1:{listener.getsockname()[1]}", end=float(seconds))
        rows = [(result.time[0], time.monotonic() - began[0], len(result.person)) for result in results]
    times, clock, people = np.array([row for row in rows if row[0] > SETTLING_SECONDS]).T
    delays = clock - times
    print(f"{len(times) / np.ptp(times):.1f} FPS kept, at most {np.diff(times).max():.2f} s apart")
    print(f"Delay: median {np.median(delays):.2f} s, at most {delays.max():.2f} s")
    print(f"Medians by third: {', '.join(f'{np.median(third):.2f} s' for third in np.array_split(delays, 3))}")
    print(f"{people.mean():.2f} people a frame")
    print(f"{(time.process_time() - used) / (clock[-1]):.2f} cores used")


if __name__ == "__main__":
    main(*sys.argv[1:])
