"""Histograms on the GPU: against CUB, CuPy and PyTorch, and OpenCL against CUDA."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cub_peer
import numpy as np
from further_peers import with_clesperanto
from machine import Machine, Row
from measure import (
    DEVIATION,
    MEAN,
    Absent,
    Array,
    Measurement,
    Work,
    WrongResult,
    check_same,
    median_seconds,
    peer_seconds,
    required_module,
)
from rows_kernels import BILLION, OPENCL_FRAMES, device_noise, host_stack, kernel_seconds, resident

import voxmill as vm


@dataclass(frozen=True)
class Binning:
    bins: int
    low: int
    high: int
    dtype: str

    @property
    def pipeline(self) -> str:
        return f"histogram {self.bins} range={self.low},{self.high}"


def exact_counts(cupy: Any, data: Array, binning: Binning) -> Array:
    """As numpy.histogram of float64, which would take many seconds on the host."""
    edges = cupy.asarray(np.linspace(binning.low, binning.high, binning.bins + 1))
    counts = np.zeros(binning.bins, np.int64)
    for first in range(0, len(data), 8):
        values = data[first : first + 8].ravel().astype("float64")
        places = cupy.searchsorted(edges, values, side="right")
        counts += cupy.bincount(places, minlength=binning.bins + 2).get()[1:-1]
        counts[-1] += int(cupy.count_nonzero(values == binning.high))
    return counts


def cuda_seconds(machine: Machine, data: Array, binning: Binning) -> float:
    run = partial(vm.run, data, binning.pipeline, **machine.gpu("cuda"))
    return median_seconds(machine.finished(run), 21)


def checked_counts(machine: Machine, data: Array, binning: Binning) -> Array:
    counts, _ = vm.run(data, binning.pipeline, **machine.gpu("cuda"))
    check_same(counts.get(), exact_counts(machine.cupy, data, binning), "a search of the edges")
    return counts.get()


# Each gives the work to time, and a way to fetch its counts.
Peer = Callable[[Machine, Array, Binning], tuple[Work, Callable[[], Array]]]


def by_cub(machine: Machine, data: Array, binning: Binning) -> tuple[Work, Callable[[], Array]]:
    counts = machine.cupy.zeros(binning.bins, "int32")
    return cub_peer.histogram(data, counts, binning.low, binning.high), counts.get


def by_cupy(machine: Machine, data: Array, binning: Binning) -> tuple[Work, Callable[[], Array]]:
    work = partial(machine.cupy.bincount, data.ravel(), minlength=binning.bins)
    return work, lambda: work().get()


def by_torch(machine: Machine, data: Array, binning: Binning) -> tuple[Work, Callable[[], Array]]:
    torch = required_module("torch")
    values = torch.from_dlpack(data.ravel())
    work = partial(torch.histc, values, binning.bins, binning.low, binning.high)
    return work, lambda: work().cpu().numpy()


def check_same_distribution(ours: Array, theirs: Array, peer: str) -> None:
    """Peers find bins in float32, which moves values near an edge to the next bin."""
    moved = np.abs(np.cumsum(ours.astype(float) - theirs)).max() / ours.sum()
    if not moved <= 1e-4:
        raise WrongResult(f"the cumulative counts differ from {peer}'s by {moved:.2g} of the total")


def contended_rates(machine: Machine, data: Array, binning: Binning) -> dict[str, float]:
    """Where nearly every value falls in a few bins. Overwrites the data."""
    rates = {}
    for name, spread in (("peaked", 1 / DEVIATION), ("constant", 0)):
        data[...] = (data.astype("float32") - MEAN) * spread + MEAN
        rates[name] = data.size / BILLION / cuda_seconds(machine, data, binning)
        checked_counts(machine, data[:2], binning)
    return rates


def histogram(machine: Machine, binning: Binning, name: str, peer: Peer) -> Measurement:
    data = device_noise(machine, binning.dtype)
    seconds, ours = cuda_seconds(machine, data, binning), checked_counts(machine, data, binning)
    theirs = []

    def prepare() -> Work:
        work, fetch = peer(machine, data, binning)
        work()
        theirs.append(fetch())
        return machine.finished(work)

    taken = peer_seconds(name, prepare, 11)
    if taken:
        check_same_distribution(ours, theirs[0], name)
    found = resident(machine, (data,), seconds, name, taken)
    return replace(found, details=contended_rates(machine, data, binning))


def opencl(machine: Machine, binning: Binning) -> Measurement:
    options, data = machine.gpu("opencl"), device_noise(machine, binning.dtype)
    part = host_stack(machine, binning.dtype)[:OPENCL_FRAMES]
    counts, _ = vm.run(part, binning.pipeline, **options)
    check_same(counts, checked_counts(machine, data[: len(part)], binning), "CUDA")
    seconds = kernel_seconds(binning.pipeline, part, None, options) * len(data) / len(part)
    found = resident(machine, (data,), seconds, "our CUDA", cuda_seconds(machine, data, binning))
    half = (binning.high - binning.low) / binning.bins / 2
    centres = (binning.low + half, binning.high - half)

    def prepare(cle: Any, values: Array, out: Array) -> Work:
        if binning.bins > 1024:
            raise Absent("it keeps every bin in each thread, and crashes with so many")
        # It takes the outer bins' centres, and a value beyond the last would overrun its table.
        inside = cle.clip(values, None, *centres)
        return partial(cle.histogram, inside, out, binning.bins, *centres)

    expected = counts.astype(np.uint32)
    return with_clesperanto(machine, found, prepare, part, expected, check_same_distribution)


HISTOGRAMS = (
    (Binning(256, 500, 1500, "float32"), "CUB", by_cub, 0.7, 1),
    (Binning(65536, 0, 65536, "uint16"), "CuPy bincount", by_cupy, 3, 15),
    (Binning(1000000, 500, 1500, "float32"), "torch.histc", by_torch, 0.9, 3),
)

ROWS = (
    *(
        Row(
            f"gpu/resident/histogram-{binning.bins}",
            binning.pipeline,
            partial(histogram, binning=binning, name=name, peer=peer),
            bar,
            goal,
        )
        for binning, name, peer, bar, goal in HISTOGRAMS
    ),
    *(
        Row(
            f"gpu/opencl/histogram-{binning.bins}",
            binning.pipeline,
            partial(opencl, binning=binning),
            0.5,
        )
        for binning, *_ in HISTOGRAMS
    ),
)
