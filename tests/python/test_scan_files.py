"""A scan's beam and monitor, NXtomo outputs, sinogram files, and what outliers reports."""

import json
import subprocess

import h5py
import numpy as np
import pytest
import tifffile
from format_helpers import load, noise, same
from scipy import ndimage
from test_scans import KEYS, check, nxtomo

import voxmill as vm

MONITOR = 200 - 3.0 * np.arange(len(KEYS)) + 7 * (np.arange(len(KEYS)) % 3)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def add(path, items):
    """Each item is a value, or a value and its unit."""
    with h5py.File(path, "a") as file:
        for name, item in items.items():
            file[name] = item[0] if isinstance(item, tuple) else item
            if isinstance(item, tuple):
                file[name].attrs["units"] = item[1]


def full_scan(path="scan.nx", **options):
    frames = nxtomo(path, **options)
    beam = {"entry/beam/incident_energy": (25, "keV"), "entry/control/data": MONITOR}
    add(path, beam | {"entry/instrument/detector/distance": (80, "mm")})
    return frames


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("esrf_synthetic.nx", (6, 3, 90, 20, 0.05, True)),
        ("k11_diad/k11-18014.nxs", (100, 100, 3001, None, None, False)),
        ("tooth.h5", (10, 10, 181, None, None, False)),
    ],
)
def test_what_real_scans_hold(voxmill, data, name, expected):
    path = data / "tomography" / name
    shown, scan = voxmill.json("info", path)["scan"], vm.open(path).scan
    assert shown == scan._replace(angles=pytest.approx(list(scan.angles), rel=1e-12))._asdict()
    assert scan._replace(angles=len(scan.angles)) == expected
    text = voxmill("info", path).stdout
    assert (
        f"flats    {scan.flats}\ndarks    {scan.darks}\nangles   {len(scan.angles)}, from" in text
    )
    assert ("energy   20 keV\ndistance 0.05 m" if scan.energy else "energy   unknown") in text


def test_text_for_a_distance_and_the_energy_of_the_ring(data, tmp_path):
    path = data / "tomography" / "messy_metadata.nxs"
    with h5py.File(path) as given, h5py.File("scan.nxs", "w") as file:
        given.copy("entry1/tomo_entry", file, "entry")
        del file["entry/data/data"], file["entry/instrument/detector/data"]
        file["entry/instrument/detector/data"] = noise((111, 2, 3))
    image = vm.open("scan.nxs")
    assert (image.scan.energy, image.scan.distance, image.scan.monitor) == (None, None, True)
    assert not image.spacing


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ({"instrument/source/energy": (3, "GeV")}, (None, None)),
        (
            {"beam/incident_energy": (9, "keV"), "instrument/beam/incident_energy": (8e3, "eV")},
            (8, None),
        ),
        ({"beam/incident_energy": (25, "meV"), "instrument/detector/distance": 5}, (None, None)),
        (
            {"sample/propagation_distance": ([4], "cm"), "instrument/detector/distance": (1, "m")},
            (None, 0.04),
        ),
        (
            {"sample/propagation_distance": "n/a", "instrument/detector/distance": (2, "m")},
            (None, 2),
        ),
        (
            {"sample/propagation_distance": 4, "instrument/detector/distance": (2, "m")},
            (None, None),
        ),
        ({"control/data": h5py.ExternalLink("gone.h5", "/a")}, (None, None)),
    ],
)
def test_where_the_beam_is_found(items, expected):
    nxtomo("scan.nx")
    add("scan.nx", {f"entry/{name}": item for name, item in items.items()})
    scan = vm.open("scan.nx").scan
    assert (scan.energy, scan.distance) == pytest.approx(expected)
    assert not scan.monitor


@pytest.mark.parametrize("name", ["out.h5", "out.zarr", "out.nxs"])
def test_the_beam_goes_along(name):
    full_scan()
    made = vm.open("scan.nx").crop(z=slice(2, 5)).flatfield()
    made.to(name).compute()
    for scan in made.scan, vm.open(name).scan:
        assert scan._replace(angles=list(scan.angles)) == (
            0,
            0,
            pytest.approx([7, 8, 9]),
            25,
            0.08,
            False,
        )
    assert vm.image(np.zeros((2, 3))).scan is None


def with_monitor(frames, keys=KEYS, monitor=MONITOR, reduce=np.mean, interpolate=False):
    dark = reduce(frames[keys == 2].astype(float), 0)
    scaled = (frames - dark) / monitor[:, None, None]
    flat = reduce(scaled[keys == 1], 0)
    if interpolate:
        flats = np.flatnonzero(keys == 1)
        series = np.split(flats, np.flatnonzero(np.diff(flats) > 1) + 1)
        middles = [numbers.mean() for numbers in series]
        weights = [
            np.interp(np.flatnonzero(keys == 0), middles, one) for one in np.eye(len(series))
        ]
        flat = np.einsum("sz,syx->zyx", weights, [reduce(scaled[n], 0) for n in series])
    return scaled[keys == 0] / flat


