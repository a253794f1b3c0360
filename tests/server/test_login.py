"""Who gets in."""

import socket
import struct

import pytest

from harness import PASSWORD, refused_login, refused_start, value
from raw import Raw, sized, startup


def test_psql_logs_in_with_scram(server):
    assert server.psql("-Atc", "SELECT 6 * 7").stdout == "42\n"
    with server.connect(require_auth="scram-sha-256", max_protocol_version="3.2") as connection:
        assert value(connection, "SELECT 1") == 1


def test_a_wrong_password_is_refused(server):
    assert 'password authentication failed for user "basalt"' in refused_login(server, password="wrong")
    assert "no password supplied" in refused_login(server, password="")


def test_an_unknown_user_looks_like_a_wrong_password_even_after_a_restart(start):
    def attempt(server, user):
        with Raw(server) as raw:
            challenge = raw.challenge(user)
            raw.prove(challenge, "wrong")
            return challenge["s"], challenge["i"], raw.fatal()

    first = start()
    first.psql("-c", "CREATE USER ana PASSWORD 'right'")
    known, unknown = attempt(first, "ana"), attempt(first, "bob")
    assert (len(known[0]), known[1]) == (len(unknown[0]), unknown[1]) and known[0] != unknown[0]
    assert known[2]["C"] == "28P01" and str(known[2]).replace("ana", "bob") == str(unknown[2])
    assert first.stop() == 0
    second = start()
    assert (attempt(second, "ana"), attempt(second, "bob")) == (known, unknown)


def test_only_a_known_user_learns_that_a_database_does_not_exist(server):
    assert 'database "postgres" does not exist' in refused_login(server, dbname="postgres")
    assert "authentication failed" in refused_login(server, dbname="postgres", password="wrong")


def test_a_password_is_normalised_as_clients_do(start):
    with start(password="I\u00adX ß").connect(password="\u2168 ß") as connection:
        assert value(connection, "SELECT 1") == 1


def test_without_a_password_only_basalt_needs_none(start):
    server = start(password=None)
    assert server.psql("-Atc", "CREATE USER ana PASSWORD 'a'", "-c", "SELECT 1").stdout.endswith("1\n")
    assert "no password supplied" in refused_login(server, user="ana")
    assert "anyone on this machine" in server.log()


@pytest.mark.parametrize(
    "data",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        struct.pack("!ii", 1 << 29, 3 << 16),
        struct.pack("!ii", -1, 3 << 16),
        sized(struct.pack("!i", 2 << 16) + b"user\0basalt\0\0"),
        startup(database="basalt"),
        startup(user="u" * 64),
        startup(user="basalt") + b"Q" + sized(b"SELECT 1\0"),
        # Only the start of these is sent, so the answer cannot wait for the rest.
        startup(user="basalt") + b"Q" + struct.pack("!i", 1 << 29),
        startup(user="basalt") + b"p" + struct.pack("!i", 20_000),
        startup(user="basalt") + b"p" + sized(PASSWORD.encode() + b"\0"),
        startup(user="basalt") + b"p" + sized(b"PLAIN\0" + struct.pack("!i", 1) + b"x"),
        startup(user="basalt") + b"p" + sized(b"SCRAM-SHA-256\0" + struct.pack("!i", 99) + b"n"),
        startup(user="basalt") + b"p" + sized(b"SCRAM-SHA-256\0" + struct.pack("!i", -1)),
    ],
    ids=lambda data: data[:12].hex(),
)
def test_a_malformed_login_ends_that_connection_alone(server, connection, data):
    with Raw(server) as raw:
        raw.send(data)
        error = raw.fatal()
    assert error["C"] == "08P01" and PASSWORD not in error["M"] + server.log()
    assert value(connection, "SELECT 1") == 1


def test_a_start_that_fails_says_why_and_creates_nothing(tmp_path):
    everywhere = ("--listen", "0.0.0.0:0")
    assert "needs TLS, with --tls-cert" in refused_start(tmp_path, *everywhere)
    assert "needs a password in BASALT_PASSWORD and TLS" in refused_start(
        tmp_path, *everywhere, BASALT_PASSWORD=None
    )
    assert "BASALT_PASSWORD is empty" in refused_start(tmp_path, "--listen", "0", BASALT_PASSWORD="")
    assert "no such folder" in refused_start(tmp_path, "--listen", "0", "--allow", tmp_path / "missing")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on 127.0.0.1:{port}" in refused_start(tmp_path, "--listen", str(port))
    assert not (tmp_path / "db").exists()
