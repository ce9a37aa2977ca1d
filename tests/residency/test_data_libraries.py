"""pyarrow, pandas, polars and duckdb, each against its own count or against RSS."""

import json
import platform
import subprocess

import pytest

import devheap
from tests.support.commands import devheap as command
from tests.support.commands import devheap_json, python, write_program
from tests.support.lines import MIB, size_at

pytestmark = pytest.mark.one_python
only_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="counted by pages elsewhere")
RESIDENT = 'resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096'


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    pytest.importorskip("pyarrow")
    path = tmp_path_factory.mktemp("data") / "rows.parquet"
    program = f"""if True:
        import numpy, pyarrow, pyarrow.parquet
        numbers = numpy.random.default_rng(1).integers(0, 10**9, 2_000_000)
        text = pyarrow.array(numbers).cast(pyarrow.string())
        table = pyarrow.table({{"a": numbers, "b": numbers / 7, "text": text}})
        pyarrow.parquet.write_table(table, "{path}")
    """
    python("-c", program)
    return path


def assert_rss_is_explained(path):
    answer = devheap_json("rss", path)
    assert abs(answer["unexplained"]) <= answer["rss"] / 10, answer


@only_x86
@pytest.mark.parametrize("pool", ["mimalloc", "jemalloc", "system"])
def test_arrow_agrees_with_its_own_count(run, parquet, pool):
    program = f"""
        import json, time, pyarrow, pyarrow.compute, pyarrow.parquet
        pyarrow.parquet.read_table("{parquet}", columns=[])
        counts = []
        table = pyarrow.parquet.read_table("{parquet}")  # read
        time.sleep(0.5)  # Arrow's threads free their buffers after the call has returned.
        counts.append(pyarrow.total_allocated_bytes())
        ordered = table.sort_by("a")  # sorted
        counts.append(pyarrow.total_allocated_bytes() - counts[0])
        larger = pyarrow.concat_tables([table] * 4).combine_chunks()  # dropped
        counts.append(pyarrow.total_allocated_bytes() - sum(counts))
        del larger
        print(json.dumps(counts))
    """
    counts = json.loads(run(program, env={"ARROW_DEFAULT_MEMORY_POOL": pool}).stdout)
    lines = ["read", "sorted", "dropped"]
    assert [size_at(run.output, line, "peak") for line in lines] == pytest.approx(counts, rel=0.05)
    live = [size_at(run.output, line, "live") for line in lines]
    assert live == pytest.approx([*counts[:2], 0], rel=0.05, abs=MIB)
    assert_rss_is_explained(run.output)


@only_x86
def test_arrow_in_a_sampler_that_starts_after_the_import(run, parquet):
    program = f"""
        import sys, devheap, pyarrow.parquet
        table = pyarrow.parquet.read_table("{parquet}")
        table.slice(0, 9).sort_by("a")
        with devheap.Sampler(seed=1) as sampler:
            ordered = table.sort_by("a")  # sorted
        print(ordered.get_total_buffer_size())
        devheap.save(sampler.profile(), sys.argv[1])
    """
    size = int(python(write_program(run.folder, program), run.output).stdout)
    total = sum(devheap.load(run.output).profile.views["live"].values)
    assert [size_at(run.output, "sorted"), total] == pytest.approx([size, size], rel=0.05)


def test_a_pandas_frame_is_on_the_line_that_read_it(run, parquet):
    pytest.importorskip("pandas")
    program = f"""
        import pandas
        pandas.read_parquet("{parquet}", columns=["a"])
        frame = pandas.read_parquet("{parquet}")  # read
        print(frame.memory_usage(deep=True).sum())
    """
    size = int(run(program).stdout)
    assert size_at(run.output, "read", "live") == pytest.approx(size, rel=0.1)
    assert_rss_is_explained(run.output)


def test_polars_agrees_with_its_own_estimate(run):
    pytest.importorskip("polars")
    program = """
        import polars
        def frame(day):
            return polars.select(price=polars.int_range(0, 2_000_000, dtype=polars.Int64) + day)
        kept = [frame(day) for day in range(8)]  # kept
        dropped = [frame(day) for day in range(4)]  # dropped
        del dropped
        print(sum(each.estimated_size() for each in kept))
    """
    size = int(run(program).stdout)
    assert size_at(run.output, "kept", "live") == pytest.approx(size, rel=0.1)
    assert size_at(run.output, "dropped", "allocated") > size / 2.2
    assert size_at(run.output, "dropped", "live") < MIB
    assert "pages" not in command("top", run.output).stdout
    assert_rss_is_explained(run.output)


def test_duckdb_is_counted_by_pages_on_the_line_that_grew(run, parquet):
    pytest.importorskip("duckdb")
    program = f"""
        import duckdb
        {RESIDENT}
        connection, start = duckdb.connect(), resident()
        connection.execute("create table rows as select * from '{parquet}'")  # first
        middle = resident()
        connection.execute("create table more as from rows union all from rows")  # second
        print(middle - start, resident() - middle)
    """
    first, second = map(int, run(program).stdout.split())
    sizes = [size_at(run.output, line, "live") for line in ("first", "second")]
    assert 0.7 * (first + second) < sum(sizes) < 1.05 * (first + second)
    assert min(sizes[0] / first, sizes[1] / second) > 0.5
    assert "pages" in command("top", run.output).stdout
    assert_rss_is_explained(run.output)


def test_a_query_that_is_killed_keeps_its_line_and_its_growth(run):
    pytest.importorskip("duckdb")
    program = f"""
        import duckdb, os, threading, time
        {RESIDENT}
        def kill_when_large():
            while resident() < 500 << 20:
                time.sleep(0.01)
            os.kill(os.getpid(), 9)
        threading.Thread(target=kill_when_large).start()
        duckdb.execute("create table t as select random() from range(10000000000)")  # query
    """
    run(program, status=-9)
    assert size_at(run.output, "query", "live") > 0.7 * 450 * MIB


def test_an_arrow_that_we_do_not_know_is_counted_by_pages(run):
    source = """
        #include <string.h>
        #include <sys/mman.h>
        namespace arrow { void *default_memory_pool() { return nullptr; } }
        extern "C" void grow(long size) {
            void *arena = mmap(0, 1 << 30, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
            madvise(memset(arena, 1, size), size, MADV_NORMAL);
        }
    """
    build = ["c++", "-shared", "-fPIC", "-o", "libarrow.so", "-xc++", "-"]
    subprocess.run(build, input=source, text=True, cwd=run.folder, check=True)
    done = run("""
        import ctypes
        arrow = ctypes.CDLL("./libarrow.so")
        import numpy
        arrow.grow(40 << 20)  # grown
    """)
    assert size_at(run.output, "grown") // MIB == 40
    assert "this build of Arrow is not one that we know" in done.stderr
