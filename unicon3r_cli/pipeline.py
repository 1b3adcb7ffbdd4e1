"""The one online loop: frames, evidence, world, result."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from itertools import groupby, tee
from logging import getLogger
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from unicon3r_cli.backends.downloads import fetch_checkpoint, fetch_human3r
from unicon3r_cli.backends.observe import in_shots
from unicon3r_cli.body.licensed import read_body
from unicon3r_cli.body.model import STATURE, default_body
from unicon3r_cli.core.errors import CutShort, ModelError, Unicon3rError, UsageError, enough_memory
from unicon3r_cli.core.evidence import Evidence
from unicon3r_cli.core.focal import Focal, check_field_of_view
from unicon3r_cli.core.inputs import Input
from unicon3r_cli.core.options import ModelName, Options, Precision, check_choice, is_human3r
from unicon3r_cli.core.prefetch import prefetch
from unicon3r_cli.media.frames import Frame, Source
from unicon3r_cli.media.live import LiveSource, source_of
from unicon3r_cli.media.shots import with_parts
from unicon3r_cli.media.video import reads_once
from unicon3r_cli.result import SCENE_FIELDS, Result, concatenated
from unicon3r_cli.world.assemble import assemble
from unicon3r_cli.world.dress import dressed
from unicon3r_cli.world.fusion import BUDGET
from unicon3r_cli.world.given import MetricGround
from unicon3r_cli.world.ground import Ground
from unicon3r_cli.world.refine.cameras import revised
from unicon3r_cli.world.refine.placement import placed
from unicon3r_cli.world.states import FrameState, States
from unicon3r_cli.world.world import World

if TYPE_CHECKING:
    from unicon3r_cli.backends.compact.model import CompactModel
    from unicon3r_cli.backends.human3r.model import Human3r
    from unicon3r_cli.people.motion.model import MotionModel

log = getLogger(__name__)
VERSION = version("unicon3r")


@dataclass(frozen=True)
class Progress:
    frames: int
    total: int | None
    """An estimate, where the input gives one."""
    people: int
    """In the latest frame."""


class Footage(Protocol):
    """Frames from somewhere other than a file, with `Source`'s methods."""

    name: str

    def check(self) -> int | None: ...

    def frames(self) -> Generator[Frame, None, None]: ...


class Watcher(Protocol):
    """Follows a run, and changes nothing in it."""

    def saw(self, frame: Frame) -> None: ...

    def solved(self, latest: Result, with_scene: Callable[[], Result]) -> None:
        """`latest` is what `stream` would give. `with_scene` gives it with the scene so far, which takes time."""

    def finished(self, result: Result) -> None: ...


OnProgress = Callable[[Progress], None] | None
OnFrame = Callable[[Result], None] | None
"""Given what `stream` would give."""


