"""Catalogs from `lakemoor.toml` are shown and refreshed, but not changed."""

from tests.registered.api import Catalog, Result, started
from tests.registered.clock import distant, moment, now
from tests.registered.leaks import assert_nowhere
from tests.registered.upstream import Upstream
from tests.support.connection import Connection, toml_table
from tests.support.lakemoor import Lakemoor
from tests.support.served import FREE_PORTS


def test_it_is_shown_without_its_credentials_and_cannot_be_changed(lakemoor: Lakemoor, upstream: Upstream) -> None:
    keys = {"S3_ACCESS_KEY": "key-id", "S3_SECRET_KEY": "storage-secret", "WAREHOUSE": "sales"}
    login = {"TYPE": "bearer", "TOKEN": "toml-token"}
    toml = Connection("iceberg_rest", upstream.url, keys, login, [f"{upstream.url}/"]).toml("My_Lake")
    with started(lakemoor, toml) as api:
        (shown,) = api.call("GET /catalogs")
        assert [shown[key] for key in ("id", "name", "origin", "location")] == [
            "my-lake",
            "My_Lake",
            "toml",
            upstream.url,
        ]
        assert [shown[key] for key in ("status", "snapshot", "last_refresh")] == ["ready", None, None]
        assert (shown["options"]["warehouse"], upstream.requests) == ("sales", [])

        catalog = Catalog(api, "my-lake")
        catalog.refuses({"schemas": ["s"]}, 409, "configuration file")
        api.refused(f"DELETE {catalog.path}", None, 409, "configuration file")
        api.refused("POST /catalogs", upstream.definition() | {"name": "my lake"}, 409)
        assert api.call(f"POST {catalog.path}/test")["ok"]
        catalog.refresh()
        assert_nowhere(api, lakemoor, "toml-token", "storage-secret")


def test_its_credentials_cannot_be_tested_elsewhere(
    lakemoor: Lakemoor, upstream: Upstream, elsewhere: Upstream
) -> None:
    keys = toml_table("catalogs.lake", {"type": "iceberg_rest", "uri": upstream.url, "s3_access_key": "key-id"})
    with started(lakemoor, f'{keys}s3-storage.secret-key = "storage-secret"\n') as api:
        reply = api.send("POST /catalogs/lake/test", {"options": {"s3_endpoint": elsewhere.url}})
        assert (reply.status_code in (400, 409), elsewhere.requests) == (True, []), reply.text


def test_it_is_listed_live_until_its_first_refresh(lakemoor: Lakemoor, upstream: Upstream) -> None:
    with started(lakemoor, upstream.toml("lake")) as api:
        assert api.run("SHOW TABLES FROM lake.s") == Result(["t"], [])
        upstream.add("s.u")
        assert Catalog(api, "lake").refresh()["changes"]["added"] == ["s.t", "s.u"]
        upstream.add("s.v")
    with started(lakemoor, upstream.toml("lake")) as api:
        listing = api.run("SHOW TABLES FROM lake.s")
        assert (listing.values, listing.from_snapshot) == (["t", "u"], True)


def test_a_first_refresh_of_some_schemas_hides_no_others(lakemoor: Lakemoor, upstream: Upstream) -> None:
    upstream.add("eu.a")
    with started(lakemoor, upstream.toml("lake")) as api:
        catalog = Catalog(api, "lake")
        catalog.refresh("eu")
        assert (catalog.schemas(), catalog.tables("eu"), catalog.tables()) == (["eu", "s"], ["a"], ["t"])


def test_a_new_address_in_the_file_discards_the_snapshot(
    lakemoor: Lakemoor, upstream: Upstream, elsewhere: Upstream
) -> None:
    elsewhere.add("s.other")
    with started(lakemoor, upstream.toml("lake")) as api:
        Catalog(api, "lake").refresh()
    with started(lakemoor, elsewhere.toml("lake")) as api:
        assert Catalog(api, "lake").tables() == ["other", "t"]
    with started(lakemoor) as api:
        assert api.ids() == []


def test_new_credentials_in_the_file_discard_the_snapshot(lakemoor: Lakemoor, upstream: Upstream) -> None:
    def toml(token: str) -> str:
        login = {"TYPE": "bearer", "TOKEN": token}
        return Connection("iceberg_rest", upstream.url, {}, login, [f"{upstream.url}/"]).toml("lake")

    with started(lakemoor, toml("wide-token")) as api:
        Catalog(api, "lake").refresh()
    for token, is_kept in {"wide-token": True, "narrow-token": False}.items():
        with started(lakemoor, toml(token)) as api:
            assert bool(Catalog(api, "lake").get()["snapshot"]) == is_kept


def test_a_schedule_that_is_added_to_the_file_serves_outages(lakemoor: Lakemoor, upstream: Upstream) -> None:
    with started(lakemoor, upstream.toml("lake")) as api:
        Catalog(api, "lake").refresh()
    with started(lakemoor, upstream.toml("lake") + f'refresh.cron = "{distant()["cron"]}"\n') as api:
        catalog = Catalog(api, "lake")
        assert catalog.settle(2)["trigger"] == "scheduled"
        upstream.go_down()
        catalog.serves_snapshot([1, 2])


def test_a_schedule_that_never_ran_runs_once_at_the_start(lakemoor: Lakemoor, upstream: Upstream) -> None:
    toml = upstream.toml("lake") + f'refresh = {{ cron = "{distant()["cron"]}", time_zone = "Europe/Berlin" }}\n'
    with started(lakemoor, toml) as api:
        catalog = Catalog(api, "lake")
        run, shown = catalog.settle(), catalog.get()
        assert (run["trigger"], run["status"], run["user"]) == ("scheduled", "succeeded", None)
        assert (shown["refresh"]["time_zone"], moment(shown["next_refresh"]) > now()) == ("Europe/Berlin", True)
    with started(lakemoor, toml) as api:
        catalog = Catalog(api, "lake")
        catalog.refresh()
        assert catalog.triggers() == ["scheduled", "manual"]
        upstream.go_down()
        catalog.serves_snapshot([1, 2])


def test_a_wrong_schedule_is_reported_with_its_place(lakemoor: Lakemoor, upstream: Upstream) -> None:
    lakemoor.configure(upstream.toml("lake") + 'refresh = { cron = "61 * * * *" }\n')
    lakemoor.run("SELECT 1").failed("lakemoor.toml", "cron")


def test_a_file_that_takes_a_registered_id_is_reported(lakemoor: Lakemoor, upstream: Upstream) -> None:
    with started(lakemoor) as api:
        api.register(upstream.definition(), name="My Lake")
    lakemoor.configure(upstream.toml("my_lake"))
    lakemoor.command("serve", *FREE_PORTS, timeout=10).failed("my_lake", "registered")
    with started(lakemoor) as api:
        assert Catalog(api, "my-lake").get()["origin"] == "registered"
