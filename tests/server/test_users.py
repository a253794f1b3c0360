"""Further users, and what they may do."""

import base64
import fcntl
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import BASALT, failure, refused_login, refused_start, value, wait_until, wait_until_running

SLEEP = "SELECT pg_sleep(600)"


@pytest.fixture(scope="module", autouse=True)
def shop(server):
    (server.files / "more.csv").write_text("n\n7\n")
    with server.connect() as connection:
        connection.execute(
            "CREATE TABLE t (n SERIAL); INSERT INTO t DEFAULT VALUES; CREATE VIEW v AS SELECT n FROM t"
        )
        connection.execute("CREATE USER reader PASSWORD 'r' READ ONLY; CREATE USER writer WITH PASSWORD 'w'")


@pytest.fixture
def reader(server):
    with server.connect(user="reader", password="r") as connection:
        yield connection


WRITES = [
    "INSERT INTO t VALUES (2)",
    "INSERT INTO t VALUES (2) RETURNING n",
    "WITH s AS (SELECT 2) INSERT INTO t SELECT * FROM s",
    "UPDATE t SET n = 2",
    "DELETE FROM t",
    "TRUNCATE t",
    "CREATE TABLE u (n INTEGER)",
    "CREATE TABLE u AS SELECT 1",
    "CREATE OR REPLACE VIEW v AS SELECT 2 AS n",
    "CREATE SCHEMA s",
    "CREATE UNIQUE INDEX one ON t (n)",
    "SELECT nextval('t_n_seq')",
    "ALTER TABLE t ADD COLUMN m INTEGER",
    "DROP VIEW v",
    "DROP TABLE t CASCADE",
    "COPY t FROM 'files/more.csv'",
    "COPY t TO 'files/out.csv'",
    "COPY (SELECT n, n AS m FROM t) TO 'files/out' (PARTITION_BY (m))",
    "FROM read_csv('files/more.csv', rejects = 'files/out.csv')",
]
# These may be refused as unsupported, before it matters who asks.
HIDDEN_WRITES = [
    "WITH gone AS (DELETE FROM t RETURNING n) SELECT * FROM gone",
    "EXPLAIN ANALYZE INSERT INTO t VALUES (2)",
    "EXPLAIN ANALYZE WITH s AS (SELECT 2) DELETE FROM t",
    "SELECT * INTO u FROM t",
    "COPY (DELETE FROM t RETURNING n) TO STDOUT",
]


def check_unchanged(server, connection):
    assert connection.execute("SELECT * FROM t, v").fetchall() == [(1, 1)]
    assert connection.execute("SHOW TABLES").fetchall() == [("t",), ("v",)]
    assert [file.name for file in server.files.iterdir()] == ["more.csv"]


@pytest.mark.parametrize("sql", WRITES + HIDDEN_WRITES)
def test_a_read_only_user_changes_nothing(server, reader, sql):
    for prepare in (False, True):
        sqlstate = failure(reader, sql, prepare=prepare).sqlstate
        assert sqlstate == "25006" or (sqlstate and sql in HIDDEN_WRITES)
    check_unchanged(server, reader)


@pytest.mark.parametrize(
    "attempt",
    [
        "BEGIN READ WRITE",
        "BEGIN; SET TRANSACTION READ WRITE",
        "SET default_transaction_read_only = off",
        "BEGIN; SET transaction_read_only = off",
        "SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE",
        "SET ROLE basalt",
        "SET SESSION AUTHORIZATION basalt",
        "RESET ALL",
        "DISCARD ALL",
        "ALTER USER reader READ WRITE",
    ],
)
def test_nothing_makes_a_read_only_user_a_writer(server, reader, attempt):
    try:
        reader.execute(attempt)
    except psycopg.Error:
        reader.execute("ROLLBACK")
    assert failure(reader, "INSERT INTO t VALUES (%s)", [2]).sqlstate == "25006"
    reader.execute("COMMIT")
    check_unchanged(server, reader)


def test_a_read_only_user_copies_out_but_not_in(server, reader):
    login = {"PGUSER": "reader", "PGPASSWORD": "r"}
    assert server.psql("-c", r"\copy t TO stdout", **login).stdout == "1\n"
    assert (
        "is read-only"
        in server.psql("-c", r"\copy t FROM files/more.csv CSV HEADER", check=False, **login).stderr
    )
    assert value(reader, "FROM 'files/more.csv'") == 7
    check_unchanged(server, reader)


def test_the_catalog_tells_who_may_write(reader):
    rights = ["'t', 'select'", "'t', 'insert'", "'writer', 't', 'insert'"]
    sql = "SELECT " + ", ".join(f"has_table_privilege({right})" for right in rights)
    assert reader.execute(sql).fetchone() == (True, False, True)


def test_a_read_only_session_draws_no_number_and_changes_no_user(connection):
    connection.execute("SET default_transaction_read_only = on")
    for sql in ("SELECT nextval('t_n_seq')", "CREATE USER eve"):
        assert failure(connection, sql).sqlstate == "25006"


def test_only_basalt_manages_users_and_shared_settings(server, connection):
    with server.connect(user="writer", password="w") as writer:
        writer.execute("CREATE TABLE own (n INTEGER); DROP TABLE own; RESET ALL")
        for sql in [
            "CREATE USER eve PASSWORD 'e'",
            "ALTER USER reader PASSWORD 'e'",
            "ALTER USER writer READ ONLY",
            "ALTER USER basalt PASSWORD 'e'",
            "DROP USER reader",
            "SET basalt.gpu_memory = '1MB'",
            "RESET basalt.gpu_memory",
        ]:
            assert failure(writer, sql).sqlstate == "42501", sql
    at_login = refused_login(server, user="writer", password="w", options="-c basalt.gpu_memory=1MB")
    assert "permission denied" in at_login and value(connection, "SHOW basalt.gpu_memory") == "default"
    connection.execute("SET basalt.gpu_memory = DEFAULT")
    assert "BASALT_PASSWORD" in str(failure(connection, "DROP USER basalt"))


