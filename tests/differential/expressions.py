"""Random scalar expressions that PostgreSQL's rules and DuckDB answer alike."""

import math
from collections.abc import Callable
from dataclasses import replace
from random import Random

from tables import BIGINT, DECIMALS, INTEGER, INTEGERS, TINYINT, Kind, Type, decimal_type, quoted, value
from tree import Node, listed, optional, sql
from typed import Expr, Scope, aligned, apply, bigint, cast, exceeds, like, one_of

COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]
EXACT = [Kind.INTEGER, Kind.DECIMAL]
DATE_FIELDS = ["year", "quarter", "month", "week", "day", "dow", "doy"]


class Expressions:
    """Each method named for a kind makes one operator of that kind, over operands of depth `depth`."""

    def __init__(self, random: Random, subquery: Callable[[Scope, Kind], Expr]) -> None:
        self.random = random
        self.subquery = subquery

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def some_kind(self, scope: Scope) -> Kind:
        if scope.columns and self.chance(0.85):
            return self.random.choice(scope.columns).kind
        return self.random.choice([*EXACT, Kind.DOUBLE, Kind.TEXT, Kind.BOOLEAN])

    def any(self, scope: Scope, depth: int) -> Expr:
        return self.make(scope, self.some_kind(scope), depth)

    def varying(self, scope: Scope, depth: int) -> Expr:
        """Not a constant, which GROUP BY and ORDER BY would take for a position."""
        expr = self.any(replace(scope, subqueries=False), depth)
        columns = {column.node for column in scope.columns}
        return expr if columns.intersection(expr.node.walk()) else self.random.choice(scope.columns)

    def condition(self, scope: Scope, depth: int) -> Node:
        return self.boolean(scope, depth).node

    def make(self, scope: Scope, kind: Kind, depth: int) -> Expr:
        columns = [column for column in scope.columns if column.kind == kind]
        if depth <= 0 or (columns and self.chance(0.3)):
            return self.random.choice(columns) if columns and self.chance(0.9) else self.literal(kind)
        if scope.subqueries and self.chance(0.04):
            return self.subquery(scope, kind)
        operators = {
            Kind.INTEGER: self.integer,
            Kind.DECIMAL: self.decimal,
            Kind.DOUBLE: self.double,
            Kind.TEXT: self.text,
            Kind.BOOLEAN: self.boolean,
            Kind.DATE: self.date,
            Kind.TIMESTAMP: self.timestamp,
        }
        if kind in operators and self.chance(0.78):
            return operators[kind](scope, depth - 1)
        return self.choice(scope, kind, depth - 1)

    def literal(self, kind: Kind) -> Expr:
        spread = self.random.choice([3, 3, 12, 40])
        ty = {Kind.INTEGER: TINYINT, Kind.DECIMAL: decimal_type(9, 2)}.get(kind, Type(kind, kind.value))
        text = f"CAST(NULL AS {ty.name})" if self.chance(0.04) else value(self.random, ty, spread)
        node = sql(f"({text})" if text.startswith("-") else text, role=kind)
        return Expr(node, kind, spread, scale=ty.scale)

    def operand(self, scope: Scope, kind: Kind, depth: int) -> Expr:
        return self.literal(kind) if self.chance(0.45) else self.make(scope, kind, depth)

    def choice(self, scope: Scope, kind: Kind, depth: int) -> Expr:
        exprs = aligned([self.make(scope, kind, depth), *(self.operand(scope, kind, depth) for _ in "bc")])
        a, b, c = (expr.node for expr in exprs)
        match self.random.randrange(6):
            case 0:
                return one_of(exprs[:2], "coalesce({0}, {1})", a, b)
            case 1:
                # The engines differ on whether the second argument can widen the result.
                result = like(exprs[0], "nullif({0}, {1})", a, b)
                return cast(result, decimal_type(38, result.scale)) if kind == Kind.DECIMAL else result
            case 2:
                return one_of(exprs[:2], self.random.choice(["least", "greatest"]) + "({0}, {1})", a, b)
            case 3:
                subject = self.make(scope, self.random.choice([Kind.INTEGER, Kind.TEXT]), depth)
                first, second = (self.literal(subject.kind).node for _ in "ab")
                template = "CASE {0} WHEN {1} THEN {2} WHEN {3} THEN {4} ELSE {5} END"
                return one_of(exprs, template, subject.node, first, a, second, b, c)
            case 4:
                return like(exprs[0], "CASE WHEN {0} THEN {1} END", self.condition(scope, depth), a)
            case _:
                more = optional(" WHEN {0} THEN {1}", self.condition(scope, 0), b)
                template = "CASE WHEN {0} THEN {1}{2} ELSE {3} END"
                return one_of(exprs, template, self.condition(scope, depth), a, more, c)

    def division(self, operator: str) -> tuple[str, bool]:
        """A template, and whether it can divide by zero."""
        if self.chance(0.05):
            return f"({{0}} {operator} {{1}})", True
        if self.chance(0.4):
            return f"CASE WHEN {{1}} <> 0 THEN {{0}} {operator} {{1}} END", False
        return f"({{0}} {operator} nullif({{1}}, 0))", False

    def arithmetic(self, a: Expr, b: Expr) -> Expr:
        """On exact numbers, of which either may be a decimal."""
        is_integer = a.kind == b.kind == Kind.INTEGER
        operator = self.random.choice("+-*/%" if is_integer else "++--**%")
        if operator == "*" and a.scale + b.scale > 10:
            operator = "+"
        bound = {"*": a.bound * b.bound, "/": a.bound, "%": a.bound}.get(operator, a.bound + b.bound)
        template, by_zero = (
            self.division(operator) if operator in "/%" else (f"({{0}} {operator} {{1}})", False)
        )
        if is_integer:
            if exceeds(bound, max(a.limit, b.limit)) and self.chance(0.95):
                a = cast(a, BIGINT)
            limit, scale = max(a.limit, b.limit), 0
        else:
            limit, scale = 10**38, a.scale + b.scale if operator == "*" else max(a.scale, b.scale)
        overflows = exceeds(max(bound, a.bound, b.bound) * 10**scale, limit)
        # DuckDB takes the remainder of wide decimals in doubles.
        if (overflows and self.chance(0.8)) or (operator == "%" and (a.wide or b.wide)):
            return a if is_integer or a.kind == Kind.DECIMAL else b
        kind = Kind.INTEGER if is_integer else Kind.DECIMAL
        result = apply(kind, template, a, b, bound=bound, may_fail=overflows or by_zero)
        return replace(result, limit=limit, scale=scale, wide=not is_integer)

    def signed(self, a: Expr) -> Expr:
        overflows = a.kind == Kind.INTEGER and exceeds(a.bound, a.limit)
        return like(a, self.random.choice(["(- {0})", "abs({0})"]), a.node, may_fail=overflows)

    def narrowed(self, a: Expr, types: list[Type]) -> Expr:
        roomy = [ty for ty in types if not exceeds(a.bound + 1, ty.limit / 10**ty.scale)]
        result = cast(a, self.random.choice(roomy if roomy and self.chance(0.95) else types))
        if result.node.may_fail and self.chance(0.7):
            result = replace(result, node=sql(f"TRY_{result.node.template}", a.node))
        return replace(result, node=replace(result.node, role=result.kind))

    def integer(self, scope: Scope, depth: int) -> Expr:
        pick = self.random.choice
        match self.some_kind(scope):
            case Kind.TEXT:
                text, part = self.make(scope, Kind.TEXT, depth), self.operand(scope, Kind.TEXT, 0)
                template = pick(["length({0})", "strpos({0}, {1})", "ascii({0})"])
                found = apply(Kind.INTEGER, template, text, part, bound=0x10FFFF)
                return replace(found, limit=INTEGER.limit)
            case Kind.DATE if self.chance(0.3):
                a, b = self.make(scope, Kind.DATE, depth), self.operand(scope, Kind.DATE, depth)
                return replace(apply(Kind.INTEGER, "({0} - {1})", a, b, bound=4e6), limit=INTEGER.limit)
            case Kind.DATE | Kind.TIMESTAMP | Kind.TIME as kind:
                clock = ["hour", "minute", "second"]
                field = pick({Kind.DATE: DATE_FIELDS, Kind.TIME: clock}.get(kind, DATE_FIELDS + clock))
                # DuckDB's seconds have no fraction.
                part_of = (
                    "floor(extract(second FROM {0}))" if field == "second" else f"extract({field} FROM {{0}})"
                )
                return bigint(f"CAST({part_of} AS BIGINT)", self.make(scope, kind, depth).node, bound=9999)
            case Kind.BOOLEAN:
                return apply(Kind.INTEGER, "CAST({0} AS INTEGER)", self.boolean(scope, depth), bound=1)
            case Kind.DECIMAL | Kind.DOUBLE as kind if self.chance(0.6):
                return self.narrowed(self.make(scope, kind, depth), INTEGERS)
        a = self.make(scope, Kind.INTEGER, depth)
        match self.random.randrange(12):
            case 0:
                return self.signed(a)
            case 1:
                return self.narrowed(a, INTEGERS)
            case 2:
                return bigint("CAST(sign({0}) AS BIGINT)", self.make(scope, pick(EXACT), depth).node, bound=1)
            case 3 if self.chance(0.3):
                return bigint("CAST(CAST({0} AS VARCHAR) AS BIGINT)", a.node, bound=a.bound)
            case _:
                return self.arithmetic(a, self.operand(scope, Kind.INTEGER, depth))

    def decimal(self, scope: Scope, depth: int) -> Expr:
        pick = self.random.choice
        a = self.make(scope, Kind.DECIMAL, depth)
        match self.random.randrange(8):
            case 0:
                return self.signed(a)
            case 1 | 2:
                return self.narrowed(self.make(scope, pick(EXACT), depth), DECIMALS)
            case 3:
                name = pick(["floor", "ceil", "round", "round", "trunc"])
                digits = self.random.randint(0, a.scale) if name == "round" else 0
                call = f"{name}({{0}}, {digits})" if digits else f"{name}({{0}})"
                rounded = like(a, call, a.node, may_fail=exceeds(a.bound * 10**a.scale, 1e38))
                return replace(rounded, bound=a.bound + 1, scale=digits, wide=True)
            case _:
                b = self.operand(scope, pick(EXACT), depth)
                return self.arithmetic(a, b) if self.chance(0.7) else self.arithmetic(b, a)

    def convertible(self, scope: Scope, depth: int) -> Expr:
        """An exact number whose digits all fit a double, so that it has one conversion."""
        a = self.make(scope, self.random.choice(EXACT), depth)
        return a if a.bound * 10**a.scale < 2**53 and not a.wide else self.literal(a.kind)

    def double(self, scope: Scope, depth: int) -> Expr:
        """Only operations that IEEE 754 fixes to the last bit."""
        pick = self.random.choice
        if self.chance(0.25) or all(column.kind != Kind.DOUBLE for column in scope.columns):
            if self.chance(0.3):
                a, b = self.convertible(scope, depth), self.convertible(scope, 0)
                if Kind.DECIMAL in (a.kind, b.kind):
                    template, by_zero = self.division("/")
                    return apply(Kind.DOUBLE, template, a, b, bound=math.inf, may_fail=by_zero)
            has_real = any(column.kind == Kind.REAL for column in scope.columns)
            a = self.make(scope, Kind.REAL, depth) if has_real else self.convertible(scope, depth)
            return apply(Kind.DOUBLE, "CAST({0} AS DOUBLE)", a, bound=a.bound)
        a = self.make(scope, Kind.DOUBLE, depth)
        b = self.operand(scope, Kind.DOUBLE, depth) if self.chance(0.7) else self.convertible(scope, depth)
        match self.random.randrange(5):
            case 0 | 1:
                template = pick(["(- {0})", "abs({0})", "floor({0})", "ceil({0})", "sqrt(abs({0}))"])
                return apply(Kind.DOUBLE, template, a, bound=a.bound + 1)
            case 2:
                template, by_zero = self.division("/")
                return apply(Kind.DOUBLE, template, a, b, bound=math.inf, may_fail=by_zero)
            case _:
                bound = (a.bound + 1) * (b.bound + 1)
                return apply(Kind.DOUBLE, f"({{0}} {pick('+-*')} {{1}})", a, b, bound=bound)

    def approximate(self, scope: Scope, depth: int) -> Expr:
        a, b = (self.make(scope, self.random.choice(EXACT), depth) for _ in "ab")
        templates = [
            "CAST({0} AS DOUBLE)",
            "ln(abs(CAST({0} AS DOUBLE)) + 1)",
            "power(CAST({0} AS DOUBLE), 2)",
        ]
        if Kind.DECIMAL in (a.kind, b.kind):
            templates += ["({0} / nullif({1}, 0))"] * 3
        return apply(Kind.APPROXIMATE, self.random.choice(templates), a, b)

    def text(self, scope: Scope, depth: int) -> Expr:
        pick, number = self.random.choice, self.random.randint
        if self.chance(0.15):
            kind = pick([*EXACT, Kind.DATE, Kind.BOOLEAN, Kind.TIMESTAMP])
            source = self.make(scope, kind, depth)
            # The scale of a computed decimal is the engine's choice.
            source = cast(source, decimal_type(38, source.scale)) if kind == Kind.DECIMAL else source
            return apply(Kind.TEXT, "CAST({0} AS VARCHAR)", source)
        a = self.make(scope, Kind.TEXT, depth)
        if self.chance(0.25):
            template = pick(["({0} || {1})", "({1} || {0})", "concat({0}, {1})", "replace({0}, 'a', {1})"])
            return apply(Kind.TEXT, template, a, self.operand(scope, Kind.TEXT, 0))
        if self.chance(0.1):
            template = pick(["left({0}, {1} % 5)", "right({0}, {1} % 5)", "substr({0}, abs({1} % 5) + 1)"])
            return apply(Kind.TEXT, template, a, self.make(scope, Kind.INTEGER, 0))
        templates = [f"{name}({{0}})" for name in ["upper", "lower", "trim", "ltrim", "rtrim", "reverse"]]
        templates += [f"substr({{0}}, {number(0, 4)}, {number(0, 10)})"] * 3
        templates += [f"substr({{0}}, {number(1, 9)})", f"{pick(['left', 'right'])}({{0}}, {number(-2, 9)})"]
        templates += [f"{pick('lr')}pad({{0}}, {number(0, 14)}, '*é')", f"repeat({{0}}, {number(0, 3)})"]
        templates += [f"split_part({{0}}, '{pick('ab ')}', {number(1, 3)})"]
        return apply(Kind.TEXT, pick(templates), a)

    def shifted(self, a: Expr, kind: Kind, template: str, *more: Expr) -> Expr:
        """Moves a date, unless that could take it beyond the years 1 to 9999."""
        if math.isinf(a.bound):
            return apply(kind, f"CAST({{0}} AS {kind.value})", a, bound=a.bound)
        return apply(kind, template, a, *more)

    def interval(self, units: list[str]) -> str:
        return (
            f"{self.random.choice('+-')} INTERVAL '{self.random.randint(0, 40)} {self.random.choice(units)}'"
        )

    def date(self, scope: Scope, depth: int) -> Expr:
        pick = self.random.choice
        a = self.make(scope, Kind.DATE, depth)
        match self.random.randrange(4):
            case 0:
                days = self.operand(scope, Kind.INTEGER, depth)
                return self.shifted(a, Kind.DATE, f"({{0}} {pick('+-')} CAST({{1}} % 100 AS INTEGER))", days)
            case 1:
                return self.shifted(
                    a, Kind.DATE, f"CAST({{0}} {self.interval(['day', 'month', 'year'])} AS DATE)"
                )
            case 2:
                unit = pick(DATE_FIELDS[:5])
                return like(a, f"CAST(date_trunc('{unit}', {{0}}) AS DATE)", a.node)
            case _:
                stamp = self.make(scope, Kind.TIMESTAMP, depth)
                return apply(Kind.DATE, "CAST({0} AS DATE)", stamp, bound=stamp.bound)

    def timestamp(self, scope: Scope, depth: int) -> Expr:
        units = ["year", "month", "day", "hour", "minute", "second"]
        if self.chance(0.2):
            day = self.make(scope, Kind.DATE, depth)
            return apply(Kind.TIMESTAMP, "CAST({0} AS TIMESTAMP)", day, bound=day.bound)
        a = self.make(scope, Kind.TIMESTAMP, depth)
        if self.chance(0.5):
            return like(a, f"date_trunc('{self.random.choice([*units, 'week', 'quarter'])}', {{0}})", a.node)
        return self.shifted(a, Kind.TIMESTAMP, f"({{0}} {self.interval(units)})")

    def pattern(self) -> str:
        pieces = ["%", "%", "%", "_", "a", "b", "ab", "A", "é", "1", "ijk"]
        escapes = self.chance(0.15)
        chosen = self.random.choices(pieces + ["!%", "!_"] * 3 * escapes, k=self.random.randint(0, 4))
        return quoted("".join(chosen)) + " ESCAPE '!'" * escapes

    def compared(self, a: Expr, operator: str, b: Expr) -> Expr:
        return apply(Kind.BOOLEAN, f"({{0}} {operator} {{1}})", *aligned([a, b]))

    def boolean(self, scope: Scope, depth: int) -> Expr:
        pick = self.random.choice
        if depth > 0 and self.chance(0.4):
            template = pick(["({0} AND {1})", "({0} OR {1})", "({0} OR {1})", "(NOT {0})"])
            operands = [self.boolean(scope, depth - 1) for _ in range(template.count("{"))]
            return apply(Kind.BOOLEAN, template, *operands)
        if depth > 0 and scope.subqueries and self.chance(0.2):
            return self.subquery(scope, Kind.BOOLEAN)
        a = self.any(scope, depth)
        negation = pick(["", "", "NOT "])
        if a.kind == Kind.TEXT and self.chance(0.5):
            if self.chance(0.15):
                template = pick(["starts_with({0}, {1})", "({0} LIKE {1})"])
                return apply(Kind.BOOLEAN, template, a, self.operand(scope, Kind.TEXT, 0))
            return apply(
                Kind.BOOLEAN, f"({{0}} {negation}{pick(['LIKE', 'LIKE', 'ILIKE'])} {self.pattern()})", a
            )
        if a.kind == Kind.BOOLEAN and self.chance(0.7):
            return apply(Kind.BOOLEAN, pick(["{0}", f"({{0}} IS {negation}{pick(['TRUE', 'FALSE'])})"]), a)
        if a.kind == Kind.DOUBLE and self.chance(0.15):
            bare = pick(["0.1", "2", "1e200", "-1e200", "1e-200", "2.5e0"])
            return apply(Kind.BOOLEAN, f"({{0}} {pick(COMPARISONS)} {bare})", a)
        kinds = next((k for k in [EXACT, [Kind.DATE, Kind.TIMESTAMP]] if a.kind in k), [a.kind])
        kind = pick(kinds) if self.chance(0.2) else a.kind
        match self.random.randrange(10):
            case 0:
                return apply(Kind.BOOLEAN, f"({{0}} IS {negation}NULL)", a)
            case 1:
                ends = [self.operand(scope, kind, 0) for _ in "ab"]
                return apply(Kind.BOOLEAN, f"({{0}} {negation}BETWEEN {{1}} AND {{2}})", *aligned([a, *ends]))
            case 2 | 3:
                members = [self.literal(kind) for _ in range(pick([1, 2, 3, 5, 12]))]
                members += [self.make(scope, kind, 0)] if self.chance(0.15) else []
                a, *members = aligned([a, *members])
                items = listed(optional("{0}", member.node) for member in members)
                return Expr(
                    sql(f"({{0}} {negation}IN ({{1}}))", a.node, items, role=Kind.BOOLEAN), Kind.BOOLEAN
                )
            case 4:
                return self.compared(a, f"IS {negation}DISTINCT FROM", self.operand(scope, kind, depth - 1))
            case _:
                return self.compared(a, pick(COMPARISONS), self.operand(scope, kind, depth - 1))
