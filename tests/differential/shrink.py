"""Makes a failing case smaller for as long as it fails in the same way."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from queries import Query
from tables import Kind, Table
from tree import NOTHING, Node, sql
from verdict import Judge, Verdict

MANY_ROWS = 100


@dataclass(frozen=True)
class Case:
    tables: list[Table]
    query: Query
    verdict: Verdict


def edits(root: Node, node: Node) -> Iterator[dict[Node, Node]]:
    if node.tag is not None:
        yield {other: NOTHING for other in root.walk() if other.tag == node.tag}
    if node.role is not None and node.children:
        if node.role == Kind.BOOLEAN:
            yield {node: sql("TRUE")}
        heirs = {str(heir): heir for heir in node.walk() if heir.role == node.role and heir is not node}
        yield from ({node: heirs[text]} for text in sorted(heirs, key=len)[:8])


def mentions(query: Query, name: str) -> bool:
    return re.search(rf"\b{name}\b", str(query)) is not None


class Shrinker:
    def __init__(self, binary: Path, case: Case, seconds: float) -> None:
        self.binary = binary
        self.case = case
        self.deadline = time.monotonic() + seconds

    def shrink(self) -> Case:
        before = None
        while before is not self.case and self.has_time():
            before = self.case
            self.drop_unused()
            # Large tables make every later step slow.
            for index in range(len(self.case.tables)):
                self.shrink_rows(index, max(MANY_ROWS, len(self.case.tables[index].rows) // 4))
            self.shrink_query()
            self.drop_unused()
            for index in range(len(self.case.tables)):
                self.shrink_rows(index, 1)
        return self.case

    def has_time(self) -> bool:
        return time.monotonic() < self.deadline

    def accepts(self, judge: Judge, tables: list[Table], query: Query) -> bool:
        verdict = judge.judge(query)
        if verdict.fault == self.case.verdict.fault:
            self.case = Case(tables, query, verdict)
        return self.case.verdict is verdict

    def accepts_tables(self, tables: list[Table]) -> bool:
        with Judge(self.binary, tables) as judge:
            return self.accepts(judge, tables, self.case.query)

    def shrink_query(self) -> None:
        """Top down, so that large parts go first. An edit that breaks the query is refused by DuckDB."""
        tried = {str(self.case.query)}
        position = 0
        with Judge(self.binary, self.case.tables) as judge:
            while self.has_time() and position < len(nodes := list(self.case.query.node.walk())):
                for edit in edits(nodes[0], nodes[position]):
                    query = replace(self.case.query, node=nodes[0].replacing(edit))
                    if str(query) not in tried and self.accepts(judge, self.case.tables, query):
                        tried.add(str(query))
                        break
                    tried.add(str(query))
                else:
                    position += 1

    def drop_unused(self) -> None:
        query, tables = self.case.query, []
        for table in self.case.tables:
            if mentions(query, table.name):
                kept = [i for i, column in enumerate(table.columns) if mentions(query, column.name)] or [0]
                rows = tuple(tuple(row[i] for i in kept) for row in table.rows)
                tables.append(replace(table, columns=tuple(table.columns[i] for i in kept), rows=rows))
        if tables != self.case.tables:
            self.accepts_tables(tables)

    def shrink_rows(self, index: int, shortest: int) -> None:
        """Tries without all the rows, then without each half, each quarter and so on."""
        length = len(self.case.tables[index].rows)
        while length >= shortest:
            start = 0
            while self.has_time() and start < len((table := self.case.tables[index]).rows):
                tables = list(self.case.tables)
                tables[index] = replace(table, rows=table.rows[:start] + table.rows[start + length :])
                if not self.accepts_tables(tables):
                    start += length
            length //= 2
