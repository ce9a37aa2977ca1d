"""Expands what the user named into a list of files and running processes."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from devheap.errors import Error
from devheap.formats.loading import peek_at_run
from devheap.formats.source import display_name
from devheap.inputs.options import Given
from devheap.model.profile import Profile


@dataclass(eq=False)
class Input:
    name: str
    """For messages."""
    path: str = ""
    pid: int | None = None
    """Of a running process."""
    header: Profile | None = None
    """For one process that devheap recorded: a profile with its run and times but no stacks."""
    loaded: Profile | None = None
    """Kept only if it cannot be read a second time."""
    is_optional: bool = False
    """The user did not name it, so it is left out with a warning if it cannot be read."""


def is_pid(given: Given) -> bool:
    if isinstance(given, str):
        return given.isascii() and given.isdecimal() and not os.path.lexists(given)
    return isinstance(given, int)


def find_inputs(
    named: list[Given], warnings: list[str], with_workers: bool, every_file: bool
) -> list[Input]:
    """Each dump holds the whole run so far, so only a process's newest file is kept.

    `every_file` keeps the older ones too, if the user named them.
    """
    found: list[Input] = []
    for given in named:
        if isinstance(given, int) or is_pid(given):
            found += _running(int(str(given)), with_workers, warnings)
        elif given != "-" and os.path.isdir(given):
            found += _newest(_in_folder(os.fspath(given), warnings))
        else:
            header = peek_at_run(given) if named[1:] and not every_file else None
            found.append(Input(display_name(given), os.fspath(given), header=header))
    return found if every_file else _newest(found)


def files_in(folder: str) -> list[str]:
    """Without hidden files and subfolders."""
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError as error:
        raise Error(f"cannot read {folder}: {error.strerror}; check the path") from None
    if paths := list(filter(os.path.isfile, (os.path.join(folder, name) for name in names))):
        return paths
    raise Error(f"{folder} is a folder with no files in it; check the path")


def _in_folder(folder: str, warnings: list[str]) -> list[Input]:
    """Beside a run's own profiles, any other is likely to be a merge or a copy of them."""
    every = [Input(p, p, header=peek_at_run(p), is_optional=True) for p in files_in(folder)]
    ours = [each for each in every if each.header]
    if ours and (others := [os.path.basename(each.path) for each in every if not each.header]):
        listed = ", ".join(others[:3]) + (f" and {len(others) - 3:,} more" if others[3:] else "")
        warnings.append(f"{folder}: left out what is not one process's heap profile: {listed}")
    return ours or every


def _newest(inputs: Iterable[Input]) -> list[Input]:
    newest: dict[object, tuple[int, Input]] = {}
    for each in inputs:
        # A reused pid has another start time.
        key = (each.header.run.pid, each.header.start_ns) if each.header else each
        end = (each.header and each.header.end_ns) or 0
        if key not in newest or end >= newest[key][0]:
            newest[key] = end, each
    return [each for _, each in newest.values()]


def _running(pid: int, with_workers: bool, warnings: list[str]) -> list[Input]:
    """The first process need not be recorded itself: it may be a shell or a supervisor."""
    from devheap.processes.finding import take_census
    from devheap.processes.workers import descendants

    census = take_census(descendants(pid) if with_workers else [pid])
    readable = [each.pid for each in census.processes if each.recording_path()]
    if census.hidden:
        listed = ", ".join(map(str, census.hidden[:8]))
        warnings.append(f"left out workers that you may not read: {listed}; try as root")
    # With nothing else to read, reading the first gives the error that says why.
    return [Input(f"process {p}", pid=p, is_optional=p != pid) for p in readable or [pid]]
