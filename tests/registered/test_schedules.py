"""Scheduled runs. The engine's own tests cover changes of the clocks."""

import time
from datetime import timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from tests.registered.api import Api, Catalog, Json, kill, started
from tests.registered.clock import EVERY_SECOND, distant, moment, now, sleep_until, soon
from tests.registered.upstream import Upstream
from tests.support.lakemoor import Lakemoor
from tests.support.served import eventually

INTERVALS = {
    "*/15 * * * *": timedelta(minutes=15),
    "*/10 * * * * *": timedelta(seconds=10),
    "@hourly": timedelta(hours=1),
    "@daily": timedelta(days=1),
    "@weekly": timedelta(weeks=1),
}


@pytest.fixture
def c(scheduled: Catalog) -> Catalog:
    """It has a schedule already, since gaining one starts a run."""
    return scheduled


def scheduled_runs(catalog: Catalog, status: str) -> list[Json]:
    return [run for run in catalog.runs() if (run["trigger"], run["status"]) == ("scheduled", status)]


@pytest.mark.parametrize("cron", INTERVALS)
def test_a_preview_has_the_next_five_times(api: Api, cron: str) -> None:
    before = now()
    times = [moment(each) for each in api.call("POST /schedules/preview", {"cron": cron})["next"]]
    assert [later - earlier for earlier, later in pairwise(times)] == [INTERVALS[cron]] * 4
    assert before < times[0] <= now() + INTERVALS[cron]
    assert times[0].timestamp() % min(INTERVALS[cron], timedelta(days=1)).total_seconds() == 0


def test_a_preview_follows_the_time_zone(api: Api) -> None:
    preview = api.call("POST /schedules/preview", {"cron": "0 6 * * MON-FRI", "time_zone": "Asia/Kolkata"})
    times = [moment(each).astimezone(ZoneInfo("Asia/Kolkata")) for each in preview["next"]]
    assert sorted((each.weekday(), each.hour, each.minute) for each in times) == [(day, 6, 0) for day in range(5)]


@pytest.mark.parametrize("cron", ["", "* * * *", "61 * * * *", "*/0 * * * *", "@sometimes", "0 0 30 2 *", 5])
def test_a_schedule_that_is_wrong_or_never_due_is_refused(api: Api, cron: object) -> None:
    api.refused("POST /schedules/preview", {"cron": cron}, 400)


def test_the_next_refresh_is_the_first_of_the_preview(c: Catalog) -> None:
    schedule = distant(time_zone="America/New_York")
    first = c.api.call("POST /schedules/preview", schedule)["next"][0]
    assert moment(c.edit(refresh=schedule)["next_refresh"]) == moment(first)


def test_a_schedule_refreshes_its_schemas_until_it_is_removed(c: Catalog, upstream: Upstream) -> None:
    upstream.add("eu.a", "s.u")
    c.edit(refresh=EVERY_SECOND | {"schemas": ["eu"]})
    run = eventually(lambda: scheduled_runs(c, "succeeded"))[-1]
    assert (run["schemas"], run["user"], run["changes"]["added"]) == (["eu"], None, ["eu.a"])
    assert c.tables() == ["t"]
    c.edit(refresh=None)
    runs = c.runs()
    time.sleep(1.2)
    assert c.runs() == runs


def test_a_schedule_that_finds_none_of_its_schemas_fails(api: Api, upstream: Upstream) -> None:
    mistyped = {"name": "lake", "refresh": distant(schemas=["absent"])}
    api.refused("POST /catalogs", upstream.definition() | mistyped, 400, "absent")
    upstream.catalog.create_namespace("brief")
    catalog = api.register(upstream.definition(), refresh=EVERY_SECOND | {"schemas": ["brief"]})
    upstream.catalog.drop_namespace("brief")
    assert "brief" in eventually(lambda: scheduled_runs(catalog, "failed"))[0]["error"]


def test_deleting_ends_the_schedule(api: Api, upstream: Upstream) -> None:
    schedule, (due,) = soon(2)
    api.register(upstream.definition(), refresh=schedule).delete()
    upstream.requests.clear()
    sleep_until(due + timedelta(seconds=0.3))
    assert upstream.requests == []


def test_a_failed_run_is_tried_again_at_each_next_time(c: Catalog, upstream: Upstream) -> None:
    snapshot, (schedule, times) = c.get()["snapshot"], soon(1, 2, 3, 4)
    upstream.add("s.u")
    upstream.go_down()
    c.edit(refresh=schedule)
    failed = eventually(lambda: len(runs := scheduled_runs(c, "failed")) >= 2 and runs)
    assert all("in repair" in run["error"] for run in failed)
    assert (c.get()["snapshot"], moment(c.get()["next_refresh"]) in times) == (snapshot, True)
    upstream.recover()
    eventually(lambda: scheduled_runs(c, "succeeded"))
    assert (c.tables(), c.get()["error"]) == (["t", "u"], None)
    assert all(moment(run["started_at"]) >= due for run, due in zip(reversed(c.runs()[:-1]), times, strict=False))


def test_times_that_pass_during_a_run_do_not_pile_up(c: Catalog, upstream: Upstream) -> None:
    schedule, times = soon(1, 2, 3)
    with upstream.holding("load_table") as until_reached:
        c.api.call(f"PATCH {c.path}", {"refresh": schedule})
        until_reached()
        sleep_until(times[-1] + timedelta(seconds=0.3))
        assert c.triggers() == ["create", "scheduled"]
    c.settle(2)
    assert c.triggers().count("scheduled") <= 2


def test_missed_runs_become_one_at_the_start(lakemoor: Lakemoor, upstream: Upstream) -> None:
    with started(lakemoor) as api:
        catalog, (schedule, times) = api.register(upstream.definition(), refresh=distant()), soon(1, 2, 3)
        catalog.edit(refresh=schedule)
        kill(api)
    upstream.add("s.u")
    sleep_until(times[-1] + timedelta(seconds=0.1))
    with started(lakemoor) as api:
        catalog = Catalog(api, catalog.id)
        eventually(lambda: catalog.tables() == ["t", "u"])
        catalog.refresh()
        since = [run["trigger"] for run in catalog.runs() if moment(run["started_at"]) >= times[-1]]
        assert since == ["manual", "scheduled"]
        assert moment(catalog.get()["next_refresh"]) == times[0] + timedelta(minutes=1)


def test_a_restart_that_missed_nothing_keeps_the_schedule_and_waits(lakemoor: Lakemoor, upstream: Upstream) -> None:
    with started(lakemoor) as api:
        before = api.register(upstream.definition(), refresh=distant(time_zone="Asia/Tokyo", schemas=["s"])).get()
    with started(lakemoor) as api:
        catalog = Catalog(api, before["id"])
        assert catalog.get() == before
        catalog.refresh()
        assert catalog.triggers() == ["create", "manual"]
