"""Users' whole jobs from file to file, each as a process, against a script that does the same."""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import chain_peer
import corners
import numpy as np
from machine import CPU_THREADS, Machine, Row, process_seconds
from measure import (
    Array,
    Check,
    Measurement,
    check_near_peer,
    check_quotients,
    check_same,
    required_module,
)
from rows_cpu import noise

ZINGER, JUMP = 20000, 3000


def write_scan(path: Path, frames: int, frame: tuple[int, int]) -> None:
    """In the DataExchange layout, with zingers in the projections and the flats."""
    base = noise(frame).astype("uint16")
    dark = base // 10
    base.reshape(-1)[::1009] = ZINGER
    with required_module("h5py").File(path, "w") as file:
        file["exchange/data_white"], file["exchange/data_dark"] = base[:, ::-1] + 1000, dark
        data = file.create_dataset("exchange/data", (frames, *frame), "uint16")
        for k in range(frames):
            data[k] = base[k % len(base)] + k


def write_movie(path: Path, frames: int, frame: tuple[int, int]) -> None:
    """The lamp flickers, and each band of rows in the right half switches at a time of its own."""
    base, width = noise(frame).astype("uint16"), chain_peer.WIDTH
    switches = width + np.arange(frame[0]) // 8 % (frames - 2 * width + 1)
    movie = required_module("tifffile").memmap(
        path, shape=(frames, *frame), dtype="uint16", photometric="minisblack"
    )
    for k in range(frames):
        np.add(base[k % len(base)], 10 * (k % 7), out=movie[k])
        movie[k, switches <= k, frame[1] // 2 :] += JUMP
    movie.flush()


def checked_part(path: Path) -> Array:
    if path.suffix == ".tif":
        return required_module("tifffile").imread(path)
    with required_module("h5py").File(path) as file:
        return np.stack([file["data"][k] for k in (0, len(file["data"]) // 2, -1)])


@dataclass(frozen=True)
class Chain:
    name: str
    pipeline: str
    write: Callable[[Path, int, tuple[int, int]], None]
    # The input's, our -o, and each output's with its check.
    source: str
    target: str
    outputs: dict[str, Check]
    peers: tuple[str, str]


TOMOGRAPHY = Chain(
    "tomography",
    f"outliers {chain_peer.THRESHOLD} ! flatfield ! neglog",
    write_scan,
    "scan.h5",
    "clean.h5",
    {"clean.h5": check_quotients},
    ("h5py + CuPy", "h5py + OpenCV + NumPy"),
)
MOVIE = Chain(
    "movie",
    f"normalize x=0:{chain_peer.MARGIN} ! {corners.BILATERAL}"
    f" ! switch-time {chain_peer.WIDTH} direction=rise threshold=mean",
    write_movie,
    "movie.tif",
    "{name}.tif",
    {"time.tif": check_same, "step.tif": check_near_peer},
    ("tifffile + CuPy + NPP", "tifffile + OpenCV + NumPy"),
)


def whole_job(machine: Machine, chain: Chain, gpu: bool, frames: int, shrink: int) -> Measurement:
    """The frames' edges are divided by `shrink`."""
    options = machine.gpu("cuda") if gpu else machine.cpu
    required_module("cupy" if gpu else "cv2")
    frame = (machine.frame[0] // shrink, machine.frame[1] // shrink)
    voxels, peer = frames * frame[0] * frame[1], chain.peers[not gpu]
    machine.need_room(7 * voxels)
    with tempfile.TemporaryDirectory(prefix="voxmill-bench-", dir=machine.scratch) as folder:
        source, outputs = Path(folder, chain.source), [Path(folder, n) for n in chain.outputs]
        chain.write(source, frames, frame)
        flags = [word for key, value in options.items() if value for word in (f"--{key}", value)]
        ours = [machine.command, "run", source, "-o", Path(folder, chain.target), *flags]
        seconds = process_seconds([*ours, chain.pipeline], outputs, 3)
        results = list(map(checked_part, outputs))
        script = [sys.executable, chain_peer.__file__, chain.name, "cupy" if gpu else "numpy"]
        taken = process_seconds([*script, CPU_THREADS, source, *outputs], outputs, 2)
        for result, output in zip(results, outputs, strict=True):
            chain.outputs[output.name](result, checked_part(output), peer)
    unit, work = ("Gvoxel/s", voxels / 1e9) if gpu else ("Mvoxel/s", voxels / 1e6)
    details = {"seconds": seconds, "peer's seconds": taken}
    return Measurement(unit, work / seconds, peer, work / taken, None, details)


ROWS = tuple(
    Row(
        f"{place}/chain/{chain.name}",
        chain.pipeline,
        partial(whole_job, chain=chain, gpu=place == "gpu", frames=frames, shrink=shrink),
    )
    for place, chain, frames, shrink in (
        ("gpu", TOMOGRAPHY, 128, 1),
        ("gpu", MOVIE, 128, 1),
        ("cpu", TOMOGRAPHY, 32, 1),
        ("cpu", MOVIE, 64, 2),
    )
)
