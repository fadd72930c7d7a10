"""Steps with Python values, and the words of the pipeline language that they become."""

from __future__ import annotations

import numbers
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._types import is_path, is_url

PARAMETERS = {step["name"]: step["parameters"] for step in _core.steps() + _core.words()}
WORDS = frozenset(word["name"] for word in _core.words())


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
    if is_one:
        return _number(value)
    if isinstance(value, (dict, set)):
        raise TypeError
    # Text among them has a unit, as in (0, "8um", "8um").
    return ",".join([item if isinstance(item, str) else _number(item) for item in value])


def _list(items: Any) -> str:
    """Indices and quoted channel names. A list of one ends in a comma, and so keeps its axis."""
    if any(isinstance(item, (bool, np.bool_, slice)) or np.ndim(item) for item in items):
        raise TypeError
    texts = ['"' + i.replace('"', '""') + '"' if isinstance(i, str) else _slice(i) for i in items]
    return ",".join(texts) + "," * (len(texts) == 1)


def _choice(value: Any) -> str:
    if isinstance(value, (bool, np.bool_)):
        return _flag(value)
    if not isinstance(value, (type, np.dtype)):
        raise TypeError
    return str(np.dtype(value).name)


def _slice(value: Any) -> str:
    if isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) == 1:
        return _list(value)
    parts = (value.start, value.stop, value.step) if isinstance(value, slice) else (value,)
    if not all(part is None or isinstance(part, numbers.Integral) for part in parts):
        raise TypeError
    return ":".join("" if part is None else str(int(part)) for part in parts)


def _operand(value: Any) -> Any:
    if isinstance(value, (float, int)):
        return _number(value)
    if is_path(value):
        name = os.fsdecode(value)
        # Joined, so that a file named 5 is no number.
        return name if is_url(name) else os.path.join(".", name)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        raise TypeError  # A step's several results, which would be stacked into one array.
    if isinstance(value, (list, tuple)) or len(getattr(value, "shape", ())) > 0:
        return value
    if hasattr(value, "axes"):  # A lazy image that has lost all its axes.
        return value
    return _number(value.item() if hasattr(value, "item") else value)


def _table(value: Any) -> Any:
    """An operand that does not broadcast, such as keys."""
    value = _operand(value)
    if isinstance(value, (list, tuple)) and not all(map(is_path, value)):
        value = np.asarray(value)
    return value


def _column(value: Any) -> Any:
    """A pair is a first and a last value, and a slice leaves its stop out."""
    if isinstance(value, slice) and value.step is None:
        return f"{_number(value.start)}:{_number(value.stop)}"
    if isinstance(value, tuple) and len(value) == 2:
        return _numbers(value)
    if hasattr(value, "to_numpy"):  # A column of pandas.
        value = value.to_numpy()
    return _table(list(value) if isinstance(value, range) else value)


def _flag(value: Any) -> str:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError
    return "true" if value else "false"


def _flag_or_column(value: Any) -> Any:
    return _flag(value) if isinstance(value, (bool, np.bool_)) else _column(value)


def _text_alone(value: Any) -> str:
    raise TypeError


def _text(value: Any) -> str:
    """A step that reads its own text may take a number or a range there, as `center` does."""
    if not isinstance(value, slice):
        # A column of a table with one row, such as find_center's, counts as its number.
        return _number(value[0] if np.shape(value) == (1,) else value)
    step = () if value.step is None else (value.step,)
    return ":".join(map(_number, (value.start, value.stop, *step)))


_TEXT = (_text, "text, a number or a slice")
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
    "axis": (_text_alone, "a letter such as 'z'"),
    "slice": (_slice, "an index, a slice, or a list of indices or names"),
    "operand": (_operand, "a number, an array or a path"),
    "column": (_column, "a list or an array of numbers, a path, (first, last) or a slice"),
}


def _conversion(parameter: dict[str, Any]) -> tuple[Any, tuple[str | None, ...]]:
    """The function that makes text of a value, and the texts that mean no value."""
    convert = _KINDS.get(parameter["kind"], _TEXT)[0]
    if convert is _operand and not parameter["broadcasts"]:
        convert = _table
    if convert is _column and parameter["choices"]:
        convert = _flag_or_column
    # An empty list of numbers asks for nothing.
    return convert, (parameter["default"], "" if parameter["kind"] == "numbers" else None)


_CONVERSIONS = {name: list(map(_conversion, each)) for name, each in PARAMETERS.items()}


