"""docs/limits.md: at a limit a job works, and beyond it, or for an absurd header, it is refused."""

import gzip
import json
import resource
import struct
import subprocess
import sys
import zlib

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
from format_helpers import load, noise, same
from scipy import ndimage

from command_helpers import MIB, PEAK_MEMORY, names_in

CPU = ("--devices", "cpu", "--threads", 1)
STACK = noise((4, 5, 6))
GIB = 2**30


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("stack.npy", STACK)
    return tmp_path


def small_machine():
    """The first limit catches a block that is asked for but never touched."""
    resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.fixture
def refusal(voxmill, folder):
    """The one line with which a command fails, having used little memory and left nothing."""

    def run(*arguments, status=1):
        before = names_in(folder)
        words = voxmill.words(*arguments, *(CPU if arguments[0] == "run" else ()))
        result = subprocess.run(
            [sys.executable, "-S", "-c", PEAK_MEMORY, *words],
            capture_output=True,
            text=True,
            preexec_fn=small_machine,
            check=False,
        )
        assert (result.returncode, result.stderr.count("\n")) == (status, 1), result.stderr
        assert int(result.stdout) < 64 * MIB
        assert names_in(folder) == before
        return result.stderr

    return run


def write_sparse(path, start, size):
    with open(path, "wb") as file:
        file.write(start)
        file.truncate(size)


def npy_bytes(shape, header_bytes=118):
    header = str({"descr": "<u2", "fortran_order": False, "shape": shape}).ljust(header_bytes)
    return b"\x93NUMPY\2\0" + struct.pack("<I", header_bytes) + header.encode() + STACK.tobytes()


def mrc_bytes(length, extended_bytes=0):
    words = np.zeros(256, "<i4")
    words[:4], words[16:19], words[23] = (length, length, length, 1), (1, 2, 3), extended_bytes
    return words.tobytes() + bytes(16)


def nifti_bytes(shape):
    header = nibabel.Nifti2Header()
    header.set_data_shape(shape)
    return header.binaryblock + bytes(64)


def png_bytes(height, width, rows=b"\0\0"):
    chunks = [
        b"IHDR" + struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(rows, 9),
        b"IEND",
    ]
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def tiff_bytes(**changes):
    """One page of 8 bytes. A tag has one value, or a count and an offset."""
    page = {"ImageWidth": 2, "ImageLength": 2, "BitsPerSample": 16, "StripOffsets": 8}
    tags = {
        tifffile.TIFF.TAGS[name]: value if isinstance(value, tuple) else (1, value)
        for name, value in (page | {"StripByteCounts": 8} | changes).items()
    }
    entries = b"".join(struct.pack("<2H2I", tag, 4, *tags[tag]) for tag in sorted(tags))
    return struct.pack("<4sI8xH", b"II*\0", 16, len(tags)) + entries + bytes(4)


def ome_xml(depth=4, attributes="", notes=""):
    return (
        f'<OME><Image><Pixels DimensionOrder="XYZCT" Type="uint16" SizeX="6" SizeY="5" SizeC="1" '
        f'SizeT="1" SizeZ="{depth}" {attributes}><TiffData/></Pixels></Image>{notes}</OME>'
    )


def described_tiff(description):
    options = {"description": description, "metadata": None, "photometric": "minisblack"}
    tifffile.imwrite("a.tif", STACK, **options)
    return "a.tif"


def empty_zarr(folder, shape, chunks, codec=None):
    folder.mkdir(parents=True)
    about = {"shape": shape, "chunks": chunks, "dtype": "<u2", "compressor": codec}
    (folder / ".zarray").write_text(json.dumps(about | {"zarr_format": 2, "fill_value": 7}))
    return folder


def empty_hdf5(shape, **options):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", shape, "u2", **options)
    return "a.h5"


def test_axes(voxmill, refusal, folder):
    for axes in 6, 7:
        shape = (2,) * axes
        np.save(f"{axes}.npy", np.ones(shape, "u2"))
        nibabel.save(nibabel.Nifti1Image(np.ones(shape, "u2"), None), f"{axes}.nii")
        write_sparse(f"{axes}.raw", b"", 2**axes)
        inputs = [
            [f"{axes}.npy"],
            [f"{axes}.nii"],
            [empty_zarr(folder / f"{axes}.zarr", shape, shape)],
            [empty_hdf5(shape) + "::/data"],
            [f"{axes}.raw", "--raw", "uint8:" + ",".join("2" * axes)],
        ]
        for words in inputs:
            if axes == 6:
                assert voxmill.json("info", *words)["shape"] == list(shape)
            else:
                assert "6 axes" in refusal("info", *words, status=2 if "--raw" in words else 1)


