"""What holds in the same way over HTTP, Flight SQL and the PostgreSQL protocol."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.server.probes import audit, computing, flowing, until_running
from tests.server.tables import PARTS
from tests.server.wire import PROTOCOLS, Refused, ask, client, unread
from tests.support.served import Served, eventually
from tests.support.testbed import unique

pytestmark = pytest.mark.parametrize("protocol", PROTOCOLS)

TOO_DEEP = {
    "brackets": "SELECT " + "(" * 100_000 + "1" + ")" * 100_000,
    "subqueries": "SELECT * FROM (" * 5_000 + "SELECT 1" + ")" * 5_000,
    "operators": "SELECT 1" + " + 1" * 50_000,
    "unions": "SELECT 1" + " UNION ALL SELECT 1" * 5_000,
    "pg_catalog": "SELECT " + "(" * 100_000 + "oid" + ")" * 100_000 + " FROM pg_catalog.pg_class",
}


@pytest.mark.parametrize("column", PARTS)
def test_parameters_prune_as_literals_do(server: Served, protocol: str, column: str) -> None:
    value, marker = PARTS[column][1], unique("c")
    query = f"SELECT id AS {marker} FROM lake.s.parts WHERE {column} = "
    with client(server, protocol) as session:
        assert session(query + (str(value) if column == "id" else f"'{value}'")) == [(2,)]
        assert session(query + "$1", str(value) if protocol == "http" and column != "id" else value) == [(2,)]
        counts = session(f"SELECT files_read FROM system.queries WHERE starts_with(sql, 'SELECT id AS {marker}')")
    assert counts == [(1,), (1,)]


def test_a_parameter_stands_wherever_a_literal_can(server: Served, protocol: str) -> None:
    with client(server, protocol) as session:
        assert session("SELECT $2, $1, $2, '$1 ?' /* $3 */", 1, "a") == [("a", 1, "a", "$1 ?")]
        assert session("SELECT id FROM lake.s.parts WHERE id IN (?, ?) ORDER BY 1 LIMIT ?", 3, 2, 1) == [(2,)]
        assert session("SELECT count(*) FROM range($1)", 5) == [(5,)]
        assert session("SELECT 1 -$1, $2 IS NULL", -1, None) == [(2, True)]
        session("CREATE SECRET s (TYPE bearer, TOKEN $1)", "hunter2")
        assert session("SHOW SECRETS") == [("s", "bearer")]


def test_a_parameter_is_never_sql(server: Served, protocol: str) -> None:
    texts = ["'; SELECT 1; --", "\\' OR true", "$2 ? $1", "*/ 1 /*", "a\nb"]
    assert ask(server, protocol, "SELECT $1, $2, $3, $4, $5", *texts) == [tuple(texts)]


def test_a_missing_parameter_is_an_error(server: Served, protocol: str) -> None:
    with pytest.raises(Refused, match="parameter"):
        ask(server, protocol, "SELECT $1, $2", 1)


def test_a_session_keeps_its_state_through_errors(server: Served, protocol: str) -> None:
    with client(server, protocol) as session:
        session("USE lake.s")
        session("CREATE TEMP TABLE scratch AS SELECT id FROM parts")
        with pytest.raises(Refused, match="nowhere"):
            session("SELECT * FROM nowhere")
        assert session("SELECT count(*) FROM scratch JOIN parts USING (id)") == [(3,)]
        with pytest.raises(Refused, match="scratch"):
            ask(server, protocol, "SELECT * FROM scratch")


def test_a_result_of_many_batches_is_whole(server: Served, protocol: str) -> None:
    rows = ask(server, protocol, "SELECT n, repeat('x', 40) FROM range(40000) AS t(n)")
    assert rows == [(n, "x" * 40) for n in range(40_000)]


def test_a_value_may_be_larger_than_a_statement(server: Served, protocol: str) -> None:
    assert ask(server, protocol, "SELECT repeat('x', 5000000)") == [("x" * 5_000_000,)]


def test_an_error_midway_is_never_a_short_result(server: Served, protocol: str) -> None:
    sql = "SELECT repeat('x', 100), CAST(CASE WHEN n < 50000 THEN '1' ELSE 'one' END AS INT) FROM range(60000) AS t(n)"
    with client(server, protocol) as session:
        session("SELECT 1")
        with pytest.raises(Refused):
            session(sql)
        assert session("SELECT 2") == [(2,)]


@pytest.mark.parametrize("case", TOO_DEEP)
def test_a_deep_statement_is_refused(server: Served, protocol: str, case: str) -> None:
    with client(server, protocol) as session:
        with pytest.raises(Refused, match="too deep"):
            session(TOO_DEEP[case])
        assert session("SELECT 1") == [(1,)]


def test_nesting_within_the_limit_is_served(server: Served, protocol: str) -> None:
    assert ask(server, protocol, "SELECT " + "abs(" * 190 + "$1" + ")" * 190, -1) == [(1,)]


def test_an_oversized_statement_is_refused_while_others_work(server: Served, protocol: str) -> None:
    with client(server, protocol, "bob") as other, ThreadPoolExecutor(1) as pool:
        refused = pool.submit(ask, server, protocol, f"SELECT length('{'x' * (5 << 20)}')")
        while not refused.done():
            assert other("SELECT 1") == [(1,)]
        assert isinstance(refused.exception(), Refused)
        assert other("SELECT 1") == [(1,)]


def test_a_disconnect_cancels(server: Served, protocol: str) -> None:
    sql = computing()
    with unread(server, protocol, sql):
        until_running(server, sql)
        assert ask(server, protocol, "SELECT 1", user="bob") == [(1,)]
    assert audit(server, sql)["state"] == "cancelled"
    eventually(lambda: is_idle(server))


def test_a_result_is_computed_as_it_is_read(server: Served, protocol: str) -> None:
    sql = flowing()
    with unread(server, protocol, sql) as read:
        until_running(server, sql)
        eventually(lambda: is_idle(server))
        assert ask(server, protocol, "SELECT 1", user="bob") == [(1,)]
        received = 0
        while received < 20 << 20:
            size = read()
            assert size
            received += size
    record = audit(server, sql)
    assert record["state"] == "cancelled"
    assert record["rows"] < 2_000_000


def is_idle(server: Served) -> bool:
    def ticks() -> int:
        return sum(map(int, Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]))

    before = ticks()
    time.sleep(0.2)
    return ticks() - before <= 1
