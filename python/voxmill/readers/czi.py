"""Zeiss's CZI, through pylibCZIrw, which also stitches the tiles of a scene."""

import math
import struct
from collections import defaultdict
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from pylibCZIrw import czi

from ._czi_subblocks import Subblocks
from ._scene import Refusal, Scene, complete_steps
from ._voxels import MIB, Array, Blocks, Box, Stored

# Slowest first. The others are views, illuminations, rotations, phases and blocks.
LETTERS = {"T": "t", "B": "?", "V": "?", "I": "?", "R": "?", "H": "?", "C": "c", "Z": "z"}
TYPES = {"Gray8": "u1", "Gray16": "u2", "Gray32Float": "f4"}
TYPES |= {"Bgr24": "u1", "Bgr48": "u2", "Bgr96Float": "f4"}
BLOCK_BYTES = 16 * MIB
DIMENSIONS = "Metadata/Information/Image/Dimensions/"


class _Tile(NamedTuple):
    plane: tuple[int, ...]
    rectangle: tuple[int, int, int, int]  # y, x, height, width
    kind: str
    number: int
    is_compressed: bool


class _Source(NamedTuple):
    """What the scenes of a file share."""

    path: str
    file: Any
    subblocks: Subblocks
    xml: Element
    stamps: list[float]


def _tiles(file: Any) -> dict[int | None, list[_Tile]]:
    """Those of the full resolution, by scene."""
    scenes = defaultdict(list)

    def add(number: int, block: Any) -> bool:
        at, box = block.coordinate.to_dict(), block.logicalRect
        plane = tuple(at.get(name, 0) for name in LETTERS)
        rectangle, is_compressed = (box.y, box.x, box.h, box.w), block.compressionModeRaw != 0
        tile = _Tile(plane, rectangle, block.pixelType.name, number, is_compressed)
        scenes[at.get("S")].append(tile)
        return True

    file.enumerate_subblocks_subset(add, only_layer0=True)
    return scenes


def _time_stamps(file: BinaryIO) -> list[float]:
    """pylibCZIrw gives no attachments, and ZEN keeps these in one."""

    def numbers(offset: int, form: str) -> tuple[Any, ...]:
        file.seek(offset)
        return struct.unpack("<" + form, file.read(struct.calcsize("<" + form)))

    (directory,) = numbers(104, "q")
    for entry in range(numbers(directory + 32, "i")[0] if directory else 0):
        segment, kind = numbers(directory + 288 + 128 * entry + 12, "q20x8s")
        if kind == b"CZTIMS\0\0":
            return [*numbers(segment + 296, f"{numbers(segment + 292, 'i')[0]}d")]
    return []


def _number(element: Element | None, path: str) -> float:
    return float((element is not None and element.findtext(path)) or 0)


