"""One task in twenty waits for a reply that never comes."""

import asyncio

WAITING = set()


async def ask(number):
    question = bytearray(4000)  # leaks
    await asyncio.sleep(0 if number % 20 else 3600)  # leaks
    return len(question)


async def main():
    for number in range(20_000):
        WAITING.add(task := asyncio.create_task(ask(number)))  # leaks
        task.add_done_callback(WAITING.discard)  # leaks
        await asyncio.sleep(0)


asyncio.new_event_loop().run_until_complete(main())
