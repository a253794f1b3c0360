"""Queries through psycopg2, psql, JDBC and pgbench."""

import io
import signal
import subprocess
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import psycopg2
import pytest

from harness import ENDLESS, PATIENCE, program, value, wait_until_running


def test_psycopg2(server):
    row = (True, -7, 0.1, Decimal("-1.50"), "it's \\ é", date(2024, 2, 29), time(1, 2, 3, 4))
    row += (datetime(2024, 1, 2, 3, 4, 5, 6, UTC), timedelta(-1, 2, 3), ["a,b", None], [], None)
    connection = psycopg2.connect(**server.parameters())
    cursor = connection.cursor()
    cursor.execute(
        "CREATE TABLE two (a BOOLEAN, b INTEGER, c FLOAT8, d NUMERIC(4, 2), e TEXT, f DATE, g TIME, "
        "h TIMESTAMPTZ, i INTERVAL, j TEXT[], k INTEGER[], l TEXT)"
    )
    cursor.executemany("INSERT INTO two VALUES %s", [[row]] * 2)
    connection.commit()
    with pytest.raises(psycopg2.errors.DivisionByZero):
        cursor.execute("DELETE FROM two; SELECT 1 / 0")
    connection.rollback()
    cursor.copy_to(data := io.StringIO(), "two")
    cursor.copy_from(io.StringIO(data.getvalue()), "two")
    with connection.cursor("named") as named:
        named.itersize = 3
        named.execute("SELECT * FROM two WHERE b = %s", [-7])
        assert list(named) == [row] * 4
    cursor.execute("SELECT %s", [b"\0\\\xff"])
    assert bytes(cursor.fetchone()[0]) == b"\0\\\xff"
    connection.close()


def test_psql_copies_both_ways(server):
    text = 'n,s\n1,"a,""b""\nc"\n2,\n3,""\n'
    (server.folder / "in.csv").write_text(text)
    script = (
        "CREATE TABLE copied (n INTEGER, s TEXT);\n"
        "\\copy copied FROM 'in.csv' CSV HEADER\n"
        "COPY copied FROM STDIN;\n4\td\n\\.\n"
        "\\copy (SELECT * FROM copied ORDER BY n) TO 'out.csv' WITH (FORMAT csv, HEADER)\n"
    )
    assert server.psql(input=script).stdout == "CREATE TABLE\nCOPY 3\nCOPY 1\nCOPY 4\n"
    assert (server.folder / "out.csv").read_text() == text + "4,d\n"


def test_psql_fetches_in_parts(server):
    script = "\\set FETCH_COUNT 2\nSELECT * FROM generate_series(1, 5);\n"
    assert server.psql("-At", input=script).stdout.split() == list("12345")


def test_ctrl_c_in_psql_cancels_the_query(server, connection):
    command = [program("psql"), "--no-psqlrc", "--set", "VERBOSITY=verbose", "-c", ENDLESS]
    with subprocess.Popen(
        command, env=server.client_environment(), stderr=subprocess.PIPE, text=True
    ) as psql:
        try:
            wait_until_running(connection, ENDLESS)
            psql.send_signal(signal.SIGINT)
            assert "ERROR:  57014" in psql.communicate(timeout=PATIENCE)[1]
        finally:
            psql.kill()


def test_jdbc(server):
    assert server.java("tools/Queries.java", ENDLESS).stdout == "ok\n"


@pytest.mark.parametrize("mode", ["simple", "extended", "prepared"])
def test_pgbench(server, connection, mode):
    connection.execute(
        "DROP TABLE IF EXISTS sales; CREATE TABLE sales (id SERIAL PRIMARY KEY, client INTEGER)"
    )
    script = (
        "INSERT INTO sales (client) VALUES (:client_id);\n"
        "BEGIN;\nINSERT INTO sales (client) VALUES (:client_id);\nCOMMIT;\n"
        # It divides by zero unless the client sees both of its rows.
        "SELECT 1 / (count(*) / 2 * (1 - count(*) % 2)) FROM sales WHERE client = :client_id;\n"
    )
    report = server.run("pgbench", "-n", "-M", mode, "-c", "8", "-t", "5", "-f", "-", input=script).stdout
    assert "processed: 40/40" in report
    assert value(connection, "SELECT count(DISTINCT id) FROM sales") == 80
    assert value(connection, "SELECT sum(client) FROM sales") == 10 * sum(range(8))
