#!/usr/bin/env python3
"""Check the expected answers of the SQL logic tests against DuckDB, or fill them in from it.

To add a test, write `query` (or `query rowsort`) and the SQL, then run this with --fill.
A record under `skipif duckdb` is left alone: that marks PostgreSQL's answer where DuckDB's differs,
and Basalt's own behaviour. Of an expected error, only the failure is checked, not its wording.

Values are written as tests/sql_logic/values.rs writes them.
"""

import argparse
import datetime
import difflib
import math
import sys
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import duckdb

TESTS = Path(__file__).resolve().parent.parent / "tests" / "sql"
RESULTS_MARK = "----"
# Sums of floats differ in their last bits with the order of addition.
DOUBLE_DIGITS = 12
REAL_DIGITS = 6
# DuckDB has no MATCHES. This stands in for it where an expression is only plain words and OR.
NAIVE_MATCHES = r"""CREATE MACRO matches(body, words) AS
    regexp_matches(lower(body), '\b(' || replace(words, ' OR ', '|') || ')\b')"""


class RecordError(Exception):
    """DuckDB failed where the record expects success, or the reverse."""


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


def answered(connection: duckdb.DuckDBPyConnection, record: list[str]) -> list[str]:
    """Run a record, given from its `statement` or `query` line on, and return it with DuckDB's answer."""
    kind, *words = record[0].split()
    body = record[1 : record.index(RESULTS_MARK)] if RESULTS_MARK in record else record[1:]
    expects_error = words[:1] == ["error"]
    try:
        result = connection.execute("\n".join(body))
        rows = result.fetchall()
    except duckdb.Error as error:
        if expects_error:
            return record
        raise RecordError(str(error)) from error
    if expects_error:
        raise RecordError("expected an error, but DuckDB gave none")
    if kind == "statement":
        return [f"statement count {rows[0][0]}", *body] if words[:1] == ["count"] else record

    types = [str(column[1]) for column in result.description or []]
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


def with_answers(path: Path, text: str) -> tuple[str, list[str]]:
    """The file as DuckDB would have it, and the records that it could not run as they say."""
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("SET default_null_order = 'postgres'; SET integer_division = true")
    connection.execute(NAIVE_MATCHES)
    written, problems = [], []
    for first_line, lines in paragraphs(text):
        start = next((i for i, line in enumerate(lines) if line.startswith(("statement", "query"))), None)
        if start is not None and "skipif duckdb" not in lines[:start]:
            try:
                lines[start:] = answered(connection, lines[start:])
            except RecordError as error:
                problems.append(f"{path}:{first_line + start}: {error}")
        written.append("\n".join(lines))
    return "\n\n".join(written) + "\n", problems


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path, help="default: every .slt file under tests/sql")
    parser.add_argument("--fill", action="store_true", help="write DuckDB's answers into the files")
    args = parser.parse_args()

    paths: list[Path] = args.files or sorted(TESTS.rglob("*.slt"))
    failed = 0
    for path in paths:
        try:
            text = path.read_text(encoding="utf-8")
        except OSError as error:
            sys.exit(f"error: {error}")
        filled, problems = with_answers(path, text)
        if filled != text and args.fill:
            path.write_text(filled, encoding="utf-8")
        elif filled != text:
            before, after = text.split("\n"), filled.split("\n")
            problems += difflib.unified_diff(before, after, str(path), "DuckDB", lineterm="")
        if problems:
            failed += 1
            print("\n".join(problems), file=sys.stderr)
    if failed:
        sys.exit(f"{failed} of {len(paths)} files disagree with DuckDB {duckdb.__version__}")
    print(f"{len(paths)} files agree with DuckDB {duckdb.__version__}")


if __name__ == "__main__":
    main()
