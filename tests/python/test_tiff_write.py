"""Writing TIFF files and series, read back by tifffile."""

import os
import resource
import shutil

import numpy as np
import pytest
import tifffile

IMAGEJ_TYPES = ["uint8", "uint16", "int16", "float32"]
OTHER_TYPES = ["int8", "uint32", "int32", "float64"]
SPACING = {"t": 1.5, "z": 0.7, "y": 0.123456789, "x": 0.65}


@pytest.fixture
def source(tmp_path):
    """Saves a calibrated image as in.tif, and returns its path and voxels."""

    def save(axes="zyx", shape=(5, 6, 7), dtype="uint16", spacing=SPACING):
        voxels = np.random.default_rng(2).integers(-100, 100, shape).astype(dtype)
        metadata = {"axes": axes.upper(), "spacing": spacing, "unit": "um"}
        photometric = "minisblack" if len(shape) > 1 else None
        tifffile.imwrite(tmp_path / "in.tif", voxels, photometric=photometric, metadata=metadata)
        return tmp_path / "in.tif", voxels

    return save


def names_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.mark.parametrize("compress", ["none", "deflate", "zstd", "lzw"])
@pytest.mark.parametrize("dtype", IMAGEJ_TYPES + OTHER_TYPES)
def test_types_and_compressions(voxmill, source, tmp_path, caplog, dtype, compress):
    path, voxels = source("ctzyx", (2, 3, 4, 6, 7), dtype)
    out = tmp_path / "out.TIFF"
    voxmill("run", path, "-o", out, "--compress", compress)
    with tifffile.TiffFile(out) as tiff:
        assert tiff.is_imagej == (dtype in IMAGEJ_TYPES)
        assert tiff.series[0].axes == ("TZCYX" if tiff.is_imagej else "CTZYX")
        assert compress.upper() in tiff.pages[0].compression.name
        expected = np.moveaxis(voxels, 0, 2) if tiff.is_imagej else voxels
        np.testing.assert_array_equal(tiff.asarray(), expected, strict=True)
        pages = [page.asarray() for page in tiff.pages]
        np.testing.assert_array_equal(pages, expected.reshape(-1, 6, 7))
    assert not caplog.records
    info = voxmill.json("info", out)
    assert (info["unit"], info["spacing"]) == ("um", pytest.approx(SPACING, rel=1e-12))


