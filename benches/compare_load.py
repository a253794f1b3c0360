#!/usr/bin/env python3
"""Load the same CSV and Parquet file into Basalt and into DuckDB, and print the times and peak memory.

DuckDB writes each file first: orders with 12 columns of integers, decimals, doubles, dates, timestamps
and text, some of it quoted. Each load runs in a process of its own, on all cores, detects the types itself,
and ends with a database on disk. The best time counts, and the highest peak of resident memory. Basalt's time
includes starting its process; DuckDB's does not. Both tables must then give the same totals.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TRIAL_ROWS = 200_000
ORDERS = """
SELECT i AS id,
       (hash(i, 1) % 5000000)::BIGINT AS customer,
       CASE WHEN hash(i, 2) % 25 > 0 THEN (hash(i, 3) % 200000)::BIGINT END AS item,
       (1 + hash(i, 4) % 100)::BIGINT AS quantity,
       ((hash(i, 5) % 2000000)::DECIMAL(12, 0) * 0.01)::DECIMAL(12, 2) AS price,
       ((hash(i, 6) % 20000)::DECIMAL(12, 0) * 0.01 - 100)::DECIMAL(12, 2) AS profit,
       (hash(i, 7) % 1000003) / 1000003 AS score,
       DATE '2015-01-01' + (hash(i, 8) % 3650)::INTEGER AS ordered,
       TIMESTAMP '2015-01-01' + to_seconds((hash(i, 9) % 315000000)::BIGINT) AS shipped,
       ['open', 'paid', 'on its way', 'delivered', 'returned'][1 + (hash(i, 10) % 5)::INTEGER] AS status,
       'City ' || hash(i, 11) % 20000 AS city,
       CASE WHEN hash(i, 12) % 10 = 0 THEN 'fragile, "top" ' ELSE 'ref ' END || hex(hash(i, 13)) AS note
FROM range({rows}) AS numbers(i)
"""
TOTALS = """
SELECT count(*), count(item), sum(customer), sum(quantity), sum(CAST(price * 100 AS BIGINT)),
       sum(CAST(profit * 100 AS BIGINT)), count(*) FILTER (WHERE score < 0.25), max(ordered), min(shipped),
       sum(length(status) + length(city) + length(note))
FROM orders
"""
# A child starts with its parent's peak of memory, so DuckDB never runs in this process.
IN_DUCKDB = """
import sys, time, duckdb
start = time.perf_counter()
with duckdb.connect(sys.argv[1]) as connection:
    connection.execute("SET enable_progress_bar = false")
    row = connection.execute(sys.argv[2]).fetchone() or ()
print(",".join(map(str, row)))
print(time.perf_counter() - start)
"""


@dataclass
class Run:
    seconds: float
    peak_bytes: int


@dataclass
class Comparison:
    format: str
    bytes: int
    rows: int
    basalt: Run
    duckdb: Run


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMG])B", text.upper())
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size like 500MB or 10GB")
    return int(float(match[1]) * 1000 ** (1 + "KMG".index(match[2])))


def measure(command: list[str]) -> tuple[list[str], Run]:
    """The lines of its output. A failure ends the benchmark."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        run = Run(time.perf_counter() - start, usage.ru_maxrss * 1024)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"error: {command[0]} ended with status {process.returncode}:\n{errors.read()}")
        return output.read().splitlines(), run


