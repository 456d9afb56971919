"""Values at the edges of what statistics and partition folders can hold, and a check that pruning keeps them."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa

from bench.peers.duckdb_connection import connect, literal
from tests.support.lakemoor import Lakemoor, first_column

_MOMENTS = [
    datetime(1969, 12, 31, 23, 59, 59, 999999),
    datetime(2020, 1, 1),
    datetime(2020, 1, 1, 0, 0, 0, 999),
    datetime(2300, 6, 1, 12, 30, 1, 123000),
]
_VALUES = {
    "BOOLEAN": (pa.bool_(), [False, False, True, True]),
    "SMALLINT": (pa.int16(), [-32768, 9, 10, 32767]),
    "BIGINT": (pa.int64(), [-(2**63) + 1, 2**53, 2**53 + 1, 2**63 - 1]),
    "REAL": (pa.float32(), [-1.5, 0.1, 0.3, 16777216.0]),
    "DOUBLE": (pa.float64(), [float("-inf"), 0.0, 0.1, float("nan")]),
    "DECIMAL(9,2)": (pa.decimal128(9, 2), list(map(Decimal, ["0.01", "9.90", "10.00", "9999999.99"]))),
    # A double holds these exactly no more than JSON's usual readers do.
    "DECIMAL(38,2)": (pa.decimal128(38, 2), [Decimal(f"12345678901234567890.{n}") for n in ("01", "02", "50", "99")]),
    "DATE": (pa.date32(), [date(1600, 1, 1), date(1969, 12, 31), date(1970, 1, 1), date(9999, 12, 31)]),
    "TIMESTAMP": (pa.timestamp("us"), _MOMENTS),
    "TIMESTAMPTZ": (pa.timestamp("us", "UTC"), _MOMENTS),
    "VARCHAR": (pa.string(), ["Z", "a" * 70 + "b", "a" * 70 + "c", "\U0001f600"]),
}
TYPES = list(_VALUES)


def batches(kind: str) -> list[pa.Table]:
    """With the columns `id` and `v`. One has a single value, one only NULL, and the others a mixture."""
    arrow, (a, b, c, d) = _VALUES[kind]
    rows = pa.table({"id": range(8), "v": pa.array([a, b, c, None, d, b, None, c], arrow)})
    return [rows.slice(start, length) for start, length in [(0, 2), (2, 1), (3, 3), (6, 1), (7, 1)]]


def assert_pruning_keeps_rows(lakemoor: Lakemoor, scan: str, kind: str) -> None:
    """`scan` holds `batches(kind)`. The answers must be DuckDB's on those rows, with pruning and without."""
    values = [f"CAST({literal(str(value))} AS {kind})" for value in _VALUES[kind][1]]
    conditions = [f"v {operator} {value}" for operator in ("=", "<>", "<", "<=", ">", ">=") for value in values]
    conditions += ["v IS NULL", "v IS NOT NULL", f"v IN ({values[0]}, {values[3]})", f"v NOT IN ({values[2]})"]
    conditions += [f"v IS DISTINCT FROM {values[2]}", f"NOT (v < {values[2]})", f"v = {values[2]} OR id = 6"]
    conditions += ["v LIKE 'aaa%c'", "v NOT LIKE 'a%'"] if kind == "VARCHAR" else []
    query = "SELECT id FROM {} WHERE {} ORDER BY id".format
    with connect(1, iceberg=False) as duckdb:
        duckdb.execute("SET TimeZone = 'UTC'")
        duckdb.from_arrow(pa.concat_tables(batches(kind))).create("t")
        expected = {each: [row[0] for row in duckdb.execute(query("t", each)).fetchall()] for each in conditions}
    for pruning in ("true", "false"):
        outcome = lakemoor.run(f"SET pruning = {pruning}", *(query(scan, each) for each in conditions)).succeeded()
        found = dict(zip(conditions, map(first_column, outcome.results[1:]), strict=True))
        wrong = {each: (found[each], expected[each]) for each in conditions if found[each] != expected[each]}
        assert not wrong, f"pruning = {pruning}; found and expected: {wrong}"
