"""What `run` says on standard error when the program has ended."""

import glob
import os

from devheap.model.profile import Profile
from devheap.questions.library_peak import find_library_peak
from devheap.questions.rss import find_rss
from devheap.render.escaping import location, printable, shell_word
from devheap.render.sources import Sources
from devheap.render.text.lines import heavy_lines, render_lines
from devheap.render.text.rss import summary_line
from devheap.render.text.spikes import about_kills
from devheap.run.finisher.children import STILL_RUNNING, Child
from devheap.run.finisher.growth import about_growth, judge_run
from devheap.run.finisher.side_files import SideFile
from devheap.run.settings import Settings, is_device
from devheap.units import format_size

_MOST_CHILDREN = 5


def _total(profile: Profile, view: str) -> int:
    return sum(profile.views[view].values)


def summary(
    profile: Profile,
    settings: Settings,
    is_saved: bool,
    children: list[Child],
    side_files: list[SideFile],
) -> str:
    rss, peak_rss = profile.run.rss, profile.run.peak_rss
    totals = [
        f"peak {format_size(_total(profile, 'peak'))}"
        + (f" (RSS {format_size(peak_rss)})" if peak_rss else ""),
        f"live at the end {format_size(_total(profile, 'live'))}"
        + (f" (RSS {format_size(rss)})" if rss else ""),
    ]
    if settings.view == "allocated":
        totals.append(f"allocated in all {format_size(_total(profile, 'allocated'))}")
    lines = [f"devheap: {', '.join(totals)}"]
    by_peak = sorted(children, reverse=True)
    killed_first = sorted(by_peak, key=lambda child: child.state != "killed")
    growth = judge_run(profile, [child.path for child in killed_first])
    lines += about_kills(growth.events)
    # A server's master process only waits, and its workers have the memory.
    worker = growth.growing_child
    if not worker and by_peak and by_peak[0].peak > _total(profile, "peak"):
        worker = by_peak[0].path
    shown = growth.children.get(worker or "", profile)
    if heaviest := heavy_lines(shown, settings.view):
        whose = "" if shown is profile else f" of the child {location(worker)}"
        lines += _about_library(shown, settings.view)
        lines += [f"Heaviest lines{whose}, {settings.view} view:", *render_lines(heaviest)]
    elif not children:
        lines.append(f"No sample in the {settings.view} view; a smaller --interval sees more.")
    lines += about_growth(growth, profile)
    if about_rss := summary_line(find_rss(shown)):
        path = settings.output if shown is profile else worker
        more = (
            f"; see devheap rss {shell_word(path)}"
            if path and path.endswith(".heapprofile")
            else ""
        )
        lines.append(about_rss + more)
    lines += [f"Note: {printable(note)}." for note in profile.notes]
    if children:
        lines += _about_children(children, settings, is_saved)
    busiest = growth.busiest(profile)
    lines += _about_dumps(side_files, settings, None if busiest is profile else busiest.run.pid)
    if (is_saved or children) and _can_be_read(settings.output):
        snapshot = "" if children else settings.snapshot or ""
        holders = f" --snapshot {shell_word(snapshot)}" if os.path.isfile(snapshot) else ""
        files = _every_profile(children, settings, is_saved)
        lines.append(f"The whole story: devheap report {files}{holders}")
        lines += [f"Leak or cache? devheap leaks {files}{holders}"] * bool(growth.findings.growing)
    if is_saved:
        output = shell_word(settings.output)
        lines.append(f"Wrote {location(settings.output)}")
        lines.append(f"Open it: devheap open {output}   (or Chrome DevTools > Memory > Load)")
    of_workers = [file for file in side_files if file.path.endswith(".dump-0.heapsnapshot")]
    if largest := max(of_workers, key=lambda file: file.size, default=None):
        path = shell_word(largest.path)
        lines.append(f"Of {len(of_workers)} workers' snapshots, the largest: devheap why {path}")
    return "\n".join(lines + _about_snapshot(settings))


