"""Times the columns of every table of a slow REST catalog, and those of one table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from bench import lakemoor, peer
from bench.answer import Answer, EngineError
from bench.compare import difference
from bench.engine import Engine, Setup
from bench.measure import Measurement
from bench.rest_catalog import RestCatalog, Table, make_tables, serve

_COLUMNS = ["table_schema", "table_name", "column_name", "data_type"]

_Lister = Callable[[str, tuple[str, str] | None], Answer]
"""Lists, in a fresh process, the columns in the catalog at a URL: all, or those of one schema's table."""


@dataclass
class Listing(Measurement):
    requests: int = 0
    """The most that one run made."""


def measure_listing(
    setup: Setup, engines: Mapping[str, Engine], count: int, latency: float, rounds: int
) -> dict[str, dict[str, Listing]]:
    """By case, then by engine. Covers Lakemoor and DuckDB 1.5, as far as they are among `engines`."""
    listers: dict[str, _Lister] = {}
    ours = engines.get(lakemoor.NAME)
    if isinstance(ours, lakemoor.Lakemoor):
        listers[lakemoor.NAME] = partial(_list_with_lakemoor, ours)
    if peer.DUCKDB_1 in engines:
        listers[peer.DUCKDB_1] = partial(peer.list_with_duckdb, setup)
    if not listers:
        return {}

    tables = make_tables(count)
    one = tables[count // 2]
    cases = {f"columns of {count} tables": (None, tables), "columns of one table": ((one.schema, one.name), [one])}
    results = {case: {name: Listing() for name in listers} for case in cases}
    with serve(tables, latency) as catalog:
        for case, (only, wanted) in cases.items():
            for _ in range(rounds):
                for name, listing in results[case].items():
                    if not listing.failure:
                        time_listing(partial(listers[name], catalog.url, only), catalog, wanted, listing)
    return results


def time_listing(run: Callable[[], Answer], catalog: RestCatalog, wanted: list[Table], listing: Listing) -> None:
    """Adds one run to `listing`, and checks that it gave the columns of `wanted`."""
    before = catalog.requests
    try:
        answer = run()
    except EngineError as error:
        listing.failure = str(error)
        return
    rows = [(table.schema, table.name, column.name, column.sql_type) for table in wanted for column in table.columns]
    listing.failure = difference(answer, Answer(_COLUMNS, [*rows], 0), order_by=_COLUMNS)
    listing.first_runs.append(answer.seconds)
    listing.requests = max(listing.requests, catalog.requests - before)


def columns_query(only: tuple[str, str] | None = None) -> str:
    narrowed = f"AND table_schema = '{only[0]}' AND table_name = '{only[1]}'" if only else ""
    return (
        f"SELECT {', '.join(_COLUMNS)} FROM information_schema.columns WHERE table_catalog = 'lake' {narrowed} "
        "ORDER BY table_schema, table_name, ordinal_position"
    )


def _list_with_lakemoor(ours: lakemoor.Lakemoor, url: str, only: tuple[str, str] | None) -> Answer:
    with ours.start_bare() as session:
        session.run("SELECT 1")  # so that the process has started
        attached = session.run(f"ATTACH '{url}' AS lake (TYPE iceberg_rest)")
        answer = session.run(columns_query(only))
    return replace(answer, seconds=attached.seconds + answer.seconds)
