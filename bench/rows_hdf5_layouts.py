"""Reading Imaris, BigDataViewer and Dectris files against h5py with hdf5plugin."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from machine import Machine, Row
from measure import Array, Measurement, check_same, in_turns, required_module
from rows_cpu import MILLION, UNIT

import voxmill as vm

PARTS = 4
# Each writes the parts, and gives the name to open, the HDF5 file and the parts' paths in it.
Writer = Callable[[Path, Array], tuple[Path, Path, list[str]]]


def write_parts(path: Path, names: list[str], parts: Array, **options: Any) -> None:
    with required_module("h5py").File(path, "w") as file:
        for name, part in zip(names, parts, strict=True):
            file.create_dataset(name, data=part, **options)
        file["s00/resolutions"] = np.ones((1, 3))


def imaris(folder: Path, parts: Array, lz4: bool) -> tuple[Path, Path, list[str]]:
    names = [f"DataSet/ResolutionLevel 0/TimePoint {t}/Channel 0/Data" for t in range(PARTS)]
    codec = required_module("hdf5plugin").LZ4() if lz4 else {"compression": 2}
    chunks = np.minimum((8, 256, 256), parts.shape[1:])
    write_parts(folder / "a.ims", names, parts, chunks=tuple(chunks), shuffle=lz4, **codec)
    return folder / "a.ims", folder / "a.ims", names


def big_data_viewer(folder: Path, parts: Array) -> tuple[Path, Path, list[str]]:
    names = [f"t{t:05}/s00/0/cells" for t in range(PARTS)]
    options = {"chunks": (4, 32, 32), "scaleoffset": 0, "compression": 6}
    write_parts(folder / "a.h5", names, parts.view("int16"), **options)
    (folder / "a.xml").write_text(
        '<SpimData><SequenceDescription><ImageLoader format="bdv.hdf5"><hdf5>a.h5</hdf5>'
        "</ImageLoader><ViewSetups><ViewSetup><id>0</id></ViewSetup></ViewSetups><Timepoints>"
        f"<first>0</first><last>{PARTS - 1}</last></Timepoints></SequenceDescription></SpimData>"
    )
    return folder / "a.xml", folder / "a.h5", names


def dectris(folder: Path, parts: Array, codec: str) -> tuple[Path, Path, list[str]]:
    h5py, plugins = required_module("h5py"), required_module("hdf5plugin")
    names = [f"entry/data/data_{number + 1:06}" for number in range(PARTS)]
    options = plugins.LZ4() if codec == "plain-lz4" else plugins.Bitshuffle(cname=codec)
    with h5py.File(folder / "master.h5", "w") as master:
        for number, name in enumerate(names):
            block = folder / f"data_{number}.h5"
            chunks = (1, *parts.shape[2:])
            write_parts(block, ["data"], parts[number : number + 1], chunks=chunks, **options)
            master[name] = h5py.ExternalLink(block.name, "data")
    return folder / "master.h5", folder / "master.h5", names


def reading(machine: Machine, write: Writer, dtype: str) -> Measurement:
    h5py = required_module("h5py")
    required_module("hdf5plugin")
    volume = np.random.default_rng(0).poisson(20, (16, *machine.frame[-2:])).astype(dtype)
    parts = np.stack([volume + number for number in range(PARTS)])
    ours, theirs = np.zeros_like(parts), np.zeros_like(parts)
    with tempfile.TemporaryDirectory(dir=machine.scratch) as folder:
        path, holder, names = write(Path(folder), parts)

        def by_h5py() -> None:
            with h5py.File(holder) as file:
                for name, part in zip(names, theirs, strict=True):
                    file[name].read_direct(part.view(file[name].dtype))

        by_us = partial(vm.run, path, out=ours.reshape(vm.open(path).shape), **machine.cpu)
        seconds, peer, taken = in_turns(by_us, {"h5py": by_h5py}, 5)
    check_same(ours, parts, "what was written")
    check_same(theirs, parts, "what was written")
    millions = parts.size / MILLION
    return Measurement(UNIT, millions / seconds, peer, millions / taken, None)


LAYOUTS: dict[str, tuple[Writer, str]] = {
    "imaris-gzip": (partial(imaris, lz4=False), "uint16"),
    "imaris-lz4": (partial(imaris, lz4=True), "uint16"),
    "bdv": (big_data_viewer, "uint16"),
    "dectris-bitshuffle-lz4": (partial(dectris, codec="lz4"), "uint32"),
    "dectris-bitshuffle-lz4-uint16": (partial(dectris, codec="lz4"), "uint16"),
    "dectris-bitshuffle-zstd": (partial(dectris, codec="zstd"), "uint32"),
    "dectris-lz4": (partial(dectris, codec="plain-lz4"), "uint32"),
}

ROWS = tuple(
    Row(f"files/read/{name}", "(read only)", partial(reading, write=write, dtype=dtype), 1)
    for name, (write, dtype) in LAYOUTS.items()
)
