"""`devheap serve`: a process's profile and metrics over HTTP, until that process ends."""

from devheap.cli.arguments import Parser
from devheap.errors import Error
from devheap.inspector.address import LOOPBACK, Address
from devheap.render.messages import report
from devheap.serve.family import Family
from devheap.serve.server import ScrapeServer

_GO_S_PORT = 6060
_LINES, _MOST_LINES = 20, 1000


def main(arguments: list[str]) -> int:
    parser = Parser("serve")
    parser.add_argument(
        "pid",
        metavar="PID",
        type=int,
        nargs="?",
        help="it and all below it are served; without it, every recorded process",
    )
    parser.add_argument(
        "--port", metavar="N", type=int, default=_GO_S_PORT, help=f"0 is a free one ({_GO_S_PORT})"
    )
    parser.add_argument("--host", default=LOOPBACK, help=f"where to listen ({LOOPBACK})")
    parser.add_argument(
        "--allow-host",
        metavar="NAME",
        action="append",
        default=[],
        help="a name by which scrapers call, besides IP addresses and localhost",
    )
    parser.add_argument(
        "-n", type=int, default=_LINES, help=f"the most lines in /metrics ({_LINES})"
    )
    options = parser.parse_args(arguments)
    if not 0 <= options.n <= _MOST_LINES:
        parser.error(f"-n must be from 0 to {_MOST_LINES}")
    address = Address.parse(f"{options.host}:{options.port}")

    family = Family(options.pid)
    try:
        family.read()
    except Error as error:
        if not family.may_yet_be_read():
            raise
        report(f"nothing to serve yet: {error}")
    with ScrapeServer(address.listen(), family, options.n, options.allow_host) as server:
        url = f"http://{address._replace(port=server.socket.getsockname()[1])}"
        served = f"process {options.pid} and its workers" if options.pid else "all that is recorded"
        print(f"Serving {served}. Prometheus: {url}/metrics")
        print(f"See the lines: go tool pprof -top -lines {url}/debug/pprof/heap", flush=True)
        server.serve_until_process_ends()
    report(f"process {options.pid} has ended")
    return 0
