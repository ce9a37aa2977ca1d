"""What `open` can show, each with the steps that do the same by hand."""

import argparse
import http.client
import os
import socket
from contextlib import closing
from pathlib import Path
from shlex import quote
from typing import NamedTuple
from urllib.parse import urlsplit

from devheap import api
from devheap.cli.profiles import ask
from devheap.errors import Error
from devheap.formats.devtools.encoding import dumps, loads
from devheap.formats.devtools.kinds import kind_of
from devheap.formats.source import open_source
from devheap.inspector.address import LOOPBACK, Address
from devheap.inspector.protocol import front_end_url
from devheap.outputs import save
from devheap.render.escaping import shell_word
from devheap.render.messages import report

_PANELS = {"Memory": "heap-profiler", "Performance": "timeline"}
# Each kind of file's panel, and the endings under which DevTools takes it.
_PLACES = {
    "heapprofile": ("Memory", ".heapprofile"),
    "heapsnapshot": ("Memory", ".heapsnapshot", ".heaptimeline"),
    "cpuprofile": ("Performance", ".cpuprofile"),
    "trace": ("Performance", ".json"),
}
_SNAPSHOT_KEYS = (
    *("snapshot", "nodes", "edges", "trace_function_infos", "trace_tree"),
    *("samples", "locations", "strings"),
)


class Subject(NamedTuple):
    url: str
    steps: list[str]
    file: Path | None = None
    obstacle: str = ""


def file_subject(options: argparse.Namespace, scratch: Path) -> Subject:
    given = options.what
    flags = _reading_flags(options)
    is_reinterpreted = flags or given == "-" or os.path.isdir(given)
    kind, file, order = (None, None, []) if is_reinterpreted else _as_devtools_file(given, scratch)
    name, steps = given, []
    if kind is None or file is None:
        profile, warnings = ask(api.total, options, given)
        kind = "heapprofile" if profile.unit == "bytes" else "cpuprofile"
        file = scratch / f"{Path(given).stem}.{kind}"
        report(*warnings, *save(profile, file, view=options.view))
        name = f"{Path(given).stem}-converted.{kind}"
        chosen = "".join(f" {quote(word)}" for word in flags)
        steps.append(
            f"Convert it: devheap convert {shell_word(given)}{chosen} -o {shell_word(name)}"
        )
    elif order:
        name = f"{file.stem}-ordered{file.suffix}"
        steps.append(
            "DevTools needs its keys in V8's order. Unpack it if need be, and then: "
            f"jq -c '{{{', '.join(order)}}}' {shell_word(given)} > {shell_word(name)}"
        )
    elif file.parent == scratch:
        name = file.name
        steps.append(f"Copy it to {shell_word(name)}, unpacked and with nothing before its JSON")
    panel = _PLACES[kind][0]
    source = shell_word(f"{socket.gethostname()}:{os.path.abspath(name)}")
    steps += [
        f"If your browser is on another machine, fetch it from there: scp {source} .",
        "In Chrome or Edge, open a blank tab and press F12",
        f"In the {panel} panel, press Load and choose {name}",
    ]
    url = f"devtools://devtools/bundled/devtools_app.html?panel={_PANELS[panel]}"
    return Subject(url, _numbered(steps), file)


def _reading_flags(options: argparse.Namespace) -> list[str]:
    """Those that change what is shown, as they were typed."""
    pairs = [("--view", options.view), ("--from", options.format), ("--unit", options.unit)]
    pairs += [("--focus", each) for each in options.focus]
    pairs += [("--ignore", each) for each in options.ignore]
    pairs += [("--label", each) for each in options.label]
    pairs += [("--map-path", each) for each in options.map_path]
    words = [word for pair in pairs if pair[1] for word in pair]
    return words + ["--native-frames"] * options.native_frames


def _as_devtools_file(path: str, scratch: Path) -> tuple[str | None, Path | None, list[str]]:
    """DevTools goes by the name, and takes only plain JSON, so a copy may have to stand in.

    Returns the kind, the file, and the new order of a snapshot's keys if they had to be moved.
    """
    with open_source(path) as source:
        kind = "heapsnapshot" if source.is_snapshot else kind_of(source.json)
        if kind is None:
            return None, None, []
        endings = _PLACES[kind][1:]
        is_misordered = kind == "heapsnapshot" and not source.is_snapshot
        order = [key for key in _SNAPSHOT_KEYS if is_misordered and key in source.json]
        is_plain = source.is_plain_file and source.head[:1] in b"{["
        if path.endswith(endings) and is_plain and not order:
            return kind, Path(path).resolve(), []
        ending = next((ending for ending in endings if ending in path), endings[0])
        copy = scratch / (Path(path).name.partition(".")[0] + ending)
        with copy.open("wb") as stream:
            if order:
                stream.write(dumps({key: source.json[key] for key in order}))
            else:
                stream.writelines(source.chunks())
        return kind, copy, order


def live_subject(address: Address) -> Subject:
    port, is_local = address.port, address.host in (LOOPBACK, "0.0.0.0")
    host = socket.gethostname() if is_local else address.host
    steps = [
        f"If your browser is on another machine, run there: ssh -L {port}:{LOOPBACK}:{port} {host}",
        f"In Chrome or Edge, open chrome://inspect, press Configure and add {LOOPBACK}:{port}",
        "Press `inspect` under the program, and choose the Memory or Performance panel",
    ]
    if not is_local:
        return Subject("", _numbered(steps), obstacle=f"DevTools connects only to {LOOPBACK}")
    url = front_end_url(f"{LOOPBACK}:{port}{_target_path(port)}")
    return Subject(f"{url}&panel={_PANELS['Memory']}", _numbered(steps))


def _target_path(port: int) -> str:
    try:
        with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=20)) as connection:
            connection.request("GET", "/json/list")
            targets = loads(connection.getresponse().read(2**20))
        return str(urlsplit(targets[0]["webSocketDebuggerUrl"]).path)
    except (OSError, http.client.HTTPException, Error, LookupError, TypeError, ValueError):
        raise Error(
            f"no program serves DevTools on {LOOPBACK}:{port}; "
            "start one with `devheap run --inspect`, or use `devheap attach`"
        ) from None


def _numbered(steps: list[str]) -> list[str]:
    return [f"  {number}. {step}" for number, step in enumerate(steps, 1)]
