"""Sessions expire after a while, and their number follows traffic that rises and falls."""

import asyncio
import math
import random
from collections import deque

SESSIONS = deque()


async def main():
    for tick in range(4000):
        for _ in range(random.randrange(int(12 + 8 * math.sin(tick / 170)))):
            SESSIONS.append((tick, bytearray(2000)))
        while SESSIONS and SESSIONS[0][0] < tick - 300:
            SESSIONS.popleft()
        await asyncio.sleep(0)


asyncio.run(main())
