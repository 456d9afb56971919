"""Commits that meet a conflict, or whose reply is lost."""

import json

import pytest
from pyiceberg.table import Table

from tests.support.fake_rest import FakeRest, Proceed, error, refuse
from tests.support.lake import ids, ids_in, local, write
from tests.support.lakemoor import Lakemoor
from tests.support.server import Reply, Request

INSERT = "INSERT INTO fake.s.orders VALUES (2)"

each_lost_reply = pytest.mark.parametrize(
    "lost",
    [None, error(500, "CommitStateUnknownException", "unknown"), Reply(504, b"<html>Gateway Timeout</html>")],
    ids=["connection-closed", "500", "504"],
)


@pytest.fixture
def table(fake: FakeRest) -> Table:
    return write(fake.catalog, "s.orders", ids([1]))


def test_a_conflict_is_retried_on_the_new_state(lakemoor: Lakemoor, fake: FakeRest, table: Table) -> None:
    def overtake(_: Request, proceed: Proceed) -> Reply:
        table.append(ids([100]))
        return proceed()

    fake.intercept("commit", overtake, times=2)
    assert lakemoor.rows(fake.attach(), INSERT) == [{"count": 1}]
    assert fake.counts()["commit"] == 3
    assert ids_in(table) == [1, 2, 100, 100]
    assert table.current_snapshot().summary["total-records"] == "4"


def test_rows_do_not_land_in_a_table_that_took_over_the_name(lakemoor: Lakemoor, fake: FakeRest, table: Table) -> None:
    def replace_table(_: Request, proceed: Proceed) -> Reply:
        fake.catalog.drop_table(table.name())
        write(fake.catalog, "s.orders", ids([100]))
        return proceed()

    fake.intercept("commit", replace_table, times=1)
    lakemoor.run(fake.attach(), INSERT).failed("orders")
    assert ids_in(fake.catalog.load_table("s.orders")) == [100]


def test_a_refused_commit_gives_the_servers_message(lakemoor: Lakemoor, fake: FakeRest, table: Table) -> None:
    fake.intercept("commit", refuse(403, "ForbiddenException", "no writes on Sundays"))
    lakemoor.run(fake.attach(), INSERT).failed("orders", "403", "no writes on Sundays")
    assert ids_in(table) == [1]


@each_lost_reply
def test_a_commit_that_landed_succeeds_once(
    lakemoor: Lakemoor, fake: FakeRest, table: Table, lost: Reply | None
) -> None:
    def land(_: Request, proceed: Proceed) -> Reply | None:
        proceed()
        table.refresh().append(ids([100]))  # so that our snapshot is not the newest when we look for it
        return lost

    fake.intercept("commit", land)
    assert lakemoor.rows(fake.attach(), INSERT) == [{"count": 1}]
    assert fake.counts()["commit"] == 1
    assert ids_in(table) == [1, 2, 100]


@each_lost_reply
def test_a_commit_that_may_yet_land_fails_and_keeps_its_files(
    lakemoor: Lakemoor, fake: FakeRest, table: Table, lost: Reply | None
) -> None:
    in_flight: list[Proceed] = []
    fake.intercept("commit", lambda _, proceed: in_flight.append(proceed) or lost)
    lakemoor.run(fake.attach(), INSERT).failed("orders")
    assert ids_in(table) == [1]

    (arrive_late,) = in_flight
    assert arrive_late().status == 200
    assert ids_in(table) == [1, 2]


def test_create_table_as_is_one_commit(lakemoor: Lakemoor, fake: FakeRest) -> None:
    lakemoor.run(fake.attach(), "CREATE TABLE fake.s.t AS SELECT 5 AS id").succeeded()
    assert {json.loads(request.body)["stage-create"] for request in fake.received("create_table")} == {True}
    assert [json.loads(request.body)["requirements"] for request in fake.received("commit")] == [
        [{"type": "assert-create"}]
    ]
    assert ids_in(fake.catalog.load_table("s.t")) == [5]


def test_create_table_as_where_tables_cannot_be_staged(lakemoor: Lakemoor, fake: FakeRest) -> None:
    def only_for_real(request: Request, proceed: Proceed) -> Reply:
        refusal = error(400, "InvalidInputException", "Stage create is not supported")
        return refusal if json.loads(request.body).get("stage-create") else proceed()

    fake.intercept("create_table", only_for_real)
    assert lakemoor.rows(fake.attach(), "CREATE TABLE fake.s.t AS SELECT 5 AS id") == [{"count": 1}]
    assert ids_in(fake.catalog.load_table("s.t")) == [5]


def test_create_table_as_survives_a_lost_reply(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.intercept("commit", lambda _, proceed: proceed() and None)
    lakemoor.run(fake.attach(), "CREATE TABLE fake.s.t AS SELECT 5 AS id").succeeded()
    assert ids_in(fake.catalog.load_table("s.t")) == [5]


def test_create_table_as_loses_a_race_for_the_name(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.intercept("commit", lambda _, proceed: write(fake.catalog, "s.raced", ids([100])) and proceed(), times=1)
    lakemoor.run(fake.attach(), "CREATE TABLE fake.s.raced AS SELECT 5 AS id").failed("raced", "already exists")
    assert ids_in(fake.catalog.load_table("s.raced")) == [100]


def test_drop_does_not_ask_for_a_purge(lakemoor: Lakemoor, fake: FakeRest, table: Table) -> None:
    lakemoor.run(fake.attach(), "DROP TABLE fake.s.orders").succeeded()
    assert fake.catalog.list_tables("s") == []
    assert list(local(table.location()).rglob("*.parquet"))


def test_drop_with_purge_asks_for_one(lakemoor: Lakemoor, fake: FakeRest, table: Table) -> None:
    lakemoor.run(fake.attach(), "DROP TABLE fake.s.orders PURGE").succeeded()
    assert list(local(table.location()).rglob("*.parquet")) == []
