"""NIfTI: scaling, byte order, orientation and the sidecar."""

import gzip
import json

import mrcfile
import nibabel
import numpy as np
import pytest
from format_helpers import check_reads, load, noise, read_json, same
from scipy.spatial.transform import Rotation

from command_helpers import names_in

VOXELS = noise((12, 10, 6, 4), "int16")
SFORM = np.array([[-2, 0.1, 0, 30], [0, 3, 0.2, -40], [0.3, 0, 4, 50], [0, 0, 0, 1]])
QFORM = nibabel.affines.from_matvec(
    Rotation.from_rotvec([0.1, 0.2, 0.3]).as_matrix() * [2, 3, -4], [5, 6, 7]
)
SIDECAR = {
    "EchoTime": [0.01, 0.02, 0.03, 0.04],
    "SliceTiming": [0, 1, 2, 3, 4, 5],
    "Site": "Zürich",
}


def save(path, voxels=VOXELS, codes=(1, 4), kind=nibabel.Nifti1Image, order="<"):
    image = kind(voxels, None, kind.header_class(endianness=order), dtype=voxels.dtype)
    image.set_qform(QFORM, codes[0])
    image.set_sform(SFORM, codes[1])
    image.header.set_xyzt_units("mm", "msec")
    image.to_filename(path)
    return path


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.nii", nibabel.Nifti1Image),
        ("a.nii.gz", nibabel.Nifti2Image),
        ("a.hdr", nibabel.Nifti1Pair),
    ],
)
def test_versions_and_byte_orders(voxmill, tmp_path, name, kind, order):
    path = save(tmp_path / name, kind=kind, order=order)
    check_reads(voxmill, tmp_path, path, VOXELS.T)
    info = voxmill.json("info", path)
    assert (info["axes"], info["unit"]) == ("tzyx", "mm")
    assert info["spacing"] == pytest.approx({"t": 0.001, "z": 4, "y": 3, "x": 2})
    voxmill("run", path, "-o", tmp_path / "out.nii")
    assert (type(nibabel.load(tmp_path / "out.nii")) is nibabel.Nifti2Image) == (name == "a.nii.gz")


@pytest.mark.parametrize("order", "<>")
def test_scaled_on_reading(voxmill, tmp_path, order):
    image = nibabel.Nifti1Image(
        noise((12, 10, 6), "float64") + 500, SFORM, nibabel.Nifti1Header(endianness=order)
    )
    image.set_data_dtype("int16")
    image.to_filename(tmp_path / "a.nii.gz")
    stored = nibabel.load(tmp_path / "a.nii.gz")
    assert stored.dataobj.slope != 1
    check_reads(voxmill, tmp_path, tmp_path / "a.nii.gz", stored.get_fdata().T)


@pytest.mark.parametrize("codes", [(1, 4), (0, 2), (3, 0), (0, 0)])
@pytest.mark.parametrize(
    ("pipeline", "steps", "firsts"),
    [
        ("median 3", [1, 1, 1], [0, 0, 0]),
        ("crop x=::-2 y=3: z=2", [-2, 1, 1], [11, 3, 2]),
        ("crop x=1: ! bin 2,1,3", [3, 1, 2], [2, 0, 0.5]),
        ("project mean ! project max axis=t", [1, 1, 6], [0, 0, 2.5]),
    ],
)
def test_both_forms_follow_the_voxels(voxmill, tmp_path, codes, pipeline, steps, firsts):
    voxmill("run", save(tmp_path / "a.nii", codes=codes), "-o", tmp_path / "b.nii.gz", pipeline)
    header = nibabel.load(tmp_path / "b.nii.gz").header
    assert (header["qform_code"], header["sform_code"]) == codes
    moved = nibabel.affines.from_matvec(np.diag(steps), firsts).astype(float)
    moved[:3, 3] = firsts
    for code, found, given in (
        (codes[0], header.get_qform(), QFORM),
        (codes[1], header.get_sform(), SFORM),
    ):
        assert not code or found == pytest.approx(given @ moved, abs=1e-4)


