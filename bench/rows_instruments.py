"""Reading DICOM, FITS and EDF against pydicom, astropy and fabio, from opening to one array."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from machine import Machine, Row
from measure import Array, Measurement, Work, check_same, in_turns, required_module
from rows_cpu import MILLION, UNIT

import voxmill as vm

# Each writes the data into the folder, and gives the peer's name and its way to fill the array.
Writer = Callable[[Path, Array, Array], tuple[str, Work]]


def dicom_of(frames: Array, **attributes: Any) -> Any:
    pydicom = required_module("pydicom")
    made = pydicom.Dataset()
    made.SOPClassUID, made.SeriesInstanceUID = pydicom.uid.MRImageStorage, "1.2.3"
    made.ImageOrientationPatient, made.PixelSpacing = [1, 0, 0, 0, 1, 0], [1, 1]
    made.update(attributes)
    made.set_pixel_data(frames, "MONOCHROME2", 12)
    return made


def classic(folder: Path, data: Array, out: Array, jpeg_2000: bool = False) -> tuple[str, Work]:
    pydicom = required_module("pydicom")
    for z, frame in enumerate(data):
        made = dicom_of(frame, ImagePositionPatient=[0, 0, z])
        if jpeg_2000:
            stream = required_module("imagecodecs").jpeg2k_encode(
                frame, 0, codecformat="j2k", bitspersample=12
            )
            made.PixelData = pydicom.encaps.encapsulate([stream])
            made.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000Lossless
        made.save_as(folder / f"{z}.dcm", enforce_file_format=True)

    def read() -> None:
        for path in folder.iterdir():
            file = pydicom.dcmread(path)
            out[int(file.ImagePositionPatient[2])] = file.pixel_array

    return "pydicom", read


def enhanced(folder: Path, data: Array, out: Array) -> tuple[str, Work]:
    pydicom = required_module("pydicom")
    groups = [pydicom.Dataset() for _ in data]
    for z, group in enumerate(groups):
        group.PlanePositionSequence = [pydicom.Dataset()]
        group.PlanePositionSequence[0].ImagePositionPatient = [0, 0, z]
    made = dicom_of(data, PerFrameFunctionalGroupsSequence=groups)
    made.save_as(folder / "a.dcm", enforce_file_format=True)
    return "pydicom", lambda: np.copyto(out, pydicom.dcmread(folder / "a.dcm").pixel_array)


def frame_by_frame(folder: Path, out: Array, read: Callable[[Path], Array]) -> None:
    for z, path in enumerate(sorted(folder.iterdir())):
        out[z] = read(path)


def fits_series(folder: Path, data: Array, out: Array, tiled: bool = False) -> tuple[str, Work]:
    fits = required_module("astropy.io.fits")
    for z, frame in enumerate(data):
        (fits.CompImageHDU if tiled else fits.PrimaryHDU)(frame).writeto(folder / f"{z:04}.fits")
    return "astropy", partial(frame_by_frame, folder, out, fits.getdata)


def fits_cube(folder: Path, data: Array, out: Array) -> tuple[str, Work]:
    fits = required_module("astropy.io.fits")
    fits.writeto(folder / "a.fits", data)
    return "astropy", lambda: np.copyto(out, fits.getdata(folder / "a.fits"))


def edf_series(folder: Path, data: Array, out: Array, ending: str = "") -> tuple[str, Work]:
    fabio = required_module("fabio")
    for z, frame in enumerate(data):
        fabio.edfimage.EdfImage(frame).write(folder / f"{z:04}.edf{ending}")
    return "fabio", partial(frame_by_frame, folder, out, lambda path: fabio.open(str(path)).data)


def reading(machine: Machine, shape: tuple[int, ...], write: Writer) -> Measurement:
    data = np.random.default_rng(machine.seed).poisson(1000, shape).astype("uint16")
    ours, theirs = np.zeros_like(data), np.zeros_like(data)
    with tempfile.TemporaryDirectory(dir=machine.scratch) as folder:
        peer, read = write(Path(folder), data, theirs)
        job = partial(vm.run, folder, out=ours, **machine.cpu)
        seconds, _, taken = in_turns(job, {peer: read}, 5)
    check_same(ours, data, "what was written")
    check_same(theirs, data, "what was written")
    return Measurement(UNIT, data.size / MILLION / seconds, peer, data.size / MILLION / taken, None)


# In frames of the sizes that the instruments write.
FORMATS: tuple[tuple[str, tuple[int, ...], Writer], ...] = (
    ("dicom-classic", (256, 256, 256), classic),
    ("dicom-enhanced", (256, 256, 256), enhanced),
    ("dicom-jpeg2000", (16, 512, 512), partial(classic, jpeg_2000=True)),
    ("fits-series", (128, 512, 512), fits_series),
    ("fits-cube", (128, 512, 512), fits_cube),
    ("fits-rice", (16, 1024, 1024), partial(fits_series, tiled=True)),
    ("edf-series", (32, 1024, 1024), edf_series),
    ("edf-gzip", (8, 1024, 1024), partial(edf_series, ending=".gz")),
)

ROWS = tuple(
    Row(f"files/read/{name}", "(read only)", partial(reading, shape=shape, write=write), 1)
    for name, shape, write in FORMATS
)
