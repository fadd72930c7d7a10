"""Tables, and the histograms and statistics that are tables with further attributes."""

from __future__ import annotations

import copyreg
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]


class Table(Columns):
    """A dict of NumPy arrays of one length, by column name: what a .csv output would hold.

    `pandas.DataFrame(table)` takes it.
    """


def _of_columns(name: str) -> Any:
    """The method of dict with that name, applied to a measurement's columns."""

    def method(self: _Measurement, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self._table(), name)(*arguments, **keywords)

    return method


class _Measurement(Table):
    """A table that also serves as a named tuple of `_fields`.

    pandas takes only a dict for a table, and no class can be both a dict and a tuple. The columns
    are made on first use, since most callers want only the fields, and a histogram can be large.
    """

    _fields: ClassVar[tuple[str, ...]]
    _columns: Columns | Callable[[], Columns] = dict

    def __new__(cls, *values: Any, **named: Any) -> Self:
        made = super().__new__(cls)
        vars(made).update(zip(cls._fields, values, strict=False), **named)
        if len(values) + len(named) != len(cls._fields) or len(vars(made)) != len(cls._fields):
            raise TypeError(f"{cls.__name__} takes {', '.join(cls._fields)}")
        return made

    def __init__(self, *values: Any, **named: Any) -> None:
        pass

    def _table(self) -> Columns:
        if callable(self._columns):
            self._columns = self._columns()
        return self._columns

    keys, values, items, get, copy = map(_of_columns, ("keys", "values", "items", "get", "copy"))
    pop, update, setdefault = map(_of_columns, ("pop", "update", "setdefault"))
    __contains__, __or__ = map(_of_columns, ("__contains__", "__or__"))
    __setitem__, __delitem__ = map(_of_columns, ("__setitem__", "__delitem__"))

    def __getitem__(self, key: str | int | slice) -> Any:
        return self._table()[key] if isinstance(key, str) else tuple(self)[key]

    def __iter__(self) -> Iterator[Any]:
        return map(vars(self).__getitem__, self._fields)

    def __reversed__(self) -> Iterator[Any]:
        return reversed(tuple(self))

    def __len__(self) -> int:
        return len(self._fields)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (tuple, _Measurement)):
            return False
        return len(self) == len(other) and all(map(np.array_equal, self, other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    @classmethod
    def _make(cls, values: Any) -> Self:
        return cls(*values)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def _replace(self, **values: Any) -> Self:
        return type(self)(**self._asdict() | values)

    def __reduce__(self) -> tuple[Any, ...]:
        new = copyreg.__newobj__  # type: ignore[attr-defined]
        return new, (type(self), *self), vars(self) | {"_columns": self._table()}

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._asdict().items())
        return f"{type(self).__name__}({fields})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # IPython would print it as a dict.


class Histogram(_Measurement):
    """Unpacks as `counts, edges`, as from numpy.histogram, with a leading axis for each in `per`.

    `below` and `above` count the voxels outside the range, and `nan` those that are NaN.
    `density` is None unless it was asked for. As a `Table` it has a row for each bin.
    """

    _fields = __match_args__ = ("counts", "edges")
    counts: Any
    edges: Any
    below: Any
    above: Any
    nan: Any
    density: Any = None


class Stats(_Measurement):
    """Of the finite values. With axes in `per`, each attribute is an array over those.

    It unpacks as its attributes, in this order. As a `Table` it has a row for each group.
    """

    count: Any
    nan: Any
    infinite: Any
    min: Any
    max: Any
    sum: Any
    mean: Any
    std: Any
    percentiles: Any
    _fields = __match_args__ = (
        "count", "nan", "infinite", "min", "max", "sum", "mean", "std", "percentiles"
    )  # fmt: skip


Table.__module__ = Histogram.__module__ = Stats.__module__ = "voxmill"
