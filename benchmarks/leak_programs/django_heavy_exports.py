"""A steady leak, and a few late requests that each allocate more than all the others together."""

from clients import call_wsgi, django_site
from django.http import HttpResponse
from django.urls import path

SEEN = []


def view(request):
    SEEN.append(bytes(1500))  # leaks
    return HttpResponse("x" * 5000)


def export(request):
    return HttpResponse(len([bytearray(b"p" * 500_000) for _ in range(300)]))


urlpatterns = [path("", view), path("export", export)]
site = django_site()
for number in range(4000):
    call_wsgi(site, "/export" if number in (900, 3600, 3700, 3800) else "/")
