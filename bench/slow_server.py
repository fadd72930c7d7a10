"""Serves a folder on loopback, and answers each request late. Prints its port.

usage: slow_server.py FOLDER SECONDS
"""

import asyncio
import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path


async def send(path: Path, request: str, writer: asyncio.StreamWriter) -> None:
    if not path.is_file():
        writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
        return
    size = path.stat().st_size
    first, end, status = 0, size, "200 OK"
    if asked := re.search(r"range: bytes=(\d*)-(\d*)", request.lower()):
        first = int(asked[1]) if asked[1] else max(0, size - int(asked[2]))
        end = min(size, int(asked[2]) + 1) if asked[1] and asked[2] else size
        status = f"206 Partial Content\r\nContent-Range: bytes {first}-{end - 1}/{size}"
    writer.write(f"HTTP/1.1 {status}\r\nContent-Length: {end - first}\r\n\r\n".encode())
    if request.startswith("GET"):
        with path.open("rb") as file:
            await asyncio.get_running_loop().sendfile(writer.transport, file, first, end - first)


async def converse(
    root: Path, delay: float, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError, RuntimeError):
        while True:
            request = (await reader.readuntil(b"\r\n\r\n")).decode()
            await asyncio.sleep(delay)
            await send(root / request.split()[1].replace("..", "").lstrip("/"), request, writer)
    writer.close()


async def serve(root: Path, delay: float) -> None:
    server = await asyncio.start_server(partial(converse, root, delay), "127.0.0.1", 0, backlog=256)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1]), float(sys.argv[2])))
