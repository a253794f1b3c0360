#!/usr/bin/env python3
"""Run TPC-DS on worker processes on loopback, check the answers, and project the traffic to a large cluster.

With `--kill`, the queries then run again, and one worker is killed in the middle of one.
All processes share this machine's GPUs, so on a real one give each a part with `--gpu-memory`.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TPCDS = ROOT.parent / "shared/tpcds"
PROJECTED_SCALE, PROJECTED_WORKERS = 10_000, 32
LINK_BITS_PER_SECOND = 100e9
Record = dict[str, Any]


class Cluster:
    def __init__(self, args: argparse.Namespace, folder: Path, stack: ExitStack) -> None:
        self.args, self.folder, self.stack = args, folder, stack
        self.environment = {**os.environ, "BASALT_CLUSTER_SECRET": secrets.token_hex()}
        if args.emulated:
            self.environment["BASALT_EMULATED_GPUS"] = "1"
        self.devices = [
            "--device",
            args.device,
            *(["--gpu-memory", args.gpu_memory] if args.gpu_memory else []),
        ]
        self.workers = dict(self.start_worker() for _ in range(args.workers))
        self.options = ["--workers", ",".join(self.workers)]
        self.options += ["--split-rows", args.split_rows] if args.split_rows else []

    def start(self, arguments: list[Any], **streams: Any) -> subprocess.Popen[str]:
        process = subprocess.Popen([self.args.basalt, *arguments], env=self.environment, text=True, **streams)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def start_worker(self) -> tuple[str, subprocess.Popen[str]]:
        command = ["worker", "--listen", "127.0.0.1:0", "--log-format", "json", *self.devices]
        worker = self.start(command, stderr=subprocess.PIPE)
        for line in worker.stderr or []:
            if '"listening"' in line:
                return json.loads(line)["address"], worker
            print(line, end="", file=sys.stderr)
        sys.exit("error: a worker did not start")

    def ask(self, sql: str) -> list[Record]:
        command = [self.args.basalt, *self.options, "--device", "cpu", "--format", "json", "-c", sql]
        return list(json.loads(subprocess.check_output(command, env=self.environment)))

    def bench(self, passes: int, kill: bool) -> list[Record]:
        """Each query's measurements."""
        args, report = self.args, self.folder / "report.json"
        command = ["bench", "tpcds", "--database", args.database, "--queries", args.queries]
        command += ["--answers", args.answers, "--passes", str(passes), "--report", report]
        command += [*self.options, *self.devices, *(["--only", args.only] if args.only else [])]
        bench = self.start(command, stdout=subprocess.DEVNULL if kill else None)
        if kill:
            address, victim = next(iter(self.workers.items()))
            is_busy = f"SELECT 1 FROM basalt_workers WHERE worker = '{address}' AND tasks > 0"
            while bench.poll() is None and not self.ask(is_busy):
                pass
            victim.kill()
        bench.wait()
        if not report.exists() or not (text := report.read_text()):
            sys.exit("error: the benchmark did not end")
        return list(json.loads(text)["queries"])


def size(count: float) -> str:
    power = min(len(str(int(count))) - 1, 14) // 3
    return f"{count / 1000**power:.3g} {['B', 'kB', 'MB', 'GB', 'TB'][power]}"


def total(queries: list[Record], name: str) -> int:
    return sum(query["cluster"][name] for query in queries if query["cluster"])


def are_right(title: str, queries: list[Record]) -> bool:
    right = sum(query["status"] == "right" for query in queries)
    on_workers = sum(query["cluster"] is not None for query in queries)
    print(f"\n{title}: {right} of {len(queries)} right, {on_workers} on workers")
    return right == len(queries)


def print_shares(cluster: Cluster) -> None:
    print("Each worker's part of the rows of the tables that are split:")
    for table in cluster.ask(
        "SELECT table_name, array_agg(held_rows::DOUBLE / table_rows ORDER BY worker) AS parts,"
        " sum(gpu_bytes) AS bytes FROM basalt_shares WHERE held_rows < table_rows GROUP BY 1 ORDER BY 1"
    ):
        parts = " ".join(f"{part:6.1%}" for part in table["parts"])
        print(f"  {table['table_name']:22} {parts}   {size(table['bytes'])} on GPUs")


