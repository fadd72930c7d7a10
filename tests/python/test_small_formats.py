"""Reading NumPy, MRC, PNG, tables and headerless files, and refusing other formats."""

import gzip
import struct
import zlib

import imagecodecs
import mrcfile
import numpy as np
import pytest
import tifffile
from format_helpers import TYPES, check_reads, load, noise, same
from PIL import Image

SHAPE = (5, 21, 34)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("form", ["<C", ">F"])
def test_npy(voxmill, tmp_path, dtype, form):
    voxels = np.asarray(noise(SHAPE, dtype), np.dtype(dtype).newbyteorder(form[0]), order=form[1])
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array(file, voxels, (1, 0) if form == "<C" else (3, 0))
    check_reads(voxmill, tmp_path, tmp_path / "a.npy", voxels)


def test_every_float16_and_exact_64_bit_integers(voxmill, tmp_path):
    halves = np.arange(65536, dtype="uint16").view("float16").reshape(256, 256)
    np.save(tmp_path / "a.npy", halves)
    same(load(voxmill, tmp_path, tmp_path / "a.npy"), halves.astype("float32"))
    np.save(tmp_path / "a.npy", [[-(2**53), 2**60]])
    same(load(voxmill, tmp_path, tmp_path / "a.npy"), np.array([[-(2.0**53), 2.0**60]]))
    np.save(tmp_path / "a.npy", [[2**53 + 1]])
    assert "too large" in voxmill.error(
        "run", tmp_path / "a.npy", "-o", tmp_path / "o.h5", status=1
    )


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((2, 2), "complex64"), "complex"),
        (np.array([["a"]]), "text"),
        (np.zeros(2, "u1,f4"), "records"),
        (np.zeros((0, 3)), "empty"),
        (np.zeros((1,) * 7), "more than 6 axes"),
    ],
)
def test_npy_that_is_no_image(voxmill, tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    assert cause in voxmill.error("info", tmp_path / "a.npy", status=1)


@pytest.mark.parametrize("name", ["a.npy", "a.mrc", "a.nii", "a.png"])
def test_a_truncated_file(voxmill, tmp_path, name):
    np.save(tmp_path / "in.npy", noise(SHAPE[1:]))
    voxmill("run", tmp_path / "in.npy", "-o", tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-100])
    assert "truncated" in voxmill.error("run", tmp_path / name, "-o", tmp_path / "o.tif", status=1)


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(
    ("dtype", "shape", "axes"),
    [
        ("int8", SHAPE[1:], "yx"),
        (">i2", SHAPE, "zyx"),
        ("float16", SHAPE, "zyx"),
        (">f4", (3, *SHAPE), "tzyx"),
    ],
)
def test_mrc(voxmill, tmp_path, compression, dtype, shape, axes):
    voxels = noise(shape, dtype) if dtype != "float16" else (noise(shape) % 9).astype(dtype)
    with mrcfile.new(tmp_path / "a.mrc", voxels, compression) as file:
        file.set_extended_header(np.zeros(100, "u1"))
        file.voxel_size = (1, 2, 3)
    check_reads(
        voxmill,
        tmp_path,
        tmp_path / "a.mrc",
        voxels.astype("float32" if dtype == "float16" else dtype),
    )
    info = voxmill.json("info", tmp_path / "a.mrc")
    assert (info["axes"], info["unit"]) == (axes, "angstrom")
    assert info["spacing"] == {axis: "xyz".index(axis) + 1 for axis in axes if axis != "t"}


