"""Tables that Spark writes: by its own writers, by Hive 2's SerDes, and as data sources."""

from tests.support.engines import Script
from tests.written.values import (
    AWKWARD,
    EVERYTHING,
    LATE,
    NESTED,
    PRIMITIVES,
    STRINGS,
    TYPED_KEYS,
    Columns,
    Dialect,
    declare,
    without,
)

select = Dialect(trino=False).select

READ = "SELECT * FROM <t>"
BY_HIVE = ["SET spark.sql.hive.convertMetastoreParquet=false", "SET spark.sql.hive.convertMetastoreOrc=false"]
JULIAN = [f"SET spark.sql.parquet.{kind}RebaseModeInWrite=LEGACY" for kind in ("datetime", "int96")]
OPEN_CSV = "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'"
MODERN = PRIMITIVES | NESTED | LATE
"""Hive 2 writes earlier dates in the Julian calendar without saying so, and engines disagree on reading them."""
FLAT = without(PRIMITIVES, "raw", "code", "short")
NAMED = {"CamelCase string": ["a"], "Inner struct<FieldName:int>": [("1",)]}


def open_csv(options: str = "") -> Script:
    """Hive takes every column for a string, whatever its type."""
    create = f"CREATE TABLE <t> (id string, {declare(STRINGS)}) {OPEN_CSV} {options}"
    return [create, f"INSERT INTO <t> {select(STRINGS)}", READ]


def table(layout: str, columns: Columns, *settings: str) -> Script:
    create = f"CREATE TABLE <t> (id int, {declare(columns)}) {layout}"
    return [*settings, create, f"INSERT INTO <t> {select(columns)}", READ]


def one_partition(kind: str, *settings: str) -> Script:
    """Spark's own writers fail on an empty Hive table in S3, where there is no folder, unless it is partitioned."""
    create = f"CREATE TABLE <t> (id int, {declare(EVERYTHING)}) STORED AS {kind} PARTITIONED BY (p int)"
    return [*settings, create, f"INSERT INTO <t> PARTITION (p = 1) {select(EVERYTHING)}", READ]


def partitioned(layout: str, keys: Columns) -> Script:
    create = f"CREATE TABLE <t> (id int) {layout} PARTITIONED BY ({declare(keys)})"
    return [create, f"INSERT INTO <t> {select(keys)}", READ]


def compressed_text(codec: str) -> Script:
    codec = f"SET mapreduce.output.fileoutputformat.compress.codec=org.apache.hadoop.io.compress.{codec}Codec"
    return table("STORED AS TEXTFILE", STRINGS, "SET hive.exec.compress.output=true", codec)


def added_column(layout: str) -> Script:
    return [
        f"CREATE TABLE <t> (id int, a string) {layout} PARTITIONED BY (k int)",
        "INSERT INTO <t> PARTITION (k = 1) VALUES (1, 'old')",
        "ALTER TABLE <t> ADD COLUMNS (b decimal(5,2))",
        "INSERT INTO <t> PARTITION (k = 2) VALUES (2, 'new', 2.5)",
        READ,
    ]


def over_files(source: str, query: str, create: str) -> Script:
    """A table that is declared over files which were written without it."""
    write = f"INSERT OVERWRITE DIRECTORY '<root>/<t>_files' USING {source} {query}"
    return [write, f"CREATE TABLE <t> {create} LOCATION '<root>/<t>_files'", READ]


EVERYWHERE: dict[str, Script] = {
    "parquet": one_partition("PARQUET"),
    "orc": one_partition("ORC"),
    "avro": table("STORED AS AVRO", without(MODERN, "events", "tiny", "small")),
    "text": table("STORED AS TEXTFILE", MODERN),
    "awkward_keys": partitioned("STORED AS PARQUET", {"k string": [*AWKWARD, ""]}),
    "source_typed_keys": partitioned("USING parquet", TYPED_KEYS),
}
"""On HDFS as well as on S3."""

