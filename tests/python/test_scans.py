"""Tomography files that bring their own flats, darks and angles."""

import h5py
import numpy as np
import pytest
from format_helpers import load, noise, same
from scipy import ndimage

KEYS = np.array([2, 2, 1, 1, 1, *[0] * 6, 3, 0, 0, 1, *[0] * 5, 1, 1, 2, 0, 0])


def corrected(frames, keys, interpolate=False, reduce=np.mean):
    frames, kept = frames.astype(float), np.flatnonzero(keys == 0)
    dark, flat = reduce(frames[keys == 2], 0), reduce(frames[keys == 1], 0)
    if interpolate:
        flats = np.flatnonzero(keys == 1)
        series = np.split(flats, np.flatnonzero(np.diff(flats) > 1) + 1)
        middles = [numbers.mean() for numbers in series]
        weights = [np.interp(kept, middles, one) for one in np.eye(len(series))]
        flat = np.einsum("sz,syx->zyx", weights, [reduce(frames[n], 0) for n in series])
    return (frames[kept] - dark) / np.where(flat == dark, 1e-9, flat - dark)


def check(found, expected):
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def nxtomo(path, keys=KEYS, entry="entry", shape=(9, 12), **storage):
    level = np.choose(keys, [2000, 5000, 0, 60000]) + 40 * np.arange(len(keys))
    frames = (noise((len(keys), *shape)) % 300 + level[:, None, None]).astype("uint16")
    with h5py.File(path, "a") as file:
        detector = file.create_group(f"{entry}/instrument/detector")
        detector.create_dataset("data", data=frames, **storage)
        detector["image_key"] = keys
        for axis in "xy":
            detector[f"{axis}_pixel_size"] = 6.5e-6
            detector[f"{axis}_pixel_size"].attrs["units"] = "m"
        file[f"{entry}/data/data"] = h5py.SoftLink(f"/{entry}/instrument/detector/data")
        file[f"{entry}/sample/rotation_angle"] = np.radians(np.arange(len(keys)))
        file[f"{entry}/sample/rotation_angle"].attrs["units"] = "rad"
        file[f"{entry}/gone"] = h5py.ExternalLink("gone.h5", "/a")
        file[f"{entry}/preview"] = frames[0]
    return frames


def test_tooth(voxmill, data, tmp_path, device):
    scan = data / "tomography" / "tooth.h5"
    said = voxmill(
        "run", scan, "-o", tmp_path / "sino.h5", "--devices", device, "flatfield ! neglog"
    )
    assert not said.stderr
    with h5py.File(scan) as given, h5py.File(tmp_path / "sino.h5") as made:
        raw, flat, dark = (
            given[f"exchange/data{n}"][...].astype(float) for n in ("", "_white", "_dark")
        )
        ratio = (raw - dark.mean(0)) / (flat.mean(0) - dark.mean(0))
        check(made["data"][...], -np.log(np.maximum(ratio, 1e-6)))
        same(made["rotation_angle"][...], given["exchange/theta"][...])


@pytest.mark.parametrize("interpolate", [False, True])
def test_diamond_scan(voxmill, data, tmp_path, device, interpolate):
    scan = data / "tomography" / "k11_diad" / "k11-18014.nxs"
    pipeline = f"flatfield interpolate={interpolate} ! neglog"
    voxmill("run", scan, "-o", tmp_path / "sino.h5", "--devices", device, pipeline)
    with h5py.File(scan) as given, h5py.File(tmp_path / "sino.h5") as made:
        keys = given["entry/instrument/imaging/image_key"][...]
        ratio = corrected(given["entry/imaging/data"][...], keys, interpolate)
        check(made["data"][...], -np.log(np.maximum(ratio, 1e-6)))
        same(made["rotation_angle"][...], given["entry/imaging/gts_theta_value"][...][keys == 0])


@pytest.mark.parametrize("reduce", ["mean", "median"])
@pytest.mark.parametrize("interpolate", [False, True])
def test_flats_before_between_and_after(voxmill, tmp_path, device, interpolate, reduce):
    frames = nxtomo(tmp_path / "scan.nx", shape=(150, 200), chunks=(4, 50, 60), compression="gzip")
    pipeline = f"flatfield interpolate={interpolate} reduce={reduce}"
    found = load(
        voxmill, tmp_path, tmp_path / "scan.nx", pipeline=pipeline, options=("--devices", device)
    )
    check(found, corrected(frames, KEYS, interpolate, getattr(np, reduce)))
    tight = ("--devices", f"{device},{device}", "--memory", "1M")
    same(load(voxmill, tmp_path, tmp_path / "scan.nx", pipeline=pipeline, options=tight), found)


