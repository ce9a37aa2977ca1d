"""A server that recycles its workers. Each imports the application, serves a while, and leaks."""

import os
import sys

KEPT = []


def work() -> None:
    import flask
    import sqlalchemy
    from sqlalchemy import orm

    class Base(orm.DeclarativeBase):
        pass

    class Order(Base):
        __tablename__ = "orders"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        note: orm.Mapped[str]

    Base.metadata.create_all(engine := sqlalchemy.create_engine("sqlite://"))
    app, audit = flask.Flask("shop"), []

    @app.post("/orders/<int:number>")
    def order(number: int) -> str:
        with orm.Session(engine) as session:
            session.add(Order(id=number, note="x" * 300))
            rows = session.scalars(sqlalchemy.select(Order).limit(30)).all()
            audit.append(bytes(20_000))
            return flask.render_template_string(
                "{% for r in rows %}{{ r.note }}{% endfor %}", rows=rows
            )

    client = app.test_client()
    for number in range(150):
        client.post(f"/orders/{number}")
    KEPT.append(app)


for _ in range(int(sys.argv[1])):
    if os.fork() == 0:
        work()
        sys.exit()
    os.wait()
