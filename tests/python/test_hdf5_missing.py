"""HDF5 frames that were never written: in chunks, in virtual datasets and in Dectris masters."""

import os
import resource

import h5py
import numpy as np
import pytest
from format_helpers import check_reads, load, noise, same

STACK = noise((12, 8, 10)) | 1
FRAME = STACK.shape[1:]
FILL = ("--missing", "fill")
ENDLESS = h5py.h5s.UNLIMITED


def partly(path, written, name="data", voxels=STACK, **storage):
    """Only the keys in `written` are written. Returns what libhdf5 makes of that."""
    with h5py.File(path, "a") as file:
        options = {"chunks": (1, *FRAME)} | storage
        data = file.create_dataset(name, voxels.shape, voxels.dtype, **options)
        for key in written:
            data[key] = voxels[key]
        return data[...]


def refusal(voxmill, path):
    said = voxmill.error("run", path, "-o", f"{path}.npy", status=1)
    assert not os.path.exists(f"{path}.npy")
    assert "--missing fill" in said
    return said


@pytest.mark.parametrize("libver", ["earliest", ("v110", "v110")])
@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("chunks", [(1, 8, 10), (1, 4, 4), (3, 8, 10), (5, 4, 4), (7, 8, 10)])
def test_frames_missing_at_the_end_are_dropped(voxmill, tmp_path, chunks, compression, libver):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w", libver=libver) as file:
        options = {"chunks": chunks, "compression": compression, "maxshape": (None, *FRAME)}
        data = file.create_dataset("data", STACK.shape, "u2", **options)
        data[:7] = STACK[:7]
        filled = data[...]
    same(load(voxmill, tmp_path, path, warning="first 7 of its 12 frames"), STACK[:7])
    same(load(voxmill, tmp_path, path, options=FILL), filled)


@pytest.mark.parametrize("fill", [None, 9])
@pytest.mark.parametrize("chunks", [None, (6, 8, 10), (12, 1, 10), (6, 4, 4)])
@pytest.mark.parametrize("name", ["exchange/data", "entry/instrument/detector/data"])
def test_a_scan_aborted_within_its_last_chunk(voxmill, tmp_path, name, chunks, fill):
    path = tmp_path / "a.h5"
    filled = partly(path, [np.s_[:7]], name, STACK.astype(">u2"), chunks=chunks, fillvalue=fill)
    same(load(voxmill, tmp_path, path, warning="first 7 of its 12 frames"), STACK[:7])
    same(load(voxmill, tmp_path, path, options=FILL), filled.astype("u2"))


@pytest.mark.parametrize(
    ("name", "dtype"), [("mask", "u2"), ("exchange/data", "f4"), ("exchange/data_dark", "u2")]
)
def test_other_stacks_may_end_in_blank_frames(voxmill, tmp_path, name, dtype):
    filled = partly(tmp_path / "a.h5", [np.s_[:7]], name, STACK.astype(dtype), chunks=None)
    same(load(voxmill, tmp_path, f"{tmp_path}/a.h5::/{name}"), filled)


def test_a_result_in_a_scans_place_may_end_in_blank_frames(voxmill, tmp_path):
    filled = partly(tmp_path / "a.h5", [np.s_[:7]], chunks=None)
    voxmill("run", tmp_path / "a.h5", "-o", f"{tmp_path}/b.h5::/exchange/data")
    same(load(voxmill, tmp_path, tmp_path / "b.h5"), filled)


@pytest.mark.parametrize("depth", [1, 2])
def test_only_whole_time_points_are_kept(voxmill, tmp_path, depth):
    movie, chunks = noise((6, 4, *FRAME)) | 1, (depth, depth, *FRAME)
    partly(tmp_path / "a.h5", [np.s_[:3], np.s_[3, :3]], voxels=movie, chunks=chunks)
    same(load(voxmill, tmp_path, tmp_path / "a.h5", warning="12 of its 24"), movie[:3])
    partly(tmp_path / "b.h5", [np.s_[0, :1]], voxels=movie, chunks=chunks)
    same(load(voxmill, tmp_path, tmp_path / "b.h5", warning="1 of its 24"), movie[:1, :1])


@pytest.mark.parametrize("depth", [1, 2])
def test_a_dataset_that_grew_along_an_inner_axis(voxmill, tmp_path, depth):
    movie, chunks = noise((3, 8, *FRAME)) | 1, (1, depth, *FRAME)
    partly(tmp_path / "a.h5", [np.s_[:, :3]], voxels=movie, chunks=chunks)
    partly(tmp_path / "b.h5", [np.s_[:, :3], np.s_[0, 3]], voxels=movie, chunks=chunks)
    for name in "a.h5", "b.h5":
        same(load(voxmill, tmp_path, tmp_path / name, warning="9 of its 24"), movie[:, :3])
    partly(tmp_path / "c.h5", [np.s_[:, :6], np.s_[1:]], voxels=movie, chunks=chunks)
    assert "frame 6 of 24" in refusal(voxmill, tmp_path / "c.h5")


