"""A throwaway headless Chromium, and a blocking DevTools-protocol client for its tabs."""

import base64
import itertools
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--remote-debugging-port=0",
    "--window-size=1400,900",
]

KEYS = {"Enter": 13, "Escape": 27, "Tab": 9}


def find_chromium():
    return shutil.which(os.environ.get("CHROMIUM", "chromium"))


class Tab:
    """One page. Events that arrive while a call waits are kept in `events`."""

    def __init__(self, socket, timeout):
        self.events = []
        self._socket = socket
        self._deadline = time.monotonic() + timeout
        self._ids = itertools.count(1)
        self._session = {}
        # A context of its own keeps one test's DevTools settings from the next.
        context = self.call("Target.createBrowserContext", disposeOnDetach=True)
        target = self.call("Target.createTarget", url="about:blank", **context)
        self._session = self.call("Target.attachToTarget", flatten=True, **target)

    def _next_message(self):
        message = json.loads(self._socket.recv(max(0, self._deadline - time.monotonic())))
        assert message.get("method") != "Inspector.targetCrashed", "the page crashed"
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._socket.send(json.dumps(request))
        while (reply := self._next_message()).get("id") != request["id"]:
            pass
        assert "error" not in reply, f"{method}: {reply['error']}"
        return reply["result"]

    def visit(self, url):
        self.call("Page.enable")
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not any(event["method"] == "Page.loadEventFired" for event in self.events):
            self._next_message()

    def _run(self, expression, **options):
        reply = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, **options)
        assert "exceptionDetails" not in reply, reply["result"]
        return reply["result"]

    def evaluate(self, expression):
        return self._run(expression, returnByValue=True).get("value")

    def handle(self, expression):
        """The protocol's id for the object that `expression` gives."""
        return self._run(expression)["objectId"]

    def click_at(self, x, y, times=1):
        for count in range(1, times + 1):
            for kind in ("mousePressed", "mouseReleased"):
                event = {"x": x, "y": y, "button": "left", "clickCount": count}
                self.call("Input.dispatchMouseEvent", type=kind, **event)

    def press(self, key):
        event = {"key": key, "windowsVirtualKeyCode": KEYS.get(key, 0)}
        self.call("Input.dispatchKeyEvent", type="keyDown", text=key * (len(key) == 1), **event)
        self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def complaints(self):
        """Errors, dialogs, and requests for anything but the page, in the enabled domains."""
        self.evaluate("0")
        bad = ("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")
        requests = [
            event
            for event in self.events
            if event["method"] == "Network.requestWillBeSent"
            and not event["params"]["request"]["url"].startswith(("data:", "blob:"))
        ]
        return [event for event in self.events if event["method"] in bad] + requests[1:]

    def screenshot(self, path):
        time.sleep(0.5)  # Charts redraw on a timer.
        Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


class Browser:
    def __init__(self, port, socket_path):
        self.address = f"127.0.0.1:{port}"
        self._socket_url = f"ws://{self.address}{socket_path}"

    @contextmanager
    def tab(self, timeout=120):
        """A new tab, closed on leaving. `timeout` covers all that is done in it."""
        from websockets.sync.client import connect  # Not every Python has the ssl that it needs.

        with connect(self._socket_url, max_size=None, proxy=None, ping_interval=None) as socket:
            yield Tab(socket, timeout)

    def front_end_url(self, query, app="devtools_app"):
        return f"http://{self.address}/devtools/{app}.html?{query}"


@contextmanager
def launch_chromium():
    with tempfile.TemporaryDirectory(prefix="chromium-", ignore_cleanup_errors=True) as home:
        sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
        process = subprocess.Popen(
            [find_chromium(), *FLAGS, *sandbox, f"--user-data-dir={home}", "about:blank"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "TMPDIR": home},
            start_new_session=True,
        )
        try:
            yield Browser(*_wait_for_port(process, Path(home, "DevToolsActivePort")))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _wait_for_port(process, port_file):
    for _ in range(3000):
        assert process.poll() is None, f"Chromium exited with status {process.returncode}"
        if port_file.exists() and len(words := port_file.read_text().split()) == 2:
            return words
        time.sleep(0.02)
    raise TimeoutError("Chromium did not open its debugging port")
