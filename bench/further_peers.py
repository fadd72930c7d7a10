"""cuCIM and pyclesperanto, which count only where they are installed and agree with our result."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from machine import Machine
from measure import (
    Array,
    Check,
    Measurement,
    Window,
    Work,
    check_close,
    peer_seconds,
    required_module,
)

# A row misses its bar unless it is ahead of the detail with this name.
CLESPERANTO = "pyclesperanto"
BILLION = 1e9
# From pyclesperanto, and the data and the output on its device.
Prepare = Callable[[Any, Array, Array], Work]


def with_cucim(
    machine: Machine,
    found: Measurement,
    run: Callable[[Any, Array], None],
    data: Array,
    ours: Array,
    check: Check,
    name: str = "cuCIM",
) -> Measurement:
    """`run` gets cuCIM's filters and the output. The slower peer becomes a detail."""
    theirs = machine.cupy.zeros_like(ours)

    def prepare() -> Work:
        return machine.finished(partial(run, required_module("cucim.skimage.filters"), theirs))

    seconds = peer_seconds(name, prepare, 5, partial(check, ours, theirs, name))
    if seconds is None:
        return found
    rates = {name: data.size / BILLION / seconds}
    if found.peer_rate:
        rates[found.peer] = found.peer_rate
    peer = max(rates, key=rates.__getitem__)
    return replace(found, peer=peer, peer_rate=rates.pop(peer), details={**found.details, **rates})


def with_cucim_gaussian(
    machine: Machine,
    found: Measurement,
    data: Array,
    ours: Array,
    sigmas: Window,
) -> Measurement:
    """If `ours` is a frame, the blur is subtracted and the rest projected. cuCIM's fast kernels
    are for 2-D images, so it also gets the stack as one wide image for z, and one tall one."""
    cupy, projected = machine.cupy, ours.ndim == 2
    along_z, blurred = (cupy.empty(data.shape, "float32") for _ in range(2))
    wide, tall = (len(data), -1), (-1, data.shape[2])

    def run(filters: Any, out: Array, as_2d: bool) -> None:
        blur, to = partial(filters.gaussian, preserve_range=True), blurred if projected else out
        if as_2d:
            blur(data.reshape(wide), (sigmas[0], 0), out=along_z.reshape(wide))
            blur(along_z.reshape(tall), sigmas[1:], out=to.reshape(tall))
        else:
            blur(data, sigmas, out=to)
        if projected:
            cupy.subtract(data, to, out=to).max(axis=0, out=out)

    def check(ours: Array, theirs: Array, peer: str) -> None:
        inner = tuple(slice(4 * sigma, -4 * sigma) for sigma in sigmas[-ours.ndim :])
        check_close(ours[inner], theirs[inner], peer)

    for name, as_2d in (("cuCIM", False), ("cuCIM, as 2-D images", True)):
        found = with_cucim(machine, found, partial(run, as_2d=as_2d), data, ours, check, name)
    return found


@cache
def clesperanto(machine: Machine) -> Any:
    """On our OpenCL device, with calls that wait for their end."""
    cle, chosen = required_module(CLESPERANTO), machine.gpu("opencl")["devices"]
    # Its OpenCL loader cuts this list apart, which would hide drivers from child processes.
    if drivers := os.environ.get("OCL_ICD_FILENAMES"):
        os.putenv("OCL_ICD_FILENAMES", drivers)
    name = next(device.name for device in machine.devices if device.id == chosen)
    cle.select_backend("opencl")
    if name not in (selected := cle.select_device(name).name):
        raise RuntimeError(f"it chose {selected}, not {name}")
    cle.wait_for_kernel_to_finish(True)
    return cle


def with_clesperanto(
    machine: Machine, found: Measurement, prepare: Prepare, data: Array, ours: Array, check: Check
) -> Measurement:
    """`data` and `ours` are on the host. Its rate becomes a detail."""
    arrays: list[Array] = []

    def on_device() -> Work:
        cle = clesperanto(machine)
        arrays.extend((cle.push(data), cle.create(ours.shape, ours.dtype)))
        return prepare(cle, *arrays)

    def compare() -> None:
        check(ours, arrays[1].get().reshape(ours.shape), CLESPERANTO)

    seconds = peer_seconds(CLESPERANTO, on_device, 3, compare)
    if seconds is None:
        return found
    return replace(found, details={**found.details, CLESPERANTO: data.size / BILLION / seconds})
