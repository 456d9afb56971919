"""Answers queries with Polars. Argument: each table's metadata file as JSON. POLARS_MAX_THREADS sets the threads."""

import json
import sys
import time

import polars as pl

from bench.answer import Answer
from bench.peers.serve import serve


def main(tables: str) -> None:
    frames = {name: pl.scan_iceberg(file) for name, file in json.loads(tables).items()}
    # Polars imports its Iceberg support on first use, which should not count against a query.
    for frame in frames.values():
        frame.collect_schema()
    frames["region"].collect()
    context = pl.SQLContext(frames)

    def run(sql: str) -> Answer:
        start = time.perf_counter()
        frame = context.execute(sql).collect()
        seconds = time.perf_counter() - start
        return Answer(frame.columns, frame.rows(), seconds)

    serve(run)


if __name__ == "__main__":
    main(*sys.argv[1:])
