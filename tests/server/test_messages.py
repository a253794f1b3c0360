"""Clients that stall, vanish, or send what no driver would."""

import socket
import struct

import pytest

from harness import ENDLESS, PASSWORD, value, wait_until, wait_until_running
from raw import Raw, fields, sized

SYNC = b"S" + sized(b"")


def query(sql):
    return b"Q" + sized(sql.encode() + b"\0")


def parse(sql, name=""):
    return b"P" + sized(f"{name}\0{sql}\0\0\0".encode())


def bind(portal="", statement=""):
    return b"B" + sized(f"{portal}\0{statement}\0".encode() + bytes(6))


def execute(portal="", rows=0):
    return b"E" + sized(f"{portal}\0".encode() + struct.pack("!i", rows))


def answers(raw, *messages):
    """The tags of the replies up to ReadyForQuery, with an error as its SQLSTATE."""
    raw.send(b"".join(messages))
    tags = []
    while (message := raw.receive())[0] != b"Z":
        tags.append(fields(message[1])["C"] if message[0] == b"E" else message[0].decode())
    return " ".join(tags)


def states(connection, sql):
    return [
        state for (state,) in connection.execute("SELECT state FROM basalt_queries WHERE sql = %s", [sql])
    ]


@pytest.fixture
def raw(server, connection):
    connection.execute("DROP TABLE IF EXISTS t; CREATE TABLE t (n INTEGER)")
    with Raw(server) as raw:
        raw.log_in(PASSWORD)
        yield raw


def test_a_portal_gives_its_rows_in_parts(raw):
    start = parse("SELECT * FROM generate_series(1, 5)") + bind("p")
    assert (
        answers(raw, start, execute("p", 2), execute("p", 2), execute("p", 2), SYNC) == "1 2 D D s D D s D C"
    )
    assert answers(raw, execute("p"), SYNC) == "34000"
    assert answers(raw, parse(""), bind(), b"D" + sized(b"P\0"), execute(), SYNC) == "1 2 n I"


def test_a_mistake_skips_to_the_next_sync(raw, connection):
    insert = parse("INSERT INTO t VALUES (1)") + bind() + execute()
    assert answers(raw, insert, bind("", "absent"), insert, SYNC) == "1 2 C 26000"
    assert answers(raw, parse("SELECT 1; SELECT 2"), SYNC) == "42601"
    assert answers(raw, parse("SELECT 1", "a"), parse("SELECT 2", "a"), SYNC) == "1 42P05"
    assert answers(raw, parse("SELECT $1"), bind(), execute(), SYNC) == "1 08P01"
    assert answers(raw, b"Q" + sized(b"SELECT 'caf\xe9'\0")) == "22021"
    assert value(connection, "SELECT count(*) FROM t") == 0


@pytest.mark.parametrize(
    "message",
    [
        b"?" + sized(b""),
        b"Q" + struct.pack("!i", 3),
        b"Q" + struct.pack("!i", -1),
        b"Q" + sized(b""),
        b"Q" + sized(b"COMMIT"),
        b"Q" + sized(b"COMMIT\0more"),
        b"P" + sized(b"\0SELECT 1\0\xff\xff"),
        b"B" + sized(b"\0\0\0\0\0\1\x7f\xff\xff\xff"),
        b"D" + sized(b""),
        b"E" + sized(b"\0\0"),
        b"S" + sized(b"more"),
        query("COPY t FROM STDIN") + query("COMMIT"),
    ],
)
def test_a_malformed_message_closes_that_connection_alone(raw, connection, message):
    assert answers(raw, query("BEGIN; INSERT INTO t VALUES (1)")) == "C C"
    raw.send(message)
    assert raw.fatal()["C"] == "08P01"
    assert value(connection, "SELECT count(*) FROM t") == 0


@pytest.mark.parametrize("how", ["closed", "reset", "goodbye"])
@pytest.mark.parametrize("script", ["BEGIN; INSERT INTO t VALUES (1); {}; COMMIT", "INSERT INTO t {}"])
def test_a_client_that_vanishes_is_cancelled_and_rolled_back(raw, connection, script, how):
    script = script.format(ENDLESS)
    (endless,) = (sql for sql in script.split("; ") if ENDLESS in sql)
    with raw:
        raw.send(query(script))
        wait_until_running(connection, endless)
        if how == "reset":
            raw.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif how == "goodbye":
            raw.send(b"X" + sized(b""))
    wait_until(lambda: not states(connection, endless))
    assert connection.execute("DELETE FROM t").rowcount == 0


@pytest.mark.parametrize(
    "unfinished",
    [
        query("COPY t FROM STDIN") + b"d" + sized(b"1\n"),
        parse("INSERT INTO t VALUES (1)") + bind() + execute(),
    ],
    ids=["copy", "no sync"],
)
def test_what_a_client_left_unfinished_is_not_committed(raw, connection, unfinished):
    raw.send(unfinished + b"H" + sized(b""))
    assert raw.receive()[0] in b"G1"
    raw.socket.shutdown(socket.SHUT_WR)
    assert raw.fatal()["C"] == "08006"
    assert value(connection, "SELECT count(*) FROM t") == 0


def test_rows_come_before_the_query_ends(raw, connection):
    sql = "SELECT n FROM generate_series(1, 1000000000000) AS s(n)"
    with raw:
        raw.send(query(sql))
        assert raw.receive()[0] == b"T" and raw.receive() == (b"D", b"\0\1\0\0\0\1" + b"1")
    wait_until(lambda: not states(connection, sql))


def test_a_slow_client_holds_no_gpu_memory(start):
    server, rows = start("--device", "both"), 4000
    # Far more than the sockets' buffers hold.
    sql = "SELECT n, s FROM t ORDER BY n DESC"
    with server.connect() as connection, Raw(server) as slow:
        connection.execute(
            f"CREATE TABLE t AS SELECT n, repeat('x', 9999) AS s FROM generate_series(1, {rows}) n"
        )
        slow.log_in(PASSWORD)
        assert answers(slow, query("SET basalt.device = 'gpu'")) == "C"
        slow.send(query(sql))
        assert slow.receive()[0] == b"T"
        connection.execute("SET basalt.device = 'cpu'")
        gpu = "SELECT running, used_bytes - cached_bytes, cached_bytes > 0 FROM basalt_devices"
        assert connection.execute(gpu).fetchall() == [(0, 0, True)]
        assert states(connection, sql) == ["waiting for its reader"]
        for n in range(rows, 0, -1):
            assert slow.receive()[1].startswith(b"\0\2" + struct.pack("!i", len(str(n))) + str(n).encode())
        assert answers(slow) == "C"
