"""An object that is kept is charged to the line that made it, whatever died just before."""

import asyncio
import contextvars
import gc
import sys
import sysconfig
import threading
from contextlib import closing

import pytest

import devheap
from devheap._native import core
from devheap.model.notes import code_of
from tests.support.commands import devheap_json, python, write_program
from tests.support.lines import MIB, assert_estimates, size_at

MAKERS = {
    "dict": "{'a': n, 'b': n}",
    "list": "[n, n]",
    "tuple": "(n, n, n)",
    "long tuple": "(n,) * 19",
    "float": "n * 0.5",
    "int": "n + 1000",
    "complex": "n * 1j",
    "slice": "slice(n, n)",
    "range": "range(n)",
    "iterator": "iter(kept)",
    "method": "owner.run",
    "built-in method": "kept.append",
    "context": "contextvars.copy_context()",
}
LOOP = """
def keep(kept, count, between=None):
    for n in range(count):
        scratch = {maker}  # innocent
        del scratch
        kept[n] = {maker}  # guilty
        if between and n % 100 == 0:
            between()
"""


@pytest.fixture(autouse=True)
def no_collection_by_chance():
    """The free-threaded collector keeps 8 KiB of buffers, rightly on the line that set it off."""
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        gc.disable()


def compiled(folder, source):
    path = write_program(folder, source)
    scope = {"contextvars": contextvars, "owner": threading.Thread()}
    exec(compile(path.read_text(), str(path), "exec"), scope)
    return scope["keep"]


def assert_guilty_line_has_it(profile, least=MIB / 2):
    guilty = size_at(profile, "guilty")
    assert guilty > least
    assert size_at(profile, "innocent") <= guilty / 100


@pytest.mark.parametrize("kind", MAKERS)
def test_each_kind_of_object_goes_to_the_line_that_keeps_it(tmp_path, kind):
    keep, kept = compiled(tmp_path, LOOP.format(maker=MAKERS[kind])), [None] * 60_000
    keep(kept, 2000)  # The interpreter makes some buffers once, on whichever line.
    with devheap.Sampler(seed=1) as sampler:
        keep(kept, len(kept))
    assert_guilty_line_has_it(sampler.profile())
    codes = list(map(code_of, sampler.profile().profile.notes))
    assert codes == (["only-numpy"] if core.SYSTEM == "other_posix" else [])


def test_the_data_of_a_small_array_is_not_handed_on(tmp_path):
    """numpy keeps a list for it. The array's shape comes from another, which we cannot follow."""
    numpy = pytest.importorskip("numpy")
    keep, kept = compiled(tmp_path, LOOP.format(maker="ones + n")), [None] * 20_000
    keep.__globals__["ones"] = numpy.ones(100)
    with devheap.Sampler(seed=1) as sampler:
        keep(kept, len(kept))
    profile, size = sampler.profile(), len(kept) * sys.getsizeof(kept[0])
    assert size_at(profile, "guilty") == pytest.approx(size, abs=4 * (size * 32768) ** 0.5)
    assert size_at(profile, "innocent") < size / 20


@pytest.mark.skipif(core.SYSTEM == "other_posix", reason="it cannot hook an extension's imports")
def test_the_iterator_of_a_future_is_not_handed_on(tmp_path):
    keep, kept = compiled(tmp_path, LOOP.format(maker="iter(future)")), [None] * 60_000
    with closing(asyncio.new_event_loop()) as loop, devheap.Sampler(seed=1) as sampler:
        keep.__globals__["future"] = loop.create_future()
        keep(kept, len(kept))
    assert_guilty_line_has_it(sampler.profile())


