"""Subtracts the background of a stack and projects it: python projection.py stack.tif"""

import sys

import numpy as np

import voxmill as vm


def main(path: str) -> None:
    stack = vm.open(path)
    print(f"{stack.shape} {stack.axes} {stack.dtype}, voxel size {stack.spacing} {stack.unit}")

    pipeline = vm.Pipeline().subtract_background((1, 5, 5)).project("max")
    # The file is streamed, so it may be larger than memory.
    projection = pipeline.run(stack, memory="512M")
    y, x = np.unravel_index(projection.argmax(), projection.shape)[-2:]
    print(f"brightest: {projection.max():g} at y={y} x={x}")

    # Every step is also a function, of arrays as of files.
    print("the first frame, binned:", vm.bin(stack[0], 2).shape)


if __name__ == "__main__":
    main(sys.argv[1])
