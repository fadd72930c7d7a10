"""The step expr against Python's grammar and NumPy's arithmetic."""

import ast
import functools
import itertools
import operator
import os
import random

import numpy as np
import pytest
import tifffile

from command_helpers import save

FLOATS = [np.float32, np.float64]
CAPS = ("--memory", "2M", "--device-memory", "256K")

EXACT_OF_ONE = ["abs", "sqrt", "floor", "ceil", "round", "isnan", "isfinite"]
FUNCTIONS = {
    name: getattr(np, name) for name in [*EXACT_OF_ONE, "exp", "log", "log10", "sin", "cos"]
} | {
    "atan2": np.arctan2,
    "where": lambda condition, yes, no: np.where(condition != 0, yes, no),
    # Between 0 and -0, NumPy's choice depends on the processor. expr takes the first.
    "min": lambda *all: functools.reduce(lambda x, y: np.where(x == y, x, np.minimum(x, y)), all),
    "max": lambda *all: functools.reduce(lambda x, y: np.where(x == y, x, np.maximum(x, y)), all),
    "clip": lambda x, low, high: FUNCTIONS["min"](FUNCTIONS["max"](x, low), high),
}
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda x, y: x ** (y if y.ndim else y.item()),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def numpy_value(text, dtype, **images):
    """Python parses the text and NumPy computes it: in float64 where it is constant."""
    names = {"pi": np.pi, "nan": np.nan, "inf": np.inf} | images

    def apply(function, *arguments):
        precision = dtype if any(map(np.ndim, arguments)) else np.float64
        return function(*(np.asarray(each).astype(precision) for each in arguments))

    def value(node):
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return names[node.id]
            case ast.Call():
                return apply(FUNCTIONS[node.func.id], *map(value, node.args))
            case ast.UnaryOp(op=ast.UAdd()):
                return value(node.operand)
            case ast.UnaryOp():
                return apply(OPERATORS[type(node.op)], value(node.operand))
            case ast.BinOp():
                return apply(OPERATORS[type(node.op)], value(node.left), value(node.right))
            case ast.BoolOp():
                function = functools.partial(apply, OPERATORS[type(node.op)])
                return functools.reduce(function, map(value, node.values))
        pairs = itertools.pairwise(map(value, [node.left, *node.comparators]))
        masks = (apply(OPERATORS[type(op)], *xy) for op, xy in zip(node.ops, pairs, strict=True))
        return functools.reduce(np.logical_and, masks)

    with np.errstate(all="ignore"):
        result = np.asarray(value(ast.parse(text, mode="eval").body))
        result = result.astype(np.uint8 if result.dtype == bool else dtype)
    return np.broadcast_to(result, np.broadcast_shapes(*map(np.shape, images.values())))


def assert_same_bits(result, expected, text=""):
    """Every NaN must be the usual one."""
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape), text
    if expected.dtype.kind == "f":
        expected = np.where(np.isnan(expected), np.nan, expected)
    bits = f"u{result.itemsize}"
    wrong = np.flatnonzero(result.view(bits) != expected.view(bits))[:5]
    assert not wrong.size, f"{text} at {wrong}: {result.flat[wrong]}, not {expected.flat[wrong]}"


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def compute(voxmill, device):
    """The results of several expressions, from one job, of `a` and the named images."""

    def run_job(texts, a, *options, on=device, env=None, **images):
        np.save("a.npy", a)
        steps = ["as data"]
        for name, image in images.items():
            np.save(f"{name}.npy", image)
            steps.append(f"from {name}.npy ! as {name}")
        steps += [f"from data ! expr '{text}' ! write {n}.npy" for n, text in enumerate(texts)]
        options = ("--devices", on, "--overwrite", *options)
        voxmill("run", "a.npy", "-o", "last.npy", *options, " ! ".join(steps), env=env)
        return [np.load(f"{n}.npy") for n in range(len(texts))]

    return run_job


