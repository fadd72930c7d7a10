"""Writes the step functions, the methods of pipelines and images, and their stubs.

usage: generate.py PACKAGE/_core.abi3.so
"""

import importlib.util
import re
import sys
import textwrap
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

HEADER = '"""Generated from the step registry."""\n\n'
IMPORTS = """from collections.abc import Iterable, Sequence
from typing import {names}

from numpy.typing import DTypeLike{array}

{ours}
"""
TYPES = {
    "number": "Number | str",
    "sigmas": "Number | str | Iterable[Number | str]",
    "sizes": "Integer | str | Iterable[Integer | str]",
    "integer": "Integer | str",
    "numbers": "Number | Iterable[Number]",
    "flag": "bool",
    "text": "str | Number | slice",
    "axes": "str",
    "axis": 'Literal["p", "t", "c", "z", "y", "x"]',
    "slice": "Integer | slice | str | Iterable[Integer | str]",
    "operand": "Number | Source",
    "column": "Number | Sequence[Number] | slice | Source",
}
OPTIONS = {
    "out": "Output",
    "axes": "str",
    "devices": "str | Sequence[str]",
    "memory": "int | str",
    "device_memory": "int | str",
    "threads": "int",
    "progress": "Progress",
    "join": "str",
    "raw": "str",
    "pages": "str",
    "missing": "str",
    "spacing": "Spacing",
    "unit": "str",
    "interval": "float",
    "overwrite": "bool",
    "resume": "bool",
    "compress": "str",
    "format_version": "int | str",
    "levels": "int | str",
    "chunks": "int | str | Sequence[int]",
    "scratch": "Path",
    "report": "dict[str, Any] | Path",
    "simd": "str",
}
# What a function returns, by vxm_result_kind.
RESULT_TYPES = {0: "NDArray[Any]", 1: "Histogram", 2: "Stats"}
DATA_HELP = """data : array, path or Image
    A NumPy, CuPy, PyTorch or Dask array, anything sliceable, or what names a file."""
OPTIONS_HELP = """out : array or path, optional
    Where the result goes. Default: a new array, of the same kind as the data.
**options
    Such as axes, devices, memory and progress: see `voxmill.run`."""


def identifier(name: str) -> str:
    return name.replace("-", "_")


def default_of(parameter: Entry) -> str:
    text = parameter["default"]
    if text is None:
        return "None"
    if parameter["kind"] == "flag":
        return str(text == "true")
    if "," in text:
        return f"({text.replace(',', ', ')})"
    return text if re.fullmatch(r"-?\d[\d.]*(e-?\d+)?", text) else repr(text)


def type_of(parameter: Entry) -> str:
    if not parameter["choices"]:
        return TYPES.get(parameter["kind"], "str")
    if parameter["kind"] == "column":
        return f"bool | {TYPES['column']}"
    choices = f"Literal{parameter['choices']}"
    if parameter["kind"] == "operand":
        return f"{choices} | {TYPES['operand']}"
    if parameter["kind"] == "number-or-choice":
        return f"Number | {choices}"
    if "true" in parameter["choices"]:
        return f"bool | {choices}"
    return f"{choices} | DTypeLike" if "uint16" in parameter["choices"] else choices


def result_type(core: Any, step: Entry) -> str:
    """What the planner says that the step's example makes of a volume.

    It is Any if the example does not suit a volume, or if `result=` picks among several images.
    """
    if any(parameter["name"] == "result" for parameter in step["parameters"]):
        return "Any"
    volume = core.source_from_callback((0, (32, 256, 256), "zyx"), None, ())
    pipeline = core.pipeline_from_words((step["example"].encode(),))
    for file in re.findall(r"[\w-]+\.[a-z]+", step["example"]):
        core.pipeline_bind(pipeline, file, volume)
    try:
        return RESULT_TYPES.get(core.describe_results(volume, pipeline)[0], "Table")
    except (ValueError, OSError):
        return "Any"


def declare(parameter: Entry) -> str:
    declared = f"{identifier(parameter['name'])}: {type_of(parameter)}"
    if parameter["required"]:
        return declared
    return f"{declared}{'' if parameter['default'] else ' | None'} = {default_of(parameter)}"