def test_a_change_counts_at_once_for_those_who_are_logged_in(server, connection):
    connection.execute("CREATE USER \"Ana B\" PASSWORD 'it''s'")
    with server.connect(user="Ana B", password="it's") as ana:
        ana.execute("DELETE FROM t WHERE false")
        connection.execute('ALTER USER "Ana B" READ ONLY')
        assert failure(ana, "DELETE FROM t WHERE false").sqlstate == "25006"
        connection.execute('DROP USER "Ana B"; CREATE USER "Ana B" PASSWORD \'new\'')
        assert "has been dropped" in str(failure(ana, "SELECT * FROM t"))
    assert "authentication failed" in refused_login(server, user="Ana B", password="it's")
    connection.execute('ALTER ROLE "Ana B" PASSWORD NULL')
    assert "authentication failed" in refused_login(server, user="Ana B", password="new")


def test_a_user_changes_their_own_password_with_psql(server, connection):
    connection.execute("CREATE USER ben PASSWORD 'old' READ ONLY")
    server.psql("-c", r"\password", input="newer\nnewer\n", PGUSER="ben", PGPASSWORD="old")
    with server.connect(user="ben", password="newer") as ben:
        assert failure(ben, "DELETE FROM t").sqlstate == "25006"
    assert "authentication failed" in refused_login(server, user="ben", password="old")


def test_changes_to_users_are_part_of_a_transaction(server):
    with server.connect(autocommit=False) as connection:
        connection.execute("CREATE USER undone PASSWORD 'p'")
        connection.rollback()
        connection.execute("CREATE USER kept PASSWORD 'first'; ALTER USER kept PASSWORD 'p'")
        connection.execute("SAVEPOINT s; DROP USER kept; ROLLBACK TO s")
        refused_login(server, user="kept", password="p")
        connection.commit()
    server.connect(user="kept", password="p").close()
    refused_login(server, user="undone", password="p")


def verifier(salt):
    salt, key = (base64.b64encode(bytes(size)).decode() for size in (salt, 32))
    return f"SCRAM-SHA-256$4096:{salt}${key}:{key}"


@pytest.mark.parametrize(
    ("sql", "sqlstate"),
    [
        ("CREATE USER reader PASSWORD 'hush'", "42710"),
        ("ALTER USER nobody PASSWORD 'hush'", "42704"),
        ("DROP USER writer, nobody", "42704"),
        ("CREATE USER eve 'hush'", "42601"),
        ("CREATE USER eve PASSWORD hush", "42601"),
        ("CREATE USER eve PASSWORD 'hush", "42601"),
        ("CREATE USER eve PASSWORD 'hush' SUPERUSER", "42601"),
        ("CREATE USER eve PASSWORD 'SCRAM-SHA-256$hush'", "22023"),
        pytest.param(f"ALTER USER reader PASSWORD '{verifier(salt=300)}'", "22023", id="a long salt"),
        ("CREATE USER eve PASSWORD ''", "22023"),
        (f"CREATE USER eve PASSWORD 'md5{'0' * 32}'", "0A000"),
        (f"CREATE USER {'e' * 64}", "22023"),
    ],
)
def test_a_mistake_changes_nothing_and_quotes_no_password(server, connection, sql, sqlstate):
    before = (server.database / "users.json").read_text()
    error = failure(connection, sql)
    assert error.sqlstate == sqlstate and "hush" not in error.diag.message_primary
    assert (server.database / "users.json").read_text() == before


def test_only_basalt_sees_the_text_of_other_users_statements(server, connection, reader):
    listing = "SELECT sql FROM basalt_queries ORDER BY id"
    with server.connect(user="writer", password="w") as writer, ThreadPoolExecutor() as threads:
        running = threads.submit(failure, writer, SLEEP)
        try:
            wait_until_running(connection, SLEEP)
            assert reader.execute(listing).fetchall() == [(None,), (listing,)]
        finally:
            writer.cancel_safe()
        assert running.result().sqlstate == "57014"


def test_nobody_sees_more_than_the_start_of_a_statement_about_users(server, connection):
    with (server.database / "users.lock").open() as lock, ThreadPoolExecutor() as threads:
        # The statement waits for this, as it would for another process's change.
        fcntl.flock(lock, fcntl.LOCK_EX)
        threads.submit(connection.execute, "/* new */ create user cy password 'hush'")
        try:
            others = "SELECT sql FROM basalt_queries WHERE sql NOT LIKE 'SELECT%'"
            with server.connect() as other:
                [(seen,)] = wait_until(lambda: other.execute(others).fetchall())
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)
    assert seen.endswith("create user")


def test_users_are_kept_privately_beside_the_tables(start, tmp_path):
    def basalt(*arguments):
        subprocess.run([BASALT, *arguments], check=True, capture_output=True)

    database, users = tmp_path / "db", tmp_path / "db/users.json"
    basalt(database, "-c", "DROP USER IF EXISTS ana; CREATE USER ana PASSWORD 'hush-hush'")
    basalt(database, "-c", "CREATE TABLE t AS SELECT 1; DROP TABLE t")
    basalt("check", database)
    assert stat.S_IMODE(users.stat().st_mode) == 0o600
    assert "SCRAM-SHA-256$4096:" in users.read_text() and "hush-hush" not in users.read_text()
    start().connect(user="ana", password="hush-hush").close()
    users.write_text(users.read_text()[:-9])
    assert f"{users} is damaged" in refused_start(tmp_path, "--listen", "0")
