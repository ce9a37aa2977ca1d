"""Finds and starts a browser, and steers it through a pipe.

A browser refuses a `devtools://` address on its command line, and a debugging port would let every
local user steer it too. It runs with a throwaway profile, apart from the user's own windows.
"""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from devheap.errors import Error, UsageError
from devheap.formats.devtools.encoding import dumps, loads
from devheap.system import IS_WINDOWS

_USUAL = (
    *("google-chrome", "google-chrome-stable", "chromium", "chromium-browser"),
    *("microsoft-edge", "microsoft-edge-stable"),
    *("/opt/google/chrome/chrome", "/snap/bin/chromium", "/opt/microsoft/msedge/msedge"),
    *(
        f"/Applications/{name}.app/Contents/MacOS/{name}"
        for name in ("Google Chrome", "Chromium", "Microsoft Edge")
    ),
)
_START_TIMEOUT = 90

_FIND = """(function find(selector, root = document) {
    for (const element of root.querySelectorAll('*')) {
        const found = element.matches(selector) ? element :
            element.shadowRoot && find(selector, element.shadowRoot);
        if (found) return found;
    }
})"""
# Each panel has a hidden file input behind its Load button.
_FILE_INPUT = f"{_FIND}('.panel input[type=file]')"
# The Memory panel lists a loaded profile, but stays on its first page until that is chosen.
_CHOOSE_PROFILE = f"""{{
    const find = {_FIND}, timer = setInterval(() => {{
        if (!find('.profile-launcher-view')) return clearInterval(timer);
        const saved = '.profile-sidebar-tree-item, .heap-snapshot-sidebar-tree-item';
        for (const item of ['.profile-launcher-view-tree-item', saved])
            find(item)?.dispatchEvent(new MouseEvent('mousedown', {{bubbles: true, clientX: 99}}));
    }}, 200);
}}"""


class NoBrowser(Exception):
    """Why the user has to open DevTools by hand."""


def find_browser(chosen: str | None) -> list[str]:
    if os.name != "posix":
        raise NoBrowser("devheap cannot start a browser on this system")
    if chosen:
        with suppress(ValueError, IndexError):
            words = [chosen] if shutil.which(chosen) else shlex.split(chosen)
            if shutil.which(words[0]):
                return words
        raise UsageError(f"there is no browser {chosen!r}; give its command or its path")
    if (found := next(filter(None, map(shutil.which, _USUAL)), None)) is None:
        raise NoBrowser("No Chrome, Chromium or Edge was found; --browser names one")
    if sys.platform != "darwin" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        raise NoBrowser("There is no display here")
    return [found]


class Browser:
    def __init__(self, pipe: socket.socket) -> None:
        self._pipe = pipe
        self._unread = b""
        self._ids = count(1)
        self._session: dict[str, str] = {}
        self._deadline = time.monotonic() + _START_TIMEOUT

    def show(self, url: str, file: Path | None) -> None:
        others = [t for t in self._call("Target.getTargets")["targetInfos"] if t["type"] == "page"]
        page = self._call("Target.createTarget", url=url)
        for blank in others:
            self._call("Target.closeTarget", targetId=blank["targetId"])
        self._session = self._call("Target.attachToTarget", flatten=True, **page)
        if file is None:
            return
        while (chooser := self._evaluate(_FILE_INPUT)).get("subtype") != "node":
            time.sleep(0.1)
        self._call("DOM.setFileInputFiles", objectId=chooser["objectId"], files=[str(file)])
        self._evaluate(_CHOOSE_PROFILE)

    def wait(self) -> None:
        """Until the user closes the page. The browser would quit if we let go of the pipe."""
        with suppress(KeyboardInterrupt, OSError):
            while self._receive(None).get("method") != "Target.detachedFromTarget":
                pass

    def _evaluate(self, expression: str) -> dict[str, Any]:
        return dict(self._call("Runtime.evaluate", expression=expression).get("result", {}))

    def _call(self, method: str, **parameters: object) -> dict[str, Any]:
        request = {"id": next(self._ids), "method": method, "params": parameters, **self._session}
        self._pipe.sendall(dumps(request) + b"\0")
        while (left := self._deadline - time.monotonic()) > 0:
            if (message := self._receive(left)).get("id") == request["id"]:
                return dict(message.get("result", {}))
        raise TimeoutError("timed out")

    def _receive(self, timeout: float | None) -> dict[str, Any]:
        self._pipe.settimeout(timeout)
        while b"\0" not in self._unread:
            if not (data := self._pipe.recv(2**16)):
                raise ConnectionError("it quit")
            self._unread += data
        text, _, self._unread = self._unread.partition(b"\0")
        return dict(loads(text))


@contextmanager
def launch(command: list[str], profile: Path) -> Iterator[Browser]:
    if IS_WINDOWS:
        raise NoBrowser("devheap cannot drive a browser on Windows")
    flags = [f"--user-data-dir={profile}", "--remote-debugging-pipe", "--no-first-run"]
    flags += ["--no-default-browser-check", *["--no-sandbox"] * (os.geteuid() == 0)]
    ours, theirs = socket.socketpair()
    # It reads descriptor 3 and writes to 4, which Popen cannot arrange.
    shell = ["/bin/sh", "-c", 'exec "$@" 3<&0 4>&0 0</dev/null', "sh"]
    with theirs:
        process = subprocess.Popen(
            [*shell, *command, *flags, "about:blank"],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    try:
        with ours:
            yield Browser(ours)
    except (OSError, KeyError, Error) as error:
        raise NoBrowser(f"{command[0]} did not open DevTools ({error})") from error
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
