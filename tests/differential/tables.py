"""Random tables. Rows are kept as SQL literals, which both engines load alike."""

import datetime
import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from random import Random

from dialects import either


class Kind(StrEnum):
    """A family of types whose members go together, named by the one that stands for it in a cast."""

    INTEGER = "INTEGER"
    DECIMAL = "DECIMAL(9, 2)"
    DOUBLE = "DOUBLE"
    REAL = "REAL"
    TEXT = "VARCHAR"
    BYTES = "BYTEA"
    BOOLEAN = "BOOLEAN"
    DATE = "DATE"
    TIME = "TIME"
    TIMESTAMP = "TIMESTAMP"
    ZONED = "TIMESTAMPTZ"
    INTERVAL = "INTERVAL"
    UNSIGNED = either("TINYINT UNSIGNED", "UTINYINT")
    HUGE = either("DECIMAL(50, 4)", "DECIMAL(38, 4)")
    """DuckDB has no wider decimal, so the values fit that."""
    LIST = "INTEGER[]"
    STRUCT = "STRUCT"
    """Of an integer `n` and a text `s`."""
    APPROXIMATE = "FLOAT8"
    """A double whose last bits may differ between engines. It is only ever a column of the result."""


@dataclass(frozen=True)
class Type:
    kind: Kind
    name: str
    limit: int = 0
    """The greatest value of an exact type, without its decimal point."""
    scale: int = 0


def decimal_type(precision: int, scale: int) -> Type:
    return Type(Kind.DECIMAL, f"DECIMAL({precision}, {scale})", 10**precision - 1, scale)


TINYINT, SMALLINT, INTEGER, BIGINT = INTEGERS = [
    Type(Kind.INTEGER, name, 2 ** (bits - 1) - 1)
    for name, bits in [("TINYINT", 8), ("SMALLINT", 16), ("INTEGER", 32), ("BIGINT", 64)]
]
DECIMALS = [decimal_type(*size) for size in [(4, 1), (7, 2), (9, 0), (15, 2), (18, 4), (24, 3), (38, 6)]]
COMMON = [Kind.TEXT, Kind.TEXT, Kind.DOUBLE, Kind.DATE, Kind.TIMESTAMP, Kind.BOOLEAN]
UNSIGNED = [
    Type(Kind.UNSIGNED, either(f"{ty.name} UNSIGNED", f"U{ty.name}"), 2 * ty.limit + 1) for ty in INTEGERS
]
HUGE = Type(Kind.HUGE, Kind.HUGE.value, 10**30, 4)
TYPES = INTEGERS * 2 + DECIMALS + [Type(k, k.value) for k in [*COMMON * 2, Kind.REAL, Kind.TIME, Kind.BYTES]]
# Most of these keep a query off the GPU, so only some tables have them.
RARE_TYPES = [
    *UNSIGNED,
    *[HUGE, *(Type(k, k.value) for k in [Kind.ZONED, Kind.INTERVAL, Kind.LIST, Kind.STRUCT])] * 2,
]