@pytest.mark.parametrize(("reduce", "interpolate"), [("mean", False), ("median", True)])
def test_a_monitor(voxmill, tmp_path, device, reduce, interpolate):
    frames = full_scan(shape=(150, 200))
    step = f"flatfield monitor=true reduce={reduce} interpolate={interpolate} max=0.5"
    found = load(voxmill, tmp_path, "scan.nx", pipeline=step, options=("--devices", device))
    expected = with_monitor(frames, reduce=getattr(np, reduce), interpolate=interpolate)
    assert 0.1 < (expected > 0.5).mean() < 0.9
    check(found, np.minimum(expected, 0.5))
    same(load(voxmill, tmp_path, "scan.nx", pipeline=step, options=("--memory", "1M")), found)


@pytest.mark.parametrize(
    ("crop", "key"), [("z=::-3 x=2:", np.s_[::-3, :, 2:]), ("z=8", np.s_[8]), ("y=4", np.s_[:, 4])]
)
def test_a_monitor_in_any_form_follows_a_crop(voxmill, tmp_path, crop, key):
    frames = full_scan()
    for name, keep in ("all", KEYS >= 0), ("views", KEYS == 0), ("flats", KEYS == 1):
        np.savetxt(f"{name}.txt", MONITOR[keep])
    for given in "true", "all.txt", "views.txt flat-monitor=flats.txt":
        pipeline = f"crop {crop} ! flatfield monitor={given}"
        check(load(voxmill, tmp_path, "scan.nx", pipeline=pipeline), with_monitor(frames)[key])


def test_an_output_names_the_file_of_its_monitor(voxmill):
    full_scan()
    np.savetxt("counts.txt", MONITOR)
    voxmill("run", "scan.nx", "-o", "out.h5", "flatfield monitor=counts.txt")
    with h5py.File("out.h5") as file:
        assert "monitor=counts.txt" in file["data"].attrs["voxmill_pipeline"]
        same(vm.run("scan.nx", "flatfield monitor=counts.txt"), file["data"][:])


def test_a_monitor_from_python():
    frames = full_scan()
    views, flats, darks = (frames[key == KEYS] for key in range(3))
    expected = with_monitor(frames)
    check(vm.open("scan.nx").flatfield(monitor=True).compute(), expected)
    monitors = {"monitor": MONITOR[KEYS == 0], "flat_monitor": MONITOR[KEYS == 1]}
    check(vm.flatfield(views, flats, dark=darks, **monitors), expected)
    found = vm.flatfield(views, 5000, monitor=MONITOR[KEYS == 0], flat_monitor=100)
    check(found, views / MONITOR[KEYS == 0, None, None] / 50)
    same(vm.flatfield(views, flats, monitor=False), vm.flatfield(views, flats))


@pytest.mark.parametrize(
    ("bad", "pipeline", "cause"),
    [
        ({6: 0}, "flatfield monitor=true", "the monitor is 0 for projection 1"),
        ({14: np.nan}, "flatfield monitor=true", "the monitor is nan for flat 3"),
        ({}, "bin 2,1,1 ! flatfield monitor=true", "move those steps behind flatfield"),
        ({}, "flatfield 9 monitor=true", "add flat-monitor="),
        ({}, "flatfield monitor=1,2,3", "has 3 values"),
        ({}, "flatfield monitor=true flat-monitor=1,2", "has 2 values, for 6 flats"),
        ({}, "flatfield flat-monitor=2", "add monitor=FILE"),
        (None, "flatfield monitor=true", "the input has no monitor"),
    ],
)
def test_a_monitor_that_does_not_suit(voxmill, bad, pipeline, cause):
    nxtomo("scan.nx")
    if bad is not None:
        add("scan.nx", {"entry/control/data": [bad.get(i, m) for i, m in enumerate(MONITOR)]})
    assert cause in voxmill.error("run", "scan.nx", "-o", "out.npy", pipeline, status=2)


