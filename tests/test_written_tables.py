"""pyiceberg and DuckDB read the tables that we write."""

import math
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyiceberg.conversions import from_bytes
from pyiceberg.expressions import IsNaN
from pyiceberg.types import DoubleType

from tests.support.avro import manifests_of
from tests.support.lake import Lake, data_files, ids, ids_in, local, open_catalog, read_with_duckdb, write
from tests.support.lakemoor import Lakemoor
from tests.support.rows import assert_same_rows
from tests.support.samples import NESTED, PRIMITIVES

SAMPLES = PRIMITIVES | NESTED


def assert_all_read(lakemoor: Lakemoor, lake: Lake, name: str, expected: pa.Table) -> None:
    table = lake.catalog.load_table(name)
    assert_same_rows(table.scan().to_arrow(), expected)
    assert_same_rows(read_with_duckdb(table.metadata_location), expected)
    assert_same_rows(lakemoor.arrow(lake.attach, f"SELECT * FROM lake.{name}"), expected)


@pytest.mark.parametrize("kind", SAMPLES)
def test_each_type_through_create_and_insert(lakemoor: Lakemoor, lake: Lake, kind: str) -> None:
    sample = SAMPLES[kind]
    source = write(lake.catalog, "s.source", sample.rows())
    create = f"CREATE TABLE lake.s.t (id BIGINT, v {sample.sql_type})"
    lakemoor.run(lake.attach, create, "INSERT INTO lake.s.t SELECT * FROM lake.s.source").succeeded()
    assert str(lake.catalog.load_table("s.t").schema()) == str(source.schema())
    assert_all_read(lakemoor, lake, "s.t", sample.rows())


@pytest.mark.parametrize("kind", SAMPLES)
def test_each_type_through_create_table_as(lakemoor: Lakemoor, lake: Lake, kind: str) -> None:
    source = write(lake.catalog, "s.source", SAMPLES[kind].rows())
    lakemoor.run(lake.attach, "CREATE TABLE lake.s.t AS SELECT * FROM lake.s.source").succeeded()
    assert_all_read(lakemoor, lake, "s.t", SAMPLES[kind].rows())
    assert str(lake.catalog.load_table("s.t").schema()) == str(source.schema())


def test_a_list_of_structs_keeps_null_apart_from_empty(lakemoor: Lakemoor, lake: Lake) -> None:
    create = "CREATE TABLE lake.s.t (id BIGINT, v STRUCT(x INTEGER)[])"
    lakemoor.run(
        lake.attach, create, "INSERT INTO lake.s.t VALUES (1, [{'x': 5}, NULL]), (2, []), (3, NULL)"
    ).succeeded()
    expected = pa.table({"id": [1, 2, 3], "v": [[{"x": 5}, None], [], None]})
    # Not pyiceberg, which reads a NULL list of structs as an empty one.
    assert_same_rows(read_with_duckdb(lake.catalog.load_table("s.t").metadata_location), expected)
    assert_same_rows(lakemoor.arrow(lake.attach, "SELECT * FROM lake.s.t"), expected)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_format_version(lakemoor: Lakemoor, lake: Lake, version: int) -> None:
    create = f"CREATE TABLE lake.s.t (id BIGINT) PARTITIONED BY (bucket(2, id)) WITH ('format-version' = '{version}')"
    inserts = ["INSERT INTO lake.s.t VALUES (1), (2), (3)", "INSERT INTO lake.s.t VALUES (4), (5)"]
    lakemoor.run(lake.attach, create, *inserts).succeeded()
    metadata = lake.catalog.load_table("s.t").metadata
    assert metadata.format_version == version
    assert version < 3 or metadata.next_row_id == 5
    assert_all_read(lakemoor, lake, "s.t", ids([1, 2, 3, 4, 5]))


def test_odd_column_names_also_as_partitions(lakemoor: Lakemoor, lake: Lake) -> None:
    expected = pa.table({"Order Id": [1, 2], "1st": ["a", "b"], "a.b": [3, 4], "prix-€": [5, 6], "select": [7, 8]})
    columns = '"Order Id" BIGINT, "1st" VARCHAR, "a.b" BIGINT, "prix-€" BIGINT, "select" BIGINT'
    create = f'CREATE TABLE lake.s.t ({columns}) PARTITIONED BY ("Order Id", "1st", bucket(4, "prix-€"))'
    lakemoor.run(lake.attach, create, "INSERT INTO lake.s.t VALUES (1, 'a', 3, 5, 7), (2, 'b', 4, 6, 8)").succeeded()
    # Checked first, because DuckDB aborts the whole process on a name that Avro does not allow.
    for manifest in manifests_of(lake.catalog.load_table("s.t")):
        for name in manifest.records[0]["data_file"]["partition"]:
            assert name.isascii() and name.isidentifier(), name
    assert_all_read(lakemoor, lake, "s.t", expected)
    assert lakemoor.column(lake.attach, 'SELECT "a.b" FROM lake.s.t WHERE "Order Id" = 2 AND "prix-€" = 6') == [4]


