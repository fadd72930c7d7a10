"""HDF5: finding the image, the ways it can be stored, and sharing a file with other data."""

import os
import resource
import shutil

import h5py
import hdf5plugin
import numpy as np
import pytest
from format_helpers import AWKWARD, check_reads, load, noise, same

from command_helpers import names_in

STACK = noise((5, 21, 34))


def write(path, **datasets):
    with h5py.File(path, "a") as file:
        for name, value in datasets.items():
            file[name.replace("__", "/")] = value
    return path


def contents(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda n, o: found.update({n: o[()]}) if hasattr(o, "shape") else None)
    return found


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"chunks": (2, 8, 9)},
        {"chunks": (1, 21, 34), "compression": "gzip"},
        {"chunks": (3, 8, 9), "compression": "gzip", "shuffle": True, "fletcher32": True},
        {"chunks": (8, 32, 64), "maxshape": (None,) * 3, "compression": "gzip"},
        {"chunks": (2, 8, 9), "compression": "lzf"},
        {"chunks": (2, 21, 34), **hdf5plugin.Blosc("zstd", shuffle=hdf5plugin.Blosc.BITSHUFFLE)},
        {"chunks": (2, 8, 9), **hdf5plugin.Zstd()},
        {"chunks": (2, 8, 9), **hdf5plugin.BZip2()},
    ],
    ids=lambda storage: "-".join(map(str, storage.values())),
)
@pytest.mark.parametrize("dtype", [">i2", "<f8"])
def test_storage(voxmill, tmp_path, monkeypatch, storage, dtype):
    monkeypatch.setenv("HDF5_PLUGIN_PATH", hdf5plugin.PLUGIN_PATH)
    voxels = noise(STACK.shape, dtype)
    # A filter is skipped for chunks that it cannot shrink, so there must be both kinds.
    voxels[:2] = voxels[:2] > 0
    with h5py.File(tmp_path / "in.h5", "w", userblock_size=2048) as file:
        file.create_dataset("a/b", data=voxels, **storage)
    check_reads(voxmill, tmp_path, tmp_path / "in.h5", voxels)


@pytest.mark.parametrize("storage", [{}, {"chunks": True}, {"compression": "gzip"}])
@pytest.mark.parametrize(
    ("stored", "read"),
    [("bool", "uint8"), (">f2", "float32"), ("int64", "float64"), (">u8", "float64")],
)
def test_types_that_are_widened(voxmill, tmp_path, storage, stored, read):
    voxels = noise(STACK.shape, stored)
    with h5py.File(tmp_path / "in.h5", "w", libver=("v110", "v110")) as file:
        file.create_dataset("data", data=voxels, **storage)
    check_reads(voxmill, tmp_path, tmp_path / "in.h5", voxels.astype(read))


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_chunks_never_written_are_the_fill_value(voxmill, tmp_path, compression):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        for name in "part", "none":
            file.create_dataset(
                name, STACK.shape, "u2", chunks=(2, 8, 9), fillvalue=7, compression=compression
            )
        file["part"][1, 3:12] = STACK[1, 3:12]
        expected = file["part"][...]
    check_reads(voxmill, tmp_path, f"{tmp_path}/in.h5::/part", expected)
    assert (load(voxmill, tmp_path, f"{tmp_path}/in.h5::/none", warning="ever written") == 7).all()


@pytest.mark.parametrize("storage", [{"compression": "gzip"}, {"fletcher32": True}])
def test_damage_is_an_error(voxmill, tmp_path, storage):
    path = tmp_path / "in.h5"
    with h5py.File(path, "w") as file:
        at = (
            file.create_dataset("data", data=STACK, chunks=(1, 21, 34), **storage)
            .id.get_chunk_info(3)
            .byte_offset
        )
    whole = path.read_bytes()
    path.write_bytes(whole[: at + 99] + bytes([whole[at + 99] ^ 1]) + whole[at + 100 :])
    assert "in.h5::/data: a chunk is damaged" in voxmill.error(
        "run", path, "-o", tmp_path / "o.npy", status=1
    )
    path.write_bytes(whole[:at])
    assert "in.h5: the file is truncated" in voxmill.error("info", path, status=1)