def test_voxels(voxmill, refusal, folder):
    store = empty_zarr(folder / "most.zarr", (2**16, 2**20, 2**20), (1, 8, 8))
    corner = load(voxmill, folder, store, pipeline="crop z=-1 y=-2: x=-2:", warning="no chunk")
    same(corner, np.full((2, 2), 7, "u2"))
    shape = (2**16 + 1, 2**20, 2**20)
    for name in empty_zarr(folder / "a.zarr", shape, (1, 8, 8)), empty_hdf5(shape, chunks=True):
        said = refusal("info", name)
        assert str(name) in said and "more than 2^56 voxels" in said


def chain(step, count):
    return " ! ".join([step] * count)


# The last value that is taken, the first that is not, and what is said of that.
PIPELINE_LIMITS = [
    (chain("add 1", 256), chain("add 1", 257), "at most 256 steps"),
    (
        chain("bilateral 1 delta=1 iterations=195", 21),
        chain("bilateral 1 delta=1 iterations=128", 32),
        "bilateral: a pipeline has at most 4096 operations",
    ),
    (chain("add stack.npy", 31), chain("add stack.npy", 32), "at most 31 images"),
    (
        " ! ".join(f"add 1 ! write {n}.npy" for n in range(31)),
        " ! ".join(f"add 1 ! write {n}.npy" for n in range(32)),
        "at most 32 outputs",
    ),
    ("median 1,32767", "median 1,32768", "median: size must be at most 32767"),
    ("median 16384", "median 16385", "median: size 16385 holds more than 2^28 voxels"),
    ("outliers 1 size=1,32767", "outliers 1 size=32768", "outliers: size must be at most 32767"),
    ("gaussian 16384", "gaussian 16385", "gaussian: sigma 16385 with truncate 4 gives a radius"),
    ("bilateral 1 delta=1 radius=4096", "bilateral 1639 delta=1", "a radius above 4096"),
    ("bilateral 1 delta=1 iterations=200", "bilateral 1 delta=1 iterations=201", "at most 200"),
    ("histogram 16777216", "histogram 16777217", "histogram: bins must be at most 16777216"),
    ("stats percentiles=" + "5," * 31 + "5", "stats percentiles=" + "5," * 32 + "5", "up to 32"),
]


@pytest.mark.parametrize(("most", "beyond", "cause"), PIPELINE_LIMITS, ids=lambda text: text[:24])
def test_pipeline_limits(voxmill, refusal, most, beyond, cause):
    """The widest windows take minutes, so these are only planned."""
    job = ("run", "stack.npy", "-o", "out.h5")
    assert "cpu" in voxmill(*job, *CPU, "--memory", "8G", "--explain", most).stdout
    assert cause in refusal(*job, beyond, status=2)


def test_large_settings_give_right_results(voxmill, folder):
    def result(pipeline):
        return load(voxmill, folder, "stack.npy", pipeline=pipeline, options=CPU)

    same(result(chain("add 1", 256)), STACK.astype("f4") + 256)
    padded = np.pad(STACK, ((0, 0), (50, 50), (50, 50)), "wrap")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (101, 101), (1, 2))
    same(result("median 101 border=wrap"), np.median(windows, (3, 4)).astype("u2"))
    expected = ndimage.gaussian_filter(STACK.astype(float), (0, 300, 300))
    np.testing.assert_allclose(result("gaussian 300"), expected, rtol=1e-5)
    voxmill("run", "stack.npy", "-o", "out.json", *CPU, "histogram 1e6 range=0,1e6")
    counts = json.loads((folder / "out.json").read_text())["counts"]
    assert counts == np.bincount(STACK.ravel(), minlength=10**6).tolist()


def test_groups_and_their_bins(voxmill, refusal, folder):
    job = ("run", empty_zarr(folder / "a.zarr", (2**21, 1, 1), (64, 1, 1)), "-o", "out.h5")
    assert "cpu" in voxmill(*job, *CPU, "--explain", "crop z=:1048576 ! stats per=z").stdout
    assert "more than 2^20 groups" in refusal(*job, "crop z=:1048577 ! stats per=z", status=2)
    assert "2^30 counters" in refusal(*job, "crop z=:65 ! histogram 16777216 per=z", status=2)


def test_pipeline_text(voxmill, refusal, folder):
    (folder / "steps.txt").write_text("add 1".ljust(MIB))
    options = ("--pipeline", "steps.txt")
    voxmill("run", "stack.npy", "-o", "sum.npy", *options)
    same(np.load("sum.npy"), STACK.astype("f4") + 1)
    (folder / "steps.txt").write_text("add 1".ljust(MIB + 1))
    job = ("run", "stack.npy", "-o", "out.npy")
    assert "steps.txt: too large" in refusal(*job, *options)
    piped = voxmill.error(
        *job, "--pipeline", "/dev/stdin", status=1, stdin=None, input=" " * 2 * MIB
    )
    assert "(over 1 MiB)" in piped
    assert "at most 1 MiB" in refusal(*job, "add", *["1" * 100_000] * 11, status=2)


