"""Other libraries read back what we write, with its calibration, for every type a format holds."""

import functools
import re
import subprocess
import sys

import h5py
import mrcfile
import nibabel
import numpy as np
import ome_zarr_models
import pytest
import tifffile
import zarr
from astropy.io import fits
from format_helpers import AWKWARD, TYPES, bytes_read, calibrated_stack, load, noise, same
from PIL import Image

from command_helpers import MIB, PEAK_MEMORY, file_size_limit, names_in

SPACING = [0.5, 3.0, 0.25, 0.125]


def from_hdf5(path):
    with h5py.File(path) as file:
        data = file["data"]
        assert [axis.label for axis in data.dims] == list("tzyx")
        assert data.attrs["voxmill_pipeline"] == "crop x=:"
        return data[...], [data.attrs["spacing"][0], *data.attrs["element_size_um"]]


def from_zarr(path, version):
    group = zarr.open_group(path, mode="r")
    assert group.metadata.zarr_format == version
    image = ome_zarr_models.open_ome_zarr(group)
    assert image.ome_zarr_version == {2: "0.4", 3: "0.5"}[version]
    multiscale = dict(group.attrs).get("ome", group.attrs)["multiscales"][0]
    units = [(axis["name"], axis["unit"]) for axis in multiscale["axes"]]
    assert units == [("t", "second"), *((axis, "micrometer") for axis in "zyx")]
    assert group.attrs["voxmill_pipeline"] == "crop x=:"
    return group["0"][...], multiscale["datasets"][0]["coordinateTransformations"][0]["scale"]


def from_nifti(path, kind=nibabel.Nifti1Image):
    image = nibabel.load(path)
    assert type(image) is kind
    assert image.header.get_xyzt_units() == ("micron", "sec")
    assert b"crop x=:" in image.header.extensions[0].get_content()
    return np.asarray(image.dataobj).T, image.header.get_zooms()[::-1]


def from_mrc(path):
    assert mrcfile.validate(path)
    with mrcfile.open(path) as file:
        assert file.get_labels()[1].strip() == "voxmill_pipeline: crop x=:"
        return file.data.copy(), [0.5, *(file.voxel_size[axis] / 1e4 for axis in "zyx")]


def from_fits(path):
    with fits.open(path) as file:
        file.verify("exception")
        header = file[0].header
        assert "voxmill_pipeline: crop x=:" in header["HISTORY"]
        axes = [(header[f"CTYPE{n}"], header[f"CUNIT{n}"]) for n in (4, 3, 2, 1)]
        assert axes == [("T", "s"), ("Z", "um"), ("Y", "um"), ("X", "um")]
        voxels = file[0].data
        return voxels.astype(voxels.dtype.newbyteorder("=")), [
            header[f"CDELT{n}"] for n in (4, 3, 2, 1)
        ]


def from_ome_tiff(path):
    with tifffile.TiffFile(path) as tiff:
        pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        sizes = [pixels[f"PhysicalSize{axis}"] for axis in "ZYX"]
        return tiff.asarray(), [pixels["TimeIncrement"], *sizes]


OUTPUTS = [
    ("out.h5", [], from_hdf5),
    *(("out.nxs", ["--compress", c], from_hdf5) for c in ("gzip:2", "zstd", "blosc")),
    *(
        (
            "out.zarr",
            ["--format-version", v, "--compress", c],
            functools.partial(from_zarr, version=v),
        )
        for v in (2, 3)
        for c in ("blosc", "zstd", "gzip", "none")
    ),
    ("out.nii", [], from_nifti),
    ("out.nii.gz", [], from_nifti),
    ("out.nii.gz", ["--format-version", 2], lambda path: from_nifti(path, nibabel.Nifti2Image)),
    ("out.ome.tif", [], from_ome_tiff),
    ("out.npy", [], lambda path: (np.load(path), SPACING)),
    ("out.mrc", [], from_mrc),
    ("out.fits", [], from_fits),
]
NAMES = [
    "out.h5",
    "out.ome.zarr",
    "out.nii",
    "out.nii.gz",
    "out.npy",
    "out.mrc",
    "out.fits",
    "f{z}.png",
]


