#!/usr/bin/env python3
"""Run TPC-DS on worker processes on loopback, check the answers, and project the traffic to a large cluster.

All processes share this machine's GPUs, so on a real one give each a part with `--gpu-memory`.
"""

import argparse
import json
import math
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROJECTED_SCALE, PROJECTED_WORKERS = 10_000, 32
LINK_BITS_PER_SECOND = 100e9
Record = dict[str, Any]


class Worker:
    """Its log is read as it comes, to count its tasks."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process, self.begun, self.ended, self.last_task = process, 0, 0, math.inf
        events = self.events()
        listening = next((event for event in events if event["message"] == "listening"), None)
        if listening is None:
            sys.exit("error: a worker did not start")
        self.address, self.gpus = listening["address"], listening["gpus"]
        threading.Thread(target=self.follow, args=[events], daemon=True).start()

    def events(self) -> Iterator[Record]:
        for line in self.process.stderr or []:
            event = json.loads(line) if line.startswith("{") and line.endswith("}\n") else {}
            if event.get("level") in ("INFO", "DEBUG"):
                yield event
            else:
                print(line, end="", file=sys.stderr)

    def follow(self, events: Iterator[Record]) -> None:
        for event in events:
            self.begun += event["message"] == "task began"
            self.ended += event["message"] == "task ended"
            if self.begun >= self.last_task and self.begun > self.ended:
                self.process.kill()


class Cluster:
    def __init__(self, args: argparse.Namespace, folder: Path, stack: ExitStack) -> None:
        self.args, self.folder, self.stack = args, folder, stack
        self.environment = {**os.environ, "BASALT_CLUSTER_SECRET": secrets.token_hex()}
        if args.emulated:
            self.environment["BASALT_EMULATED_GPUS"] = "1"
        self.devices = ["--device", args.device]
        self.devices += ["--gpu-memory", args.gpu_memory] if args.gpu_memory else []
        command = ["worker", "--listen=127.0.0.1:0", "--log-format=json", "--log-level=debug", *self.devices]
        processes = [self.start(command, stderr=subprocess.PIPE) for _ in range(args.workers)]
        self.workers = [Worker(process) for process in processes]
        self.options = ["--workers", ",".join(worker.address for worker in self.workers)]
        self.options += ["--split-rows", args.split_rows] if args.split_rows else []

    def start(self, arguments: list[Any], **streams: Any) -> subprocess.Popen[str]:
        process = subprocess.Popen([self.args.basalt, *arguments], env=self.environment, text=True, **streams)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def shares(self) -> list[Record]:
        """Of the tables that are split."""
        sql = "SELECT * FROM basalt_shares WHERE held_rows < table_rows ORDER BY table_name, worker"
        command = [self.args.basalt, *self.options, "--device", "cpu", "--format", "json", "-c", sql]
        return list(json.loads(subprocess.check_output(command, env=self.environment)))

    def bench(self, passes: int) -> list[Record]:
        """Each query's measurements."""
        args, report = self.args, self.folder / "report.json"
        report.write_text("")
        command = ["bench", "tpcds", "--database", args.database, "--queries", args.queries]
        command += ["--answers", args.answers, "--passes", str(passes), "--report", report]
        command += [*self.options, *self.devices, *(["--only", args.only] if args.only else [])]
        self.start(command, stdout=None if args.verbose else subprocess.DEVNULL).wait()
        return list(json.loads(report.read_text() or sys.exit("error: the benchmark did not end"))["queries"])


def size(count: float) -> str:
    power = min(len(str(int(float(f"{count:.3g}")))) - 1, 17) // 3
    return f"{count / 1000**power:.3g} {['B', 'kB', 'MB', 'GB', 'TB', 'PB'][power]}"


def total(queries: list[Record], name: str) -> int:
    return sum(query["cluster"][name] for query in queries if query["cluster"])


def seconds(queries: list[Record]) -> float:
    return sum(query["warm_seconds"] or query["cold_seconds"] or 0.0 for query in queries)


def are_right(title: str, queries: list[Record]) -> bool:
    right = sum(query["status"] == "right" for query in queries)
    on_workers = sum(query["cluster"] is not None for query in queries)
    on_gpus = sum("CPU" not in (query["ran_on"] or "CPU") for query in queries)
    print(f"\n{title}: {right} of {len(queries)} right, {on_workers} on workers, {on_gpus} wholly on GPUs")
    return right == len(queries) and on_workers > 0


def print_shares(shares: list[Record]) -> None:
    print("Each worker's part of the rows of the tables that are split:")
    for table in dict.fromkeys(share["table_name"] for share in shares):
        own = [share for share in shares if share["table_name"] == table]
        parts = " ".join(f"{share['held_rows'] / share['table_rows']:6.1%}" for share in own)
        print(f"  {table:22} {parts}   {size(sum(share['gpu_bytes'] for share in own))} on GPUs")


def print_traffic(queries: list[Record]) -> None:
    shuffled, broadcast = total(queries, "shuffled_bytes"), total(queries, "broadcast_bytes")
    print(f"{total(queries, 'stages')} stages: {size(shuffled)} shuffled, {size(broadcast)} broadcast")
    slowest = sorted(queries, key=lambda query: -seconds([query]))[:3]
    times = ", ".join(f"{query['name']} {seconds([query]):.2f} s" for query in slowest)
    print(f"The queries' best times add up to {seconds(queries):.1f} s; the slowest are {times}")


