"""A ring of recent events is full after three fifths of the run."""

import asyncio
import json
from collections import deque

RECENT = deque(maxlen=12_000)


async def main():
    for number in range(20_000):
        RECENT.append(json.loads(json.dumps({"id": number, "text": "x" * 500})))
        await asyncio.sleep(0)


asyncio.run(main())