@pytest.fixture
def check(compute):
    def compare(texts, dtype, a, *options, **images):
        indices = dict(zip(("ix", "iy", "iz"), np.indices(a.shape)[::-1], strict=False))
        for text, result in zip(texts, compute(texts, a, *options, **images), strict=True):
            assert_same_bits(result, numpy_value(text, dtype, a=a, **indices, **images), text)

    return compare


def special_pairs(dtype):
    """Two frames that hold every pair of awkward numbers."""
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-30, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 1e7 + 1]
    sizes += [1 / info.eps - 0.5, 1 / info.eps + 1, 1e30, info.max, np.inf, np.nan]
    numbers = np.array(sizes + [-size for size in sizes], dtype)
    return np.meshgrid(numbers, numbers)


def any_bits(rng, dtype, shape):
    return np.frombuffer(rng.bytes(np.prod(shape) * dtype().itemsize), dtype).reshape(shape)


SYMBOLS = ["+", "-", "*", "/", "//", "%", "<", "<=", ">", ">=", "==", "!=", "and", "or"]
EXACT = [f"a {symbol} b" for symbol in SYMBOLS]
EXACT += [f"{name}(a)" for name in EXACT_OF_ONE]
EXACT += ["a", "-a", "not a", "a ** 2", "a ** 0.5", "a ** -1", "1 - a", "b - a", "2 / a"]
EXACT += ["min(a, b)", "max(a, b, 1,)", "max(0, a)", "max(a, 0)", "min(-0.0, a)", "min(a, nan)"]
EXACT += ["clip(a, 0, 2)", "clip(a, 2, 1)", "clip(a, b, 2)", "where(a, b, -b)", "b // a", "b % a"]
EXACT += ["a * (0.1 + 0.6)", "a + 1e40 / 1e39", "a * 1e-50", "1_000.5e-1 + .5 + 2.", "1 < 2"]


@pytest.mark.parametrize("dtype", FLOATS)
def test_arithmetic_equals_numpys(check, dtype):
    rng = np.random.default_rng(1)
    a, b = special_pairs(dtype)
    shape = (40, a.shape[1])
    divisors = rng.normal(0, 3, shape).astype(dtype)
    multiples = divisors * rng.integers(-(10**7), 10**7, shape).astype(dtype)
    a = np.concatenate([a, any_bits(rng, dtype, shape), multiples])
    b = np.concatenate([b, any_bits(rng, dtype, shape), divisors])
    # A job has at most 32 outputs.
    for texts in EXACT[::2], EXACT[1::2]:
        check(texts, dtype, a, b=b)


def random_text(rng, names, depth):
    """Mostly without brackets, so that precedence decides."""

    def part():
        return random_text(rng, names, depth - rng.choice((1, 1, 2)))

    if depth <= 0:
        return rng.choice([*names, *names, "ix", "iy", "iz", "2", "0.1", "pi"])
    form = rng.choice(
        ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} // {}", "{} % {}", "-{}", "+{}"] * 2
        + ["({}) * ({})", "({}) - ({})", "({}) ** 2", "abs({}) ** 0.5", "floor({})", "round({})"]
        + ["({} < {} <= {})", "({} > {} or not {} == {} and {})", "where({} >= {}, {}, {})"]
        + ["min({}, {})", "max({}, {}, {})", "clip({}, {}, {})"]
    )
    return form.format(*(part() for _ in range(form.count("{}"))))


@pytest.mark.parametrize("kind", [np.int16, np.int32])
def test_random_expressions_of_many_images_under_caps(check, kind):
    rng = np.random.default_rng(2)
    shape = (3, 37, 210)
    images = {
        "b": rng.integers(-9, 9, shape).astype(kind),
        "c": rng.normal(0, 5, shape[1:]).astype(np.float32),
        "d": rng.integers(0, 9, shape[1:]).astype(np.uint8),
        "e": rng.normal(0, 5, (3, 1, 1)).astype(np.float32),
        "f": rng.normal(0, 5, (1, 210)).astype(np.float32),
        "g": rng.integers(0, 999, (37, 1)).astype(np.uint16),
    }
    dice = random.Random(str(kind))
    texts = [random_text(dice, ["a", *images], 1 + n % 4) for n in range(24)]
    texts += ["a + b + c + d + e + f + g", "(a - b) * e / (c - d + f) + (g - c) * (d + f) * iz"]
    a = rng.integers(-50, 50, shape).astype(kind)
    check(texts, np.float32 if kind == np.int16 else np.float64, a, *CAPS, **images)