@pytest.mark.parametrize("between", ["b.h5", "b.zarr"])
def test_orientation_survives_other_formats_renaming_and_series(voxmill, tmp_path, between):
    voxmill("run", save(tmp_path / "a.nii"), "-o", tmp_path / between)
    voxmill("run", tmp_path / between, "--axes", "tzxy", "-o", tmp_path / "c{z}.nii")
    image = nibabel.load(tmp_path / "c2.nii")
    assert image.affine == pytest.approx(
        SFORM @ [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 2], [0, 0, 0, 1]], abs=1e-5
    )
    same(np.asarray(image.dataobj), VOXELS[:, :, 2:3].swapaxes(0, 1))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_sidecar_goes_along_and_stays_true(voxmill, tmp_path, encoding):
    path, out = save(tmp_path / "a.nii.gz"), tmp_path / "b.nii"
    (tmp_path / "a.json").write_text(
        json.dumps(SIDECAR, indent=1, ensure_ascii=False), encoding, newline="\r\n"
    )
    assert not voxmill("run", path, "-o", out, "crop t=1::2 ! bin 2,1,1").stderr
    assert read_json(tmp_path / "b.json") == {"EchoTime": [0.02, 0.04], "Site": "Zürich"}
    voxmill("run", path, "-o", out, "--overwrite", "crop t=2")
    assert read_json(tmp_path / "b.json") == SIDECAR | {"EchoTime": 0.03}
    voxmill("run", path, "-o", tmp_path / "a.nii")
    line = voxmill.error("run", path, "-o", tmp_path / "a.nii", "--overwrite", "crop t=1", status=1)
    assert "a.json: the output is also an input" in line
    assert names_in(tmp_path) == ["a.json", "a.nii", "a.nii.gz", "b.json", "b.nii"]


def test_one_file_an_echo_gives_a_list_of_echo_times(voxmill, tmp_path):
    (tmp_path / "in").mkdir()
    for echo, time in enumerate(SIDECAR["EchoTime"]):
        save(tmp_path / "in" / f"e{echo}.nii.gz", VOXELS[..., echo])
        (tmp_path / "in" / f"e{echo}.json").write_text(
            json.dumps({"EchoTime": time, "FlipAngle": 90})
        )
    voxmill("run", tmp_path / "in", "-o", tmp_path / "all.nii")
    assert read_json(tmp_path / "all.json") == {"EchoTime": SIDECAR["EchoTime"], "FlipAngle": 90}
    same(np.asarray(nibabel.load(tmp_path / "all.nii").dataobj), VOXELS)


def test_a_broken_sidecar_is_a_warning(voxmill, tmp_path):
    (tmp_path / "a.json").write_text('{"EchoTime":\n 10,}')
    same(load(voxmill, tmp_path, save(tmp_path / "a.nii"), warning="a.json: line 2"), VOXELS.T)


def test_gzip_of_several_members_read_in_any_order(voxmill, tmp_path):
    voxels = noise((300, 300, 8, 5))
    plain = save(tmp_path / "a.nii", voxels).read_bytes()
    members = [gzip.compress(plain[at : at + 700_001], 1) for at in range(0, len(plain), 700_001)]
    (tmp_path / "a.nii.gz").write_bytes(b"".join(members))
    check_reads(voxmill, tmp_path, tmp_path / "a.nii.gz", voxels.T)
    found = load(
        voxmill,
        tmp_path,
        tmp_path / "a.nii.gz",
        pipeline="crop t=::-1 z=::-1",
        options=("--memory", "1M"),
    )
    same(found, voxels.T[::-1, ::-1])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda packed: packed[:-2000], "truncated"),
        (lambda packed: packed[:-3], "truncated"),
        (lambda packed: packed[:-500] + bytes([packed[-500] ^ 1]) + packed[-499:], "damaged"),
    ],
)
def test_bad_gzip_is_an_error(voxmill, tmp_path, spoil, cause):
    path = tmp_path / "b.nii.gz"
    path.write_bytes(spoil(gzip.compress(save(tmp_path / "a.nii").read_bytes(), 0)))
    assert cause in voxmill.error("run", path, "-o", tmp_path / "o.npy", status=1)


def with_sidecar(path, sidecar, voxels=VOXELS):
    path.with_suffix(".json").write_text(json.dumps(sidecar))
    return save(path, voxels)


def placed(path, affine, voxels=VOXELS[..., 0]):
    image = nibabel.Nifti1Image(voxels, affine)
    image.header.set_xyzt_units("mm")
    image.to_filename(path)
    return path


PHASE = {"PhaseEncodingDirection": "j-"}
READOUT = {"TotalReadoutTime": 0.09, "EffectiveEchoSpacing": 0.01, "ReconMatrixPE": 10}
SLICES = {"SliceTiming": SIDECAR["SliceTiming"]}
BACKWARDS = {"SliceEncodingDirection": "k-"}


