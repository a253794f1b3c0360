"""Whether two results are the same."""

import datetime
import math
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal

from engines import Row, Rows
from queries import APPROXIMATE_PREFIX

RELATIVE_TOLERANCE = 1e-9
# Terms that cancel leave an error that is in proportion to them, not to their sum.
ABSOLUTE_TOLERANCE = 1e-6
UNITS = {"year": 360, "mon": 30, "day": 1}


def duration(text: str) -> datetime.timedelta:
    """An interval as it is compared: a month has 30 days."""
    days = sum(int(count) * UNITS[unit] for count, unit in re.findall(r"(-?\d+) (year|mon|day)", text))
    total = datetime.timedelta(days)
    for sign, hours, minutes, seconds in re.findall(r"(-?)(\d+):(\d+):([\d.]+)", text):
        micros = ((int(hours) * 60 + int(minutes)) * 60 + Decimal(seconds)) * 10**6
        total += datetime.timedelta(microseconds=int(-micros if sign else micros))
    return total


def canonical(value: object, sql_type: str) -> object:
    """One form for DuckDB's Python objects and Basalt's JSON."""
    if value is None:
        return None
    if sql_type in ("DOUBLE", "FLOAT") and isinstance(value, int | float | Decimal | str):
        number = float(value)
        if sql_type == "FLOAT":
            number = struct.unpack("f", struct.pack("f", number))[0]
        return "NaN" if math.isnan(number) else number
    if sql_type == "INTERVAL" and isinstance(value, str):
        return duration(value)
    if isinstance(value, list | dict) or sql_type.endswith("]") or sql_type.startswith("STRUCT"):
        return re.sub(r"None|NULL|['\" ]", "", str(value))
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, datetime.date | datetime.time) or sql_type.startswith("TIME"):
        text = str(value).removesuffix("+00")
        return text.rstrip("0").rstrip(".") if "." in text else text
    # Python holds True equal to 1.
    return str(value).lower() if isinstance(value, bool) else value


def canonical_rows(result: Rows, types: Sequence[str]) -> list[Row]:
    types = types or ["DOUBLE" if name.startswith(APPROXIMATE_PREFIX) else "" for name in result.names]
    return [tuple(map(canonical, row, types)) for row in result.rows]


def close(a: object, b: object) -> bool:
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)
    return a == b


def same(expected: Rows, actual: Rows, is_ordered: bool) -> bool:
    if len(expected.rows) != len(actual.rows) or (actual.rows and len(expected.names) != len(actual.names)):
        return False
    ours, theirs = canonical_rows(actual, expected.types), canonical_rows(expected, expected.types)
    if is_ordered:
        return ours == theirs
    loose = [name.startswith(APPROXIMATE_PREFIX) for name in expected.names]

    def exact_part(row: Row) -> Row:
        return tuple(value for value, is_loose in zip(row, loose, strict=True) if not is_loose)

    unmatched = defaultdict(list)
    for row in (Counter(theirs) - Counter(ours)).elements():
        unmatched[exact_part(row)].append(row)
    for row in (Counter(ours) - Counter(theirs)).elements():
        candidates = unmatched[exact_part(row)]
        match = next((other for other in candidates if all(map(close, row, other))), None)
        if match is None:
            return False
        candidates.remove(match)
    return True