def test_mrc_with_other_axes_an_origin_and_imod_bytes(voxmill, tmp_path):
    path, voxels = tmp_path / "a.map", noise(SHAPE, "int8")
    with mrcfile.new(path, voxels) as file:
        file.header.mapc, file.header.mapr, file.header.maps = 3, 1, 2
        file.voxel_size, file.header.origin = 2, (10, 20, 30)
    assert voxmill.json("info", path)["axes"] == "yxz"
    voxmill("run", path, "-o", tmp_path / "b.mrc", "crop x=3:")
    with mrcfile.open(tmp_path / "b.mrc") as file:
        same(file.data, voxels.transpose(2, 0, 1)[..., 3:])
        assert file.header.origin.item() == (16, 20, 30)
    with path.open("r+b") as file:
        file.seek(152)
        file.write(b"IMOD")
    same(load(voxmill, tmp_path, path), voxels.view("uint8"))


def patched_mrc(path, voxels, fields):
    """`fields` gives new bytes for the header, by their offset."""
    with mrcfile.new(path, voxels) as file:
        file.voxel_size = 2
    with path.open("r+b") as file:
        for offset, value in fields.items():
            file.seek(offset)
            file.write(value)
    return path


NO_VERSION = {108: bytes(4)}


def imod(flags):
    return NO_VERSION | {152: b"IMOD" + struct.pack("<i", flags)}


def limits(lowest, highest):
    return {76: struct.pack("<2f", lowest, highest)}


@pytest.mark.parametrize(
    ("fields", "dtype"),
    [
        (limits(0, 255), "uint8"),
        (limits(3, 128) | NO_VERSION, "uint8"),
        (limits(0, 255) | {104: b"FEI1" + struct.pack("<i", 20140)}, "uint8"),
        (limits(-128, 127) | NO_VERSION, "int8"),
        (limits(0, -1), "int8"),
        (limits(0, 255) | imod(1), "int8"),
    ],
)
def test_mrc_bytes_have_the_sign_that_the_header_shows(voxmill, tmp_path, fields, dtype):
    voxels = noise(SHAPE, dtype)
    path = patched_mrc(tmp_path / "a.mrc", voxels.view("int8"), fields)
    voxmill("run", path, "-o", tmp_path / "b.mrc")
    for name in path, tmp_path / "b.mrc":
        same(load(voxmill, tmp_path, name), voxels)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("width", "fields"),
    [
        (68, {0: struct.pack("<i", 68), 12: struct.pack("<i", 101)}),
        (67, {0: struct.pack("<i", 67), 12: struct.pack("<i", 101)}),
        (68, imod(16)),
        (68, {224: b"SerialEMCCD: Dose frac. image, 4 bits packed"}),
    ],
)
def test_mrc_of_four_bits(voxmill, tmp_path, width, fields, packed):
    voxels = noise((*SHAPE[:2], 68), "uint8") % 16
    pairs = voxels[..., ::2] + 16 * voxels[..., 1::2]
    path = patched_mrc(tmp_path / "a.mrc", pairs.view("int8"), fields)
    if packed:
        path.write_bytes(gzip.compress(path.read_bytes()))
    check_reads(voxmill, tmp_path, path, voxels[..., :width])
    assert voxmill.json("info", path)["spacing"]["x"] == 2


@pytest.mark.parametrize(
    ("fields", "origin"),
    [
        (imod(0), (-8, -20, -30)),
        (imod(4), (12, 20, 30)),
        (NO_VERSION, (12, 20, 30)),
        (NO_VERSION | {208: struct.pack("<3f", 3, 1, 2)}, (1, -2, -3)),
    ],
)
def test_imods_older_origin_has_the_other_sign(voxmill, tmp_path, fields, origin):
    path = patched_mrc(
        tmp_path / "a.mrc", noise(SHAPE), fields | {196: struct.pack("<3f", 10, 20, 30)}
    )
    voxmill("run", path, "-o", tmp_path / "b.mrc", "crop x=1:")
    with mrcfile.open(tmp_path / "b.mrc") as file:
        assert file.header.origin.item() == origin


THERMO_FISHER = {104: b"FEI2" + struct.pack("<i", 20140)}


