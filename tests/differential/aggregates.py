"""Random aggregate calls, and windows whose results do not depend on how ties are broken."""

from dataclasses import replace

from expressions import EXACT, Expressions
from tables import Kind
from tree import NOTHING, Node, listed, optional, sql
from typed import Expr, Scope, bigint, exceeds, like

DIRECTIONS = ["", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
# The error of a variance grows with its values' distance from zero, by an amount that is the method's own.
MODERATE = "CASE WHEN {0} BETWEEN -10000 AND 10000 THEN {0} END"


def modifiers(expressions: Expressions, scope: Scope, over: Node) -> tuple[Node, Node]:
    """What goes before a call's argument, and what follows the call."""
    distinct = optional("DISTINCT ") if over is NOTHING and expressions.chance(0.2) else NOTHING
    if expressions.chance(0.15):
        return distinct, sql("{0}{1}", optional(" FILTER (WHERE {0})", expressions.condition(scope, 0)), over)
    return distinct, over


def aggregate(expressions: Expressions, scope: Scope, over: Node = NOTHING, kind: Kind | None = None) -> Expr:
    """A call with an exact result."""
    pick = expressions.random.choice
    scope = replace(scope, subqueries=False)
    distinct, suffix = modifiers(expressions, scope, over)
    if kind in (None, Kind.INTEGER) and expressions.chance(0.3):
        if expressions.chance(0.4):
            return bigint("count(*){0}", suffix, bound=scope.rows)
        return bigint("count({0}{1}){2}", distinct, expressions.any(scope, 1).node, suffix, bound=scope.rows)
    a = expressions.make(scope, kind or expressions.some_kind(scope), pick([0, 0, 1, 2]))
    if a.kind in EXACT and expressions.chance(0.65):
        bound = a.bound * scope.rows
        if a.kind == Kind.INTEGER:
            # DuckDB's sum has 128 bits.
            return bigint("CAST(sum({0}{1}){2} AS BIGINT)", distinct, a.node, suffix, bound=bound)
        total = like(
            a, "sum({0}{1}){2}", distinct, a.node, suffix, may_fail=exceeds(bound * 10**a.scale, 1e38)
        )
        return replace(total, bound=bound, wide=True)
    name = pick(["bool_and", "bool_or"] if a.kind == Kind.BOOLEAN else ["min", "max"])
    return like(a, name + "({0}{1}){2}", distinct, a.node, suffix)


def statistic(expressions: Expressions, scope: Scope, over: Node = NOTHING) -> Expr:
    """A call whose result's last bits depend on the order of addition."""
    pick = expressions.random.choice
    scope = replace(scope, subqueries=False)
    distinct, suffix = modifiers(expressions, scope, over)
    name = pick(
        ["avg", "avg", "sum", "median", "percentile", pick(["var", "stddev"]) + pick(["_samp", "_pop"])]
    )
    a = expressions.make(
        scope, Kind.DOUBLE if name == "sum" else pick([*EXACT, Kind.DOUBLE]), pick([0, 0, 1])
    )
    is_sum = name in ("avg", "sum")
    # Sums are exact, or else of a column as it stands, in which huge values cannot cancel.
    is_stable = is_sum and (a.kind in EXACT or a.node.template.partition(".")[2].startswith("t"))
    argument = "{0}" if is_stable or a.bound <= 10000 else MODERATE
    if name in ("median", "percentile") and a.kind == Kind.DECIMAL:
        # DuckDB cuts the result to the argument's scale.
        argument = f"CAST({argument} AS DOUBLE)"
    if name != "percentile":
        template = f"{name}({{1}}{argument}){{2}}"
    elif over is NOTHING:
        template = f"percentile_cont({pick([0, 0.25, 0.9, 1])}) WITHIN GROUP (ORDER BY {argument}){{2}}"
    else:
        template = f"median({argument}){{2}}"
    may_fail = a.kind in EXACT and exceeds(a.bound * scope.rows * 10**a.scale, 1e38)
    return Expr(Node(template, (a.node, distinct, suffix), may_fail=may_fail), Kind.APPROXIMATE)


def frame(expressions: Expressions, unit: str, offsets: bool) -> Node:
    random = expressions.random
    steps = [-40, -3, -1, 0, 0, 1, 2, 33] if offsets else [0]
    start, end = sorted(random.choices(steps, k=2))

    def edge(step: int, side: str) -> str:
        if expressions.chance(0.3):
            return f"UNBOUNDED {side}"
        return f"{abs(step)} {'PRECEDING' if step < 0 else 'FOLLOWING'}" if step else "CURRENT ROW"

    return optional(f" {unit} BETWEEN {edge(start, 'PRECEDING')} AND {edge(end, 'FOLLOWING')}")


def window(expressions: Expressions, scope: Scope, approximate: bool) -> Expr:
    pick, number = expressions.random.choice, expressions.random.randint
    scope = replace(scope, subqueries=False)
    parts = [
        optional("{0}", expressions.varying(scope, pick([0, 0, 1])).node) for _ in range(pick([0, 1, 1, 2]))
    ]
    partition = optional("PARTITION BY {0} ", listed(parts)) if parts else NOTHING
    keys = [expressions.varying(scope, pick([0, 0, 1])) for _ in range(pick([1, 1, 2]))]
    order = [sql("{0}" + pick(DIRECTIONS), key.node) for key in keys]
    is_total = bool(scope.key) and expressions.chance(0.5)
    if is_total:
        # Copies, which the shrinker cannot edit along with the expressions that they stand for.
        order = [optional("{0}", key) for key in order] + [sql(str(key.node)) for key in scope.key or []]

    def over(extent: Node = NOTHING) -> Node:
        return sql(" OVER ({0}ORDER BY {1}{2})", partition, listed(order), extent)

    if expressions.chance(0.25):
        if approximate:
            return Expr(sql(pick(["percent_rank", "cume_dist"]) + "(){0}", over()), Kind.APPROXIMATE)
        calls = ["row_number()", f"ntile({number(1, 7)})"] if is_total else ["rank()", "dense_rank()"]
        return bigint(pick(calls) + "{0}", over(), bound=scope.rows)
    if is_total and not approximate and expressions.chance(0.5):
        a = expressions.any(scope, 1)
        if expressions.chance(0.5):
            call = pick(["first_value({0})", "last_value({0})", f"nth_value({{0}}, {number(1, 3)})"])
            return like(a, call + "{1}", a.node, over(frame(expressions, "ROWS", True)))
        # DuckDB casts the default to the value's type, so it must be one that fits any.
        default = {Kind.INTEGER: ", 0", Kind.DECIMAL: ", 0", Kind.TEXT: ", 'none'"}.get(a.kind, "")
        more = pick(["", f", {number(0, 3)}", f", {number(1, 40)}{default}"])
        return like(a, f"{pick(['lag', 'lead'])}({{0}}{more}){{1}}", a.node, over())

    if is_total:
        clause = over(frame(expressions, "ROWS", True))
    elif expressions.chance(0.4):
        clause = pick([over(), sql(" OVER ({0})", partition)])
    elif expressions.chance(0.35):
        clause = over(frame(expressions, "GROUPS", True))
    else:
        # DuckDB overflows when an offset takes a key beyond its type.
        is_number = len(keys) == 1 and keys[0].kind in [*EXACT, Kind.DOUBLE] and keys[0].bound < 1e9
        clause = over(frame(expressions, "RANGE", is_number))
    return statistic(expressions, scope, clause) if approximate else aggregate(expressions, scope, clause)
