"""What a tomography file holds besides its projections."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core


class Scan(NamedTuple):
    """What is known of the scan whose projections an image is. None stands for unknown.

    Attributes
    ----------
    flats, darks : int
        How many `flatfield` would take. Both are 0 after a step that they cannot go through.
    angles : array or None
        In degrees, one for each projection.
    energy : float or None
        In keV.
    distance : float or None
        From the sample to the detector, in metres.
    monitor : bool
        Whether it has the beam's intensity, for `flatfield(monitor=True)`.
    """

    flats: int
    darks: int
    angles: NDArray[np.float64] | None
    energy: float | None
    distance: float | None
    monitor: bool

    def __str__(self) -> str:
        parts = [f"{self.flats} flats", f"{self.darks} darks"]
        if self.angles is not None:
            first, last = self.angles[[0, -1]]
            parts.append(f"{len(self.angles)} angles from {first:g} to {last:g} degrees")
        if self.energy:
            parts.append(f"{self.energy:g} keV")
        if self.distance:
            parts.append(f"{self.distance:g} m to the detector")
        return ", ".join(parts + ["a monitor"] * self.monitor)


def scan_of(source: _core.Source, pipeline: _core.Pipeline) -> Scan | None:
    flats, darks, angles, energy, distance, monitor = _core.result_scan(source, pipeline)
    if not (flats or darks or angles or energy or distance):
        return None
    degrees = np.frombuffer(angles, np.float64) if angles else None
    return Scan(flats, darks, degrees, energy or None, distance or None, monitor)
