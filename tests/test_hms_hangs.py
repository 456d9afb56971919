"""A metastore that stays silent, or a lock that never comes, ends within a minute. The cases wait side by side."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from tests.support.fake_hms import Database, HmsProxy, Impostor
from tests.support.lakemoor import Lakemoor, Outcome, first_column
from tests.support.testbed import setting

PROMISED_SECONDS = 60
ALTER = "alter_table_with_environment_context"
SUM = "SELECT sum(id) FROM orders"


@dataclass(frozen=True)
class Waits:
    database: Database
    held_lock: int
    silent: Impostor
    outcomes: dict[str, Future[Outcome]]


@pytest.fixture(scope="module")
def waits(tmp_path_factory: pytest.TempPathFactory, dead_url: str) -> Iterator[Waits]:
    with ExitStack() as stack:
        database = stack.enter_context(Database(tmp_path_factory.mktemp("hms")))
        for table in ("orders", "landed", "pending"):
            database.write(table, 1, 2)
        held_lock = database.lock("orders")
        silent = stack.enter_context(Impostor())
        stuck, landing, holding = (stack.enter_context(HmsProxy()) for _ in range(3))
        landing.intercept(ALTER, lambda _, proceed: proceed() or landing.hang())
        holding.intercept(ALTER, holding.hang)
        stuck.intercept("get_table_req", stuck.hang)
        real = setting("HMS")
        cases = {
            "first-address": [database.attach(silent.address, real), SUM, SUM],
            "mismatch": [database.attach(real, transport="framed")],
            "call": [database.attach(stuck.address), SUM],
            "lock": [database.attach(real), "INSERT INTO orders VALUES (3)"],
            "landed": [database.attach(landing.address), "INSERT INTO landed VALUES (3)"],
            "pending": [database.attach(holding.address), "INSERT INTO pending VALUES (3)"],
        }
        pool, outcomes = stack.enter_context(ThreadPoolExecutor(len(cases))), {}
        for name, statements in cases.items():
            lakemoor = Lakemoor(tmp_path_factory.mktemp(name), dead_url)
            outcomes[name] = pool.submit(lakemoor.run, *statements, timeout=PROMISED_SECONDS)
        yield Waits(database, held_lock, silent, outcomes)


def test_a_silent_first_address_is_waited_for_only_once(waits: Waits) -> None:
    assert first_column(waits.outcomes["first-address"].result().succeeded().results[-1]) == [3]
    assert len(waits.silent.connections) == 1


def test_frames_sent_to_a_buffered_server_suggest_the_option(waits: Waits) -> None:
    waits.outcomes["mismatch"].result().failed(setting("HMS"), "TRANSPORT", "buffered")


def test_a_call_that_hangs_becomes_an_error(waits: Waits) -> None:
    waits.outcomes["call"].result().failed("orders", "timed out")


def test_a_lock_that_never_comes_is_given_up(waits: Waits) -> None:
    waits.outcomes["lock"].result().failed("orders", "lock")
    assert waits.database.locks("orders") == {waits.held_lock}


def test_a_commit_that_landed_without_a_reply_succeeds_and_unlocks(waits: Waits) -> None:
    assert waits.outcomes["landed"].result().succeeded().results[-1] == [{"count": 1}]
    assert waits.database.locks("landed") == set()


def test_a_commit_that_may_still_be_running_keeps_its_lock(waits: Waits) -> None:
    outcome = waits.outcomes["pending"].result()
    (kept,) = waits.database.locks("pending")
    outcome.failed("pending", f"lock {kept}")
