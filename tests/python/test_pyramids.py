"""Pyramids in OME-Zarr and OME-TIFF, against a NumPy statement of the rule."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from format_helpers import TYPES, calibrated_stack, load, noise, same
from pyramid_helpers import check_levels, multiscale_of, pyramid, tiff_levels, zarr_levels
from test_mpi import busy_ranks, mpi  # noqa: F401  The latter is a fixture.

from command_helpers import MIB, PEAK_MEMORY, file_size_limit, files_of, names_in


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(voxmill, voxels, axes, name, *options):
    np.save("in.npy", voxels)
    assert not voxmill("run", "in.npy", "--axes", axes, "-o", name, *options).stderr
    return Path(name)


def awkward(shape, dtype):
    """With the type's limits, and for floats with sums that are exact in a double."""
    if np.dtype(dtype).kind == "f":
        voxels, limits = noise(shape, "int16").astype(dtype) / 8, np.finfo(dtype)
        voxels[0, -1, 4:10] = np.nan, 0, np.inf, 1, np.inf, -np.inf
    else:
        voxels, limits = noise(shape, dtype), np.iinfo(dtype)
    voxels[:, :8, :8], voxels[:, :8, 8:16] = limits.max, limits.min
    return voxels


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_with_odd_extents(voxmill, dtype):
    voxels = awkward((5, 37, 139), dtype)
    store = write(voxmill, voxels, "zyx", "a.zarr", "--levels", 4)
    check_levels(zarr_levels(store), pyramid(voxels, "zyx", 4))
    file = write(voxmill, voxels, "zyx", "a.ome.tif", "--levels", 4)
    check_levels(tiff_levels(file), pyramid(voxels, "zyx", 4, halves_z=False))


def test_ties_go_to_the_even_side(voxmill):
    voxels = np.array([[0, 1, 1, 2, -1, 0, -2, -1, 7]] * 2, "int8")
    store = write(voxmill, voxels, "yx", "a.zarr", "--levels", 2)
    assert zarr_levels(store)[1].tolist() == [[0, 2, 0, -2, 7]]


def test_floats_are_summed_as_doubles(voxmill):
    voxels = noise((4, 30, 70), "float32")
    check_levels(
        zarr_levels(write(voxmill, voxels, "zyx", "a.zarr", "--levels", 3)),
        pyramid(voxels, "zyx", 3),
    )


@pytest.mark.parametrize(
    ("name", "options", "shape", "count"),
    [
        ("a.ome.zarr", (), (512, 512), 1),
        ("a.OME.zarr/", (), (3, 513), 2),
        ("a.ome.zarr", (), (2049, 9), 4),
        ("a.ome.zarr", ("--levels", 1), (2049, 9), 1),
        ("a.zarr", (), (2049, 9), 1),
        ("a.zarr", ("--levels", "auto"), (1025, 1024), 3),
        ("a.ome.tif", (), (1025, 30), 1),
        ("a.ome.tif", ("--levels", "auto"), (1025, 1024), 3),
    ],
)
def test_the_number_of_levels(voxmill, name, options, shape, count):
    voxels = noise(shape, "uint8")
    path = write(voxmill, voxels, "yx", name, *options)
    levels = zarr_levels(path) if path.is_dir() else tiff_levels(path)
    check_levels(levels, pyramid(voxels, "yx", count))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(("z", "depths"), [(2, [7, 7, 7, 4, 2]), (0.75, [7, 7, 4, 2, 1])])
def test_anisotropic_voxels_and_translations(voxmill, tmp_path, version, z, depths):
    voxels, scale = noise((2, 2, 8, 45, 70)), {"t": 3, "c": 1, "z": z, "y": 0.5, "x": 0.5}
    source = calibrated_stack("in.h5", voxels, "tczyx", [3, 0, z, 0.5, 0.5], "um")
    options = ("--levels", 5, "--format-version", version)
    voxmill("run", source, "-o", "a.ome.zarr", *options, "crop z=1: x=3:")
    expected = pyramid(voxels[:, :, 1:, :, 3:], "tczyx", 5, scale)
    check_levels(zarr_levels(Path("a.ome.zarr")), expected)
    assert [level.shape[2] for level, _ in expected] == depths
    origin = {"z": z, "x": 1.5}
    for dataset, (level, own) in zip(
        multiscale_of("a.ome.zarr")["datasets"], expected, strict=True
    ):
        scaling, translation = dataset["coordinateTransformations"]
        assert scaling["scale"] == [own[a] for a in "tczyx"]
        shifts = [origin.get(a, 0) + (own[a] - scale[a]) / 2 for a in "tczyx"]
        assert translation["translation"] == shifts
        name = f"a.ome.zarr::{dataset['path']}"
        assert voxmill.json("info", name)["spacing"] == {a: own[a] for a in "tzyx"}
        same(load(voxmill, tmp_path, name), level)


