"""Delta, Paimon and Hudi tables through each catalog that can hold them."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from bench.formats.hudi import HudiTable
from tests.support import entries
from tests.support.azurite import Azurite, EntraGateway
from tests.support.delta import Delta, protocol
from tests.support.entries import Entry, Metastore, copy_files, upload
from tests.support.fake_delta_services import GenericPolaris
from tests.support.fake_services import FakeFabric
from tests.support.lake import Lake, ids, write
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.paimon import Paimon
from tests.support.remote_table import put_blob
from tests.support.testbed import S3, unique

SELECT = "SELECT id FROM clicks ORDER BY id"
ENTRIES: dict[str, tuple[str, Callable[[str], Entry]]] = {
    "spark-delta": ("delta", entries.spark_delta),
    "trino-delta": ("delta", entries.trino_delta),
    "athena-delta": ("delta", entries.athena_delta),
    "flink-paimon": ("paimon", entries.flink_paimon),
    "synced-hudi": ("hudi", entries.synced_hudi),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Path]:
    """Each format's table holds 2 and 3, and has a file with 1 that it no longer uses. Tests leave them as they are."""
    root = tmp_path_factory.mktemp("formats")
    delta, paimon, hudi = Delta(root / "delta", ids([1])), Paimon(root, ids([1])), HudiTable(root / "hudi")
    delta.write(ids([2, 3]), mode="overwrite")
    paimon.write(ids([2, 3]), overwrite=True)
    for instant, rows in {"20260101000000000": ids([1]), "20260102000000000": ids([2, 3])}.items():
        hudi.commit(instant, hudi.write(instant, "group-0", rows))
    return {"delta": delta.folder, "paimon": paimon.folder, "hudi": hudi.folder}


@pytest.fixture(scope="module")
def on_s3(folders: dict[str, Path]) -> dict[str, str]:
    return {name: upload(folder) for name, folder in folders.items()}


@pytest.fixture(params=["glue", "hms"])
def metastore(request: pytest.FixtureRequest) -> Iterator[Metastore]:
    with entries.metastore(request.param) as started:
        yield started


@pytest.mark.parametrize("engine", ENTRIES)
def test_an_entry_is_listed_described_and_read(
    lakemoor: Lakemoor, metastore: Metastore, on_s3: dict[str, str], engine: str
) -> None:
    table_format, entry = ENTRIES[engine]
    metastore.add("clicks", entry(on_s3[table_format].replace("s3:", "s3a:" if "spark" in engine else "s3:")))
    columns = "SELECT column_name, data_type FROM information_schema.columns WHERE table_catalog = 'c'"
    statements = ["SHOW TABLES", "DESCRIBE clicks", columns, SELECT, "SELECT count(*) FROM clicks"]
    *_, shown, described, listed, rows, count = lakemoor.run(*metastore.statements(), *statements).succeeded().results
    assert shown == [{"name": "clicks", "format": table_format}]
    assert first_column(described) == first_column(listed)
    assert [tuple(row.values()) for row in listed if "_hoodie" not in row["column_name"]] == [("id", "BIGINT")]
    assert (first_column(rows), first_column(count)) == ([2, 3], [2])


@pytest.mark.parametrize("engine", ["trino-delta", "flink-paimon", "synced-hudi"])
def test_it_is_read_only(lakemoor: Lakemoor, metastore: Metastore, on_s3: dict[str, str], engine: str) -> None:
    table_format, entry = ENTRIES[engine]
    metastore.add("clicks", entry(on_s3[table_format]))
    before = S3.of("S3").files(on_s3[table_format])
    for statement in ["INSERT INTO clicks (id) VALUES (4)", "DROP TABLE clicks"]:
        assert table_format in lakemoor.run(*metastore.statements(), statement).failed("clicks").stderr.lower()
    assert lakemoor.column(*metastore.statements(), SELECT) == [2, 3]
    assert S3.of("S3").files(on_s3[table_format]) == before


def test_time_travel_by_name(lakemoor: Lakemoor, metastore: Metastore, on_s3: dict[str, str]) -> None:
    for name, entry in map(ENTRIES.get, ["trino-delta", "flink-paimon", "synced-hudi"]):
        metastore.add(f"in_{name}", entry(on_s3[name]))
    both = "FROM in_delta FOR VERSION AS OF 0 UNION ALL FROM in_paimon FOR VERSION AS OF 1"
    assert lakemoor.column(*metastore.statements(), both) == [1, 1]
    lakemoor.run(*metastore.statements(), "FROM in_hudi FOR VERSION AS OF 1").failed("in_hudi")


def test_the_next_statement_sees_a_commit_that_the_metastore_was_not_told_of(
    lakemoor: Lakemoor, metastore: Metastore, tmp_path: Path
) -> None:
    table = Delta(tmp_path / "t", ids([1]))
    metastore.add("clicks", entries.spark_delta(f"file:{table.folder}"))
    with lakemoor.session(*metastore.statements(), SELECT) as session:
        table.write(ids([2]))
        assert first_column(session.rows(SELECT)) == [1, 2]
        shutil.rmtree(table.folder)
        Delta(table.folder, ids([8]), ids([9]))
        assert first_column(session.rows(SELECT)) == [8, 9]


