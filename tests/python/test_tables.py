"""Tables: columns as operands, histograms of a column, conversion, and stats over time."""

import csv
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
import tifffile

from command_helpers import MIB, PEAK_MEMORY, names_in

OBJECTS = 'id,name,area\n1,cell,10.5\n2,"a, ""b""\nc",\n3,Größe – 5,30\n'
ROWS = [
    {"id": 1, "name": "cell", "area": 10.5},
    {"id": 2, "name": 'a, "b"\nc', "area": None},
    {"id": 3, "name": "Größe – 5", "area": 30.0},
]


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def movie(axes, shape, **metadata):
    voxels = np.random.default_rng(0).integers(1, 4096, shape, np.uint16)
    options = {"photometric": "minisblack", "metadata": {"axes": axes.upper(), **metadata}}
    tifffile.imwrite("in.ome.tif", voxels, **options)
    return voxels


def result(voxmill, *words):
    voxmill("run", "in.ome.tif", "-o", "out.npy", "--overwrite", *words)
    return np.load("out.npy")


def write_columns(name, /, **columns):
    rows = zip(*columns.values(), strict=True)
    Path(name).write_text("\n".join(",".join(map(str, row)) for row in (columns, *rows)) + "\n")


def read_rows(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("axes", "shape", "index", "spread"),
    [
        ("zyx", (4, 4, 4), {}, (4, 1, 1)),
        ("tyx", (4, 5, 4), {}, (4, 1, 1)),
        ("zyx", (4, 5, 6), {"t": range(4)}, (4, 1, 1)),
        ("tcyx", (4, 4, 5, 6), {}, (4, 1, 1, 1)),
        ("tcyx", (4, 4, 5, 6), {"c": range(4)}, (4, 1, 1)),
        ("tzyx", (4, 3, 5, 6), {}, (4, 1, 1, 1)),
        ("tzyx", (3, 4, 5, 6), {}, (4, 1, 1)),
        ("tzyx", (4, 4, 5, 6), {"t": range(4)}, (4, 1, 1, 1)),
        ("tzyx", (4, 4, 5, 6), {"T": [0.5, 1, 1.5, 2]}, (4, 1, 1, 1)),
        ("tzyx", (4, 4, 5, 6), {"z": range(1, 5)}, (4, 1, 1)),
        ("tzyx", (2, 2, 5, 6), {"t": [0, 0, 1, 1], "z": [0, 1, 0, 1]}, (2, 2, 1, 1)),
    ],
)
def test_a_column_has_one_value_a_frame(voxmill, axes, shape, index, spread):
    voxels, gain = movie(axes, shape), np.array([0.5, 2, 4, 8])
    write_columns("f.csv", **index, note=["a", "b", "", "d"], gain=gain)
    assert np.array_equal(result(voxmill, "divide f.csv::gain"), voxels / gain.reshape(spread))


@pytest.mark.parametrize(
    ("shape", "columns", "cause"),
    [
        ((3, 3, 5, 6), {"gain": [1, 2, 3]}, "add a column named t or z"),
        ((2, 3, 5, 6), {"gain": [1, 2, 3, 4, 5, 6]}, "has 6 rows"),
        ((2, 3, 5, 6), {"t": range(3), "gain": [1, 2, 3]}, "has 3 values along t"),
        ((2, 3, 5, 6), {"c": range(3), "gain": [1, 2, 3]}, "has 3 values along c"),
        ((2, 3, 5, 6), {"z": [2, 0, 1], "gain": [1, 2, 3]}, "sort"),
        ((2, 3, 5, 6), {"z": range(3), "gain": [1, "", 3]}, "line 3 has an empty cell"),
        ((2, 3, 5, 6), {"z": range(3), "gain": [1, 2, "high"]}, "line 4: 'high' is no number"),
        ((2, 3, 5, 6), {"gains": [1, 2, 3]}, "'gains'"),
    ],
)
def test_a_column_that_does_not_fit_says_why(voxmill, shape, columns, cause):
    movie("tzyx", shape)
    write_columns("f.csv", **columns)
    words = ("run", "in.ome.tif", "-o", "out.npy", "divide f.csv::gain")
    assert cause in voxmill.error(*words, status=None)


