"""Checks the C tests' float64 reference (tests/support/reference*.c) against SciPy and NumPy."""

import ctypes
import itertools
import operator

import numpy as np
import pytest
from scipy import ndimage

TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]
BORDERS = ["reflect", "mirror", "nearest", "wrap", "constant"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class Info(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("type", ctypes.c_int),
        ("ndim", ctypes.c_int),
        ("axes", ctypes.c_char * 8),
        ("shape", ctypes.c_int64 * 6),
        ("spacing", ctypes.c_double * 6),
        ("unit", ctypes.c_char * 32),
    )


class Image(ctypes.Structure):
    _fields_ = (("info", Info), ("data", ctypes.c_void_p))


class Result(ctypes.Structure):
    _fields_ = (
        ("info", Info),
        ("values", ctypes.POINTER(ctypes.c_double)),
        ("magnitudes", ctypes.POINTER(ctypes.c_double)),
        ("precision", ctypes.c_double),
        ("zeros_are_equal", ctypes.c_bool),
    )


def image_of(array, axes=None):
    assert array.flags.c_contiguous
    axes = axes or "tzyx"[4 - array.ndim :]
    info = Info(0, TYPES.index(array.dtype.name), array.ndim, axes.encode(), array.shape)
    return ctypes.byref(Image(info, array.ctypes.data))


class Expected:
    """One result of the reference."""

    def __init__(self, library, result):
        self.library, self.result = library, result
        self.type = TYPES[result.info.type]
        self.axes = result.info.axes.decode()
        shape = result.info.shape[: result.info.ndim]
        count = int(np.prod(shape))
        self.values = np.reshape(result.values[:count], shape)
        self.magnitudes = np.reshape(result.magnitudes[:count], shape)

    def __del__(self):
        self.library.reference_free(ctypes.byref(self.result))

    def accepts(self, values):
        array = np.array(values, self.type)
        difference = ctypes.create_string_buffer(1024)
        return self.library.reference_accepts(
            ctypes.byref(self.result), image_of(array, self.axes), difference
        )


@pytest.fixture(scope="module")
def reference(voxmill):
    """reference(step, array) gives an Expected, or None where the step must refuse the array."""
    path = voxmill.path.parent / "tests" / "libreference.so"
    if not path.exists():
        pytest.fail(f"{path} is missing: configure with -DVOXMILL_TESTS=ON and build")
    library = ctypes.CDLL(str(path))
    library.reference_compute.restype = library.reference_accepts.restype = ctypes.c_bool

    def compute(step, array, axes=None, operand=None, operand_axes=None):
        result = Result()
        other = None if operand is None else image_of(operand, operand_axes)
        suits = library.reference_compute(
            step.encode(), image_of(array, axes), other, ctypes.byref(result)
        )
        return Expected(library, result) if suits else None

    return compute


def noise(shape, dtype="float64", odd=False):
    """Whole numbers with many ties, or fractions; `odd` adds NaN and both infinities."""
    random = np.random.default_rng(list(shape))
    if np.dtype(dtype).kind != "f":
        return random.integers(0, 9, shape).astype(dtype)
    array = random.normal(0, 100, shape).astype(dtype)
    if odd:
        array.flat[random.integers(0, array.size, 3)] = [np.nan, np.inf, -np.inf]
    return array


def computed_type(dtype):
    return "float64" if dtype == "float64" else "float32"


def assert_close(expected, values, dtype):
    assert expected.type == dtype
    assert expected.values.shape == np.shape(values)
    np.testing.assert_allclose(expected.values, values, rtol=1e-12, atol=1e-11)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 1), (5, 7, 11), (3, 29, 31)])
@pytest.mark.parametrize(
    ("text", "sigmas", "truncate"),
    [
        ("1.5", (0, 1.5, 1.5), 4),
        ("0,2", (0, 0, 2), 4),
        ("1,0.1,9", (1, 0.1, 9), 4),
        ("0.625,2,0 truncate=2.4", (0.625, 2, 0), 2.4),
    ],
)
def test_filters(reference, text, sigmas, truncate, shape, border):
    for data in noise(shape, "int16"), noise(shape), noise(shape, "float32", odd=True):
        wide, dtype = data.astype(float), computed_type(data.dtype)
        blurred = ndimage.gaussian_filter(wide, sigmas, mode=border, truncate=truncate)
        assert_close(reference(f"gaussian {text} border={border}", data), blurred, dtype)
        step = f"subtract-background {text} border={border}"
        assert_close(reference(step, data), wide - blurred, dtype)


@pytest.mark.parametrize(
    ("axes", "sigmas"),
    [("tzyx", (0, 1, 2, 3)), ("tcyx", (1, 0, 2, 3)), ("xyzt", (3, 2, 1, 0)), ("zxc", (1, 3, 0))],
)
def test_sigmas_follow_the_axis_letters(reference, axes, sigmas):
    data = noise((4, 5, 6, 7)[: len(axes)])
    blurred = ndimage.gaussian_filter(data, sigmas)
    assert_close(reference("gaussian 1,2,3", data, axes), blurred, "float64")


