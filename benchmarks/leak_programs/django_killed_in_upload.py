"""A steady leak, in a process that is killed while one request takes a great deal."""

import os

from clients import call_wsgi, django_site
from django.http import HttpResponse
from django.urls import path

SEEN = []


def view(request):
    SEEN.append(bytes(1500))  # leaks
    return HttpResponse("x" * 5000)


def upload(request):
    rows = [{"id": number, "text": f"{number:0400}"} for number in range(200_000)]
    os.kill(os.getpid(), 9 if rows else 0)


urlpatterns = [path("", view), path("upload", upload)]
site = django_site()
for _ in range(4000):
    call_wsgi(site, "/")
call_wsgi(site, "/upload")
