"""Commits under the real Hive Metastore's locks, with other writers and lost replies."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from hive_metastore import ttypes
from pyiceberg.table import Table

from tests.support.fake_hms import Call, Database, HangUp, HmsProxy, Proceed, RealClient, lose_reply, throw
from tests.support.lake import ids, ids_in
from tests.support.lakemoor import Lakemoor

INSERT = "INSERT INTO orders VALUES (2)"
ALTER = "alter_table_with_environment_context"


@pytest.fixture
def database(tmp_path: Path) -> Iterator[Database]:
    with Database(tmp_path) as created:
        yield created


@pytest.fixture
def table(database: Database) -> Table:
    return database.write("orders", 1)


@pytest.fixture
def proxy() -> Iterator[HmsProxy]:
    with HmsProxy() as server:
        yield server


@pytest.fixture
def attach(database: Database, proxy: HmsProxy) -> str:
    return database.attach(proxy.address)


def store(entry: ttypes.Table) -> None:
    """Changes a table's entry without taking its lock."""
    with RealClient() as client:
        client.alter_table(entry.dbName, entry.tableName, entry)


def prepare_append(database: Database, table: Table) -> ttypes.Table:
    """Another writer's append of 100, which lands when the result is stored."""
    before = database.entry("orders")
    table.append(ids([100]))
    after = database.entry("orders")
    store(before)
    return after


def test_a_commit_locks_reads_again_alters_and_unlocks(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str
) -> None:
    base = table.metadata_location
    lakemoor.run(attach, INSERT).succeeded()
    names = [name for name in proxy.names() if name not in ("heartbeat", "set_ugi")]
    assert names[names.index("lock") :][:4] == ["lock", "get_table_req", ALTER, "unlock"]

    (lock,), (alter,) = proxy.received("lock"), proxy.received(ALTER)
    (component,) = lock.rqst.component
    assert (component.type, component.level) == (ttypes.LockType.EXCLUSIVE, ttypes.LockLevel.TABLE)
    assert (component.dbname, component.tablename) == (database.name, "orders")
    assert lock.rqst.user and lock.rqst.hostname
    assert alter.environment_context.properties["DO_NOT_UPDATE_STATS"] == "true"
    assert alter.new_tbl.parameters["previous_metadata_location"] == base
    assert (ids_in(table), database.locks()) == ([1, 2], set())


@pytest.mark.usefixtures("table")
def test_each_lock_has_an_agent_of_its_own(lakemoor: Lakemoor, proxy: HmsProxy, attach: str) -> None:
    lakemoor.run(attach, INSERT, INSERT).succeeded()
    assert len({lock.rqst.agentInfo for lock in proxy.received("lock")}) == 2


@pytest.mark.usefixtures("table")
def test_a_commit_keeps_what_others_put_in_the_entry(lakemoor: Lakemoor, database: Database, attach: str) -> None:
    entry = database.entry("orders")
    entry.owner, entry.retention, entry.parameters["steward"] = "finance", 7, "ana"
    store(entry)
    lakemoor.run(attach, INSERT).succeeded()
    after = database.entry("orders")
    assert (after.owner, after.retention, after.parameters["steward"]) == ("finance", 7, "ana")
    assert after.tableType == "EXTERNAL_TABLE"


@pytest.mark.usefixtures("table")
def test_a_commit_keeps_the_fields_that_hive_3_added(lakemoor: Lakemoor, proxy: HmsProxy, attach: str) -> None:
    def as_hive_3(_: Call, proceed: Proceed) -> ttypes.GetTableResult:
        result = proceed()
        result.table.catName, result.table.ownerType = "hive", ttypes.PrincipalType.ROLE
        return result

    proxy.intercept("get_table_req", as_hive_3)
    lakemoor.run(attach, INSERT).succeeded()
    (alter,) = proxy.received(ALTER)
    assert (alter.new_tbl.catName, alter.new_tbl.ownerType) == ("hive", ttypes.PrincipalType.ROLE)


