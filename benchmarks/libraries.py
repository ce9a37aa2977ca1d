"""What sampling costs the data libraries."""

import io
import sys
from statistics import mean

from benchmarks.pairs import Job, mean_with_error, run_rounds, serve
from benchmarks.support import print_table

ROWS, ROUNDS = 1_000_000, 10


def orders() -> object:
    import numpy
    import pyarrow

    numbers = numpy.arange(ROWS)
    names = pyarrow.array(numbers * 7919 % 50_000).cast(pyarrow.string())
    return pyarrow.table({"id": numbers, "customer": names, "amount": numbers % 997 / 7})


def parquet() -> bytes:
    import pyarrow.parquet

    pyarrow.parquet.write_table(orders(), file := io.BytesIO())
    return file.getvalue()


def pyarrow_job() -> Job:
    import pyarrow.parquet

    data = parquet()

    def job() -> None:
        for _ in range(3):
            table = pyarrow.parquet.read_table(pyarrow.BufferReader(data))
            totals = table.group_by("customer").aggregate([("amount", "sum")])
            table.join(totals, "customer").sort_by("amount")

    return job


def polars_job() -> Job:
    import polars

    data = parquet()

    def job() -> None:
        for _ in range(5):
            frame = polars.read_parquet(data)
            totals = frame.group_by("customer").agg(total=polars.sum("amount"))
            frame.join(totals, "customer").sort("amount")

    return job


def duckdb_job() -> Job:
    import duckdb

    connection = duckdb.connect()
    connection.from_arrow(orders()).create("orders")
    query = """create or replace table joined as select * from orders join (select customer,
        sum(amount) as total from orders group by customer) using (customer) order by amount"""
    return lambda: [connection.execute(query) for _ in range(3)]


def measured_process(side: str) -> None:
    import devheap

    if side == "ours":
        devheap.Sampler(seed=1).start()
    jobs = {"pyarrow": pyarrow_job(), "polars": polars_job(), "duckdb": duckdb_job()}
    for job in jobs.values():
        job()
    serve(jobs)


def main() -> None:
    jobs = ["pyarrow", "polars", "duckdb"]
    rounds = run_rounds(*(["-m", __name__, side] for side in ("plain", "ours")), jobs, ROUNDS)
    table = []
    for job in jobs:
        ratio = mean_with_error([ours[job] / plain[job] for plain, ours in rounds])
        table.append((job, f"{mean(plain[job] for plain, _ in rounds):.2f} s", ratio))
    print_table(["CPU time", "plain", "sampled"], table)


if __name__ == "__main__":
    measured_process(*sys.argv[1:])
