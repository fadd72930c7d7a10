"""An output that is also an input is refused before any write, however each of them is given."""

import json
from pathlib import Path

import dask.array
import h5py
import nibabel
import numpy as np
import pytest
import tifffile
import zarr

vm = pytest.importorskip("voxmill")

STACK = np.arange(4 * 6 * 8, dtype="f4").reshape(4, 6, 8)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def ways_to_give(path, handle):
    image = vm.open(path)
    return [
        path,
        [path],
        image,
        handle,
        dask.array.from_array(image) + 1,
        dask.array.from_array(image, inline_array=True),
    ]


def assert_refused(source, out):
    before, options = snapshot(), {"overwrite": True} if isinstance(out, str) else {}
    with pytest.raises((ValueError, OSError), match="also an input"):
        vm.add(source, 1, out=out, **options)
    with pytest.raises((ValueError, OSError), match="also an input"):
        vm.add(STACK, source, out=out, **options)
    assert snapshot() == before


@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_array(version):
    stored = zarr.create_array("a.zarr", data=STACK, chunks=(1, 6, 8), zarr_format=version)
    Path("link.zarr").symlink_to("a.zarr")
    lazy = [
        dask.array.from_zarr("a.zarr"),
        dask.array.from_array(stored, inline_array=True),
        dask.optimize(dask.array.from_zarr(stored) + 1)[0],
    ]
    for source in *ways_to_give("link.zarr", zarr.open_array("link.zarr")), *lazy:
        for out in stored, "a.zarr":
            assert_refused(source, out)


def test_a_level_of_an_image():
    vm.run(STACK, out="a.zarr")
    level = zarr.open_group("a.zarr")["0"]
    for source in ways_to_give("a.zarr", level):
        for out in level, "a.zarr", "a.zarr/":
            assert_refused(source, out)


def test_arrays_of_one_group_are_apart():
    group = zarr.create_group("g.zarr")
    first, second = (group.create_array(name, data=STACK) for name in "ab")
    for source in first, "g.zarr::a", vm.open("g.zarr/a"), dask.array.from_zarr(first):
        second[:] = 0
        vm.add(source, 1, out=second)
        np.testing.assert_array_equal(second[:], STACK + 1)
    vm.add(first, 2, out="g.zarr/c.zarr")
    np.testing.assert_array_equal(vm.open("g.zarr/c.zarr"), STACK + 2)


def test_a_memory_map():
    np.save("a.npy", STACK)
    for source in ways_to_give("a.npy", np.load("a.npy", "r")):
        for out in np.load("a.npy", "r+"), "a.npy":
            assert_refused(source, out)


def test_a_file_of_a_series():
    np.save("f_07.npy", STACK)
    assert_refused(np.load("f_07.npy", "r"), "f_{z:02d}.npy")
    vm.add(np.load("f_07.npy", "r"), 1, out="f_{z}_b.npy")
    np.testing.assert_array_equal(np.load("f_3_b.npy").squeeze(), STACK[3] + 1)


def test_an_hdf5_dataset():
    with h5py.File("a.h5", "w") as file:
        file["a"], file["b"] = STACK, STACK
        file["alias"] = h5py.SoftLink("/a")
        layout = h5py.VirtualLayout(STACK.shape, STACK.dtype)
        layout[:] = h5py.VirtualSource(".", "a", STACK.shape)
        file.create_virtual_dataset("view", layout)
    with h5py.File("a.h5", "r+", locking=False) as file:
        handles = [file["view"], file["a"].astype("f4"), dask.array.from_array(file["a"])]
        for source in *ways_to_give("a.h5::/alias", file["alias"]), *handles:
            for out in file["a"], "a.h5::/a":
                assert_refused(source, out)
        for added, source in enumerate([file["a"], file["view"]]):
            vm.add(source, added, out=file["b"])
            np.testing.assert_array_equal(file["b"], STACK + added)


def test_handles_that_do_not_name_their_file():
    tifffile.imwrite("a.tif", STACK, photometric="minisblack")
    with tifffile.imread("a.tif", aszarr=True, mode="r+b") as store:
        handle = zarr.open(store, mode="r+")
        assert_refused("a.tif", handle)
        assert_refused(handle, "a.tif")
        vm.add(handle, 1, out="b.tif")
        vm.add("b.tif", 1, out=handle)
    assert np.array_equal(tifffile.imread("a.tif"), STACK + 2)
    vm.add(STACK, 0, out="a.h5")
    with open("a.h5", "r+b") as raw, h5py.File(raw, "r+") as file:
        assert_refused("a.h5::/data", file["data"])
        assert_refused(file["data"], "a.h5")
    nibabel.save(nibabel.Nifti1Image(STACK, np.eye(4)), "a.nii")
    assert_refused(nibabel.load("a.nii").dataobj, "a.nii")


def test_datasets_of_one_file_are_apart():
    with h5py.File("a.h5", "w") as file:
        file["a"] = STACK
        file.create_dataset("b", STACK.shape, STACK.dtype, chunks=STACK.shape)
    with h5py.File("a.h5", "r+", locking=False) as file:
        vm.add("a.h5::/a", 1, out=file["b"])
    with h5py.File("a.h5", locking=False) as file:
        vm.add(file["b"], 1, out="a.h5::/c")
    np.testing.assert_array_equal(vm.open("a.h5::/c"), STACK + 2)


def test_a_report_replaces_only_a_report():
    Path("camera.json").write_text('{"seconds": 0.1}')
    with pytest.raises(FileExistsError, match="no report"):
        vm.run(STACK, out="out.npy", report="camera.json", overwrite=True)
    with pytest.raises(ValueError, match="replace the output"):
        vm.run(STACK, "stats", "out.json", report="out.json")
    assert snapshot() == {Path("camera.json"): b'{"seconds": 0.1}'}

    vm.run(STACK, report="report.json")
    Path("report.json").chmod(0o640)
    vm.run(STACK, "normalize", report="report.json")
    assert json.loads(Path("report.json").read_text())["passes"] == 2
    assert Path("report.json").stat().st_mode & 0o777 == 0o640
