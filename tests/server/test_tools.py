"""Browsing a database with psql, JDBC and asyncpg.

The `.txt` files in `tools/` are what the same clients print for PostgreSQL 15, in a database `basalt`
with the locale C that has had `schema.sql` run, and whose schema `public` is owned by the user `basalt`.
"""

import asyncio
import json
import os
import pty
import select
import shutil
import subprocess
from pathlib import Path

import asyncpg
import pytest

from harness import PATIENCE, ROOT, failure, program, value

TOOLS = Path(__file__).parent / "tools"


@pytest.fixture(scope="module", autouse=True)
def tables(server):
    server.psql("--file", TOOLS / "schema.sql")


def words(text):
    """Without what differs between releases of psql: titles, widths, and columns that are added to `\\l`."""
    lines = [[cell.strip() for cell in line.split("|")] for line in text.splitlines()]
    kept = [line for line in lines if not line[0].startswith(("List of", "--", "Did not find"))]
    return [line[:3] if "UTF8" in line or "Encoding" in line else line for line in kept]


def test_psql_describes_as_it_does_for_postgresql(server):
    printed = server.psql("--quiet", "--file", TOOLS / "browse.psql").stdout
    assert words(printed) == words((TOOLS / "browse.txt").read_text())


def test_psql_lists_sizes_and_users(server, connection):
    connection.execute("CREATE TABLE sales.numbers AS SELECT random() FROM generate_series(1, 10000)")
    size = value(connection, "SELECT pg_size_pretty(pg_table_size('sales.numbers'))")
    assert size.endswith(" kB") and f"|permanent|heap|{size}|" in server.psql("-Atc", r"\dt+ sales.n*").stdout
    assert "|pg_default|" in server.psql("-Atc", r"\l+").stdout
    connection.execute("DROP TABLE sales.numbers")

    connection.execute("CREATE USER ada")
    users = [line.split("|")[:2] for line in server.psql("-Atc", r"\du").stdout.splitlines()]
    assert users == [["ada", ""], ["basalt", "Superuser, Create role"]]


@pytest.mark.parametrize(
    ("typed", "completed"),
    [("SELECT * FROM peo", "ple "), (r'\d sales."Or', 'ders" '), ("UPDATE people SET em", "ail ")],
)
def test_psql_completes_names(server, typed, completed):
    terminal, child = pty.openpty()
    shell = subprocess.Popen(
        [program("psql"), "--no-psqlrc"],
        env=server.client_environment(TERM="xterm", PSQL_HISTORY=os.devnull),
        stdin=child,
        stdout=child,
        stderr=child,
    )

    def read_until(end):
        shown = b""
        while end.encode() not in shown:
            assert select.select([terminal], [], [], PATIENCE)[0], shown
            shown += os.read(terminal, 4096)

    try:
        read_until("basalt=# ")
        os.write(terminal, typed.encode() + b"\t")
        read_until(completed)
    finally:
        shell.kill()
        shell.wait()
        os.close(terminal)
        os.close(child)


def test_jdbc_reads_the_metadata_that_it_does_for_postgresql(server):
    assert server.java("tools/Metadata.java").stdout == (TOOLS / "Metadata.txt").read_text()


def test_asyncpg_learns_the_types_of_arrays_and_resets_a_pool(server):
    async def ask():
        async with asyncpg.create_pool(server.url(), min_size=1, max_size=1) as pool:
            sql = "SELECT $1::integer[], $2::oid[]"
            return [tuple(await pool.fetchrow(sql, [1, -2], [2**32 - 1, None])) for _ in range(2)]

    assert asyncio.run(ask()) == [([1, -2], [2**32 - 1, None])] * 2


def test_a_name_may_start_with_the_database_or_rely_on_the_path(connection):
    orders = 'basalt.sales."Orders"'
    with connection.transaction(force_rollback=True):
        connection.execute(f"INSERT INTO {orders} VALUES (1, 2, 3)")
        sql = f'SELECT "Orders".n, people.id FROM {orders} LEFT JOIN basalt.public.people ON true'
        assert connection.execute(sql).fetchall() == [(2, None)]
    assert "other.public.people" in str(failure(connection, "SELECT * FROM other.public.people"))
    connection.execute("SET search_path = information_schema")
    assert value(connection, "SELECT table_type FROM tables WHERE table_name = 'adults'") == "VIEW"


def test_a_database_of_format_2_is_served_and_keeps_its_format(start, tmp_path):
    database = shutil.copytree(ROOT / "crates/store/tests/fixtures/format-2", tmp_path / "db")
    server = start()
    assert '"sales_price_check" CHECK (price > 0)' in server.psql("-c", r"\d shop.sales").stdout
    server.psql("-c", "CREATE USER ana PASSWORD 'a' READ ONLY; CREATE TABLE numbered (id SERIAL)")
    with server.connect(user="ana", password="a") as ana:
        assert value(ana, "SELECT sum(total) FROM takings") == sum(range(1, 301)) + 0.5
    assert json.loads((database / "manifest.json").read_text())["format"] == 2


def test_computed_columns_have_the_names_that_postgresql_gives(connection):
    sql = "SELECT count(*), max(age)::text, 1 + 1, '1'::integer, (SELECT min(id) FROM people) FROM people"
    names = [column.name for column in connection.execute(sql).description]
    assert names == ["count", "max", "?column?", "int4", "min"]
    sql = "SELECT sum(age * %s), sum(%s), %s, %s, %s::bigint, date '2024-02-29' FROM people"
    names = [column.name for column in connection.execute(sql, [1, 2, 3, 4, 5]).description]
    assert names == ["sum", "sum", "?column?", "?column?", "int8", "date"]