def test_every_format_that_is_written_has_a_round_trip(voxmill, tmp_path):
    np.save(tmp_path / "in.npy", noise((5, 7)))
    line = voxmill.error("run", tmp_path / "in.npy", "-o", tmp_path / "out.unknown", status=2)
    registry = re.search("use one of (.*) for an image", line)[1].split(", ")
    assert ".fits" in registry
    for extension in registry:
        assert any(name.endswith(extension) for name in [*NAMES, *(row[0] for row in OUTPUTS)])


@pytest.mark.parametrize(("name", "options", "read"), OUTPUTS)
def test_every_type_and_its_calibration(voxmill, tmp_path, name, options, read):
    for dtype in TYPES:
        voxels = noise((2, 3, 5, 7), dtype)
        source = calibrated_stack(tmp_path / "in.h5", voxels, "tzyx", SPACING, "um")
        job = ("run", source, "-o", tmp_path / name, "--overwrite", *options, "crop x=:")
        if name == "out.mrc" and dtype not in ("int8", "int16", "uint16", "float32"):
            assert f"cannot hold {dtype}: end the pipeline with 'convert" in voxmill.error(
                *job, status=2
            )
            continue
        assert not voxmill(*job).stderr
        found, spacing = read(tmp_path / name)
        same(found, voxels)
        assert list(spacing) == pytest.approx(SPACING)
    source = calibrated_stack(tmp_path / "in.h5", noise((2, 3, 5, 7)), "tzyx", SPACING, "um")
    voxmill("run", source, "-o", tmp_path / name, "--overwrite", *options)
    ours = voxmill.json("info", tmp_path / name)
    scale = {"out.mrc": [0, 1e4, 1e4, 1e4], "out.npy": [0] * 4}.get(name, 1)
    assert [ours["spacing"].get(a, 0) for a in "tzyx"] == pytest.approx(np.multiply(SPACING, scale))
    same(load(voxmill, tmp_path, tmp_path / name), noise((2, 3, 5, 7)))


@pytest.mark.parametrize(
    ("name", "order"), [("o.zarr", "tczyx"), ("o.nii", "ctzyx"), ("o.h5", "xczty")]
)
def test_writers_transpose_where_the_format_fixes_the_order(voxmill, tmp_path, name, order):
    voxels = noise((6, 2, 3, 4, 5))
    source = calibrated_stack(tmp_path / "in.h5", voxels, "xczty", [1, 0, 2, 3, 4], "mm")
    voxmill("run", source, "-o", tmp_path / name)
    info = voxmill.json("info", tmp_path / name)
    assert (info["axes"], info["unit"]) == (order, "mm")
    assert info["spacing"] == {"x": 1, "z": 2, "t": 3, "y": 4}
    same(load(voxmill, tmp_path, tmp_path / name), np.einsum(f"xczty->{order}", voxels))


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_png_frames(voxmill, tmp_path, dtype):
    voxels = noise((3, 5, 7), dtype)
    source = calibrated_stack(tmp_path / "in.h5", voxels, "zyx", [1, 0.5, 0.25], "um")
    voxmill("run", source, "-o", tmp_path / "f" / "{z}.png", "crop x=:")
    for z, frame in enumerate(voxels):
        with Image.open(tmp_path / "f" / f"{z}.png") as image:
            same(np.asarray(image), frame)
            assert image.info["dpi"] == pytest.approx((25400 / 0.25, 25400 / 0.5))
            assert image.info["voxmill_pipeline"] == "crop x=:"
    same(load(voxmill, tmp_path, tmp_path / "f"), voxels)
    assert voxmill.json("info", tmp_path / "f")["spacing"] == pytest.approx({"y": 0.5, "x": 0.25})


