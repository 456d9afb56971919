"""Other engines prune by the partition values and bounds that we write, so those must be the specification's."""

import pyarrow.parquet as pq
import pytest
from pyiceberg.expressions import BooleanExpression, EqualTo, GreaterThanOrEqual, IsNull, LessThanOrEqual
from pyiceberg.partitioning import partition_record_value
from pyiceberg.table import Table

from tests.support.avro import manifests_of
from tests.support.lake import Lake, local, read_with_duckdb, write
from tests.support.lakemoor import Lakemoor
from tests.support.rows import assert_same_rows
from tests.support.samples import PRIMITIVES

DECIMALS = [kind for kind in PRIMITIVES if kind.startswith("decimal")]
MOMENTS = ["timestamp", "timestamptz"]
# As partition values, pyiceberg reads doubles at single precision, and finds no UUID equal to a filter's.
MISREAD_BY_PYICEBERG = ["double", "uuid"]
KINDS = {
    "": list(PRIMITIVES),
    "v": [kind for kind in PRIMITIVES if kind not in MISREAD_BY_PYICEBERG],
    "bucket(5, v)": [kind for kind in PRIMITIVES if kind not in ("boolean", "float", "double")],
    "truncate(3, v)": ["int", "long", "string", "binary", *DECIMALS],
    "year(v)": ["date", *MOMENTS],
    "month(v)": ["date", *MOMENTS],
    "day(v)": ["date", *MOMENTS],
    "hour(v)": MOMENTS,
}


def planned_ids(table: Table, row_filter: BooleanExpression) -> set[int]:
    """The rows of the files that pyiceberg does not prune."""
    files = [local(task.file.file_path) for task in table.scan(row_filter).plan_files()]
    return {n for file in files for n in pq.ParquetFile(file).read(["id"])["id"].to_pylist()}


@pytest.mark.parametrize(("partitioning", "kind"), [(each, kind) for each, kinds in KINDS.items() for kind in kinds])
def test_pyiceberg_prunes_no_matching_row(lakemoor: Lakemoor, lake: Lake, partitioning: str, kind: str) -> None:
    sample = PRIMITIVES[kind]
    write(lake.catalog, "s.source", sample.rows())
    clause = f"PARTITIONED BY ({partitioning})" if partitioning else ""
    create = f"CREATE TABLE lake.s.t (id BIGINT, v {sample.sql_type}) {clause}"
    insert = "INSERT INTO lake.s.t SELECT * FROM lake.s.source"
    assert_same_rows(lakemoor.arrow(lake.attach, create, insert, "SELECT * FROM lake.s.t"), sample.rows())

    table = lake.catalog.load_table("s.t")
    assert len(table.spec().fields) == bool(partitioning)
    assert_same_rows(read_with_duckdb(table.metadata_location), sample.rows())
    assert len(sample.values) in planned_ids(table, IsNull("v"))
    for row, value in enumerate(sample.values):
        for compare in (EqualTo, LessThanOrEqual, GreaterThanOrEqual):
            assert row in planned_ids(table, compare("v", value)), f"{compare.__name__} {value!r}"

    values = [*sample.values, None]
    for field in table.spec().fields:
        transform = field.transform.transform(table.schema().find_type("v"))
        for task in table.scan().plan_files():
            rows = pq.ParquetFile(local(task.file.file_path)).read(["id"])["id"].to_pylist()
            expected = {transform(partition_record_value(field, values[row], table.schema())) for row in rows}
            assert {task.file.partition[0]} == expected


@pytest.mark.parametrize("kind", MISREAD_BY_PYICEBERG)
def test_a_partition_value_keeps_every_bit(lakemoor: Lakemoor, lake: Lake, kind: str) -> None:
    sample = PRIMITIVES[kind]
    write(lake.catalog, "s.source", sample.rows())
    create = f"CREATE TABLE lake.s.t (id BIGINT, v {sample.sql_type}) PARTITIONED BY (v)"
    lakemoor.run(lake.attach, create, "INSERT INTO lake.s.t SELECT * FROM lake.s.source").succeeded()
    table = lake.catalog.load_table("s.t")
    entries = [entry for manifest in manifests_of(table) for entry in manifest.records]
    assert {entry["data_file"]["partition"]["v"] for entry in entries} == {*sample.values, None}
    assert_same_rows(read_with_duckdb(table.metadata_location), sample.rows())
    for row, value in enumerate(sample.values):
        assert read_with_duckdb(table.metadata_location, f"v = '{value}'")["id"].to_pylist() == [row]