def test_frames_are_counted_along_the_named_axis(voxmill, tmp_path):
    path, voxels = tmp_path / "a.h5", STACK.transpose(1, 2, 0)
    partly(path, [np.s_[..., :7]], voxels=voxels, chunks=(*FRAME, 1))
    with h5py.File(path, "a") as file:
        file["data"].attrs["axes"] = "yxt"
    same(load(voxmill, tmp_path, path, warning="7 of its 12"), voxels[..., :7])


@pytest.mark.parametrize("chunks", [(1, 8, 10), (2, 4, 5)])
@pytest.mark.parametrize(("written", "first"), [([np.s_[:4], np.s_[6:]], 4), ([np.s_[2:8]], 0)])
def test_frames_missing_inside_are_refused(voxmill, tmp_path, chunks, written, first):
    filled = partly(tmp_path / "a.h5", written, chunks=chunks)
    assert f"frame {first} of 12 is missing" in refusal(voxmill, tmp_path / "a.h5")
    check_reads(voxmill, tmp_path, f"{tmp_path}/a.h5::/data::missing=fill", filled)


@pytest.mark.parametrize("chunks", [None, True])
def test_a_dataset_that_was_never_written_is_only_described(voxmill, tmp_path, chunks):
    path = tmp_path / "a.h5"
    filled = partly(path, [], chunks=chunks)
    assert voxmill.json("info", path)["shape"] == list(STACK.shape)
    assert "nothing was ever written" in refusal(voxmill, path)
    same(load(voxmill, tmp_path, path, options=FILL, warning="every voxel is the fill"), filled)


@pytest.mark.parametrize(
    ("written", "storage"),
    [
        ([np.s_[:7]], {"fillvalue": 0}),
        ([2, 5], {"fillvalue": 9}),
        ([np.s_[3, :4]], {"chunks": (1, 4, 10)}),
        ([np.s_[:6, 4:]], {"chunks": (1, 4, 10)}),
        ([0, np.s_[2:4, :4]], {"chunks": (1, 4, 10)}),
    ],
)
def test_what_is_sparse_by_design_is_read(voxmill, tmp_path, written, storage):
    expected = partly(tmp_path / "a.h5", written, **storage)
    same(load(voxmill, tmp_path, tmp_path / "a.h5"), expected)


@pytest.mark.parametrize("link", ["hard", "soft", "external", "none"])
def test_a_detector_is_never_sparse(voxmill, tmp_path, link):
    path, raw, name = tmp_path / "a.h5", tmp_path / "raw.h5", "/entry/instrument/pco/data"
    written = [np.s_[:7], np.s_[7, :4]]
    partly(raw, written, name, chunks=(1, 4, 10), fillvalue=0)
    with h5py.File(raw, "a") as file:
        file[name].parent.attrs["NX_class"] = "NXdetector"
        file["hard"], file["soft"], file["none"] = file[name], h5py.SoftLink(name), 0
    with h5py.File(path, "w") as file:
        file["frames"] = h5py.ExternalLink("raw.h5", name)
    source = {"external": path, "none": f"{raw}::{name}"}.get(link, f"{raw}::/{link}")
    same(load(voxmill, tmp_path, source, warning="7 of its 12"), STACK[:7])