@pytest.mark.parametrize(
    ("crop", "key"), [("z=::-3 x=2:", np.s_[::-3, :, 2:]), ("z=8", np.s_[8]), ("y=4", np.s_[:, 4])]
)
def test_interpolation_follows_the_steps_before(voxmill, tmp_path, device, crop, key):
    frames = nxtomo(tmp_path / "scan.nx")
    pipeline = f"median 3 ! crop {crop} ! flatfield interpolate=true"
    found = load(
        voxmill, tmp_path, tmp_path / "scan.nx", pipeline=pipeline, options=("--devices", device)
    )
    check(found, corrected(ndimage.median_filter(frames, (1, 3, 3)), KEYS, True)[key])


def test_many_series_of_flats(voxmill, tmp_path):
    keys = np.array([2, *[1, 1, 0, 0, 0] * 40])
    frames = nxtomo(tmp_path / "scan.nx", keys)
    found = load(voxmill, tmp_path, tmp_path / "scan.nx", pipeline="flatfield interpolate=true")
    check(found, corrected(frames, keys, True))


def test_the_image_is_the_projections_unless_a_dataset_is_named(voxmill, tmp_path):
    path = tmp_path / "scan.nx"
    frames = nxtomo(path)
    same(load(voxmill, tmp_path, path, warning="flats and darks are not used"), frames[KEYS == 0])
    same(load(voxmill, tmp_path, f"{path}::/entry/data/data"), frames)
    info = voxmill.json("info", path)
    assert (info["spacing"], info["unit"]) == (pytest.approx({"y": 6.5, "x": 6.5}), "um")
    second = nxtomo(path, KEYS[:9], "later")
    assert "holds 2 scans" in voxmill.error("info", path, status=1)
    check(
        load(voxmill, tmp_path, f"{path}::/later", pipeline="flatfield"),
        corrected(second, KEYS[:9]),
    )


@pytest.mark.parametrize("between", ["between.h5", "between.nxs", "between.zarr"])
def test_angles_of_the_kept_frames_go_along(voxmill, tmp_path, between):
    nxtomo(tmp_path / "scan.nx")
    out, angles = tmp_path / "out.h5", np.flatnonzero(KEYS == 0)[::-2]
    voxmill("run", tmp_path / "scan.nx", "-o", tmp_path / between, "crop z=::-2 ! flatfield")
    voxmill("run", tmp_path / between, "-o", out, "bin 2,1,1")
    with h5py.File(out) as file:
        assert file["rotation_angle"][...] == pytest.approx(angles.reshape(-1, 2).mean(1))
    voxmill("run", tmp_path / between, "-o", out, "--overwrite", "project max")
    with h5py.File(out, "a") as file:
        assert list(file) == ["data"]
        file["rotation_angle"] = 5
    line = voxmill.error("run", tmp_path / between, "-o", out, "--overwrite", status=1)
    assert "/rotation_angle is where the angles would go" in line


def angles_of(voxmill, folder, name, pipeline=""):
    """Those in the output, or None, and what the command said."""
    said = voxmill("run", name, "-o", folder / "angles.h5", "--overwrite", pipeline).stderr
    with h5py.File(folder / "angles.h5") as file:
        return file["rotation_angle"][...] if "rotation_angle" in file else None, said


def test_angles_are_found_through_links(voxmill, tmp_path):
    nxtomo(tmp_path / "scan.nx")
    voxmill("run", tmp_path / "scan.nx", "-o", f"{tmp_path}/own.nxs::/g/sino", "flatfield")
    with h5py.File(tmp_path / "links.h5", "w") as file:
        file["far"] = h5py.ExternalLink("own.nxs", "/entry/data/data")
        file["sino_rotation_angle"] = np.zeros((KEYS == 0).sum())
    for name in "own.nxs", "own.nxs::/entry/data/data", "links.h5":
        found, _ = angles_of(voxmill, tmp_path, f"{tmp_path}/{name}")
        assert found == pytest.approx(np.flatnonzero(KEYS == 0))


def test_a_series_is_replaced_with_its_angles(voxmill, tmp_path):
    nxtomo(tmp_path / "scan.nx")
    job = ("run", tmp_path / "scan.nx", "-o", tmp_path / "p_{z}.h5", "--overwrite")
    voxmill(*job, "flatfield")
    voxmill(*job, "flatfield ! crop z=1:")
    with h5py.File(tmp_path / "p_0.h5") as file:
        assert file["rotation_angle"][...] == pytest.approx([6])


