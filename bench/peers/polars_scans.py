"""Answers queries on `lineitem` with Polars, which a format's own reader hands the columns that the query names.

Arguments: THREADS, the format, the table's folder, and its columns' SQL types as JSON.
"""

import json
import re
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.dataset

from bench.answer import Answer
from bench.peers.serve import serve

_Reader = Callable[[list[str]], pl.LazyFrame]
_Types = Mapping[str, str]

_TYPES = {"int": pl.Int32, "bigint": pl.Int64, "string": pl.String, "date": pl.Date}


def main(threads: str, form: str, folder: str, columns: str) -> None:
    pa.set_cpu_count(int(threads))
    warnings.simplefilter("ignore", DeprecationWarning)  # the Polars that pypaimon needs warns at a date literal
    types = json.loads(columns)
    read = {"orc": _orc, "avro": _avro, "text": _text, "paimon": _paimon, "hudi": _hudi}[form](Path(folder), types)

    def run(sql: str) -> Answer:
        start = time.perf_counter()
        rows = read([column for column in types if column in sql])
        frame = pl.SQLContext(lineitem=rows).execute(sql).collect()
        seconds = time.perf_counter() - start
        return Answer(frame.columns, frame.rows(), seconds)

    serve(run)


def _orc(folder: Path, _: _Types) -> _Reader:
    dataset = pyarrow.dataset.dataset(folder, format="orc")
    return lambda columns: _frame(dataset.to_table(columns))


def _avro(folder: Path, _: _Types) -> _Reader:
    def read(columns: list[str]) -> pl.LazyFrame:
        # Polars reads a file with one thread.
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            return pl.concat(pool.map(lambda file: pl.read_avro(file, columns=columns).lazy(), folder.iterdir()))

    return read


def _text(folder: Path, types: _Types) -> _Reader:
    schema = {name: _TYPES.get(sql) or pl.Decimal(*map(int, re.findall(r"\d+", sql))) for name, sql in types.items()}
    return lambda _: pl.scan_csv(folder / "*", has_header=False, separator="|", quote_char=None, schema=schema)


def _paimon(folder: Path, _: _Types) -> _Reader:
    # Each environment has only one of these two readers.
    from pypaimon.table.file_store_table import FileStoreTable

    table = FileStoreTable.from_path(str(folder))

    def read(columns: list[str]) -> pl.LazyFrame:
        builder = table.new_read_builder().with_projection(columns)
        return _frame(builder.new_read().to_arrow(builder.new_scan().plan().splits()))

    return read


def _hudi(folder: Path, _: _Types) -> _Reader:
    from hudi import HudiReadOptions, HudiTable

    table = HudiTable(str(folder))
    return lambda columns: _frame(pa.Table.from_batches(table.read(HudiReadOptions(projection=columns))))


def _frame(rows: pa.Table) -> pl.LazyFrame:
    frame = pl.from_arrow(rows, rechunk=False)
    assert isinstance(frame, pl.DataFrame)
    return frame.lazy()


if __name__ == "__main__":
    main(*sys.argv[1:])
