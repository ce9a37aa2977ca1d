"""Templates are compiled on first use, a few of them rarely, and then stay."""

import random

from clients import call_wsgi, django_site
from django.http import HttpResponse
from django.template import Context, Engine
from django.urls import path

SOURCES = {
    f"{n}.html": "{% if rows %}<li>{{ rows|length }}</li>{% endif %}" * 8 for n in range(200)
}
loader = ("django.template.loaders.locmem.Loader", SOURCES)
engine = Engine(loaders=[("django.template.loaders.cached.Loader", [loader])])


def view(request, name):
    return HttpResponse(engine.get_template(name).render(Context({"rows": [1, 2]})))


urlpatterns = [path("<name>", view)]
site = django_site()
for _ in range(3000):
    call_wsgi(site, f"/{random.randrange(200)}.html")