def describe(parameter: Entry) -> str:
    kind = type_of(parameter).replace("Literal", "")
    default = f", default {default_of(parameter)}" if parameter["default"] else ""
    help_text = textwrap.indent(textwrap.fill(parameter["help"], 80), "    ")
    return f"{identifier(parameter['name'])} : {kind}{default}\n{help_text}"


def docstring(step: Entry, is_function: bool) -> str:
    listed = [describe(parameter) for parameter in step["parameters"]]
    if is_function:
        listed = [DATA_HELP, *listed, OPTIONS_HELP]
    help_text = textwrap.fill(step["help"], 84)
    text = f"{step['summary']}.\n\n{help_text}\n\nParameters\n----------\n" + "\n".join(listed)
    return textwrap.indent('"""' + text.replace("\\", "\\\\") + '\n"""\n', "    ")


def heading(step: Entry, first: str, last: list[str], result: str) -> str:
    declared = ", ".join([first, *map(declare, step["parameters"]), *last])
    return f"def {identifier(step['name'])}({declared}) -> {result}:\n"


def names_of(step: Entry) -> str:
    return ", ".join(identifier(parameter["name"]) for parameter in step["parameters"])


def method(step: Entry, stub: bool, result: str = "Self") -> str:
    body = "" if stub else f"    return self._then({step['name']!r}, {names_of(step)})\n"
    return textwrap.indent(
        heading(step, "self", [], result) + docstring(step, False) + body, "    "
    )


def function(step: Entry) -> str:
    return (
        heading(step, "data: Source", ["*", "out: Output | None = None", "**options: Any"], "Any")
        + docstring(step, True)
        + f"    step = make_step({step['name']!r}, [{names_of(step)}])\n"
        + "    return run_steps((step,), data, out, options)\n"
    )


def function_stub(step: Entry) -> str:
    # A step's own parameter, such as reconstruct's unit, hides the option of that name.
    own = {identifier(parameter["name"]) for parameter in step["parameters"]}
    options = [f"{name}: {kind} | None = None" for name, kind in OPTIONS.items() if name not in own]
    for_arrays = ["*", "out: None = None", *options[1:]]
    forms = (
        heading(step, "data: NDArray[Any]", for_arrays, step["returns"]),
        heading(step, "data: Source", ["*", *options, "explain: bool = False"], "Any"),
    )
    return "".join(f"@overload\n{form}{docstring(step, True)}" for form in forms)


def image_method_stub(step: Entry) -> str:
    results = {"NDArray[Any]": "Self", "Any": "Any"}
    return method(step, True, results.get(step["returns"], "LazyTable"))


def methods_module(steps: list[Entry], stub: bool) -> str:
    ours = "from ._types import Integer, Number, Source"
    imports = IMPORTS.format(
        names="Any, Literal, Self",
        array="",
        ours=f"from ._compute import LazyTable\n{ours}" if stub else ours,
    )
    base = (
        "\nclass StepMethods:\n    def _then(self, name: str, *values: Any) -> Self:\n"
        f"        {'...' if stub else 'raise NotImplementedError'}\n\n"
    )
    # An image has the same methods, but not all of them return an image.
    for_images = (
        "\nclass ImageMethods:\n" + "\n".join(map(image_method_stub, steps))
        if stub
        else "\nImageMethods = StepMethods\n"
    )
    return HEADER + imports + base + "\n".join(method(step, stub) for step in steps) + for_images


def functions_module(steps: list[Entry], stub: bool) -> str:
    imports = IMPORTS.format(
        names="Any, Literal, overload",
        array=", NDArray",
        ours="from ._pipeline import run_steps\nfrom ._tables import Histogram, Stats, Table\n"
        "from ._steps import make_step\n"
        "from ._types import Integer, Number, Output, Path, Progress, Source, Spacing",
    )
    exported = f"__all__ = {[identifier(step['name']) for step in steps]}\n\n"
    return HEADER + imports + exported + "\n".join(map(function_stub if stub else function, steps))


def main(extension: Path) -> None:
    # Not as part of the package, which needs these files and NumPy.
    spec = importlib.util.spec_from_file_location("_core", extension)
    assert spec is not None
    core = importlib.util.module_from_spec(spec)
    steps = [step | {"returns": result_type(core, step)} for step in core.steps()]
    for name, module in (("_methods", methods_module), ("_functions", functions_module)):
        for suffix in (".py", ".pyi"):
            extension.with_name(name + suffix).write_text(module(steps, suffix == ".pyi"), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
