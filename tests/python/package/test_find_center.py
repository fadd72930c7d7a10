"""find-center against its definition, phantoms and real scans, and the ways to give angles."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from algotom.prep.calculation import find_center_vo
from scipy import ndimage

import voxmill as vm

from scan_phantom import projections

HALF_TURN, FULL_TURN = np.arange(120) * 1.5, np.arange(240) * 1.5


def found(source, method="auto", angles=None):
    table = vm.find_center(source, method, angles)
    assert list(table) == ["center", "score"]
    return table["center"].item(), table["score"].item()


def vertex(scores):
    at = int(np.argmin(scores))
    before, least, after = scores[at - 1 : at + 2]
    return at + (before - after) / (2 * (before - 2 * least + after))


def mirror_by_definition(a, b):
    a, b = (ndimage.gaussian_filter1d(view.astype(float), 1) for view in (a, b))
    width, scores = a.shape[1], []
    for t in range(15, 2 * width - 16):
        j = np.arange(max(0, t - width + 1), min(width, t + 1))
        u, v = a[:, j], b[:, t - j]
        scores.append((u - v).var() / (u.var() + v.var()))
    return (15 + vertex(scores)) / 2, min(scores)


def vo_by_definition(sinogram):
    views, width = sinogram.shape
    smooth = ndimage.gaussian_filter(sinogram.astype(float), (3, 1))
    down, across = (abs(np.fft.fftfreq(n) * n).round() for n in (2 * views, width))
    down = down[:, None]
    mask = (across <= np.ceil(2 * down / np.pi)) & (down > min(20, views // 10)) & (across > 1)
    trials, scores = range(round(width / 2), round(1.5 * width) + 1), []
    for t in trials:
        j = t - np.arange(width)
        second = np.where((j >= 0) & (j < width), smooth[:, j % width], smooth[::-1])
        scores.append(abs(np.fft.fft2(np.vstack([smooth, second])))[mask].mean())
    return (trials[0] + vertex(scores)) / 2, min(scores) / np.median(scores)


def assert_found(got, wanted):
    assert got[0] == pytest.approx(wanted[0], abs=0.0051)
    assert got[1] == pytest.approx(wanted[1], rel=1e-4)


@pytest.mark.parametrize("width", [96, 101])
def test_mirror_matches_its_definition(width):
    scan = projections(np.linspace(0, 180, 61), width, 45.3, 40)
    assert_found(found(scan, "mirror", (0, 180)), mirror_by_definition(scan[0], scan[-1]))
    # A step short of 180 degrees, so each view is turned by half a step.
    scan = scan[:-1].astype(float)
    turned = 1.5 * scan[0] - 0.5 * scan[1], 1.5 * scan[-1] - 0.5 * scan[-2]
    assert_found(found(scan, "mirror", "0:180"), mirror_by_definition(*turned))


@pytest.mark.parametrize(("views", "width"), [(45, 96), (120, 51)])
def test_vo_matches_its_definition(views, width):
    scan = projections(np.arange(views) * 180 / views, width, 0.46 * width, 0.4 * width)
    assert_found(found(scan, "vo", "0:180"), vo_by_definition(scan.mean(1)))


def test_vo_agrees_with_algotom_on_a_long_scan():
    sinogram = projections(np.arange(700) * 180 / 700, 128, 70.25, 50).mean(1)
    center, _ = found(sinogram, "vo", "0:180")
    assert center == pytest.approx(find_center_vo(sinogram, ncore=1), abs=0.25)


ANGLES = {
    "half turn": HALF_TURN,
    "backwards": 90 - HALF_TURN,
    "through 360": (270 + HALF_TURN) % 360,
    "golden": np.arange(150) * 111.24612 % 180,
    "each twice": np.repeat(HALF_TURN, 2),
    "short": HALF_TURN[:-4],
    "full turn": FULL_TURN,
    "odd full turn": np.arange(241) * 360 / 241,
    "two turns": np.arange(200) * 3.6,
}


@pytest.mark.parametrize("name", ANGLES)
def test_phantoms(name):
    angles = ANGLES[name]
    cases = [(60.3, 55), (71.77, 55)]
    if "full" in name or "two" in name:
        cases += [(20.4, 110), (111.6, 110)]
    for center, radius in cases:
        got, _ = found(projections(angles, 128, center, radius), angles=angles)
        assert got == pytest.approx(center, abs=0.15)


@pytest.mark.parametrize("angles", [HALF_TURN, FULL_TURN])
@pytest.mark.parametrize("photons", [None, 10_000])
def test_a_sample_in_some_rows_only(angles, photons):
    scan = projections(angles, 128, 60.3, 30, np.clip(np.arange(-40, 24) / 10, 0, 1), photons)
    assert found(scan, angles=angles)[0] == pytest.approx(60.3, abs=0.15)


def test_stripes_and_dead_pixels_are_not_taken_for_the_axis():
    scan = projections(HALF_TURN, 128, 70.3, 45)
    scan[:, :, 8:11] += 0.4
    scan[:, 3, 50] = 14
    assert found(scan, angles=HALF_TURN)[0] == pytest.approx(70.3, abs=0.15)


@pytest.mark.filterwarnings("ignore:.*is uncertain")
@pytest.mark.parametrize("method", ["auto", "vo"])
def test_real_scans(data, method):
    folder = data / "tomography"
    savu = folder / "savu"
    fields = savu / "flat_00001.tiff", savu / "dark_00001.tiff"
    neutrons = vm.open(folder / "neutron_360_sinogram.tif").neglog()
    for scan, angles, center, tolerance in [
        (vm.open(folder / "tooth.h5").flatfield().neglog(), None, 295.6, 0.5),
        (vm.open(savu / "tiffs").flatfield(*fields).neglog(), savu / "angles.txt", 85.85, 0.25),
        (neutrons, (0, 360), 244.9, 0.5),
    ]:
        got, score = found(scan, method, angles)
        assert got == pytest.approx(center, abs=1.2 if method == "vo" else tolerance)
        assert score < (0.5 if method == "vo" else 0.05)
    half = neutrons.crop(x=slice(215, None))
    assert found(half, angles=(0, 360))[0] == pytest.approx(29.9, abs=0.5)


@pytest.mark.parametrize(("method", "limit"), [("mirror", 0.15), ("vo", 0.5)])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_air_scores_badly(method, limit, noise):
    air = np.random.default_rng(0).normal(0.3, noise, (120, 8, 128))
    with pytest.warns(vm.VoxmillWarning, match="no better than a guess"):
        assert found(air, method, HALF_TURN)[1] > limit


def test_nan():
    scan = projections(HALF_TURN, 128, 60.3, 55)
    scan[:, 2, 9] = np.nan
    assert found(scan, "mirror", HALF_TURN)[0] == pytest.approx(60.3, abs=0.15)
    scan[:, :, 9] = np.inf
    for method in ("mirror", "vo"):
        with pytest.raises(ValueError, match=r"NaN or infinity.*fill-nan"):
            found(scan, method, HALF_TURN)


def test_several_time_points():
    first, last = (projections(HALF_TURN, 128, center, 50) for center in (60.3, 63.3))
    alone = found(first, angles=HALF_TURN)
    assert found(np.stack([first] * 11), angles=HALF_TURN) == alone
    assert found(np.stack([0 * first, first]), angles=HALF_TURN) == alone
    with pytest.warns(vm.VoxmillWarning, match=r"60\.\d+ in one.*63\.\d+ in another"):
        assert found(np.stack([first, last, first]), angles=HALF_TURN) == alone
    with pytest.raises(ValueError, match=r"60\.\d+ in one.*63\.\d+ in another"):
        vm.reconstruct(np.stack([first, last, first]), angles=HALF_TURN)


def test_images_that_are_no_scans():
    for shape, angles, method, words in [
        ((50,), "0:180", "auto", "neither projections"),
        ((1, 4, 50), "0:180", "auto", "one view"),
        ((50, 15), "0:180", "auto", "16 or more"),
        ((50, 50), "0:150", "mirror", "span 147: use vo"),
    ]:
        with pytest.raises(ValueError, match=words):
            found(np.ones(shape), method, angles)


def test_every_way_to_give_angles_is_the_same(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan = projections(HALF_TURN, 64, 30.3, 25)
    lines = [f"{angle:.4f}" for angle in HALF_TURN]
    files = {
        "plain.txt": "\n".join(lines).encode(),
        "windows.txt": ("\r\n".join(lines) + "\r\n\r\n").encode("utf-16"),
        "named.csv": "\n".join(["angle", *lines]).encode("utf-8-sig"),
        "commas.csv": "\n".join(["Winkel", *lines]).replace(".", ",").encode(),
        "row.csv": ",".join(lines).encode(),
        "padded.txt": "".join(f"{line:>12}\n" for line in lines).encode(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    np.savetxt("numpy.txt", HALF_TURN, header="degrees")
    np.save("angles.npy", HALF_TURN)
    table = pd.DataFrame({"name": "frame", "theta": HALF_TURN})
    table.to_csv("log.csv")
    wanted = found(scan, angles="0:180")
    for angles in [
        *files,
        *("numpy.txt", "angles.npy", "log.csv::theta", tmp_path / "plain.txt", "0,178.5"),
        *(HALF_TURN, HALF_TURN.astype("f4")[:, None], list(HALF_TURN), table["theta"]),
        *((0, 178.5), slice(0, 180), vm.open("angles.npy")),
    ]:
        assert found(scan, angles=angles) == wanted, angles
    named = "as scan ! from log.csv ! as log ! from scan ! find-center angles=log.theta"
    assert vm.run(scan, named)["score"] == wanted[1]
    assert found(scan[::2], angles=range(0, 180, 3)) == found(scan[::2], angles="0:180")
    with pytest.raises(ValueError, match=r"2 columns.*log\.csv::theta"):
        found(scan, angles="log.csv")


@pytest.mark.parametrize(
    ("angles", "words"),
    [
        (None, "has no angles for the 120 views.*angles=0:180"),
        (HALF_TURN[1:], "119 values.*120 views"),
        ("0,90,180", "3 values"),
        ("180", "no range"),
        ("0:180:1.5", "no range"),
        (np.where(HALF_TURN == 3, np.nan, HALF_TURN), "nan for view 2"),
        (np.full(120, 7), "all 7 degrees"),
        (np.radians(FULL_TURN[::2]), "may be radians"),
        ("0:3.1416", "may be radians"),
        (np.ones((120, 2)), "one row or column"),
        (vm.image(HALF_TURN) * 2, "computed by this job"),
    ],
)
def test_bad_angles(angles, words):
    with pytest.raises(ValueError, match=words):
        found(np.ones((120, 32)), angles=angles)


def test_the_files_angles_follow_crop_and_bin(data):
    scan = vm.open(data / "tomography" / "tooth.h5").flatfield().neglog()
    angles = np.arange(181) * 180 / 181
    for changed, theirs in [
        (scan.crop(z=slice(None, None, -2)), angles[::-2]),
        (scan.crop(z=slice(180)).bin((2, 1, 1)), angles[:180].reshape(-1, 2).mean(1)),
        (scan.crop(y=1), angles),
    ]:
        assert found(changed) == pytest.approx(found(changed, angles=theirs), rel=1e-3)
    with pytest.raises(ValueError, match="angles are not those of"):
        found(scan.project("mean"))


def test_the_command_writes_the_table(voxmill, tmp_path):
    scan = projections(HALF_TURN, 64, 30.3, 25)
    tifffile.imwrite(tmp_path / "scan.tif", scan)
    center, score = found(scan, angles="0:180")
    words = ("run", tmp_path / "scan.tif", "-o")
    printed = voxmill(*words, "-", "find-center angles=0:180").stdout
    assert json.loads(printed) == [{"center": center, "score": score}]
    voxmill(*words, tmp_path / "center.csv", "find-center angles=0:180")
    assert pd.read_csv(tmp_path / "center.csv")["center"].item() == center
