"""The CPU path against OpenCV and SciPy."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import corners
import numpy as np
from machine import CPU_THREADS, Machine, Row, poison, seconds_of
from measure import (
    BACKGROUND_PROJECTION,
    DEVIATION,
    MEAN,
    Array,
    Measurement,
    Work,
    check_close,
    in_turns,
    median_seconds,
    moved_bytes,
    optional_module,
)

import voxmill as vm

FRAMES = 8
UNIT, MILLION = "Mvoxel/s", 1e6


@cache
def noise(frame: tuple[int, int]) -> Array:
    normal = np.random.default_rng(1).standard_normal((FRAMES, *frame), np.float32)
    return normal * DEVIATION + MEAN


def copy_ceiling(machine: Machine, *arrays: Array) -> float:
    """`arrays` are the data, and whatever else must be read or written."""
    return float(arrays[0].size / MILLION * machine.host_copy_rate / moved_bytes(*arrays))


def against(
    machine: Machine,
    pipeline: vm.Pipeline | str,
    arrays: tuple[Array, Array],
    peer: str,
    forms: Mapping[str, Work],
    rounds: int,
    peer_voxels: int | None = None,
) -> Measurement:
    """`arrays` are the data and our result. Without forms, the peer is absent. A slow one may get
    just `peer_voxels` of the data."""
    data, ours = arrays
    work, ceiling = data.size / MILLION, copy_ceiling(machine, *arrays)
    if not forms:
        seconds = seconds_of(pipeline, data, ours, rounds, machine.cpu)
        return Measurement(UNIT, work / seconds, peer, None, ceiling)
    poison(ours)
    run = partial(vm.run, data, pipeline, ours, **machine.cpu)
    seconds, peer, peer_seconds = in_turns(run, forms, rounds)
    peer_rate = (peer_voxels or data.size) / MILLION / peer_seconds
    return Measurement(UNIT, work / seconds, peer, peer_rate, ceiling)


def opencv() -> Any:
    cv2 = optional_module("cv2")
    if cv2:
        cv2.setNumThreads(CPU_THREADS)
    return cv2


def gaussian(machine: Machine) -> Measurement:
    data, cv2 = noise(machine.frame), opencv()
    ours, theirs = np.empty_like(data), np.empty_like(data)

    def blur(border: int) -> None:
        for frame, out in zip(data, theirs, strict=True):
            cv2.GaussianBlur(frame, (41, 41), 5, dst=out, borderType=border)

    # Our own border comes last, so that its result is the one checked.
    forms = cv2 and {
        "OpenCV, nearest": partial(blur, cv2.BORDER_REPLICATE),
        "OpenCV": partial(blur, cv2.BORDER_REFLECT),
    }
    found = against(machine, "gaussian 5", (data, ours), "OpenCV", forms, 21)
    if cv2:
        check_close(ours, theirs, "OpenCV")
    return found


def background_projection(machine: Machine) -> Measurement:
    stack = noise(machine.frame).astype(np.uint16)
    ours = np.empty(machine.frame, np.float32)
    rate = stack.size / MILLION / seconds_of(BACKGROUND_PROJECTION, stack, ours, 9, machine.cpu)
    peer, ceiling = "SciPy, Gaussian alone", copy_ceiling(machine, stack, ours)
    ndimage = optional_module("scipy.ndimage")
    if ndimage is None:
        return Measurement(UNIT, rate, peer, None, ceiling)
    blurred = np.empty(stack.shape, np.float32)
    seconds = median_seconds(
        lambda: ndimage.gaussian_filter(stack, (1, 5, 5), output=blurred, mode="nearest"), 3
    )
    check_close(ours, (stack - blurred).max(axis=0), "SciPy")
    return Measurement(UNIT, rate, peer, stack.size / MILLION / seconds, ceiling)


def ten_times_the_frames(machine: Machine) -> Measurement:
    short = noise(machine.frame).astype(np.uint16)
    long = np.tile(short, (10, 1, 1))
    ours, spare = (np.empty(machine.frame, np.float32) for _ in range(2))

    def run(stack: Array, out: Array) -> object:
        return vm.run(stack, BACKGROUND_PROJECTION, out, **machine.cpu)

    # Ten short runs, so that both sides meet as much of the machine's drift.
    forms = {"short": lambda: [run(short, spare) for _ in range(10)]}
    poison(ours)
    seconds, _, short_seconds = in_turns(partial(run, long, ours), forms, 5)
    long_rate, short_rate = (long.size / MILLION / taken for taken in (seconds, short_seconds))
    corners.check_background(long, ours)
    return Measurement(
        UNIT, long_rate, f"{FRAMES} frames", short_rate, copy_ceiling(machine, long, ours)
    )


ROWS = (
    Row("cpu/gaussian", "gaussian 5", gaussian, 3, 8),
    Row("cpu/background", BACKGROUND_PROJECTION, background_projection, 10, 30),
    Row(
        "cpu/background-10x-frames",
        BACKGROUND_PROJECTION,
        ten_times_the_frames,
        1 / 1.15,
        highest=1 / 0.85,
    ),
)
