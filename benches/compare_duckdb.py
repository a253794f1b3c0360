#!/usr/bin/env python3
"""Time Basalt and DuckDB on the same data and queries, one after the other, and print the ratios.

A query's time runs from SQL text to the last row on the host, planning included. Each engine has its
tables loaded and one warm-up pass, and its best time over the timed passes counts. DuckDB has all cores
and tables in memory, read from Basalt's own Parquet files.

Basalt first runs with `--device gpu`. The queries that pass are wholly on the GPU; the rest run again
with `--device auto`.

With `--users N`, that many connections to each engine then share one more pass. With `--small-gpu SIZE`,
Basalt also runs with that much GPU memory and `--device auto`. With `--first-pass`, each engine also starts
afresh and runs every query once, straight from the Parquet files. Basalt's time is then its whole process's.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import duckdb

ROOT = Path(__file__).resolve().parent.parent
MANIFEST_FORMAT = 2
# Beyond this many values, making Python objects would cost DuckDB more than storing the rows does.
MOST_PYTHON_VALUES = 200
SETTINGS = "SET default_null_order = 'postgres'; SET integer_division = true; SET enable_progress_bar = false"


@dataclass
class Result:
    name: str
    status: str
    error: str | None
    wholly_gpu: bool
    ran_on: str | None
    basalt_seconds: float | None
    planning_seconds: float | None
    duckdb_seconds: float | None = None

    def times(self) -> tuple[float, float] | None:
        """Basalt's and DuckDB's. A wrong answer has no speed worth comparing."""
        if self.error is not None or self.basalt_seconds is None or self.duckdb_seconds is None:
            return None
        return self.basalt_seconds, self.duckdb_seconds


@dataclass
class Total:
    queries: int
    basalt_seconds: float
    duckdb_seconds: float
    ratio: float | None


@dataclass
class Throughput:
    answers: int
    seconds: float


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def read_queries(folder: Path, only: str | None) -> dict[str, str]:
    queries = {path.stem: path.read_text(encoding="utf-8-sig") for path in sorted(folder.glob("*.sql"))}
    if not queries:
        sys.exit(f"error: {folder} has no .sql files")
    wanted = only.split(",") if only else list(queries)
    if unknown := [name for name in wanted if name not in queries]:
        sys.exit(f"error: {folder} has no {unknown[0]}.sql")
    return {name: text for name, text in queries.items() if name in wanted}


def bench_basalt(args: argparse.Namespace, device: str, names: list[str], scratch: Path) -> Any:
    """Basalt's report, or None if it refused to start, as with `gpu` on a machine that has none."""
    report = scratch / f"{device}.json"
    command = [args.basalt, "bench", "tpcds", "--device", device, "--database", args.database]
    command += ["--queries", args.queries, "--only", ",".join(names), "--passes", str(args.passes)]
    command += ["--report", report, *(["--answers", args.answers] if args.answers else [])]
    command += ["--users", str(args.users)] if args.users else []
    command += ["--gpu-memory", args.gpu_memory] if args.gpu_memory else []
    command += ["--limits"] if args.limits and device == "gpu" else []
    status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False).returncode
    if status == 1 and not report.exists():
        return None
    if status not in (0, 1) or report.stat().st_size == 0:
        sys.exit(f"error: Basalt stopped early with --device {device}, with status {status}")
    return json.loads(report.read_text(encoding="utf-8"))


def run_basalt(args: argparse.Namespace, names: list[str], scratch: Path) -> tuple[list[Result], Any]:
    """The results in the order of `names`, and one of Basalt's reports."""
    strict = None if args.device else bench_basalt(args, "gpu", names, scratch)
    on_gpu = (
        {query["name"]: query for query in strict["queries"] if query["status"] != "failed"} if strict else {}
    )
    measured, report = dict(on_gpu), strict
    if rest := [name for name in names if name not in on_gpu]:
        report = bench_basalt(args, args.device or "auto", rest, scratch)
        if report is None:
            sys.exit("error: Basalt could not run the benchmark; the cause is printed above")
        measured |= {query["name"]: query for query in report["queries"]}
    results = [
        Result(
            name=name,
            status=measured[name]["status"],
            error=measured[name]["error"],
            wholly_gpu=name in on_gpu,
            ran_on=measured[name]["ran_on"],
            basalt_seconds=measured[name]["warm_seconds"],
            planning_seconds=measured[name]["planning_seconds"],
        )
        for name in names
    ]
    return results, report


