"""Pipelines with as, from and write, and the tables and numbers that jobs give."""

import json
import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pandas
import pytest
import tifffile

import voxmill as vm

STACK = np.random.default_rng(0).integers(0, 4000, (9, 30, 41), np.uint16)
CHANGE = "as raw ! project median ! as still ! from raw ! subtract still"
EXPECTED = STACK - np.median(STACK, 0).astype("f4")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def same(result, expected):
    np.testing.assert_array_equal(np.asarray(result), expected, strict=True)


def test_pipelines_that_branch_are_values():
    text = CHANGE + ' ! write "a b.tif" compress=deflate'
    pipeline = vm.Pipeline(text)
    assert str(pipeline) == text
    Path("steps.txt").write_text(text.replace(" ! ", "\n"))
    assert vm.Pipeline.load("steps.txt") == pipeline == pickle.loads(pickle.dumps(pipeline))
    joined = vm.Pipeline("as raw").project("median") + vm.Pipeline("as still ! from raw")
    same(joined.subtract("still").run(STACK), EXPECTED)
    # The array lines up with an image that comes before the last use of a name.
    same(joined.add(STACK).subtract("still").run(STACK, axes="tyx"), EXPECTED + STACK)
    with pytest.raises(ValueError, match="set twice"):
        pipeline + pipeline


def test_write():
    text = "median 3 ! write a.tif compress=deflate ! project max"
    same(vm.run(STACK, text), vm.median(STACK, 3).max(0))
    same(tifffile.imread("a.tif"), vm.median(STACK, 3))
    with tifffile.TiffFile("a.tif") as file:
        assert file.pages[0].compression != 1
    with pytest.raises(FileExistsError, match="overwrite=True"):
        vm.run(STACK, text)
    assert vm.run(STACK, "write a.tif ! stats ! write b.json", overwrite=True) is None
    same(tifffile.imread("a.tif"), STACK)
    assert vm.run(STACK, "write c.tif ! stats").max == STACK.max()


@pytest.mark.parametrize("out", [None, "c.tif"])
def test_resume_holds_for_every_write(out):
    vm.run(STACK, out="in.tif")
    reports = [{}, {}]
    for report in reports:
        vm.run("in.tif", "write a.zarr ! bin 2 ! write b.tif", out, resume=True, report=report)
    assert [report["skipped"] for report in reports] == [False, True]


def test_a_write_is_never_an_input_or_the_report():
    np.save("a.npy", STACK)
    with pytest.raises(ValueError, match="also an input"):
        vm.run(np.load("a.npy", "r"), "add 1 ! write a.npy ! stats", overwrite=True)
    with pytest.raises(ValueError, match="also an input"):
        vm.run(STACK, "write b.npy ! from a.npy ! median 3", np.load("a.npy", "r+"))
    with pytest.raises(ValueError, match="replace the output"):
        vm.run(STACK, "stats ! write a.json", report="a.json")
    assert [path.name for path in Path().iterdir()] == ["a.npy"]
    same(np.load("a.npy"), STACK)


@pytest.mark.parametrize(
    "text",
    [
        CHANGE,
        "gaussian 1 ! project max ! as top ! gaussian 2 border=wrap ! divide top",
        "as raw ! crop z=::-1 x=::-1 ! as turned ! from raw ! median 3,3,3 ! subtract turned",
        "as raw ! project mean ! as m ! from raw ! expr 'a / m + ix' ! project max",
        "as raw ! normalize ! subtract raw",
        "as raw ! from other.tif ! gaussian 1,1,1 ! multiply raw",
        "switch-time 2 direction=rise ! as s ! from s.step ! median 3 ! add s.time",
    ],
)
def test_dask_arrays_give_the_same_bits(text):
    vm.run(STACK[::-1], out="other.tif")
    lazy = vm.run(da.from_array(STACK, (2, 13, (3, 20, 18))), text)
    assert isinstance(lazy, da.Array)
    same(lazy, vm.run(STACK, text))


