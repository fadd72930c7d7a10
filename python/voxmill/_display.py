"""How a lazy image shows at a prompt and in a notebook. Neither reads a voxel."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING

from ._files import Files
from ._graph import Node, program_of
from ._steps import text_of
from ._types import shown

if TYPE_CHECKING:
    from ._image import Image

LONGEST_LINE = 200


def _input_name(node: Node) -> str:
    given = node.root().given
    return shown(given.names[0]) if isinstance(given, Files) else ""


def pipeline_text(node: Node) -> str:
    try:
        return shown(text_of(program_of(node).steps))
    except ValueError as error:  # Arithmetic can grow beyond what a pipeline may hold.
        return f"({error})"


def _shape(image: Image) -> str:
    form = image._form
    lengths = " x ".join(map(str, form.info[1]))
    return f"{'provisionally ' * form.is_provisional}{lengths} ({image.axes}) {image.dtype}"


def image_text(image: Image) -> str:
    name, steps = _input_name(image._node), pipeline_text(image._node)
    if len(steps) > LONGEST_LINE:
        steps = steps[: LONGEST_LINE - 3] + "..."
    return (
        f"<voxmill.Image {repr(name) if name else 'of an array'}: {_shape(image)}"
        f"{steps and ', '}{steps}>"
    )


def image_html(image: Image) -> str:
    sizes = (
        f"{axis} {step:g} {'s' if axis == 't' else image.unit or ''}".rstrip()
        for axis, step in image.spacing.items()
    )
    rows = {
        "Input": _input_name(image._node) or "an array",
        "Shape": _shape(image),
        "Spacing": ", ".join(sizes),
        "Channels": ", ".join(image.channels or ()),
        "Scan": str(image.scan or ""),
        "Pipeline": pipeline_text(image._node),
    }
    cells = "".join(
        f'<tr><th>{label}</th><td style="text-align:left">{html.escape(text)}</td></tr>'
        for label, text in rows.items()
        if text
    )
    # A file name need not be UTF-8, but a notebook must be.
    cells = cells.encode("utf-8", "replace").decode()
    return f"<table><caption>voxmill.Image</caption>{cells}</table>"