def make_step(name: str, values: Sequence[Any]) -> Step:
    made: list[Any] = []
    for (convert, absent), value in zip(_CONVERSIONS[name], values, strict=True):
        if value is not None and not isinstance(value, str):
            try:
                value = convert(value)
            except (TypeError, ValueError):
                parameter = PARAMETERS[name][len(made)]
                wanted = _KINDS.get(parameter["kind"], _TEXT)[1]
                wanted = wanted.format(choices=", ".join(parameter["choices"]))
                message = f"{name}: {parameter['name']} must be {wanted}, not {value!r}"
                raise TypeError(message) from None
        made.append(None if isinstance(value, str) and value in absent else value)
    return Step(name, tuple(made))


def step_by_name(name: str, /, **values: Any) -> Step:
    return make_step(name, [values.get(parameter["name"]) for parameter in PARAMETERS[name]])


def word(name: str, text: str) -> Step:
    """`as`, `from` or `write`, with its name or path."""
    return Step(name, (text, *[None] * (len(PARAMETERS[name]) - 1)))


def identifiers_in(steps: Iterable[Step]) -> set[str]:
    """Everything in the steps' values that may be the name of a result."""
    texts = [value for step in steps for value in step.values if isinstance(value, str)]
    return set(re.findall(r"\w+", " ".join(texts)))


def first_steps(steps: Steps, count: int) -> Steps:
    """The first steps, to be described but not run.

    The library refuses a result that nothing uses, so those that the rest would use are written.
    """
    first: list[Step] = []
    for step in steps[:count]:
        first.append(step)
        if step.name == "as" and step.values[0] in identifiers_in(steps[count:]):
            first.append(word("write", step.values[0]))
    return tuple(first)


def operand_name(index: int) -> str:
    return f"<array {index + 1}>"


def operands_of(steps: Steps) -> list[Any]:
    return [v for _, values in steps for v in values if not (v is None or isinstance(v, str))]


def operand_places(steps: Steps) -> Iterator[tuple[int, dict[str, Any], Any]]:
    """Each of `operands_of`, after the position of its step and its parameter."""
    for position, (name, values) in enumerate(steps):
        for parameter, value in zip(PARAMETERS[name], values, strict=True):
            if not (value is None or isinstance(value, str)):
                yield position, parameter, value


def image_paths(steps: Steps, bound: Iterable[str] = ()) -> Iterator[str]:
    """The files that the steps read, as operands or after `from`."""
    names = set(bound)
    for name, values in steps:
        for parameter, value in zip(PARAMETERS[name], values, strict=True):
            if not isinstance(value, str) or value.lower() in parameter["choices"]:
                continue
            if name == "as":
                names.add(value)
            elif _names_image(name, parameter["kind"], value):
                # NAME.part and NAME::column belong to a result, unless there is such a file.
                stem = re.split(r"\.|::", value)[0]
                if stem not in names or (
                    stem != value and os.path.exists(value.partition("::")[0])
                ):
                    yield value


def _names_image(step: str, kind: str, text: str) -> bool:
    if kind == "column":
        # Numbers may have units, but a name such as 2theta may be a file's.
        numbers = [re.sub(r"(?<=[\d.]) ?[^\W\d_]+$", "", n) for n in re.split("[,:]", text)]
        is_file = not _is_number(text) and len(numbers) == 1 and os.path.exists(text)
        return is_file or not all(map(_is_number, numbers))
    return (step == "from" or kind == "operand") and not _is_number(text)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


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
def parse_shared(steps: Steps) -> _core.Pipeline:
    """For steps without images. Nothing may be bound to the handle."""
    return _core.pipeline_from_words(_encoded(steps))


def parse(steps: Steps, private: bool = False) -> _core.Pipeline:
    """A handle in which each image has its `operand_name`. One with images is the caller's own."""
    if not (private or operands_of(steps)):
        return parse_shared(steps)
    outline: Any = [
        (name, tuple([v if v is None or isinstance(v, str) else ... for v in values]))
        for name, values in steps
    ]
    return _core.pipeline_from_words(_encoded(tuple(outline)))


def text_of(steps: Steps) -> str:
    return _core.pipeline_text(parse(steps))


def steps_of(handle: _core.Pipeline) -> Steps:
    return tuple(make_step(name, values) for name, values in _core.pipeline_steps(handle))


@lru_cache(256)
def steps_from_text(text: str) -> Steps:
    return steps_of(_core.pipeline_from_words((os.fsencode(text),)))


def crop_step(axes: str, box: Sequence[slice]) -> Step:
    return step_by_name("crop", **dict(zip(axes, box, strict=True)))
