"""The catalog `lake`, which every client lists, describes and queries. No test changes it."""

import struct
from datetime import date, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

import pyarrow as pa

from tests.support.iceberg_views import SqliteViews, view_metadata
from tests.support.lake import write
from tests.support.lakemoor import Lakemoor
from tests.support.samples import NESTED, PRIMITIVES, Sample

ROW_COUNT = 8
COMMENT = "the row's number"
SCHEMAS, TABLES, VIEWS = ["Other", "s"], ["every", "parts", "rare"], ["recent"]


def _by_column(samples: dict[str, Sample]) -> dict[str, Sample]:
    spelling = str.maketrans("(-", "__", ") ")
    return {"c_" + name.partition(",")[0].translate(spelling): sample for name, sample in samples.items()}


PLAIN = _by_column(PRIMITIVES)
COLUMNS = {"id": Sample("BIGINT", pa.int64(), list(range(ROW_COUNT)))} | PLAIN | _by_column(NESTED)
EVERY = {name: sample.values + [None] * (ROW_COUNT - len(sample.values)) for name, sample in COLUMNS.items()}
SELECT_EVERY = "SELECT * FROM lake.s.every ORDER BY id"

POSTGRES_TYPES = {
    "id": "bigint",
    "c_boolean": "boolean",
    "c_int": "integer",
    "c_long": "bigint",
    "c_float": "real",
    "c_double": "double precision",
    "c_decimal_9": "numeric(9,2)",
    "c_decimal_18": "numeric(18,4)",
    "c_decimal_38": "numeric(38,10)",
    "c_date": "date",
    "c_time": "time without time zone",
    "c_timestamp": "timestamp without time zone",
    "c_timestamptz": "timestamp with time zone",
    "c_string": "text",
    "c_uuid": "uuid",
    "c_binary": "bytea",
    "c_list": "integer[]",
    "c_map": "json",
    "c_struct": "json",
    "c_list_of_lists": "json",
}
POSTGRES_EVERY = EVERY | {
    "c_map": [None if pairs is None else dict(pairs) for pairs in EVERY["c_map"]],
    "c_list_of_lists": [[["2024-02-29"], [], None], *EVERY["c_list_of_lists"][1:]],
}

# Each row of `parts` is a file, and any one column finds the second.
PARTS = {
    "id": [1, 2, 3],
    "name": ["a", "b", "c"],
    "day": [date(2024, 2, 28), date(2024, 2, 29), date(2024, 3, 1)],
    "seen": [datetime(2024, 2, 29, hour) for hour in (11, 12, 13)],
}

# The types that pyiceberg cannot write.
_RARE = """
CREATE TABLE lake.s.rare (pair FIXED(2), fine TIMESTAMP_NS, fine_tz TIMESTAMPTZ_NS) WITH ('format-version' = '3');
INSERT INTO lake.s.rare SELECT CAST('ab' AS BLOB), CAST(t AS TIMESTAMP_NS), CAST(t AS TIMESTAMPTZ_NS)
FROM (SELECT '1969-12-31 23:59:59.123456789' AS t)"""


def make_lake(folder: Path, lakemoor: Lakemoor) -> str:
    """Gives the TOML that declares it."""
    lake = SqliteViews(folder)
    lake.catalog.create_namespace("Other")
    fields = [pa.field(name, sample.arrow_type) for name, sample in COLUMNS.items()]
    fields[0] = pa.field("id", pa.int64(), nullable=False, metadata={"doc": COMMENT})
    stored = EVERY | {"c_uuid": [value and value.bytes for value in EVERY["c_uuid"]]}
    write(lake.catalog, "s.every", pa.table(stored, pa.schema(fields)))
    write(lake.catalog, "s.parts", *(pa.table(PARTS).slice(row, 1) for row in range(3)))
    write(lake.catalog, "Other.Mixed Case", pa.table({"A b": [1]}))
    lakemoor.run(lake.attach, _RARE).succeeded()
    lake.put_view("recent", view_metadata({"trino": "SELECT id FROM parts WHERE id > 1"}, {"id": "long"}))
    return f'[catalogs.lake]\ntype = "sqlite"\nuri = "{folder}"\n'


def by_column(rows: list[Any]) -> dict[str, list[Any]]:
    """The rows of `every`, from a PostgreSQL client, in the form of `POSTGRES_EVERY`."""
    columns = dict(zip(COLUMNS, map(list, zip(*rows, strict=True)), strict=True))
    # As text, a `real` has only the digits that tell it from its neighbours.
    singles = [value and struct.unpack("f", struct.pack("f", value))[0] for value in columns["c_float"]]
    blobs = [None if value is None else bytes(value) for value in columns["c_binary"]]
    return columns | {"c_float": singles, "c_binary": blobs}


def uuids_as_text(values: list[Any]) -> list[Any]:
    return [str(value) if isinstance(value, UUID) else value for value in values]
