#!/usr/bin/env python3
"""Check the expected answers of the SQL logic tests against another engine, or fill them in from it.

To add a test, write `query` (or `query rowsort`) and the SQL, then run this with --fill.
A record under `skipif duckdb` is left alone: that marks PostgreSQL's answer where DuckDB's differs,
and Basalt's own behaviour. Of an expected error, only the failure is checked, not its wording.

A file with `# answers: PostgreSQL` in its opening comment is left out, unless --postgres names a server.
Then only those files are run, through psql, each in a schema that is made for it and dropped again.

Values are written as tests/sql_logic/values.rs writes them.
"""

import argparse
import datetime
import difflib
import math
import re
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import duckdb

TESTS = Path(__file__).resolve().parent.parent / "tests" / "sql"
RESULTS_MARK = "----"
POSTGRES_MARK = "# answers: PostgreSQL"
WRITE_AFTER_WITH = r"\)\s+(INSERT|UPDATE|DELETE) "
# Sums of floats differ in their last bits with the order of addition.
DOUBLE_DIGITS = 12
REAL_DIGITS = 6
# DuckDB has no MATCHES. This stands in for it where an expression is only plain words and OR.
NAIVE_MATCHES = r"""CREATE MACRO matches(body, words) AS
    regexp_matches(lower(body), '\b(' || replace(words, ' OR ', '|') || ')\b')"""


class RecordError(Exception):
    """The engine failed where the record expects success, or the reverse."""


# The types of the columns, under DuckDB's names, and the rows.
Answer = tuple[list[str], list[tuple[object, ...]]]


class DuckDb:
    name = f"DuckDB {duckdb.__version__}"

    def __init__(self) -> None:
        self.connection = duckdb.connect(config={"threads": 1})
        self.run("SET default_null_order = 'postgres'; SET integer_division = true")
        self.run(NAIVE_MATCHES)

    def run(self, sql: str) -> Answer:
        try:
            result = self.connection.execute(sql)
            return [str(column[1]) for column in result.description or []], list(result.fetchall())
        except duckdb.Error as error:
            raise RecordError(str(error)) from error

    def close(self) -> None:
        self.connection.close()


class Postgres:
    name = "PostgreSQL"

    def __init__(self, server: str) -> None:
        self.server, self.schema = server, f"slt_{uuid.uuid4().hex}"
        self.lines(f"CREATE SCHEMA {self.schema}")

    def lines(self, script: str) -> list[list[str]]:
        command = ["psql", "-XAtq", "-F", "\t", "-P", "null=NULL", "-v", "ON_ERROR_STOP=1", self.server]
        script = f"SET search_path = {self.schema}; SET timezone = 'UTC';\n{script}"
        done = subprocess.run(command, input=script, capture_output=True, encoding="utf-8", check=False)
        if done.returncode:
            raise RecordError(done.stderr.strip())
        return [line.split("\t") for line in done.stdout.splitlines()]

    def run(self, sql: str) -> Answer:
        if not sql.startswith(("SELECT", "WITH", "VALUES", "(")) or re.search(WRITE_AFTER_WITH, sql):
            return ["BIGINT"], [(self.lines(f"{sql};\n\\echo :ROW_COUNT")[0][0],)]
        names = {"real": "FLOAT", "numeric": "DECIMAL"}
        types = [line[1].partition("(")[0] for line in self.lines(f"{sql}\n\\gdesc")]
        types = [names.get(name, name.upper()) for name in types]
        return types, [tuple(map(postgres_value, row, types)) for row in self.lines(sql)]

    def close(self) -> None:
        self.lines(f"DROP SCHEMA {self.schema} CASCADE")


def postgres_value(text: str, sql_type: str) -> object:
    match sql_type:
        case _ if text == "NULL":
            return None
        case "FLOAT" | "DOUBLE PRECISION":
            return float(text)
        case "DECIMAL":
            return Decimal(text)
        case "BOOLEAN":
            return text == "t"
        case "BYTEA":
            return bytes.fromhex(text[2:])
        case _:
            return text


def without_trailing_zeros(number: str) -> str:
    return number.rstrip("0").rstrip(".") if "." in number else number