def load_duckdb(database: Path, scratch: Path, kind: str = "TABLE") -> duckdb.DuckDBPyConnection:
    """With the kind VIEW, the data stays in its files."""
    manifest = json.loads((database / "manifest.json").read_text(encoding="utf-8"))
    if manifest["format"] > MANIFEST_FORMAT:
        sys.exit(f"error: {database} has format {manifest['format']}, but this reads up to {MANIFEST_FORMAT}")
    note(f"Making each table a {kind.lower()} in DuckDB {duckdb.__version__}...")
    connection = duckdb.connect(config={"temp_directory": str(scratch / "spill")})
    connection.execute(SETTINGS)
    for table in manifest["tables"]:
        files = [str(database / file["path"]) for file in table["files"]]
        if not files:
            note(f"Leaving out {table['name']}, which is empty.")
            continue
        name = table["name"].replace('"', '""')
        paths = ", ".join("'" + file.replace("'", "''") + "'" for file in files)
        connection.execute(
            f'CREATE {kind} "{name}" AS FROM read_parquet([{paths}], hive_partitioning = false)'
        )
        read = [column[0] for column in connection.execute(f'DESCRIBE "{name}"').fetchall()]
        if list(enumerate(read, 1)) != [(column["id"], column["name"]) for column in table["columns"]]:
            sys.exit(f"error: {table['name']} has been altered, so its files do not have its columns")
    return connection


def store_result(connection: duckdb.DuckDBPyConnection, sql: str) -> None:
    connection.execute(f"CREATE OR REPLACE TEMP TABLE query_result AS {sql}")


def time_duckdb(connection: duckdb.DuckDBPyConnection, sql: str, *, is_small: bool) -> float:
    """`execute` alone returns at the first rows, so the result is fetched whole or stored whole."""
    connection.execute("DROP TABLE IF EXISTS temp.query_result")
    start = time.perf_counter()
    if is_small:
        connection.execute(sql).fetchall()
    else:
        store_result(connection, sql)
    return time.perf_counter() - start


def run_duckdb(
    connection: duckdb.DuckDBPyConnection, queries: dict[str, str], passes: int
) -> dict[str, float]:
    """The best time of each query that DuckDB can run."""
    is_small: dict[str, bool] = {}
    times: dict[str, list[float]] = {name: [] for name in queries}
    for number in range(passes + 1):
        note(f"DuckDB: {f'pass {number} of {passes}' if number else 'warm-up pass'}")
        for name in list(times):
            try:
                if number:
                    times[name].append(time_duckdb(connection, queries[name], is_small=is_small[name]))
                else:
                    store_result(connection, queries[name])
                    rows, columns = connection.table("query_result").shape
                    is_small[name] = rows * columns <= MOST_PYTHON_VALUES
            except duckdb.Error as error:
                note(f"{name} failed in DuckDB: {error}")
                del times[name]
    return {name: min(seconds) for name, seconds in times.items()}


def compare_first_pass(args: argparse.Namespace, queries: dict[str, str], scratch: Path) -> dict[str, float]:
    """Each engine's seconds. An earlier run has left the files in the page cache."""
    once = argparse.Namespace(**vars(args) | {"passes": 0, "users": None, "answers": None})
    start = time.perf_counter()
    report = bench_basalt(once, args.device or "auto", list(queries), scratch)
    ours = time.perf_counter() - start
    if report is None or any(query["error"] for query in report["queries"]):
        sys.exit("error: Basalt's first pass failed; the cause is printed above")
    with load_duckdb(args.database, scratch, "VIEW") as connection:
        theirs = sum(time_duckdb(connection, sql, is_small=False) for sql in queries.values())
    print(
        f"First pass: Basalt {ours:.1f} s, DuckDB {theirs:.1f} s: {theirs / ours:.2f} times DuckDB",
        flush=True,
    )
    return {"basalt_seconds": ours, "duckdb_seconds": theirs}


