#!/usr/bin/env python3
"""Compare the functions, aggregates, operators and casts that Basalt shares with PostgreSQL, on edge values.

The signatures come from PostgreSQL's own catalog. Each call is made with literals, and again on columns,
since the two take different paths. It is a fault if Basalt gives another value, or ends in an internal
error. A refusal is none, and a value where PostgreSQL refuses is listed only with --lenient.
"""

import argparse
import itertools
import math
import random
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import psycopg
from psycopg.types.json import set_json_loads

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "benches"))
from serve_pgbench import serving  # noqa: E402

# The values of each type, between bars. NULL is added to all.
FLOATS = "0|-0|0.5|-0.5|1|-1|2|2.5|-3.75|100|1e-7|1e30|NaN|inf|-inf"
DAYS = "2024-02-29|2023-01-01|1999-12-31|1969-12-31|0001-01-01|9999-12-31"
INSTANTS = "|".join(f"{day} 00:00:00|{day} 13:45:10.25" for day in DAYS.split("|"))
VALUES = {
    "boolean": "true|false",
    "smallint": "0|1|-1|7|32767|-32768",
    "integer": "0|1|-1|2|-2|3|5|12|33|65|2024|2147483647|-2147483648",
    "bigint": "0|1|-1|2|6|21|64|9223372036854775807|-9223372036854775808",
    "numeric": "0|1|-1|0.5|-0.5|2.5|-3.75|10|149.995|123456789.125",
    "real": FLOATS,
    "double precision": FLOATS,
    "text": "|a|ab|abcabc| a b |a,b,,c|,|Hello wORLD-x1y|åÄ€😀|%_|\\|(a)(b)?|12|g|i|hex|base64|escape|UTC"
    "|year|week|day|second|epoch|dow|isodow|doy|isoyear|quarter|decade|century|millennium|milliseconds|hour"
    "| -1.5 |1e3|+7|yes|0x1F|2024-2-9|2024-02-29 23:59:59.9999996|24:00|1.5 days|{1, 2}",
    "bytea": r"\x|\x00|\x61|\x6162ff00",
    "date": DAYS,
    "time": "00:00:00|13:45:10.25|23:59:59.999999",
    "timestamp": INSTANTS,
    "timestamptz": INSTANTS,
    "interval": "0 days|1 day|-25 hours|1 mon|1 year 2 mons 3 days 04:05:06.5|-1 mon 2 days",
    "integer[]": "{}|{1}|{NULL}|{1,2,1}|{2,NULL,1,NULL}|{3,2}",
    "double precision[]": "{}|{0}|{-0,NaN}|{NaN,1,NULL}",
    "text[]": '{}|{a}|{NULL}|{a,ab,a}|{"",NULL,a}',
}
SPELT = {"numeric": "numeric(18, 3)"}
NAMES = {
    "time without time zone": "time",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
}
# These would fill memory with the greatest integers.
GROWING = {"repeat", "lpad", "rpad", "factorial", "round", "trunc"}
SIGNATURES = r"""
SELECT proname, prokind::text, string_to_array(oidvectortypes(proargtypes), ', '), provariadic <> 0
FROM pg_proc WHERE prokind IN ('f', 'a') AND provolatile <> 'v' AND NOT proretset AND pronargs > 0
    AND proname !~ '^(pg_|has_|_)'
UNION SELECT oprname, 'o', array_remove(ARRAY[nullif(oprleft, 0), oprright]::regtype[]::text[], NULL), false
FROM pg_operator ORDER BY 1, 3"""
# The calls that are known to differ. docs/sql.md lists all but the last three.
EXCUSED = [
    r"\[\]\) AS text\)$|^SELECT array_dims|^SELECT array_agg.*\[\]",
    r"AS smallint\) <<",
    r"^SELECT (round|to_char)\(CAST\('(-?\d\.5|-0)' AS (real|double)",
    r"^SELECT (corr|covar_|regr_|var_pop|stddev_pop).*(inf|NaN|1e30)'",
    # PostgreSQL overflows in negating this.
    r"^SELECT right.*'-2147483648'",
    # It cuts a float's template at the digits that the type has.
    r"^SELECT to_char\(CAST\('[^']*' AS (real|double).*2024",
    # It takes an OID only from version 16 on.
    r"^SELECT to_reg.*'\+?\d+'",
]
INTERNAL_ERROR = "XX000"

Arguments = tuple[str | None, ...]


@dataclass(frozen=True)
class Signature:
    name: str
    kind: str  # A function, an aggregate, an operator or a cast, by its initial.
    types: tuple[str, ...]

    def call(self, args: list[str]) -> str:
        if self.kind == "c":
            return f"CAST({args[0]} AS {SPELT.get(self.name, self.name)})"
        if self.kind != "o":
            return f"{self.name}({', '.join(args)})"
        return f"({' '.join([*args[:-1], self.name, args[-1]])})"

    def literals(self, args: Arguments) -> list[str]:
        quoted = ["NULL" if arg is None else f"'{arg}'" for arg in args]
        return [f"CAST({arg} AS {SPELT.get(ty, ty)})" for arg, ty in zip(quoted, self.types, strict=True)]

    def on_literals(self, args: Arguments) -> str:
        return f"SELECT {self.call(self.literals(args))}"

    def on_columns(self, rows: list[Arguments]) -> str:
        names = [f"c{index}" for index in range(len(self.types))]
        values = ", ".join(f"({n}, {', '.join(self.literals(row))})" for n, row in enumerate(rows))
        order = "" if self.kind == "a" else " ORDER BY n"
        return f"SELECT {self.call(names)} FROM (VALUES {values}) AS t(n, {', '.join(names)}){order}"

    def grid(self, most: int) -> list[Arguments]:
        def values(ty: str) -> list[str | None]:
            return [
                None,
                *(own for own in VALUES[ty].split("|") if self.name not in GROWING or len(own) < 10),
            ]

        columns, chance = [values(ty) for ty in self.types], random.Random(str(self))
        if math.prod(map(len, columns)) <= most:
            return list(itertools.product(*columns))
        return [tuple(map(chance.choice, columns)) for _ in range(most)]


