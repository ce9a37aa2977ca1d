"""Twelve workers take over from each other. Each renders templates, which makes garbage."""

import os

from clients import call_wsgi
from flask import Flask, render_template_string

app = Flask("shop")
SEEN = []


@app.route("/<int:number>")
def page(number):
    SEEN.append(bytes(5000))  # leaks
    return render_template_string("{% for n in range(n) %}<p>{{ n }}</p>{% endfor %}", n=number)


for _ in range(12):
    if not os.fork():
        table = [bytes(1000) for _ in range(5000)]
        for number in range(250):
            call_wsgi(app, f"/{number % 50}")
        os._exit(0)
    os.wait()
