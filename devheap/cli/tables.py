"""Writing results to standard output, whatever its encoding."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from devheap.formats.devtools.encoding import dumps
from devheap.questions.answer import Answer
from devheap.render.escaping import for_encoding
from devheap.render.messages import report

_Answer = TypeVar("_Answer", bound=Answer)


def print_json(document: dict[str, Any]) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(dumps(document) + b"\n")


def print_lines(lines: Sequence[str]) -> None:
    sys.stdout.write(for_encoding("\n".join(lines) + "\n", sys.stdout.encoding or "utf-8"))


def _lead(answer: Answer) -> list[str]:
    if not answer.events:
        return []
    from devheap.render.text.spikes import lead

    return lead(answer)


def show(answer: _Answer, as_json: bool, as_text: Callable[[_Answer], list[str]]) -> None:
    report(*answer.warnings)
    if as_json:
        print_json(answer.to_json())
    elif lines := _lead(answer) + as_text(answer):
        print_lines(lines)
