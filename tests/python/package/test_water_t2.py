"""water-t2 against a model written in NumPy from its description, on phantoms and a real scan."""

import json

import dask.array as da
import h5py
import nibabel
import numpy as np
import pytest
from echo_trains import mixture, signal, train

import voxmill as vm

T2S, B1S, FFS = np.linspace(20, 80, 60), np.linspace(0.5, 1.2, 20), np.linspace(0, 1, 101)
# Coarse enough that no two entries are near ties.
COARSE = {"t2": (20, 80, 7), "b1": (0.6, 1, 3)}


def fit(signals, **values):
    return vm.water_t2(signals, 10, axis="x", **values)


def phantom(t2s=(30.0, 40, 50), b1s=(0.6, 0.8, 1), **values):
    """Signals of about the leg's size, and their t2, b1 and ff."""
    grids = np.meshgrid(t2s, b1s, [0, 0.1, 0.25, 0.5])
    truth = [grid.ravel() for grid in grids]
    return 8000 * mixture(*truth, **values), truth


def assert_recovered(maps, truth):
    for name, wanted in zip(("t2", "b1", "ff"), truth, strict=True):
        np.testing.assert_allclose(getattr(maps, name), wanted, rtol=1e-6, err_msg=name)


VECTORS = {
    (90, 180, 1400, 40): " ".join(map(str, np.exp(-np.arange(1, 9) / 4))),
    (90, 120, 1400, 40): "0.584101 0.631145 0.416213 0.371477 0.287001 0.241111 0.176626 0.164619",
    (72, 144, 365, 151): "0.805115 0.831176 0.718947 0.716379 0.646852 0.617266 0.577555 0.538136",
    (1400, 40, 1.0): "0.199063 0.193793 0.148011 0.125745 0.096608 0.082765 0.063437 0.055280",
    (1400, 40, 0.8): "0.143882 0.160747 0.119560 0.106386 0.081273 0.071923 0.055174 0.049604",
    (365, 151, 1.0): "0.239222 0.262875 0.242811 0.231588 0.215874 0.204609 0.191064 0.180874",
}


@pytest.mark.parametrize("case", VECTORS, ids=str)
def test_the_model_here_gives_the_known_echoes(case):
    """tests/steps/water_t2.c holds the library to the same numbers."""
    echoes = (train if len(case) == 4 else signal)(*case, 10, 8)
    np.testing.assert_allclose(echoes, np.array(VECTORS[case].split(), float), atol=1e-6)


@pytest.mark.parametrize("unit", [None, "fraction", "percent"])
def test_a_phantom_is_recovered(unit, device):
    signals, truth = phantom()
    known = {"ff_map": truth[2] * (100 if unit == "percent" else 1), "ff_unit": unit}
    maps = fit(signals, devices=device, **COARSE, **(known if unit else {}))
    assert_recovered(maps, truth)
    assert maps.score.min() > 1 - 1e-6


@pytest.mark.parametrize("with_map", [False, True])
def test_a_noisy_phantom_is_recovered(with_map, device):
    signals, (t2, b1, ff) = phantom(T2S[[10, 20, 30]], B1S[[4, 9, 13]])
    noisy = np.random.default_rng(0).normal(signals, 3, (25, *signals.shape))
    ff_map = np.broadcast_to(ff, noisy.shape[:2]) if with_map else None
    maps = fit(noisy, ff_map=ff_map, devices=device)
    for name, wanted, allowed in (("t2", t2, 1.1), ("b1", b1, 0.04), ("ff", ff, 0.021)):
        assert abs(np.median(getattr(maps, name), axis=0) - wanted).max() <= allowed, name


def test_voxels_that_are_not_fitted(device):
    signals = 8000 * mixture(40, 1, [0.1, 0.1, 0.1, 0.1, 1, 1, 0])
    signals[0] *= 299 / signals[0].max()
    signals[1, 3] = np.nan
    maps = fit(signals, ff_map=[0.1, 0.1, np.nan, 0.1, 1, 1.3, -0.2], devices=device, **COARSE)
    assert all(np.isnan(values[:3]).all() for values in maps)
    np.testing.assert_array_equal(maps.t2[3:], [40, np.nan, np.nan, 40])
    np.testing.assert_array_equal(maps.ff[3:], np.float32([0.1, 1, 1, 0]))
    with pytest.warns(Warning, match="no voxel was fitted"):
        assert np.isnan(fit(signals / 1000, result="ff", devices=device, **COARSE)).all()


