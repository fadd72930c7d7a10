"""DICOM, against pydicom and dcm2niix."""

import os
import re
import subprocess
import sys
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from dicom_helpers import classic, enhanced, image, item, save, save_shuffled
from format_helpers import check_reads, load, noise, read_json, same
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames

import voxmill as vm

from command_helpers import MIB, PEAK_MEMORY

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
VOLUME = noise((4, 6, 8))


def stack(voxels=VOLUME, **attributes):
    return [classic(plane, 2 * z, **attributes) for z, plane in enumerate(voxels)]


def to_nifti(voxmill, tmp_path, *names):
    voxmill("run", *names, "-o", tmp_path / "out.nii", "--overwrite")
    return nibabel.load(tmp_path / "out.nii")


def check_against_dcm2niix(voxmill, tmp_path, source):
    """It flips rows, so both are turned to the same orientation."""
    if source.is_file():
        (tmp_path / "alone").mkdir()
        (tmp_path / "alone" / "a.dcm").write_bytes(source.read_bytes())
        source = tmp_path / "alone"
    (tmp_path / "oracle").mkdir()
    command = ["dcm2niix", "-g", "i", "-z", "n", "-f", "e%e", "-o", tmp_path / "oracle", source]
    subprocess.run(command, check=True, capture_output=True)
    echoes = [nibabel.load(path) for path in sorted((tmp_path / "oracle").glob("*.nii"))]
    theirs = nibabel.concat_images(echoes) if len(echoes) > 1 else echoes[0]
    ours = to_nifti(voxmill, tmp_path, source)
    np.testing.assert_allclose(ours.get_qform(), ours.get_sform(), atol=2e-3)
    ours, theirs = (
        nibabel.as_closest_canonical(
            nibabel.Nifti1Image(np.atleast_3d(one.get_fdata()), one.affine)
        )
        for one in (ours, theirs)
    )
    np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-3)
    same(np.squeeze(ours.get_fdata()), np.squeeze(theirs.get_fdata()))


@pytest.mark.parametrize(
    "name",
    [
        "classic_two_echoes",
        "enhanced_phantom",
        "mosaic.dcm",
        "mosaic_jpeg_lossless.dcm",
        "CT_small.dcm",
    ],
)
def test_real_voxels_lie_where_dcm2niix_puts_them(voxmill, data, tmp_path, name):
    check_against_dcm2niix(voxmill, tmp_path, data / "formats/dicom" / name)


def test_an_image_from_dcm2niix_is_paired_by_place(voxmill, data, tmp_path):
    scan = data / "formats/dicom/enhanced_phantom"
    check_against_dcm2niix(voxmill, tmp_path, scan)
    (theirs,) = (tmp_path / "oracle").glob("*.nii")
    assert not load(voxmill, tmp_path, scan, pipeline=f"subtract {theirs}").any()


