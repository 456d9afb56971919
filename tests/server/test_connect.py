"""`lakemoor --connect`: the same shell, against a server."""

import shlex
from pathlib import Path

import pytest

from tests.server.probes import NOTICE, audit, computing
from tests.server.tables import SELECT_EVERY
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, Served
from tests.support.terminal import open_terminal
from tests.support.testbed import unique


@pytest.fixture
def remote(tmp_path: Path, dead_url: str, server: Served) -> Lakemoor:
    """Its binary is a script that adds `--connect`, so it serves wherever the embedded one does."""
    remote, script = Lakemoor(tmp_path, dead_url), tmp_path / "connect"
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(remote.binary)} --connect {server.flight_url} "$@"\n')
    script.chmod(0o755)
    remote.binary = str(script)
    remote.environment["LAKEMOOR_TOKEN"] = ADMIN
    return remote


SCRIPT = f"""
{SELECT_EVERY}; USE lake.s; FROM rare; FROM parts LIMIT 0; DESCRIBE every; SHOW TABLES;
CREATE TEMP TABLE t (id INT); INSERT INTO t VALUES (1), (2); SELECT count(*) AS count FROM t;
SET TIME ZONE 'Asia/Kolkata'; SELECT 1 AS a, '?;$1' AS a, c_timestamptz FROM every ORDER BY id"""


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
def test_output_is_as_embedded(remote: Lakemoor, embedded: Lakemoor, output_format: str) -> None:
    here, there = (each.command("--format", output_format, stdin=SCRIPT).succeeded() for each in (embedded, remote))
    assert (there.stdout, there.stderr) == (here.stdout, here.stderr)


def test_arrow_is_as_embedded(remote: Lakemoor, embedded: Lakemoor) -> None:
    served, own = remote.arrow("SELECT 1", SELECT_EVERY), embedded.arrow(SELECT_EVERY)
    assert str(served.schema) == str(own.schema).replace("_view", "")
    assert served == own.cast(served.schema)


@pytest.mark.parametrize(
    "mistake",
    [
        "SELECT 'é',\n  nmae FROM lake.s.parts",
        'SELECT * FROM lake.s."pärts"',
        "SELEC 1",
        "SELECT 9223372036854775807 + id FROM lake.s.parts WHERE id = 1",
        "CREATE SECRET s (TYPE bearer TOKEN 'hunter2')",
    ],
)
def test_errors_are_as_embedded(remote: Lakemoor, embedded: Lakemoor, mistake: str) -> None:
    here, there = (each.run("SELECT 1 AS a", mistake, "SELECT 3").failed() for each in (embedded, remote))
    assert (there.stdout, there.stderr) == (here.stdout, here.stderr)


def test_notices_are_as_embedded(remote: Lakemoor, embedded: Lakemoor, noticed: str) -> None:
    for sql in (noticed, f"{noticed} HAVING false", f"CREATE TEMP TABLE t AS {noticed}"):
        outcome = remote.run(sql).succeeded()
        assert NOTICE in outcome.stderr
        assert outcome == embedded.run(sql)


def test_piped_statements_share_a_session_on_the_server(remote: Lakemoor, server: Served) -> None:
    table = unique("t")
    with remote.session("CREATE TEMP TABLE t AS SELECT 7 AS id") as session:
        assert session.rows(f"CREATE TABLE {table} AS FROM t") == [{"count": 1}]
    assert server.http(ADMIN).rows(f"FROM {table}") == [{"id": 7}]
    assert not (remote.home / "home").exists()


def test_a_token_is_needed(remote: Lakemoor) -> None:
    remote.environment["LAKEMOOR_TOKEN"] = "not-the-token"
    remote.run("SELECT 1").failed("token").hides("not-the-token")
    del remote.environment["LAKEMOOR_TOKEN"]
    remote.run("SELECT 1").failed("LAKEMOOR_TOKEN")


def test_a_server_that_is_down_is_named(lakemoor: Lakemoor, dead_url: str) -> None:
    lakemoor.environment["LAKEMOOR_TOKEN"] = ADMIN
    address = dead_url.removeprefix("http://")
    lakemoor.command("--connect", f"grpc://{address}", "-c", "SELECT 1").failed(address)


def test_another_protocol_is_refused(lakemoor: Lakemoor, server: Served) -> None:
    lakemoor.environment["LAKEMOOR_TOKEN"] = ADMIN
    outcome = lakemoor.command("--connect", server.pg_url, "-c", "SELECT 1")
    assert outcome.status in (1, 2) and "grpc://" in outcome.stderr


def test_the_prompt_and_completion_follow_the_session(remote: Lakemoor) -> None:
    with open_terminal(remote) as terminal:
        terminal.until("home.default> ")
        terminal.enter("USE lake.s;")
        terminal.until("lake.s> ")
        assert "4321" in terminal.enter("SELE\t 4000 + 321;")
        assert "every" in terminal.enter("SHOW TABLES FROM lak\t.s;")
        assert "2147483647" in terminal.enter("SELECT max(c_int) FROM lake.s.eve\t;")
        assert "22:31:08" in terminal.enter("SELECT c_time FROM every WHERE id = 1 AND NOT c_bool\t;")
        assert terminal.quit() == 0


def test_ctrl_c_cancels_on_the_server(remote: Lakemoor, server: Served) -> None:
    sql = computing()
    with open_terminal(remote) as terminal:
        terminal.enter("CREATE TEMP TABLE t AS SELECT 4000 + 321 AS a;")
        terminal.submit(f"{sql};")
        terminal.until_progress()
        assert "cancel" in terminal.interrupt().lower()
        assert audit(server, sql)["state"] == "cancelled"
        assert "4321" in terminal.enter("FROM t;")
