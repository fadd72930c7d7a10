"""--spacing and --interval, and lengths with units."""

import json

import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from format_helpers import calibrated_stack, load, noise, read_json, same

OBLIQUE = np.array([[0, -2, 0, 10], [0.6, 0, -2.4, 20], [0.8, 0, 1.8, 30], [0, 0, 0, 1]])


@pytest.fixture
def stack(tmp_path):
    """A voxel is 2 x 0.5 x 0.25 um."""
    voxels = noise((9, 20, 30))
    return calibrated_stack(tmp_path / "stack.h5", voxels, "zyx", [2, 0.5, 0.25], "um")


@pytest.fixture
def bare(tmp_path):
    np.save(tmp_path / "bare.npy", noise((4, 6, 8)))
    return tmp_path / "bare.npy"


def write_nifti(path, shape=(4, 5, 6), unit="mm"):
    image = nibabel.Nifti1Image(noise(shape), OBLIQUE)
    image.set_qform(OBLIQUE, 1)
    image.header.set_xyzt_units(unit, "sec")
    image.to_filename(path)
    return path


def placement_of(store):
    dataset = zarr.open_group(store, mode="r").attrs["multiscales"][0]["datasets"][0]
    return [step[step["type"]] for step in dataset["coordinateTransformations"]]


@pytest.mark.parametrize(
    ("text", "spacing", "unit"),
    [
        ("3,0.4,0.2um", [3, 0.4, 0.2], "um"),
        ("3µm,400nm,0.2μm", [3, 0.4, 0.2], "um"),
        ("100,50nm", [2000, 100, 50], "nm"),
    ],
)
def test_spacing_corrects_the_voxel_size(voxmill, stack, text, spacing, unit):
    info = voxmill.json("info", stack, "--spacing", text)
    assert list(info["spacing"].values()) == pytest.approx(spacing, rel=1e-12)
    assert info["unit"] == unit


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--spacing 2,1,1", "with a unit"),
        ("--spacing 0,1,1um", "above 0"),
        ("--spacing 2,nan,1um", "above 0"),
        ("--spacing 1um", "z,y,x or y,x"),
        ("--spacing 1,1,1,1um", "z,y,x"),
        ("--spacing 2um,1,1um", "mixes units"),
        ("--spacing 2,1,1parsec", "'parsec' is no unit"),
        ("--spacing 2,1,1um --axes tyx", "2 axes of space"),
        ("--interval 2", "without a t axis"),
        ("--interval 0 --axes tyx", "seconds"),
        ("--interval 2min --axes tyx", "seconds"),
    ],
)
def test_bad_calibrations_are_refused(voxmill, bare, options, words):
    assert words in voxmill.error("info", bare, *options.split(), status=2)


def test_calibration_is_for_the_renamed_axes(voxmill, tmp_path):
    source = calibrated_stack(tmp_path / "in.h5", noise((3, 8, 4, 6)), "ztyx", [1, 9, 1, 1], "mm")
    out = tmp_path / "out.ome.zarr"
    options = "--axes", "tzyx", "--spacing", "2,0.5,0.25um", "--interval", 30
    voxmill("run", source, "-o", out, *options, "crop t=1: z=3::2 x=4:")
    assert placement_of(out) == [[30, 4, 0.5, 0.25], [0, 6, 0, 1]]


def test_batch_calibrates_every_input(voxmill, bare, stack, tmp_path):
    pattern = tmp_path / "out" / "{stem}.tif"
    voxmill("batch", bare, stack, "-o", pattern, "--spacing", "4,2,2nm", "bin 2")
    for stem in ("bare", "stack"):
        info = voxmill.json("info", tmp_path / "out" / f"{stem}.tif")
        assert (info["spacing"], info["unit"]) == ({"z": 4, "y": 4, "x": 4}, "nm")