def test_oblique_slices_lie_where_dcm2niix_puts_them(voxmill, tmp_path):
    x, y = np.array([0.6, 0.8, 0]), np.array([0, 0, -1])
    slices = [
        classic(
            plane,
            list(np.round([5, 6, 7] - 3 * z * np.cross(x, y), 6)),
            ImageOrientationPatient=[*x, *y],
            InstanceNumber=z + 1,
        )
        for z, plane in enumerate(VOLUME // 2)
    ]
    save_shuffled(slices, tmp_path / "in")
    check_against_dcm2niix(voxmill, tmp_path, tmp_path / "in")


def test_a_mosaic_that_runs_against_its_normal(voxmill, data, tmp_path):
    mosaic = pydicom.dcmread(data / "formats/dicom/mosaic.dcm")
    forwards = load(voxmill, tmp_path, data / "formats/dicom/mosaic.dcm")
    mosaic.ImageOrientationPatient[:3] = [-1, 0, 0]
    path = save(mosaic, tmp_path / "in.dcm")
    check_against_dcm2niix(voxmill, tmp_path, path)
    check_reads(voxmill, tmp_path, path, forwards[::-1])
    del mosaic[0x00291010]
    same(load(voxmill, tmp_path, save(mosaic, path)), forwards[::-1])
    del mosaic[0x0019100A]
    assert "is a mosaic" in voxmill.error("info", save(mosaic, path), status=1)


def test_mosaics_are_time_points(voxmill, data, tmp_path):
    first = load(voxmill, tmp_path, data / "formats/dicom/mosaic.dcm")
    for t in range(3):
        mosaic = pydicom.dcmread(data / "formats/dicom/mosaic.dcm")
        mosaic.PixelData = (mosaic.pixel_array + t).tobytes()
        mosaic.AcquisitionTime, mosaic.SOPInstanceUID = f"14000{3 * t}", f"1.2.{t}"
        save(mosaic, tmp_path / "in" / f"{-t % 3}")
    check_reads(voxmill, tmp_path, tmp_path / "in", np.stack([first + t for t in range(3)]))
    assert voxmill.json("info", tmp_path / "in")["spacing"]["t"] == 3


@pytest.fixture(scope="module")
def leg(voxmill, data, tmp_path_factory):
    """The middle of the leg scan as NIfTI, and its maps."""
    folder = tmp_path_factory.mktemp("leg")
    scan = folder / "leg.nii"
    voxmill("run", data / "mri/leg_mese.nii.gz", "-o", scan, "crop y=56:72 x=48:72")
    voxmill("run", scan, "-o", folder / "t2_{name}.nii.gz", "--devices", "cpu", "water-t2")
    return folder, nibabel.load(scan), read_json(folder / "leg.json")["EchoTime"]


@pytest.mark.parametrize("kind", ["classic", "enhanced"])
def test_the_leg_scan_gives_the_maps_of_its_nifti(voxmill, leg, tmp_path, kind):
    folder, scan, echoes = leg
    voxels = np.asarray(scan.dataobj).T
    affine = np.diag([-1, -1, 1, 1]) @ scan.affine
    sizes = np.linalg.norm(affine[:3, :2], axis=0)
    orientation = list(np.round(affine[:3, :2] / sizes, 9).T.flat)
    spacing = list(sizes[::-1].round(6))
    places = [list(np.round(affine @ [0, 0, z, 1], 6)[:3]) for z in range(voxels.shape[1])]
    files = []
    for volume, echo in zip(voxels, echoes, strict=True):
        if kind == "enhanced":
            frames = [{"position": place, "echo": echo} for place in places]
            files.append(enhanced(volume[::-1], frames[::-1], orientation, spacing))
            continue
        shared = {"EchoTime": echo, "ImageOrientationPatient": orientation, "PixelSpacing": spacing}
        files += [classic(*pair, **shared) for pair in zip(volume, places, strict=True)]
    save_shuffled(files, tmp_path / "dicom")
    job = ("run", "dicom/", "-o", "t2_{name}.nii.gz", "--devices", "cpu", "water-t2")
    assert not voxmill(*job, cwd=tmp_path).stderr
    for name in "t2", "b1", "ff", "score":
        ours, theirs = (
            nibabel.as_closest_canonical(nibabel.load(place / f"t2_{name}.nii.gz"))
            for place in (tmp_path, folder)
        )
        assert np.isfinite(theirs.get_fdata()).sum() > 500
        same(ours.get_fdata(), theirs.get_fdata())
        np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-3)


def test_slices_are_not_taken_for_echoes(voxmill, tmp_path):
    save_shuffled(stack(EchoTime=10), tmp_path / "in")
    job = ("run", tmp_path / "in", "-o", tmp_path / "{name}.nii", "water-t2")
    assert "no t axis" in voxmill.error(*job, status=2)