@pytest.mark.parametrize("axes", ["yxc", "zyxc", "tyx", "xzy", "zx", "zy"])
def test_any_order_of_axes(voxmill, axes):
    voxels = noise([{"c": 3, "z": 6, "t": 4, "y": 21, "x": 35}[a] for a in axes])
    ordered = "".join(a for a in "tczyx" if a in axes)
    turned = voxels.transpose([axes.index(a) for a in ordered])
    store = write(voxmill, voxels, axes, "a.zarr", "--levels", 3, "--format-version", 3)
    check_levels(zarr_levels(store), pyramid(turned, ordered, 3))


@pytest.mark.parametrize("compress", ["none", "deflate", "zstd", "lzw"])
def test_positions_and_channels_in_tiff(voxmill, tmp_path, compress):
    voxels = noise((2, 3, 2, 301, 421))
    source = calibrated_stack("in.h5", voxels, "pzcyx", [0, 0.25, 0, 0.5, 0.5], "um")
    name = "a.ome.btf" if compress == "zstd" else "a.ome.tif"
    voxmill("run", source, "-o", name, "--levels", 3, "--compress", compress)
    for p in 0, 1:
        check_levels(tiff_levels(name, p), pyramid(voxels[p], "zcyx", 3, halves_z=False))
    with tifffile.TiffFile(name) as tiff:
        assert len(tiff.pages) == 12
        reduced = [(page.is_reduced, page.resolution) for page in tiff.pages[0].pages]
        assert reduced == [(True, (1, 1)), (True, (0.5, 0.5))]
    same(load(voxmill, tmp_path, name), voxels)
    third = np.stack([tiff_levels(name, p)[2] for p in (0, 1)])
    same(load(voxmill, tmp_path, f"{name}::level=2"), third)
    same(load(voxmill, tmp_path, f"{name}::Pos1::level=2"), third[1])
    assert voxmill.json("info", f"{name}::level=2")["spacing"] == {"z": 0.25, "y": 2, "x": 2}
    assert "levels 0 to 2" in voxmill.error("info", f"{name}::level=3", status=2)


def test_a_series_of_tiff_pyramids(voxmill):
    voxels = noise((3, 2, 40, 50))
    write(voxmill, voxels, "tzyx", "t{t}.ome.tif", "--levels", 2)
    for t in range(3):
        check_levels(tiff_levels(f"t{t}.ome.tif"), pyramid(voxels[t], "zyx", 2, halves_z=False))


def test_labels_take_the_first_voxel(voxmill, tmp_path):
    steps = "threshold 50000 ! label"
    store = write(voxmill, noise((5, 41, 43)), "zyx", "a.zarr", "--levels", 3, steps)
    labels = load(voxmill, tmp_path, "in.npy", options=("--axes", "zyx"), pipeline=steps)
    assert labels.max() > 2
    check_levels(zarr_levels(store), pyramid(labels, "zyx", 3, are_labels=True))
    voxmill("run", store, "-o", "a.ome.tif", "--levels", 3)
    check_levels(tiff_levels("a.ome.tif"), pyramid(labels, "zyx", 3, None, False, True))


