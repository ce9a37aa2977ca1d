"""`devheap.label` and the middlewares, with real frameworks."""

import asyncio
import gc
import io
import weakref
from collections import Counter

import pytest

import devheap
from devheap.errors import UsageError
from devheap.model.profile import label_value
from tests.support.commands import devheap_json, python, write_program
from tests.support.lines import MIB

KEPT = []


@pytest.fixture(autouse=True)
def empty_kept():
    yield
    KEPT.clear()


def keep(mebibytes):
    KEPT.append(bytes(mebibytes * MIB))
    return "done"


def mebibytes_by(sampler, *keys, view="live"):
    profile, sizes = sampler.profile().profile, Counter()
    for labels, size in zip(profile.labels, profile.views[view].values, strict=True):
        sizes[" ".join(filter(None, (label_value(labels, key) for key in keys)))] += size
    return {value: size // MIB for value, size in sizes.items() if value and size >= MIB}


def test_labels_nest_and_follow_tasks_and_thread_pools():
    async def serve(tenant, size):
        with devheap.label(tenant=tenant):
            await asyncio.sleep(0)
            await asyncio.create_task(asyncio.to_thread(keep, size))
            with devheap.label(step=2, tenant=f"{tenant}!"):
                await asyncio.sleep(0)
                keep(1)

    async def main():
        await asyncio.gather(serve("acme", 3), serve("büro\0", 5))

    with devheap.Sampler() as sampler:
        asyncio.run(main())
        keep(9)
    expected = {"acme": 3, "acme! 2": 1, "büro\\x00": 5, "büro\\x00! 2": 1}
    assert mebibytes_by(sampler, "tenant", "step") == expected


def test_a_label_that_was_set_before_the_start_counts():
    with devheap.label(job="early"), devheap.Sampler() as sampler:
        keep(2)
    assert mebibytes_by(sampler, "job") == {"early": 2}


def test_values_past_the_limit_fold_and_files_keep_labels(run):
    run("""
        import devheap
        kept = []
        for user in range(300):
            with devheap.label(user=user):
                kept.append(bytes(1 << 20))
    """)
    rows = devheap_json("top", run.output, "--by", "label:user", "-n0")["rows"]
    assert (rows[0]["key"], rows[0]["self"] // MIB) == ("(other)", 100)
    assert len([row for row in rows if row["self"] >= MIB]) == 201


@pytest.mark.parametrize("key", ["", "a=b", "x" * 31, "a\nb", "devheap.memory"])
def test_a_bad_name_is_one_line(key):
    with pytest.raises(UsageError, match="cannot name a label"):
        devheap.label(**{key: 1})


def test_labels_work_without_the_extension(tmp_path):
    program = """
        import sys
        sys.modules["devheap._native.core"] = None
        import devheap
        with devheap.label(a=1):
            app = devheap.WSGIMiddleware(lambda environ, start: [b"body"])
            print(app({}, None))
    """
    assert python(write_program(tmp_path, program)).stdout == "[b'body']\n"


async def asgi_request(app, line):
    method, path = line.split()
    scope = {"type": "http", "method": method, "path": path, "query_string": b"", "headers": []}
    messages = asyncio.Queue()
    messages.put_nowait({"type": "http.request", "body": b""})
    await app(scope, messages.get, asyncio.Queue().put)


def serve_asgi(app, *lines):
    async def main():
        await asyncio.gather(*(asgi_request(app, line) for line in lines))

    asyncio.run(main())


def serve_wsgi(app, *lines):
    for method, path in map(str.split, lines):
        environ = {"REQUEST_METHOD": method, "PATH_INFO": path, "wsgi.input": io.BytesIO()}
        environ |= {"SERVER_NAME": "localhost", "SERVER_PORT": "80", "wsgi.url_scheme": "http"}
        body = app(environ, lambda *arguments: None)
        assert list(body)
        body.close()


@pytest.mark.one_python
def test_fastapi_with_routers_mounts_and_threads():
    fastapi = pytest.importorskip("fastapi")
    app, router, inner = fastapi.FastAPI(), fastapi.APIRouter(), fastapi.FastAPI()

    @app.post("/orders/{number}")
    async def order(number: int):
        await asyncio.sleep(0)
        with devheap.label(tenant="acme"):
            return keep(2)

    router.get("/{name}")(lambda name: keep(3))
    inner.get("/stock")(lambda: keep(5))
    app.include_router(router, prefix="/users")
    app.mount("/shops/{shop}", inner)
    requests = [
        "POST /orders/1",
        "POST /orders/2",
        "GET /users/ann",
        "GET /shops/x/stock",
        "GET /no",
    ]
    serve_asgi(app, *requests)
    with devheap.Sampler() as sampler:
        serve_asgi(devheap.ASGIMiddleware(app), *requests)
    expected = {
        "POST /orders/{number} acme": 4,
        "GET /users/{name}": 3,
        "GET /shops/{shop}/stock": 5,
    }
    for view in ("live", "peak", "allocated"):
        assert mebibytes_by(sampler, "route", "tenant", view=view) == expected
    assert not [f for f in sampler.profile().profile.frames if "/labels/" in f.url]


@pytest.mark.one_python
@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("/users/users", "/users/{name}"),
        ("/v2/2", "/v{version}/{name}"),
        ("/v2/shops/7/7", "/v{version}/shops/{shop:int}/{name}"),
        ("/v2/shops/7/no/route", "/v{version}/shops/{shop:int}/*"),
        ("/wrapped/in/a/b", "/wrapped/in/{name}/{name}"),
        ("api.example.org/ann", "/{name}"),
        ("api.example.org/v3/ann", "/v{version}/{name}"),
        ("cdn.example.org/any", "{site}.example.org/*"),
    ],
)
def test_starlette_s_mounts_and_hosts(path, route):
    pytest.importorskip("starlette")
    from starlette.middleware.gzip import GZipMiddleware
    from starlette.responses import Response
    from starlette.routing import Host, Mount, Route, Router

    leaf = Route("/{name}", lambda request: Response())
    versions = Mount("/v{version}", routes=[Mount("/shops/{shop:int}", routes=[leaf]), leaf])
    router = Router(
        [
            Host("api.example.org", Router([versions, leaf])),
            Host("{site}.example.org", Response()),
            Mount("/users", routes=[leaf]),
            Mount("/wrapped", GZipMiddleware(Router([Mount("/in/{name}", routes=[leaf])]))),
            versions,
        ]
    )

    async def app(scope, receive, send):
        host, _, rest = path.partition("/")
        scope |= {"path": f"/{rest}", "headers": [(b"host", host.encode() or b"localhost")]}
        keep(1)
        await router(scope, receive, send)

    with devheap.Sampler() as sampler:
        serve_asgi(devheap.ASGIMiddleware(app), "GET /")
    assert mebibytes_by(sampler, "route") == {f"GET {route}": 1}


