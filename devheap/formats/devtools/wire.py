"""What the pydantic models of every DevTools file share."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from devheap.formats.devtools.faults import Fault

Count = Annotated[int, Field(ge=0)]
Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class WireModel(BaseModel):
    """camelCase on the wire, exact types, and keys that we do not know are let through."""

    model_config = ConfigDict(alias_generator=to_camel, strict=True, defer_build=True)


class WireCallFrame(WireModel):
    """A place in a function. Lines and columns count from 0, and -1 is unknown."""

    function_name: str
    script_id: str
    url: str
    line_number: Annotated[int, Field(ge=-1)]
    column_number: Annotated[int, Field(ge=-1)]


def shape_faults(model: type[BaseModel], value: Any, path: str = "$") -> Iterator[Fault]:
    """Where `value`, found at `path`, does not fit `model`."""
    try:
        model.model_validate(value)
    except ValidationError as error:
        for detail in error.errors(include_url=False, include_input=False):
            steps = (f"[{s}]" if isinstance(s, int) else f".{s}" for s in detail["loc"])
            message = detail["msg"].removeprefix("Input ").removeprefix("Value error, ")
            if detail["type"] == "model_type":
                message = "should be an object"
            yield Fault(path + "".join(steps), message[0].lower() + message[1:])
