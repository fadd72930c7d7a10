"""The tomography clean-up and the movie job from file to file, with CuPy or with NumPy and OpenCV.

usage: chain_peer.py tomography|movie cupy|numpy THREADS INPUT OUTPUT...
"""

import sys
from importlib import import_module
from typing import Any

import cupy_peer
import npp_peer
import numpy as np
from corners import DELTA, RADIUS, SIGMA, on_host
from measure import Array

THRESHOLD, MARGIN, WIDTH = 500, 16, 10


def without_outliers(xp: Any, frames: Array) -> Array:
    medians = xp.empty_like(frames)
    if xp is np:
        for frame, out in zip(frames, medians, strict=True):
            import_module("cv2").medianBlur(frame, 3, out)
    else:
        cupy_peer.median_3(frames, medians)
    values = frames.astype("float32")
    xp.copyto(values, medians, where=values - medians > THRESHOLD)
    return values


def tomography(xp: Any, source: str, target: str) -> None:
    """A slab at a time, through buffers that are reused, and pinned for the GPU."""
    h5py = import_module("h5py")
    empty, slab = (np.empty, 1) if xp is np else (import_module("cupyx").empty_pinned, 2)
    with h5py.File(source) as scan, h5py.File(target, "w") as file:
        flat, dark = (
            without_outliers(xp, xp.asarray(scan[f"exchange/data_{name}"][:])).mean(axis=0)
            for name in ("white", "dark")
        )
        flat -= dark
        data = scan["exchange/data"]
        result = file.create_dataset("data", data.shape, "float32")
        read, written = (empty((slab, *flat.shape), dtype) for dtype in ("uint16", "float32"))
        for first in range(0, len(data), slab):
            part = np.s_[first : first + slab]
            data.read_direct(read, part)
            values = without_outliers(xp, xp.asarray(read))
            values -= dark
            values /= flat
            xp.negative(xp.log(xp.maximum(values, 1e-6, out=values), out=values), out=values)
            result.write_direct(values if xp is np else values.get(out=written), dest_sel=part)


def movie(xp: Any, source: str, time_target: str, step_target: str) -> None:
    tifffile = import_module("tifffile")
    stack = tifffile.memmap(source, mode="r")
    if xp is not np:
        mapped, stack = stack, xp.empty(stack.shape, stack.dtype)
        stack.set(mapped)
    frames = xp.asarray(stack).astype("float32")
    means = frames[:, :, :MARGIN].mean(axis=(1, 2), keepdims=True)
    frames *= means.mean() / means
    smooth = xp.empty_like(frames)
    if xp is np:
        cv2 = import_module("cv2")
        for frame, out in zip(frames, smooth, strict=True):
            cv2.bilateralFilter(frame, 2 * RADIUS + 1, DELTA, SIGMA, out, cv2.BORDER_REFLECT)
    else:
        npp_peer.bilateral(frames, smooth, SIGMA, DELTA, RADIUS)()
    rise = smooth[WIDTH : 2 * WIDTH].sum(axis=0) - smooth[:WIDTH].sum(axis=0)
    step, time = rise.copy(), xp.full(rise.shape, WIDTH, "int32")
    for k in range(WIDTH, len(smooth) - WIDTH):
        rise += smooth[k + WIDTH] - 2 * smooth[k] + smooth[k - WIDTH]
        time = xp.where(rise > step, np.int32(k + 1), time)
        xp.maximum(step, rise, out=step)
    step /= WIDTH
    tifffile.imwrite(time_target, on_host(xp.where(step < step.mean(), np.int32(-1), time)))
    tifffile.imwrite(step_target, on_host(step))


def main(job: str, library: str, threads: str, *paths: str) -> None:
    if library == "numpy":
        import_module("cv2").setNumThreads(int(threads))
    jobs: dict[str, Any] = {"tomography": tomography, "movie": movie}
    jobs[job](import_module(library), *paths)


if __name__ == "__main__":
    main(*sys.argv[1:])
