"""Jobs on real libraries. Each function sets one up, and returns what is to be timed."""

import http.client
import threading

from benchmarks.pairs import Job
from benchmarks.workloads import READINGS

TABLE = """<table>{% for row in rows %}<tr class="{{ loop.cycle('odd', 'even') }}">
<td>{{ row.station | lower }}</td><td>{{ row['values'] | map('round', 2) | join(', ') }}</td>
</tr>{% endfor %}</table>"""


def templates() -> Job:
    import jinja2

    template = jinja2.Environment(autoescape=True).from_string(TABLE)
    return lambda: [len(template.render(rows=READINGS)) for _ in range(4)]


def web_service() -> Job:
    """Flask on loopback, with the client in the same process."""
    import logging

    import flask
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").disabled = True
    app = flask.Flask(__name__)
    app.get("/<int:page>")(lambda page: READINGS[page : page + 50])
    server = make_server("127.0.0.1", 0, app)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def load() -> None:
        for page in range(250):
            connection = http.client.HTTPConnection("127.0.0.1", server.port)
            connection.request("GET", f"/{page}")
            connection.getresponse().read()
            connection.close()

    return load


def data_frames() -> Job:
    import io

    import pandas

    text = pandas.DataFrame(READINGS * 20).to_csv()

    def report() -> object:
        frame = pandas.read_csv(io.StringIO(text))
        means = frame.groupby("station")["hour"].mean().rename("mean")
        return frame.join(means, on="station").sort_values("hour")["values"].str.upper()

    return report


PROGRAMS = {set_up.__name__: set_up for set_up in (templates, web_service, data_frames)}