def _about_library(profile: Profile, view: str) -> list[str]:
    if not (found := find_library_peak(profile, view)):
        return []
    sources = Sources(profile.run, profile.end_ns)
    line = sources.of(found.line)
    lines = [f"{line} took {format_size(found.size)}, {found.share:.0%} of the {view} view:"]
    lines += [f"    {line.source}"] * bool(line.source)
    for function, size in found.calls:
        inside = sources.of(function)
        lines.append(f"  {format_size(size)} through {inside.function} in {inside.place}")
    return lines


def _can_be_read(path: str) -> bool:
    return not is_device(path) and not path.lower().endswith((".html", ".htm"))


def _about_snapshot(settings: Settings) -> list[str]:
    path = settings.snapshot
    if not path or is_device(path):
        return []
    if not os.path.isfile(path) or os.stat(path).st_mtime_ns < settings.started_ns:
        return ["No snapshot was written. For a program that a signal ends, use --signal NAME."]
    command = f"devheap why {shell_word(path)}{' --variables' * bool(settings.snapshot_at)}"
    return [f"Wrote {location(path)}", f"See what holds the memory: {command}"]


def _about_children(children: list[Child], settings: Settings, is_saved: bool) -> list[str]:
    count = f"{len(children)} child process{'es' if children[1:] else ''}"
    lines = [f"{count}{', the heaviest' if children[_MOST_CHILDREN:] else ''} by peak:"]
    for child in sorted(children, key=lambda child: -child.peak - child.copied)[:_MOST_CHILDREN]:
        has_copied = child.copied >= max(settings.child_floor, child.peak / 4, 1)
        copied = f"and {format_size(child.copied)} copied from its parent" if has_copied else ""
        state = " ".join(f"({words})" for words in (copied, child.state) if words)
        row = f"{format_size(child.peak):>11}  {location(child.path)}  {child.top_line}  {state}"
        lines.append(row.rstrip())
    if raw := sum(child.is_recording for child in children if child.state != STILL_RUNNING):
        lines.append(
            f"Note: {raw:,} of their files are left as recordings, to save time. Every devheap "
            "command reads them; for DevTools, use `devheap convert FILE -o FILE`."
        )
    merged = shell_word(f"{settings.stem}-all.heapprofile")
    files = _every_profile(children, settings, is_saved)
    return [*lines, f"Merge them all: devheap merge {files} -o {merged}"]


def _every_profile(children: list[Child], settings: Settings, is_saved: bool) -> str:
    paths = sorted(child.path for child in children)
    ending = ".[0-9]*.heapprofile"
    # A pattern is right only if it takes in no dump, and nothing from an earlier run.
    if paths[3:] and paths == sorted(glob.glob(glob.escape(settings.stem) + ending)):
        inputs = [shell_word(settings.stem) + ending]
    else:
        inputs = list(map(shell_word, paths))
    return " ".join([shell_word(settings.output)] * is_saved + inputs)


def _about_dumps(files: list[SideFile], settings: Settings, pid: int | None) -> list[str]:
    """Suggests those of `pid`, where None is the main process, if it has any."""
    lines = []
    dumps = [f for f in files if f.is_dump and os.path.splitext(f.path)[1] == ".heapprofile"]
    if dumps:
        pid = max(dumps, key=lambda dump: (dump.pid == pid, dump.size)).pid
        first, *later = [shell_word(dump.path) for dump in dumps if dump.pid == pid]
        command = f"diff {first} {later[-1]}" if later else f"top {first}"
        lines.append(f"{len(dumps)} dump{'s' if dumps[1:] else ''}: devheap {command}")
    sizes = [file.size for file in files]
    if sizes and sum(sizes) + max(sizes) > settings.max_disk:
        limit = format_size(settings.max_disk)
        lines.append(f"Note: at the --max-disk of {limit}, so older files may have been removed.")
    return lines
