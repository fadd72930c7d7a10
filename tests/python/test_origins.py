"""Where a result lies if its input has no origin."""

import h5py
import mrcfile
import nibabel
import numpy as np
import pytest
from format_helpers import calibrated_stack, noise, read_json

VOXELS = noise((6, 8, 10))


def translation(store):
    level = read_json(store / ".zattrs")["multiscales"][0]["datasets"][0]
    return level["coordinateTransformations"][-1].get("translation")


@pytest.fixture
def source(tmp_path):
    return calibrated_stack(tmp_path / "a.h5", VOXELS, "zyx", [2, 0.5, 0.25], "nm")


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ("", None),
        ("crop x=:5", None),
        ("project max", None),
        ("crop x=::-1", None),
        ("crop z=1: y=4: x=2:", [2, 2, 0.5]),
        ("bin 2,2,2", [1, 0.25, 0.125]),
        ("crop y=4: ! project max", [2, 0]),
    ],
)
def test_a_missing_origin_is_zero(voxmill, tmp_path, source, pipeline, expected):
    voxmill("run", source, "-o", tmp_path / "b.zarr", pipeline)
    assert translation(tmp_path / "b.zarr") == expected


def test_without_a_voxel_size_the_origin_is_in_voxels(voxmill, tmp_path):
    np.save(tmp_path / "a.npy", VOXELS)
    voxmill("run", tmp_path / "a.npy", "-o", tmp_path / "b.zarr", "crop z=1: x=3:")
    voxmill("run", tmp_path / "b.zarr", "-o", tmp_path / "c.zarr", "crop y=2: x=3:")
    assert translation(tmp_path / "b.zarr") == [1, 0, 3]
    assert translation(tmp_path / "c.zarr") == [1, 2, 6]


def test_other_formats_get_it_unless_it_would_claim_an_orientation(voxmill, tmp_path, source):
    for name in "b.h5", "b.mrc", "b.nii":
        voxmill("run", source, "-o", tmp_path / name, "crop z=1: x=2:")
    with h5py.File(tmp_path / "b.h5") as file:
        assert list(file["data"].attrs["origin_xyz"]) == [0.5, 0, 2]
    with mrcfile.open(tmp_path / "b.mrc") as file:
        assert file.header.origin.item() == (5, 0, 20)
    assert nibabel.load(tmp_path / "b.nii").header["sform_code"] == 0


def test_without_a_voxel_size_a_binned_image_still_overlays_its_source(voxmill, tmp_path):
    np.save(tmp_path / "a.npy", VOXELS)
    voxmill("run", tmp_path / "a.npy", "-o", tmp_path / "b.zarr", "bin 2")
    level = read_json(tmp_path / "b.zarr" / ".zattrs")["multiscales"][0]["datasets"][0]
    assert level["coordinateTransformations"][0]["scale"] == [1, 2, 2]
    assert translation(tmp_path / "b.zarr") == [0, 0.5, 0.5]
