"""Tables shared with Trino through the real Hive Metastore and the Glue emulator."""

from collections.abc import Iterator
from typing import Any

import pytest

from tests.support import kinds
from tests.support.lakemoor import Lakemoor
from tests.support.testbed import setting, unique
from tests.support.trino import Trino, running_trino

SHARED = {"iceberg": kinds.hms, "iceberg_glue": kinds.glue}
"""Trino's catalogs, and ours on the same services."""

COLUMNS = "(id BIGINT, name VARCHAR, price DECIMAL(9, 2), day DATE, tags {})"
ROW = "({0}, 'n{0}', {0}.50, DATE '2026-01-0{0}', ARRAY['a', 'b'])"
SUMMARY = (
    "SELECT id, name, CAST(price AS VARCHAR) AS price, day, tags FROM {} WHERE day > DATE '2026-01-01' ORDER BY id"
)


def summary(*numbers: int) -> list[list[Any]]:
    return [[number, f"n{number}", f"{number}.50", f"2026-01-0{number}", ["a", "b"]] for number in numbers]


@pytest.fixture(scope="module")
def trino() -> Iterator[Trino]:
    with running_trino() as running:
        yield running


@pytest.mark.parametrize("catalog", SHARED)
def test_trino_reads_and_appends_to_our_table(lakemoor: Lakemoor, trino: Trino, catalog: str) -> None:
    attach, schema = SHARED[catalog]().connection.attach(catalog), unique("s")
    table = f"{catalog}.{schema}.t"
    lakemoor.run(
        *attach,
        f"CREATE SCHEMA {catalog}.{schema}",
        f"CREATE TABLE {table} {COLUMNS.format('VARCHAR[]')} PARTITIONED BY (month(day), bucket(4, id))",
        f"INSERT INTO {table} VALUES {ROW.format(1)}, {ROW.format(2)}",
    ).succeeded()
    assert trino.rows(f"SHOW TABLES FROM {catalog}.{schema}") == [["t"]]
    assert trino.rows(f"INSERT INTO {table} VALUES {ROW.format(3)}", SUMMARY.format(table)) == summary(2, 3)
    ours = lakemoor.rows(*attach, f"INSERT INTO {table} VALUES {ROW.format(4)}", SUMMARY.format(table))
    assert [list(row.values()) for row in ours] == trino.rows(SUMMARY.format(table)) == summary(2, 3, 4)


@pytest.mark.parametrize("catalog", SHARED)
def test_we_read_and_append_to_trinos_table(lakemoor: Lakemoor, trino: Trino, catalog: str) -> None:
    attach, schema = SHARED[catalog]().connection.attach(catalog), unique("s")
    table = f"{catalog}.{schema}.t"
    layout = "partitioning = ARRAY['month(day)']"
    trino.rows(
        f"CREATE SCHEMA {catalog}.{schema}",
        f"CREATE TABLE {table} {COLUMNS.format('ARRAY(VARCHAR)')} COMMENT 'kept' WITH ({layout})",
        f"INSERT INTO {table} VALUES {ROW.format(1)}, {ROW.format(2)}, {ROW.format(3)}",
        f"DELETE FROM {table} WHERE id = 2",
    )
    ours = lakemoor.rows(*attach, f"INSERT INTO {table} VALUES {ROW.format(4)}", SUMMARY.format(table))
    assert [list(row.values()) for row in ours] == summary(3, 4)
    assert trino.rows(f"INSERT INTO {table} VALUES {ROW.format(5)}", SUMMARY.format(table)) == summary(3, 4, 5)
    assert "COMMENT 'kept'" in trino.rows(f"SHOW CREATE TABLE {table}")[0][0]


def test_a_table_shared_on_hdfs(lakemoor: Lakemoor, trino: Trino) -> None:
    attach, schema = kinds.hms().connection.attach("iceberg"), unique("s")
    table = f"iceberg.{schema}.t"
    create = f"CREATE SCHEMA iceberg.{schema} LOCATION '{setting('HDFS')}/{schema}'"
    lakemoor.run(*attach, create, f"CREATE TABLE {table} AS SELECT 1 AS id").succeeded()
    paths = trino.rows(f"INSERT INTO {table} SELECT id + 1 FROM {table}", f'SELECT "$path" FROM {table}')
    assert [path.startswith(setting("HDFS")) for (path,) in paths] == [True, True]
    assert lakemoor.column(*attach, f"SELECT id FROM {table} ORDER BY id") == [1, 2]


FORMATS = {"delta_table": "delta", "hive_table": "hive", "iceberg_table": "iceberg", "trino_view": "view"}


@pytest.fixture(scope="module")
def mixed(trino: Trino) -> str:
    """A schema in the metastore with a table of each of `FORMATS`."""
    schema = unique("s")
    trino.rows(
        f"CREATE SCHEMA hive.{schema}",
        *(f"CREATE TABLE {name}.{schema}.{name}_table AS SELECT 1 AS id" for name in ("delta", "hive", "iceberg")),
        f"CREATE VIEW hive.{schema}.trino_view AS SELECT 1 AS id",
    )
    return schema


def test_other_formats_are_listed_as_what_they_are(lakemoor: Lakemoor, mixed: str) -> None:
    attach, where = kinds.hms().connection.attach("c"), f"WHERE table_schema = '{mixed}'"
    listing = f"SELECT table_name, table_format FROM c.information_schema.tables {where}"
    for statement in (f"SHOW TABLES FROM c.{mixed}", listing):
        assert dict(row.values() for row in lakemoor.rows(*attach, statement)) == FORMATS
    columns = lakemoor.run(*attach, f"SELECT table_name FROM c.information_schema.columns {where}").succeeded()
    assert sorted(row["table_name"] for row in columns.results[-1]) == sorted(FORMATS)


@pytest.mark.parametrize("table", [table for table in FORMATS if table != "iceberg_table"])
def test_other_formats_are_read_and_changes_are_refused_by_name(lakemoor: Lakemoor, mixed: str, table: str) -> None:
    attach = kinds.hms().connection.attach("c")
    assert lakemoor.column(*attach, f"SELECT id FROM c.{mixed}.{table}") == [1]
    for statement in ("INSERT INTO {} VALUES (2)", "DROP TABLE {}"):
        outcome = lakemoor.run(*attach, statement.format(f"c.{mixed}.{table}")).failed(table)
        assert FORMATS[table] in outcome.stderr.replace(table, "").lower()
    assert lakemoor.rows(*attach, f"SHOW TABLES FROM c.{mixed}") == [
        {"name": name, "format": kind} for name, kind in FORMATS.items()
    ]
