"""Delta, Paimon and Hudi tables as engines enter them in moto's Glue and in the real Hive Metastore."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import boto3
from hive_metastore import ttypes

from tests.support import kinds
from tests.support.fake_hms import RealClient
from tests.support.hive_markers import PROVIDER
from tests.support.hive_tables import PARQUET, TEXT, Format, glue_columns, hms_columns
from tests.support.kinds import Service
from tests.support.testbed import S3, unique

_SEQUENCE_FILE = Format(TEXT.serde, "org.apache.hadoop.mapred.SequenceFileInputFormat")
_PAIMON = Format("org.apache.paimon.hive.PaimonSerDe", "org.apache.paimon.hive.mapred.PaimonInputFormat")
_HUDI = Format(PARQUET.serde, "org.apache.hudi.hadoop.HoodieParquetInputFormat")


@dataclass(frozen=True)
class Entry:
    location: str
    parameters: dict[str, str]
    format: Format
    columns: str = "id bigint"


def spark_delta(folder: str) -> Entry:
    """Its location and its columns are placeholders."""
    schema = {"spark.sql.sources.schema": json.dumps({"type": "struct", "fields": []})}
    parameters = {PROVIDER: "DELTA", "spark.sql.partitionProvider": "catalog", **schema}
    return Entry(f"{folder}-__PLACEHOLDER__", parameters, _SEQUENCE_FILE.having({"path": folder}), "col array<string>")


def trino_delta(folder: str) -> Entry:
    parameters = {PROVIDER: "DELTA", "location": folder, "trino_query_id": "20260101_000000_00001_abcde"}
    return Entry(folder, parameters, _SEQUENCE_FILE.having({"path": folder}), "col array<string>")


def athena_delta(folder: str) -> Entry:
    """Its columns are those that the table once had."""
    return Entry(f"{folder}/", {"table_type": "delta"}, _SEQUENCE_FILE, "former string")


def flink_paimon(folder: str) -> Entry:
    return Entry(
        folder, {"table_type": "PAIMON", "storage_handler": "org.apache.paimon.hive.PaimonStorageHandler"}, _PAIMON
    )


def synced_hudi(folder: str) -> Entry:
    parameters = {PROVIDER: "hudi", "last_commit_time_sync": "20200101000000000"}
    return Entry(folder, parameters, _HUDI.having({"path": folder, "hoodie.query.as.ro.table": "false"}))


def hive_parquet(folder: str) -> Entry:
    return Entry(folder, {}, PARQUET)


@dataclass(frozen=True)
class Metastore:
    service: Service
    schema: str
    add: Callable[[str, Entry], None]

    def statements(self, name: str = "c") -> list[str]:
        """They attach the catalog with only this schema, and use it."""
        return [*self.service.connection.having(SCHEMAS=[self.schema]).attach(name), f"USE {name}.{self.schema}"]


@contextmanager
def metastore(kind: str) -> Iterator[Metastore]:
    """`glue` or `hms`, with a new schema."""
    service = getattr(kinds, kind)()
    schema = service.new_schema()

    def add_to_glue(name: str, entry: Entry) -> None:
        serde = {"SerializationLibrary": entry.format.serde, "Parameters": entry.format.options}
        storage = {"Location": entry.location, "InputFormat": entry.format.input, "SerdeInfo": serde}
        table = {"Name": name, "TableType": "EXTERNAL_TABLE", "Parameters": entry.parameters}
        table["StorageDescriptor"] = storage | {"Columns": glue_columns(entry.columns)}
        service.peer.glue.create_table(DatabaseName=schema, TableInput=table)

    def add_to_hms(name: str, entry: Entry) -> None:
        serde = ttypes.SerDeInfo(serializationLib=entry.format.serde, parameters=entry.format.options)
        storage = ttypes.StorageDescriptor(
            hms_columns(entry.columns), entry.location, entry.format.input, serdeInfo=serde
        )
        table = ttypes.Table(name, schema, sd=storage, partitionKeys=[], tableType="EXTERNAL_TABLE")
        table.parameters = entry.parameters | {"EXTERNAL": "TRUE"}
        with RealClient() as client:
            client.create_table(table)

    yield Metastore(service, schema, add_to_glue if kind == "glue" else add_to_hms)
    if kind == "glue":
        service.peer.glue.delete_database(Name=schema)
    else:
        with RealClient() as client:
            client.drop_database(schema, deleteData=False, cascade=True)


def copy_files(folder: Path, prefix: str, put: Callable[[str, bytes], object]) -> None:
    for file in sorted(folder.rglob("*")):
        if file.is_file():
            put(f"{prefix}/{file.relative_to(folder)}", file.read_bytes())


def upload(folder: Path, location: str | None = None) -> str:
    """Copies a table to the testbed's S3, and gives its location there."""
    location = location or f"s3://lake/{unique('copy')}/{folder.name}"
    s3 = S3.of("S3")
    keys = {"aws_access_key_id": s3.key, "aws_secret_access_key": s3.secret}
    client = boto3.client("s3", s3.region, endpoint_url=s3.endpoint, **keys)
    prefix = location.removeprefix("s3://lake/")
    copy_files(folder, prefix, lambda key, content: client.put_object(Bucket="lake", Key=key, Body=content))
    return location
