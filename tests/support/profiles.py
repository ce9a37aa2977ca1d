"""Small profiles to write, and a readable form of any profile to compare."""

from collections import Counter
from pathlib import Path

from devheap.model.builder import ProfileBuilder
from devheap.model.frames import CallFrame

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "fixtures"


def frame(spec):
    """A frame from `name`, `name file` or `name file line`."""
    if isinstance(spec, CallFrame):
        return spec
    name, file, line = [*spec.split(), "", ""][:3]
    return CallFrame(name, file, int(line) if line else None)


def make_profile(stacks, views=("",), unit="bytes"):
    """`stacks` maps `outer;inner`, or a tuple of frames, to a value or one for each view."""
    builder = ProfileBuilder(views, unit)
    for stack, values in stacks.items():
        frames = map(frame, stack.split(";") if isinstance(stack, str) else stack)
        values = values if isinstance(values, tuple) else (values,)
        builder.add(map(builder.frame, frames), *values)
    return builder.build()


def named_stacks(profile, view=None, places=False):
    """The opposite of `make_profile`, for one view, without the stacks that hold nothing."""
    names = [
        " ".join(str(part) for part in frame[: 3 if places else 1] if part)
        for frame in profile.frames
    ]
    totals = Counter()
    values = profile.views[profile.choose_view(view)].values
    for stack, value in zip(profile.stacks, values, strict=True):
        totals[";".join(names[index] for index in stack)] += value
    return {stack: value for stack, value in totals.items() if value}
