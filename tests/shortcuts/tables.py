"""Tables with the same awkward columns, in Iceberg and in DuckDB."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection
from pyiceberg.catalog import Catalog
from pyiceberg.table import Table
from pyiceberg.types import IntegerType

from bench.delete_files import delete_equal, delete_positions
from tests.support.lake import data_files, local


@dataclass(frozen=True)
class Layout:
    rows: int
    files: int = 1
    row_group: int = 5000
    span: int = 255
    """The range of `step`. Each is at the edge of a width that integers may be packed in."""


LAYOUTS = {
    "vacant": Layout(0),
    "single": Layout(1),
    "tiny": Layout(12),
    "small": Layout(300, span=256),
    "evolved": Layout(3000, files=2, row_group=1000, span=65_535),
    "parted": Layout(20_000, span=65_536),
    "by_position": Layout(24_000, files=2, row_group=9000, span=2**32 - 1),
    "by_equality": Layout(20_000, files=2, span=2**32),
    "large": Layout(150_000, files=3, row_group=20_000),
}
UNDELETED = " FOR VERSION AS OF 'undeleted'"
"""Follows `by_position` or `by_equality`. DuckDB has that version as a table whose name ends in `_undeleted`."""


def _one_of(*values: object) -> str:
    return f"[{', '.join(map(str, values))}][1 + r // 100 % {len(values)}]"


_LONGS = _one_of(-(2**63), 1 - 2**63, -(2**31) - 1, -(2**31), -1, 2**31 - 1, 2**31, 2**32 + 7, 2**63 - 2, 2**63 - 1)
_TAGS = _one_of("''", "'a'", "'A'", "'a '", "'red'", "'é'", "'日本'", "'a longer tag, one'", "'a longer tag, two'")
_DAYS = _one_of("'0001-01-01'", "'1969-12-31'", "'9999-12-31'")
_TIMES = _one_of("'0001-01-01'", "'1969-12-31 23:59:59.999999'", "'9999-12-31 23:59:59.5'")
_HOURS = "TIMESTAMP '2020-01-01' + to_hours(r % 900)"
_NINES = "9" * 32 + ".999999"
_DECIMALS = _one_of(f"'{_NINES}'", f"'-{_NINES}'", "'0.000001'", "'9223372036854.775808'", "'-9223372036854.775809'")
_FLOATS = _one_of("'NaN'", "'Infinity'", "'-Infinity'", "'-0.0'")

# The kind, the type, and the value of row `i`, given a random number `r` that is NULL in one row of 16.
# An `int` or a `decimal` is small enough for arithmetic.
_COLUMNS = {
    "id": ("int", "BIGINT", "i"),
    "k": ("int", "INTEGER", "r % 400 - 20"),
    "ref": ("int", "BIGINT", "r % 30000"),
    "skew": ("int", "INTEGER", "if(r % 10 < 7, 7, r // 10 % 1000)"),
    "part": ("int", "INTEGER", "nullif(i * 4 // {rows}, 2)"),
    "late": ("int", "INTEGER", "if(i >= {rows} // 2, r % 50, NULL)"),
    "sparse": ("long", "BIGINT", "(r % 2000 - 1000) * 1000000007"),
    "step": ("long", "BIGINT", _one_of(0, 1, "{span} - 1", "{span}") + " - 3"),
    "edge": ("long", "BIGINT", f"if(r % 100 < 20, {_LONGS}, r // 100 % 300)"),
    "edge32": ("long", "INTEGER", f"if(r % 100 < 10, {_one_of(-(2**31), -1, 2**31 - 1)}, r // 100 % 300)"),
    "dated": ("date", "DATE", f"if(r % 100 = 0 AND i < 999, {_DAYS}::DATE, DATE '2020-01-01' + (r % 700)::INTEGER)"),
    "stamp": ("time", "TIMESTAMP", f"if(r % 100 = 0 AND i < 999, {_TIMES}::TIMESTAMP, {_HOURS})"),
    "tag": ("text", "VARCHAR", _TAGS),
    "label": ("text", "VARCHAR", "if(r % 3 = 0, 'n', 'a longer name ') || r % 9000"),
    "price": ("decimal", "DECIMAL(12, 2)", "(r % 4000 - 500) * 0.25"),
    "huge": ("huge", "DECIMAL(38, 6)", f"if(r % 100 < 20 AND i < 9000, {_DECIMALS}, (r // 100 % 500)::VARCHAR)"),
    "ratio": ("float", "DOUBLE", f"if(r % 100 < 10, {_FLOATS}::DOUBLE, r // 100 % 800 / 4 - 20)"),
    "flag": ("flag", "BOOLEAN", "r % 3 = 0"),
}
KINDS = {name: kind for name, (kind, _, _) in _COLUMNS.items()}


def create(catalog: Catalog, duckdb: DuckDBPyConnection) -> None:
    """Into the catalog's schema `s`."""
    for name, layout in LAYOUTS.items():
        duckdb.execute(f"CREATE TABLE {name} AS {_select(name, layout)}")
        table = _write(catalog, name, layout, duckdb.table(name).to_arrow_table())
        if delete := {"by_position": _delete_by_position, "by_equality": _delete_by_equality}.get(name):
            table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "undeleted").commit()
            duckdb.execute(f"CREATE TABLE {name}_undeleted AS FROM {name}")
            delete(table, duckdb)


