#!/usr/bin/env python3
"""Load `basalt serve` with pgbench, on loopback and a temporary database.

Many connections each insert a row and run two aggregates, again and again. Afterwards the table must have
just the rows that were acknowledged. Then one connection times `SELECT 1`. The status is 1 after any error.
"""

import argparse
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MODES = ["simple", "extended", "prepared"]
SETUP = """CREATE TABLE sales (store INTEGER, item INTEGER, cents BIGINT);
INSERT INTO sales SELECT n % 100, n % 9973, n % 5000 FROM generate_series(1, {rows}) AS s(n);
"""
MIX = r"""\set store random(0, 99)
\set item random(0, 9972)
\set cents random(0, 4999)
INSERT INTO sales VALUES (:store, :item, :cents);
SELECT count(*), sum(cents), max(cents) FROM sales WHERE store = :store;
SELECT store, avg(cents) FROM sales WHERE item < :item GROUP BY store ORDER BY 2 DESC LIMIT 5;
"""
# pgbench prints no results, so a wrong count is made an error.
CHECK = "SELECT 1 / CAST(count(*) = {rows} AS INTEGER) FROM sales;"


@contextmanager
def serving(basalt: Path, database: Path, scratch: Path, *options: str) -> Iterator[str]:
    """Gives what a client needs to connect."""
    password, log = secrets.token_hex(), scratch / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [basalt, "serve", database, "--listen", "127.0.0.1:0", "--log-format", "json", *options],
            stderr=output,
            env=os.environ | {"BASALT_PASSWORD": password},
        )
    try:
        while not (found := re.search(r'"address":"127\.0\.0\.1:(\d+)"', log.read_text())):
            if server.poll() is not None:
                sys.exit(f"error: the server did not start: {log.read_text()}")
            time.sleep(0.02)
        yield f"host=127.0.0.1 port={found[1]} dbname=basalt user=basalt password={password}"
    finally:
        server.terminate()
        server.wait()


def pgbench(program: str, address: str, script: str, *options: str) -> str:
    """Returns its report, and ends the run if a client was aborted."""
    settings = dict(part.split("=") for part in address.split())
    names = {
        "host": "PGHOST",
        "port": "PGPORT",
        "dbname": "PGDATABASE",
        "user": "PGUSER",
        "password": "PGPASSWORD",
    }
    done = subprocess.run(
        [program, "--no-vacuum", "--file", "-", *options],
        input=script,
        env=os.environ | {names[name]: value for name, value in settings.items()},
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        sys.exit(f"{done.stdout}{done.stderr}error: pgbench failed on:\n{script}")
    return done.stdout


def figure(report: str, label: str) -> float:
    found = re.search(rf"{label}\W+([\d.]+)", report)
    return float(found[1]) if found else sys.exit(f"error: pgbench's report has no '{label}':\n{report}")


def measure(args: argparse.Namespace, address: str) -> None:
    pgbench(args.pgbench, address, SETUP.format(rows=args.rows), "--transactions=1")
    threads = min(args.connections, 4)
    options = [f"--client={args.connections}", f"--jobs={threads}", f"--time={args.seconds}"]
    report = pgbench(args.pgbench, address, MIX, *options, f"--protocol={args.mode}", "-r")
    done = int(figure(report, "actually processed"))
    if done == 0:
        sys.exit(f"error: no round ended within {args.seconds} s, which include the logins")
    # Before version 15, a conflict aborts its client like any other error.
    errors = int(figure(report, "failed transactions")) if "failed transactions" in report else 0
    print(
        f"{args.connections} connections for {args.seconds} s on {args.rows:,} rows: {errors} errors. "
        f"{done:,} rounds of an insert and two aggregates, {figure(report, 'tps'):,.0f} a second, "
        f"in {figure(report, 'latency average'):.1f} ms each"
    )
    for milliseconds, sql in re.findall(r"^ +([\d.]+) +(?:\d+ +)?([A-Z].*)", report, re.MULTILINE):
        print(f"{float(milliseconds):9.1f} ms  {sql}")
    pgbench(args.pgbench, address, CHECK.format(rows=args.rows + done), "--transactions=1")
    for mode in MODES:
        report = pgbench(args.pgbench, address, "SELECT 1;", f"--time={min(args.seconds, 3)}", "-M", mode)
        print(f"SELECT 1 on one connection, {mode}: {figure(report, 'latency average'):.3f} ms")
    if errors:
        sys.exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--basalt", type=Path, default=ROOT / "target/release/basalt", metavar="FILE")
    parser.add_argument("--pgbench", default="pgbench", metavar="FILE")
    parser.add_argument("--device", choices=["auto", "cpu", "gpu"], default="auto")
    parser.add_argument("--connections", type=int, default=200, metavar="N")
    parser.add_argument("--seconds", type=int, default=60, metavar="N")
    parser.add_argument("--rows", type=int, default=1_000_000, metavar="N", help="in the table at the start")
    parser.add_argument("--mode", choices=MODES, default="simple", help="how pgbench sends the mix")
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory(prefix="basalt-pgbench-") as folder:
            scratch, options = (
                Path(folder),
                ["--device", args.device, f"--max-connections={args.connections + 1}"],
            )
            with serving(args.basalt.absolute(), scratch / "database", scratch, *options) as address:
                measure(args, address)
    except OSError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