@pytest.mark.parametrize(
    ("angles", "warning"),
    [
        (np.arange((KEYS == 0).sum()) * 2.0, None),
        (np.arange(4.0), "neither an angle for each of the 25 frames"),
        (h5py.ExternalLink("moved.h5", "/a"), "rotation_angle cannot be opened"),
    ],
)
def test_angles_that_are_not_one_for_each_frame(voxmill, tmp_path, angles, warning):
    nxtomo(tmp_path / "scan.nx")
    with h5py.File(tmp_path / "scan.nx", "a") as file:
        del file["entry/sample/rotation_angle"]
        file["entry/sample/rotation_angle"] = angles
    found, said = angles_of(voxmill, tmp_path, tmp_path / "scan.nx", "flatfield")
    if warning:
        assert found is None
        assert warning in said
    else:
        same(found, angles)
        assert not said


def test_unit_for_units(voxmill, tmp_path):
    path, detector = tmp_path / "scan.nx", "instrument/detector"
    nxtomo(path)
    with h5py.File(path, "a") as file:
        for name in f"{detector}/x_pixel_size", f"{detector}/y_pixel_size", "sample/rotation_angle":
            file["entry"][name].attrs["unit"] = file["entry"][name].attrs.pop("units")
    assert voxmill.json("info", path)["spacing"] == pytest.approx({"y": 6.5, "x": 6.5})
    assert angles_of(voxmill, tmp_path, path)[0] == pytest.approx(np.flatnonzero(KEYS == 0))


def test_a_scan_that_cannot_be_opened_is_still_one_of_several(voxmill, tmp_path):
    path = tmp_path / "scan.nx"
    frames = nxtomo(path)
    nxtomo(path, entry="later")
    with h5py.File(path, "a") as file:
        del file["later/instrument/detector/data"]
        file["later/instrument/detector/data"] = h5py.ExternalLink("moved.h5", "/data")
    assert "moved.h5" in voxmill.error("info", path, status=1)
    check(load(voxmill, tmp_path, f"{path}::/entry", pipeline="flatfield"), corrected(frames, KEYS))


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ([1, 1, 0, 0], "flats but no darks"),
        ([1, 1], "flats but no darks"),
        ([2, 2, 0, 0], "darks but no flats"),
    ],
)
def test_a_named_scan_must_have_the_field(voxmill, tmp_path, keys, reason):
    other = tmp_path / "other.nx"
    nxtomo(tmp_path / "scan.nx")
    nxtomo(other, np.array(keys))
    job = ("run", tmp_path / "scan.nx", "-o", tmp_path / "o.h5")
    line = voxmill.error(*job, f"flatfield {other} dark={other}", status=2)
    assert f"other.nx is a scan with {reason}" in line


def test_several_scans_are_no_flats(voxmill, tmp_path):
    for name in ("a1.nx", "a2.nx"):
        nxtomo(tmp_path / name)
    line = voxmill.error("run", "a1.nx", "-o", "o.h5", "flatfield a*.nx", status=2, cwd=tmp_path)
    assert "is several scans" in line


def test_a_scan_of_nothing_but_projections_serves_as_flats(voxmill, tmp_path):
    keys = np.array([2, 2, 0, 0])
    data = nxtomo(tmp_path / "scan.nx", keys)
    flats = nxtomo(tmp_path / "open.nx", np.zeros(2, int))
    found = load(voxmill, tmp_path, tmp_path / "scan.nx", pipeline=f"flatfield {tmp_path}/open.nx")
    check(found, corrected(np.concatenate([data, flats]), np.array([*keys, 1, 1])))


def test_flats_and_darks_in_another_file(voxmill, tmp_path):
    data = nxtomo(tmp_path / "scan.nx", np.zeros(4, int))
    fields = nxtomo(tmp_path / "fields.nx", np.array([1, 1, 2, 2]))
    assert "no flats of its own" in voxmill.error(
        "run", tmp_path / "scan.nx", "-o", tmp_path / "o.h5", "flatfield", status=2
    )
    pipeline = f"flatfield {tmp_path}/fields.nx dark={tmp_path}/fields.nx"
    expected = corrected(np.concatenate([data, fields]), np.array([0, 0, 0, 0, 1, 1, 2, 2]))
    check(load(voxmill, tmp_path, tmp_path / "scan.nx", pipeline=pipeline), expected)
    line = voxmill.error(
        "run",
        tmp_path / "scan.nx",
        "-o",
        tmp_path / "o.h5",
        f"{pipeline} interpolate=true",
        status=2,
    )
    assert "leave out interpolate" in line


