"""Steps written out in NumPy and SciPy, in float64. Images end in y, x; stacks in z, y, x."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

PAD_MODES = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}


def windows(data, sizes, border):
    """Each voxel's window over the last axes, flattened along a new last axis."""
    sizes = (1,) * (data.ndim - len(sizes)) + tuple(sizes)
    padded = np.pad(data, [(k // 2, k - 1 - k // 2) for k in sizes], PAD_MODES[border])
    return sliding_window_view(padded, sizes).reshape(*data.shape, -1)


def median(data, sizes, border="reflect"):
    """SciPy's median errs for windows much larger than the image, and has no rule for NaN."""
    values = windows(data, sizes, border)
    rank = values.shape[-1] // 2 - np.isnan(values).sum(axis=-1, keepdims=True)
    # NumPy sorts NaN last, so a rank below zero counts back into them.
    middle = np.take_along_axis(np.sort(values), rank, -1)[..., 0]
    return np.where(np.isnan(data), data, middle)


def outliers(data, threshold, sizes=(3, 3), kind="bright", border="reflect"):
    middle = median(data, sizes, border)
    excess = data.astype(float) - middle
    gap = {"bright": excess, "dark": -excess, "both": abs(excess)}[kind]
    return np.where(gap > threshold, middle, data)


def fill_nan(data, value):
    result = data.copy()
    for *frame, y, x in np.argwhere(~np.isfinite(data)):
        near = data[(*frame, slice(max(y - 1, 0), y + 2), slice(max(x - 1, 0), x + 2))]
        finite = np.sort(near[np.isfinite(near)])
        lower_median = finite[(finite.size - 1) // 2] if finite.size else 0
        result[(*frame, y, x)] = lower_median if value == "median" else value
    return result


def frame_windows(data, radius, border):
    if border != "flip":
        return windows(data, (2 * radius + 1,) * 2, border)
    offsets, shown = np.arange(-radius, radius + 1), []
    for length in data.shape[-2:]:
        centre = np.arange(length)[:, None]
        inside = (centre + offsets >= 0) & (centre + offsets < length)
        shown.append(np.where(inside, centre + offsets, centre - offsets))
    return data[..., shown[0][:, None, :, None], shown[1][:, None, :]].reshape(*data.shape, -1)


def bilateral(data, sigma, delta, radius, iterations=1, presmooth=False, border="reflect"):
    data, squares = data.astype(float), np.arange(-radius, radius + 1) ** 2
    spatial = np.exp(-np.add.outer(squares, squares).ravel() / (2 * sigma**2))
    if presmooth:
        data = (frame_windows(data, radius, border) * spatial).sum(axis=-1) / spatial.sum()
    for _ in range(iterations):
        values = frame_windows(data, radius, border)
        weights = spatial * np.exp(-((values - data[..., None]) ** 2) / (2 * delta**2))
        data = (weights * values).sum(axis=-1) / weights.sum(axis=-1)
    return data


def flatfield(data, flat, dark=0):
    dark = np.asarray(dark, float)
    span = flat - dark
    return (data - dark) / np.where(span == 0, 1e-9, span)


def normalize(data, y, x, to):
    means = np.ma.masked_invalid(data[..., y, x].astype(float)).mean(axis=(-2, -1), keepdims=True)
    means = np.ma.masked_equal(means, 0)
    target = means.mean(axis=-3, keepdims=True).filled(1) if to == "mean" else to
    return np.where(np.ma.getmaskarray(means), data, data / means.filled(1) * target)


def neglog(data, floor=1e-6):
    return -np.log(np.maximum(data.astype(float), floor))


def finite_values(data):
    return data[np.isfinite(data)].astype(float)


def percentiles(data, percents):
    return np.percentile(finite_values(data), percents, method="inverted_cdf")


def rescale(data, dtype, low, high):
    part = (data.astype(float) - low) / (high - low) if high > low else np.zeros(data.shape)
    if np.dtype(dtype).kind == "f":
        return np.where(np.isnan(data), np.nan, part.clip(0, 1))
    lowest, highest = float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)
    mapped = np.rint(part * (highest - lowest) + lowest).clip(lowest, highest)
    return np.where(np.isnan(data), 0, mapped).astype(dtype)


def direction_of(rise, fall):
    """From each pixel's largest steps. Their highest 3 x 3 median limits the votes."""
    grid = (..., *(slice(None, None, 1 + (length > 16)) for length in rise.shape[-2:]))
    patches = ndimage.median_filter(np.stack([rise, fall])[grid], 3, mode="wrap", axes=(-2, -1))
    limit = np.clip(rise.size // 8, 1, 8) * patches.max()
    votes = (rise - fall).clip(-limit, limit) if limit > 0 else np.sign(rise - fall)
    return "fall" if votes.sum() < 0 else "rise"


def switch_time(movie, width=10, direction="auto", threshold=0):
    """The time and the step, along the first axis of one volume."""
    sums = sliding_window_view(movie.astype(float), width, axis=0).sum(axis=-1)
    usable = np.isfinite(movie).all(axis=0)
    rises = np.where(usable, sums[width:] - sums[:-width], 0) / width
    if direction == "auto":
        direction = direction_of(rises.max(axis=0), (-rises).max(axis=0))
    steps = -rises if direction == "fall" else rises
    step = steps.max(axis=0)
    counts = usable & (step >= (step.mean() if threshold == "mean" else threshold))
    time = np.where(counts, steps.argmax(axis=0) + width, -1).astype(np.int32)
    return time, np.where(usable, step, np.nan)


def scipy_outliers(data, threshold):
    """Of both kinds, in each frame."""
    middle = ndimage.median_filter(data, 3, axes=(-2, -1))
    return np.where(abs(data.astype(float) - middle) > threshold, middle, data)


def cosines(signals, rows):
    """NaN for a signal or row that is zero or not finite."""
    signals, rows = np.asarray(signals, float), np.asarray(rows, float)
    with np.errstate(all="ignore"):
        products = signals @ (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).T
        return products / np.linalg.norm(signals, axis=-1, keepdims=True)
