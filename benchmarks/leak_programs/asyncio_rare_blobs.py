"""Now and then, at random, a failed upload is kept whole."""

import asyncio
import random

FAILED = []


async def upload():
    body = bytes(300_000)  # leaks
    await asyncio.sleep(0)
    if random.random() < 0.008:
        FAILED.append(body)


async def main():
    for _ in range(500):
        await asyncio.gather(*(upload() for _ in range(6)))


asyncio.run(main())