def test_imagej_calibration(voxmill, source, tmp_path):
    path, _ = source("tzyx", (2, 3, 6, 7))
    voxmill("run", path, "-o", tmp_path / "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        stated = tiff.imagej_metadata
        assert (stated["unit"], stated["spacing"], stated["finterval"]) == ("um", 0.7, 1.5)
        assert tiff.pages[0].tags["XResolution"].value == (20, 13)
        assert tiff.pages[0].resolution[1] == pytest.approx(1 / SPACING["y"], rel=1e-12)
        assert tiff.series[0].dataoffset is not None


def test_a_spacing_that_tiff_cannot_hold_warns(voxmill, source, tmp_path):
    path, _ = source(spacing={"y": 1e-12, "x": 1e-12})
    assert "spacing" in voxmill("run", path, "-o", tmp_path / "out.tif").stderr


@pytest.mark.parametrize("compress", ["none", "zstd:9"])
@pytest.mark.parametrize(
    ("axes", "shape", "dtype"),
    [
        ("zx", (5, 7), "int32"),
        ("tzy", (2, 5, 3), "float64"),
        ("tx", (5, 7), "uint16"),
        ("z", (5,), "uint8"),
        ("", (), "float32"),
        ("pzyx", (2, 3, 6, 7), "uint16"),
        ("zyxc", (2, 6, 7, 3), "float64"),
        ("zyx", (2, 300, 500), "int32"),
        ("zyx", (2, 1, 1), "int32"),
    ],
)
def test_plain_files(voxmill, source, tmp_path, caplog, axes, shape, dtype, compress):
    path, voxels = source(axes, shape, dtype)
    voxmill("run", path, "-o", tmp_path / "out.tif", "--compress", compress)
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert tiff.series[0].axes == axes.upper()
        np.testing.assert_array_equal(tiff.asarray(), voxels, strict=True)
    assert not caplog.records
    info = voxmill.json("info", tmp_path / "out.tif")
    assert (info["axes"], tuple(info["shape"])) == (axes, shape)
    assert info["spacing"] == {a: SPACING[a] for a in axes if a in SPACING}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_pipeline_is_stored_as_text(voxmill, source, tmp_path, dtype):
    path, voxels = source(dtype=dtype)
    operand = tmp_path / "µ\nslices=9\nunit=mile\\ 😀.tif"
    shutil.copy(path, operand)
    voxmill("run", path, "-o", tmp_path / "out.tif", "add", operand, "!", "convert", dtype)
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        stated = tiff.imagej_metadata or tiff.shaped_metadata[0]
        assert tiff.series[0].shape == voxels.shape
    assert stated["unit"] == "um"
    assert stated["voxmill_pipeline"].startswith("add")
    assert "slices=9" in stated["voxmill_pipeline"]
    assert stated["voxmill_version"] in voxmill("--version").stdout


def test_compression_does_not_depend_on_threads(voxmill, source, tmp_path):
    path, _ = source(shape=(5, 400, 500))
    outputs = [tmp_path / f"{threads}.tif" for threads in (1, 3)]
    for out in outputs:
        voxmill("run", path, "-o", out, "--compress", "deflate:1", "--threads", out.stem)
    assert outputs[0].read_bytes() == outputs[1].read_bytes()
    assert outputs[0].stat().st_size < path.stat().st_size


@pytest.mark.skipif(not os.environ.get("VOXMILL_TEST_LARGE"), reason="set VOXMILL_TEST_LARGE=1")
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_over_4_gib(voxmill, tmp_path, dtype):
    path, out = tmp_path / "in.tif", tmp_path / "out.tif"
    stack = tifffile.memmap(path, shape=(1030, 1024, 1024), dtype=dtype, bigtiff=True)
    stack[-1] = np.arange(1024)
    stack.flush()
    voxmill("run", path, "-o", out)
    try:
        with tifffile.TiffFile(out) as tiff:
            assert (tiff.is_imagej, tiff.is_bigtiff) == (dtype == "float32", dtype == "int32")
            assert tiff.series[0].shape == stack.shape
        np.testing.assert_array_equal(tifffile.memmap(out, mode="r")[-2:], stack[-2:])
        assert voxmill.json("info", out)["shape"] == list(stack.shape)
    finally:
        out.unlink()


@pytest.mark.parametrize("compress", ["none", "lzw"])
def test_one_file_a_frame(voxmill, source, tmp_path, compress):
    path, voxels = source()
    out = tmp_path / "new" / "out"
    voxmill("run", path, "-o", out / "f_{z:04d}.tif", "--compress", compress)
    assert names_in(out) == [f"f_{z:04d}.tif" for z in range(5)]
    np.testing.assert_array_equal([tifffile.imread(out / name) for name in names_in(out)], voxels)
    assert voxmill.json("info", out)["spacing"] == pytest.approx({a: SPACING[a] for a in "zyx"})


def test_several_fields_and_folders(voxmill, source, tmp_path):
    path, voxels = source("tczyx", (2, 2, 3, 6, 7))
    voxmill("run", path, "-o", tmp_path / "t{t}" / "{{c}}{c:02}.tif")
    for t, c in np.ndindex(2, 2):
        stack = tifffile.imread(tmp_path / f"t{t}" / f"{{c}}{c:02}.tif")
        np.testing.assert_array_equal(stack, voxels[t, c])
    assert len(names_in(tmp_path)) == 7


def test_z_field_numbers_a_movie(voxmill, source, tmp_path):
    path, voxels = source("tyx")
    voxmill("run", path, "-o", tmp_path / "{z}.tif")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "4.tif"), voxels[4])


def test_overwriting_a_series_removes_only_its_stale_frames(voxmill, source, tmp_path):
    path, _ = source()
    out = tmp_path / "out[1]"
    out.mkdir()
    others = [
        "f_7.tif",
        "f_007.tif",
        "f_07.tif.txt",
        "f_07b.tif",
        "g_07.tif",
        "f_102.tif",
        "f_20240101.tif",
    ]
    for name in [*others, "f_07.tif", "f_99.tif", "f_100.tif"]:
        (out / name).write_text("older")
    assert "--overwrite" in voxmill.error("run", path, "-o", out / "f_{z:02d}.tif", status=1)
    voxmill("run", path, "-o", out / "f_{z:02d}.tif", "--overwrite")
    assert names_in(out) == sorted(others + [f"f_{z:02d}.tif" for z in range(5)])