def test_a_bushy_or_long_expression_is_right(check, compute):
    bushy = "(a - ix)"
    for level in range(7):
        bushy = f"({bushy} {'*-+'[level % 3]} {bushy.replace('x', 'y', level)} / {level + 2})"
    cases = "".join(f"where(a < {n}, a * {n}, " for n in range(60)) + "0" + ")" * 60
    a = np.random.default_rng(3).uniform(0, 70, (5, 9)).astype(np.float32)
    check([bushy, cases, "a" + "*3-1" * 20], np.float32, a)
    (longest,) = compute(["+".join("a" * 2048)], a)
    assert_same_bits(longest, functools.reduce(operator.add, [a] * 2048))


def hard_arguments(dtype):
    """Pairs of any size, and near the places where a function loses digits."""
    rng = np.random.default_rng(4)
    shape = (8, 1000)
    limit = -np.log(np.finfo(dtype).smallest_subnormal)
    near_one = 1 + rng.uniform(-0.5, 0.5, shape) * 2.0 ** -rng.integers(0, 22, shape)
    quarters = np.rint(2 ** rng.uniform(0, 40, shape)) * np.arccos(np.longdouble(0))
    # The numbers of each type that are nearest to a multiple of pi/2.
    quarters[0, 0] = 16367173 * 2.0**72 if dtype == np.float32 else 6381956970095103 * 2.0**797
    angles = rng.uniform(-8, 8, shape)
    with np.errstate(all="ignore"):
        anything = any_bits(rng, dtype, shape)
        pairs = [
            (anything, any_bits(rng, dtype, shape)),
            (np.abs(anything), rng.uniform(-limit, limit, shape) / np.log(np.abs(anything))),
            (near_one, rng.uniform(-limit, limit, shape) / np.log(near_one)),
            (rng.uniform(-limit, limit, shape), rng.integers(-9, 9, shape)),
            (quarters, angles),
            (angles, angles * rng.uniform(-3, 3, shape)),
            [np.resize(side, shape) for side in special_pairs(dtype)],
        ]
        return [np.concatenate([pair[n].astype(dtype) for pair in pairs]) for n in (0, 1)]


ROUNDED = ["exp(a)", "log(a)", "log10(a)", "sin(a)", "cos(a)", "atan2(a, b)", "a ** b"]


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_are_within_2_ulp_and_alike_everywhere(compute, dtype):
    a, b = hard_arguments(dtype)
    results = compute(ROUNDED, a, b=b)
    plain = compute(ROUNDED, a, b=b, on="cpu", env=os.environ | {"VOXMILL_SIMD": "sse2"})
    assert np.finfo(np.longdouble).nmant >= 63
    for text, result, other in zip(ROUNDED, results, plain, strict=True):
        assert_same_bits(result, other, text)
        exact = numpy_value(text, np.longdouble, a=a, b=b)
        with np.errstate(all="ignore"):
            rounded = exact.astype(dtype)
            is_special = ~np.isfinite(rounded) | (exact == 0)
            assert_same_bits(result[is_special], rounded[is_special], text)
            ulp = np.maximum(
                np.ldexp(np.longdouble(1), np.frexp(exact)[1] - 1 - np.finfo(dtype).nmant),
                np.finfo(dtype).smallest_subnormal,
            )
            assert (np.abs(result - exact) / ulp)[~is_special].max() <= 2, text


