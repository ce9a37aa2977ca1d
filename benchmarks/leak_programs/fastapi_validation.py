"""Bodies are validated in a thread pool, and nothing is kept."""

import asyncio

from clients import call_asgi
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Basket(BaseModel):
    user: str
    items: list[dict[str, int]]


@app.post("/basket")
def basket(body: Basket) -> Basket:
    return body


async def main():
    for number in range(100):
        body = {"user": f"user {number}", "items": [{"id": each} for each in range(50)]}
        await asyncio.gather(*(call_asgi(app, "POST", "/basket", body) for _ in range(15)))


asyncio.run(main())
