"""Expressions with what is known of their values.

Bounds tell which queries cannot overflow. Those are most of them, and in those any error is a fault.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tables import BIGINT, TINYINT, Column, Kind, Type, decimal_type
from tree import Node, sql


@dataclass(frozen=True)
class Expr:
    node: Node
    kind: Kind
    bound: float = 0
    limit: int = TINYINT.limit
    """For an integer, what its type holds in either engine. A literal may take the narrowest type."""
    scale: int = 0
    wide: bool = False
    """For a decimal, that its declared precision may be too near 38 to gain a longer fraction."""


@dataclass(frozen=True)
class Scope:
    """What an expression may refer to."""

    columns: Sequence[Expr]
    rows: int
    """An upper bound, which keeps joins small."""
    key: Sequence[Expr] | None = None
    """Together these are unique."""
    subqueries: bool = True
    shown: Sequence[Expr] | None = None
    """The columns that a subquery may refer to, if that is not all."""
    sees_further: bool = True
    """Whether a subquery may also refer to the queries around this one."""


def apply(kind: Kind, template: str, *args: Expr, bound: float = 0, may_fail: bool = False) -> Expr:
    return Expr(Node(template, tuple(arg.node for arg in args), role=kind, may_fail=may_fail), kind, bound)


def like(model: Expr, template: str, *children: Node, may_fail: bool = False) -> Expr:
    """An expression whose values are of the same type as the model's, and no larger."""
    return replace(model, node=Node(template, children, role=model.kind, may_fail=may_fail))


def of_type(node: Node, ty: Type, bound: float) -> Expr:
    return Expr(node, ty.kind, bound, ty.limit, ty.scale, ty.kind == Kind.DECIMAL and ty.limit > 10**18)


def reference(name: str, column: Column) -> Expr:
    return of_type(sql(name, role=column.type.kind), column.type, column.bound)


def is_stored(expr: Expr) -> bool:
    """Whether it is a column of one of the random tables, as it stands."""
    return re.fullmatch(r"r\d+\.t\d[a-z]", expr.node.template) is not None


def exceeds(bound: float, limit: float) -> bool:
    """With a margin, since bounds are rounded."""
    return bound * 1.000001 >= limit


def cast(expr: Expr, ty: Type) -> Expr:
    """To an exact type. The shrinker leaves the cast, which may be what makes the engines agree."""
    bound, capacity = expr.bound + 1, ty.limit / 10**ty.scale
    node = Node(f"CAST({{0}} AS {ty.name})", (expr.node,), may_fail=exceeds(bound, capacity))
    return of_type(node, ty, min(bound, capacity + 1))


def bigint(template: str, *children: Node, bound: float) -> Expr:
    node = Node(template, children, role=Kind.INTEGER, may_fail=exceeds(bound, BIGINT.limit))
    return of_type(node, BIGINT, bound)


def aligned(exprs: Sequence[Expr]) -> list[Expr]:
    """Gives wide decimals one scale. DuckDB would round the longer fraction to fit the wider whole part."""
    scale = max(expr.scale for expr in exprs)
    if not any(expr.wide for expr in exprs):
        return list(exprs)
    return [expr if expr.scale == scale else cast(expr, decimal_type(38, scale)) for expr in exprs]


def one_of(exprs: Sequence[Expr], template: str, *children: Node) -> Expr:
    """An expression that takes its value from any of `exprs`, which are aligned."""
    kind = exprs[0].kind
    bound, limit = max(e.bound for e in exprs), max(e.limit for e in exprs)
    scale, wide = max(e.scale for e in exprs), any(e.wide for e in exprs)
    return Expr(sql(template, *children, role=kind), kind, bound, limit, scale, wide)
