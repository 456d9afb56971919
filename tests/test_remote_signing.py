"""A REST catalog that signs each request to a real S3, and hands out no keys."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from pyiceberg.table import Table

from tests.support.fake_rest import READS, WRITES, FakeRest, error, refuse
from tests.support.lake import ids, ids_in, write
from tests.support.lakemoor import Lakemoor
from tests.support.s3_proxy import S3Proxy
from tests.support.server import Reply, Request, Server
from tests.support.testbed import S3, unique

DELEGATION = "X-Iceberg-Access-Delegation"
SUM = "SELECT sum(id) FROM fake.s.t"
LOGIN = "CREATE SECRET login (TYPE oauth2, CLIENT_ID 'app', CLIENT_SECRET 'client-secret')"


class _Unhashed(S3SigV4Auth):
    """A signer never sees the body."""

    def payload(self, _: AWSRequest) -> str:
        return "UNSIGNED-PAYLOAD"


def sign(request: Request, *_: object, move: tuple[str, str] = ("", "")) -> Reply:
    asked, s3 = json.loads(request.body), S3.of("S3")
    headers = {name: ",".join(values) for name, values in asked["headers"].items()}
    signed = AWSRequest(asked["method"], asked["uri"].replace(*move), headers)
    _Unhashed(Credentials(s3.key, s3.secret), "s3", asked["region"]).add_auth(signed)
    return Reply.json({"uri": signed.url, "headers": {name: [value] for name, value in signed.headers.items()}})


def signing(fake: FakeRest, config: dict[str, str] | None = None, unasked: bool = False, **more: object) -> None:
    s3 = S3.of("S3")
    usual = {"s3.remote-signing-enabled": "true", "s3.endpoint": s3.endpoint, "client.region": s3.region}

    def access(request: Request) -> dict[str, Any]:
        asked = unasked or request.headers[DELEGATION] == "remote-signing"
        named = {name.replace("_", "-"): value for name, value in more.items()}
        return {"config": usual | (config or {}), **named} if asked else {}

    fake.access = access


def signed(fake: FakeRest) -> list[dict[str, Any]]:
    return [json.loads(request.body) for request in fake.received("sign")]


@pytest.fixture
def fake(tmp_path: Path) -> Iterator[FakeRest]:
    with FakeRest(tmp_path, **S3.of("S3").pyiceberg) as server:
        signing(server)
        server.offer(*READS, *WRITES, "sign")
        server.intercept("sign", sign)
        yield server


@pytest.fixture(autouse=True)
def table(fake: FakeRest) -> Table:
    return write(fake.catalog, "s.t", ids([1, 2]), ids([3]), location=f"s3://lake/{unique('t')}/a b+c=ü")


def test_every_read_is_signed_by_the_catalog_and_not_by_our_keys(lakemoor: Lakemoor, fake: FakeRest) -> None:
    with S3Proxy(S3.of("S3").endpoint) as proxy:
        signing(fake, {"s3.endpoint": proxy.url}, unasked=True)
        assert lakemoor.column(fake.attach("S3_ACCESS_KEY 'ours'", "S3_SECRET_KEY 'wrong'"), SUM) == [6]
    assert len(signed(fake)) == len(proxy.accesses)
    assert {(each["method"], each["region"]) for each in signed(fake)} == {("GET", S3.of("S3").region)}
    assert not any("authorization" in map(str.lower, each["headers"]) for each in signed(fake))


def test_signing_is_asked_for_only_when_there_are_no_keys(lakemoor: Lakemoor, fake: FakeRest) -> None:
    # Some servers compare the whole header, and refuse a list.
    for options in ([S3.of("S3").attach_options], []):
        assert lakemoor.column(fake.attach(*options), SUM) == [6]
    asked = [request.headers[DELEGATION] for request in fake.received("load_table")]
    assert asked == ["vended-credentials", "vended-credentials", "remote-signing"]


def test_a_catalog_that_cannot_sign_is_asked_once_and_the_default_chain_serves(
    lakemoor: Lakemoor, fake: FakeRest
) -> None:
    s3, refusal = S3.of("S3"), error(400, "IllegalArgumentException", "remote signing is not supported")
    lakemoor.environment |= {"AWS_ACCESS_KEY_ID": s3.key, "AWS_SECRET_ACCESS_KEY": s3.secret}
    fake.intercept(
        "load_table", lambda request, proceed: refusal if "sign" in request.headers[DELEGATION] else proceed()
    )
    assert lakemoor.column(fake.attach(f"S3_ENDPOINT '{s3.endpoint}'"), SUM, SUM) == [6]
    assert fake.counts()["load_table"] == 3


def test_an_insert(lakemoor: Lakemoor, fake: FakeRest, table: Table) -> None:
    lakemoor.run(fake.attach(), "INSERT INTO fake.s.t VALUES (4)").succeeded()
    assert ids_in(table) == [1, 2, 3, 4]


def test_create_table_as_with_a_file_of_many_parts(lakemoor: Lakemoor, fake: FakeRest) -> None:
    settings = f"location = 's3://lake/{unique('u')}', 'write.parquet.compression-codec' = 'uncompressed'"
    settings += ", 'write.parquet.row-group-limit' = '1000'"
    rows = "SELECT id, repeat(CAST(id AS VARCHAR), 1000) AS filler FROM range(10000, 16000) AS r(id)"
    lakemoor.run(fake.attach(), f"CREATE TABLE fake.s.u WITH ({settings}) AS {rows}").succeeded()
    assert ids_in(fake.catalog.load_table("s.u")) == list(range(10000, 16000))
    assert any("partNumber=2" in each["uri"] for each in signed(fake))


def test_the_files_of_a_refused_commit_are_removed(lakemoor: Lakemoor, fake: FakeRest, table: Table) -> None:
    before = S3.of("S3").files(table.location())
    fake.intercept("commit", refuse(403, "ForbiddenException", "no commits"))
    lakemoor.run(fake.attach(), "INSERT INTO fake.s.t VALUES (4)").failed("no commits")
    assert S3.of("S3").files(table.location()) == before


def test_the_signers_uri_is_the_one_requested(lakemoor: Lakemoor, fake: FakeRest, dead_url: str) -> None:
    signing(fake, {"s3.endpoint": dead_url})
    fake.intercept("sign", lambda request, _: sign(request, move=(dead_url, S3.of("S3").endpoint)))
    assert lakemoor.column(fake.attach(), SUM) == [6]


def test_the_signing_configuration_is_passed_on(lakemoor: Lakemoor, fake: FakeRest) -> None:
    del fake.config["endpoints"]
    signing(fake, remote_signing_config={"properties": {"ticket": "42"}, "headers": {"X-Tenant": ["north"]}})
    assert lakemoor.column(fake.attach(), SUM) == [6]
    assert {each["properties"]["ticket"] for each in signed(fake)} == {"42"}
    assert {request.headers["X-Tenant"] for request in fake.received("sign")} == {"north"}


@pytest.mark.parametrize(
    ("config", "path"),
    [
        ({"signer.endpoint": "v1/sign/t"}, "/v1/sign/t"),
        ({"signer.endpoint": "URL/elsewhere"}, "/elsewhere"),
        ({"signer.uri": "URL/signer/", "signer.endpoint": "v1/sign/t"}, "/signer/v1/sign/t"),
        ({"s3.signer.uri": "URL/signer", "s3.signer.endpoint": "v1/sign/t"}, "/signer/v1/sign/t"),
        ({"s3.signer.uri": "URL/signer"}, "/signer/v1/aws/s3/sign"),
    ],
    ids=["relative", "absolute", "with-base", "s3-spelling", "base-only"],
)
def test_an_older_server_names_its_signer(
    lakemoor: Lakemoor, fake: FakeRest, config: dict[str, str], path: str
) -> None:
    signing(fake, {key: value.replace("URL", fake.url) for key, value in config.items()})
    fake.intercept("unknown", sign)
    assert lakemoor.column(fake.attach(), SUM) == [6]
    assert {request.path for _, request in fake.requests if request.method == "POST"} == {path}


@pytest.mark.parametrize("lists_endpoints", [True, False])
def test_an_older_server_that_names_no_signer(lakemoor: Lakemoor, fake: FakeRest, lists_endpoints: bool) -> None:
    fake.offer(*READS)
    if not lists_endpoints:
        del fake.config["endpoints"]
    fake.intercept("sign", lambda *_: Reply(404))
    fake.intercept("unknown", sign)
    assert lakemoor.column(fake.attach(), SUM) == [6]
    assert {request.path for request in fake.received("unknown")} == {"/v1/aws/s3/sign"}


def test_the_signer_gets_the_catalogs_token_and_it_is_renewed(lakemoor: Lakemoor, fake: FakeRest) -> None:
    signing(fake, unasked=True)
    fake.intercept("load_table", lambda _, proceed: fake.tokens.clear() or proceed())
    assert lakemoor.column(LOGIN, fake.attach("SECRET login"), SUM) == [6]
    assert fake.counts()["grant_token"] == 2


def test_a_shared_token_is_not_sent_to_a_signer_outside_its_scope(lakemoor: Lakemoor, fake: FakeRest) -> None:
    lakemoor.configure(f'[secrets.login]\ntype = "bearer"\ntoken = "shared-token"\nscope = "{fake.url}"')
    seen = []
    with Server() as other:
        other.answer = lambda request: seen.append(request) or sign(request)
        signing(fake, {"signer.endpoint": f"{other.url}/sign"})
        lakemoor.run(fake.attach("SECRET login"), SUM).failed("outside the scope of secret")
    assert seen == []


def test_a_refusing_signer_is_not_bypassed(lakemoor: Lakemoor, fake: FakeRest) -> None:
    signing(fake, unasked=True)
    fake.intercept("sign", refuse(403, "ForbiddenException", "not this file"))
    lakemoor.run(fake.attach(S3.of("S3").attach_options), SUM).failed("s3://lake/", "403", "not this file")
    assert fake.counts()["sign"] <= 2


@pytest.mark.parametrize(
    "reply",
    [{"headers": {}}, {"uri": "not a uri", "headers": {}}, {"uri": "URI", "headers": {"Authorization": ["a\nb"]}}],
    ids=["no-uri", "bad-uri", "bad-header"],
)
def test_a_malformed_signature_is_an_error(lakemoor: Lakemoor, fake: FakeRest, reply: dict[str, Any]) -> None:
    fake.intercept("sign", lambda *_: Reply(200, json.dumps(reply).replace("URI", S3.of("S3").endpoint).encode()))
    lakemoor.run(fake.attach(), SUM).failed("s3://lake/", "sign")


def test_signing_can_be_turned_off(lakemoor: Lakemoor, fake: FakeRest) -> None:
    assert lakemoor.column(fake.attach("VENDED_CREDENTIALS false", S3.of("S3").attach_options), SUM) == [6]
    assert signed(fake) == []
