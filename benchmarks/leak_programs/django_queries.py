"""Queries are logged, as DEBUG has it, and the log is cleared for each request."""

from clients import call_wsgi, django_site
from django.db import connection
from django.http import JsonResponse
from django.urls import path


def view(request, number):
    with connection.cursor() as cursor:
        cursor.execute(f"select {number}, zeroblob(5000)")
        return JsonResponse({"size": len(cursor.fetchone()[1])})


urlpatterns = [path("row/<int:number>", view)]
site = django_site(DEBUG=True)
for number in range(3000):
    call_wsgi(site, f"/row/{number}")
