"""Each request keeps an ORM object, whose memory comes from many lines of the library."""

import asyncio

from clients import call_asgi
from fastapi import FastAPI
from sqlalchemy import create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column


class Base(DeclarativeBase):
    pass


class Item(Base):
    __tablename__ = "item"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]


app, engine = FastAPI(), create_engine("sqlite://")
SEEN = []


@app.get("/item")
async def item():
    with Session(engine) as session:  # leaks
        SEEN.append(session.get(Item, 1))  # leaks


async def main():
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        session.add(Item(name="item" * 100))
    for _ in range(2000):
        await call_asgi(app, "GET", "/item")


asyncio.run(main())
