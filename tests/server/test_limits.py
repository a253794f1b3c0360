"""Limits on connections, messages, logins and time."""

import contextlib
import resource
import struct
from concurrent.futures import ThreadPoolExecutor

from harness import ENDLESS, PASSWORD, failure, refused_login, value, wait_until, wait_until_running
from raw import CANCEL_CODE, Raw, sized


def test_a_full_server_refuses_logins_but_takes_requests_to_cancel(start):
    server = start("--max-connections", "2")
    with server.connect() as busy, ThreadPoolExecutor() as threads:
        with server.connect() as other:
            assert "too many connections" in refused_login(server)
            running = threads.submit(failure, busy, ENDLESS)
            wait_until_running(other, ENDLESS)
            busy.cancel_safe()
            assert running.result().sqlstate == "57014"
        server.connect().close()


def test_a_request_to_cancel_needs_the_key(server, connection):
    def cancel(key):
        with Raw(server) as request:
            request.send(sized(struct.pack("!i", CANCEL_CODE) + key))
            assert request.receive() is None

    with Raw(server) as raw:
        key = raw.log_in(PASSWORD)
        raw.send(b"Q" + sized(ENDLESS.encode() + b"\0"))
        wait_until_running(connection, ENDLESS)
        cancel(key[:-1] + bytes([key[-1] ^ 1]))
        server.wait_for_event("a request to cancel matches no connection")
        wait_until_running(connection, ENDLESS)
        cancel(key)
        assert b"57014" in dict(iter(raw.receive, (b"Z", b"I")))[b"E"]


def test_200_clients_fit_under_a_low_soft_limit_on_files(start):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, limits[1]))
    try:
        server = start(password=None)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    with contextlib.ExitStack() as clients:
        connections = [clients.enter_context(server.connect()) for _ in range(200)]
        assert sum(value(connection, "SELECT 1") for connection in connections) == 200


def test_silent_sockets_keep_nobody_out(start):
    server = start("--max-connections", "1")
    with contextlib.ExitStack() as sockets:
        silent = [sockets.enter_context(Raw(server)) for _ in range(100)]
        with server.connect() as connection:
            assert value(connection, "SELECT 1") == 1
        silent[0].socket.settimeout(5)
        assert silent[0].receive() is None


def test_a_login_that_stalls_is_closed(start):
    server = start("--login-timeout", "1s")
    with server.connect() as connection, Raw(server) as silent, Raw(server) as halfway:
        halfway.challenge("basalt")
        assert silent.receive() is None and halfway.receive() is None
        assert value(connection, "SELECT 1") == 1


def test_too_many_wrong_passwords_block_even_the_right_one(start):
    server = start("--max-failed-logins", "3")
    server.psql("-c", "CREATE USER ana PASSWORD 'a'")
    with Raw(server) as early:
        # It starts before the limit is reached, as guesses made side by side would.
        challenge = early.challenge("ana")
        for _ in range(3):
            assert "authentication failed" in refused_login(server, user="ana", password="wrong")
        early.prove(challenge, "a")
        assert early.fatal()["C"] == "28000"
    assert "too many failed logins" in refused_login(server, user="ana", password="a")
    server.connect().close()


def test_a_large_message_is_refused_before_it_is_sent(start):
    server = start("--max-message-size", "100kB")
    with server.connect() as connection, Raw(server) as raw:
        raw.log_in(PASSWORD)
        raw.send(b"Q" + struct.pack("!i", 100_100))
        assert "100" in raw.fatal()["M"]
        assert value(connection, f"SELECT length('{'x' * 99_000}')") == 99_000


def test_sessions_start_with_the_statement_timeout_and_return_to_it(start):
    with start("--statement-timeout", "1s").connect() as connection:
        assert failure(connection, ENDLESS).sqlstate == "57014"
        connection.execute("SET statement_timeout = 0")
        assert value(connection, "SHOW statement_timeout") == "0"
        connection.execute("RESET statement_timeout")
        assert value(connection, "SHOW statement_timeout") == "1s"


def test_a_transaction_that_idles_is_rolled_back(start):
    server = start("--idle-in-transaction-timeout", "500ms")
    with server.connect() as outside, Raw(server) as inside:
        inside.log_in(PASSWORD)
        inside.send(b"Q" + sized(b"BEGIN; CREATE TABLE t (n INTEGER)\0"))
        assert inside.fatal()["C"] == "25P03"
        wait_until(lambda: server.events("disconnected"))
        assert outside.execute("SHOW TABLES").fetchall() == []
