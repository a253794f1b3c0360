"""Random histories: statements that change tables, in and out of transactions, with queries between them."""

import datetime
import itertools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum, auto
from random import Random

from engines import DuckDb, Error, Rows
from expressions import EXACT
from queries import Query, QueryMaker, Relation
from tables import INTEGER, INTEGERS, RARE_TYPES, TYPES, Column, Kind, Table, Type, random_table, value
from tree import NOTHING, Node, listed, optional, sql
from typed import Expr, Scope, cast, reference

WRITES_PER_HISTORY = 10
MOST_ROWS = 3000
RETURNING = " RETURNING *"
# With a second table, `*` has other columns in DuckDB.
CANNOT_RETURN = re.compile(r"TRUNCATE|UPDATE .* FROM |DELETE .* USING ")
CONSTRAINT_ERROR = "Constraint Error"
COLUMN_TYPES = [ty for ty in TYPES * 2 + RARE_TYPES if ty.kind not in (Kind.STRUCT, Kind.LIST)]


class Action(Enum):
    WRITE = auto()
    RETURNING = auto()
    """A write that also gives the rows that it changes."""
    QUERY = auto()
    REOPEN = auto()
    """The process is killed, and another opens the database."""


@dataclass(frozen=True)
class Step:
    action: Action
    statement: Query


@dataclass(frozen=True)
class History:
    tables: list[Table]
    """These are only read."""
    steps: list[Step]
    on_disk: bool


@dataclass(frozen=True)
class Target:
    """A table that is written. Its first two columns, `id` and `k`, always stay."""

    name: str
    columns: tuple[Column, ...]
    has_key: bool = False
    constrained: frozenset[str] = frozenset()
    """DuckDB cannot drop these columns, nor those before them."""
    rows: int = 0


@dataclass(frozen=True)
class Catalog:
    targets: tuple[Target, ...] = ()
    views: tuple[str, ...] = ()

    def having(self, old: Target | None, new: Target | None) -> "Catalog":
        return replace(self, targets=(*(t for t in self.targets if t != old), *filter(None, [new])))


def bound_of(values: Sequence[object]) -> float:
    """What `Column.bound` is for these."""

    def size(value: object) -> float:
        if isinstance(value, datetime.date):
            return 0 if 1500 < value.year < 8500 else math.inf
        if isinstance(value, int | float | Decimal):
            return math.inf if math.isnan(value) else abs(float(value))
        return 0

    return max(map(size, values), default=0)