def test_keys_that_do_not_fit_the_frames(voxmill, tmp_path):
    path, detector = tmp_path / "scan.nx", "entry/instrument/detector"
    frames = nxtomo(path, maxshape=(None, 9, 12))
    with h5py.File(path, "a") as file:
        file[f"{detector}/data"].resize(10, 0)
    found = load(
        voxmill, tmp_path, path, pipeline="flatfield", warning="15 of its 25 frames are missing"
    )
    check(found, corrected(frames[:10], KEYS[:10]))
    with h5py.File(path, "a") as file:
        file[f"{detector}/data"].resize(30, 0)
    assert "25 keys for 30 frames" in voxmill.error("info", path, status=1)
    with h5py.File(path, "a") as file:
        del file[f"{detector}/data"]
        file[f"{detector}/data"] = h5py.ExternalLink("moved.h5", "/data")
    assert "moved.h5" in voxmill.error("info", path, status=1)


def test_esrf_scan(voxmill, data, tmp_path):
    scan = data / "tomography" / "esrf_synthetic.nx"
    with h5py.File(scan) as given:
        entry = given["entry0000"]
        keys = entry["instrument/detector/image_key_control"][...]
        assert (keys == -1).any()
        expected = corrected(entry["data/data"][...], keys)
        angles = entry["sample/rotation_angle"][...][keys == 0]
    check(load(voxmill, tmp_path, scan, pipeline="flatfield"), expected)
    same(angles_of(voxmill, tmp_path, scan)[0], angles)
    assert voxmill.json("info", scan)["spacing"] == pytest.approx({"y": 1.3, "x": 1.3})


@pytest.mark.parametrize("listed", [KEYS >= 0, KEYS == 0, (KEYS == 0) & (np.arange(25) < 23)])
def test_alignment_frames_are_left_out(voxmill, tmp_path, listed):
    path, control = tmp_path / "scan.nx", np.array([*KEYS[:-2], -1, -1])
    frames = nxtomo(path)
    with h5py.File(path, "a") as file:
        file["entry/instrument/detector/image_key_control"] = control
        file["entry/data/image_key"] = h5py.SoftLink("/entry/instrument/detector/image_key")
        del file["entry/sample/rotation_angle"]
        file["entry/sample/rotation_angle"] = np.flatnonzero(listed)
    check(load(voxmill, tmp_path, path, pipeline="flatfield"), corrected(frames, control))
    assert angles_of(voxmill, tmp_path, path)[0] == pytest.approx(np.flatnonzero(control == 0))


@pytest.mark.parametrize(
    ("size", "unit", "expected"), [(650, "nm", 0.65), (np.nan, "m", 6.5), (0.65, "", None)]
)
def test_the_pixel_size_is_the_samples(voxmill, tmp_path, size, unit, expected):
    nxtomo(tmp_path / "scan.nx")
    with h5py.File(tmp_path / "scan.nx", "a") as file:
        for axis in "xy":
            file.create_dataset(f"entry/sample/{axis}_pixel_size", data=size).attrs["units"] = unit
    spacing = voxmill.json("info", tmp_path / "scan.nx")["spacing"]
    assert spacing == pytest.approx(dict.fromkeys("yx", expected) if expected else {})


def rewrite(path, name, frames, written):
    with h5py.File(path, "a") as file:
        file.pop(name, None)
        chunks = (1, *frames.shape[1:])
        data = file.create_dataset(name, frames.shape, frames.dtype, chunks=chunks, fillvalue=0)
        for frame in written:
            data[frame] = frames[frame]


def test_frames_that_were_never_written(voxmill, tmp_path):
    path, name = tmp_path / "scan.nx", "entry/instrument/detector/data"
    frames = nxtomo(path)
    rewrite(path, name, frames, np.flatnonzero(KEYS != 3))
    check(load(voxmill, tmp_path, path, pipeline="flatfield"), corrected(frames, KEYS))
    rewrite(path, name, frames, range(10))
    found = load(voxmill, tmp_path, path, pipeline="flatfield", warning="first 10 of its 25")
    check(found, corrected(frames[:10], KEYS[:10]))
    assert angles_of(voxmill, tmp_path, path)[0] == pytest.approx(range(5, 10))
    rewrite(path, name, frames, [0, 1, 2, *range(4, 25)])
    assert "frame 3 of 25 is missing" in voxmill.error("info", path, status=1)


def test_an_aborted_data_exchange_scan(voxmill, tmp_path):
    path, frames = tmp_path / "scan.h5", noise((9, 4, 5)) | 1
    rewrite(path, "exchange/data", frames, range(6))
    rewrite(path, "exchange/data_white", frames, range(2))
    rewrite(path, "exchange/data_dark", frames, [])
    with h5py.File(path, "a") as file:
        file["exchange/theta"] = np.arange(9.0)
    found = load(voxmill, tmp_path, path, pipeline="flatfield", warning="first 6 of its 9")
    check(found, frames[:6] / frames[:2].mean(0))
    same(angles_of(voxmill, tmp_path, path)[0], np.arange(6.0))