def test_a_block_that_numpy_hands_on_gets_its_new_request_s_route(tmp_path):
    numpy, flask = pytest.importorskip("numpy"), pytest.importorskip("flask")
    app, ones, kept = flask.Flask(__name__), numpy.ones(120), []
    app.add_url_rule("/drops", "drops", lambda: str(len([ones + 1 for _ in range(5)])))
    app.add_url_rule("/keeps", "keeps", lambda: str(kept.extend(ones + 1 for _ in range(5))))
    app.wsgi_app, client = devheap.WSGIMiddleware(app.wsgi_app), app.test_client()
    with devheap.Sampler(1024, seed=1) as sampler:
        for _ in range(200):
            client.get("/drops"), client.get("/keeps")
    devheap.save(sampler.profile(), path := tmp_path / "out.heapprofile")
    devheap.validate(path)
    rows = devheap_json("top", path, "--view=live", "--by=label:route")["rows"]
    sizes = {row["key"]: row["self"] for row in rows}
    assert sizes["GET /keeps"] > 0.9 * len(kept) * ones.nbytes > 5 * sizes["GET /drops"]


def test_the_keys_that_a_growing_dict_drops_are_not_handed_on(tmp_path):
    source = """
        def keep(kept):
            for n in range(20_000):
                scratch = {"a": 1}  # innocent
                scratch.update(b=1, c=1, d=1); scratch["e"] = scratch["f"] = 1  # innocent
                kept.append({"id": n})  # guilty
    """
    keep, kept = compiled(tmp_path, source), []
    with devheap.Sampler(seed=1) as sampler:
        keep(kept)
    assert_guilty_line_has_it(sampler.profile())


@pytest.mark.parametrize("kind", ["tuple", "float"])
def test_collections_and_freezing_do_not_bring_the_lists_back(tmp_path, kind):
    keep, kept = compiled(tmp_path, LOOP.format(maker=MAKERS[kind])), [None] * 30_000
    with devheap.Sampler(8192, seed=1) as sampler:
        gc.freeze()
        try:
            keep(kept, len(kept), gc.collect)
        finally:
            gc.unfreeze()
    profile = sampler.profile()
    assert size_at(profile, "innocent") <= 2 * 32 * 1024 < size_at(profile, "guilty") / 5


@pytest.mark.parametrize("early", [False, True], ids=["started later", "already waiting"])
def test_on_threads_that_each_allocate_less_than_an_interval(tmp_path, early):
    """Free-threaded Python gives each thread lists of its own."""
    keep, go = compiled(tmp_path, LOOP.format(maker=MAKERS["dict"])), threading.Event()
    kept = [[None] * 100 for _ in range(100)]

    def serve(slots):
        go.wait()
        keep(slots, len(slots))

    threads = [threading.Thread(target=serve, args=[slots]) for slots in kept]
    for thread in threads if early else []:
        thread.start()
    with devheap.Sampler(seed=1) as sampler:
        go.set()
        for thread in threads:
            if not early:
                thread.start()
            thread.join()
    assert_guilty_line_has_it(sampler.profile())


@pytest.mark.parametrize("kind", ["dict", "list", "tuple", "float"])
def test_a_full_cache_that_churns_beside_a_leak_of_its_type(tmp_path, kind):
    maker = MAKERS[kind] if kind == "float" else MAKERS[kind].replace("n", "kept")
    source = f"""
        def keep(cache, kept):
            for n in range(len(kept)):
                cache[n % len(cache)] = {maker}  # cache
                kept[n] = {maker}  # guilty
    """
    keep, cache, kept = compiled(tmp_path, source), [None] * 4000, [None] * 200_000
    with devheap.Sampler(seed=1) as sampler:
        keep(cache, kept)
    assert size_at(sampler.profile(), "cache") < size_at(sampler.profile(), "guilty") / 20


@pytest.mark.parametrize("between", [None, gc.collect], ids=["alone", "with collections"])
def test_objects_that_are_recycled_count_as_allocated(tmp_path, between):
    source = """
        def keep(items, between):
            for n, item in enumerate(items):
                scratch = (item, item, item)  # recycled
                if between and n % 2000 == 0:
                    between()
    """
    keep, items, block = compiled(tmp_path, source), [None] * 400_000, sys.getsizeof((1, 2, 3))
    gc.freeze()  # So that a collection is quick.
    try:
        with devheap.Sampler("32KiB", seed=1) as sampler:
            keep(items, between)
    finally:
        gc.unfreeze()
    assert_estimates(size_at(sampler.profile(), "recycled", "allocated"), len(items) * block, block)


