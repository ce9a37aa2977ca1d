"""A view connects a receiver on each request, and never disconnects it."""

from clients import call_wsgi, django_site
from django.dispatch import Signal
from django.http import HttpResponse
from django.urls import path

saved = Signal()


def view(request):
    draft = bytearray(1500)  # leaks
    saved.connect(lambda **_: draft, weak=False)  # leaks
    return HttpResponse("saved")


urlpatterns = [path("save", view)]
site = django_site()
for _ in range(2000):
    call_wsgi(site, "/save")
