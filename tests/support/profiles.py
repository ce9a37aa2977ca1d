"""Small profiles to write, and a readable form of any profile to compare."""

from collections import Counter
from pathlib import Path

from devheap.model.builder import ProfileBuilder
from devheap.model.frames import CallFrame, CodeType, Mapping
from devheap.model.history import History
from devheap.model.notes import Note
from devheap.model.profile import HEAP_VIEWS, MEMORY_KIND, Label, Period, make_labels
from devheap.model.run import RunInfo, RunKind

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


def full_profile():
    """One with every part that a profile can have."""
    builder = ProfileBuilder(HEAP_VIEWS, counted=True, with_variances=True)
    library = Mapping("/lib/libz.so", 0x7000, 0x9000, 0x1000, "ab12")
    native = CallFrame("grow", "z.c", 9, None, "", CodeType.NATIVE, 0x7010, library, "_Z4growv", 7)
    main, load, grow = map(builder.frame, [frame("main app.py 1"), frame("load app.py 5"), native])
    python = make_labels({MEMORY_KIND: "python", "route": "GET /"})
    builder.add([main, load], 3000, 1000, 5000, 30, 10, 50, 3e6, 1e6, 5e6, labels=python)
    builder.add([main, load], 0, 4096, 4096, *[0] * 6, labels=make_labels({MEMORY_KIND: "pages"}))
    builder.add([main, grow], 0, 500, 700, 0, 1, 2, 0, 4, 9, labels=(Label("size", 500, "bytes"),))
    notes = [
        Note("unfinished", "it was killed"),
        Note("unexplained", "RSS is high"),
        "mind the gap",
    ]
    profile = builder.build("live", notes)
    profile.run = RunInfo(RunKind.PROCESS, interval=1024, pid=7, rss=9000)
    profile.start_ns, profile.duration_ns = 1_700_000_000_000_000_001, 2_000_000_000
    profile.period = Period("space", "bytes", 1024)
    levels, floors = {0: [3000, 1000], 2: [0, 500]}, {0: [0, 900], 2: [0, 0]}
    profile.history = History([0.5, 2.0], [4000, 9796], [3000, 5596], [8000, 9000], levels, floors)
    return profile