def float_text(value: float, digits: int) -> str:
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    if value == 0:
        return "0"
    scientific = f"{value:.{digits - 1}e}"
    mantissa, exponent = scientific.split("e")
    if abs(int(exponent)) < digits:
        return without_trailing_zeros(f"{Decimal(scientific):f}")
    return f"{without_trailing_zeros(mantissa)}e{int(exponent)}"


def value_text(value: object, sql_type: str) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).lower()
        case float():
            return float_text(value, REAL_DIGITS if sql_type == "FLOAT" else DOUBLE_DIGITS)
        case Decimal():
            return without_trailing_zeros(f"{value:f}")
        case datetime.datetime() | datetime.time():
            return without_trailing_zeros(str(value))
        case bytes():
            return value.hex() or "(empty)"
        case _:
            return str(value) or "(empty)"


def type_letter(sql_type: str) -> str:
    if sql_type.endswith(("INT", "INTEGER")):
        return "I"
    return "R" if sql_type.startswith(("DECIMAL", "DOUBLE", "FLOAT")) else "T"


def answered(engine: DuckDb | Postgres, record: list[str]) -> list[str]:
    """Run a record, given from its `statement` or `query` line on, and return it with its answer."""
    kind, *words = record[0].split()
    body = record[1 : record.index(RESULTS_MARK)] if RESULTS_MARK in record else record[1:]
    expects_error = words[:1] == ["error"]
    try:
        types, rows = engine.run("\n".join(body))
    except RecordError:
        if expects_error:
            return record
        raise
    if expects_error:
        raise RecordError(f"expected an error, but {engine.name} gave none")
    if kind == "statement":
        return [f"statement count {rows[0][0]}", *body] if words[:1] == ["count"] else record

    lines = ["\t".join(map(value_text, row, types)) for row in rows]
    header = f"query {''.join(map(type_letter, types))}"
    if "rowsort" in words:
        header, lines = f"{header} rowsort", sorted(lines)
    return [header, *body, RESULTS_MARK, *lines]


def paragraphs(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each run of lines between blank lines, with the number of its first line."""
    line = 1
    for paragraph in text.rstrip("\n").split("\n\n"):
        lines = paragraph.split("\n")
        yield line, lines
        line += len(lines) + 1


def with_answers(engine: DuckDb | Postgres, path: Path, text: str) -> tuple[str, list[str]]:
    """The file as the engine would have it, and the records that it could not run as they say."""
    written, problems = [], []
    for first_line, lines in paragraphs(text):
        start = next((i for i, line in enumerate(lines) if line.startswith(("statement", "query"))), None)
        if start is not None and "skipif duckdb" not in lines[:start]:
            try:
                lines[start:] = answered(engine, lines[start:])
            except RecordError as error:
                problems.append(f"{path}:{first_line + start}: {error}")
        written.append("\n".join(lines))
    return "\n\n".join(written) + "\n", problems


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path, help="default: every .slt file under tests/sql")
    parser.add_argument("--fill", action="store_true", help="write the answers into the files")
    parser.add_argument("--postgres", metavar="URL", help="such as postgresql://localhost/scratch")
    args = parser.parse_args()

    paths: list[Path] = args.files or sorted(TESTS.rglob("*.slt"))
    oracle = Postgres.name if args.postgres else DuckDb.name
    checked = failed = 0
    for path in paths:
        try:
            text = path.read_text(encoding="utf-8")
            if (POSTGRES_MARK in next(paragraphs(text))[1]) != bool(args.postgres):
                continue
            with closing(Postgres(args.postgres) if args.postgres else DuckDb()) as engine:
                filled, problems = with_answers(engine, path, text)
        except (OSError, RecordError) as error:
            sys.exit(f"error: {error}")
        checked += 1
        if filled != text and args.fill:
            path.write_text(filled, encoding="utf-8")
        elif filled != text:
            before, after = text.split("\n"), filled.split("\n")
            problems += difflib.unified_diff(before, after, str(path), oracle, lineterm="")
        if problems:
            failed += 1
            print("\n".join(problems), file=sys.stderr)
    if failed:
        sys.exit(f"{failed} of {checked} files disagree with {oracle}")
    print(f"{checked} files agree with {oracle}")


if __name__ == "__main__":
    main()
