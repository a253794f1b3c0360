"""Random queries. Each has one right answer, as a set of rows or, with ORDER BY, as a list."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from aggregates import DIRECTIONS, aggregate, statistic, window
from expressions import COMPARISONS, EXACT, Expressions
from tables import DECIMALS, INTEGERS, Kind, Table
from tree import NOTHING, Node, listed, optional, sql
from typed import Expr, Scope, aligned, bigint, like, one_of, reference

# Limits on the rows of a join, and on the pairs that a subquery may compare.
MOST_ROWS = 12_000
MOST_PAIRS = 100_000
MOST_SUBQUERIES = 3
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

    def node(self, names: Sequence[str]) -> Node:
        # A column's name is its tag, so it leaves every branch of a union, and ORDER BY, at once.
        items = (optional(f"{{0}} AS {n}", e.node, tag=n) for e, n in zip(self.items, names, strict=True))
        distinct = optional("DISTINCT ") if self.distinct else NOTHING
        return sql("SELECT {0}{1} {2}", distinct, listed(items), self.rest, role=names[0])


@dataclass(frozen=True)
class Relation:
    """Something that can follow FROM."""

    node: Node
    columns: dict[str, Expr]
    rows: int
    is_table: bool = False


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

    def relation(self, depth: int, most_rows: int, is_final: bool = False) -> Relation:
        is_ordered = self.chance(0.4 if is_final else 0.15)
        is_compound = self.chance(0.15)
        first = self.select(
            depth - is_compound, most_rows, approximate=is_final and not is_ordered and not is_compound
        )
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
            node = sql("{0}{1}", node, self.order(names, is_final))
        return Relation(node, dict(zip(names, items, strict=True)), rows)

    def order(self, names: list[str], is_final: bool) -> Node:
        """By every column, so that rows that tie are the same."""
        pick = self.random.choice
        keys = [optional(name + pick(DIRECTIONS), tag=name) for name in self.random.sample(names, len(names))]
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
        where = optional(" WHERE {0}", expressions.condition(ungrouped, pick([0, 1, 1, 2])))
        clauses = [sql("FROM {0}", source), where if self.chance(0.55) else NOTHING]
        scope, items = ungrouped, []
        distinct = self.chance(0.1)
        approximate = approximate and not distinct
        if is_grouped := self.chance(0.35):
            grouping, scope = self.grouped(ungrouped)
            clauses.append(grouping)
            # Without an aggregate in the select list, a query with no keys would not be grouped.
            items = [column for column in scope.columns[:-1] if self.chance(0.8)] + [scope.columns[-1]]
        if kinds:
            items = [expressions.make(scope, kind, pick([0, 0, 0, 1])) for kind in kinds]
            return Select(items, listed(clauses, ""), ungrouped.rows + scope.rows, distinct)

        extra = pick([0, 0, 1] if is_grouped else [1, 2, 3, 4])
        items += [expressions.any(scope, pick([0, 0, 1, 2, 3])) for _ in range(extra)]
        if self.chance(0.2):
            items += [
                window(expressions, scope, approximate and self.chance(0.3))
                for _ in range(pick([1, 1, 2, 3]))
            ]
        if approximate and is_grouped:
            items += [statistic(expressions, ungrouped) for _ in range(pick([0, 1, 2]))]
        elif approximate and self.chance(0.1):
            items.append(expressions.approximate(scope, 1))
        return Select(items, listed(clauses, ""), scope.rows, distinct)

    def grouped(self, scope: Scope) -> tuple[Node, Scope]:
        """GROUP BY and HAVING, and the keys and aggregates that later clauses may use."""
        pick, expressions = self.random.choice, self.expressions
        made = (expressions.varying(scope, pick([0, 0, 0, 1, 2])) for _ in range(pick([0, 1, 1, 1, 2, 2, 3])))
        keys = list({str(key.node): key for key in made}.values())
        calls = [aggregate(expressions, scope) for _ in range(pick([1, 1, 2, 3]))]

        def key_list(keys: Sequence[Expr]) -> Node:
            return listed(optional("{0}", key.node) for key in keys)

        clause = sql(" GROUP BY {0}", key_list(keys)) if keys else NOTHING
        result = Scope([*keys, *calls], scope.rows if keys else 1, keys, subqueries=False)
        if keys and self.chance(0.25):
            subsets = [keys, *([key for key in keys if self.chance(0.5)] for _ in range(pick([1, 2])))]
            sets = listed(optional("({0})", key_list(subset)) for subset in subsets)
            forms = [sql("ROLLUP ({0})", key_list(keys)), sql("CUBE ({0})", key_list(keys))]
            forms += [sql("GROUPING SETS ({0})", sets)]
            forms += [sql("{0}, ROLLUP ({1})", keys[0].node, key_list(keys[1:]))] if keys[1:] else []
            clause = sql(" GROUP BY {0}", pick(forms))
            level = bigint("CAST(grouping({0}) AS BIGINT)", key_list(keys[: pick([1, 3])]), bound=7)
            result = Scope(
                [*keys, level, *calls], (scope.rows + 1) * max(3, 2 ** len(keys)), subqueries=False
            )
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
        else:
            relation = self.random.choice(
                [r for r in self.relations if r.rows <= most_rows] or self.relations[:1]
            )
        return self.aliased(relation)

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
            other, right = (
                self.source(0, most_rows) if by_id else self.source(depth, most_rows // scope.rows, True)
            )
            rows = scope.rows + right.rows + (0 if by_id else scope.rows * right.rows)
            key = [*scope.key, *right.key] if scope.key and right.key else None
            both = Scope([*scope.columns, *right.columns], rows, key)
            kind = pick(["JOIN", "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
            if number == 0 and key and self.chance(0.1):
                name, index = ("id", 0) if by_id else ("k", 1)
                merged = one_of([scope.columns[index], right.columns[index]], name)
                merged = replace(merged, limit=min(scope.columns[index].limit, right.columns[index].limit))
                node = sql(f"{{0}} {kind} {{1}} USING ({name})", node, other, role="source")
                # The bare name would be ambiguous after another join, or within a subquery.
                return node, replace(both, columns=[*both.columns, merged, merged], subqueries=False)
            if by_id:
                value = self.expressions.make(scope, Kind.INTEGER, 0)
                conditions = [sql("{0} = {1}", value.node, right.columns[0].node)]
            elif self.chance(0.08):
                node, scope = sql("{0} CROSS JOIN {1}", node, other, role="source"), both
                continue
            else:
                operators = ["="] * 16 + ["IS NOT DISTINCT FROM", *COMPARISONS]
                conditions = [
                    optional("{0}", self.link(scope, right, operators)) for _ in range(pick([1, 1, 1, 2]))
                ]
            if self.chance(0.35):
                residual = self.expressions.condition(replace(both, subqueries=False), 1)
                conditions.append(optional("{0}", pick([residual, self.link(scope, right, COMPARISONS)])))
            on = listed(conditions, " AND " if by_id or self.chance(0.9) else " OR ")
            node, scope = sql(f"{{0}} {kind} {{1}} ON {{2}}", node, other, on, role="source"), both
        return node, scope

    def subquery(self, outer: Scope, kind: Kind) -> Expr:
        pick, expressions = self.random.choice, self.expressions
        self.subqueries += 1
        if self.subqueries > MOST_SUBQUERIES:
            return expressions.make(outer, kind, 0)
        source, inner = self.joined(pick([0, 0, 1]), min(MOST_ROWS, MOST_PAIRS // outer.rows))
        is_predicate = kind == Kind.BOOLEAN and self.chance(0.9)
        is_exists = is_predicate and self.chance(0.35)
        conditions = [expressions.condition(inner, pick([0, 1]))] if self.chance(0.4) else []
        if self.chance(0.9 if is_exists else 0.5):
            operators = ["="] * 5 + COMPARISONS
            conditions += [self.link(outer, inner, operators) for _ in range(pick([1, 1, 2]))]
            if self.chance(0.2):
                both = Scope([*outer.columns, *inner.columns], inner.rows, subqueries=False)
                conditions.append(expressions.condition(both, 1))
        where = optional(" WHERE {0}", listed((optional("{0}", c) for c in conditions), " AND "))
        rest = sql("FROM {0}{1}", source, where if conditions else NOTHING)
        inner = replace(inner, subqueries=False)
        boolean = Expr(NOTHING, Kind.BOOLEAN)
        if is_exists:
            return like(boolean, f"({pick(['', 'NOT '])}EXISTS (SELECT 1 {{0}}))", rest)
        if is_predicate and self.chance(0.15):
            fields = [expressions.any(inner, 0) for _ in "ab"]
            pairs = [
                aligned([expressions.make(replace(outer, subqueries=False), f.kind, 0), f]) for f in fields
            ]
            # DuckDB compares rows as structs, so it is given no NULL to compare.
            known = " AND ".join(f"{{{place}}} IS NOT NULL" for place in (0, 2))
            test = f"(({{0}}, {{2}}) IN (SELECT {{1}}, {{3}} {{4}}) IS TRUE AND {known})"
            return like(boolean, test, *(expr.node for pair in pairs for expr in pair), rest)
        if is_predicate:
            item = expressions.any(inner, pick([0, 0, 1]))
            value, item = aligned(
                [expressions.make(replace(outer, subqueries=False), item.kind, pick([0, 1])), item]
            )
            operator = pick(["IN", "NOT IN", f"{pick(COMPARISONS)} {pick(['ANY', 'ALL'])}"])
            return like(boolean, f"({{0}} {operator} (SELECT {{1}} {{2}}))", value.node, item.node, rest)
        if self.chance(0.2):
            item = expressions.make(replace(inner, columns=[*inner.columns, *outer.columns]), kind, 1)
            return like(item, f"(SELECT {{0}} {{1}} ORDER BY 1{pick(DIRECTIONS)} LIMIT 1)", item.node, rest)
        item = aggregate(expressions, inner, kind=kind)
        # The copy has no role, so the shrinker cannot put the call's argument in its place.
        return like(item, "(SELECT {0} {1})", replace(item.node, role=None), rest)