def test_the_error_allowed_comes_from_the_window_alone(reference):
    data = noise((9, 30))
    largest = ndimage.maximum_filter(abs(data), (3, 9))
    np.testing.assert_array_equal(reference("gaussian 0.25,1", data).magnitudes, largest)


@pytest.mark.parametrize("op", ["max", "min", "sum", "mean", "std", "median", "argmax"])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32", "float64"])
def test_project(reference, op, dtype):
    data = noise((1, 4, 5, 6), dtype, odd=True)
    result_type = {"max": dtype, "min": dtype, "argmax": "int32"}.get(op, computed_type(dtype))
    for position, letter in enumerate("tzyx"):
        expected = reference(f"project {op} axis={letter}", data)
        assert_close(expected, getattr(np, op)(data.astype(float), position), result_type)
        assert expected.axes == "tzyx".replace(letter, "")


def test_projections_of_zeros(reference):
    zeros = np.array([[-0.0, 0.0], [0.0, -0.0]])
    assert not np.signbit(reference("project max axis=y", zeros).values).any()
    assert np.signbit(reference("project min axis=y", zeros).values).all()
    assert reference("project argmax axis=y", zeros).values.tolist() == [0, 0]


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide"])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
def test_arithmetic(reference, name, dtype):
    function, data = getattr(np, name), noise((2, 3, 4, 5), dtype, odd=True)
    wide, result_type = data.astype(float), computed_type(dtype)
    assert_close(reference(f"{name} -0.1", data), function(wide, -0.1), result_type)
    for axes, shape, aligned in [
        ("yx", (4, 5), (4, 5)),
        ("tyx", (2, 4, 5), (2, 1, 4, 5)),
        ("tzyx", (1, 3, 4, 5), (1, 3, 4, 5)),
        ("tzyx", data.shape, data.shape),
    ]:
        operand = noise(shape, "int16")
        expected = reference(f"{name} other", data, operand=operand, operand_axes=axes)
        assert_close(expected, function(wide, operand.reshape(aligned)), result_type)


@pytest.mark.parametrize("dtype", TYPES)
def test_convert(reference, dtype):
    sizes = [0.1, 0.5, 1.5, 2.5, 127.5, 254.5, 65535.5, 2**24 + 1, 2**31, 2**32, 1e60, np.inf]
    data = np.array([*sizes, *map(operator.neg, sizes), np.nan])
    wanted = data
    if np.dtype(dtype).kind != "f":
        wanted = np.clip(np.rint(np.nan_to_num(data)), np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert_close(reference(f"convert {dtype}", data), wanted.astype(dtype), dtype)


def test_clip(reference):
    floats, whole = noise((7, 9), "float32", odd=True), noise((7, 9), "uint8")
    assert_close(reference("clip 0.1 max=50", floats), np.clip(floats, 0.1, 50), "float32")
    assert_close(reference("clip max=-3", floats), np.minimum(floats, -3), "float32")
    assert_close(reference("clip min=1.2 max=6.8", whole), np.clip(whole, 2, 6), "uint8")
    assert_close(reference("clip 300", whole), np.full_like(whole, 255), "uint8")


def test_crop(reference):
    data = noise((3, 5, 2), "float32")
    ends = [None, -9, -5, -2, 0, 1, 4, 5, 9]
    for parts in itertools.product(ends, ends, [None, 2, 7, -1, -3]):
        text = ":".join("" if part is None else str(part) for part in parts)
        expected, wanted = reference(f"crop y={text}", data), data[:, slice(*parts)]
        if wanted.size:
            assert_close(expected, wanted, "float32")
        else:
            assert expected is None
    assert_close(reference("crop z=-3 y=1: x=1", data), data[-3, 1:, 1], "float32")
    assert reference("crop z=3", data) is None
    assert reference("crop z=-4", data) is None


@pytest.mark.parametrize("op", ["mean", "sum"])
def test_bin(reference, op):
    data = noise((5, 7, 9), "float32", odd=True)
    blocks = data[:4, :6, :8].astype(float).reshape(2, 2, 2, 3, 2, 4)
    assert_close(
        reference(f"bin 2,3,4 op={op}", data), getattr(np, op)(blocks, (1, 3, 5)), "float32"
    )
    assert reference(f"bin 8 op={op}", data) is None


def test_wrong_results_are_rejected(reference):
    data = np.array([1000, 0, np.nan, np.inf], "float32")
    computed, selected = reference("add 0", data), reference("crop x=:", data)
    assert computed.accepts([1000.009, 0, np.nan, np.inf])
    assert selected.accepts(data)
    for position, wrong in [(0, 1000.011), (0, np.nan), (0, np.inf), (1, 1e-30), (2, 0), (3, 3e38)]:
        values = data.copy()
        values[position] = wrong
        assert not computed.accepts(values)
    assert not selected.accepts([1000.0001, 0, np.nan, np.inf])
    assert not selected.accepts([1000, -0.0, np.nan, np.inf])