def signatures(postgres: psycopg.Connection) -> list[Signature]:
    found = [Signature(to, "c", (own,)) for own, to in itertools.permutations(VALUES, 2)]
    for name, kind, types, is_variadic in postgres.execute(SIGNATURES):
        for item in ["integer", "text", "double precision"]:
            generic = dict.fromkeys(["anyarray", "anycompatiblearray"], f"{item}[]")
            generic |= dict.fromkeys(["anyelement", "anycompatible", "anynonarray", '"any"'], item)
            own = tuple(
                (NAMES | generic).get(ty, ty) for ty in [*types, *(types[-1:] if is_variadic else [])]
            )
            if all(ty in VALUES for ty in own):
                found.append(Signature(name, kind, own))
    return list(dict.fromkeys(found))


def answer(connection: psycopg.Connection, sql: str) -> list[object] | psycopg.Error:
    try:
        return [row[0] for row in connection.execute(sql.encode())]
    except psycopg.Error as error:
        if connection.broken:
            sys.exit(f"error: the connection was lost in {sql}: {error}")
        return error


def is_same(ours: object, theirs: object) -> bool:
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    numbers = [float(own) for own in (ours, theirs) if isinstance(own, int | float | Decimal)]
    if len(numbers) == 2 and float in (type(ours), type(theirs)):
        return math.isclose(*numbers, rel_tol=1e-6, abs_tol=1e-12) or all(map(math.isnan, numbers))
    return ours == theirs


def faults(
    signature: Signature, basalt: psycopg.Connection, postgres: psycopg.Connection, args: argparse.Namespace
) -> Iterator[str]:
    grid, agreed = signature.grid(args.calls), []
    if signature.kind == "a":
        chance = random.Random(0)
        cases = [
            (row, signature.on_columns(chance.choices(grid, k=chance.randint(1, 4)))) for row in grid * 5
        ]
    else:
        cases = [(row, signature.on_literals(row)) for row in grid]
    for row, sql in cases:
        if any(re.search(pattern, sql) for pattern in EXCUSED):
            continue
        ours = answer(basalt, sql)
        if isinstance(ours, psycopg.Error):
            if "there is no function" in str(ours):
                return
            if ours.sqlstate == INTERNAL_ERROR:
                yield f"{sql}: {ours}"
        elif isinstance(theirs := answer(postgres, sql), psycopg.Error):
            if args.lenient:
                yield f"{sql} gives {ours[0]!r}, where PostgreSQL says: {str(theirs).splitlines()[0]}"
        elif is_same(ours, theirs):
            agreed.append((row, theirs[0]))
        else:
            yield f"{sql} gives {ours[0]!r} instead of {theirs[0]!r}"
    if agreed and signature.kind != "a":
        together = answer(basalt, signature.on_columns([row for row, _ in agreed]))
        if isinstance(together, psycopg.Error):
            if together.sqlstate == INTERNAL_ERROR:
                yield f"{signature.call(list(signature.types))} on columns: {together}"
            return
        for (row, expected), given in zip(agreed, together, strict=True):
            if not is_same(given, expected):
                yield f"{signature.on_literals(row)} on columns gives {given!r} instead of {expected!r}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--postgres", required=True, metavar="URL", help="a database whose collation is C")
    parser.add_argument("--basalt", type=Path, default=ROOT / "target/release/basalt", metavar="FILE")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the names to check")
    parser.add_argument("--calls", type=int, default=300, metavar="N", help="at most, of each signature")
    parser.add_argument("--shown", type=int, default=3, metavar="N", help="faults of each signature")
    parser.add_argument("--lenient", action="store_true", help="also list values where PostgreSQL refuses")
    args = parser.parse_args()
    faulty = 0
    with (
        tempfile.TemporaryDirectory(prefix="basalt-functions-") as folder,
        serving(args.basalt.absolute(), Path(folder) / "database", Path(folder)) as address,
        psycopg.connect(address, autocommit=True, prepare_threshold=None) as basalt,
        psycopg.connect(args.postgres, autocommit=True, options="-c timezone=UTC") as postgres,
    ):
        set_json_loads(lambda text: text if isinstance(text, str) else text.decode(), postgres)
        checked = [signature for signature in signatures(postgres) if re.search(args.only, signature.name)]
        for signature in checked:
            found = list(faults(signature, basalt, postgres, args))
            faulty += bool(found)
            for fault in found[: args.shown]:
                print(f"[{len(found)}] {fault}", flush=True)
    print(f"{faulty} of PostgreSQL's {len(checked)} signatures have faults")
    sys.exit(bool(faulty))


if __name__ == "__main__":
    main()
