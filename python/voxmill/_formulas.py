"""Arithmetic on lazy images as formulas for `expr`.

An operand that is itself a formula is written into the new one, so that nested arithmetic is one
step. Where that would exceed a limit of `expr`, or change the precision in which the operand is
computed, the operand stays a step of its own. The values are the same either way.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._graph import LONGEST_NAME, Applied, Formula, Node
from ._steps import step_by_name

# The limits of expr.
MAX_BYTES, MAX_DEPTH = 4096, 64

OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(9)
WIDE_TYPES = (np.dtype("f8"), np.dtype("i4"), np.dtype("u4"))


class Operator(NamedTuple):
    template: str  # with {} for each operand
    precedence: int
    # For each operand, the lowest precedence that it may have without parentheses.
    binds: tuple[int, ...]

    @property
    def is_logical(self) -> bool:
        return self.precedence <= NOT

    @property
    def gives_mask(self) -> bool:
        return self.precedence <= COMPARISON


def _infix(precedence: int, *symbols: str) -> dict[str, Operator]:
    # Comparisons would chain, and the others group from the left.
    binds = (precedence + (precedence == COMPARISON), precedence + 1)
    return {symbol: Operator(f"{{}} {symbol} {{}}", precedence, binds) for symbol in symbols}


OPERATORS = {
    **_infix(OR, "or"),
    **_infix(AND, "and"),
    **_infix(COMPARISON, "<", "<=", ">", ">=", "==", "!="),
    **_infix(SUM, "+", "-"),
    **_infix(PRODUCT, "*", "/", "//", "%"),
    "**": Operator("{} ** {}", POWER, (ATOM, ATOM)),
    "not": Operator("not {}", NOT, (COMPARISON,)),
    "negative": Operator("-{}", SIGN, (POWER,)),
    "abs": Operator("abs({})", ATOM, (OR,)),
    "where": Operator("where({}, {}, {})", ATOM, (OR, OR, OR)),
}


class Operand(NamedTuple):
    node: Node
    dtype: np.dtype[Any]


def _own_formula(operand: Operand | float) -> Formula | None:
    node = operand.node if isinstance(operand, Operand) else None
    values = node.step.values if isinstance(node, Applied) else ()
    return next((value for value in values if isinstance(value, Formula)), None)


def _leaf(operand: Operand | float) -> Formula:
    if isinstance(operand, Operand):
        return Formula((operand.node,), ATOM, is_wide=operand.dtype in WIDE_TYPES)
    is_negative = math.copysign(1, operand) < 0
    return Formula((repr(operand).removesuffix(".0"),), SIGN if is_negative else ATOM, is_negative)


def _joined(operator: Operator, parts: Sequence[Formula]) -> Formula:
    first, *texts = operator.template.split("{}")
    pieces: list[str | Node] = [first]
    depth = 0
    for part, binds, text in zip(parts, operator.binds, texts, strict=True):
        is_enclosed = part.precedence < binds
        for piece in ("(", *part.pieces, ")", text) if is_enclosed else (*part.pieces, text):
            if isinstance(piece, str) and isinstance(pieces[-1], str):
                pieces[-1] += piece
            else:
                pieces.append(piece)
        # Parentheses, calls, prefixes and powers nest, but a + b + c does not.
        nests = bool(first) or operator.precedence == POWER
        depth = max(depth, part.depth + is_enclosed + nests)
    return Formula(tuple(pieces), operator.precedence, depth, any(part.is_wide for part in parts))


def _fits(formula: Formula) -> bool:
    length = sum(len(piece) if isinstance(piece, str) else LONGEST_NAME for piece in formula.pieces)
    return length <= MAX_BYTES and formula.depth <= MAX_DEPTH


def formula_of(operator: Operator, operands: Sequence[Operand | float]) -> Formula:
    parts = list(map(_leaf, operands))
    own = list(map(_own_formula, operands))
    # A logical operator is exact in either precision.
    is_wide = any(part and part.is_wide for part in (own if operator.is_logical else parts))
    for index, formula in enumerate(own):
        if formula and formula.is_wide == is_wide:
            trial = [*parts[:index], formula, *parts[index + 1 :]]
            if _fits(_joined(operator, trial)):
                parts = trial
    return _joined(operator, parts)


def node_of(formula: Formula, image: Node, is_mask: bool) -> Node:
    """The formula as a step on `image`, which is one of those that it names."""
    step = step_by_name("expr", text="a")
    return Applied(image, step._replace(values=(formula, *step.values[1:])), is_mask)