@pytest.mark.parametrize(
    ("name", "path", "limit", "words"),
    [
        ("@a.txt", "a.txt", 256 * MIB, "256 MiB"),
        ("a.zarr", "a.zarr/zarr.json", 256 * MIB, "256 MiB"),
    ],
)
def test_text_files(refusal, folder, name, path, limit, words):
    """At the limit the file is looked into, but only as far as its first zero byte."""
    (folder / path).parent.mkdir(exist_ok=True)
    write_sparse(path, b"1\n" * 5000, limit)
    assert f"{path}: not a text file" in refusal("info", name)
    write_sparse(path, b"1\n" * 5000, limit + 1)
    assert f"{path}: too large for a text file of its kind (over {words})" in refusal("info", name)


def test_a_table_of_any_size_is_looked_into(refusal, folder):
    write_sparse("a.csv", b"1\n" * 5000, 3 * GIB)
    assert "a.csv: not a text file" in refusal("info", "a.csv")


def test_sidecar_beyond_the_limit_is_left_out(voxmill, folder):
    voxmill("run", "stack.npy", "-o", "a.nii")
    write_sparse("a.json", b"{}", 256 * MIB + 1)
    same(load(voxmill, folder, "a.nii", warning="a.json: too large"), STACK)


def test_npy_header(voxmill, refusal, folder):
    (folder / "a.npy").write_bytes(npy_bytes(STACK.shape, 2**16))
    same(load(voxmill, folder, "a.npy"), STACK)
    (folder / "a.npy").write_bytes(npy_bytes(STACK.shape, 2**16 + 1))
    assert "a.npy: its header is over 64 KiB" in refusal("info", "a.npy")


def test_ome_xml(voxmill, refusal):
    notes = '<M K="well">A1</M>' * 500_000
    name = described_tiff(ome_xml(attributes='PhysicalSizeZ="3"', notes=notes))
    assert voxmill.json("info", name)["spacing"] == {"z": 3}
    described_tiff('<OME><BinaryOnly MetadataFile="a.ome"/></OME>')
    write_sparse("a.ome", b"<OME>", 2 * GIB + 1)
    assert "a.ome: its description or OME-XML is over 2 GiB" in refusal("info", name)


def test_png_sides(voxmill, refusal, folder):
    (folder / "a.png").write_bytes(png_bytes(8, 10**6, bytes(8 * (10**6 + 1))))
    same(load(voxmill, folder, "a.png"), np.zeros((8, 10**6), "u1"))
    (folder / "a.png").write_bytes(png_bytes(1, 10**6 + 1, bytes(10**6 + 2)))
    assert "at most 1000000 pixels" in refusal("info", "a.png")


@pytest.mark.parametrize("compression", ["packbits", "zlib", "lzw", "zstd", "lzma"])
def test_blank_tiff_is_not_taken_for_absurd(voxmill, compression):
    blank = np.zeros((2048, 4096), "u1")
    tifffile.imwrite("a.tif", blank, compression=compression, rowsperstrip=len(blank))
    assert voxmill.json("info", "a.tif")["shape"] == list(blank.shape)


HUGE_PAGE = {"ImageWidth": 10**6, "ImageLength": 10**6}
HUGE_TILE = {"TileWidth": 2**15, "TileLength": 2**15}
ABSURD_FILES = {
    "shape.npy": (npy_bytes((10**5,) * 3), "truncated"),
    "endless.npy": (npy_bytes((10**30, 10**30)), "2^56"),
    "header.npy": (b"\x93NUMPY\2\0\xff\xff\xff\xff", "over 64 KiB"),
    "shape.npy.gz": (gzip.compress(npy_bytes((10**5,) * 3)), "truncated"),
    "shape.mrc": (mrc_bytes(10**5), "truncated"),
    "endless.mrc": (mrc_bytes(2**31 - 1), "2^56"),
    "header.mrc": (mrc_bytes(2, 2**31 - 1), "truncated"),
    "shape.nii": (nifti_bytes((10**5,) * 3), "truncated"),
    "endless.nii.gz": (gzip.compress(nifti_bytes((2**62,) * 3)), "2^56"),
    "shape.png": (png_bytes(10**6, 10**6), "truncated"),
    "endless.png": (png_bytes(2**31 - 1, 2**31 - 1), "at most 1000000 pixels"),
    "page.tif": (tiff_bytes(**HUGE_PAGE), "truncated"),
    "tile.tif": (tiff_bytes(**HUGE_TILE, Compression=8), "cannot decompress to 2 GiB"),
    "strips.tif": (tiff_bytes(ImageLength=2**31, RowsPerStrip=1), "damaged"),
    "description.tif": (tiff_bytes(ImageDescription=(2**30, 8)), "truncated"),
} | {
    f"codec{code}.tif": (tiff_bytes(**HUGE_PAGE, Compression=code), "cannot decompress")
    for code in (5, 8, 32773, 34925, 50000)
}


