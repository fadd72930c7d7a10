"""Histograms, statistics and rescaling, from file to file."""

import csv
import json
import re
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pytest
import tifffile

import definitions
from command_helpers import names_in, random_stack, save

# Each percentile of wide data needs 512 KiB of counters.
SMALL_CAPS = ("--memory", "3M", "--device-memory", "3M")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def measure(voxmill, device):
    def refuse(word):
        pytest.fail(f"{word} is not JSON")

    def run(*words, source="in.tif", devices=device):
        printed = voxmill("run", source, "-o", "-", "--devices", devices, *words).stdout
        return json.loads(printed, parse_constant=refuse)

    return run


def noisy_volume(shape=(75, 101, 131)):
    volume = np.random.default_rng(1).normal(0.3, 0.2, shape).astype(np.float32)
    volume.flat[[5, 50, 500, 5000]] = np.nan, np.inf, -np.inf, np.nan
    return volume


def assert_is_histogram(found, data, bins, limits=None):
    counts, edges = np.histogram(definitions.finite_values(data), bins, limits)
    np.testing.assert_array_equal(found["counts"], counts)
    np.testing.assert_array_equal(found["edges"], edges)
    outside = [np.sum(data < edges[:1]), np.sum(data > edges[-1:]), np.isnan(data).sum()]
    assert [found["below"], found["above"], found["nan"]] == outside


@pytest.mark.parametrize("crew", ["{0}", "{0},{0}", "{0},cpu"])
def test_a_million_bins_equal_numpy(measure, device, crew):
    edges = np.linspace(-0.1, 0.7, 10**6 + 1).astype(np.float32)
    near = [np.nextafter(edges, np.float32(towards)) for towards in (-1, 1)]
    volume = np.concatenate([edges, *near, noisy_volume((999997,))])
    save("in.tif", np.random.default_rng(1).permutation(volume).reshape(16, 500, 500))
    devices = crew.format(device if device == "cpu" or ":" in device else f"{device}:0")
    caps = ("--memory", "64M", "--device-memory", "24M")
    found = measure(*caps, "histogram 1000000 range=-0.1,0.7", devices=devices)
    assert_is_histogram(found, volume, 10**6, (-0.1, 0.7))


@pytest.mark.parametrize("caps", [(), SMALL_CAPS])
def test_the_default_range_is_the_whole_images(measure, caps):
    volume = save("in.tif", noisy_volume())
    assert_is_histogram(measure(*caps, "histogram"), volume, 256)


@pytest.mark.parametrize("value", [0, 7.25, np.nan, np.inf, -np.inf])
def test_constant_data(measure, value):
    volume = save("in.tif", np.full((3, 20, 30), value, np.float32))
    assert_is_histogram(measure("histogram 10"), volume, 10)
    stats, finite = measure("stats 50"), np.isfinite(value)
    assert (stats["count"], stats["nan"]) == (volume.size * finite, np.isnan(volume).sum())
    figures = [stats["min"], stats["max"], stats["mean"], *stats["percentiles"], stats["std"]]
    assert figures == ([value] * 4 + [0] if finite else [None] * 5)


