"""Delta tables in Unity Catalog, against a fake: temporary credentials, and commits that only the catalog knows."""

import json
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from tests.support.azurite import Azurite, EntraGateway
from tests.support.delta import Delta
from tests.support.entries import copy_files, upload
from tests.support.fake_delta_services import DeltaUnity
from tests.support.fake_gcs import FakeGcs
from tests.support.fake_rest import refuse
from tests.support.fake_services import unity_error
from tests.support.lake import ids
from tests.support.lakemoor import Lakemoor, first_column
from tests.support.remote_table import put_blob
from tests.support.s3_proxy import Access, S3Proxy, refusal
from tests.support.server import Reply
from tests.support.testbed import S3, unique

SELECT = "SELECT id FROM fake.s.t ORDER BY id"
MANAGED = {"table_type": "MANAGED", "properties": {"delta.feature.catalogManaged": "supported"}}


@pytest.fixture
def unity(tmp_path: Path) -> Iterator[DeltaUnity]:
    with DeltaUnity(tmp_path) as server:
        yield server


@pytest.fixture
def table(tmp_path: Path) -> Delta:
    """Version n adds the id n."""
    return Delta(tmp_path / "t", *(ids([n]) for n in range(4)))


def stage(table: Delta, version: int, as_version: int | None = None) -> Path:
    """Takes a commit out of the log."""
    number = version if as_version is None else as_version
    staged = table.log / "_staged_commits" / f"{number:020}.{uuid.uuid4()}.json"
    staged.parent.mkdir(exist_ok=True)
    return table.commit_file(version).rename(staged)


class TestKeysForS3:
    """The user has working keys too, which must never be used."""

    @pytest.fixture(autouse=True)
    def _keys(self, unity: DeltaUnity, table: Delta) -> Iterator[None]:
        self.issued: list[dict[str, str]] = []
        unity.add(upload(table.folder))
        unity.vend = self._vend
        with S3Proxy(S3.of("S3").endpoint) as self.proxy:
            self.attach = unity.statements(replace(S3.of("S3"), endpoint=self.proxy.url).attach_options)
            yield

    def _vend(self) -> dict[str, Any]:
        keys = S3.of("S3").temporary_keys()
        self.issued.append({name.removeprefix("s3.").replace("-", "_"): value for name, value in keys.items()})
        return {"aws_temp_credentials": self.issued[-1]}

    def _used_only_issued_keys(self) -> bool:
        return self.proxy.keys_for("") <= {keys["access_key_id"] for keys in self.issued}

    @pytest.mark.parametrize("api", ["2.1", "2.0"])
    def test_they_read_the_log_and_the_data(self, lakemoor: Lakemoor, unity: DeltaUnity, api: str) -> None:
        unity.credentials_api = f"/api/{api}/unity-catalog"
        assert lakemoor.column(*self.attach, SELECT) == [0, 1, 2, 3]
        assert self._used_only_issued_keys()
        assert [json.loads(request.body)["operation"] for request in unity.received("table_credentials")] == ["READ"]

    def test_columns_come_from_the_log(self, lakemoor: Lakemoor) -> None:
        assert lakemoor.column(*self.attach, "DESCRIBE fake.s.t") == ["id"]
        assert self._used_only_issued_keys()

    def test_they_are_renewed_when_they_lapse_in_a_scan(self, lakemoor: Lakemoor) -> None:
        def lapse(access: Access) -> Reply | None:
            lapsed = access.path.endswith(".parquet") and access.key == self.issued[0]["access_key_id"]
            return refusal(400, "ExpiredToken") if lapsed else None

        self.proxy.gate = lapse
        assert lakemoor.column(*self.attach, SELECT) == [0, 1, 2, 3]
        assert len(self.issued) == 2

    def test_a_refusal_by_the_store_does_not_show_them(self, lakemoor: Lakemoor) -> None:
        self.proxy.gate = lambda _: refusal(403, "AccessDenied")
        outcome = lakemoor.run(*self.attach, SELECT).failed("fake.s.t")
        outcome.hides(*(keys[name] for keys in self.issued for name in ("secret_access_key", "session_token")))
        assert self._used_only_issued_keys()

    @pytest.mark.parametrize("query", [SELECT, "SELECT count(*) FROM fake.s.t"])
    def test_a_denial_is_final(self, lakemoor: Lakemoor, unity: DeltaUnity, query: str) -> None:
        unity.intercept("table_credentials", lambda *_: unity_error(403, "PERMISSION_DENIED", "User may not do that"))
        lakemoor.run(*self.attach, query).failed("fake.s.t", "User may not do that", "EXTERNAL USE SCHEMA")
        assert self.proxy.accesses == []

    def test_a_table_that_vanished_is_not_a_missing_route(self, lakemoor: Lakemoor, unity: DeltaUnity) -> None:
        unity.intercept("table_credentials", lambda *_: unity_error(404, "TABLE_DOES_NOT_EXIST", "It was dropped"))
        lakemoor.run(*self.attach, SELECT).failed("fake.s.t")
        assert self.proxy.accesses == []

    @pytest.mark.parametrize("query", [SELECT, "SELECT count(*) FROM fake.s.t"])
    def test_a_table_with_a_row_filter_is_refused(self, lakemoor: Lakemoor, unity: DeltaUnity, query: str) -> None:
        unity.details[unity.TABLE]["row_filter"] = {"function_name": "main.s.mine", "input_column_names": ["id"]}
        lakemoor.run(*self.attach, query).failed("fake.s.t", "row filter")
        assert self.proxy.accesses == []

    def test_they_read_staged_commits(self, lakemoor: Lakemoor, unity: DeltaUnity, table: Delta) -> None:
        table.use_in_commit_timestamps(10, 20, 30, 40, features=["catalogManaged"])
        unity.ratify(3, stage(table, 3))
        unity.add(upload(table.folder), **MANAGED)
        assert lakemoor.column(*self.attach, SELECT) == [0, 1, 2, 3]
        assert self._used_only_issued_keys()