def in_duckdb(database: Path | str, sql: str) -> tuple[str, Run]:
    """The first row of the last statement."""
    (row, seconds), run = measure([sys.executable, "-c", IN_DUCKDB, str(database), sql])
    return row, Run(float(seconds), run.peak_bytes)


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def generate(path: Path, wanted_bytes: int) -> int:
    """Returns the number of rows."""
    in_duckdb(":memory:", f"COPY ({ORDERS.format(rows=TRIAL_ROWS)}) TO {literal(path)}")
    rows = max(1, TRIAL_ROWS * wanted_bytes // path.stat().st_size)
    in_duckdb(":memory:", f"COPY ({ORDERS.format(rows=rows)}) TO {literal(path)}")
    # Otherwise the first load would wait for this file to reach the disk.
    with path.open("rb") as file:
        os.fsync(file.fileno())
    return rows


def best(runs: list[Run]) -> Run:
    return Run(min(run.seconds for run in runs), max(run.peak_bytes for run in runs))


def compare(args: argparse.Namespace, file_format: str, wanted_bytes: int, scratch: Path) -> Comparison:
    path, ours, theirs = scratch / f"orders.{file_format}", scratch / "basalt", scratch / "peer.duckdb"
    rows = generate(path, wanted_bytes)
    limit = ["--memory", str(args.memory)] if args.memory else []
    setting = f"SET memory_limit = '{args.memory}B'; " if args.memory else ""
    basalt_runs, duckdb_runs = [], []
    for _ in range(args.passes):
        shutil.rmtree(ours, ignore_errors=True)
        basalt_runs.append(measure([args.basalt, "load", str(ours), str(path), *limit])[1])
        theirs.unlink(missing_ok=True)
        duckdb_runs.append(in_duckdb(theirs, f"{setting}CREATE TABLE orders AS FROM {literal(path)}")[1])
    found = measure([args.basalt, str(ours), "--device", "cpu", "--format", "csv", "-c", TOTALS])[0][-1]
    expected = in_duckdb(theirs, TOTALS)[0]
    if found.replace("T", " ") != expected:
        sys.exit(f"error: the tables differ:\nBasalt {found}\nDuckDB {expected}")
    return Comparison(file_format, path.stat().st_size, rows, best(basalt_runs), best(duckdb_runs))


def load_copies(args: argparse.Namespace, file_format: str, scratch: Path) -> Run:
    """Loads a folder of links to the file that was compared, which is quicker to make than a large file."""
    folder, database = scratch / "copies", scratch / "large"
    folder.mkdir()
    for number in range(args.copies):
        os.link(scratch / f"orders.{file_format}", folder / f"{number}.{file_format}")
    limit = ["--memory", str(args.memory)] if args.memory else []
    run = measure([args.basalt, "load", str(database), str(folder), *limit])[1]
    count = [args.basalt, str(database), "--format", "csv", "-c", "SELECT count(*) FROM copies"]
    rows = int(measure(count)[0][-1])
    print(f"  {args.copies} copies: {rows:,} rows, {run.seconds:.2f} s, {run.peak_bytes / 1e9:.2f} GB")
    return run


def show(result: Comparison) -> None:
    ours, theirs = result.basalt, result.duckdb
    print(
        f"{result.format:8} {result.bytes / 1e9:6.2f} {result.rows:12,} {ours.seconds:9.2f} "
        f"{theirs.seconds:9.2f} {theirs.seconds / ours.seconds:6.2f} {ours.peak_bytes / 1e9:10.2f} "
        f"{theirs.peak_bytes / 1e9:10.2f}",
        flush=True,
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--basalt", default=str(ROOT / "target/release/basalt"), metavar="FILE", help="the binary")
    add("--size", type=size, nargs="+", default=[10**9], help="of each file, such as 1GB 10GB (default: 1GB)")
    add("--format", nargs="+", choices=["csv", "parquet"], default=["csv", "parquet"])
    add("--memory", type=size, metavar="SIZE", help="the limit for both engines; Basalt must stay under it")
    add("--copies", type=int, metavar="N", help="also load a folder with N of each file, in Basalt alone")
    add("--passes", type=int, default=2, metavar="N", help="loads by each engine (default: 2)")
    add("--scratch", type=Path, metavar="DIR", help="needs room for four times the size")
    add("--report", type=Path, metavar="FILE.json", help="also write the results as JSON")
    args = parser.parse_args()
    if args.passes < 1:
        parser.error("--passes must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    results = []
    large: list[Run] = []
    try:
        ours, theirs = measure([args.basalt, "--version"])[0][0], in_duckdb(":memory:", "SELECT version()")[0]
        versions = f"{ours} and DuckDB {theirs}"
        limit = f"a limit of {args.memory / 1e9:g} GB" if args.memory else "no limit"
        print(f"{versions}, best of {args.passes}, on {len(os.sched_getaffinity(0))} cores with {limit}")
        print("format       GB         rows  Basalt s  DuckDB s  ratio  Basalt GB  DuckDB GB")
        for wanted_bytes in args.size:
            for file_format in args.format:
                with tempfile.TemporaryDirectory(prefix="basalt-compare-", dir=args.scratch) as scratch:
                    results.append(compare(args, file_format, wanted_bytes, Path(scratch)))
                    show(results[-1])
                    large += [load_copies(args, file_format, Path(scratch))] if args.copies else []
                if args.report:
                    report = {
                        "versions": versions,
                        "memory": args.memory,
                        "loads": list(map(asdict, results)),
                    }
                    args.report.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        sys.exit(f"error: {error}")
    if args.memory and any(run.peak_bytes > args.memory for run in large + [each.basalt for each in results]):
        sys.exit("error: Basalt went over the limit on memory")


if __name__ == "__main__":
    main()
