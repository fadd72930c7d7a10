"""Checks filters in float64 on two opposite corners of a stack, where peers' borders differ."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from measure import Array, Check, Window, check_close, check_same, required_module
from numpy.lib.stride_tricks import sliding_window_view

CORNER = (2, 40, 72)
BILATERAL = "bilateral 2 radius=5 delta=100"
SIGMA, RADIUS, DELTA = 2, 5, 100


def on_host(array: Array) -> Array:
    return array if isinstance(array, np.ndarray) else array.get()


def corner_slices(margins: Sequence[int]) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    """For each corner, what must be read and what is then right."""
    reach = [n + margin for n, margin in zip(CORNER, margins, strict=True)]
    for part in (lambda n: slice(n), lambda n: slice(-n, None)):
        yield tuple(map(part, reach)), tuple(map(part, CORNER))


def check_corners(
    data: Array, ours: Array, window: Window, reduce: Callable[[Array], Array], check: Check
) -> None:
    """`reduce` gets the window's values along the last axis. An even one reaches further back."""
    for read, kept in corner_slices(window):
        padded = np.pad(on_host(data[read]), [(n // 2, (n - 1) // 2) for n in window], "symmetric")
        windows = sliding_window_view(padded, window)[kept]
        values = windows.reshape(*windows.shape[:3], -1).astype(float)
        check(on_host(ours[kept]), reduce(values), "NumPy in float64")


def check_gaussian(data: Array, ours: Array, sigmas: Window) -> None:
    blur = required_module("scipy.ndimage").gaussian_filter
    for read, kept in corner_slices([4 * sigma for sigma in sigmas]):
        theirs = blur(on_host(data[read]).astype(float), sigmas)
        check_close(on_host(ours[kept]), theirs[kept], "SciPy in float64")


def check_background(data: Array, ours: Array) -> None:
    """`ours` is the projection."""
    blur = required_module("scipy.ndimage").gaussian_filter
    for read, kept in corner_slices((0, 20, 20)):
        part = on_host(data[:, *read[1:]]).astype(float)
        theirs = (part - blur(part, (1, 5, 5), mode="nearest")).max(axis=0)
        check_close(on_host(ours[kept[1:]]), theirs[kept[1:]], "SciPy in float64")


def check_median(data: Array, ours: Array, window: Window) -> None:
    middle = int(np.prod(window)) // 2
    check_corners(data, ours, window, lambda values: np.sort(values)[..., middle], check_same)


def check_bilateral(data: Array, ours: Array) -> None:
    squares = np.arange(-RADIUS, RADIUS + 1) ** 2
    spatial = np.exp(-np.add.outer(squares, squares).ravel() / (2 * SIGMA**2))

    def weighted_mean(values: Array) -> Array:
        centre = values[..., spatial.size // 2, None]
        weights = spatial * np.exp(-((values - centre) ** 2) / (2 * DELTA**2))
        return (weights * values).sum(axis=-1) / weights.sum(axis=-1)

    check_corners(data, ours, (1, squares.size, squares.size), weighted_mean, check_close)


def interior(stack: Array, window: Window) -> Array:
    """The voxels that no border rule affects."""
    depth, height, width = window
    return stack[depth // 2 : len(stack) - depth // 2, height:-height, width:-width]


def in_interior(check: Check, window: Window) -> Check:
    return lambda ours, theirs, peer: check(interior(ours, window), interior(theirs, window), peer)