def print_projection(args: argparse.Namespace, queries: list[Record], shares: list[Record]) -> None:
    growth, others = PROJECTED_SCALE / args.scale, PROJECTED_WORKERS - 1
    leaving = others / PROJECTED_WORKERS

    def received(some: list[Record], copies: float) -> float:
        # A worker keeps one part in `workers` of what it shuffles, and broadcasts to each of the others.
        shuffled = total(some, "shuffled_bytes") / (1 - 1 / args.workers) * leaving
        broadcast = total(some, "broadcast_bytes") / (args.workers - 1) * copies
        return float((shuffled + broadcast) * growth / PROJECTED_WORKERS)

    print(f"\nA projection, not a measurement: scale {PROJECTED_SCALE:,} on {PROJECTED_WORKERS} workers")
    print("| If what is broadcast now | All the queries move | Each worker receives | At 100 Gbit/s ", end="")
    print("| The most in one query |\n| --- | --- | --- | --- | --- |")
    for case, copies in [("Is shuffled instead", leaving), ("Is still broadcast", others)]:
        each = received(queries, copies)
        most, name = max((received([query], copies), query["name"]) for query in queries)
        cells = [case, size(each * PROJECTED_WORKERS), size(each), f"{each * 8 / LINK_BITS_PER_SECOND:.0f} s"]
        print(f"| {' | '.join(cells)} | {size(most)} ({name}) |")
    # Only these tables grow in proportion to the scale.
    facts = [share for share in shares if share["table_name"].endswith(("_sales", "_returns"))]
    held = sum(share["gpu_bytes"] for share in facts) * growth / PROJECTED_WORKERS
    print(f"Each GPU would hold {size(held)} of the sales and returns")
    factor = growth * args.workers / PROJECTED_WORKERS
    print(
        f"With {factor:g} times each worker's rows, and as much more time: {seconds(queries) * factor:.0f} s"
    )


def with_a_kill(cluster: Cluster) -> bool:
    """Runs the queries again, and kills the first worker as it begins a task about half way through."""
    victim = cluster.workers[0]
    victim.last_task = victim.begun + victim.begun // (cluster.args.passes + 1) // 2 + 1
    queries = cluster.bench(0)
    is_good = are_right("With a worker killed", queries)
    again = [query["name"] for query in queries if (query["cluster"] or {}).get("attempts", 1) > 1]
    print(f"It left {victim.begun - victim.ended} of its tasks unfinished")
    print(f"Tried again: {', '.join(again) or 'none'}")
    print_shares(cluster.shares())
    return is_good and bool(again)


def prepare(args: argparse.Namespace, folder: Path) -> None:
    args.database = args.database or folder / "database"
    if not args.database.exists():
        command = [args.basalt, "load", args.database, "--tpcds", f"{args.scale:g}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def run(args: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory(prefix="basalt-cluster-") as folder, ExitStack() as stack:
        prepare(args, Path(folder))
        cluster = Cluster(args, Path(folder), stack)
        queries = cluster.bench(args.passes)
        title = f"Scale {args.scale:g} on {args.workers} workers ({cluster.workers[0].gpus or 'no GPU'})"
        is_good, shares = are_right(title, queries), cluster.shares()
        print_shares(shares)
        print_traffic(queries)
        if args.project:
            print_projection(args, queries, shares)
        if args.kill:
            is_good &= with_a_kill(cluster)
    print("\nDerived from TPC-DS, and not comparable with audited results.")
    return is_good


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--basalt", type=Path, default=ROOT / "target/release/basalt", metavar="FILE")
    add("--scale", type=float, default=1, metavar="N")
    add("--database", type=Path, metavar="DIR", help="of that scale; it is generated if it is missing")
    add("--queries", type=Path, required=True, metavar="DIR", help="a NAME.sql for each query")
    add("--answers", type=Path, required=True, metavar="DIR", help="a NAME.csv for each, at that scale")
    add("--only", metavar="NAMES", help="such as q01,q02")
    add("--workers", type=int, default=3, metavar="N")
    add("--emulated", action="store_true", help="give each process an emulated GPU")
    add("--device", default="auto", choices=["auto", "cpu", "gpu", "both"])
    add("--gpu-memory", metavar="SIZE", help="for each worker, and for the coordinator")
    add("--split-rows", metavar="N")
    add("--passes", type=int, default=1, metavar="N", help="warm ones, after the cold one (default: 1)")
    add("--kill", action="store_true", help="then run the queries again, and kill a worker in one")
    add("--project", action="store_true", help="project the traffic to 10 TB on 32 workers")
    add("--verbose", action="store_true", help="print a line for each query")
    args = parser.parse_args()
    args.basalt = args.basalt.absolute()
    if args.workers < 1 + (args.kill or args.project):
        parser.error("there are too few workers")
    if not any(args.queries.glob("*.sql")):
        parser.error(f"{args.queries} has no .sql files")
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        sys.exit(0 if run(args) else 1)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
