"""What heap and CPU recordings share: the facts of the process, and a tree of frames."""

import posixpath
import re

from devheap.model.frames import CallFrame, CodeType, Mapping, is_windows_path, synthetic
from devheap.model.run import RunInfo
from devheap.recording.sections import Sections
from devheap.recording.tables import NODE_LAYOUT, Kind, Node, damaged

_CODE_TYPES = (CodeType.PYTHON, CodeType.INLINED, CodeType.SYNTHETIC, CodeType.NATIVE)
_LIBRARY = re.compile(r"([0-9a-f]{16})([0-9a-f]{16})([0-9a-f]*)")


class Recording:
    """The tables as they are. Node 0 is the root, and a parent comes before its children."""

    _separator = "/"

    def __init__(self, image: bytes) -> None:
        self.sections = sections = Sections(image)
        self.state = sections.state()
        self.duration = max(self.state.duration, self.state.saved_time)
        self.fields = read_fields(sections)
        if is_windows_path("".join(self.fields.get("cwd", ()))):
            self._separator = "\\"
            self.fields = {name: list(map(self._path, each)) for name, each in self.fields.items()}
        self._text = sections.raw(Kind.TEXT)
        self.frames = self._read_frames()
        self.nodes = list(map(Node._make, sections.entries(Kind.NODES, NODE_LAYOUT)))
        self.parents = [node.parent for node in self.nodes]
        self.node_frames = [node.frame for node in self.nodes]
        is_tree = all(parent < node for node, parent in enumerate(self.parents[1:], 1))
        if not is_tree or max(self.node_frames, default=0) >= len(self.frames):
            raise damaged("call tree")

    def string(self, at: int) -> str:
        size = int.from_bytes(self._text[at : at + 2], "little")
        if at + 2 + size > len(self._text):
            raise damaged("text")
        return _decode(self._text[at + 2 : at + 2 + size])

    def _path(self, path: str) -> str:
        """With `/` on every system, so that a profile reads the same on each."""
        return path.replace(self._separator, "/")

    def _read_frames(self) -> list[CallFrame]:
        roots = sorted(self.fields.get("import_paths", ()), key=len, reverse=True)
        files: dict[int, tuple[str, str]] = {}
        frames = []
        for name, file, line, kind in self.sections.entries(Kind.FRAMES, "IIiI"):
            if kind >= len(_CODE_TYPES) or _CODE_TYPES[kind] is CodeType.SYNTHETIC:
                frames.append(synthetic(self.string(name)))
                continue
            if _CODE_TYPES[kind] is CodeType.NATIVE:
                frames.append(
                    self._native_frame(self.string(name), self.string(file), line % 2**32)
                )
                continue
            if file not in files:
                url = self._path(self.string(file))
                is_script = [url] == self.fields.get("script")
                files[file] = url, "__main__" if is_script else _module_name(url, roots)
            url, module = files[file]
            # One column for the whole line, so that DevTools shows it as one row.
            frames.append(
                CallFrame(self.string(name), url, max(line, 1), 1, module, _CODE_TYPES[kind])
            )
        return frames

    def _native_frame(self, library: str, path: str, offset: int) -> CallFrame:
        found = _LIBRARY.fullmatch(library)
        if not found:
            raise damaged("native frame")
        path = posixpath.normpath(posixpath.join("".join(self.fields.get("cwd", ())), path))
        mapping = Mapping(path, int(found[1], 16) % 2**63, int(found[2], 16), 0, found[3])
        name = f"{posixpath.basename(path)}+{offset:#x}"
        return CallFrame(
            name, path, None, None, "", CodeType.NATIVE, mapping.start + offset, mapping
        )

    def run_info(self) -> RunInfo:
        """What heap and CPU recordings both say of the process."""
        return RunInfo(
            pid=self.state.pid,
            cwd="".join(self.fields.get("cwd", ())),
            python="".join(self.fields.get("python", ())),
            command=self.fields.get("command", []),
            library_paths=self.fields.get("library_paths", []),
        )


def read_fields(sections: Sections) -> dict[str, list[str]]:
    """What `capture/facts.py` wrote."""
    fields: dict[str, list[str]] = {}
    for field in _decode(sections.raw(Kind.FACTS)).split("\0")[:-1]:
        name, _, value = field.partition("=")
        fields.setdefault(name, []).append(value)
    return fields


def _decode(text: memoryview) -> str:
    try:
        return str(text, "utf-8", "surrogatepass")
    except UnicodeDecodeError:
        raise damaged("text") from None


def _module_name(file: str, roots: list[str]) -> str:
    if file.startswith("<"):
        return file.removeprefix("<frozen ")[:-1] if file.startswith("<frozen ") else ""
    inside = (file[len(root) :] for root in roots if file.startswith(posixpath.join(root, "")))
    path = posixpath.splitext(next(inside, posixpath.basename(file)))[0]
    return path.removesuffix("/__init__").strip("/").replace("/", ".")
