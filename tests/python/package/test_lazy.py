"""Lazy images: steps as methods, slices, outputs, and computing several things as one job."""

import copy
import gc
import inspect
import pickle
import re
import runpy
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile

import voxmill as vm
from voxmill import _core, _eager

ROOT = Path(__file__).resolve().parents[3]
RANDOM = np.random.default_rng(0)
STACK = RANDOM.integers(0, 4000, (9, 30, 41), np.uint16)
CELLS = RANDOM.integers(0, 4000, (2, 5, 30, 41), np.uint16)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cells():
    return vm.image(CELLS, axes="czyx", spacing=(2, 0.5, 0.5), unit="um", channels=["DAPI", "GFP"])


class Counted:
    def __init__(self, array):
        self._array, self.shape, self.dtype, self.voxels = array, array.shape, array.dtype, 0

    def __getitem__(self, key):
        self.voxels += self._array[key].size
        return self._array[key]


def same(result, expected):
    np.testing.assert_array_equal(np.asarray(result), expected, strict=True)


def stored_pipeline(path):
    with tifffile.TiffFile(path) as file:
        return "\n".join(str(tag.value) for tag in file.pages[0].tags)


def test_methods_compute_nothing_and_know_their_result():
    source = Counted(STACK)
    image = vm.image(source, spacing="2,0.5,0.5um").gaussian(1).bin(2).project("max")
    assert (image.shape, image.dtype, image.axes) == ((15, 20), np.float32, "yx")
    assert (image.spacing, image.unit, image.channels) == ({"y": 1, "x": 1}, "um", None)
    repr(image), image._repr_html_(), np.shape(image), np.ndim(image), np.result_type(image, 1)
    assert source.voxels == 0
    same(image, vm.run(STACK, "gaussian 1 ! bin 2 ! project max"))
    assert float(image.project("max", "y").project("max", "x")) == np.max(image)
    with pytest.raises(ValueError, match="no t or z"):
        image.project("max")


def test_channels_and_units(cells):
    dapi = cells.crop(c="DAPI").gaussian("1um")
    assert (dapi.axes, dapi.spacing) == ("zyx", {"z": 2, "y": 0.5, "x": 0.5})
    same(dapi, vm.gaussian(CELLS[0], (0.5, 2, 2)))
    same(cells.gaussian((0, "1um", "1um")), vm.gaussian(CELLS, 2, axes="czyx"))
    for key in ["GFP", "DAPI"], (1, 0), np.array([1, 0]):
        assert cells.crop(c=key).channels == ["GFP", "DAPI"]
        same(cells.crop(c=key), CELLS[::-1])
    same(cells.crop(c=["GFP"]), CELLS[1:])
    cells.median(3).to("cells.ome.tif").compute()
    opened = vm.open("cells.ome.tif")
    assert (opened.channels, opened.spacing, opened.unit) == (cells.channels, cells.spacing, "um")


def test_like(cells):
    made = vm.image(CELLS + 1, like=cells)
    assert (made.axes, made.spacing, made.unit) == (cells.axes, cells.spacing, cells.unit)
    assert made.channels == cells.channels
    frame = vm.image(CELLS[0, 0], axes="yx", like=cells)
    assert (frame.spacing, frame.channels) == ({"y": 0.5, "x": 0.5}, None)
    movie = vm.image(STACK, axes="tyx", spacing={"t": 3, "y": 1, "x": 2}, unit="µm")
    assert vm.image(STACK, like=movie, interval=4).spacing == {"t": 4, "y": 1, "x": 2}
    assert movie.unit == "um"


