"""A program that serves DevTools, and a plain client for it."""

import http.client
import itertools
import json
import re
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from websockets.sync.client import connect


def announced_url(process):
    line = process.stderr.readline()
    assert "listening on" in line, line + process.stderr.read()
    return re.search(r"ws://\S+(?=;)", line)[0]


def fetch(url, path, **headers):
    """The status, headers and body of a GET to the server of a `ws://` address."""
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


class Client:
    def __init__(self, socket):
        self.socket = socket
        self.events = []
        self._ids = itertools.count(1)

    def receive(self):
        """The next answer. Events on the way are kept."""
        while "method" in (message := json.loads(self.socket.recv(120))):
            self.events.append(message)
        return message

    def ask(self, method, **params):
        self.socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        return self.receive()

    def call(self, method, **params):
        answer = self.ask(method, **params)
        assert "error" not in answer, answer
        return answer["result"]

    def told(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def snapshot(self, method="HeapProfiler.takeHeapSnapshot"):
        self.events.clear()
        self.call(method, reportProgress=True)
        return json.loads(
            "".join(e["chunk"] for e in self.told("HeapProfiler.addHeapSnapshotChunk"))
        )


@contextmanager
def client_of(url, **options):
    with connect(url, max_size=None, proxy=None, ping_interval=None, **options) as socket:
        yield Client(socket)


def ids_named(snapshot, name):
    """Of the objects of that class, and not of a string with the same text."""
    meta, nodes = snapshot["snapshot"]["meta"], snapshot["nodes"]
    width, wanted = len(meta["node_fields"]), meta["node_types"][0].index("object")
    rows = zip(nodes[::width], nodes[1::width], nodes[2::width], strict=True)
    return [id for kind, index, id in rows if kind == wanted and snapshot["strings"][index] == name]
