"""Simple and extended queries, transactions, cursors and cancelling. The answers are PostgreSQL 15's."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.pq import TransactionStatus

from harness import ENDLESS, failure, value, wait_until_running

SERIES = "SELECT n FROM generate_series(1, %s) AS s(n)"


@pytest.fixture(autouse=True)
def table(connection):
    connection.execute(
        "DROP TABLE IF EXISTS t; CREATE TABLE t (n INTEGER PRIMARY KEY CHECK (n > 0), s VARCHAR(3))"
    )


def stored(connection):
    return [n for (n,) in connection.execute("SELECT n FROM t ORDER BY n")]


@pytest.mark.parametrize("binary", [False, True], ids=["simple", "extended"])
def test_each_statement_has_its_tag(connection, binary):
    for sql, tag in [
        ("INSERT INTO t VALUES (1), (2), (3)", "INSERT 0 3"),
        ("with a AS (SELECT 4) insert INTO t (n) SELECT * FROM a RETURNING n", "INSERT 0 1"),
        ("/* ; */ UPDATE t SET s = ';' WHERE n > 1;", "UPDATE 3"),
        ("DELETE FROM t WHERE n > 9", "DELETE 0"),
        ("(VALUES (1), (2))", "SELECT 2"),
        ("START TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ WRITE", "START TRANSACTION"),
        ("CREATE TABLE u AS SELECT * FROM t", "SELECT 4"),
        ("CREATE UNIQUE INDEX i ON u (n)", "CREATE INDEX"),
        ("CREATE OR REPLACE VIEW v AS SELECT 1", "CREATE VIEW"),
        ("SAVEPOINT a", "SAVEPOINT"),
        ("TRUNCATE t", "TRUNCATE TABLE"),
        ("ROLLBACK TO a", "ROLLBACK"),
        ("RELEASE a", "RELEASE"),
        ("ABORT", "ROLLBACK"),
        ("BEGIN WORK", "BEGIN"),
        ("END", "COMMIT"),
        ("SET application_name = 'a'", "SET"),
        ("SHOW application_name", "SHOW"),
        ("EXPLAIN SELECT 1", "EXPLAIN"),
        ("PREPARE p (INTEGER) AS SELECT n FROM t WHERE n > $1", "PREPARE"),
        ("EXECUTE p (1 + 1)", "SELECT 2"),
        ("DEALLOCATE p", "DEALLOCATE"),
        ("DISCARD ALL", "DISCARD ALL"),
        ("-- nothing", None),
    ]:
        assert connection.execute(sql, binary=binary).statusmessage == tag, sql


@pytest.mark.parametrize("binary", [False, True], ids=["simple", "extended"])
def test_an_error_has_its_sqlstate_and_the_connection_goes_on(connection, binary):
    expected = {
        "SELEC 1": "42601",
        "SELECT 'open": "42601",
        "COMMIT 'open": "42601",
        "CLOSE ALL /* open": "42601",
        "SELECT * FROM absent": "42P01",
        "SELECT absent FROM t": "42703",
        "SELECT absent(1)": "42883",
        "SELECT n FROM t AS a, t AS b": "42702",
        "SELECT n, count(*) FROM t": "42803",
        "CREATE TABLE t (n INTEGER)": "42P07",
        "SELECT 1 / 0": "22012",
        "SELECT 2147483647::integer + 1::integer": "22003",
        "SELECT 'x'::integer": "22P02",
        "SELECT (SELECT * FROM generate_series(1, 2))": "21000",
        "INSERT INTO t VALUES (1), (1)": "23505",
        "INSERT INTO t VALUES (NULL)": "23502",
        "INSERT INTO t VALUES (0)": "23514",
        "INSERT INTO t VALUES (1, 'four')": "22001",
        "SAVEPOINT a": "25P01",
        "DECLARE c CURSOR FOR SELECT 1": "25P01",
        "FETCH c": "34000",
        "EXECUTE p": "26000",
        "SET absent = 1": "42704",
    }
    assert {sql: failure(connection, sql, binary=binary).sqlstate for sql in expected} == expected
    assert stored(connection) == []


def test_an_error_has_its_position_in_characters(connection):
    sql = "SELECT 'é';\nSELECT 'ü',\n  absent FROM t"
    assert int(failure(connection, sql).diag.statement_position) == sql.index("absent") + 1


def test_the_statements_of_one_query_succeed_or_fail_together(connection):
    cursor = connection.execute("INSERT INTO t VALUES (1) RETURNING n; SELECT count(*) + 1 FROM t")
    assert [each.fetchall() for each in cursor.results()] == [[(1,)], [(2,)]]
    failure(connection, "INSERT INTO t VALUES (2); SELECT 1 / 0; INSERT INTO t VALUES (3)")
    failure(connection, "INSERT INTO t VALUES (4); COMMIT; INSERT INTO t VALUES (5); SELECT 1 / 0")
    connection.execute("INSERT INTO t VALUES (6); BEGIN; INSERT INTO t VALUES (7)")
    assert connection.info.transaction_status == TransactionStatus.INTRANS
    connection.execute("ROLLBACK")
    assert stored(connection) == [1, 4]


def test_a_pipeline_succeeds_or_fails_up_to_each_sync(connection):
    insert = "INSERT INTO t VALUES (%s) RETURNING n"
    with connection.pipeline() as pipeline:
        cursors = [connection.execute(insert, [n]) for n in (1, 2)]
        assert [cursor.fetchone() for cursor in cursors] == [(1,), (2,)]
        pipeline.sync()
    with pytest.raises(psycopg.errors.UniqueViolation):
        connection.cursor().executemany(insert, [[3], [1], [4]])
    assert stored(connection) == [1, 2]


def test_a_prepared_statement_follows_its_table(connection):
    def rows():
        return connection.execute("SELECT * FROM t WHERE n >= %s LIMIT %s", [1, 5], prepare=True).fetchall()

    assert rows() == []
    connection.execute("INSERT INTO t VALUES (1, 'a')")
    assert rows() == [(1, "a")]
    connection.pgconn.exec_(b"ALTER TABLE t ADD COLUMN more INTEGER")
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        rows()


def test_parameters_take_the_types_of_their_places(connection):
    connection.pgconn.prepare(
        b"p", b"SELECT $3::uuid FROM t WHERE n = $1 AND s LIKE $2 AND n = ANY($4) LIMIT $5"
    )
    described = connection.pgconn.describe_prepared(b"p")
    assert [described.param_type(at) for at in range(described.nparams)] == [23, 25, 2950, 1007, 20]


@pytest.mark.parametrize("binary", [False, True], ids=["simple", "extended"])
def test_a_failed_transaction_takes_only_a_rollback(connection, binary):
    for sql in ["BEGIN", "INSERT INTO t VALUES (1)", "SAVEPOINT a", "INSERT INTO t VALUES (2)"]:
        connection.execute(sql, binary=binary)
    failure(connection, "SELEC", binary=binary)
    assert connection.info.transaction_status == TransactionStatus.INERROR
    assert failure(connection, "SELECT 1", binary=binary).sqlstate == "25P02"
    connection.execute("ROLLBACK TO SAVEPOINT a", binary=binary)
    assert stored(connection) == [1]
    failure(connection, "FETCH absent", binary=binary)
    assert connection.execute("COMMIT", binary=binary).statusmessage == "ROLLBACK"
    assert (connection.info.transaction_status, stored(connection)) == (TransactionStatus.IDLE, [])


def test_connections_have_their_own_transactions_and_settings(server, connection):
    connection.execute("INSERT INTO t VALUES (1)")
    with server.connect(autocommit=False, application_name="first") as other:
        other.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        other.execute("INSERT INTO t VALUES (2)")
        connection.execute("INSERT INTO t VALUES (3); SET application_name = 'second'")
        assert (stored(connection), stored(other)) == ([1, 3], [1, 2])
        assert [each.info.parameter_status("application_name") for each in (other, connection)] == [
            "first",
            "second",
        ]
        other.commit()
        assert stored(other) == [1, 2, 3]
        connection.execute("UPDATE t SET s = 'won'")
        with pytest.raises(psycopg.errors.SerializationFailure):
            other.execute("UPDATE t SET s = 'no'")
            other.commit()
        other.rollback()
        assert value(other, "SELECT count(*) FROM t WHERE s = 'won'") == 3


def test_of_those_who_insert_one_key_at_once_exactly_one_succeeds(server, connection):
    def insert_all(name):
        won = []
        with server.connect() as own:
            for n in range(1, 21):
                try:
                    won += own.execute("INSERT INTO t VALUES (%s, %s) RETURNING *", [n, name]).fetchall()
                except psycopg.errors.UniqueViolation:
                    continue
        return won

    with ThreadPoolExecutor(6) as threads:
        winners = sorted(row for won in threads.map(insert_all, "abcdef") for row in won)
    assert [n for n, _ in winners] == list(range(1, 21))
    assert connection.execute("SELECT * FROM t ORDER BY n").fetchall() == winners


@pytest.mark.parametrize("binary", [False, True])
def test_cursors_are_read_in_turns_from_their_own_snapshots(connection, binary):
    with (
        connection.transaction(),
        connection.cursor("a", binary=binary) as a,
        connection.cursor('b "1"') as b,
    ):
        a.execute(SERIES, [20_000])
        b.execute("SELECT count(*) FROM t")
        assert a.fetchmany(2) == [(1,), (2,)]
        connection.execute("INSERT INTO t VALUES (1)")
        assert b.fetchall() == [(0,)]
        a.scroll(5)
        assert a.fetchone() == (8,)
        a.scroll(8_000, mode="absolute")
        a.itersize = 3_000
        assert [n for (n,) in a] == list(range(8_001, 20_001))
        assert a.fetchone() is None


def test_only_a_held_cursor_outlives_its_transaction(connection):
    declare = "DECLARE {} NO SCROLL CURSOR {} FOR SELECT * FROM generate_series(1, 5)"
    connection.execute(f"BEGIN; {declare.format('a', '')}; {declare.format('b', 'WITH HOLD')}; COMMIT")
    connection.execute(f"BEGIN; {declare.format('c', 'WITH HOLD')}; ROLLBACK")
    assert [failure(connection, f"FETCH {name}").sqlstate for name in "ac"] == ["34000", "34000"]
    assert connection.execute("FETCH 2 FROM b").fetchall() == [(1,), (2,)]
    assert failure(connection, "FETCH PRIOR FROM b").sqlstate == "55000"


def test_a_rollback_to_a_savepoint_closes_the_cursors_since(connection):
    connection.execute("BEGIN; DECLARE a CURSOR FOR SELECT 1; SAVEPOINT s; INSERT INTO t VALUES (1)")
    connection.execute("SAVEPOINT later; DECLARE b CURSOR FOR SELECT n FROM t; RELEASE later; ROLLBACK TO s")
    assert value(connection, "FETCH a") == 1
    assert failure(connection, "FETCH b").sqlstate == "34000"
    connection.execute("ROLLBACK")


def test_a_series_that_no_list_holds_is_refused(connection):
    for bounds in ["1, 1000000000000", "0, -9000000000, -2"]:
        assert failure(connection, f"SELECT generate_series({bounds})").sqlstate == "54000"
    assert connection.execute("SELECT generate_series(1, -1000000000000)").fetchall() == []


def test_an_error_after_some_rows_is_not_lost(connection):
    sql = "SELECT 1 / (n - 900000) FROM generate_series(1, 1000000) AS s(n)"
    assert failure(connection, sql).sqlstate == "22012"
    assert value(connection, "SELECT 1") == 1


@pytest.mark.parametrize("sql", [ENDLESS, f"INSERT INTO t {ENDLESS}"])
def test_a_cancel_stops_one_statement(server, connection, sql):
    with server.connect() as busy, ThreadPoolExecutor() as threads:
        busy.cancel_safe()
        assert value(busy, "SELECT 1") == 1
        running = threads.submit(failure, busy, sql, binary=True)
        wait_until_running(connection, sql)
        busy.cancel_safe()
        assert running.result().sqlstate == "57014"
        assert stored(busy) == []


@pytest.mark.parametrize(
    "script", ["{}", "BEGIN; {}; COMMIT", "BEGIN ISOLATION LEVEL SERIALIZABLE; {}; COMMIT"]
)
def test_a_write_that_waits_for_another_can_time_out(server, connection, script):
    with server.connect() as busy, ThreadPoolExecutor() as threads:
        running = threads.submit(failure, busy, f"INSERT INTO t {ENDLESS}")
        wait_until_running(connection, f"INSERT INTO t {ENDLESS}")
        connection.execute("SET statement_timeout = 300")
        timed_out = failure(connection, script.format("INSERT INTO t VALUES (1)"))
        busy.cancel_safe()
        assert (timed_out.sqlstate, running.result().sqlstate) == ("57014", "57014")
        busy.execute("INSERT INTO t VALUES (2)")
        assert stored(busy) == [2]


def test_a_timeout_fails_the_statement_and_its_transaction(server):
    with server.connect(options="-c statement_timeout=500") as connection:
        connection.execute("BEGIN")
        error = failure(connection, ENDLESS)
        assert error.sqlstate == "57014" and "timeout" in str(error)
        assert connection.info.transaction_status == TransactionStatus.INERROR
        connection.execute("ROLLBACK")
