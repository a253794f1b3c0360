"""The numbers of SERIAL columns across restarts and renames. The answers are PostgreSQL 15's."""

from harness import failure, value

CREATE = "CREATE TABLE {0} (id SERIAL, n INTEGER)"
NEXT = "INSERT INTO {0} DEFAULT VALUES RETURNING id"
AFTER_THREE_ROWS = {
    "DELETE FROM {0} WHERE id > 1": 4,
    "DELETE FROM {0}": 4,
    "UPDATE {0} SET id = -id": 4,
    "TRUNCATE {0}": 4,
    "DELETE FROM {0}; TRUNCATE {0} RESTART IDENTITY": 1,
    "DELETE FROM {0}; DROP TABLE {0}; " + CREATE: 1,
}


def test_a_number_does_not_come_again_after_a_kill(start):
    server = start()
    with server.connect() as connection:
        for table, change in enumerate(AFTER_THREE_ROWS):
            connection.execute(f"{CREATE}; INSERT INTO {{0}} (n) VALUES (0), (0), (0)".format(f"t{table}"))
            connection.execute(change.format(f"t{table}"))
    server.close()
    with start().connect() as connection:
        for table, (change, number) in enumerate(AFTER_THREE_ROWS.items()):
            assert value(connection, NEXT.format(f"t{table}")) == number, change
        (server.database / "sequences.json").write_text("{")
        assert "sequences.json is damaged" in str(failure(connection, NEXT.format("t0")))


def test_a_renamed_table_does_not_share_its_sequence_with_a_new_one(connection):
    connection.execute(f"{CREATE}; {NEXT}; ALTER TABLE {{0}} RENAME TO old; {CREATE}".format("t"))
    assert [value(connection, NEXT.format(table)) for table in ["old", "t", "old", "t"]] == [2, 1, 3, 2]
    assert value(connection, "SELECT pg_get_serial_sequence('t', 'id')") == "public.t_id_seq1"