@pytest.mark.parametrize("version", [2, 3])
def test_labels_of_other_programs_are_not_averaged(voxmill, version):
    labels = noise((5, 41, 43), "uint16")
    group = zarr.open_group(write(voxmill, labels, "zyx", "a.zarr", "--format-version", version))
    mark = {"image-label": {}}
    group.attrs.update(mark if version == 2 else {"ome": group.attrs["ome"] | mark})
    voxmill("run", "a.zarr", "-o", "b.zarr", "--levels", 3)
    check_levels(zarr_levels(Path("b.zarr")), pyramid(labels, "zyx", 3, are_labels=True))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.ome.zarr", ()),
        ("a.ome.zarr", ("--chunks", "3,37,65", "--format-version", 3, "--levels", 4)),
        ("a.ome.tif", ("--levels", 4)),
        ("a.ome.tif", ("--levels", 3, "--compress", "zstd:1")),
    ],
)
def test_the_same_bytes_from_any_tiles(voxmill, name, options):
    voxels = noise((11, 1031, 643), "uint16") // 64
    whole = write(voxmill, voxels, "zyx", f"whole/{name}", *options, "median 3")
    full = zarr_levels(whole) if whole.is_dir() else tiff_levels(whole)
    check_levels(full, pyramid(full[0], "zyx", len(full), halves_z=whole.is_dir()))
    for number, cap in enumerate(["400K --threads 1", "9M --devices cpu,cpu --threads 4"]):
        words = (*options, "--memory", *cap.split(), "median 3")
        assert files_of(write(voxmill, voxels, "zyx", f"{number}/{name}", *words)) == files_of(
            whole
        )


@pytest.mark.parametrize("name", ["a.ome.zarr --format-version 3", "a.ome.tif --levels auto"])
def test_within_the_memory_cap(voxmill, name):
    def peak(*words):
        script = ("python", "-c", PEAK_MEMORY, *voxmill.words("run", *words, "--threads", 2))
        return int(subprocess.check_output(script))

    np.lib.format.open_memmap("in.npy", "w+", "uint16", (3, 6000, 6000))
    np.save("small.npy", noise((2, 8, 8)))
    options = ("--axes", "zyx", "--memory", "16M", "--overwrite", "-o", *name.split())
    # The planner leaves 16 MiB for the writing threads out of the count, and as much for reading.
    assert peak("in.npy", *options) - peak("small.npy", *options) < (16 + 2 * 16) * MIB


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("ranks", [2, 5])
def test_ranks_write_the_same_store(voxmill, mpi, version, ranks):  # noqa: F811
    options = ("--levels", 5, "--chunks", "1,16,24", "--format-version", version)
    whole = write(voxmill, noise((37, 75, 90)), "zyx", "one/a.zarr", *options)
    job = ["run", "in.npy", "--axes", "zyx", "-o", "many/a.zarr", "--memory", "1M", *options]
    assert busy_ranks(mpi.report(*[job] * ranks)) == list(range(ranks))
    assert files_of(Path("many/a.zarr")) == files_of(whole)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("version", [2, 3])
