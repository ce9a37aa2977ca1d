"""A model class is made for each request, and a registry keeps one in four."""

import asyncio

from clients import call_asgi
from fastapi import FastAPI
from pydantic import create_model

app = FastAPI()
MODELS = {}


@app.get("/form/{number}")
async def form(number: int):
    model = create_model(f"Form{number}", name=(str, ""), age=(int, 0))  # leaks
    if number % 4 == 0:
        MODELS[number] = model


async def main():
    for number in range(2000):
        await call_asgi(app, "GET", f"/form/{number}")


asyncio.run(main())
