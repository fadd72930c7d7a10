"""Morphology, moments, derivatives, the rolling ball and thresholds, against their oracles."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from object_helpers import TYPES, noise_of, run, run_capped, smooth_noise
from scipy import ndimage as ndi
from skimage import filters

import voxmill as vm

equal = np.testing.assert_array_equal
SCIPY_PADS = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}


def ball(*radii):
    offsets = np.meshgrid(*(np.arange(-int(r), int(r) + 1) for r in radii), indexing="ij")
    return sum((d / max(r, 0.5)) ** 2 for d, r in zip(offsets, radii, strict=True)) <= 1 + 1e-12


WINDOWS = {
    "3": np.ones((1, 3, 3), bool),
    "7,1,9": np.ones((7, 1, 9), bool),
    "3,11,5": np.ones((3, 11, 5), bool),
    "radius=1,1,1": ball(1, 1, 1),
    "radius=4.5": ball(0, 4.5, 4.5),
    "radius=2,0.5,5": ball(2, 0.5, 5),
}


def eroded(data, footprint):
    values = np.where(np.isnan(data), np.inf, data)
    lowest = ndi.minimum_filter(values, footprint=footprint, mode="constant", cval=np.inf)
    return np.where(np.isnan(data), np.nan, lowest)


def dilated(data, footprint):
    return -eroded(-data, footprint)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("window", WINDOWS)
def test_morphology(device, dtype, window):
    data, footprint = noise_of(dtype, (9, 23, 71)), WINDOWS[window]
    if data.dtype.kind == "f":
        data.flat[::97] = np.nan
    exact = data.astype(float)
    opened = dilated(eroded(exact, footprint), footprint)
    closed = eroded(dilated(exact, footprint), footprint)
    highest = np.inf if data.dtype.kind == "f" else np.iinfo(dtype).max
    for step, wanted in {
        f"erode {window}": eroded(exact, footprint),
        f"dilate {window}": dilated(exact, footprint),
        f"opening {window}": opened,
        f"closing {window}": closed,
        f"top-hat {window}": np.minimum(exact - opened, highest),
        f"top-hat {window} kind=dark": np.minimum(closed - exact, highest),
    }.items():
        got = run(data, step, device, cuts=())
        assert got.dtype == dtype
        equal(got, wanted.astype(dtype), step)


@pytest.mark.parametrize("size", [(1, 41, 41), (61, 1, 1), (1, 3, 1201), (1, 1, 1023)])
def test_large_boxes(device, size):
    data = noise_of("uint16", (20, 30, 2100))
    got = run_capped(data, vm.Pipeline().erode(size), device)
    equal(got, ndi.minimum_filter(data, size, mode="nearest"))


def spikes(dtype, shape):
    """So few that each shows the whole outline of a large window, as noise would not."""
    data = noise_of(dtype, shape)
    floor = -1000 if data.dtype.kind == "f" else np.iinfo(dtype).min
    return np.where(np.random.default_rng(1).random(shape) < 12 / data.size, data, floor).astype(
        dtype
    )


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize(
    "size", [(1, 17, 19), (3, 15, 129), (1, 129, 201), (7, 131, 259), (9, 3, 1)]
)
def test_boxes_of_every_method(device, dtype, size):
    data = spikes(dtype, (12, 170, 530))
    wanted = ndi.maximum_filter(data, size, mode="nearest")
    equal(run(data, vm.Pipeline().dilate(size), device), wanted)
    cropped = vm.Pipeline().dilate(size) + vm.Pipeline("crop z=2:9 y=70:150 x=133:500")
    equal(run(data, cropped, device, cuts=()), wanted[2:9, 70:150, 133:500])


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("radii", [(0, 15, 15), (0, 40, 64), (0, 65, 65), (2, 30, 200), (4, 70, 3)])
def test_large_balls(device, dtype, radii):
    data, footprint = spikes(dtype, (5, 170, 530)), ball(*radii)
    wanted = np.full(np.add(data.shape, footprint.shape), data.min())
    for place in np.argwhere(data > data.min()):
        part = wanted[tuple(map(slice, place, place + footprint.shape))]
        part[footprint] = np.maximum(part[footprint], data[tuple(place)])
    wanted = wanted[tuple(slice(r, r + n) for r, n in zip(radii, data.shape, strict=True))]
    equal(run(data, vm.Pipeline().dilate(radius=radii), device), wanted)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("window", WINDOWS)
def test_moments(device, dtype, window):
    data, footprint = noise_of(dtype, (5, 12, 37)), WINDOWS[window]
    border = list(SCIPY_PADS)[(TYPES.index(dtype) + len(window)) % 5]
    margins = [(width // 2,) * 2 for width in footprint.shape]
    padded = np.pad(data.astype(float), margins, SCIPY_PADS[border])
    taps = sliding_window_view(padded, footprint.shape)[..., footprint]
    mean = run(data, f"mean {window} border={border}", device)
    np.testing.assert_allclose(mean, taps.mean(-1), 0, 1e-6 * np.abs(taps).max())
    if data.dtype.kind != "f":
        equal(mean, taps.mean(-1).astype("float32"))
    for step, wanted in ("variance", taps.var(-1)), ("std", taps.std(-1)):
        got = run(data, f"{step} {window} border={border}", device)
        np.testing.assert_allclose(got, wanted, 1e-6)


@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e6), ("float64", 1e13)])
def test_an_offset_does_not_show_in_the_variance(device, dtype, offset):
    data = noise_of("int8", (20, 30)) // 64
    data[:10] = 1
    for window in "5", "radius=2":
        got = run((data.astype(float) + offset).astype(dtype), f"std {window}", device)
        np.testing.assert_allclose(got, vm.run(data, f"std {window}"), 1e-6)
        assert not got[:8].any()


def test_derivatives(device):
    data = smooth_noise((12, 30, 41), 1) * 100
    exact = data.astype(float)

    def check(step, wanted):
        np.testing.assert_allclose(run(data, step, device), wanted, 0, 1e-5 * np.abs(data).max())

    check("gaussian 1,2,1.5 order=1,0,1", ndi.gaussian_filter(exact, (1, 2, 1.5), (1, 0, 1)))
    check("gradient 1,2,1.5", ndi.gaussian_gradient_magnitude(exact, (1, 2, 1.5)))
    check("gradient 2", [ndi.gaussian_gradient_magnitude(frame, 2) for frame in exact])
    check("gradient 2 axis=y", ndi.gaussian_filter(exact, (0, 2, 2), (0, 1, 0)))
    slopes = [ndi.correlate1d(exact, [-0.5, 0, 0.5], axis) for axis in range(3)]
    check("gradient", np.hypot(*slopes[1:]))
    check("gradient 0,0,0", np.linalg.norm(slopes, axis=0))
    check("gradient axis=z", slopes[0])
    check("laplacian 0,0,0", ndi.laplace(exact))
    check("dog 1", filters.difference_of_gaussians(exact, (0, 1, 1), mode="reflect"))
    # SciPy's weights do not sum to 0, which adds a share of the plain blur.
    excess = ndi.gaussian_laplace(np.ones((1, 1)), 1.5).item()
    plain = ndi.gaussian_filter(exact, (0, 1.5, 1.5))
    wanted = np.array([ndi.gaussian_laplace(frame, 1.5) for frame in exact]) - excess * plain
    check("laplacian 1.5", wanted)
    check("laplacian 1.5 normalize=true", -2.25 * wanted)
    assert np.abs(vm.laplacian(np.full((9, 9), 1000.0), 0.5, devices=device)).max() < 1e-9


def imagej_background(frame, radius, smooth):
    """One shifted copy at a time, in float32."""
    cells = frame
    for axis in (1, 0) if smooth else ():
        before, after = (
            cells.take(np.arange(cells.shape[axis]) + d, axis, mode="clip") for d in (-1, 1)
        )
        cells = (before + cells + after) * np.float32(1 / 3)
    shrink = 2 ** int(np.searchsorted([10, 30, 100], radius))
    height, width = (-(-n // shrink) for n in frame.shape)
    blocks = np.full((height * shrink, width * shrink), np.inf, "float32")
    blocks[: frame.shape[0], : frame.shape[1]] = cells
    cells = blocks.reshape(height, shrink, width, shrink).min((1, 3))
    small = max(radius / shrink, 1)
    half = int(small - int({4: 32, 8: 40}.get(shrink, 24) * small) // 100 + 0.5)
    squares = np.arange(-half, half + 1) ** 2
    cap = np.sqrt(np.clip(small**2 - squares[:, None] - squares, 0, None)).astype("float32")
    under = sliding_window_view(np.pad(cells, 2 * half, constant_values=np.inf), cap.shape)
    background = (sliding_window_view((under - cap).min((2, 3)), cap.shape) + cap).max((2, 3))
    for axis in (1, 0) if shrink > 1 else ():
        places = (np.arange(frame.shape[axis]) + 0.5) / shrink - 0.5
        left = np.minimum(np.maximum(np.floor(places), 0), background.shape[axis] - 2).astype(int)
        share = np.expand_dims((places - left).astype("float32"), 1 - axis)
        one, other = (background.take(left + d, axis, mode="clip") for d in (0, 1))
        background = one * (1 - share) + other * share
    return background


@pytest.mark.parametrize("radius", [0.5, 5, 10.5, 25, 50, 120])
@pytest.mark.parametrize("shape", [(2, 131, 150), (1, 3, 9)])
def test_rolling_ball(device, radius, shape):
    data = (smooth_noise(shape, 4) * 50 + noise_of("uint8", shape) / 8 + 500).astype("uint16")
    floats = data.astype("float32")
    wanted = np.array([imagej_background(frame, radius, True) for frame in floats])
    equal(run(data, f"rolling-ball {radius}", device), floats - wanted)
    wanted = [-imagej_background(-frame, radius, False) for frame in floats]
    step = f"rolling-ball {radius} light=true smooth=false result=background"
    equal(run(data, step, device), wanted)


@pytest.mark.parametrize("radius", [3, 11, 31])
def test_rolling_ball_has_no_seams_and_skips_nan(device, radius):
    data = smooth_noise((701, 803), 4) * 50
    data[300, 400] = np.nan
    equal(np.isnan(run_capped(data, f"rolling-ball {radius}", device)), np.isnan(data))


@pytest.mark.parametrize("op", ["max", "min", "nearest"])
@pytest.mark.parametrize("dtype", TYPES)
def test_bin_picks(device, op, dtype):
    data = noise_of(dtype, (5, 13, 71))
    if data.dtype.kind == "f":
        data.flat[::31] = np.nan
    blocks = data[:4, :12, :68].reshape(2, 2, 4, 3, 17, 4)
    wanted = blocks[:, 0, :, 1, :, 1] if op == "nearest" else getattr(blocks, op)((1, 3, 5))
    got = run(data, f"bin 2,3,4 op={op}", device)
    assert got.dtype == dtype
    equal(got, wanted)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "float32", "float64"])
@pytest.mark.parametrize("method", ["otsu", "yen", "triangle", "mean", "li"])
def test_thresholds_of_each_volume(device, dtype, method):
    data = np.exp(smooth_noise((2, 8, 30, 40)) / 2) * [[[[20]]], [[[9]]]]
    data = data.astype(dtype)
    got = run(data, f"threshold {method}", device, axes="tzyx")
    assert got.dtype == "uint8"
    for volume, mask in zip(data, got, strict=True):
        exact = volume.astype(int if data.itemsize < 4 else float)
        wanted = exact > getattr(filters, f"threshold_{method}")(exact)
        # scikit-image iterates on the voxels themselves where they are floats.
        assert (mask != wanted).mean() <= (1e-3 if method == "li" and data.itemsize >= 4 else 0)


def test_given_and_local_thresholds(device):
    data = np.array([[0.1, 0.2, np.nan, -np.inf, np.inf]], "float32")
    equal(run(data, "threshold 0.1", device), [[0, 1, 0, 0, 1]])
    equal(run(data, "threshold 0.1 below=true", device), [[1, 0, 0, 1, 0]])
    equal(run(np.array([2**32 - 2, 2**32 - 1], "uint32"), "threshold 4294967294", device), [0, 1])
    data = (smooth_noise((60, 70)) * 30 + 128).astype("uint8")
    blur = vm.gaussian(data, 4, devices=device)
    equal(run(data, "threshold local sigma=4 offset=3", device), data > blur + 3)
    # scikit-image mirrors the border.
    wanted = data > filters.threshold_sauvola(data, 9, 0.3, 128)
    equal(
        run(data, "threshold sauvola size=9 k=0.3 range=128", device)[4:-4, 4:-4],
        wanted[4:-4, 4:-4],
    )
    with pytest.warns(UserWarning, match="constant"):
        assert not vm.threshold(np.full((4, 5), 7, "uint16"), "otsu", devices=device).any()