def test_every_way_to_name_the_files(voxmill, tmp_path):
    disc = tmp_path / "disc"
    files = save_shuffled(stack(), disc / "DICOM" / "ST0" / "SE0", "1.{}0")
    (disc / "DICOMDIR").write_bytes((SAMPLES / "dicomdirtests/DICOMDIR").read_bytes())
    (disc / "DICOM" / "SR0").write_bytes((SAMPLES / "test-SR.dcm").read_bytes())
    (disc / "README").write_text("A viewer is included.")
    (disc / "logo.png").write_bytes(imagecodecs.png_encode(VOLUME[0]))
    (files[0].parent / "._1.00").write_bytes(b"\0\5\26\7")
    (tmp_path / "list.txt").write_text("\n".join(map(str, files)))
    for names in (
        [disc],
        [f"{disc}::0"],
        [f"{disc}/*/*/*/1.*"],
        [f"{disc}/D*"],
        files,
        [*files, "--join", "z"],
        [f"@{tmp_path}/list.txt"],
    ):
        same(load(voxmill, tmp_path, *names), VOLUME)
    piped = {"stdin": None, "input": (tmp_path / "list.txt").read_text()}
    voxmill("run", "@/dev/stdin", "-o", tmp_path / "piped.npy", **piped)
    same(np.load(tmp_path / "piped.npy"), VOLUME)
    assert "without images" in voxmill.error("info", disc / "DICOMDIR", status=1)
    assert "only a TIFF" in voxmill.error("info", disc, "--pages", "z", status=2)
    assert "not written" in voxmill.error("run", disc, "-o", tmp_path / "o.dcm", status=2)
    same(load(voxmill, tmp_path, files[0].rename(tmp_path / "a.tif")), VOLUME[2])


def test_an_input_is_never_replaced(voxmill, tmp_path):
    path = save_shuffled(stack(), tmp_path / "in")[1]
    os.link(path, tmp_path / "o.npy")
    job = ("run", tmp_path / "in", "-o", tmp_path / "o.npy", "--overwrite")
    assert "also an input" in voxmill.error(*job, status=1)


def test_a_stray_file_does_not_hide_another_format(voxmill, tmp_path):
    for z, plane in enumerate(VOLUME):
        np.save(tmp_path / f"{z}.npy", plane)
    save(stack()[0], tmp_path / "scout.dcm")
    assert voxmill.json("info", tmp_path)["format"] == "npy"


@pytest.mark.parametrize("kind", ["classic", "enhanced", "implicit"])
def test_echoes_are_channels_beside_time_points(voxmill, tmp_path, kind):
    voxels = noise((3, 2, 4, 6, 8))
    places = list(np.ndindex(voxels.shape[:3]))
    if kind == "classic":
        # The scan goes on past midnight, and its files are numbered backwards.
        times = [("20200101", "235958"), ("20200101", "235959.5"), ("20200102", "000001")]
        files = [
            classic(
                voxels[t, e, z],
                2 * z,
                EchoTime=[9, 10.5][e],
                AcquisitionDate=times[t][0],
                AcquisitionTime=times[t][1],
                InstanceNumber=99 - n,
            )
            for n, (t, e, z) in enumerate(places)
        ]
    else:
        np.random.default_rng(0).shuffle(places)
        frames = [
            {"position": [0, 0, 2 * z], "echo": [9, 10.5][e], "time": t + 1} for t, e, z in places
        ]
        syntax = uid.ImplicitVRLittleEndian if kind == "implicit" else uid.ExplicitVRLittleEndian
        files = [enhanced(np.stack([voxels[place] for place in places]), frames, syntax=syntax)]
    save_shuffled(files, tmp_path / "in")
    info = voxmill.json("info", tmp_path / "in")
    assert (info["axes"], info["spacing"]) == ("tczyx", {"z": 2, "y": 0.5, "x": 0.25})
    check_reads(voxmill, tmp_path, tmp_path / "in", voxels)
    to_nifti(voxmill, tmp_path, tmp_path / "in")
    assert read_json(tmp_path / "out.json") == {"EchoTime": [0.009, 0.0105]}


