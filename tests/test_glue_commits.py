"""Commits to Glue that meet a conflict, or whose reply is lost."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from pyiceberg.table import Table

from tests.support.fake_glue import Call, FakeGlue, Proceed, error, refuse
from tests.support.lake import ids, ids_in, write
from tests.support.lakemoor import Lakemoor
from tests.support.server import Reply

INSERT = "INSERT INTO glue.s.orders VALUES (2)"
CREATE = "CREATE TABLE glue.s.fresh AS SELECT 5 AS id"

each_lost_reply = pytest.mark.parametrize(
    "lost",
    [
        None,
        error("InternalServiceException", "internal", 500),
        error("OperationTimeoutException", "timed out"),
        Reply(504, b"<html>Gateway Timeout</html>"),
    ],
    ids=["connection-closed", "internal", "operation-timeout", "504"],
)


@pytest.fixture
def glue(tmp_path: Path) -> Iterator[FakeGlue]:
    with FakeGlue(tmp_path) as server:
        yield server


@pytest.fixture
def table(glue: FakeGlue) -> Table:
    return write(glue.catalog, "s.orders", ids([1]))


def test_a_commit_names_the_version_that_it_read(lakemoor: Lakemoor, glue: FakeGlue, table: Table) -> None:
    version, base = glue.tables()["orders"]["VersionId"], table.metadata_location
    lakemoor.run(glue.attach(), INSERT).succeeded()
    (update,) = glue.received("UpdateTable")
    assert (update.body["VersionId"], update.body["SkipArchive"]) == (version, True)
    assert update.body["TableInput"]["Parameters"]["previous_metadata_location"] == base
    assert ids_in(table) == [1, 2]


@pytest.mark.usefixtures("table")
def test_a_commit_keeps_what_others_put_in_the_entry(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    theirs = {"Description": "All orders", "Owner": "finance", "Retention": 7, "LastAccessTime": 1.7e9}
    entry = glue.tables()["orders"]
    entry |= theirs | {"CreatedBy": "crawler", "IsRegisteredWithLakeFormation": False, "AddedNextYear": {}}
    entry["Parameters"]["classification"] = "confidential"
    entry["StorageDescriptor"] |= {"Parameters": {"crawled": "yes"}, "AdditionalLocations": ["s3://lake/more"]}
    entry["StorageDescriptor"]["Columns"][0]["Comment"] = "written in the console"

    lakemoor.run(glue.attach(), INSERT).succeeded()
    after = glue.tables()["orders"]
    assert {key: after.get(key) for key in theirs} == theirs
    assert (after["TableType"], after["Parameters"]["classification"]) == ("EXTERNAL_TABLE", "confidential")
    storage = after["StorageDescriptor"]
    assert (storage["Parameters"], storage["AdditionalLocations"]) == ({"crawled": "yes"}, ["s3://lake/more"])
    assert storage["Columns"][0].get("Comment") == "written in the console"


def test_a_stale_version_is_retried_on_the_new_state(lakemoor: Lakemoor, glue: FakeGlue, table: Table) -> None:
    def overtake(_: Call, proceed: Proceed) -> Reply:
        table.append(ids([100]))
        return proceed()

    glue.intercept("UpdateTable", overtake, times=2)
    assert lakemoor.rows(glue.attach(), INSERT) == [{"count": 1}]
    assert len(glue.received("UpdateTable")) == 3
    assert ids_in(table) == [1, 2, 100, 100]


def test_a_pointer_that_moved_after_the_table_was_read_is_not_overwritten(
    lakemoor: Lakemoor, glue: FakeGlue, table: Table
) -> None:
    def move_afterwards(_: Call, proceed: Proceed) -> Reply:
        reply = proceed()
        table.append(ids([100]))
        return reply

    glue.intercept("GetTable", move_afterwards, times=2)
    lakemoor.run(glue.attach(), INSERT).succeeded()
    assert ids_in(table) == [1, 2, 100, 100]


def test_an_edit_that_moves_only_the_version_is_kept(lakemoor: Lakemoor, glue: FakeGlue, table: Table) -> None:
    def edit(_: Call, proceed: Proceed) -> Reply:
        glue.put_table("s", glue.tables()["orders"] | {"Description": "edited meanwhile"})
        return proceed()

    glue.intercept("UpdateTable", edit, times=1)
    lakemoor.run(glue.attach(), INSERT).succeeded()
    assert (glue.tables()["orders"]["Description"], ids_in(table)) == ("edited meanwhile", [1, 2])


def test_rows_do_not_land_in_a_table_that_took_over_the_name(lakemoor: Lakemoor, glue: FakeGlue, table: Table) -> None:
    def replace_table(_: Call, proceed: Proceed) -> Reply:
        glue.catalog.drop_table(table.name())
        write(glue.catalog, "s.orders", ids([100]))
        return proceed()

    glue.intercept("UpdateTable", replace_table, times=1)
    lakemoor.run(glue.attach(), INSERT).failed("orders")
    assert ids_in(glue.catalog.load_table("s.orders")) == [100]


def test_a_throttled_commit_is_sent_again(lakemoor: Lakemoor, glue: FakeGlue, table: Table) -> None:
    glue.intercept("UpdateTable", refuse("ThrottlingException", "Rate exceeded"), times=2)
    lakemoor.run(glue.attach(), INSERT).succeeded()
    assert ids_in(table) == [1, 2]


def test_a_denied_commit_gives_glues_message(lakemoor: Lakemoor, glue: FakeGlue, table: Table) -> None:
    glue.intercept("UpdateTable", refuse("AccessDeniedException", "not authorized to perform: glue:UpdateTable"))
    lakemoor.run(glue.attach(), INSERT).failed("orders", "glue:UpdateTable")
    assert (len(glue.received("UpdateTable")), ids_in(table)) == (1, [1])


@each_lost_reply
def test_a_commit_that_landed_succeeds_once(
    lakemoor: Lakemoor, glue: FakeGlue, table: Table, lost: Reply | None
) -> None:
    def land(_: Call, proceed: Proceed) -> Reply | None:
        proceed()
        table.refresh().append(ids([100]))  # so that our file is not the current one when we look for it
        return lost

    glue.intercept("UpdateTable", land)
    assert lakemoor.rows(glue.attach(), INSERT) == [{"count": 1}]
    assert (len(glue.received("UpdateTable")), ids_in(table)) == (1, [1, 2, 100])


def test_a_conflict_with_our_own_request_is_a_success(lakemoor: Lakemoor, glue: FakeGlue, table: Table) -> None:
    # As when a proxy sends the request twice.
    glue.intercept("UpdateTable", lambda _, proceed: proceed() and proceed(), times=1)
    lakemoor.run(glue.attach(), INSERT).succeeded()
    assert ids_in(table) == [1, 2]


@each_lost_reply
def test_a_commit_that_may_yet_land_fails_and_keeps_its_files(
    lakemoor: Lakemoor, glue: FakeGlue, table: Table, lost: Reply | None
) -> None:
    in_flight: list[Proceed] = []
    glue.intercept("UpdateTable", lambda _, proceed: in_flight.append(proceed) or lost)
    lakemoor.run(glue.attach(), INSERT).failed("orders")
    assert ids_in(table) == [1]

    (arrive_late,) = in_flight
    assert arrive_late().status == 200
    assert ids_in(table) == [1, 2]


def test_create_table_as_survives_a_lost_reply(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    glue.intercept("CreateTable", lambda _, proceed: proceed() and None)
    lakemoor.run(glue.attach(f"WAREHOUSE '{glue.warehouse}'"), CREATE).succeeded()
    assert ids_in(glue.catalog.load_table("s.fresh")) == [5]


def test_create_table_as_loses_a_race_for_the_name(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    glue.intercept("CreateTable", lambda _, proceed: write(glue.catalog, "s.fresh", ids([100])) and proceed())
    lakemoor.run(glue.attach(f"WAREHOUSE '{glue.warehouse}'"), CREATE).failed("fresh", "already exists")
    assert ids_in(glue.catalog.load_table("s.fresh")) == [100]
