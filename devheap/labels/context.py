"""`devheap.label`, and the context variables in which a sample finds its labels."""

from contextvars import ContextVar

from devheap.labels.values import LabelText, pairs_of

# Where the extension cannot load, as in a subinterpreter, a labelled program must still run.
try:
    from devheap._native.core import begin_labels, count_label

    begin_labels(LabelText)
except ImportError:

    def count_label(pair: bytes, /) -> None: ...


_text: ContextVar[LabelText | None] = ContextVar("devheap.label_text", default=None)
_blocks: ContextVar[tuple[dict[str, bytes], ...]] = ContextVar("devheap.labels", default=())


class label:
    """Within it, what is allocated carries these labels: `with devheap.label(tenant="acme")`.

    They follow asyncio tasks and `asyncio.to_thread`, as any context variable does. An inner block
    adds to the outer ones, and its value wins. A value becomes text.
    """

    def __init__(self, /, **labels: object) -> None:
        self._pairs = pairs_of(labels)

    def __enter__(self) -> None:
        for pair in self._pairs.values():
            count_label(pair)
        blocks = _blocks.get()
        _set((*blocks, blocks[-1] | self._pairs if blocks else self._pairs))

    def __exit__(self, *exception: object) -> None:
        _set(_blocks.get()[:-1])


# Without tokens, one object can be entered by many tasks at once, and left in another context.
def _set(blocks: tuple[dict[str, bytes], ...]) -> None:
    _blocks.set(blocks)
    _text.set(LabelText(b"".join(blocks[-1].values())) if blocks else None)