def test_frames_without_positions_stay_as_stored(voxmill, tmp_path):
    same(load(voxmill, tmp_path, save(image(VOLUME), tmp_path / "a.dcm")), VOLUME)
    save_shuffled([image(p, InstanceNumber=z) for z, p in enumerate(VOLUME)], tmp_path / "in")
    same(load(voxmill, tmp_path, tmp_path / "in"), VOLUME)
    info = voxmill.json("info", save(image(VOLUME, FrameTime=40), tmp_path / "a.dcm"))
    assert (info["axes"], info["spacing"]) == ("tyx", {"t": 0.04})


def test_each_slice_has_its_own_slope(voxmill, tmp_path):
    voxels, slopes, intercepts = noise((3, 6, 8), "int16"), [1, 0.1, 3], [0, -1024, 2.5]
    files = [
        classic(voxels[z], z, RescaleSlope=slopes[z], RescaleIntercept=intercepts[z])
        for z in range(3)
    ]
    save_shuffled(files, tmp_path / "in")
    check_reads(voxmill, tmp_path, tmp_path / "in", (voxels.T * slopes + intercepts).T)
    frames = [{"position": [0, 0, z], "slope": slopes[z]} for z in range(3)]
    path = save(enhanced(voxels, frames), tmp_path / "a.dcm")
    same(load(voxmill, tmp_path, path), (voxels.T * slopes).T)
    path = save(image(voxels, ModalityLUTSequence=[item(ModalityLUTType="US")]), path)
    assert "look-up table" in voxmill.error("info", path, status=1)


@pytest.mark.parametrize("dtype", ["uint16", "int16"])
def test_the_bits_above_those_stored_are_no_part_of_a_value(voxmill, tmp_path, dtype):
    voxels = noise((6, 8), dtype)
    path = save(image(voxels, BitsStored=12), tmp_path / "a.dcm")
    same(load(voxmill, tmp_path, path), voxels << 4 >> 4)


@pytest.mark.parametrize(
    ("dtype", "key"), [("f4", "FloatPixelData"), ("f8", "DoubleFloatPixelData")]
)
def test_floats(voxmill, tmp_path, dtype, key):
    voxels = noise((2, 6, 8), dtype)
    floats = image(voxels, PixelData=None, PixelRepresentation=None, **{key: voxels.tobytes()})
    same(load(voxmill, tmp_path, save(floats, tmp_path / "a.dcm")), voxels)


CODECS = {
    uid.JPEGLosslessSV1: lambda p: imagecodecs.jpeg8_encode(p, lossless=True, bitspersample=16),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda p: imagecodecs.jpeg2k_encode(p, 0, codecformat="j2k"),
}


def compressed(voxels, syntax, **attributes):
    """Each frame is in two fragments, without a table of offsets."""
    if syntax == uid.RLELossless:
        made = image(voxels)
        made.compress(syntax)
        made.update(item(**attributes))
        return made
    data = encapsulate([bytes(CODECS[syntax](p)) for p in voxels], 2, has_bot=False)
    return image(voxels, syntax, PixelData=data, **attributes)


@pytest.mark.parametrize(
    "syntax",
    [*CODECS, uid.RLELossless, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian],
    ids=lambda syntax: syntax.keyword,
)
def test_transfer_syntaxes(voxmill, tmp_path, syntax):
    voxels = noise((5, 40, 50)) // 8
    made = compressed(voxels, syntax) if syntax.is_compressed else image(voxels, syntax)
    path = save(made, tmp_path / "a.dcm")
    same(load(voxmill, tmp_path, path), voxels)
    part = load(voxmill, tmp_path, path, pipeline="crop z=1::2 y=::-3 x=5:")
    same(part, voxels[1::2, ::-3, 5:])


def test_a_mask_that_deflates_a_thousandfold(voxmill, tmp_path):
    voxels = np.zeros((160, 512, 512), "uint8")
    voxels[np.arange(160), np.arange(160), 7] = 1
    path = save(image(voxels, uid.DeflatedExplicitVRLittleEndian), tmp_path / "a.dcm")
    same(load(voxmill, tmp_path, path), voxels)
    check_refused(voxmill, tmp_path, path, "raise --memory")


