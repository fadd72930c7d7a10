"""Exact projections of ellipses that have no symmetry."""

import h5py
import numpy as np

CHAIN = "flatfield ! neglog ! remove-stripes all ! reconstruct ! rescale uint16 percentiles=1,99"

# The value, the two half axes and the centre as shares of the radius, and the tilt in degrees.
ELLIPSES = [
    (1, 0.8, 0.66, 0, 0, 20),
    (-0.5, 0.25, 0.12, 0.3, 0.2, 50),
    (0.6, 0.1, 0.2, -0.35, 0.1, -15),
    (0.8, 0.05, 0.05, 0.05, -0.4, 0),
]


def projections(angles, width, center, radius, rows=(1,) * 8, photons=10_000):
    """Absorption as float32 zyx. Each row's values are scaled by its entry in `rows`."""
    theta = np.radians(angles)[:, None]
    edges = (np.arange(width + 1) - 0.5 - center) / radius
    sinogram = 0
    for value, a, b, x, y, tilt in ELLIPSES:
        reach = np.hypot(a * np.cos(theta - np.radians(tilt)), b * np.sin(theta - np.radians(tilt)))
        s = np.clip((edges - x * np.cos(theta) - y * np.sin(theta)) / reach, -1, 1)
        sinogram = sinogram + value * a * b * radius * np.diff(
            s * np.sqrt(1 - s * s) + np.arcsin(s)
        )
    scan = sinogram[:, None] * np.asarray(rows)[:, None]
    if photons:
        scan = -np.log(np.random.default_rng(0).poisson(photons * np.exp(-scan)) / photons)
    return scan.astype(np.float32)


def save_half_acquisition(path, center=20.4, rows=24):
    """A raw DataExchange scan of 96 columns over a full turn, with the axis near one edge."""
    angles = np.arange(120) * 3.0
    scan = projections(angles, 96, center, 80, np.linspace(0.5, 1, rows), None)
    with h5py.File(path, "w") as file:
        file["exchange/data"] = (100 + 20_000 * np.exp(-scan)).astype(np.uint16)
        file["exchange/data_white"] = np.full((2, rows, 96), 20_100, np.uint16)
        file["exchange/data_dark"] = np.full((2, rows, 96), 100, np.uint16)
        file["exchange/theta"] = angles