@pytest.mark.parametrize("kind", ["sas", "entra"])
def test_a_token_for_azure(lakemoor: Lakemoor, unity: DeltaUnity, table: Delta, kind: str) -> None:
    azurite, name = Azurite.ready(), unique("t")
    copy_files(table.folder, name, partial(put_blob, azurite))
    unity.add(f"abfss://lake@{azurite.account}.dfs.core.windows.net/{name}")
    unity.vend = {
        "sas": lambda: {"azure_user_delegation_sas": {"sas_token": azurite.sas("rl")}},
        "entra": lambda: {"azure_aad": {"aad_token": "token-of-the-principal"}},
    }[kind]
    with EntraGateway(azurite) as gateway:
        endpoint = (azurite if kind == "sas" else gateway).endpoint
        assert lakemoor.column(*unity.statements(f"AZURE_ENDPOINT '{endpoint}'"), SELECT) == [0, 1, 2, 3]


def test_a_token_for_google(lakemoor: Lakemoor, unity: DeltaUnity, table: Delta) -> None:
    with FakeGcs() as gcs:
        copy_files(table.folder, "t", gcs.objects.__setitem__)
        gcs.tokens = {"vended-token"}
        unity.add("gs://lake/t")
        unity.vend = lambda: {"gcp_oauth_token": {"oauth_token": "vended-token"}}
        assert lakemoor.column(*unity.statements(f"GCS_ENDPOINT '{gcs.url}'"), SELECT) == [0, 1, 2, 3]


def test_the_open_servers_local_table_needs_none(lakemoor: Lakemoor, unity: DeltaUnity, table: Delta) -> None:
    unity.add(f"{table.folder.as_uri()}/")
    assert lakemoor.column(*unity.statements(), SELECT) == [0, 1, 2, 3]
    lakemoor.run(*unity.statements(), "INSERT INTO fake.s.t VALUES (4)").failed("fake.s.t")


