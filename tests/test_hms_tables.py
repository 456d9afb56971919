"""Listing, creating and dropping tables in the Hive Metastore's several versions."""

import copy
from collections.abc import Iterator
from pathlib import Path

import pytest
from hive_metastore import ttypes
from thrift.Thrift import TApplicationException

from tests.support.fake_hms import Call, Database, HmsProxy, Proceed, lose_reply, throw
from tests.support.hive_markers import MARKED
from tests.support.lake import ids_in, local
from tests.support.lakemoor import Lakemoor, first_column

OLD_CALLS = ("get_table", "get_table_objects_by_name")
NEW_CALLS = ("get_table_req", "get_table_objects_by_name_req")
COLUMNS = "SELECT table_name FROM information_schema.columns WHERE table_catalog = 'hms'"
CREATE = "CREATE TABLE fresh AS SELECT 5 AS id"


@pytest.fixture
def database(tmp_path: Path) -> Iterator[Database]:
    with Database(tmp_path) as created:
        created.write("orders", 1, 2)
        yield created


@pytest.fixture
def proxy() -> Iterator[HmsProxy]:
    with HmsProxy() as server:
        yield server


def exercise(lakemoor: Lakemoor, attach: str) -> None:
    statements = [
        CREATE,
        "INSERT INTO fresh VALUES (6)",
        "SHOW TABLES",
        "SELECT sum(id) FROM fresh, (FROM orders) o(n)",
    ]
    *_, tables, total, _, left = (
        lakemoor.run(attach, *statements, "DROP TABLE fresh", "SHOW TABLES").succeeded().results
    )
    assert tables == [{"name": "fresh", "format": "iceberg"}, {"name": "orders", "format": "iceberg"}]
    assert (first_column(total), first_column(left)) == ([22], ["orders"])


def test_hive_4_is_never_asked_the_calls_that_it_removed(
    lakemoor: Lakemoor, database: Database, proxy: HmsProxy
) -> None:
    proxy.remove(*OLD_CALLS)
    exercise(lakemoor, database.attach(proxy.address))
    assert not set(OLD_CALLS) & set(proxy.names())


def test_a_server_before_2_3_is_asked_each_new_call_at_most_once(
    lakemoor: Lakemoor, database: Database, proxy: HmsProxy
) -> None:
    proxy.remove(*NEW_CALLS)
    exercise(lakemoor, database.attach(proxy.address))
    assert max(proxy.names().count(name) for name in NEW_CALLS) == 1


def test_only_a_missing_call_makes_us_fall_back(lakemoor: Lakemoor, database: Database, proxy: HmsProxy) -> None:
    failure = TApplicationException(TApplicationException.INTERNAL_ERROR, "Internal error processing get_table_req")
    proxy.intercept("get_table_req", throw(failure))
    lakemoor.run(database.attach(proxy.address), "SELECT * FROM orders").failed("orders", failure.message)
    assert "get_table" not in proxy.names()


def test_every_table_is_listed_with_its_format(lakemoor: Lakemoor, database: Database, proxy: HmsProxy) -> None:
    # The real metastore would not store some of these, such as an external ACID table.
    entries = {"orders": database.entry("orders")}
    for name, marked in MARKED.items():
        entries[name] = entry = copy.deepcopy(entries["orders"])
        entry.tableName, entry.tableType, entry.parameters = name, marked.table_type, marked.parameters
        entry.sd.inputFormat = marked.input_format
    proxy.intercept("get_all_tables", lambda *_: list(entries))
    proxy.intercept(
        "get_table_objects_by_name_req",
        lambda call, _: ttypes.GetTablesResult([entries[name] for name in call.arguments.req.tblNames]),
    )
    listed = {row["name"]: row["format"] for row in lakemoor.rows(database.attach(proxy.address), "SHOW TABLES")}
    assert listed == {name: marked.format for name, marked in MARKED.items()} | {"orders": "iceberg"}
    assert "get_table_req" not in proxy.names()


def test_a_long_listing_is_fetched_in_batches(lakemoor: Lakemoor, database: Database, proxy: HmsProxy) -> None:
    def describe(call: Call, _: Proceed) -> ttypes.GetTablesResult:
        return ttypes.GetTablesResult([ttypes.Table(name, database.name) for name in call.arguments.req.tblNames])

    names = [f"t{number:04}" for number in range(2000)]
    proxy.intercept("get_all_tables", lambda *_: names)
    proxy.intercept("get_table_objects_by_name_req", describe)
    assert lakemoor.column(database.attach(proxy.address), "SHOW TABLES") == names
    assert 2 <= len(proxy.received("get_table_objects_by_name_req")) <= 40


