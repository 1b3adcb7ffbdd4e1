"""The one online loop: frames, evidence, world, result."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import asdict, dataclass
from importlib.metadata import version
from logging import getLogger
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from unicon3r_cli.body.model import BODY_NAME, STATURE, default_body
from unicon3r_cli.evidence import Evidence
from unicon3r_cli.media.frames import CutShort, Source
from unicon3r_cli.options import Options
from unicon3r_cli.prefetch import prefetch
from unicon3r_cli.result import Result
from unicon3r_cli.world.assemble import assemble
from unicon3r_cli.world.world import World

log = getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    frames: int
    total: int | None
    """An estimate, where the input gives one."""
    people: int
    """In the latest frame."""


def run(
    path: Path, options: Options, device: str, weights_dir: Path | None, progress: Callable[[Progress], None] | None
) -> Result:
    source = Source(path, options.start, options.end, options.fps)
    total = source.check()
    from unicon3r_cli.models.compact.model import CompactModel  # torch takes seconds, so a bad input fails first

    model = CompactModel(device, weights_dir)
    meta = {"model": model.name, "source": path.name, "complete": True}

    def reported(stream: Iterable[Evidence]) -> Iterable[Evidence]:
        try:
            for count, evidence in enumerate(stream, 1):
                yield evidence
                if progress:
                    progress(Progress(count, total and max(total, count), len(evidence.people)))
        except CutShort as error:
            log.warning("%s, so the result is incomplete", error)
            meta["complete"] = False

    # Decoding, the networks and the world each get a thread. The world's matrices are too small to share out.
    with (
        threadpool_limits(1, "blas"),
        closing(prefetch(source.frames(), 3)) as frames,
        closing(prefetch(model.observe(frames, options.focal), 8)) as stream,
    ):
        return build(reported(stream), options, meta)


def build(stream: Iterable[Evidence], options: Options, meta: dict[str, Any]) -> Result:
    """Everything after the model: any source of evidence can go through here."""
    world = World(default_body(), dict(options.heights))
    frames = [frame for evidence in stream for frame in world.push(evidence)] + world.finish()

    people = world.ground.people
    unused = [person for person in options.heights if not people or (person is not None and person not in people)]
    for person in unused:
        log.warning(
            "The height given was not used: %s was found", "nobody" if person is None else f"no person {person}"
        )
    fixed, guessed = all(np.array_equal(frame.T_odom_cam, frames[0].T_odom_cam) for frame in frames), {}
    if options.focal is None:
        guessed["focal"] = "from the look of the first frame" + (not fixed) * ", refined by the camera's motion"
    if len(unused) == len(options.heights):
        guessed["scale"] = f"from people taken to be {STATURE:.2f} m tall" if people else "from the look of the scene"
    if not world.ground.found and world.ground.first_place is None:
        guessed["floor"] = "none was seen, so y = 0 is " + (
            "under unseen feet" if people else "the bottom of the scene"
        )
    heights = {"main" if person is None else str(person): height for person, height in options.heights.items()}
    meta = meta | {
        "version": version("unicon3r"),
        "body": {"name": BODY_NAME, "sha256": world.body.sha256},
        "options": asdict(options) | {"heights": heights},
        "camera": "fixed" if fixed else "moving",
        "guessed": guessed,
    }
    result = assemble(frames, world, meta)
    return result.with_vertices() if options.vertices else result