def test_a_missing_filter_is_named_with_its_package(voxmill, tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("data", data=STACK, **hdf5plugin.BZip2())
    bare = os.environ | {"HDF5_PLUGIN_PATH": str(tmp_path)}
    line = voxmill.error("info", tmp_path / "in.h5", status=1, env=bare)
    assert "filter bzip2 (307)" in line
    assert "install the package hdf5-filter-plugin" in line


@pytest.mark.parametrize(
    "form", ["{}::/g/b", "{}::g/b", "{}::/g", "{}?/g/b", "silx:{}?path=/g/b", "silx://{}::/g/b"]
)
def test_forms_of_a_name(voxmill, tmp_path, form):
    path = write(tmp_path / f"{AWKWARD}.h5", a=STACK[0], g__b=STACK)
    same(load(voxmill, tmp_path, form.format(path)), STACK)
    zero = load(voxmill, tmp_path, form.format(path), pipeline=f"subtract '{form.format(path)}'")
    assert not zero.any()


def test_a_dataset_of_each_file_in_a_pattern_list_or_batch(voxmill, tmp_path):
    for z, frame in enumerate(STACK):
        write(tmp_path / f"f{z}.h5", frame=frame, other=frame // 2)
    (tmp_path / "list.txt").write_text("".join(f"f{z}.h5::/frame\r\n" for z in range(5)), "utf-16")
    same(load(voxmill, tmp_path, f"{tmp_path}/f*.h5::/frame"), STACK)
    same(load(voxmill, tmp_path, f"@{tmp_path}/list.txt"), STACK)
    voxmill(
        "batch",
        f"{tmp_path}/f*.h5::/frame",
        "-o",
        f"{tmp_path}/all.h5::/{{stem}}",
        "--devices",
        "cpu,cpu",
    )
    found = contents(tmp_path / "all.h5")
    same(np.stack([found[f"f{z}"] for z in range(5)]), STACK)


def test_several_images_are_listed_unless_one_is_the_default_signal(voxmill, tmp_path):
    path = write(
        tmp_path / "in.h5",
        mask=STACK[0],
        e__plot__counts=STACK,
        e__twin=h5py.SoftLink("/mask"),
        e__up=h5py.SoftLink("/"),
        e__gone=h5py.SoftLink("/nowhere"),
        e__plot__t=np.arange(5) * 20.0,
    )
    line = voxmill.error("info", path, status=1)
    assert "holds 2 images" in line
    assert "/e/plot/counts (5 x 21 x 34)" in line
    with h5py.File(path, "a") as file:
        file.attrs["default"] = "e"
        file["e"].attrs["default"] = np.bytes_("plot")
        file["e/plot"].attrs.update(signal="counts", axes=["t", ".", "."])
        file["e/plot/t"].attrs["units"] = "ms"
    same(load(voxmill, tmp_path, path), STACK)
    info = voxmill.json("info", path)
    assert (info["axes"], info["spacing"]) == ("tyx", {"t": pytest.approx(0.02)})
    assert "has no dataset /e/plot/count" in voxmill.error(
        "info", f"{path}::/e/plot/count", status=1
    )


@pytest.mark.parametrize(
    ("attributes", "axes", "spacing"),
    [
        ({"axes": "y:theta:x"}, "yzx", {}),
        ({"axes": "TYX"}, "tyx", {}),
        ({"DIMENSION_LABELS": ["", "", "channel"]}, "yxc", {}),
        ({"axistags": '{"axes": [{"key": "x"}, {"key": "y"}, {"key": "z"}]}'}, "xyz", {}),
        ({"element_size_um": [3, 2, 1]}, "zyx", {"z": 3, "y": 2, "x": 1}),
    ],
)
def test_axes_as_other_programs_name_them(voxmill, tmp_path, attributes, axes, spacing):
    with h5py.File(write(tmp_path / "in.h5", data=STACK), "a") as file:
        file["data"].attrs.update(attributes)
    info = voxmill.json("info", tmp_path / "in.h5")
    assert (info["axes"], info["spacing"]) == (axes, spacing)


def test_external_links(voxmill, tmp_path):
    write(tmp_path / "raw.h5", frames=STACK)
    path = write(tmp_path / "in.h5", e__data=h5py.ExternalLink("raw.h5", "/frames"))
    same(load(voxmill, tmp_path, path), STACK)
    assert "also an input" in voxmill.error(
        "run", path, "-o", f"{tmp_path}/raw.h5::/frames", "--overwrite", status=1
    )
    (tmp_path / "raw.h5").unlink()
    for name in path, f"{path}::/e/data":
        assert "link to raw.h5::/frames" in voxmill.error("info", name, status=1)


@pytest.mark.parametrize(
    ("link", "reason"),
    [
        (h5py.ExternalLink("moved.h5", "/a"), "link to moved.h5::/a"),
        (h5py.SoftLink("/nowhere"), "link to /nowhere"),
    ],
)
@pytest.mark.parametrize("lost", ["data_000002", "frames"])
def test_nothing_is_read_in_place_of_what_cannot_be_opened(voxmill, tmp_path, lost, link, reason):
    path = write(tmp_path / "in.h5", e__data_000001=STACK, **{f"e__{lost}": link})
    for name in path, f"{path}::/e":
        line = voxmill.error("info", name, status=1)
        assert f"/e/{lost} is a {reason}" in line
        assert f"name it, as in {path}::/e/data_000001" in line
    same(load(voxmill, tmp_path, f"{path}::/e/data_000001"), STACK)
    write(path, mask=STACK[0])
    assert f"/e/{lost} cannot be opened" in voxmill.error("info", path, status=1)
    with h5py.File(path, "a") as file:
        file.attrs["default"] = "e"
        file["e"].attrs["signal"] = lost
    assert reason in voxmill.error("info", path, status=1)
    with h5py.File(path, "a") as file:
        file["e"].attrs["signal"] = "data_000001"
    same(load(voxmill, tmp_path, path), STACK)


def test_a_dataset_in_a_format_that_the_library_does_not_know(voxmill, tmp_path):
    path = write(tmp_path / "in.h5", mask=STACK[0], movie=STACK)
    with h5py.File(path) as file:
        at = file["movie"].id.get_offset()
    # The message that says where the voxels are starts with its version.
    layout = b"\1" + at.to_bytes(8, "little")
    path.write_bytes(path.read_bytes().replace(b"\3" + layout, b"\77" + layout))
    outer = write(tmp_path / "outer.h5", movie=h5py.ExternalLink("in.h5", "/movie"))
    for name in path, f"{path}::/movie", outer:
        line = voxmill.error("info", name, status=1)
        assert "cannot open /movie (" in line
        assert "later release" in line


@pytest.mark.parametrize("prefix", [None, "${ORIGIN}"])
def test_external_raw_files_must_be_whole(voxmill, tmp_path, monkeypatch, prefix):
    path, raw = tmp_path / "in.h5", tmp_path / "b.bin"
    (tmp_path / "a.bin").write_bytes(STACK[0].tobytes())
    raw.write_bytes(bytes(7) + STACK[1:].tobytes())
    parts = [("a.bin", 0, STACK[0].nbytes), ("b.bin", 7, h5py.h5f.UNLIMITED)]
    with h5py.File(path, "w") as file:
        file.create_dataset("data", STACK.shape, STACK.dtype, external=parts)
    if prefix:
        monkeypatch.setenv("HDF5_EXTFILE_PREFIX", prefix)
    else:
        monkeypatch.chdir(tmp_path)
    same(load(voxmill, tmp_path, path), STACK)
    os.truncate(raw, raw.stat().st_size - 1)
    assert "b.bin is truncated" in voxmill.error("info", path, status=1)
    raw.unlink()
    assert "b.bin is missing" in voxmill.error("info", path, status=1)


@pytest.mark.parametrize(
    ("names", "axes"),
    [
        (["y", "x", ".", "."], "tzyx"),
        (["x", ".", "."], "zyx"),
        (["time", "x", "det_y", "det_x"], "tzyx"),
        (["y", "x", "."], "yxz"),
    ],
)
def test_the_last_two_axes_are_the_frame_unless_named(voxmill, tmp_path, names, axes):
    path = write(tmp_path / "in.h5", plot__counts=noise((2, 3, 4, 5)[-len(names) :]))
    with h5py.File(path, "a") as file:
        file["plot"].attrs.update(signal="counts", axes=names)
    assert voxmill.json("info", path)["axes"] == axes


def virtual(folder, frames):
    layout = h5py.VirtualLayout(frames.shape, frames.dtype)
    (folder / "parts").mkdir(parents=True)
    for z, frame in enumerate(frames):
        with h5py.File(folder / "parts" / f"{z}.h5", "w") as file:
            file.create_dataset("frame", data=frame, compression="gzip")
        layout[z] = h5py.VirtualSource(f"parts/{z}.h5", "frame", frame.shape)
    with h5py.File(folder / "all.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    return folder / "all.h5"


def test_a_virtual_dataset_needs_all_its_sources(voxmill, tmp_path):
    path = virtual(tmp_path / AWKWARD, STACK)
    check_reads(voxmill, tmp_path, path, STACK)
    source = path.parent / "parts" / "3.h5"
    assert "also an input" in voxmill.error("run", path, "-o", source, status=1)
    source.unlink()
    assert "source file parts/3.h5 is missing" in voxmill.error("info", path, status=1)
    write(source, other=STACK[0])
    assert "3.h5::frame is missing" in voxmill.error("info", path, status=1)
    write(source, frame=STACK[0, :5])
    assert "not of the size" in voxmill.error("info", path, status=1)


def test_more_virtual_sources_than_descriptors(voxmill, tmp_path):
    path = virtual(tmp_path, noise((40, 2, 2)))
    line = voxmill.error(
        "info",
        path,
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
    )
    assert "ulimit -n" in line


@pytest.mark.parametrize("compress", ["none", "deflate", "blosc"])
def test_other_datasets_survive(voxmill, tmp_path, compress):
    np.save(tmp_path / "in.npy", STACK)
    out = write(tmp_path / "out.h5", notes="mine", g__kept=STACK[0])
    job = ("run", tmp_path / "in.npy", "--compress", compress, "-o")
    voxmill(*job, out)
    voxmill(*job, f"{out}::/g/h/new", "crop z=1")
    before = out.read_bytes()
    assert "out.h5::/data: already exists" in voxmill.error(*job, out, status=1)
    assert "/g is a group" in voxmill.error(*job, f"{out}::/g", "--overwrite", status=1)
    assert "/notes is no group" in voxmill.error(*job, f"{out}::/notes/a", "--overwrite", status=1)
    with h5py.File(out):
        assert "has it open" in voxmill.error(*job, f"{out}::/more", status=1)
    assert out.read_bytes() == before
    voxmill(*job, out, "--overwrite", "crop z=2")
    found = contents(out)
    assert (found.pop("notes"), sorted(found)) == (b"mine", ["data", "g/h/new", "g/kept"])
    same(np.stack([found["g/kept"], found["g/h/new"], found["data"]]), STACK[:3])
    assert names_in(tmp_path) == ["in.npy", "out.h5"]


@pytest.mark.parametrize("name", ["out.h5", "out.nxs"])
def test_running_again_does_not_grow_the_file_or_lose_an_attribute(voxmill, tmp_path, name):
    np.save(tmp_path / "in.npy", STACK)
    job = ("run", tmp_path / "in.npy", "-o", tmp_path / name, "--overwrite")
    voxmill(*job)
    size = (tmp_path / name).stat().st_size
    voxmill(*job)
    assert (tmp_path / name).stat().st_size == size
    with h5py.File(tmp_path / name, "a") as file:
        file.attrs["sample"] = 7
    voxmill(*job)
    with h5py.File(tmp_path / name) as file:
        assert file.attrs["sample"] == 7


def test_a_replaced_file_keeps_its_permissions(voxmill, tmp_path):
    source, out = write(tmp_path / "in.h5", data=STACK), write(tmp_path / "out.h5", data=1)
    out.chmod(0o600)
    voxmill("run", source, "-o", out, "--overwrite")
    assert out.stat().st_mode & 0o777 == 0o600
    same(contents(out)["data"], STACK)


@pytest.mark.parametrize("ending", [".h5", ".h5::/g/smooth", ".nxs", ".nxs::/smooth"])
@pytest.mark.parametrize("frame", [0, 4])
@pytest.mark.parametrize("other", ["precious", "rotation_angle", "attribute"])
def test_a_series_replaces_no_file_that_holds_more(voxmill, tmp_path, ending, frame, other):
    source, suffix = write(tmp_path / "in.h5", data=STACK), ending.split("::")[0]
    job = ("run", source, "-o", f"{tmp_path}/out/f_{{z}}{ending}", "--overwrite")
    voxmill(*job)
    with h5py.File(tmp_path / "out" / f"f_{frame}{suffix}", "a") as file:
        (file.attrs if other == "attribute" else file)[other] = 7
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert f"f_{frame}{suffix}: holds other data" in voxmill.error(*job, "crop z=:3", status=1)
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before
    with h5py.File(tmp_path / "out" / f"f_{frame}{suffix}", "a") as file:
        del (file.attrs if other == "attribute" else file)[other]
    voxmill(*job, "crop z=:3")
    assert names_in(tmp_path / "out") == [f"f_{z}{suffix}" for z in range(3)]


def test_a_damaged_file_is_not_replaced(voxmill, tmp_path):
    source = write(tmp_path / "in.h5", data=STACK)
    shutil.copy(source, tmp_path / "out.h5")
    os.truncate(tmp_path / "out.h5", 3000)
    assert "truncated" in voxmill.error(
        "run", source, "-o", tmp_path / "out.h5", "--overwrite", status=1
    )


def test_several_results_are_datasets(voxmill, tmp_path):
    source = write(tmp_path / "in.h5", data=STACK)
    for out in "maps.h5", "maps.h5::/run 2", "{name}.npy":
        voxmill("run", source, "-o", f"{tmp_path}/{out}", "switch-time 2")
    found = contents(tmp_path / "maps.h5")
    assert sorted(found) == ["run 2/step", "run 2/time", "step", "time"]
    for name, voxels in found.items():
        same(voxels, np.load(tmp_path / f"{name[-4:]}.npy"))


@pytest.mark.parametrize("pipeline", ["histogram 10", "stats 10,50"])
def test_a_table_is_not_the_image(voxmill, tmp_path, pipeline):
    source = write(tmp_path / "in.h5", data=STACK)
    plain = write(tmp_path / "plain.h5", volume=STACK)
    nexus = write(tmp_path / "nexus.h5", scan__volume=STACK, mask=STACK[0])
    with h5py.File(nexus, "a") as file:
        file["scan"].attrs.update(NX_class="NXdata", signal="volume")
    for out in plain, nexus, tmp_path / "alone.h5":
        voxmill("run", source, "--axes", "cyx", "-o", out, pipeline)
    for out in plain, nexus:
        same(load(voxmill, tmp_path, out), STACK)
    assert "holds no image" in voxmill.error("info", tmp_path / "alone.h5", status=1)


def test_a_histogram_and_stats(voxmill, tmp_path):
    source, out = write(tmp_path / "in.h5", data=STACK), write(tmp_path / "out.h5", mine=1)
    voxmill("run", source, "-o", out, "histogram 70000 range=1000,60000")
    voxmill("run", source, "--axes", "cyx", "-o", f"{out}::/stats", "stats 10,50")
    voxmill("run", source, "--axes", "cyx", "-o", f"{out}::/each", "histogram 9")
    counts, edges = np.histogram(STACK.astype(float), 70000, (1000, 60000))
    found = contents(out)
    same(found["counts"], counts.astype("uint64"))
    same(found["edges"], edges)
    assert (found["mine"], found["below"], found["nan"]) == (1, (STACK < 1000).sum(), 0)
    nabu = np.stack([counts, (edges[1:] + edges[:-1]) / 2]).astype("float32")
    same(found["entry/histogram/results/data"], nabu)
    same(found["stats/max"], STACK.max((1, 2)).astype(float))
    same(
        found["stats/percentiles"],
        np.percentile(STACK, [10, 50], (1, 2), method="inverted_cdf").T.astype(float),
    )
    same(
        found["each/counts"],
        np.array([np.histogram(c.astype(float), 9)[0] for c in STACK], "uint64"),
    )
    with h5py.File(out) as file:
        groups = "entry", "entry/histogram", "entry/histogram/results"
        assert [file[g].attrs["NX_class"] for g in groups] == ["NXentry", "NXprocess", "NXdata"]
    assert "already exists" in voxmill.error("run", source, "-o", out, "histogram", status=1)
