"""Opening and reading a Zarr store on a server that answers 50 ms late, against zarr-python."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from machine import Machine, Row
from measure import Measurement, check_same, in_turns, required_module
from rows_cpu import MILLION, UNIT

import voxmill as vm

LATENCY = 0.05
SHAPE = (128, 1024, 1024)
LAYOUTS: dict[str, dict[str, Any]] = {
    "chunks": {"chunks": (1, 512, 1024)},
    "small-chunks": {"chunks": (32, 64, 64)},
    "shards": {"chunks": (1, 512, 512), "shards": (2, 1024, 1024)},
    "large-shards": {"chunks": (32, 64, 64), "shards": (64, 512, 512)},
}


@contextmanager
def served(folder: str) -> Iterator[str]:
    """The server has a process of its own, so that it does not share the peer's interpreter."""
    words = [sys.executable, str(Path(__file__).with_name("slow_server.py")), folder, str(LATENCY)]
    with (
        subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process,
        mock.patch.dict(os.environ, no_proxy="127.0.0.1"),
    ):
        try:
            assert process.stdout
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


def reading(machine: Machine, layout: dict[str, Any]) -> Measurement:
    zarr = required_module("zarr")
    required_module("fsspec")
    required_module("aiohttp")
    data = np.random.default_rng(machine.seed).integers(1000, 1256, SHAPE, "uint16")
    ours, theirs = np.zeros_like(data), np.zeros_like(data)
    buffer = zarr.core.buffer.default_buffer_prototype().nd_buffer.from_numpy_array(theirs)
    blosc = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
    with tempfile.TemporaryDirectory(dir=machine.scratch) as folder, served(folder) as root:
        zarr.create_array(Path(folder, "a.zarr"), data=data, compressors=blosc, **layout)
        url = f"{root}/a.zarr"
        forms = {
            "zarr": lambda: zarr.open_array(url, mode="r").get_basic_selection(..., out=buffer)
        }
        seconds, peer, taken = in_turns(partial(vm.run, url, out=ours, **machine.cpu), forms, 3)
    check_same(ours, data, "what was written")
    check_same(theirs, data, "what was written")
    return Measurement(UNIT, data.size / MILLION / seconds, peer, data.size / MILLION / taken, None)


ROWS = tuple(
    Row(f"remote/read/{name}", "(read only)", partial(reading, layout=layout), 2)
    for name, layout in LAYOUTS.items()
)
