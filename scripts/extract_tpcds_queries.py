#!/usr/bin/env python3
"""Write the 99 standard TPC-DS queries to a folder, for `basalt bench tpcds --queries`.

Their text belongs to the TPC, so Basalt does not ship it. It comes from DuckDB's `tpcds`
extension, which loads only in the DuckDB release it was built for. Both are therefore installed
with pip in a temporary environment, whatever DuckDB you have.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

DUCKDB_VERSION = "1.5.5"
QUERY_COUNT = 99

# Runs in the temporary environment.
PRINT_QUERIES = """
import importlib.resources, json, duckdb
package = importlib.resources.files("duckdb_extension_tpcds")
extension = package / "extensions" / f"v{duckdb.__version__}" / "tpcds.duckdb_extension"
connection = duckdb.connect()
connection.load_extension(str(extension))
print(json.dumps(connection.execute("SELECT query_nr, query FROM tpcds_queries()").fetchall()))
"""


def extract() -> dict[int, str]:
    with tempfile.TemporaryDirectory(prefix="basalt-tpcds-") as folder:
        venv.create(folder, with_pip=True)
        python = Path(folder, "bin", "python")
        packages = [f"duckdb=={DUCKDB_VERSION}", f"duckdb-extension-tpcds=={DUCKDB_VERSION}"]
        print(f"Installing {' and '.join(packages)}", file=sys.stderr)
        install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", *packages]
        subprocess.run([python, *install], check=True)
        printed = subprocess.run([python, "-c", PRINT_QUERIES], check=True, stdout=subprocess.PIPE)
    return dict(json.loads(printed.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="where q01.sql to q99.sql go; created if missing")
    folder: Path = parser.parse_args().folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        queries = extract()
        if len(queries) != QUERY_COUNT:
            sys.exit(f"error: the extension has {len(queries)} queries, not {QUERY_COUNT}")
        for number, text in queries.items():
            (folder / f"q{number:02}.sql").write_text(text, encoding="utf-8")
    except subprocess.CalledProcessError:
        sys.exit("error: cannot get the queries from DuckDB's extension; the cause is printed above")
    except OSError as error:
        sys.exit(f"error: {error}")
    print(f"Wrote {len(queries)} queries to {folder}", file=sys.stderr)


if __name__ == "__main__":
    main()