def test_a_commit_waits_for_the_holder_and_builds_on_its_change(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str
) -> None:
    theirs = prepare_append(database, table)
    held = database.lock("orders")

    def finish_on_second_check(_: Call, proceed: Proceed) -> ttypes.LockResponse:
        if len(proxy.received("check_lock")) == 2:
            store(theirs)
            database.unlock(held)
        return proceed()

    proxy.intercept("check_lock", finish_on_second_check)
    lakemoor.run(attach, INSERT).succeeded()
    assert (len(proxy.received("check_lock")), len(proxy.received(ALTER))) == (2, 1)
    assert (ids_in(table), database.locks()) == ([1, 2, 100], set())


def test_a_pointer_that_moved_before_the_lock_is_not_overwritten(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str
) -> None:
    proxy.intercept("lock", lambda _, proceed: table.append(ids([100])) or proceed(), times=2)
    assert lakemoor.rows(attach, INSERT) == [{"count": 1}]
    assert [proxy.names().count(name) for name in ("lock", "unlock", ALTER)] == [3, 3, 1]
    assert (ids_in(table), database.locks()) == ([1, 2, 100, 100], set())


def test_a_table_dropped_before_the_lock_stays_dropped(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str
) -> None:
    proxy.intercept("lock", lambda _, proceed: database.catalog.drop_table(table.name()) or proceed(), times=1)
    lakemoor.run(attach, INSERT).failed("orders")
    assert (database.catalog.list_tables(database.name), database.locks()) == ([], set())


@pytest.mark.parametrize("refusal", [ttypes.MetaException, ttypes.InvalidOperationException])
def test_a_refused_commit_gives_the_message_and_unlocks(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str, refusal: type[Exception]
) -> None:
    proxy.intercept(ALTER, throw(refusal("no writes on Sundays")))
    lakemoor.run(attach, INSERT).failed("orders", "no writes on Sundays")
    assert (ids_in(table), database.locks()) == ([1], set())


def test_a_waiting_lock_is_given_back_when_the_wait_fails(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str
) -> None:
    held = database.lock("orders")
    proxy.intercept("check_lock", throw(HangUp()))
    lakemoor.run(attach, INSERT).failed("orders")
    assert (ids_in(table), database.locks()) == ([1], {held})


def test_a_lock_whose_reply_is_lost_is_found_by_its_agent(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str
) -> None:
    proxy.intercept("lock", lose_reply, times=1)
    lakemoor.run(attach, INSERT).succeeded()
    assert (len(proxy.received("lock")), len(proxy.received("show_locks"))) == (1, 1)
    assert (ids_in(table), database.locks()) == ([1, 2], set())


def test_a_lock_that_arrives_after_we_began_to_look_is_found(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str
) -> None:
    def arrive_afterwards(_: Call, proceed: Proceed) -> ttypes.ShowLocksResponse:
        none_yet = proceed()
        with RealClient() as client:
            client.lock(proxy.received("lock")[0].rqst)
        return none_yet

    proxy.intercept("lock", throw(HangUp()), times=1)
    proxy.intercept("show_locks", arrive_afterwards, times=1)
    lakemoor.run(attach, INSERT).succeeded()
    assert (ids_in(table), database.locks()) == ([1, 2], set())


def test_another_writers_lock_is_not_taken_for_our_lost_one(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str
) -> None:
    held = database.lock("orders")
    proxy.intercept("lock", throw(HangUp()))
    lakemoor.run(attach, INSERT).failed("orders")
    assert (ids_in(table), database.locks()) == ([1], {held})


def test_nothing_is_altered_under_a_lock_that_was_lost(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str
) -> None:
    def lose_lock_after_the_read(_: Call, proceed: Proceed) -> ttypes.GetTableResult:
        result = proceed()
        if len(proxy.received("lock")) == 1 and (ours := database.locks()):
            database.unlock(*ours)  # as the metastore does when heartbeats stop
            table.append(ids([100]))
        return result

    proxy.intercept("get_table_req", lose_lock_after_the_read)
    lakemoor.run(attach, INSERT).succeeded()
    assert (ids_in(table), database.locks()) == ([1, 2, 100], set())


def test_a_commit_whose_unlock_fails_has_still_succeeded(
    lakemoor: Lakemoor, table: Table, proxy: HmsProxy, attach: str
) -> None:
    proxy.intercept("unlock", throw(ttypes.NoSuchLockException("no such lock")))
    assert lakemoor.rows(attach, INSERT) == [{"count": 1}]
    assert ids_in(table) == [1, 2]


