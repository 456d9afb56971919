"""The state file, and the processes that share it."""

import sqlite3
import time
from contextlib import ExitStack, closing

from tests.registered.api import Catalog, kill, started, tells_age
from tests.registered.clock import EVERY_SECOND
from tests.registered.upstream import Upstream
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.served import FREE_PORTS


def test_a_restart_keeps_everything_and_asks_no_metastore(lakemoor: Lakemoor, upstream: Upstream) -> None:
    upstream.tokens = {"my-token"}
    with started(lakemoor) as api:
        api.register(upstream.definition(token="my-token"), name="deleted").delete()
        catalog = api.register(upstream.definition(token="my-token", read_only=True), schemas=["s"])
        catalog.edit(name="Kept Lake")
        upstream.go_down()
        catalog.refresh(outcome="failed")
        before, runs = api.call("GET /catalogs"), catalog.runs()
    upstream.recover()
    upstream.requests.clear()
    with started(lakemoor) as api:
        catalog = Catalog(api, "kept-lake")
        assert (api.call("GET /catalogs"), catalog.runs(), catalog.columns()) == (before, runs, ["id"])
        assert upstream.requests == []
        assert catalog.read().values == [1, 2]


def test_a_newer_file_is_refused_and_left_alone(lakemoor: Lakemoor, upstream: Upstream) -> None:
    with started(lakemoor) as api:
        api.register(upstream.definition())
    file = lakemoor.home / "state.db"
    with closing(sqlite3.connect(file)) as state:
        ((version,),) = state.execute("PRAGMA user_version")
        state.execute(f"PRAGMA user_version = {version + 1}")
    content = file.read_bytes()
    lakemoor.command("serve", *FREE_PORTS, timeout=10).failed("state.db", "newer")
    assert (version > 0, file.read_bytes()) == (True, content)


def test_a_damaged_file_is_named_and_left_alone(lakemoor: Lakemoor) -> None:
    file = lakemoor.configure("").with_name("state.db")
    file.write_text(content := "not a database\n" * 100)
    lakemoor.command("serve", *FREE_PORTS, timeout=10).failed("state.db")
    assert file.read_text() == content


def test_a_file_of_version_zero_is_migrated(lakemoor: Lakemoor, upstream: Upstream) -> None:
    lakemoor.configure("").with_name("state.db").touch()
    with started(lakemoor) as api:
        assert api.register(upstream.definition()).tables() == ["t"]


def test_a_second_server_reads_but_does_not_change_the_state(lakemoor: Lakemoor, upstream: Upstream) -> None:
    upstream.tokens = {"my-token"}
    definition = upstream.definition(token="my-token")
    with started(lakemoor) as owner:
        owned = owner.register(definition, name="lake")
        with upstream.holding("load_table") as until_reached, ExitStack() as running:
            owned.start_refresh()
            until_reached()
            second = running.enter_context(started(lakemoor))
            assert owned.runs()[0]["status"] == "running"
            borrowed = Catalog(second, "lake")
            assert borrowed.read().values == [1, 2]
            second.refused("POST /catalogs", definition | {"name": "other"}, 409, "server")
            borrowed.refuses({"name": "other"}, 409, "server")
            second.refused("DELETE /catalogs/lake", None, 409, "server")
            upstream.add("s.u")
            second.run("REFRESH CATALOG lake")
            assert borrowed.tables() == ["t", "u"]
        assert owned.settle(2)["status"] == "succeeded"
        kill(owner)
    with started(lakemoor) as heir:
        catalog = Catalog(heir, "lake")
        assert (catalog.tables(), len(catalog.runs()), catalog.edit(name="other")["id"]) == (["t"], 2, "other")


def test_a_shell_sees_registered_catalogs_and_lists_them_live(lakemoor: Lakemoor, upstream: Upstream) -> None:
    upstream.tokens = {"my-token"}
    with started(lakemoor) as api:
        catalog = api.register(upstream.definition(token="my-token"), name="My Lake")
        upstream.add("s.u")
        assert lakemoor.column(catalog.query()) == [1, 2]
        assert lakemoor.column("SELECT name FROM system.catalogs WHERE origin = 'registered'") == ["My Lake"]

        outcome = lakemoor.run("REFRESH CATALOG my_lake", "SHOW TABLES FROM my_lake.s").succeeded()
        assert (first_column(outcome.results[-1]), tells_age(outcome.stderr)) == (["t", "u"], True)
        upstream.add("s.v")
        outcome = lakemoor.run("SHOW TABLES FROM my_lake.s").succeeded()
        assert (first_column(outcome.results[-1]), outcome.stderr) == (["t", "u", "v"], "")
        assert (catalog.tables(), len(catalog.runs())) == (["t"], 1)


def test_a_shell_runs_no_schedule_and_does_not_own_the_state(lakemoor: Lakemoor, upstream: Upstream) -> None:
    with started(lakemoor) as api:
        api.create(upstream.definition(), name="lake", refresh=EVERY_SECOND)
    with lakemoor.session("SHOW CATALOGS") as shell:
        upstream.requests.clear()
        time.sleep(1.2)
        assert upstream.requests == []
        with started(lakemoor) as api:
            assert Catalog(api, "lake").edit(refresh=None)["refresh"] is None
        assert first_column(shell.rows("FROM lake.s.t")) == [1, 2]


def test_a_shell_makes_no_state(lakemoor: Lakemoor, upstream: Upstream) -> None:
    lakemoor.configure(upstream.toml("lake"))
    lakemoor.run("REFRESH CATALOG lake").succeeded()
    assert list(lakemoor.home.glob("state.*")) == []
