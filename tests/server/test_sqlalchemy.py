"""SQLAlchemy's PostgreSQL dialect, with reflection."""

from collections.abc import Iterator

import pytest
import sqlalchemy as sa

from tests.server.tables import (
    COMMENT,
    PLAIN,
    POSTGRES_EVERY,
    POSTGRES_TYPES,
    SCHEMAS,
    TABLES,
    VIEWS,
    by_column,
)
from tests.support.served import ADMIN, ANA, Served
from tests.support.testbed import unique


@pytest.fixture(scope="module", params=["psycopg", "psycopg2"])
def engine(request: pytest.FixtureRequest, server: Served) -> Iterator[sa.Engine]:
    engine = sa.create_engine(f"postgresql+{request.param}://ana:{ANA}@127.0.0.1:{server.pg_port}/lake.s")
    yield engine
    engine.dispose()


@pytest.fixture(scope="module")
def every(engine: sa.Engine) -> sa.Table:
    return sa.Table("every", sa.MetaData(), autoload_with=engine)


def test_names_are_listed(engine: sa.Engine) -> None:
    inspector = sa.inspect(engine)
    assert inspector.default_schema_name == "s"
    assert [name for name in inspector.get_schema_names() if name != "information_schema"] == SCHEMAS
    assert (sorted(inspector.get_table_names()), inspector.get_view_names()) == (TABLES, VIEWS)
    assert inspector.get_table_names("Other") == ["Mixed Case"]
    assert (inspector.has_table("every"), inspector.has_table("nowhere")) == (True, False)
    assert (inspector.has_schema("Other"), inspector.has_schema("nowhere")) == (True, False)
    assert inspector.get_materialized_view_names() == inspector.get_sequence_names() == []


def test_a_table_is_reflected(engine: sa.Engine, every: sa.Table) -> None:
    types = {column.name: column.type.compile(engine.dialect).lower().replace(", ", ",") for column in every.columns}
    assert list(types.items()) == list(POSTGRES_TYPES.items())
    assert [column.name for column in every.columns if not column.nullable] == ["id"]
    assert {column.name: column.comment for column in every.columns if column.comment} == {"id": COMMENT}
    assert not (every.primary_key.columns or every.foreign_keys or every.indexes)
    with pytest.raises(sa.exc.NoSuchTableError):
        sa.Table("nowhere", sa.MetaData(), autoload_with=engine)


def test_schemas_are_reflected(engine: sa.Engine) -> None:
    metadata = sa.MetaData()
    metadata.reflect(engine, views=True)
    metadata.reflect(engine, schema="Other")
    assert sorted(metadata.tables) == ["Other.Mixed Case", *TABLES, *VIEWS]
    with engine.connect() as connection:
        assert connection.execute(metadata.tables["Other.Mixed Case"].select()).mappings().all() == [{"A b": 1}]
        assert connection.scalars(metadata.tables["recent"].select().order_by("id")).all() == [2, 3]


def test_every_type_is_read(engine: sa.Engine, every: sa.Table) -> None:
    with engine.connect() as connection:
        assert by_column(connection.execute(every.select().order_by(every.c.id)).all()) == POSTGRES_EVERY


def test_every_type_is_a_parameter(engine: sa.Engine, every: sa.Table) -> None:
    matches = [every.c[name] == sample.values[1] for name, sample in PLAIN.items()]
    with engine.connect() as connection:
        assert connection.scalars(sa.select(every.c.id).where(*matches).limit(5).offset(0)).all() == [1]


def test_a_table_is_made_filled_and_dropped(engine: sa.Engine) -> None:
    admin = sa.create_engine(engine.url.set(username="admin", password=ADMIN, database="home"), poolclass=sa.NullPool)
    columns = sa.Column("id", sa.BigInteger, nullable=False), sa.Column("name", sa.Text), sa.Column("seen", sa.DateTime)
    table = sa.Table(unique("t"), sa.MetaData(), *columns)
    with admin.begin() as connection:
        table.create(connection, checkfirst=True)
        connection.execute(table.insert(), [{"id": 1, "name": "a"}, {"id": 2, "name": None}])
        assert connection.execute(table.select().order_by("id")).all() == [(1, "a", None), (2, None, None)]
        table.drop(connection, checkfirst=True)
        assert not sa.inspect(connection).has_table(table.name)
