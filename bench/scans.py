"""The scans of the tomography rows: the listed one, or one drawn from the seed."""

import random
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from machine import Machine
from measure import Array, WrongResult

# Discs, or with the fourth number spheres: the value, the radius, and the middle's x, y and z.
BODIES = ((1, 0.8, 0, 0, 0), (-0.5, 0.2, 0.3, 0.2, 0.05), (0.6, 0.15, -0.35, 0.1, -0.1))
PHOTONS, DARK = 10_000, 100


@dataclass(frozen=True)
class Scan:
    views: int
    rows: int
    width: int
    center: float
    window: int = 21  # of remove-stripes
    large: int = 51
    delta_beta: float = 250

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.views, self.rows, self.width

    @property
    def radians(self) -> Array:
        return np.arange(self.views) * np.pi / self.views

    @property
    def radius(self) -> float:
        return min(self.center, self.width - 1 - self.center)


def scan_for(machine: Machine, row: str, drawn: bool, rows: int = 32) -> Scan:
    width = machine.frame[1]
    listed = Scan(1800 * width // 2048, rows, width, (width - 1) / 2)
    if not drawn:
        return listed
    dice = random.Random(f"{machine.seed} {row}")
    width = round(width * dice.uniform(0.5, 1.5)) | 1
    return replace(
        listed,
        views=round(listed.views * dice.uniform(0.5, 1.5)) | 1,
        rows=max(1, round(rows * dice.uniform(0.5, 1.5))),
        width=width,
        center=round(width * dice.uniform(0.47, 0.53), 2),
        window=round(listed.window * dice.uniform(0.5, 3)) | 1,
        large=round(listed.large * dice.uniform(0.5, 3)) | 1,
        delta_beta=round(listed.delta_beta * dice.uniform(0.5, 3)),
    )


def absorption(xp: Any, scan: Scan, noisy: bool = False) -> Array:
    """Of the discs, in `xp`, which is NumPy or CuPy. Noise comes with stripes."""
    angles = xp.asarray(scan.radians)[:, None]
    u = (xp.arange(scan.width) - scan.center) / scan.radius
    sinogram = 0
    for value, radius, x, y, _ in BODIES:
        miss = u - x * xp.cos(angles) - y * xp.sin(angles)
        sinogram = sinogram + 2 * value * xp.sqrt(xp.maximum(radius**2 - miss**2, 0))
    data = xp.repeat(xp.asarray(sinogram, "float32")[:, None], scan.rows, 1)
    if noisy:
        dice = xp.random.default_rng(0)
        data += 0.01 * dice.standard_normal(scan.shape, dtype="float32")
        data += 0.02 * dice.standard_normal(scan.shape[1:], dtype="float32")
    return data


def counts(xp: Any, scan: Scan) -> Array:
    return (DARK + PHOTONS * xp.exp(-absorption(xp, scan, noisy=True))).astype("uint16")


def cone_absorption(xp: Any, scan: Scan, source: float) -> Array:
    """Of the spheres over a full turn, with `source` the distance to the detector in pixels."""
    distance = source / scan.radius
    u = ((xp.arange(scan.width) - scan.center) / scan.radius)[None, :]
    v = ((xp.arange(scan.rows) - (scan.rows - 1) / 2) / scan.radius)[:, None]
    data = xp.zeros(scan.shape, "float32")
    for view, angle in enumerate(2 * scan.radians):
        for value, radius, x, y, z in BODIES:
            across = x * np.cos(angle) + y * np.sin(angle)
            along = distance + y * np.cos(angle) - x * np.sin(angle)
            on_ray = (across * u + along * distance + z * v) ** 2 / (u**2 + v**2 + distance**2)
            miss = across**2 + along**2 + z**2 - on_ray
            data[view] += 2 * value * xp.sqrt(xp.maximum(radius**2 - miss, 0))
    return data


def to_host(values: Array) -> Array:
    return values.get() if hasattr(values, "get") else np.asarray(values)


def check_slice(found: Array, scan: Scan, who: str, least: float = 0.95) -> None:
    """That it shows the discs. Peers differ in scale, size and the layout of a slice."""
    values = to_host(found)
    places = (np.arange(0, len(values), 4) - (len(values) - 1) / 2) / scan.radius
    x, y = places[None, :], -places[:, None]
    truth = np.sum([value * (np.hypot(x - u, y - v) <= r) for value, r, u, v, _ in BODIES], 0)
    seen = np.hypot(x, y) < 0.9
    turned = [np.rot90(side, turns) for side in (values, values.T) for turns in range(4)]
    layouts = turned[:1] if who == "voxmill" else turned
    match = max(np.corrcoef(layout[::4, ::4][seen], truth[seen])[0, 1] for layout in layouts)
    if not match >= least:
        raise WrongResult(f"the slice of {who} has a correlation of {match:.3g} with the phantom")


def check_alike(ours: Array, theirs: Array, data: Array, peer: str) -> None:
    """Peers break ties and treat borders in other ways, but must change the data much as we do."""
    gap, change = float(abs(ours - theirs).mean()), float(abs(ours - data).mean())
    if not gap <= change / 2:
        raise WrongResult(f"differs from {peer} by {gap:.3g}, and from its input by {change:.3g}")