@pytest.mark.parametrize(
    ("fields", "words", "inverted"),
    [
        (THERMO_FISHER, ["bin 2"], True),
        ({68: struct.pack("<i", -2)}, [], True),
        (THERMO_FISHER, ["--axes", "zxy"], False),
        (THERMO_FISHER | {152: b"IMOD"}, [], False),
    ],
)
def test_mrc_keeps_its_mark_of_inverted_rows(voxmill, tmp_path, fields, words, inverted):
    path = patched_mrc(tmp_path / "a.mrc", noise(SHAPE), fields)
    voxmill("run", path, "-o", tmp_path / "b.mrc", *words)
    assert mrcfile.validate(tmp_path / "b.mrc")
    with mrcfile.open(tmp_path / "b.mrc") as file:
        assert ((file.header.exttyp, file.header.nversion) == (b"FEI1", 20140)) == inverted


@pytest.mark.parametrize(
    ("name", "kind"), [("q.mrcs", "stack"), ("q.mrc", "stack"), ("q.mrcs", "")]
)
def test_a_stack_of_particles_stays_one(voxmill, tmp_path, name, kind):
    with mrcfile.new(tmp_path / "p.mrc", noise(SHAPE, "float32")) as file:
        if kind == "stack":
            file.set_image_stack()
        file.voxel_size = 1.5
    assert not voxmill("run", tmp_path / "p.mrc", "-o", tmp_path / name, "bin 1,2,2").stderr
    assert mrcfile.validate(tmp_path / name)
    with mrcfile.open(tmp_path / name) as file:
        assert file.is_image_stack()
        assert (file.header.mz, file.voxel_size.item()) == (1, (3, 3, 1.5))


@pytest.mark.parametrize(
    ("pipeline", "group", "gamma", "warning"),
    [
        ("crop x=3:", 152, 120, ""),
        ("bin 2", 1, 120, "space group 152"),
        ("crop x=::-1", 1, 90, "angles become 90"),
    ],
)
def test_a_crystal_keeps_its_cell_or_warns(voxmill, tmp_path, pipeline, group, gamma, warning):
    with mrcfile.new(tmp_path / "a.ccp4", noise(SHAPE, "float32")) as file:
        header = file.header
        header.mapc, header.mapr, header.maps = 3, 1, 2
        header.mx, header.my, header.mz = 40, 40, 60
        header.cella, header.cellb, header.ispg = (50, 50, 90), (90, 90, 120), 152
        file.nstart = (-3, 4, 2)
    said = voxmill("run", tmp_path / "a.ccp4", "-o", tmp_path / "b.ccp4", pipeline).stderr
    assert warning in said if warning else not said
    with mrcfile.open(tmp_path / "b.ccp4") as file:
        header = file.header
        assert (header.ispg, header.cellb.item()) == (group, (90, 90, gamma))
        if not warning:
            assert (header.mx, header.my, header.mz) == (40, 40, 60)
            assert header.cella.item() == pytest.approx((50, 50, 90))
            assert (file.nstart.item(), header.origin.item()) == ((7, 2, -3), (0, 0, 0))


@pytest.mark.parametrize(("origin", "expected"), [((10, 0, 0), (10, 0, 0)), (0, (0, 10, 12))])
def test_an_mrc_origin_wins_over_the_start(voxmill, tmp_path, origin, expected):
    with mrcfile.new(tmp_path / "a.mrc", noise(SHAPE)) as file:
        file.voxel_size, file.header.origin, file.nstart = 2, origin, (0, 5, 6)
    voxmill("run", tmp_path / "a.mrc", "-o", tmp_path / "b.mrc")
    with mrcfile.open(tmp_path / "b.mrc") as file:
        assert file.header.origin.item() == expected