@pytest.mark.parametrize(
    ("given", "words", "expected"),
    [
        (PHASE | READOUT, ["crop y=::-1"], READOUT | {"PhaseEncodingDirection": "j"}),
        (PHASE | READOUT, ["crop x=::-2"], PHASE | READOUT),
        (PHASE | READOUT, ["crop y=2:"], PHASE | {"TotalReadoutTime": 0.09}),
        (PHASE | READOUT, ["bin 1,2,2"], PHASE | {"EffectiveEchoSpacing": 0.01}),
        (PHASE, ["--axes", "tzxy"], {"PhaseEncodingDirection": "i-"}),
        (PHASE, ["--axes", "tzxy", "crop x=::-1"], {"PhaseEncodingDirection": "i"}),
        (SLICES, ["crop z=2"], {"SliceTiming": [2]}),
        (SLICES, ["crop z=::-2"], {"SliceTiming": [5, 3, 1]}),
        (SLICES | BACKWARDS, ["crop z=:2"], BACKWARDS | {"SliceTiming": [4, 5]}),
        (SLICES, ["--axes", "tyzx"], SLICES | {"SliceEncodingDirection": "j"}),
        (SLICES | PHASE, ["--axes", "ztyx"], PHASE),
        (PHASE | {"SliceThickness": 4, "SpacingBetweenSlices": 4}, ["bin 2,1,1"], PHASE),
        ({"FrameDuration": [1, 2, 3, 4]}, ["crop t=1"], {"FrameDuration": [2]}),
    ],
)
def test_keys_follow_their_axis(voxmill, tmp_path, given, words, expected):
    voxmill("run", with_sidecar(tmp_path / "a.nii", given), "-o", tmp_path / "b.nii", *words)
    assert read_json(tmp_path / "b.json") == expected


@pytest.mark.parametrize("join", "tcp")
def test_joined_echoes_are_listed_and_what_else_differs_is_dropped(voxmill, tmp_path, join):
    files = [
        with_sidecar(
            tmp_path / f"e{n}.nii",
            SLICES | {"EchoTime": n / 100, "SeriesNumber": n},
            VOXELS[..., n],
        )
        for n in (1, 2, 3)
    ]
    voxmill("run", *files, "--join", join, "-o", tmp_path / "all.nii")
    assert read_json(tmp_path / "all.json") == SLICES | {"EchoTime": [0.01, 0.02, 0.03]}
    voxmill("run", tmp_path / "all.nii", "-o", tmp_path / "one.nii", f"crop {join}=1")
    assert read_json(tmp_path / "one.json") == SLICES | {"EchoTime": 0.02}


@pytest.mark.parametrize("join", "tc")
def test_water_t2_of_one_file_an_echo(voxmill, tmp_path, join):
    files = [
        with_sidecar(
            tmp_path / f"e{n}.nii",
            {"EchoTime": n / 100},
            np.full((2, 2, 2), 2000 * np.exp(-n / 4), "float32"),
        )
        for n in range(1, 7)
    ]
    step = f"water-t2 axis={join} result=t2 t2=20,60,9 b1=0.8,1,2"
    found, expected = (
        load(voxmill, tmp_path, *files, pipeline=step + more, options=("--join", join))
        for more in ("", " echo-spacing=10")
    )
    assert np.isfinite(found).all()
    same(found, expected)


@pytest.mark.parametrize(
    ("join", "expected"),
    [
        ("z", {"SliceTiming": 2 * SLICES["SliceTiming"], "EchoTime": SIDECAR["EchoTime"]}),
        ("t", SLICES | {"EchoTime": 2 * SIDECAR["EchoTime"], "FlipAngle": 4 * [10] + 4 * [20]}),
        ("c", SLICES | {"EchoTime": SIDECAR["EchoTime"], "FlipAngle": [10, 20]}),
    ],
)
def test_joined_lists_are_as_long_as_their_axis(voxmill, tmp_path, join, expected):
    files = [with_sidecar(tmp_path / f"{a}.nii", SIDECAR | {"FlipAngle": a}) for a in (10, 20)]
    voxmill("run", *files, "--join", join, "-o", tmp_path / "all.nii")
    assert read_json(tmp_path / "all.json") == expected | {"Site": "Zürich"}


def test_slices_join_into_their_volume_unless_one_is_missing(voxmill, tmp_path):
    voxmill("run", placed(tmp_path / "a.nii", SFORM), "-o", tmp_path / "f" / "{z}.nii")
    assert not voxmill("run", tmp_path / "f", "-o", tmp_path / "b.nii").stderr
    assert nibabel.load(tmp_path / "b.nii").affine == pytest.approx(SFORM)
    (tmp_path / "f" / "2.nii").unlink()
    assert "3.nii: has another affine" in voxmill.error("info", tmp_path / "f", status=1)


def test_files_that_lie_elsewhere_are_joined_only_if_asked(voxmill, tmp_path):
    first, both = placed(tmp_path / "a.nii", SFORM), np.stack([VOXELS[..., 0].T] * 2)
    shifted = placed(tmp_path / "b.nii", SFORM + np.outer([1, 0, 0, 0], [0, 0, 0, 5]))
    flipped = placed(tmp_path / "c.nii", SFORM @ np.diag([-1, 1, 1, 1]))
    assert "--join t" in voxmill.error("info", first, shifted, status=1)
    assert "another orientation" in voxmill.error("info", first, flipped, "--join", "t", status=1)
    for other, join in (shifted, "t"), (flipped, "p"):
        options = ("--join", join)
        same(load(voxmill, tmp_path, first, other, options=options, warning="affine"), both)