@pytest.mark.parametrize("name", ABSURD_FILES)
def test_absurd_header(refusal, folder, name):
    content, cause = ABSURD_FILES[name]
    (folder / name).write_bytes(content)
    said = refusal("run", name, "-o", "out.zarr")
    assert name in said and cause in said


@pytest.mark.parametrize(
    "description", ["ImageJ=1\nimages=1000000000000\n", '{"shape": [1000000000000, 5, 6]}']
)
def test_an_absurd_count_over_whole_pages_is_stale(voxmill, description):
    assert voxmill.json("info", described_tiff(description))["shape"] == [4, 5, 6]


def test_absurd_description(refusal):
    said = refusal("info", described_tiff(ome_xml(depth=10**12)))
    assert "a.tif" in said and "more than 2^31 frames" in said


def test_absurd_raw_shape(refusal):
    assert "stack.npy: has 368 bytes" in refusal("info", "stack.npy", "--raw", "uint8:1e6,1e6,1e6")


def test_giant_chunks(voxmill, refusal, folder):
    most, beyond = (
        empty_zarr(folder / f"{depth}.zarr", (4, 4, 4), (depth, 4096, 4096), {"id": "zlib"})
        for depth in (2048, 2049)
    )
    assert voxmill.json("info", most)["shape"] == [4, 4, 4]
    assert "chunks are larger than 64 GiB" in refusal("info", beyond)
    job = ("-o", "out.npy", "--memory", "256M")
    assert f"{most}: decoding its strips, tiles or chunks" in refusal("run", most, *job)
    # We decode the first kind ourselves, and leave the second to the library.
    for codec in {"compression": "gzip"}, {"scaleoffset": 0}:
        name = empty_hdf5((4, 4, 4), maxshape=(None,) * 3, chunks=(1200,) * 3, **codec)
        assert "a.h5: decoding its strips, tiles or chunks" in refusal("run", name, *job)


@pytest.mark.parametrize(("listed", "kind"), [("theta", "angles"), ("image_key", "keys")])
def test_frames_of_a_scan(voxmill, refusal, listed, kind):
    frames = 2**24 + 1
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("exchange/data", (frames, 2, 2), "u2", chunks=True)
        file.create_dataset(f"exchange/{listed}", (frames,), "i4", chunks=True)
    assert f"a.h5: /exchange/{listed} has {frames} {kind}" in refusal("info", "a.h5")
    assert voxmill.json("info", "a.h5::/exchange/data")["shape"] == [frames, 2, 2]


OUTPUTS = ["a.tif", "a.tif --compress deflate", "a.ome.tif", "a.h5", "a.nii.gz", "a.npy", "a.mrc"]


@pytest.mark.parametrize("output", OUTPUTS)
def test_absurd_image_into_each_output(refusal, folder, output):
    store = empty_zarr(folder / "huge.zarr", (10**6, 10**5, 10**5), (1, 64, 64))
    said = refusal("run", store, "-o", *output.split())
    assert said.startswith(f"voxmill: {output.split()[0]}: ")


def test_spacing_that_overflows_is_unknown(voxmill, folder):
    units = 'PhysicalSizeX="1" PhysicalSizeXUnit="nm" PhysicalSizeZ="1e308"'
    assert voxmill.json("info", described_tiff(ome_xml(attributes=units)))["spacing"] == {"x": 1}
    described_tiff("ImageJ=1\nimages=4\nframes=4\nfinterval=1e308\ntunit=h\n")
    assert voxmill.json("info", "a.tif")["spacing"] == {}
    store = empty_zarr(folder / "a.zarr" / "0", (2, 2), (2, 2)).parent
    moves = [{"translation": [1e308, 1]}, {"scale": [1e308, 2]}]
    image = {"axes": ["y", "x"], "datasets": [{"path": "0", "coordinateTransformations": moves}]}
    (store / ".zgroup").write_text("{}")
    (store / ".zattrs").write_text(json.dumps({"multiscales": [image]}))
    voxmill("run", store, "-o", "a.h5")
    with h5py.File("a.h5") as file:
        assert list(file["data"].attrs["spacing"]) == [0, 2]
        assert "origin_xyz" not in file["data"].attrs