def test_a_table_that_throws_does_not_break_a_listing(lakemoor: Lakemoor, database: Database, proxy: HmsProxy) -> None:
    complaint = "Your client does not appear to support insert-only tables"

    def throw_for_one(call: Call, proceed: Proceed) -> object:
        request = call.arguments.req
        if "awkward" in (request.tblNames if isinstance(request, ttypes.GetTablesRequest) else [request.tblName]):
            raise ttypes.MetaException(complaint)
        return proceed()

    database.write("awkward", 1)
    for name in NEW_CALLS:
        proxy.intercept(name, throw_for_one)
    attach = database.attach(proxy.address)
    listed = {row["name"]: row["format"] for row in lakemoor.rows(attach, "SHOW TABLES")}
    assert (set(listed), listed["orders"]) == ({"awkward", "orders"}, "iceberg")
    outcome = lakemoor.run(attach, COLUMNS).succeeded()
    assert first_column(outcome.results[-1]) == ["orders"]
    assert "awkward" in outcome.stderr
    lakemoor.run(attach, "SELECT * FROM awkward").failed("awkward", complaint)
    lakemoor.run(attach, "DROP TABLE awkward").failed("awkward")  # for all we know, it is not Iceberg


def test_many_tables_that_throw_are_an_outage(lakemoor: Lakemoor, database: Database, proxy: HmsProxy) -> None:
    proxy.intercept("get_all_tables", lambda *_: [f"t{number}" for number in range(200)])
    for name in NEW_CALLS:
        proxy.intercept(name, throw(ttypes.MetaException("Communications link failure")))
    lakemoor.run(database.attach(proxy.address), "SHOW TABLES").failed("Communications link failure")
    assert len(proxy.calls) < 50


@pytest.mark.parametrize("statement", ["SHOW TABLES", "SELECT * FROM information_schema.tables"])
def test_a_metastore_that_lost_its_database_does_not_look_empty(
    lakemoor: Lakemoor, database: Database, proxy: HmsProxy, statement: str
) -> None:
    complaint = "JDODataStoreException: Communications link failure"
    proxy.intercept("get_all_tables", throw(ttypes.MetaException(complaint)))
    lakemoor.run(database.attach(proxy.address), statement).failed(complaint)


def test_tables_are_created_external(lakemoor: Lakemoor, database: Database, proxy: HmsProxy) -> None:
    lakemoor.run(database.attach(proxy.address), CREATE).succeeded()
    entry = database.entry("fresh")
    assert (entry.tableType, entry.parameters["EXTERNAL"]) == ("EXTERNAL_TABLE", "TRUE")
    assert "external.table.purge" not in entry.parameters


def test_create_table_as_survives_a_lost_reply(lakemoor: Lakemoor, database: Database, proxy: HmsProxy) -> None:
    proxy.intercept("create_table", lose_reply)
    lakemoor.run(database.attach(proxy.address), CREATE).succeeded()
    assert len(proxy.received("create_table")) == 1
    assert ids_in(database.catalog.load_table((database.name, "fresh"))) == [5]


def test_create_table_as_loses_a_race_for_the_name(lakemoor: Lakemoor, database: Database, proxy: HmsProxy) -> None:
    proxy.intercept("create_table", lambda _, proceed: database.write("fresh", 100) and proceed())
    lakemoor.run(database.attach(proxy.address), CREATE).failed("fresh", "already exists")
    assert ids_in(database.catalog.load_table((database.name, "fresh"))) == [100]


def test_drops_ask_for_no_data_to_be_deleted(lakemoor: Lakemoor, database: Database, proxy: HmsProxy) -> None:
    lakemoor.run(database.attach(proxy.address), "DROP TABLE orders", f"DROP SCHEMA hms.{database.name}").succeeded()
    (table,), (schema,) = proxy.received("drop_table"), proxy.received("drop_database")
    assert (table.deleteData, schema.deleteData, schema.cascade) == (False, False, False)
    assert list(local(database.location).rglob("*.parquet"))