def test_a_lock_that_could_not_be_given_back_is_named(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str
) -> None:
    proxy.intercept("unlock", throw(HangUp()))
    outcome = lakemoor.run(attach, INSERT).succeeded()
    (left,) = database.locks()
    assert f"lock {left}" in outcome.stderr
    assert ids_in(table) == [1, 2]


def test_an_unlock_that_did_not_arrive_is_sent_again(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str
) -> None:
    proxy.intercept("unlock", throw(HangUp()), times=1)
    lakemoor.run(attach, INSERT).succeeded()
    assert (ids_in(table), database.locks()) == ([1, 2], set())


@pytest.mark.parametrize("lost", [HangUp(), ttypes.MetaException("a listener failed")], ids=["closed", "exception"])
def test_a_commit_that_landed_succeeds_once(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str, lost: Exception
) -> None:
    def land(_: Call, proceed: Proceed) -> None:
        proceed()
        raise lost

    def overtake(_: Call, proceed: Proceed) -> None:
        proceed()
        table.refresh().append(ids([100]))  # so that our file may not be the current one when we look for it

    proxy.intercept(ALTER, land)
    proxy.intercept("unlock", overtake, times=1)
    assert lakemoor.rows(attach, INSERT) == [{"count": 1}]
    assert (len(proxy.received(ALTER)), ids_in(table), database.locks()) == (1, [1, 2, 100], set())


def test_a_commit_that_lands_just_after_its_reply_is_lost_does_so_under_the_lock(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str
) -> None:
    locks_on_landing = []

    def land_after_the_first_look(_: Call, proceed: Proceed) -> ttypes.GetTableResult:
        result = proceed()
        if proxy.received(ALTER) and not locks_on_landing:
            locks_on_landing.append(len(database.locks()))
            store(proxy.received(ALTER)[0].new_tbl)
        return result

    proxy.intercept(ALTER, throw(HangUp()))
    proxy.intercept("get_table_req", land_after_the_first_look)
    assert lakemoor.rows(attach, INSERT) == [{"count": 1}]
    assert (locks_on_landing, ids_in(table), database.locks()) == ([1], [1, 2], set())


def test_a_commit_that_may_yet_land_fails_and_keeps_its_files(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy, attach: str
) -> None:
    proxy.intercept(ALTER, throw(HangUp()))
    lakemoor.run(attach, INSERT).failed("orders")
    assert (ids_in(table), database.locks()) == ([1], set())

    (late,) = proxy.received(ALTER)
    store(late.new_tbl)
    assert ids_in(table) == [1, 2]


def test_a_commit_is_confirmed_and_unlocked_at_another_address(
    lakemoor: Lakemoor, database: Database, table: Table, proxy: HmsProxy
) -> None:
    proxy.intercept(ALTER, lambda _, proceed: proceed() or proxy.stop())
    with HmsProxy() as second:
        assert lakemoor.rows(database.attach(proxy.address, second.address), INSERT) == [{"count": 1}]
    assert (second.received(ALTER), ids_in(table), database.locks()) == ([], [1, 2], set())


@pytest.fixture
def lock_free(table: Table) -> Table:
    table.transaction().set_properties({"engine.hive.lock-enabled": "false"}).commit_transaction()
    return table


def test_a_lock_free_table_names_the_pointer_that_it_expects(
    lakemoor: Lakemoor, lock_free: Table, proxy: HmsProxy, attach: str
) -> None:
    expected = {"expected_parameter_key": "metadata_location", "expected_parameter_value": lock_free.metadata_location}
    lakemoor.run(attach, INSERT).succeeded()
    (alter,) = proxy.received(ALTER)
    assert alter.environment_context.properties.items() >= expected.items()
    assert (proxy.received("lock"), ids_in(lock_free)) == ([], [1, 2])


def test_a_lock_free_conflict_is_retried_on_the_new_state(
    lakemoor: Lakemoor, lock_free: Table, proxy: HmsProxy, attach: str
) -> None:
    proxy.intercept(ALTER, lambda _, proceed: lock_free.append(ids([100])) or proceed(), times=1)
    assert lakemoor.rows(attach, INSERT) == [{"count": 1}]
    assert (len(proxy.received(ALTER)), ids_in(lock_free)) == (2, [1, 2, 100])
