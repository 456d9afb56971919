"""Each key of `[server]`, but `shutdown_timeout`, and the fixed limits of a session."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from tests.server.probes import HASTY, Gate, audit, computing, flowing, metric, until_metric
from tests.server.wire import (
    PATIENCE,
    PG_STARTUP,
    PROTOCOLS,
    Refused,
    ask,
    client,
    dial,
    http_request,
    unread,
    until_closed,
)
from tests.support.fake_rest import FakeRest
from tests.support.lake import ids_in
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, ANA, FREE_PORTS, USERS, Served, eventually, serve

each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)
RUNNING, QUEUED = "lakemoor_statements_running", "lakemoor_statements_queued"


def limits(**values: object) -> str:
    return f"{USERS}{HASTY}" + "".join(f"{key} = {value!r}\n" for key, value in values.items())


@pytest.fixture(scope="module")
def small(tmp_path_factory: pytest.TempPathFactory, dead_url: str) -> Iterator[Served]:
    toml = limits(max_statement_size="64KiB", max_result_rows=1000, max_scratch_size="1MiB", client_timeout="1s")
    with serve(Lakemoor(tmp_path_factory.mktemp("small"), dead_url), toml) as served:
        yield served


@pytest.mark.parametrize(
    ("toml", "phrase"),
    [
        (limits(max_runing=1), "max_running"),
        (limits(max_running=0), "max_running"),
        (limits(max_statement_size="lots"), "max_statement_size"),
        (limits(statement_timeout="soon"), "statement_timeout"),
    ],
    ids=["misspelt", "zero", "not-a-size", "not-a-duration"],
)
def test_a_bad_limit_is_named(lakemoor: Lakemoor, toml: str, phrase: str) -> None:
    lakemoor.configure(toml)
    lakemoor.command("serve", *FREE_PORTS, timeout=PATIENCE).failed(phrase)


@each_protocol
def test_max_statement_size(small: Served, protocol: str) -> None:
    assert ask(small, protocol, f"SELECT length('{'x' * 60_000}')") == [(60_000,)]
    for statement in ([f"SELECT length('{'x' * 70_000}')"], ["SELECT length($1)", "x" * 70_000]):
        with pytest.raises(Refused, match="max_statement_size|too large"):
            ask(small, protocol, *statement)


def test_an_oversized_body_is_413_even_without_a_length(small: Served) -> None:
    body = b'{"sql": "SELECT 1' + b" " * 70_000 + b'"}'
    for data in (body, iter([body])):
        reply = small.http(ANA).request("POST", "/api/v1/sql", data=data)
        assert (reply.status_code, reply.json()["error"]["kind"]) == (413, "too_large")


@each_protocol
def test_max_result_rows(small: Served, protocol: str) -> None:
    with client(small, protocol) as session:
        assert len(session("FROM range(1000)")) == 1000
        with pytest.raises(Refused, match="max_result_rows"):
            session("FROM range(1001)")
        assert session("SELECT count(*) FROM range(5000)") == [(5000,)]


def test_max_scratch_size(small: Served) -> None:
    http, rows = small.http(ANA), "SELECT n FROM range(80000) AS t(n)"
    http.rows(f"CREATE TEMP TABLE a AS {rows}")
    http.fails(f"INSERT INTO a {rows}", "max_scratch_size")
    http.fails(f"CREATE TEMP TABLE b AS {rows}", "max_scratch_size")
    http.fails(f"CREATE TEMP TABLE b AS {flowing()}", "max_scratch_size")
    assert http.rows("SELECT count(*) AS n FROM a") == [{"n": 80_000}]
    small.http(ANA).rows(f"CREATE TEMP TABLE a AS {rows}")
    http.rows("DROP TABLE a")
    http.rows(f"CREATE TEMP TABLE b AS {rows}")


def test_a_session_holds_a_hundred_secrets_and_attachments(small: Served, fake: FakeRest) -> None:
    http = small.http(ADMIN)
    for statement in ("CREATE SECRET s{} (TYPE bearer, TOKEN 'x')", fake.attach().replace("AS fake", "AS c{}")):
        for n in range(100):
            http.rows(statement.format(n))
        http.fails(statement.format(100), "100")
    http.rows("CREATE OR REPLACE SECRET s0 (TYPE bearer, TOKEN 'y')")


def test_a_client_that_does_not_log_in_is_dropped(small: Served) -> None:
    beginnings = [
        *((protocol, b"") for protocol in PROTOCOLS),
        ("http", b"POST /api/v1/sql HTTP/1.1\r\n"),
        ("http", http_request(b"{", length=100)),
        ("flight", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"),
        ("postgres", PG_STARTUP),
    ]
    with ExitStack() as stack:
        connections = {case: stack.enter_context(dial(small, case[0])) for case in beginnings}
        for (_, sent), connection in connections.items():
            connection.sendall(sent)
        with ThreadPoolExecutor(len(connections)) as pool:
            ends = {case: pool.submit(until_closed, connection) for case, connection in connections.items()}
    assert [case for case, end in ends.items() if end.exception()] == []


def test_a_client_that_has_logged_in_may_be_silent(small: Served) -> None:
    with ExitStack() as stack:
        sessions = [stack.enter_context(client(small, protocol)) for protocol in PROTOCOLS]
        for session in sessions:
            session("CREATE TEMP TABLE t AS SELECT 1")
        time.sleep(1.5)
        assert [session("FROM t") for session in sessions] == [[(1,)]] * 3


@each_protocol
def test_a_client_that_stops_reading_is_dropped(lakemoor: Lakemoor, protocol: str) -> None:
    sql = flowing()
    with serve(lakemoor, limits(client_timeout="1s", max_running=1)) as server, unread(server, protocol, sql) as read:
        assert read()
        assert ask(server, protocol, "SELECT 1", user="bob") == [(1,)]
        assert audit(server, sql)["state"] == "cancelled"
        while read():
            pass


def test_statement_timeout(lakemoor: Lakemoor) -> None:
    with serve(lakemoor, limits(statement_timeout="1s")) as server, ThreadPoolExecutor() as pool:
        statements = {protocol: computing() for protocol in PROTOCOLS}
        results = [pool.submit(ask, server, protocol, sql) for protocol, sql in statements.items()]
        lifted = pool.submit(ask, server, "postgres", f"SET statement_timeout = 0; {computing()}")
        reply = server.http(ANA).post(computing())
        assert (reply.status_code, reply.json()["error"]["kind"]) == (400, "cancelled")
        for result in [*results, lifted]:
            assert "statement_timeout" in str(result.exception(PATIENCE))
        assert [audit(server, sql)["state"] for sql in statements.values()] == ["cancelled"] * 3


def test_statement_timeout_covers_the_reading(lakemoor: Lakemoor) -> None:
    with serve(lakemoor, limits(statement_timeout="1s")) as server, ExitStack() as stack:
        statements = {protocol: flowing() for protocol in PROTOCOLS}
        for protocol, sql in statements.items():
            stack.enter_context(unread(server, protocol, sql))
        assert [audit(server, sql)["state"] for sql in statements.values()] == ["cancelled"] * 3
        until_metric(server, RUNNING, 0)


def test_a_commit_outlasts_the_timeout_and_a_queued_statement_does_not(lakemoor: Lakemoor, gate: Gate) -> None:
    toml = limits(statement_timeout="2s", max_running=1) + gate.toml
    with serve(lakemoor, toml) as server, ThreadPoolExecutor() as pool:
        gate.hold("commit")
        write = pool.submit(ask, server, "http", "INSERT INTO gate.s.t VALUES (2)", user="admin")
        gate.until_reached()
        server.http(ANA).fails("SELECT 1", "statement_timeout")
        gate.open()
        assert write.result() == [(1,)]
    assert ids_in(gate.catalog.load_table("s.t")) == [1, 2]


def test_statements_wait_their_turn(lakemoor: Lakemoor, gate: Gate) -> None:
    toml = limits(max_running=2, max_running_per_user=1, max_queued_per_user=3) + gate.toml
    with serve(lakemoor, toml) as server, ThreadPoolExecutor(8) as pool:
        gate.hold()
        results = [pool.submit(ask, server, "http", Gate.QUERY)]
        gate.until_reached()
        results += [pool.submit(ask, server, protocol, "SELECT 1") for protocol in PROTOCOLS]
        until_metric(server, QUEUED, 3)
        reply = server.http(ANA).post("SELECT 1")
        assert (reply.status_code, reply.json()["error"]["kind"]) == (429, "throttled")
        assert "max_queued_per_user" in reply.text

        assert ask(server, "http", "SELECT 1", user="bob") == [(1,)]
        results.append(pool.submit(ask, server, "http", Gate.QUERY, user="bob"))
        until_metric(server, RUNNING, 2)
        results.append(pool.submit(ask, server, "http", "SELECT 1", user="admin"))
        until_metric(server, QUEUED, 4)
        assert not any(result.done() for result in results)

        gate.open()
        assert [result.result() for result in results] == [[(1,)]] * 6
        until_metric(server, RUNNING, 0)
        assert metric(server, QUEUED) == 0


def test_a_disconnect_leaves_the_queue(lakemoor: Lakemoor, gate: Gate) -> None:
    with serve(lakemoor, limits(max_running=1) + gate.toml) as server:
        gate.hold()
        with unread(server, "http", Gate.QUERY):
            gate.until_reached()
            for protocol in ("http", "postgres"):
                with unread(server, protocol, "SELECT 1"):
                    until_metric(server, QUEUED, 1)
                until_metric(server, QUEUED, 0)
        assert ask(server, "http", "SELECT 1") == [(1,)]


def test_max_sessions_per_user(lakemoor: Lakemoor) -> None:
    with serve(lakemoor, limits(max_sessions_per_user=3)) as server:
        with ExitStack() as stack:
            for protocol in PROTOCOLS:
                stack.enter_context(client(server, protocol))("CREATE TEMP TABLE t (id INT)")
            for protocol in PROTOCOLS:
                with pytest.raises(Refused, match="max_sessions_per_user"):
                    ask(server, protocol, "SELECT 1")
            assert ask(server, "postgres", "SELECT 1", user="bob") == [(1,)]
        until_metric(server, "lakemoor_sessions", 0)
        # A script that never sends its session back must not lock its user out.
        assert [server.http(ANA).rows("SELECT 1 AS a") for _ in range(5)] == [[{"a": 1}]] * 5


def test_max_connections(lakemoor: Lakemoor) -> None:
    def is_served(protocol: str) -> bool:
        with suppress(Refused):
            return ask(server, protocol, "SELECT 1") == [(1,)]
        return False

    with serve(lakemoor, limits(max_connections=2)) as server:
        for protocol in ("postgres", "flight", "http"):
            with dial(server, protocol), dial(server, protocol), dial(server, protocol) as third:
                until_closed(third)
                assert is_served("flight" if protocol == "postgres" else "postgres")
            eventually(lambda protocol=protocol: is_served(protocol))


def test_an_idle_session_ends_and_a_busy_one_does_not(lakemoor: Lakemoor, gate: Gate) -> None:
    toml = limits(session_idle_timeout="1s") + gate.toml
    with serve(lakemoor, toml) as server, ExitStack() as stack, ThreadPoolExecutor() as pool:

        def wait_and_go_on(protocol: str) -> list[tuple[int]]:
            with client(server, protocol) as session:
                session("CREATE TEMP TABLE t AS SELECT 1")
                return session(Gate.QUERY) + session("FROM t")

        gate.hold()
        busy = [pool.submit(wait_and_go_on, protocol) for protocol in PROTOCOLS]
        until_metric(server, RUNNING, 3)
        gate.until_reached()
        idle = []
        for protocol in PROTOCOLS:
            idle.append(stack.enter_context(client(server, protocol)))
            idle[-1]("CREATE TEMP TABLE t AS SELECT 1")
        until_metric(server, "lakemoor_sessions", 3)
        for session in idle:
            for _ in range(2):
                with pytest.raises(Refused, match="session|closed"):
                    session("SELECT 1")
        gate.open()
        assert [result.result() for result in busy] == [[(1,), (1,)]] * 3
