"""A server whose large queries run on workers. `tests/cluster` has the cluster's own tests."""

import json
import subprocess

import pytest

from harness import BASALT, PATIENCE, environment, failure, value, wait_until

SECRET = "made-up secret"
GROUPS = "SELECT count(*) FROM (SELECT DISTINCT k FROM sales)"


class Worker:
    def __init__(self, log_file):
        self.log_file = log_file
        command = [BASALT, "worker", "--listen=0", "--device=cpu", "--log-format=json", "--log-level=debug"]
        with log_file.open("w") as log:
            self.process = subprocess.Popen(
                command, env=environment(BASALT_CLUSTER_SECRET=SECRET), stdin=subprocess.DEVNULL, stderr=log
            )

    def events(self, message):
        events = map(json.loads, self.log_file.read_text().split("\n")[:-1])
        return [event for event in events if event["message"] == message]

    def address(self):
        return wait_until(lambda: self.events("listening"))[0]["address"]


@pytest.fixture
def workers(tmp_path):
    workers = [Worker(tmp_path / f"worker-{number}.log") for number in range(2)]
    yield workers
    for worker in workers:
        worker.process.kill()
        worker.process.wait()
        assert not worker.events("panic") and SECRET not in worker.log_file.read_text()


@pytest.fixture
def server(start, workers):
    addresses = ",".join(worker.address() for worker in workers)
    server = start("--workers", addresses, "--split-rows=50", "--device=cpu", BASALT_CLUSTER_SECRET=SECRET)
    with server.connect() as connection:
        connection.execute("CREATE TABLE sales (id SERIAL, k INT)")
        connection.execute("INSERT INTO sales (k) SELECT i % 97 FROM generate_series(1, 1000) AS s(i)")
    return server


def test_a_client_is_told_of_a_lost_worker_and_still_answered(server, workers, connection):
    notices = []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    assert connection.execute("SELECT sum(id) FROM sales WHERE id <= %s", [100]).fetchone() == (5050,)
    assert all(worker.events("task ended") for worker in workers) and not notices

    workers[0].process.terminate()
    assert workers[0].process.wait(PATIENCE) == 0 and workers[0].events("stopped")
    assert value(connection, GROUPS) == 97
    assert len(notices) == 1 and f"the worker {workers[0].address()} is left out" in notices[0]
    assert server.events("lost a worker")[0]["worker"] == workers[0].address()
    assert SECRET not in server.log()


def test_an_error_keeps_its_code_and_its_values_stay_out_of_the_logs(server, workers, connection):
    error = failure(connection, "SELECT sum(('private ' || k)::INT) FROM sales")
    assert error.sqlstate == "22P02" and "private" in str(error)
    ended = [event for worker in workers for event in worker.events("task ended")]
    assert any(event["sqlstate"] == "22P02" for event in ended)
    assert "private" not in server.log() + "".join(worker.log_file.read_text() for worker in workers)


def test_a_timeout_stops_the_workers(connection):
    connection.execute("SET statement_timeout = '300ms'")
    endless = "SELECT count(*) FROM sales a, sales b, sales c, sales d WHERE (a.k * b.k + c.k * d.k) % 7 = 3"
    assert failure(connection, endless).sqlstate == "57014"
    connection.execute("RESET statement_timeout")
    wait_until(lambda: value(connection, "SELECT sum(queries + tasks) FROM basalt_workers") == 0)


def test_sequences_and_the_session_are_the_coordinators(connection):
    connection.execute("INSERT INTO sales (k) SELECT DISTINCT k FROM sales")
    assert connection.execute("SELECT count(DISTINCT id), max(id) FROM sales").fetchone() == (1097, 1097)
    connection.execute("SET application_name = 'report'")
    sql = "SELECT max(current_user || current_setting('application_name') || k) FROM sales"
    assert value(connection, sql) == "basaltreport96"


def test_a_read_only_user_reads_through_workers_and_gains_no_right(server, workers, connection):
    connection.execute("CREATE USER reader PASSWORD 'only-looking' READ ONLY")
    with server.connect(user="reader", password="only-looking") as reader:
        assert value(reader, GROUPS) == 97
        assert all(worker.events("task ended") for worker in workers)
        assert failure(reader, "INSERT INTO sales (id) SELECT max(id) FROM sales").sqlstate == "25006"
    (server.folder / "outside.csv").write_text("k\n1\n")
    assert failure(connection, "SELECT count(*) FROM sales JOIN 'outside.csv' USING (k)").sqlstate == "42501"


def test_a_sampled_tables_columns_are_described_as_its_own(connection):
    connection.execute("CREATE TABLE large AS SELECT i FROM generate_series(1, 4200000) AS s(i)")
    cursor = connection.execute("SELECT i FROM large WHERE i = 7")
    assert cursor.fetchall() == [(7,)]
    assert cursor.pgresult.ftable(0) == value(connection, "SELECT oid FROM pg_class WHERE relname = 'large'")
