"""The graph behind lazy images, and the one pipeline that it becomes.

Nothing here recurses, since a loop in the caller's program can make a graph of any depth.
"""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Self

from . import _core
from ._ends import Named
from ._files import Files
from ._steps import Step, Steps, identifiers_in, word
from ._types import shown

# Of the names that `program_of` makes up, with their prefix and number.
LONGEST_NAME = 36


class Node:
    """An input or the result of a step. A node never changes."""

    needs: tuple[Node, ...] = ()  # the operands, and last the image that the step is applied to
    info: _core.Info  # set by the lazy image that has this node
    is_provisional = False  # the shape in `info` may change once a search has been run
    is_mask = False  # it holds only 0 and 1

    def key(self) -> Hashable:
        """Equal for nodes that a pipeline needs only once."""
        return self

    def root(self) -> Input:
        """The input that the steps were applied to, as opposed to their operands."""
        node = self
        while not isinstance(node, Input):
            node = node.needs[-1]
        return node


class Input(Node):
    def __init__(self, given: Files | Named) -> None:
        self.given = given
        self.is_mask = isinstance(given, Named) and str(getattr(given.array, "dtype", "")).endswith(
            "bool"
        )

    def key(self) -> Hashable:
        if isinstance(self.given, Files):
            return self.given.arguments(), self.given.fingerprint
        return id(self.given.array), *self.given[1:]

    def name(self) -> str:
        """An identifier that recalls the input in a stored pipeline, such as dark_tif."""
        if not isinstance(self.given, Files):
            return "array"
        if self.given.format == "dicom":  # Its files and folders are often named after a patient.
            return "file_dicom"
        path = shown(self.given.names[0]).partition("::")[0]
        name = "_".join(re.findall(r"[A-Za-z0-9]+", os.path.basename(path.rstrip("/"))))[:24]
        # With an underscore it is no function, constant or keyword of expr.
        return name if "_" in name and name[0].isalpha() else f"file_{name}"


class Formula(NamedTuple):
    """The text of an `expr`, in pieces, with a node wherever it names an image."""

    pieces: tuple[str | Node, ...]
    precedence: int  # of the outermost operator
    depth: int = 0  # of nesting
    is_wide: bool = False  # it is computed in float64

    def images(self) -> list[Node]:
        return list({p.key(): p for p in self.pieces if isinstance(p, Node)}.values())


class Applied(Node):
    """A step on an image. Each of the step's values is None, text, a node or a formula."""

    def __init__(self, image: Node, step: Step, is_mask: bool = False) -> None:
        self.step, self.is_mask = step, is_mask
        operands = [value for value in step.values if isinstance(value, Node)]
        for value in step.values:
            if isinstance(value, Formula):
                operands += [other for other in value.images() if other.key() != image.key()]
        self.needs = (*operands, image)


class Part(Node):
    """One of a step's several results."""

    def __init__(self, results: Node, name: str) -> None:
        self.needs, self.name = (results,), name


def in_order(wanted: Iterable[Node]) -> list[Node]:
    """The wanted nodes and all that they need, each after what it needs."""
    order, seen = [], set()
    stack = [(node, False) for node in wanted][::-1]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((need, False) for need in reversed(node.needs))]
    return order


class Lazy:
    """A result that has not been computed."""

    _node: Node

    @classmethod
    def _restore(cls, nodes: list[Node], state: dict[str, Any]) -> Self:
        made = cls.__new__(cls)
        vars(made).update(state)
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle takes the list first, and so meets no node whose needs it has yet to descend into.
        return self._restore, (in_order([self._node]), vars(self))


class Program(NamedTuple):
    """A pipeline with its inputs. The steps' values are all text."""

    steps: Steps
    source: Files | Named
    bound: dict[str, Files | Named]
    names: list[str]  # of the nodes that `program_of` was asked to keep


class _Writer:
    """Appends the steps of nodes, and names a result only once something refers back to it."""

    def __init__(self, source: Input, taken: set[str]) -> None:
        self.bound: dict[str, Files | Named] = {}
        self._taken, self._current = taken, source.key()
        self._names: dict[Hashable, str] = {}
        # Each step, with the key of the node that it makes, if any.
        self._steps: list[tuple[Step | None, Hashable]] = [(None, source.key())]

    def name(self, node: Node) -> str:
        if node.key() not in self._names:
            is_source = node.key() == self._steps[0][1]
            if isinstance(node, Input):
                stem = "input" if is_source else node.name()
            else:
                stem = node.step.name if isinstance(node, Applied) else "part"
            stem = stem.replace("-", "_")
            name, number = stem if isinstance(node, Input) else f"{stem}_1", 1
            while name in self._taken:
                number += 1
                name = f"{stem}_{number}"
            self._taken.add(name)
            self._names[node.key()] = name
            if isinstance(node, Input) and not is_source:
                self.bound[name] = node.given
        return self._names[node.key()]

    def go_to(self, node: Node) -> None:
        if node.key() != self._current:
            self._steps.append((word("from", self.name(node)), None))
            self._current = node.key()

    def _text(self, value: Any) -> Any:
        if isinstance(value, Formula):
            return "".join(
                p if isinstance(p, str) else "a" if p.key() == self._current else self.name(p)
                for p in value.pieces
            )
        return self.name(value) if isinstance(value, Node) else value

    def add(self, node: Node) -> None:
        if isinstance(node, Applied):
            self.go_to(node.needs[-1])
            step = Step(node.step.name, tuple(map(self._text, node.step.values)))
        elif isinstance(node, Part):
            step = word("from", f"{self.name(node.needs[0])}.{node.name}")
        else:
            return
        self._steps.append((step, node))
        self._current = node

    def write(self, node: Node, name: str) -> None:
        self.go_to(node)
        self._steps.append((word("write", name), None))

    def steps(self) -> Steps:
        steps = []
        for step, key in self._steps:
            steps += [step] if step else []
            steps += [word("as", self._names[key])] if key in self._names else []
        return tuple(steps)


def program_of(
    last: Node | None,
    writes: Sequence[tuple[Node, str]] = (),
    kept: Sequence[Node] = (),
    later: Steps = (),
) -> Program:
    """Steps that write each node of `writes` to its name, name those in `kept`, and end on `last`.

    The same graph always gives the same text, which a resumed job depends on. No new name occurs
    in a value of the graph's own steps or of those `later`, where it would hide a file.
    """
    wanted = [*kept, *(node for node, _ in writes), *([last] if last else [])]
    nodes = in_order(wanted)
    steps = [*(node.step for node in nodes if isinstance(node, Applied)), *later]
    source = (last or wanted[0]).root()
    writer = _Writer(source, identifiers_in(steps))
    for node in nodes:
        writer.add(node)
        for name in (name for written, name in writes if written is node):
            writer.write(node, name)
    names = [writer.name(node) for node in kept]
    if last:
        writer.go_to(last)
    return Program(writer.steps(), source.given, writer.bound, names)
