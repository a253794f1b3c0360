"""Basalt and DuckDB, each holding the same tables."""

import json
import os
import re
import select
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import duckdb

from dialects import MACROS, spelled
from tables import Table

TIMEOUT_SECONDS = 30
LONGEST_SCRIPT_SHOWN = 2000
ZONED = "TIMESTAMP WITH TIME ZONE"
Row = tuple[object, ...]


@dataclass(frozen=True)
class Rows:
    rows: list[Row]
    names: Sequence[str] = ()
    types: Sequence[str] = ()
    """Only DuckDB gives these."""


@dataclass(frozen=True)
class Error:
    message: str


Outcome = Rows | Error


class LoadError(Exception):
    """Basalt refused the tables."""


class Basalt:
    """One process runs statements until an error ends it. The next finds the tables on disk, or else runs
    `replay` to make them again."""

    def __init__(self, binary: Path, tables: Sequence[Table], on_disk: bool = True) -> None:
        self.binary = binary
        self.on_disk = on_disk
        self.folder = tempfile.TemporaryDirectory(prefix="basalt-differential-")
        self.process: subprocess.Popen[bytes] | None = None
        self.replay: list[str] = []
        script = "\n".join(statement for table in tables for statement in table.statements())
        if isinstance(outcome := self.write(script, "cpu"), Error):
            self.close()
            raise LoadError(f"{outcome.message}\n{spelled(script)[:LONGEST_SCRIPT_SHOWN]}")

    def write(self, script: str, device: str) -> Outcome:
        """Statements that have no rows."""
        outcome = self.run(f"{script}\nSELECT 1;", device)
        if isinstance(outcome, Rows) and not self.on_disk:
            self.replay.append(script)
        return outcome

    def run(self, script: str, device: str) -> Outcome:
        """The script must end in its only query."""
        log = Path(self.folder.name, "errors")
        script = f"SET basalt.device = '{device}';\n{script}\n"
        if self.process is None:
            script = "\n".join([*self.replay, script])
            database = [Path(self.folder.name, "database")] if self.on_disk else []
            command: list[str | Path] = [self.binary, *database, "--device", "both", "--format", "json"]
            environment = {"BASALT_EMULATED_GPUS": "1", **os.environ}
            with log.open("wb") as errors:
                pipe = subprocess.PIPE
                self.process = subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, stderr=errors, env=environment
                )
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.write(spelled(script).encode())
            self.process.stdin.flush()

        output = bytearray()
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while output != b"[]\n" and not output.endswith(b"\n]\n"):
            if not select.select([self.process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
                self.stop()
                return Error(f"no answer in {TIMEOUT_SECONDS} seconds")
            if not (chunk := os.read(self.process.stdout.fileno(), 1 << 16)):
                status = self.process.wait()
                self.stop()
                message = log.read_text(encoding="utf-8", errors="replace").split("\n --> ")[0]
                message = re.sub(r"(?m)^note: .*\n", "", message).strip()
                return Error(
                    message.removeprefix("error: ") if status == 1 else f"status {status}: {message}"
                )
            output += chunk
        records = json.loads(output, parse_float=Decimal)
        return Rows([tuple(record.values()) for record in records], list(records[0]) if records else [])

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def close(self) -> None:
        self.stop()
        self.folder.cleanup()


class DuckDb:
    def __init__(self, tables: Sequence[Table]) -> None:
        self.tables = tables
        self.connect()

    def connect(self) -> None:
        self.connection = duckdb.connect(config={"threads": 1, "memory_limit": "1GB", "temp_directory": ""})
        self.connection.execute("SET default_null_order = 'postgres'; SET integer_division = true")
        self.connection.execute("SET TimeZone = 'UTC';" + "".join(f"CREATE MACRO {m};" for m in MACROS))
        for table in self.tables:
            self.connection.execute(spelled("\n".join(table.statements()), for_duckdb=True))

    def run(self, statement: str) -> Outcome:
        timer = threading.Timer(TIMEOUT_SECONDS, self.connection.interrupt)
        timer.start()
        try:
            if (result := self.connection.sql(spelled(statement, for_duckdb=True))) is None:
                return Rows([])
            names, types = result.columns, [str(ty) for ty in result.types]
            if ZONED in types:
                # Python would need another package for these.
                plain = (f"#{n}" + "::TIMESTAMP" * (ty == ZONED) for n, ty in enumerate(types, 1))
                result = result.project(", ".join(plain))
            return Rows(result.fetchall(), names, types)
        except duckdb.Error as error:
            if isinstance(error, duckdb.InternalException | duckdb.FatalException):
                self.connect()
            return Error(str(error).split("\n")[0])
        finally:
            timer.cancel()

    def run_unoptimized(self, query: str) -> Outcome:
        self.connection.execute("PRAGMA disable_optimizer")
        outcome = self.run(query)
        self.connection.execute("PRAGMA enable_optimizer")
        return outcome

    def close(self) -> None:
        self.connection.close()
