"""Sizes and times as people type and read them."""

from devheap.errors import UsageError

_PREFIXES = "kmgt"
_BYTES = {"": 1, "b": 1}
for _power, _prefix in enumerate(_PREFIXES, 1):
    _BYTES[_prefix] = _BYTES[_prefix + "i"] = _BYTES[_prefix + "ib"] = 1024**_power
    _BYTES[_prefix + "b"] = 1000**_power
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "": 1, "s": 1, "m": 60, "h": 3600}
_SECONDS["min"] = 60

LARGEST_SIZE = 2**60


def _quantity(value: object, units: dict[str, int] | dict[str, float]) -> float:
    """The value in its base unit, or NaN, which fails every range check."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if not isinstance(value, str):
        return float("nan")
    text = value.strip().lower()
    number = text.rstrip("abcdefghijklmnopqrstuvwxyzµ")
    try:
        return float(number) * units[text[len(number) :]]
    except (ValueError, KeyError):
        return float("nan")


def parse_size(value: object, what: str = "size", smallest: int = 1) -> int:
    """Bytes from a number, `32k`, `512KiB` (both powers of 1024) or `1.5 MB` (of 1000)."""
    size = _quantity(value, _BYTES)
    if not smallest <= size <= LARGEST_SIZE:
        raise UsageError(
            f"{what} {value!r} is not a size of {smallest} B or more; "
            "write it like 32768, 32k, 512KiB or 1.5MB"
        )
    return round(size)


def parse_seconds(value: object, what: str = "time") -> float:
    """Seconds from a number, `500us`, `10ms`, `2s`, `5m` or `1h`."""
    seconds = _quantity(value, _SECONDS)
    if not 0 < seconds < 1e9:
        raise UsageError(f"{what} {value!r} is not a time above zero; write it like 10ms, 2s or 5m")
    return seconds


def format_size(size: float) -> str:
    if abs(size) < 1024:
        return f"{size:.0f} B"
    for prefix in _PREFIXES.upper():
        size /= 1024
        if abs(size) < 1023.95 or prefix == "T":
            break
    return f"{size:.1f} {prefix}iB"


def format_time(microseconds: float) -> str:
    if abs(microseconds) < 1000:
        return f"{microseconds:.0f} us"
    if abs(microseconds) < 999_950:
        return f"{microseconds / 1000:.1f} ms"
    return f"{microseconds / 1e6:.2f} s"


def format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def format_amount(amount: float, unit: str) -> str:
    return format_size(amount) if unit == "bytes" else format_time(amount)
