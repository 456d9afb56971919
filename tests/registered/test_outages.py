"""When a snapshot stands in for a REST catalog that does not answer, and for how long."""

from datetime import datetime, timedelta
from pathlib import Path

import pytest

from tests.registered.api import Api, Catalog, Result, started, tells_age
from tests.registered.clock import distant, moment, now, sleep_until, soon
from tests.registered.upstream import BROKEN, SLOW, Upstream, after
from tests.support.fake_rest import error
from tests.support.iceberg_views import view_metadata
from tests.support.lake import ids, ids_in, local
from tests.support.lakemoor import Lakemoor
from tests.support.served import ANA, eventually
from tests.support.server import Reply


def assert_served_until(catalog: Catalog, bound: datetime) -> None:
    """A reply that is under way at the bound may go either way."""
    catalog.serves_snapshot([1, 2])

    def refused() -> bool:
        sent, reply = now(), catalog.api.http.post(catalog.query())
        assert sent <= bound + timedelta(seconds=1) if reply.ok else now() >= bound, reply.text
        return not reply.ok

    eventually(refused)
    catalog.unreadable("in repair")
    assert catalog.tables() == ["t"]


def test_rows_are_those_of_the_snapshot_until_the_metastore_is_back(scheduled: Catalog, upstream: Upstream) -> None:
    upstream.table.append(ids([3]))
    upstream.add("s.unlisted")
    upstream.go_down()
    scheduled.serves_snapshot([1, 2])
    Catalog(Api(scheduled.api.server, ANA), scheduled.id).serves_snapshot([1, 2], "S.T")
    assert scheduled.unreadable("in repair", table="s.unlisted")["kind"] != "not_found"
    assert scheduled.get()["status"] == "error"
    upstream.recover()
    eventually(lambda: scheduled.read() == Result([1, 2, 3], []))
    assert scheduled.get()["status"] == "ready"


def test_postgres_gives_the_notice_once_for_a_join(scheduled: Catalog, upstream: Upstream) -> None:
    upstream.add("s.u")
    scheduled.refresh()
    upstream.go_down()
    connection, notices = scheduled.api.server.postgres("ana", ANA, dbname=f"{scheduled}.s"), []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    assert connection.execute("SELECT count(*) FROM t LEFT JOIN u USING (id)").fetchall() == [(2,)]
    assert [tells_age(notice) for notice in notices] == [True]


def test_views_and_history_are_served(scheduled: Catalog, upstream: Upstream) -> None:
    first = upstream.table.current_snapshot().snapshot_id
    upstream.table.append(ids([3]))
    upstream.put_view("v", view_metadata({"spark": "SELECT id * 10 FROM t"}, {"id": "long"}))
    scheduled.refresh()
    upstream.go_down()
    scheduled.serves_snapshot([10, 20, 30], "s.v")
    scheduled.serves_snapshot([1, 2], f"s.t FOR VERSION AS OF {first}")


def test_a_failed_run_does_not_end_it(scheduled: Catalog, upstream: Upstream) -> None:
    upstream.go_down()
    scheduled.refresh(outcome="failed")
    scheduled.serves_snapshot([1, 2])


def test_without_a_schedule_only_listings_are_served(c: Catalog, upstream: Upstream) -> None:
    c.read()
    upstream.go_down()
    c.unreadable("in repair")
    for sql, expected in {f"SHOW TABLES FROM {c}.s": ["t"], f"DESCRIBE {c}.s.t": ["id"]}.items():
        result = c.api.run(sql)
        assert (result.values, result.from_snapshot) == (expected, True)


def test_it_can_be_switched_off_and_on(scheduled: Catalog, upstream: Upstream) -> None:
    upstream.go_down()
    for schedule in (distant(max_snapshot_age="0"), distant(max_snapshot_age=0), None):
        scheduled.edit(refresh=schedule)
        scheduled.unreadable("in repair")
    scheduled.edit(refresh=distant(max_snapshot_age="1h"))
    scheduled.serves_snapshot([1, 2])