def test_a_dask_array_is_written_at_once():
    assert vm.run(da.from_array(STACK, 20), CHANGE + " ! write a.tif") is None
    same(tifffile.imread("a.tif"), EXPECTED)


def test_the_report_has_what_was_found(voxmill):
    vm.run(STACK, out="in.tif")
    report = {}
    vm.rescale("in.tif", "uint8", report=report)
    assert [found["value"] for found in report["found"]] == [STACK.min(), STACK.max()]
    vm.rescale("in.tif", "uint8", per="z", report="ours.json")
    voxmill("run", "in.tif", "-o", "out.tif", "--report", "its.json", "rescale uint8 per=z")
    ours, its = (json.loads(Path(name).read_text()) for name in ("ours.json", "its.json"))
    assert ours["found"] == its["found"]


@pytest.mark.parametrize(
    "text", ["stats", "stats 1,50 per=tc", "histogram 5 per=tc", "histogram width=900 per=none"]
)
def test_a_table_has_the_columns_of_the_csv_file(text):
    data = STACK.reshape(3, 3, 30, 41)
    image = vm.image(data, axes="tcyx", interval=0.5, channels=["red", "green", "blü"])
    vm.run(image, text, "table.csv")
    expected = pandas.read_csv("table.csv", engine="python")
    table = vm.run(image, text)
    for table in table, pickle.loads(pickle.dumps(table)):  # noqa: B020
        assert isinstance(table, vm.Table) and "count" in table
        assert list(table.keys()) == list(dict(table)) == list(expected.columns)
        assert all(type(table[name]) is np.ndarray for name in expected.columns)
        assert pandas.DataFrame(table).to_dict("list") == expected.to_dict("list")


def test_tables_from_files():
    Path("gains.csv").write_text("name,gain\n" + "".join(f"f{z},{z + 1}\n" for z in range(9)))
    table = vm.run("gains.csv", "histogram 3 column=gain")
    assert table.counts.tolist() == table["count"].tolist() == [3, 3, 3]
    divided = vm.image(STACK).divide("gains.csv::gain")
    same(divided[4], vm.divide(STACK[4], 5))


def test_measurements_are_still_named_tuples():
    histogram, figures = vm.histogram(STACK, 4), vm.stats(STACK, (50,))
    counts, edges = histogram
    assert counts is histogram[0] is histogram.counts and edges is histogram[-1]
    assert (len(histogram), histogram.below, histogram.above, histogram.nan) == (2, 0, 0, 0)
    assert figures[:5] == (STACK.size, 0, 0, STACK.min(), STACK.max())
    assert list(figures._asdict()) == list(figures._fields) and len(figures) == 9
    assert figures._replace(count=1) != figures == vm.Stats(*figures)
    assert repr(figures).startswith(f"Stats(count={STACK.size}, nan=0,")


def test_a_measurement_that_release_0_1_0_pickled_opens():
    stored = (
        b"\x80\x02cvoxmill._results\nHistogram\nK\x01K\x02\x86\x81}X\x03\x00\x00\x00nanK\x03sb."
    )
    histogram = pickle.loads(stored)
    assert (*histogram, histogram.nan) == (1, 2, 3)


@pytest.mark.parametrize("axis", "zyx")
@pytest.mark.parametrize("cuts", range(3, 8))
def test_a_projection_beside_a_window_takes_each_voxel_once(axis, cuts, monkeypatch):
    monkeypatch.setenv("VOXMILL_RANDOM_CUTS", str(cuts))
    data = np.random.default_rng(0).integers(0, 99, (7, 85, 71), "i4")
    text = f"as raw ! gaussian 1,1,1 ! write smooth.npy ! from raw ! project sum axis={axis}"
    result = vm.run(data, text, devices="cpu", threads=3, memory="48K")
    np.testing.assert_array_equal(np.squeeze(result), data.sum("zyx".index(axis)))