def test_a_plain_csv_operand_is_a_frame(voxmill):
    voxels = movie("zyx", (2, 2, 2))
    write_columns("f.csv", a=[0.5, 2], b=[4, 8])
    assert np.array_equal(result(voxmill, "divide f.csv"), voxels / [[0.5, 4], [2, 8]])


def test_the_header_that_savetxt_writes_names_columns(voxmill):
    voxels = movie("zyx", (2, 3, 4))
    np.savetxt("f.csv", [[7, 0.5], [9, 4]], delimiter=",", header="angle,gain")
    assert np.array_equal(result(voxmill, "divide f.csv::gain"), voxels / [[[0.5]], [[4]]])


@pytest.mark.parametrize("per", ["t", "z", "c", "tz", "tc"])
def test_stats_divide_the_frames_that_they_are_of(voxmill, per):
    voxels = movie("tczyx", (3, 3, 3, 4, 3))
    pooled = tuple(a for a, letter in enumerate("tczyx") if letter not in per)
    expected = (voxels / voxels.mean(axis=pooled, keepdims=True)).astype(np.float32)
    voxmill("run", "in.ome.tif", "-o", "s.csv", f"stats per={per} ! write s.h5")
    for steps in (
        "divide s.csv::mean",
        "divide s.h5::mean",
        f"as raw ! stats per={per} ! as s ! from raw ! divide s::mean",
        f"as raw ! stats per={per} ! as s ! from raw ! divide s.mean",
    ):
        assert np.array_equal(result(voxmill, steps), expected), steps


def test_a_named_table_is_checked_before_the_run(voxmill):
    movie("tyx", (4, 5, 6))
    head = ("run", "in.ome.tif", "-o", "out.npy", "--explain")
    start = "as raw ! stats 50 per=t ! as s ! from raw ! "
    assert "'mean'" in voxmill.error(*head, start + "divide s::maen", status=2)
    assert "s::NAME" in voxmill.error(*head, start + "divide s", status=2)
    assert "4 values along t" in voxmill.error(*head, start + "crop t=:2 ! divide s.p50", status=2)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (OBJECTS, "utf-8"),
        (OBJECTS.replace("\n", "\r\n"), "utf-16"),
        (OBJECTS.replace("\n", "\r\n"), "utf-8-sig"),
        ('id;name;area\n1;cell;10,5\n2;"a, ""b""\nc";NA\n3;Größe – 5;30\n;;\n', "cp1252"),
        (',id,name,area\n0,1,cell,10.5\n1,2,"a, ""b""\nc",\n2,3,Größe – 5,30.0\n', "utf-8"),
    ],
)
def test_a_table_converts_with_its_text_and_gaps(voxmill, text, encoding):
    Path("t.csv").write_bytes(text.encode(encoding))
    voxmill("run", "t.csv", "-o", "t.json", "write copy.csv ! write t.h5")
    assert json.loads(Path("t.json").read_text()) == ROWS
    assert Path("copy.csv").read_text() == OBJECTS.replace(",\n3", ",nan\n3").replace("30", "30.0")
    with h5py.File("t.h5") as file:
        assert set(file) == {"id", "name", "area"}
        assert file["id"].dtype == np.int64
        assert list(file["id"]) == [1, 2, 3]
        assert list(file["name"].asstr()) == [row["name"] for row in ROWS]
        np.testing.assert_array_equal(file["area"], [10.5, np.nan, 30])


def test_a_mistyped_number_makes_its_column_text_with_a_warning(voxmill):
    write_columns("t.csv", x=[0.5, 1, 2], area=[1.5, "(2)", 3])
    assert "line 3: '(2)' is no number" in voxmill("run", "t.csv", "-o", "t.json").stderr
    assert [row["area"] for row in json.loads(Path("t.json").read_text())] == ["1.5", "(2)", "3"]


def test_identifiers_keep_their_digits(voxmill):
    write_columns("t.csv", well=["007", "010"], big=[2**63 - 1, -(2**63)], huge=[10**20 + 1, 5])
    voxmill("run", "t.csv", "-o", "t.json")
    assert json.loads(Path("t.json").read_text()) == [
        {"well": "007", "big": 2**63 - 1, "huge": str(10**20 + 1)},
        {"well": "010", "big": -(2**63), "huge": "5"},
    ]


