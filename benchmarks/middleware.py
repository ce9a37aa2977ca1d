"""What the middlewares add to an empty request: called directly, and behind a server."""

import asyncio
import socket
import subprocess
import sys
from collections.abc import Callable
from statistics import mean
from typing import Any

from benchmarks.pairs import UNDER_RUN, Job, mean_with_error, run_rounds, serve
from benchmarks.support import print_table

REQUESTS, ROUNDS = 3000, 5
JOBS = ["FastAPI", "FastAPI in uvicorn", "Flask", "Flask in gunicorn"]
# In a process of its own, so that its time does not count.
CLIENT = """
import socket, sys
for _ in range(int(sys.argv[3])):
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        for _ in range(int(sys.argv[2])):
            connection.sendall(b"GET /orders/7 HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n")
            answer = b""
            while not answer.endswith(b"null"):
                answer += connection.recv(4096) or sys.exit("no answer")
"""


def client_command(listener: socket.socket, keeps_alive: bool) -> list[str]:
    counts = (REQUESTS, 1) if keeps_alive else (1, REQUESTS)
    return [sys.executable, "-c", CLIENT, *map(str, (listener.getsockname()[1], *counts))]


def fastapi_jobs(wrap: Callable[[Any], Any]) -> list[Job]:
    import fastapi
    import uvicorn

    app = fastapi.FastAPI()

    @app.get("/orders/{id}")
    async def order(id: int) -> None: ...

    async def send(message: object) -> None: ...

    async def call() -> None:
        scope = {"type": "http", "method": "GET", "path": "/orders/7", "query_string": b""}
        for _ in range(REQUESTS):
            await application({**scope, "headers": []}, None, send)

    async def behind_server() -> None:
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(application, log_level="error", limit_max_requests=REQUESTS)
        with subprocess.Popen(client_command(listener, keeps_alive=True)):
            await uvicorn.Server(config).serve([listener])

    application = wrap(app)
    return [lambda: asyncio.run(call()), lambda: asyncio.run(behind_server())]


def flask_jobs(wrap: Callable[[Any], Any]) -> list[Job]:
    import flask
    import werkzeug.test
    from gunicorn.config import Config
    from gunicorn.glogging import Logger
    from gunicorn.workers.sync import SyncWorker

    app = flask.Flask(__name__)
    app.get("/orders/<int:id>")(lambda id: "null")
    application, environ = wrap(app), werkzeug.test.create_environ("/orders/7")

    def call() -> None:
        for _ in range(REQUESTS):
            body = application(dict(environ), lambda status, headers: None)
            list(body)
            body.close()

    def behind_server() -> None:
        worker = SyncWorker(0, 0, [], None, 30, config := Config(), Logger(config))
        worker.wsgi = application
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            subprocess.Popen(client_command(listener, keeps_alive=False)),
        ):
            for _ in range(REQUESTS):
                worker.accept(listener)

    return [call, behind_server]


def measured_process(side: str) -> None:
    import devheap

    is_ours = side == "ours"
    jobs = fastapi_jobs(devheap.ASGIMiddleware if is_ours else lambda app: app)
    jobs += flask_jobs(devheap.WSGIMiddleware if is_ours else lambda app: app)
    for job in jobs[::2]:
        job()
    serve(dict(zip(JOBS, jobs, strict=True)))


def main() -> None:
    plain_side, ours_side = (["-m", "benchmarks.middleware", side] for side in ("plain", "ours"))
    alone = run_rounds(plain_side, ours_side, JOBS, ROUNDS)
    sampled = run_rounds(plain_side, [*UNDER_RUN, *ours_side], JOBS, ROUNDS)
    table = [
        (
            job,
            f"{mean(plain[job] for plain, _ in alone) / REQUESTS * 1e6:.0f} µs",
            *(
                mean_with_error([ours[job] / plain[job] for plain, ours in rounds])
                for rounds in (alone, sampled)
            ),
        )
        for job in JOBS
    ]
    titles = ["CPU time of an empty request", "plain", "with the middleware", "and under run"]
    print_table(titles, table)


if __name__ == "__main__":
    measured_process(*sys.argv[1:])
