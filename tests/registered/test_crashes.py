"""After `kill -9` the server starts with the old state or the new."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import requests

from tests.registered.api import Api, Catalog, kill, started
from tests.registered.leaks import assert_nowhere
from tests.registered.upstream import Upstream
from tests.support.lakemoor import Lakemoor
from tests.support.served import eventually


def kill_amid(api: Api, step: Callable[[int], object], steps: int) -> int:
    """Repeats `step` with 1, 2, 3 and so on, and kills the server after some. Gives the last that was confirmed."""
    confirmed = [0]

    def repeat() -> None:
        with suppress(requests.RequestException):
            for number in itertools.count(1):
                step(number)
                confirmed.append(number)

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            eventually(lambda: len(confirmed) > steps or repeating.done())
        finally:
            kill(api)
        repeating.result()
    return confirmed[-1]


@pytest.mark.parametrize("route", ["POST /catalogs", "PATCH /catalogs/lake"])
def test_during_the_connection_test_nothing_is_saved(lakemoor: Lakemoor, upstream: Upstream, route: str) -> None:
    with started(lakemoor) as api, ThreadPoolExecutor(1) as pool:
        before = api.register(upstream.definition(token="old-token"), name="lake").get()
        with upstream.holding("list_namespaces") as until_reached:
            pool.submit(api.send, route, upstream.definition(token="new-token") | {"name": "other"})
            until_reached()
            kill(api)
    upstream.tokens = {"old-token"}
    with started(lakemoor) as api:
        assert (api.call("GET /catalogs"), Catalog(api, "lake").read().values) == ([before], [1, 2])


@pytest.mark.parametrize("stop", [kill, lambda _: None], ids=["killed", "terminated"])
def test_a_run_that_was_cut_short_has_failed(
    lakemoor: Lakemoor, upstream: Upstream, stop: Callable[[Api], None]
) -> None:
    with upstream.holding("load_table", "/slow") as until_reached, started(lakemoor) as api:
        catalog = api.register(upstream.definition())
        snapshot = catalog.get()["snapshot"]
        upstream.add("a.quick", "s.slow")
        catalog.start_refresh()
        until_reached()
        stop(api)
    with started(lakemoor) as api:
        catalog = Catalog(api, catalog.id)
        cut, _ = catalog.runs()
        assert (cut["status"], bool(cut["error"]), bool(cut["finished_at"])) == ("failed", True, True)
        assert (catalog.get()["snapshot"], catalog.schemas(), catalog.tables()) == (snapshot, ["s"], ["t"])
        assert catalog.refresh()["changes"]["added"] == ["a.quick", "s.slow"]


def test_a_first_run_that_was_cut_short_leaves_a_usable_catalog(lakemoor: Lakemoor, upstream: Upstream) -> None:
    upstream.add("z.slow")
    with upstream.holding("load_table", "/slow") as until_reached, started(lakemoor) as api:
        catalog = api.create(upstream.definition())
        until_reached()
        kill(api)
    with started(lakemoor) as api:
        catalog = Catalog(api, catalog.id)
        assert (catalog.runs()[-1]["status"], catalog.schemas(), catalog.read().values) == (
            "failed",
            ["s", "z"],
            [1, 2],
        )


@pytest.mark.parametrize("steps", [0, 3])
def test_amid_creates(lakemoor: Lakemoor, upstream: Upstream, steps: int) -> None:
    upstream.tokens = {"my-token"}
    with started(lakemoor) as api:
        last = kill_amid(api, lambda n: api.create(upstream.definition(token="my-token"), name=f"c{n:03}"), steps)
    with started(lakemoor) as api:
        assert api.ids() in ([f"c{n:03}" for n in range(1, end + 1)] for end in (last, last + 1))
        for catalog in (Catalog(api, each) for each in api.ids()):
            assert "running" not in [run["status"] for run in catalog.runs()]
            assert (catalog.tables(), catalog.read().values) == (["t"], [1, 2])


@pytest.mark.parametrize("steps", [1, 4])
def test_amid_edits(lakemoor: Lakemoor, upstream: Upstream, steps: int) -> None:
    def edit(number: int) -> None:
        options = {"token": f"my-token-{number}", "warehouse": f"w{number}"}
        api.call(f"PATCH /catalogs/c{number - 1}", {"name": f"c{number}", "options": options})

    with started(lakemoor) as api:
        api.register(upstream.definition(token="my-token-0", warehouse="w0"), name="c0")
        last = kill_amid(api, edit, steps)
    with started(lakemoor) as api:
        (shown,) = api.call("GET /catalogs")
        number = int(shown["id"][1:])
        assert number in (last, last + 1) and shown["options"] == {"warehouse": f"w{number}"}
        upstream.tokens = {f"my-token-{number}"}
        assert (shown["status"] != "refreshing", Catalog(api, shown["id"]).read().values) == (True, [1, 2])
        assert_nowhere(api, lakemoor, "my-token-")


@pytest.mark.parametrize("steps", [1, 4])
def test_amid_refreshes(lakemoor: Lakemoor, upstream: Upstream, steps: int) -> None:
    def refresh(number: int) -> None:
        for schema in ("a", "b"):
            upstream.catalog.rename_table(f"{schema}.v{number - 1}", f"{schema}.v{number}")
        api.run("REFRESH CATALOG lake")

    upstream.add("a.v0", "b.v0")
    with started(lakemoor) as api:
        api.register(upstream.definition(), name="lake")
        last = kill_amid(api, refresh, steps)
    with started(lakemoor) as api:
        catalog = Catalog(api, "lake")
        statuses = [run["status"] for run in catalog.runs()]
        number = statuses.count("succeeded") - 1
        assert number in (last, last + 1) and "running" not in statuses
        assert catalog.tables("a") == catalog.tables("b") == [f"v{number}"]