@pytest.mark.parametrize(
    ("text", "columns", "origin"),
    [("6,1,2mm", [2, 0.5, 2], 1), ("500,500um", [500, 250, 1e3], 1e3)],
)
def test_an_affine_keeps_its_directions_and_first_voxel(voxmill, tmp_path, text, columns, origin):
    out = tmp_path / "out.nii"
    voxmill("run", write_nifti(tmp_path / "in.nii"), "-o", out, "--spacing", text, "crop z=2:")
    expected = OBLIQUE * [*columns, origin]
    expected[:3, 3] += 2 * expected[:3, 2]
    header = nibabel.load(out).header
    for form in header.get_sform(), header.get_qform():
        np.testing.assert_allclose(form[:3], expected[:3], rtol=1e-5, atol=1e-4 * origin)
    np.testing.assert_allclose(header.get_zooms(), np.multiply([1, 2, 3], columns), rtol=1e-6)


def test_an_affine_without_a_unit(voxmill, tmp_path):
    source, out = write_nifti(tmp_path / "in.nii", unit="unknown"), tmp_path / "out.nii"
    assert "give z,y,x" in voxmill.error("info", source, "--spacing", "1,1um", status=2)
    voxmill("run", source, "-o", out, "--spacing", "30,20,10um")
    np.testing.assert_allclose(nibabel.load(out).affine[:3], 10 * OBLIQUE[:3], atol=1e-4)


def test_the_sidecar_follows(voxmill, tmp_path):
    source = write_nifti(tmp_path / "in.nii", (4, 5, 6, 3))
    (tmp_path / "in.json").write_text(json.dumps({"RepetitionTime": 1, "SpacingBetweenSlices": 3}))
    voxmill("run", source, "-o", tmp_path / "out.nii", "--spacing", "4,2,1mm", "--interval", 2.5)
    assert nibabel.load(tmp_path / "out.nii").header.get_zooms() == (1, 2, 4, 2.5)
    sidecar = read_json(tmp_path / "out.json")
    assert (sidecar["RepetitionTime"], sidecar["SpacingBetweenSlices"]) == (2.5, 4)


def test_mrc_gets_the_size_and_keeps_its_origin(voxmill, tmp_path):
    with mrcfile.new(tmp_path / "in.mrc", noise((4, 6, 8), "float32")) as file:
        file.voxel_size = 1
        file.header.origin = (10, 20, 30)
    out = tmp_path / "out.mrc"
    voxmill("run", tmp_path / "in.mrc", "-o", out, "--spacing", "0.4,0.2,0.2nm", "crop x=3:")
    with mrcfile.open(out) as file:
        assert file.voxel_size.tolist() == pytest.approx((2, 2, 4))
        assert file.header.origin.tolist() == pytest.approx((16, 20, 30))


def test_an_origin_in_voxels_takes_the_new_size(voxmill, bare, tmp_path):
    voxmill("run", bare, "-o", tmp_path / "part.h5", "crop z=1: x=4:")
    voxmill("run", tmp_path / "part.h5", "-o", tmp_path / "o.zarr", "--spacing", "3,1,0.5um")
    assert placement_of(tmp_path / "o.zarr") == [[3, 1, 0.5], [3, 0, 2]]


def test_resume_tells_calibrations_apart(voxmill, bare, tmp_path):
    job = "run", bare, "-o", tmp_path / "out.zarr", "--axes", "tyx", "--resume", "--report", "-"
    assert not json.loads(voxmill(*job, "--spacing", "1,1um").stdout)["skipped"]
    assert json.loads(voxmill(*job, "--spacing", "1.0µm,1µm").stdout)["skipped"]
    for other in "", "--spacing 1,2um", "--spacing 1,1nm", "--spacing 1,1um --interval 2":
        assert "--overwrite" in voxmill.error(*job, *other.split(), status=1)


def test_an_operand_still_matches_the_files_own_affine(voxmill, tmp_path):
    source = write_nifti(tmp_path / "in.nii")
    options = "--spacing", "500,500,500um"
    pipeline = f"subtract {source}"
    assert not load(voxmill, tmp_path, source, pipeline=pipeline, options=options).any()


