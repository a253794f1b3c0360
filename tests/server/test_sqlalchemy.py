"""SQLAlchemy and pandas, with both of psycopg's generations. PostgreSQL 15 passes the same tests."""

import datetime
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa
from sqlalchemy import orm


@pytest.fixture(scope="module", autouse=True)
def tables(server):
    server.psql("--file", Path(__file__).parent / "tools/schema.sql")


@pytest.fixture(params=["psycopg", "psycopg2"])
def engine(server, request):
    engine = sa.create_engine(server.url(f"postgresql+{request.param}"))
    yield engine
    engine.dispose()


def test_the_inspector_finds_what_was_declared(engine):
    inspector = sa.inspect(engine)
    assert inspector.get_schema_names() == ["information_schema", "public", "sales"]
    assert (inspector.get_table_names(), inspector.get_table_names("sales")) == (["people"], ["Orders"])
    assert inspector.get_view_names() == ["adults"]
    assert "WHERE" in inspector.get_view_definition("adults")
    assert inspector.has_table("people") and not inspector.has_table("Orders")

    columns = inspector.get_columns("people")
    assert [column["type"].compile(engine.dialect) for column in columns] == [
        *("INTEGER", "VARCHAR(20)", "TEXT", "SMALLINT", "NUMERIC(10, 2)", "DATE"),
        *("TIMESTAMP WITHOUT TIME ZONE", "TIMESTAMP WITH TIME ZONE", "BOOLEAN", "TEXT[]"),
        *("DOUBLE PRECISION", "UUID", "BYTEA", "JSON"),
    ]
    assert [column["name"] for column in columns if not column["nullable"]] == ["id", "name"]
    assert [column["default"] for column in columns if column["default"]] == ["0", "now()", "true"]

    key = inspector.get_pk_constraint("Orders", "sales")
    assert (key["name"], key["constrained_columns"]) == ("placed", ["n", "shop"])
    for (unique,) in inspector.get_unique_constraints("people"), inspector.get_indexes("people"):
        assert (unique["name"], unique["column_names"]) == ("people_email_key", ["email"])
    assert [check["sqltext"] for check in inspector.get_check_constraints("people")] == ["age >= 0"]
    assert inspector.get_foreign_keys("people") == inspector.get_enums() == inspector.get_domains() == []


def test_models_are_created_filled_reflected_and_dropped(engine):
    class Base(orm.DeclarativeBase):
        pass

    class Note(Base):
        __tablename__ = "notes"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        title: orm.Mapped[str] = orm.mapped_column(sa.String(10), unique=True, index=True)
        day: orm.Mapped[datetime.date | None] = orm.mapped_column(index=True)
        extra: orm.Mapped[dict] = orm.mapped_column(sa.JSON, default=dict)

    for _ in range(2):
        Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        notes = [Note(title="one", day=datetime.date(2024, 2, 29)), Note(title="two")]
        session.add_all(notes)
        session.commit()
        assert [(note.id, note.title) for note in notes] == [(1, "one"), (2, "two")]
        notes[1].title = "one"
        with pytest.raises(sa.exc.IntegrityError):
            session.commit()

    found = sa.MetaData()
    found.reflect(engine, views=True)
    assert sorted(found.tables) == ["adults", "notes", "people"]
    with engine.begin() as connection:
        added = connection.execute(found.tables["notes"].insert().values(title="three", extra={"k": 1}))
        assert added.inserted_primary_key == (3,)
        assert connection.scalar(sa.select(Note.extra).where(Note.id == 3)) == {"k": 1}
    Base.metadata.drop_all(engine)
    assert not sa.inspect(engine).has_table("notes")


def test_pandas_writes_and_reads_a_frame(engine):
    frame = pd.DataFrame(
        {
            "n": [1, 2],
            "Some Text": ["x", None],
            "at": pd.to_datetime(["2020-01-01 12:00:00.5", None]),
            "share": [1.5, None],
            "ok": [True, False],
        }
    )

    def read():
        return pd.read_sql_table("frame", engine, index_col="index").rename_axis(None)

    for mode, expected in ("fail", frame), ("append", pd.concat([frame, frame])), ("replace", frame):
        frame.to_sql("frame", engine, if_exists=mode)
        pd.testing.assert_frame_equal(read(), expected, check_dtype=False, check_index_type=False)
    with pytest.raises(ValueError, match="already exists"):
        frame.to_sql("frame", engine)
    assert pd.read_sql("SELECT count(*), max(n) FROM frame", engine).to_dict("records") == [
        {"count": 2, "max": 2}
    ]
    with engine.begin() as connection:
        connection.execute(sa.text("DROP TABLE frame"))


def test_the_isolation_level_is_set_and_read_back(engine):
    with engine.connect().execution_options(isolation_level="SERIALIZABLE") as connection:
        assert connection.get_isolation_level() == "SERIALIZABLE"
