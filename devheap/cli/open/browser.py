"""Finds and starts a browser, and steers it through a pipe.

A browser refuses a `devtools://` address on its command line, and a debugging port would let every
local user steer it too. It runs with a throwaway profile, apart from the user's own windows.
"""

import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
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
    *(
        rf"%{folder}%\{name}.exe"
        for name in (r"Google\Chrome\Application\chrome", r"Microsoft\Edge\Application\msedge")
        for folder in ("ProgramFiles", "ProgramFiles(x86)", "LocalAppData")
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
    if chosen:
        with suppress(ValueError, IndexError):
            # A backslash escapes nothing in a Windows path.
            command = chosen.replace("\\", "\\\\") if IS_WINDOWS else chosen
            words = [chosen] if shutil.which(chosen) else shlex.split(command)
            if shutil.which(words[0]):
                return words
        raise UsageError(f"there is no browser {chosen!r}; give its command or its path")
    installed = (shutil.which(os.path.expandvars(each)) for each in _USUAL)
    if (found := next(filter(None, installed), None)) is None:
        raise NoBrowser("No Chrome, Chromium or Edge was found; --browser names one")
    has_display = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    if sys.platform not in ("darwin", "win32") and not has_display:
        raise NoBrowser("There is no display here")
    return [found]


class Browser:
    def __init__(self, requests: int, replies: int) -> None:
        self._requests = requests
        self._replies: SimpleQueue[bytes] = SimpleQueue()
        # On Windows, a read from a pipe can be neither timed out nor interrupted.
        Thread(target=self._read, args=[replies], daemon=True).start()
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
            while self._receive().get("method") != "Target.detachedFromTarget":
                pass

    def _evaluate(self, expression: str) -> dict[str, Any]:
        return dict(self._call("Runtime.evaluate", expression=expression).get("result", {}))

    def _call(self, method: str, **parameters: object) -> dict[str, Any]:
        request = {"id": next(self._ids), "method": method, "params": parameters, **self._session}
        os.write(self._requests, dumps(request) + b"\0")
        while time.monotonic() < self._deadline:
            if (message := self._receive()).get("id") == request["id"]:
                return dict(message.get("result", {}))
        raise TimeoutError("timed out")

    def _receive(self) -> dict[str, Any]:
        """Empty if nothing came for a moment."""
        try:
            text = self._replies.get(timeout=0.2)
        except Empty:
            return {}
        if not text:
            raise ConnectionError("it quit")
        return dict(loads(text))

    def _read(self, replies: int) -> None:
        unread = b""
        while data := os.read(replies, 2**16):
            *messages, unread = (unread + data).split(b"\0")
            for message in messages:
                self._replies.put(message)
        os.close(replies)
        self._replies.put(b"")


def _start(command: list[str], requests: int, replies: int) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    if sys.platform == "win32":
        import msvcrt

        handles = [msvcrt.get_osfhandle(each) for each in (requests, replies)]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        command = [*command, "--remote-debugging-io-pipes={},{}".format(*handles)]
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})
        return subprocess.Popen(
            command, stdin=quiet, stdout=quiet, stderr=quiet, startupinfo=inherited
        )
    # It reads descriptor 3 and writes to 4, which Popen cannot arrange.
    shell = ["/bin/sh", "-c", 'exec "$@" 3<&0 4>&1 0</dev/null >/dev/null', "sh"]
    flags = ["--no-sandbox"] * (os.geteuid() == 0)
    return subprocess.Popen(
        [*shell, *command, *flags], stdin=requests, stdout=replies, stderr=quiet
    )


@contextmanager
def launch(command: list[str], profile: Path) -> Iterator[Browser]:
    flags = [f"--user-data-dir={profile}", "--remote-debugging-pipe", "--no-first-run"]
    flags += ["--no-default-browser-check", "about:blank"]
    (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
    process = _start([*command, *flags], their_requests, their_replies)
    os.close(their_requests)
    os.close(their_replies)
    try:
        yield Browser(requests, replies)
    except (OSError, KeyError, Error) as error:
        raise NoBrowser(f"{command[0]} did not open DevTools ({error})") from error
    finally:
        os.close(requests)
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