def test_profiles_and_the_first_echoes(tmp_path):
    profiles = np.array([[80.0, 60, 20], [150, 130, 70]])
    signals, truth = phantom(profiles=profiles)
    signals[:, 12:] = 9000
    np.savetxt(tmp_path / "column.txt", profiles[0])
    np.savetxt(tmp_path / "row.txt", profiles[1:])
    files = {"excitation_profile": tmp_path / "column.txt"}
    maps = fit(signals, echoes=12, refocusing_profile=tmp_path / "row.txt", **files, **COARSE)
    assert_recovered(maps, truth)
    with pytest.raises(ValueError, match="3 angles, but refocusing-profile has 2"):
        fit(signals, refocusing_profile=[1, 2], **files)


@pytest.mark.parametrize("memory", [None, "2M"])
def test_the_t2_of_fat_is_fitted(memory, device):
    signals, truth = phantom(fat_t2=170)
    signals = np.concatenate([signals, np.tile(8000 * mixture(40, 1, 1, 170), (10, 1))])
    with pytest.warns(Warning, match="fat-t2=170, as fitted to 10 voxels"):
        maps = fit(signals, fat_t2="auto", devices=device, memory=memory, **COARSE)
    assert_recovered(maps._make(values[:-10] for values in maps), truth)
    with pytest.raises(ValueError, match="there are 9: give a number"):
        fit(signals[:-1], fat_t2="auto", devices=device, **COARSE)


@pytest.fixture(scope="module")
def leg(data):
    """The scan's path and voxels, the dictionary, and each fitted voxel's best cosine."""
    path = data / "mri" / "leg_mese.nii.gz"
    voxels = np.asarray(nibabel.load(path).dataobj, float)
    rows = mixture(T2S[:, None], B1S, FFS[:, None, None], spacing=11).reshape(-1, 17) ** 2
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    fitted = voxels.max(axis=-1) >= 300
    signals = voxels[fitted] ** 2
    signals /= np.linalg.norm(signals, axis=1, keepdims=True)
    best = np.concatenate([(part @ rows.T).max(axis=1) for part in np.array_split(signals, 1000)])
    return path, fitted, signals, rows, best


def test_every_voxel_of_a_leg_has_its_best_entry(voxmill, leg, device, tmp_path):
    path, fitted, signals, rows, best = leg
    voxmill("run", path, "-o", tmp_path / "{name}.nii.gz", "--devices", device, "water-t2")
    maps = {name: nibabel.load(tmp_path / f"{name}.nii.gz") for name in ("t2", "b1", "ff", "score")}
    for image in maps.values():
        assert (image.shape, image.get_data_dtype()) == (fitted.shape, np.float32)
        assert np.array_equal(image.affine, nibabel.load(path).affine)
        assert np.isnan(image.get_fdata()[~fitted]).all()
    t2, b1, ff, score = (image.get_fdata()[fitted] for image in maps.values())
    assert np.array_equal(np.isnan(t2), ff == 1)
    places = [
        abs(values[:, None] - grid).argmin(axis=1)
        for values, grid in ((ff, FFS), (np.nan_to_num(t2), T2S), (b1, B1S))
    ]
    won = (signals * rows[np.ravel_multi_index(places, (101, 60, 20))]).sum(axis=1)
    assert (best - won).max() <= 2e-6
    assert abs(score - won).max() <= 2e-6
    assert 28 < np.median(t2[ff < 0.2]) < 45


def save_scan(folder, echo_times):
    signals, truth = phantom()
    nibabel.save(nibabel.Nifti1Image(signals.reshape(6, 3, 2, 17), np.eye(4)), folder / "s.nii")
    if echo_times is not None:
        (folder / "s.json").write_text(json.dumps({"EchoTime": np.asarray(echo_times).tolist()}))
    return [values.reshape(6, 3, 2) for values in truth]


@pytest.mark.parametrize("times", [10, 0.01, np.arange(1, 18) / 100], ids=["ms", "s", "list"])
def test_a_scan_with_its_sidecar_and_map(times, tmp_path):
    truth = save_scan(tmp_path, times)
    nibabel.save(nibabel.Nifti1Image(truth[2], np.eye(4)), tmp_path / "ff.nii")
    maps = vm.water_t2(tmp_path / "s.nii", ff_map=tmp_path / "ff.nii", **COARSE)
    assert_recovered(maps, [values.T for values in truth])


def test_arrays_from_nibabel(tmp_path):
    truth = save_scan(tmp_path, None)
    voxels = nibabel.load(tmp_path / "s.nii").get_fdata()
    assert_recovered(vm.water_t2(voxels, 10, ff_map=truth[2], axes="xyzt", **COARSE), truth)
    with pytest.raises(ValueError, match="nibabel's are xyzt"):
        vm.water_t2(voxels, 10)


