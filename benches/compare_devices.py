#!/usr/bin/env python3
"""Check that `--device auto` chooses well: time each query with auto, cpu and gpu, as medians of five.

Lists the queries that auto makes more than 10% and 1 ms slower than the better of the other two.
With `--both`, lists instead the queries that `both` makes quicker than either.

The devices take turns at each query in one process, since a host's speed can drift by more than 10%
within seconds. Every query must be able to run wholly on the GPU.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent
RUNS = 5


def turns(judged: str) -> list[tuple[str, bool]]:
    """The device of each run of a query, and whether the run counts. The others warm the caches."""
    pairs = [(judged, "gpu") if run % 2 else ("gpu", judged) for run in range(RUNS)]
    timed = [(device, True) for pair in pairs for device in pair]
    return [("gpu", False), (judged, False), *timed, *[("cpu", True)] * RUNS]


def medians(args: argparse.Namespace, database: Path, judged: str) -> dict[str, dict[str, float]]:
    """Each query's milliseconds on each device."""
    paths = [path for path in sorted(args.queries.glob("*.sql")) if not args.only or path.stem in args.only]
    if not paths:
        sys.exit(f"error: {args.queries} has none of those queries")
    runs = [(path, device, counts) for path in paths for device, counts in turns(judged)]
    script = "".join(
        f".timer off\nSET basalt.device = '{device}';\n.timer on\n.read {path}\n" for path, device, _ in runs
    )
    command = [args.basalt, database, "--format", "csv"]
    command += ["--gpu-memory", args.gpu_memory] if args.gpu_memory else []
    shell = subprocess.run(
        command, input=script, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False
    )
    times = re.findall(r"^Time: ([0-9.]+) ms", shell.stderr, re.MULTILINE)
    if shell.returncode or len(times) != len(runs):
        sys.exit(re.sub(r"(?m)^Time: .*\n", "", shell.stderr) or "error: each file must hold one query")
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for (path, device, counts), time in zip(runs, times, strict=True):
        if counts:
            found[path.stem][device].append(float(time))
    return {name: {device: median(own) for device, own in each.items()} for name, each in found.items()}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--basalt", default=str(ROOT / "target/release/basalt"), metavar="FILE", help="the binary")
    data = parser.add_mutually_exclusive_group()
    data.add_argument("--scale", default="1", metavar="N", help="generate TPC-DS (default: 1)")
    data.add_argument("--database", type=Path, metavar="DIR", help="use a Basalt database")
    add("--queries", type=Path, default=ROOT / "data/tpcds", metavar="DIR", help="default: data/tpcds")
    add("--only", type=lambda names: names.split(","), metavar="NAMES", help="such as q01,q02")
    add("--gpu-memory", metavar="SIZE", help="limit Basalt's use of each GPU")
    add("--both", action="store_true", help="judge `both` instead of `auto`")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    judged = "both" if args.both else "auto"
    with tempfile.TemporaryDirectory(prefix="basalt-devices-") as folder:
        database = args.database or Path(folder) / "database"
        load = [args.basalt, "load", database, "--tpcds", args.scale]
        if not args.database and subprocess.run(load, check=False).returncode:
            sys.exit(1)
        times = medians(args, database, judged)
    listed = 0
    for name, each in times.items():
        own, best = each[judged], min(each["cpu"], each["gpu"])
        if own < best if args.both else own > max(best * 1.1, best + 1):
            listed += 1
            print(f"{name}: {judged} {own:.2f} ms, cpu {each['cpu']:.2f} ms, gpu {each['gpu']:.2f} ms")
    sums = {device: sum(each[device] for each in times.values()) for device in (judged, "gpu", "cpu")}
    print(", ".join(f"{device} {total / 1e3:.3f} s" for device, total in sums.items()))
    print(f"{judged} is {'quicker' if args.both else 'slower'} in {listed} of {len(times)} queries")


if __name__ == "__main__":
    main()
