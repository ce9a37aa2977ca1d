"""Expands what the user named into a list of files and running processes."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from devheap.errors import Error
from devheap.formats.loading import peek_at_run
from devheap.formats.source import display_name
from devheap.inputs import service
from devheap.inputs.options import Given
from devheap.model.combining import process_of
from devheap.model.notes import Note
from devheap.model.profile import Profile

if TYPE_CHECKING:
    from devheap.processes.finding import Process


@dataclass(eq=False)
class Input:
    name: str
    """For messages."""
    path: str = ""
    pid: int | None = None
    """Of a running process, which is read through /proc and not by `path`."""
    header: Profile | None = None
    """For one process that devheap recorded: a profile with its run and times but no stacks."""
    loaded: Profile | None = None
    """Kept only if it cannot be read a second time."""
    is_optional: bool = False
    """The user did not name it, so it is left out with a warning if it cannot be read."""
    is_gone: bool = False
    """It had ended before the service did."""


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
            header = peek_at_run(given) if named[1:] else None
            found.append(Input(display_name(given), os.fspath(given), header=header))
    found = found if every_file else _newest(found)
    known = {each: (each.path, each.header) for each in found if each.header}
    for each in service.gone_before_the_end(known):
        each.is_gone = True
    return found


def unnamed_workers(found: list[Input]) -> str | None:
    """If just a master's file was named: word of its workers' files, which lie beside it."""
    if found[1:] or found[0].pid or not (header := peek_at_run(path := found[0].path)):
        return None
    stem = service.stem_of(path, header.run.pid)
    files = service.below({header.run.pid or 0}, service.workers_files(stem, header.start_ns or 0))
    if not (count := len({each.run.pid for each in files.values()})):
        return None
    return Note(
        "workers",
        f"{path} is only the first process: add the files of its {count:,} "
        f"worker{'s' * (count > 1)}, {stem}.*.heapprofile, or give the folder",
    )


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

    pids = descendants(pid) if with_workers else [pid]
    census = take_census(pids)
    if census.hidden:
        listed = ", ".join(map(str, census.hidden[:8]))
        warnings.append(f"left out workers that you may not read: {listed}; try as root")
    found = list(filter(None, map(running_input, census.processes)))
    for each in found:
        each.is_optional = each.pid != pid
    if not census.processes and not os.path.exists(f"/proc/{pid}/fd"):
        found = _left_by(pid)
    if with_workers:
        found += ended_workers(found, {*pids, *(each.own_pid for each in census.processes)})
    # With nothing else to read, reading the first gives the error that says why.
    return found or [Input(f"process {pid}", pid=pid)]


def running_input(process: "Process") -> Input | None:
    """None if it has no file."""
    path = process.shortest_recording_path()
    return Input(f"process {process.pid}", path, process.pid, peek_at_run(path)) if path else None


def ended_workers(running: list[Input], pids: set[int]) -> list[Input]:
    """The files, beside those of `running`, of processes that these pids started."""
    firsts: dict[str, int] = {}
    for each in running:
        if header := each.header:
            stem = service.stem_of(each.path, header.run.pid)
            firsts[stem] = min(firsts.get(stem, 2**63), header.start_ns or 0)
    seen = {process_of(each.header) for each in running if each.header}
    return _newest(
        Input(path, path, header=header, is_optional=True)
        for stem, since in firsts.items()
        for path, header in service.below(pids, service.workers_files(stem, since)).items()
        if process_of(header) not in seen
    )


def _left_by(pid: int) -> list[Input]:
    """The file of a worker that has ended, if it is here or beside a running process's."""
    from devheap.processes.finding import list_processes

    paths = filter(None, (process.shortest_recording_path() for process in list_processes()))
    folders = [os.getcwd(), *dict.fromkeys(map(os.path.dirname, paths))]
    files = [Input(p, p, header=peek_at_run(p)) for p in service.files_of_pid(pid, folders)]
    ours = [(each.header.end_ns or 0, each) for each in files if each.header]
    return [max(ours, key=lambda pair: pair[0])[1]] if ours else []
