"""Random queries. Each has one right answer, as a set of rows or, with ORDER BY, as a list."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from random import Random

from aggregates import DIRECTIONS, aggregate, statistic, window
from dialects import either
from expressions import COMPARISONS, EXACT, Expressions
from tables import DECIMALS, INTEGERS, Kind, Table
from tree import NOTHING, Node, listed, optional, sql
from typed import Expr, Scope, aligned, bigint, like, one_of, reference

# Limits on the rows of a join, and on the pairs that a subquery may compare.
MOST_ROWS = 12_000
MOST_PAIRS = 100_000
MOST_SUBQUERIES = 4
# The name of a result's column starts with this if its values need only be close.
APPROXIMATE_PREFIX = "about"
SET_OPERATORS = ["UNION ALL"] * 3 + ["UNION", "INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL"]
FINAL_ORDER = "final order"


@dataclass(frozen=True)
class Query:
    node: Node
    evaluates_all: bool = False
    """No plan can skip a value, so an error in one engine must be one in the others."""

    def __str__(self) -> str:
        return f"{self.node};"

    def is_ordered(self) -> bool:
        return any(node.tag == FINAL_ORDER for node in self.node.walk())

    def may_fail(self) -> bool:
        return any(node.may_fail for node in self.node.walk())


@dataclass(frozen=True)
class Select:
    items: list[Expr]
    rest: Node
    """From FROM on."""
    rows: int
    distinct: bool = False
    scope: Scope | None = None
    """What ORDER BY may use."""

    def node(self, names: Sequence[str], distinct_on: Node = NOTHING) -> Node:
        # A column's name is its tag, so it leaves every branch of a union, and ORDER BY, at once.
        items = (optional(f"{{0}} AS {n}", e.node, tag=n) for e, n in zip(self.items, names, strict=True))
        distinct = optional("DISTINCT ") if self.distinct else distinct_on
        return sql("SELECT {0}{1} {2}", distinct, listed(items), self.rest, role=names[0])


@dataclass(frozen=True)
class Relation:
    """Something that can follow FROM."""

    node: Node
    columns: dict[str, Expr]
    rows: int
    is_table: bool = False


def is_of_own_columns(call: Expr, scope: Scope) -> bool:
    """Whether it reads columns of the scope, each written with its table, and no others."""
    read = {str(column.node) for column in scope.columns if column.node in call.node.walk()}
    return bool(read) and all("." in name for name in read) and "SELECT" not in str(call.node)


class QueryMaker:
    """Makes one query."""

    def __init__(self, random: Random, tables: Sequence[Table]) -> None:
        self.random = random
        self.expressions = Expressions(random, self.subquery)
        self.chance = self.expressions.chance
        self.numbers = itertools.count(1)
        self.subqueries = 0
        self.relations = [
            Relation(sql(t.name), {c.name: reference(c.name, c) for c in t.columns}, len(t.rows), True)
            for t in tables
        ]
        self.shared: list[Relation] = []
        self.outer: list[Scope] = []
        """Of the enclosing queries, innermost last."""

    def query(self) -> Query:
        if self.chance(0.03):
            return self.edge_case()
        definitions = []
        for number in range(self.random.choice([0] * 10 + [1, 1, 2])):
            body = self.relation(0, 300)
            definitions.append(optional(f"w{number} AS ({{0}})", body.node))
            self.shared.append(replace(body, node=sql(f"w{number}")))
        body = self.relation(2, MOST_ROWS, is_final=True)
        prefix = optional("WITH {0} ", listed(definitions)) if definitions else NOTHING
        return Query(sql("{0}{1}", prefix, body.node))

    def edge_case(self) -> Query:
        """One operation that may well overflow, on every row of a table."""
        pick = self.random.choice
        source, scope = self.source(0, MOST_ROWS)
        a = pick([column for column in scope.columns if column.kind in EXACT])
        b = pick([column for column in scope.columns if column.kind == Kind.INTEGER])
        templates = [f"CAST({{0}} AS {pick(INTEGERS + DECIMALS).name})"] * 2
        if a.kind == Kind.INTEGER:
            templates += ["- {0}", "abs({0})", "{0} + {1}", "{0} - {1}", "{0} * {1}", "{0} / {1}"]
        result = sql(pick(templates).format(a.node, b.node))
        return Query(Node("SELECT {0} AS c FROM {1}", (result, source), may_fail=True), evaluates_all=True)

    def relation(
        self, depth: int, most_rows: int, is_final: bool = False, kinds: Sequence[Kind] = ()
    ) -> Relation:
        is_ordered = self.chance(0.4 if is_final else 0.15)
        is_compound = self.chance(0.15)
        approximate = is_final and not is_ordered and not is_compound
        first = self.select(depth - is_compound, most_rows, kinds, approximate)
        prefixes = (APPROXIMATE_PREFIX if item.kind == Kind.APPROXIMATE else "c" for item in first.items)
        names = [f"{prefix}{next(self.numbers)}" for prefix in prefixes]
        node, items, rows = first.node(names), first.items, first.rows
        if is_compound:
            kinds = [item.kind for item in items]
            selects = [first] + [
                self.select(0, most_rows, kinds) for _ in range(self.random.choice([1, 1, 2]))
            ]
            columns = [aligned(column) for column in zip(*(select.items for select in selects), strict=True)]
            branches = [replace(s, items=[c[i] for c in columns]).node(names) for i, s in enumerate(selects)]
            node = branches[0]
            for branch in branches[1:]:
                operator = self.random.choice(SET_OPERATORS)
                node = sql(f"({{0}}) {operator} ({{1}})", node, branch, role=names[0])
            items, rows = [one_of(column, "") for column in columns], sum(select.rows for select in selects)
        if is_ordered:
            # By every column, so that rows that tie are the same.
            ordered = self.random.sample(names, len(names))
            keys = [optional(name + self.random.choice(DIRECTIONS), tag=name) for name in ordered]
            if self.chance(0.1):
                ties = f"ORDER BY {{1}} FETCH FIRST {(count := self.random.choice([1, 2, 5]))} ROWS WITH TIES"
                first_ranks = either(ties, f"QUALIFY rank() OVER (ORDER BY {{1}}) <= {count}")
                node = sql(f"SELECT * FROM ({{0}}) r{next(self.numbers)} {first_ranks}", node, keys[0])
                return Relation(node, dict(zip(names, items, strict=True)), rows)
            if first.scope and not is_compound and not first.distinct:
                if self.chance(0.15):
                    node = first.node(names, optional(f"DISTINCT ON ({ordered[0]}) ", tag=ordered[0]))
                elif self.chance(0.3):
                    hidden = self.expressions.varying(first.scope, self.random.choice([0, 1]))
                    keys.insert(0, optional("{0}" + self.random.choice(DIRECTIONS), hidden.node))
            node = sql("{0}{1}", node, self.order(keys, is_final))
        return Relation(node, dict(zip(names, items, strict=True)), rows)

    def order(self, keys: list[Node], is_final: bool) -> Node:
        pick = self.random.choice
        limit = NOTHING
        if not is_final or self.chance(0.5):
            offset = optional(f" OFFSET {pick([1, 2, 7, 40])}") if self.chance(0.3) else NOTHING
            limit = optional(f" LIMIT {pick([0, 1, 1, 3, 3, 5, 10, 10, 33, 100, 2000])}{{0}}", offset)
        return optional(" ORDER BY {0}{1}", listed(keys), limit, tag=FINAL_ORDER if is_final else None)

    def select(
        self, depth: int, most_rows: int, kinds: Sequence[Kind] = (), approximate: bool = False
    ) -> Select:
        pick, expressions = self.random.choice, self.expressions
        source, ungrouped = self.joined(depth, most_rows)
        clauses = [sql("FROM {0}", source), self.correlated_where(ungrouped, 0.6)]
        scope, items = ungrouped, []
        distinct = self.chance(0.1)
        approximate = approximate and not distinct
        if is_grouped := self.chance(0.35):
            grouping, scope = self.grouped(ungrouped)
            clauses.append(grouping)
            # Without an aggregate in the select list, a query with no keys would not be grouped.
            items = [column for column in scope.columns[:-1] if self.chance(0.8)] + [scope.columns[-1]]
        if self.outer and self.chance(0.25):
            scope = replace(scope, shown=scope.columns if scope.shown is None else scope.shown)
            mixed = replace(scope, columns=[*scope.columns, *pick(self.outer).columns])
        else:
            mixed = scope
        if kinds:
            items = [expressions.make(mixed, kind, pick([0, 0, 0, 1])) for kind in kinds]
            if self.chance(0.15) and (call := window(expressions, scope, False)).kind == kinds[0]:
                items[0] = call
            return Select(items, listed(clauses, ""), ungrouped.rows + scope.rows, distinct, scope)

        extra = pick([0, 0, 1] if is_grouped else [1, 2, 3, 4])
        items += [expressions.any(mixed, pick([0, 0, 1, 2, 3])) for _ in range(extra)]
        if self.chance(0.2):
            items += [
                window(expressions, scope, approximate and self.chance(0.3))
                for _ in range(pick([1, 1, 2, 3]))
            ]
        if approximate and is_grouped:
            items += [statistic(expressions, ungrouped) for _ in range(pick([0, 1, 2]))]
        elif approximate and self.chance(0.1):
            items.append(expressions.approximate(scope, 1))
        return Select(items, listed(clauses, ""), scope.rows, distinct, scope)

    def correlated_where(self, scope: Scope, probability: float) -> Node:
        """With that probability it refers to an enclosing query, if there is one."""
        pick, expressions = self.random.choice, self.expressions
        conditions = []
        if self.chance(0.4 if self.outer else 0.55):
            conditions.append(expressions.condition(scope, pick([0, 1, 1, 2])))
        if self.outer and self.chance(probability):
            for _ in range(pick([1, 1, 2])):
                conditions.append(
                    self.link(pick([*self.outer, self.outer[-1]]), scope, ["="] * 5 + COMPARISONS)
                )
            if self.chance(0.2):
                both = Scope([*pick(self.outer).columns, *scope.columns], scope.rows, subqueries=False)
                conditions.append(expressions.condition(both, 1))
        if not conditions:
            return NOTHING
        return optional(" WHERE {0}", listed((optional("{0}", c) for c in conditions), " AND "))

    def grouped(self, scope: Scope) -> tuple[Node, Scope]:
        """GROUP BY and HAVING, and the keys and aggregates that later clauses may use."""
        pick, expressions = self.random.choice, self.expressions
        made = (expressions.varying(scope, pick([0, 0, 0, 1, 2])) for _ in range(pick([0, 1, 1, 1, 2, 2, 3])))
        keys = list({str(key.node): key for key in made}.values())
        calls = [aggregate(expressions, scope) for _ in range(pick([1, 1, 2, 3]))]

        def key_list(keys: Sequence[Expr]) -> Node:
            return listed(optional("{0}", key.node) for key in keys)

        clause = sql(" GROUP BY {0}", key_list(keys)) if keys else NOTHING
        shown = [key for key in keys if key in (scope.columns if scope.shown is None else scope.shown)]
        # In a subquery these stay this query's aggregates, since they read only its columns.
        shown += [call for call in calls if is_of_own_columns(call, scope) and self.chance(0.3)]
        result = Scope([*keys, *calls], scope.rows if keys else 1, keys, shown=shown)
        if keys and self.chance(0.25):
            subsets = [keys, *([key for key in keys if self.chance(0.5)] for _ in range(pick([1, 2])))]
            sets = listed(optional("({0})", key_list(subset)) for subset in subsets)
            forms = [sql("ROLLUP ({0})", key_list(keys)), sql("CUBE ({0})", key_list(keys))]
            forms += [sql("GROUPING SETS ({0})", sets)]
            forms += [sql("{0}, ROLLUP ({1})", keys[0].node, key_list(keys[1:]))] if keys[1:] else []
            clause = sql(" GROUP BY {0}", pick(forms))
            level = bigint("CAST(grouping({0}) AS BIGINT)", key_list(keys[: pick([1, 3])]), bound=7)
            result = Scope([*keys, level, *calls], (scope.rows + 1) * max(3, 2 ** len(keys)), shown=shown)
        if self.chance(0.25):
            clause = sql("{0}{1}", clause, optional(" HAVING {0}", expressions.condition(result, 1)))
        return clause, result

    def source(self, depth: int, most_rows: int, shared: bool = False) -> tuple[Node, Scope]:
        """A table, a CTE or a derived table, under a new alias."""
        if shared and (fitting := [r for r in self.shared if r.rows <= most_rows]) and self.chance(0.6):
            relation = self.random.choice(fitting)
        elif depth > 0 and self.chance(0.2):
            relation = self.relation(depth - 1, most_rows)
            relation = replace(relation, node=sql("({0})", relation.node))
        elif shared and self.chance(0.08):
            relation = self.random.choice([self.values, self.recursion])()
            relation = replace(relation, node=sql("({0})", relation.node))
        else:
            relation = self.random.choice(
                [r for r in self.relations if r.rows <= most_rows] or self.relations[:1]
            )
        return self.aliased(relation)

    def around(self) -> Scope:
        """The columns of an enclosing query, or none."""
        return self.random.choice([*self.outer, Scope([], 1, subqueries=False)])

    def values(self) -> Relation:
        scope, count = self.around(), self.random.randint(1, 4)
        kinds = [Kind.INTEGER, self.expressions.some_kind(scope)]
        columns = {
            f"c{next(self.numbers)}": aligned(
                [self.expressions.make(scope, kind, self.random.choice([0, 0, 1])) for _ in range(count)]
            )
            for kind in kinds
        }
        rows = listed(optional("({0}, {1})", a.node, b.node) for a, b in zip(*columns.values(), strict=True))
        node = sql(f"SELECT * FROM (VALUES {{0}}) r{next(self.numbers)} ({', '.join(columns)})", rows)
        return Relation(node, {name: one_of(column, "") for name, column in columns.items()}, count)

    def recursion(self) -> Relation:
        """A walk through the first table, of a few steps from each of its rows."""
        pick, make = self.random.choice, self.expressions.make
        name, step, place = (f"{prefix}{next(self.numbers)}" for prefix in ("w", "c", "c"))
        columns = {step: bigint("", bound=4), place: bigint("", bound=12)}
        (first, start), (table, following) = (self.aliased(self.relations[0]) for _ in "ab")
        work, last = self.aliased(Relation(sql(name), columns, start.rows))
        both = Scope(
            [*last.columns, *following.columns, *self.around().columns], start.rows, subqueries=False
        )
        template = (
            f"WITH RECURSIVE {name} ({step}, {place}) AS ("
            "SELECT CAST(0 AS BIGINT), CAST({0} % 12 AS BIGINT) "
            f"FROM {{1}}{{2}} {pick(['UNION', 'UNION ALL'])} "
            f"SELECT {last.columns[0].node} + 1, CAST({{3}} % 12 AS BIGINT) "
            f"FROM {{4}} {pick(['JOIN', 'LEFT JOIN'])} {{5}} "
            f"ON {last.columns[1].node} = {following.columns[0].node} WHERE {last.columns[0].node} < 4{{6}}) "
            f"SELECT {step}, {place} FROM {name}"
        )
        more = optional(" AND {0}", self.expressions.condition(both, 0)) if self.chance(0.5) else NOTHING
        parts = [make(start, Kind.INTEGER, 0).node, first, self.correlated_where(start, 0.6)]
        node = sql(template, *parts, make(both, Kind.INTEGER, 1).node, work, table, more)
        return Relation(node, columns, 5 * start.rows)

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[int]:
        """What is made in here may refer to the scope. Gives the most rows that it should have."""
        before = self.outer
        shown = Scope(scope.columns if scope.shown is None else scope.shown, scope.rows, subqueries=False)
        self.outer = [*(before if scope.sees_further else []), shown]
        yield min(MOST_ROWS, MOST_PAIRS // math.prod(outer.rows for outer in [*before, shown]))
        self.outer = before

    def lateral(self, scope: Scope, most_rows: int) -> tuple[Node, Scope]:
        if self.chance(0.25):
            alias, end = f"r{next(self.numbers)}", self.expressions.make(scope, Kind.INTEGER, 0)
            series = f"generate_series({self.random.choice(['0, {0} % 4', '3, abs({0} % 4), -2'])})"
            call = self.random.choice([series, "unnest(ARRAY[{0} % 4, NULL, 2])"])
            columns = [bigint(f"{alias}.{name}", bound=4) for name in "vn"]
            return sql(f"{call} WITH ORDINALITY {alias} (v, n)", end.node), Scope(columns, 4)
        with self.inside(scope) as most_each:
            relation = self.relation(0, min(most_rows, most_each))
        return self.aliased(replace(relation, node=sql("LATERAL ({0})", relation.node)))

    def aliased(self, relation: Relation) -> tuple[Node, Scope]:
        alias = f"r{next(self.numbers)}"
        columns = [like(column, f"{alias}.{name}") for name, column in relation.columns.items()]
        scope = Scope(columns, max(relation.rows, 1), columns[:1] if relation.is_table else None)
        return sql(f"{{0}} {alias}", relation.node, role="source"), scope

    def link(self, left: Scope, right: Scope, operators: Sequence[str]) -> Node:
        """A comparison between two sides."""
        pick = self.random.choice
        pairs = [
            (a, b)
            for a in left.columns
            for b in right.columns
            if a.kind == b.kind or {a.kind, b.kind} == {*EXACT}
        ]
        # A table's first two columns are its keys, which match more often than the rest.
        keys = [(a, b) for a, b in pairs if b in right.columns[:2] and str(a.node).endswith((".id", ".k"))]
        if pairs and self.chance(0.85):
            a, b = pick(keys if keys and self.chance(0.5) else pairs)
        else:
            kind = self.expressions.some_kind(left)
            a, b = (self.expressions.make(replace(side, subqueries=False), kind, 1) for side in (left, right))
        return self.expressions.compared(a, pick(operators), b).node

    def joined(self, depth: int, most_rows: int) -> tuple[Node, Scope]:
        pick = self.random.choice
        node, scope = self.source(depth, most_rows, shared=True)
        for number in range(
            pick([0, 0, 0, 1, 1, 1, 2, 3] if depth > 0 else [0, 0, 1]) or bool(self.shared and depth)
        ):
            # Any table may be joined by its unique column; otherwise the rows multiply.
            by_id = self.chance(0.25) or scope.rows * 12 > most_rows
            if is_lateral := not by_id and self.chance(0.08):
                other, right = self.lateral(scope, most_rows // scope.rows)
            elif by_id:
                other, right = self.source(0, most_rows)
            else:
                other, right = self.source(depth, most_rows // scope.rows, True)
            rows = scope.rows + right.rows + (0 if by_id else scope.rows * right.rows)
            key = [*scope.key, *right.key] if scope.key and right.key else None
            both = Scope([*scope.columns, *right.columns], rows, key)
            kind = pick(
                ["JOIN"] * 3 + ["LEFT JOIN"] * 2 + ([] if is_lateral else ["RIGHT JOIN", "FULL JOIN"])
            )
            if number == 0 and key and self.chance(0.1):
                name, index = ("id", 0) if by_id else ("k", 1)
                merged = one_of([scope.columns[index], right.columns[index]], name)
                merged = replace(merged, limit=min(scope.columns[index].limit, right.columns[index].limit))
                forms = [f"{{0}} {kind} {{1}} USING ({name})", f"{{0}} NATURAL {kind} {{1}}"]
                # The bare name would be ambiguous after another join, or within a subquery.
                both = replace(both, columns=[*both.columns, merged, merged], shown=both.columns)
                return sql(pick(forms), node, other, role="source"), both
            if by_id:
                value = self.expressions.make(scope, Kind.INTEGER, 0)
                conditions = [sql("{0} = {1}", value.node, right.columns[0].node)]
            elif self.chance(0.5 if is_lateral else 0.08):
                node, scope = sql("{0} CROSS JOIN {1}", node, other, role="source"), both
                continue
            else:
                operators = ["="] * 16 + ["IS NOT DISTINCT FROM", *COMPARISONS]
                conditions = [
                    optional("{0}", self.link(scope, right, operators)) for _ in range(pick([1, 1, 1, 2]))
                ]
            if self.chance(0.35):
                asked = replace(both, rows=scope.rows * right.rows)
                if not is_lateral and asked.rows * 12 <= MOST_PAIRS and self.chance(0.25):
                    residual = self.subquery(asked, Kind.BOOLEAN).node
                elif self.outer and self.chance(0.4):
                    residual = self.link(pick(self.outer), both, COMPARISONS)
                elif self.chance(0.5):
                    residual = self.link(scope, right, COMPARISONS)
                else:
                    residual = self.expressions.condition(replace(both, subqueries=False), 1)
                conditions.append(optional("{0}", residual))
            on = listed(conditions, " AND " if by_id or self.chance(0.9) else " OR ")
            node, scope = sql(f"{{0}} {kind} {{1}} ON {{2}}", node, other, on, role="source"), both
        return node, scope

    def subquery(self, outer: Scope, kind: Kind) -> Expr:
        self.subqueries += 1
        if self.subqueries > MOST_SUBQUERIES:
            return self.expressions.make(outer, kind, 0)
        with self.inside(outer) as most_rows:
            if kind == Kind.BOOLEAN and self.chance(0.9):
                return self.predicate(replace(outer, subqueries=False), most_rows)
            return self.scalar(kind, most_rows)

    def plain_subquery(self, most_rows: int, correlation: float) -> tuple[Node, Scope]:
        """From FROM on."""
        source, inner = self.joined(self.random.choice([0, 0, 1]), most_rows)
        return sql("FROM {0}{1}", source, self.correlated_where(inner, correlation)), inner

    def predicate(self, outer: Scope, most_rows: int) -> Expr:
        pick, expressions = self.random.choice, self.expressions
        boolean = Expr(NOTHING, Kind.BOOLEAN)
        exists = f"({pick(['', 'NOT '])}EXISTS ({{0}}))"
        operator = pick(["IN", "NOT IN", f"{pick(COMPARISONS)} {pick(['ANY', 'ALL'])}"])
        if self.chance(0.3):
            value = expressions.any(outer, 0)
            relation = self.relation(1, most_rows, kinds=[value.kind])
            if self.chance(0.3) or any(expr.wide for expr in [value, *relation.columns.values()]):
                return like(boolean, exists, relation.node)
            return like(boolean, f"({{0}} {operator} ({{1}}))", value.node, relation.node)
        if self.chance(0.35):
            return like(boolean, exists, sql("SELECT 1 {0}", self.plain_subquery(most_rows, 0.9)[0]))
        rest, inner = self.plain_subquery(most_rows, 0.5)
        fields = [expressions.any(inner, pick([0, 0, 1])) for _ in range(2 if self.chance(0.15) else 1)]
        pairs = [aligned([expressions.make(outer, field.kind, pick([0, 1])), field]) for field in fields]
        operands = [expr.node for pair in pairs for expr in pair]
        if len(fields) == 1:
            return like(boolean, f"({{0}} {operator} (SELECT {{1}} {{2}}))", *operands, rest)
        if outer.shown is not None:
            return like(boolean, exists, sql("SELECT {0} {1}", fields[0].node, rest))
        # DuckDB would compare structs, in which NULL is a value.
        any_row = "EXISTS (SELECT 1 FROM (SELECT {1} AS x, {3} AS y {4}) WHERE ({0} = x AND {2} = y) IS "
        theirs = f"CASE WHEN {any_row}TRUE) THEN TRUE WHEN NOT {any_row}NULL) THEN FALSE END"
        test = either("({0}, {2}) IN (SELECT {1}, {3} {4})", theirs)
        return like(boolean, f"({pick(['', 'NOT '])}{test})", *operands, rest)

    def scalar(self, kind: Kind, most_rows: int) -> Expr:
        pick, expressions = self.random.choice, self.expressions
        if self.chance(0.1):
            source, inner = self.source(0, most_rows)
            item, key = expressions.make(inner, kind, 1), expressions.make(pick(self.outer), Kind.INTEGER, 0)
            return like(
                item,
                f"(SELECT {{0}} FROM {{1}} WHERE {inner.columns[0].node} = {{2}})",
                item.node,
                source,
                key.node,
            )
        if self.chance(0.3):
            relation = self.relation(1, most_rows, kinds=[kind])
            source, inner = self.aliased(replace(relation, node=sql("({0})", relation.node)))
            rest = sql("FROM {0}", source)
        else:
            rest, inner = self.plain_subquery(most_rows, 0.5)
        if self.chance(0.2):
            item = expressions.make(
                Scope([*inner.columns, *pick(self.outer).columns], inner.rows, subqueries=False), kind, 1
            )
            return like(item, f"(SELECT {{0}} {{1}} ORDER BY 1{pick(DIRECTIONS)} LIMIT 1)", item.node, rest)
        item = aggregate(expressions, inner, kind=kind)
        # The copy has no role, so the shrinker cannot put the call's argument in its place.
        return like(item, "(SELECT {0} {1})", replace(item.node, role=None), rest)
