"""A throwaway headless Firefox, driven through WebDriver BiDi."""

import base64
import itertools
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from websockets.sync.client import connect

from tests.support.runs import in_own_group, wait_until

# It has only files to open, so it gets no way to reach its maker's services.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
KEYS = {"Tab": 4, "Enter": 7, "Escape": 12, "ArrowLeft": 18, "ArrowUp": 19, "ArrowRight": 20}
KEYS |= {"ArrowDown": 21}


def find_firefox():
    return shutil.which("firefox-esr") or shutil.which("firefox")


class Firefox:
    def __init__(self, socket):
        self._socket, self._ids, self.events = socket, itertools.count(1), []
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])

    def call(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (reply := json.loads(self._socket.recv(120))).get("id") != number:
            self.events.append(reply)
        assert reply["type"] == "success", reply
        return reply["result"]

    @contextmanager
    def tab(self):
        context = self.call("browsingContext.create", type="tab")["context"]
        size = {"width": 1400, "height": 800}
        self.call("browsingContext.setViewport", context=context, viewport=size)
        try:
            yield FirefoxTab(self, context)
        finally:
            self.call("browsingContext.close", context=context)


class FirefoxTab:
    def __init__(self, browser, context):
        self._browser, self._context = browser, context

    def _call(self, method, **params):
        return self._browser.call(method, context=self._context, **params)

    def visit(self, url):
        self._call("browsingContext.navigate", url=url, wait="complete")

    def evaluate(self, expression):
        reply = self._browser.call(
            "script.evaluate",
            expression=f"JSON.stringify(eval({json.dumps(expression)}) ?? null)",
            target={"context": self._context},
            awaitPromise=True,
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def click_at(self, x, y, times=1):
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")] * times
        actions = [{"type": "pointerMove", "x": round(x), "y": round(y)}, *presses]
        self._call(
            "input.performActions", actions=[{"type": "pointer", "id": "p", "actions": actions}]
        )

    def press(self, key):
        value = chr(0xE000 + KEYS[key]) if key in KEYS else key
        actions = [{"type": kind, "value": value} for kind in ("keyDown", "keyUp")]
        self._call("input.performActions", actions=[{"type": "key", "id": "k", "actions": actions}])

    def complaints(self):
        self.evaluate("0")
        events = self._browser.events
        return [e for e in events if e["params"]["source"].get("context") == self._context]

    def screenshot(self, path):
        data = self._call("browsingContext.captureScreenshot")["data"]
        Path(path).write_bytes(base64.b64decode(data))


@contextmanager
def launch_firefox():
    with tempfile.TemporaryDirectory(prefix="firefox-", ignore_cleanup_errors=True) as home:
        lines = (f'user_pref("{k}", {json.dumps(v)});\n' for k, v in PREFERENCES.items())
        Path(home, "user.js").write_text("".join(lines))
        command = [find_firefox(), "--headless", "--no-remote", "--profile", home]
        command += ["--remote-debugging-port", "0"]
        environment = {**os.environ, "HOME": home, "TMPDIR": home}
        quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
        with in_own_group(command, env=environment, **quiet):
            found = Path(home, "WebDriverBiDiServer.json")
            wait_until(lambda: found.exists() and found.read_text().strip().endswith("}"))
            address = f"ws://127.0.0.1:{json.loads(found.read_text())['ws_port']}/session"
            with connect(address, max_size=None, proxy=None, ping_interval=None) as socket:
                yield Firefox(socket)
