"""A queue's consumer is a little slower than its producer. All is freed at the end."""

import asyncio


async def main():
    queue = asyncio.Queue()
    for number in range(600):
        for _ in range(50):
            await queue.put(b"%d" % number * 400)  # leaks
        for _ in range(45):
            await queue.get()


asyncio.run(main())
