"""Each connection is a cycle that lives long enough to wait for a full collection."""

import asyncio
from collections import deque


class Connection:
    def __init__(self):
        self.buffer = bytearray(2000)
        self.handlers = [self.close]

    def close(self):
        pass


async def main():
    recent = deque(maxlen=3000)
    for _ in range(80_000):
        recent.append(Connection())
        await asyncio.sleep(0)


asyncio.run(main())
