"""A table is built anew now and then, and replaces the old one."""

import asyncio

from clients import call_asgi
from fastapi import FastAPI

app = FastAPI()


@app.get("/rate/{number}")
async def rate(number: int):
    if number % 900 == 0:
        app.state.rates = {f"pair {each}": each / 7 for each in range(30_000)}
    return app.state.rates["pair 1"]


async def main():
    for number in range(4000):
        await call_asgi(app, "GET", f"/rate/{number}")


asyncio.run(main())
