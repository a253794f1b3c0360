#!/usr/bin/env python3
"""Check that `--device auto` chooses well: time each query with auto, cpu and gpu, as medians of five.

Lists the queries that auto makes more than 10% and 1 ms slower than the better of the other two.
With `--both`, lists instead the queries that `both` makes quicker than either.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent


def medians(basalt: str, device: str, options: list[str]) -> dict[str, float]:
    """Of the queries that the device can run."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        command = [basalt, "bench", "tpcds", "--device", device, "--passes", "5", "--report", str(report)]
        run = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
        if not report.exists() or not report.stat().st_size:
            sys.exit(run.stderr)
        queries = json.loads(report.read_text(encoding="utf-8"))["queries"]
    return {query["name"]: median(query["all_warm_seconds"]) for query in queries if not query["error"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `basalt bench tpcds`.")
    parser.add_argument("--basalt", default=str(ROOT / "target/release/basalt"), help="the binary")
    parser.add_argument("--both", action="store_true", help="judge `both` instead of `auto`")
    args, options = parser.parse_known_args()
    judged = "both" if args.both else "auto"
    times = {device: medians(args.basalt, device, options) for device in (judged, "gpu", "cpu")}
    listed = 0
    for name, own in times[judged].items():
        cpu, gpu = (times[device].get(name, float("inf")) for device in ("cpu", "gpu"))
        best = min(cpu, gpu)
        if own < best if args.both else own > max(best * 1.1, best + 1e-3):
            listed += 1
            print(f"{name}: {judged} {own * 1e3:.2f} ms, cpu {cpu * 1e3:.2f} ms, gpu {gpu * 1e3:.2f} ms")
    print(", ".join(f"{device} {sum(each.values()):.3f} s" for device, each in times.items()))
    print(f"{judged} is {'quicker' if args.both else 'slower'} in {listed} of {len(times[judged])} queries")


if __name__ == "__main__":
    main()
