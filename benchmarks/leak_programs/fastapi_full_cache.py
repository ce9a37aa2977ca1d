"""A cache of pages of many sizes fills early, then churns."""

import asyncio
import functools
import random

from clients import call_asgi
from fastapi import FastAPI

app = FastAPI()


@functools.lru_cache(maxsize=700)
def page(number):
    return "x" * int(random.lognormvariate(9, 1))


@app.get("/page/{number}")
async def get_page(number: int):
    return len(page(number))


async def main():
    for _ in range(4000):
        await call_asgi(app, "GET", f"/page/{random.randrange(5000)}")


asyncio.run(main())
