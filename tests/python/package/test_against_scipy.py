"""Every step of the package against SciPy or NumPy, on cases that Hypothesis draws from a seed."""

import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import voxmill as vm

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


STEPS = [name for name in vm.__all__ if name.islower() and name in vars(vm.Pipeline.__base__)]


@pytest.mark.filterwarnings("ignore:.*z has length 1")
@pytest.mark.parametrize("name", STEPS)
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
