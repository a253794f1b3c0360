"""Logs, metrics, the health check and shutdown."""

import json
import signal
import urllib.error
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ENDLESS, PASSWORD, PATIENCE, failure, refused_login, value, wait_until, wait_until_running
from raw import Raw

METRICS = ("--metrics", "127.0.0.1:0")


def metrics(server):
    lines = [line.rsplit(" ", 1) for line in server.get("/metrics").splitlines() if not line.startswith("#")]
    return {name: float(number) for name, number in lines}


def health(server):
    try:
        return 200, server.get("/health")
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_the_log_is_json_without_secrets(start):
    server = start("--log-level", "debug")
    with server.connect(application_name="two\nlines") as connection:
        connection.execute("CREATE USER ana PASSWORD 'hush-1'")
        failure(connection, "CRATE USER ana PASSWORD 'hush-2'")
        failure(connection, "SELECT %s::INTEGER", ["hush-3"])
        failure(connection, "FROM 'files/hush-4.csv'")
    refused_login(server, user="ana", password="hush-5")
    refused_login(server, user="hush-6")
    assert server.stop() == 0
    assert "hush" not in server.log() and PASSWORD not in server.log()
    assert all(
        {"timestamp", "level", "message"} <= json.loads(line).keys() for line in server.log().splitlines()
    )
    [connected] = server.events("connected")
    assert (connected["application"], connected["span"]["user"]) == ("two\nlines", "basalt")
    refusals = [(event["reason"], event.get("user")) for event in server.events("login refused")]
    assert refusals == [("wrong_password", "ana"), ("wrong_password", None)]
    assert "42601" in server.log() and len(server.events("disconnected")) == 1


def test_the_metrics_count_what_clients_did(start):
    server = start(*METRICS, "--device", "gpu", "--gpu-memory", "64MB")
    refused_login(server, password="wrong")
    with server.connect() as connection, server.connect() as other:
        other.execute("SET basalt.device = 'cpu'")
        other.execute("CREATE TABLE t AS SELECT * FROM generate_series(1, 100) AS s(n)")
        before = wait_until(lambda: (now := metrics(server))["basalt_statement_seconds_count"] == 2 and now)
        assert len(connection.execute("SELECT n % 3, sum(n) FROM t GROUP BY 1").fetchall()) == 3
        failure(connection, "SELECT * FROM missing")
        after = wait_until(lambda: (now := metrics(server))["basalt_statement_seconds_count"] == 4 and now)
    assert after["basalt_rows_total"] - before["basalt_rows_total"] == 3
    expected = {
        "basalt_connections": 2,
        'basalt_logins_total{outcome="ok"}': 2,
        'basalt_logins_total{outcome="wrong_password"}': 1,
        'basalt_statements_total{outcome="ok"}': 3,
        'basalt_statements_total{outcome="error"}': 1,
        'basalt_errors_total{sqlstate="42P01"}': 1,
        'basalt_queries_total{device="gpu"}': 1,
        "basalt_statements_queued": 0,
        'basalt_gpu_memory_bytes{gpu="0"}': 64e6,
    }
    assert {name: after.get(name) for name in expected} == expected
    assert after['basalt_gpu_cached_bytes{gpu="0"}'] >= 100
    wait_until(lambda: metrics(server)["basalt_connections"] == 0)


def test_the_health_check_reads_the_database(start):
    server = start(*METRICS)
    assert health(server) == (200, "ok\n")
    (server.database / "manifest.json").unlink()
    assert health(server) == (503, "the database cannot be read\n")


def test_a_shutdown_lets_queries_and_transactions_end(start):
    server = start(*METRICS, "--shutdown-grace", "10min")
    reading, writing = server.connect(), server.connect(autocommit=False)
    with Raw(server) as idle:
        idle.log_in(PASSWORD)
        writing.execute("CREATE TABLE t AS SELECT 42")
        # Its rows are more than the sockets hold, so it runs for as long as they are not read.
        rows = reading.cursor().stream("SELECT repeat('x', 1000) || n FROM generate_series(1, 50000) AS s(n)")
        next(rows)
        server.process.send_signal(signal.SIGTERM)
        assert idle.fatal()["C"] == "57P01"
    assert "refused" in refused_login(server) and health(server) == (503, "shutting down\n")
    writing.commit()
    assert sum(1 for _ in rows) == 49_999
    assert server.process.wait(PATIENCE) == 0 and not server.events("cancelling what still runs")
    with start().connect() as connection:
        assert value(connection, "FROM t") == 42


@pytest.mark.parametrize(("grace", "signals"), [("200ms", 1), ("10min", 2)])
def test_the_end_of_the_grace_or_a_second_signal_cancels(start, grace, signals):
    server = start("--shutdown-grace", grace)
    busy = server.connect()
    busy.execute("BEGIN; CREATE TABLE t (n INTEGER)")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(failure, busy, ENDLESS)
        with server.connect() as other:
            wait_until_running(other, ENDLESS)
        for _ in range(signals):
            server.process.send_signal(signal.SIGINT)
            server.wait_for_event("shutting down")
        assert running.result().sqlstate == "57P01"
    assert server.process.wait(PATIENCE) == 0
    with start().connect() as connection:
        assert connection.execute("SHOW TABLES").fetchall() == []
