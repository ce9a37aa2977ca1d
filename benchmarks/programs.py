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


def orm() -> Job:
    import sqlalchemy
    from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

    class Base(DeclarativeBase): ...

    class Reading(Base):
        __tablename__ = "readings"
        id: Mapped[int] = mapped_column(primary_key=True)
        station: Mapped[str]
        hour: Mapped[int]

    Base.metadata.create_all(engine := sqlalchemy.create_engine("sqlite://"))

    def insert_and_query() -> None:
        with Session(engine) as session:
            session.add_all(Reading(station=row["station"], hour=row["hour"]) for row in READINGS)
            for hour in range(120):
                session.scalars(sqlalchemy.select(Reading).filter_by(hour=hour % 24)).all()

    return insert_and_query


def parser() -> Job:
    import argparse
    import inspect

    from pygments.lexers.python import PythonLexer

    source = inspect.getsource(argparse)
    return lambda: list(PythonLexer().get_tokens(source))


def serialiser() -> Job:
    import pydantic

    class Reading(pydantic.BaseModel):
        station: str
        hour: int
        values: list[float]

    adapter = pydantic.TypeAdapter(list[Reading])

    def round_trips() -> None:
        for _ in range(15):
            text = adapter.dump_json(adapter.validate_python(READINGS))
            adapter.dump_python(adapter.validate_json(text))

    return round_trips


PROGRAMS = {
    set_up.__name__: set_up
    for set_up in (templates, web_service, data_frames, orm, parser, serialiser)
}
