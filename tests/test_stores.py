"""What every store does: MinIO as S3 and OSS, Azurite, HDFS, and a fake of Google Cloud Storage."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.connection import Connection, Options, toml_table
from tests.support.lake import Lake
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.stores import GUARDED, STORES, Store, storage_secret
from tests.support.testbed import unique

guarded = pytest.mark.parametrize("store", GUARDED, indirect=True)


@dataclass(frozen=True)
class Stored:
    """The table `s.t` of a SQLite catalog, with the ids 1, 2 and 3 in two files."""

    catalog: Connection
    store: Store
    folder: str

    @property
    def warehouse(self) -> str:
        return f"{self.store.root}/{self.folder}"

    @property
    def scan(self) -> str:
        return f"SELECT sum(id) FROM iceberg_scan('{self.warehouse}/s/t')"

    def attach(self, name: str = "lake", options: Options | None = None) -> list[str]:
        return replace(self.catalog, options=options or self.store.options).attach(name)

    def create(self, table: str, definition: str = "(id BIGINT)") -> str:
        return f"CREATE TABLE lake.s.{table} {definition} WITH (location = '{self.warehouse}/s/{table}')"


@pytest.fixture(params=STORES)
def store(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Store]:
    with STORES[request.param](tmp_path) as started:
        yield started


@pytest.fixture
def stored(lakemoor: Lakemoor, lake: Lake, store: Store) -> Stored:
    stored = Stored(Connection("sqlite", str(lake.folder), store.options), store, unique("store"))
    inserts = ["INSERT INTO lake.s.t VALUES (1), (2)", "INSERT INTO lake.s.t VALUES (3)"]
    lakemoor.run(*stored.attach(), stored.create("t"), *inserts).succeeded()
    return stored


@pytest.mark.parametrize("way", ["attach", "toml"])
def test_a_table_is_written_and_read(lakemoor: Lakemoor, stored: Stored, way: str) -> None:
    opening = stored.catalog.set_up(lakemoor, "lake", way)
    statements = ["INSERT INTO lake.s.t VALUES (4)", "SELECT id FROM lake.s.t WHERE id > 1 ORDER BY id"]
    assert lakemoor.column(*opening, *statements) == [2, 3, 4]
    files = lakemoor.column(*opening, 'SELECT file_path FROM lake.s."t$files"')
    assert [file.startswith(f"{stored.warehouse}/s/t/data/") for file in files] == [True] * 3


@guarded
def test_another_client_finds_the_files_where_the_metadata_says(stored: Stored) -> None:
    files = sorted(stored.store.files(f"{stored.folder}/s/t").items())
    data = [pq.read_table(pa.BufferReader(content)) for name, content in files if name.endswith(".parquet")]
    assert sorted(pa.concat_tables(data)["id"].to_pylist()) == [1, 2, 3]
    metadata = [json.loads(content) for name, content in files if name.endswith(".metadata.json")]
    assert [version["location"] for version in metadata] == [f"{stored.warehouse}/s/t"] * 3


def test_a_file_of_several_parts(lakemoor: Lakemoor, stored: Stored) -> None:
    plain = stored.create("big", "(id BIGINT, text VARCHAR)").removesuffix(")")
    rows = "SELECT value AS id, repeat('x', 1000) || value AS text FROM range(20000) AS r(value)"
    fill = [f"{plain}, 'write.parquet.compression-codec' = 'uncompressed')", f"INSERT INTO lake.s.big {rows}"]
    (size,) = lakemoor.column(*stored.attach(), *fill, 'SELECT max(file_size_in_bytes) FROM lake.s."big$files"')
    assert size > 16 << 20
    check = "SELECT count(*) FROM lake.s.big WHERE text = repeat('x', 1000) || id"
    assert lakemoor.column(*stored.attach(), check) == [20000]


def test_awkward_characters_in_a_path(lakemoor: Lakemoor, stored: Stored) -> None:
    values = ["a b", "a+b", "a%20b", "a/b", "a:b", "é#?"]
    location = f"{stored.warehouse}/a b+c%20é"
    create = f"CREATE TABLE lake.s.odd (v VARCHAR) PARTITIONED BY (v) WITH (location = '{location}')"
    insert = f"INSERT INTO lake.s.odd SELECT unnest({values})"
    lakemoor.run(*stored.attach(), create, insert).succeeded()
    assert sorted(lakemoor.column(*stored.attach(), "SELECT v FROM lake.s.odd")) == sorted(values)
    if stored.store.files:
        assert stored.store.files(f"{stored.folder}/a b+c%20é/data")


def test_the_folder_is_a_hadoop_catalog(lakemoor: Lakemoor, stored: Stored) -> None:
    lakemoor.run(*stored.attach(), stored.create("u"), stored.create("v")).succeeded()
    with lakemoor.session(*Connection("hadoop", stored.warehouse, stored.store.options).attach("h")) as session:
        assert "s" in first_column(session.rows("SHOW SCHEMAS FROM h"))
        assert first_column(session.rows("SHOW TABLES FROM h.s")) == ["t", "u", "v"]
        assert first_column(session.rows("SELECT sum(id) FROM h.s.t")) == [6]


def test_a_missing_warehouse_is_an_error(lakemoor: Lakemoor, store: Store) -> None:
    warehouse = f"{store.root}/{unique('absent')}"
    lakemoor.run(*Connection("hadoop", warehouse, store.options).attach("h")).failed(warehouse)


def test_a_path_outside_any_catalog_uses_the_storage_section(lakemoor: Lakemoor, stored: Stored) -> None:
    lakemoor.configure(toml_table("storage", stored.store.options))
    assert lakemoor.column(stored.scan) == [6]


@guarded
def test_the_longest_scope_wins_over_a_shorter_one_and_the_storage_section(lakemoor: Lakemoor, stored: Stored) -> None:
    store = stored.store
    lakemoor.configure(toml_table("storage", store.wrong))
    wide = storage_secret("wide", store.wrong, f"{store.root}/")
    narrow = storage_secret("narrow", store.options, stored.warehouse)
    assert lakemoor.column(wide, narrow, stored.scan) == lakemoor.column(narrow, wide, stored.scan) == [6]


@guarded
def test_a_secret_serves_only_its_scope(lakemoor: Lakemoor, stored: Stored) -> None:
    store = stored.store
    lakemoor.configure(toml_table("storage", store.wrong))
    beside = storage_secret("beside", store.options, f"{stored.warehouse}/s/u")
    lakemoor.run(beside, stored.scan).failed(stored.warehouse, "[storage]").hides(*store.credentials)


@guarded
def test_a_storage_secret_serves_a_catalog(lakemoor: Lakemoor, stored: Stored) -> None:
    secret = storage_secret("files", stored.store.options, stored.warehouse)
    attach = f"ATTACH '{stored.warehouse}' AS h (TYPE hadoop, SECRET files)"
    assert lakemoor.column(secret, attach, "SELECT sum(id) FROM h.s.t") == [6]


@guarded
def test_a_refusal_names_the_file_and_the_source_but_no_credential(lakemoor: Lakemoor, stored: Stored) -> None:
    attach = stored.attach(options=stored.store.wrong)
    for statement in ("SELECT * FROM lake.s.t", stored.create("u")):
        outcome = lakemoor.run(*attach, statement).failed(stored.warehouse, "credentials")
        outcome.hides(*stored.store.credentials)
    tested = lakemoor.run(*attach, "TEST CATALOG lake").succeeded().hides(*stored.store.credentials)
    assert [row["step"] for row in tested.results[-1] if not row["ok"]] == ["read table metadata"]


@guarded
def test_the_log_of_queries_shows_no_credential(lakemoor: Lakemoor, stored: Stored) -> None:
    secret = storage_secret("files", stored.store.options, stored.warehouse)
    shown = ["SHOW SECRETS", "SELECT * FROM system.catalogs", "SELECT * FROM system.queries"]
    lakemoor.run(*stored.attach(), secret, *shown).succeeded().hides(*stored.store.credentials)


@guarded
def test_a_catalog_with_wrong_keys_gets_nothing_that_another_has_read(lakemoor: Lakemoor, stored: Stored) -> None:
    attach = [*stored.attach("allowed"), *stored.attach("denied", stored.store.wrong)]
    outcome = lakemoor.run(*attach, "SELECT sum(id) AS total FROM allowed.s.t", "SELECT count(*) FROM denied.s.t")
    assert outcome.failed(stored.warehouse).results[-1] == [{"total": 6}]


@pytest.mark.parametrize("store", ["hdfs"], indirect=True)
def test_hadoops_spellings_of_a_path(lakemoor: Lakemoor, stored: Stored, tmp_path: Path) -> None:
    default = f"<property><name>fs.defaultFS</name><value>{stored.store.root}</value></property>"
    (tmp_path / "core-site.xml").write_text(f"<configuration>{default}</configuration>")
    lakemoor.environment["HADOOP_CONF_DIR"] = str(tmp_path)
    for folder in (f"hdfs:/{stored.folder}", f"hdfs:///{stored.folder}", f"{stored.warehouse}/"):
        assert lakemoor.column(f"SELECT sum(id) FROM iceberg_scan('{folder}/s/t')") == [6]


def test_an_unknown_scheme_is_not_taken_for_a_local_folder(lakemoor: Lakemoor) -> None:
    lakemoor.run("CREATE TABLE t (id BIGINT) WITH (location = 'dbfs:/t')").failed("dbfs", "not supported")
