"""64-bit integers, which is what the labels of SciPy and scikit-image often are."""

import dask.array as da
import h5py
import numpy as np
import pytest
import tifffile
import zarr
from object_helpers import same_bits, smooth_noise
from skimage import measure

import voxmill as vm

RELIEF = smooth_noise((6, 20, 30))
LABELS = measure.label(RELIEF > 0.8).astype(np.int64)
NARROW = LABELS.astype(np.uint32)

KINDS = {
    "int64": lambda labels: labels,
    "uint64": lambda labels: labels.astype(np.uint64),
    "swapped": lambda labels: labels.astype(">i8"),
    "zarr": zarr.array,
    "lazy": vm.image,
    "dask": lambda labels: da.from_array(labels, (3, 10, 30)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_labels_as_input_and_as_operand(kind):
    labels = KINDS[kind](LABELS)
    assert same_bits(vm.measure(labels, RELIEF), vm.measure(NARROW, RELIEF))
    for step in "size-filter min=9", "clear-border over=yx", "expand-labels 2", "label by=value":
        assert same_bits(np.asarray(vm.run(labels, step)), vm.run(NARROW, step)), step
    expected = vm.watershed(RELIEF, NARROW)
    assert same_bits(vm.watershed(RELIEF, seeds=labels), expected)
    assert same_bits(vm.watershed(da.from_array(RELIEF, 10), seeds=labels).compute(), expected)
    assert same_bits((vm.image(RELIEF) * labels).compute(), RELIEF * LABELS)


def test_values_are_kept():
    values = np.array([[1 - 2**53, -1, 2**24 + 1, 2**53 - 1]])
    assert same_bits(vm.run(values), values.astype(np.float64))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("value", [2**53 + 1, -(2**53) - 1, -(2**63)])
def test_values_that_would_change_are_refused(kind, value):
    labels = KINDS[kind](np.where(LABELS == 2, value, LABELS))
    with pytest.raises(ValueError, match="64-bit integers"):
        np.asarray(vm.add(labels, 1))
    with pytest.raises(ValueError, match="64-bit integers"):
        vm.add(RELIEF, labels)


@pytest.mark.parametrize("value", [-1, 2**32])
def test_values_that_are_no_labels_are_refused(value):
    labels = np.where(LABELS == 2, value, LABELS)
    with pytest.raises(ValueError, match="whole numbers"):
        vm.measure(labels)
    with pytest.raises(ValueError, match="whole numbers"):
        vm.watershed(RELIEF, labels)


def write_hdf5(path, labels):
    with h5py.File(path, "w") as file:
        file["data"] = labels


WRITERS = {"a.npy": np.save, "a.h5": write_hdf5, "a.zarr": zarr.save, "a.tif": tifffile.imwrite}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_files_in_the_command(voxmill, tmp_path, name, dtype):
    path, table = tmp_path / name, tmp_path / "a.csv"
    WRITERS[name](path, np.where(LABELS == 2, 2**32 - 1, LABELS).astype(dtype))
    voxmill("run", path, "-o", table, "measure")
    found = np.genfromtxt(table, delimiter=",", names=True)
    assert (found["label"][-1], found["count"][-1]) == (2**32 - 1, np.sum(LABELS == 2))
    for value, message in (2**32, "whole numbers"), (2**53 + 1, "64-bit integers"):
        path = tmp_path / f"{value}{name}"
        WRITERS[name](path, np.where(LABELS == 2, value, LABELS).astype(dtype))
        assert message in voxmill.error(
            "run", path, "-o", tmp_path / "b.csv", "measure", status=None
        )
