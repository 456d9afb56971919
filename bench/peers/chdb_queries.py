"""Answers queries with chDB.

Arguments: THREADS; then `iceberg` and each table's metadata file as JSON, or `rest` and JSON that describes a catalog.
"""

import json
import re
import sys
import time
from pathlib import Path

from chdb.session import Session

from bench.answer import Answer
from bench.peers.serve import serve
from bench.peers.store import KEY, REGION


def main(threads: str, source: str, argument: str) -> None:
    tables, session = json.loads(argument), Session()
    session.query(f"SET max_threads = {threads}, max_parsing_threads = {threads}")
    session.query("SET use_query_cache = 0, use_query_condition_cache = 0, output_format_json_quote_64bit_integers = 0")
    if source == "rest":
        _attach(session, tables["url"])
    else:
        for name, file in tables.items():
            folder = str(Path(file).parents[1]).replace("\\", "\\\\").replace("'", "''")
            session.query(f"CREATE TABLE {name} ENGINE = IcebergLocal('{folder}')")

    def run(sql: str) -> Answer:
        # It names a catalog's table `namespace.table`.
        for name in tables["tables"] if source == "rest" else ():
            sql = re.sub(rf"\b{name}\b", f"lake.`{tables['namespace']}.{name}`", sql)
        start = time.perf_counter()
        result = json.loads(session.query(sql, "JSONCompact").bytes())
        seconds = time.perf_counter() - start
        return Answer([column["name"] for column in result["meta"]], list(map(tuple, result["data"])), seconds)

    serve(run)


def _attach(session: Session, url: str) -> None:
    session.query("SET allow_database_iceberg = 1")
    session.query(
        f"CREATE DATABASE lake ENGINE = DataLakeCatalog('{url}/v1', '{KEY}', '{KEY}') SETTINGS catalog_type = 'rest', "
        f"warehouse = 'lake', storage_endpoint = '{url}/lake', region = '{REGION}', vended_credentials = false"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
