"""Awkward shapes, types and sizes, each against our own nearest plain case."""

import json
import os
import statistics
import sys
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import corners
import numpy as np
from machine import CPU_THREADS, Machine, Row, run_process, seconds_of
from measure import (
    BACKGROUND_PROJECTION,
    MEAN,
    Absent,
    Array,
    Measurement,
    Window,
    check_quotients,
)
from rows_cpu import noise
from rows_filters import FLATFIELD, flat_and_dark, median_text
from rows_kernels import device_noise, host_stack

import voxmill as vm

SMALL_CAP = 32 << 20
FIRST_CALL = """
import sys, time, numpy, voxmill
frame, times = numpy.random.default_rng(1).normal(1000, 100, (1, 256, 256)).astype("float32"), []
for _ in range(2):
    start = time.perf_counter()
    result = voxmill.gaussian(frame, 2, devices=sys.argv[1])
    times.append(time.perf_counter() - start)
print([times, frame.tolist(), result.tolist()])
"""


@dataclass(frozen=True)
class Case:
    """`size` is a window or sigmas. The frames are `share` of the 64 on a GPU or 8 on the CPU."""

    step: str
    size: Window = (0, 0, 0)
    dtype: str = "uint16"
    layout: str = "plain"
    share: float = 1
    capped: bool = False
    all_threads: bool = False

    @property
    def pipeline(self) -> str:
        return {
            "median": median_text(self.size),
            "gaussian": "gaussian {},{},{}".format(*self.size).replace(" 0,", " "),
            "flatfield": FLATFIELD,
            "background": BACKGROUND_PROJECTION,
        }[self.step]


