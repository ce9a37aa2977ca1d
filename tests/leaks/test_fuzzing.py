"""Any history that a file can hold is judged, printed and drawn, or is refused as invalid."""

import io
import os
from contextlib import suppress
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from devheap.errors import InvalidProfile
from devheap.formats.devtools.encoding import dumps
from devheap.formats.loading import read_profile
from devheap.model.profile import History
from devheap.model.run import RunInfo, RunKind
from devheap.outputs import save
from devheap.questions.story import gather
from devheap.render.html.writing import write_page
from devheap.render.sources import Sources
from devheap.render.text import leaks as text
from tests.leaks.test_command import two_lines

LONG_RUN = int(os.environ.get("DEVHEAP_FUZZ_EXAMPLES", 0))


def column(random, length):
    top = random.choice([0, 1, 3, 2**20, 2**40, 2**62])
    numbers = [random.randint(0, top) for _ in range(length)]
    return random.choice([numbers, sorted(numbers), sorted(numbers), [top] * length])


def any_run(random):
    length = random.choice([0, 1, 2, 5, 14, 40])
    totals = [column(random, length) for _ in range(4)]
    levels, floors = ({entry: column(random, length) for entry in (0, 1)} for _ in range(2))
    return replace(
        two_lines(*column(random, 2)),
        history=random.choice([History(*totals, levels, floors)] * 3 + [None]),
        start_ns=random.choice([None, 0, 1, 10**18, 2**63 - 1]),
        duration_ns=random.choice([None, 0, 10**9]),
        run=random.choice(
            [RunInfo(), RunInfo(pid=1), RunInfo(RunKind.PROCESS, 32768, pid=2, rss=0)]
        ),
    )


def test_any_history(tmp_path):
    @settings(max_examples=LONG_RUN or 300, derandomize=not LONG_RUN)
    @given(st.randoms(use_true_random=True))
    def check(random):
        profiles = []
        for _ in range(random.choice([1, 1, 2, 5])):
            save(any_run(random), tmp_path / "any.heapprofile")
            with suppress(InvalidProfile):
                profiles.append(read_profile(tmp_path / "any.heapprofile"))
        if profiles:
            story = gather(profiles, ["any"] * len(profiles), None)
            rows = story.findings.rows
            text.as_text(story.findings, rows, Sources(story.whole), "own")
            assert b"nan" not in dumps(text.as_json(story.findings, rows)).lower()
            write_page(story, io.BytesIO())

    check()
