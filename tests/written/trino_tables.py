"""Hive and Delta tables that Trino writes."""

from tests.support.engines import Script
from tests.written.values import AWKWARD, EVERYTHING, STRINGS, TYPED_KEYS, Columns, Dialect, without

select = Dialect(trino=True).select

READ = "SELECT * FROM <t>"
DELTA = "USE delta.<s>"
AVRO = without(EVERYTHING, "events", "tiny", "small")
"""Avro has no small integers, and its maps have only strings as keys."""
JSON = without(EVERYTHING, "events", "single", "wide", "early_moment") | {
    "wide double": ["0.1", "-1.7e308"],
    "early_day date": ["1000-03-01", "1582-10-04"],
}
"""Without NaN and the year 1, which are in `UNREADABLE`."""
HIVE_KEYS = without(TYPED_KEYS, "moment")
DELTA_TYPES = without(EVERYTHING, "code", "short")
ZONED = "SELECT 1 AS id, TIMESTAMP '2026-01-02 03:04:05.678 +02:00' AS instant"


def table(properties: str, columns: Columns, codec: str = "NONE") -> Script:
    create = f"CREATE TABLE <t> WITH ({properties}) AS {select(columns)}"
    return [f"SET SESSION hive.compression_codec = '{codec}'", create, READ]


def keys_of(columns: Columns) -> str:
    return f"partitioned_by = ARRAY{[column.split()[0] for column in columns]}"


def delta(properties: str, query: str, *changes: str) -> Script:
    return [DELTA, f"CREATE TABLE <t> WITH ({properties}) AS {query}", *changes, READ]


def changed_columns(kind: str, *changes: str) -> Script:
    """The first partition keeps the columns that it was made with."""
    return [
        f"CREATE TABLE <t> WITH (format = '{kind}', partitioned_by = ARRAY['k']) AS SELECT 1 id, VARCHAR 'old' a, 1 k",
        *changes,
        "ALTER TABLE <t> ADD COLUMN b decimal(5,2)",
        "INSERT INTO <t> VALUES (2, 'new', 2.5, 2)",
        READ,
    ]


def mapped(mode: str) -> Script:
    return delta(
        f"column_mapping_mode = '{mode}', partitioned_by = ARRAY['k'], checkpoint_interval = 4",
        "SELECT 1 id, 'first' a, 'dropped' b, CAST(ROW(1, 'x') AS ROW(n int, s varchar)) pair, 'p' k",
        "ALTER TABLE <t> RENAME COLUMN a TO renamed",
        "ALTER TABLE <t> DROP COLUMN b",
        "ALTER TABLE <t> ADD COLUMN b varchar",
        "ALTER TABLE <t> RENAME COLUMN k TO part",
        "INSERT INTO <t> (id, renamed, b, part) VALUES (2, 'second', 'added', 'q'), (3, NULL, NULL, NULL)",
    )


CHANGES = [
    "INSERT INTO <t> VALUES (4, 'd', 1), (5, 'e', 3)",
    "DELETE FROM <t> WHERE id = 2",
    "UPDATE <t> SET word = 'changed', k = 2 WHERE id = 1",
    "DELETE FROM <t> WHERE k = 3",
    (
        "MERGE INTO <t> t USING (VALUES 4, 6) s(id) ON t.id = s.id"
        " WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id, 'merged', NULL)"
    ),
]
IDS_BY_VERSION = [[1, 2, 3], [1, 2, 3, 4, 5], [1, 3, 4, 5], [1, 3, 4, 5], [1, 3, 4], [1, 3, 6]]
THREE_ROWS = "SELECT * FROM (VALUES (1, 'a', 1), (2, 'b', 1), (3, 'c', 2)) v(id, word, k)"
RENAME = "ALTER TABLE <t> RENAME COLUMN a TO renamed"

EVERYWHERE: dict[str, Script] = {
    "parquet": table("format = 'PARQUET'", EVERYTHING, "ZSTD"),
    "orc": table("format = 'ORC'", EVERYTHING, "GZIP"),
    "json": table("format = 'JSON'", JSON),
    "text": table("format = 'TEXTFILE'", EVERYTHING, "GZIP"),
    "delta_awkward_keys": delta("partitioned_by = ARRAY['k']", select({"k string": AWKWARD})),
}
"""On HDFS as well as on S3. There, Trino can create a Delta table but not change it."""