def test_tomoscan_opens_a_cropped_scan(voxmill, data):
    from tomoscan.esrf.scan.nxtomoscan import NXtomoScan

    path = data / "tomography" / "esrf_synthetic.nx"
    assert not voxmill("run", path, "-o", "part.nx", "crop y=2:6 ! bin 2").stderr
    voxmill("run", path, "-o", "done.nx", "flatfield")
    given = NXtomoScan(str(path), "entry0000")
    for name, counts, pixel in ("part.nx", (90, 6, 3), 2.6), ("done.nx", (90, 0, 0), 1.3):
        assert NXtomoScan.get_valid_entries(name) == ("/entry",)
        scan = NXtomoScan(name, "entry")
        assert tuple(len(of or ()) for of in (scan.projections, scan.flats, scan.darks)) == counts
        assert (scan.energy, scan.propagation_distance) == (20, 0.05)
        assert scan.sample_x_pixel_size == scan.sample_y_pixel_size == pytest.approx(pixel * 1e-6)
        angles = [[s.rotation_angle[i] for i in s.projections] for s in (scan, given)]
        assert angles[0] == angles[1]
    url = NXtomoScan("part.nx", "entry").flats[3]
    with h5py.File(url.file_path()) as made, h5py.File(path) as file:
        flat = file["entry0000/instrument/detector/data"][3, 2:6]
        check(made[url.data_path()][url.data_slice()], flat.reshape(2, 2, -1, 2).mean((1, 3)))


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ("crop y=1:90 x=::-1", ("--memory", "1M")),
        ("crop z=::-1 ! median 3", ("--compress", "deflate")),
        ("bin 3", ("--compress", "zstd", "--memory", "4M")),
    ],
)
def test_a_raw_scan_is_corrected_alike_after_a_file(voxmill, tmp_path, steps, options):
    keys = np.array([2, 1, 1, 0, 0, 0, 2, 1, 0, 0, 1, 1])
    nxtomo("scan.nx", keys, shape=(100, 400))
    add("scan.nx", {"entry/control/data": MONITOR[:12]})
    assert not voxmill("run", "scan.nx", "-o", "part.nxs", *options, steps).stderr
    with h5py.File("part.nxs") as file:
        same(file["entry/data/image_key"][...], keys[:: -1 if "z=" in steps else 1].astype("i4"))
    correct = "flatfield monitor=true interpolate=true"
    expected = load(voxmill, tmp_path, "scan.nx", pipeline=f"{steps} ! {correct}")
    check(load(voxmill, tmp_path, "part.nxs", pipeline=correct), expected)


def test_data_exchange_becomes_nxtomo(voxmill, tmp_path):
    sinograms, flat = noise((4, 7, 5)), noise((4, 5), "uint8") + np.uint8(1) | 1
    items = {"data": sinograms, "data_white": flat, "theta": np.arange(7.0)}
    add("scan.h5", {f"exchange/{name}": item for name, item in items.items()})
    with h5py.File("scan.h5", "a") as file:
        file["exchange/data"].attrs["axes"] = "y:theta:x"
    voxmill("run", "scan.h5", "-o", "scan.nx")
    check(load(voxmill, tmp_path, "scan.nx", pipeline="flatfield"), sinograms.swapaxes(0, 1) / flat)
    with h5py.File("scan.h5", "a") as file:
        file["exchange/data_dark"] = np.full((4, 5), 0.5)
    assert "are not used" in voxmill("run", "scan.h5", "-o", "scan.nx", "--overwrite").stderr
    assert vm.open("scan.nx").scan.flats == 0


@pytest.mark.parametrize("holds_more", [False, True])
def test_a_replaced_scan_leaves_nothing_behind(voxmill, holds_more):
    full_scan()
    run = ("run", "scan.nx", "-o", "out.nx", "--overwrite")
    voxmill(*run, "--resume")
    assert json.loads(voxmill(*run, "--resume", "--report", "-").stdout)["skipped"]
    assert "already exists" in voxmill.error(*run[:-1], status=1)
    if holds_more:
        add("out.nx", {"entry/sample/mass": 3})
    voxmill(*run, "flatfield")
    assert vm.open("out.nx").scan._replace(angles=None) == (0, 0, None, 25, 0.08, False)
    voxmill(*run, "flatfield ! project max axis=y")
    voxmill(*run, "project max")
    assert vm.open("out.nx").scan is None
    with h5py.File("out.nx") as file:
        assert (
            set(file["entry"]) == {"data", "sample"}
            if holds_more
            else list(file["entry"]) == ["data"]
        )
    voxmill(*run, "crop z=:4")
    assert vm.open("out.nx").scan._replace(angles=None) == (6, 3, None, 25, 0.08, True)
    with h5py.File("out.nx") as file:
        assert ("entry/sample/mass" in file) == holds_more


@pytest.mark.parametrize("size", [64, 90])
def test_a_volume_is_no_scan(voxmill, data, size):
    """Its slices may have as many rows as there were projections."""
    pipeline = f"flatfield ! neglog ! reconstruct direct center=31.5 size={size}"
    voxmill("run", data / "tomography" / "esrf_synthetic.nx", "-o", "volume.nx", pipeline)
    assert vm.open("volume.nx").scan is None
    with h5py.File("volume.nx") as file:
        assert (set(file), list(file["entry"])) == ({"data", "entry"}, ["data"])