def share_duckdb(connection: duckdb.DuckDBPyConnection, queries: dict[str, str], users: int) -> Throughput:
    def answers(name: str) -> bool:
        try:
            with connection.cursor() as cursor:
                cursor.execute(SETTINGS)
                store_result(cursor, queries[name])
        except duckdb.Error as error:
            note(f"{name} failed in DuckDB: {error}")
            return False
        return True

    note(f"DuckDB: {users} users")
    start = time.perf_counter()
    with ThreadPoolExecutor(users) as pool:
        answered = sum(pool.map(answers, queries))
    return Throughput(answered, time.perf_counter() - start)


def compare_users(
    connection: duckdb.DuckDBPyConnection, queries: dict[str, str], load: Any
) -> dict[str, Throughput]:
    """Prints both engines' throughput, given the run in Basalt's report."""
    ours, theirs = (
        Throughput(load["answers"], load["seconds"]),
        share_duckdb(connection, queries, load["users"]),
    )
    ratio = ours.answers / ours.seconds / (max(theirs.answers, 1) / theirs.seconds)
    print(
        f"{load['users']} users: Basalt {ours.answers} answers in {ours.seconds:.3f} s, "
        f"DuckDB {theirs.answers} in {theirs.seconds:.3f} s: {ratio:.2f} times DuckDB's throughput"
    )
    return {"basalt": ours, "duckdb": theirs}


def write_answers(connection: duckdb.DuckDBPyConnection, queries: dict[str, str], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, sql in queries.items():
        try:
            store_result(connection, sql)
        except duckdb.Error as error:
            sys.exit(f"error: {name} failed in DuckDB: {error}")
        connection.table("query_result").write_csv(str(folder / f"{name}.csv"), header=True)
    note(f"Wrote {len(queries)} answers to {folder}")


def total(results: list[Result]) -> Total:
    pairs = [times for result in results if (times := result.times())]
    ours, theirs = sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)
    return Total(len(pairs), ours, theirs, theirs / ours if pairs else None)


def processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text(encoding="utf-8").splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def print_results(results: list[Result], totals: dict[str, Total]) -> None:
    def milliseconds(seconds: float | None) -> str:
        return "-" if seconds is None else f"{seconds * 1e3:.1f}"

    print(f"{'query':8} {'Basalt ms':>10} {'DuckDB ms':>10} {'ratio':>7}  {'answer':9}  ran on")
    for result in results:
        ratio = f"{times[1] / times[0]:.2f}" if (times := result.times()) else "-"
        ours, theirs = milliseconds(result.basalt_seconds), milliseconds(result.duckdb_seconds)
        print(
            f"{result.name:8} {ours:>10} {theirs:>10} {ratio:>7}  {result.status:9}  {result.ran_on or '-'}"
        )
    labels = {"all": "All", "wholly_gpu": "Wholly on the GPU", "small_gpu": "With little GPU memory"}
    for key, summed in totals.items():
        line = f"{labels[key]}: {summed.queries} of {len(results)} queries"
        if summed.ratio is not None:
            line += f", Basalt {summed.basalt_seconds:.3f} s, DuckDB {summed.duckdb_seconds:.3f} s"
            line += f": {summed.ratio:.2f} times DuckDB"
        print(line)


def write_report(path: Path | None, summary: dict[str, Any]) -> None:
    if path:
        path.write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


