"""An audit log keeps each body, beside a full cache that is far larger."""

import asyncio
import functools

from clients import call_asgi
from fastapi import FastAPI, Request

app = FastAPI()
AUDIT = []


@functools.lru_cache(maxsize=500)
def page(number):
    return f"<p>{number:06}</p>" * 1500


@app.post("/order/{number}")
async def order(number: int, request: Request):
    AUDIT.append(await request.json())  # leaks
    return len(page(number))


async def main():
    for number in range(3000):
        await call_asgi(app, "POST", f"/order/{number}", {"note": "x" * 550})


asyncio.run(main())
