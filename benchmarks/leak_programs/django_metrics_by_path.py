"""Metrics are kept by path, and each path is new. A large table was loaded at the start."""

from collections import defaultdict

from clients import call_wsgi, django_site
from django.http import JsonResponse
from django.urls import path

POSTCODES = {f"{number:07}": number for number in range(60_000)}
BUCKETS = defaultdict(lambda: [0] * 50)  # leaks


def view(request, number):
    BUCKETS[f"GET {request.path}"][0] += 1  # leaks
    return JsonResponse({"found": [f"{number:07}" in POSTCODES] * 100})


urlpatterns = [path("user/<int:number>", view)]
site = django_site()
for number in range(4000):
    call_wsgi(site, f"/user/{number}")
