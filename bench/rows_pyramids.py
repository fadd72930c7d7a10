"""What a pyramid and shards add to a write. The peer is the same write without them."""

import shutil
import statistics
import tempfile
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from machine import Machine, Row
from measure import Measurement, check_same
from rows_cpu import MILLION, UNIT, noise

import voxmill as vm

STACKS, ROUNDS = 8, 7
# The rate of a write that takes 30% longer.
PYRAMID_BAR = 1 / 1.3
# The spacing of z decides whether it is halved. Frames alone make the largest pyramid.
VOLUME, FRAMES = (1, 1, 1), (64, 1, 1)
Options = Mapping[str, Any]


def write_seconds(source: Path, out: Path, options: Options) -> float:
    """Removing the older output is outside the time taken."""
    shutil.rmtree(out.parent, ignore_errors=True)
    start = time.perf_counter()
    vm.run(source, out=out, **options)
    return time.perf_counter() - start


def writing(
    machine: Machine, name: str, peer: str, both: Options, ours: Options, theirs: Options
) -> Measurement:
    data = np.tile(noise(machine.frame).astype("uint16"), (STACKS, 1, 1))
    with tempfile.TemporaryDirectory(dir=machine.scratch) as folder:
        source = Path(folder, "in.npy")
        np.save(source, data)
        common = {"axes": "zyx", "unit": "um", **machine.cpu, **both}
        jobs = [
            (Path(folder, "ours", name), {**common, **ours}),
            (Path(folder, "theirs", name), {**common, **theirs}),
        ]
        # A shared machine's speed drifts, so the two alternate.
        times = [[write_seconds(source, *job) for job in jobs] for _ in range(1 + ROUNDS)]
        check_same(vm.run(jobs[0][0]), data, "what was written")
    rates = [
        data.size / MILLION / statistics.median(taken) for taken in zip(*times[1:], strict=True)
    ]
    return Measurement(UNIT, rates[0], peer, rates[1], None)


def pyramid_row(label: str, name: str, **both: Any) -> Row:
    ours, theirs = {"levels": "auto"}, {"levels": 1}
    measure = partial(writing, name=name, peer="one level", both=both, ours=ours, theirs=theirs)
    return Row(f"files/pyramid/{label}", "(write only)", measure, PYRAMID_BAR)


def shard_row(compress: str) -> Row:
    both = {"compress": compress, "spacing": VOLUME}
    ours, theirs = {"format_version": 3}, {"format_version": 2}
    measure = partial(writing, name="a.zarr", peer="Zarr 2", both=both, ours=ours, theirs=theirs)
    return Row(f"files/shards/{compress}", "(write only)", measure, 1)


ROWS = (
    *(
        pyramid_row(f"zarr-{kind}-{compress}", "a.ome.zarr", compress=compress, spacing=spacing)
        for kind, spacing in (("volume", VOLUME), ("frames", FRAMES))
        for compress in ("none", "blosc", "zstd")
    ),
    pyramid_row("zarr3-volume-blosc", "a.ome.zarr", format_version=3, spacing=VOLUME),
    *(
        pyramid_row(f"tiff-{compress}", "a.ome.tif", compress=compress, spacing=FRAMES)
        for compress in ("none", "deflate", "zstd")
    ),
    *(shard_row(compress) for compress in ("none", "blosc", "zstd")),
)