def print_traffic(args: argparse.Namespace, queries: list[Record]) -> None:
    shuffled, broadcast = total(queries, "shuffled_bytes"), total(queries, "broadcast_bytes")
    print(f"{total(queries, 'stages')} stages: {size(shuffled)} shuffled, {size(broadcast)} broadcast")
    if args.workers == 1:
        return
    # A worker keeps one part in `workers` of what it shuffles, and sends a broadcast to each of the others.
    growth, others = PROJECTED_SCALE / args.scale, PROJECTED_WORKERS - 1
    leaving = others / PROJECTED_WORKERS
    shuffles = shuffled / (1 - 1 / args.workers) * growth * leaving
    broadcast_once = broadcast / (args.workers - 1) * growth
    print(f"\nA projection, not a measurement: scale {PROJECTED_SCALE:,} on {PROJECTED_WORKERS} workers")
    print("| If what is broadcast now | All the queries move | Each worker receives | At 100 Gbit/s |")
    print("| --- | --- | --- | --- |")
    for case, copies in [("Is shuffled instead", leaving), ("Is still broadcast", others)]:
        moved = shuffles + broadcast_once * copies
        each = moved / PROJECTED_WORKERS
        print(f"| {case} | {size(moved)} | {size(each)} | {each * 8 / LINK_BITS_PER_SECOND:.0f} s |")


def prepare(args: argparse.Namespace, folder: Path) -> None:
    if args.answers is None:
        with tarfile.open(args.queries.parent / f"answers-sf{args.scale:g}.tar.xz") as archive:
            for member in archive:
                if file := archive.extractfile(member):
                    (folder / Path(member.name).name).write_bytes(file.read())
        args.answers = folder
    args.database = args.database or folder / "database"
    if not args.database.exists():
        command = [args.basalt, "load", args.database, "--tpcds", f"{args.scale:g}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def run(args: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory(prefix="basalt-cluster-") as folder, ExitStack() as stack:
        prepare(args, Path(folder))
        cluster = Cluster(args, Path(folder), stack)
        queries = cluster.bench(args.passes, kill=False)
        is_good = are_right(f"Scale {args.scale:g} on {args.workers} workers", queries)
        print_shares(cluster)
        print_traffic(args, queries)
        if args.kill:
            queries = cluster.bench(0, kill=True)
            is_good &= are_right("With a worker killed", queries)
            again = [query["name"] for query in queries if (query["cluster"] or {}).get("attempts", 1) > 1]
            print(f"Tried again: {', '.join(again) or 'none, so the kill came too late'}")
            print_shares(cluster)
            is_good &= bool(again)
    print("\nDerived from TPC-DS, and not comparable with audited results.")
    return is_good


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--basalt", type=Path, default=ROOT / "target/release/basalt", metavar="FILE")
    add("--scale", type=float, default=1, metavar="N")
    add("--database", type=Path, metavar="DIR", help="of that scale; it is generated if it is missing")
    add("--queries", type=Path, default=TPCDS / "queries", metavar="DIR")
    add("--answers", type=Path, metavar="DIR", help="default: answers-sfN.tar.xz beside the queries' folder")
    add("--only", metavar="NAMES", help="such as q01,q02")
    add("--workers", type=int, default=3, metavar="N")
    add("--emulated", action="store_true", help="give each process an emulated GPU")
    add("--device", default="auto", choices=["auto", "cpu", "gpu", "both"])
    add("--gpu-memory", metavar="SIZE", help="for each worker, and for the coordinator")
    add("--split-rows", metavar="N")
    add("--passes", type=int, default=1, metavar="N", help="warm ones, after the cold one (default: 1)")
    add("--kill", action="store_true")
    args = parser.parse_args()
    if args.workers < 1 + args.kill:
        parser.error("there are too few workers")
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        sys.exit(0 if run(args) else 1)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