def test_tables_that_cannot_be_read_are_named_and_hide_no_others(
    lakemoor: Lakemoor, metastore: Metastore, tmp_path: Path, on_s3: dict[str, str]
) -> None:
    newer, logless = Delta(tmp_path / "a", ids([1])), Delta(tmp_path / "b", ids([1]))
    newer.commit(protocol(["notInventedYet"]))
    shutil.rmtree(logless.log)
    for name, location in {"newer": newer.folder.as_uri(), "logless": logless.folder.as_uri()}.items():
        metastore.add(name, entries.trino_delta(location))
    metastore.add("clicks", entries.trino_delta(on_s3["delta"]))
    lakemoor.run(*metastore.statements(), "FROM newer").failed(f"c.{metastore.schema}.newer", "notInventedYet")
    lakemoor.run(*metastore.statements(), "FROM logless").failed(f"c.{metastore.schema}.logless")
    listing = "SELECT table_name FROM information_schema.columns WHERE table_catalog = 'c'"
    assert lakemoor.column(*metastore.statements(), listing) == ["clicks"]


def test_one_query_joins_iceberg_delta_hive_paimon_and_hudi(
    lakemoor: Lakemoor, lake: Lake, tmp_path: Path, on_s3: dict[str, str]
) -> None:
    write(lake.catalog, "s.t", ids([1, 2, 3, 4]))
    (tmp_path / "hive").mkdir()
    pq.write_table(ids([1, 3, 3, 5]), tmp_path / "hive" / "000000_0")
    with entries.metastore("glue") as glue, entries.metastore("hms") as hms:
        glue.add("d", entries.athena_delta(on_s3["delta"]))
        glue.add("u", entries.synced_hudi(on_s3["hudi"]))
        hms.add("h", entries.hive_parquet(upload(tmp_path / "hive")))
        hms.add("p", entries.flink_paimon(on_s3["paimon"]))
        others = [f"glue.{glue.schema}.d", "h", "p", f"glue.{glue.schema}.u"]
        join = "SELECT id FROM lake.s.t " + " ".join(f"JOIN {table} USING (id)" for table in others)
        attach = [lake.attach, *glue.statements("glue"), *hms.statements("hms")]
        assert lakemoor.column(*attach, join) == [3, 3]
        assert lakemoor.column(*attach, f"CREATE TABLE lake.s.copy AS {join}") == [2]


@pytest.mark.parametrize("table_format", ["delta", "paimon", "hudi"])
def test_a_warehouse_folder(lakemoor: Lakemoor, tmp_path: Path, folders: dict[str, Path], table_format: str) -> None:
    shutil.copytree(folders[table_format], tmp_path / "warehouse" / "s" / "clicks")
    attach = [f"ATTACH '{tmp_path}/warehouse' AS c (TYPE hadoop)", "USE c.s"]
    *_, shown, rows = lakemoor.run(*attach, "SHOW TABLES", SELECT).succeeded().results
    assert (shown, first_column(rows)) == ([{"name": "clicks", "format": table_format}], [2, 3])


class TestPolaris:
    @pytest.fixture(autouse=True)
    def _polaris(self, tmp_path: Path) -> Iterator[None]:
        with GenericPolaris(tmp_path) as self.polaris:
            self.attach = [*self.polaris.statements(S3.of("S3").attach_options), "USE fake.s"]
            yield

    @pytest.mark.parametrize("table_format", ["delta", "DELTA", "paimon", "hudi"])
    def test_a_generic_table(self, lakemoor: Lakemoor, on_s3: dict[str, str], table_format: str) -> None:
        self.polaris.add("clicks", table_format, {"base-location": on_s3[table_format.lower()]})
        assert lakemoor.column(*self.attach, SELECT) == [2, 3]
        assert "id" in lakemoor.column(*self.attach, "DESCRIBE clicks")

    def test_sparks_client_puts_the_location_in_the_properties(self, lakemoor: Lakemoor, on_s3: dict[str, str]) -> None:
        self.polaris.add("clicks", "delta", {"properties": {"provider": "delta", "location": on_s3["delta"]}})
        assert lakemoor.column(*self.attach, SELECT) == [2, 3]

    def test_one_without_a_location_is_refused(self, lakemoor: Lakemoor) -> None:
        self.polaris.add("clicks", "delta", {})
        lakemoor.run(*self.attach, SELECT).failed("fake.s.clicks", "location")

    def test_another_format_is_refused_by_name(self, lakemoor: Lakemoor, on_s3: dict[str, str]) -> None:
        self.polaris.add("clicks", "lance", {"base-location": on_s3["delta"]})
        lakemoor.run(*self.attach, SELECT).failed("fake.s.clicks", "lance")


@pytest.mark.parametrize(
    "root", ["https://onelake.dfs.fabric.microsoft.com/lake", "abfss://lake@onelake.dfs.fabric.microsoft.com"]
)
def test_fabric_gives_only_the_location(
    lakemoor: Lakemoor, tmp_path: Path, folders: dict[str, Path], root: str
) -> None:
    azurite, path = Azurite.ready(), f"sales.Lakehouse/Tables/s/{unique('Clicks')}"
    copy_files(folders["delta"], path, partial(put_blob, azurite))
    with FakeFabric(tmp_path) as fabric, EntraGateway(azurite) as files:
        fabric.secret, fabric.tokens = {"TYPE": "bearer", "TOKEN": "token-of-the-principal"}, {"token-of-the-principal"}
        columns = [{"name": "id", "type_name": "long", "type_text": None, "partition_index": 0}]
        fabric.details["s", "Clicks"] = {"storage_location": f"{root}/{path}", "columns": columns}
        attach = fabric.statements(f"AZURE_ENDPOINT '{files.endpoint}'")
        assert lakemoor.column(*attach, "USE fake.s", SELECT) == [2, 3]
    assert {request.method for _, request in fabric.requests} == {"GET"}
