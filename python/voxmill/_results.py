"""What a call returns when that is not one image."""

from __future__ import annotations

import math
import sys
from collections import namedtuple
from contextlib import nullcontext
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from . import _core, _gpu
from ._ends import End
from ._tables import Columns, Histogram, Stats, Table
from ._types import library_of

IMAGES, HISTOGRAM, STATS = range(3)


class Form(NamedTuple):
    """What a pipeline gives, as far as is known before it runs."""

    kind: int
    images: list[tuple[Any, int]]  # the name and the type of each
    bins: int
    info: _core.Info  # of the first image, or of a measurement's groups
    is_provisional: bool = False  # the shape depends on a search that has not been run
    holds_objects: bool = False  # the first image is labels or a mask

    def names(self) -> list[str]:
        return [name for name, _ in self.images if name]


@lru_cache
def results_type(names: tuple[str, ...]) -> Any:
    def reduce(results: tuple[Any, ...]) -> tuple[Any, ...]:
        return named, (names, tuple(results))

    return type("Results", (namedtuple("Results", names),), {"__slots__": (), "__reduce__": reduce})


def named(names: tuple[str, ...], values: Any) -> Any:
    """A named tuple of several results."""
    return results_type(names)(*values)


class _Cells:
    """A column in the library's memory, which an array made of this keeps alive."""

    def __init__(self, owner: object, dtype: str, address: int, rows: int) -> None:
        self.owner = owner
        layout = {"shape": (rows,), "typestr": np.dtype(dtype).str, "data": (address, False)}
        self.__array_interface__ = {"version": 3, **layout}


def _columns_of(report: _core.Report, name: str | None) -> Columns:
    owner, columns = _core.report_table(report, name)
    return {
        column: np.array(cells, str) if dtype == "str" else np.asarray(_Cells(owner, dtype, *cells))
        for column, dtype, cells in columns
    }


def _histogram_columns(axes: str, counts: Any, edges: Any, density: Any) -> Columns:
    """The report has no table of a histogram whose counts went straight into an array."""
    counts, edges = (
        a.get() if library_of(a) == "cupy" else a.cpu().numpy() if library_of(a) == "torch" else a
        for a in (counts, edges)
    )
    columns = dict(zip(axes, np.indices(counts.shape, np.int64), strict=False))
    columns |= {"low": edges[..., :-1], "high": edges[..., 1:], "count": counts.astype(np.int64)}
    if density is not None:
        columns["density"] = density
    return {name: column.flatten() for name, column in columns.items()}


class Measuring:
    """The sink of a measurement, and the result that is made of the run's report."""

    def __init__(self, name: str | None, form: Form, source: Any, end: End[Any]) -> None:
        self._kind, _, bins, (_, groups, self._axes, _, _), *_ = form
        self._name, self._groups, self._source = name, groups, source
        self._library = library_of(source)
        self._on_gpu = self._library != "" and isinstance(end.borrowed, _gpu.Exported)
        self._counts, place = None, None
        # The counts go straight into their array, if their number is known.
        if bins and self._on_gpu:
            self._counts, address = _gpu.empty_beside(
                source, self._library, (*groups, bins), "uint64"
            )
            place = (address, (), end.borrowed.place[2])  # type: ignore[attr-defined]
        elif bins:
            self._counts = np.empty((*groups, bins), np.uint64)
            place = (_core.address_of(self._counts), (), None)
        self.sink = End(_core.sink_to_report(place, math.prod(groups) * bins), self._counts)

    def _over_groups(self, values: Any, dtype: str) -> Any:
        if not self._groups:
            return values[0]
        return np.array(values, dtype).reshape(self._groups + np.shape(values[0]))

    def _beside_source(self, array: Any) -> Any:
        if self._library == "torch":
            return sys.modules["torch"].as_tensor(array, device=self._source.device)
        if self._library == "cupy" and isinstance(array, np.ndarray):
            # Quicker than asarray, which goes through pinned memory.
            copy = sys.modules["cupy"].empty(array.shape, array.dtype)
            copy.set(array)
            return copy
        return array

    def _edges(self, found: list[dict[str, Any]]) -> Any:
        if found[0]["edges"]:
            return self._over_groups([np.frombuffer(group["edges"]) for group in found], "float64")
        # A few edges get to the GPU sooner than its kernels could make them.
        on_gpu = self._on_gpu and found[0]["bins"] > 4096
        module: Any = sys.modules[self._library] if on_gpu else np
        options = {"device": self._source.device} if on_gpu and self._library == "torch" else {}
        rows = []
        for group in found:
            edges = module.arange(group["bins"] + 1, dtype=module.float64, **options)
            edges *= group["step"]
            edges += group["low"]
            edges[-1] = group["high"]
            rows.append(edges)
        return module.stack(rows).reshape(*self._groups, -1) if self._groups else rows[0]

    def result(self, report: _core.Report) -> Table:
        if self._kind not in (HISTOGRAM, STATS):
            return Table(_columns_of(report, self._name))
        found = _core.report_measurements(report, self._name)

        def field(name: str, dtype: str) -> Any:
            if not self._groups:
                return found[0][name]
            return self._over_groups([group[name] for group in found], dtype)

        if self._kind == STATS:
            counts = [field(name, "uint64") for name in Stats._fields[:3]]
            *figures, percentiles = [field(name, "float64") for name in Stats._fields[3:]]
            stats = Stats(*counts, *figures, np.asarray(percentiles, np.float64))
            stats._columns = partial(_columns_of, report, self._name)
            return stats
        if self._counts is None:
            self._counts = self._over_groups(
                [np.frombuffer(group["counts"], np.uint64) for group in found], "uint64"
            )
        with self._source.device if self._library == "cupy" else nullcontext():
            histogram = Histogram(*map(self._beside_source, (self._counts, self._edges(found))))
        histogram.below, histogram.above, histogram.nan = (
            field(name, "uint64") for name in ("below", "above", "nan")
        )
        if found[0]["density"]:
            densities = [np.frombuffer(group["density"]) for group in found]
            histogram.density = self._over_groups(densities, "float64")
        histogram._columns = partial(
            _histogram_columns, self._axes, histogram.counts, histogram.edges, histogram.density
        )
        return histogram