def test_an_empty_table(lakemoor: Lakemoor, lake: Lake) -> None:
    lakemoor.run(lake.attach, "CREATE TABLE lake.s.t AS SELECT CAST(1 AS BIGINT) AS id WHERE false").succeeded()
    assert_all_read(lakemoor, lake, "s.t", ids([]))


def test_statistics_count_nulls_and_keep_nan_out_of_the_bounds(lakemoor: Lakemoor, lake: Lake) -> None:
    write(lake.catalog, "s.source", pa.table({"v": [math.nan, -2.5, None, 7.0, math.nan]}))
    lakemoor.run(lake.attach, "CREATE TABLE lake.s.t AS SELECT * FROM lake.s.source").succeeded()
    table = lake.catalog.load_table("s.t")
    (task,) = table.scan().plan_files()
    file = task.file
    assert (file.record_count, file.value_counts[1], file.null_value_counts[1], file.nan_value_counts[1]) == (
        5,
        5,
        1,
        2,
    )
    assert [from_bytes(DoubleType(), bounds[1]) for bounds in (file.lower_bounds, file.upper_bounds)] == [-2.5, 7.0]
    assert file.file_size_in_bytes == local(file.file_path).stat().st_size
    assert table.scan(IsNaN("v")).to_arrow().num_rows == 2


def test_not_null_is_recorded_and_enforced(lakemoor: Lakemoor, lake: Lake) -> None:
    create = "CREATE TABLE lake.s.t (order_id BIGINT NOT NULL)"
    lakemoor.run(lake.attach, create, "INSERT INTO lake.s.t VALUES (1), (NULL)").failed("order_id")
    table = lake.catalog.load_table("s.t")
    assert table.schema().find_field("order_id").required
    assert table.current_snapshot() is None


@pytest.mark.parametrize("version", ["1", "2"])
@pytest.mark.parametrize("creator", ["lakemoor", "pyiceberg"])
def test_appends_alternate_with_pyiceberg(lakemoor: Lakemoor, lake: Lake, creator: str, version: str) -> None:
    if creator == "lakemoor":
        lakemoor.run(
            lake.attach, f"CREATE TABLE lake.s.t (id BIGINT) WITH ('format-version' = '{version}')"
        ).succeeded()
    else:
        lake.catalog.create_table("s.t", ids([]).schema, properties={"format-version": version})
    with lakemoor.session(lake.attach) as session:
        for n in (1, 3):
            session.rows(f"INSERT INTO lake.s.t VALUES ({n})")
            lake.catalog.load_table("s.t").append(ids([n + 1]))
    assert_all_read(lakemoor, lake, "s.t", ids([1, 2, 3, 4]))
    totals = [snapshot.summary["total-records"] for snapshot in lake.catalog.load_table("s.t").snapshots()]
    assert sorted(totals) == ["1", "2", "3", "4"]


def test_pyiceberg_opens_the_home_catalog(lakemoor: Lakemoor) -> None:
    lakemoor.run("CREATE TABLE t AS SELECT 7 AS id").succeeded()
    (database,) = lakemoor.home.rglob("catalog.db")
    assert ids_in(open_catalog(database.parent).load_table("default.t")) == [7]


def test_drop_keeps_the_files_and_a_reused_name_gets_a_new_folder(lakemoor: Lakemoor, lake: Lake) -> None:
    lakemoor.run(lake.attach, "CREATE TABLE lake.s.t AS SELECT 1 AS id").succeeded()
    first = lake.catalog.load_table("s.t")
    lakemoor.run(lake.attach, "DROP TABLE lake.s.t", "CREATE TABLE lake.s.t AS SELECT 2 AS id").succeeded()
    second = lake.catalog.load_table("s.t")
    assert second.location() != first.location()
    assert ids_in(second) == [2]
    assert [local(file).exists() for file in data_files(first)] == [True]


def test_processes_that_insert_at_once_lose_nothing(lakemoor: Lakemoor, lake: Lake) -> None:
    table = lake.catalog.create_table("s.t", ids([]).schema)
    writers, each = 4, 8

    def insert(writer: int) -> None:
        inserts = (f"INSERT INTO lake.s.t VALUES ({writer * each + n})" for n in range(each))
        lakemoor.run(lake.attach, *inserts).succeeded()

    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(insert, range(writers)))
    assert ids_in(table) == list(range(writers * each))
    assert sorted(snapshot.sequence_number for snapshot in table.snapshots()) == list(range(1, writers * each + 1))
