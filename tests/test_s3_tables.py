"""What is particular to Amazon S3 Tables, against a fake that checks signatures."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.fake_rest import refuse
from tests.support.fake_services import FakeS3Tables
from tests.support.lake import ids, ids_in, local, write
from tests.support.lakemoor import Lakemoor
from tests.support.s3_proxy import S3Proxy
from tests.support.server import Reply, Server
from tests.support.sigv4 import verify
from tests.support.testbed import S3, unique

SELECT = "SELECT id FROM fake.s.t"
FAR_AWAY = "2099-01-01T00:00:00Z"


@pytest.fixture
def service(tmp_path: Path) -> Iterator[FakeS3Tables]:
    with FakeS3Tables(tmp_path, **S3.of("S3").pyiceberg) as server:
        write(server.catalog, "s.t", ids([7]))
        yield server


def test_the_arn_gives_the_warehouse_the_region_and_the_prefix(lakemoor: Lakemoor, service: FakeS3Tables) -> None:
    lakemoor.environment["AWS_REGION"] = "us-west-2"
    assert lakemoor.column(*service.statements(), SELECT) == [7]
    assert [request.query for request in service.received("get_config")] == [{"warehouse": service.location}]
    (load,) = service.received("load_table")
    assert load.path.startswith("/iceberg/v1/arn%3Aaws%3As3tables%3Aeu-west-1%3A111122223333%3Abucket%2Fsales/")


def test_the_arn_may_be_an_option(lakemoor: Lakemoor, service: FakeS3Tables) -> None:
    secret, attach = service.statements(f"TABLE_BUCKET_ARN '{service.location}'")
    assert lakemoor.column(secret, attach.replace(service.location, "", 1), SELECT) == [7]


@pytest.mark.parametrize("location", ["", "sales", "arn:aws:s3:::sales"])
def test_what_is_no_table_bucket_arn_is_refused(lakemoor: Lakemoor, service: FakeS3Tables, location: str) -> None:
    service.location = location
    assert "arn" in lakemoor.run(*service.statements()).failed().stderr.lower()
    assert service.requests == []


def test_an_endpoint_without_the_iceberg_path(lakemoor: Lakemoor, service: FakeS3Tables) -> None:
    service.base = ""
    assert lakemoor.column(*service.statements(), SELECT) == [7]


def test_the_default_chain_signs(lakemoor: Lakemoor, service: FakeS3Tables) -> None:
    lakemoor.environment |= {"AWS_ACCESS_KEY_ID": service.KEY, "AWS_SECRET_ACCESS_KEY": service.SECRET_KEY}
    attach = f"ATTACH '{service.location}' AS fake (TYPE s3tables, ENDPOINT_URL '{service.url}')"
    assert lakemoor.column(attach, SELECT) == [7]


def test_temporary_keys_that_have_lapsed_are_renewed(lakemoor: Lakemoor, service: FakeS3Tables) -> None:
    service.keys = {"ASIAFIRST": "secret-key", "ASIASECOND": "secret-key"}
    waiting, lease = iter(service.keys), {"SecretAccessKey": "secret-key", "Token": "t", "Expiration": FAR_AWAY}
    lapsed = Reply.json({"message": "The security token included in the request is expired"}, 403)
    lapsed.headers["x-amzn-ErrorType"] = "ExpiredTokenException"
    service.intercept("load_table", lambda *_: lapsed, times=1)
    with Server() as container:
        container.answer = lambda _: Reply.json({"AccessKeyId": next(waiting), **lease})
        lakemoor.environment["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = container.url
        attach = f"ATTACH '{service.location}' AS fake (TYPE s3tables, ENDPOINT_URL '{service.url}')"
        assert lakemoor.column(attach, SELECT) == [7]
    assert [verify(request, service.keys).key for request in service.received("load_table")] == list(service.keys)


def test_a_wrong_key_is_explained_and_not_shown(lakemoor: Lakemoor, service: FakeS3Tables) -> None:
    service.secret["SECRET_ACCESS_KEY"] = "not-the-secret-key"
    outcome = lakemoor.run(*service.statements())
    outcome.failed("403", "signature we calculated", service.REGION, "credentials:", "login")
    outcome.hides("not-the-secret-key")


def test_files_are_read_with_the_catalogs_keys_in_its_region(lakemoor: Lakemoor, service: FakeS3Tables) -> None:
    s3 = S3.of("S3")
    write(service.catalog, "s.remote", ids([8]), location=f"s3://lake/{unique('t')}")
    service.keys = {s3.key: s3.secret}
    service.secret |= {"ACCESS_KEY_ID": s3.key, "SECRET_ACCESS_KEY": s3.secret}
    with S3Proxy(s3.endpoint) as proxy:
        statements = service.statements(f"S3_ENDPOINT '{proxy.url}'")
        assert lakemoor.column(*statements, "SELECT id FROM fake.s.remote") == [8]
    assert {(access.key, access.region) for access in proxy.accesses} == {(s3.key, service.REGION)}


def test_create_table_as_is_a_create_and_an_insert(lakemoor: Lakemoor, service: FakeS3Tables) -> None:
    assert lakemoor.rows(*service.statements(), f"CREATE TABLE fake.s.copy AS {SELECT}") == [{"count": 1}]
    assert ids_in(service.catalog.load_table("s.copy")) == [7]
    (create,) = (json.loads(request.body) for request in service.received("create_table"))
    assert not create.get("stage-create") and "location" not in create


def test_a_create_table_as_whose_commit_is_refused_leaves_no_table(lakemoor: Lakemoor, service: FakeS3Tables) -> None:
    service.intercept("commit", refuse(403, "ForbiddenException", "no commits"))
    lakemoor.run(*service.statements(), f"CREATE TABLE fake.s.copy AS {SELECT}").failed("no commits")
    assert service.catalog.list_tables("s") == [("s", "t")]


def test_a_create_table_as_that_may_have_landed_is_not_purged(lakemoor: Lakemoor, service: FakeS3Tables) -> None:
    service.intercept("commit", refuse(500, "CommitStateUnknownException", "unknown"))
    lakemoor.run(*service.statements(), f"CREATE TABLE fake.s.copy AS {SELECT}").failed("copy")
    assert service.counts()["drop_table"] == 0


def test_a_create_table_as_that_loses_the_name_purges_nothing(lakemoor: Lakemoor, service: FakeS3Tables) -> None:
    service.intercept("create_table", lambda _, proceed: write(service.catalog, "s.raced", ids([1])) and proceed())
    lakemoor.run(*service.statements(), f"CREATE TABLE fake.s.raced AS {SELECT}").failed("raced", "already exists")
    assert ids_in(service.catalog.load_table("s.raced")) == [1]


def test_a_table_is_dropped_only_with_purge(lakemoor: Lakemoor, service: FakeS3Tables) -> None:
    folder = local(service.catalog.load_table("s.t").location())
    lakemoor.run(*service.statements(), "DROP TABLE fake.s.t").failed("fake.s.t", "PURGE")
    assert service.counts()["drop_table"] == 0
    lakemoor.run(*service.statements(), "DROP TABLE fake.s.t PURGE").succeeded()
    assert (service.catalog.list_tables("s"), list(folder.rglob("*.parquet"))) == ([], [])


@pytest.mark.parametrize(("bucket", "allowed"), [("sales", True), ("sale", False), ("sales-eu", False)])
def test_a_shared_secret_serves_only_its_buckets(
    lakemoor: Lakemoor, service: FakeS3Tables, bucket: str, allowed: bool
) -> None:
    lakemoor.configure(f"""
[secrets.login]
type = "aws"
access_key_id = "{service.KEY}"
secret_access_key = "{service.SECRET_KEY}"
scope = ["{service.location.replace("sales", bucket)}", "{service.url}"]
""")
    outcome = lakemoor.run(service.attach(), SELECT)
    if allowed:
        assert outcome.succeeded().results[-1] == [{"id": 7}]
    else:
        outcome.failed("outside the scope of secret", "login")
        assert service.requests == []