def test_a_huge_empty_dataset_is_judged_without_visiting_it(voxmill, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("data", (2**40, *FRAME), "u2", chunks=(1, *FRAME))
        data[:12] = STACK
    same(load(voxmill, tmp_path, tmp_path / "a.h5", warning="first 12 of"), STACK)
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["data"][2**39] = 1
    assert "frame 12 of" in refusal(voxmill, tmp_path / "a.h5")


def write(path, voxels):
    with h5py.File(path, "w") as file:
        file.create_dataset("d", data=voxels, chunks=(1, *voxels.shape[1:]), maxshape=(None,) * 3)


def virtual(folder, parts, shape=STACK.shape):
    """`parts` has a key into the dataset for each source. Returns its name."""
    layout = h5py.VirtualLayout(shape, "u2")
    for number, key in enumerate(parts):
        write(folder / f"s{number}.h5", STACK[key])
        layout[key] = h5py.VirtualSource(f"s{number}.h5", "d", STACK[key].shape)
    with h5py.File(folder / "all.h5", "w") as file:
        file.create_virtual_dataset("data", layout, fillvalue=7)
    return folder / "all.h5"


def without(key):
    filled = STACK.copy()
    filled[key] = 7
    return filled


THIRDS = [np.s_[:4], np.s_[4:8], np.s_[8:]]


def test_a_source_that_is_missing(voxmill, tmp_path):
    path = virtual(tmp_path, THIRDS)
    (tmp_path / "s1.h5").rename(tmp_path / "kept")
    assert "source file s1.h5 is missing" in refusal(voxmill, path)
    same(load(voxmill, tmp_path, path, options=FILL), without(np.s_[4:8]))
    (tmp_path / "kept").rename(tmp_path / "s1.h5")
    (tmp_path / "s2.h5").unlink()
    same(load(voxmill, tmp_path, path, warning="s2.h5 is missing"), STACK[:8])


def test_a_source_that_is_short(voxmill, tmp_path):
    path = virtual(tmp_path, THIRDS)
    write(tmp_path / "s2.h5", STACK[8:10])
    same(load(voxmill, tmp_path, path, warning="10 of its 12"), STACK[:10])
    write(tmp_path / "s0.h5", STACK[:3])
    assert "s0.h5::d lacks frames" in refusal(voxmill, path)
    check_reads(voxmill, tmp_path, f"{path}::/data::missing=fill", without([3, 10, 11]))


@pytest.mark.parametrize("depth", [1, 2])
def test_a_source_with_unwritten_chunks(voxmill, tmp_path, depth):
    path = virtual(tmp_path, THIRDS)
    (tmp_path / "s2.h5").unlink()
    partly(tmp_path / "s2.h5", [0], "d", STACK[8:], chunks=(depth, *FRAME), fillvalue=0)
    with h5py.File(tmp_path / "outer.h5", "w") as file, h5py.File(path) as inner:
        layout = h5py.VirtualLayout((10, *FRAME), "u2")
        layout[:] = h5py.VirtualSource(inner["data"])[2:]
        file.create_virtual_dataset("data", layout)
    same(load(voxmill, tmp_path, path, warning="9 of its 12"), STACK[:9])
    same(load(voxmill, tmp_path, tmp_path / "outer.h5", warning="s2.h5::d lacks"), STACK[2:9])


def test_only_the_mapped_frames_of_a_source_matter(voxmill, tmp_path):
    partly(tmp_path / "s.h5", [1, 2, 3, 7, 9], "d")
    for kept, source in ([1, 2, 3], np.s_[1:4]), ([1, 2, 7, 9],) * 2, ([7, 9], np.s_[7:10:2]):
        layout = h5py.VirtualLayout((len(kept), *FRAME), "u2")
        layout[:] = h5py.VirtualSource("s.h5", "d", STACK.shape)[source]
        with h5py.File(tmp_path / "all.h5", "w") as file:
            file.create_virtual_dataset("data", layout)
        same(load(voxmill, tmp_path, tmp_path / "all.h5"), STACK[kept])


def test_gaps_between_modules_are_not_missing(voxmill, tmp_path):
    path = virtual(tmp_path, [np.s_[:, :3], np.s_[:, 5:]])
    expected = without(np.s_[:, 3:5])
    same(load(voxmill, tmp_path, path), expected)
    write(tmp_path / "s1.h5", STACK[:9, 5:])
    same(load(voxmill, tmp_path, path, warning="9 of its 12"), expected[:9])
    (tmp_path / "s1.h5").unlink()
    assert "no frame is whole" in refusal(voxmill, path)


def test_frames_without_a_mapping_are_missing(voxmill, tmp_path):
    same(load(voxmill, tmp_path, virtual(tmp_path, THIRDS[:2]), warning="8 of its 12"), STACK[:8])
    assert "frame 4 of 12" in refusal(voxmill, virtual(tmp_path, THIRDS[::2]))


def growing(path, mappings, planned=0):
    """A mapping is a source's name, and the start, stride and run of the frames that it fills."""
    space = h5py.h5s.create_simple((planned, *FRAME), (ENDLESS, *FRAME))
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_fill_value(np.array(7, "u2"))
    for name, start, stride, run in mappings:
        filled, taken = space.copy(), space.copy()
        filled.select_hyperslab((start, 0, 0), (ENDLESS, 1, 1), (stride, 1, 1), (run, *FRAME))
        taken.select_hyperslab((0, 0, 0), (1, 1, 1), None, (ENDLESS, *FRAME))
        taken = h5py.h5s.create_simple((run, *FRAME)) if "%b" in name else taken
        settings.set_virtual(filled, name.encode(), b"d", taken)
    with h5py.File(path, "w") as file:
        h5py.h5d.create(file.id, b"data", h5py.h5t.NATIVE_UINT16, space, dcpl=settings)
    return path


def test_numbered_sources(voxmill, tmp_path):
    path = growing(tmp_path / "all.h5", [("s%b.h5", 0, 2, 2)])
    assert "s0.h5 is missing" in voxmill.error("info", path, status=1)
    for block in range(6):
        write(tmp_path / f"s{block}.h5", STACK[2 * block : 2 * block + 2])
    check_reads(voxmill, tmp_path, path, STACK)
    assert "also an input" in voxmill.error("run", path, "-o", tmp_path / "s3.h5", status=1)
    write(tmp_path / "s5.h5", STACK[10:11])
    same(load(voxmill, tmp_path, path, warning="11 of its 12"), STACK[:11])
    for block in 2, 3:
        (tmp_path / f"s{block}.h5").unlink()
    assert "s2.h5 is missing" in refusal(voxmill, path)
    same(load(voxmill, tmp_path, path, options=FILL), without([4, 5, 6, 7, 11]))


def test_sources_that_take_turns(voxmill, tmp_path):
    path = growing(tmp_path / "all.h5", [(f"s{n}.h5", n, 2, 1) for n in range(2)], planned=12)
    for n in range(2):
        write(tmp_path / f"s{n}.h5", STACK[n::2])
    check_reads(voxmill, tmp_path, path, STACK)
    write(tmp_path / "s1.h5", STACK[1:8:2])
    assert "frame 9 of 11" in refusal(voxmill, path)
    same(load(voxmill, tmp_path, path, options=FILL, warning="11 of its 12"), without(9)[:11])
    write(tmp_path / "s0.h5", STACK[:8:2])
    same(load(voxmill, tmp_path, path, warning="8 of its 12"), STACK[:8])
    (tmp_path / "s1.h5").unlink()
    assert "s1.h5 is missing" in refusal(voxmill, path)


def master(folder, lengths, voxels=STACK, signal=True, numbered=True):
    with h5py.File(folder / "master.h5", "w") as file:
        file.create_group("entry").attrs["NX_class"] = "NXentry"
        specific = file.create_group("entry/instrument/detector/detectorSpecific")
        specific.update(nimages=len(voxels), ntrigger=1, pixel_mask=voxels[0], flatfield=voxels[1])
        data = file.create_group("entry/data")
        data.attrs.update({"NX_class": "NXdata"} | ({"signal": "data_000001"} if signal else {}))
        for number, end in enumerate(np.cumsum(lengths), 1):
            name, start = f"data_{number:06}", end - lengths[number - 1]
            data[name] = h5py.ExternalLink(f"{name}.h5", "/entry/data/data")
            with h5py.File(folder / f"{name}.h5", "w") as block:
                frames = block.create_dataset(
                    "entry/data/data", data=voxels[start:end], maxshape=(None, *FRAME)
                )
                if numbered:
                    frames.attrs.update(image_nr_low=start + 1, image_nr_high=end)
    return folder / "master.h5"


@pytest.mark.parametrize("signal", [True, False])
@pytest.mark.parametrize("lengths", [[12], [5, 5, 2], [1] * 12])
def test_all_the_blocks_of_a_master(voxmill, tmp_path, lengths, signal):
    path = master(tmp_path, lengths, signal=signal)
    check_reads(voxmill, tmp_path, path, STACK)
    same(load(voxmill, tmp_path, f"{path}::/entry/data"), STACK)
    same(load(voxmill, tmp_path, f"{path}::/entry/data/data_000001"), STACK[: lengths[0]])
    last = tmp_path / f"data_{len(lengths):06}.h5"
    assert "also an input" in voxmill.error("run", path, "-o", last, status=1)


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize("lost", [1, 2, 3])
def test_a_block_that_is_missing(voxmill, tmp_path, lost, numbered):
    path = master(tmp_path, [4, 4, 4], numbered=numbered)
    (tmp_path / f"data_{lost:06}.h5").unlink()
    if lost == 3:
        same(load(voxmill, tmp_path, path, warning="8 of its 12"), STACK[:8])
        return
    assert f"data_{lost:06}.h5" in refusal(voxmill, path)
    filled = STACK.copy()
    filled[4 * lost - 4 : 4 * lost] = 0
    check_reads(voxmill, tmp_path, f"{path}::/entry::missing=fill", filled)


def test_a_block_that_is_short(voxmill, tmp_path):
    path = master(tmp_path, [4, 4, 4])
    for number in 3, 1:
        with h5py.File(tmp_path / f"data_{number:06}.h5", "a") as file:
            file["entry/data/data"].resize(3, 0)
        if number == 3:
            same(load(voxmill, tmp_path, path, warning="11 of its 12"), STACK[:11])
    assert "frame 3 is missing" in refusal(voxmill, path)


def test_more_blocks_than_descriptors(voxmill, tmp_path):
    voxels = noise((150, *FRAME))
    job = ("run", master(tmp_path, [1] * 150, voxels), "-o", tmp_path / "o.npy")
    voxmill(*job, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)))
    same(np.load(tmp_path / "o.npy"), voxels)
