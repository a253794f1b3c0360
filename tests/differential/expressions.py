"""Random scalar expressions that PostgreSQL's rules and DuckDB answer alike."""

import math
from collections.abc import Callable
from dataclasses import replace
from random import Random

from dialects import MOST_SCALE, either
from tables import (
    BIGINT,
    DECIMALS,
    HUGE,
    INTEGER,
    INTEGERS,
    TINYINT,
    UNSIGNED,
    Kind,
    Type,
    decimal_type,
    null_of,
    quoted,
    struct_of,
    value,
)
from tree import Node, listed, optional, sql
from typed import Expr, Scope, aligned, apply, bigint, cast, exceeds, is_stored, like, one_of

COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]
EXACT = [Kind.INTEGER, Kind.DECIMAL]
DATE_FIELDS = ["year", "quarter", "month", "week", "day", "dow", "doy"]
# Kinds that may be compared with each other.
COMPARABLE = [EXACT, [Kind.DATE, Kind.TIMESTAMP], [Kind.UNSIGNED, Kind.INTEGER], [Kind.ZONED, Kind.TIMESTAMP]]
# The error of a variance or a sine grows with a value's distance from zero, by the method's own amount.
MODERATE = "CASE WHEN {0} BETWEEN -10000 AND 10000 THEN {0} END"
# The templates of `to_char`, and DuckDB's.
TIME_FORMATS = [
    ("YYYY-MM-DD", "%Y-%m-%d"),
    ("HH24:MI:SS.US", "%H:%M:%S.%f"),
    ("Dy, FMDD Mon YY", "%a, %-d %b %y"),
    ("FMMonth DDD HH12 AM", "%B %j %I %p"),
]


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
        expr = self.any(scope, depth)
        columns = {column.node for column in scope.columns}
        return expr if columns.intersection(expr.node.walk()) else self.random.choice(scope.columns)

    def condition(self, scope: Scope, depth: int) -> Node:
        return self.boolean(scope, depth).node

    def make(self, scope: Scope, kind: Kind, depth: int) -> Expr:
        columns = [column for column in scope.columns if column.kind == kind]
        if depth <= 0 or (columns and self.chance(0.3)):
            return self.random.choice(columns) if columns and self.chance(0.9) else self.literal(kind)
        if scope.subqueries and self.chance(0.05):
            return self.subquery(scope, kind)
        operators = {
            Kind.INTEGER: self.integer,
            Kind.DECIMAL: self.decimal,
            Kind.DOUBLE: self.double,
            Kind.TEXT: self.text,
            Kind.BOOLEAN: self.boolean,
            Kind.DATE: self.date,
            Kind.TIMESTAMP: self.timestamp,
            Kind.ZONED: self.zoned,
            Kind.INTERVAL: self.span,
            Kind.HUGE: self.huge,
            Kind.LIST: self.list_of_integers,
            Kind.STRUCT: self.struct,
        }
        if kind in operators and self.chance(0.78):
            return operators[kind](scope, depth - 1)
        return self.choice(scope, kind, depth - 1)

    def literal(self, kind: Kind) -> Expr:
        spread = self.random.choice([3, 3, 12, 40])
        exact = [TINYINT, decimal_type(9, 2), UNSIGNED[0], HUGE]
        ty = next((ty for ty in exact if ty.kind == kind), Type(kind, kind.value))
        text = null_of(ty) if self.chance(0.04) else value(self.random, ty, spread)
        text = f"CAST({text} AS {ty.name})" if kind in (Kind.UNSIGNED, Kind.HUGE) else text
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
        if operator == "%" and (a.wide or b.wide):
            # DuckDB takes the remainder of wide decimals in doubles.
            template = either("mod", f"mod_{scale}") + "({0}, nullif({1}, 0))"
        if (overflows and self.chance(0.8)) or scale > MOST_SCALE:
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
                matches = either("regexp_count({0}, 'a|[bc]+')", "len(regexp_extract_all({0}, 'a|[bc]+'))")
                template = pick(["length({0})", "strpos({0}, {1})", "ascii({0})", matches])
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
            case Kind.UNSIGNED:
                a, b = self.make(scope, Kind.UNSIGNED, depth), self.literal(Kind.INTEGER)
                template = f"CAST({{0}} {pick('+-')} CAST({{1}} AS BIGINT) AS BIGINT)"
                if a.bound < 1e18 and self.chance(0.5):
                    return bigint(template, a.node, b.node, bound=a.bound + b.bound)
                return self.narrowed(a, INTEGERS)
            case Kind.INTERVAL:
                # Parts would tell a month from 30 days, of which a group keeps either.
                a = self.make(scope, Kind.INTERVAL, 0)
                unit = f"CAST(extract({pick(['year', 'month', 'day', 'hour'])} FROM {{0}}) AS BIGINT)"
                return bigint(unit, a.node, bound=24) if is_stored(a) else self.literal(Kind.INTEGER)
            case Kind.LIST | Kind.STRUCT as kind:
                parts = ["({0})[1]", "({0})[3]", "({0})[-1]"] if kind == Kind.LIST else ["({0})['n']"]
                return apply(Kind.INTEGER, pick(parts), self.make(scope, kind, depth), bound=3)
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
            case 4 if self.chance(0.5):
                call = pick(
                    [
                        "gcd({0} % 100, 36)",
                        "lcm({0} % 10, 4)",
                        "factorial(CAST(abs({0} % 6) AS INTEGER))",
                        "CAST({0} AS BIGINT) & 6",
                        "CAST({0} % 100 AS BIGINT) | 5",
                    ]
                )
                return bigint(f"CAST({call} AS BIGINT)", a.node, bound=128)
            case _:
                return self.arithmetic(a, self.operand(scope, Kind.INTEGER, depth))

    def decimal(self, scope: Scope, depth: int) -> Expr:
        pick = self.random.choice
        match self.some_kind(scope):
            case Kind.HUGE:
                return cast(self.make(scope, Kind.HUGE, depth), decimal_type(38, HUGE.scale))
            case Kind.DOUBLE:
                # DuckDB scales a double before it rounds, which is exact for quarters.
                quarters = f"CAST(floor({MODERATE} * 4) / 4 AS DECIMAL(9, 2))"
                return replace(
                    apply(Kind.DECIMAL, quarters, self.make(scope, Kind.DOUBLE, 0), bound=10001), scale=2
                )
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
                more = ["round({0})", "trunc({0})", "CAST(CAST({0} AS VARCHAR) AS DOUBLE)"]
                template = pick(more) if self.chance(0.25) else template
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
        x = f"CAST({MODERATE} AS DOUBLE)"
        calls = [
            f"{name}({x})" for name in ["sin", "cos", "atan", "tanh", "cbrt", "degrees", "radians", "asinh"]
        ]
        calls += [f"{name}({x} / 10000)" for name in ["exp", "asin", "acos", "tan", "sinh", "cosh"]]
        calls += [f"{name}(abs({x}) + 1)" for name in ["log", "log10", "log2", "acosh"]]
        templates += self.random.sample(
            [*calls, f"atan2({x}, 2)", f"log(3, abs({x}) + 1)", f"(pi() * {x})"], 6
        )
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
        if self.chance(0.1):
            return self.formatted(scope, depth)
        a = self.make(scope, Kind.TEXT, depth)
        if self.chance(0.25):
            template = pick(["({0} || {1})", "({1} || {0})", "concat({0}, {1})", "replace({0}, 'a', {1})"])
            return apply(Kind.TEXT, template, a, self.operand(scope, Kind.TEXT, 0))
        if self.chance(0.1):
            template = pick(["left({0}, {1} % 5)", "right({0}, {1} % 5)", "substr({0}, abs({1} % 5) + 1)"])
            return apply(Kind.TEXT, template, a, self.make(scope, Kind.INTEGER, 0))
        names = [
            either("upper", "pg_upper"),
            "lower",
            "trim",
            "ltrim",
            "rtrim",
            either("reverse", "pg_reverse"),
        ]
        templates = [f"{name}({{0}})" for name in [*names, "md5"]]
        templates += [f"{either('substr', 'pg_substr')}({{0}}, {number(-2, 4)}, {number(0, 10)})"] * 3
        flags = pick(["", ", 'g'", ", 'i'"])
        templates += [
            f"regexp_replace({{0}}, '({self.regex()})', '<\\1>'{flags})",
            "translate({0}, 'ab', 'é')",
        ]
        templates += [f"substr({{0}}, {number(1, 9)})", f"{pick(['left', 'right'])}({{0}}, {number(-2, 9)})"]
        templates += [f"{pick('lr')}pad({{0}}, {number(0, 14)}, '*é')", f"repeat({{0}}, {number(0, 3)})"]
        templates += [f"split_part({{0}}, '{pick('ab ')}', {number(1, 3)})"]
        return apply(Kind.TEXT, pick(templates), a)

    def formatted(self, scope: Scope, depth: int) -> Expr:
        match self.some_kind(scope):
            case Kind.STRUCT:
                return apply(Kind.TEXT, "({0})['s']", self.make(scope, Kind.STRUCT, depth))
            case Kind.INTEGER | Kind.DECIMAL as kind:
                plain = f"CAST(CAST({MODERATE} AS DECIMAL(9, 2)) AS VARCHAR)"
                ours, theirs = self.random.choice(
                    [("FM99990.00", plain), ("99990.99", f"lpad({plain}, 9, ' ')")]
                )
                return apply(
                    Kind.TEXT, either(f"to_char({MODERATE}, '{ours}')", theirs), self.make(scope, kind, 0)
                )
        ours, theirs = self.random.choice(TIME_FORMATS)
        template = either(f"to_char({{0}}, '{ours}')", f"strftime({{0}}, '{theirs}')")
        return apply(Kind.TEXT, template, self.make(scope, Kind.TIMESTAMP, depth))

    def regex(self) -> str:
        """One that cannot match the empty text, where replacing differs."""
        pieces = ["a", "b+", ".", "[a-c]", "é", "\\d", "(?:a|bc)", "[^a]"]
        repeated = self.random.choices([*pieces, "a*", "b?"], k=self.random.randint(0, 2))
        return (
            self.random.choice(["", "", "^"])
            + self.random.choice(pieces)
            + "".join(repeated)
            + self.random.choice(["", "", "$"])
        )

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
            case 3 if self.chance(0.3):
                text = either("to_char({0}, 'DD.MM.YYYY')", "strftime({0}, '%d.%m.%Y')")
                return like(
                    a,
                    either(f"to_date({text}, 'DD.MM.YYYY')", f"CAST(strptime({text}, '%d.%m.%Y') AS DATE)"),
                    a.node,
                )
            case _:
                stamp = self.make(scope, Kind.TIMESTAMP, depth)
                return apply(Kind.DATE, "CAST({0} AS DATE)", stamp, bound=stamp.bound)

    def timestamp(self, scope: Scope, depth: int) -> Expr:
        units = ["year", "month", "day", "hour", "minute", "second"]
        if self.chance(0.2):
            day = self.make(scope, Kind.DATE, depth)
            return apply(Kind.TIMESTAMP, "CAST({0} AS TIMESTAMP)", day, bound=day.bound)
        a = self.make(scope, Kind.TIMESTAMP, depth)
        match self.some_kind(scope):
            case Kind.ZONED:
                # The engines' tables of zones agree on these years.
                recent = (
                    "CASE WHEN {0} BETWEEN TIMESTAMPTZ '1980-01-01' AND TIMESTAMPTZ '2030-01-01' THEN {0} END"
                )
                forms = [
                    "CAST({0} AS TIMESTAMP)",
                    "({0} AT TIME ZONE 'UTC')",
                    f"({recent} AT TIME ZONE 'Europe/Paris')",
                ]
                zoned = self.make(scope, Kind.ZONED, 0)
                return apply(Kind.TIMESTAMP, self.random.choice(forms), zoned, bound=zoned.bound)
            case Kind.INTERVAL if is_stored(span := self.make(scope, Kind.INTERVAL, 0)):
                return self.shifted(a, Kind.TIMESTAMP, f"({{0}} {self.random.choice('+-')} {{1}})", span)
        if self.chance(0.5):
            return like(a, f"date_trunc('{self.random.choice([*units, 'week', 'quarter'])}', {{0}})", a.node)
        return self.shifted(a, Kind.TIMESTAMP, f"({{0}} {self.interval(units)})")

    def zoned(self, scope: Scope, depth: int) -> Expr:
        a = self.make(scope, Kind.TIMESTAMP, depth)
        template = self.random.choice(["CAST({0} AS TIMESTAMPTZ)", "({0} AT TIME ZONE 'UTC')"])
        # DuckDB's zoned calendar is Julian in its first centuries.
        return self.literal(Kind.ZONED) if math.isinf(a.bound) else apply(Kind.ZONED, template, a)

    def span(self, scope: Scope, depth: int) -> Expr:
        if self.chance(0.3):
            return apply(Kind.INTERVAL, "({0} - {1})", *(self.make(scope, Kind.TIMESTAMP, 0) for _ in "ab"))
        template = self.random.choice(["({0} + {1})", "({0} - {1})", "(- {0})", "({0} * 3)"])
        return apply(Kind.INTERVAL, template, *(self.make(scope, Kind.INTERVAL, depth) for _ in "ab"))

    def huge(self, scope: Scope, depth: int) -> Expr:
        a, b = self.make(scope, Kind.HUGE, depth), self.operand(scope, Kind.HUGE, 0)
        template = self.random.choice(["({0} + {1})", "({0} - {1})", "(- {0})", "abs({0})"])
        return replace(like(a, template, a.node, b.node), bound=a.bound + b.bound)

    def list_of_integers(self, scope: Scope, depth: int) -> Expr:
        elements = (self.make(scope, Kind.INTEGER, depth) for _ in "ab")
        return apply(Kind.LIST, "ARRAY[CAST({0} % 3 AS INTEGER), CAST({1} % 3 AS INTEGER)]", *elements)

    def struct(self, scope: Scope, depth: int) -> Expr:
        return apply(Kind.STRUCT, struct_of("{0} % 3", "'a'"), self.make(scope, Kind.INTEGER, depth))

    def pattern(self) -> str:
        pieces = ["%", "%", "%", "_", "a", "b", "ab", "A", "é", "1", "ijk"]
        escape = self.random.choice([""] * 10 + ["!", "\\"])
        pieces += [escape + "%", escape + "_", escape * 2] * 2 if escape else []
        clause = {"": "", "!": " ESCAPE '!'", "\\": either("", " ESCAPE '\\'")}[escape]
        return quoted("".join(self.random.choices(pieces, k=self.random.randint(0, 4)))) + clause

    def text_test(self, a: Expr, negation: str) -> Expr:
        pick = self.random.choice
        if self.chance(0.75):
            template = f"({{0}} {negation}{pick(['LIKE', 'LIKE', 'ILIKE'])} {self.pattern()})"
        elif self.chance(0.3):
            pattern = "".join(self.random.choices(["%", "_", "a", "(a|b)", "b*", "[a-c]+"], k=3))
            regex = pattern.replace("%", ".*").replace("_", ".")
            template = f"({{0}} {negation}SIMILAR TO '{either(pattern, regex)}')"
        else:
            regex, (operator, flags) = self.regex(), pick([("~", "c"), ("~*", "i")])
            template = either(
                f"({{0}} {'!' * bool(negation)}{operator} '{regex}')",
                f"({negation}regexp_matches({{0}}, '{regex}', '{flags}'))",
            )
        return apply(Kind.BOOLEAN, template, a)

    def row_test(self, scope: Scope) -> Expr:
        """DuckDB would compare structs, in which NULL is a value."""
        firsts = [self.any(scope, 0) for _ in "ab"]
        fields = [field for a in firsts for field in aligned([a, self.operand(scope, a.kind, 0)])]
        equal = "{0} = {1} AND {2} = {3}"
        ours, theirs = self.random.choice(
            [
                ("= ({1}, {3})", equal),
                ("<> ({1}, {3})", f"NOT ({equal})"),
                ("< ({1}, {3})", "{0} < {1} OR {0} = {1} AND {2} < {3}"),
                (">= ({1}, {3})", "{0} > {1} OR {0} = {1} AND {2} >= {3}"),
                ("NOT IN (({1}, {3}), ({0}, {3}))", f"NOT ({equal} OR {{0}} = {{0}} AND {{2}} = {{3}})"),
                ("IS NULL", "{0} IS NULL AND {2} IS NULL"),
                ("IS DISTINCT FROM ({1}, {3})", "({0} IS DISTINCT FROM {1}) OR ({2} IS DISTINCT FROM {3})"),
            ]
        )
        return apply(Kind.BOOLEAN, either(f"(({{0}}, {{2}}) {ours})", f"({theirs})"), *fields)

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
        if self.chance(0.03):
            return self.row_test(scope)
        a = self.any(scope, depth)
        negation = pick(["", "", "NOT "])
        if a.kind == Kind.TEXT and self.chance(0.5):
            if self.chance(0.15):
                template = pick(["starts_with({0}, {1})", "({0} LIKE {1}" + either(")", " ESCAPE '\\')")])
                return apply(Kind.BOOLEAN, template, a, self.operand(scope, Kind.TEXT, 0))
            return self.text_test(a, negation)
        if a.kind == Kind.BOOLEAN and self.chance(0.7):
            return apply(Kind.BOOLEAN, pick(["{0}", f"({{0}} IS {negation}{pick(['TRUE', 'FALSE'])})"]), a)
        if a.kind == Kind.DOUBLE and self.chance(0.15):
            bare = pick(["0.1", "2", "1e200", "-1e200", "1e-200", "2.5e0"])
            return apply(Kind.BOOLEAN, f"({{0}} {pick(COMPARISONS)} {bare})", a)
        kinds = next((k for k in COMPARABLE if a.kind in k), [a.kind])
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
