"""Enters the copies in a Hive Metastore, for the length of a run."""

import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager

import pyarrow as pa
from hive_metastore import ThriftHiveMetastore, ttypes
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport

from bench.engine import Setup
from bench.formats.copies import prepare, schema_of

ICEBERG = "iceberg"

_HIVE = "org.apache.hadoop.hive"
_PARQUET = (f"{_HIVE}.ql.io.parquet.MapredParquetInputFormat", f"{_HIVE}.ql.io.parquet.serde.ParquetHiveSerDe")
_READERS = {
    "orc": (f"{_HIVE}.ql.io.orc.OrcInputFormat", f"{_HIVE}.ql.io.orc.OrcSerde"),
    "avro": (f"{_HIVE}.ql.io.avro.AvroContainerInputFormat", f"{_HIVE}.serde2.avro.AvroSerDe"),
    "text": ("org.apache.hadoop.mapred.TextInputFormat", f"{_HIVE}.serde2.lazy.LazySimpleSerDe"),
}
_MARKERS = {
    "delta": {"spark.sql.sources.provider": "delta"},
    "paimon": {"table_type": "PAIMON"},
    "hudi": {"spark.sql.sources.provider": "hudi"},
}
_TYPES = {pa.int32(): "int", pa.int64(): "bigint", pa.string(): "string", pa.date32(): "date"}


@contextmanager
def registered(setup: Setup, address: str, form: str) -> Iterator[str]:
    """The name of a new database that holds the tables in this format."""
    database = f"bench_{form}_{uuid.uuid4().hex[:12]}"
    folder = setup.dataset.folder
    if form == ICEBERG:
        pointers = setup.dataset.metadata_files
        tables = [
            _table(setup, database, name, form, f"{folder}/warehouse", table_type="ICEBERG", metadata_location=pointer)
            for name, pointer in pointers.items()
        ]
    else:
        markers = _MARKERS.get(form, {})
        tables = [_table(setup, database, name, form, str(at), **markers) for name, at in prepare(setup, form).items()]
    with _connect(address) as client:
        client.create_database(ttypes.Database(database, locationUri=f"file://{folder}"))
    try:
        with _connect(address) as client:
            for table in tables:
                client.create_table(table)
        yield database
    finally:
        with _connect(address) as client:
            client.drop_database(database, deleteData=False, cascade=True)


def sql_types(schema: pa.Schema) -> dict[str, str]:
    """Hive and DuckDB both know these names."""
    return {f.name: _TYPES.get(f.type) or f"decimal({f.type.precision},{f.type.scale})" for f in schema}


def _table(setup: Setup, database: str, name: str, form: str, folder: str, **parameters: str) -> ttypes.Table:
    input_format, serde = _READERS.get(form, _PARQUET)
    storage = ttypes.StorageDescriptor(
        cols=[ttypes.FieldSchema(*column) for column in sql_types(schema_of(setup, name)).items()],
        location=f"file://{folder}",
        inputFormat=input_format,
        serdeInfo=ttypes.SerDeInfo(serializationLib=serde, parameters={"field.delim": "|"} if form == "text" else {}),
    )
    parameters |= {"EXTERNAL": "TRUE"}
    return ttypes.Table(name, database, sd=storage, partitionKeys=[], parameters=parameters, tableType="EXTERNAL_TABLE")


@contextmanager
def _connect(address: str) -> Iterator[ThriftHiveMetastore.Client]:
    host, _, port = address.rpartition(":")
    with closing(TBufferedTransport(TSocket(host, int(port)))) as transport:
        transport.open()
        yield ThriftHiveMetastore.Client(TBinaryProtocol(transport))
