"""The napari plug-in: a reader and a widget. napari finds both through napari.yaml."""

from typing import Any

from .._image import Image

__all__ = ["add_layers"]


def add_layers(viewer: Any, image: Image) -> list[Any]:
    """Shows a lazy image in a napari viewer as the reader would, and returns the new layers.

    >>> add_layers(viewer, voxmill.open("scan.h5::/entry/data", axes="tyx"))
    """
    # napari imports this module at its start, to find the manifest.
    from ._reader import read_image

    return [getattr(viewer, f"add_{kind}")(data, **how) for data, how, kind in read_image(image)]
