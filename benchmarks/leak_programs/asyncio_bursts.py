"""Bursts of tasks of random size come and go."""

import asyncio
import random


async def fetch():
    page = bytearray(random.randrange(20_000))
    for _ in range(random.randrange(4)):
        await asyncio.sleep(0)
    return page


async def main():
    for _ in range(25):
        await asyncio.gather(*(fetch() for _ in range(random.randrange(100, 1500))))


asyncio.run(main())
