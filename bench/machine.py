"""The build under test, the machine's devices, and their ceilings."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from measure import Absent, Array, Measurement, Work, median_seconds, required_module

import voxmill as vm

CPU_THREADS = 2
# Seconds after which a process is not run again.
PROCESS_PATIENCE = 30


def run_process(*words: object) -> str:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{words[0]} exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def process_seconds(words: Sequence[object], outputs: Sequence[Path], repeats: int) -> float:
    """After a warm-up. Freeing a RAM-backed file is slow, so that is outside the time taken."""
    times = []
    for _ in range(1 + repeats):
        for output in outputs:
            output.unlink(missing_ok=True)
        start = time.perf_counter()
        run_process(*words)
        times.append(time.perf_counter() - start)
        if len(times) > 1 and sum(times) > PROCESS_PATIENCE:
            break
    return statistics.median(times[1:])


def poison(out: Array) -> None:
    out.fill(float("nan") if out.dtype.kind == "f" else 0)


class Machine:
    seed = 1
    disk = Path("/var/tmp")

    def __init__(
        self, owner: ExitStack, command: Path, scratch: Path, edge: int, simd: str | None
    ) -> None:
        self.owner, self.command, self.scratch = owner, os.path.abspath(command), scratch
        self.frame = (edge, edge)
        self.cpu: dict[str, Any] = {"devices": "cpu", "threads": CPU_THREADS, "simd": simd}
        self.devices = vm.devices()
        self.best_simd = next(d.note for d in self.devices if d.id == "cpu").split()[-1]

    def gpu(self, backend: str) -> dict[str, Any]:
        """The options that pick the back end's first GPU."""
        for device in self.devices:
            if device.backend == backend and device.available and device.gpu:
                return {"devices": device.id}
        raise Absent(f"no GPU through {backend}")

    def need_room(self, size: int) -> None:
        if shutil.disk_usage(self.scratch).free < 1.1 * size:
            raise Absent(f"too little room in {self.scratch}: choose another with --scratch")

    @cached_property
    def cupy(self) -> Any:
        """Its current device is the first one, as ours is."""
        self.gpu("cuda")
        return required_module("cupy")

    def finished(self, work: Work) -> Work:
        """Makes work that is only queued on the GPU wait for its end."""
        wait = self.cupy.cuda.Device().synchronize
        return lambda: (work(), wait())

    @cached_property
    def device_copy_rate(self) -> float:
        """In bytes a second, read plus written."""
        data = self.cupy.random.random(1 << 28, dtype="float32")
        out = self.cupy.empty_like(data)
        seconds = median_seconds(self.finished(lambda: self.cupy.copyto(out, data)), 21)
        return float(2 * data.nbytes / seconds)

    @cached_property
    def bus_rate(self) -> float:
        """In bytes a second, from pinned memory."""
        size, runtime = 1 << 26, self.cupy.cuda.runtime
        host, device = self.cupy.cuda.alloc_pinned_memory(size), self.cupy.cuda.alloc(size)
        kind = runtime.memcpyHostToDevice
        return size / median_seconds(lambda: runtime.memcpy(device.ptr, host.ptr, size, kind), 11)

    @cached_property
    def host_copy_rate(self) -> float:
        """In bytes a second, read plus written, with the CPU rows' threads."""
        data = np.ones((CPU_THREADS, 1 << 26), np.uint8)
        out = np.empty_like(data)
        with ThreadPoolExecutor(CPU_THREADS) as pool:
            seconds = median_seconds(lambda: list(pool.map(np.copyto, out, data)), 9)
        return 2 * data.nbytes / seconds


def seconds_of(
    pipeline: vm.Pipeline | str, data: Array, out: Array, repeats: int, options: dict[str, Any]
) -> float:
    """Times the whole call, planning included, and leaves the result in `out`."""
    poison(out)
    return median_seconds(lambda: vm.run(data, pipeline, out, **options), repeats)


@dataclass(frozen=True)
class OfCeiling:
    """A goal that is a share of the hardware's limit."""

    share: float


@dataclass(frozen=True)
class Row:
    """The ratio of our rate to the peer's must reach `bar`, and stay under any `highest`."""

    name: str
    pipeline: str
    measure: Callable[[Machine], Measurement]
    bar: float | None = None
    goal: float | OfCeiling | None = None
    highest: float = float("inf")

    def goal_ratio(self, result: Measurement) -> float | None:
        if not isinstance(self.goal, OfCeiling):
            return self.goal
        if result.ceiling is None or result.peer_rate is None:
            return None
        return self.goal.share * result.ceiling / result.peer_rate

    def way(self, result: Measurement) -> float | None:
        """0 at the bar and 1 at the goal."""
        goal = self.goal_ratio(result)
        if goal is None or self.bar is None or result.ratio is None:
            return None
        # A peer that comes near the ceiling can put the goal below the bar.
        if goal <= self.bar:
            return float(result.ratio >= self.bar)
        return (result.ratio - self.bar) / (goal - self.bar)


def listed_and_drawn(
    name: str,
    pipeline: str,
    measure: Callable[..., Measurement],
    bar: float,
    goal: float | OfCeiling,
) -> Iterator[Row]:
    """A drawn case must reach half the bar, and not lose to a peer that the listed one beats."""
    yield Row(name, pipeline, partial(measure, drawn=False), bar, goal)
    yield Row(
        f"{name}/drawn", pipeline, partial(measure, drawn=True), max(bar / 2, float(bar >= 1))
    )
