"""The voxel size, time interval and channel names that a caller gives an input."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from . import _core
from ._types import BARE_AXES, Number, Spacing


class Calibration(NamedTuple):
    sizes: tuple[float, ...] = ()  # (z, y, x), (y, x), or one for every space axis; 0 if unknown
    unit: str = ""
    interval: float = 0.0
    channels: tuple[str, ...] = ()

    def over(self, other: Calibration | None) -> Calibration:
        """With what this leaves out taken from `other`."""
        if other is None:
            return self
        if self.unit not in ("", other.unit) and other.unit and not self.sizes:
            raise ValueError(f"the spacing is in {other.unit}: give spacing= with the new unit")
        fields: list[Any] = [own or theirs for own, theirs in zip(self, other, strict=True)]
        return Calibration(*fields)

    def for_files(self) -> tuple[str | None, float]:
        """The `spacing` and `interval` of vxm_open_options."""
        if self.unit and not self.sizes:
            raise ValueError("unit needs a spacing")
        return ",".join(map(repr, self.sizes)) + self.unit or None, self.interval

    def for_array(self, axes: str | None, ndim: int) -> tuple[tuple[float, ...], str]:
        """The `spacing` and `unit` of vxm_image_info."""
        axes = (axes or BARE_AXES.get(ndim, "")).lower()
        space = [letter for letter in "zyx" if letter in axes]
        sizes = self.sizes * len(space) if len(self.sizes) == 1 else self.sizes
        letters = "zyx" if len(sizes) == 3 else space[len(space) - len(sizes) :]
        if len(sizes) > len(letters):
            raise ValueError(f"spacing has {len(sizes)} numbers, but the axes are {axes}")
        if self.interval and "t" not in axes:
            raise ValueError(f"interval needs a t axis, but the axes are {axes}: give axes=")
        by_letter = dict(zip(letters, sizes, strict=True), t=self.interval)
        return tuple(by_letter.get(letter, 0.0) for letter in axes.ljust(ndim)), self.unit


def _positive(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} takes numbers, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be above 0 and finite, not {value}")
    return float(value)


def _parse_spacing(text: str) -> tuple[list[float], str]:
    number = r"\s*((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\W\d]*)\s*"
    found = [re.fullmatch(number, part) for part in text.split(",")]
    units = [match[2] for match in found if match]
    if len(units) < len(found) or set(units[:-1]) not in (set(), {""}, {units[-1]}):
        raise ValueError(f'spacing must be as in "2,0.5,0.5um", with one unit, not {text!r}')
    return [float(match[1]) for match in found if match], units[-1]


def calibration_of(
    spacing: Spacing | None = None,
    unit: str | None = None,
    interval: Number | None = None,
    channels: Sequence[str] | None = None,
) -> Calibration | None:
    """Checks the arguments of those names. None if none is given."""
    sizes: Any = () if spacing is None else spacing
    if isinstance(spacing, str):
        sizes, own_unit = _parse_spacing(spacing)
        if own_unit and unit is not None:
            raise ValueError(f"spacing {spacing!r} has a unit already: leave out unit")
        unit = own_unit or unit
    if isinstance(spacing, Mapping):
        if unknown := set(spacing) - set("tzyx"):
            raise ValueError(f"spacing is for the axes t, z, y and x, not {unknown.pop()!r}")
        interval = spacing.get("t") if interval is None else interval
        letters = "zyx" if "z" in spacing else "yx" if spacing.keys() - {"t"} else ""
        sizes = [_positive("spacing", spacing[a]) if a in spacing else 0.0 for a in letters]
    else:
        sizes = [_positive("spacing", s) for s in (sizes if hasattr(sizes, "__len__") else [sizes])]
    if len(sizes) > 3:
        raise ValueError(f"spacing is (z, y, x) or (y, x), not {len(sizes)} numbers")
    names = () if channels is None else tuple(channels)
    if isinstance(channels, str) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"channels must be a list of names, not {channels!r}")
    made = Calibration(
        tuple(sizes),
        "um" if unit in ("µm", "μm") else unit or "",
        0.0 if interval is None else _positive("interval", interval),
        names,
    )
    return made if any(made) else None


def spacing_of(info: _core.Info) -> dict[str, float]:
    return {axis: step for axis, step in zip(info[2], info[3], strict=True) if step}