@pytest.mark.parametrize(("dpi", "size"), [(72, 0), (144, 0), (300, 0), (254, 100), (12700, 2)])
def test_a_usual_dpi_is_no_calibration(voxmill, tmp_path, dpi, size):
    Image.fromarray(noise((5, 7), "uint8")).save(tmp_path / "a.png", dpi=(dpi, dpi))
    assert voxmill.json("info", tmp_path / "a.png")["spacing"].get("x", 0) == pytest.approx(size)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("samples", [(), (2,), (3,), (4,)])
def test_png(voxmill, tmp_path, dtype, samples):
    voxels = noise((21, 34, *samples), dtype)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(voxels))
    check_reads(voxmill, tmp_path, tmp_path / "a.png", voxels)


@pytest.mark.parametrize("mode", ["1", "P"])
def test_png_of_bits_or_a_palette_gives_indices(voxmill, tmp_path, mode):
    image = Image.fromarray(noise((21, 34, 3), "uint8")).convert(mode)
    image.save(tmp_path / "a.png", dpi=(96, 96))
    same(
        load(voxmill, tmp_path, tmp_path / "a.png"),
        (np.asarray(image) > 0 if mode == "1" else np.asarray(image)).astype("uint8"),
    )
    assert voxmill.json("info", tmp_path / "a.png")["spacing"] == {}
    image.convert("L").save(
        tmp_path / "a.png", save_all=True, append_images=[image.convert("L").rotate(180)]
    )
    assert "animated" in voxmill.error("info", tmp_path / "a.png", status=1)


@pytest.mark.parametrize("shape", [(21, 34, 3), (2, 3, 3)])
def test_interlaced_png(voxmill, tmp_path, shape):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    voxels = noise(shape, "uint8")
    passes = [
        (0, 8, 0, 8),
        (0, 8, 4, 8),
        (4, 8, 0, 4),
        (0, 4, 2, 4),
        (2, 4, 0, 2),
        (0, 2, 1, 2),
        (1, 2, 0, 1),
    ]
    rows = [
        b"\0" + row.tobytes() for y, dy, x, dx in passes for row in voxels[y::dy, x::dx] if row.size
    ]
    header = struct.pack(">2I5B", shape[1], shape[0], 8, 2, 0, 0, 1)
    chunks = (
        chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(b"".join(rows))) + chunk(b"IEND", b"")
    )
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    same(np.asarray(Image.open(tmp_path / "a.png")), voxels)
    check_reads(voxmill, tmp_path, tmp_path / "a.png", voxels)


def test_a_preview_is_no_frame_of_a_series(voxmill, tmp_path):
    voxels, folder = noise(SHAPE), tmp_path / "in"
    folder.mkdir()
    for z, frame in enumerate(voxels):
        tifffile.imwrite(folder / f"{z}.tif", frame)
    Image.fromarray(voxels[0]).save(folder / "preview.png")
    same(load(voxmill, tmp_path, folder, warning="preview.png: left out"), voxels)


def test_headerless(voxmill, tmp_path):
    voxels, path = noise(SHAPE, ">i2"), tmp_path / "in" / "a.vol"
    path.parent.mkdir()
    path.write_bytes(b"II*\0\0\0" + voxels.tobytes())
    same(load(voxmill, tmp_path, path, options=("--raw", "int16be:5,21,34:6")), voxels)
    check_reads(voxmill, tmp_path, f"{path}::raw=>i2:5,21,34:6", voxels)
    same(
        load(
            voxmill, tmp_path, path, options=("--raw", "int16be:21,34:6"), warning="5712 bytes more"
        ),
        voxels[0],
    )
    assert ":6 if they are a header" in voxmill.error(
        "info", path, "--raw", "int16be:5,21,34", status=1
    )
    assert "takes 14280" in voxmill.error("info", path, "--raw", "float32:5,21,34", status=1)
    for wrong in "uint16", "uint16:", "word:5,5", "uint16:0,5", "uint16:5x5", "uint16:5,5:-1":
        assert "TYPE:Z,Y,X" in voxmill.error("info", path, "--raw", wrong, status=2)
    path.unlink()
    for z, frame in enumerate(voxels):
        frame.tofile(path.parent / f"{z + 8}.raw")
    same(load(voxmill, tmp_path, path.parent, options=("--raw", "int16be:21,34")), voxels)
    assert "--raw" in voxmill.error("info", path.parent / "9.raw", status=1)
    voxels.tofile(path)
    same(load(voxmill, tmp_path, f"{path}::raw=>i2:4,21,34", warning="not read"), voxels[:4])
    assert "check the type" in voxmill.error("info", path, "--raw", "uint8:5,21,34", status=1)


