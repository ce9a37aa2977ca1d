"""A transcript grows in one buffer. Then the clients leave, and only a heartbeat runs."""

import asyncio

TRANSCRIPT = bytearray()


async def echo(reader, writer):
    while line := await reader.readline():
        TRANSCRIPT.extend(line)  # leaks
        writer.write(line)


async def main():
    server = await asyncio.start_server(echo, "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
    for _ in range(3000):
        writer.write(b"x" * 1000 + b"\n")
        await reader.readline()
    for _ in range(20):
        await asyncio.sleep(0.05)


asyncio.run(main())