def test_text_that_a_spreadsheet_would_run_stays_text(voxmill):
    texts = ["=1+1", "+a", "-b", "@SUM(A1)", "\tc", "x;=2", "# d", "back\\slash"]
    with open("t.csv", "w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([("=name", "value"), *((text, -1.5) for text in texts)])
    voxmill("run", "t.csv", "-o", "safe.csv")
    rows = read_rows("safe.csv")
    assert [row["'=name"] for row in rows] == ["'" + text for text in texts[:5]] + texts[5:]
    assert {row["value"] for row in rows} == {"-1.5"}
    voxmill("run", "safe.csv", "-o", "back.json")
    assert [row["=name"] for row in json.loads(Path("back.json").read_text())] == texts


def test_numbers_alone_go_to_hdf5_as_an_image_unless_a_group_is_named(voxmill):
    write_columns("t.csv", **{"a": [1.5, 2], "b/s": [3, 4]})
    voxmill("run", "t.csv", "-o", "t.h5", "write t.h5::/table/")
    with h5py.File("t.h5") as file:
        assert file["data"][()].tolist() == [[1.5, 3], [2, 4]]
        assert list(file["table/b_s"]) == [3, 4]
        assert file["table/b_s"].attrs["long_name"] == "b/s"
    voxels = movie("zyx", (2, 2, 2))
    assert np.array_equal(result(voxmill, "multiply t.h5::/table/a"), voxels * [[[1.5]], [[2]]])


def test_a_table_in_hdf5_is_replaced_whole(voxmill):
    with h5py.File("t.h5", "w") as file:
        file["mine"] = [1]
    write_columns("old.csv", a=[1.5, 2], name="xy")
    write_columns("new.csv", a=[3.5], note="z")
    voxmill("run", "old.csv", "-o", "t.h5")
    assert "--overwrite" in voxmill.error("run", "new.csv", "-o", "t.h5", status=1)
    voxmill("run", "new.csv", "-o", "t.h5", "--overwrite")
    with h5py.File("t.h5") as file:
        assert {name: len(file[name]) for name in file} == {"mine": 1, "a": 1, "note": 1}
        assert list(file["note"].asstr()) == ["z"]


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        (OBJECTS, ("-o", "a.tif"), "line 2: 'cell' is no number"),
        (OBJECTS, ("-o", "a.json", "histogram column=name"), "line 2: 'cell' is no number"),
        (OBJECTS, ("-o", "a.json", "histogram column=aera"), "'area'"),
        (OBJECTS, ("-o", "a.svg"), "histogram"),
        (OBJECTS, ("-o", "t.csv", "--overwrite"), "input"),
        ("1.5,2\n3,4\n", ("-o", "a.json", "histogram column=a"), "names"),
        ("a,a\n1.5,2\n", ("-o", "a.json"), "2 columns are named 'a'"),
        ('a,b\n1,"x\n2,y\n', ("-o", "a.json"), "line 2 opens a quote"),
        ("a,b\n1,x\n2,y,z\n", ("-o", "a.json"), "line 3"),
        ("id,area\n1,2.5\n2,3\nTotal,5.5\n", ("-o", "a.json"), "line 4: 'Total'"),
        ("id,area\n,um2\n1,2.5\n", ("-o", "a.json", "histogram column=area"), "line 2: 'um2'"),
    ],
)
def test_a_table_that_cannot_be_used_says_why(voxmill, tmp_path, text, words, cause):
    Path("t.csv").write_text(text)
    assert cause in voxmill.error("run", "t.csv", *words, status=None)
    assert names_in(tmp_path) == ["t.csv"]


def test_histogram_counts_a_column(voxmill):
    Path("t.csv").write_text(OBJECTS)
    found = json.loads(voxmill("run", "t.csv", "-o", "-", "histogram 2 column=area").stdout)
    assert (found["counts"], found["edges"], found["nan"]) == ([1, 1], [10.5, 20.25, 30], 1)
    voxmill("run", "t.csv", "-o", "h.svg", "histogram column=area")
    assert ">area</text>" in Path("h.svg").read_text()


def test_histogram_counts_a_column_of_stats(voxmill):
    voxels = movie("tyx", (20, 4, 5))
    steps = "stats per=t ! histogram 5 column=max"
    found = json.loads(voxmill("run", "in.ome.tif", "-o", "-", steps).stdout)
    assert found["counts"] == np.histogram(voxels.max(axis=(1, 2)), 5)[0].tolist()


