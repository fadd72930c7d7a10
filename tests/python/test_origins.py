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


# ---- Images that are laid over labels ----

OVERLAYS = [
    "measure other",
    "watershed seeds=other",
    "watershed seeds=own mask=other",
    "stats mask=other",
]


@pytest.fixture
def overlay(voxmill, tmp_path, monkeypatch):
    """Runs a step on one crop with another as its operand. Gives the status and the messages."""
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", (VOXELS % 3).astype(np.uint8))
    np.save("b.npy", VOXELS)

    def run(own, other, step="measure other"):
        first, _, crop = other.partition(" ")
        source, _, own_crop = own.partition(" ")
        pipeline = [
            "as all",
            own_crop,
            "as own",
            f"from {first}",
            crop,
            "as other",
            "from own",
            step,
        ]
        output = "out.tif" if step.startswith("watershed") else "out.csv"
        arguments = source, "-o", output, "--overwrite", " ! ".join(filter(None, pipeline))
        result = voxmill("run", *arguments, status=None)
        return result.returncode, result.stderr

    return run


@pytest.mark.parametrize("step", OVERLAYS)
def test_another_crop_of_one_source_is_refused(overlay, step):
    assert overlay("a.npy crop x=1:6", "all crop x=1: ! crop x=:5", step) == (0, "")
    status, message = overlay("a.npy crop x=1:6", "all crop x=3:8", step)
    assert status
    assert "other lies on another grid: it is shifted by 2 voxels along x" in message


@pytest.mark.parametrize("crop", ["crop y=::2", "crop y=3::-1"])
def test_another_step_is_refused(overlay, crop):
    assert "another step along y" in overlay("a.npy crop y=:4", f"all {crop}")[1]


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("a.npy bin 2 op=nearest", "all bin 2"),
        ("a.npy crop y=::2 x=::2", "all bin 2"),
        ("a.npy project max", "all crop z=4"),
        ("a.npy crop z=1", "all crop z=4"),
        ("a.npy crop x=::-1", "b.npy"),
        ("a.npy crop x=2:7", "b.npy crop x=2:7"),
    ],
)
def test_what_lies_alike_is_taken(overlay, own, other):
    assert overlay(own, other) == (0, "")


@pytest.mark.parametrize("name", ["c.zarr", "c.h5"])
@pytest.mark.parametrize("spacing", [(), ("--spacing", "2,0.5,0.25um")])
def test_origins_of_files_are_compared(voxmill, overlay, name, spacing):
    voxmill("run", "a.npy", "-o", name, *spacing, "crop x=2:7")
    voxmill("run", "b.npy", "-o", "d.zarr", *spacing, "crop x=1:")
    assert overlay(name, "d.zarr crop x=1:6") == (0, "")
    status, message = overlay(name, "d.zarr crop x=2:7")
    assert status
    assert "shifted by 1 voxels along x" in message
    assert overlay(name, "b.npy crop x=2:7") == (0, "")
    status, message = overlay(name, "b.npy crop x=4:9")
    assert not status
    assert "seems to be shifted by 2 voxels along x" in message


def test_files_without_an_origin_are_never_refused(voxmill, overlay):
    status, message = overlay("a.npy crop x=:5", "b.npy crop x=4:9")
    assert not status
    assert "seems to be shifted by 4 voxels along x" in message
    for name in "c.tif", "c.zarr":
        voxmill("run", "a.npy", "-o", name, "crop x=2:7")
    assert overlay("c.tif", "b.npy crop x=2:7") == (0, "")
    assert overlay("c.tif crop x=1:", "b.npy crop x=3:7") == (0, "")
    assert overlay("c.tif", "c.zarr") == (0, "")
    assert overlay("c.zarr crop x=1:", "c.tif crop x=1:") == (0, "")


def test_a_corrected_voxel_size_is_no_reason_to_refuse(voxmill, overlay):
    voxmill("run", "a.npy", "-o", "c.zarr", "--spacing", "1,1um", "crop x=3:")
    voxmill("run", "c.zarr", "-o", "d.zarr", "--spacing", "2,2um", "crop x=2:")
    status, message = overlay("d.zarr", "c.zarr crop x=2:")
    assert not status
    assert "seems to be shifted" in message
