"""Reads the user's inputs one at a time, so that memory does not grow with their number."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from devheap.errors import Error, UsageError
from devheap.formats.loading import check_range, read_profile
from devheap.inputs.dumps import one_per_process
from devheap.inputs.filters import Filters
from devheap.inputs.finding import Input, find_inputs, unnamed_workers
from devheap.inputs.options import Given, ReadOptions
from devheap.model.combining import PEAK_NOTE, Sum
from devheap.model.notes import code_of
from devheap.model.profile import Profile

_GONE_NOTE = "the live view leaves out the processes that had ended earlier: {:,}"


class Inputs:
    """Warnings are collected and not printed, so that a failure stays one line."""

    def __init__(
        self,
        *groups: Sequence[Given],
        options: ReadOptions,
        label_key: str | None = None,
        with_workers: bool = True,
        every_file: bool = False,
    ) -> None:
        """Most questions have one group of inputs; `diff` has two."""
        if unknown := options.keys() - ReadOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        if not all(groups):
            raise UsageError("name at least one file, folder or pid")
        if sum(list(group).count("-") for group in groups) > 1:
            raise UsageError("standard input can be read only once")
        self._options = options
        self.skipped: list[str] = []
        """A line for each file that was left out."""
        self._is_sum_of_peaks = False
        self._gone_from_sum = 0
        self._notes: dict[str, dict[str, None]] = {}
        """Each note of the profiles, with the names of those that have it."""
        self.filters = Filters(options, label_key)
        self._groups = [
            find_inputs(list(group), self.skipped, with_workers, every_file) for group in groups
        ]
        self.found = [each for group in self._groups for each in group]
        self._quiet_if_empty = len(self.found) > len(groups)  # An idle worker is normal.
        self._started = 0
        if self.found[1:]:
            self.filters.spell_targets_as(filter(None, map(self._load_again_later, self.found)))

    @property
    def warnings(self) -> list[str]:
        """A note that many files share is given once."""
        return [
            *self.skipped,
            *(
                f"{first} and {len(others)} more: {note}" if others else f"{first}: {note}"
                for note, (first, *others) in self._notes.items()
            ),
            *[PEAK_NOTE] * self._is_sum_of_peaks,
            *[_GONE_NOTE.format(self._gone_from_sum)] * bool(self._gone_from_sum),
        ]

    def unnamed_workers(self) -> list[str]:
        return list(filter(None, [unnamed_workers(self.found)]))

    def totals(self, watch: Callable[[Profile], object] = bool) -> list[Profile]:
        """The sum of each group. `watch` sees each profile that goes into one."""
        sums = [self._total(group, watch) for group in self._groups]
        self.filters.check()
        return sums

    def _total(self, group: list[Input], watch: Callable[[Profile], object]) -> Profile:
        if len(group) == 1:
            watch(profile := next(self._read(group))[1])
            return profile
        total = Sum()
        for each, profile in self._read(group):
            total.add(profile, each.name)
            watch(profile)
        check_range(profile := total.build())
        if any(each.pid for each in group):  # Its ended workers' files would say `peak`.
            profile.default_view = "live"
        view = profile.choose_view(self._options.get("view"))
        self._is_sum_of_peaks |= view == "peak"
        self._gone_from_sum += sum(each.is_gone for each in group) * (view == "live")
        return profile

    def processes(self, quiet_if_empty: bool = False) -> Iterator[tuple[Input, Profile]]:
        """One profile for each process, oldest first.

        Files that are not ours may be dumps of one process, so those are all read at the start.
        """
        self._quiet_if_empty |= quiet_if_empty
        others = [each for each in self.found if not each.pid and not each.header]
        ours = [each for each in self.found if each.pid or each.header]
        ready = dict(one_per_process(list(self._read(others, must_find_one=not ours))))

        def start(each: Input) -> float:
            known = ready.get(each) or each.header
            return (known.start_ns or 0) if known else float("inf")

        ordered = sorted([*ready, *ours], key=start)
        yield from self._read(ordered, ready)
        self.filters.check()

    def _read(
        self,
        inputs: list[Input],
        ready: dict[Input, Profile] | None = None,
        must_find_one: bool = True,
    ) -> Iterator[tuple[Input, Profile]]:
        for each in inputs:
            if ready and each in ready:
                profile = ready.pop(each)
            elif loaded := self._load(each):
                profile = self.filters.apply(loaded)
                if each.is_gone:
                    profile = replace(profile, run=replace(profile.run, is_gone=True))
                self._collect_notes(each, profile)
            else:
                continue
            must_find_one = False
            yield each, profile
        if must_find_one:
            raise Error(self.skipped[-1].removeprefix("left out "))

    def _collect_notes(self, each: Input, profile: Profile) -> None:
        if self._quiet_if_empty:
            profile.notes = [note for note in profile.notes if code_of(note) != "empty"]
        for note in profile.notes:
            self._notes.setdefault(note, {})[each.name] = None

    def _load_again_later(self, each: Input) -> Profile | None:
        profile = self._load(each)
        if not self.found[2:] or each.path == "-" or not os.path.isfile(each.path):
            each.loaded = profile
        return profile

    def _load(self, each: Input) -> Profile | None:
        try:
            return each.loaded or (self._process(each.pid) if each.pid else self._file(each))
        except Error as error:
            if not each.is_optional or isinstance(error, UsageError):
                raise
            if (warning := f"left out {error}") not in self.skipped:
                self.skipped.append(warning)
            return None

    def _process(self, pid: int) -> Profile:
        from devheap.processes.reading import read_process

        return read_process(pid)

    def _file(self, each: Input) -> Profile:
        options, status = self._options, self._options.get("status")
        self._started += 1

        def progress(done: int, total: int | None) -> None:
            if status and self.found[2:]:
                status(f"reading {len(self.found):,} files", self._started - 1, len(self.found))
            elif status:
                status(f"reading {each.name}", done, total)

        progress(0, None)
        return read_profile(
            each.path,
            options.get("view"),
            format=options.get("format"),
            unit=options.get("unit"),
            native_frames=options.get("native_frames", False),
            progress=progress,
        )
