"""Numbers that come with no unit: bytes, unless the user says that each is a span of time."""

import math
from collections.abc import Iterable

from devheap.errors import InvalidProfile
from devheap.formats.source import Source
from devheap.model.builder import ProfileBuilder
from devheap.model.profile import UNLABELLED, Profile


def builder_for(source: Source) -> ProfileBuilder:
    return ProfileBuilder(unit="microseconds" if source.microseconds_per_count else "bytes")


def notes_for(source: Source) -> Iterable[str]:
    if not source.unit_was_given:
        yield "it states no unit, so it is read as bytes; for CPU samples pass, say, --unit 10ms"


def finite(number: float) -> float:
    if type(number) is not int and not (type(number) is float and math.isfinite(number)):
        raise InvalidProfile("a weight is not a number")
    return number


def scaled(profile: Profile, factor: float | None) -> Profile:
    """Make the values whole only now that equal stacks are summed. Whole bytes stay exact."""
    view = profile.views[UNLABELLED]
    view.values = [round(value * (factor or 1)) for value in view.values]
    return profile
