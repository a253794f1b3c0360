"""Values in and out, in text and in binary. psycopg's codecs and PostgreSQL 15's texts are the reference."""

import math
import random
import struct
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest
from psycopg.types.json import Json, Jsonb

from harness import failure

VALUES = {
    "BOOLEAN": [True, False],
    "SMALLINT": [0, -(2**15), 2**15 - 1],
    "INTEGER": [1, -(2**31), 2**31 - 1],
    "BIGINT": [-1, -(2**63), 2**63 - 1],
    "REAL": [1.5, -0.25, 16777216.0, math.inf],
    "DOUBLE PRECISION": [0.1, 5e-324, -1.7976931348623157e308, 1e15, -math.inf],
    "NUMERIC(10, 2)": [Decimal(text) for text in ["0.00", "-0.01", "10000.00", "99999999.99"]],
    "NUMERIC(38, 0)": [Decimal("9" * 38), Decimal("-1" + "0" * 36)],
    "NUMERIC(38, 30)": [Decimal("1e-30"), Decimal("-12345678.123456789012345678901234567890")],
    "TEXT": ["", ' it\'s \\ "é" 大阪 🚢\t\r\n', "NULL", "\\N", "$1; --", "long " * 1000],
    "VARCHAR(3)": ["äöü"],
    "BYTEA": [b"", b"\\x00", bytes(range(256))],
    "DATE": [date.min, date(1969, 12, 31), date(2000, 1, 1), date(2024, 2, 29), date.max],
    "TIME": [time.min, time(1, 2, 3, 400), time.max],
    "TIMESTAMP": [datetime.min, datetime(1969, 12, 31, 23, 59, 59, 999999), datetime.max],
    "TIMESTAMPTZ": [
        datetime(1900, 1, 1, tzinfo=UTC),
        datetime(2024, 3, 1, 1, 2, 3, 40, timezone(timedelta(hours=5, minutes=30))),
    ],
    "INTERVAL": [timedelta(0), timedelta(-1, 1, 1), timedelta(400, 86399, 500000)],
    "UUID": [UUID(int=0), UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")],
}
ARRAYS = {f"{name}[]": [[*values, None], values[:1], []] for name, values in VALUES.items()}
ARRAYS["TEXT[]"].append(["{", "a,b", "null", '"', " a "])
ALL = VALUES | ARRAYS


def in_both_formats(connection, sql, parameters=None):
    text, binary = (connection.execute(sql, parameters, binary=b).fetchall() for b in (False, True))
    assert text == binary
    return binary


@pytest.mark.parametrize("place", ["%t", "%b"])
@pytest.mark.parametrize("name", ALL)
def test_a_parameter_is_stored_and_found(connection, name, place):
    values = [*ALL[name], None]
    with connection.transaction(force_rollback=True):
        connection.execute(f"CREATE TABLE t (n INTEGER, v {name})")
        connection.cursor().executemany(f"INSERT INTO t VALUES (%s, {place})", enumerate(values))
        assert in_both_formats(connection, "SELECT n, v FROM t ORDER BY n") == list(enumerate(values))
        for number, value in enumerate(values[:-1]):
            found = connection.execute(f"SELECT n FROM t WHERE v = {place}::{name} ORDER BY n", [value])
            assert (number,) in found.fetchall()


@pytest.mark.parametrize("place", ["%t", "%b"])
@pytest.mark.parametrize("name", VALUES)
def test_a_parameter_comes_back_as_it_was(connection, name, place):
    for value in VALUES[name]:
        ((back,),) = in_both_formats(connection, f"SELECT {place}", [value])
        assert (back, type(back)) == (value, type(value))


@pytest.mark.parametrize("format", ["text", "csv", "binary"])
def test_every_type_is_copied_out_and_in(connection, format):
    rows = [tuple(values[n] if n < len(values) else None for values in ALL.values()) for n in range(7)]
    columns = ", ".join(f"c{number} {name}" for number, name in enumerate(ALL))
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE a ({columns}); CREATE TABLE b ({columns})")
        types = [column.type_code for column in cursor.execute("SELECT * FROM a").description]
        with cursor.copy(f"COPY a FROM STDIN (FORMAT {format.replace('csv', 'text')})") as copy:
            copy.set_types(types)
            for row in rows:
                copy.write_row(row)
        with cursor.copy(f"COPY a TO STDOUT (FORMAT {format})") as copy:
            data = b"".join(copy)
        with cursor.copy(f"COPY b FROM STDIN (FORMAT {format})") as copy:
            copy.write(data)
        assert cursor.execute("SELECT * FROM b", binary=True).fetchall() == rows


TEXTS = {
    "1e15::float8": "1e+15",
    "123456789012345::float8": "123456789012345",
    "0.0001::float8": "0.0001",
    "0.00001234::float8": "1.234e-05",
    "'-0'::float8": "-0",
    "'nan'::float8": "NaN",
    "'-inf'::float4": "-Infinity",
    "1000000::float4": "1e+06",
    "0.1::float4": "0.1",
    "-0.05::numeric(5, 3)": "-0.050",
    "DATE '0001-01-01' - 1": "0001-12-31 BC",
    "DATE '9999-12-31' + 1": "10000-01-01",
    "TIMESTAMP '1969-12-31 23:59:59.25'": "1969-12-31 23:59:59.25",
    "TIMESTAMPTZ '2024-01-01 00:30+01'": "2023-12-31 23:30:00+00",
    "TIMESTAMP '2024-01-01' - TIMESTAMP '2024-01-03 01:00'": "-2 days -01:00:00",
    "INTERVAL '0 seconds'": "00:00:00",
    "INTERVAL '14 months 1 day 100 hours 0.5 seconds'": "1 year 2 mons 1 day 100:00:00.5",
    "INTERVAL '-14 months 3 days -4 hours'": "-1 years -2 mons +3 days -04:00:00",
    "'\\x00ff'::bytea": "\\x00ff",
    "ARRAY['a b', '', NULL, 'null', 'c\"\\']": '{"a b","",NULL,"null","c\\"\\\\"}',
    "ARRAY[true, NULL]": "{t,NULL}",
}


def test_text_is_spelt_as_postgresql_does(connection):
    result = connection.execute(f"SELECT {', '.join(TEXTS)}").pgresult
    assert {sql: result.get_value(0, at).decode() for at, sql in enumerate(TEXTS)} == TEXTS


@pytest.mark.parametrize("place", ["%t", "%b"])
def test_random_numbers_keep_every_digit(connection, place):
    draw = random.Random(1)
    doubles = [struct.unpack("d", draw.randbytes(8))[0] for _ in range(100)]
    digits = [draw.randrange(-(10 ** (size := draw.randrange(1, 30))), 10**size) for _ in range(100)]
    decimals = [Decimal(f"{number}e{draw.randrange(-35, 8)}") for number in digits]
    numbers = [double for double in doubles if not math.isnan(double)] + decimals
    sql = f"SELECT {', '.join([place] * len(numbers))}"
    assert in_both_formats(connection, sql, numbers) == [tuple(numbers)]


@pytest.mark.parametrize("place", ["%t", "%b"])
def test_a_parameter_is_not_rounded_to_the_column_beside_it(connection, place):
    rows = "(VALUES (1, 1.50::numeric(4, 2)), (2, 1.51::numeric(4, 2))) AS t(n, price)"
    for condition, value, expected in [
        ("price > {}", Decimal("1.505"), [2]),
        ("price = {}", Decimal("1.500000000000001"), []),
        ("price < {}", Decimal("1e30"), [1, 2]),
        ("price = ANY({})", [Decimal("1.505"), Decimal("1.5")], [1]),
        ("price <> ALL({})", [2, 1], [1, 2]),
        ("n = ANY({})", [Decimal("1.6"), Decimal("1.0")], [1]),
        ("n > {}", 1.5, [2]),
        ("n < {}", 2**70, [1, 2]),
        ("n = ANY({})", [2, 2**40], [2]),
    ]:
        sql = f"SELECT n FROM {rows} WHERE {condition.format(place)} ORDER BY n"
        assert [n for (n,) in connection.execute(sql, [value])] == expected, condition


def test_a_number_without_a_type_keeps_its_digits(connection):
    for text in ["0.5", "1.23456", "-1000"]:
        assert in_both_formats(connection, "SELECT 1.5 * %t", [text]) == [(Decimal("1.5") * Decimal(text),)]


def test_a_result_describes_its_columns(connection):
    with connection.transaction(force_rollback=True):
        connection.execute("CREATE TABLE t (a NUMERIC(7, 2), b VARCHAR(5), c INTEGER[], d JSON, e UUID)")
        for wrap in (Json, Jsonb):
            connection.execute("INSERT INTO t (d) VALUES (%t), (%b)", [wrap({"k": [1, "é"]})] * 2)
        assert in_both_formats(connection, "SELECT d FROM t") == [({"k": [1, "é"]},)] * 4
        columns = connection.execute("SELECT * FROM t").description
    described = [(column.name, column.type_display) for column in columns]
    assert described == list(
        zip("abcde", ["numeric(7,2)", "varchar(5)", "int4[]", "json", "uuid"], strict=True)
    )


def test_a_type_that_postgresql_lacks_comes_as_one_that_holds_it(connection):
    sql = "SELECT 255::TINYINT UNSIGNED, 18446744073709551615::BIGINT UNSIGNED, {'k': 1}, ARRAY[ARRAY[1, 2]]"
    assert in_both_formats(connection, sql) == [(255, 2**64 - 1, {"k": 1}, [[1, 2]])]


@pytest.mark.parametrize(
    ("oid", "format", "data", "sqlstate"),
    [
        (23, 0, b"1.5", "22P02"),
        (21, 0, b"40000", "22003"),
        (1082, 0, b"someday", "22007"),
        (2950, 0, b"a0eebc99", "22P02"),
        (25, 0, b"caf\xe9", "22021"),
        (25, 1, b"caf\xe9", "22021"),
        (23, 1, b"\0" * 5, "22P03"),
        (1700, 1, struct.pack("!5h", 1, 0, 0, 0, 10_000), "22P03"),
    ],
)
def test_a_bad_parameter_is_refused(connection, oid, format, data, sqlstate):
    result = connection.pgconn.exec_params(b"SELECT $1", [data], [oid], [format])
    assert result.error_field(ord("C")) == sqlstate.encode()


@pytest.mark.parametrize("place", ["%t", "%b"])
def test_a_value_that_no_type_holds_is_refused(connection, place):
    for value in [Decimal("NaN"), Decimal("1e200"), [[1], [2]]]:
        assert failure(connection, f"SELECT {place}", [value]).sqlstate[:2] in ("22", "0A"), value


def test_a_time_with_a_field_out_of_range_is_told_from_a_malformed_one(connection):
    for expression, code in {
        "'2020-02-30'::date": "22008",
        "'20201301'::date": "22008",
        "'25:00'::time": "22008",
        "'2020-01-01 10:61+02'::timestamptz": "22008",
        "to_date('2020-13-01', 'YYYY-MM-DD')": "22008",
        "make_date(2020, 2, 30)": "22008",
        "make_date(2020, 13, 1)": "22008",
        "make_time(25, 0, 0)": "22008",
        "'2020-02-x'::date": "22007",
        "'1 parsec'::interval": "22007",
        "to_date('2020-x', 'YYYY-MM')": "22007",
    }.items():
        assert failure(connection, f"SELECT {expression}").sqlstate == code, expression


def test_vectors_count_from_zero_in_binary(connection):
    connection.execute("CREATE TABLE keyed (a INTEGER, b INTEGER, PRIMARY KEY (b, a))")
    vectors = "SELECT indkey, indcollation FROM pg_index WHERE indrelid = 'keyed'::regclass"
    numbers, oids = connection.execute(vectors, binary=True).fetchone()
    # Dimensions, NULLs, the items' type, their count and the first index; then each with its length.
    assert numbers == struct.pack("!5i ih ih", 1, 0, 21, 2, 0, 2, 2, 2, 1)
    assert oids == struct.pack("!5i ii ii", 1, 0, 26, 2, 0, 4, 0, 4, 0)


@pytest.mark.parametrize("place", ["%t", "%b"])
@pytest.mark.parametrize(
    ("type", "values"), [("UUID", [UUID(int=1), UUID(int=2**127)]), ("BYTEA", [b"\xff\0", b""])]
)
def test_uuids_and_bytes_are_found_in_a_list(connection, place, type, values):
    connection.execute(f"DROP TABLE IF EXISTS found; CREATE TABLE found (n INTEGER, v {type})")
    connection.execute("INSERT INTO found VALUES (1, %s), (2, %s), (3, NULL)", values)
    query = f"SELECT v = ANY({place}), v <> ALL({place}) FROM found ORDER BY n"
    for second, others in [(values[0], (False, True)), (None, (None, None))]:
        rows = connection.execute(query, [[values[0], second]] * 2).fetchall()
        assert rows == [(True, False), others, (None, None)]


def test_bytes_in_a_list_are_hexadecimal_as_text(connection):
    query = r"""SELECT ARRAY['\x61ff'::bytea]::text[], '{"\\x61ff"}'::bytea[], ARRAY['\x61']::bytea[]"""
    assert connection.execute(query).fetchone() == ([r"\x61ff"], [b"a\xff"], [b"a"])
