"""JPEG, through Pillow."""

import os

import numpy as np
from PIL.ExifTags import Base
from PIL.JpegImagePlugin import JpegImageFile

from ._scene import TRUNCATED, Refusal, Scene
from ._voxels import Array, Blocks, Box


def read(path: str) -> Scene:
    # Image.open would refuse a large picture, which here is up to the cap on memory.
    picture = JpegImageFile(path)
    pixels, bands, unread = picture.height * picture.width, len(picture.getbands()), [picture]
    # No block of 8 × 8 takes less than a bit, and libjpeg would make up the ones that are missing.
    if pixels > 512 * os.path.getsize(path):
        raise Refusal(TRUNCATED)

    def decode(_: Box) -> Array:
        with unread.pop() if unread else JpegImageFile(path) as fresh:
            return np.asarray(fresh)

    # Pillow's own pixels, and two copies on the way to NumPy or a progressive file's coefficients.
    memory = pixels * ((4 if bands > 1 else 1) + 2 * bands)
    shape = picture.height, picture.width, bands
    turn = picture.getexif().get(Base.Orientation, 0) if "exif" in picture.info else 0
    voxels = Blocks(shape, np.uint8, decode, shape, memory)
    return Scene(voxels, "yxs", orientation=turn if turn in range(9) else 0)
