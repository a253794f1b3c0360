"""Compare Basalt's CPU, its GPU and DuckDB on random tables and queries, and shrink each fault."""

import argparse
import itertools
import math
import sys
import time
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from random import Random

from engines import Error, LoadError, Rows
from queries import QueryMaker
from results import canonical_rows
from shapes import ShapeMaker
from shrink import Case, Shrinker
from tables import random_tables
from verdict import Fault, Judge

QUERIES_PER_ROUND = 100
SHARE_OF_SHAPES = 0.3
MOST_ROWS_SHOWN = 12
LONGEST_MESSAGE = 400


def cases(binary: Path, seed: int, first: int) -> Generator[tuple[int, Case], None, None]:
    """Each query depends only on the seed and its own number, so a run can start anywhere."""
    for round_number in itertools.count(first // QUERIES_PER_ROUND):
        tables = random_tables(Random(f"tables {seed} {round_number}"))
        start = round_number * QUERIES_PER_ROUND
        with Judge(binary, tables) as judge:
            for number in range(max(first, start), start + QUERIES_PER_ROUND):
                random = Random(f"query {seed} {number}")
                maker = ShapeMaker if random.random() < SHARE_OF_SHAPES else QueryMaker
                # Half of all random queries have no rows, which proves little. Those get a second draw.
                for _ in range(2):
                    query = maker(random, tables).query()
                    expected = judge.duckdb.run(str(query))
                    if isinstance(expected, Error) or expected.rows:
                        break
                yield number, Case(tables, query, judge.judge(query, expected))


def script(case: Case) -> Iterator[str]:
    for table in case.tables:
        yield from table.statements()
    yield str(case.query)
    expected = case.verdict.outcomes["DuckDB"]
    for engine, outcome in case.verdict.outcomes.items():
        if isinstance(outcome, Error):
            yield f"-- {engine}: error: " + outcome.message[:LONGEST_MESSAGE].replace("\n", "\n-- ")
            continue
        rows = canonical_rows(outcome, expected.types if isinstance(expected, Rows) else ())
        lines = ["(" + ", ".join("NULL" if v is None else str(v) for v in row) + ")" for row in rows]
        shown = (lines if case.query.is_ordered() else sorted(lines))[:MOST_ROWS_SHOWN]
        yield f"-- {engine}: {len(rows)} rows: {' '.join(shown)}"


def run(args: argparse.Namespace) -> bool:
    """Whether there was no fault."""
    faults: Counter[Fault] = Counter()
    notes: Counter[str] = Counter()
    queries = on_gpu = with_rows = shown = 0
    start = time.monotonic()
    with closing(cases(args.basalt, args.seed, args.first)) as stream:
        for number, case in stream:
            verdict = case.verdict
            queries += 1
            on_gpu += isinstance(verdict.outcomes.get("gpu"), Rows)
            with_rows += isinstance(expected := verdict.outcomes["DuckDB"], Rows) and bool(expected.rows)
            notes.update(filter(None, [verdict.excuse, verdict.refusal and f"strict: {verdict.refusal}"]))
            if fault := verdict.fault:
                faults[fault] += 1
                # One message is likely one cause, but two wrong answers may have nothing in common.
                if faults[fault] == 1 or "answer" in fault.what:
                    shown += 1
                    print(f"-- --seed {args.seed} --first {number}: on {fault.device}, {fault.what}")
                    small = Shrinker(args.basalt, case, args.shrink_seconds).shrink()
                    print("\n".join(script(small)), end="\n\n", flush=True)
            if queries >= args.queries or time.monotonic() - start >= args.seconds or shown >= args.faults:
                break
    print(
        f"{queries} queries in {time.monotonic() - start:.0f} s: {with_rows} had rows, "
        f"{on_gpu} ran wholly on the GPU, {faults.total()} showed a fault"
    )
    for note, count in notes.most_common():
        print(f"{count:7}  {note}")
    for fault, count in faults.most_common():
        print(f"{count:7}  FAULT on {fault.device}: {fault.what}")
    return not faults


def main() -> None:
    parser = argparse.ArgumentParser(prog="python tests/differential", description=__doc__)
    add = parser.add_argument
    add("--basalt", type=Path, required=True, metavar="FILE", help="a build with the emulator feature")
    add("--seed", type=int, default=0, metavar="N")
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--seconds", type=float, default=math.inf, metavar="S", help="run for this long")
    length.add_argument("--queries", type=int, default=math.inf, metavar="N", help="run this many")
    add("--first", type=int, default=0, metavar="N", help="start at this query of the seed")
    add("--faults", type=int, default=10, metavar="N", help="stop after printing this many (default: 10)")
    add("--shrink-seconds", type=float, default=30, metavar="S", help="for each fault (default: 30)")
    args = parser.parse_args()
    args.basalt = args.basalt.absolute()
    try:
        sys.exit(0 if run(args) else 1)
    except LoadError as error:
        sys.exit(f"error: Basalt could not load the tables: {error}")
    except OSError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