def test_spacing_and_interval_of_files_and_calls():
    vm.run(STACK, out="in.ome.tif", axes="tyx")
    image = vm.open("in.ome.tif", spacing=(0.5, 0.25), unit="um", interval=2)
    for opened in image, pickle.loads(pickle.dumps(image)):
        assert (opened.spacing, opened.unit) == ({"t": 2, "y": 0.5, "x": 0.25}, "um")
    expected = vm.gaussian(STACK, (2, 4))
    same(vm.gaussian("in.ome.tif", "1um", spacing="0.5,0.25um"), expected)
    same(vm.gaussian(image, "2um", spacing="1,0.5um"), expected)
    same(vm.gaussian(STACK, "1um", axes="tyx", spacing="0.5,0.25um"), expected)
    same(vm.gaussian(da.from_array(image, 20), "1um"), expected)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: vm.image("in.tif"), TypeError, "voxmill.open"),
        (lambda: vm.image(STACK, spacing=(1, 1, 1, 1)), ValueError, "4 numbers"),
        (lambda: vm.image(STACK, spacing=(1, -1)), ValueError, "above 0"),
        (lambda: vm.image(STACK, spacing="1nm,1um"), ValueError, "one unit"),
        (lambda: vm.image(STACK, interval=1), ValueError, "t axis"),
        (lambda: vm.image(STACK, axes="cyx", channels=["one"]), ValueError, "channel"),
        (lambda: vm.image(STACK[:3], axes="cyx", channels="rgb"), TypeError, "list of names"),
        (lambda: vm.image(STACK[0], like=vm.image(STACK)), ValueError, "axes="),
        (lambda: vm.image(STACK).gaussian("1um"), ValueError, "spacing="),
        (lambda: vm.run(vm.image(STACK).add(1), axes="tyx"), ValueError, "before any step"),
        (lambda: vm.image(STACK).to("out.xyz"), ValueError, "xyz"),
        (lambda: vm.image(STACK).to(STACK, compress="zstd"), ValueError, "for files"),
        (lambda: vm.compute([vm.image(STACK)]), TypeError, r"\*"),
        (lambda: vm.compute(vm.image(STACK), devcies="cpu"), TypeError, "devcies"),
        (lambda: vm.compute(vm.image(STACK), resume=True), ValueError, "resume is for files"),
        (lambda: vm.add(STACK, vm.image(STACK).switch_time(2)), TypeError, "operand must be"),
        (lambda: bool(vm.image(STACK) > 5), TypeError, "neither true nor false"),
    ],
)
def test_errors(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


@pytest.mark.parametrize(
    "make",
    [
        lambda image: image.gaussian((1, 2, 2), border="wrap").median(3),
        lambda image: image.rescale("uint8", percentiles=(1, 99)),
        lambda image: image.normalize() - image.project("median"),
        lambda image: image.expr("a + ix * iy + iz").crop(z=slice(None, None, -1)),
    ],
)
def test_a_slice_is_that_of_the_whole(make):
    image = make(vm.image(STACK))
    whole = image.compute()
    for key in 3, -1, (2, 3, 4), np.s_[::-2, 5:60:7], np.s_[..., 4], np.s_[5:2], np.s_[None, 1]:
        same(image[key], whole[key])


def test_a_slice_reads_only_what_it_needs():
    source = Counted(STACK)
    (vm.image(source).median((3, 1, 1)) * 2)[4]
    assert source.voxels == STACK[3:6].size


def test_a_picture_without_names_for_its_axes_is_sliced_by_place():
    picture = STACK.transpose(1, 2, 0)[..., :3]
    same((vm.image(picture) + 1)[2:5], picture[2:5].astype("f4") + 1)


def test_compute_is_one_job_that_reads_once():
    source, report, out = Counted(STACK), {}, np.empty(STACK.shape, "f4")
    image = vm.image(source)
    smooth = image.gaussian(1)
    things = smooth.project("max"), smooth.to("smooth.tif"), image.stats(), (smooth + 1).to(out)
    projection, file, figures, filled = vm.compute(*things, report=report, devices="cpu")
    assert (source.voxels, report["passes"]) == (STACK.size, 1)
    expected = vm.gaussian(STACK, 1)
    same(projection, expected.max(0))
    same(tifffile.imread("smooth.tif"), expected)
    same(out, expected + 1)
    assert file is None and filled is out and figures.max == STACK.max()
    assert "tiles" in vm.compute(*things[::2], explain=True)
    assert vm.compute() == ()


def test_things_of_different_inputs_and_the_same_thing_twice(cells):
    image = vm.image(STACK)
    binned = cells.bin(2)
    one, two, three, four = vm.compute(image, binned, binned, cells.histogram(4))
    same(one, STACK)
    same(two, vm.bin(CELLS, 2, axes="czyx"))
    same(three, two)
    same(four.counts, vm.histogram(CELLS, 4, axes="czyx").counts)


def test_an_image_has_the_same_axes_in_any_job():
    vm.run(STACK, out="a.tif")
    vm.run(STACK[::-1], out="b.tif")
    movie, volume = vm.open("a.tif", axes="tyx"), vm.open("b.tif")
    things = movie.subtract(volume), volume.gaussian((1, 0, 0)), movie.subtract("b.tif")
    assert [thing.axes for thing in things] == ["tyx", "zyx", "tyx"]
    for order in things, things[1:], things[::-1]:
        for thing, result in zip(order, vm.compute(*order), strict=True):
            same(result, thing.compute())
    vm.compute(movie.stats(), volume.to("c.ome.zarr"))
    assert vm.open("c.ome.zarr").axes == "zyx"


def test_several_results():
    expected = vm.switch_time(STACK, 2)
    switched = vm.image(STACK).switch_time(2)
    assert (switched.time.dtype, switched.step.dtype) == (np.int32, np.float32)
    same(switched.step[3], expected.step[3])
    same(
        vm.where(switched.time > 4, switched.step, 0), np.where(expected.time > 4, expected.step, 0)
    )
    both, step, _ = vm.compute(switched, switched.step.median(3), switched.to("s_{name}.tif"))
    same(step, vm.median(expected.step, 3))
    for results in both, switched.compute(), pickle.loads(pickle.dumps(switched)).compute():
        same(results.time, expected.time)
        same(results.step, expected.step)
    same(tifffile.imread("s_time.tif"), expected.time)


def test_lazy_images_as_operands_and_sources_of_functions():
    source = Counted(STACK)
    image = vm.image(source)
    still, expected = image.project("mean"), vm.subtract(STACK, vm.project(STACK, "mean"))
    same(image.subtract(still), expected)
    same(vm.subtract(STACK, still), expected)
    same(vm.subtract(image, still), expected)
    same(vm.Pipeline().subtract(still).run(da.from_array(STACK, 20)), expected)
    same(vm.subtract(image.add(0), still.compute()), expected)
    same(vm.run(image.add(0), "as input ! project mean ! as m ! from input ! subtract m"), expected)
    same(da.from_array(image.subtract(still), 20).compute(), expected)
    flats = vm.image(STACK[::-1] + 1)
    same(image.bin(2).flatfield(flats), vm.Pipeline().bin(2).flatfield(STACK[::-1] + 1).run(STACK))


def test_made_up_names_hide_no_file():
    vm.run(STACK[0], out="input.tif")
    image = vm.image(STACK)
    same(image.subtract("input.tif") + image, 2 * STACK.astype("f4") - STACK[0])


def test_a_job_of_files_resumes_and_records_its_pipeline(tmp_path, monkeypatch):
    vm.run(STACK, out="in.tif")
    vm.run(STACK[0], out="dark frame.tif")

    def job():
        image, report = vm.open(tmp_path / "in.tif"), {}
        clean = image - vm.open(tmp_path / "dark frame.tif")
        outputs = clean.to(tmp_path / "a.tif"), clean.project("max").to(tmp_path / "b.zarr")
        vm.compute(*outputs, resume=True, report=report)
        return report["skipped"]

    assert not job()
    monkeypatch.chdir("/")
    assert job()
    text = 'expr "a - dark_frame_tif" ! write a.tif ! project max ! write b.zarr'
    assert text in stored_pipeline(tmp_path / "a.tif").replace('\\"', '"')


def test_a_lone_output_is_the_job_that_run_makes():
    vm.run(STACK, out="in.tif")
    vm.run("in.tif", "median 3", "out.tif", resume=True)
    report = {}
    vm.open("in.tif").median(3).to("out.tif", resume=True).compute(report=report)
    assert report["skipped"]


def test_outputs_appear_together_and_replace_only_when_told(tmp_path):
    image = vm.image(STACK)
    (tmp_path / "b.tif").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        vm.compute(image.to("a.tif", overwrite=True), image.to("b.tif"))
    assert [path.name for path in tmp_path.iterdir()] == ["b.tif"]
    with pytest.raises((ValueError, OSError), match=r"a\.tif"):
        vm.compute(image.to("a.tif"), (image + 1).to("./a.tif"), overwrite=True)
    vm.compute(image.to("b.tif"), (image + 1).to("new/b.tif"), overwrite=True)
    same(tifffile.imread("b.tif"), STACK)
    same(tifffile.imread("new/b.tif"), STACK.astype("f4") + 1)


def test_an_output_is_never_an_input():
    data = STACK.astype("f4")
    np.save("a.npy", data)
    mapped, other = vm.image(np.load("a.npy", "r")), vm.image(STACK)
    for write in [
        (other + vm.image(data)).to(data),
        (other + mapped).to("a.npy", overwrite=True),
        (other + vm.open("a.npy")).to("a.npy", overwrite=True),
        (other + vm.open("a.npy")).to(np.load("a.npy", "r+")),
        vm.image(da.from_array(other.add("a.npy"))).to("a.npy", overwrite=True),
    ]:
        with pytest.raises((ValueError, OSError), match="also an input"):
            vm.compute(other.stats(), write)
    same(np.load("a.npy"), data)


def test_a_forgotten_output_warns():
    with pytest.warns(vm.VoxmillWarning, match="nothing was written to 'out.tif'"):
        vm.image(STACK).to("out.tif")
        gc.collect()


def test_pickles_and_copies():
    vm.run(STACK, out="in.tif")
    opened = vm.open("in.tif")
    image = opened.gaussian(1) - vm.image(STACK[0], spacing=(1, 1))
    for made in pickle.loads(pickle.dumps(image)), copy.deepcopy(image), copy.copy(image):
        same(made, image.compute())
    assert pickle.loads(pickle.dumps(opened.stats())).compute() == vm.stats(STACK)
    stored = pickle.dumps(image)
    vm.run(STACK[1:], out="in.tif", overwrite=True)
    with pytest.raises(OSError, match="have changed"):
        pickle.loads(stored)


def test_how_an_image_shows():
    vm.image(STACK[:2], axes="cyx", spacing="0.5,0.5um", channels=["<i>", "b"]).to(
        "<b>&.ome.tif"
    ).compute()
    image = vm.open("<b>&.ome.tif").median(3) < 5
    assert repr(image).endswith('.ome.tif\': 2 x 30 x 41 (cyx) uint8, median 3 ! expr "a < 5">')
    page = image._repr_html_()
    for text in "&lt;b&gt;&amp;.ome.tif", "&lt;i&gt;, b", "y 0.5 um", "2 x 30 x 41", "a &lt; 5":
        assert text in page
    assert set(re.findall(r"<(\w+)", page)) == {"table", "caption", "tr", "th", "td"}


def test_no_name_of_a_step_or_parameter_means_something_else():
    calls = _eager.run_here, vm._contexts.settings_of, vm.run, vm.open
    options = {name for call in calls for name in inspect.signature(call).parameters}
    assert {"out", "axes", "devices", "spacing", "overwrite"} <= options
    image = vm.image(STACK)
    own = {*vars(image), *vars(vm.Image), *vars(vm.Image.__base__), *vars(vm.Pipeline)}
    for step in _core.steps():
        names = {parameter["name"].replace("-", "_") for parameter in step["parameters"]}
        # The unit of a spacing can also be written in it, as in spacing="2um".
        assert names & (options | {"data", "self"}) <= {"unit"}, step["name"]
        name = step["name"].replace("-", "_")
        assert name not in own and vm.__all__.count(name) == 1


def test_the_manual_s_examples_run():
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    variables = {}
    for code in re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
        exec(code, variables)
    same(tifffile.imread("top.tif"), variables["clean"].compute().max(0))
    assert vm.open("ratio.ome.zarr").spacing == {"z": 2, "y": 0.5, "x": 0.5}


def test_the_example_program(capsys):
    movie = np.zeros((7, 20, 20), "u2")
    movie[4] = 100
    vm.run(movie, out="movie.tif")
    runpy.run_path(str(ROOT / "examples" / "branches.py"))["main"]("movie.tif")
    assert "differs most: 4\nthe largest change: 100\n" in capsys.readouterr().out
    same(tifffile.imread("still.tif"), np.zeros((20, 20), "f4"))
