"""`tracemalloc.Snapshot.dump`: a pickled list of (domain, size, frames, depth), one for each block.

A pickle is a program. Even a restricted `pickle.Unpickler` lets a file crash the process or fill
its memory, so this reads the few opcodes that a dump uses itself, and none of them calls anything.
"""

from typing import Any

from devheap.errors import InvalidProfile
from devheap.formats.source import Source
from devheap.model.builder import ProfileBuilder
from devheap.model.frames import TRUNCATED, CallFrame
from devheap.model.profile import Profile

_REFUSED = "this pickle is not a tracemalloc dump, and nothing in it was run"
_CLASSES = (["tracemalloc", "Snapshot"], ["tracemalloc", "_Traces"])

# Opcodes with an operand, and its width in bytes.
_INTEGERS = {ord("K"): 1, ord("M"): 2, ord("J"): 4}
_GETS = {ord("h"): 1, ord("j"): 4}
_TEXTS = {0x8C: 1, ord("X"): 4}
_SKIPPED = {0x80: 1, 0x95: 8}  # The protocol, and framing.
_LONG, _MEMOIZE, _GLOBAL, _NEW_OBJECT = 0x8A, 0x94, 0x93, 0x81
_SHORT_TUPLES = {ord(")"): 0, 0x85: 1, 0x86: 2, 0x87: 3}
_MARK, _TUPLE, _LIST, _APPEND, _APPENDS, _DICT, _SET_ITEM, _SET_ITEMS, _BUILD, _STOP = b"(t]ae}sub."


def detect(source: Source) -> bool:
    return source.head[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def read(source: Source) -> Profile:
    snapshot = _unpickle(source.data)
    try:
        traces = snapshot["traces"]["_traces"]
    except (KeyError, TypeError):
        raise InvalidProfile(_REFUSED) from None
    # Blocks with one traceback share its tuple.
    totals: dict[tuple[int, bool], list[Any]] = {}
    for trace in traces:
        # Python 3.6 put the domain in front, and 3.9 added the depth.
        size, frames = trace if len(trace) == 2 else trace[1:3]
        if type(size) is not int or size < 0:
            raise InvalidProfile("a block's size is not a whole number, 0 or more")
        is_cut = len(trace) > 3 and trace[3] > len(frames)
        total = totals.setdefault((id(frames), is_cut), [frames, 0, 0])
        total[1] += size
        total[2] += 1

    builder = ProfileBuilder(["live"], counted=True)
    for (_, is_cut), (frames, size, count) in totals.items():
        stack = [builder.frame(TRUNCATED)] if is_cut else []
        for file, line in reversed(frames):
            if type(file) is not str or type(line) is not int:
                raise InvalidProfile("a frame is not a file and a line")
            stack.append(builder.frame(CallFrame("", file, max(line, 0) or None)))
        builder.add(stack, size, count)
    return builder.build()


def _unpickle(data: bytes) -> Any:
    """The pickled value, with each of tracemalloc's objects as a dict of its attributes."""
    stack: list[Any] = []
    memo: list[Any] = []
    marks: list[int] = []
    at = start = 0
    try:
        while True:
            start, opcode = at, data[at]
            at += 1
            if opcode == _MEMOIZE:
                memo.append(stack[-1])
            elif opcode in _INTEGERS:
                at += _INTEGERS[opcode]
                stack.append(int.from_bytes(data[start + 1 : at], "little", signed=at - start == 5))
            elif opcode in _GETS:
                at += _GETS[opcode]
                stack.append(memo[int.from_bytes(data[start + 1 : at], "little")])
            elif opcode == _MARK:
                marks.append(len(stack))
            elif opcode == _TUPLE or opcode in _SHORT_TUPLES:
                first = marks.pop() if opcode == _TUPLE else len(stack) - _SHORT_TUPLES[opcode]
                stack[first:] = [tuple(stack[first:])]
            elif opcode in _TEXTS or opcode == _LONG:
                begin = at + _TEXTS.get(opcode, 1)
                at = begin + int.from_bytes(data[at:begin], "little")
                if opcode == _LONG:
                    stack.append(int.from_bytes(data[begin:at], "little", signed=True))
                else:
                    stack.append(data[begin:at].decode(errors="surrogatepass"))
            elif opcode in _SKIPPED:
                at += _SKIPPED[opcode]
            elif opcode == _STOP:
                return stack.pop()
            elif not _build_container(opcode, stack, marks):
                raise InvalidProfile(f"byte {start:,}: {_REFUSED}")
    except (IndexError, TypeError, AttributeError, ValueError):
        cause = "is cut off" if at >= len(data) else "is damaged"
        raise InvalidProfile(f"byte {start:,}: the dump {cause}; record or copy it again") from None


def _build_container(opcode: int, stack: list[Any], marks: list[int]) -> bool:
    """False for an opcode, or a class, that no dump holds."""
    if opcode in (_LIST, _DICT):
        stack.append([] if opcode == _LIST else {})
    elif opcode in (_APPEND, _APPENDS):
        first = marks.pop() if opcode == _APPENDS else -1
        stack[first - 1].extend(stack[first:])
        del stack[first:]
    elif opcode in (_SET_ITEM, _SET_ITEMS):
        first = marks.pop() if opcode == _SET_ITEMS else -2
        keys, values = stack[first::2], stack[first + 1 :: 2]
        if any(type(key) is not str for key in keys):  # Hashing a nested tuple can take for ever.
            return False
        stack[first - 1].update(zip(keys, values, strict=True))
        del stack[first:]
    elif opcode == _GLOBAL and stack[-2:] in _CLASSES:
        stack[-2:] = [None]
    elif opcode == _NEW_OBJECT:
        stack[-2:] = [{}]
    elif opcode == _BUILD and isinstance(stack[-1], dict):
        stack[-2].update(stack.pop())
    else:
        return False
    return True
