"""Times the columns of every table from a snapshot, beside DuckDB, which asks the catalog."""

from functools import partial

from bench import lakemoor, peer
from bench.listing import Listing, columns_query, time_listing
from bench.rest_catalog import make_tables, serve
from bench.server.clients import HTTP, Login, connect
from bench.server.process import USERS
from bench.snapshots.client import refresh, serve_catalog


def measure_columns(ours: lakemoor.Lakemoor, count: int, latency: float, rounds: int) -> dict[str, Listing]:
    """By engine."""
    tables, own, theirs = make_tables(count), Listing(), Listing()
    with serve(tables, latency) as catalog:
        for _ in range(rounds):
            with ours.scratch_home() as home, serve_catalog(ours, home, catalog) as server:
                refresh(server)
                with connect(HTTP, Login(server, USERS[0])) as run:
                    time_listing(partial(run, columns_query()), catalog, tables, own)
            if own.requests:
                own.failure = f"it made {own.requests} requests to the catalog"
            time_listing(partial(peer.list_with_duckdb, ours.setup, catalog.url, None), catalog, tables, theirs)
            if own.failure or theirs.failure:
                break
    return {lakemoor.NAME: own, peer.DUCKDB_1: theirs}
