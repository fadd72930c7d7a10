"""Nikon's ND2, through nd2. Each stage position is a scene."""

import contextlib
import math
from typing import Any

import nd2
import numpy as np

from ._scene import Refusal, Scene, complete_steps
from ._voxels import Array, Blocks, Box, Stored, Voxels

LETTERS = {"TimeLoop": "t", "NETimeLoop": "t", "ZStackLoop": "z", "XYPosLoop": "p"}


class _File(nd2.ND2File):
    def __del__(self) -> None:
        """Without nd2's warning: a plug-in's file is closed when its scenes are dropped."""
        with contextlib.suppress(Exception):
            self.close()


def _voxels(file: Any, path: str, frames: Array) -> Voxels:
    """The axes are those of `frames`, which has their numbers, and cyxs. RGB is stored as BGR."""
    about, item = file.attributes, file.dtype.itemsize
    channels, samples = about.channelCount or 1, file.components_per_channel
    if samples != 3:
        channels, samples = about.componentCount, 1
    height, width = about.heightPx, about.widthPx
    shape = (*frames.shape, channels, height, width, samples)
    if about.compressionType == "lossy":
        raise Refusal("nd2 does not read lossy compression: save it again without")
    if about.compressionType is None and not file.is_legacy:
        offsets = np.vectorize(file._rdr._frame_offsets.get, [np.int64])(frames)
        pixel = channels * samples * item
        strides = [samples * item, about.widthBytes or width * pixel, pixel, -item * (samples > 1)]
        offsets += (samples - 1) * item
        return Stored(path, offsets, shape, file.dtype, [0] * frames.ndim + strides)

    def read_frame(box: Box) -> Array:
        frame = file.read_frame(frames[box[:-4]].item())
        return frame[..., ::-1] if samples > 1 else frame

    return Blocks(shape, file.dtype, read_frame, (1,) * frames.ndim + shape[-4:])


def _calibration(file: Any, loops: dict[str, Any], warnings: list[str]) -> dict[str, Any]:
    try:
        channels = file.metadata.channels or []
    except Exception as error:
        channels = []
        warnings.append(f"nd2 cannot read its pixel size and channel names ({error})")
    spacing = {}
    if channels:
        volume = channels[0].volume
        # The y of a line scan is time.
        spacing = {
            axis: abs(volume.axesCalibration[a])
            for a, axis in enumerate("xyz")
            if volume.axesCalibrated[a] and volume.axesInterpretation[a] == "distance"
        }
    if "z" in loops:
        spacing["z"] = spacing.get("z") or abs(loops["z"].parameters.stepUm)
    else:
        spacing.pop("z", None)
    return {
        "spacing": spacing,
        "unit": "um",
        "channels": [each.channel.name for each in channels],
        "colours": [int(each.channel.color.as_hex()[1:], 16) for each in channels],
    }


def read(path: str) -> list[Scene]:
    file: Any = _File(path)
    axes = "".join(LETTERS.get(loop.type, "?") for loop in file.experiment)
    loops = dict(zip(axes, file.experiment, strict=True))
    counts = [loop.count for loop in file.experiment] or [1]
    axes, warnings = axes or "?", list[str]()
    frames = np.arange(math.prod(counts)).reshape(counts)
    seconds = np.zeros(0)
    if not file.is_legacy:
        # nd2 gives zeros for a missing frame, and has no public way to tell of one.
        present = [*file._rdr._frame_offsets]
        if len(present) > frames.size:
            raise Refusal("nd2 cannot tell the axes of all its frames: export it as OME-TIFF")
        count, warnings = complete_steps(np.isin(frames, present))
        frames, seconds = frames[:count], np.array(file._rdr._cached_frame_times()) / 1000
    calibration, scenes = _calibration(file, loops, warnings), []
    for number, own in enumerate(
        np.moveaxis(frames, axes.index("p"), 0) if "p" in axes else [frames]
    ):
        own_axes = axes.replace("p", "", 1)
        scene = Scene(
            _voxels(file, path, np.asarray(own)),
            own_axes + "cyxs",
            warnings=warnings,
            **calibration,
        )
        if "t" in own_axes and seconds.size >= frames.size:
            others = tuple(a for a in range(own.ndim) if a != own_axes.rindex("t"))
            scene.times = seconds[own].min(axis=others).tolist()
        period = getattr(loops["t"].parameters, "periodMs", 0) / 1000 if "t" in loops else 0
        # The microscope may not have kept up with the period that was asked for.
        if len(scene.times) < 2 or abs(np.median(np.diff(scene.times)) - period) < 0.05 * period:
            scene.spacing = {**scene.spacing, "t": period}
        if "p" in loops and number < len(loops["p"].parameters.points):
            point = loops["p"].parameters.points[number]
            scene.name = point.name or ""
            scene.position = point.stagePositionUm[: 2 + loops["p"].parameters.isSettingZ]
        elif seconds.size and calibration["channels"]:
            scene.position = file.frame_metadata(0).channels[0].position.stagePositionUm
        scenes.append(scene)
    return scenes