@pytest.mark.parametrize(
    ("start", "title", "converter"),
    [
        (b"OLYMPUSRAWFORMAT", "OIR", "bfconvert"),
    ],
)
def test_a_known_format_is_named_with_a_converter(voxmill, tmp_path, start, title, converter):
    (tmp_path / "IM0001").write_bytes(start + bytes(2000))
    for name in tmp_path / "IM0001", tmp_path:
        line = voxmill.error("info", name, status=1)
        assert title in line
        assert converter in line


TABLE = [[1.5, -2, 300], [0.25, 5, 6e-7]]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("1.5,-2,300\r\n0.25,5,6E-07\r\n,,\r\n", "utf-8-sig"),
        ("Größe;b;c\r\n1,5;-2;300\r\n0,25;5;6,00E-07\r\n", "cp1252"),
        ("sep=;\r\n1,5;-2;300\r\n0,25;5;6E-07", "utf-8"),
        ("a\tb\tc\r\n1.5\t-2\t300\r\n0.25\t5\t6E-07\r\n", "utf-16"),
        ('"T2, ms",b,c\n"1,5",-2,300\n"0,25",5,6e-7\n', "utf-8"),
        ("1.5, -2, 300,\r0.25, 5, 6e-7,\r", "utf-8"),
        ("1.5;\u22122;300\n\n# note\n0.25;5;6e\u221207\n\n", "utf-8"),
        ("#Made by a program\n#\n\n,,\nNA,\u6642\u9593,10 ms\n1.5,-2,300\n0.25,5,6e-7\n", "utf-8"),
        # pandas, without and with names, and R.
        (",10,20,30\n0,1.5,-2.0,300.0\n1,0.25,5.0,6e-07\n", "utf-8"),
        (",0,1,2\n0,1.5,-2.0,300.0\n1,0.25,5.0,6e-07\n", "utf-8"),
        ("\ta\tb\tc\nleft\t1.5\t-2.0\t300.0\nright\t0.25\t5.0\t6e-07\n", "utf-8"),
        ('"","V1","V2","V3"\n"1",1.5,-2,300\n"2",0.25,5,6e-07\n', "utf-8"),
    ],
)
def test_tables_as_programs_save_them(voxmill, tmp_path, text, encoding):
    (tmp_path / "a.CSV").write_bytes(text.encode(encoding))
    same(load(voxmill, tmp_path, tmp_path / "a.CSV"), np.array(TABLE))


@pytest.mark.parametrize(("name", "delimiter"), [("a.txt", " "), ("a.csv", ","), ("a.tsv", "\t")])
def test_tables_from_savetxt(voxmill, tmp_path, name, delimiter):
    values = noise(SHAPE[1:], "float64")
    values[0, :3] = np.nan, np.inf, -np.inf
    np.savetxt(tmp_path / name, values, delimiter=delimiter, header="echo trains; 10 ms, apart")
    check_reads(voxmill, tmp_path, tmp_path / name, values)