TABLES = EVERYWHERE | {
    "parquet_by_hive": table("STORED AS PARQUET", MODERN, *BY_HIVE),
    "orc_by_hive": table("STORED AS ORC", MODERN, *BY_HIVE),
    "parquet_julian_int96": one_partition("PARQUET", *JULIAN),
    "parquet_julian_micros": table(
        "USING parquet", EVERYTHING, *JULIAN, "SET spark.sql.parquet.outputTimestampType=TIMESTAMP_MICROS"
    ),
    "parquet_legacy_layout": table("USING parquet", MODERN, "SET spark.sql.parquet.writeLegacyFormat=true"),
    "parquet_lz4": table("USING parquet OPTIONS (compression 'lz4')", STRINGS),
    "orc_lzo": table("USING orc OPTIONS (compression 'lzo')", STRINGS),
    "avro_deflate": table("STORED AS AVRO", STRINGS, "SET hive.exec.compress.output=true"),
    "text_delimited": table(
        r"ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' ESCAPED BY '\\' COLLECTION ITEMS TERMINATED BY '|'"
        " MAP KEYS TERMINATED BY ':' NULL DEFINED AS 'nil'",
        STRINGS | NESTED,
    ),
    **{f"text_{codec.lower()}": compressed_text(codec) for codec in ("Gzip", "Default", "BZip2", "Snappy", "Lz4")},
    "open_csv": open_csv(),
    "open_csv_options": open_csv("""WITH SERDEPROPERTIES ('separatorChar' = ';', 'quoteChar' = "'")"""),
    "source_orc": table("USING orc", EVERYTHING | NAMED),
    "source_json": table("USING json", without(EVERYTHING, "events") | NAMED),
    "source_csv": table("USING csv", FLAT | LATE | STRINGS),
    "source_csv_options": table(
        "USING csv OPTIONS (header 'true', sep ';', nullValue 'nil', compression 'gzip')", FLAT | STRINGS
    ),
    "source_without_zone": table("USING parquet", NAMED | {"wall timestamp_ntz": ["1500-01-01 01:02:03.456789"]}),
    "source_schema_in_parts": table("USING parquet", {f"Column{'X' * 100}{n} int": [str(n)] for n in range(40)}),
    "source_bucketed": table("USING parquet CLUSTERED BY (number) INTO 4 BUCKETS", {"number int": list("12345")}),
    "source_awkward_keys": partitioned("USING orc", {"MixedKey string": ["a/b", "100%", "a b", "ünï", ""]}),
    "source_folders_as_partitions": [
        "SET spark.sql.hive.manageFilesourcePartitions=false",
        *partitioned("USING parquet", {"Key string": ["a/b", "c"], "day date": ["2026-01-01"]}),
    ],
    **{f"added_column_{kind}": added_column(f"STORED AS {kind}") for kind in ("parquet", "orc", "avro", "textfile")},
    "added_column_source": added_column("USING parquet"),
    "parquet_by_name": over_files(
        "parquet",
        "SELECT 'x' AS unused, named_struct('B', 2, 'A', 1) AS Pair, 7 AS ID, 1.5F AS single",
        "(id bigint, missing string, pair struct<a:int,c:int,b:int>, single double) STORED AS PARQUET",
    ),
    "orc_by_name": over_files(
        "orc",
        "SELECT 'x' AS unused, named_struct('B', 2, 'A', 1) AS Pair, 7 AS ID",
        "(id bigint, missing string, pair struct<a:int,c:int,b:int>) STORED AS ORC",
    ),
    "orc_by_position": over_files("orc", "SELECT 7 AS _col0, 'x' AS _col1", "(id int, a string, b int) STORED AS ORC"),
    "mixed_partitions": [
        *BY_HIVE,
        "CREATE TABLE <t> (id int, a string) PARTITIONED BY (k string) STORED AS TEXTFILE",
        "INSERT INTO <t> PARTITION (k = 'text') VALUES (1, 'a')",
        "INSERT OVERWRITE DIRECTORY '<root>/elsewhere/k=other' USING csv OPTIONS (sep '|') SELECT 2, 'b'",
        "ALTER TABLE <t> ADD PARTITION (k = 'moved') LOCATION '<root>/elsewhere/k=other'",
        "ALTER TABLE <t> PARTITION (k = 'moved') SET SERDEPROPERTIES ('field.delim' = '|')",
        "INSERT OVERWRITE DIRECTORY '<root>/<t>/k=unregistered' STORED AS TEXTFILE SELECT 3, 'c'",
        READ,
    ],
}