def _block(rectangles: Array, extent: Array, pixel_bytes: int) -> list[int]:
    """Rows and columns of whole tiles. A tile that two blocks share is decoded for both."""
    pitch = rectangles[:, 2:].max(axis=0)
    for axis in range(2):
        gaps = np.diff(np.unique(rectangles[:, axis]))
        gaps = gaps[gaps > pitch[axis] // 2]
        pitch[axis] = min(pitch[axis], np.median(gaps)) if gaps.size else extent[axis]
    count = max(1, BLOCK_BYTES // (int(pitch.prod()) * pixel_bytes))
    down = min(math.isqrt(count), -(-extent[0] // pitch[0]))
    return np.minimum(pitch * [down, count // down], extent).tolist()


def _stored(source: _Source, tiles: list[_Tile], shape: list[int]) -> Stored | None:
    """The voxels of a scene in which each plane is one uncompressed tile."""
    forms = {(tile.rectangle, tile.kind, tile.is_compressed) for tile in tiles}
    (top, left, height, width), kind, is_compressed = forms.pop()
    planes = {tile.plane for tile in tiles}
    if forms or is_compressed or not len(tiles) == len(planes) == math.prod(shape[:-3]):
        return None
    dtype, samples, offsets = np.dtype("<" + TYPES[kind]), shape[-1], []
    pixel = samples * dtype.itemsize
    for tile in sorted(tiles):
        place = {name: (start, 1) for name, start in zip(LETTERS, tile.plane, strict=True)}
        place |= {"Y": (top, height), "X": (left, width)}
        offset = source.subblocks.locate(tile.number, place, height * width * pixel)
        if offset is None:
            return None
        # The last sample is red.
        offsets.append(offset + pixel - dtype.itemsize)
    strides = [0] * len(LETTERS) + [width * pixel, pixel, -dtype.itemsize]
    return Stored(source.path, np.reshape(offsets, shape[:-3]), shape, dtype, strides)


def _scene(source: _Source, number: int | None, tiles: list[_Tile]) -> Scene:
    file, stamps = source.file, source.stamps
    kinds = {tile.plane[-2]: tile.kind for tile in tiles}
    is_rgb = {kind.startswith("Bgr") for kind in kinds.values()}
    if len(is_rgb) > 1 or not {*kinds.values()} <= TYPES.keys():
        mixture = " and ".join(sorted({*kinds.values()}))
        raise Refusal(f"pixels of {mixture} are not read as one image: export the channels apart")
    dtype, samples = (
        np.result_type(*(TYPES[kind] for kind in kinds.values())),
        3 if True in is_rgb else 1,
    )
    # A part of a larger file need not count from 0.
    found = [
        np.unique(column, return_inverse=True)
        for column in np.array([tile.plane for tile in tiles]).T
    ]
    indices = [values.tolist() for values, _ in found]
    for letter, values in zip(LETTERS.values(), indices, strict=True):
        if letter in "tz" and values[-1] - values[0] >= len(values):
            raise Refusal(f"frames are missing along {letter}: export the complete part")
    tile_counts = np.zeros([*map(len, indices)], int)
    np.add.at(tile_counts, tuple(places for _, places in found), 1)
    slowest = next((a for a, values in enumerate(indices) if len(values) > 1), 0)
    count, warnings = complete_steps(tile_counts[(0,) * slowest] > 0)
    by_channel = np.moveaxis(np.take(tile_counts, range(count), slowest), -2, 0)
    if any(np.ptp(counts) for counts in by_channel):
        warnings.append("some planes have fewer tiles than others, and are 0 where those would be")
    indices[slowest] = indices[slowest][:count]
    rectangles = np.array([*{tile.rectangle for tile in tiles}])
    corner = rectangles[:, :2].min(axis=0)
    extent = (rectangles[:, :2] + rectangles[:, 2:]).max(axis=0) - corner
    top, left = corner.tolist()

    def read_block(box: Box) -> Array:
        plane = {name: indices[a][box[a].start] for a, name in enumerate(LETTERS)}
        y, x = box[-3:-1]
        roi = left + x.start, top + y.start, x.stop - x.start, y.stop - y.start
        return file.read(roi, plane, number, pixel_type=kinds[plane["C"]])[..., ::-1]

    pixel_bytes = dtype.itemsize * samples
    block = _block(rectangles, extent, pixel_bytes)
    # pylibCZIrw copies each block that it makes, and holds a tile packed and decoded.
    memory = (3 * math.prod(block) + 2 * int(rectangles[:, 2:].prod(axis=1).max())) * pixel_bytes
    shape = [*map(len, indices), *extent, samples]
    voxels = _stored(source, tiles, shape) or Blocks(
        shape, dtype, read_block, [1] * len(indices) + [*block, samples], memory
    )
    scene = Scene(voxels, "".join(LETTERS.values()) + "yxs", unit="um", warnings=warnings)
    _label(scene, source.xml, number, indices[-2])
    if indices[0][0] >= 0 and len(stamps) > indices[0][-1] > 0:
        scene.times = [stamps[t] - stamps[0] for t in indices[0]]
    return scene


def _label(scene: Scene, xml: Element, number: int | None, channels: list[int]) -> None:
    scale = "Metadata/Scaling/Items/Distance[@Id='{}']/Value"
    spacing = {axis: _number(xml, scale.format(axis.upper())) * 1e6 for axis in "zyx"}
    scene.spacing = spacing | {"t": _number(xml, DIMENSIONS + "T/Positions/Interval/Increment")}
    named = xml.findall(DIMENSIONS + "Channels/Channel")
    shown = xml.findall("Metadata/DisplaySetting/Channels/Channel")
    # A part of a larger file may describe only the channels that it has.
    numbers = channels if len(named) > channels[-1] else range(len(channels))
    if len(named) > numbers[-1]:
        scene.channels = [named[c].get("Name") for c in numbers]
        lists = [each for each in (shown, named) if len(each) == len(named)]
        colours = [
            next(filter(None, (each[c].findtext("Color") for each in lists)), "") for c in numbers
        ]
        scene.colours = [int(text[-6:], 16) if text.startswith("#") else None for text in colours]
    about = xml.find(f"{DIMENSIONS}S/Scenes/Scene[@Index='{number or 0}']")
    if about is not None:
        scene.name, position = about.get("Name", ""), about.find("Positions/Position")
        places = about.findtext("CenterPosition", "").split(",")
        if position is not None and not places[0]:
            places = [position.get(axis, "") for axis in "XYZ"]
        scene.position = [float(place) if place else None for place in places]


def read(path: str) -> list[Scene | Exception]:
    options = czi.ReaderOptions(enable_visibility_check_optimization=True)
    with open(path, "rb") as handle:
        # pylibCZIrw takes only names that are UTF-8.
        file = czi.CziReader(f"/proc/self/fd/{handle.fileno()}", reader_options=options)
        xml, tiles = ElementTree.fromstring(file.raw_metadata), _tiles(file)
        source = _Source(path, file, Subblocks(handle.fileno()), xml, _time_stamps(handle))
        scenes: list[Scene | Exception] = []
        for number in sorted(tiles, key=lambda number: number or 0):
            try:
                scenes.append(_scene(source, number, tiles[number]))
            except Refusal as refusal:
                scenes.append(refusal)
    return scenes
