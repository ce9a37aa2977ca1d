"""Accepts a well-formed document by its shipped JSON Schema, without importing pydantic.

Importing and running pydantic takes longer than all the rest of `devheap top`. This check looks
at a whole column of values at a time, and never explains: when it says no, pydantic decides.
"""

import json
import math
import os
from functools import cache
from itertools import chain
from typing import Any

import devheap
from devheap import columns

_TYPES: dict[str, set[type]] = {
    "null": {type(None)},
    "boolean": {bool},
    "integer": {int},
    "number": {int, float},
    "string": {str},
    "array": {list, tuple},
    "object": {dict},
}
_UNDERSTOOD = {
    *("title", "description", "default", "type", "enum", "const", "minimum", "maximum"),
    *("exclusiveMaximum", "items", "prefixItems", "minItems", "maxItems", "properties"),
    *("required", "additionalProperties", "propertyNames", "$schema", "$defs"),
}
Schema = dict[str, Any]


@cache
def shipped_schema(name: str) -> Schema:
    with open(os.path.join(devheap.__path__[0], "schemas", f"{name}.schema.json"), "rb") as file:
        schema: Schema = json.load(file)
    return schema


def surely_fits(value: Any, schema: str, definition: str = "") -> bool:
    """Whether `value` fits a schema, or one of its `$defs`."""
    whole = shipped_schema(schema)
    return _all_fit([value], whole["$defs"][definition] if definition else whole, whole["$defs"])


def _all_fit(values: list[Any], schema: Schema, definitions: Schema) -> bool:
    def fit(some: Any, inner: Schema) -> bool:
        return _all_fit(list(some), inner, definitions)

    if not values:
        return True
    if "$ref" in schema:
        return fit(values, definitions[schema["$ref"].rpartition("/")[2]])
    if "anyOf" in schema:
        kinds = set(map(type, values))
        groups = (
            ([v for v in values if type(v) is kind] for kind in kinds)
            if len(kinds) > 1
            else [values]
        )
        return all(any(fit(group, each) for each in schema["anyOf"]) for group in groups)
    if not schema.keys() <= _UNDERSTOOD:
        return False
    kind, inner = schema.get("type", "string"), schema.get("items", {})
    if kind == "integer" and "enum" not in schema and "const" not in schema:
        return _is_within(columns.bounds(values, 1), schema)
    if not set(map(type, values)) <= _TYPES[kind]:
        return False
    if allowed := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return set(values) <= set(allowed)
    if kind == "number":
        return math.isfinite(sum(values)) and _is_within((min(values), max(values)), schema)
    if kind == "array":
        lengths = set(map(len, values))
        if min(lengths) < schema.get("minItems", 0) or max(lengths) > schema.get(
            "maxItems", math.inf
        ):
            return False
        if "prefixItems" in schema:
            return all(map(fit, zip(*values, strict=True), schema["prefixItems"]))
        if inner.get("type") == "integer" and inner.keys() <= {"type", "minimum", "maximum"}:
            return lengths == {0} or _is_within(columns.bounds(values, 2), inner)
        return fit(chain.from_iterable(values), inner)
    if kind == "object" and "properties" not in schema:
        has_good_names = fit(chain.from_iterable(values), schema.get("propertyNames", {}))
        items = chain.from_iterable(map(dict.values, values))
        return has_good_names and fit(items, schema["additionalProperties"])
    return all(key in each for key in schema.get("required", ()) for each in values) and all(
        fit((each[key] for each in values if key in each), inner)
        for key, inner in schema.get("properties", {}).items()
    )


def _is_within(bounds: tuple[float, float] | None, schema: Schema) -> bool:
    return bool(
        bounds
        and bounds[0] >= schema.get("minimum", -math.inf)
        and bounds[1] <= schema.get("maximum", math.inf)
        and bounds[1] < schema.get("exclusiveMaximum", math.inf)
    )
