"""Background subtraction and projection with CuPy.

As a script, the whole job from file to file: cupy_peer.py imread|memmap INPUT OUTPUT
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


def main(reader: str, source: str, target: str) -> None:
    cupy = importlib.import_module("cupy")
    tifffile = importlib.import_module("tifffile")
    on_host = tifffile.memmap(source, mode="r") if reader == "memmap" else tifffile.imread(source)
    stack = cupy.empty(on_host.shape, on_host.dtype)
    stack.set(on_host)
    out = cupy.empty(stack.shape[1:], "float32")
    background_projection(stack, cupy.empty(stack.shape, "float32"), out)
    tifffile.imwrite(target, out.get())


if __name__ == "__main__":
    main(*sys.argv[1:])