def compare(args: argparse.Namespace, queries: dict[str, str], scratch: Path) -> None:
    # Basalt's process has ended before DuckDB loads, so each has the whole machine.
    results, report = run_basalt(args, list(queries), scratch)
    limited = argparse.Namespace(
        **vars(args) | {"device": "auto", "gpu_memory": args.small_gpu, "users": None}
    )
    on_small_gpu = run_basalt(limited, list(queries), scratch)[0] if args.small_gpu else []
    first_pass = compare_first_pass(args, queries, scratch) if args.first_pass else None
    connection = load_duckdb(args.database, scratch)
    duckdb_seconds = run_duckdb(connection, queries, args.passes)
    for result in results + on_small_gpu:
        result.duckdb_seconds = duckdb_seconds.get(result.name)

    totals = {"all": total(results), "wholly_gpu": total([result for result in results if result.wholly_gpu])}
    totals |= {"small_gpu": total(on_small_gpu)} if args.small_gpu else {}
    hardware = {
        "gpus": report["gpus"],
        "cpu": processor_name(),
        "basalt_threads": report["cpu_threads"],
        "duckdb_threads": connection.execute("SELECT current_setting('threads')").fetchall()[0][0],
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
    }
    print_results(results, totals)
    print(
        f"Basalt {report['version']} and DuckDB {duckdb.__version__}, best of {args.passes}, on "
        f"{', '.join(report['gpus']) or 'no GPU'}; {hardware['cpu']}, {hardware['duckdb_threads']} threads, "
        f"{hardware['memory_gib']} GiB.\nDerived from TPC-DS, and not comparable with audited results."
    )
    summary = {
        "basalt": report["version"],
        "duckdb": duckdb.__version__,
        "hardware": hardware,
        "scale": args.scale,
        "passes": args.passes,
        "totals": {name: asdict(summed) for name, summed in totals.items()},
        "first_pass": first_pass,
        "limits": report["limits"],
        "queries": [asdict(result) for result in results],
    }
    # Written first without the users' run, in which DuckDB may run out of memory.
    write_report(args.report, summary)
    if args.users:
        runs = compare_users(connection, queries, report["loads"][0])
        write_report(args.report, summary | {"users": {name: asdict(run) for name, run in runs.items()}})
    if left_out := [result.name for result in results + on_small_gpu if result.times() is None]:
        sys.exit(f"error: wrong or failed, and left out of the sums: {','.join(left_out)}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--basalt", type=Path, default=ROOT / "target/release/basalt", metavar="FILE", help="the binary")
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument("--scale", type=float, metavar="N", help="generate TPC-DS in a temporary folder")
    data.add_argument("--database", type=Path, metavar="DIR", help="use a Basalt database")
    add("--queries", type=Path, default=ROOT / "data/tpcds", metavar="DIR", help="default: data/tpcds")
    add("--answers", type=Path, metavar="DIR", help="check Basalt's results against NAME.csv")
    add("--only", metavar="NAMES", help="such as q01,q02")
    add("--passes", type=int, default=2, metavar="N", help="timed passes of each engine (default: 2)")
    add("--users", type=int, metavar="N", help="also compare the throughput of this many connections")
    add("--first-pass", action="store_true", help="also compare a first pass over the Parquet files")
    add(
        "--limits",
        action="store_true",
        help="also split Basalt's time, as `basalt bench tpcds --limits` does",
    )
    add("--device", choices=["auto", "cpu", "both"], help="run Basalt with this device alone")
    add("--gpu-memory", metavar="SIZE", help="limit Basalt's use of each GPU")
    add(
        "--small-gpu",
        metavar="SIZE",
        help="also run Basalt with this limit, against the same times of DuckDB",
    )
    add("--report", type=Path, metavar="FILE.json", help="also write the results as JSON")
    add("--write-answers", type=Path, metavar="DIR", help="time nothing; write DuckDB's results as NAME.csv")
    args = parser.parse_args()
    if args.passes < 1:
        parser.error("--passes must be at least 1")
    if args.report and not args.report.parent.is_dir():
        parser.error(f"--report needs the folder {args.report.parent}")
    # `Path` drops a leading `./`, after which the binary would be looked for on PATH.
    if args.basalt.exists():
        args.basalt = args.basalt.absolute()
    return args


def main() -> None:
    args = parse_arguments()
    try:
        queries = read_queries(args.queries, args.only)
        with tempfile.TemporaryDirectory(prefix="basalt-compare-") as folder:
            scratch = Path(folder)
            if args.database is None:
                args.database = scratch / "database"
                subprocess.run([args.basalt, "load", args.database, "--tpcds", str(args.scale)], check=True)
            if args.write_answers:
                write_answers(load_duckdb(args.database, scratch), queries, args.write_answers)
            else:
                compare(args, queries, scratch)
    except subprocess.CalledProcessError:
        sys.exit("error: Basalt could not generate the data; the cause is printed above")
    except (OSError, duckdb.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
