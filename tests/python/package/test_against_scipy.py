"""Every step of the package against SciPy or NumPy, on cases that Hypothesis draws from a seed."""

import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import voxmill as vm

import definitions

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)

TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]
BORDERS = st.sampled_from(["reflect", "mirror", "nearest", "wrap", "constant"])
CASES = {}


def case(*steps):
    return lambda check: CASES.update(dict.fromkeys(steps, check)) or check


@st.composite
def images(draw, shape=None, odd_values=False):
    """A z-stack, or several, as a view with strides of any sign and order."""
    lengths = st.tuples(st.integers(1, 7), st.integers(1, 19), st.integers(1, 70))
    shape = shape or draw(st.sampled_from([(), (), (2,)])) + draw(lengths)
    dtype = np.dtype(draw(st.sampled_from(TYPES)))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    if dtype.kind == "f":
        data = random.normal(0, draw(st.sampled_from([1e-3, 1, 1e6])), shape).astype(dtype)
        if odd_values and draw(st.booleans()):
            data.flat[random.integers(0, data.size, 3)] = np.nan, np.inf, -np.inf
    else:
        data = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    layout = draw(st.sampled_from([np.asarray, np.asfortranarray, np.flip]))
    return layout(data)


def computed_type(data):
    return np.float64 if data.dtype == np.float64 else np.float32


def assert_close(result, expected, data, scale=None):
    """The accuracy that is promised of computing steps."""
    assert (result.shape, result.dtype) == (expected.shape, computed_type(data))
    if scale is None:
        scale = np.abs(data.astype(float))[np.isfinite(data)].max(initial=0)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(result[~finite], expected[~finite])
    allowed = 1e-5 * np.maximum(np.abs(expected), scale)
    assert np.all((np.abs(result - expected) <= allowed)[finite])


def assert_same(result, expected):
    np.testing.assert_array_equal(result, expected, strict=True)


@case("gaussian", "subtract_background")
def filters(step, draw):
    data, border = draw(images()), draw(BORDERS)
    sigma = draw(st.tuples(*[st.sampled_from([0, 0.4, 1, 2.5, 9])] * 3))
    truncate = draw(st.sampled_from([2, 4]))
    exact = data.astype(float)
    blurred = ndimage.gaussian_filter(
        exact, sigma, mode=border, truncate=truncate, axes=(-3, -2, -1)
    )
    expected = blurred if step.name == "gaussian" else exact - blurred
    assert_close(step(data, sigma, truncate=truncate, border=border), expected, data)


@case("add", "subtract", "multiply", "divide")
def arithmetic(step, draw):
    data = draw(images(odd_values=True))
    shapes = st.sampled_from([data.shape, data.shape[-2:]])
    operand = draw(st.sampled_from([3, -0.1, 1e9]) | shapes.flatmap(images))
    expected = getattr(np, step.name)(data.astype(float), operand)
    both = np.maximum(np.abs(data.astype(float)), np.abs(np.asarray(operand, float)))
    assert_close(step(data, operand), expected, data, 0 if step.name == "divide" else both)


@case("convert")
def convert(step, draw):
    data, dtype = draw(images(odd_values=True)), np.dtype(draw(st.sampled_from(TYPES)))
    expected = data.astype(float)
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        expected = np.rint(np.nan_to_num(expected)).clip(limits.min, limits.max)
    assert_same(step(data, dtype), expected.astype(dtype))


@case("clip")
def clip(step, draw):
    data = draw(images(odd_values=True))
    low, high = draw(st.sampled_from([(0, None), (None, 100), (1, 7)]))
    assert_same(step(data, low, high), np.clip(data, low, high))


@case("crop")
def crop(step, draw):
    data = draw(images())
    key = tuple(
        draw(st.integers(-n, n - 1) | st.slices(n).filter(lambda part, n=n: range(n)[part]))
        for n in data.shape[-3:]
    )
    assert_same(step(data, **dict(zip("zyx", key, strict=True))), np.asarray(data[(..., *key)]))


