"""Background subtraction and projection, and a median, with CuPy.

As a script, the whole job from file to file: cupy_peer.py imread|memmap INPUT OUTPUT [median]
"""

import importlib
import sys
from typing import Any


def background_projection(stack: Any, scratch: Any, out: Any) -> None:
    """All three are CuPy arrays; `scratch` is float32, of the stack's shape."""
    cupy = importlib.import_module("cupy")
    ndimage = importlib.import_module("cupyx.scipy.ndimage")
    ndimage.gaussian_filter(stack, (1, 5, 5), output=scratch, mode="nearest")
    cupy.subtract(stack, scratch, out=scratch)
    scratch.max(axis=0, out=out)


def median_3(stack: Any, out: Any) -> None:
    """At this size the cheapest border is the same as our default."""
    ndimage = importlib.import_module("cupyx.scipy.ndimage")
    ndimage.median_filter(stack, (1, 3, 3), output=out, mode="nearest")


def main(reader: str, source: str, target: str, job: str = "background") -> None:
    cupy = importlib.import_module("cupy")
    tifffile = importlib.import_module("tifffile")
    on_host = tifffile.memmap(source, mode="r") if reader == "memmap" else tifffile.imread(source)
    stack = cupy.empty(on_host.shape, on_host.dtype)
    stack.set(on_host)
    if job == "median":
        out = cupy.empty_like(stack)
        median_3(stack, out)
    else:
        out = cupy.empty(stack.shape[1:], "float32")
        background_projection(stack, cupy.empty(stack.shape, "float32"), out)
    tifffile.imwrite(target, out.get())


if __name__ == "__main__":
    main(*sys.argv[1:])