def test_it_ends_at_the_second_scheduled_time(scheduled: Catalog, upstream: Upstream) -> None:
    upstream.go_down()
    schedule, times = soon(1, 3)
    scheduled.edit(refresh=schedule)
    assert_served_until(scheduled, times[1])


def test_it_ends_at_the_set_age(api: Api, upstream: Upstream) -> None:
    catalog = api.register(upstream.definition(), refresh=distant(max_snapshot_age="3s"))
    upstream.go_down()
    assert_served_until(catalog, moment(catalog.get()["snapshot"]["taken_at"]) + timedelta(seconds=3))


def test_refreshing_one_schema_does_not_make_another_younger(api: Api, upstream: Upstream) -> None:
    upstream.add("eu.a")
    catalog = api.register(upstream.definition(), refresh=distant(max_snapshot_age="2s"))
    sleep_until(moment(catalog.runs()[0]["finished_at"]) + timedelta(seconds=2))
    catalog.refresh("eu")
    upstream.go_down()
    catalog.serves_snapshot([], "eu.a")
    catalog.unreadable("in repair")


def test_it_survives_a_restart(lakemoor: Lakemoor, upstream: Upstream) -> None:
    with started(lakemoor) as api:
        catalog = api.register(upstream.definition(token="my-token"), refresh=distant())
    upstream.go_down()
    with started(lakemoor) as api:
        catalog = Catalog(api, catalog.id)
        catalog.serves_snapshot([1, 2])
        assert (catalog.tables(), api.column(f"DESCRIBE {catalog}.s.t")) == (["t"], ["id"])


def test_nothing_is_written_from_a_snapshot(scheduled: Catalog, upstream: Upstream, tmp_path: Path) -> None:
    api, table = scheduled.api, f"{scheduled}.s.t"
    api.run("CREATE TABLE home.default.kept (id BIGINT)")
    files = set(local(upstream.table.location()).rglob("*"))
    upstream.go_down()
    for sql in (
        f"INSERT INTO {table} VALUES (3)",
        f"DROP TABLE {table}",
        f"INSERT INTO home.default.kept SELECT id FROM {table}",
        f"CREATE TABLE home.default.copied AS FROM {table}",
        f"COPY (FROM {table}) TO '{tmp_path}/out.csv'",
        f"EXPLAIN ANALYZE INSERT INTO home.default.kept SELECT id FROM {table}",
    ):
        assert not api.http.post(sql).ok, sql
    assert (api.column("SHOW TABLES FROM home.default"), api.column("FROM home.default.kept")) == (["kept"], [])
    assert (set(local(upstream.table.location()).rglob("*")), ids_in(upstream.table)) == (files, [1, 2])
    assert not (tmp_path / "out.csv").exists()


def test_a_table_whose_scans_the_catalog_plans_is_not_served(scheduled: Catalog, upstream: Upstream) -> None:
    upstream.access = lambda _: {"config": {"scan-planning-mode": "server"}}
    scheduled.refresh()
    upstream.go_down()
    scheduled.unreadable("in repair")


@pytest.mark.parametrize(
    "reply",
    [BROKEN, error(500, "RuntimeIOException", "cannot read its metadata", **{"Retry-After": "0"})],
    ids=["unreadable", "server-error"],
)
def test_one_broken_table_is_no_outage(scheduled: Catalog, upstream: Upstream, reply: Reply) -> None:
    upstream.add("s.u")
    upstream.override("/tables/t", reply)
    scheduled.unreadable()
    assert (scheduled.read("s.u"), scheduled.get()["status"]) == (Result([], []), "ready")


def test_a_lost_file_is_no_outage(scheduled: Catalog, upstream: Upstream) -> None:
    upstream.table.append(ids([3]))
    local(upstream.table.current_snapshot().manifest_list).unlink()
    scheduled.unreadable("avro")
    assert scheduled.get()["status"] == "ready"


def test_a_slow_metastore_does_not_make_a_broken_table_an_outage(scheduled: Catalog, upstream: Upstream) -> None:
    upstream.override("/tables/t", error(500, "RuntimeIOException", "cannot read it", **{"Retry-After": "0"}))
    upstream.intercept("list_namespaces", after(SLOW), times=1)
    scheduled.unreadable("cannot read it")
