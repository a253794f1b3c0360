#!/usr/bin/env python3
"""Time mokaccino, a percolator written in Rust, beside `basalt bench text` on the same rules and documents.

It needs `pip install mokaccino`. Mokaccino matches tokens on one thread, so it is given each document's words
and pairs of words, and making those is not timed. Basalt is timed from raw text. This script's tokens only
approximate Basalt's normalising, so it reports how many documents get the same rules from both.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import unicodedata
from itertools import islice
from pathlib import Path
from typing import Any

try:
    import mokaccino
except ImportError:
    sys.exit("error: this needs mokaccino: pip install mokaccino")

FIELD = "text"
# Generated rules are ANDs of OR groups, of which one may be negated.
GROUP = re.compile(r"(NOT )?\(([^)]*)\)")
SPACES = re.compile(r"[\s\u2010-\u2013-]+")


def query(rule: str) -> Any:
    groups = []
    for negated, terms in GROUP.findall(rule):
        keywords = [mokaccino.Query.from_kv(FIELD, term.strip('"')) for term in terms.split(" OR ")]
        group = mokaccino.Query.from_or(keywords)
        groups.append(~group if negated else group)
    return mokaccino.Query.from_and(groups)


def document(line: bytes) -> Any:
    text = SPACES.sub(" ", unicodedata.normalize("NFC", line.decode(errors="replace")).casefold())
    tokens = mokaccino.Document()
    for token in {*re.findall(r"\w+", text), *re.findall(r"\b(?=(\w+ \w+))", text)}:
        tokens.add_value(FIELD, token)
    return tokens


def run_mokaccino(rules: Path, lines: list[bytes]) -> tuple[float, list[list[int]]]:
    """Its documents a second, and each document's rules."""
    percolator = mokaccino.Percolator()
    with rules.open(encoding="utf-8") as file:
        for number, rule in enumerate(file, 1):
            percolator.add_query_id(query(rule), number)
    percolator = percolator.optimized()
    documents = [document(line) for line in lines]
    start = time.perf_counter()
    matches = [percolator.percolate_list(tokens) for tokens in documents]
    return len(lines) / (time.perf_counter() - start), [sorted(found) for found in matches]


def basalt(args: argparse.Namespace, words: list[str], stdin: bytes = b"") -> bytes:
    return subprocess.run([args.basalt, *words], input=stdin, stdout=subprocess.PIPE, check=True).stdout


def compare(args: argparse.Namespace, count: int, lines: list[bytes], folder: Path) -> None:
    rules, report = folder / "rules.txt", folder / "report.json"
    bench = ["bench", "text", "--documents", str(args.documents), "--rules", str(count), "--pruning", "auto"]
    bench += ["--rate", "0", "--save-rules", str(rules), "--report", str(report)]
    for device in args.devices.split(","):
        basalt(args, [*bench, "--device", device])
        [row] = json.loads(report.read_text(encoding="utf-8"))
        print(f"{count:>9} {'Basalt, ' + row['device']:<40} {row['documents_per_second']:>12.0f}", flush=True)

    rate, theirs = run_mokaccino(rules, lines)
    output = basalt(args, ["match", "--rules", str(rules), "--device", "cpu"], b"".join(lines))
    ours = {answer["doc"]: answer["rules"] for answer in map(json.loads, output.splitlines())}
    same = sum(ours.get(number, []) == found for number, found in enumerate(theirs, 1))
    print(f"{count:>9} {'mokaccino, 1 CPU core':<40} {rate:>12.0f}  same rules for {same} of {len(lines)}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("documents", type=Path, help="a document on each line")
    parser.add_argument("--basalt", default="basalt", help="the binary")
    parser.add_argument("--rules", type=int, nargs="+", default=[10_000, 100_000, 1_600_000])
    parser.add_argument("--devices", default="cpu,gpu", help="Basalt's, with commas (default: cpu,gpu)")
    parser.add_argument("--sample", type=int, default=5000, help="the documents that mokaccino is timed on")
    args = parser.parse_args()
    try:
        with args.documents.open("rb") as file:
            lines = list(islice(file, args.sample))
        print(f"{'rules':>9} {'matcher':<40} {'documents/s':>12}")
        with tempfile.TemporaryDirectory() as folder:
            for count in args.rules:
                compare(args, count, lines, Path(folder))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
