#!/usr/bin/env python3
"""Times the command's start, and the printing of long results, beside DuckDB's.

Needs DuckDB's shell: `pip install duckdb-cli`.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time

LONG_RESULT = "SELECT i, 'row ' || i AS label, i * 0.25 AS amount FROM generate_series(1, {}) AS s(i)"


def run(command: list[str]) -> tuple[float, float]:
    """Gives the milliseconds from start to exit, and the most megabytes held."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return (time.perf_counter() - start) * 1e3, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--basalt", default="target/release/basalt")
    parser.add_argument("--duckdb", default="duckdb", help="its binary: pip's launcher adds Python's start")
    parser.add_argument("--rows", type=int, nargs="*", default=[10_000_000, 100_000_000])
    args = parser.parse_args()
    for option, program in [("--basalt", args.basalt), ("--duckdb", args.duckdb)]:
        if not shutil.which(program):
            parser.error(f"there is no program {program}; name it with {option}")

    shells = {"Basalt": [args.basalt, "--format", "csv", "-c"], "DuckDB": [args.duckdb, "-csv", "-c"]}
    cases = [("SELECT 1", "SELECT 1", 31)]
    cases += [(f"{rows:,} rows as CSV", LONG_RESULT.format(rows), 1) for rows in args.rows]
    for name, sql, repeats in cases:
        for engine, command in shells.items():
            times, sizes = zip(*(run([*command, sql]) for _ in range(repeats)), strict=True)
            print(f"{name:24} {engine} {statistics.median(times):10.1f} ms {max(sizes):8.0f} MB")


if __name__ == "__main__":
    main()
