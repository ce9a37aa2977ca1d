"""What every domain has: its client, and a way to declare commands."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeVar

from devheap.capture.unpatched import time
from devheap.inspector import protocol
from devheap.inspector.domains.previews import Previews
from devheap.inspector.domains.scripts import Scripts
from devheap.model.frames import CallFrame

Send = Callable[[Iterable[bytes]], None]
Result = dict[str, Any] | bytes | None
Handler = TypeVar("Handler", bound=Callable[[Any, Any], Result])


@dataclass
class Client:
    send: Send
    redact: bool
    let_program_run: Callable[[], None]
    scripts: Scripts = field(default_factory=Scripts)
    previews: Previews = field(default_factory=Previews)

    def tell(self, event: str, **parameters: object) -> None:
        self.send([protocol.event(event, parameters)])

    def warn(self, text: str) -> None:
        """Shows in DevTools' Console."""
        self.tell(
            "Runtime.consoleAPICalled",
            type="warning",
            args=[{"type": "string", "value": text}],
            executionContextId=1,
            timestamp=time.time() * 1000,
        )

    def announce_scripts(self, frames: Iterable[CallFrame] = ()) -> None:
        """A frame is a link only if DevTools has been told about its script."""
        news = self.scripts.news({frame.url for frame in frames})
        self.send(protocol.event("Debugger.scriptParsed", script.wire()) for script in news)


class Command(NamedTuple):
    parameters: type[protocol.Message]
    run: Callable[[Any, Any], Result]


class Domain:
    """A subclass is named as the protocol names the domain."""

    EVENTS: ClassVar[tuple[str, ...]] = ()
    needs_ticks = False

    def __init__(self, client: Client) -> None:
        self.client = client

    def tick(self) -> None:
        """Called a few times a second, while `needs_ticks`."""

    def close(self) -> None:
        """The client has gone: stop recording."""


def command(
    *names: str, parameters: type[protocol.Message] = protocol.NoParameters
) -> Callable[[Handler], Handler]:
    def declare(handler: Handler) -> Handler:
        vars(handler)["commands"] = dict.fromkeys(names, Command(parameters, handler))
        return handler

    return declare


def commands_of(domain: type[Domain]) -> dict[str, Command]:
    declared = (getattr(member, "commands", {}) for member in vars(domain).values())
    return {name: each for commands in declared for name, each in commands.items()}


def as_profile(text: bytes) -> bytes:
    return b'{"profile":%b}' % text
