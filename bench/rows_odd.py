"""Windows and axes that are not the usual ones, on a card and in a stack of odd lengths."""

from functools import partial

import corners
from machine import Machine, OfCeiling, Row, seconds_of
from measure import (
    Array,
    Measurement,
    Window,
    check_same,
    peer_seconds,
    required_module,
)
from rows_kernels import DEVIATION, MEAN, resident

SHAPE = (71, 1843, 1951)
WINDOWS = ((3, 1, 1), (5, 1, 1), (1, 1, 21), (1, 4, 4))
TYPES = ("uint16", "float32")


def noise(machine: Machine, dtype: str) -> Array:
    normal = machine.cupy.random.RandomState(1).standard_normal(SHAPE, dtype="float32")
    return (MEAN + DEVIATION * normal).astype(dtype)


def median(machine: Machine, steps: str, window: Window, dtype: str) -> Measurement:
    data, ndimage = noise(machine, dtype), required_module("cupyx.scipy.ndimage")
    ours, theirs = machine.cupy.empty_like(data), machine.cupy.zeros_like(data)
    seconds = seconds_of(steps, data, ours, 11, machine.gpu("cuda"))
    work = partial(ndimage.median_filter, data, window, output=theirs, mode="nearest")
    taken = peer_seconds("CuPy", lambda: machine.finished(work), 5)
    check_same(corners.interior(ours, window), corners.interior(theirs, window), "CuPy")
    return resident(machine, (data, ours), seconds, "CuPy", taken)


def projection(machine: Machine, steps: str, op: str, dtype: str) -> Measurement:
    data, cupy = noise(machine, dtype), machine.cupy
    ours = cupy.empty(SHAPE[:2], dtype if op == "max" else "float32")
    seconds = seconds_of(steps, data, ours, 11, machine.gpu("cuda"))
    work = partial(getattr(data, op), axis=2, **({} if op == "max" else {"dtype": "float32"}))
    taken = peer_seconds("CuPy", lambda: machine.finished(work), 5)
    exact = work() if op == "max" else data.sum(axis=2, dtype="float64").astype("float32")
    check_same(ours, exact, "CuPy")
    return resident(machine, (data,), seconds, "CuPy", taken)


def median_row(window: Window, dtype: str) -> Row:
    steps = "median {},{},{}".format(*window)
    measure = partial(median, steps=steps, window=window, dtype=dtype)
    return Row("gpu/odd/median-{}x{}x{}-".format(*window) + dtype, steps, measure, 5, 20)


def projection_row(op: str, dtype: str) -> Row:
    steps = f"project {op} axis=x"
    measure = partial(projection, steps=steps, op=op, dtype=dtype)
    return Row(f"gpu/odd/project-{op}-{dtype}", steps, measure, 1.2, OfCeiling(1))


ROWS = (
    *(median_row(window, dtype) for window in WINDOWS for dtype in TYPES),
    *(projection_row(op, dtype) for op in ("max", "sum") for dtype in TYPES),
)
