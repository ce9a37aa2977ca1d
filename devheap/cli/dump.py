"""`devheap dump`: a profile or a snapshot of a process that devheap is recording."""

import shutil

from devheap.cli.arguments import Parser
from devheap.cli.progress import showing_progress
from devheap.errors import UsageError
from devheap.files import whole_file
from devheap.outputs import output_format, save
from devheap.processes import mailboxes
from devheap.processes.asking import asking
from devheap.processes.finding import Process, find_process
from devheap.processes.reading import dump_process
from devheap.render.escaping import location, shell_word
from devheap.render.messages import report
from devheap.run.launcher.outputs import check_is_no_recording

_SECONDS_TO_BEGIN = 20


def main(arguments: list[str]) -> int:
    parser = Parser("dump")
    parser.add_argument("pid", metavar="PID", type=int, help="as `devheap ps` lists it")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        required=True,
        help="a .heapsnapshot, or a .heapprofile or any other profile",
    )
    parser.add_argument(
        "--redact", action="store_true", help="leave strings, numbers and dict keys out"
    )
    options = parser.parse_args(arguments)

    path, is_snapshot = options.output, options.output.lower().endswith(".heapsnapshot")
    if options.redact and not is_snapshot:
        raise UsageError("--redact applies to snapshots; end the name in .heapsnapshot")
    if not is_snapshot and output_format(path).only_unit not in (None, "bytes"):
        raise UsageError(f"{path}: that format cannot hold memory; write a .heapprofile")
    process = find_process(options.pid)
    check_is_no_recording(path)
    if is_snapshot:
        _write_snapshot(process, path, options.redact)
    else:
        profile = dump_process(process)
        for note in [*profile.notes, *save(profile, path, view="live")]:
            report(note)
    print(f"Wrote {location(path)}")
    next_step = (
        "See what holds the memory: devheap why" if is_snapshot else "See the lines: devheap top"
    )
    print(f"{next_step} {shell_word(path)}")
    return 0


def _write_snapshot(process: Process, path: str, redact: bool) -> None:
    wanted = mailboxes.REDACTED_SNAPSHOT if redact else mailboxes.SNAPSHOT
    with (
        whole_file(path, 0o600) as file,
        showing_progress(f"process {process.pid} is writing a snapshot, and runs on meanwhile"),
        asking(process, wanted, _SECONDS_TO_BEGIN) as answer,
    ):
        shutil.copyfileobj(answer, file)
