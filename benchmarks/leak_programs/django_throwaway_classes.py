"""A form class is made for each request. Classes are cycles, and wait for a full collection."""

from clients import call_wsgi, django_site
from django import forms
from django.http import HttpResponse
from django.urls import path


def view(request):
    form = type("Survey", (forms.Form,), {f"q{n}": forms.CharField() for n in range(5)})
    return HttpResponse(str(form({"q0": "yes"}).is_valid()))


urlpatterns = [path("survey", view)]
site = django_site()
for _ in range(2500):
    call_wsgi(site, "/survey")
