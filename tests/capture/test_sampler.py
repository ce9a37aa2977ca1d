import asyncio
import gc
import sys
import threading

import pytest

import devheap
from devheap.model.frames import CodeType
from tests.support.commands import python
from tests.support.lines import LEFTOVER, MIB, marked_stacks, names_at, size_at

HEADER = sys.getsizeof(b"")


def blob(size):
    """A block of exactly `size` bytes, which no free list recycles."""
    return b"x" * (size - HEADER)


def test_the_three_views_come_from_one_run():
    with devheap.Sampler(seed=1) as sampler:
        kept = blob(2 * MIB)  # kept
        for _ in range(10):
            blob(4 * MIB)  # churn
        spike = blob(8 * MIB)  # spike
        del spike
        late = blob(3 * MIB)  # late

    def megabytes(view):
        info = sampler.profile(view)
        return [round(size_at(info, line) / MIB) for line in ("kept", "churn", "spike", "late")]

    assert megabytes("live") == [2, 0, 0, 3]
    assert megabytes("peak") == [2, 0, 8, 0]
    assert megabytes("allocated") == [2, 40, 8, 3]
    del kept, late


def test_a_profile_can_be_taken_while_running_and_is_fixed_by_stop():
    sampler = devheap.Sampler().start()
    kept = blob(4 * MIB)  # watched
    during = sampler.profile()
    sampler.stop()
    del kept
    blob(4 * MIB)  # afterwards
    assert size_at(during, "watched") == size_at(sampler.profile(), "watched") >= 4 * MIB
    assert size_at(sampler.profile("allocated"), "afterwards") == 0


def test_sampling_info_is_a_tree_with_samples():
    kept = [None] * 50
    with devheap.Sampler(interval=1) as sampler:
        for index in range(50):
            kept[index] = blob(1000)
    info = sampler.profile()
    nodes = {node.id: node for node in info.head.walk()}
    leaf = max(nodes.values(), key=lambda node: node.self_size)
    assert (leaf.call_frame.function_name, leaf.call_frame.url) == ("blob", __file__)
    assert leaf.call_frame.module.endswith("test_sampler")
    assert leaf.allocations[1000] == 50
    assert sum(node.self_size for node in nodes.values()) == info.total_size
    assert all(sample.node_id in nodes for sample in info.samples)
    ordinals = [sample.ordinal for sample in info.samples]
    assert ordinals == sorted(set(ordinals))


def test_a_resized_block_counts_once_and_a_failed_resize_keeps_it():
    with devheap.Sampler(interval=1) as sampler:
        growing = bytearray(100)  # first
        growing *= 100_000  # grown
        with pytest.raises(MemoryError):
            growing *= 2**30
    assert size_at(sampler.profile(), "first") < 100
    # Python 3.15.0 itself empties a bytearray that fails to grow.
    assert len(growing) == 10**7 or sys.version_info[:3] == (3, 15, 0)
    assert len(growing) <= size_at(sampler.profile(), "grown") < len(growing) + 100


def test_small_sampled_blocks_are_seen_to_go():
    with devheap.Sampler(seed=1) as sampler:
        gone = [blob(64) for _ in range(200_000)]  # small
        del gone
    assert size_at(sampler.profile("peak"), "small") > 10 * MIB
    assert size_at(sampler.profile("live"), "small") < LEFTOVER


def test_each_thread_is_charged_its_own_stack():
    kept = []
    together = threading.Barrier(4)

    def reader():
        together.wait()
        kept.extend(blob(MIB) for _ in range(6))  # read

    def writer():
        together.wait()
        kept.extend(blob(MIB) for _ in range(2))  # written

    threads = [threading.Thread(target=job) for job in (reader, writer) * 2]
    with devheap.Sampler() as sampler:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    info = sampler.profile()
    assert [round(size_at(info, line) / MIB) for line in ("read", "written")] == [12, 4]
    assert names_at(info, "read")[0] == "Thread._bootstrap"


def test_generators_and_coroutines_are_under_whoever_resumed_them():
    def pages():
        yield blob(MIB)

    async def fetch():
        await asyncio.sleep(0)
        return blob(MIB)  # fetched

    async def handle():
        return await fetch()

    made_here = pages()
    with devheap.Sampler() as sampler:
        kept = next(made_here)  # resumed
        kept = kept, asyncio.run(handle())

    def last_names(marker):
        return [name.rpartition(".")[2] for name in names_at(sampler.profile("peak"), marker)[-3:]]

    assert last_names("resumed")[1:] == ["pages", "blob"]
    assert last_names("fetched") == ["handle", "fetch", "blob"]


