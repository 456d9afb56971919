"""What is particular to Unity Catalog, against a fake."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.fake_rest import READS, Proceed
from tests.support.fake_services import CLIENT, FakeUnity, unity_error
from tests.support.lake import ids, ids_in, local, write
from tests.support.lakemoor import Lakemoor
from tests.support.planner import Planner
from tests.support.server import Reply, Request, Server

SELECT = "SELECT id FROM fake.s.t"
POLICIES = {
    "row filter": {"row_filter": {"function_name": "main.s.only_mine", "input_column_names": ["id"]}},
    "mask": {"columns": [{"name": "id", "type_name": "LONG", "mask": {"function_name": "main.s.hide"}}]},
}


@pytest.fixture
def unity(tmp_path: Path) -> Iterator[FakeUnity]:
    with FakeUnity(tmp_path) as server:
        write(server.catalog, "s.t", ids([7]))
        yield server


def test_every_page_is_listed_past_empty_ones(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    unity.paged, unity.options = True, {}
    unity.catalog.create_namespace("empty")
    write(unity.catalog, "s.u", ids([1]))
    shows = ["SHOW SCHEMAS FROM fake", "SHOW TABLES FROM fake.s", "SHOW TABLES FROM fake.empty"]
    results = lakemoor.run(*unity.statements(), *shows).succeeded().results[2:]
    assert [[row["name"] for row in rows] for rows in results] == [["empty", "s"], ["t", "u"], []]


def test_a_repeated_page_token_is_an_error(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    unity.intercept("unity_tables", lambda *_: Reply.json({"next_page_token": "again"}))
    lakemoor.run(*unity.statements(), "SHOW TABLES FROM fake.s").failed("fake", "page token")


def test_every_format_is_listed_and_no_table_is_loaded(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    unity.details = {
        ("s", "clicks"): {"data_source_format": "DELTA"},
        ("s", "dump"): {"table_type": "EXTERNAL", "data_source_format": "CSV"},
        ("s", "recent"): {"table_type": "VIEW", "data_source_format": None},
        ("s", "z"): {"table_type": "NOT_INVENTED_YET", "data_source_format": "NOR_THIS", "more": [1]},
    }
    shown = {row["name"]: row["format"] for row in lakemoor.rows(*unity.statements(), "SHOW TABLES FROM fake.s")}
    assert shown == {"clicks": "delta", "dump": "csv", "recent": "view", "t": "iceberg", "z": "nor_this"}
    assert unity.counts()["load_table"] + unity.counts()["unity_table"] == 0


@pytest.mark.parametrize("statement", ["SELECT * FROM fake.s.clicks", "DROP TABLE fake.s.clicks PURGE"])
def test_a_delta_table_is_refused_by_its_format(lakemoor: Lakemoor, unity: FakeUnity, statement: str) -> None:
    unity.details["s", "clicks"] = {"data_source_format": "DELTA"}
    assert "delta" in lakemoor.run(*unity.statements(), statement).failed("clicks").stderr.lower()
    assert unity.counts()["drop_table"] == 0


def test_the_iceberg_copy_of_a_delta_table_is_not_read(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    properties = {"delta.universalFormat.enabledFormats": "iceberg"}
    unity.details["s", "t"] = {"data_source_format": "DELTA", "properties": properties}
    lakemoor.run(*unity.statements(), SELECT).failed("delta", "no location")


def test_the_kind_of_a_table_may_be_in_its_manifest(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    manifest = {"securable_kind": "TABLE_DELTA_ICEBERG_MANAGED"}
    unity.details["s", "t"] = {"data_source_format": "DELTA", "securable_kind_manifest": manifest}
    assert lakemoor.rows(*unity.statements(), "SHOW TABLES FROM fake.s") == [{"name": "t", "format": "iceberg"}]


def test_a_missing_table_and_a_missing_schema(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    lakemoor.run(*unity.statements(), "SELECT * FROM fake.s.absent").failed("absent", "not found")
    lakemoor.run(*unity.statements(), "SHOW TABLES FROM fake.absent").failed("absent", "not found")


def test_the_only_catalog_need_not_be_named(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    unity.options = {}
    assert lakemoor.column(*unity.statements(), SELECT) == [7]
    unity.catalogs.append("sandbox")
    lakemoor.run(*unity.statements()).failed("CATALOG", "main", "sandbox")


def test_an_unknown_catalog_is_not_an_empty_one(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    unity.options["CATALOG"] = "absent"
    lakemoor.run(*unity.statements()).failed("Failed to list namespaces", "absent", "does not exist")


def test_client_credentials_go_to_the_workspace(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    unity.secret = {"TYPE": "oauth2", **CLIENT}
    assert lakemoor.column(*unity.statements(), SELECT) == [7]
    assert [request.form["scope"] for request in unity.received("grant_token")] == ["all-apis"]


def test_requests_name_their_client(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    assert lakemoor.column(*unity.statements(), SELECT) == [7]
    assert {request.headers["User-Agent"].partition("/")[0] for _, request in unity.requests} == {"lakemoor"}


def test_a_redirect_to_a_login_page_is_not_followed(lakemoor: Lakemoor) -> None:
    paths = []
    with Server() as site:
        site.answer = lambda request: paths.append(request.path) or Reply(303, b"", {"Location": f"{site.url}/login"})
        lakemoor.run(f"ATTACH '{site.url}' AS c (TYPE unity, CATALOG 'main')").failed("303", "address")
    assert "/login" not in paths


def test_a_denial_gives_unitys_words_and_what_databricks_needs(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    unity.intercept("load_table", lambda *_: unity_error(403, "PERMISSION_DENIED", "User may not do that"))
    outcome = lakemoor.run(*unity.statements(), SELECT)
    outcome.failed("fake.s.t", "PERMISSION_DENIED", "User may not do that", "EXTERNAL USE SCHEMA", "external")


def test_the_open_server_has_another_path_and_only_reads(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    unity.base = f"{unity.api}/iceberg"
    unity.offer(*READS)
    assert lakemoor.column(*unity.statements(), SELECT) == [7]
    writes = ["INSERT INTO t VALUES (8)", "CREATE TABLE u (id INT)", "DROP TABLE t PURGE", "CREATE SCHEMA new"]
    for statement in writes:
        lakemoor.run(*unity.statements(), "USE fake.s", statement).failed("fake", "read-only")
    assert {request.method for _, request in unity.requests} == {"GET"}
    assert len(list(local(unity.catalog.load_table("s.t").location()).rglob("*.parquet"))) == 1


def test_listing_needs_no_iceberg_endpoint(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    unity.intercept("get_config", lambda *_: unity_error(403, "PERMISSION_DENIED", "External access is disabled"))
    assert lakemoor.column(*unity.statements(), "SHOW TABLES FROM fake.s") == ["t"]
    lakemoor.run(*unity.statements(), SELECT).failed("External access is disabled")


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("query", [SELECT, "SELECT count(*) FROM fake.s.t", 'SELECT * FROM fake.s."t$files"'])
def test_a_table_with_a_policy_is_refused(lakemoor: Lakemoor, unity: FakeUnity, policy: str, query: str) -> None:
    unity.details["s", "t"] = POLICIES[policy]
    lakemoor.run(*unity.statements(), query).failed("fake.s.t", policy)


def test_a_blank_manifest_list_is_a_policy_that_the_table_does_not_show(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    def withhold(_: Request, proceed: Proceed) -> Reply:
        body = json.loads(proceed().body)
        body["metadata"]["snapshots"][0]["manifest-list"] = ""
        return Reply.json(body)

    unity.intercept("load_table", withhold)
    lakemoor.run(*unity.statements(), "SELECT count(*) FROM fake.s.t").failed("fake.s.t", "policy")
    *_, last_step = lakemoor.rows(*unity.statements(), "TEST CATALOG fake")
    assert not last_step["ok"] and "policy" in last_step["message"]


def test_a_new_policy_holds_from_the_next_statement(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    unity.etags = True
    unity.intercept("load_table", lambda _, proceed: unity.details.update({("s", "t"): POLICIES["mask"]}) or proceed())
    unity.intercept("unity_table", lambda *_: Reply.json({"name": "t", "data_source_format": "ICEBERG"}), times=1)
    outcome = lakemoor.run(*unity.statements(), SELECT, SELECT).failed("mask")
    assert outcome.results[2:] == [[{"id": 7}]]


def test_a_table_whose_policies_cannot_be_seen_is_refused(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    unity.intercept("unity_table", lambda *_: unity_error(403, "PERMISSION_DENIED", "User may not look"))
    lakemoor.run(*unity.statements(), SELECT).failed("User may not look")


@pytest.mark.parametrize("policy", POLICIES)
def test_a_table_with_a_policy_is_read_as_the_server_plans(lakemoor: Lakemoor, unity: FakeUnity, policy: str) -> None:
    unity.details["s", "t"] = POLICIES[policy]
    Planner(unity, write(unity.catalog, "s.sanitised", ids([0])))
    assert lakemoor.column(*unity.statements(), SELECT) == [0]


def test_a_managed_table_is_dropped_only_with_purge(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    lakemoor.run(*unity.statements(), "DROP TABLE fake.s.t").failed("fake.s.t", "PURGE")
    assert ids_in(unity.catalog.load_table("s.t")) == [7]
    lakemoor.run(*unity.statements(), "DROP TABLE fake.s.t PURGE").succeeded()
    assert unity.catalog.list_tables("s") == []


def test_an_external_table_is_dropped_plainly(lakemoor: Lakemoor, unity: FakeUnity) -> None:
    unity.details["s", "t"] = {"table_type": "EXTERNAL"}
    lakemoor.run(*unity.statements(), "DROP TABLE fake.s.t").succeeded()
    assert [request.query.get("purgeRequested", "false") for request in unity.received("drop_table")] == ["false"]
