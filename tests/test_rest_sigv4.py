"""`AUTH sigv4` on a REST catalog: a real one, and a fake that shows who signed."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support import sigv4
from tests.support.fake_rest import FakeRest, error
from tests.support.lake import ids, ids_in, write
from tests.support.lakemoor import Lakemoor
from tests.support.server import Reply, Request
from tests.support.sigv4 import Signer
from tests.support.testbed import S3, setting, unique

KEYS = {"AKIAOURS": "our-secret-key"}
SECRET = "CREATE SECRET login (TYPE aws, ACCESS_KEY_ID 'AKIAOURS', SECRET_ACCESS_KEY 'our-secret-key'{})"
SELECT = "SELECT id FROM fake.s.t"


class SignedRest(FakeRest):
    def signers(self) -> set[Signer]:
        return {sigv4.verify(request, KEYS) for _, request in self.requests}

    def _refusal(self, _: str, request: Request) -> Reply | None:
        try:
            sigv4.verify(request, KEYS)
        except sigv4.BadSignature as failure:
            token = request.headers.get("X-Amz-Security-Token")
            return error(403, "InvalidSignatureException", f"{failure}; the token was {token}")
        return None


@pytest.fixture
def fake(tmp_path: Path) -> Iterator[SignedRest]:
    with SignedRest(tmp_path) as server:
        write(server.catalog, "s.t", ids([7]))
        yield server


def attach_real(secret_key: str) -> list[str]:
    keys = f"ACCESS_KEY_ID '{setting('KEY')}', SECRET_ACCESS_KEY '{secret_key}'"
    signing = f"AUTH sigv4, SIGNING_NAME 's3tables', REGION '{setting('REGION')}', SECRET login"
    storage = f"S3_ENDPOINT '{S3.of('REST_AUTH_S3').endpoint}'"
    return [
        f"CREATE SECRET login (TYPE aws, {keys})",
        f"ATTACH '{setting('REST_AUTH')}' AS signed (TYPE iceberg_rest, {signing}, {storage})",
    ]


def test_a_real_catalog_and_its_storage_take_the_secrets_keys(lakemoor: Lakemoor) -> None:
    schema = unique("s")
    statements = [
        f"CREATE SCHEMA signed.{schema}",
        f"CREATE TABLE signed.{schema}.t (id BIGINT) WITH (location = 's3://lake/{schema}/t')",
        f"INSERT INTO signed.{schema}.t VALUES (1)",
        f"SELECT id FROM signed.{schema}.t",
    ]
    assert lakemoor.column(*attach_real(setting("SECRET")), *statements) == [1]


def test_a_real_catalog_refuses_a_wrong_key(lakemoor: Lakemoor) -> None:
    outcome = lakemoor.run(*attach_real("not-the-secret-key"))
    outcome.failed("Failed to list namespaces", "403", "login", setting("REGION")).hides("not-the-secret-key")


@pytest.mark.parametrize(
    ("in_secret", "options", "signer"),
    [
        ("", ["REGION 'eu-west-1'"], Signer("AKIAOURS", "eu-west-1", "execute-api")),
        (", REGION 'eu-west-2'", ["SIGNING_NAME 'glue'"], Signer("AKIAOURS", "eu-west-2", "glue")),
        (", REGION 'eu-west-2'", ["REGION 'eu-west-1'"], Signer("AKIAOURS", "eu-west-1", "execute-api")),
    ],
    ids=["defaults", "secrets-region", "options-region"],
)
def test_reads_and_writes_are_signed(
    lakemoor: Lakemoor, fake: SignedRest, in_secret: str, options: list[str], signer: Signer
) -> None:
    attach = fake.attach("AUTH sigv4", "SECRET login", *options)
    lakemoor.run(SECRET.format(in_secret), attach, "INSERT INTO fake.s.t VALUES (8)").succeeded()
    assert ids_in(fake.catalog.load_table("s.t")) == [7, 8]
    assert fake.signers() == {signer}


def test_the_default_chain_gives_the_keys_and_the_region(lakemoor: Lakemoor, fake: SignedRest) -> None:
    keys = {"AWS_ACCESS_KEY_ID": "AKIAOURS", "AWS_SECRET_ACCESS_KEY": "our-secret-key", "AWS_SESSION_TOKEN": "a/b+c="}
    lakemoor.environment |= keys | {"AWS_REGION": "ap-south-1"}
    assert lakemoor.column(fake.attach("AUTH sigv4"), SELECT) == [7]
    assert fake.signers() == {Signer("AKIAOURS", "ap-south-1", "execute-api")}
    assert {request.headers["X-Amz-Security-Token"] for _, request in fake.requests} == {"a/b+c="}


def test_encoded_paths_and_queries_are_signed_as_they_are_sent(lakemoor: Lakemoor, fake: SignedRest) -> None:
    fake.paged, fake.prefix, fake.config["overrides"] = True, "a%3Ab/c", {"prefix": "a%3Ab/c"}
    fake.catalog.create_namespace("s.a b+ü")
    write(fake.catalog, "s.a b+ü.x/y*", ids([8]), location=f"{fake.catalog.properties['warehouse']}/t")
    attach = fake.attach("AUTH sigv4", "SECRET login", "REGION 'eu-west-1'", "WAREHOUSE '1:a/b c'")
    statements = ["SHOW SCHEMAS FROM fake", 'SHOW TABLES FROM fake.s."a b+ü"', 'SELECT id FROM fake.s."a b+ü"."x/y*"']
    assert lakemoor.column(SECRET.format(""), attach, *statements) == [8]


def test_a_refusal_hides_the_session_token(lakemoor: Lakemoor, fake: SignedRest) -> None:
    secret = SECRET.format(", SESSION_TOKEN 'our-session-token'").replace("our-secret-key", "another-key")
    outcome = lakemoor.run(secret, fake.attach("AUTH sigv4", "SECRET login", "REGION 'eu-west-1'"))
    outcome.failed("InvalidSignatureException", "eu-west-1").hides("another-key", "our-session-token")


def test_without_keys_nothing_is_sent(lakemoor: Lakemoor, fake: SignedRest) -> None:
    lakemoor.run(fake.attach("AUTH sigv4", "REGION 'eu-west-1'")).failed('step "authenticate" failed', "default chain")
    assert fake.requests == []


def test_a_token_cannot_sign(lakemoor: Lakemoor, fake: SignedRest) -> None:
    secret = "CREATE SECRET login (TYPE bearer, TOKEN 'a-token')"
    lakemoor.run(secret, fake.attach("AUTH sigv4", "SECRET login", "REGION 'eu-west-1'")).failed("sigv4", "aws")
    assert fake.requests == []
