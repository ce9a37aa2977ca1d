"""A model and a library are loaded on first use, late in the run."""

import asyncio
import functools

from clients import call_asgi
from fastapi import FastAPI

app = FastAPI()


@functools.cache
def model():
    import sqlalchemy

    return sqlalchemy, {f"word {number}": [number] for number in range(30_000)}


@app.get("/score/{number}")
async def score(number: int):
    return len(model()) if number > 3800 else len("x" * 20 * number)


async def main():
    for number in range(5000):
        await call_asgi(app, "GET", f"/score/{number}")


asyncio.run(main())
