"""Calls a web application in this process, as a server would."""

import io
import json
from wsgiref.util import setup_testing_defaults


async def call_asgi(app, method, path, body=None):
    async def receive():
        return {"type": "http.request", "body": json.dumps(body).encode()}

    async def send(message):
        assert message.get("status", 200) < 500

    headers = [(b"content-type", b"application/json")]
    request = {"type": "http", "method": method, "path": path, "headers": headers}
    await app({**request, "query_string": b""}, receive, send)


def call_wsgi(app, path):
    def start_response(status, headers):
        assert status.startswith("200"), status

    environ = {"PATH_INFO": path, "wsgi.input": io.BytesIO()}
    setup_testing_defaults(environ)
    response = app(environ, start_response)
    b"".join(response)
    response.close()


def django_site(**options):
    """The site whose `urlpatterns` are in the main script."""
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application

    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
    settings.configure(
        ROOT_URLCONF="__main__",
        ALLOWED_HOSTS=["*"],
        SECRET_KEY="none",
        DATABASES={"default": database},
        **options,
    )
    return get_wsgi_application()
