"""Values of every Iceberg type, with the edges at which encodings and transforms go wrong."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import pyarrow as pa


class Sample(NamedTuple):
    sql_type: str
    arrow_type: pa.DataType
    values: list[Any]

    def rows(self) -> pa.Table:
        """The columns `id` and `v`: each value, and then NULL."""
        values = [value.bytes if isinstance(value, UUID) else value for value in self.values] + [None]
        return pa.table({"id": range(len(values)), "v": pa.array(values, self.arrow_type)})


_MOMENTS = [
    datetime(1969, 12, 31, 23, 59, 59, 999999),
    datetime(1970, 1, 1),
    datetime(1900, 3, 1, 1, 30),
    datetime(2024, 2, 29, 12, 0, 0, 1),
    datetime(9999, 12, 30, 23, 59, 59),
]
_POINT = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])

PRIMITIVES = {
    "boolean": Sample("BOOLEAN", pa.bool_(), [True, False]),
    "int": Sample("INTEGER", pa.int32(), [-2_000_000_000, -1, 0, 34, 2**31 - 1]),
    "long": Sample("BIGINT", pa.int64(), [-(2**62), -1, 0, 34, 2**63 - 1]),
    "float": Sample("FLOAT", pa.float32(), [-1.5, 0.25, 2.0**100]),
    "double": Sample("DOUBLE", pa.float64(), [-1e30, 0.1, 2.5]),
    "decimal(9, 2)": Sample("DECIMAL(9,2)", pa.decimal128(9, 2), [*map(Decimal, ["-1.29", "-0.01", "0.00", "1.28"])]),
    "decimal(18, 4)": Sample(
        "DECIMAL(18,4)", pa.decimal128(18, 4), [Decimal("-12345678901234.5678"), Decimal("0.0128")]
    ),
    "decimal(38, 10)": Sample(
        "DECIMAL(38,10)", pa.decimal128(38, 10), [Decimal("-0.0000000001"), Decimal("9" * 28 + ".0123456789")]
    ),
    "date": Sample("DATE", pa.date32(), [moment.date() for moment in _MOMENTS] + [date(1969, 1, 1)]),
    "time": Sample("TIME", pa.time64("us"), [time(0), time(22, 31, 8), time(23, 59, 59, 999999)]),
    "timestamp": Sample("TIMESTAMP", pa.timestamp("us"), _MOMENTS),
    "timestamptz": Sample("TIMESTAMPTZ", pa.timestamp("us", "UTC"), [each.replace(tzinfo=UTC) for each in _MOMENTS]),
    "string": Sample("VARCHAR", pa.string(), ["", "null", "a b+c%20/d=e#?", "..", "żółć🙂ü", "z" * 40, "é" * 40]),
    "uuid": Sample(
        "UUID", pa.uuid(), [UUID(int=0), UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7"), UUID(int=2**127 - 1)]
    ),
    "binary": Sample("BLOB", pa.binary(), [b"", b"\x00\x01\x02\x03\x04", b"\x80", b"\xff" * 40]),
}
NESTED = {
    "list": Sample("INTEGER[]", pa.list_(pa.int32()), [[1, None, 3], []]),
    "map": Sample("MAP(VARCHAR, BIGINT)", pa.map_(pa.string(), pa.int64()), [[("a", 1), ("b", None)], []]),
    "struct": Sample("STRUCT(x INTEGER, tags VARCHAR[])", _POINT, [{"x": 1, "tags": ["a"]}, {"x": None, "tags": None}]),
    "list-of-lists": Sample("DATE[][]", pa.list_(pa.list_(pa.date32())), [[[date(2024, 2, 29)], [], None]]),
}
