"""A layer as the input of a job."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import pint

from .._calibration import calibration_of
from .._files import Files
from .._graph import Applied, Input, Program, program_of
from .._image import Image, image
from .._steps import Steps
from .._types import BARE_AXES, is_int64
from ._layers import unit_of


class Source(NamedTuple):
    image: Image
    axes: str  # of the layer, without that of RGB samples
    is_labels: bool
    is_rgb: bool
    channel: int | None  # that the layer shows, if `image` has all those of its file

    def program(self, steps: Steps) -> Program:
        """The steps, behind those that make the layer of its file or array."""
        program = program_of(self.image._node, later=steps)
        return program._replace(steps=program.steps + steps)


def full_resolution(layer: Any) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def split_from(layer: Any) -> tuple[Image, int] | None:
    """The image of which the layer is one channel, and that channel's index."""
    data = full_resolution(layer)
    node = data._node if isinstance(data, Image) else None
    if not (isinstance(node, Applied) and isinstance(whole := node.needs[-1], Input)):
        return None
    values = node.step.by_name()
    if node.step.name == "crop" and list(values) == ["c"] and values["c"].isdigit():
        return Image._of(whole, whole.info), int(values["c"])
    return None


def _axes_of(layer: Any, is_rgb: bool) -> str:
    letters = "ptzyx" if is_rgb else "ptczyx"
    labels = [label.lower() for label in layer.axis_labels]
    if len(set(labels) & set(letters)) == layer.ndim:
        return "".join(labels)
    if layer.ndim > len(letters):
        raise ValueError(f"{layer.name} has more than six axes")
    return letters[-layer.ndim :] if is_rgb else BARE_AXES[layer.ndim]


def _spacing_of(layer: Any, axes: str) -> tuple[dict[str, float], str | None]:
    steps = {a: abs(s) * u for a, s, u in zip(axes, layer.scale, layer.units, strict=True)}
    sizes = {axis: step for axis, step in steps.items() if axis in "zyx"}
    spacing = {a: step.m_as("um") for a, step in sizes.items() if step.is_compatible_with("um")}
    unit = "um" if spacing else None
    if not spacing and any(step.magnitude != 1 for step in sizes.values()):
        spacing = {axis: step.magnitude for axis, step in sizes.items()}
    if "t" in steps and steps["t"].is_compatible_with("s"):
        spacing["t"] = steps["t"].m_as("s")
    return spacing, unit


def files_of(data: Image) -> Files | None:
    source = program_of(data._node).source
    return source if isinstance(source, Files) else None


def _is_rescaled(layer: Any, data: Image, axes: str) -> bool:
    """Whether the user has given the layer another physical size than it was opened with."""
    registry = pint.get_application_registry()
    return any(
        not math.isclose(abs(scale), data.spacing.get(axis, 1))
        or unit != registry.Unit(unit_of(data, axis))
        for axis, scale, unit in zip(axes, layer.scale, layer.units, strict=True)
        if unit != registry.pixel
    )


def _reopened(data: Image, layer: Any, axes: str) -> Image:
    """The same file, with the layer's voxel size."""
    files = files_of(data)
    if not (files and isinstance(data._node, Input)):
        raise ValueError(f"{layer.name} has another scale than its image: give that to vm.open")
    spacing, unit = _spacing_of(layer, axes)
    calibration = calibration_of(
        spacing if unit else None, unit, None if unit else spacing.get("t")
    )
    return Image(files.names, files.axes, files.join, calibration)


def source_of(layer: Any, all_channels: bool = False) -> Source:
    """A lazy image is taken as it is, so that the job streams from its files."""
    data, is_rgb = full_resolution(layer), getattr(layer, "rgb", False)
    is_labels = not hasattr(layer, "rgb")
    if isinstance(data, Image):
        axes = data.axes[: layer.ndim]
        whole, channel = split_from(layer) or (data, None)
        if _is_rescaled(layer, data, axes):
            whole = _reopened(whole, layer, axes)
        if channel is None or all_channels:
            return Source(whole, axes, is_labels, is_rgb, channel)
        return Source(whole.crop(c=channel), axes, is_labels, is_rgb, None)
    axes = _axes_of(layer, is_rgb)
    spacing, unit = _spacing_of(layer, axes)
    made = image(data, axes=axes + "c" * is_rgb, spacing=spacing or None, unit=unit)
    # 64-bit integers are read as float64, which the steps on labels refuse.
    made = made.convert(np.uint32) if is_labels and is_int64(data) else made
    return Source(made, axes, is_labels, is_rgb, None)
