"""A snapshot must not change the program, whatever that program is doing."""

import os

import pytest

import devheap
from tests.support.snapshots import main_of, run_program


def test_none_of_the_programs_code_runs(tmp_path):
    run_program(
        tmp_path,
        """
        import collections, gc, sys, types
        calls = []
        def trap(name, answer):
            def method(*arguments):
                calls.append(name)
                return answer(*arguments)
            return method
        traps = {name: trap(name, lambda *_: 1) for name in (
            "__repr__", "__str__", "__hash__", "__sizeof__", "__len__", "__iter__", "__getattr__",
            "__index__", "__bool__", "__del__", "keys", "items")}
        traps["__eq__"] = trap("__eq__", lambda one, other: one is other)
        traps["__class__"] = traps["__dict__"] = property(trap("property", lambda _: 1))
        class Meta(type):
            __getattribute__ = trap("metaclass", type.__getattribute__)
        bases = object, str, int, float, list, dict, set, tuple, collections.deque
        kept = [Meta("Trap", (base,), traps)() for base in bases]
        keyed = dict.fromkeys(kept)
        class Lazy(types.ModuleType):
            __getattribute__ = trap("lazy module", object.__getattribute__)
        sys.modules["lazy"], sys.modules["not a module"] = Lazy("lazy"), kept[0]
        gc.disable()
        garbage = Meta("Trap", (list,), traps)()
        garbage.append(garbage)
        del garbage
        calls.clear()
        devheap.write_heap_snapshot("a.heapsnapshot")
        assert not calls, calls
        """,
    )
    assert [node.name for node in (main_of(tmp_path / "a.heapsnapshot") / "kept").items()] == [
        "Trap"
    ] * 9


def test_objects_stay_as_they_were(tmp_path):
    done = run_program(
        tmp_path,
        """
        import gc, sys
        class Plain:
            def __init__(self):
                self.text = "gr\\xf6\\xdfe" * int("9")
        plain, untracked = Plain(), tuple([1, 2])
        gc.collect()
        def state():
            held = [type(each) for each in gc.get_referents(plain)]
            counts = sys.getrefcount(plain), sys.getrefcount(plain.text)
            return held, counts, sys.getsizeof(plain.text), gc.is_tracked(untracked), gc.isenabled()
        before, modules = state(), set(sys.modules)
        devheap.write_heap_snapshot("a.heapsnapshot")
        assert state() == before
        print(*set(sys.modules) - modules)
        """,
    )
    assert "devheap.capture.snapshots" in done.stdout.split()
    assert not {"pydantic", "orjson", "rich", "json", "dataclasses"} & set(done.stdout.split())


def test_other_threads_may_allocate_and_take_snapshots_throughout(tmp_path):
    run_program(
        tmp_path,
        """
        import collections, sys, threading, weakref
        sys.setswitchinterval(1e-4)
        shared, done = {}, threading.Event()
        class Item:
            def __del__(self):
                shared[-1] = [0]
        def churn():
            while not done.is_set():
                for n in range(200):
                    item = Item()
                    item.me, item.queue = weakref.ref(item), collections.deque([str(n)])
                    shared[n] = (x for x in [item]), {n: item}
                short = threading.Thread(target=shared.clear)
                short.start()
                short.join()
        def snap(name):
            for _ in range(6):
                devheap.write_heap_snapshot(name)
        churners = [threading.Thread(target=churn) for _ in range(2)]
        other = threading.Thread(target=snap, args=["b.heapsnapshot"])
        with devheap.Sampler(512):
            for thread in [*churners, other]:
                thread.start()
            snap("a.heapsnapshot")
            other.join()
            done.set()
        """,
        "-X",
        "dev",
    )
    for name in "ab":
        devheap.validate(tmp_path / f"{name}.heapsnapshot")


def test_it_can_be_taken_at_awkward_moments(tmp_path):
    done = run_program(
        tmp_path,
        """
        import asyncio, atexit, gc, sys
        def snap(*_):
            devheap.write_heap_snapshot("a.heapsnapshot")
            print("taken")
        class Dying:
            __del__ = snap
        def returning():
            first, dying, last = [1], Dying(), [2]
        returning()
        cycle = Dying()
        cycle.me = cycle
        del cycle
        gc.collect()
        [[1]].sort(key=snap)
        tuple(map(snap, [1]))
        [snap() for _ in (snap() for _ in [1])]
        class Body:
            snap()
        async def task():
            snap()
        asyncio.run(task(), debug=False)
        sys.settrace(snap)
        (lambda: sys.settrace(None))()
        atexit.register(snap)
        """,
        "-X",
        "dev",
    )
    assert done.stdout.count("taken") >= 10
    assert not done.stderr


@pytest.mark.parametrize("ending", ["return ()", "yield"], ids=["function", "generator"])
@pytest.mark.parametrize(
    "statement",
    ["table[0] = bytes(size)", "takes_one(Dying(), Dying(), bytes(size), Dying())"],
    ids=["store", "bad call"],
)
def test_an_operand_freed_in_the_middle_of_an_instruction_is_not_read(tmp_path, statement, ending):
    done = run_program(
        tmp_path,
        f"""
        import contextlib
        table = dict()
        class Dying:
            def __del__(self):
                if size:
                    table.clear()
                    devheap.write_heap_snapshot("a.heapsnapshot")
                    print("taken")
        def takes_one(value): ...
        def step():
            table[0] = Dying()
            with contextlib.suppress(TypeError):
                {statement}
            {ending}
        # By the end the instructions are specialised. So large a block is unmapped once freed.
        for size in [0] * 100 + [200_000_000]:
            list(step())
        size = 0
        """,
    )
    assert "taken" in done.stdout
    assert not done.stderr


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    (tmp_path / "a.heapsnapshot").write_text("old")
    done = run_program(
        tmp_path,
        """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        for path in ("a.heapsnapshot", "missing/a.heapsnapshot", "a.heaptimeline"):
            try:
                devheap.write_heap_snapshot(path)
            except devheap.Error as error:
                print(error)
        """,
        "-B",
    )
    too_large, missing, timeline = done.stdout.splitlines()
    assert "a.heapsnapshot: File too large" in too_large
    assert "No such file" in missing
    assert "Sampler(interval=1)" in timeline
    assert (tmp_path / "a.heapsnapshot").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.heapsnapshot", "app.py"]


@pytest.mark.may_skip
@pytest.mark.skipif("libasan" in os.environ.get("LD_PRELOAD", ""), reason="ASan needs the room")
def test_running_out_of_memory_is_an_error_that_the_program_outlives(tmp_path):
    done = run_program(
        tmp_path,
        """
        import os, resource
        write, kept = devheap.write_heap_snapshot, [str(n) for n in range(300_000)]
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        for spare in (1, 4, 8, 12):
            resource.setrlimit(resource.RLIMIT_AS, (used + spare * 2**20, -1))
            try:
                write("a.heapsnapshot")
            except devheap.Error as error:
                print(error)
        assert not os.path.exists("a.heapsnapshot")
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        write("a.heapsnapshot")
        """,
    )
    assert "not enough memory" in done.stdout


def test_an_object_whose_init_has_not_run_is_not_asked_its_size(tmp_path):
    source = """
        import struct
        class Header(struct.Struct):
            def __init__(self, format):
                devheap.write_heap_snapshot("a.heapsnapshot")
                super().__init__(format)
        print(Header("<I").size)
    """
    assert run_program(tmp_path, source).stdout == "4\n"
