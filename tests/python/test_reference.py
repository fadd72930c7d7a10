"""Checks the C tests' float64 references (tests/steps/*.c) against SciPy and NumPy."""

import ctypes
import itertools
import operator

import numpy as np
import pytest
from scipy import ndimage

import definitions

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
def library(voxmill):
    path = voxmill.path.parent / "tests" / "libreference.so"
    if not path.exists():
        pytest.fail(f"{path} is missing: configure with -DVOXMILL_TESTS=ON and build")
    library = ctypes.CDLL(str(path))
    library.reference_compute.restype = library.reference_accepts.restype = ctypes.c_bool
    return library


@pytest.fixture(scope="module")
def reference(library):
    """reference(step, array) gives an Expected, or None where the step must refuse the array."""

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


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (1, 2, 2), (1, 3, 3), (1, 4, 7), (3, 3, 3), (2, 1, 5)]
)
def test_median_is_scipys(reference, sizes, border):
    for data in noise((5, 7, 11), "int16"), noise((5, 7, 11), "float32"):
        expected = reference("median {},{},{} border={}".format(*sizes, border), data)
        assert_close(expected, ndimage.median_filter(data, sizes, mode=border), data.dtype)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 1), (3, 2, 4), (2, 9, 11)])
@pytest.mark.parametrize("sizes", [(1, 2, 1), (1, 3, 3), (4, 15, 12)])
def test_medians_with_odd_values_and_large_windows(reference, sizes, shape, border):
    size = ",".join(map(str, sizes))
    for data in noise(shape, "uint8"), noise(shape, odd=True):
        wanted = definitions.median(data, sizes, border)
        assert_close(reference(f"median {size} border={border}", data), wanted, data.dtype)
        for kind in ("bright", "dark", "both"):
            expected = reference(f"outliers 2 size={size} kind={kind} border={border}", data)
            assert_close(expected, definitions.outliers(data, 2, sizes, kind, border), data.dtype)


def test_medians_order_the_zeros(reference):
    medians = reference("median 1,3", np.array([[0.0, -0.0, 0.0, -0.0, -0.0]])).values
    assert np.signbit(medians).tolist() == [[False, False, True, True, True]]


@pytest.mark.parametrize("value", [0, -0.1, "median"])
def test_fill_nan(reference, value):
    data = noise((2, 7, 9), "float32", odd=True)
    data[1, :3, :4] = np.nan
    assert_close(reference(f"fill-nan {value}", data), definitions.fill_nan(data, value), "float32")


@pytest.mark.parametrize("border", [*BORDERS, "flip"])
@pytest.mark.parametrize("presmooth", [False, True])
def test_bilateral(reference, border, presmooth):
    step = f"bilateral 1.1 delta=70 iterations=2 presmooth={presmooth} border={border}".lower()
    for data in noise((2, 6, 9), "int16"), noise((9, 25, 7), odd=True):
        wanted = definitions.bilateral(data, 1.1, 70, 3, 2, presmooth, border)
        assert_close(reference(step, data), wanted, computed_type(data.dtype))
    assert (reference(step, noise((5, 9))) is None) == (border == "flip")


def test_bilateral_gives_the_known_vector_and_tends_to_the_gaussian(reference):
    rows = np.array([[0.0, 10, 20, 100, 110, 120]] * 4)
    found = reference("bilateral 1.5 delta=15 radius=2 border=flip presmooth=true", rows).values
    known = [18.127508, 32.560615, 41.969715, 78.030285, 87.439385, 101.872492]
    np.testing.assert_allclose(found, [known] * 4, atol=1e-6)
    blurred = ndimage.gaussian_filter(noise((9, 11)), 2, radius=5)
    assert_close(reference("bilateral 2 delta=1e30", noise((9, 11))), blurred, "float64")


def test_flatfield(reference):
    data, flats = noise((3, 2, 4, 5), "uint16"), noise((4, 2, 4, 5), "int16")
    for reduce in ("mean", "median"):
        step, combine = f"flatfield flats dark=4 reduce={reduce}", getattr(np, reduce)
        for axes, pooled in (("zcyx", 0), ("tzyx", (0, 1))):
            wanted = definitions.flatfield(data, combine(flats, axis=pooled), 4)
            assert_close(reference(step, data, "zcyx", flats, axes), wanted, "float32")
    expected = reference("flatfield 7 dark=darks reduce=none min=0 max=2", data, operand=flats[:3])
    assert_close(expected, definitions.flatfield(data, 7, flats[:3]).clip(0, 2), "float32")


@pytest.mark.parametrize("to", ["mean", -2.5])
def test_normalize(reference, to):
    data = noise((2, 3, 6, 7)) + 1000
    wanted = definitions.normalize(data, slice(1, 4), slice(-3, None), to)
    assert_close(reference(f"normalize y=1:4 x=-3: to={to}", data), wanted, "float64")
    by_channel = reference(f"normalize y=1:4 x=-3: to={to}", data, "ctyx")
    assert_close(by_channel, wanted, "float64")


def test_neglog(reference):
    data = noise((7, 9), "float32", odd=True)
    assert_close(reference("neglog", data), definitions.neglog(data), "float32")
    assert_close(reference("neglog 0", data), definitions.neglog(data, 0), "float32")


