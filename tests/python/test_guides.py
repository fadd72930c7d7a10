"""The guides' commands, Python blocks and tables work as written, and so do the manual's jobs."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import h5py
import job_phantoms as truth
import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from dicom_helpers import classic, save_shuffled
from PIL import Image
from scipy import ndimage
from skimage import exposure, filters, measure, morphology, restoration, segmentation, transform

import voxmill as vm

from command_helpers import random_stack, save
from scan_phantom import projections

DOCS = Path(__file__).resolve().parents[2] / "docs"
FRAME = (32, 48)
ECHO_TIMES = 11.0 * np.arange(1, 9)
# Of each column of the movie. Those of -1 never switch.
SWITCH_TIMES = np.r_[[-1] * 16, np.arange(32) // 2 + 12]


def counts(level, *shape):
    return np.random.default_rng(level).normal(level, 8, (*shape, *FRAME)).astype(np.uint16)


def write_cells(path):
    path.parent.mkdir(exist_ok=True)
    metadata = {"axes": "TZCYX", "spacing": 0.4, "unit": "um"}
    tifffile.imwrite(path, counts(500, 2, 6, 2), imagej=True, resolution=(8, 8), metadata=metadata)


# Centres in micrometres, of balls with a radius of 4. The first two overlap.
NUCLEI = [(7, 8, 8), (7, 8, 15), (8, 23, 9), (7, 20, 25)]


def write_nuclei(path):
    """On a sloping glow. GFP is brightest in the third."""
    z, y, x = np.ogrid[:15, :32:0.5, :32:0.5]
    balls = [(z - c) ** 2 + (y - b) ** 2 + (x - a) ** 2 <= 16 for c, b, a in NUCLEI]
    levels = [200 + 10 * x + 1000 * np.any(balls, axis=0), 100 + 500 * balls[2]]
    sizes = {"PhysicalSizeZ": 1.0, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.5}
    metadata = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "GFP"]}, **sizes}
    voxels = np.random.default_rng(0).poisson(levels).astype(np.uint16)
    tifffile.imwrite(path, voxels, metadata=metadata)


def write_frames(folder, level=1000):
    folder.mkdir(parents=True)
    for z, frame in enumerate(counts(level, 4)):
        save(folder / f"{z}.tif", frame)


def raw_projections(turn=180):
    """Between darks of 100 and flats of 2000, with the axis at column 24.5."""
    angles = np.arange(0, turn, 2)
    absorption = projections(angles, FRAME[1], 24.5, 18, rows=(1,) * FRAME[0])
    return angles, (100 + 1900 * np.exp(-absorption)).round().astype(np.uint16)


def write_projections(folder):
    folder.mkdir()
    for z, frame in enumerate(raw_projections()[1]):
        save(folder / f"{z}.tif", frame)


def write_scan(path, turn=180):
    path.parent.mkdir(exist_ok=True)
    angles, frames = raw_projections(turn)
    parts = [counts(100, 2), counts(2000, 3), frames, counts(2001, 3)]
    keys = np.repeat([2, 1, 0, 1], [len(part) for part in parts])
    figures = {
        "detector/x_pixel_size": (5, "um"),
        "detector/y_pixel_size": (5, "um"),
        "detector/distance": (50, "mm"),
        "beam/incident_energy": (20, "keV"),
    }
    with h5py.File(path, "w") as file:
        file["entry/instrument/detector/data"] = np.concatenate(parts)
        file["entry/instrument/detector/image_key"] = keys
        file["entry/sample/rotation_angle"] = np.r_[[0.0] * 5, angles, [0] * 3]
        file["entry/control/data"] = np.full(len(keys), 0.2)
        for name, (value, unit) in figures.items():
            file.create_dataset(f"entry/instrument/{name}", data=value).attrs["units"] = unit


def write_volume(path):
    with h5py.File(path, "w") as file:
        file["data"] = counts(1000, 4) / np.float32(1e5)


def write_movie(path):
    switched = (SWITCH_TIMES >= 0) & (np.arange(40)[:, None, None] >= SWITCH_TIMES)
    save(path, (counts(1000, 40) + 100 * switched).astype(np.uint16), "TYX")


def decays(t2):
    return 2000 * np.exp(-ECHO_TIMES / np.array(t2)[..., None])


def leg():
    """Half muscle and half fat, in x, y, z, t order."""
    return np.broadcast_to(decays([30, 30, 200, 200])[:, None, None], (4, 4, 2, len(ECHO_TIMES)))


def write_nifti(path, voxels, echo_time=None):
    nibabel.save(nibabel.Nifti1Image(np.asarray(voxels, np.int16), np.eye(4)), path)
    if echo_time is not None:
        sidecar = path.with_name(path.name.replace(".nii.gz", ".json"))
        sidecar.write_text(json.dumps({"EchoTime": echo_time}))


def write_echoes(pattern):
    for echo, time in enumerate(ECHO_TIMES):
        write_nifti(pattern.with_name(f"echo_{echo + 1}.nii.gz"), leg()[..., echo], time / 1000)


def write_dicom(folder):
    slices = [
        classic(plane.astype("int16"), z, EchoTime=float(time))
        for volume, time in zip(leg().T, ECHO_TIMES, strict=True)
        for z, plane in enumerate(volume)
    ]
    save_shuffled(slices, folder)


# What each name in the pages stands for.
INPUTS = {
    "stack.tif": lambda path: save(path, counts(1000, 6)),
    "dark.tif": lambda path: save(path, counts(100)),
    "cells.tif": write_cells,
    "nuclei.ome.tif": write_nuclei,
    "raw/*.tif": lambda path: [random_stack(path.with_name(f"{n}.tif")) for n in "12"],
    "frames/": write_frames,
    "scans/*/": lambda path: [write_frames(path.with_name(n)) for n in "ab"],
    "projections/": write_projections,
    "flats/": lambda path: write_frames(path, 2000),
    "darks/": lambda path: write_frames(path, 100),
    "scan.nxs": write_scan,
    "cone.nxs": lambda path: write_scan(path, 360),
    "scans/*.nxs": lambda path: [write_scan(path.with_name(f"{n}.nxs")) for n in "ab"],
    "volume.h5": write_volume,
    "movie.tif": write_movie,
    "dicom/": write_dicom,
    "leg_mese.nii.gz": lambda path: write_nifti(path, leg(), list(ECHO_TIMES)),
    "echo_*.nii.gz": write_echoes,
    "dixon.nii.gz": lambda path: write_nifti(path, np.full((4, 4, 2), 10)),
    "scan.nii.gz": lambda path: write_nifti(path, leg()),
    "labels.nii.gz": lambda path: write_nifti(path, np.ones((4, 4, 2))),
    "dictionary.csv": lambda path: np.savetxt(path, decays([30, 80, 200]), delimiter=","),
    "dictionary.npy": lambda path: np.save(path, decays([30, 80, 200])),
    "sweep.ome.tif": truth.write_sweep,
    "psf.ome.tif": truth.write_psf,
    "lapse.tif": truth.write_lapse,
    "kerr.tif": truth.write_kerr,
    "log.csv": truth.write_fields,
    "thigh.nii.gz": truth.write_thigh,
    "muscles.nii.gz": truth.write_muscles,
    "keys.csv": lambda path: path.write_text("1\n1\n2\n"),
}


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["data" if "data" in file else "entry/histogram/results/data"][:]


# By extension: each opens a file without voxmill, and gives something that has a length.
READERS = {
    ".tif": tifffile.imread,
    ".png": lambda path: Image.open(path).tobytes(),
    ".svg": lambda path: ElementTree.parse(path).getroot(),
    ".gz": lambda path: nibabel.load(path).get_fdata(),
    ".h5": read_hdf5,
    ".nx": read_hdf5,
    ".zarr": lambda path: zarr.open_group(path, mode="r")["0"][:],
    ".json": lambda path: json.loads(path.read_text()),
    ".csv": lambda path: np.loadtxt(path, delimiter=",", skiprows=1),
}


def assert_written(output):
    paths = list(Path().glob(re.sub(r"\{[^}]*\}", "*", output)))
    assert len(paths) >= (2 if "{" in output else 1), output
    for path in paths:
        assert len(READERS[path.suffix](path)), path


@pytest.fixture
def shell(voxmill, tmp_path, monkeypatch):
    """Runs a line in an empty folder, after making the inputs it names, and opens its outputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{voxmill.path.parent}{os.pathsep}{os.environ['PATH']}")
    made = set()

    def run(line):
        words = shlex.split(line)
        output = words.pop(words.index("-o") + 1) if "-o" in words else None
        for name in {word.split("=")[-1].split("::")[0] for word in words} & INPUTS.keys() - made:
            INPUTS[name](Path(name))
            made.add(name)
        result = subprocess.run(["sh", "-c", line], capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, f"{line}: {result.stderr}"
        for message in result.stderr.splitlines():
            assert re.search(r"used fat-t2=|is wide for 48 columns| found [\w-]+=", message), (
                f"{line}: {message}"
            )
        if output == "-":
            assert json.loads(result.stdout)
        elif output:
            assert_written(output)

    return run


def follow(page, shell):
    """Runs a page's blocks in order, as a reader would. Returns its Python variables."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", (DOCS / page).read_text("utf-8"), re.M | re.S)
    variables = {}
    for language, code in blocks:
        assert language in ("sh", "python")
        if language == "sh":
            for line in code.splitlines():
                shell(line)
        else:
            exec(code, variables)
            for output in re.findall(r'out="([^"]+)"', code):
                assert_written(output)
    return variables


def rows(heading):
    """The first two cells of each row of the table under a heading of coming-from.md."""
    page = (DOCS / "guides" / "coming-from.md").read_text("utf-8")
    section = page.split(f"# {heading}\n")[1].split("\n#")[0]
    found = re.findall(r"^\| (.+?) \| (.+?) \|", section, re.M)[2:]
    assert found
    return [(theirs.strip("`"), ours.strip("`")) for theirs, ours in found]


def jobs(page):
    found = re.findall(
        r"^    (voxmill (?:run|batch) +(?!INPUT)\S.*)", (DOCS / page).read_text("utf-8"), re.M
    )
    assert found
    return found


def test_every_guide_is_followed():
    names = {path.stem for path in (DOCS / "guides").glob("*.md")}
    assert names == {
        "microscopy",
        "light-sheet",
        "time-lapse",
        "objects",
        "tomography",
        "movies",
        "coming-from",
    }


def test_microscopy(shell):
    follow("guides/microscopy.md", shell)
    shell("voxmill run cells.tif -o voxels.tif 'subtract-background 5,16,16 ! project max'")
    assert np.array_equal(tifffile.imread("wide.tif"), tifffile.imread("voxels.tif"))
    assert tifffile.imread("cells_clean.tif").shape == (2, 2, *FRAME)


def columns(path):
    return np.genfromtxt(path, delimiter=",", names=True)


def test_light_sheet(shell):
    follow("guides/light-sheet.md", shell)
    store = zarr.open_group("volume.ome.zarr", mode="r")
    assert store["1"].shape < store["0"].shape
    assert vm.open("volume.ome.zarr").spacing == pytest.approx(dict.fromkeys("zyx", truth.PIXEL))
    plain = vm.open("sweep.ome.tif").subtract(truth.OFFSET).deskew(30).compute()
    volume = store["0"][:].astype(float)
    for bead in truth.BEADS:
        box = tuple(slice(middle - 9, middle + 10) for middle in bead)
        assert ndimage.center_of_mass(volume[box]) == pytest.approx((9, 9, 9), abs=0.1)
        assert volume[box].sum() == pytest.approx(
            40_000 * (2 * np.pi * truth.BEAD_SIZE**2) ** 1.5, rel=0.03
        )
        assert volume[box].max() > 3 * plain[box].max()


def test_time_lapse(shell):
    variables = follow("guides/time-lapse.md", shell)
    drift = columns("drift.csv")
    assert np.c_[drift["shift_y"], drift["shift_x"]] == pytest.approx(-truth.DRIFT, abs=0.15)
    assert np.array_equal(variables["drift"]["shift_x"], drift["shift_x"])
    inner = np.s_[..., 16:-16, 16:-16]
    error = (tifffile.imread("stable.ome.tif") - truth.OFFSET - truth.SCENE)[inner]
    # That of the shot noise, which is amplified as the signal is.
    expected = np.sqrt(truth.SCENE[inner].mean(axis=(1, 2)) / truth.FADING)
    assert np.all(np.sqrt((error**2).mean(axis=(2, 3))) < 1.1 * expected)


def test_objects(shell):
    variables = follow("guides/objects.md", shell)
    table = columns("nuclei.csv")
    centres = np.column_stack([table[f"centroid_{axis}_um"] for axis in "zyx"])
    assert sorted(map(tuple, centres.round())) == sorted(NUCLEI)
    assert table["diameter_um"] == pytest.approx(8, abs=0.5)
    assert tuple(centres[table["GFP_mean"].argmax()].round()) == NUCLEI[2]
    assert variables["brightest"] == table["label"][table["GFP_mean"].argmax()]
    assert tifffile.imread("quick.tif").max() == tifffile.imread("basins.tif").max() == len(NUCLEI)


def test_tomography(shell):
    follow("guides/tomography.md", shell)
    # The phantom's body absorbs 1 over its radius, which is 18 pixels.
    assert np.median(tifffile.imread("volume.tif")[:, 22:26, 22:26]) == pytest.approx(
        1 / (18 * 6.5e-4), rel=0.05
    )
    sweep, chosen = tifffile.imread("sweep.tif"), read_hdf5("chosen.h5")
    assert np.array_equal(sweep[5], chosen[20])
    assert abs(READERS[".zarr"]("volume.zarr") - chosen).mean() < 0.001
    with h5py.File("steady.h5") as file:
        assert file["data"][:, :, :4].mean() == pytest.approx(0, abs=0.01)
        assert len(file["rotation_angle"]) == len(file["data"])


def test_movies(shell):
    switched = follow("guides/movies.md", shell)["switched"]
    assert np.array_equal(np.median(tifffile.imread("time.tif"), axis=0), SWITCH_TIMES)
    assert len(READERS[".csv"]("area.csv")) == 40
    events = columns("events.csv")
    assert list(np.sort(events["mean"][events["count"] >= FRAME[0]])) == list(range(12, 28))
    assert switched[-1] == pytest.approx(np.mean(SWITCH_TIMES >= 0), abs=0.02)

    frames = truth.domains()
    up = [np.mean((t >= frames) & (t < frames + 40)) for t in range(len(truth.FIELD))]
    assert columns("loop.csv")["magnetization"] == pytest.approx(2 * np.array(up) - 1, abs=0.03)
    assert np.mean(tifffile.imread("fields.tif") == truth.FIELD[frames]) > 0.97
    jumps = np.sort(columns("jumps.csv"), order="mean")
    jumps = jumps[jumps["count"] > 100]
    assert jumps["mean"].tolist() == truth.FIELD[np.unique(frames)].tolist()
    assert jumps["count"] == pytest.approx(np.unique(frames, return_counts=True)[1], rel=0.05)


def test_mri(shell):
    variables = follow("mri.md", shell)
    written = nibabel.load("maps/ff.nii.gz").get_fdata()
    assert np.array_equal(variables["ff"].T, written)
    assert np.array_equal(variables["maps"].ff, written)
    assert nibabel.load("match/index.nii.gz").get_fdata()[:, 0, 0].tolist() == [0, 0, 2, 2]
    table = columns("t2_by_muscle.csv")
    assert table["label"].tolist() == list(truth.MUSCLES)
    assert table["p50"] == pytest.approx([t2 for _, t2 in truth.MUSCLES.values()], abs=1)
    assert table["volume_mm3"] == pytest.approx(np.pi * 11**2 * 24, rel=0.05)
    assert np.all(table["std"] < 1.5)


@pytest.mark.parametrize("line", [*jobs("command-line.md"), *jobs("resuming.md")])
def test_manual(shell, line):
    shell(line)


@pytest.mark.parametrize(("theirs", "ours"), rows("SciPy and NumPy"))
def test_same_as_scipy(theirs, ours):
    a = np.random.default_rng(0).integers(0, 4096, (6, *FRAME), np.uint16)
    names = {"a": a, "f": a.astype("float32"), "ndi": ndimage, "np": np, "vm": vm}
    expected = eval(theirs, names)
    tolerance = 1e-5 * a.max() if expected.dtype.kind == "f" else 0
    actual = eval(ours, names)
    assert np.shape(actual) == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(("theirs", "ours"), rows("scikit-image"))
def test_same_as_scikit_image(theirs, ours):
    # With two peaks: in a flat histogram, the rounding of scikit-image's float32 sums picks Otsu's.
    a = (4096 * np.random.default_rng(0).beta(0.5, 0.5, (6, *FRAME))).astype(np.uint16)
    modules = exposure, filters, measure, morphology, restoration, segmentation, transform
    expected = eval(theirs, {"a": a} | {m.__name__.split(".")[-1]: m for m in modules})
    assert expected.any()
    tolerance = 1e-5 * a.max() if expected.dtype.kind == "f" else int(ours.startswith("rescale"))
    np.testing.assert_allclose(vm.run(a, ours).astype(float), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("tool", ["Mantid Imaging", "HTTomo", "nabu"])
def test_translations_run(shell, tool):
    for number, (_, pipeline) in enumerate(rows(tool)):
        if pipeline.startswith(("reconstruct", "find-center")):
            pipeline = f"flatfield ! neglog ! {pipeline}"
        source = "scan.nxs" if re.match(r"flatfield(?! flats/)", pipeline) else "stack.tif"
        suffix = "h5" if pipeline.startswith("histogram") else "tif"
        suffix = "csv" if "find-center" in pipeline else suffix
        shell(f"voxmill run {source} -o {number}.{suffix} {pipeline}")