def test_a_stopped_pyramid_is_resumed(voxmill, request, version, ranks):
    # The frames from 61 on do not compress, so a limit on the size of a file stops the job there.
    z, y, x = np.ogrid[:100, :100, :128]
    voxels = (7 * z + 1000 * (y // 32) + 5000 * (x // 32)).astype("uint16")
    voxels[61:] = noise(voxels[61:].shape)
    options = ("--levels", 4, "--chunks", 64, "--compress", "zstd", "--format-version", version)
    whole = write(voxmill, voxels, "zyx", "whole/a.zarr", *options)
    job, partial = ["run", "in.npy", "--axes", "zyx", "-o", "a.zarr"], Path("a.zarr.partial")
    limit = file_size_limit(7000)
    voxmill.error(*job, *options, "--threads", 1, status=1, preexec_fn=limit)
    for other in ("--levels", 3, *options[2:]), (*options[:3], 32, *options[4:]):
        assert "another pipeline" in voxmill.error(*job, *other, status=1)
    first = "0/0/0" if version == 2 else "c/0/0/0"
    (partial / "1" / first).write_bytes(b"lost in a crash")
    kept = (partial / "0" / first).stat().st_mtime_ns
    job += [*options, "--memory", "200K"]
    if ranks == 1:
        voxmill(*job)
    else:
        request.getfixturevalue("mpi").report(*[job] * ranks)
    assert Path("a.zarr/0", first).stat().st_mtime_ns == kept
    assert files_of(Path("a.zarr")) == files_of(whole)
    assert "finished already" in voxmill(*job, "--resume").stderr
    Path("a.zarr/3", first).unlink()
    assert "missing" in voxmill.error(*job, "--resume", status=1)


def test_defaults_that_are_spelt_out_make_no_other_job(voxmill):
    for name, levels in ("a.ome.zarr", "auto"), ("a.zarr", 1), ("a.ome.tif", 1):
        write(voxmill, noise((600, 9)), "yx", name, "--resume")
        job = ("run", "in.npy", "--axes", "yx", "-o", name, "--resume", "--levels")
        assert "finished already" in voxmill(*job, levels).stderr
        assert "another pipeline" in voxmill.error(*job, 3, status=1)


@pytest.mark.parametrize("compress", ["none", "deflate"])
def test_imagej_reads_the_full_resolution(voxmill, compress):
    jar = Path("/usr/share/java/ij.jar")
    if not jar.exists() or not shutil.which("javac"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("there is no ImageJ")
    Path("Dump.java").write_text("""
        public class Dump {
            public static void main(String[] names) {
                ij.ImageStack stack = new ij.io.Opener().openImage(names[0]).getStack();
                for (int s = 1; s <= stack.getSize(); s++)
                    System.out.println(
                        java.util.Arrays.deepToString(stack.getProcessor(s).getIntArray()));
            }
        }""")
    voxels = noise((3, 21, 35), "uint8")
    file = write(voxmill, voxels, "zyx", "a.ome.tif", "--levels", 3, "--compress", compress)
    words = ["java", "-Djava.awt.headless=true", "-cp", jar, "Dump.java", file]
    frames = [json.loads(line) for line in subprocess.check_output(words).splitlines()]
    assert frames == voxels.swapaxes(1, 2).tolist()


def test_options_in_python_and_of_a_write():
    vm = pytest.importorskip("voxmill")
    voxels = noise((4, 30, 50))
    vm.run(voxels, out="a.zarr", axes="zyx", levels=3, chunks=(2, 8, 16))
    vm.image(voxels, axes="zyx").to("b.zarr", levels=3, chunks="2,8,16").compute()
    vm.run(voxels, "write c.zarr levels=3 chunks=2,8,16", out="d.zarr", axes="zyx", levels=2)
    for name in "abc":
        check_levels(zarr_levels(Path(f"{name}.zarr")), pyramid(voxels, "zyx", 3))
        assert zarr.open_array(f"{name}.zarr/2").chunks == (1, 8, 13)
    assert len(zarr_levels(Path("d.zarr"))) == 2
    with pytest.raises(ValueError, match="levels is for files"):
        vm.run(voxels, levels=2)


def test_each_of_several_results_gets_the_levels(voxmill):
    np.save("in.npy", noise((24, 20, 30)))
    steps = "write w.zarr ! switch-time"
    voxmill("run", "in.npy", "--axes", "tyx", "-o", "out/{name}.zarr", "--levels", 2, steps)
    assert {len(zarr_levels(store)) for store in Path("out").iterdir()} == {2}
    assert len(zarr_levels(Path("w.zarr"))) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a.tif --levels 2", "cannot hold a pyramid"),
        ("a.h5 --levels auto", "cannot hold a pyramid"),
        ("a.json --levels 2 stats", "cannot hold a pyramid"),
        ("a.zarr --levels 0", "give auto, or a number"),
        ("a.zarr --levels 2.5", "give auto, or a number"),
        ("a.zarr --levels 33", "give auto, or a number"),
        ("a.zarr --levels 6", "after 5 levels"),
        ("a.ome.tif --levels 6", "after 5 levels"),
        ("a.ome.tif --chunks 8,8", "only the chunks of Zarr"),
        ("a.zarr --chunks 8,", "give the voxels"),
        ("a.zarr --chunks 0,8", "give the voxels"),
        ("a.zarr --chunks 1,1,1,1,1,1,1", "give the voxels"),
        ("a.zarr --chunks 1,8,8", "give at most 2"),
        ("a{p}.zarr", "has no p axis"),
    ],
)
def test_refusals(voxmill, words, cause):
    np.save("in.npy", noise((9, 16)))
    assert cause in voxmill.error("run", "in.npy", "--axes", "yx", "-o", *words.split(), status=2)
    assert names_in(Path()) == ["in.npy"]
