"""One client's requests and recordings. Every request gets an answer."""

from collections.abc import Callable
from typing import Any

from devheap.errors import Error
from devheap.inspector import protocol
from devheap.inspector.domains.base import Client, Domain, Send, commands_of
from devheap.inspector.domains.debugger import Debugger
from devheap.inspector.domains.heap_profiler import HeapProfiler
from devheap.inspector.domains.profiler import Profiler
from devheap.inspector.domains.runtime import Runtime

DOMAINS: tuple[type[Domain], ...] = (Runtime, Debugger, HeapProfiler, Profiler)


class InspectorSession:
    def __init__(self, send: Send, redact: bool, let_program_run: Callable[[], None]) -> None:
        self._client = Client(send, redact, let_program_run)
        self._domains = {kind.__name__: kind(self._client) for kind in DOMAINS}

    @property
    def needs_ticks(self) -> bool:
        return any(domain.needs_ticks for domain in self._domains.values())

    def tick(self) -> None:
        for domain in self._domains.values():
            domain.tick()

    def close(self) -> None:
        for domain in self._domains.values():
            domain.close()

    def handle(self, data: bytes) -> None:
        try:
            request = protocol.read_request(data)
        except protocol.Refusal as refusal:
            self._client.send([protocol.refusal(refusal.id, refusal.code, str(refusal))])
            return
        try:
            answer = protocol.reply(request.id, self._call(request))
        except protocol.Refusal as refusal:
            answer = protocol.refusal(request.id, refusal.code, str(refusal))
        except Exception as error:
            cause = str(error) if isinstance(error, Error) else repr(error)
            # The panels ignore a failed call, and go on as if they were recording.
            self._client.warn(f"{request.method} failed: {cause}")
            answer = protocol.refusal(request.id, protocol.FAILED, cause)
        self._client.send([answer])

    def _call(self, request: protocol.ProtocolRequest) -> dict[str, Any] | bytes | None:
        domain_name, _, name = request.method.partition(".")
        domain = self._domains.get(domain_name)
        if domain is None or (command := commands_of(type(domain)).get(name)) is None:
            raise protocol.Refusal(f"devheap has no {request.method!r:.100}", protocol.NO_METHOD)
        return command.run(domain, protocol.read_parameters(command.parameters, request))


def describe_protocol() -> dict[str, Any]:
    """For `/json/protocol`, from which clients build their own interface."""
    return {
        "version": {"major": "1", "minor": "1"},
        "domains": [
            {
                "domain": domain.__name__,
                "commands": [
                    {
                        "name": name,
                        "parameters": [
                            {"name": field.alias, "optional": not field.is_required()}
                            for field in command.parameters.model_fields.values()
                        ],
                    }
                    for name, command in commands_of(domain).items()
                ],
                "events": [{"name": name} for name in domain.EVENTS],
            }
            for domain in DOMAINS
        ],
    }