@pytest.mark.parametrize(
    ("text", "expected", "warning"),
    [
        ("Winkel\n12,5\n90\n", [[12.5], [90]], None),
        ("2theta\n12.5\n90\n", [[12.5], [90]], None),
        ("10ms,20ms\n12.5,90\n", [[12.5, 90]], None),
        ("# T2 values\n\n12.5\n90\n", [[12.5], [90]], None),
        ("0\n12.5\n90\n", [[0], [12.5], [90]], None),
        ("12,5\n80,25\n", [[12, 5], [80, 25]], "two columns of whole numbers"),
        ("sep=,\n12,05\n", [[12, 5]], None),
        ("sep=;\n12,05\n", [[12.05]], None),
        ("1,234;5\n6;7\n", [[1.234, 5], [6, 7]], None),
        ("0,1,2,3\n4,5,6,7\n", [[0, 1, 2, 3], [4, 5, 6, 7]], None),
        ("a,b\n0,1\n1.5,2.5\n", [[0, 1], [1.5, 2.5]], None),
        ("0,1\n1.5,2.0\n", [[1.5, 2]], "taken as the columns' names"),
        ("0,1,2\n5,6,7\n", [[0, 1, 2], [5, 6, 7]], "taken as data"),
        ("0\n1.5\n2.0\n", [[0], [1.5], [2]], "its first row is 0"),
        ("n,a\n0,5.5\n1,6\n2,7\n", [[0, 5.5], [1, 6], [2, 7]], None),
    ],
)
def test_a_table_with_two_readings_says_which(voxmill, tmp_path, text, expected, warning):
    (tmp_path / "a.csv").write_text(text)
    same(load(voxmill, tmp_path, tmp_path / "a.csv", warning=warning), np.array(expected, float))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3\n4,5\n", "line 2 has 2 numbers"),
        ("1,2,3\n4,,6\n", "line 2 has an empty cell"),
        ("a,b\n1,2\n3,#DIV/0!\n", "line 3: '#DIV/0!' is no number"),
        ("a,b\n#DIV/0!,2\n3,4\n", "line 2: '#DIV/0!' is no number"),
        ("1\n#N/A\n3\n", "line 2: '#N/A' is no number"),
        ("1\n#N/D\n3\n", "line 2: '#N/D' is no number"),
        ("#N/D\n3\n", "line 1: '#N/D' is no number"),
        ("1,2\n#3,4\n5,6\n", "line 2: '#3' is no number"),
        ("NA,NA\n1,2\n", "line 1: 'NA' is no number"),
        ("-,?\n1,2\n", "line 1: '-' is no number"),
        ("1e999\n1\n", "line 1: '1e999' is no number"),
        ("key\n1\n\n3\n", "line 3 has an empty cell"),
        ("key\n\n1\n", "line 2 has an empty cell"),
        ("\n1\n3\n", "line 1 has an empty cell"),
        ('""\n1\n3\n', "line 1 has an empty cell"),
        (",\n1.5,2\n", "line 1 has an empty cell"),
        ('key\n1.5\n2\n""\n', "line 4 has an empty cell"),
        ("1.5ms\n2\n3\n", "line 1: '1.5ms' is no number"),
        ("1.5,2\n,\n3,4\n", "line 2 has an empty cell"),
        ("1.5\t2\n\t\n3\t4\n", "line 2 has an empty cell"),
        (",2.5\n3.5,4.5\n", "line 1 starts with an empty cell"),
        (",2\n1,4\n", "line 1 starts with an empty cell"),
        ("0,1\n1.5,2.5\n", "line 1 counts from 0"),
        ("0,1,2,3\n9,7,5,4\n", "line 1 counts from 0"),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n', "line 1 has no name for a first column"),
        ('"1,234",5\n6,7\n', "line 1: a comma as in 1,234"),
        ("12,5\n80,05\n", "line 2: its comma"),
        ("1.234;0,5\n", "one decimal mark"),
        ("a,b\n", "holds no numbers"),
        ("a.tif\nb.tif\n", "put @ before"),
    ],
)
def test_text_that_is_no_table(voxmill, tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    assert cause in voxmill.error("run", tmp_path / "a.csv", "-o", tmp_path / "a.npy", status=1)
