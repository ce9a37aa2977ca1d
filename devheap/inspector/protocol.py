"""The messages of the live DevTools protocol, as far as we implement it."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from devheap.errors import Error
from devheap.formats.devtools.encoding import dumps, loads
from devheap.formats.devtools.wire import WireModel, shape_faults

# JSON-RPC's codes.
UNREADABLE, INVALID_REQUEST, NO_METHOD, INVALID_PARAMETERS = -32700, -32600, -32601, -32602
FAILED = -32000

Id = Annotated[int, Field(ge=-(2**53), le=2**53)]


class Refusal(Error):
    def __init__(self, message: str, code: int = FAILED, id: int | None = None) -> None:
        super().__init__(message)
        self.code, self.id = code, id


class Message(WireModel):
    """Built on import: later, the imports that building needs would race with the program's."""

    model_config = ConfigDict(defer_build=False, populate_by_name=True)

    def wire(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)


class _Numbered(Message):
    id: Id


class ProtocolRequest(_Numbered):
    method: str
    params: dict[str, Any] | None = None


class NoParameters(Message):
    pass


class StartSampling(Message):
    sampling_interval: Annotated[float, Field(ge=1, le=2**40)] = 32768
    stack_depth: Annotated[int, Field(ge=1)] = 128
    include_major: bool = Field(default=False, alias="includeObjectsCollectedByMajorGC")
    include_minor: bool = Field(default=False, alias="includeObjectsCollectedByMinorGC")


class TakeSnapshot(Message):
    report_progress: bool = False


class StartTracking(Message):
    track_allocations: bool = False


class SetCpuInterval(Message):
    interval: Annotated[float, Field(ge=1, le=10**6, description="In microseconds.")]


class GetObject(Message):
    object_id: str
    object_group: str = ""
    accessor_properties_only: bool = False


class ReleaseGroup(Message):
    object_group: str


class GetSource(Message):
    script_id: str


class Evaluate(Message):
    throw_on_side_effect: bool = False


class RemoteObject(Message):
    type: Literal["object", "string", "number", "boolean", "undefined"]
    class_name: str | None = None
    description: str | None = None
    value: Any = None
    object_id: str | None = None


class Property(Message):
    name: str
    value: RemoteObject
    enumerable: bool = True
    configurable: bool = False
    writable: bool = False
    is_own: bool = True


class ScriptParsed(Message):
    script_id: str
    url: str
    start_line: int = 0
    start_column: int = 0
    end_line: int
    end_column: int = 0
    execution_context_id: int = 1
    hash: str = ""
    source_map_url: str | None = Field(default=None, alias="sourceMapURL")


class Target(Message):
    """An entry of `/json/list`."""

    id: str
    type: str = "node"
    title: str
    description: str = "Python, through devheap"
    url: str
    web_socket_debugger_url: str
    devtools_frontend_url: str


def front_end_url(socket_address: str) -> str:
    """Where a browser's own DevTools opens on `HOST:PORT/ID`."""
    return f"devtools://devtools/bundled/js_app.html?v8only=true&ws={socket_address}"


def read_request(data: bytes) -> ProtocolRequest:
    try:
        document = loads(data)
    except Error:
        raise Refusal("the message is not JSON", UNREADABLE) from None
    for fault in shape_faults(ProtocolRequest, document):
        is_numbered = not any(shape_faults(_Numbered, document))
        raise Refusal(str(fault), INVALID_REQUEST, document["id"] if is_numbered else None)
    return ProtocolRequest.model_validate(document)


def read_parameters(model: type[Message], request: ProtocolRequest) -> Message:
    for fault in shape_faults(model, request.params or {}, "params"):
        raise Refusal(str(fault), INVALID_PARAMETERS)
    return model.model_validate(request.params or {})


def reply(id: int, result: dict[str, Any] | bytes | None) -> bytes:
    """A profile comes as bytes, since it nests too deeply to be encoded in one piece."""
    return b'{"id":%d,"result":%b}' % (
        id,
        result if isinstance(result, bytes) else dumps(result or {}),
    )


def refusal(id: int | None, code: int, message: str) -> bytes:
    return dumps({"id": id, "error": {"code": code, "message": message}})


def event(method: str, parameters: dict[str, Any]) -> bytes:
    return dumps({"method": method, "params": parameters})
