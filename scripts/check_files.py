#!/usr/bin/env python3
"""Checks Basalt's reading and writing of files against DuckDB.

Each Parquet file is read in place and written as JSON, and also loaded into a database and written as
Parquet. DuckDB must find the original's values in both, and its types in the second. The files are one of
every type, which DuckDB writes, and Apache's parquet-testing if ../shared has it. Then random filters must
count the same rows as in DuckDB, whichever row groups they let Basalt skip.
"""

import argparse
import datetime
import decimal
import json
import math
import random
import struct
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import duckdb

SUITES = Path(__file__).resolve().parents[2] / "shared/suites/suites.tar.xz"

# DuckDB takes these for nanoseconds that wrap around, so the suite's own figures stand in, in microseconds.
SPARK_INT96 = [1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000]
SPARK_INT96_ROWS = [*SPARK_INT96, None, 9089380393200000000]

EVERY_TYPE = r"""
SELECT i::TINYINT AS i8, (65535 - i)::USMALLINT AS u16, (4294967295 - i)::UINTEGER AS u32,
    (18446744073709551615 - i)::UBIGINT AS u64, i % 2 = 0 AS truth, (i / 3)::REAL AS f32,
    ['NaN', '-inf', '-0.0', '1e300', '0.1'][i % 5 + 1]::DOUBLE AS f64,
    (i * -1.5)::DECIMAL(4, 1) AS d4, (i * 1.001)::DECIMAL(18, 3) AS d18, (i * 1e30)::DECIMAL(38, 2) AS d38,
    ['', 'é', 'a"b', repeat('long', 50)][i % 4 + 1] AS "Some Text",
    '\x00\xFF'::BLOB || i::TEXT::BLOB AS bytes,
    ['x', 'y'][i % 2 + 1]::ENUM('x', 'y') AS choice, md5(i::TEXT)::UUID AS uuid, to_json({'n': i}) AS json,
    DATE '1969-12-01' + i::INT AS day, TIME '01:02:03.000004' AS time, to_timestamp(i * 1e7) AS zoned,
    TIMESTAMP '9999-01-01' + to_days(i::INT) AS us, TIMESTAMP_NS '2020-01-01 00:00:00.000000001' AS ns,
    TIMESTAMP_MS '1960-01-01 00:00:00.123' AS ms, to_months(i::INT) + INTERVAL '2 days 3.004 seconds' AS span,
    [i, NULL][:i % 3] AS list, [[i::TEXT], [], NULL] AS lists, MAP {i: [1.5], -1: NULL} AS map,
    {'id': uuid, 'at': zoned, 'spans': [span], 'inner': {'b': bytes}} AS struct
FROM range(100) AS t(i) UNION ALL BY NAME SELECT NULL::TINYINT AS i8
"""

SORTED_RUNS = """
SELECT (i - 5000)::INT AS n, (i * 1e15)::UBIGINT AS u, (i / 7)::DECIMAL(20, 2) AS d,
    'k' || chr(i::INT + 40) AS s,
    CASE WHEN i % 3001 = 0 THEN 'NaN' ELSE (i - 5000) / 4 END::DOUBLE AS f, DATE '2000-01-01' + i::INT AS day,
    CASE WHEN i // 2048 % 3 = 1 OR i = 7000 THEN NULL ELSE i // 2048 END AS gaps
FROM range(12288) AS t(i)
"""


