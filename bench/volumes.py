"""The volumes of the rows on objects: the listed one, or one drawn from the seed."""

import random
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from machine import Machine
from measure import Array

import voxmill as vm


@dataclass
class Volume:
    """Smoothed noise in `xp`, which is NumPy or CuPy, and what the rows make of it."""

    xp: Any
    options: dict[str, Any]
    shape: tuple[int, int, int]
    scale: float  # of every radius and sigma of the steps

    def size(self, listed: float) -> int:
        return max(1, round(listed * self.scale))

    def width(self, listed: int) -> int:
        return self.size(listed) | 1

    def run(self, data: Array, pipeline: vm.Pipeline | str, out: Array = None) -> Any:
        return vm.run(data, pipeline, out, **self.options)

    @cached_property
    def relief(self) -> Array:
        noise = self.xp.random.default_rng(0).random(self.shape, "float32")
        return self.run(noise, "gaussian 3,3,3")

    @cached_property
    def image(self) -> Array:
        return (self.relief * 65535).astype("uint16")

    @cached_property
    def mask(self) -> Array:
        """A tenth of the volume."""
        return (self.relief > self.xp.quantile(self.relief[::2, ::4, ::4], 0.9)).view("uint8")

    @cached_property
    def labels(self) -> Array:
        return self.run(self.mask, "label")

    @cached_property
    def peaks(self) -> Array:
        return self.run(self.relief, "maxima 1")

    @cached_property
    def cells(self) -> Array:
        """The objects of the mask, bright and noisy on a dim background."""
        noise = self.xp.random.default_rng(1).integers(0, 400, self.shape, "uint16")
        return noise + self.mask * self.xp.uint16(1000)


def volume_for(
    machine: Machine, row: str, drawn: bool, on_gpu: bool, share_of_frames: float = 1
) -> Volume:
    edge = machine.frame[0] // 2
    listed = (edge / 4 * share_of_frames, edge, edge)
    dice = random.Random(f"{machine.seed} {row}")
    # The distance transforms of CuPy and cuCIM pad to a cube, and crash beyond 2^31 voxels.
    z, y, x = (round(n * dice.uniform(0.6, 1.2)) | 1 if drawn else round(n) for n in listed)
    xp = machine.cupy if on_gpu else np
    options = machine.gpu("cuda") if on_gpu else machine.cpu
    return Volume(xp, options, (z, y, x), dice.uniform(0.5, 3) if drawn else 1)