@case("bin")
def binning(step, draw):
    data, op = draw(images()), draw(st.sampled_from(["mean", "sum"]))
    factors = [draw(st.integers(1, min(n, 4))) for n in data.shape[-3:]]
    counts = [n // factor for n, factor in zip(data.shape[-3:], factors, strict=True)]
    kept = data[(..., *(slice(n * factor) for n, factor in zip(counts, factors, strict=True)))]
    blocks = kept.astype(float).reshape(*data.shape[:-3], *np.ravel([counts, factors], "F"))
    assert_close(step(data, factors, op=op), getattr(blocks, op)((-5, -3, -1)), data)


@case("project")
def project(step, draw):
    data = draw(images(odd_values=True))
    op = draw(st.sampled_from(["max", "min", "sum", "mean", "std", "median", "argmax"]))
    axis = draw(st.integers(-data.ndim, -1))
    result = step(data, op, axis="tzyx"[axis])
    if op in ("max", "min"):
        assert_same(result, getattr(np, op)(data, axis))
    elif op == "argmax":
        assert_same(result, data.argmax(axis).astype(np.int32))
    else:
        assert_close(result, getattr(np, op)(data.astype(float), axis), data)


WINDOWS = st.tuples(st.sampled_from([1, 1, 1, 2, 3]), *[st.integers(1, 9)] * 2) | st.sampled_from(
    [(1, 3, 3), (1, 5, 5), (1, 7, 7), (3, 3, 3)]
)


def spread_of(data):
    return float(np.ptp(definitions.finite_values(np.append(data, 0)))) or 1.0


@case("median")
def median(step, draw):
    data, sizes, border = draw(images(odd_values=True)), draw(WINDOWS), draw(BORDERS)
    assert_same(step(data, sizes, border=border), definitions.median(data, sizes, border))


@case("outliers")
def outliers(step, draw):
    data, sizes, border = draw(images(odd_values=True)), draw(WINDOWS), draw(BORDERS)
    threshold = draw(st.sampled_from([0, 0.1, 0.4])) * spread_of(data)
    kind = draw(st.sampled_from(["bright", "dark", "both"]))
    expected = definitions.outliers(data, threshold, sizes, kind, border)
    assert_same(step(data, threshold, size=sizes, kind=kind, border=border), expected)


@case("fill_nan")
def fill_nan(step, draw):
    data, value = draw(images(odd_values=True)), draw(st.sampled_from([0, 0.1, "median"]))
    assert_same(step(data, value), definitions.fill_nan(data, value))


@case("bilateral")
def bilateral(step, draw):
    data, radius = draw(images(odd_values=True)), draw(st.integers(1, 4))
    can_flip = min(data.shape[-2:]) >= 2 * radius
    options = {
        "delta": draw(st.sampled_from([0.05, 0.3, 10])) * spread_of(data),
        "radius": radius,
        "iterations": draw(st.integers(1, 2)),
        "presmooth": draw(st.booleans()),
        "border": draw(BORDERS | st.just("flip") if can_flip else BORDERS),
    }
    sigma = draw(st.sampled_from([0.5, 2]))
    assert_close(step(data, sigma, **options), definitions.bilateral(data, sigma, **options), data)


@case("flatfield")
def flatfield(step, draw):
    data, reduce = draw(images(odd_values=True)), draw(st.sampled_from(["mean", "median", "none"]))
    frame = data.shape[-2:]
    shapes = st.sampled_from(
        [data.shape] if reduce == "none" else [frame, (3, *frame), (4, *frame)]
    )
    flat, dark = draw(shapes.flatmap(images)), draw(st.just(0.5) | shapes.flatmap(images))
    reduced = [
        getattr(np, reduce)(np.asarray(field, float), 0)
        if reduce != "none" and np.ndim(field) == 3
        else field
        for field in (flat, dark)
    ]
    low, high = draw(st.sampled_from([(None, None), (0, None), (-1, 0.75)]))
    expected = definitions.flatfield(data, *reduced).clip(low, np.inf if high is None else high)
    assert_close(step(data, flat, dark=dark, reduce=reduce, min=low, max=high), expected, data, 0)


@case("normalize")
def normalize(step, draw):
    data, to = draw(images(odd_values=True)), draw(st.sampled_from(["mean", 1, -2.5]))
    y, x = (
        slice(draw(st.integers(0, n // 2)), draw(st.integers(n // 2 + 1, n)))
        for n in data.shape[-2:]
    )
    assert_close(step(data, y=y, x=x, to=to), definitions.normalize(data, y, x, to), data, 0)


@case("neglog")
def neglog(step, draw):
    data, floor = draw(images(odd_values=True)), draw(st.sampled_from([1e-6, 0, 2.5]))
    assert_close(step(data, floor), definitions.neglog(data, floor), data, 1)


def with_finite_values(data):
    return np.isfinite(data).any()


@case("rescale")
def rescale(step, draw):
    data = draw(images(odd_values=True).filter(with_finite_values))
    dtype = np.dtype(draw(st.sampled_from(TYPES)))
    options = draw(st.sampled_from([{}, {"percentiles": (2, 90.5)}, {"min": -1, "max": 100.5}]))
    limits = definitions.percentiles(data, options.get("percentiles", (0, 100)))
    expected = definitions.rescale(data, dtype, *(options.values() if "min" in options else limits))
    result = step(data, dtype, **options)
    if dtype.kind == "f":
        assert_close(result, expected, np.zeros(1, dtype))
    else:
        assert_same(result, expected)


@case("switch_time")
def switch_time(step, draw):
    width = draw(st.sampled_from([1, 2, 4, 8]))
    shape = (
        2 * width + draw(st.integers(0, 30)),
        draw(st.integers(2, 9)),
        draw(st.integers(2, 70)),
    )
    data, direction = draw(images(shape, True)), draw(st.sampled_from(["auto", "rise", "fall"]))
    threshold = draw(st.sampled_from([0, "mean", spread_of(data) / 7]))
    result = step(data, width, direction=direction, threshold=threshold)
    time, height = definitions.switch_time(data, width, direction, threshold)
    assert result._fields == ("time", "step")
    assert_same(result.time, time)
    assert_close(result.step, height, data)


@case("histogram")
def histogram(step, draw):
    data, bins = draw(images(odd_values=True)), draw(st.sampled_from([1, 10, 256, 70000]))
    limits = draw(st.sampled_from([None, (0, 100), (-1e-3, 0.7)]))
    result = step(data, bins, range=limits)
    counts, edges = result
    wanted_counts, wanted_edges = np.histogram(definitions.finite_values(data), bins, limits)
    assert_same(counts, wanted_counts.astype(np.uint64))
    assert_same(edges, wanted_edges)
    outside = [np.sum(data < edges[:1]), np.sum(data > edges[-1:]), np.isnan(data).sum()]
    assert [result.below, result.above, result.nan] == outside


@case("stats")
def stats(step, draw):
    data = draw(images(odd_values=True).filter(with_finite_values))
    percents = draw(st.lists(st.integers(0, 100) | st.floats(0, 100), min_size=1, max_size=5))
    result, finite = step(data, percents), definitions.finite_values(data)
    assert list(result.percentiles) == definitions.percentiles(data, percents).tolist()
    odd = np.isnan(data).sum(), np.isinf(data).sum()
    assert (result.count, result.nan, result.infinite) == (finite.size, *odd)
    assert (result.min, result.max) == (finite.min(), finite.max())
    assert result.sum == pytest.approx(finite.sum(), abs=1e-12 * abs(finite).sum())
    assert result.mean == pytest.approx(finite.mean(), abs=1e-12 * abs(finite).max())
    assert result.std == pytest.approx(finite.std(), abs=1e-6 * abs(finite).max())


def test_groups_lead_a_histograms_axes(device):
    data = np.random.default_rng(1).integers(0, 9, (2, 4, 3, 5, 6), np.uint8)
    result = vm.histogram(data, 9, range=(0, 9), per="tc", axes="tzcyx", devices=device)
    counts, edges = result
    assert edges.shape == (2, 3, 10)
    np.testing.assert_array_equal(counts, (data[..., None] == np.arange(9)).sum(axis=(1, 3, 4)))


def test_more_voxels_in_one_bin_than_32_bits_count(device):
    if device != "cpu" and not any(
        found.gpu and device in (found.id, found.backend) for found in vm.devices()
    ):
        pytest.skip("too slow on a CPU's OpenCL driver")
    frame = np.full((2048, 2048), 3, np.uint8)
    frame[0, :2] = 0, 200
    data = np.broadcast_to(frame, (1025, *frame.shape))
    counts, _ = vm.histogram(data, 256, range=(0, 256), devices=device)
    assert counts[[0, 3, 200]].tolist() == [1025, data.size - 2050, 1025]
    result = vm.stats(data, [50, 100], devices=device)
    assert (result.count, result.sum) == (data.size, 3 * data.size + 1025 * 194)
    assert list(result.percentiles) == [3, 200]


@case("match")
def check_match(step, draw):
    data = draw(images())
    rows = draw(images((draw(st.integers(1, 40)), data.shape[-1])))
    index, score = step(data, rows, axis="x")
    cosines = np.nan_to_num(definitions.cosines(data, rows), nan=-2)
    best = cosines.max(axis=-1)
    assert ((index == -1) == (best == -2)).all()
    won = np.take_along_axis(cosines, index[..., None], -1)[..., 0]
    assert abs(won - best).max() <= 2e-6
    assert abs(np.nan_to_num(score, nan=-2) - best).max() <= 2e-6


@case("keyed_argmax")
def check_keyed_argmax(step, draw):
    data, random = draw(images(odd_values=True)), np.random.default_rng(0)
    keys, key_map = random.integers(0, 3, data.shape[-1]), random.integers(0, 4, data.shape[:-1])
    counts = (keys == key_map[..., None]) & (data > 0)
    expected = np.where(counts.any(axis=-1), np.where(counts, data, 0).argmax(axis=-1), -1)
    assert np.array_equal(step(data, keys, key_map, axis="x"), expected)


STEPS = [name for name in vm.__all__ if name.islower() and name in vars(vm.Pipeline.__base__)]


@pytest.mark.filterwarnings("ignore:.*z has length 1")
@pytest.mark.filterwarnings("ignore:.* pixel")
@pytest.mark.parametrize("name", CASES)
def test_step(name, device):
    def step(*arguments, **values):
        return getattr(vm, name)(*arguments, devices=device, **values)

    step.name = name

    @seeded
    @given(st.data())
    def check(data):
        CASES[name](step, data.draw)

    check()


def test_the_registry_is_all_there(voxmill):
    for step in voxmill.json("steps"):
        name = step["name"].replace("-", "_")
        assert name in STEPS
        keys = [parameter["name"].replace("-", "_") for parameter in step["parameters"]]
        for function in (getattr(vm, name), getattr(vm.Pipeline, name)):
            assert list(inspect.signature(function).parameters)[1 : len(keys) + 1] == keys
            assert function.__doc__.startswith(step["summary"])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_a_3_by_3_median_too_large_for_the_cache(dtype):
    """Such a result bypasses the cache, and rows without negatives take a shortcut."""
    frame = np.random.default_rng(0).integers(0, 120, (301, 1237)).astype(dtype)
    frame[200, ::97] = np.array(-5).astype(dtype)
    stack = np.repeat(frame[None], 130 // frame.itemsize, 0)
    assert (vm.median(stack, 3, devices="cpu") == ndimage.median_filter(frame, 3)).all()
