"""Compare Basalt's CPU, its GPU and DuckDB on random queries and writes, and shrink each fault."""

import argparse
import itertools
import math
import sys
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from pathlib import Path

from engines import LoadError
from rounds import CASES_PER_ROUND, Settings, Tally, run_round
from workers import cluster


def rounds(first: int, end: float) -> Iterator[range]:
    while first < end:
        stop = int(min(end, (first // CASES_PER_ROUND + 1) * CASES_PER_ROUND))
        yield range(first, stop)
        first = stop


def run(args: argparse.Namespace) -> Tally:
    settings = Settings(args.basalt, args.seed, time.time() + args.seconds, args.shrink_seconds)
    waiting = rounds(args.first, args.first + args.cases)
    running: set[Future[Tally]] = set()
    total = Tally()
    with cluster(args.basalt, args.workers, args.split_rows), ProcessPoolExecutor(args.jobs) as pool:
        while True:
            if time.time() < settings.deadline and len(total.reports) < args.faults:
                for numbers in itertools.islice(waiting, args.jobs - len(running)):
                    running.add(pool.submit(run_round, settings, numbers))
            if not running:
                return total
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for tally in (future.result() for future in finished):
                for fault, report in tally.reports:
                    if total.is_news(fault):
                        total.reports.append((fault, report))
                        print(report, end="\n\n", flush=True)
                total.counts += tally.counts
                total.notes += tally.notes
                total.faults += tally.faults


def summarize(total: Tally, seconds: float) -> None:
    counts = total.counts
    cases, with_rows, on_gpu = (
        counts["queries"] + counts["histories"],
        counts["with rows"],
        counts["on the GPU"],
    )
    print(f"{cases} cases in {seconds:.0f} s: {total.faults.total()} showed a fault")
    print(f"{counts['queries']:7}  queries: {with_rows} had rows, {on_gpu} ran wholly on the GPU")
    print(f"{counts['histories']:7}  histories, of {counts['writes']} statements that write")
    for note, count in total.notes.most_common():
        print(f"{count:7}  {note}")
    for fault, count in total.faults.most_common():
        print(f"{count:7}  FAULT on {fault.device}: {fault.what}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python tests/differential", description=__doc__)
    add = parser.add_argument
    add("--basalt", type=Path, required=True, metavar="FILE", help="a build with the emulator feature")
    add("--seed", type=int, default=0, metavar="N")
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--seconds", type=float, default=math.inf, metavar="S", help="run for this long")
    length.add_argument("--cases", type=int, default=math.inf, metavar="N", help="run this many")
    add("--first", type=int, default=0, metavar="N", help="start at this case of the seed")
    add("--jobs", type=int, default=1, metavar="N", help="run this many processes (default: 1)")
    add("--faults", type=int, default=10, metavar="N", help="stop after printing this many (default: 10)")
    add("--shrink-seconds", type=float, default=30, metavar="S", help="for each fault (default: 30)")
    add("--workers", type=int, default=0, metavar="N", help="run the queries on a cluster of this many")
    add("--split-rows", type=int, default=8, metavar="N", help="split tables of this many rows (default: 8)")
    args = parser.parse_args()
    args.basalt = args.basalt.absolute()
    start = time.monotonic()
    try:
        total = run(args)
    except LoadError as error:
        sys.exit(f"error: Basalt could not load the tables: {error}")
    except OSError as error:
        sys.exit(f"error: {error}")
    summarize(total, time.monotonic() - start)
    sys.exit(1 if total.faults else 0)


if __name__ == "__main__":
    main()
