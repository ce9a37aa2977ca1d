"""Any history that a file can hold is judged, printed and drawn, or is refused as invalid."""

import io
import json
import os
from contextlib import suppress
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from devheap import api
from devheap.errors import Error, InvalidProfile
from devheap.model.history import History
from devheap.model.run import RunInfo, RunKind
from devheap.models import ReportModel
from devheap.outputs import save
from devheap.render.html.writing import write_page
from devheap.render.text.leaks import leaks_as_text
from devheap.render.text.spikes import spikes_as_text
from devheap.render.text.story import story_as_text
from tests.formats.test_fuzzing import damage_json
from tests.leaks.test_command import two_lines
from tests.support.profiles import FIXTURES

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
        paths = [tmp_path / f"{n}.heapprofile" for n in range(random.choice([1, 1, 2, 5]))]
        for path in paths:
            save(any_run(random), path)
        with suppress(InvalidProfile):
            story = api.report(*paths)
            story.leaks and leaks_as_text(story.leaks)
            story_as_text(story)
            ReportModel.model_validate(story.to_json())
            write_page(story, io.BytesIO())

    check()


def test_any_spikes_and_curve(tmp_path):
    whole = json.loads((FIXTURES / "heapprofile/devheap-version-3.heapprofile").read_text())
    path = tmp_path / "damaged.heapprofile"

    @settings(max_examples=LONG_RUN or 200, derandomize=not LONG_RUN)
    @given(st.randoms(use_true_random=True))
    def check(random):
        part = {name: whole["devheap"][name] for name in ("spikes", "curve", "history")}
        damaged = json.loads(damage_json(json.dumps(part), random))
        path.write_text(json.dumps(whole | {"devheap": whole["devheap"] | damaged}))
        with suppress(Error):
            filters = random.choice([{}, {"label": "task=export"}])
            spikes_as_text(api.spikes(path, **filters))
            write_page(api.report(path, **filters), io.BytesIO())
            api.tree(path, spike=1)

    check()
