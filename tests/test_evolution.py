"""Tables whose schema and partitioning pyiceberg has changed are read by field id."""

import struct
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import Table
from pyiceberg.transforms import BucketTransform, DayTransform, IdentityTransform
from pyiceberg.types import DecimalType, DoubleType, LongType, StringType

from tests.support.lake import Lake, ids, write
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.rows import assert_same_rows


def append(table: Table, *rows: dict[str, object]) -> None:
    table.append(pa.Table.from_pylist(list(rows), table.schema().as_arrow()))


def assert_reads(lakemoor: Lakemoor, lake: Lake, rows: list[dict[str, object]], filters: dict[str, list[int]]) -> None:
    """Checks all the rows of `s.t`, and the ids that each filter keeps."""
    schema = lake.catalog.load_table("s.t").schema().as_arrow()
    assert_same_rows(lakemoor.arrow(lake.attach, "SELECT * FROM lake.s.t"), pa.Table.from_pylist(rows, schema))
    queries = (f"SELECT id FROM lake.s.t WHERE {condition} ORDER BY id" for condition in filters)
    results = lakemoor.run(lake.attach, *queries).succeeded().results[1:]
    assert dict(zip(filters, map(first_column, results), strict=True)) == filters


def test_a_renamed_and_moved_column(lakemoor: Lakemoor, lake: Lake) -> None:
    table = write(lake.catalog, "s.t", pa.table({"id": [1], "old": ["a"]}))
    table.update_schema().rename_column("old", "new").commit()
    table.update_schema().move_first("new").commit()
    append(table, {"id": 2, "new": "b"})
    assert_reads(lakemoor, lake, [{"id": 1, "new": "a"}, {"id": 2, "new": "b"}], {"new = 'a'": [1], "new IS NULL": []})


def test_two_columns_that_swap_names(lakemoor: Lakemoor, lake: Lake) -> None:
    table = write(lake.catalog, "s.t", pa.table({"id": [1], "a": [10], "b": [20]}))
    for old, new in (("a", "spare"), ("b", "a"), ("spare", "b")):
        table.update_schema().rename_column(old, new).commit()
    append(table, {"id": 2, "a": 10, "b": 20})
    rows = [{"id": 1, "a": 20, "b": 10}, {"id": 2, "a": 10, "b": 20}]
    assert_reads(lakemoor, lake, rows, {"a = 20": [1], "a = 10": [2], "b < a": [1]})


def test_a_column_that_is_dropped_and_added_again(lakemoor: Lakemoor, lake: Lake) -> None:
    table = write(lake.catalog, "s.t", pa.table({"id": [1], "v": ["old"]}))
    table.update_schema().delete_column("v").commit()
    table.update_schema().add_column("v", StringType()).commit()
    append(table, {"id": 2, "v": "new"})
    rows = [{"id": 1, "v": None}, {"id": 2, "v": "new"}]
    assert_reads(lakemoor, lake, rows, {"v IS NULL": [1], "v = 'old'": [], "v IS NOT NULL": [2]})


def test_widened_columns(lakemoor: Lakemoor, lake: Lake) -> None:
    schema = pa.schema({"id": pa.int64(), "i": pa.int32(), "f": pa.float32(), "d": pa.decimal128(5, 2)})
    old = {"id": 1, "i": -5, "f": 0.1, "d": Decimal("-1.25")}
    table = lake.catalog.create_table("s.t", schema)
    table.update_spec().add_identity("i").commit()
    append(table, old)
    with table.update_schema() as update:
        update.update_column("i", LongType()).update_column("f", DoubleType()).update_column("d", DecimalType(20, 2))
    new = {"id": 2, "i": 2**40, "f": 1e100, "d": Decimal("123456789012345678.90")}
    append(table, new)
    (widened,) = struct.unpack("f", struct.pack("f", 0.1))
    filters = {"i = -5": [1], "i < 5000000000": [1], "i > 5000000000": [2], "f < 1e50": [1], "d = -1.25": [1]}
    assert_reads(lakemoor, lake, [old | {"f": widened}, new], filters)