def data_of(machine: Machine, gpu: bool, case: Case) -> Array:
    """A deep stack is on the host, and any other where it is computed."""
    if case.layout == "deep":
        stack = host_stack(machine) if gpu else noise(machine.frame).astype(case.dtype)
        return stack.reshape(-1, machine.frame[0] // 4, machine.frame[1] // 4)
    data = device_noise(machine, "float32") if gpu else noise(machine.frame)
    if case.share > 1:
        data = np.tile(data, (int(case.share), 1, 1))
    elif case.share < 1:
        data = data[: int(len(data) * case.share)]
    if case.dtype in ("uint8", "int16"):
        data = data / 8 if case.dtype == "uint8" else data - MEAN
    data = data.astype(case.dtype, copy=False)
    if case.layout == "odd":
        return data[:, :, :-1].copy()
    return data.reshape(-1, 64, 64) if case.layout == "small" else data


@cache
def voxel_rate(machine: Machine, gpu: bool, case: Case) -> float:
    options = machine.gpu("cuda") if gpu else dict(machine.cpu)
    if case.all_threads:
        if len(os.sched_getaffinity(0)) <= CPU_THREADS:
            raise Absent(f"there are no more than {CPU_THREADS} threads")
        del options["threads"]
    if case.capped:
        options["device_memory" if gpu else "memory"] = SMALL_CAP
    data = data_of(machine, gpu, case)
    xp = np if isinstance(data, np.ndarray) else machine.cupy
    shape = data.shape[1:] if case.step == "background" else data.shape
    ours = xp.empty(shape, case.dtype if case.step == "median" else "float32")
    time = partial(seconds_of, data=data, out=ours, repeats=7, options=options)
    if case.step == "flatfield":
        flat, dark = (xp.asarray(a[:, : shape[2]].copy()) for a in flat_and_dark(machine.frame))
        seconds = time(vm.Pipeline().flatfield(flat, dark=dark))
        for k in (0, -1):
            check_quotients(ours[k], (data[k] - dark) / (flat - dark), "the formula")
    else:
        seconds = time(case.pipeline)
    if case.step == "median":
        corners.check_median(data, ours, case.size)
    elif case.step == "gaussian":
        corners.check_gaussian(data, ours, case.size)
    elif case.step == "background":
        corners.check_background(data, ours)
    return float(data.size / seconds)


def cliff(machine: Machine, gpu: bool, case: Case, plain: Case, name: str) -> Measurement:
    unit, scale = ("Gvoxel/s", 1e9) if gpu else ("Mvoxel/s", 1e6)
    rate, plain_rate = (voxel_rate(machine, gpu, each) / scale for each in (case, plain))
    return Measurement(unit, rate, name, plain_rate, None)


def first_call(machine: Machine, backend: str) -> Measurement:
    """In a new process, after the imports. The median of three finds the drivers' caches filled."""
    device = "cpu" if backend == "cpu" else machine.gpu(backend)["devices"]
    times = []
    for _ in range(3):
        taken, data, ours = json.loads(run_process(sys.executable, "-c", FIRST_CALL, device))
        corners.check_gaussian(np.array(data), np.array(ours), (0, 2, 2))
        times.append(taken)
    first, second = map(statistics.median, zip(*times, strict=True))
    details = {"ms": 1000 * first, "second call's ms": 1000 * second}
    return Measurement("calls/s", 1 / first, "the second call", 1 / second, None, details)


MEDIAN_3, MEDIAN_9 = Case("median", (1, 3, 3)), Case("median", (1, 9, 9))
GAUSSIAN = Case("gaussian", (0, 5, 5))
FILTERS = {"median-3": MEDIAN_3, "gaussian": GAUSSIAN}
WITH_FLATFIELD = FILTERS | {"flatfield": Case("flatfield")}

# The name, the plain case, what is changed in it, and how the plain case is described.
Cliff = tuple[str, Case, dict[str, Any], str]
CLIFFS: tuple[Cliff, ...] = (
    *((f"odd-{n}", c, {"layout": "odd"}, "one column more") for n, c in WITH_FLATFIELD.items()),
    *((f"64x64-{n}", c, {"layout": "small"}, "large frames") for n, c in FILTERS.items()),
    *(
        (f"{dtype}-{name}", case, {"dtype": dtype}, "uint16")
        for dtype in ("uint8", "int16")
        for name, case in FILTERS.items()
    ),
    ("sigma-30", GAUSSIAN, {"size": (0, 30, 30)}, "sigma 5"),
    *(
        (f"median-{n}", MEDIAN_9, {"size": (1, n, n), "share": 1 / 8}, "median 9")
        for n in (11, 25, 51)
    ),
    ("median-5x5x5", Case("median", (3, 3, 3), share=1 / 2), {"size": (5, 5, 5)}, "median 3,3,3"),
    ("median-4", MEDIAN_3, {"size": (1, 4, 4)}, "median 3"),
    ("median-5x1x1", MEDIAN_3, {"size": (5, 1, 1)}, "median 3"),
    ("deep-32M", Case("gaussian", (2, 2, 2), layout="deep"), {"capped": True}, "uncapped"),
)
THREADS: tuple[Cliff, ...] = tuple(
    (f"threads-{name}", replace(case, share=4), {"all_threads": True}, f"{CPU_THREADS} threads")
    for name, case in (FILTERS | {"background": Case("background")}).items()
)


def cliff_row(place: str, name: str, plain: Case, changes: dict[str, Any], peer: str) -> Row:
    case = replace(plain, **changes)
    measure = partial(cliff, gpu=place == "gpu", case=case, plain=plain, name=peer)
    return Row(f"{place}/cliff/{name}", case.pipeline, measure)


ROWS = (
    *(cliff_row("gpu", *each) for each in CLIFFS),
    *(
        Row(f"gpu/cliff/first-call-{backend}", "gaussian 2", partial(first_call, backend=backend))
        for backend in ("cuda", "opencl")
    ),
    *(cliff_row("cpu", *each) for each in CLIFFS + THREADS),
    Row("cpu/cliff/first-call", "gaussian 2", partial(first_call, backend="cpu")),
)
