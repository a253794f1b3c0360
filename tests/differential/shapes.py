"""Queries of the shapes that the rewrites look for, which chance alone seldom makes.

Most rewrites apply only where they pay, so these aggregate the largest table into few groups.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from aggregates import DIRECTIONS, aggregate
from expressions import COMPARISONS, EXACT
from queries import MOST_ROWS, Query, QueryMaker, Relation, Select
from tables import Kind
from tree import NOTHING, Node, listed, optional, sql
from typed import Expr, Scope, aligned, bigint, like, one_of


class ShapeMaker(QueryMaker):
    """Makes one query."""

    def query(self) -> Query:
        shapes: list[Callable[[], Node]] = [self.star, self.star, self.over_union, self.totals]
        return Query(self.random.choice([*shapes, self.first_ranks, self.used_twice])())

    def facts(self) -> Relation:
        largest = max(self.relations, key=lambda relation: relation.rows)
        return largest if self.chance(0.85) else self.random.choice(self.relations)

    def plain(self, relation: Relation) -> tuple[Node, Scope]:
        source, scope = self.aliased(relation)
        return source, replace(scope, subqueries=False)

    def where(self, scope: Scope, probability: float = 0.5) -> Node:
        condition = self.expressions.condition(scope, self.random.choice([0, 0, 1]))
        return optional(" WHERE {0}", condition) if self.chance(probability) else NOTHING

    def named(self, select: Select) -> Relation:
        names = [f"c{next(self.numbers)}" for _ in select.items]
        return Relation(select.node(names), dict(zip(names, select.items, strict=True)), select.rows)

    def measure(self, values: Scope, tests: Scope) -> Expr:
        """An aggregate of `values`, or of one of them where a test passes."""
        if self.chance(0.1):
            return aggregate(self.expressions, values)
        value = self.random.choice([*values.columns, *(c for c in values.columns if c.kind in EXACT)])
        if self.chance(0.4):
            otherwise = " ELSE 0" if value.kind in EXACT and self.chance(0.5) else ""
            test = self.expressions.condition(tests, 0)
            value = like(value, f"CASE WHEN {{0}} THEN {{1}}{otherwise} END", test, value.node)
        # One DISTINCT would keep the whole aggregate from being split.
        calls = (aggregate(self.expressions, replace(values, columns=[value])) for _ in itertools.count())
        return next(call for call in calls if "DISTINCT " not in str(call.node).replace(str(value.node), ""))

    def summary(self, rest: Node, choices: Sequence[Expr], values: Scope, tests: Scope) -> Relation:
        """Some measures, by some of `choices`."""
        pick = self.random.choice
        keys = list(
            {
                str(key.node): key for key in self.random.choices(choices, k=pick([0, 1, 1, 1, 1, 2, 2, 3]))
            }.values()
        )
        calls = [self.measure(values, tests) for _ in range(pick([1, 2, 3, 5]))]
        key_list = listed(optional("{0}", key.node) for key in keys)
        group = sql(pick([" GROUP BY {0}"] * 5 + [" GROUP BY ROLLUP ({0})"]), key_list) if keys else NOTHING
        return self.named(Select([*keys, *calls], sql("{0}{1}", rest, group), values.rows * 4 + 4))

    def grouped_join(self) -> Relation:
        """Facts joined to small tables, mostly by their unique column."""
        pick = self.random.choice
        node, facts = self.plain(self.facts())
        small = [relation for relation in self.relations if relation.rows < 100]
        others: list[Expr] = []
        rows = facts.rows
        for _ in range(pick([0, 1, 1, 1, 1, 1, 2, 3])):
            source, scope = self.plain(pick(small))
            is_unique = self.chance(0.85) or rows * scope.rows > 4 * MOST_ROWS
            foreign = pick(
                [facts.columns[1]] * 6 + [c for c in [*facts.columns, *others] if c.kind == Kind.INTEGER]
            )
            kind = pick(["JOIN"] * 4 + ["LEFT JOIN"])
            own = scope.columns[0 if is_unique else 1]
            node = sql(
                f"{{0}} {kind} {{1}} ON {{2}} = {{3}}", node, source, foreign.node, own.node, role="source"
            )
            others += scope.columns
            rows *= 1 if is_unique else scope.rows
        everything = Scope([*facts.columns, *others], rows, subqueries=False)
        tests = replace(everything, columns=[facts.columns[1], *others])
        values = everything if self.chance(0.15) else replace(facts, rows=rows)
        rest = sql("FROM {0}{1}", node, self.where(tests if self.chance(0.5) else everything, 0.3))
        return self.summary(rest, [*tests.columns, *others, pick(facts.columns)], values, tests)

    def star(self) -> Node:
        return self.grouped_join().node

    def over_union(self) -> Node:
        pick = self.random.choice
        kinds = [self.expressions.some_kind(self.plain(self.facts())[1]) for _ in range(pick([1, 2, 3]))]
        selects = []
        for number in range(pick([2, 2, 3])):
            source, scope = self.plain(self.facts())
            label = Expr(sql(f"'branch {number % 2}'", role=Kind.TEXT), Kind.TEXT)
            items = [
                label,
                scope.columns[1],
                *(self.expressions.make(scope, k, pick([0, 0, 1])) for k in kinds),
            ]
            selects.append(Select(items, sql("FROM {0}{1}", source, self.where(scope)), scope.rows))
        columns = [aligned(column) for column in zip(*(select.items for select in selects), strict=True)]
        names = [f"c{next(self.numbers)}" for _ in columns]
        branches = (replace(s, items=[c[i] for c in columns]).node(names) for i, s in enumerate(selects))
        union = Relation(
            sql("({0})", listed((optional("{0}", branch) for branch in branches), " UNION ALL ")),
            {name: one_of(column, "") for name, column in zip(names, columns, strict=True)},
            sum(select.rows for select in selects),
        )
        node, values = self.plain(union)
        tests = replace(values, columns=values.columns[:2])
        if self.chance(0.4):
            source, scope = self.plain(self.relations[0])
            node = sql(
                "{0} JOIN {1} ON {2} = {3}", node, source, values.columns[1].node, scope.columns[0].node
            )
            tests = replace(tests, columns=[*tests.columns, *scope.columns])
        return self.summary(
            sql("FROM {0}{1}", node, self.where(tests, 0.3)), tests.columns, values, tests
        ).node

    def totals(self) -> Node:
        """Aggregates of one table or join under different filters, as scalar subqueries or side by side."""
        pick = self.random.choice
        table, is_joined, as_values = self.facts(), self.chance(0.3), self.chance(0.5)
        items: list[Expr] = []
        sources = []
        for _ in range(pick([2, 3, 5])):
            node, scope = self.plain(table)
            tests = replace(scope, columns=[scope.columns[1], pick(scope.columns)])
            if is_joined:
                source, other = self.plain(self.relations[0])
                node = sql(
                    "{0} JOIN {1} ON {2} = {3}", node, source, scope.columns[1].node, other.columns[0].node
                )
                tests = replace(tests, columns=[*tests.columns, *other.columns])
            rest = sql("FROM {0}{1}", node, self.where(tests, 0.85))
            # The copies have no role, so the shrinker cannot put a call's argument in its place.
            calls = [aggregate(self.expressions, scope) for _ in range(pick([1, 1, 2]))]
            calls = [replace(call, node=replace(call.node, role=None)) for call in calls]
            if as_values:
                items += [like(call, "(SELECT {0} {1})", call.node, rest) for call in calls]
            else:
                total = self.named(Select(calls, rest, 1))
                source, own = self.plain(replace(total, node=sql("({0})", total.node)))
                items += own.columns
                sources.append(optional("{0}", source))
        rest = sql("FROM {0}", listed(sources)) if sources else pick([NOTHING, sql("FROM t0")])
        return self.named(Select(items, rest, 1)).node

    def first_ranks(self) -> Node:
        pick, expressions = self.random.choice, self.expressions
        source, scope = self.plain(self.facts())
        parts = [
            optional("{0}", pick([scope.columns[1], *scope.columns[1:]]).node)
            for _ in range(pick([0, 1, 1, 2]))
        ]
        keys = [expressions.varying(scope, pick([0, 0, 1])) for _ in range(pick([1, 1, 2]))]
        order = [sql("{0}" + pick(DIRECTIONS), key.node) for key in keys]
        names = self.random.sample(["rank", "dense_rank", "row_number"], pick([1, 1, 2]))
        if "row_number" in names:
            order.append(sql(str(scope.columns[0].node)))
        over = sql(
            " OVER ({0}ORDER BY {1})",
            optional("PARTITION BY {0} ", listed(parts)) if parts else NOTHING,
            listed(order),
        )
        ranks = [Expr(sql(name + "(){0}", over), Kind.INTEGER) for name in names]
        rest = sql("FROM {0}{1}", source, self.where(scope, 0.3))
        ranked = self.named(Select([*ranks, scope.columns[0], *keys], rest, scope.rows))
        test = f"{next(iter(ranked.columns))} {pick(['<=', '<=', '<', '='])} {pick([0, 1, 1, 2, 3, 10, 100])}"
        return sql(f"SELECT * FROM ({{0}}) ranked WHERE {test}", ranked.node)

    def used_twice(self) -> Node:
        """A CTE with an aggregate, joined to itself or compared with its own total."""
        pick = self.random.choice
        body = self.grouped_join()
        (first, left), (second, right) = (self.plain(replace(body, node=sql("w"))) for _ in "ab")
        place = self.random.randrange(len(left.columns))
        a, b = left.columns[place], right.columns[place]
        if self.chance(0.5):
            exists = pick(["", "NOT "]) + "EXISTS (SELECT 1 FROM {0} WHERE "
            exists += f"{{1}} {pick(COMPARISONS)} {{2}} AND {{3}})"
            test = sql(exists, second, a.node, b.node, self.expressions.condition(right, 0))
        elif a.kind != Kind.BOOLEAN:
            total = f"{{1}} {pick(COMPARISONS)} (SELECT {pick(['min', 'max'])}({{2}}) FROM {{0}}{{3}})"
            test = sql(total, second, a.node, b.node, self.where(right))
        else:
            test = sql("{1} IN (SELECT {2} FROM {0})", second, a.node, b.node)
        rest = sql(
            "FROM {0} WHERE {1}{2}", first, test, optional(" AND {0}", self.expressions.condition(left, 0))
        )
        third, last = self.plain(replace(body, node=sql("w")))
        size = bigint("(SELECT count(*) FROM {0}{1})", third, self.where(last), bound=last.rows)
        return sql(
            "WITH w AS ({0}) {1}", body.node, self.named(Select([*left.columns, size], rest, left.rows)).node
        )
