"""Random aggregate calls, and windows whose results do not depend on how ties are broken."""

from dataclasses import replace

from dialects import either
from expressions import EXACT, MODERATE, Expressions
from tables import Kind
from tree import NOTHING, Node, listed, optional, sql
from typed import Expr, Scope, bigint, exceeds, is_stored, like

DIRECTIONS = ["", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
# EXCLUDE may take time for each row of each frame.
MOST_ROWS_WITH_EXCLUDE = 500
# DuckDB has no sum of intervals.
SUM_OF_PARTS = (
    "(to_months(CAST(sum(12 * year({0}) + month({0})){1} AS INTEGER)) "
    "+ to_days(CAST(sum(day({0})){1} AS INTEGER)) "
    "+ to_microseconds(CAST(sum((hour({0}) * 60 + minute({0})) * 60000000 + microsecond({0})){1} AS BIGINT)))"
)


def modifiers(expressions: Expressions, scope: Scope, over: Node) -> tuple[Node, Node]:
    """What goes before a call's argument, and what follows the call."""
    distinct = optional("DISTINCT ") if over is NOTHING and expressions.chance(0.2) else NOTHING
    if expressions.chance(0.15):
        return distinct, sql("{0}{1}", optional(" FILTER (WHERE {0})", expressions.condition(scope, 0)), over)
    return distinct, over


def gathering(expressions: Expressions, a: Expr, distinct: Node, suffix: Node) -> Expr | None:
    """A call that sees every value of its group, and has their type."""
    pick = expressions.random.choice
    order = "ORDER BY {0}" + pick(["", " DESC"])
    templates = [f"percentile_disc({pick([0, 0.25, 0.5, 1])}) WITHIN GROUP (ORDER BY {{0}}){{2}}"]
    match a.kind:
        case Kind.TEXT:
            templates += [f"string_agg({{1}}{{0}}, '-' {order}){{2}}"] * 2
        case Kind.INTEGER if a.bound < 1e9:
            call = f"bit_{pick(['and', 'or', 'xor'])}(CAST({{0}} AS BIGINT)){{1}}"
            if expressions.chance(0.5):
                return bigint(call, a.node, suffix, bound=2 * a.bound + 2)
        case Kind.DECIMAL | Kind.DATE | Kind.TIMESTAMP:
            pass
        case _:
            return None
    return like(a, pick([*templates, f"(array_agg({{1}}{{0}} {order}){{2}})[2]"]), a.node, distinct, suffix)


def aggregate(expressions: Expressions, scope: Scope, over: Node = NOTHING, kind: Kind | None = None) -> Expr:
    """A call with an exact result."""
    pick = expressions.random.choice
    # A call that read only the columns of an enclosing query would be an aggregate of that.
    scope = replace(scope, sees_further=False)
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
    if a.kind in (Kind.INTERVAL, Kind.HUGE) and distinct is NOTHING and expressions.chance(0.4):
        template = f"CAST(sum({{0}}){{1}} AS {a.kind.value})"
        total = like(a, template if a.kind == Kind.HUGE else either(template, SUM_OF_PARTS), a.node, suffix)
        return replace(total, bound=a.bound * scope.rows)
    can_order = over is NOTHING and any(column.node in a.node.walk() for column in scope.columns)
    if can_order and expressions.chance(0.12) and (call := gathering(expressions, a, distinct, suffix)):
        return call
    name = pick(["bool_and", "bool_or"] if a.kind == Kind.BOOLEAN else ["min", "max"])
    return like(a, name + "({0}{1}){2}", distinct, a.node, suffix)


def statistic(expressions: Expressions, scope: Scope, over: Node = NOTHING) -> Expr:
    """A call whose result's last bits depend on the order of addition."""
    pick = expressions.random.choice
    scope = replace(scope, sees_further=False)
    distinct, suffix = modifiers(expressions, scope, over)
    if over is NOTHING and expressions.chance(0.1):
        name = pick(["covar_pop", "covar_samp", "regr_avgx", "regr_count", "regr_sxy"])
        pair = [
            sql(f"CAST({MODERATE} % 100 AS DOUBLE)", expressions.make(scope, Kind.INTEGER, 0).node)
            for _ in "xy"
        ]
        return Expr(sql(f"CAST({name}({{0}}, {{1}}){{2}} AS DOUBLE)", *pair, suffix), Kind.APPROXIMATE)
    name = pick(
        ["avg", "avg", "sum", "median", "percentile", pick(["var", "stddev"]) + pick(["_samp", "_pop"])]
    )
    a = expressions.make(
        scope, Kind.DOUBLE if name == "sum" else pick([*EXACT, Kind.DOUBLE]), pick([0, 0, 1])
    )
    is_sum = name in ("avg", "sum")
    # Sums are exact, or else of a column as it stands, in which huge values cannot cancel.
    is_stable = is_sum and (a.kind in EXACT or is_stored(a))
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


def frame(expressions: Expressions, unit: str, offset: str | None = "{0}") -> Node:
    """`offset` spells one, if the frame can have any."""
    random = expressions.random
    steps = [-40, -3, -1, 0, 0, 1, 2, 33] if offset else [0]
    start, end = sorted(random.choices(steps, k=2))
    if start * end > 0 and expressions.chance(0.2):
        start, end = end, start

    def edge(step: int, side: str) -> str:
        if expressions.chance(0.3):
            return f"UNBOUNDED {side}"
        if step and offset:
            return f"{offset.format(abs(step))} {'PRECEDING' if step < 0 else 'FOLLOWING'}"
        return "CURRENT ROW"

    return optional(f" {unit} BETWEEN {edge(start, 'PRECEDING')} AND {edge(end, 'FOLLOWING')}")


def excluding(expressions: Expressions, scope: Scope, extent: Node) -> Node:
    if scope.rows > MOST_ROWS_WITH_EXCLUDE or expressions.chance(0.7):
        return extent
    what = expressions.random.choice(["CURRENT ROW", "CURRENT ROW", "GROUP", "TIES", "NO OTHERS"])
    return optional(extent.template + "{0}", optional(f" EXCLUDE {what}"))


def window(expressions: Expressions, scope: Scope, approximate: bool) -> Expr:
    pick, number = expressions.random.choice, expressions.random.randint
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

    def framed(unit: str, offset: str | None = "{0}") -> Node:
        return over(excluding(expressions, scope, frame(expressions, unit, offset)))

    if expressions.chance(0.25):
        if approximate:
            return Expr(sql(pick(["percent_rank", "cume_dist"]) + "(){0}", over()), Kind.APPROXIMATE)
        calls = ["row_number()", f"ntile({number(1, 7)})"] if is_total else ["rank()", "dense_rank()"]
        return bigint(pick(calls) + "{0}", over(), bound=scope.rows)
    if is_total and not approximate and expressions.chance(0.5):
        a = expressions.any(scope, 1)
        nulls = either(") IGNORE NULLS", " IGNORE NULLS)") if expressions.chance(0.2) else ")"
        if expressions.chance(0.5):
            call = pick(["first_value({0}", "last_value({0}", f"nth_value({{0}}, {number(1, 3)}"])
            return like(a, call + nulls + "{1}", a.node, framed("ROWS"))
        # DuckDB casts the default to the value's type, so it must be one that fits any.
        default = {Kind.INTEGER: ", 0", Kind.DECIMAL: ", 0", Kind.TEXT: ", 'none'"}.get(a.kind, "")
        offsets = ["", f", {number(0, 3)}", f", {number(1, 40)}{default}"]
        more = pick([*offsets, ", {2} % 4" + default] if nulls == ")" else offsets)
        offset = expressions.make(scope, Kind.INTEGER, 0).node
        return like(a, f"{pick(['lag', 'lead'])}({{0}}{more}{nulls}{{1}}", a.node, over(), offset)

    if is_total:
        clause = framed("ROWS")
    elif expressions.chance(0.3):
        clause = pick([over(), sql(" OVER ({0})", partition)])
    elif expressions.chance(0.3):
        clause = framed("GROUPS")
    # DuckDB overflows when an offset takes a key beyond its type.
    elif len(keys) > 1 or keys[0].bound >= 1e9:
        clause = framed("RANGE", None)
    elif keys[0].kind in (Kind.DATE, Kind.TIMESTAMP):
        clause = framed("RANGE", f"INTERVAL '{{0}} {pick(['days', 'days', 'hours', 'months'])}'")
    else:
        clause = framed("RANGE", "{0}" if keys[0].kind in [*EXACT, Kind.DOUBLE] else None)
    return statistic(expressions, scope, clause) if approximate else aggregate(expressions, scope, clause)
