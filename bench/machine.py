"""The build under test, its devices, and the contexts that stay warm between rows."""

import json
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from library import Array, Library, VoxmillError
from measure import Absent, Measurement, median_seconds

CPU_THREADS = 2


def run_process(*words: object) -> str:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if done.returncode != 0:
        raise VoxmillError(f"{words[0]} exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout


class Machine:
    def __init__(
        self, owner: ExitStack, build: Path, scratch: Path, edge: int, simd: str | None
    ) -> None:
        self.owner, self.scratch, self.simd = owner, scratch, simd
        self.frame = (edge, edge)
        self.command = build.absolute() / "voxmill"
        self.library = Library(build.absolute() / "libvoxmill.so")
        self.devices: list[dict[str, Any]] = json.loads(
            run_process(self.command, "devices", "--json")
        )
        self._contexts: dict[tuple[str, int], c_void_p] = {}

    def gpu(self, backend: str) -> str:
        """The id of the back end's first GPU."""
        for device in self.devices:
            if device["backend"] == backend and device["available"] and device["gpu"]:
                return str(device["id"])
        raise Absent(f"no GPU through {backend}")

    def context(self, backend: str, device_memory: int = 0) -> c_void_p:
        key = (backend, device_memory)
        if key not in self._contexts:
            self._contexts[key] = (
                self.library.context(self.owner, "cpu", threads=CPU_THREADS, simd=self.simd)
                if backend == "cpu"
                else self.library.context(self.owner, self.gpu(backend), device_memory)
            )
        return self._contexts[key]

    def seconds(
        self,
        context: c_void_p,
        data: Array,
        pipeline: str,
        out: Array,
        repeats: int,
        **operands: Array,
    ) -> float:
        """Times vxm_run, planning included, and leaves the result in `out`."""
        out.fill(float("nan"))
        with self.library.job(context, data, pipeline, out, **operands) as run:
            return median_seconds(run, repeats)


@dataclass(frozen=True)
class Row:
    """The ratio of our rate to the peer's must reach `bar`, and stay under any `ceiling`."""

    name: str
    measure: Callable[[Machine], Measurement]
    bar: float | None
    ceiling: float = float("inf")