WORDS = ["", "a", "A", "ab", "abc", "b", "ba", " a ", "a%", "a_c", "it's", "é", "Éa", "日本", "🙂", "12"]
WORDS += ["aß", "e\u0301a", "a\\b"]
# These agree in their first 8, 12 or 32 bytes, where a prefix or an inlined string ends.
LONG_WORDS = [("abcdefghijkl" * 3)[:length] + end for length in (8, 12, 32) for end in ("", "a", "b")]
SMALL_SIZES = [0, 1, 2, 3, 5, 8, 8, 13, 13, 20, 20, 31, 33, 33, 65]
LARGE_SIZES = [257, 1025, 2500, 4097, 9000]


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    bound: float
    """No number is further from zero. Infinite for dates at the ends of the calendar, too."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...]
    rows: tuple[tuple[str, ...], ...]
    rows_per_insert: int

    def statements(self) -> Iterator[str]:
        if any(column.type.kind == Kind.STRUCT for column in self.columns):
            # Basalt has no name for the type.
            nulls = ", ".join(f"{null_of(column.type)} AS {column.name}" for column in self.columns)
            yield f"CREATE TABLE {self.name} AS SELECT {nulls} WHERE FALSE;"
        else:
            yield f"CREATE TABLE {self.name} ({', '.join(f'{c.name} {c.type.name}' for c in self.columns)});"
        for start in range(0, len(self.rows), self.rows_per_insert):
            rows = self.rows[start : start + self.rows_per_insert]
            yield f"INSERT INTO {self.name} VALUES {', '.join('(' + ', '.join(row) + ')' for row in rows)};"


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def struct_of(number: str, text: str) -> str:
    return f"named_struct('n', CAST({number} AS INTEGER), 's', CAST({text} AS VARCHAR))"


def null_of(ty: Type) -> str:
    if ty.kind == Kind.STRUCT:
        return f"CASE WHEN FALSE THEN {struct_of('0', 'NULL')} END"
    return f"CAST(NULL AS {ty.name})"


def exact_value(random: Random, ty: Type, spread: int, extreme: bool) -> str:
    if extreme:
        least = -ty.limit - (ty.kind == Kind.INTEGER)
        digits = random.choice([ty.limit, ty.limit - 1, least, least + 1, random.randint(least, ty.limit)])
    else:
        # Coarse steps make equal values in columns of different scales, and halves to round.
        step = random.choice([10**ty.scale, 10**ty.scale // 2 or 1, 1])
        digits = max(-ty.limit, min(ty.limit, random.randint(-spread // 3, spread) * step))
    digits = min(abs(digits), ty.limit) if ty.kind == Kind.UNSIGNED else digits
    return f"{Decimal(f'{digits}e-{ty.scale}'):f}"


def moment(random: Random, spread: int, extreme: bool) -> datetime.datetime:
    if extreme:
        return random.choice([datetime.datetime.min, datetime.datetime.max])
    # A leap day, the epoch, a year's end, and years beyond what nanoseconds can count.
    starts = [(2000, 2, 27), (1969, 12, 30), (2020, 12, 29), (1600, 1, 30), (8000, 3, 30)]
    start = datetime.datetime(*random.choice(starts[: 2 if spread < 50 else None]))
    clock = random.choice([0, 0, 43_200_000_000, 1_500_000, random.randrange(86_400_000_000)])
    return start + datetime.timedelta(days=random.randint(0, spread), microseconds=clock)


def value(random: Random, ty: Type, spread: int, extreme: bool = False) -> str:
    """A literal. `spread` is roughly how many there are to choose from."""
    match ty.kind:
        case Kind.INTEGER | Kind.DECIMAL | Kind.UNSIGNED | Kind.HUGE:
            return exact_value(random, ty, spread, extreme)
        case Kind.DOUBLE | Kind.REAL:
            # The one huge value is positive: a sum in which two cancel depends on its order.
            edges = ["NaN", "Infinity", "-Infinity", "-0.0", "1e-30", "1e30"]
            number = random.randint(-spread // 3, spread) / random.choice([1, 1, 4, 10])
            return f"CAST('{random.choice(edges) if extreme else number}' AS {ty.name})"
        case Kind.TEXT | Kind.BYTES:
            text = random.choice(LONG_WORDS if extreme else WORDS[: spread + 3])
            text += str(random.randrange(spread)) if spread > 50 else ""
            return quoted(text) if ty.kind == Kind.TEXT else f"X'{text.encode().hex()}'"
        case Kind.BOOLEAN:
            return random.choice(["TRUE", "FALSE"])
        case Kind.DATE:
            return f"DATE '{moment(random, spread, extreme).date()}'"
        case Kind.TIME:
            return f"TIME '{moment(random, spread, extreme).time()}'"
        case Kind.ZONED:
            return f"TIMESTAMPTZ '{moment(random, spread, False)}{random.choice(['+00', '+02', '-09:30'])}'"
        case Kind.INTERVAL:
            # No two of these are equal and yet move a date differently, as a month and 30 days do.
            months, days, hours = (random.choice([0, random.randint(0, min(spread, 13))]) for _ in "mdh")
            return f"INTERVAL '{months} months {days} days {hours} hours'"
        case Kind.LIST:
            elements = random.choices(["0", "1", "1", "2", "NULL"], k=random.randint(0, min(spread, 4)))
            return f"CAST(ARRAY[{', '.join(elements)}] AS INTEGER[])"
        case Kind.STRUCT:
            return struct_of(random.choice(["0", "1", "2", "NULL"]), random.choice(["'a'", "'b'", "NULL"]))
        case _:
            return f"TIMESTAMP '{moment(random, spread, extreme)}'"


def random_column(random: Random, name: str, ty: Type, rows: int, plain: bool) -> tuple[Column, list[str]]:
    spread = random.choice([3, 12] if plain else [2, 6, 20, 100, 5000])
    extremes = 0 if plain else random.choice([0, 0, 0, 0.2])
    nulls = random.choice([0, 0.1, 0.2] if plain else [0, 0, 0, 0.1, 0.1, 0.1, 0.3, 0.3, 0.8, 1])
    values = [value(random, ty, spread, random.random() < extremes) for _ in range(rows)]
    if random.random() < 0.25:
        values = [values[min(int(random.paretovariate(1)), rows) - 1] for _ in values]
    values = ["NULL" if random.random() < nulls else text for text in values]
    if ty.limit:
        bound = max((abs(float(text)) for text in values if text != "NULL"), default=0)
    else:
        bound = math.inf if extremes else spread
    return Column(name, ty, bound), values


def random_table(random: Random, name: str, rows: int) -> Table:
    """`id` is unique, which gives windows a total order. `k` has few values, so that joins match."""
    ids = [str(number) for number in range(rows)]
    if random.random() < 0.5:
        random.shuffle(ids)
    made = [
        (Column("id", INTEGER, rows), ids),
        random_column(random, "k", random.choice(INTEGERS), rows, True),
    ]
    types = TYPES + RARE_TYPES * random.choice([0, 0, 2])
    for letter in "abcdefgh"[: random.randint(3, 8)]:
        made.append(random_column(random, f"{name}{letter}", random.choice(types), rows, False))
    columns, values = zip(*made, strict=True)
    # Each INSERT makes a segment with its own encodings.
    rows_per_insert = rows // random.choice([1, 1, 2, 3]) + 1
    return Table(name, columns, tuple(zip(*values, strict=True)), rows_per_insert)


def random_tables(random: Random) -> list[Table]:
    sizes = [random.randint(4, 12), *random.choices(SMALL_SIZES, k=random.randint(2, 3))]
    if random.random() < 0.5:
        sizes.append(random.choice(LARGE_SIZES))
    return [random_table(random, f"t{number}", rows) for number, rows in enumerate(sizes)]
