"""Settings and the modes of transactions, as those commit and roll back. The answers are PostgreSQL 15's."""

import psycopg
import pytest

from harness import failure, value


@pytest.mark.parametrize(
    ("statements", "kept"),
    [
        ("BEGIN; SET {} = 'a'; COMMIT", "a"),
        ("BEGIN; SET {} = 'a'; ROLLBACK", "old"),
        ("BEGIN; RESET ALL; ROLLBACK", "old"),
        ("BEGIN; SELECT set_config('{}', 'a', false); ROLLBACK", "old"),
        ("BEGIN; SET {0} = 'a'; SET LOCAL {0} = 'b'; COMMIT", "a"),
        ("BEGIN; SET {0} = 'a'; COMMIT AND CHAIN; SET {0} = 'b'; ROLLBACK", "a"),
        ("BEGIN; SET {0} = 'a'; SAVEPOINT s; SET {0} = 'b'; ROLLBACK TO s; COMMIT", "a"),
        ("BEGIN; SAVEPOINT s; SET LOCAL {} = 'a'; ROLLBACK TO s", "old"),
        ("BEGIN; SET LOCAL {0} = 'a'; SAVEPOINT s; SET {0} = 'b'; ROLLBACK TO s", "a"),
        ("BEGIN; SET LOCAL {0} = 'a'; SAVEPOINT s; SET {0} = 'b'; ROLLBACK TO s; COMMIT", "old"),
    ],
)
def test_a_rollback_undoes_a_set(connection, statements, kept):
    for name in ["application_name", "app.tenant"]:
        connection.execute(f"ROLLBACK; SET {name} = 'old'")
        for statement in statements.format(name).split(";"):
            connection.execute(statement)
        assert value(connection, f"SHOW {name}") == kept


def test_the_session_acts_by_what_a_rollback_has_restored(connection):
    connection.execute("BEGIN; SET statement_timeout = 200; SET search_path = nowhere; ROLLBACK")
    connection.execute("SELECT pg_sleep(0.3)")
    assert value(connection, "SELECT current_schema()") == "public"
    connection.execute("BEGIN; SAVEPOINT s; SET TRANSACTION READ ONLY; ROLLBACK TO s")
    assert value(connection, "SHOW transaction_read_only") == "off"


def test_a_commit_that_fails_undoes_a_set(server, connection):
    connection.execute("CREATE TABLE taken (n INTEGER PRIMARY KEY)")
    connection.execute("BEGIN; SET application_name = 'a'; INSERT INTO taken VALUES (1)")
    with server.connect() as other:
        other.execute("INSERT INTO taken VALUES (1)")
    assert failure(connection, "COMMIT").sqlstate == "40001"
    assert value(connection, "SHOW application_name") == ""


def test_set_config_counts_once_its_statement_has_succeeded(connection):
    connection.execute("SELECT set_config('application_name', 'a', false)")
    assert connection.info.parameter_status("application_name") == "a"
    for last in [1, 50_000]:
        late = f"1 / ({last} - n) FROM generate_series(1, {last}) AS s(n)"
        failure(connection, f"SELECT set_config('application_name', 'b', false), {late}")
        assert value(connection, "SHOW application_name") == "a"
    both = connection.execute("SELECT set_config('application_name', 'c', true); SHOW application_name")
    assert both.nextset() and both.fetchall() == [("c",)]
    assert value(connection, "SHOW application_name") == "a"


def test_deferrable_is_taken_among_other_modes(connection):
    for begin in [
        "BEGIN READ ONLY DEFERRABLE",
        "START TRANSACTION NOT DEFERRABLE, READ ONLY",
        "BEGIN READ ONLY; SET TRANSACTION DEFERRABLE",
        "SET SESSION CHARACTERISTICS AS TRANSACTION DEFERRABLE, READ ONLY; COMMIT; BEGIN",
    ]:
        connection.execute(begin)
        assert value(connection, "SHOW transaction_read_only") == "on"
        connection.execute("ROLLBACK")
    connection.isolation_level, connection.deferrable = psycopg.IsolationLevel.SERIALIZABLE, True
    with connection.transaction():
        assert value(connection, "SHOW transaction_isolation") == "serializable"
