"""From a file's scenes to one image with voxmill's axes."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._scene import Refusal, Scene
from ._voxels import Array, Box, Stored, Voxels, counts_of, shaped, size_of

Scenes = Sequence[Scene | Exception]
MOST_LISTED = 12
MEANINGS = {"c": "channels", "w": "wavelengths"}


class WrongPart(Refusal):
    """The name must say, or say otherwise, which scenes are meant."""


def _listing(scenes: Scenes) -> str:
    def describe(scene: Scene | Exception) -> str:
        if isinstance(scene, Exception):
            return "unreadable"
        pairs = zip(scene.axes, scene.voxels.shape, strict=True)
        extents = " ".join(f"{letter}={length}" for letter, length in pairs if length > 1)
        return f"{scene.name[-40:]} ({extents} {scene.voxels.dtype.name})".strip()

    listed = [f"::{n} {describe(scene)}" for n, scene in enumerate(scenes[:MOST_LISTED])]
    return ", ".join(listed) + (f", up to ::{len(scenes) - 1}" if scenes[MOST_LISTED:] else "")


def _are_alike(one: Scene, other: Scene) -> bool:
    def kind(scene: Scene) -> object:
        return scene.axes, tuple(scene.voxels.shape), scene.voxels.dtype, scene.unit

    sizes = ([_number(each.spacing.get(axis)) or 0 for each in (one, other)] for axis in "zyx")
    return kind(one) == kind(other) and all(math.isclose(*pair, rel_tol=1e-4) for pair in sizes)


def _choose(scenes: Scenes, part: str) -> list[Scene]:
    if not scenes:
        raise Refusal("it holds no image")
    if not part and len(scenes) == 1 and isinstance(scenes[0], Scene):
        return [scenes[0]]
    numbers = [*map(int, part.split(","))] if re.fullmatch("[0-9]+(,[0-9]+)*", part) else []
    if not numbers or numbers != sorted(set(numbers)) or numbers[-1] >= len(scenes):
        names = [scene.name if isinstance(scene, Scene) else "" for scene in scenes]
        numbers = [n for n, name in enumerate(names) if part in ("", name)]
        if part and len(numbers) != 1:
            fault = "several scenes are" if numbers else "no scene is"
            raise WrongPart(f"{fault} called '{part}': choose one of {_listing(scenes)}")
    picked = [scenes[n] for n in numbers]
    chosen = [scene for scene in picked if isinstance(scene, Scene)]
    for scene in picked:
        if isinstance(scene, Exception) and not chosen:
            raise scene
    if len(chosen) < len(picked) or not all(_are_alike(chosen[0], other) for other in chosen):
        raise WrongPart(f"its scenes differ: choose one of {_listing(scenes)}")
    return chosen


def _number(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _even_step(times: Sequence[float]) -> float:
    if len(times) < 2:
        return 0
    steps = np.diff(times)
    return float(steps.mean()) if np.ptp(steps) <= 0.05 * steps.mean() else 0


def _affine_numbers(affine: ArrayLike | None) -> list[float] | None:
    if affine is None:
        return None
    numbers = np.asarray(affine, float)[:3].ravel()
    return numbers.tolist() if np.isfinite(numbers).all() else None


def _hex(path: str) -> str:
    return os.fsencode(path).hex()


class Image:
    """The scenes that `part` chooses. They, and the axes that have no letter of ours, are p."""

    def __init__(self, scenes: Scenes, part: str) -> None:
        self._scenes = _choose(scenes, part)
        self._first = self._last = first = self._scenes[0]
        self._lengths = lengths = tuple(map(int, first.voxels.shape))
        if len(first.axes) != len(lengths) or not re.fullmatch("[ptczyxsw?]+", first.axes):
            raise Refusal(f"its plug-in gives the axes '{first.axes}' to the shape {lengths}")
        self.dtype = np.dtype(first.voxels.dtype)
        present = [
            a for a, letter in enumerate(first.axes) if lengths[a] != 1 or letter in first.keeps
        ]
        letters = [first.axes[a] for a in present]
        colour = next((letter for letter in "swc" if letter in letters), "c")
        # The scene's axis for each letter of ours but p.
        self._kept = {
            "c" if letter == colour else letter: a
            for a, letter in zip(present, letters, strict=True)
            if letter in colour + "tzyx"
        }
        self._kept = dict(sorted(self._kept.items(), key=lambda item: item[1]))
        self._folded = [a for a in present if a not in self._kept.values()]
        self._has_p = len(self._scenes) > 1 or bool(self._folded)
        self.shape = [len(self._scenes) * math.prod(lengths[a] for a in self._folded)] * self._has_p
        self.shape += [lengths[a] for a in self._kept.values()]
        self.memory = max(map(self._memory_of, self._scenes))

    def _chunks_of(self, scene: Scene) -> list[int]:
        chunks = getattr(scene.voxels, "chunksize", None) or getattr(scene.voxels, "chunks", None)
        return [*map(int, chunks or [1] * len(self._lengths))]

    def _memory_of(self, scene: Scene) -> int:
        voxels = scene.voxels
        if isinstance(voxels, Voxels):
            return int(voxels.memory)
        if isinstance(voxels, np.ndarray):
            return sum(other.voxels.nbytes for other in self._scenes)
        return 3 * math.prod(self._chunks_of(scene)) * self.dtype.itemsize

    def read_into(self, box: Box, out: Array) -> None:
        positions = range(self.shape[0])[box[0]] if self._has_p else [0]
        key = [slice(0, 1, 1)] * len(self._lengths)
        for a, part in zip(self._kept.values(), box[self._has_p :], strict=True):
            key[a] = part
        for position, into in zip(positions, out if self._has_p else [out], strict=True):
            number = position
            for a in reversed(self._folded):
                number, at = divmod(number, self._lengths[a])
                key[a] = slice(at, at + 1, 1)
            self._read_scene(self._scenes[number], tuple(key), into)

    def _read_scene(self, scene: Scene, box: Box, out: Array) -> None:
        if scene is not self._last and isinstance(self._last.voxels, Voxels):
            self._last.voxels.rest()
        self._last, out = scene, out.reshape(counts_of(box))
        if isinstance(scene.voxels, Voxels):
            scene.voxels.read_into(box, out)
        else:
            np.copyto(out, shaped(scene.voxels[box], out.shape), "safe")

    def _layout(self, path: str) -> dict[str, Any] | None:
        """As C's vxm_raw_layout but with signed strides, if that can describe all the voxels."""
        first, ndim, tables = self._first.voxels, len(self._lengths), []
        for voxels in (scene.voxels for scene in self._scenes):
            if not isinstance(voxels, Stored):
                return None
            where = voxels.path, voxels.strides, voxels.offsets.shape
            if where != (first.path, first.strides, first.offsets.shape):
                return None
            table = np.expand_dims(voxels.offsets, tuple(range(voxels.offsets.ndim, ndim)))
            for a in self._folded:
                steps = np.arange(self._lengths[a]) * voxels.strides[a]
                table = table + steps.reshape(-1, *[1] * (ndim - a - 1))
            kept = [table.shape[a] for a in self._kept.values()]
            tables.append(
                np.moveaxis(table, self._folded, range(len(self._folded))).reshape(-1, *kept)
            )
        table = np.concatenate(tables)
        pages = [math.prod(table.shape[a + 1 :]) * (n > 1) for a, n in enumerate(table.shape)]
        return {
            "file": None if first.path == path else _hex(first.path),
            "offsets": table.ravel().tolist(),
            "strides": [0] * self._has_p + [first.strides[a] for a in self._kept.values()],
            "page_strides": pages[not self._has_p :],
        }

    def _shared(self, name: str, letter: str) -> list[Any]:
        """For each index of a scene's axis, what all the scenes say of it, or None."""
        axes = self._first.axes
        length = self._lengths[axes.rindex(letter)] if letter in axes else 1
        lists = [[*getattr(scene, name)] for scene in self._scenes]
        if any(len(values) != length for values in lists):
            return [None] * length
        return [said[0] if len(set(said)) == 1 else None for said in zip(*lists, strict=True)]

    def _labels(self) -> dict[str, list[dict[str, Any]]]:
        if not any(
            len(each) for s in self._scenes for each in (s.channels, s.colours, s.times, s.position)
        ):
            return {}
        axes = self._first.axes
        pairs = zip(self._shared("channels", "c"), self._shared("colours", "c"), strict=True)
        channels = [{"name": name, "colour": rgb and int(rgb)} for name, rgb in pairs]
        labels: dict[str, list[dict[str, Any]]] = {
            "t": [{"seconds": _number(at)} for at in self._shared("times", "t")]
        }
        # The samples of one RGB channel have no names.
        if "c" not in self._kept or axes[self._kept["c"]] == "c":
            labels["c"] = channels
        places: list[dict[str, Any]] = [
            {"position": [*map(_number, scene.position)]} for scene in self._scenes
        ]
        if not self._folded:
            labels["p"] = places
        elif [axes[a] for a in self._folded] == ["c"]:
            labels["p"] = [place | channel for place in places for channel in channels]
        said: tuple[object, ...] = (None, "", [])
        return {
            letter: items
            for letter, items in labels.items()
            if any(value not in said for item in items for value in item.values())
        }

    def _interval(self) -> float | None:
        """What the scenes state, or else what their time stamps show, if they agree."""
        intervals = [
            _number(each.spacing.get("t")) or _even_step(each.times) for each in self._scenes
        ]
        return intervals[0] if max(intervals) - min(intervals) <= 0.01 * intervals[0] else None

    def _warnings(self) -> list[str]:
        letters = [self._first.axes[a] for a in self._folded]
        folded = " and ".join(
            dict.fromkeys(MEANINGS.get(a, "further axes") for a in letters if a != "p")
        )
        own = [f"its {folded} are read as p, which no step mixes"] if folded else []
        return [*dict.fromkeys(said for scene in self._scenes for said in scene.warnings), *own]

    def describe(self, path: str) -> dict[str, Any]:
        """The reply to "open", which src/io/formats/plugin/ takes apart."""
        first = self._first
        files = {name for scene in self._scenes for name in scene.files}
        files |= {
            s.voxels.path for s in self._scenes if isinstance(s.voxels, Voxels) and s.voxels.path
        }
        for name in files:
            size_of(name)
        spacing = {axis: _number(first.spacing.get(axis)) for axis in "zyx"}
        chunks = self._chunks_of(first)
        description = {
            "axes": "p" * self._has_p + "".join(self._kept),
            "shape": self.shape,
            "chunk": [1] * self._has_p + [chunks[a] for a in self._kept.values()],
            "dtype": self.dtype.str,
            "spacing": spacing | {"t": _number(self._interval())},
            "unit": first.unit if any(spacing.values()) else "",
            "affine": _affine_numbers(first.affine),
            "orientation": int(first.orientation),
            "labels": self._labels(),
            "files": [_hex(name) for name in sorted(files - {path})],
            "warnings": self._warnings(),
            "memory": min(self.memory, 2**60),
            "sequential": isinstance(first.voxels, Voxels) and first.voxels.sequential,
        }
        layout = self._layout(path)
        return description | ({"stored": layout} if layout else {})