@pytest.mark.parametrize(
    "attributes", [{"Columns": 40}, {"NumberOfFrames": 6}, {"PixelData": None}]
)
def test_a_deflated_file_must_hold_what_its_header_says(voxmill, tmp_path, attributes):
    made = image(noise((5, 40, 50)), uid.DeflatedExplicitVRLittleEndian, **attributes)
    check_refused(voxmill, tmp_path, save(made, tmp_path / "a.dcm"), "damaged")


@pytest.mark.parametrize(
    "name",
    [
        "ExplVR_BigEnd.dcm",
        "J2K_pixelrep_mismatch.dcm",
        "SC_rgb_dcmtk_+eb+cy+s2.dcm",
        "SC_rgb_rle_16bit_2frame.dcm",
        "SC_rgb_small_odd_big_endian.dcm",
        "SC_ybr_full_422_uncompressed.dcm",
        "examples_jpeg2k.dcm",
    ],
)
def test_the_samples_of_pydicom(voxmill, tmp_path, name):
    found = load(voxmill, tmp_path, SAMPLES / name)
    np.testing.assert_array_equal(found, pydicom.dcmread(SAMPLES / name).pixel_array)


def test_a_file_without_a_preamble(voxmill, tmp_path):
    made = stack()[0]
    del made.file_meta
    made.save_as(tmp_path / "IM0", implicit_vr=True, little_endian=True)
    same(load(voxmill, tmp_path, tmp_path / "IM0"), VOLUME[0])