def test_one_thread_keeps_what_another_has_freed(tmp_path):
    source = """
        def keep(kept, turns, is_keeper):
            for at in range(0, len(kept), 20):
                turns[is_keeper].acquire()
                if is_keeper:
                    for n in range(at, at + 20):
                        kept[n] = (kept,) * 16  # guilty
                else:
                    scratch = [(kept,) * 16 for _ in range(20)]  # innocent
                    del scratch
                turns[not is_keeper].release()
    """
    keep, kept = compiled(tmp_path, source), [None] * 60_000
    turns = threading.Lock(), threading.Lock()
    turns[1].acquire()
    with devheap.Sampler(seed=1) as sampler:
        other = threading.Thread(target=keep, args=[kept, turns, False])
        other.start()
        keep(kept, turns, True)
        other.join()
    block = sys.getsizeof(kept[0])
    assert_estimates(size_at(sampler.profile(), "guilty"), len(kept) * block, block)
    assert_guilty_line_has_it(sampler.profile())


def test_deep_nests_are_freed_on_a_small_stack(tmp_path):
    program = """
        import collections, threading, devheap
        class Items(list): pass
        class Fields(dict): pass
        WRAPPERS = [
            lambda inner: [inner],
            lambda inner: {"a": inner},
            lambda inner: ({1: [inner]},),
            lambda inner: Items([Fields(a=inner)]),
            lambda inner: collections.OrderedDict(a=inner),
        ]
        def free_nests():
            for wrap in WRAPPERS:
                nest = None
                for _ in range(100_000):
                    nest = wrap(nest)
                del nest
            print("freed")
        threading.stack_size(2 << 20)
        with devheap.Sampler() as sampler:
            thread = threading.Thread(target=free_nests)
            thread.start()
            thread.join()
        print(sum(sampler.profile().profile.views["live"].values) >> 20)
    """
    assert python(write_program(tmp_path, program)).stdout.split() == ["freed", "0"]


def test_the_lists_come_back_when_the_last_sampler_stops(tmp_path):
    """An object that goes to a free list stays an allocated block."""
    program = """
        import itertools, sys, devheap
        def recycled():
            made = [([n], {"n": n}, n + 0.5) for n in itertools.repeat(1, 50)]
            before = sys.getallocatedblocks()
            del made
            return before - sys.getallocatedblocks() < 100
        recycled()
        first, second = devheap.Sampler(2**40), devheap.Sampler(2**40)
        answers = [recycled()]
        for change in (first.start, second.start, first.stop, second.stop):
            change()
            answers.append(recycled())
        print(answers)
    """
    assert python(write_program(tmp_path, program)).stdout == "[True, False, False, False, True]\n"


@pytest.mark.one_python
def test_a_leak_of_one_dict_a_request_in_fastapi(run):
    pytest.importorskip("fastapi")
    program = """
        import asyncio, sys, devheap, fastapi
        app, SEEN = fastapi.FastAPI(), []

        @app.get("/orders/{number}")
        async def order(number: int):
            SEEN.append({"number": 1, "ok": True})  # guilty
            return {"number": number}

        async def serve(count):
            async def send(message): pass
            for n in range(count):
                scope = {"type": "http", "method": "GET", "path": f"/orders/{n}"}
                await app(scope | {"query_string": b"", "headers": []}, None, send)

        asyncio.run(serve(200))
        with devheap.Sampler(seed=1) as sampler:
            asyncio.run(serve(15_000))
        devheap.save(sampler.profile(), sys.argv[1])
    """
    python(write_program(run.folder, program), run.output)
    total = sum(devheap.load(run.output).profile.views["live"].values)
    assert size_at(run.output, "guilty") > 0.9 * total > MIB