def comprehensions():
    return (
        [blob(MIB) for _ in range(1)],  # list
        {blob(MIB) for _ in range(1)},  # set
        {key: [blob(MIB) for _ in range(1)] for key in range(1)},  # nested
        [len(part) for part in [blob(MIB)]],  # iterable
        tuple([blob(MIB) for _ in range(1)] for _ in range(1)),  # in a generator
    )


@pytest.mark.parametrize(
    ("marker", "inner"),
    [
        ("list", ["<listcomp>"]),
        ("set", ["<setcomp>"]),
        ("nested", ["<dictcomp>", "<dictcomp>.<listcomp>"]),
        ("iterable", []),
        ("in a generator", ["<genexpr>", "<genexpr>.<listcomp>"]),
    ],
)
def test_comprehensions_read_as_on_python_3_11(marker, inner):
    with devheap.Sampler() as sampler:
        comprehensions()
    info = sampler.profile("allocated")
    expected = ["comprehensions", *(f"comprehensions.<locals>.{name}" for name in inner), "blob"]
    assert names_at(info, marker)[-len(expected) :] == expected
    frames, _ = max(marked_stacks(info, marker), key=lambda pair: pair[1])
    is_inlined = bool(inner) and sys.version_info >= (3, 12)
    assert (frames[-2].code_type is CodeType.INLINED) == is_inlined


def test_a_deep_stack_keeps_its_innermost_frames():
    def descend(levels):
        return descend(levels - 1) if levels else blob(MIB)  # deep

    with devheap.Sampler(depth=5) as sampler:
        descend(50)
    names = names_at(sampler.profile("peak"), "deep")
    assert (names[0], len(names), names[-1]) == ("(truncated)", 6, "blob")


def test_code_at_a_reused_address_keeps_its_own_name():
    kept = []
    with devheap.Sampler() as sampler:
        for number in range(50):
            kept.append(eval(compile("b'x' * size", f"<code {number}>", "eval"), {"size": MIB}))
    heavy = [node for node in sampler.profile().head.walk() if node.self_size >= MIB]
    # `compile` may have made the table of interned strings grow, on this file's own line.
    files = [node.call_frame.url for node in heavy if node.call_frame.url != __file__]
    assert files == [f"<code {n}>" for n in range(50)]


def test_samplers_overlap_without_disturbing_each_other():
    outer = devheap.Sampler().start()
    before = blob(MIB)  # before
    with devheap.Sampler(interval=1) as inner:
        during = blob(2 * MIB)  # during
    del before
    after = blob(3 * MIB)  # after
    outer.stop()
    lines = ("before", "during", "after")
    assert [size_at(inner.profile(), line) // MIB for line in lines] == [0, 2, 0]
    assert [size_at(outer.profile(), line) // MIB for line in lines] == [0, 2, 3]
    del during, after


def test_nothing_of_ours_shows(tmp_path):
    with devheap.Sampler(interval=1) as sampler:
        devheap.save(sampler.profile(), tmp_path / "while-running.heapprofile")
        with devheap.Sampler():
            gc.collect()
    files = {frame.url for frame in sampler.profile("allocated").profile.frames}
    assert not [file for file in files if file.startswith(devheap.__path__[0] + "/")]


def test_a_seed_makes_sampling_repeatable():
    # No small block is kept: whether a new arena costs pymalloc a table depends on its address.
    program = """if True:
        import devheap, sys
        with devheap.Sampler(seed=int(sys.argv[1])) as sampler:
            kept = [block for n in range(50_000) if len(block := b"x" * (n % 900)) > 512]
        print([sample.size for sample in sampler.profile().samples])
    """
    first, again, other = (
        python("-c", program, seed, env={"PYTHONHASHSEED": "0"}).stdout for seed in (7, 7, 8)
    )
    assert first == again != other


def test_starting_imports_nothing_heavy():
    program = "import devheap, sys; devheap.Sampler().start(); print(*sys.modules)"
    loaded = set(python("-c", program).stdout.split())
    added = loaded - set(python("-c", "import sys; print(*sys.modules)").stdout.split())
    assert {name for name in added if not name.startswith("devheap")} <= {"atexit"}
    assert not [name for name in added if name.startswith("devheap.formats")]


@pytest.mark.parametrize(
    "option", [{"interval": 0}, {"interval": "lots"}, {"depth": 0}, {"depth": 1.5}, {"seed": "x"}]
)
def test_a_bad_setting_is_named(option):
    [(name, value)] = option.items()
    with pytest.raises(devheap.Error, match=f"{name} {value!r}"):
        devheap.Sampler(**option)


def test_calls_out_of_order_say_so():
    sampler = devheap.Sampler()
    with pytest.raises(devheap.Error, match="not been started"):
        sampler.profile()
    with sampler, pytest.raises(devheap.Error, match="running already"):
        sampler.start()
    with pytest.raises(devheap.Error, match="no view 'most'"):
        sampler.profile("most")