def test_a_long_table_streams(voxmill):
    """The file is larger than the whole process may become."""
    rows, limit = 300_000, 48 * MIB
    area = np.random.default_rng(0).integers(0, 10_000, rows) / 8
    note = "n" * 170
    Path("t.csv").write_text(
        "id,note,area\n" + "".join(f"{i},{note},{a}\n" for i, a in enumerate(area.tolist()))
    )
    assert Path("t.csv").stat().st_size > limit
    for words in (("h.json", "histogram 50 column=area"), ("copy.csv",), ("t.h5",)):
        command = voxmill.words("run", "t.csv", "--memory", "4M", "--devices", "cpu", "-o", *words)
        peak = subprocess.check_output([sys.executable, "-S", "-c", PEAK_MEMORY, *command])
        assert int(peak) < limit, words
    assert json.loads(Path("h.json").read_text())["counts"] == np.histogram(area, 50)[0].tolist()
    assert Path("copy.csv").read_bytes() == Path("t.csv").read_bytes()
    with h5py.File("t.h5") as file:
        assert np.array_equal(file["area"], area)
        assert file["note"].asstr()[-1] == note


def test_an_image_of_several_blocks_is_read_at_any_step(voxmill):
    cells = np.random.default_rng(0).integers(-99, 99, (3000, 200))
    np.savetxt("t.csv", cells, "%d", ",")
    voxmill("run", "t.csv", "-o", "a.npy", "--memory", "1M", "crop y=::-7 x=3::2")
    assert np.array_equal(np.load("a.npy"), cells[::-7, 3::2])


def test_stats_tell_the_time_and_the_channel(voxmill):
    names = ["=DAPI", 'a<b, "c"']
    movie("tcyx", (6, 2, 4, 5), TimeIncrement=0.5, Channel={"Name": names})
    steps = "crop t=2::2 ! stats per=tc ! write s.json ! write s.h5 ! write s.svg"
    voxmill("run", "in.ome.tif", "-o", "s.csv", steps)
    rows = read_rows("s.csv")
    assert list(rows[0])[-3:] == ["std", "time_s", "channel"]
    assert [row["time_s"] for row in rows] == ["1.0", "1.0", "2.0", "2.0"]
    assert [row["channel"] for row in rows] == ["'=DAPI", names[1]] * 2
    last = json.loads(Path("s.json").read_text())[1][1]
    assert (last["time_s"], last["channel"]) == (2, names[1])
    with h5py.File("s.h5") as file:
        assert file["time_s"][()].tolist() == [[1, 1], [2, 2]]
        assert file["channel"].asstr()[()].tolist() == [names] * 2
    texts = {text.strip() for text in ElementTree.parse("s.svg").getroot().itertext()}
    assert {"Time (s)", *names} <= texts
    voxmill("run", "in.ome.tif", "-o", "s.h5", "--overwrite", "stats per=none")
    with h5py.File("s.h5") as file:
        assert not {"time_s", "channel"} & set(file)


def test_time_stamps_come_before_the_interval(voxmill):
    movie("tyx", (3, 4, 5), TimeIncrement=1, Plane={"DeltaT": [0.0, 1.25, 4.0]})
    voxmill("run", "in.ome.tif", "-o", "s.csv", "stats per=t")
    assert [row["time_s"] for row in read_rows("s.csv")] == ["0.0", "1.25", "4.0"]


def test_a_curve_keeps_a_spike_and_leaves_a_gap(voxmill):
    voxels = np.ones((5000, 1, 1), np.float32)
    voxels[1234], voxels[3000:3100] = 9, np.nan
    np.save("in.npy", voxels)
    voxmill("run", "in.npy", "--axes", "tyx", "-o", "s.svg", "stats per=t ! write s.csv")
    assert "time_s" not in read_rows("s.csv")[0]
    paths = ElementTree.parse("s.svg").findall("{*}path[@stroke='#2468b4']")
    # The plot's highest value lies at y = 84.5.
    assert ["V84.5" in path.get("d") for path in paths] == [True, False]
    assert "per=t" in voxmill.error("run", "in.npy", "-o", "s.png", "stats", status=None)
