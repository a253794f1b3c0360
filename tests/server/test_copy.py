"""COPY from and to the client. The answers are PostgreSQL 15's."""

import psycopg
import pytest

from harness import value

ROWS = [(1, "plain"), (2, None), (3, ""), (4, 'a,"b"\t\\\r\né'), (5, "\\N"), (6, "\\.")]
FORMS = {
    "": '1\tplain\n2\t\\N\n3\t\n4\ta,"b"\\t\\\\\\r\\né\n5\t\\\\N\n6\t\\\\.\n',
    "(DELIMITER ',', NULL '-', HEADER)": 'n,s\n1,plain\n2,-\n3,\n4,a\\,"b"\\t\\\\\\r\\né\n5,\\\\N\n6,\\\\.\n',
    "(FORMAT csv)": '1,plain\n2,\n3,""\n4,"a,""b""\t\\\r\né"\n5,\\N\n6,\\.\n',
    "WITH DELIMITER AS E'\\t' NULL AS '\\N' CSV HEADER QUOTE '''' ESCAPE '\\'": (
        "n\ts\n1\tplain\n2\t\\N\n3\t\n4\t'a,\"b\"\t\\\\\r\né'\n5\t'\\\\N'\n6\t\\.\n"
    ),
}


@pytest.fixture(autouse=True)
def table(connection):
    connection.execute(
        "DROP TABLE IF EXISTS t; CREATE TABLE t (n INTEGER PRIMARY KEY, s TEXT DEFAULT 'unset')"
    )


def copy_in(connection, sql, *pieces):
    cursor = connection.cursor()
    with cursor.copy(sql) as copy:
        for piece in pieces:
            copy.write(piece)
    return cursor.rowcount


def copy_out(connection, sql):
    with connection.cursor().copy(sql) as copy:
        return b"".join(copy)


def stored(connection):
    return connection.execute("SELECT * FROM t ORDER BY n").fetchall()


@pytest.mark.parametrize("options", FORMS)
def test_each_form_is_read_a_byte_at_a_time_and_written_back(connection, options):
    data = FORMS[options].encode()
    assert copy_in(connection, f"COPY t FROM STDIN {options}", *(bytes([byte]) for byte in data)) == len(ROWS)
    assert stored(connection) == ROWS
    assert copy_out(connection, f"COPY t TO STDOUT {options}") == data


def test_binary_is_read_a_byte_at_a_time_and_written_back(connection):
    start, end = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
    assert copy_out(connection, "COPY t TO STDOUT BINARY") == start + end
    data = start + bytes.fromhex("0002 00000004 00000007 ffffffff  0002 00000004 00000008 00000001 61") + end
    copy_in(connection, "COPY t FROM STDIN (FORMAT binary)", *(bytes([byte]) for byte in data))
    assert stored(connection) == [(7, None), (8, "a")]
    assert copy_out(connection, "COPY (SELECT * FROM t ORDER BY n) TO STDOUT (FORMAT binary)") == data


@pytest.mark.parametrize(
    ("sql", "data", "rows"),
    [
        ("t FROM STDIN", "", []),
        ("t (n) FROM STDIN", "1\r\n2", [(1, "unset"), (2, "unset")]),
        ('public."t" (s, n) FROM STDIN', "\\x41\\102\\q\t 1 \n\\.\n", [(1, "ABq")]),
        ("t FROM STDIN (FORMAT csv, HEADER MATCH)", 'n,s\n"1",a"b,"c\n', [(1, "ab,c")]),
        ("t FROM STDIN (FORMAT csv, FORCE_NOT_NULL (s))", "1,\n", [(1, "")]),
        ("t FROM STDIN (FORMAT csv, FORCE_NULL (s))", '1,""\n', [(1, None)]),
    ],
)
def test_columns_and_options(connection, sql, data, rows):
    copy_in(connection, f"COPY {sql}", data)
    assert stored(connection) == rows


@pytest.mark.parametrize(
    ("last", "sqlstate"),
    [
        (b"0", "22P04"),
        (b"0,a,b", "22P04"),
        (b'0,"open', "22P04"),
        (b"1.5,a", "22P02"),
        (b"3000000000,a", "22003"),
        (b"0,caf\xe9", "22021"),
        (b",a", "23502"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_kept(connection, last, sqlstate):
    with pytest.raises(psycopg.Error) as caught:
        copy_in(connection, "COPY t FROM STDIN CSV", *(f"{n},a\n" for n in range(1, 9001)), last)
    assert caught.value.sqlstate == sqlstate and "line 9001" in str(caught.value)
    assert stored(connection) == []


def test_a_copy_that_the_client_gives_up_keeps_nothing(connection):
    with pytest.raises(KeyError), connection.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write_row(ROWS[0])
        raise KeyError
    assert stored(connection) == []


def test_a_copy_under_way_holds_up_no_other_writer(server, connection):
    with server.connect() as other, connection.cursor().copy("COPY t (n) FROM STDIN") as copy:
        copy.write("".join(f"{n}\n" for n in range(1, 20_001)))
        other.execute("INSERT INTO t VALUES (-5)")
    assert value(connection, "SELECT sum(n) FROM t") == sum(range(20_001)) - 5


def test_a_name_must_tell_its_column_from_one_in_another_case(connection):
    query = """COPY (SELECT 1 AS "Ab", 2 AS "AB", 3 AS "É") TO STDOUT (FORMAT csv, FORCE_QUOTE ({}))"""
    assert copy_out(connection, query.format('"AB", "é"')) == b'1,"2","3"\n'
    with pytest.raises(psycopg.errors.UndefinedColumn):
        copy_out(connection, query.format("ab"))


def test_a_first_row_of_a_file_that_passes_for_a_header_is_named(server, connection):
    (server.files / "slip.csv").write_text("l,a\n2,b\n3,c\n")
    notices = []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    connection.execute("COPY t FROM 'files/slip.csv'")
    assert any("'l,a' is left out as a header" in notice for notice in notices)
    notices.clear()
    connection.execute("TRUNCATE t; COPY t FROM 'files/slip.csv' (HEADER)")
    assert not any("left out" in notice for notice in notices)