def test_fields_inside_structs_lists_and_maps(lakemoor: Lakemoor, lake: Lake) -> None:
    def row(number: int, point: dict[str, object] | None) -> dict[str, object]:
        return {"id": number, "s": point, "l": [point, None], "m": [("k", point)]}

    point = pa.struct({"x": pa.int32(), "y": pa.int32(), "gone": pa.string()})
    schema = pa.schema({"id": pa.int64(), "s": point, "l": pa.list_(point), "m": pa.map_(pa.string(), point)})
    table = lake.catalog.create_table("s.t", schema)
    append(table, row(1, {"x": 1, "y": 2, "gone": "old"}), row(2, None), {"id": 3, "l": [], "m": []})
    for parent in (("s",), ("l", "element"), ("m", "value")):
        for old, new in (("x", "spare"), ("y", "x"), ("spare", "y")):
            table.update_schema().rename_column((*parent, old), new).commit()
        table.update_schema().delete_column((*parent, "gone")).update_column((*parent, "x"), LongType()).commit()
        table.update_schema().add_column((*parent, "gone"), StringType()).commit()
    new = row(4, {"y": 2, "x": 2**40, "gone": "new"})
    append(table, new)
    rows = [row(1, {"y": 1, "x": 2, "gone": None}), row(2, None), {"id": 3, "l": [], "m": []}, new]
    filters = {"s.x = 2": [1], "s.y = 2": [4], "s.gone IS NOT NULL": [4], "s IS NULL": [2, 3], "l[1].x = 2": [1]}
    assert_reads(lakemoor, lake, rows, filters)


def test_files_without_field_ids_follow_the_name_mapping(lakemoor: Lakemoor, lake: Lake) -> None:
    rows, file = pa.table({"id": [1], "old": ["a"]}), lake.folder / "plain 1+1%41.parquet"
    pq.write_table(rows.select(["old", "id"]), file)
    table = lake.catalog.create_table("s.t", rows.schema)
    table.add_files([str(file)])
    table.update_schema().rename_column("old", "new").commit()
    assert_reads(lakemoor, lake, [{"id": 1, "new": "a"}], {"new = 'a'": [1]})


def test_partitioning_that_changes_between_appends(lakemoor: Lakemoor, lake: Lake) -> None:
    rows = [{"id": n, "ts": datetime(2024, 1, 1 + n % 3, n), "kind": "ab"[n % 2]} for n in range(12)]
    table = write(lake.catalog, "s.t", pa.Table.from_pylist(rows[:3]))
    table.update_spec().add_field("ts", DayTransform(), "day").commit()
    append(table, *rows[3:6])
    table.update_spec().remove_field("day").add_field("kind", IdentityTransform()).commit()
    append(table, *rows[6:9])
    table.update_spec().add_field("id", BucketTransform(4), "bucket").commit()
    values = ", ".join(f"({row['id']}, TIMESTAMP '{row['ts']}', '{row['kind']}')" for row in rows[9:])
    lakemoor.run(lake.attach, f"INSERT INTO lake.s.t VALUES {values}").succeeded()

    filters = {
        "ts >= TIMESTAMP '2024-01-03'": [2, 5, 8, 11],
        "kind = 'b'": [1, 3, 5, 7, 9, 11],
        "id IN (0, 10)": [0, 10],
    }
    assert_reads(lakemoor, lake, rows, filters)
    assert table.refresh().scan("id = 10").to_arrow().to_pylist() == [rows[10]]


def test_a_dropped_partition_column(lakemoor: Lakemoor, lake: Lake) -> None:
    table = lake.catalog.create_table("s.t", pa.schema({"id": pa.int64(), "kind": pa.string()}))
    table.update_spec().add_identity("kind").commit()
    append(table, {"id": 1, "kind": "a"})
    table.update_spec().remove_field("kind").commit()
    table.update_schema().delete_column("kind").commit()
    lakemoor.run(lake.attach, "INSERT INTO lake.s.t VALUES (2)").succeeded()
    assert_reads(lakemoor, lake, [{"id": 1}, {"id": 2}], {"id = 1": [1]})


def test_a_session_sees_new_columns_and_a_recreated_table(lakemoor: Lakemoor, lake: Lake) -> None:
    table = write(lake.catalog, "s.t", ids([1]))
    with lakemoor.session(lake.attach) as session:
        assert session.rows("SELECT * FROM lake.s.t") == [{"id": 1}]
        table.update_schema().add_column("v", StringType()).commit()
        assert session.rows("SELECT * FROM lake.s.t") == [{"id": 1, "v": None}]
        lake.catalog.drop_table("s.t")
        write(lake.catalog, "s.t", pa.table({"name": ["new"]}))
        assert session.rows("SELECT * FROM lake.s.t") == [{"name": "new"}]