def test_bins_of_a_given_width(measure, tmp_path):
    stack = random_stack(tmp_path / "in.tif")
    found = measure("histogram width=100 range=0,4100")
    assert found["edges"] == list(range(0, 4201, 100))
    assert found["counts"] == np.bincount(stack.ravel() // 100, minlength=42).tolist()


@pytest.mark.parametrize("caps", [(), SMALL_CAPS])
def test_stats_match_numpy(measure, caps):
    volume, percents = save("in.tif", noisy_volume()), [99.99, 0, 0.01, 50, 100]
    finite, found = definitions.finite_values(volume), measure(*caps, "stats 99.99,0,0.01,50,100")
    assert found["percentiles"] == definitions.percentiles(volume, percents).tolist()
    assert (found["count"], found["nan"]) == (finite.size, 2)
    assert (found["min"], found["max"]) == (finite.min(), finite.max())
    for name in ("sum", "mean", "std"):
        assert found[name] == pytest.approx(getattr(finite, name)(), rel=1e-9)


def test_channels_are_not_pooled(measure, data):
    path = data / "microscopy" / "xyzc_16bit__spots.tif"
    stack, found = tifffile.imread(path), measure("histogram 64", source=path)
    assert len(found) == stack.shape[1]
    for channel, histogram in enumerate(found):
        assert_is_histogram(histogram, stack[:, channel], 64)
    assert_is_histogram(measure("histogram 64 per=none", source=path), stack, 64)
    sums = [stats["sum"] for stats in measure("stats", source=path)]
    assert sums == stack.sum(axis=(0, 2, 3)).tolist()


def test_json_and_csv_files_hold_the_same_figures(voxmill, measure, tmp_path):
    save("in.tif", noisy_volume())
    for name in ("hist.json", "hist.csv"):
        voxmill("run", "in.tif", "-o", name, "histogram 50")
    found = measure("histogram 50")
    assert json.loads((tmp_path / "hist.json").read_text()) == found
    _, *rows = csv.reader((tmp_path / "hist.csv").read_text().splitlines())
    columns = np.array(rows, float).T.tolist()
    assert found["counts"] in columns
    assert found["edges"][:-1] in columns
    assert "--overwrite" in voxmill.error("run", "in.tif", "-o", "hist.csv", "stats", status=1)


@pytest.mark.parametrize("kind", ["noise", "constant", "nan"])
def test_plots(voxmill, device, kind):
    level = {"noise": noisy_volume(), "constant": 5, "nan": np.nan}[kind]
    save("volume.tif", np.full((75, 101, 131), level, np.float32))
    for name in ("hist.png", "hist.svg"):
        voxmill("run", "volume.tif", "-o", name, "--devices", device, "histogram", 1000000)
    picture = imagecodecs.imread("hist.png")
    assert min(picture.shape[:2]) >= 300
    assert picture.min() < picture.max()
    labels = ElementTree.parse("hist.svg").iterfind(".//{*}text")
    assert sum(bool(re.search(r"\d", label.text or "")) for label in labels) >= 4


def stored_limits(path):
    with tifffile.TiffFile(path) as written:
        text = re.search(r"voxmill_rescale\W+?([-\d][-+\d.e,;]*)", written.pages[0].description)[1]
    return [[float(number) for number in group.split(",")] for group in text.split(";")]


@pytest.mark.parametrize("caps", [(), SMALL_CAPS])
def test_rescaling_by_percentiles(voxmill, device, caps):
    volume = save("volume.tif", noisy_volume())
    job = ("rescale", "uint8", "percentiles=0.1,99.9")
    voxmill("run", "volume.tif", "-o", "small.tif", "--devices", device, *caps, *job)
    limits = definitions.percentiles(volume, [0.1, 99.9]).tolist()
    expected = definitions.rescale(volume, np.uint8, *limits)
    np.testing.assert_array_equal(tifffile.imread("small.tif"), expected, strict=True)
    assert stored_limits("small.tif") == [limits]


def test_an_all_zero_slice_shares_the_volumes_range(voxmill, device):
    volume = noisy_volume()
    volume[3] = 0
    save("in.tif", volume)
    voxmill("run", "in.tif", "-o", "out.tif", "--devices", device, *SMALL_CAPS, "rescale uint16")
    result = tifffile.imread("out.tif")
    limits = definitions.percentiles(volume, [0, 100])
    np.testing.assert_array_equal(result, definitions.rescale(volume, np.uint16, *limits))
    assert 0 < result[3].min() == result[3].max() < 65535


def test_each_channel_has_its_own_limits(voxmill, device):
    stack = np.arange(3 * 2 * 4 * 5, dtype=np.uint16).reshape(3, 2, 4, 5)
    stack[:, 1] = 9
    save("in.tif", stack, "ZCYX")
    voxmill("run", "in.tif", "-o", "out.tif", "--devices", device, "rescale uint8")
    assert stored_limits("out.tif") == [[0, 99], [9, 9]]
    assert tifffile.imread("out.tif").max(axis=(0, 2, 3)).tolist() == [255, 0]


@pytest.mark.parametrize(
    ("output", "job", "words"),
    [
        ("out.json", "histogram 0", ["histogram", "bins", "0"]),
        ("out.json", "histogram -4", ["histogram", "bins", "-4"]),
        ("out.json", "histogram 16777217", ["histogram", "bins", "16777216"]),
        ("out.json", "histogram range=5,1", ["histogram", "range"]),
        ("out.json", "histogram range=5", ["histogram", "range"]),
        ("out.json", "histogram width=0", ["histogram", "width", "above 0"]),
        ("out.json", "histogram per=x", ["histogram", "per"]),
        ("out.json", "stats 101", ["stats", "percentiles", "101"]),
        ("out.json", "stats ! add 1", ["add", "ends the pipeline"]),
        ("out.json", "median 3", ["out.json"]),
        ("out.tif", "histogram", ["out.tif", ".json"]),
        ("out.txt", "histogram", ["out.txt", ".json"]),
        ("-", "--report - stats", ["--report", "stdout"]),
        ("out.png", "stats", ["out.png"]),
        ("out.tif", "rescale uint8 min=5 max=1", ["rescale", "min", "max"]),
        ("out.tif", "rescale uint8 percentiles=90,10", ["rescale", "percentiles"]),
    ],
)
def test_wrong_parameters_are_named(voxmill, tmp_path, output, job, words):
    random_stack(tmp_path / "in.tif")
    line = voxmill.error("run", "in.tif", "-o", output, *job.split(), status=2)
    assert [word for word in words if word not in line] == [], line
    assert names_in(tmp_path) == ["in.tif"]


@pytest.mark.parametrize("job", ["stats 50 per=z", "histogram 1000000"])
def test_a_cap_too_small_for_the_tables_names_one_that_works(voxmill, tmp_path, job):
    save(tmp_path / "in.tif", np.random.default_rng(0).random((30, 8, 8), np.float32))
    words = ("run", "in.tif", "-o", "out.json", "--devices", "cpu", job, "--memory")
    voxmill(*words, re.search(r"at least (\w+)", voxmill.error(*words, "4M", status=1))[1])
    assert (tmp_path / "out.json").exists()


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_percentiles_of_each_frame_of_a_deep_stack_fit_a_small_cap(voxmill, tmp_path, dtype):
    voxels = np.random.default_rng(0).normal(30000, 5000, (2000, 8, 8)).astype(dtype)
    save(tmp_path / "in.tif", voxels)
    done = voxmill("run", "in.tif", "-o", "-", "--devices=cpu", "--memory=16M", "stats 1,99 per=z")
    wanted = np.percentile(voxels.astype(float), (1, 99), (1, 2), method="inverted_cdf")
    assert [frame["percentiles"] for frame in json.loads(done.stdout)] == wanted.T.tolist()
