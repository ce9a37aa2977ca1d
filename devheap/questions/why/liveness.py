"""Whether a frame will read a variable again, by every way through its instructions."""

from bisect import bisect_left
from collections.abc import Collection
from itertools import takewhile

from devheap.model.object_graph import Action, Instruction

_READS = (Action.READ, Action.READ_GLOBAL)
_WRITES = (Action.WRITE, Action.WRITE_GLOBAL)
_ENDS_STATEMENT = (*_WRITES, Action.DISCARD, Action.JUMP, Action.STOP)
_MOST_TRIES = 100


class Flow:
    """A function's instructions. An index is a place just before one of them."""

    def __init__(self, instructions: list[Instruction]) -> None:
        self._steps = [each for each in instructions if each.action != Action.HANDLER]
        self._handlers = [each for each in instructions if each.action == Action.HANDLER]
        self._offsets = [each.offset for each in self._steps]

    def ahead(self, offset: int, name: str = "", is_global: bool = False) -> set[int]:
        """The instructions that can run from this one on, until `name` is set or deleted."""
        steps, write = self._steps, _WRITES[is_global]
        seen: set[int] = set()
        # The instruction at the start may already have stored the value that the snapshot has.
        pending, starts = [(offset, True)], set[int]()
        while pending:
            start, is_first = pending.pop()
            end = start
            for index in range(bisect_left(self._offsets, start), len(steps)):
                step = steps[index]
                end = step.offset
                is_under_way = is_first and end == offset
                if index in seen and not (step.action == write and step.name == name):
                    break
                seen.add(index)
                if step.action in (Action.JUMP, Action.BRANCH) and step.target not in starts:
                    starts.add(step.target)
                    pending.append((step.target, False))
                if step.action in (Action.JUMP, Action.STOP) or (
                    step.action == write and step.name == name and not is_under_way
                ):
                    break
            for handler in self._handlers:
                if handler.offset <= end and start < handler.line and handler.target not in starts:
                    starts.add(handler.target)
                    pending.append((handler.target, False))
        return seen

    def reads_later(self, offset: int, name: str, is_global: bool) -> bool:
        steps = map(self._steps.__getitem__, self.ahead(offset, name, is_global))
        return any(step.name == name and step.action == _READS[is_global] for step in steps)

    def is_in_use(self, offset: int, line: int, name: str, is_global: bool) -> bool:
        """Whether the statement that is running has read it."""
        before = reversed(self._steps[: bisect_left(self._offsets, offset)])
        statement = takewhile(lambda s: s.line == line or s.action not in _ENDS_STATEMENT, before)
        return any(step.name == name and step.action == _READS[is_global] for step in statement)

    def calls_later(self, offset: int, names: Collection[str]) -> str | None:
        """One of these functions or methods, if the code may come to it, or is in it."""
        last = bisect_left(self._offsets, offset)
        first = next(
            (at for at in range(last, 0, -1) if self._steps[at - 1].action in _ENDS_STATEMENT), 0
        )
        steps = map(self._steps.__getitem__, sorted({*range(first, last), *self.ahead(offset)}))
        uses = (Action.ATTRIBUTE, Action.READ_GLOBAL)
        return next(
            (step.name for step in steps if step.action in uses and step.name in names), None
        )

    def last_use(self, offset: int, name: str, is_global: bool) -> int | None:
        """The line after which it can be deleted. In a loop that may be a later line."""
        steps, now = self._steps, bisect_left(self._offsets, offset)
        actions = _READS[is_global], _WRITES[is_global]
        uses = [at for at, step in enumerate(steps) if step.name == name and step.action in actions]
        jumps_back = (s for s in steps[now:] if s.action in (Action.JUMP, Action.BRANCH))
        loop = next((jump for jump in jumps_back if 0 < jump.target <= offset), None)
        before = [at for at in uses if at < now][-_MOST_TRIES:]
        if loop and not (before and steps[before[-1]].offset >= loop.target):
            before += [at for at in uses if now <= at and steps[at].offset < loop.offset]
        # A use on a branch that never leads here is no place to delete it.
        while before and now not in self.ahead(steps[before[-1]].offset):
            before.pop()
        if not before:
            return None
        line = 0
        for at in range(before[-1], min(before[-1] + _MOST_TRIES, len(steps) - 1)):
            line = max(line, steps[at].line)
            if at == now and before[-1] < now:
                break
            ends = steps[at].action in _ENDS_STATEMENT
            if ends and not self.reads_later(steps[at].offset + 1, name, is_global):
                return line
        return None