def test_a_foreign_entry_is_never_taken_over(voxmill):
    full_scan()
    full_scan("other.nx")
    line = voxmill.error("run", "scan.nx", "-o", "other.nx", "--overwrite", status=1)
    assert "has an /entry of its own" in line
    voxmill("run", "scan.nx", "-o", "other.nx::/copy")
    assert vm.open("other.nx::/copy").shape == vm.open("other.nx").shape


def test_a_scan_beside_other_outputs(voxmill, tmp_path):
    frames = full_scan()
    pipeline = "as raw ! rescale uint8 ! write out.nx::/bytes ! from raw ! crop x=:6"
    voxmill("run", "scan.nx", "-o", "out.nx", pipeline)
    found = load(voxmill, tmp_path, "out.nx", pipeline="flatfield monitor=true")
    check(found, with_monitor(frames)[..., :6])
    assert vm.open("out.nx::/bytes").shape == frames[KEYS == 0].shape


@pytest.mark.parametrize("memory", ["1G", "3M", "256K"])
def test_sinograms(voxmill, tmp_path, memory):
    stack = noise((300, 12, 700))
    tifffile.imwrite("stack.tif", stack)
    words = ("run", "stack.tif", "-o", "sino/s_{y:04d}.tif", "--memory", memory, "-q")
    script = '"$@" && grep wchar /proc/$$/io'
    said = subprocess.check_output(["sh", "-c", script, "sh", *voxmill.words(*words)], text=True)
    # At the least cap a sinogram is gathered in a scratch file, and so is written twice.
    assert int(said.split()[1]) < (2.1 if memory == "256K" else 1.1) * stack.nbytes
    for y in range(12):
        with tifffile.TiffFile(f"sino/s_{y:04d}.tif") as file:
            assert len(file.pages) == 1
            same(file.asarray(), stack[:, y])
    same(load(voxmill, tmp_path, "sino", options=("--join", "y")), stack.swapaxes(0, 1))


def test_sinograms_keep_their_angles_and_other_axes(voxmill):
    frames = nxtomo("scan.nx")
    voxmill("run", "scan.nx", "-o", "s_{y}.h5")
    image = vm.open("s_3.h5")
    same(image.compute(), frames[KEYS == 0, 3])
    assert image.axes == "zx"
    assert image.scan.angles == pytest.approx(np.flatnonzero(KEYS == 0))
    np.save("movie.npy", movie := noise((2, 5, 3, 6)))
    voxmill("run", "movie.npy", "-o", "t{t}_y{y}.npy", "--axes", "tzyx")
    same(np.load("t1_y2.npy"), movie[1:, :, 2])


def replaced(voxmill, *words):
    """The share that the job reports, its warnings, and its passes."""
    said = voxmill("run", *words[:1], "-o", "out.npy", "--overwrite", "--report", "-", *words[1:])
    report = json.loads(said.stdout)
    (found,) = report["found"]
    assert (found["step"], found["name"]) == ("outliers", "replaced")
    return found["value"], " ".join(report["warnings"]), report["passes"]


def test_a_threshold_that_replaces_most_of_a_scan(voxmill, data):
    scan = data / "tomography" / "k11_diad" / "k11-18014.nxs"
    share, warnings, passes = replaced(voxmill, scan, "outliers 500 kind=both ! flatfield")
    assert (int(100 * share), passes) == (76, 1)
    assert warnings.count("% of the voxels were replaced") == 1


@pytest.mark.parametrize("step", ["outliers 70", "outliers 0.07 relative=true kind=both"])
def test_the_share_is_that_of_the_changed_voxels(voxmill, device, step):
    stack = np.random.default_rng(0).poisson(1000, (9, 130, 600)).astype("uint16")
    np.save("in.npy", stack)
    for options in (device,), (f"cpu,{device}", "--memory", "2M"):
        share, warnings, _ = replaced(voxmill, "in.npy", "--devices", *options, step)
        assert share == pytest.approx((np.load("out.npy") != stack).mean(), rel=1e-12)
        assert 0 < share < 0.05
        assert not warnings
    if "relative" in step:
        median = ndimage.median_filter(stack, (1, 3, 3))
        is_far = abs(stack - median.astype(float)) > 0.07 * median
        same(np.load("out.npy"), np.where(is_far, median, stack))


def test_the_share_of_a_large_image_is_the_same_sample_under_any_cap(voxmill, device):
    np.save("in.npy", stack := noise((33, 509, 520), "uint8"))
    share = replaced(voxmill, "in.npy", "--devices", "cpu", "outliers 100")[0]
    sampled = np.add.outer(np.arange(33), np.arange(509)) % 2 == 0
    assert share == pytest.approx((np.load("out.npy") != stack)[sampled].mean(), rel=1e-12)
    options = ("--devices", device, "--memory", "2M")
    assert replaced(voxmill, "in.npy", *options, "outliers 100")[0] == share
