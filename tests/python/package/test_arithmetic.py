"""Operators on lazy images, and NumPy's functions of them."""

import operator
import pickle

import numpy as np
import pytest

import voxmill as vm
from voxmill._display import pipeline_text

RANDOM = np.random.default_rng(0)
STACK = RANDOM.integers(1, 50, (5, 12, 17), np.uint16)
OTHER = RANDOM.uniform(-20, 20, STACK.shape).astype("f4")
FLOATS = STACK.astype("f4")
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]


def same(image, expected):
    expected = expected.astype("u1") if expected.dtype == bool else expected
    assert isinstance(image, vm.Image)
    assert (image.shape, image.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(image.compute(), expected, strict=True)


def text(image):
    return pipeline_text(image._node)


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
def test_operators_are_numpy_s_on_floats(name):
    apply, image = getattr(operator, name), vm.image(STACK)
    same(apply(image, vm.image(OTHER)), apply(FLOATS, OTHER))
    same(apply(image, OTHER[0]), apply(FLOATS, OTHER[0]))
    for number in 7, -0.3, np.float32(2.5), np.uint8(3):
        same(apply(image, number), apply(FLOATS, number))
        same(apply(number, image), apply(number, FLOATS))


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a - (b - 1) - (a + b) / (2 * a) / (a / 3),
        lambda a, b: -(a**2) + (-a) ** 2 - -abs(b) * -2 + (+a),
        lambda a, b: a % (b // 3 * 2 + 0.5) * 1e-07,
        lambda a, b: (a > 20) == (b < 0),
        lambda a, b: ~((a > 20) | (b < 0)) ^ (a < 40) & ~~(b != 3) | False,
        lambda a, b: ((a > 9) | (b > 0)) & (a < float("inf")) & (b != float("nan")),
    ],
)
def test_nested_expressions_are_one_step(formula):
    image = formula(vm.image(STACK), vm.image(OTHER))
    same(image, formula(FLOATS, OTHER))
    assert text(image).count("expr ") == 1


def test_where():
    image = vm.image(STACK, spacing=(1, 2, 3))
    difference = image - OTHER
    picked = vm.where(difference > 9, difference, np.nan)
    same(picked, np.where(FLOATS - OTHER > 9, FLOATS - OTHER, np.nan))
    assert text(picked) == 'expr "where(a - array > 9, a - array, nan)"'
    masked = vm.where(OTHER > 0, image, 0)
    same(masked, np.where(OTHER > 0, FLOATS, 0))
    assert masked.spacing == image.spacing
    with pytest.raises(TypeError, match="no number"):
        vm.where(1, 2, 3)


def test_nesting_changes_no_value_where_precisions_mix():
    labels, doubles = STACK.astype("i4") + 2**24, OTHER.astype("f8")
    same(vm.image(STACK) * 0.1 + doubles, FLOATS * 0.1 + doubles)
    same((vm.image(labels) == 2**24 + 5) * vm.image(OTHER), (STACK == 5) * OTHER)
    between = (vm.image(labels) > 2**24 + 4) & (vm.image(labels) < 2**24 + 6)
    same(between, STACK == 5)
    assert text(between).count("expr ") == 1


def test_broadcasting():
    image = vm.image(STACK, axes="tyx")
    same(image.project("max") - image, FLOATS.max(0) - FLOATS)
    same(image * np.arange(5)[:, None, None], STACK * np.arange(5.0)[:, None, None])
    same(image - vm.image(OTHER[:, 0, 0], axes="t"), FLOATS - OTHER[:, :1, :1])
    same(image.crop(t="0:1") + OTHER, FLOATS[:1] + OTHER)
    with pytest.raises(ValueError, match="line up"):
        image + OTHER[:, 0, 0]
    with pytest.raises(ValueError, match="12"):
        image + image.crop(y="1:")


def test_what_is_no_arithmetic():
    image = vm.image(STACK)
    assert operator.eq(image, None) is False and image != "text" and {image: 1}[image] == 1
    with pytest.raises(TypeError, match="unsupported"):
        image + 1j
    for attempt in lambda: image & 15, lambda: ~image, lambda: (image > 1) ^ image:
        with pytest.raises(TypeError, match="for masks"):
            attempt()


@pytest.mark.parametrize(
    ("count", "step"),
    [
        (3000, lambda x, other: x + 0.125),
        (1500, lambda x, other: 1 - x * 0.5),
        (300, lambda x, other: abs(other - x)),
        (100, lambda x, other: x * x / (x + 2) + 0.25),
    ],
)
def test_long_chains(count, step):
    image, other, expected = vm.image(STACK), vm.image(OTHER), FLOATS
    for _ in range(count):
        image, expected = step(image, other), step(expected, OTHER)
    same(pickle.loads(pickle.dumps(image)), expected)


def test_a_sum_of_many_images():
    frames = [*OTHER, *FLOATS, *OTHER[::-1]]
    same(sum(map(vm.image, frames)), sum(frames))


@pytest.mark.parametrize(
    "call",
    [
        np.mean,
        np.median,
        np.sqrt,
        np.add.reduce,
        lambda x: np.clip(x, 5, 30),
        lambda x: np.clip(a=x, a_min=None, a_max=x[0]),
        lambda x: np.add(x, 65535),
        lambda x: np.subtract(STACK[0], x),
        lambda x: np.histogram(x, 5)[0],
        lambda x: np.where(np.greater(x, 5), x, 0),
        lambda x: np.concatenate([x, STACK, x]),
        lambda x: np.stack(x[:2]),
        lambda x: np.array(x, "f8"),
    ],
)
def test_numpy_gives_what_it_gives_on_the_array(call):
    result, expected = call(vm.image(STACK).median(3)), call(vm.median(STACK, 3))
    assert type(result) is type(expected)
    np.testing.assert_array_equal(result, expected, strict=True)


def test_numpy_writes_to_arrays_and_never_to_images():
    image, total = vm.image(STACK), np.ones(STACK.shape)
    alias = total
    total += image
    np.testing.assert_array_equal(alias, STACK + 1)
    for attempt in lambda: np.copyto(image, 0), lambda: np.clip(STACK, 0, 1, out=image):
        with pytest.raises(TypeError, match="cannot be written"):
            attempt()