def test_a_square_slice_keeps_its_map_the_right_way_round(tmp_path):
    signals, truth = phantom()
    signals, truth = signals.reshape(6, 6, 1, 17), [values.reshape(6, 6, 1) for values in truth]
    scan, ff = tmp_path / "s.nii", tmp_path / "ff.nii"
    nibabel.save(nibabel.Nifti1Image(signals, np.eye(4)), scan)
    nibabel.save(nibabel.Nifti1Image(truth[2], np.eye(4)), ff)
    for voxels in (signals, da.from_array(signals, (3, 4, 1, 17))):
        for ff_map in (ff, vm.open(ff), truth[2]):
            assert_recovered(vm.water_t2(voxels, 10, ff_map=ff_map, axes="xyzt", **COARSE), truth)
    with pytest.warns(Warning, match="transpose one that nibabel gave"):
        maps = vm.water_t2(scan, 10, ff_map=truth[2].T, **COARSE)
    assert_recovered(maps, [values.T for values in truth])


def test_a_dataset_without_names_does_not_say_where_the_echoes_are(tmp_path):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["scan"] = phantom()[0].reshape(18, 2, 1, 17)
    for axis in (None, "t"):
        with pytest.raises(ValueError, match="which axis has the echoes"):
            vm.water_t2(tmp_path / "s.h5", 10, axis=axis)


def test_keys_in_another_unit_draw_a_warning(device):
    signals, truth = phantom()
    with pytest.warns(Warning, match="nowhere above 1.5"):
        fit(signals, ff_map=truth[2], ff_unit="percent", devices=device, **COARSE)
    with pytest.warns(Warning, match="no voxel was matched"):
        index, _ = vm.match(signals, signals[:2], [10, 25], truth[2], devices=device)
    assert (index == -1).all()


@pytest.mark.filterwarnings("error")
def test_a_block_of_background_draws_no_warning():
    signals, truth = phantom()
    lazy = da.from_array(np.concatenate([signals, 0 * signals]), signals.shape)
    ff = fit(lazy, result="ff", **COARSE).compute()
    np.testing.assert_allclose(ff, [*truth[2], *np.full(len(signals), np.nan)], rtol=1e-6)


@pytest.mark.parametrize(
    ("times", "step", "words"),
    [
        (None, "water-t2", "echo times are not known: give echo-spacing"),
        ([*range(10, 170, 10), 200], "water-t2", "uneven"),
        ([10, 20], "water-t2", "2 echo times, but the data has 17"),
        (10, "water-t2 ff-map=percent.nii", "say ff-unit=percent"),
        (10, "water-t2 ff-map=moved.nii", "affine"),
        (10, "water-t2 ff-map=small.nii", "another affine or size"),
        (10, "water-t2 ff-map=rows.csv", "give one value for each of those voxels"),
        (10, "water-t2 ff-map=thousandths.nii ff-unit=percent", "no percentage"),
        (10, "water-t2 echoes=18", "more echoes are asked for"),
        (10, "water-t2 t2=20,80,1", "first,last,count"),
        (10, "crop t=1: ! water-t2 echo-spacing=10", "every echo from the first on"),
        (10, "crop t=::-1 ! water-t2", "every echo from the first on"),
        (10, "crop t=0 ! water-t2", "has no t axis"),
        (10, "crop x=1: ! water-t2 ff-map=percent.nii", "same crop or bin"),
        (10, "match short.csv", "have 17 samples"),
        (10, "match columns.csv", "transpose it"),
        (10, "match rows.csv keys=short.csv key-map=1", "3 keys are needed"),
        (10, "match rows.csv keys=keys.csv key-map=rows.csv", "give one value for each"),
        (10, "match rows.csv keys=keys.csv", "give key-map too"),
    ],
)
def test_a_mistake_is_named(voxmill, times, step, words, tmp_path):
    ff = save_scan(tmp_path, times)[2]
    moved = np.diag([-1.0, 1, 1, 1])
    for name, values, affine in (
        ("percent", 100 * ff, np.eye(4)),
        ("thousandths", 1000 * ff, np.eye(4)),
        ("moved", ff, moved),
        ("small", ff[1:], np.eye(4)),
    ):
        nibabel.save(nibabel.Nifti1Image(values, affine), tmp_path / f"{name}.nii")
    for name, shape in {"short": (3, 16), "columns": (17, 3), "rows": (3, 17), "keys": 3}.items():
        np.savetxt(tmp_path / f"{name}.csv", np.ones(shape), delimiter=",")
    result = voxmill("run", "s.nii", "-o", "maps/{name}.nii", step, status=None, cwd=tmp_path)
    assert result.returncode in (1, 2)
    assert words in result.stderr
    assert not list(tmp_path.glob("maps/*"))
