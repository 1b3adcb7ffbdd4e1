"""Refuse outputs that could write one another's files, or an input, under any name that they may make up."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from unicon3r_cli.core.errors import UsageError
from unicon3r_cli.core.inputs import Input
from unicon3r_cli.export.cameras import picture_name
from unicon3r_cli.export.names import ANY, generalised
from unicon3r_cli.export.output import Output


def refuse_overlaps(owned: Sequence[tuple[Input, Output]], inputs: Iterable[Path] = ()) -> None:
    """Each output comes with the input that it is for."""
    claims = [(key, path, index) for index, (_, output) in enumerate(owned) for key, path in _claims(output)]
    owners = {key: index for key, _, index in reversed(claims)}
    for key, path, index in claims:
        for other in {owners[form] for form in generalised(key) if form in owners} - {index}:
            raise UsageError(_overlap(owned[other], owned[index], path))
    for given in inputs:
        for path in (given, given / picture_name(0)):
            for index in {owners[form] for form in generalised(_key(path)) if form in owners}:
                raise UsageError(f"cannot write {owned[index][1].path}: its files could replace the input {given}")


def _claims(output: Output) -> Iterator[tuple[str, Path]]:
    for names in (output.names, output.spare.names):
        yield from ((_key(path), path) for path in (names.path, names.note, *names.patterns))


def _key(pattern: Path) -> str:
    """Links are followed, and many disks do not tell upper case from lower."""
    start, number, rest = str(pattern).partition(ANY)
    return (os.path.realpath(start) + number + rest).casefold()


def _overlap(first: tuple[Input, Output], second: tuple[Input, Output], path: Path) -> str:
    name = str(path).replace(ANY, "N")
    if first[0] == second[0]:
        return f"{first[1].path} and {second[1].path} would be written to one file, {name}: give them different names"
    return (
        f"{first[0]} and {second[0]} would be written to one file, {name}: "
        "put {stem} in --out, and give them different names"
    )
