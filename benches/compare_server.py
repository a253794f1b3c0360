#!/usr/bin/env python3
"""Time the server beside the command line, on loopback, with psycopg as the client.

`queries` runs a folder of queries through `basalt serve` and through the shell, in turn. A query's time runs
from sending its text to having its last row, and the best of the passes counts.

`rules` has clients send batches of documents to a table of standing rules, while another client changes the
table. The peer is `basalt match` on the same rules and documents, whose matches are also the expected ones.
"""

import argparse
import json
import re
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psycopg
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer
from serve_pgbench import serving

ROOT = Path(__file__).resolve().parent.parent
MATCHING = """SELECT d.n, r.id FROM unnest($1::text[]) WITH ORDINALITY AS d(body, n)
              JOIN rules AS r ON MATCHES(d.body, r.expression)"""
# `basalt match` reads about this many documents, so that its start does not count for much.
STREAM_DOCUMENTS = 20_000_000


class Shell:
    """The shell, with pipes for its input and its CSV."""

    def __init__(self, args: argparse.Namespace) -> None:
        command = [args.basalt, args.database, "--format", "csv", "--device", args.device]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def run(self, sql: str, lines: int) -> None:
        """Returns when the shell has printed that many lines."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(f"{sql}\n;\n".encode())
        while lines > 0:
            if not (printed := self.process.stdout.read(1 << 20)):
                sys.exit("error: the shell ended early")
            lines -= printed.count(b"\n")


def compare_queries(args: argparse.Namespace, scratch: Path) -> None:
    paths = sorted(args.queries.glob("*.sql"))
    if not paths:
        sys.exit(f"error: {args.queries} has no .sql files")
    queries = [path.read_text(encoding="utf-8-sig").rstrip().removesuffix(";") for path in paths]
    served: list[list[float]] = [[] for _ in queries]
    printed: list[list[float]] = [[] for _ in queries]
    lines, shell = [0] * len(queries), Shell(args)
    with shell.process, serving(args.basalt, args.database, scratch, "--device", args.device) as address:
        connection = psycopg.connect(address, autocommit=True, prepare_threshold=None)
        for number in range(args.passes + 1):
            for index, sql in enumerate(queries):
                start = time.perf_counter()
                # This is libpq's own call, as psql makes it.
                result = connection.pgconn.exec_(sql.encode())
                served[index].append(time.perf_counter() - start)
                if result.status != pq.ExecStatus.TUPLES_OK:
                    sys.exit(f"error: {paths[index].name}: {result.get_error_message()}")
                if number == 0:
                    rows = connection.execute(sql.encode()).fetchall()
                    lines[index] = (
                        1 + len(rows) + sum(str(value).count("\n") for row in rows for value in row)
                    )
            for index, sql in enumerate(queries):
                start = time.perf_counter()
                shell.run(sql, lines[index])
                printed[index].append(time.perf_counter() - start)
        connection.close()
    server, own = (sum(min(times[1:]) for times in each) for each in (served, printed))
    extra = [min(theirs[1:]) - min(ours[1:]) for theirs, ours in zip(served, printed, strict=True)]
    most, path = max(zip(extra, paths, strict=True))
    print(f"The server adds {median(extra) * 1e3:.2f} ms as a median, and {most * 1e3:.2f} to {path.stem}")
    print(
        f"{len(queries)} queries, best of {args.passes}: {server:.3f} s through the server and {own:.3f} s "
        f"in the shell, or {server / own - 1:+.1%}"
    )


def time_match(args: argparse.Namespace, rules: Path, documents: list[str], scratch: Path) -> float:
    """The documents a second of `basalt match`, without compiling the rules."""
    stream, text = scratch / "stream.txt", "".join(f"{document}\n" for document in documents).encode()
    with stream.open("wb") as file:
        file.writelines([text] * max(1, args.stream // len(documents)))
    command = [args.basalt, "match", "--device", args.device, "--rules", rules, "--stats", stream]
    report = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True)
    found = re.search(r"(\d+) a second", report.stderr)
    return float(found[1]) if found else sys.exit(f"error: `basalt match` gave no rate: {report.stderr}")


def expected_matches(args: argparse.Namespace, rules: Path, batch: list[str]) -> list[tuple[int, int]]:
    command = [args.basalt, "match", "--device", "cpu", "--rules", rules]
    text = "".join(f"{document}\n" for document in batch)
    output = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout
    found = [json.loads(line) for line in output.splitlines()]
    return sorted((int(each["doc"]), int(rule)) for each in found for rule in each["rules"])


class Sender:
    """A client that sends one batch again and again. libpq does the work, so its threads run side by side."""

    def __init__(self, address: str, batch: list[str]) -> None:
        self.connection = psycopg.connect(address, autocommit=True)
        self.parameter = Transformer(self.connection).get_dumper(batch, PyFormat.BINARY).dump(batch) or b""
        self.connection.pgconn.prepare(b"matching", MATCHING.encode())

    def send(self) -> pq.abc.PGresult:
        result = self.connection.pgconn.exec_prepared(b"matching", [self.parameter], [1], result_format=1)
        if result.status != pq.ExecStatus.TUPLES_OK:
            raise psycopg.DatabaseError(result.get_error_message())
        return result

    def matches(self) -> list[tuple[int, int]]:
        result = self.send()
        cells = [[result.get_value(row, side) or b"" for side in (0, 1)] for row in range(result.ntuples)]
        return sorted((int.from_bytes(document), int.from_bytes(rule)) for document, rule in cells)

    def repeat(self, until: float, matches: int) -> int:
        batches = 0
        while time.perf_counter() < until:
            if (given := self.send().ntuples) != matches:
                raise psycopg.DatabaseError(f"a batch has {given} matches instead of {matches}")
            batches += 1
        return batches


def change_rules(address: str, first_id: int, pause: float, stop: threading.Event) -> int:
    """Keeps replacing a rule that no document matches, and checks that each change is in force at once."""
    with psycopg.connect(address, autocommit=True, cursor_factory=psycopg.RawCursor) as connection:
        changes = 0
        while not stop.wait(pause):
            word, rule = f"w{secrets.token_hex()}", first_id + changes
            with connection.transaction():
                connection.execute("DELETE FROM rules WHERE id = $1", [rule - 1])
                connection.execute("INSERT INTO rules VALUES ($1, $2)", [rule, word])
            if connection.execute(MATCHING, [[word]]).fetchall() != [(1, rule)]:
                raise psycopg.DatabaseError(f"the new rule {rule} is not in force")
            changes += 1
        return changes


def compare_rules(args: argparse.Namespace, scratch: Path) -> None:
    rules = scratch / "rules.txt"
    command = [args.basalt, "bench", "text", "--device", "cpu", "--documents", args.documents, "--rate", "0"]
    command += ["--rules", str(args.rules), "--pruning", "index", "--seconds", "0.1", "--save-rules", rules]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    documents = [line for line in args.documents.read_text(encoding="utf-8").split("\n") if line]
    peer = time_match(args, rules, documents, scratch)

    batches = [
        [documents[(client * args.batch + at) % len(documents)] for at in range(args.batch)]
        for client in range(args.clients)
    ]
    with serving(args.basalt, scratch / "database", scratch, "--device", args.device) as address:
        with psycopg.connect(address, autocommit=True) as connection:
            connection.execute("CREATE TABLE rules (id INTEGER, expression TEXT)")
            with connection.cursor().copy("COPY rules FROM STDIN") as copy:
                for row in enumerate(rules.read_text(encoding="utf-8").split("\n")[:-1], 1):
                    copy.write_row(row)
        senders = [Sender(address, batch) for batch in batches]
        if senders[0].matches() != expected_matches(args, rules, batches[0]):
            sys.exit("error: the server's matches differ from those of `basalt match`")
        counts = [sender.send().ntuples for sender in senders]

        stop, start = threading.Event(), time.perf_counter()
        with ThreadPoolExecutor(args.clients + 1) as pool:
            changes = pool.submit(change_rules, address, args.rules + 2, args.pause, stop)
            try:
                sent = sum(pool.map(Sender.repeat, senders, [start + args.seconds] * args.clients, counts))
                rate = sent * args.batch / (time.perf_counter() - start)
            finally:
                stop.set()
        for sender in senders:
            sender.connection.close()
    print(
        f"{args.rules:,} rules, {args.clients} clients with batches of {args.batch:,}, "
        f"and {changes.result()} changes: {rate:,.0f} documents a second. "
        f"`basalt match`: {peer:,.0f}. Ratio: {rate / peer:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--basalt", type=Path, default=ROOT / "target/release/basalt", metavar="FILE")
    parser.add_argument("--device", choices=["auto", "cpu", "gpu"], default="auto")
    commands = parser.add_subparsers(required=True)
    queries = commands.add_parser("queries")
    queries.set_defaults(compare=compare_queries)
    queries.add_argument("database", type=Path)
    queries.add_argument("--queries", type=Path, default=ROOT / "data/tpcds", metavar="DIR")
    queries.add_argument("--passes", type=int, default=5, metavar="N")
    rules = commands.add_parser("rules")
    rules.set_defaults(compare=compare_rules)
    rules.add_argument("documents", type=Path, help="one to a line; the rules are made of their words")
    rules.add_argument("--rules", type=int, default=100_000, metavar="N")
    rules.add_argument("--clients", type=int, default=16, metavar="N")
    rules.add_argument("--batch", type=int, default=50_000, metavar="N", help="documents")
    rules.add_argument("--seconds", type=float, default=10)
    rules.add_argument("--pause", type=float, default=0.2, metavar="SECONDS", help="between changes of rules")
    rules.add_argument(
        "--stream", type=int, default=STREAM_DOCUMENTS, metavar="N", help="documents for the peer"
    )
    args = parser.parse_args()
    args.basalt = args.basalt.absolute()
    try:
        with tempfile.TemporaryDirectory(prefix="basalt-server-") as scratch:
            args.compare(args, Path(scratch))
    except (OSError, subprocess.CalledProcessError, psycopg.Error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
