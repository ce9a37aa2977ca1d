"""A feature that leaks is turned on after half of the run."""

from clients import call_wsgi, django_site
from django.http import HttpResponse
from django.urls import path

PREVIEWS = {}


def view(request, number):
    if number > 2400:
        PREVIEWS[number] = f"<p>{number}</p>" * 200  # leaks
    return HttpResponse("x" * 10_000)


urlpatterns = [path("post/<int:number>", view)]
site = django_site()
for number in range(4000):
    call_wsgi(site, f"/post/{number}")
