"""What sampling costs the data libraries, and what the middlewares add to an empty request."""

import asyncio
import io
import sys
from collections.abc import Callable, Sequence
from statistics import mean

from benchmarks.pairs import Job, mean_with_error, run_rounds, serve
from benchmarks.support import print_table

ROWS, REQUESTS, ROUNDS = 1_000_000, 3000, 10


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


def fastapi_job(wrap: Callable[[object], object]) -> Job:
    """The application is called directly: a server and a socket would only hide our part."""
    import fastapi

    app = fastapi.FastAPI()

    @app.get("/orders/{id}")
    async def order(id: int) -> None: ...

    async def send(message: object) -> None: ...

    async def load(application: Callable[..., object]) -> None:
        scope = {"type": "http", "method": "GET", "path": "/orders/7", "query_string": b""}
        for _ in range(REQUESTS):
            await application({**scope, "headers": []}, None, send)

    return lambda: asyncio.run(load(wrap(app)))


def flask_job(wrap: Callable[[object], object]) -> Job:
    import flask
    import werkzeug.test

    app = flask.Flask(__name__)
    app.get("/orders/<int:id>")(lambda id: "")
    application, environ = wrap(app), werkzeug.test.create_environ("/orders/7")

    def load() -> None:
        for _ in range(REQUESTS):
            body = application(dict(environ), lambda status, headers: None)
            list(body)
            body.close()

    return load


def measured_process(kind: str, side: str) -> None:
    import devheap

    if kind == "data":
        if side == "ours":
            devheap.Sampler(seed=1).start()
        jobs = {"pyarrow": pyarrow_job(), "polars": polars_job(), "duckdb": duckdb_job()}
    else:
        asgi, wsgi = devheap.ASGIMiddleware, devheap.WSGIMiddleware
        jobs = {
            "FastAPI": fastapi_job(asgi if side == "ours" else lambda app: app),
            "Flask": flask_job(wsgi if side == "ours" else lambda app: app),
        }
    for job in jobs.values():
        job()
    serve(jobs)


def rows(kind: str, jobs: Sequence[str]) -> list[tuple[str, str, str]]:
    commands = [["-m", __name__, kind, side] for side in ("plain", "ours")]
    rounds = run_rounds(*commands, jobs, ROUNDS)
    table = []
    for job in jobs:
        ratio = mean_with_error([ours[job] / plain[job] for plain, ours in rounds])
        table.append((job, f"{mean(plain[job] for plain, _ in rounds):.2f} s", ratio))
    return table


def main() -> None:
    print_table(["CPU time", "plain", "sampled"], rows("data", ["pyarrow", "polars", "duckdb"]))
    titles = [f"{REQUESTS:,} empty requests", "plain", "with the middleware"]
    print_table(titles, rows("web", ["FastAPI", "Flask"]))


if __name__ == "__main__":
    measured_process(*sys.argv[1:])
