"""What the package reads from and writes to."""

import pickle

import dask.array
import h5py
import numpy as np
import pytest
import tifffile
import zarr

import voxmill as vm

STACK = np.random.default_rng(0).integers(0, 4000, (9, 70, 90), np.uint16)
LARGE = np.tile(STACK, (1, 3, 2))
FILTER = "gaussian 1,2,2 border=wrap"


@pytest.fixture(scope="module")
def expected():
    return vm.run(STACK, FILTER)


def same(result, wanted):
    np.testing.assert_array_equal(result, wanted, strict=True)


def unaligned(array):
    view = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "every other": lambda array: np.repeat(array, 2, -1)[..., ::2],
    "swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_in_and_out(device, layout, expected):
    source, out = layout(STACK), layout(np.zeros_like(expected))
    source.flags.writeable = False
    assert vm.run(source, FILTER, out, devices=device, memory="600K") is out
    same(out.astype(np.float32), vm.run(STACK, FILTER, devices=device))


@pytest.mark.parametrize("small", [np.float32(3), STACK[0, 0], STACK[:, :1, :1]], ids=np.ndim)
def test_broadcast_arrays(small):
    array = np.broadcast_to(small, STACK.shape)
    same(vm.add(array, 1), array.astype(np.float32) + 1)


def test_narrow_types_widen_and_others_are_refused():
    same(vm.project(STACK > 3900, "max"), (STACK > 3900).max(0).astype(np.uint8))
    same(vm.run(STACK.astype("f2")), STACK.astype("f2").astype("f4"))
    for dtype in ("complex64", "object", "U3"):
        with pytest.raises(TypeError, match="convert the array"):
            vm.add(STACK.astype(dtype), 1)


def test_a_mask_is_never_ignored():
    with pytest.raises(TypeError, match="mask"):
        vm.add(np.ma.masked_less(STACK, 5), 1)


def test_axes_name_the_source_and_its_operands():
    cube = STACK[:, :9, :9]
    same(vm.project(cube, "max", axes="yxz"), cube.max(2))
    same(vm.subtract(cube, cube, axes="xzy"), np.zeros(cube.shape, np.float32))
    same(vm.subtract(cube, cube[0], axes="zxy"), cube.astype("f4") - cube[0])


@pytest.fixture(params=["h5py", "zarr", "memmap"])
def store(request, tmp_path):
    """Makes arrays on disk."""
    with h5py.File(tmp_path / "arrays.h5", "w") as file:

        def make(name, shape, dtype):
            if request.param == "h5py":
                return file.create_dataset(name, shape, dtype, chunks=(2, 32, 32), compression=1)
            if request.param == "zarr":
                return zarr.open(tmp_path / name, shape=shape, dtype=dtype, chunks=(2, 32, 32))
            return np.memmap(tmp_path / name, dtype, "w+", shape=shape)

        yield make


def test_arrays_on_disk_stream(store):
    source, out = store("in", LARGE.shape, ">u2"), store("out", LARGE.shape, "f4")
    source[...] = LARGE
    report = {}
    vm.run(source, FILTER, out, devices="cpu", memory="400K", report=report)
    assert report["devices"][0]["tiles"] > 1
    same(np.array(out[...]), vm.run(LARGE, FILTER))
    same(vm.crop(source, z=slice(None, None, -2), x=slice(3, None, 5)), LARGE[::-2, :, 3::5])
    with pytest.raises(ValueError, match="also an input"):
        vm.run(out, FILTER, out)


class Counted:
    """Sliceable, and nothing more."""

    def __init__(self, array, chunks=None):
        self.array, self.shape, self.dtype, self.chunks = array, array.shape, array.dtype, chunks
        self.keys = []

    def __getitem__(self, key):
        self.keys.append(key)
        return self.array[key]


def test_a_sliceable_is_never_read_whole():
    source = Counted(LARGE)
    same(vm.run(source, FILTER, devices="cpu", memory="400K"), vm.run(LARGE, FILTER))
    assert max(LARGE[key].nbytes for key in source.keys) < 400 * 1024 < LARGE.nbytes


def test_chunks_are_not_fetched_over_and_over():
    source = Counted(np.tile(STACK, (4, 4, 4)), chunks=(1, 280, 360))
    same(
        vm.project(source, "median", devices="cpu", memory="1M"), vm.project(source.array, "median")
    )
    assert sum(len(source.array[key]) for key in source.keys) == len(source.array)


def test_a_sliceable_s_own_exception_comes_through():
    class Failing(Counted):
        def __getitem__(self, key):
            raise LookupError("the detector is off")

    with pytest.raises(LookupError, match="the detector is off"):
        vm.add(Failing(STACK), 1)


def test_a_sliceable_that_lies_is_refused():
    source = Counted(STACK)
    source.array = STACK + 0.5
    with pytest.raises(ValueError, match=r"gave .* float64"):
        vm.add(source, 1)


def test_a_sliceable_may_call_us_itself():
    class Doubled(Counted):
        def __getitem__(self, key):
            return vm.multiply(self.array[key], 2)

    same(vm.add(Doubled(STACK.astype("f4")), 1), STACK.astype("f4") * 2 + 1)


@pytest.mark.parametrize(
    ("out", "words"),
    [
        (np.empty(STACK.shape, "f8"), "float64.*float32"),
        (np.empty((9, 70), "f4"), r"\(9, 70\).*\(9, 70, 90\)"),
        (np.broadcast_to(np.float32(0), STACK.shape), "read-only"),
    ],
)
def test_out_must_fit(out, words):
    with pytest.raises(ValueError, match=words):
        vm.add(STACK, 1, out=out)