class HistoryMaker:
    """Makes one history. DuckDB runs it meanwhile, and tells what fails and what the tables hold."""

    def __init__(self, random: Random) -> None:
        self.random = random
        sizes = [random.randint(4, 12), random.choice([3, 20, 33, 65, 65, 257, 1025])]
        self.tables = [random_table(random, f"t{number}", rows) for number, rows in enumerate(sizes)]
        self.duckdb = DuckDb(self.tables)
        self.numbers = itertools.count()
        self.steps: list[Step] = []
        self.catalog = Catalog()
        self.committed: Catalog | None = None
        """In a transaction, the catalog at its start."""
        self.maker = QueryMaker(random, self.tables)
        self.chance = self.maker.chance
        self.schema = "s." if self.chance(0.15) else ""

    def history(self) -> History:
        on_disk = self.chance(0.6)
        if self.schema:
            self.run(sql("CREATE SCHEMA s"), self.catalog)
        for _ in range(WRITES_PER_HISTORY):
            self.maker = QueryMaker(self.random, self.tables)
            self.maker.shared += map(self.relation, self.catalog.targets)
            if not self.next_write():
                break
            if on_disk and self.chance(0.12):
                self.steps.append(Step(Action.REOPEN, Query(NOTHING)))
                self.roll_back()
            self.read_back()
        self.duckdb.close()
        return History(self.tables, self.steps, on_disk)

    def next_write(self) -> bool:
        """Whether the history can go on."""
        if self.catalog.targets and self.chance(0.2):
            verb = self.random.choice(["COMMIT", "ROLLBACK"]) if self.committed else "BEGIN"
            after = self.committed if verb == "ROLLBACK" and self.committed else self.catalog
            self.committed = after if verb == "BEGIN" else None
            if not self.run(sql(verb), after):
                return False
            if verb != "BEGIN":
                return True
        if not self.catalog.targets or (len(self.catalog.targets) < 2 and self.chance(0.08)):
            return self.run(*self.create())
        target = self.random.choice(self.catalog.targets)
        changes: list[Callable[[Target], Node]] = [self.insert]
        if target.rows:
            changes += [self.insert, self.update, self.update, self.update, self.delete]
        if target.rows > MOST_ROWS:
            changes = [self.delete]
        if self.chance(0.75):
            change = self.random.choice(changes)(target)
            if self.chance(0.2) and not CANNOT_RETURN.match(str(change)):
                return self.run(sql(f"{{0}}{RETURNING}", change), self.catalog, Action.RETURNING)
            return self.run(change, self.catalog)
        if self.chance(0.3):
            return self.run(*self.view())
        # PostgreSQL would refuse to change what a view needs, and DuckDB would break the view.
        for view in self.catalog.views:
            if not self.run(sql(f"DROP VIEW {view}"), replace(self.catalog, views=self.catalog.views[1:])):
                return False
        return self.run(*self.alter(target))

    def run(self, statement: Node, after: Catalog, action: Action = Action.WRITE) -> bool:
        outcome = self.duckdb.run(f"{statement};")
        if isinstance(outcome, Error) and not outcome.message.startswith(CONSTRAINT_ERROR):
            return self.committed is None and "INTERNAL" not in outcome.message
        self.steps.append(Step(action, Query(statement)))
        if isinstance(outcome, Error):
            self.roll_back()
        else:
            self.catalog = after
        return True

    def roll_back(self) -> None:
        if self.committed:
            self.duckdb.run("ROLLBACK")
            self.catalog, self.committed = self.committed, None

    def read_back(self) -> None:
        """Adds a query of each table and view, and at times a random one."""
        for name in [*(target.name for target in self.catalog.targets), *self.catalog.views]:
            # The bounds of a view's query hold only until the tables change.
            whole = Node(f"SELECT * FROM {name}", may_fail=name in self.catalog.views)
            self.steps.append(Step(Action.QUERY, Query(whole)))
        for target in self.catalog.targets:
            if isinstance(result := self.duckdb.run(f"SELECT * FROM {target.name}"), Rows):
                columns = tuple(
                    replace(column, bound=bound_of([row[place] for row in result.rows]))
                    for place, column in enumerate(target.columns)
                )
                self.catalog = self.catalog.having(
                    target, replace(target, columns=columns, rows=len(result.rows))
                )
        if self.chance(0.2):
            maker = QueryMaker(self.random, self.tables)
            maker.shared += map(self.relation, self.catalog.targets)
            self.steps.append(Step(Action.QUERY, Query(maker.relation(1, MOST_ROWS, is_final=True).node)))

    def relation(self, target: Target) -> Relation:
        return Relation(sql(target.name), {c.name: reference(c.name, c) for c in target.columns}, target.rows)

    def literal(self, ty: Type, spread: int = 20) -> str:
        return "NULL" if self.chance(0.08) else value(self.random, ty, spread, self.chance(0.03))

    def new_column(self) -> Column:
        return Column(f"c{next(self.numbers)}x", self.random.choice(COLUMN_TYPES), 0)

    def default(self, column: Column) -> str:
        return f" DEFAULT {self.literal(column.type)}" if self.chance(0.4) else ""

    def create(self) -> tuple[Node, Catalog]:
        name = f"{self.schema}m{next(self.numbers)}"
        create = f"CREATE {self.random.choice(['TABLE', 'TABLE IF NOT EXISTS', 'OR REPLACE TABLE'])} {name}"
        if self.chance(0.25):
            kept = [column for column in self.tables[1].columns if column.type in COLUMN_TYPES]
            columns = [*kept[:2], *(replace(c, name=f"c{next(self.numbers)}x") for c in kept[2:])]
            items = ", ".join(f"{old.name} AS {new.name}" for old, new in zip(kept, columns, strict=True))
            return sql(f"{create} AS SELECT {items} FROM t1"), self.catalog.having(
                None, Target(name, tuple(columns))
            )
        has_key = self.chance(0.6)
        columns = [Column("id", INTEGER, 0), Column("k", self.random.choice(INTEGERS), 0)]
        columns += [self.new_column() for _ in range(self.random.randint(1, 4))]
        parts, constrained = ["id INTEGER" + " PRIMARY KEY" * has_key], set()
        for column in columns[1:]:
            rules = [" NOT NULL", f" CHECK ({column.name} <> {self.literal(column.type, 40)})"]
            rules += [" UNIQUE"] * (column.type.kind in [*EXACT, Kind.TEXT, Kind.DATE, Kind.TIMESTAMP])
            rule = self.random.choice(rules) if self.chance(0.15) else ""
            constrained |= {column.name} if rule else set()
            parts.append(f"{column.name} {column.type.name}{self.default(column)}{rule}")
        if self.chance(0.15):
            parts.append(
                self.random.choice(["UNIQUE (id, k)", "CHECK (id <> CAST(k % 1000 AS INTEGER) + 7)"])
            )
            constrained.add("k")
        target = Target(name, tuple(columns), has_key, frozenset(constrained))
        return sql(f"{create} ({', '.join(parts)})"), self.catalog.having(None, target)

    def assigned(self, column: Column, scope: Scope) -> Node:
        """A value that the column's type most likely holds."""
        made = self.maker.expressions.make(scope, column.type.kind, self.random.choice([0, 1, 2]))
        if column.type.kind == Kind.INTEGER and made.bound >= column.type.limit:
            return sql("({0} % 100)", made.node)
        if not column.type.limit:
            return made.node
        converted = cast(made, column.type).node
        # Without the cast, the assignment makes it.
        return converted if self.chance(0.5) else replace(converted, template="{0}")

    def assignments(self, columns: Sequence[Column], scope: Scope) -> Node:
        def one(column: Column) -> Node:
            new = sql("DEFAULT") if self.chance(0.08) else self.assigned(column, scope)
            return optional(f"{column.name} = {{0}}", new)

        return listed(map(one, self.random.sample(columns, self.random.randint(1, min(3, len(columns))))))

    def insert(self, target: Target) -> Node:
        pick = self.random.choice
        listing = [target.columns[0], *(c for c in target.columns[1:] if self.chance(0.85))]
        first = pick([0, 0, 5, 40, 2000 * next(self.numbers)])
        if self.chance(0.5):
            rows = []
            for offset in self.random.sample(range(12), pick([1, 1, 2, 5, 12])):
                values = ["DEFAULT" if self.chance(0.05) else self.literal(c.type, 100) for c in listing[1:]]
                rows.append(optional(f"({', '.join([str(first + offset), *values])})"))
            source = sql("VALUES {0}", listed(rows))
        else:
            table, scope = self.maker.aliased(pick(self.maker.relations))
            items = [
                sql(f"{scope.columns[0].node} + {first}"),
                *(self.assigned(c, scope) for c in listing[1:]),
            ]
            source = sql(
                "SELECT {0} FROM {1}{2}", listed(items), table, self.maker.correlated_where(scope, 0)
            )
        names = (
            f" ({', '.join(c.name for c in listing)})"
            if len(listing) < len(target.columns) or self.chance(0.3)
            else ""
        )
        return sql(f"INSERT INTO {target.name}{names} {{0}}{{1}}", source, self.on_conflict(target))

    def on_conflict(self, target: Target) -> Node:
        # DuckDB looks for the conflict before it checks the other constraints, and PostgreSQL after.
        if not target.has_key or target.constrained or self.chance(0.3):
            return NOTHING
        if self.chance(0.35):
            return optional(" ON CONFLICT (id) DO NOTHING")
        old = [reference(f"{target.name.removeprefix(self.schema)}.{c.name}", c) for c in target.columns]
        new = [
            reference(f"excluded.{c.name}", replace(c, bound=c.type.limit / 10**c.type.scale or math.inf))
            for c in target.columns
        ]
        scope = Scope([*old, *new], 1, subqueries=False)
        where = (
            optional(" WHERE {0}", self.maker.expressions.condition(scope, 0))
            if self.chance(0.3)
            else NOTHING
        )
        return optional(
            " ON CONFLICT (id) DO UPDATE SET {0}{1}", self.assignments(target.columns[1:], scope), where
        )

    def chosen(self, target: Target, keyword: str) -> tuple[Node, Node, Scope]:
        """The target under an alias, the clauses that choose its rows, and what those have."""
        table, scope = self.maker.aliased(self.relation(target))
        if self.chance(0.6):
            return table, self.maker.correlated_where(scope, 0), scope
        other, right = self.maker.aliased(self.random.choice(self.maker.relations))
        both = Scope([*scope.columns, *right.columns], scope.rows)
        if keyword == "USING" and right.rows * scope.rows < MOST_ROWS and self.chance(0.5):
            link = self.maker.link(scope, right, ["=", "=", "<"])
        else:
            # With several matches, UPDATE may take any one.
            key: Expr = self.random.choice(scope.columns[:2])
            link = sql("{0} = {1}", key.node, right.columns[0].node)
        more = (
            optional(" AND {0}", self.maker.expressions.condition(both, 1)) if self.chance(0.4) else NOTHING
        )
        return table, sql(f" {keyword} {{0}} WHERE {{1}}{{2}}", other, link, more), both

    def update(self, target: Target) -> Node:
        table, rest, scope = self.chosen(target, "FROM")
        if self.chance(0.15):
            key = scope.columns[0].node
            return sql(
                f"UPDATE {{0}} SET id = {self.random.choice([f'{key} + 50000', f'{key} % 7'])}{{1}}",
                table,
                rest,
            )
        return sql("UPDATE {0} SET {1}{2}", table, self.assignments(target.columns[1:], scope), rest)

    def delete(self, target: Target) -> Node:
        if self.chance(0.1):
            return sql(f"TRUNCATE {target.name}")
        table, rest, _ = self.chosen(target, "USING")
        return sql("DELETE FROM {0}{1}", table, rest)

    def view(self) -> tuple[Node, Catalog]:
        query = self.maker.relation(1, 300).node
        if self.catalog.views and self.chance(0.3):
            query = sql(f"SELECT * FROM {self.catalog.views[0]}")
        name = f"v{next(self.numbers)}"
        create = self.random.choice(["CREATE VIEW", "CREATE OR REPLACE VIEW"])
        return sql(f"{create} {name} AS {{0}}", query), replace(
            self.catalog, views=(name, *self.catalog.views)
        )

    def alter(self, target: Target) -> tuple[Node, Catalog]:
        new, last, columns = self.new_column(), target.columns[-1], target.columns
        verb = self.random.choice(["ADD COLUMN", "ADD COLUMN IF NOT EXISTS"])
        add = f"{verb} {new.name} {new.type.name}{self.default(new)}"
        changes = [(add, replace(target, columns=(*columns, new)))] * 2
        changes.append((f"RENAME TO m{new.name}", replace(target, name=f"{self.schema}m{new.name}")))
        if len(columns) > 2:
            renamed = (*columns[:-1], replace(last, name=new.name))
            constrained = target.constrained | ({new.name} if last.name in target.constrained else set())
            changes.append(
                (
                    f"RENAME COLUMN {last.name} TO {new.name}",
                    replace(target, columns=renamed, constrained=constrained),
                )
            )
            place = self.random.randrange(2, len(columns))
            if not target.constrained & {column.name for column in columns[place:]}:
                rest = columns[:place] + columns[place + 1 :]
                changes += [(f"DROP COLUMN {columns[place].name}", replace(target, columns=rest))] * 2
        if self.chance(0.1):
            return sql(f"DROP TABLE {target.name}"), self.catalog.having(target, None)
        change, after = self.random.choice(changes)
        return sql(f"ALTER TABLE {target.name} {change}"), self.catalog.having(target, after)
