"""How Glue and Hive Metastore entries tell their formats."""

from dataclasses import dataclass, field

PROVIDER = "spark.sql.sources.provider"


@dataclass(frozen=True)
class Marked:
    format: str
    parameters: dict[str, str] = field(default_factory=dict)
    input_format: str = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat"
    table_type: str = "EXTERNAL_TABLE"


MARKED = {
    "iceberg_view": Marked("view", {"table_type": "ICEBERG-VIEW", "metadata_location": "file:///none.metadata.json"}),
    "trino_view": Marked("view", {"presto_view": "true"}, table_type="VIRTUAL_VIEW"),
    "hive_view": Marked("view", table_type="VIRTUAL_VIEW"),
    "view_before_iceberg": Marked("view", {"table_type": "ICEBERG"}, table_type="VIRTUAL_VIEW"),
    "spark_delta": Marked("delta", {PROVIDER: "DELTA"}),
    "athena_delta": Marked("delta", {"table_type": "delta"}),
    "delta_before_acid": Marked("delta", {PROVIDER: "delta", "transactional": "true"}),
    "paimon_by_type": Marked("paimon", {"table_type": "PAIMON"}),
    "paimon_by_input": Marked("paimon", input_format="org.apache.paimon.hive.mapred.PaimonInputFormat"),
    "hudi_by_provider": Marked("hudi", {PROVIDER: "hudi"}),
    "hudi_copy_on_write": Marked("hudi", input_format="org.apache.hudi.hadoop.HoodieParquetInputFormat"),
    "hudi_merge_on_read": Marked(
        "hudi", input_format="org.apache.hudi.hadoop.realtime.HoodieParquetRealtimeInputFormat"
    ),
    "acid": Marked("hive acid", {"transactional": "TRUE"}),
    "acid_insert_only": Marked("hive acid", {"transactional": "true", "transactional_properties": "insert_only"}),
    "not_acid": Marked("hive", {"transactional": "false"}),
    "symlink": Marked("hive", input_format="org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat"),
    "spark_source": Marked("hive", {PROVIDER: "parquet"}),
    "plain": Marked("hive"),
}
