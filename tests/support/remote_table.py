"""A table whose data files are in a store that pyiceberg is not set up to reach. Its metadata is local."""

import io
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.parquet as pq
import requests
from pyiceberg.catalog import Catalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import Table
from pyiceberg.typedef import Record

from tests.support.azurite import Azurite

_SCHEMA = pa.schema([pa.field("id", pa.int64(), metadata={"PARQUET:field_id": "1"})])


def parquet_of_ids(values: Iterable[int]) -> bytes:
    """With the field id that a table of `lake.ids` has."""
    pq.write_table(pa.table([list(values)], schema=_SCHEMA), content := io.BytesIO())
    return content.getvalue()


def write_remote(catalog: Catalog, name: str, folder: str, put: Callable[[str, bytes], object]) -> Table:
    """The ids 1, 2 and 3, each in a file in `folder`. `put` stores one, given its path within the bucket."""
    table = catalog.create_table(name, _SCHEMA, properties={"write.data.path": folder})
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        for number in (1, 2, 3):
            location, content = f"{folder}/{number}.parquet", parquet_of_ids([number])
            put(location.split("/", 3)[3], content)
            file = {"file_path": location, "file_format": FileFormat.PARQUET, "file_size_in_bytes": len(content)}
            append.append_data_file(
                DataFile.from_args(content=DataFileContent.DATA, partition=Record(), record_count=1, **file)
            )
    return table


def put_blob(azurite: Azurite, path: str, content: bytes) -> None:
    url = f"{azurite.endpoint}/lake/{path}?{azurite.sas()}"
    requests.put(url, content, headers={"x-ms-blob-type": "BlockBlob"}).raise_for_status()
