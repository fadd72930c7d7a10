"""Steps with Python values, and the words of the pipeline language that they become."""

from __future__ import annotations

import numbers
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._types import is_path

PARAMETERS = {step["name"]: step["parameters"] for step in _core.steps()}

# Their operands are tables, and maps that count by place.
SEARCHES = ("keyed-argmax", "match", "water-t2")


class Step(NamedTuple):
    """A value for each parameter: its text, None if it was left out, or an image."""

    name: str
    values: tuple[Any, ...]

    def by_name(self) -> dict[str, Any]:
        """The values that were given."""
        pairs = zip(PARAMETERS[self.name], self.values, strict=True)
        return {parameter["name"]: value for parameter, value in pairs if value is not None}


Steps = tuple[Step, ...]


def _number(value: Any) -> str:
    if isinstance(value, (float, int)) and not isinstance(value, bool):
        return repr(float(value)).removesuffix(".0")
    if np.ndim(value) != 0 or np.asarray(value).dtype.kind not in "iuf":
        raise TypeError
    return _number(float(value))


def _numbers(value: Any) -> str:
    is_one = isinstance(value, (float, int)) or not np.iterable(value)
    return _number(value) if is_one else ",".join(map(_number, value))


def _choice(value: Any) -> str:
    if not isinstance(value, (type, np.dtype)):
        raise TypeError
    return str(np.dtype(value).name)


def _slice(value: Any) -> str:
    parts = (value.start, value.stop, value.step) if isinstance(value, slice) else (value,)
    if not all(part is None or isinstance(part, numbers.Integral) for part in parts):
        raise TypeError
    return ":".join("" if part is None else str(int(part)) for part in parts)


def _operand(value: Any) -> Any:
    if isinstance(value, (float, int)):
        return _number(value)
    if is_path(value):
        # Joined, so that a file named 5 is no number.
        return os.path.join(".", os.fsdecode(value))
    if isinstance(value, (list, tuple)) or len(getattr(value, "shape", ())) > 0:
        return value
    return _number(value.item() if hasattr(value, "item") else value)


def _table(value: Any) -> Any:
    """Keys are int64 unless their maker says otherwise, and voxels never are."""
    value = _operand(value)
    if isinstance(value, (list, tuple)) and not all(map(is_path, value)):
        value = np.asarray(value)
    if not str(getattr(value, "dtype", "")).endswith("int64"):
        return value
    if isinstance(value, np.ndarray) and value.size and np.abs(value).max() > 2**53:
        raise ValueError
    if hasattr(value, "double"):
        return value.double()
    return (value if hasattr(value, "astype") else np.asarray(value)).astype("float64")


def _flag(value: Any) -> str:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError
    return "true" if value else "false"


def _text_alone(value: Any) -> str:
    raise TypeError


_KINDS = {
    "number": (_number, "a number"),
    "sigmas": (_numbers, "a number, or (y, x), or (z, y, x)"),
    "sizes": (_numbers, "a whole number, or (y, x), or (z, y, x)"),
    "choice": (_choice, "one of {choices}"),
    "integer": (_number, "a whole number"),
    "numbers": (_numbers, "a list of numbers"),
    "number-or-choice": (_number, "a number or {choices}"),
    "flag": (_flag, "True or False"),
    "axes": (_text_alone, "letters such as 'tc', or 'none'"),
    "text": (_text_alone, "text"),
    "axis": (_text_alone, "a letter such as 'z'"),
    "slice": (_slice, "an index or a slice"),
    "operand": (_operand, "a number, an array or a path"),
}


def make_step(name: str, values: Sequence[Any]) -> Step:
    made = []
    for parameter, value in zip(PARAMETERS[name], values, strict=True):
        if value is not None and not isinstance(value, str):
            convert, wanted = _KINDS[parameter["kind"]]
            if convert is _operand and name in SEARCHES:
                convert = _table
            try:
                value = convert(value)
            except (TypeError, ValueError):
                wanted = wanted.format(choices=", ".join(parameter["choices"]))
                message = f"{name}: {parameter['name']} must be {wanted}, not {value!r}"
                raise TypeError(message) from None
        # An empty list of numbers asks for nothing.
        absent = (parameter["default"], "" if parameter["kind"] == "numbers" else None)
        is_default = isinstance(value, str) and value in absent
        made.append(None if is_default else value)
    return Step(name, tuple(made))


def step_by_name(name: str, /, **values: Any) -> Step:
    return make_step(name, [values.get(parameter["name"]) for parameter in PARAMETERS[name]])


def operand_name(index: int) -> str:
    return f"<array {index + 1}>"


def operands_of(steps: Steps) -> list[Any]:
    return [v for _, values in steps for v in values if not (v is None or isinstance(v, str))]


def with_operands(steps: Steps, operands: Sequence[Any]) -> Steps:
    fresh = iter(operands)
    return tuple(
        Step(name, tuple(v if v is None or isinstance(v, str) else next(fresh) for v in values))
        for name, values in steps
    )


def _words(steps: Steps) -> Iterator[str]:
    for index, (name, values) in enumerate(steps):
        if index:
            yield "!"
        yield name
        for parameter, value in zip(PARAMETERS[name], values, strict=True):
            if value is not None:
                yield f"{parameter['name']}={value}"


@lru_cache(256)
def _encoded(outline: Steps) -> tuple[bytes, ...]:
    names = [operand_name(index) for index in range(len(operands_of(outline)))]
    return tuple(map(os.fsencode, _words(with_operands(outline, names))))


@lru_cache(256)
def _parse_shared(steps: Steps) -> _core.Pipeline:
    return _core.pipeline_from_words(_encoded(steps))


def parse(steps: Steps, private: bool = False) -> _core.Pipeline:
    """A handle in which each image has its `operand_name`. One with images is the caller's own."""
    if not (private or operands_of(steps)):
        return _parse_shared(steps)
    outline: Any = [
        (name, tuple([v if v is None or isinstance(v, str) else ... for v in values]))
        for name, values in steps
    ]
    return _core.pipeline_from_words(_encoded(tuple(outline)))


def steps_of(handle: _core.Pipeline) -> Steps:
    return tuple(make_step(name, values) for name, values in _core.pipeline_steps(handle))


@lru_cache(256)
def steps_from_text(text: str) -> Steps:
    return steps_of(_core.pipeline_from_words((os.fsencode(text),)))


def crop_step(axes: str, box: Sequence[slice]) -> Step:
    return step_by_name("crop", **dict(zip(axes, box, strict=True)))