TABLES = EVERYWHERE | {
    "avro": table("format = 'AVRO'", AVRO, "SNAPPY"),
    "openx_json": table("format = 'OPENX_JSON'", without(JSON, "raw")),
    "csv": [f"CREATE TABLE <t> WITH (format = 'CSV') AS SELECT a, b FROM ({select(STRINGS)})", READ],
    "csv_options": [
        (
            "CREATE TABLE <t> WITH (format = 'CSV', csv_separator = ';', csv_quote = '''', csv_escape = '#',"
            f" skip_header_line_count = 1) AS SELECT a, b FROM ({select(STRINGS)})"
        ),
        READ,
    ],
    "text_options": table(
        "format = 'TEXTFILE', textfile_field_separator = ',', textfile_field_separator_escape = '\\',"
        " null_format = 'nil', skip_header_line_count = 1",
        STRINGS,
    ),
    **{
        f"{kind}_{codec}": table(f"format = '{kind}'", STRINGS, codec.upper())
        for kind, codecs in {
            "textfile": ["snappy", "lz4", "zstd"],
            "json": ["gzip"],
            "avro": ["none", "gzip", "zstd"],
            "orc": ["none", "snappy", "lz4", "zstd"],
            "parquet": ["none", "gzip"],
        }.items()
        for codec in codecs
    },
    "awkward_keys": table("partitioned_by = ARRAY['k']", {"k string": [*AWKWARD, ""]}),
    "typed_keys": table(keys_of(HIVE_KEYS), HIVE_KEYS),
    "char_keys": table("partitioned_by = ARRAY['code']", {"code char(4)": ["ab", "abcd"]}),
    "bucketed": table("bucketed_by = ARRAY['number'], bucket_count = 4", {"number int": list("12345")}),
    **{f"renamed_{kind}": changed_columns(kind, RENAME) for kind in ("orc", "parquet", "textfile")},
    **{f"added_column_{kind}": changed_columns(kind) for kind in ("avro", "json")},
    "registered_elsewhere": [
        "CREATE TABLE <t>_text WITH (format = 'TEXTFILE') AS SELECT 1 id, VARCHAR 'text' a",
        "CREATE TABLE <t> WITH (format = 'TEXTFILE', partitioned_by = ARRAY['k']) AS SELECT 2 id, VARCHAR 'b' a, 2 k",
        "CALL system.register_partition('<s>', '<t>', ARRAY['k'], ARRAY['01'], '<root>/<t>_text')",
        READ,
    ],
    "delta_changes": delta("partitioned_by = ARRAY['k'], checkpoint_interval = 2", THREE_ROWS, *CHANGES),
    "delta_types": delta("checkpoint_interval = 1", select(DELTA_TYPES), "INSERT INTO <t> (id) VALUES 9"),
    "delta_zoned": delta("checkpoint_interval = 1", ZONED, "INSERT INTO <t> (id) VALUES 9"),
    "delta_zoned_key": delta("partitioned_by = ARRAY['instant']", ZONED),
    "delta_typed_keys": delta(keys_of(TYPED_KEYS), select(TYPED_KEYS)),
    "delta_mapped_by_name": mapped("name"),
    "delta_mapped_by_id": mapped("id"),
    "delta_change_feed": delta(
        "change_data_feed_enabled = true", THREE_ROWS, *CHANGES[:3], "ALTER TABLE <t> EXECUTE optimize"
    ),
    "delta_added_column": delta(
        "checkpoint_interval = 2",
        THREE_ROWS,
        "ALTER TABLE <t> ADD COLUMN day date",
        "INSERT INTO <t> VALUES (4, 'd', 1, DATE '1500-01-01')",
    ),
    "delta_emptied": delta("checkpoint_interval = 1", THREE_ROWS, "DELETE FROM <t>"),
}

UNREADABLE = {
    f"as_{kind.lower()}": table(f"format = '{kind}'", STRINGS) for kind in ("SEQUENCEFILE", "RCBINARY", "RCTEXT")
}
UNREADABLE["bare_nan"] = table("format = 'OPENX_JSON'", {"wide double": ["NaN"]})
UNREADABLE["short_year"] = table("format = 'JSON'", {"day date": ["0001-01-01"]})
