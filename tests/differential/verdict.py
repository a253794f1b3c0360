"""Runs a query everywhere, and decides whether a difference is a fault."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from engines import Basalt, DuckDb, Error, Outcome, Rows
from queries import Query
from results import same
from tables import Table

STRICT_REFUSAL = "the device is set to gpu, but "
WRONG_ANSWER = "wrong answer"
DATA_ERROR = re.compile(r"overflow|out of range|division by zero|too large|conversion error", re.IGNORECASE)
NOT_SQL = re.compile(r"(Parser|Binder|Catalog) Error")


@dataclass(frozen=True)
class Fault:
    device: str
    what: str
    """Without names and numbers, so that it stays the same as the query shrinks."""


@dataclass(frozen=True)
class Verdict:
    outcomes: dict[str, Outcome]
    fault: Fault | None = None
    refusal: str | None = None
    """Why strict mode would not run the query."""
    excuse: str | None = None
    """Why the answers were not all held to DuckDB's."""


def generalized(message: str) -> str:
    return re.sub(r"""\S*\d\S*|'[^']*'|"[^"]*\"""", "_", re.split(r"[\n[]", message)[0])[:100]


def is_data_error(outcome: Outcome) -> bool:
    return (
        isinstance(outcome, Error)
        and "internal" not in outcome.message
        and bool(DATA_ERROR.search(outcome.message))
    )


class Judge:
    def __init__(self, binary: Path, tables: Sequence[Table]) -> None:
        self.tables = tables
        self.basalt = Basalt(binary, tables)
        self.duckdb = DuckDb(tables)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.basalt.close()
        self.duckdb.close()

    def judge(self, query: Query, expected: Outcome | None = None) -> Verdict:
        text = str(query)
        expected = expected or self.duckdb.run(text)
        if isinstance(expected, Error) and NOT_SQL.match(expected.message):
            return Verdict({"DuckDB": expected}, excuse="DuckDB refused the query")
        ours = {device: self.basalt.run(text, device) for device in ("cpu", "gpu")}
        refusal = None
        if isinstance(strict := ours["gpu"], Error) and strict.message.startswith(STRICT_REFUSAL):
            refusal = generalized(strict.message.removeprefix(STRICT_REFUSAL))
            ours = {"cpu": ours["cpu"], "both": self.basalt.run(text, "both")}

        return replace(judged(query, expected, ours, self.duckdb), refusal=refusal)


def judged(query: Query, expected: Outcome, ours: dict[str, Outcome], duckdb: DuckDb) -> Verdict:
    outcomes = {"DuckDB": expected, **ours}
    if isinstance(expected, Error) and NOT_SQL.match(expected.message):
        return Verdict(outcomes, excuse="DuckDB refused the query")
    fault, excuse = find_fault(query, expected, ours), None
    if fault and fault.what == WRONG_ANSWER:
        # DuckDB has faults too, and most are in its optimizer.
        second = duckdb.run_unoptimized(str(query))
        if isinstance(second, Rows) and not find_fault(query, second, ours):
            fault, excuse = None, "DuckDB agreed only without its optimizer"
    if not fault and any(isinstance(outcome, Error) for outcome in outcomes.values()):
        excuse = "an engine met an overflow or a zero" if query.may_fail() else "only DuckDB failed"
    return Verdict(outcomes, fault, None, excuse)


def find_fault(query: Query, expected: Outcome, ours: dict[str, Outcome]) -> Fault | None:
    """A wrong answer on one device comes before an error on the other."""
    reference = expected
    for device, outcome in ours.items():
        if isinstance(outcome, Error):
            continue
        if isinstance(reference, Error):
            if query.evaluates_all:
                return Fault(device, "an answer in place of an error")
            reference = outcome
        elif not same(reference, outcome, query.is_ordered()):
            return Fault(device, WRONG_ANSWER if reference is expected else "not the CPU's answer")
    # A plan may or may not evaluate the row that fails.
    may_fail = is_data_error(expected) or (query.may_fail() and not query.evaluates_all)
    for device, outcome in ours.items():
        if isinstance(outcome, Error) and not (may_fail and is_data_error(outcome)):
            return Fault(device, generalized(outcome.message))
    return None
