"""Health, metrics, the log and shutdown."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.server.probes import Gate, audit, computing, metric, until_metric
from tests.server.wire import PATIENCE, PROTOCOLS, Refused, ask, client, close_quietly, dial, unread
from tests.support.lake import ids_in
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, ANA, USERS, Served, eventually, serve
from tests.support.testbed import unique

SCRAPER = "[[auth.users]]\nname = 'scraper'\ntoken = 'scraper-token-5c1e8a7d40b2'\nroles = ['metrics']\n"
RUNNING = "lakemoor_statements_running"


def test_health_needs_no_token(server: Served) -> None:
    assert server.http(None).request("GET", "/healthz").status_code == 200


def test_metrics(lakemoor: Lakemoor) -> None:
    with serve(lakemoor, USERS + SCRAPER) as server:
        replies = [server.http(token).request("GET", "/metrics") for token in (ANA, "scraper-token-5c1e8a7d40b2")]
        assert [reply.status_code for reply in replies] == [403, 200]
        assert replies[1].headers["Content-Type"].startswith(("text/plain", "application/openmetrics-text"))
        assert server.http("wrong").request("GET", "/metrics").status_code == 401
        assert metric(server, "lakemoor_failed_logins_total") == 1

        with ExitStack() as stack:
            for protocol in PROTOCOLS:
                session = stack.enter_context(client(server, protocol))
                session("SELECT 1")
                session("SELECT $1", 2)
                with pytest.raises(Refused):
                    session("SELECT * FROM nowhere")
            until_metric(server, "lakemoor_statement_seconds_count", 9)
            assert {
                protocol: [
                    metric(server, "lakemoor_statements_total", protocol=protocol, outcome=outcome)
                    for outcome in ("finished", "failed")
                ]
                for protocol in PROTOCOLS
            } == {protocol: [2, 1] for protocol in PROTOCOLS}
            assert metric(server, "lakemoor_sessions") == 3
            assert metric(server, "lakemoor_connections", protocol="postgres") == 1
        until_metric(server, "lakemoor_sessions", 0)
        eventually(lambda: metric(server, "lakemoor_connections", protocol="postgres") == 0)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_statement_has_one_audit_record(server: Served, protocol: str) -> None:
    good, bad, unparsed, secret = (unique("name") for _ in range(4))
    query = f"SELECT id AS {good}\nFROM lake.s.parts WHERE name <> $1"
    with client(server, protocol) as session:
        session(query, "a private value")
        session(f"CREATE SECRET {secret} (TYPE bearer, TOKEN 'hunter2')")
        for mistake in (f"SELECT * FROM {bad}", f"SELECT {unparsed} FROM FROM )"):
            with pytest.raises(Refused):
                session(mistake)
    record = audit(server, good)
    expected = {"user": "ana", "statement_kind": "select", "sql": query, "state": "finished", "rows": 3}
    assert {key: record[key] for key in expected} == expected
    assert "127.0.0.1" in record["client"] and float(record["duration_ms"]) >= 0 and not record.get("error")
    assert audit(server, bad)["state"] == audit(server, unparsed)["state"] == "failed"
    assert bad in audit(server, bad)["error"]
    record = audit(server, secret)
    assert (record["statement_kind"], record["sql"]) == (
        "create_secret",
        f"CREATE SECRET {secret} (TYPE bearer, TOKEN '***')",
    )
    log = server.log_file.read_text()
    assert not [text for text in ("a private value", "hunter2", ANA, ADMIN) if text in log]


def is_closed(server: Served, protocol: str) -> bool:
    try:
        dial(server, protocol).close()
    except ConnectionError:
        return True
    return False


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_idle_clients_do_not_delay_a_shutdown(lakemoor: Lakemoor, stop: signal.Signals) -> None:
    with serve(lakemoor, USERS) as server, ExitStack() as stack:
        for protocol in PROTOCOLS:
            stack.enter_context(client(server, protocol))("SELECT 1")
            stack.enter_context(dial(server, protocol))
        server.process.send_signal(stop)
        assert server.process.wait(PATIENCE) == 0


def test_statements_that_have_ended_do_not_delay_a_shutdown(lakemoor: Lakemoor) -> None:
    with serve(lakemoor, USERS) as server:
        with server.flight(ANA) as connection, connection.cursor() as cursor:
            cursor.adbc_execute_partitions("CREATE TEMP TABLE t (id INT)")  # its ticket is never used
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


def test_a_shutdown_lets_statements_finish(lakemoor: Lakemoor, gate: Gate) -> None:
    with serve(lakemoor, USERS + gate.toml) as server, ExitStack() as stack, ThreadPoolExecutor() as pool:
        idle = [stack.enter_context(client(server, protocol)) for protocol in PROTOCOLS]
        assert [session("SELECT 1") for session in idle] == [[(1,)]] * 3
        # The driver prepares in a call of its own, and that call must not be the one that waits.
        cursor = server.flight(ANA).cursor()
        stack.callback(close_quietly, cursor)
        cursor.adbc_prepare(Gate.QUERY)
        gate.hold()
        results = [pool.submit(ask, server, protocol, Gate.QUERY) for protocol in ("http", "postgres")]
        results.append(pool.submit(lambda: cursor.execute(Gate.QUERY).fetchall()))
        until_metric(server, RUNNING, 3)
        server.process.terminate()
        eventually(lambda: all(is_closed(server, protocol) for protocol in PROTOCOLS))
        for session in idle:
            with pytest.raises(Refused):
                session("SELECT 1")
        gate.open()
        assert [result.result() for result in results] == [[(1,)]] * 3
        assert server.process.wait(PATIENCE) == 0


def test_shutdown_timeout_cancels_all_but_a_commit(lakemoor: Lakemoor, gate: Gate) -> None:
    toml = f"{USERS}{gate.toml}[server]\nshutdown_timeout = '500ms'"
    with serve(lakemoor, toml) as server, ExitStack() as stack, ThreadPoolExecutor() as pool:
        gate.hold("commit")
        write = pool.submit(ask, server, "http", "INSERT INTO gate.s.t VALUES (2)", user="admin")
        gate.until_reached()
        statements = {protocol: computing() for protocol in PROTOCOLS}
        for protocol, sql in statements.items():
            stack.enter_context(unread(server, protocol, sql))
        until_metric(server, RUNNING, 4)
        server.process.terminate()
        states = [audit(server, sql)["state"] for sql in statements.values()]
        gate.open()
        assert write.result() == [(1,)]
        assert server.process.wait(PATIENCE) == 0
    assert ids_in(gate.catalog.load_table("s.t")) == [1, 2]
    assert states == ["cancelled"] * 3
