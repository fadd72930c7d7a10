"""The layers that show a lazy image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pint
from numpy.typing import NDArray

from .._graph import program_of
from .._image import Image
from ._result import holds_labels

LayerData = tuple[Any, dict[str, Any], str]

# More channels than this, as in a spectral image, get a slider instead of a layer each.
MAX_CHANNEL_LAYERS = 16

_COLORMAPS = ("magenta", "green", "cyan", "yellow", "red", "blue")
_COLORMAPS_BY_COUNT = {1: ("gray",), 3: ("red", "green", "blue")}


def contrast_limits_of(voxels: NDArray[Any]) -> tuple[float, float]:
    finite = voxels[np.isfinite(voxels)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    return (low, high) if low < high else (min(low, 0), max(high, 1))


def _is_rgb(image: Image) -> bool:
    has_samples = image.axes[-1] == "c" and image.shape[-1] in (3, 4)
    # Names along p are those of channels that are each RGB.
    has_names = image.channels is not None and "p" not in image.axes
    return has_samples and image.dtype in (np.uint8, np.uint16) and not has_names


def unit_of(image: Image, axis: str) -> str:
    unit = "s" if axis == "t" else image.unit
    is_known = unit and unit.isidentifier() and unit in pint.get_application_registry()
    return str(unit) if axis in image.spacing and is_known else "pixel"


def _middle_slice(image: Image, axes: str) -> NDArray[Any]:
    """The slice that napari shows first."""
    return np.asarray(image[tuple((n - 1) // 2 for n in image.shape[: len(axes) - 2])])


def _layer(levels: Sequence[Image], is_rgb: bool, look: dict[str, Any]) -> LayerData:
    image = levels[0]
    axes = image.axes[:-1] if is_rgb else image.axes
    data = list(levels) if len(levels) > 1 else image
    options = {
        "name": look["name"],
        "visible": look["visible"],
        "multiscale": len(levels) > 1,
        "axis_labels": tuple(axes),
        "scale": [image.spacing.get(axis, 1.0) for axis in axes],
        "units": [unit_of(image, axis) for axis in axes],
    }
    if not is_rgb and holds_labels(program_of(image._node)):
        return data, options, "labels"
    options |= look | {"rgb": is_rgb}
    if image.display_ranges and len(image.display_ranges) == 1:
        low, high = image.display_ranges[0] or (0, 0)
        if low < high:
            options["contrast_limits"] = (low, high)
    # napari would take the limits from the first slice, which in a z-stack is often dark.
    if "contrast_limits" not in options and look["visible"] and image.dtype != np.uint8:
        options["contrast_limits"] = contrast_limits_of(_middle_slice(levels[-1], axes))
    return data, options, "image"


def _colormap(color: str | None, channel: int, count: int) -> str:
    defaults = _COLORMAPS_BY_COUNT.get(count, _COLORMAPS)
    if color in (None, "#000000"):
        return defaults[channel % len(defaults)]
    return "gray" if color == "#FFFFFF" else str(color).lower()


def layers_of(levels: Sequence[Image], name: str, visible: bool = True) -> list[LayerData]:
    """A layer for each channel. `levels` are the resolutions, from the full one down."""
    image, look = levels[0], {"name": name, "visible": visible}
    if _is_rgb(image):
        return [_layer(levels, True, look)]
    if "c" not in image.axes:
        color = image.colors[0] if image.colors else None
        return [_layer(levels, False, look | {"colormap": _colormap(color, 0, 1)})]
    count = image.shape[image.axes.index("c")]
    if count > MAX_CHANNEL_LAYERS:
        if "c" in image.axes[-2:]:
            levels = [level.reslice("c" + image.axes.replace("c", "")) for level in levels]
        return [_layer(levels, False, look)]
    names, colors = image.channels or [""] * count, image.colors or [None] * count
    layers = []
    for channel in range(count):
        own = {
            "name": f"{names[channel] or f'channel {channel}'} ({name})" if count > 1 else name,
            "colormap": _colormap(colors[channel], channel, count),
            "blending": "additive" if channel else "translucent_no_depth",
        }
        layers.append(_layer([level.crop(c=channel) for level in levels], False, look | own))
    return layers
