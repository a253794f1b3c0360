"""Runs a history on each device and in DuckDB, and shrinks one that shows a fault."""

import re
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from engines import Basalt, DuckDb, Error, Outcome, Rows
from results import same
from shrink import edits
from verdict import WRONG_ANSWER, Fault, Verdict, generalized, is_data_error, judged
from writes import CONSTRAINT_ERROR, RETURNING, Action, History, Step

DEVICES = ("cpu", "both")
UPDATED_TABLE = re.compile(r"UPDATE ((?:\w+\.)?(\w+))")


@dataclass(frozen=True)
class Ending:
    history: History
    """Up to the step that the verdict is on."""
    verdict: Verdict


def write(step: Step, basalt: Basalt, device: str) -> Outcome:
    text = str(step.statement)
    if step.action == Action.WRITE:
        return basalt.write(text, device)
    outcome = basalt.run(text, device)
    if isinstance(outcome, Rows) and not basalt.on_disk:
        basalt.replay.append(text.replace(RETURNING, ""))
    return outcome


def judge_write(step: Step, expected: Outcome, ours: dict[str, Outcome]) -> Verdict:
    outcomes = {"DuckDB": expected, **ours}
    if any(map(is_data_error, outcomes.values())) and (step.statement.may_fail() or is_data_error(expected)):
        return Verdict(outcomes, excuse="a history ended at an overflow or a zero")
    if isinstance(expected, Error) and not expected.message.startswith(CONSTRAINT_ERROR):
        return Verdict(outcomes, excuse="a history ended where DuckDB refused a statement")
    for device, outcome in ours.items():
        if isinstance(outcome, Rows):
            if isinstance(expected, Error):
                return Verdict(outcomes, Fault(device, "an answer in place of a broken constraint"))
            if step.action == Action.RETURNING and not same(expected, outcome, is_ordered=False):
                return Verdict(outcomes, Fault(device, WRONG_ANSWER))
        elif isinstance(expected, Rows) or "violates" not in outcome.message:
            return Verdict(outcomes, Fault(device, generalized(outcome.message)))
    return Verdict(outcomes)


def is_unique(keys: Outcome) -> bool:
    if isinstance(keys, Error):
        return False
    whole = [row for row in keys.rows if None not in row]
    return len(set(whole)) == len(whole)


class Player:
    """Each device has a database of its own."""

    def __init__(self, binary: Path, history: History) -> None:
        self.duckdb = DuckDb(history.tables)
        self.basalts = {device: Basalt(binary, history.tables, history.on_disk) for device in DEVICES}
        self.in_transaction = False

    def play(self, step: Step) -> Verdict:
        text = str(step.statement)
        if step.action == Action.REOPEN:
            self.restart()
            return Verdict({})
        # After a failure, DuckDB's transaction would not tell them.
        keys = self.key_queries(text)
        expected = self.duckdb.run(text)
        if step.action == Action.QUERY:
            ours = {device: basalt.run(text, device) for device, basalt in self.basalts.items()}
            verdict = judged(step.statement, expected, ours, self.duckdb)
        else:
            ours = {device: write(step, basalt, device) for device, basalt in self.basalts.items()}
            verdict = judge_write(step, expected, ours)
            if keys and self.keys_only_crossed(verdict, keys):
                return Verdict(
                    verdict.outcomes, excuse="a history ended where keys met only during an UPDATE"
                )
            self.in_transaction = text == "BEGIN;" or (
                self.in_transaction and text not in ("COMMIT;", "ROLLBACK;")
            )
        if any(isinstance(outcome, Error) for outcome in verdict.outcomes.values()):
            if step.action == Action.QUERY and self.in_transaction:
                return replace(verdict, excuse="a history ended at a query that failed in a transaction")
            self.restart()
        return replace(verdict, excuse=None) if step.action == Action.QUERY else verdict

    def key_queries(self, statement: str) -> list[str]:
        """For an UPDATE, a query of the values of each of its table's keys."""
        if not (table := UPDATED_TABLE.match(statement)):
            return []
        keys = self.duckdb.run(
            "SELECT array_to_string(constraint_column_names, ', ') FROM duckdb_constraints() "
            f"WHERE table_name = '{table[2]}' AND constraint_type IN ('PRIMARY KEY', 'UNIQUE')"
        )
        return [f"SELECT {key} FROM {table[1]};" for (key,) in keys.rows] if isinstance(keys, Rows) else []

    def keys_only_crossed(self, verdict: Verdict, key_queries: list[str]) -> bool:
        """Whether DuckDB alone met a duplicate key, and none is there now that the statement has ended."""
        expected = verdict.outcomes["DuckDB"]
        if not (isinstance(expected, Error) and "duplicate key" in expected.message.lower()):
            return False
        return all(
            isinstance(verdict.outcomes[device], Rows)
            and all(is_unique(basalt.run(query, device)) for query in key_queries)
            for device, basalt in self.basalts.items()
        )

    def restart(self) -> None:
        """An error ends Basalt's process, and so its transaction."""
        for basalt in self.basalts.values():
            basalt.stop()
            basalt.replay += ["ROLLBACK;"] if self.in_transaction and not basalt.on_disk else []
        if self.in_transaction:
            self.duckdb.run("ROLLBACK")
        self.in_transaction = False

    def close(self) -> None:
        self.duckdb.close()
        for basalt in self.basalts.values():
            basalt.close()


def play(binary: Path, history: History) -> Ending:
    """To the end, or until the engines may no longer hold the same rows."""
    with closing(Player(binary, history)) as player:
        for count, step in enumerate(history.steps, 1):
            verdict = player.play(step)
            if verdict.fault or verdict.excuse:
                return Ending(replace(history, steps=history.steps[:count]), verdict)
    return Ending(history, Verdict({}))


def smaller(history: History) -> Iterator[History]:
    steps = history.steps
    yield replace(history, steps=[s for s in steps[:-1] if s.action != Action.QUERY] + steps[-1:])
    for place in reversed(range(len(steps) - 1)):
        yield replace(history, steps=steps[:place] + steps[place + 1 :])
    for place, step in reversed(list(enumerate(steps))):
        root = step.statement.node
        for edit in (edit for node in root.walk() for edit in edits(root, node)):
            simpler = replace(step, statement=replace(step.statement, node=root.replacing(edit)))
            if str(simpler.statement) != str(step.statement):
                yield replace(history, steps=[*steps[:place], simpler, *steps[place + 1 :]])


def shrink(binary: Path, ending: Ending, seconds: float) -> Ending:
    deadline, tried = time.monotonic() + seconds, set()
    candidates = smaller(ending.history)
    while time.monotonic() < deadline and (candidate := next(candidates, None)):
        if (text := tuple(str(step.statement) for step in candidate.steps)) not in tried:
            tried.add(text)
            if (other := play(binary, candidate)).verdict.fault == ending.verdict.fault:
                ending, candidates = other, smaller(other.history)
    return ending