@pytest.fixture
def path(tmp_path):
    metadata = {"axes": "ZYX", "spacing": 2.0, "unit": "um"}
    path = tmp_path / "é 5%.tif"
    tifffile.imwrite(path, STACK, imagej=True, resolution=(4, 4), metadata=metadata)
    return path


def test_files_in_and_out(path, tmp_path, expected):
    same(vm.run(path, FILTER), expected)
    same(vm.subtract(STACK, path), np.zeros_like(expected))
    assert vm.run([str(path)], FILTER, tmp_path / "out.tif", compress="deflate") is None
    same(tifffile.imread(tmp_path / "out.tif"), expected)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        vm.run(STACK, out=tmp_path / "out.tif")
    with pytest.raises(OSError, match="also an input"):
        vm.run(vm.open(path), out=path, overwrite=True)
    with pytest.raises(FileNotFoundError, match=r"absent\.tif"):
        vm.open(tmp_path / "absent.tif")


def test_an_open_image(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = vm.open(path.name)
    monkeypatch.chdir("/")
    assert (image.shape, image.dtype, image.axes, len(image)) == (STACK.shape, "uint16", "zyx", 9)
    assert (image.spacing, image.unit) == ({"z": 2, "y": 0.25, "x": 0.25}, "um")
    same(np.asarray(pickle.loads(pickle.dumps(image))), STACK)
    same(vm.project(image, "max", axis="t", axes="tyx"), STACK.max(0))
    vm.bin(image, 2, out=tmp_path / "binned.tif")
    assert vm.open(tmp_path / "binned.tif").spacing == {"z": 2, "y": 0.5, "x": 0.5}


@pytest.mark.parametrize(
    "key",
    [3, -1, ..., (2, 3, 4), np.s_[::-1, 5:60:7], np.s_[..., 4], np.s_[5:2], np.s_[None, 1, 3::-2]],
    ids=repr,
)
def test_an_open_image_slices_as_numpy_does(path, key):
    same(vm.open(path)[key], STACK[key])


@pytest.mark.parametrize(
    ("key", "kind"),
    [(9, IndexError), ((0,) * 4, IndexError), ([1, 2], TypeError), (1.0, TypeError)],
)
def test_wrong_indices(path, key, kind):
    with pytest.raises(kind):
        vm.open(path)[key]


def test_an_input_is_never_the_output_by_another_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = STACK.astype("f4")
    tifffile.imwrite("m.tif", data)
    np.save("m.npy", data)
    zarr.save("m.zarr", data)
    stored, mapped = zarr.open(tmp_path / "m.zarr"), tifffile.memmap("m.tif")
    for source, out in [
        (zarr.open("m.zarr"), stored),
        (dask.array.from_zarr(stored) + 1, stored),
        ("m.tif", mapped),
        (dask.array.from_array(vm.open("m.tif")), mapped),
        (np.asarray(np.load("m.npy", "r")), np.load("m.npy", "r+")),
    ]:
        with pytest.raises(ValueError, match="also an input"):
            vm.gaussian(source, 2, out=out)
    vm.add(mapped[0], 1, out=mapped[1])
    same(tifffile.imread("m.tif")[1], data[0] + 1)


def test_inside_h5py_s_own_lock(tmp_path):
    found = []
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["stack"] = STACK
        file.visititems(lambda name, dataset: found.append(vm.project(dataset, "max")))
    same(found[0], STACK.max(0))


def test_an_operand_lines_up_with_its_own_step():
    hyperstack = STACK[:8].reshape(2, 2, 2, 70, 90)
    result = vm.Pipeline().project("max").subtract(STACK[:2]).run(hyperstack)
    same(result, hyperstack.max(2).astype("f4") - STACK[:2])


def test_a_pickled_image_is_of_the_same_files(tmp_path, monkeypatch):
    vm.run(STACK, out=tmp_path / "x[1]" / "f{z}.tif")
    monkeypatch.chdir(tmp_path / "x[1]")
    image = vm.open("f*.tif")
    stored = pickle.dumps(image)
    same(pickle.loads(stored)[:], STACK)
    vm.run(STACK[1], out="f0.tif", overwrite=True)
    with pytest.raises(OSError, match="have changed"):
        pickle.loads(stored)
    assert dask.base.tokenize(image) != dask.base.tokenize(vm.open("f*.tif"))


def test_parts_and_headerless_files_pickle_and_take_options(tmp_path, monkeypatch):
    voxels = np.arange(60, dtype="uint16").reshape(3, 4, 5)
    folder = tmp_path / "run [1]"
    folder.mkdir()
    monkeypatch.chdir(folder)
    voxels.tofile("a.raw")
    vm.run("a.raw", out="a.h5::/g/b", raw="uint16:3,4,5", compress="zstd")
    vm.run(voxels, out="a.zarr", format_version=3)
    assert (folder / "a.zarr" / "zarr.json").exists()
    images = [
        vm.open("silx:a.h5?path=/g/b"),
        vm.open("a.raw", raw="uint16:3,4,5"),
        vm.open("a.zarr"),
    ]
    monkeypatch.chdir(tmp_path)
    for image in pickle.loads(pickle.dumps(images)):
        np.testing.assert_array_equal(image[::2, 1], voxels[::2, 1])
    with pytest.raises(ValueError, match="raw is for files"):
        vm.run(voxels, raw="uint16:3,4,5")