def test_several_series_are_listed_and_picked(voxmill, tmp_path):
    phase = ["ORIGINAL", "PRIMARY", "P"]
    scout = classic(VOLUME[0], 0, SeriesNumber=10, ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    files = [*stack(VOLUME // 2, SeriesNumber=9, ImageType=phase), *stack(SeriesNumber=9)]
    folder = tmp_path / "in"
    save_shuffled([*files, *stack(VOLUME // 3, SeriesNumber=10, InstanceNumber=1), scout], folder)
    for name in folder, f"{folder}::4", f"{folder}::phase":
        line = voxmill.error("info", name, status=2)
        assert "::0 is series 9 (magnitude, 4 x 6 x 8), ::1 is series 9 (phase, 4 x 6 x 8)" in line
    for number, expected in enumerate([VOLUME, VOLUME // 2, VOLUME[0], VOLUME // 3]):
        same(load(voxmill, tmp_path, f"{folder}::{number}"), expected)
    joined = load(voxmill, tmp_path, f"{folder}::3", f"{folder}::0")
    same(joined, np.stack([VOLUME // 3, VOLUME]))


def test_one_enhanced_file_may_hold_magnitude_and_phase(voxmill, tmp_path):
    frames = [{"position": [0, 0, n // 2], "kind": ["PHASE", "MAGNITUDE"][n % 2]} for n in range(4)]
    path = save(enhanced(VOLUME, frames), tmp_path / "a.dcm")
    assert "2 DICOM series" in voxmill.error("info", path, status=2)
    same(load(voxmill, tmp_path, f"{path}::1"), VOLUME[::2])


def test_folders_of_different_series_are_joined_only_on_request(voxmill, tmp_path):
    for n in 1, 2:
        save_shuffled(stack(VOLUME // n, SeriesNumber=n, EchoTime=10 * n), tmp_path / f"{n}")
    names = tmp_path / "1", tmp_path / "2"
    assert "2 DICOM series" in voxmill.error("info", *names, status=2)
    joined = to_nifti(voxmill, tmp_path, *names, "--join", "t")
    same(np.asarray(joined.dataobj).T, np.stack([VOLUME, VOLUME // 2]))
    assert read_json(tmp_path / "out.json") == {"EchoTime": [0.01, 0.02]}


@pytest.mark.parametrize(
    ("places", "cause"),
    [
        ([(0, 5), (2, 5), (6, 5)], "unevenly spaced, 2 to 4 mm"),
        ([(0, 5), (2, 5), (4.2, 5)], "unevenly spaced, 2 to 2.2 mm"),
        ([(0, 5), ([3, 0, 2], 5), (4, 5)], "3 mm off"),
        ([(0, 5), (2, 5), (0, 9)], "some are missing"),
        ([(0, 5), (2, 9)], "some are missing"),
        ([(0, 5), (0, 5)], "order is unknown"),
    ],
)
def test_slices_that_make_no_grid_are_refused(voxmill, tmp_path, places, cause):
    save_shuffled([classic(VOLUME[0], place, EchoTime=echo) for place, echo in places], tmp_path)
    assert cause in voxmill.error("info", tmp_path, status=1)


def test_rounded_positions_are_even(voxmill, tmp_path):
    save_shuffled([classic(VOLUME[0], round(0.625 * z, 2)) for z in range(9)], tmp_path)
    assert voxmill.json("info", tmp_path)["spacing"]["z"] == 0.625


def test_copies_are_no_time_points(voxmill, tmp_path):
    save_shuffled(2 * stack(), tmp_path / "in")
    same(load(voxmill, tmp_path, tmp_path / "in", warning="4 DICOM images that are copies"), VOLUME)


def test_different_images_of_one_uid_are_no_copies(voxmill, tmp_path):
    for z, plane in enumerate(VOLUME):
        save(image(plane, SOPInstanceUID="1.2"), tmp_path / "in" / f"{z}")
    same(load(voxmill, tmp_path, tmp_path / "in"), VOLUME)


def test_a_series_that_cannot_be_read_does_not_bar_the_others(voxmill, tmp_path):
    mask = image(VOLUME[0], SeriesNumber=2, BitsAllocated=1, BitsStored=1)
    raw = image(VOLUME[0], SOPClassUID="1.3.46.670589.11.0.0.12.1", PixelData=None)
    save_shuffled([*stack(), mask, raw], tmp_path / "in")
    same(load(voxmill, tmp_path, tmp_path / "in::0"), VOLUME)
    assert "neither 8, 16 nor 32" in voxmill.error("info", tmp_path / "in::1", status=1)


def test_a_tilted_gantry_shears_the_affine(voxmill, tmp_path):
    save_shuffled(stack(ImageOrientationPatient=[1, 0, 0, 0, 0.8, 0.6]), tmp_path / "in")
    assert "sheared" in voxmill("run", tmp_path / "in", "-o", tmp_path / "o.nii").stderr
    found = nibabel.load(tmp_path / "o.nii")
    np.testing.assert_allclose(found.affine[:3, :3], [[-0.25, 0, 0], [0, -0.4, 0], [0, 0.3, 2]])
    assert found.header["qform_code"] == 0


def test_no_name_reaches_an_output(voxmill, tmp_path):
    folder = tmp_path / "Doe_Jane"
    files = save_shuffled(2 * stack(EchoTime=5), folder, "Doe_Jane.{}")
    out = tmp_path / "out"
    for n, operand in enumerate([folder, f"{folder}/Doe*::0", files[0]]):
        for name in "o.nii", "o.h5", "o.zarr", "o.ome.tif", "o.fits":
            report = ("--report", out / f"{n}{name}.report")
            out.mkdir(exist_ok=True)
            voxmill("run", folder, "-o", out / f"{n}{name}", *report, "subtract", operand)
    for name in "h.svg", "h.json", "h.h5":
        voxmill("run", files[0], "-o", out / name, "histogram")
    written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert b"subtract" in written
    assert not re.search(rb"Doe|Jane|1\.2\.3\.1", written)


def check_refused(voxmill, tmp_path, name, cause):
    job = ("run", name, "-o", tmp_path / "o.npy", "--memory", "32M", "--devices", "cpu")
    assert re.search(cause, voxmill.error(*job, status=1))
    assert not (tmp_path / "o.npy").exists()


@pytest.mark.parametrize("syntax", [None, uid.JPEGLSLossless, uid.DeflatedExplicitVRLittleEndian])
def test_a_truncated_file_is_no_gap(voxmill, tmp_path, syntax):
    files = save_shuffled(stack(), tmp_path / "in")
    if syntax:
        made = compressed(VOLUME, syntax) if syntax.is_compressed else image(VOLUME, syntax)
        save(made, files[0])
    whole = files[0].read_bytes()
    between = [whole.find(tag) for tag in (b"\x28\0\2\0", b"\xe0\x7f\x10\0") if tag in whole]
    for length in 0, 132, 200, 400, *between, len(whole) - 20:
        files[0].write_bytes(whole[:length])
        check_refused(voxmill, tmp_path, tmp_path / "in", f"{files[0].name}: .*(truncated|damaged)")


@pytest.mark.parametrize(
    "attributes",
    [{"Rows": 60000}, {"Columns": 2}, {"NumberOfFrames": 2**31 - 1}, {"BitsStored": 0}],
)
def test_a_header_that_contradicts_its_pixels(voxmill, tmp_path, attributes):
    made = image(noise((4, 60, 80)))
    made.update(item(**attributes))
    check_refused(voxmill, tmp_path, save(made, tmp_path / "a.dcm"), "damaged")


@pytest.mark.parametrize("syntax", [*CODECS, uid.RLELossless], ids=lambda syntax: syntax.keyword)
def test_a_damaged_frame(voxmill, tmp_path, syntax):
    voxels = noise((1, 40, 50)) // 8
    path = save(compressed(voxels, syntax, Rows=30), tmp_path / "a.dcm")
    check_refused(voxmill, tmp_path, path, "damaged")
    made = compressed(voxels, syntax)
    made.PixelData = encapsulate([next(generate_frames(made.PixelData, number_of_frames=1))[:1500]])
    check_refused(voxmill, tmp_path, save(made, path), "damaged")


def test_an_unknown_compression_is_not_called_damage(voxmill, tmp_path):
    made = compressed(VOLUME, uid.JPEG2000Lossless)
    made.file_meta.TransferSyntaxUID = uid.HTJ2KLossless
    check_refused(voxmill, tmp_path, save(made, tmp_path / "a.dcm"), "not read its compression")


def test_a_wild_length_takes_no_memory(voxmill, tmp_path):
    path = save(image(VOLUME, uid.ImplicitVRLittleEndian), tmp_path / "a.dcm")
    whole = path.read_bytes()
    at = whole.index(b"\x10\0\x10\0") + 4
    path.write_bytes(whole[:at] + (1 << 30).to_bytes(4, "little") + whole[at + 4 :])
    check_refused(voxmill, tmp_path, path, "damaged")
    failing = ["/bin/sh", "-c", '! "$@" 2>/dev/null', "sh", *voxmill.words("info", path)]
    assert (
        int(subprocess.check_output([sys.executable, "-S", "-c", PEAK_MEMORY, *failing])) < 64 * MIB
    )


def test_a_file_that_changes_after_opening_is_refused(tmp_path):
    files = save_shuffled(stack(), tmp_path)
    opened = vm.open(tmp_path)
    save(image(VOLUME), files[1])
    with pytest.raises(OSError, match="changed"):
        np.asarray(opened)


def test_python_outlives_damage_and_forks(tmp_path):
    path = save(compressed(VOLUME, uid.JPEGLSLossless), tmp_path / "Doe.dcm")
    (tmp_path / "cut.dcm").write_bytes(path.read_bytes()[:400])
    same(vm.run(path, devices="cpu"), VOLUME)
    with pytest.raises(OSError, match=r"damaged|truncated"):
        vm.open(tmp_path / "cut.dcm")
    difference = vm.open(path).subtract(vm.open(save(image(VOLUME), tmp_path / "Doe2.dcm")))
    vm.compute(difference.to(tmp_path / "o.h5"), devices="cpu")
    assert b"Doe" not in (tmp_path / "o.h5").read_bytes()
    script = f"""if True:
        import os, voxmill as vm
        sums = lambda: {{int(vm.run({str(path)!r}, devices="cpu").sum()) for _ in range(9)}}
        first, child = sums(), os.fork()
        assert sums() == first
        raise SystemExit(child and os.waitpid(child, 0)[1] and 1)
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


def test_other_files_do_not_load_the_libraries(voxmill):
    linked = voxmill("--version", env=os.environ | {"LD_DEBUG": "files"}).stderr
    assert "libc.so" in linked
    assert not re.search("gdcm|cfitsio", linked)


@pytest.mark.parametrize("names", ["IM{:04}", "1.2.840.{}", "3F{}A9"])
@pytest.mark.parametrize("content", [b"", bytes(4000)])
def test_a_lost_file_without_an_extension_is_no_gap(voxmill, tmp_path, names, content):
    folder = tmp_path / "in"
    for z, dataset in enumerate(stack()):
        last = save(dataset, folder / names.format(z))
    for name in "LOCKFILE", "notes2", last.name + ".bak":
        (folder / name).write_bytes(content)
    same(load(voxmill, tmp_path, folder), VOLUME)
    last.write_bytes(content)
    assert f"{last}: is named like" in voxmill.error("info", folder, status=1)


def test_an_image_above_a_study_is_not_taken_for_it(voxmill, tmp_path):
    save_shuffled(stack(), tmp_path / "study/DICOM/s1", "IM{}")
    voxmill("run", tmp_path / "study", "-o", tmp_path / "study/first.npy")
    assert "holds other images" in voxmill.error("info", tmp_path / "study", status=2)
    same(load(voxmill, tmp_path, tmp_path / "study/DICOM"), VOLUME)


@pytest.mark.parametrize("key", ["TemporalPositionIdentifier", "InstanceNumber"])
def test_a_missing_time_point_leaves_no_interval(voxmill, tmp_path, key):
    timing = {"ScanningSequence": "EP", "RepetitionTime": 400}
    for name, numbers in ("whole", [1, 2, 3, 4]), ("gap", [1, 2, 4, 5]):
        frames = [classic(VOLUME[t], 0, **{key: n}, **timing) for t, n in enumerate(numbers)]
        save_shuffled(frames, tmp_path / name)
    assert vm.open(tmp_path / "whole").spacing["t"] == 0.4
    with pytest.warns(UserWarning, match="numbered with a gap"):
        assert "t" not in vm.open(tmp_path / "gap").spacing


def test_a_scan_without_a_date_passes_midnight(voxmill, tmp_path):
    times = ["235958", "235959", "000000", "000001"]
    frames = [classic(VOLUME[t], 0, AcquisitionTime=time) for t, time in enumerate(times)]
    save_shuffled(frames, tmp_path / "in")
    same(load(voxmill, tmp_path, tmp_path / "in"), VOLUME)


@pytest.mark.parametrize("step", [3, -3])
def test_a_spect_volume_has_its_place(voxmill, tmp_path, step):
    detector = item(ImagePositionPatient=[1, 2, 30], ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    scan = image(
        VOLUME,
        NumberOfFrames=4,
        ImageType=["ORIGINAL", "PRIMARY", "RECON TOMO", "EMISSION"],
        PixelSpacing=[2, 2],
        SpacingBetweenSlices=step,
        DetectorInformationSequence=[detector],
    )
    ours = to_nifti(voxmill, tmp_path, save(scan, tmp_path / "a.dcm"))
    same(np.asarray(ours.dataobj).T, VOLUME[:: np.sign(step)])
    assert list(ours.affine[2]) == [0, 0, 3, min(30, 30 + 3 * step)]
