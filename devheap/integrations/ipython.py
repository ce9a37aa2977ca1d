"""The magics `%%devheap` and `%devheap_why`."""

import ast
import os
from html import escape
from itertools import count
from shlex import quote
from types import CodeType
from typing import Any

from IPython.core.error import UsageError as MagicError
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring
from IPython.display import display

from devheap.capture.sampler import DEFAULT_DEPTH, DEFAULT_INTERVAL, Sampler
from devheap.errors import Error
from devheap.integrations.kernel_memory import kernel_holders
from devheap.model.profile import HEAP_VIEWS, Profile
from devheap.outputs import output_format, save
from devheap.render.escaping import location
from devheap.render.sources import SourceLine
from devheap.render.text.lines import HeavyLine, heavy_lines, render_lines
from devheap.units import format_size

_FEWEST_LINES = 3
"""Past these, a line with too few samples is left out."""


def register(shell: Any) -> None:
    @magic_arguments()
    @argument("-o", "--output", help="default: devheap-cell-N.heapprofile")
    @argument("--interval", default=DEFAULT_INTERVAL, help="mean bytes between samples")
    @argument("--depth", type=int, default=DEFAULT_DEPTH, help="frames kept")
    @argument("--view", choices=HEAP_VIEWS, default="peak")
    @argument("-n", type=int, default=10, help="lines in the table")
    def devheap(line: str, cell: str) -> object:
        """Profile this cell's memory: show its heaviest lines, and save a profile for DevTools."""
        __tracebackhide__ = True
        options = parse_argstring(devheap, line)
        path = os.path.abspath((options.output or _unused_name()).strip("'\""))
        try:
            output_format(path)
            sampler = Sampler(str(options.interval).strip("'\""), options.depth)
        except Error as error:
            raise MagicError(str(error)) from None
        file, statements, value = _compile(shell, cell)
        sampler.start()
        try:
            return run_user_code(statements, value, shell.user_ns)
        finally:
            sampler.stop()
            _show(shell, sampler.profile().profile, options, path, file)

    @magic_arguments()
    @argument("-n", type=int, default=10, help="variables in the table")
    def devheap_why(line: str) -> None:
        """Show what holds the kernel's memory: its variables, `Out` and `_` among them."""
        try:
            print("\n".join(kernel_holders(shell, parse_argstring(devheap_why, line).n)))
        except Error as error:
            raise MagicError(str(error)) from None

    shell.register_magic_function(devheap, "cell")
    shell.register_magic_function(devheap_why, "line")


def _unused_name() -> str:
    names = (f"devheap-cell-{number}.heapprofile" for number in count(1))
    return next(name for name in names if not os.path.exists(name))


def _compile(shell: Any, cell: str) -> tuple[str, CodeType, CodeType]:
    """The cell's file name, its statements, and the last one's value if it has one."""
    __tracebackhide__ = True
    # Line 1 is the magic's own, and IPython drops the blank lines after it.
    skipped = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = "\n" * (1 + skipped) + shell.transform_cell(cell)
    file = shell.compile.cache(source)
    tree = shell.transform_ast(shell.compile.ast_parse(source, file))
    has_value = tree.body and isinstance(tree.body[-1], ast.Expr)
    last = ast.Expression(tree.body.pop().value) if has_value else "None"
    return file, shell.compile(tree, file, "exec"), shell.compile(last, file, "eval")


def run_user_code(statements: CodeType, value: CodeType, scope: dict[str, Any]) -> object:
    """The sampler knows this name, and starts each stack below it."""
    __tracebackhide__ = True
    exec(statements, scope)
    return eval(value, scope)


def _show(shell: Any, profile: Profile, options: Any, path: str, cell_file: str) -> None:
    def as_cell(origin: SourceLine) -> SourceLine:
        file, _, line = origin.place.rpartition(":")
        earlier = shell.compile.format_code_name(file)
        name = "this cell" if file == location(cell_file) else earlier and earlier[1]
        return origin._replace(place=f"{name}, line {line}") if name else origin

    lines = [
        line._replace(origin=as_cell(line.origin), caller=line.caller and as_cell(line.caller))
        for number, line in enumerate(heavy_lines(profile, options.view, options.n))
        if number < _FEWEST_LINES or not line.is_noise
    ]
    peak, live, allocated = (format_size(sum(profile.views[view].values)) for view in HEAP_VIEWS)
    heading = f"peak {peak}, live at the end {live}, allocated in all {allocated}"
    ending = [f"Note: {note}." for note in profile.notes]
    try:
        save(profile, path, view=options.view)
        ending.append(f"Open it: devheap open {quote(location(path))}")
    except Error as error:
        ending.append(f"No profile saved: {error}")
    text = "\n".join([heading, *render_lines(lines), *ending])
    html = _html(heading, options.view, lines, ending)
    display({"text/plain": text, "text/html": html}, raw=True)


def _html(heading: str, view: str, lines: list[HeavyLine], ending: list[str]) -> str:
    def cell(origin: SourceLine | None) -> str:
        source = f"<br><code>{escape(origin.source)}</code>" if origin and origin.source else ""
        return f'<td style="text-align:left">{escape(str(origin or ""))}{source}</td>'

    rows = "".join(
        f"<tr><td>{format_size(line.size)}</td><td>{line.share:.0%}</td>"
        f"{cell(line.origin)}{cell(line.caller)}</tr>"
        for line in lines
    )
    titles = "".join(f"<th>{title}</th>" for title in (view, "share", "line", "called from"))
    # The classes keep MathJax from reading a `$` in a name as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{heading}</p>'
        f"<table><tr>{titles}</tr>{rows}</table>"
        + "".join(f"<p>{escape(line)}</p>" for line in ending)
        + "</div>"
    )
