"""Tables of each format, while the real Hive Metastore is cut off."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from bench.formats.hudi import HudiTable
from tests.registered.api import Api, Result, changes, started
from tests.registered.clock import distant
from tests.support import entries
from tests.support.delta import Delta
from tests.support.fake_hms import Database, RealClient
from tests.support.hive_catalogs import CrowdedHms, HiveHms, metastore_of
from tests.support.hive_tables import Storage, put
from tests.support.lake import ids, write
from tests.support.lakemoor import Lakemoor
from tests.support.paimon import Paimon
from tests.support.relay import Relay
from tests.support.s3_proxy import S3Proxy, refusal
from tests.support.testbed import setting

# The ids of each table. A 3 was added after the snapshot, and so was a partition with a 4.
SERVED = {
    "in_iceberg": [1, 2],
    "in_delta": [1, 2, 3],
    "in_paimon": [1, 2, 3],
    "in_hudi": [1, 2, 3],
    "plain": [1, 2, 3],
    "parted": [1, 2, 3],
    "parted WHERE day = 'b'": [2, 3],
    "report": [10, 20, 30],
}


@pytest.fixture(scope="module")
def servers(tmp_path_factory: pytest.TempPathFactory, dead_url: str) -> Iterator[dict[str, Api]]:
    """Each has a session in a schema of the tables in `SERVED`."""
    steady, restarting = (Lakemoor(tmp_path_factory.mktemp("server"), dead_url) for _ in range(2))
    with entries.metastore("hms") as store, Relay(setting("HMS")) as relay, started(steady) as running:
        add_later = lay_out(store, tmp_path_factory.mktemp("formats"))
        definition = store.service.connection.moved(store.service.address, relay.address).definition()
        with started(restarting) as stopping:
            for api in (running, stopping):
                catalog = api.register(definition, name="lake", schemas=[store.schema], refresh=distant())
                assert catalog.runs()[0]["warnings"] == []
        add_later()
        relay.go_down()
        with started(restarting) as restarted:
            for api in (running, restarted):
                api.run(f"USE lake.{store.schema}")
            yield {"running": running, "restarted": restarted}


@pytest.fixture(params=["running", "restarted"])
def cut_off(request: pytest.FixtureRequest, servers: dict[str, Api]) -> Api:
    return servers[request.param]


def lay_out(store: entries.Metastore, folder: Path) -> Callable[[], None]:
    """Gives what makes the later changes."""
    iceberg = write(store.service.peer, f"{store.schema}.in_iceberg", ids([1, 2]))
    delta, paimon, hudi = Delta(folder / "delta", ids([1, 2])), Paimon(folder, ids([1, 2])), HudiTable(folder / "hudi")
    hudi.commit("20260101000000000", hudi.write("20260101000000000", "group-0", ids([1, 2])))
    store.add("in_delta", entries.spark_delta(f"file://{delta.folder}"))
    store.add("in_paimon", entries.flink_paimon(f"file://{paimon.folder}"))
    store.add("in_hudi", entries.synced_hudi(f"file://{hudi.folder}"))

    def holding(name: str, text: str) -> Storage:
        return Storage(put(folder / name / "first", text).parent)

    database = Database(folder)
    database.name = store.schema
    with HiveHms(database) as hive:
        hive.add_table("plain", holding("plain", "1\n2\n"))
        hive.add_table("parted", Storage(folder / "parted"), "day string")
        hive.add_partitions("parted", {("a",): holding("parted/day=a", "1\n"), ("b",): holding("outside", "2\n")})
        hive.add_view("report", "id int", "", f"select `plain`.`id` * 10 from `{store.schema}`.`plain`", {})

    def add_later() -> None:
        iceberg.append(ids([3]))
        delta.write(ids([3]))
        paimon.write(ids([3]))
        hudi.commit("20260102000000000", hudi.write("20260102000000000", "group-1", ids([3])))
        for name in ("plain", "outside"):
            put(folder / name / "second", "3\n")
        hive.add_partitions("parted", {("c",): holding("parted/day=c", "4\n")})

    return add_later


@pytest.mark.parametrize("source", SERVED)
def test_it_is_read_from_the_snapshots_version_or_folders(cut_off: Api, source: str) -> None:
    result = cut_off.run(f"SELECT id FROM {source} ORDER BY id")
    assert (result.values, result.from_snapshot) == (SERVED[source], True)


def test_each_is_described(cut_off: Api) -> None:
    last_columns = {table: cut_off.column(f"DESCRIBE {table}")[-1] for table in cut_off.column("SHOW TABLES")}
    assert last_columns == {table: "id" for table in SERVED if " " not in table} | {"parted": "day"}


def test_a_table_of_too_many_partitions_is_listed_but_not_served(api: Api, tmp_path: Path) -> None:
    with metastore_of("hms", tmp_path, CrowdedHms) as store:
        storage = Storage(put(tmp_path / "t" / "file", "1\n").parent)
        store.add_table("t", storage, "n int")
        store.add_partitions("t", {(str(n),): storage for n in range(10_001)})
        catalog = api.register({"type": "hms", "location": store.address}, schemas=[store.schema], refresh=distant())
        store.stop()
        assert api.http.fails(f"SELECT id FROM {catalog}.{store.schema}.t WHERE n = 7")["kind"] == "unreachable"
        assert catalog.columns() == ["id", "n"]


def test_a_new_format_is_a_change(api: Api, tmp_path: Path) -> None:
    folder = f"file://{Delta(tmp_path / 't', ids([1])).folder}"
    with entries.metastore("hms") as store:
        store.add("t", entries.hive_parquet(folder))
        catalog = api.register(store.service.connection.definition(), schemas=[store.schema])
        with RealClient() as client:
            client.drop_table(store.schema, "t", deleteData=False)
        store.add("t", entries.spark_delta(folder))
        assert changes(catalog.refresh()) == {"changed": [f"{store.schema}.t"]}
        assert api.http.rows(f"SHOW TABLES FROM {catalog}.{store.schema}") == [{"name": "t", "format": "delta"}]


def test_storage_that_fails_is_no_outage_of_the_metastore(api: Api) -> None:
    with entries.metastore("hms") as store, S3Proxy(setting("S3")) as proxy:
        table = write(store.service.peer, f"{store.schema}.t", ids([1, 2]))
        definition = store.service.connection.having(S3_ENDPOINT=proxy.url).definition()
        catalog = api.register(definition, schemas=[store.schema], refresh=distant())
        assert catalog.read(f"{store.schema}.t") == Result([1, 2], [])
        table.append(ids([3]))
        newest = table.metadata_location.rpartition("/")[2]
        proxy.gate = lambda access: refusal(503, "ServiceUnavailable") if newest in access.path else None
        catalog.unreadable(newest, table=f"{store.schema}.t")
        assert catalog.get()["status"] == "ready"