def _select(table: str, layout: Layout) -> str:
    columns = []
    for name, (_, type_, value) in _COLUMNS.items():
        number = f"(hash('{table} {name} ' || i) >> 8)::BIGINT"
        random = f"if({number} % 16 = 0, NULL, {number} // 16)"
        value = value.format(rows=layout.rows, span=layout.span)
        columns.append(f"list_transform([{random}], lambda r: {value})[1]::{type_} AS {name}")
    return f"SELECT {', '.join(columns)} FROM range({layout.rows}) AS numbers(i) ORDER BY i"


def _write(catalog: Catalog, name: str, layout: Layout, rows: pa.Table) -> Table:
    first = rows.drop_columns("late") if name == "evolved" else rows
    properties = {"write.parquet.row-group-limit": str(layout.row_group), "write.parquet.page-row-limit": "1000"}
    table = catalog.create_table(f"s.{name}", first.schema, properties=properties)
    if name == "parted":
        table.update_spec().add_identity("part").commit()
    size = layout.rows // layout.files
    if size:
        table.append(first.slice(0, size))
    if name == "evolved":
        table.update_schema().add_column("late", IntegerType()).commit()
    for number in range(1, layout.files):
        table.append(rows.slice(number * size, size))
    return table


def _delete_by_position(table: Table, duckdb: DuckDBPyConnection) -> None:
    """Both ends, a scatter, and a whole row group."""
    gone = "id IN (0, 23999) OR id % 7 = 3 OR id BETWEEN 9000 AND 11999"
    ids = {id_ for (id_,) in duckdb.execute(f"DELETE FROM by_position WHERE {gone} RETURNING id").fetchall()}
    held = {file: pq.read_table(local(file), columns=["id"])["id"].to_pylist() for file in data_files(table)}
    delete_positions(table, {file: [at for at, id_ in enumerate(own) if id_ in ids] for file, own in held.items()})


def _delete_by_equality(table: Table, duckdb: DuckDBPyConnection) -> None:
    """On one column and on two, with NULLs. Some rows then come back, in a file that the deletes do not reach."""
    again = duckdb.sql("FROM by_equality WHERE id % 500 = 0 ORDER BY id").to_arrow_table()
    for columns, where in ((["id"], "id % 5 = 0"), (["k", "tag"], "id < 600")):
        keys = duckdb.sql(f"SELECT {', '.join(columns)} FROM by_equality WHERE {where}").to_arrow_table()
        delete_equal(table, keys)
        same = " AND ".join(f"by_equality.{name} IS NOT DISTINCT FROM keys.{name}" for name in columns)
        duckdb.execute(f"DELETE FROM by_equality USING keys WHERE {same}")
    table.append(again)
    duckdb.from_arrow(again).insert_into("by_equality")
