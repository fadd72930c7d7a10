"""Results beyond 16 MiB are written past the caches, by code of their own."""

import numpy as np
import pytest

import voxmill as vm

SHAPE = (5, 1031, 2053)


def noise(shape, dtype, mean):
    return np.random.default_rng(mean).normal(mean, 100, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
@pytest.mark.parametrize("step", ["outliers 100 kind=both", "flatfield"])
def test_a_large_result_equals_that_of_its_frames(step, dtype):
    stack = noise(SHAPE, dtype, 50)
    if dtype != "int16":
        stack[:, ::97, ::31] = np.nan
    if step == "flatfield":
        step = vm.Pipeline().flatfield(noise(SHAPE[1:], "float32", 3000), dark=7)
    frames = np.stack([vm.run(frame, step, devices="cpu") for frame in stack])
    guarded = np.full((*SHAPE[:2], SHAPE[2] + 2), 77, frames.dtype)
    vm.run(stack, step, guarded[..., 1:-1], devices="cpu")
    np.testing.assert_array_equal(guarded[..., 1:-1], frames)
    assert (guarded[..., [0, -1]] == 77).all()
