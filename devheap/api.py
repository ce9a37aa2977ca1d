"""The questions as functions, which the commands call too: each reads its inputs and answers.

Each imports its question when it is called, so that a command loads only what it needs.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from devheap.errors import Error, UsageError
from devheap.files import StrPath
from devheap.formats.loading import check_range
from devheap.formats.source import display_name
from devheap.inputs.options import Given, ReadOptions, Status
from devheap.inputs.reading import Inputs
from devheap.model.profile import Profile
from devheap.questions.grouping import label_key_of
from devheap.units import parse_size

if TYPE_CHECKING:
    from devheap.model.object_graph import ObjectGraph
    from devheap.questions.diff import Diff
    from devheap.questions.leaks.answer import Leaks
    from devheap.questions.rss import Rss
    from devheap.questions.spikes import Spikes
    from devheap.questions.story import Story
    from devheap.questions.top import Top
    from devheap.questions.tree import Tree
    from devheap.questions.why.answer import Why

_CLASSES_IN_A_STORY, _ROWS_IN_A_STORY = 8, 30


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Readers make millions of tuples and no cycles; collecting them would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def top(
    *given: Given,
    by: str = "line",
    n: int = 20,
    spike: int | None = None,
    **options: Unpack[ReadOptions],
) -> "Top":
    """The `n` heaviest rows of the sum of these files, folders or pids; 0 gives all."""
    from devheap.questions.top import find_top

    with _collector_paused():
        inputs = Inputs(given, options=options, label_key=label_key_of(by))
        profile, events = _sum_or_spike(inputs, spike, options)
        answer = find_top(profile, options.get("view"), by, _row_count(n))
    return replace(answer, warnings=inputs.warnings, events=events)


def tree(
    *given: Given,
    inverted: bool = False,
    smallest: float = 1,
    spike: int | None = None,
    **options: Unpack[ReadOptions],
) -> "Tree":
    """The call tree, without branches below `smallest` percent."""
    from devheap.questions.tree import find_tree

    if not 0 <= smallest <= 100:
        raise UsageError(f"--smallest: {smallest:g} is not a percentage from 0 to 100")
    with _collector_paused():
        inputs = Inputs(given, options=options)
        profile, events = _sum_or_spike(inputs, spike, options)
        answer = find_tree(profile, options.get("view"), inverted, smallest / 100)
    return replace(answer, warnings=inputs.warnings, events=events)


def _sum_or_spike(
    inputs: Inputs, number: int | None, options: ReadOptions
) -> tuple[Profile, "Spikes"]:
    """Also returns the kills, and the spike if one was asked for."""
    from devheap.questions.spikes import SpikeFinder

    if number is None:
        finder = SpikeFinder(limit=1)
        [profile] = inputs.totals(finder.add_if_killed)
        return profile, replace(finder.finish(), spikes=[])
    if type(number) is not int or number < 1:
        raise UsageError(f"--spike: {number!r} is not the number of a spike")
    if options.get("view"):
        raise UsageError("--spike is a view of its own; leave out --view")
    finder = SpikeFinder(limit=number, with_tops=True)
    for _, profile in inputs.processes(quiet_if_empty=True):
        finder.add(profile)
    spike = (found := finder.finish()).numbered(number)
    assert spike.at_top
    return spike.at_top, replace(found, spikes=[spike], kills=[])


def spikes(*given: Given, by: str = "own", n: int = 30, **options: Unpack[ReadOptions]) -> "Spikes":
    """The `n` highest spikes, or all for 0, and what each killed process was doing."""
    from devheap.questions.spikes import SpikeFinder

    if options.get("view"):
        raise UsageError("each spike is a view of its own; leave out --view")
    with _collector_paused():
        inputs = Inputs(given, options=options, label_key=label_key_of(by))
        finder = SpikeFinder(by, _row_count(n))
        for _, profile in inputs.processes(quiet_if_empty=True):
            finder.add(profile)
    answer = finder.finish()
    unfit = (
        f"{inputs.found[0].name}: it keeps no spikes; give the files that this version of "
        "`devheap run` wrote, before any merge"
    )
    warnings = [*inputs.warnings, *inputs.unnamed_workers(), *[unfit] * (not answer.processes)]
    return replace(answer, warnings=warnings)


def diff(
    old: Given,
    new: Given,
    *,
    by: str = "line",
    n: int = 20,
    fail_above: int | str | None = None,
    **options: Unpack[ReadOptions],
) -> "Diff":
    """What grew and what shrank. `failed` says whether the total grew by over `fail_above`,
    which is a size or a share of `old`, such as "10%"."""
    from devheap.questions.diff import find_diff

    with _collector_paused():
        inputs = Inputs([old], [new], options=options, label_key=label_key_of(by))
        (before, after), names = inputs.totals(), [display_name(str(old)), display_name(str(new))]
        answer = find_diff(before, after, names, options.get("view"), by, _row_count(n), fail_above)
        check_range(answer.profile)
    return replace(answer, warnings=inputs.warnings)


def leaks(
    *given: Given,
    snapshot: StrPath | None = None,
    by: str = "own",
    n: int = 10,
    startup: bool = False,
    fail_above: int | str | None = None,
    **options: Unpack[ReadOptions],
) -> "Leaks":
    """What keeps growing and, with a snapshot, what holds it.

    `failed` says whether the growing rows gained more than `fail_above`. `startup` has the text
    list the rows of start-up one by one.
    """
    from devheap.questions.leaks.answer import LeakFinder
    from devheap.questions.spikes import SpikeFinder

    if options.get("view") not in (None, "live"):
        raise UsageError("leaks judges the live view only; leave out --view")
    options["view"], limit = "live", _row_count(n)
    most = None if fail_above is None else parse_size(fail_above, "--fail-above", smallest=0)
    with _collector_paused():
        inputs = Inputs(given, options=options, label_key=label_key_of(by))
        finder, events, read = LeakFinder(by), SpikeFinder(limit=2), []
        for each, profile in inputs.processes(quiet_if_empty=True):
            if not profile.live:
                cause = "it does not say what memory was live, so it cannot show a leak"
                raise Error(f"{each.name}: {cause}")
            finder.add(profile)
            events.add(profile)
            read.append(each)
        answer = finder.finish()
        if snapshot is not None:
            from devheap.questions.leaks.holding import add_holders

            add_holders(answer, _graph(snapshot, options.get("status")), inputs.filters.as_recorded)
    running = {each.header.run.pid: each.pid for each in read if each.pid and each.header}
    pids = (running[pid] for row in answer.growing[:1] for pid in row.pids if pid in running)
    unjudged = [f"{read[0].name}: {answer.obstacle}"] * bool(answer.obstacle)
    return replace(
        answer,
        rows=answer.rows[: limit or None],
        growing_pid=next(pids, None),
        warnings=inputs.warnings + (inputs.unnamed_workers() or unjudged),
        events=events.finish(),
        folds_startup=not startup,
        fail_above=most,
    )


def rss(*given: Given, status: Status | None = None) -> "Rss":
    """What resident memory was made of. Of several processes, the largest answers."""
    from devheap.questions.rss import RssFinder, not_measured

    with _collector_paused():
        # The parts of several processes do not add up, so a pid here is that process alone.
        inputs, finder = Inputs(given, options={"status": status}, with_workers=False), RssFinder()
        for each, profile in inputs.processes(quiet_if_empty=True):
            finder.add(profile)
            failure = not_measured(each.name, profile, each.pid)
    if not (answer := finder.finish()):
        raise failure
    return replace(answer, warnings=inputs.skipped)


def why(
    snapshot: StrPath,
    *,
    old: StrPath | None = None,
    line: str | tuple[str, int] | None = None,
    class_: str | None = None,
    variables: bool = False,
    n: int = 10,
    status: Status | None = None,
) -> "Why":
    """What holds a snapshot's memory: all, what is new since `old`, one line's or one class's.

    `variables` adds the variables of the user's own frames and modules.
    """
    from devheap.questions.why.answer import find_why

    if variables and (old or line or class_):
        raise UsageError("--variables is about a whole snapshot; leave out OLD, --line and --class")
    place, limit = _place(line) if isinstance(line, str) else line, _row_count(n)
    with _collector_paused():
        earlier = None if old is None else _graph(old, status)
        graph = _graph(snapshot, status)
        if place and not graph.traces:
            name = display_name(snapshot)
            raise Error(f"{name} has no stacks for --line; take it under `devheap run`")
        if variables and not graph.facts.moment:
            name = display_name(snapshot)
            raise Error(f"{name} does not list its frames; take it with this version of devheap")
        return find_why(
            graph, old=earlier, line=place, name=class_, limit=limit, variables=variables
        )


def report(
    *given: Given, snapshot: StrPath | None = None, **options: Unpack[ReadOptions]
) -> "Story":
    """Every answer at once, and `sentences` that say what matters most."""
    from devheap.questions.story import find_story, label_processes
    from devheap.render.text.story import sentences_of

    with _collector_paused():
        inputs = Inputs(given, options=options)
        labels = label_processes({each.name: each.header for each in inputs.found})
        named = ((each.name, profile) for each, profile in inputs.processes())
        answer = find_story(named, options.get("view"), labels, inputs.filters.as_typed)
        if snapshot is not None:
            from devheap.questions.leaks.holding import add_holders
            from devheap.questions.why.answer import find_why

            graph = _graph(snapshot, options.get("status"))
            answer.why = find_why(
                graph, limit=_CLASSES_IN_A_STORY, variables=bool(graph.facts.moment)
            )
            if answer.leaks:
                add_holders(answer.leaks, graph, inputs.filters.as_recorded)
    if answer.leaks:
        answer.leaks.rows = answer.leaks.rows[:_ROWS_IN_A_STORY]
    answer.unnamed_workers = "".join(inputs.unnamed_workers())
    answer.sentences = sentences_of(answer)
    answer.warnings = inputs.warnings
    return answer


def total(
    *given: Given,
    every_file: bool = False,
    spike: int | None = None,
    **options: Unpack[ReadOptions],
) -> tuple[Profile, list[str]]:
    """The sum of the inputs or the top of a spike, and the warnings."""
    with _collector_paused():
        inputs = Inputs(given, options=options, every_file=every_file)
        profile = inputs.totals()[0] if spike is None else _sum_or_spike(inputs, spike, options)[0]
        return profile, inputs.warnings


def _graph(path: StrPath, status: Status | None) -> "ObjectGraph":
    from devheap.formats.object_graphs import load_object_graph

    tell = status or (lambda *_: None)
    graph = load_object_graph(path, lambda *done: tell(f"reading {display_name(path)}", *done))
    tell("finding what holds each object", 0, None)
    return graph


def _row_count(n: int) -> int:
    if type(n) is not int or n < 0:
        raise UsageError(f"{n!r} is not a number of rows")
    return n


def _place(text: str) -> tuple[str, int]:
    file, _, line = text.rpartition(":")
    if not (file and line.isascii() and line.isdecimal() and len(line) < 10):
        raise UsageError(f"--line: {text!r} is not a place; write it like app.py:12")
    return file, int(line)
