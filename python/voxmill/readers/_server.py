"""voxmill-readers: the process in which the plug-ins run, so that none can crash or stall a job.

The library starts it (src/io/formats/plugin/servers.c) with the protocol's version and an extension
whose plug-in will be needed. A request is a line of fields, and a reply is JSON after its length.

    list                                    the extensions that have plug-ins
    open IMAGE                              the description of an image
    read IMAGE PLACE [START COUNT STEP]...  puts a box at that place in the shared memory
    close NUMBER                            has no reply

IMAGE is NUMBER EXTENSION PATH PART, the last two as hexadecimal bytes.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import json
import math
import mmap
import os
import resource
import select
import struct
import sys
import threading
from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import numpy as np

from ._image import Image, Scenes, WrongPart
from ._limits import Limits
from ._scene import AGAIN, Refusal, Scene
from ._voxels import MIB

PROTOCOL = "1"
GROUP = "voxmill.readers"
SOCKET, SHARED = 3, 4
MOST_OPEN = 8
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)

Reply = dict[str, Any]


def plugins() -> dict[str, EntryPoint]:
    """Installing a package changes its folder, and so is noticed."""
    return _find_plugins(tuple(os.stat(p).st_mtime_ns for p in sys.path if os.path.exists(p)))


@functools.lru_cache(1)
def _find_plugins(times_of_change: tuple[int, ...]) -> dict[str, EntryPoint]:
    importlib.invalidate_caches()
    # Another package's plug-in replaces ours.
    found = sorted(entry_points(group=GROUP), key=lambda e: not e.value.startswith(GROUP + "."))
    return {entry.name.lower().lstrip("."): entry for entry in found}


def load(extension: str, path: str) -> Callable[[str], Scene | Scenes]:
    """The plug-in of that name or, without one, that of the path's longest ending."""
    known = plugins()
    endings = [name for name in known if path.lower().endswith("." + name)]
    entry = known.get(extension or max(endings, key=len, default=""))
    if entry is None:
        raise Refusal("its reader plug-in is not installed: pip install 'voxmill[formats]'")
    try:
        return entry.load()
    except Exception as error:
        is_ours = entry.value.startswith(GROUP + ".")
        advice = "pip install 'voxmill[formats]'" if is_ours else "install it again"
        raise Refusal(f"the reader plug-in {entry.value} cannot load ({error}): {advice}") from None


class Server:
    def __init__(self) -> None:
        self._shared = mmap.mmap(SHARED, 0)
        self._images: dict[str, Image] = {}  # the one that was used last comes last
        self._limits = Limits()
        self._load = functools.lru_cache(16)(self._load_unlimited)

    def _load_unlimited(self, extension: str, path: str) -> Callable[[str], Scene | Scenes]:
        self._limits.lift()
        return load(extension, path)

    def answer(self, line: str) -> Reply | None:
        try:
            return self._answer(*line.removesuffix("\n").split(" "))
        except Exception as error:
            self._limits.lift()
            return explain(error)

    def _answer(self, verb: str, *fields: str) -> Reply | None:
        if verb == "list":
            self._limits.lift()
            return {"extensions": [*plugins()]}
        number = fields[0]
        image = self._images.pop(number, None)
        if verb == "close":
            return None
        path = os.fsdecode(bytes.fromhex(fields[2]))
        size, reply = os.path.getsize(path), {}
        if image is None:
            read = self._load(fields[1], "" if fields[1] else path)
            self._limits.allow(size, size // 64)
            scenes, part = read(path), os.fsdecode(bytes.fromhex(fields[3]))
            image = Image([scenes] if isinstance(scenes, Scene) else [*scenes], part)
            reply = image.describe(path) if verb == "open" else {}
        if verb == "read":
            self._read(image, size, *map(int, fields[4:]))
        if "stored" not in reply:
            self._images[number] = image
        if len(self._images) > MOST_OPEN:
            del self._images[next(iter(self._images))]
        return reply

    def _read(self, image: Image, size: int, place: int, *numbers: int) -> None:
        ranges = zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True)
        box = tuple(slice(at, at + (count - 1) * step + 1, step) for at, count, step in ranges)
        out = np.ndarray(numbers[1::3], image.dtype.newbyteorder("="), self._shared, place)
        # All of a stream may lie before the box.
        self._limits.allow(size + math.prod(image.shape) * image.dtype.itemsize, 2 * image.memory)
        image.read_into(box, out)


def explain(error: Exception) -> Reply:
    # jansson takes neither NUL nor the surrogates that stand for a name's stray bytes.
    text = " ".join(str(error).replace("\0", "").split()).encode(errors="replace").decode()
    if isinstance(error, Refusal):
        return {"error": text, "usage": isinstance(error, WrongPart)}
    if isinstance(error, ImportError):
        return {
            "error": f"its reader plug-in lacks a library ({text}): pip install 'voxmill[formats]'"
        }
    if isinstance(error, MemoryError):
        cause = "it takes far more memory than it should"
    else:
        cause = f"{type(error).__name__}: {text[-200:]}".removesuffix(": ")
    return {
        "error": f"its library cannot read it ({cause}), so it may be damaged or truncated: {AGAIN}"
    }


def send(reply: Reply) -> None:
    text = ENCODER.encode(reply).replace("\\u0000", "\\u0020") if reply else "{}"
    data = text.encode(errors="replace")
    left = memoryview(struct.pack("I", len(data)) + data)
    while left:
        left = left[os.write(SOCKET, left) :]


def end_with_the_library() -> None:
    """Even in the middle of a request, as after Ctrl-C."""
    hangup = select.poll()
    hangup.register(SOCKET, select.POLLRDHUP)
    hangup.poll()
    os._exit(0)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit("voxmill-readers is started by voxmill itself")
    os.closerange(SHARED + 1, 2**16)
    os.set_inheritable(SOCKET, False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Libraries allocate each plane anew, and fresh pages cost more than decoding into them.
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 * MIB)
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 32 * MIB)
    if sys.argv[1] != PROTOCOL:
        send({"error": "voxmill-readers is of another release than voxmill: install the same"})
        return
    threading.Thread(target=end_with_the_library, daemon=True).start()
    server = Server()
    with contextlib.suppress(Refusal):
        load(sys.argv[2], "")
    send({})
    with open(SOCKET, encoding="ascii", closefd=False) as requests:
        for line in requests:
            reply = server.answer(line)
            if reply is not None:
                send(reply)