@pytest.mark.parametrize(
    ("with_units", "in_voxels"),
    [
        ("gaussian 1um", "gaussian 0.5,2,4"),
        ("gaussian 1,0.5µm", "gaussian 2,2"),
        ("gaussian 0,750nm,0.001mm", "gaussian 0,1.5,4"),
        ("gaussian 20000nm truncate=0.1", "gaussian 10,40,80 truncate=0.1"),
        ("subtract-background 4,1,1μm", "subtract-background 2,2,4"),
        ("median 1um", "median 1,3,5"),
        ("median 5.9,1.9,0.7um", "median 3,3,3"),
        ("outliers 45000 size=0,2.1um,0.25um", "outliers 45000 size=1,5,1"),
        ("bin 1.3um", "bin 1,3,5"),
        ("bin 2 ! gaussian 2um", "bin 2 ! gaussian 1,2,4"),
        ("crop y=3 ! gaussian 2um", "crop y=3 ! gaussian 1,8"),
        ("project max ! median 1.5um", "project max ! median 3,7"),
        (
            "crop x=::2 ! bilateral 0.6um radius=1.1um delta=900",
            "crop x=::2 ! bilateral 1.2 radius=2 delta=900",
        ),
    ],
)
def test_lengths_become_voxels(voxmill, stack, tmp_path, with_units, in_voxels):
    expected = load(voxmill, tmp_path, stack, pipeline=in_voxels, options=("-q",))
    same(load(voxmill, tmp_path, stack, pipeline=with_units, options=("-q",)), expected)


@pytest.mark.parametrize(
    ("unit", "size"), [("angstrom", 8000), ("inch", 0.8 / 25400), ("mm", np.float32(0.0008))]
)
def test_any_unit_of_the_file_serves(voxmill, tmp_path, unit, size):
    source = calibrated_stack(tmp_path / "in.h5", noise((4, 9, 9)), "tyx", [5, size, size], unit)
    expected = load(voxmill, tmp_path, source, pipeline="median 3 ! gaussian 2")
    same(load(voxmill, tmp_path, source, pipeline="median 1.6um ! gaussian 1.6um"), expected)


@pytest.mark.parametrize(
    ("pipeline", "words"),
    [
        ("median 1,2um,2um", "mixes units"),
        ("gaussian 2um,1", "mixes units"),
        ("gaussian 1px", "'px' is no unit"),
        ("gaussian -1um", "at least 0"),
        ("gaussian 1 truncate=4um", "truncate must be a number"),
        ("bilateral 1,1um delta=1", "sigma must be a number"),
        ("bilateral 1um delta=1", "2 voxels along y but 4 along x"),
        ("median 1m", "at most 32767, not 1m (500001 x"),
        ("gaussian 1cm", "radius above"),
        ("project max ! gaussian 1,1,1um", "no z axis"),
    ],
)
def test_bad_lengths_are_refused(voxmill, stack, tmp_path, pipeline, words):
    assert words in voxmill.error("run", stack, "-o", tmp_path / "o.npy", pipeline, status=2)


@pytest.mark.parametrize(
    ("spacing", "unit", "words"),
    [([0, 1, 1], "um", "along z"), ([1, 1, 1], "", "with a unit"), ([1, 1, 1], "1/nm", "'1/nm'")],
)
def test_a_length_needs_a_voxel_size(voxmill, tmp_path, spacing, unit, words):
    source = calibrated_stack(tmp_path / "in.h5", noise((4, 9, 9)), "zyx", spacing, unit)
    said = voxmill.error("run", source, "-o", tmp_path / "o.npy", "gaussian 1um", status=2)
    assert words in said
    assert "--spacing" in said


def test_an_implied_z_spacing_draws_a_warning(voxmill, tmp_path):
    source, about = tmp_path / "in.tif", {"axes": "ZYX", "unit": "um"}
    tifffile.imwrite(source, noise((4, 9, 9)), imagej=True, resolution=(2, 2), metadata=about)
    warned = load(voxmill, tmp_path, source, pipeline="gaussian 1um", warning="its z spacing")
    options = "--spacing", "1,0.5,0.5um"
    same(load(voxmill, tmp_path, source, pipeline="gaussian 1um", options=options), warned)
    load(voxmill, tmp_path, source, pipeline="gaussian 1,1um")


def test_flats_go_through_a_step_with_the_datas_voxel_size(voxmill, stack, tmp_path):
    np.save(tmp_path / "flat.npy", noise((2, 20, 30), seed=1) | 1)
    flatfield = f" ! flatfield flat={tmp_path / 'flat.npy'}"
    expected = load(voxmill, tmp_path, stack, pipeline="bin 2,4" + flatfield)
    same(load(voxmill, tmp_path, stack, pipeline="bin 1,1um" + flatfield), expected)