def test_whole_powers_and_logarithms_are_exact(compute):
    a = np.arange(-20, 21, dtype=np.float32)[None]
    cubes, twos, digits = compute(["a ** 3", "2 ** a", "log10(10 ** floor(abs(a) / 2))"], a)
    assert_same_bits(cubes, a * a * a)
    assert_same_bits(twos, np.ldexp(np.float32(1), a.astype(int)))
    assert_same_bits(digits, np.abs(a) // 2)


@pytest.fixture
def run(voxmill, device):
    def run_job(*words):
        voxmill("run", "in.tif", "-o", "out.tif", "--devices", device, "--overwrite", *words)
        return tifffile.imread("out.tif")

    return run_job


def test_indices_are_those_of_the_whole_image(run):
    save("in.tif", np.zeros((3, 4, 150, 700), np.uint8), "TZYX")
    t, z, y, x = np.indices((3, 4, 150, 700), np.float32)
    code = x + 700 * (y + 150 * (z + 4 * t))
    text = "expr 'ix + 700 * (iy + 150 * (iz + 4 * it))'"
    assert_same_bits(run(*CAPS, text), code)
    assert_same_bits(run(*CAPS, f"{text} ! crop t=1: y=5::2 x=3:"), code[1:, :, 5::2, 3:])
    assert_same_bits(run(*CAPS, f"{text} ! add 1 ! project max"), code[:, -1] + 1)
    assert_same_bits(run(*CAPS, "crop t=1: z=2 y=9: ! expr 'it + iy'"), (t + y)[:2, 0, :-9])


def test_a_frame_broadcasts_to_a_named_stack(run):
    movie = save("in.tif", np.random.default_rng(5).integers(1, 99, (4, 6, 7), np.uint16), "TYX")
    expected = movie.astype(np.float32) / movie.max(0) + np.arange(4, dtype="f4")[:, None, None]
    assert_same_bits(run("as movie ! project max ! expr 'movie / a + it'"), expected)


def test_the_command_takes_a_leading_minus_and_an_equals_sign(run):
    a = save("in.tif", np.arange(12, dtype=np.uint8).reshape(3, 4))
    assert_same_bits(run("expr", "-a*2", "!", "expr", "a==-4"), (a == 2).astype(np.uint8))


def test_simple_expressions_fuse_into_a_filter(voxmill):
    save("in.tif", np.zeros((4, 6, 7), np.uint16))

    steps = "gaussian 1 ! expr 'clip(1 - a / 3, 0, 1)' ! expr 'a * a' ! add 1"
    plan = voxmill("run", "in.tif", "-o", "out.tif", "--devices", "cpu", "--explain", steps)
    assert "gaussian + expr ! expr + add\n" in plan.stdout


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("expr 'a - drak'", "column 5 of 'a - drak': unknown name 'drak'"),
        ("expr 'log * 2'", "log is a function"),
        ("expr 'a + it'", "column 5 of 'a + it': the image, 4 x 6 x 7 (zyx), has no t axis"),
        ("as a ! add 1 ! expr 'a * 2'", "a is both the current image and a named result"),
        ("as pi ! add 1 ! expr 'a * pi'", "pi is both a constant and a named result"),
        ("as ix ! add 1 ! expr 'a * ix'", "ix is both an index and a named result"),
        ("as b ! crop x=1: ! expr 'a * b'", "b is 4 x 6 x 7 (zyx) but the image is 4 x 6 x 6"),
        ("expr a + 1", "put text with spaces in quotes"),
    ],
)
def test_wrong_names_are_refused(voxmill, steps, words):
    save("in.tif", np.zeros((4, 6, 7), np.uint16))
    assert words in voxmill.error("run", "in.tif", "-o", "out.tif", steps, status=2)


def test_a_result_may_have_a_functions_name(run):
    a = save("in.tif", np.random.default_rng(6).integers(1, 99, (4, 6, 7), np.uint16))
    result = run("as raw ! project max ! as max ! from raw ! expr 'max(a, 50) / max'")
    assert_same_bits(result, np.maximum(a, 50).astype(np.float32) / a.max(0))


def test_an_index_needs_axes_that_are_known(voxmill):
    np.save("rgb.npy", np.zeros((20, 20, 3), np.uint8))
    assert "--axes yxc" in voxmill.error("run", "rgb.npy", "-o", "o.npy", "expr ix", status=2)
