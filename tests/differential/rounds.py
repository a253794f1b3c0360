"""A round is the cases that one process runs at a time. Its queries share their tables."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import histories
from dialects import spelled
from engines import Error, Rows
from queries import QueryMaker
from results import canonical_rows
from shapes import ShapeMaker
from shrink import Case, Shrinker
from tables import Table, random_tables
from verdict import Fault, Judge, Verdict
from writes import Action, HistoryMaker

CASES_PER_ROUND = 100
CASES_PER_HISTORY = 10
SHARE_OF_SHAPES = 0.25
MOST_ROWS_SHOWN = 12
LONGEST_MESSAGE = 400


@dataclass(frozen=True)
class Settings:
    binary: Path
    seed: int
    deadline: float
    """By `time.time()`."""
    shrink_seconds: float


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    faults: Counter[Fault] = field(default_factory=Counter)
    reports: list[tuple[Fault, str]] = field(default_factory=list)

    def is_news(self, fault: Fault) -> bool:
        """One message is likely one cause, but two wrong answers may have nothing in common."""
        return fault not in self.faults or "answer" in fault.what


def script(
    tables: Sequence[Table], statements: Sequence[str], verdict: Verdict, is_ordered: bool
) -> Iterator[str]:
    yield from (spelled(statement) for table in tables for statement in table.statements())
    yield from map(spelled, statements)
    if "«" in statements[-1]:
        yield f"-- in DuckDB: {spelled(statements[-1], for_duckdb=True)}"
    expected = verdict.outcomes["DuckDB"]
    for engine, outcome in verdict.outcomes.items():
        if isinstance(outcome, Error):
            yield f"-- {engine}: error: " + outcome.message[:LONGEST_MESSAGE].replace("\n", "\n-- ")
            continue
        rows = canonical_rows(outcome, expected.types if isinstance(expected, Rows) else ())
        lines = ["(" + ", ".join("NULL" if v is None else str(v) for v in row) + ")" for row in rows]
        shown = (lines if is_ordered else sorted(lines))[:MOST_ROWS_SHOWN]
        yield f"-- {engine}: {len(rows)} rows: {' '.join(shown)}"


def run_query(
    settings: Settings, random: Random, judge: Judge, tally: Tally
) -> tuple[Verdict, Iterator[str]]:
    maker = ShapeMaker if random.random() < SHARE_OF_SHAPES else QueryMaker
    # Half of all random queries have no rows, which proves little. Those get a second draw.
    for _ in range(2):
        query = maker(random, judge.tables).query()
        expected = judge.duckdb.run(str(query))
        if isinstance(expected, Rows) and expected.rows:
            break
    verdict = judge.judge(query, expected)
    tally.counts["queries"] += 1
    tally.counts["with rows"] += isinstance(expected, Rows) and bool(expected.rows)
    tally.counts["on the GPU"] += isinstance(verdict.outcomes.get("gpu"), Rows)

    def report() -> Iterator[str]:
        case = Shrinker(
            settings.binary, Case(list(judge.tables), query, verdict), settings.shrink_seconds
        ).shrink()
        yield from script(case.tables, [str(case.query)], case.verdict, case.query.is_ordered())

    return verdict, report()


def run_history(settings: Settings, random: Random, tally: Tally) -> tuple[Verdict, Iterator[str]]:
    ending = histories.play(settings.binary, HistoryMaker(random).history())
    tally.counts["histories"] += 1
    tally.counts["writes"] += sum(
        step.action in (Action.WRITE, Action.RETURNING) for step in ending.history.steps
    )

    def report() -> Iterator[str]:
        small = histories.shrink(settings.binary, ending, settings.shrink_seconds)
        steps = small.history.steps
        texts = ["-- reopen" if step.action == Action.REOPEN else str(step.statement) for step in steps]
        tables = [table for table in small.history.tables if any(table.name in text for text in texts)]
        yield "-- on disk" if small.history.on_disk else "-- in memory"
        yield from script(tables, texts, small.verdict, steps[-1].statement.is_ordered())

    return ending.verdict, report()


def run_round(settings: Settings, numbers: range) -> Tally:
    """Each case depends only on the seed and its own number, so a run can start anywhere."""
    tally = Tally()
    tables = random_tables(Random(f"tables {settings.seed} {numbers.start // CASES_PER_ROUND}"))
    with Judge(settings.binary, tables) as judge:
        for number in numbers:
            if time.time() >= settings.deadline:
                break
            random = Random(f"query {settings.seed} {number}")
            if (number + 1) % CASES_PER_HISTORY:
                verdict, report = run_query(settings, random, judge, tally)
            else:
                verdict, report = run_history(settings, random, tally)
            tally.notes.update(
                filter(None, [verdict.excuse, verdict.refusal and f"strict: {verdict.refusal}"])
            )
            if fault := verdict.fault:
                if tally.is_news(fault):
                    title = f"-- --seed {settings.seed} --first {number}: on {fault.device}, {fault.what}"
                    tally.reports.append((fault, "\n".join([title, *report])))
                tally.faults[fault] += 1
    return tally
