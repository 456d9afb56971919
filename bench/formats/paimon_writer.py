"""Writes a Paimon append table, in pypaimon's environment. Arguments: WAREHOUSE, DATABASE, TABLE and Parquet files."""

import sys

import pyarrow as pa
import pyarrow.parquet as pq
from pypaimon import CatalogFactory, Schema


def main(warehouse: str, database: str, table: str, *files: str) -> None:
    catalog = CatalogFactory.create({"warehouse": warehouse})
    catalog.create_database(database, False)
    schema = pa.schema([(field.name, field.type) for field in pq.read_schema(files[0])])
    catalog.create_table(f"{database}.{table}", Schema.from_pyarrow_schema(schema), False)
    builder = catalog.get_table(f"{database}.{table}").new_batch_write_builder()
    writer = builder.new_write()
    for file in files:
        writer.write_arrow(pq.read_table(file).cast(schema))
    builder.new_commit().commit(writer.prepare_commit())
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