def test_three_channels_are_an_rgb_png(voxmill, tmp_path):
    voxels = noise((3, 5, 7), "uint8")
    np.save(tmp_path / "in.npy", voxels)
    voxmill("run", tmp_path / "in.npy", "--axes", "cyx", "-o", tmp_path / "out.png")
    same(np.asarray(Image.open(tmp_path / "out.png")), np.moveaxis(voxels, 0, -1))


@pytest.mark.parametrize(
    ("name", "axes", "options", "advice"),
    [
        ("o.png", "zyx", ["convert float32"], "'rescale uint8'"),
        ("o.png", "zyx", [], "{z:04d}"),
        ("o.png", "cyx", [], "{c:04d}"),
        ("o.mrc", "cyx", [], "'crop c=0'"),
        ("o.zarr", "pyx", [], "'crop p=0'"),
        ("o.zarr", "tyx", ["project max axis=y"], "write .h5"),
        ("o{z}.zarr", "zyx", [], "leave out the field"),
        ("o.npy", "zyx", ["--compress", "zstd"], "leave out --compress"),
        ("o.nii", "zyx", ["--compress", "gzip"], ".nii.gz"),
        ("o.nii", "zyx", ["--format-version", "1"], "--format-version 2"),
        ("o.h5", "zyx", ["--compress", "lzw"], "unknown compression"),
        ("o.tif", "zyx", ["--format-version", "2"], "no versions"),
        ("o.tif::/data", "zyx", [], "write HDF5"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(voxmill, tmp_path, name, axes, options, advice):
    np.save(tmp_path / "in.npy", noise((2, 2, 40000)))
    job = ("run", tmp_path / "in.npy", "--axes", axes, "-o", tmp_path / "new" / name, *options)
    assert advice in voxmill.error(*job, status=2)
    assert names_in(tmp_path) == ["in.npy"]


@pytest.mark.parametrize("name", NAMES)
def test_awkward_paths_and_upper_case(voxmill, tmp_path, name):
    voxels = noise((3, 5, 7))
    np.save(tmp_path / "in.npy", voxels)
    out = tmp_path / AWKWARD / f"{AWKWARD}{name.upper()}"
    voxmill("run", tmp_path / "in.npy", "-o", out)
    same(load(voxmill, tmp_path, out.parent if "{" in name else out), voxels)
    assert "--overwrite" in voxmill.error("run", tmp_path / "in.npy", "-o", out, status=1)
    itself = voxmill.error(
        "run", out.parent if "{" in name else out, "-o", out, "--overwrite", status=1
    )
    assert "also an input" in itself


@pytest.mark.parametrize("name", [*NAMES, "packed.h5"])
def test_a_failed_write_leaves_the_older_output(voxmill, tmp_path, name):
    np.save(tmp_path / "small.npy", noise((3, 5, 7)))
    np.save(tmp_path / "large.npy", noise((3, 700, 700)))
    out = tmp_path / "out" / name
    options = ("-o", out, "--overwrite", "--devices", "cpu") + ("--compress", "zstd") * (
        name == "packed.h5"
    )
    voxmill("run", tmp_path / "small.npy", *options)
    before = names_in(out.parent)
    line = voxmill.error(
        "run", tmp_path / "large.npy", *options, status=1, preexec_fn=file_size_limit(600_000)
    )
    assert "cannot write" in line
    # A pyramid's small levels fit the limit, and finished files are kept for --resume.
    kept = [f"{name}.partial"] * (f"{name}.partial: add --resume" in line)
    assert names_in(out.parent) == before + kept
    same(load(voxmill, tmp_path, out.parent if "{" in name else out), noise((3, 5, 7)))


@pytest.mark.parametrize("name", ["o.zarr", "o.h5", "o.nii.gz"])
def test_tiles_that_cut_across_the_output_chunks(voxmill, tmp_path, device, name):
    voxels = noise((3, 700, 1501))
    np.save(tmp_path / "in.npy", voxels)
    options = ("--devices", f"{device},{device}", "--memory", "1M", "--compress", "gzip:1")
    voxmill("run", tmp_path / "in.npy", "-o", tmp_path / name, *options)
    same(load(voxmill, tmp_path, tmp_path / name), voxels)


@pytest.fixture(scope="module")
def compressed(tmp_path_factory, voxmill):
    """Frames of 512 KiB, in each format that compresses them."""
    folder = tmp_path_factory.mktemp("compressed")
    voxels = np.random.default_rng(0).integers(0, 1000, (48, 512, 512), np.uint16)
    np.save(folder / "in.npy", voxels)
    for name in "in.h5", "in.zarr", "in.nii.gz":
        voxmill("run", folder / "in.npy", "-o", folder / name, "--compress", "gzip:1")
    voxmill("run", folder / "in.npy", "-o", folder / "png" / "{z}.png", "--compress", "deflate:1")
    return folder, voxels


@pytest.mark.parametrize("name", ["in.h5", "in.zarr", "in.nii.gz", "png"])
def test_tiles_that_cut_across_the_chunks_decompress_them_once(voxmill, compressed, tmp_path, name):
    folder, voxels = compressed
    options = ("-o", tmp_path / "o.npy", "--memory", "2M", "--devices", "cpu", "project median")
    fetched = bytes_read(voxmill.words("run", folder / name, *options))
    same(np.load(tmp_path / "o.npy"), np.median(voxels, 0).astype("float32"))
    # The compressed file and its spill. Each of the dozens of tiles would fetch the whole file.
    assert voxels.nbytes / 2 < fetched < 2 * voxels.nbytes


@pytest.mark.parametrize("name", ["big.zarr", "big.h5", "big.nii.gz"])
def test_the_memory_cap_holds(voxmill, tmp_path, name):
    with (tmp_path / "zeros.raw").open("wb") as file:
        file.truncate(256 * MIB)
    options = ("--memory", "16M", "--devices", "cpu", "--compress", "gzip:1")
    writing = (
        tmp_path / "zeros.raw",
        "--raw",
        "uint16:128,1024,1024",
        "-o",
        tmp_path / name,
        *options,
    )
    reading = (tmp_path / name, "-o", tmp_path / "o.npy", *options[:4], "project max")
    for job in writing, reading:
        words = [sys.executable, "-S", "-c", PEAK_MEMORY, *voxmill.words("run", *job)]
        assert int(subprocess.check_output(words)) < (16 + 64) * MIB
    same(np.load(tmp_path / "o.npy"), np.zeros((1024, 1024), "uint16"))


@pytest.mark.parametrize("extension", ["tif", "ome.tif", "h5", "npy", "mrc", "nii", "png", "fits"])
def test_a_series_of_slices_reads_back_as_the_stack(voxmill, tmp_path, extension):
    voxels = noise((3, 6, 8))
    source = calibrated_stack(tmp_path / "in.h5", voxels, "zyx", [3, 2, 1], "um")
    voxmill("run", source, "-o", tmp_path / "f" / f"{{z}}.{extension}")
    info = voxmill.json("info", tmp_path / "f")
    assert info["axes"] == "zyx"
    same(load(voxmill, tmp_path, tmp_path / "f"), voxels)
    if extension in ("h5", "mrc", "nii"):
        assert info["spacing"]["z"] == pytest.approx(3 * info["spacing"]["x"])


@pytest.mark.parametrize(
    ("axes", "name"),
    [
        *(("tzyx", f"{{{a}}}.{e}") for a in "tz" for e in ("h5", "npy", "mrc", "nii.gz")),
        ("ptyx", "{p}.h5"),
        ("tcyx", "{t}.h5"),
    ],
)
def test_a_series_goes_on_along_the_axis_that_it_numbers(voxmill, tmp_path, axes, name):
    voxels = noise((4, 3, 6, 8))
    source = calibrated_stack(tmp_path / "in.h5", voxels, axes, [0, 0, 2, 1], "um")
    voxmill("run", source, "-o", tmp_path / "f" / name)
    assert voxmill.json("info", tmp_path / "f")["axes"] == axes
    same(load(voxmill, tmp_path, tmp_path / "f"), voxels)