class Pipeline:
    """Serves any number of inputs. Models load on first use: torch takes seconds, so a bad input fails first."""

    def __init__(
        self,
        device: str = "auto",
        weights_dir: str | PathLike[str] | None = None,
        model: ModelName = "compact",
        checkpoint: str | PathLike[str] | None = None,
        body: str | PathLike[str] | None = None,
        precision: Precision | None = None,
        contact: bool = True,
    ) -> None:
        check_choice(model, ModelName)
        check_choice(precision or "fp32", Precision)
        if not is_human3r(model) and (checkpoint or precision):
            raise UsageError("--checkpoint and --precision are for the Human3R models: name one with --model")
        if checkpoint and not contact:
            raise UsageError("--checkpoint adds the contact pathway, so it cannot go with --no-contact")
        self.device = device
        self.weights_dir = None if weights_dir is None else Path(weights_dir)
        self.name = model
        self.checkpoint = checkpoint
        self.precision = precision
        self.contact = contact
        self.body = None if body is None else read_body(Path(body))
        self.watcher: Watcher | None = None

    @cached_property
    def model(self) -> "CompactModel | Human3r":
        if self.name == "compact":
            from unicon3r_cli.backends.compact.model import CompactModel

            return CompactModel(self.device, self.weights_dir)
        if self.name == "regression":
            from unicon3r_cli.backends.compact.regression import RegressionModel

            return RegressionModel(self.device, self.weights_dir)
        checkpoint = fetch_checkpoint(str(self.checkpoint)) if self.checkpoint else None
        path = fetch_human3r(self.name, self.weights_dir)
        from unicon3r_cli.backends.human3r.model import Human3r
        from unicon3r_cli.backends.human3r.network import Network

        network = Network.stored(path, self.device, self.precision == "bf16")
        return Human3r(network, checkpoint, self.body, align=self.motion is not None)

    @cached_property
    def motion(self) -> "MotionModel | None":
        from unicon3r_cli.people.motion.model import MotionModel

        return MotionModel(self.weights_dir, self.device) if self.contact and not self.checkpoint else None

    def load(self) -> None:
        """Now, and not on first use."""
        try:
            with enough_memory("loading the models"):
                _ = self.model, self.motion
        except Unicon3rError as error:
            raise ModelError(str(error)) from error

    def run(
        self, path: Input | Footage, options: Options, progress: OnProgress = None, on_frame: OnFrame = None
    ) -> Result:
        evidence, meta = self._observe(path, options, progress)
        with closing(evidence):
            return self.build(evidence, options, meta, on_frame)

    def stream(self, path: Input, options: Options) -> Generator[Result, None, None]:
        """A result for each frame, in the world as it is then known, and without the scene."""
        evidence, meta = self._observe(path, options, None)
        with closing(evidence):
            for world, seen in self._shots(evidence, options):
                yield from (self._frame_result(frame, world, options, meta) for frame in world.follow(seen))

    def build(
        self, evidence: Iterable[Evidence], options: Options, meta: dict[str, Any], on_frame: OnFrame = None
    ) -> Result:
        """Everything after the model: any source of evidence can go through here."""

        def reported(world: World, seen: Iterable[Evidence]) -> Iterator[FrameState]:
            for frame in world.follow(seen):
                if on_frame:
                    on_frame(self._frame_result(frame, world, options, meta))
                if self.watcher:
                    with_scene = partial(self._frame_result, frame, world, options, meta, with_scene=True)
                    self.watcher.solved(self._frame_result(frame, world, options, meta), with_scene)
                yield frame

        shots: list[Result] = []
        for world, seen in self._shots(evidence, options):
            seen, kept = tee(seen) if options.refine else (seen, ())
            states = States.of(reported(world, seen), len(world.body.template))
            if options.refine and world.camera_moved:
                # The scene and the ground are built anew. The people stay as the camera saw them.
                path = states.frames["T_odom_cam"]
                world = self._world(options, world.shot)
                again = world.follow(revised(list(kept), path, _focal_is_known(options, meta)))
                states = states.moved(np.array([frame.T_odom_cam for frame in again]))
            shots = _within_budget([*shots, self._result(states, world, options, meta, whole=True)])
        result = concatenated(shots)
        moved = any(shot.meta["camera"] == "moving" for shot in shots)
        result = replace(result, meta=result.meta | meta | {"camera": "moving" if moved else "fixed"})
        if left_out := meta.get("left_out"):
            log.warning("The crowd passed the limit of people, so up to %d of the smallest were left out", left_out)
        for person in _unused_heights(options.heights, result.people):
            found = "nobody" if person is None else f"no person {person}"
            log.warning("The height given was not used: %s was found", found)
        if self.watcher:
            self.watcher.finished(result)
        return result.with_vertices() if options.vertices else result

    def _shots(self, evidence: Iterable[Evidence], options: Options) -> Iterator[tuple[World, Iterable[Evidence]]]:
        return ((self._world(options, shot), seen) for shot, seen in groupby(evidence, lambda seen: seen.shot))

    def _world(self, options: Options, shot: int) -> World:
        ground = MetricGround if is_human3r(self.name) else Ground
        return World(default_body(), self.motion, ground(dict(options.heights)), shot)

    def _frame_result(
        self, frame: FrameState, world: World, options: Options, meta: dict[str, Any], with_scene: bool = False
    ) -> Result:
        states = States.of([frame], len(world.body.template))
        return self._result(states, world.so_far() if with_scene else world, options, meta, whole=with_scene)

    def _watched(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        for frame in frames:
            if self.watcher:
                self.watcher.saw(frame)
            yield frame

    def _result(self, states: States, world: World, options: Options, meta: dict[str, Any], whole: bool) -> Result:
        heights = {"main" if person is None else str(person): height for person, height in options.heights.items()}
        meta = meta | {
            "version": VERSION,
            "body": {"name": world.body.name, "sha256": world.body.sha256},
            "contact": "checkpoint" if self.checkpoint else "motion decoder" if self.contact else "none",
            "options": asdict(options) | {"heights": heights},
            "camera": "moving" if world.camera_moved else "fixed",
            "guessed": self._guessed(world, options, meta),
        }
        result = assemble(states, world, meta, whole)
        result = placed(result) if options.refine and whole and world.camera_moved else result
        return result if self.body is None else dressed(result, self.body, states.rows["shape"], world.as_given)

    def _guessed(self, world: World, options: Options, meta: dict[str, Any]) -> dict[str, str]:
        ground = world.ground
        guessed = {}
        metric = is_human3r(self.name)
        if not _focal_is_known(options, meta):
            source = "pointmap" if metric else "look and lines" + world.camera_moved * ", and the camera's motion"
            guessed["focal"] = f"from the first frame's {source}"
        if len(_unused_heights(options.heights, ground.people)) == len(options.heights):
            source = f"people taken to be {STATURE:.2f} m tall" if ground.people else "the look of the scene"
            guessed["scale"] = "from Human3R's pointmap" if metric else f"from {source}"
        if metric and self.body is None and ground.people:
            guessed["stature"] = f"fitted to the masked pointmap; {STATURE:.2f} m for anybody never seen whole"
        if not ground.found and ground.first_place is None:
            bottom = "under unseen feet" if ground.people else "the bottom of the scene"
            guessed["floor"] = f"none was seen, so y = 0 is {bottom}"
        return guessed

    def _observe(
        self, path: Input | Footage, options: Options, progress: OnProgress
    ) -> tuple[Generator[Evidence, None, None], dict[str, Any]]:
        source = source_of(path, options) if isinstance(path, Input) else path
        once = isinstance(path, Input) and reads_once(path)
        total = source.check()
        meta: dict[str, Any] = {"model": self.name, "source": path.name, "complete": True}
        if exif_focal := source.focal() if isinstance(source, Source) and not options.focal else None:
            meta["exif_focal"] = exif_focal
        if options.focal and not once:  # before the models load, where the input can be read twice
            with closing(source.frames()) as decoded:
                next(_suiting(options.focal, decoded))
        self.load()
        from unicon3r_cli.core.cores import shared_cores

        def observed() -> Generator[Evidence, None, None]:
            # Decoding, the model and the world run side by side.
            with (
                shared_cores(2 if self.name == "compact" else 1),
                closing(source.frames()) as decoded,
                prefetch(with_parts(self._watched(_suiting(options.focal, decoded))), 4) as frames,
                prefetch(in_shots(self.model, frames, options.focal or exif_focal), 32) as stream,
            ):
                count = 0
                try:
                    for count, evidence in enumerate(stream, 1):
                        if evidence.left_out > meta.get("left_out", 0):
                            meta["left_out"] = evidence.left_out
                        yield evidence
                        if isinstance(source, LiveSource):
                            source.done(evidence.time)
                            meta["dropped"] = source.dropped
                        if progress:
                            progress(Progress(count, total and max(total, count), len(evidence.people)))
                except CutShort as error:
                    if not count:
                        raise
                    log.warning("%s, so the result is incomplete", error)
                    meta["complete"] = False
                    meta["cut_short"] = str(error)

        return observed(), meta


def _suiting(focal: Focal | None, frames: Iterable[Frame]) -> Iterator[Frame]:
    """The frames, unless the focal length is impossible at their size."""
    for frame in frames:
        if focal:
            check_field_of_view(focal, frame.rgb.shape[1], frame.rgb.shape[0])
        yield frame


def _within_budget(shots: list[Result]) -> list[Result]:
    """Halve the largest scene until all together fit."""
    while sum(sizes := [len(shot.scene_points) for shot in shots]) > 2 * BUDGET:
        halved = shots[largest := int(np.argmax(sizes))].kept(SCENE_FIELDS, slice(None, None, 2))
        shots[largest] = replace(halved, scene_axes=halved.scene_axes * 2**0.5)
    return shots


def _focal_is_known(options: Options, meta: dict[str, Any]) -> bool:
    return options.focal is not None or "exif_focal" in meta


def _unused_heights(heights: Iterable[int | None], people: Collection[int]) -> list[int | None]:
    return [person for person in heights if not people or (person is not None and person not in people)]
