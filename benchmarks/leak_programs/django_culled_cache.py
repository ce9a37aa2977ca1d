"""Django's cache drops a third of its entries whenever it is full: a sawtooth."""

from clients import call_wsgi, django_site
from django.core.cache import cache
from django.http import HttpResponse
from django.urls import path


def view(request, number):
    return HttpResponse(cache.get_or_set(f"page-{number}", "x" * 8000))


urlpatterns = [path("page/<int:number>", view)]
backend = "django.core.cache.backends.locmem.LocMemCache"
site = django_site(CACHES={"default": {"BACKEND": backend, "OPTIONS": {"MAX_ENTRIES": 1200}}})
for number in range(4000):
    call_wsgi(site, f"/page/{number}")
