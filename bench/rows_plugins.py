"""Reading through each plug-in, against the library behind it. Both fill the same kind of array."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import vendor_files
from machine import Machine, Row
from measure import Array, Measurement, check_same, in_turns, required_module
from rows_cpu import MILLION, UNIT

import voxmill as vm

SHAPE = (64, 1024, 1024)
# The library may take 15% less time.
BAR = 1 / 1.15
# Each writes the data, and gives the library's name and its way to read it into an array.
Peer = tuple[str, Callable[[Array], object]]
Writer = Callable[[Path, Array], Peer]


def czi(path: Path, data: Array, compression: str | None = None, across: int = 1) -> Peer:
    library = required_module("pylibCZIrw.czi")
    with library.create_czi(str(path), compression_options=compression) as file:
        for n, frame in enumerate(data):
            z, row, column = map(int, np.unravel_index(n, (len(data), across, across)))
            file.write(frame, (column * 922, row * 922), {"Z": z})

    def read(out: Array) -> None:
        with library.open_czi(str(path)) as file:
            for z, plane in enumerate(out):
                plane[...] = file.read(plane={"Z": z})[..., 0]

    return "pylibCZIrw", read


def nd2(path: Path, data: Array, compressed: bool = False) -> Peer:
    library = required_module("nd2")
    frames = data.reshape(-1, 2, *data.shape[1:], 1).transpose(0, 2, 3, 1, 4)
    vendor_files.write_nd2(path, np.ascontiguousarray(frames), "z", compressed)

    def read(out: Array) -> None:
        with library.ND2File(path) as file:
            for z, frame in enumerate(out):
                frame[...] = file.read_frame(z)

    return "nd2", read


def lif(path: Path, data: Array) -> Peer:
    library = required_module("liffile")
    vendor_files.write_lif(path, {"stack": (data, "zyx")})
    return "liffile", lambda out: library.imread(path, out=out)


def nrrd(path: Path, data: Array, encoding: str) -> Peer:
    library = required_module("nrrd")
    library.write(str(path), data, {"encoding": encoding}, compression_level=1, index_order="C")
    return "pynrrd", lambda out: np.copyto(out, library.read(str(path), index_order="C")[0])


def metaimage(path: Path, data: Array, compressed: bool) -> Peer:
    sitk = required_module("SimpleITK")
    sitk.WriteImage(sitk.GetImageFromArray(data), path, compressed, 1)

    def read(out: Array) -> None:
        image = sitk.ReadImage(path)
        np.copyto(out, sitk.GetArrayViewFromImage(image))

    return "SimpleITK", read


def dm(path: Path, data: Array) -> Peer:
    library = required_module("ncempy.io.dm")
    vendor_files.write_dm3(path, data, [(1, "nm")] * 3, 10)
    return "ncempy", lambda out: np.copyto(out, library.dmReader(path)["data"])


def colours(data: Array) -> Array:
    return (np.stack([data, data[::-1], data[:, ::-1]], axis=-1) >> 4).astype(np.uint8)


def jpegs(path: Path, data: Array, side: int) -> Peer:
    pillow = required_module("PIL.Image")
    path.mkdir()
    names = []
    for number, frame in enumerate(colours(data).reshape(-1, side, side, 3)):
        names.append(path / f"f{number}.jpg")
        pillow.fromarray(frame).save(names[-1], quality=90)

    def read(out: Array) -> None:
        for name, frame in zip(names, out, strict=True):
            frame[...] = pillow.open(name)

    return "Pillow", read


def movie(path: Path, data: Array, codec: str, pixels: str, **options: str) -> Peer:
    av = required_module("av")
    vendor_files.write_movie(path, colours(data), codec, pixels, **options)

    def read(out: Array) -> None:
        with av.open(path) as file:
            for frame, into in zip(file.decode(video=0), out, strict=True):
                into[...] = frame.to_ndarray(format="rgb24")

    return "PyAV", read


def reading(machine: Machine, name: str, write: Writer) -> Measurement:
    z, y, x = np.ogrid[tuple(map(slice, SHAPE))]
    data = np.random.default_rng(0).integers(0, 64, SHAPE, np.uint16)
    data += (2000 + 1500 * np.sin((x + 3 * z) / 40) * np.cos(y / 30)).astype(np.uint16)
    with tempfile.TemporaryDirectory(dir=machine.scratch) as folder:
        path = Path(folder, name)
        peer, read = write(path, data)
        image = vm.open(path)
        ours, theirs = (np.zeros(image.shape, image.dtype) for _ in range(2))
        run = partial(vm.run, path, out=ours, **machine.cpu)
        seconds, peer, taken = in_turns(run, {peer: partial(read, theirs)}, 7)
    check_same(ours, theirs, peer)
    return Measurement(UNIT, ours.size / MILLION / seconds, peer, ours.size / MILLION / taken, None)


FILES: dict[str, Writer] = {
    "plain.czi": czi,
    "zstd.czi": partial(czi, compression="zstd1:ExplicitLevel=1"),
    "tiles.czi": partial(czi, across=4),
    "plain.nd2": nd2,
    "deflate.nd2": partial(nd2, compressed=True),
    "plain.lif": lif,
    "plain.nrrd": partial(nrrd, encoding="raw"),
    "gzip.nrrd": partial(nrrd, encoding="gzip"),
    "plain.mha": partial(metaimage, compressed=False),
    "deflate.mha": partial(metaimage, compressed=True),
    "plain.dm3": dm,
    "large-jpegs": partial(jpegs, side=1024),
    "small-jpegs": partial(jpegs, side=256),
    # On several threads, PyAV's encoder cuts each frame into slices.
    "h264.mp4": partial(movie, codec="libx264", pixels="yuv420p", preset="veryfast", threads="1"),
    "h264-slices.mp4": partial(movie, codec="libx264", pixels="yuv420p", preset="veryfast"),
    "mjpeg.avi": partial(movie, codec="mjpeg", pixels="yuvj420p"),
    "plain.avi": partial(movie, codec="rawvideo", pixels="bgr24"),
}

ROWS = tuple(
    Row(f"plugins/read/{name}", "(read only)", partial(reading, name=name, write=write), BAR)
    for name, write in FILES.items()
)
