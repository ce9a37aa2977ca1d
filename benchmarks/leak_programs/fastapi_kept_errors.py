"""A list of errors keeps their tracebacks, and so every local of the failed request."""

import asyncio

from clients import call_asgi
from fastapi import FastAPI

app = FastAPI()
ERRORS = []


def price(number):
    rows = [f"row {number} {each}" for each in range(200)]  # leaks
    return len(rows) / (number % 10)


@app.get("/price/{number}")
async def get_price(number: int):
    try:
        return price(number)
    except ZeroDivisionError as error:
        ERRORS.append(error)


async def main():
    for number in range(3000):
        await call_asgi(app, "GET", f"/price/{number}")


asyncio.run(main())
