"""Reading compressed files against the libraries that own them, and jobs that cut across chunks."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from machine import CPU_THREADS, Machine, Row
from measure import Array, Measurement, Work, WrongResult, check_same, in_turns, required_module
from rows_cpu import MILLION, UNIT, noise

import voxmill as vm

STACKS = 4
# Beyond this, the planner is meant to spill.
MOST_READINGS = 2.5
# Each writes the data, and gives the peer's ways to read it into an array.
Writer = Callable[[Path, Array, Array], Mapping[str, Work]]


def by_tifffile(path: Path, data: Array, out: Array) -> Mapping[str, Work]:
    tifffile = required_module("tifffile")
    required_module("imagecodecs")
    tifffile.imwrite(path, data, photometric="minisblack", compression="zlib")
    return {"tifffile": partial(tifffile.imread, path, out=out, maxworkers=CPU_THREADS)}


def by_h5py(path: Path, data: Array, out: Array) -> Mapping[str, Work]:
    h5py = required_module("h5py")
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=data, chunks=(1, *data.shape[1:]), compression="gzip")

    def read() -> None:
        with h5py.File(path) as file:
            file["data"].read_direct(out)

    return {"h5py": read}


def by_zarr(path: Path, data: Array, out: Array) -> Mapping[str, Work]:
    zarr, numcodecs = required_module("zarr"), required_module("numcodecs")
    chunks, blosc = (1, 1024, 1024), numcodecs.Blosc()
    zarr.create_array(path, data=data, chunks=chunks, compressors=blosc, zarr_format=2)
    buffer = zarr.core.buffer.default_buffer_prototype().nd_buffer.from_numpy_array(out)
    return {"zarr": lambda: zarr.open_array(path, mode="r").get_basic_selection(..., out=buffer)}


def by_nibabel(path: Path, data: Array, out: Array) -> Mapping[str, Work]:
    nibabel = required_module("nibabel")
    nibabel.Nifti1Image(data.T, np.eye(4)).to_filename(path)
    return {"nibabel": lambda: np.copyto(out, np.asarray(nibabel.load(path).dataobj).T)}


@contextmanager
def stored(
    machine: Machine, name: str, write: Writer
) -> Iterator[tuple[Path, Array, Array, Mapping[str, Work]]]:
    """The file, its voxels, and the array that the peer's forms fill."""
    data = np.tile(noise(machine.frame).astype("uint16"), (STACKS, 1, 1))
    theirs = np.zeros_like(data)
    with tempfile.TemporaryDirectory(dir=machine.scratch) as folder:
        path = Path(folder, name)
        yield path, data, theirs, write(path, data, theirs)


def reading(machine: Machine, name: str, write: Writer) -> Measurement:
    with stored(machine, name, write) as (path, data, theirs, forms):
        ours = np.zeros_like(data)
        seconds, peer, taken = in_turns(partial(vm.run, path, out=ours, **machine.cpu), forms, 9)
    check_same(ours, data, "what was written")
    check_same(theirs, data, "what was written")
    return Measurement(UNIT, data.size / MILLION / seconds, peer, data.size / MILLION / taken, None)


def bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def across_chunks(machine: Machine, name: str, write: Writer) -> Measurement:
    """Each tile needs a few rows of every frame. With room for all, there is only one tile."""
    with stored(machine, name, write) as (path, data, _, _):
        cut, whole = (np.zeros(data.shape[1:], "float32") for _ in range(2))
        run = partial(vm.project, path, "median", scratch=path.parent, **machine.cpu)
        tight = partial(run, out=cut, memory="16M")
        seconds, peer, taken = in_turns(tight, {"uncapped": partial(run, out=whole)}, 1)
        report: dict[str, Any] = {}
        before = bytes_read()
        tight(report=report)
        fetched = bytes_read() - before
        size = sum(file.stat().st_size for file in (path, *path.rglob("*")))
    check_same(cut, whole, "the uncapped run")
    # A second pass reads the spill.
    times = (fetched - (report["passes"] - 1) * data.nbytes) / size
    if times > MOST_READINGS:
        raise WrongResult(f"the file was decompressed {times:.1f} times")
    details = {"tiles": report["devices"][0]["tiles"], "times decompressed": times}
    rates = (data.size / MILLION / time for time in (seconds, taken))
    return Measurement(UNIT, next(rates), peer, next(rates), None, details)


FORMATS = (
    ("deflate.tif", by_tifffile, 1),
    ("gzip.h5", by_h5py, 1.5),
    ("blosc.zarr", by_zarr, 1),
    ("gzip.nii.gz", by_nibabel, None),
)

ROWS = (
    *(
        Row(f"files/read/{name}", "(read only)", partial(reading, name=name, write=write), bar)
        for name, write, bar in FORMATS
    ),
    *(
        Row(
            f"files/across/{name}", "project median", partial(across_chunks, name=name, write=write)
        )
        for name, write, _ in FORMATS
    ),
)
