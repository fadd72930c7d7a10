"""Leica's LIF, whose images liffile finds. Each is a scene."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element

import liffile
import numpy as np

from ._scene import TRUNCATED, Refusal, Scene
from ._voxels import Array, Box, Stored, Voxels

# By DimID. 5 and 9 are the wavelengths of emission and excitation, and 10 counts stage positions.
LETTERS = {1: "x", 2: "y", 3: "z", 4: "t", 5: "w", 9: "w", 10: "p"}
COLOURS = {"red": 0xFF0000, "green": 0x00FF00, "blue": 0x0000FF, "gray": 0xFFFFFF}
COLOURS |= {"cyan": 0x00FFFF, "magenta": 0xFF00FF, "yellow": 0xFFFF00}
DESCRIPTION = "Data/Image/ImageDescription/"


class _Mosaic(Voxels):
    """Tiles at their corners (y, x), the later on top. What none covers is 0."""

    def __init__(self, tiles: Stored, axes: str, corners: Array) -> None:
        self._tiles, self._corners, self._p = tiles, corners, axes.index("p")
        self._yx = [axes.index("y"), axes.index("x")]
        self._size = np.take(tiles.shape, self._yx)
        shape = np.array(tiles.shape)
        shape[self._p], shape[self._yx] = 1, corners.max(axis=0) + self._size
        super().__init__(shape.tolist(), tiles.dtype)

    def read_into(self, box: Box, out: Array) -> None:
        start, step = (
            np.array([getattr(box[a], key) for a in self._yx]) for key in ("start", "step")
        )
        # For each tile, the range of the box's indices that lie in it.
        lows, highs = (
            np.clip(-((start - edges) // step), 0, np.take(out.shape, self._yx))
            for edges in (self._corners, self._corners + self._size)
        )
        out[...] = 0
        for tile in np.flatnonzero((lows < highs).all(axis=1)):
            within, place = list(box), [slice(None)] * len(box)
            within[self._p] = slice(tile, tile + 1, 1)
            for i, a in enumerate(self._yx):
                low, high, at = lows[tile, i], highs[tile, i], start[i] - self._corners[tile, i]
                place[a] = slice(low, high)
                within[a] = slice(at + low * step[i], at + (high - 1) * step[i] + 1, step[i])
            self._tiles.read_into(tuple(within), out[tuple(place)])


def _stitch(scene: Scene, scan: Any) -> None:
    """Leaves the positions as p unless each adjoins another, as tiles do and marks do not."""
    axes, sizes = scene.axes, [scene.spacing.get(axis) for axis in "yx"]
    if not all(sizes) or len(scan) != scene.voxels.shape[axes.index("p")]:
        return
    stage = np.stack([scan["pos_y"], scan["pos_x"]], axis=1) * 1e6
    along = stage[:, ::-1] if scan.swap_xy else stage
    pixels = along * [-1 if scan.flip_y else 1, -1 if scan.flip_x else 1] / np.array(sizes)
    corners = np.rint(pixels - pixels.min(axis=0)).astype(np.int64)
    in_tiles = corners / [scene.voxels.shape[axes.index(axis)] for axis in "yx"]
    nearest = [np.partition(abs(in_tiles - one).max(axis=1), 1)[1] for one in in_tiles]
    if min(nearest) > 0.25 and max(nearest) < 1.05:
        scene.voxels = _Mosaic(scene.voxels, axes, corners)


def _dyes(image: Element, channels: Sequence[Element]) -> list[str]:
    """Where LAS X has put them: with the channels, the camera's settings, or the detectors'."""
    names = [each.findtext("ChannelProperty[Key='DyeName']/Value", "") for each in channels]
    hardware = image.find("Data/Image/Attachment[@Name='HardwareSetting']")
    if not any(names) and hardware is not None and len(channels) > 1:
        cubes = hardware.findall("ATLCameraSettingDefinition//WideFieldChannelInfo")
        names = [cube.get("UserDefName") or cube.get("FluoCubeName", "") for cube in cubes]
        scans = hardware.findall(".//LDM_Block_Sequential_List/ATLConfocalSettingDefinition")
        for scan in scans or hardware.findall("ATLConfocalSettingDefinition"):
            dyes = {band.get("Channel"): band.get("DyeName", "") for band in scan.iter("MultiBand")}
            active = scan.findall("DetectorList/Detector[@IsActive='1']")
            names += [dyes.get(detector.get("Channel"), "") for detector in active]
    return [name.removeprefix("Leica/") for name in names]


def _channel_axes(channels: Sequence[Element]) -> tuple[int, list[tuple[int, int, str]]]:
    """The offset of the first, and the stride, length and letter of c and s."""
    offsets = np.array([[int(each.attrib["BytesInc"])] for each in channels])
    # ChannelTag is 1, 2 and 3 for red, green and blue.
    tags = [int(each.attrib["ChannelTag"]) for each in channels]
    if sorted(tags[:3]) == [1, 2, 3] and tags == tags[:3] * (len(tags) // 3):
        offsets = offsets.reshape(-1, 3)[:, np.argsort(tags[:3])]
    axes = []
    for axis, letter in enumerate("cs"):
        steps = np.unique(np.diff(offsets, axis=axis))
        if len(steps) > 1:
            raise Refusal("its channels are unevenly spaced: export it as OME-TIFF")
        axes.append((int(steps.sum()), offsets.shape[axis], letter))
    return int(offsets[0, 0]), axes


def _scene(path: str, image: Any) -> Scene:
    if image.is_flim:
        raise Refusal("liffile does not decode raw FLIM data: export it from LAS X")
    element = image.xml_element
    channels = element.findall(DESCRIPTION + "Channels/ChannelDescription")
    channels.sort(key=lambda each: int(each.attrib["BytesInc"]))
    offset, axes = _channel_axes(channels)
    spacing = {}
    for about in element.iterfind(DESCRIPTION + "Dimensions/DimensionDescription"):
        letter, count = (
            LETTERS.get(int(about.get("DimID")), "?"),
            int(about.get("NumberOfElements")),
        )
        axes.append((int(about.get("BytesInc")), count, letter))
        # The length runs from the first voxel's middle to the last one's.
        factor = {"m": 1e6, "s": 1}.get(about.get("Unit"), 0) if count > 1 else 0
        spacing[letter] = abs(float(about.get("Length"))) * factor / max(count - 1, 1)
    axes.sort(key=lambda axis: -abs(axis[0]))
    strides, shape, letters = zip(*axes, strict=True)
    try:
        block = image.memory_block
    except KeyError:
        raise Refusal(TRUNCATED) from None
    last = offset + sum((count - 1) * max(stride, 0) for stride, count, _ in axes)
    if last + image.dtype.itemsize > block.size:
        raise Refusal("it holds fewer voxels than it describes: export it again")
    scene = Scene(
        Stored(path, block.offset + offset, shape, image.dtype, strides),
        "".join(letters),
        name=image.path,
        spacing=spacing,
        unit="um",
        channels=_dyes(element, channels),
        colours=[COLOURS.get(each.get("LUTName", "").lower()) for each in channels],
    )
    # There is a stamp for each frame, in the order of the file.
    stamps, frames = (
        image.timestamps,
        [axis for axis in axes if axis[2] != "s" and axis[1] > 1][:-2],
    )
    order, counts = [axis[2] for axis in frames], [axis[1] for axis in frames]
    if "t" in order and stamps is not None and len(stamps) == np.prod(counts):
        seconds = (stamps - stamps.min()).reshape(counts) / np.timedelta64(1, "s")
        scene.times = (
            np.moveaxis(seconds, order.index("t"), -1)
            .reshape(-1, counts[order.index("t")])
            .min(axis=0)
            .tolist()
        )
    scan = image.tilescan
    if scan is not None and len(scan) == 1:
        scene.position = [float(scan["pos_" + axis][0]) * 1e6 for axis in "xyz"]
    elif scan is not None and "p" in letters:
        _stitch(scene, scan)
    return scene


def read(path: str) -> list[Scene | Exception]:
    scenes: list[Scene | Exception] = []
    with liffile.LifFile(path) as file:
        for image in file.images:
            try:
                scenes.append(_scene(path, image))
            except Exception as error:
                scenes.append(error)
    return scenes