def basalt(binary: Path, *args: str | Path) -> str:
    done = subprocess.run([binary, *args], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise ValueError(done.stderr.strip())
    return done.stdout


def comparable(expr: str, kind: Any, depth: int = 0) -> str:
    """An expression for the value in a form that `is_same` can compare with JSON."""
    item = f"x{depth}"
    match kind.id:
        case "list":
            return (
                f"list_transform({expr}, lambda {item}: {comparable(item, kind.children[0][1], depth + 1)})"
            )
        case "map":
            value = comparable(f"{item}.value", kind.children[1][1], depth + 1)
            entry = f"{{'key': {item}.key::TEXT, 'value': {value}}}"
            return f"map_from_entries(list_transform(map_entries({expr}), lambda {item}: {entry}))"
        case "struct":
            members = (
                f"'{name}': " + comparable(f'{expr}."{name}"', its, depth) for name, its in kind.children
            )
            return f"CASE WHEN {expr} IS NOT NULL THEN {{{', '.join(members)}}} END"
        case "blob":
            return rf"'\x' || lower(hex({expr}))"
        case "uuid" | "date" | "time" | "timestamp" | "timestamp_ns" | "timestamp with time zone":
            return f"{expr}::TEXT"
        case "interval":
            return f"replace({expr}::TEXT, 'month', 'mon')"
    return expr


def is_same(ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, dict):
        return isinstance(ours, dict) and is_same(list(ours.items()), list(theirs.items()))
    if isinstance(theirs, list | tuple):
        return ours is not None and len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    if isinstance(theirs, float) and ours is not None:
        number = float(ours)
        if math.isnan(theirs) or number == theirs:
            return repr(number) == repr(theirs)
        # DuckDB hands over a REAL as a double.
        return bool(struct.unpack("f", struct.pack("f", number))[0] == theirs)
    if isinstance(theirs, str) and isinstance(ours, dict):
        return is_same(ours, json.loads(theirs))
    return bool(ours == theirs)


def check_file(binary: Path, db: duckdb.DuckDBPyConnection, file: Path, scratch: Path) -> None:
    source, database, copy = f"'{file}'", scratch / f"{file.name}.db", scratch / "copy.parquet"
    basalt(binary, database, "-c", f"CREATE TABLE t AS FROM {source}")
    basalt(binary, database, "-c", f"COPY t TO '{copy}'")
    if file.name == "int96_from_spark.parquet":
        if [row[0] for row in db.sql(f"SELECT epoch_us(a) FROM '{copy}'").fetchall()] != SPARK_INT96_ROWS:
            raise ValueError("its times are wrong")
        return

    oracle = source
    if file.name == "byte_stream_split_extended.gzip.parquet":
        # DuckDB cannot decode all of these columns, but each has a plain twin.
        names = db.sql(f"FROM {source}").columns
        twins = [f"{name.replace('byte_stream_split', 'plain')} AS {name}" for name in names]
        oracle = f"(SELECT {', '.join(twins)} FROM {source})"
    original, copied = db.sql(f"FROM {oracle}"), db.sql(f"FROM '{copy}'")
    if (original.columns, original.types) != (copied.columns, copied.types):
        raise ValueError(f"its columns {original.columns}, {original.types} became {copied.types}")
    texts = "CAST(COLUMNS(*) AS TEXT)"
    if original.select(texts).fetchall() != copied.select(texts).fetchall():
        raise ValueError("a load and an export changed its values")

    columns = [
        comparable(f'"{name}"', kind) for name, kind in zip(original.columns, original.types, strict=True)
    ]
    expected = db.sql(f"SELECT {', '.join(columns)} FROM {oracle}").fetchall()
    lines = basalt(binary, "-c", f"COPY (FROM {source}) TO STDOUT (FORMAT json)").split("\n")[:-1]
    for number, (line, row) in enumerate(zip(lines, expected, strict=True), 1):
        found = json.loads(line, parse_float=decimal.Decimal)
        for name, value in zip(original.columns, row, strict=True):
            if not is_same(found[name], value):
                raise ValueError(f"row {number}, column {name}: {found[name]!r} should be {value!r}")


def random_filter(rng: random.Random, depth: int = 0) -> str:
    if depth < 2 and rng.random() < 0.4:
        left, right = random_filter(rng, depth + 1), random_filter(rng, depth + 1)
        return rng.choice([f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})"])
    # At or next to the edge of a row group.
    i = max(0, rng.randrange(7) * 2048 + rng.randrange(-2, 2))
    day = datetime.date(2000, 1, 1) + datetime.timedelta(days=i)
    column, value = rng.choice(
        [
            ("n", f"{i - 5000}"),
            ("n", f"{i - 5000}.5"),
            ("u", f"{i}000000000000000"),
            ("d", f"{i / 7:.{rng.randrange(4)}f}"),
            ("s", f"'k{chr(i + 40)}'"),
            ("f", rng.choice([f"{(i - 5000) / 4}", "'NaN'::DOUBLE"])),
            ("day", rng.choice([f"DATE '{day}'", f"TIMESTAMP '{day} 00:00:01'"])),
            ("gaps", f"{i // 2048}"),
        ]
    )
    tests = [f"{operator} {value}" for operator in ["=", "<>", "<", "<=", ">", ">=", "IS NOT DISTINCT FROM"]]
    return f"({column} {rng.choice([*tests, f'IN ({value}, NULL)', 'IS NULL', 'IS NOT NULL'])})"


def check_filters(binary: Path, db: duckdb.DuckDBPyConnection, scratch: Path) -> None:
    file, script, rng = scratch / "runs.parquet", scratch / "filters.sql", random.Random(1)
    # DuckDB is asked about a table, so that its own use of the file's statistics plays no part.
    db.sql(f"CREATE TABLE runs AS {SORTED_RUNS}; COPY runs TO '{file}' (ROW_GROUP_SIZE 2048)")
    filters = [random_filter(rng) for _ in range(400)]
    script.write_text("".join(f"SELECT count(*) FROM '{file}' WHERE {test};" for test in filters), "utf-8")
    counts = basalt(binary, "--format", "csv", "-f", script).split()[1::2]
    for test, count in zip(filters, counts, strict=True):
        if [(int(count),)] != db.sql(f"SELECT count(*) FILTER ({test}) FROM runs").fetchall():
            raise ValueError(f"{test} is not true of {count} rows")


def check_infinities(binary: Path, db: duckdb.DuckDBPyConnection, scratch: Path) -> None:
    file, values = scratch / "ends.parquet", "unnest(['infinity', '2024-02-29', '-infinity']) AS t(v)"
    db.sql(f"COPY (SELECT v::DATE AS d, v::TIMESTAMP AS t, v::TIMESTAMPTZ AS z FROM {values}) TO '{file}'")
    query = f"SELECT d::TEXT, t::TEXT, z::TEXT, (d > '9999-12-31')::TEXT FROM '{file}' ORDER BY t"
    found = basalt(binary, "--format", "csv", "-c", query).splitlines()[1:]
    if found != [",".join(row) for row in db.sql(query).fetchall()]:
        raise ValueError(f"infinite dates came out as {found}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--basalt", type=Path, default=Path("target/release/basalt"))
    binary, db = parser.parse_args().basalt, duckdb.connect(config={"autoinstall_known_extensions": False})
    db.sql("SET TimeZone = 'UTC'")
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        files = [scratch / "types.v1.parquet", scratch / "types.v2.parquet"]
        db.sql(f"COPY ({EVERY_TYPE}) TO '{files[0]}'")
        # DuckDB's deltas of large unsigned integers are beyond the format, and Arrow's C++ reader too.
        rows = f"SELECT * EXCLUDE (u32) FROM ({EVERY_TYPE})"
        db.sql(f"COPY ({rows}) TO '{files[1]}' (PARQUET_VERSION v2, COMPRESSION zstd)")
        if SUITES.exists():
            with tarfile.open(SUITES) as suites:
                for member in suites:
                    if member.name.endswith(".parquet") and (data := suites.extractfile(member)):
                        files.append(scratch / Path(member.name).name)
                        files[-1].write_bytes(data.read())
        else:
            print("skipped parquet-testing: there is no ../shared/suites")
        for file in files:
            try:
                check_file(binary, db, file, scratch)
            except (ValueError, duckdb.Error) as error:
                print(f"{file.name}: {error}")
                failures += 1
        check_filters(binary, db, scratch)
        check_infinities(binary, db, scratch)
    print(f"{len(files) - failures} of {len(files)} files are right, and so are the filters.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