@pytest.mark.parametrize("dtype", TYPES)
def test_rescale(reference, dtype):
    data = noise((2, 9, 11), odd=True)
    for options, percents in (("", [0, 100]), ("percentiles=10,75.5", [10, 75.5])):
        wanted = [
            definitions.rescale(channel, dtype, *definitions.percentiles(channel, percents))
            for channel in data
        ]
        expected = reference(f"rescale {dtype} {options}", data, "cyx")
        assert_close(expected, np.array(wanted, dtype), dtype)
    wanted = definitions.rescale(data, dtype, -5, definitions.percentiles(data, 100))
    assert_close(
        reference(f"rescale {dtype} min=-5 per=none", data, "cyx"), wanted.astype(dtype), dtype
    )


@pytest.mark.parametrize("direction", ["auto", "rise", "fall"])
@pytest.mark.parametrize("threshold", [0, 2.5, "mean"])
def test_switch_time(reference, direction, threshold):
    step = f"switch-time 4 direction={direction} threshold={threshold}"
    for data in noise((2, 13, 3, 4, 5), "uint8"), noise((2, 13, 3, 4, 5), odd=True):
        times, steps = zip(
            *(definitions.switch_time(m, 4, direction, threshold) for m in data), strict=True
        )
        assert_close(reference(f"{step} result=time", data, "ctzyx"), times, "int32")
        assert_close(
            reference(f"{step} result=step", data, "ctzyx"), steps, computed_type(data.dtype)
        )
    assert reference(step, noise((7, 2, 2))) is None


class Measurement(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("kind", ctypes.c_int),
        ("nan", ctypes.c_uint64),
        ("bins", ctypes.c_int64),
        *((name, ctypes.c_double) for name in ("low", "step", "high")),
        ("counts", ctypes.POINTER(ctypes.c_uint64)),
        *((name, ctypes.c_uint64) for name in ("below", "above", "count", "infinite")),
        *((name, ctypes.c_double) for name in ("min", "max", "sum", "mean", "std")),
        ("percentile_count", ctypes.c_size_t),
        *((name, ctypes.POINTER(ctypes.c_double)) for name in ("percents", "percentiles")),
        *((name, ctypes.POINTER(ctypes.c_double)) for name in ("edges", "densities")),
    )


class Measurements(ctypes.Structure):
    _fields_ = (("count", ctypes.c_int64), ("groups", ctypes.POINTER(Measurement)))


@pytest.fixture
def measure(library):
    """measure(step, array) gives a list of groups, which is empty where the step must refuse."""
    results = []

    def compute(step, array, axes=None):
        results.append(result := Measurements())
        library.reference_measure(step.encode(), image_of(array, axes), ctypes.byref(result))
        return result.groups[: result.count]

    yield compute
    for result in results:
        library.measurements_free(ctypes.byref(result))


@pytest.mark.parametrize("bins", [1, 7, 5000, 1000000])
@pytest.mark.parametrize("limits", [None, (-0.1, 0.7)])
def test_histogram(measure, bins, limits):
    edges = np.linspace(-0.1, 0.7, bins + 1)[:: 1 + bins // 10000]
    near = np.concatenate([edges, np.nextafter(edges, -1), np.nextafter(edges, 1)])
    step = f"histogram {bins}" + (" range=-0.1,0.7" if limits else "")
    for data in near, near.astype("float32"), noise((99,), odd=True), np.full(3, 0.5):
        (found,) = measure(step, data)
        counts, edges = np.histogram(definitions.finite_values(data), bins, limits)
        np.testing.assert_array_equal(found.counts[: found.bins], counts)
        assert (found.low, found.high, found.nan) == (edges[0], edges[-1], np.isnan(data).sum())
        assert (found.below, found.above) == (np.sum(data < edges[:1]), np.sum(data > edges[-1:]))


def test_histogram_by_width_and_channel(measure):
    data = noise((50, 2), "uint8") * np.uint8([1, 3])
    for found, channel in zip(measure("histogram width=2", data, "xc"), data.T, strict=True):
        wanted = np.bincount((channel - channel.min()) // 2, minlength=13)
        assert found.counts[: found.bins] == wanted.tolist()
    assert measure("histogram 1000 range=1e15,1.00000000000001e15", data) == []


@pytest.mark.parametrize("length", [1, 10, 100, 1003])
def test_stats(measure, length):
    data = noise((2, length), "float32", odd=length > 3)
    percents = [0, 1e-9, 7, 10, 29, 50, 57, 58, 70, 99.9, 100]
    groups = measure(f"stats {','.join(map(str, percents))} per=t", data, "tx")
    for found, row in zip(groups, data, strict=True):
        finite = definitions.finite_values(row)
        assert found.percentiles[: len(percents)] == definitions.percentiles(row, percents).tolist()
        assert (found.count, found.infinite) == (finite.size, np.isinf(row).sum())
        for name in ("min", "max", "sum", "mean", "std"):
            assert getattr(found, name) == pytest.approx(getattr(finite, name)(), rel=1e-12)