class TestCatalogManaged:
    @pytest.fixture(autouse=True)
    def _managed(self, unity: DeltaUnity, table: Delta) -> None:
        table.use_in_commit_timestamps(10, 20, 30, 40, features=["catalogManaged"])
        unity.add(table.folder.as_uri(), **MANAGED)
        unity.latest_version = 3

    def test_everything_is_published(self, lakemoor: Lakemoor, unity: DeltaUnity) -> None:
        assert lakemoor.column(*unity.statements(), SELECT) == [0, 1, 2, 3]

    def test_each_statement_takes_the_newest_commits(self, lakemoor: Lakemoor, unity: DeltaUnity, table: Delta) -> None:
        second, third = stage(table, 2), stage(table, 3)
        unity.ratify(2, second)
        with lakemoor.session(*unity.statements()) as session:
            assert first_column(session.rows(SELECT)) == [0, 1, 2]
            unity.ratify(3, third)
            assert first_column(session.rows(SELECT)) == [0, 1, 2, 3]
            second.rename(table.commit_file(2))
            unity.commits.pop()
            assert first_column(session.rows(SELECT)) == [0, 1, 2, 3]

    def test_a_commit_that_lost_its_race_is_left_out(self, lakemoor: Lakemoor, unity: DeltaUnity, table: Delta) -> None:
        stage(table, 2)
        unity.ratify(2, stage(table, 3, as_version=2))
        assert lakemoor.column(*unity.statements(), SELECT) == [0, 1, 3]

    def test_the_catalogs_file_wins_over_a_published_one(
        self, lakemoor: Lakemoor, unity: DeltaUnity, table: Delta
    ) -> None:
        unity.ratify(2, stage(table, 3, as_version=2))
        assert lakemoor.column(*unity.statements(), SELECT) == [0, 1, 3]

    def test_a_version_above_the_catalogs_is_left_out(self, lakemoor: Lakemoor, unity: DeltaUnity) -> None:
        unity.latest_version = 1
        assert lakemoor.column(*unity.statements(), SELECT) == [0, 1]
        lakemoor.run(*unity.statements(), "FROM fake.s.t FOR VERSION AS OF 2").failed("fake.s.t")

    @pytest.mark.parametrize("clause", ["VERSION AS OF 2", "TIMESTAMP AS OF TIMESTAMP '1970-01-01 00:00:35'"])
    def test_time_travel_reaches_staged_commits(
        self, lakemoor: Lakemoor, unity: DeltaUnity, table: Delta, clause: str
    ) -> None:
        for version in (2, 3):
            unity.ratify(version, stage(table, version))
        assert lakemoor.column(*unity.statements(), f"FROM fake.s.t FOR {clause} ORDER BY id") == [0, 1, 2]

    def test_a_version_that_nobody_has_is_an_error(self, lakemoor: Lakemoor, unity: DeltaUnity, table: Delta) -> None:
        stage(table, 3)
        lakemoor.run(*unity.statements(), SELECT).failed("fake.s.t")

    def test_a_missing_staged_file_is_named(self, lakemoor: Lakemoor, unity: DeltaUnity, table: Delta) -> None:
        unity.ratify(3, staged := stage(table, 3))
        staged.unlink()
        lakemoor.run(*unity.statements(), SELECT).failed(staged.name)

    def test_an_outage_is_not_an_older_table(self, lakemoor: Lakemoor, unity: DeltaUnity) -> None:
        unity.intercept("delta_table", refuse(503, "InternalServerErrorException", "repairs", **{"Retry-After": "0"}))
        lakemoor.run(*unity.statements(), SELECT).failed("fake.s.t", "repairs")

    def test_a_listing_that_omits_the_feature_gives_no_older_table(
        self, lakemoor: Lakemoor, unity: DeltaUnity, table: Delta
    ) -> None:
        unity.ratify(3, stage(table, 3))
        unity.details[unity.TABLE]["properties"] = {}
        outcome = lakemoor.run(*unity.statements(), SELECT)
        assert outcome.status == 1 or first_column(outcome.results[-1]) == [0, 1, 2, 3]
