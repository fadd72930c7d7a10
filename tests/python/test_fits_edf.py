"""FITS and EDF, against astropy and fabio."""

import gzip

import fabio
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from format_helpers import TYPES, calibrated_stack, check_reads, load, noise, same

STACK = noise((3, 20, 30))


def write_fits(path, *hdus):
    fits.HDUList(list(hdus)).writeto(path, overwrite=True)
    return path


def check_refused(voxmill, tmp_path, path, content, cause):
    path.write_bytes(content)
    line = voxmill.error("run", path, "-o", tmp_path / "o.npy", "--devices", "cpu", status=1)
    assert cause in line
    assert not (tmp_path / "o.npy").exists()


@pytest.mark.parametrize("dtype", [*TYPES, "int64", "uint64"])
def test_fits_types(voxmill, tmp_path, dtype):
    voxels = noise((3, 20, 30), dtype)
    path = write_fits(tmp_path / "a.fits", fits.PrimaryHDU(voxels))
    check_reads(voxmill, tmp_path, path, voxels.astype("float64" if "int64" in dtype else dtype))


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize(("scale", "zero"), [(1, 0), (0.5, -7), (1, 32768)])
def test_fits_scale_and_blank(voxmill, tmp_path, kind, scale, zero):
    stored = noise((20, 30), "int16")
    hdu = kind(stored)
    hdu.header.update(BSCALE=scale, BZERO=zero, BLANK=int(stored[2, 3]))
    path = write_fits(tmp_path / "a.fits", fits.PrimaryHDU(), hdu)
    expected = np.where(stored == stored[2, 3], np.nan, stored * float(scale) + zero)
    same(load(voxmill, tmp_path, path), expected)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        *((dtype, {}) for dtype in ("uint8", "int8", "int16", "uint16", "int32", "uint32")),
        ("uint16", {"compression_type": "GZIP_2", "tile_shape": (2, 7, 11)}),
        ("int16", {"compression_type": "HCOMPRESS_1"}),
        ("int16", {"compression_type": "PLIO_1"}),
        ("float32", {"quantize_method": 1}),
        ("float64", {"compression_type": "GZIP_1", "quantize_level": 0}),
    ],
)
def test_fits_tiles(voxmill, tmp_path, dtype, options):
    voxels = noise((3, 20, 30), dtype)
    if dtype == "int16":  # astropy's buffers for some codecs are too small for noise.
        voxels = np.sort(abs(voxels // 4096))
    if voxels.dtype.kind == "f":
        voxels[1, 2, 3] = np.nan
    if dtype == "float64":
        voxels[0, 0, :2] = np.inf, 1e-310
    hdu = fits.CompImageHDU(voxels, **options)
    path = write_fits(tmp_path / "a.fits.fz", fits.PrimaryHDU(), hdu)
    expected = fits.getdata(path)
    same(load(voxmill, tmp_path, path), expected)
    part = load(voxmill, tmp_path, path, pipeline="crop z=1: y=3::2 x=::-4")
    same(part, expected[1:, 3::2, ::-4])


def test_fits_tiles_in_several_chunks(voxmill, tmp_path):
    voxels = noise((2, 700, 601)) // 64
    path = write_fits(tmp_path / "a.fz", fits.PrimaryHDU(), fits.CompImageHDU(voxels))
    same(load(voxmill, tmp_path, path), voxels)


def test_fits_parts(voxmill, tmp_path):
    table = fits.BinTableHDU.from_columns([fits.Column("a", "E", array=[1.0])])
    images = fits.ImageHDU(STACK[0]), fits.ImageHDU(STACK, name="SCI")
    for name in "a.fits", "a.fits.gz":
        path = write_fits(tmp_path / name, fits.PrimaryHDU(), table, *images)
        for part, expected in ("", STACK[0]), ("::2", STACK[0]), ("::3", STACK), ("::sci", STACK):
            same(load(voxmill, tmp_path, f"{path}{part}"), expected)
        for part in "014":
            assert "use ::2, ::3" in voxmill.error("info", f"{path}::{part}", status=1)
    path = write_fits(tmp_path / "a.fits", fits.PrimaryHDU(), table)
    assert "no image" in voxmill.error("info", path, status=1)


@pytest.mark.parametrize("name", ["a.fits[1]", "a+1", "!a.fits", "a(b.fits)", "-", "mem:"])
def test_fits_names_are_no_instructions(voxmill, tmp_path, name):
    write_fits(tmp_path / "in.fits", fits.PrimaryHDU(STACK), fits.ImageHDU(STACK[0]))
    (tmp_path / "in.fits").rename(tmp_path / name)
    same(load(voxmill, tmp_path, tmp_path / name), STACK)


def test_fits_steps_in_the_sky_are_no_voxel_size(voxmill, tmp_path):
    hdu = fits.PrimaryHDU(STACK)
    hdu.header.update(CDELT1=0.1, CUNIT1="mm", CDELT2=-1e-3, CUNIT2="deg", CTYPE2="DEC--TAN")
    hdu.header.update(CDELT3=2, CUNIT3="nm", CTYPE3="WAVE")
    info = voxmill.json("info", write_fits(tmp_path / "a.fits", hdu))
    assert (info["spacing"], info["unit"]) == ({"x": 0.1}, "mm")


def test_written_fits_keeps_axes_and_users_text(voxmill, tmp_path):
    source = calibrated_stack(tmp_path / "in.h5", STACK, "tyx", [2, 1e-7, 3], "o'clock")
    operand = tmp_path / f"{'é' * 50}'END.npy"
    np.save(operand, STACK[0])
    voxmill("run", source, "-o", tmp_path / "o.fits", "add", operand)
    with fits.open(tmp_path / "o.fits") as file:
        file.verify("exception")
        assert file[0].header["CUNIT1"] == "o'clock"
        assert "END.npy" in "".join(file[0].header["HISTORY"])
    info = voxmill.json("info", tmp_path / "o.fits")
    assert (info["axes"], info["spacing"]) == ("tyx", {"t": 2, "y": 1e-7, "x": 3})
    assert ".fits" in voxmill.error("run", source, "-o", tmp_path / "o.fits.gz", status=2)


def test_fits_is_written_in_tiles_and_as_one_number(voxmill, tmp_path):
    voxels = noise((3, 700, 1501))
    np.save(tmp_path / "in.npy", voxels)
    job = ("run", tmp_path / "in.npy", "-o", tmp_path / "o.fits", "--overwrite", "--devices", "cpu")
    for memory in "1M", "1G":
        voxmill(*job, "--memory", memory, "crop x=::-1")
        same(fits.getdata(tmp_path / "o.fits", memmap=False), voxels[..., ::-1])
    voxmill(*job, "crop z=1 y=2 x=3")
    assert fits.getdata(tmp_path / "o.fits").tolist() == [voxels[1, 2, 3]]


def test_the_savu_scan_as_fits_gives_the_slices_of_its_tiffs(voxmill, data, tmp_path):
    scan = data / "tomography/savu"
    for path in scan.rglob("*.tiff"):
        copy = (tmp_path / "fits" / path.relative_to(scan)).with_suffix(".fits")
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_fits(copy, fits.PrimaryHDU(tifffile.imread(path)))
    slices = []
    for folder, ending in (scan, "tiff"), (tmp_path / "fits", "fits"):
        fields = f"flat=flat_00001.{ending} dark=dark_00001.{ending}"
        geometry = f"angles={scan}/angles.txt center=86"
        steps = f"flatfield {fields} ! neglog ! reconstruct {geometry} ! crop z=60:64"
        voxmill(
            "run", "tiffs/", "-o", tmp_path / f"{ending}.npy", "--devices", "cpu", steps, cwd=folder
        )
        slices.append(np.load(tmp_path / f"{ending}.npy"))
    assert slices[0].std() > 0
    same(*slices)


def test_damaged_fits(voxmill, tmp_path):
    path = write_fits(tmp_path / "a.fits", fits.PrimaryHDU(STACK))
    whole = path.read_bytes()
    for length in 80, 2880, 2880 + STACK.nbytes - 1:
        path.write_bytes(whole[:length])
        line = voxmill.error("info", path, status=1)
        assert "truncated" in line or "damaged" in line
    for old, new, cause in [
        (b"                  16", b"                  17", "damaged"),
        (b"                  30", b"       9000000000000", "truncated"),
        (b"               32768", b"               'abc'", "scale factor"),
        (b"END     ", b"        ", "damaged"),
    ]:
        check_refused(voxmill, tmp_path, path, whole.replace(old, new, 1), cause)
    # Some cameras do not pad the last record.
    path.write_bytes(whole[: 2880 + STACK.nbytes])
    same(load(voxmill, tmp_path, path), STACK)


def test_damaged_fits_tiles(voxmill, tmp_path):
    path = write_fits(tmp_path / "a.fits", fits.PrimaryHDU(), fits.CompImageHDU(STACK))
    whole = path.read_bytes()
    check_refused(voxmill, tmp_path, path, whole[:-2880], "truncated")
    table = 2 * 2880
    for length in 3, 1 << 30:
        wrong = whole[:table] + length.to_bytes(4, "big") + whole[table + 4 :]
        check_refused(voxmill, tmp_path, path, wrong, "copy or export")
    at = whole.index(b"ZTILE1  =") + 28
    check_refused(voxmill, tmp_path, path, whole[:at] + b" 0" + whole[at + 2 :], "damaged")


def edf_of(voxels, end="}\n", **keys):
    keys = {
        "ByteOrder": "LowByteFirst",
        "DataType": "UnsignedShort",
        **{f"Dim_{d + 1}": n for d, n in enumerate(voxels.shape[::-1])},
        "Size": voxels.nbytes,
    } | keys
    pairs = "".join(f"{key} = {value} ;\n" for key, value in keys.items() if value is not None)
    return f"{{\n{pairs}{end}".encode() + voxels.tobytes()


@pytest.mark.parametrize("name", ["a.fits.gz", "a.edf.gz"])
def test_a_gzip_checksum_is_checked(voxmill, tmp_path, name):
    """In FITS it lies beyond the padding. Without compression, the damage still unpacks."""
    whole = write_fits(tmp_path / "a.fits", fits.PrimaryHDU(STACK)).read_bytes()
    packed = bytearray(gzip.compress(whole if "fits" in name else edf_of(STACK), 0))
    (tmp_path / name).write_bytes(packed)
    check_reads(voxmill, tmp_path, tmp_path / name, STACK)
    check_refused(voxmill, tmp_path, tmp_path / name, packed[:3500], "truncated")
    packed[3500] ^= 1
    check_refused(voxmill, tmp_path, tmp_path / name, packed, "damaged")


@pytest.mark.parametrize("dtype", [*TYPES, "int64"])
def test_edf_series_from_fabio(voxmill, tmp_path, dtype):
    voxels = noise((3, 20, 30), dtype)
    (tmp_path / "in").mkdir()
    ending = ".gz" * (TYPES.index(dtype) % 2 if dtype in TYPES else 0)
    for z, frame in enumerate(voxels):
        header = {"motor_mne": "a b", "title": "{x} = 3"}
        fabio.edfimage.EdfImage(frame, header).write(tmp_path / "in" / f"p_{z}.edf{ending}")
    (tmp_path / "in" / "p.info").write_text("Energy= 19")
    check_reads(voxmill, tmp_path, tmp_path / "in", voxels.astype(dtype.replace("int64", "f8")))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_edf_with_several_frames(voxmill, tmp_path, pack):
    path = tmp_path / "a.edf"
    frames = [edf_of(frame, note="n" * 3000 * z) for z, frame in enumerate(STACK)]
    path.write_bytes(pack(b"".join(frames)))
    check_reads(voxmill, tmp_path, path, STACK)
    path.write_bytes(pack(b"".join([*frames, edf_of(STACK[0, :5])])))
    assert "::N" in voxmill.error("info", path, status=2)
    same(load(voxmill, tmp_path, f"{path}::3"), STACK[0, :5])
    assert "::0 to ::3" in voxmill.error("info", f"{path}::4", status=2)
    check_refused(voxmill, tmp_path, path, pack(b"".join(frames)[:-1]), "truncated")


def test_edf_frames_that_were_gzipped_one_by_one(voxmill, tmp_path):
    (tmp_path / "a.edf.gz").write_bytes(b"".join(gzip.compress(edf_of(f)) for f in STACK))
    same(load(voxmill, tmp_path, tmp_path / "a.edf.gz"), STACK)


def test_edf_variants(voxmill, tmp_path):
    frame, path = STACK[0], tmp_path / "a"
    general = b"\r\n{\r\nEDF_DataFormatVersion = 2.40 ;DataType = Unsigned16 ;Dim_1 = 30 ;}\r\n"
    for content, expected in [
        (edf_of(frame.astype(">u2"), ByteOrder="HighByteFirst"), frame),
        (edf_of(frame, "}\r\n", Size=None, Compression="None") + b"\0\n", frame),
        (edf_of(frame, Size=1536) + bytes(336), frame),
        (general + edf_of(frame, DataType=None), frame),
        (edf_of(frame.astype("u4"), DataType="UnsignedLong"), frame.astype("u4")),
        (edf_of(frame.astype("u8"), DataType="UnsignedLong"), frame.astype("f8")),
    ]:
        path.write_bytes(content)
        same(load(voxmill, tmp_path, path), expected)
    path.write_bytes(edf_of(frame, PSize_1="1e-4", psize_2="2e-4 m"))
    info = voxmill.json("info", path)
    assert (info["spacing"], info["unit"]) == ({"y": 2e-4, "x": 1e-4}, "m")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"Dim_1": 29}, "Size does not match"),
        ({"Dim_1": 29, "Size": None}, "damaged"),
        ({"Dim_1": -30}, "damaged"),
        ({"Dim_1": 2**40, "Dim_2": 2**40, "Size": None}, "damaged"),
        ({"Dim_2": 21, "Size": None}, "truncated"),
        ({"DataType": None}, "lacks"),
        ({"ByteOrder": None}, "lacks"),
        ({"DataType": "VaxFloat"}, "'VaxFloat'"),
        ({"Compression": "BYTE_OFFSET"}, "BYTE_OFFSET"),
        ({"EDF_BinaryFileName": "other.raw"}, "EDF_BinaryFileName"),
        ({"end": ""}, "truncated"),
        ({"note": "n" * 2**20}, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else ",".join(value),
)
def test_damaged_edf(voxmill, tmp_path, keys, cause):
    check_refused(voxmill, tmp_path, tmp_path / "a.edf", edf_of(STACK[0] | 0x8080, **keys), cause)