def test_a_killed_job_does_not_block_the_next(voxmill, source, tmp_path):
    path, _ = source()
    partial = tmp_path / "out" / "{z}.tif.partial"
    partial.mkdir(parents=True)
    (partial / "new-1").write_text("half a frame")
    voxmill("run", path, "-o", tmp_path / "out" / "{z}.tif")
    assert names_in(tmp_path / "out") == [f"{z}.tif" for z in range(5)]


def test_overwrite(voxmill, source, tmp_path):
    path, voxels = source()
    out = tmp_path / "out.tif"
    out.write_text("older")
    assert "--overwrite" in voxmill.error("run", path, "-o", out, status=1)
    assert out.read_text() == "older"
    out.chmod(0o640)
    voxmill("run", path, "-o", out, "--overwrite", umask=0o022)
    np.testing.assert_array_equal(tifffile.imread(out), voxels)
    assert out.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize(("name", "output"), [("b.tif", "b.tif"), ("f9.tif", "f{z}.tif")])
def test_an_input_is_never_replaced(voxmill, source, tmp_path, link, name, output):
    path, voxels = source()
    link(path, tmp_path / name)
    line = voxmill.error("run", path, "-o", tmp_path / output, "--overwrite", status=1)
    assert "also an input" in line
    np.testing.assert_array_equal(tifffile.imread(tmp_path / name), voxels)


def test_a_frame_of_an_input_series_is_never_replaced(voxmill, source, tmp_path):
    out = tmp_path / "out"
    voxmill("run", source()[0], "-o", out / "{z}.tif")
    for name in ["{z}.tif", "3.tif"]:
        line = voxmill.error("run", out, "-o", out / name, "--overwrite", status=1)
        assert "also an input" in line


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_only_regular_files_are_replaced(voxmill, source, tmp_path, make):
    make(tmp_path / "out.tif")
    line = voxmill.error("run", source()[0], "-o", tmp_path / "out.tif", "--overwrite", status=1)
    assert "not a regular file" in line
    assert not (tmp_path / "out.tif").is_file()


@pytest.mark.parametrize("compress", ["none", "deflate"])
@pytest.mark.parametrize("name", ["old0.tif", "old{z}.tif", "new/deep/out.tif", "new/{z}/out.tif"])
def test_no_room_leaves_things_as_they_were(voxmill, source, tmp_path, name, compress):
    path, _ = source(shape=(2, 200, 200))
    (tmp_path / "old0.tif").write_text("older")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    arguments = ["-o", tmp_path / name, "--overwrite", "--compress", compress, "--devices", "cpu"]
    line = voxmill.error("run", path, *arguments, status=1, preexec_fn=limit)
    assert f"{tmp_path / name}: cannot write" in line
    assert names_in(tmp_path) == ["in.tif", "old0.tif"]
    assert (tmp_path / "old0.tif").read_text() == "older"


@pytest.mark.parametrize(
    ("name", "compress", "words"),
    [
        ("out.bmp", "none", "unknown output format"),
        ("out.tif", "deflat", "did you mean 'deflate'"),
        ("out.tif", "zstd:99", "from 1 to 19"),
        ("out.tif", "lzw:3", "no levels"),
        ("{frame}.tif", "none", "unknown field '{frame}'"),
        ("{z:4s}.tif", "none", "unknown field"),
        ("{z.tif", "none", "unknown field"),
        ("{z}{z}.tif", "none", "run together"),
        ("{c}.tif", "none", "no c axis"),
    ],
)
def test_wrong_requests(voxmill, source, tmp_path, name, compress, words):
    arguments = ["-o", tmp_path / "new" / name, "--compress", compress]
    assert words in voxmill.error("run", source()[0], *arguments, status=2)
    assert names_in(tmp_path) == ["in.tif"]


@pytest.mark.parametrize(("name", "kind"), [("a.OME.tif", "ome"), ("home.tif", "imagej")])
def test_name_chooses_ome(voxmill, source, tmp_path, name, kind):
    voxmill("run", source()[0], "-o", tmp_path / name)
    with tifffile.TiffFile(tmp_path / name) as tiff:
        assert tiff.series[0].kind == kind