def test_wsgi_passes_errors_and_keywords_through_and_ends_the_request():
    def app(environ, start_response):
        keep(1)
        start_response("500 Error", [], exc_info=None)("written")
        raise LookupError

    written = []
    with devheap.Sampler() as sampler:
        with pytest.raises(LookupError):
            devheap.WSGIMiddleware(app)(
                environ={"REQUEST_METHOD": "BREW"},
                start_response=lambda status, headers, exc_info: written.append,
            )
        keep(2)
    assert (written, mebibytes_by(sampler, "route")) == (["written"], {"OTHER (no route)": 1})


@pytest.mark.one_python
def test_a_long_request_has_its_route_before_it_ends():
    fastapi = pytest.importorskip("fastapi")
    app, seen = fastapi.FastAPI(), []

    @app.get("/export")
    async def export():
        for _ in range(40):
            keep(1)
        seen.append(mebibytes_by(sampler, "route"))

    with devheap.Sampler() as sampler:
        serve_asgi(devheap.ASGIMiddleware(app), "GET /export")
    assert seen == [{"GET /export": 40}]


@pytest.mark.one_python
def test_flask_with_a_streamed_body():
    flask = pytest.importorskip("flask")
    app = flask.Flask("shop")
    app.add_url_rule("/orders/<int:number>", "order", lambda number: keep(2), methods=["POST"])
    app.add_url_rule("/export", "export", lambda: (keep(1) for _ in range(3)))
    with devheap.Sampler() as sampler:
        serve_wsgi(devheap.WSGIMiddleware(app), "POST /orders/1", "GET /export", "GET /no")
    assert mebibytes_by(sampler, "route") == {"POST /orders/<int:number>": 2, "GET /export": 3}


@pytest.mark.one_python
@pytest.mark.parametrize("kind", ["asgi", "wsgi"])
def test_django(tmp_path, kind):
    pytest.importorskip("django")
    program = f"""
        from django.conf import settings
        from django.core.{kind} import get_{kind}_application
        from django.http import HttpResponse
        from django.urls import include, path
        import devheap
        from tests.capture.test_labels import keep, mebibytes_by, serve_{kind}
        settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="x")
        orders = [path("<int:number>", lambda request, number: HttpResponse(keep(20)))]
        urlpatterns = [path("orders/", include(orders))]
        app = devheap.{kind.upper()}Middleware(get_{kind}_application())
        with devheap.Sampler() as sampler:
            serve_{kind}(app, "GET /orders/7")
        print(*mebibytes_by(sampler, "route"))
    """
    done = python("-", input=write_program(tmp_path, program).read_text())
    assert done.stdout == "GET /orders/<int:number>\n"


def test_a_task_that_outlives_its_request_does_not_keep_the_scope():
    class Session:
        pass

    async def app(scope, receive, send):
        scope["session"] = session = Session()
        KEPT.extend([weakref.ref(session), asyncio.create_task(asyncio.sleep(0))])
        raise LookupError

    async def main():
        with pytest.raises(LookupError):
            await asgi_request(devheap.ASGIMiddleware(app), "GET /")

    asyncio.run(main())
    gc.collect()
    assert KEPT[0]() is None
