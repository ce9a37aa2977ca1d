"""The source files that the program has loaded. No other file can be asked for."""

import os
import sys
import tokenize
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import quote_from_bytes

from devheap.capture.snapshot_scope import module_namespaces
from devheap.formats.devtools.encoding import dumps
from devheap.inspector.protocol import Refusal, ScriptParsed
from devheap.model.frames import script_id
from devheap.model.ownership import is_library

_LARGEST_SOURCE = 2**23
_MOST_COLOURED = 100
_UNCOUNTED_LINES = 10**6


def file_url(path: str) -> str:
    return "file://" + quote_from_bytes(os.fsencode(os.path.abspath(path)))


def main_script() -> str:
    path = module_namespaces().get("__main__", {}).get("__file__")
    # Under --inspect-wait the script has not begun.
    return path if type(path) is str else "".join(sys.argv[:1]).removeprefix("-c")


class Scripts:
    def __init__(self) -> None:
        self._paths: dict[str, str] = {}
        self._announced: set[str] | None = None
        self._coloured = 0

    def announce_afresh(self) -> None:
        """DevTools forgets its scripts around each snapshot and CPU recording."""
        self._announced, self._coloured = set(), 0

    def stop_announcing(self) -> None:
        self._announced = None

    def news(self, running: Iterable[str]) -> list[ScriptParsed]:
        """The scripts to announce: loaded modules, and files in which code was `running`."""
        files = [
            namespace.get("__file__")
            for name, namespace in sorted(module_namespaces().items(), key=_main_first)
            if name.partition(".")[0] != "devheap"
        ]
        for path in [*files, *running]:
            if type(path) is str and path.endswith((".py", ".pyw", main_script() or ".py")):
                self._paths[str(script_id(path))] = path
        if self._announced is None:
            return []
        fresh = [id for id in self._paths if id not in self._announced]
        self._announced.update(fresh)
        return list(map(self._describe, fresh))

    def source(self, id: str) -> str:
        if (path := self._paths.get(id)) is None:
            raise Refusal("the program has loaded no script with that id")
        try:
            if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_SOURCE:
                raise Refusal(f"{path} is gone, or too large to show")
            with tokenize.open(path) as file:
                return file.read()
        except (OSError, SyntaxError, ValueError) as error:
            raise Refusal(f"cannot read {path}: {error}") from None

    def _describe(self, id: str) -> ScriptParsed:
        """DevTools colours a script as JavaScript, unless a source map leads to a `.py` file.

        A map holds the whole text, so only the user's own files get one.
        """
        url = file_url(self._paths[id])
        script = ScriptParsed(script_id=id, url=url, end_line=_UNCOUNTED_LINES)
        if self._coloured >= _MOST_COLOURED or is_library(self._paths[id]):
            return script
        try:
            text = self.source(id)
        except Refusal:
            return script
        self._coloured += 1
        script.end_line = text.count("\n") + 1
        line_for_line = "AAAA" + ";AACA" * (script.end_line - 1)
        source_map = {"version": 3, "sources": [url], "sourcesContent": [text]}
        encoded = b64encode(dumps({**source_map, "mappings": line_for_line})).decode()
        script.source_map_url = f"data:application/json;base64,{encoded}"
        return script


def _main_first(module: tuple[str, object]) -> bool:
    return module[0] != "__main__"
