"""Streams scientific image stacks of any size through a pipeline of steps, on GPUs or the CPU.

>>> import voxmill as vm
>>> vm.gaussian(stack, (1, 2, 2))
>>> vm.run("stack.tif", "subtract-background 1,5,5 ! project max", out="max.tif")
>>> vm.Pipeline().subtract_background((1, 5, 5)).project("max").run(stack)
>>> vm.open("stack.tif").gaussian("1um").to("smooth.ome.zarr").compute()
"""

from . import _core, _functions
from ._compute import LazyTable, Write, compute
from ._contexts import Device, devices, release
from ._core import DeviceError
from ._functions import *  # noqa: F403
from ._image import Image, image, open, where
from ._pipeline import Pipeline, run
from ._scan import Scan
from ._tables import Histogram, Stats, Table
from ._types import VoxmillWarning

__version__ = _core.version
__all__ = [
    "Device",
    "DeviceError",
    "Histogram",
    "Image",
    "LazyTable",
    "Pipeline",
    "Scan",
    "Stats",
    "Table",
    "VoxmillWarning",
    "Write",
    "compute",
    "devices",
    "image",
    "open",
    "release",
    "run",
    "where",
]
__all__ += _functions.__all__