@pytest.mark.parametrize(
    ("unit", "words", "expected"),
    [
        ("sec", [], ("sec", 2, 3)),
        ("msec", ["crop t=1::2"], ("sec", 0.004, 0.005)),
        ("hz", [], ("hz", 2, 3)),
        ("ppm", ["crop t=::-1"], ("ppm", -2, 9)),
        ("rads", ["crop t=1::2"], ("rads", 4, 5)),
        ("hz", ["--axes", "ztyx"], ("unknown", 1, 0)),
    ],
)
def test_the_fourth_axis_keeps_its_unit_and_offset(voxmill, tmp_path, unit, words, expected):
    image = nibabel.Nifti1Image(VOXELS, SFORM)
    image.header.set_xyzt_units("mm", unit)
    image.header["pixdim"][4], image.header["toffset"] = 2, 3
    image.to_filename(tmp_path / "a.nii")
    assert ("t" in voxmill.json("info", tmp_path / "a.nii")["spacing"]) == unit.endswith("sec")
    voxmill("run", tmp_path / "a.nii", "-o", tmp_path / "b.nii", *words)
    header = nibabel.load(tmp_path / "b.nii").header
    found = header.get_xyzt_units()[1], header["pixdim"][4], float(header["toffset"])
    assert found == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:Using large vector Freesurfer hack")
def test_a_long_freesurfer_surface(voxmill, tmp_path):
    voxels = noise((40000, 1, 1, 2), "float32")
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(tmp_path / "a.nii.gz")
    same(load(voxmill, tmp_path, tmp_path / "a.nii.gz"), voxels.T)


def test_an_affine_that_only_scales_and_shifts_gives_the_origin(voxmill, tmp_path):
    with mrcfile.new(tmp_path / "a.mrc", VOXELS[..., 0]) as file:
        file.voxel_size, file.header.origin = 11.4, (-22.8, 5, 0)
    voxmill("run", tmp_path / "a.mrc", "-o", tmp_path / "b.nii")
    voxmill("run", tmp_path / "b.nii", "-o", tmp_path / "c.mrc", "crop z=1:")
    with mrcfile.open(tmp_path / "c.mrc") as file:
        assert file.header.origin.item() == pytest.approx((-22.8, 5, 11.4))
    voxmill("run", placed(tmp_path / "d.nii", SFORM), "-o", tmp_path / "d.mrc")
    with mrcfile.open(tmp_path / "d.mrc") as file:
        assert file.header.origin.item() == (0, 0, 0)


@pytest.mark.parametrize("packed", ["", ".gz"])
def test_the_voxels_of_a_pair_point_to_its_header(voxmill, tmp_path, packed):
    header = save(tmp_path / f"a.hdr{packed}", kind=nibabel.Nifti1Pair)
    assert f"give {header}" in voxmill.error("info", tmp_path / f"a.img{packed}", status=1)


@pytest.mark.parametrize("name", ["T1.mgz", "T1.mgh"])
def test_freesurfer_files_are_named_with_a_converter(voxmill, tmp_path, name):
    nibabel.MGHImage(VOXELS, SFORM).to_filename(tmp_path / name)
    assert "mri_convert" in voxmill.error("info", tmp_path / name, status=1)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_the_intent_marks_labels(voxmill, tmp_path, monkeypatch, kind, order):
    monkeypatch.chdir(tmp_path)
    labels = np.tile(np.int16([2, 2, 8, 8])[:, None, None], (2, 4, 3))
    image = kind(labels, np.eye(4), kind.header_class(endianness=order), dtype="int16")
    image.to_filename("plain.nii")
    image.header.set_intent("label")
    image.to_filename("labels.nii.gz")
    kind(labels, nibabel.affines.from_matvec(np.eye(3), [0.25, 0, 0])).to_filename("grid.nii")
    voxmill("run", "labels.nii.gz", "-o", "a.nii", "resample like=grid.nii")
    voxmill("run", "plain.nii", "-o", "b.nii", "resample like=grid.nii")
    ours, blended = nibabel.load("a.nii"), nibabel.load("b.nii")
    np.testing.assert_array_equal(ours.dataobj, labels)
    assert (ours.header["intent_code"], blended.header["intent_code"]) == (1002, 0)
    assert 3.5 in blended.get_fdata()


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_labels_of_frames_stay_apart(voxmill, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    np.save("mask.npy", np.ones((3, 4, 5), "uint8"))
    voxmill("run", "mask.npy", "-o", name, "label over=yx")
    assert nibabel.load(name).header["intent_code"] == 1002
    voxmill("run", name, "-o", "objects.json", "measure")
    assert [row["count"] for row in read_json(tmp_path / "objects.json")] == [20] * 3
