"""Reader plug-ins: formats that Python libraries read, for `vm.open` and the command alike.

A plug-in is a function from a path to a `Scene`, or to a list of them. It is registered as an entry
point of the group `voxmill.readers`, named after the extension. It runs in a process of its own.

>>> def read(path):
...     file = library.File(path)
...     planes = Blocks(file.shape, file.dtype, lambda box: file.plane(box[0].start))
...     return Scene(planes, "zyx", spacing={"y": 0.5, "x": 0.5}, unit="um")
"""

from ._scene import Refusal, Scene
from ._voxels import Blocks, Packed, Stored

__all__ = ["Blocks", "Packed", "Refusal", "Scene", "Stored"]
