"""A real REST catalog that demands tokens from a real OpenID provider."""

import time

import requests

from tests.support.lakemoor import TIMEOUT, Lakemoor, cells
from tests.support.testbed import S3, setting, unique


def attach() -> str:
    storage = S3.of("REST_AUTH_S3").attach_options
    return f"ATTACH '{setting('REST_AUTH')}' AS guarded (TYPE iceberg_rest, SECRET login, {storage})"


def oauth2(secret: str) -> str:
    client = f"CLIENT_ID '{setting('KEY')}', CLIENT_SECRET '{secret}'"
    return f"CREATE SECRET login (TYPE oauth2, {client}, TOKEN_URL '{setting('OIDC')}/token', OAUTH2_SCOPE 'catalog')"


def outlive_current_tokens() -> None:
    """Takes a new token and waits until the catalog refuses it, and so every older one."""
    form = {"grant_type": "client_credentials", "scope": "catalog"}
    grant = requests.post(f"{setting('OIDC')}/token", form, auth=(setting("KEY"), setting("SECRET"))).json()
    assert grant["expires_in"] < TIMEOUT, "start the testbed with a small TESTBED_TOKEN_SECONDS, as tests/run does"
    time.sleep(grant["expires_in"] + 1)
    headers = {"Authorization": f"Bearer {grant['access_token']}"}
    assert requests.get(f"{setting('REST_AUTH')}/v1/namespaces", headers=headers).status_code == 403


def test_an_oauth2_token_is_renewed(lakemoor: Lakemoor) -> None:
    schema = unique("s")
    with lakemoor.session(oauth2(setting("SECRET")), attach(), f"CREATE SCHEMA guarded.{schema}") as session:
        session.rows(f"CREATE TABLE guarded.{schema}.t (id BIGINT) WITH (location = 's3://lake/{schema}/t')")
        session.rows(f"INSERT INTO guarded.{schema}.t VALUES (1)")
        outlive_current_tokens()
        assert schema in cells(session.rows("SHOW SCHEMAS FROM guarded"))
        assert session.rows(f"SELECT id FROM guarded.{schema}.t") == [{"id": 1}]


def test_a_wrong_client_secret(lakemoor: Lakemoor) -> None:
    outcome = lakemoor.run(oauth2("not-the-client-secret"), attach())
    outcome.failed("Failed to list namespaces", "guarded", "invalid_client").hides("not-the-client-secret")


def test_a_wrong_token(lakemoor: Lakemoor) -> None:
    outcome = lakemoor.run("CREATE SECRET login (TYPE bearer, TOKEN 'not-the-token')", attach())
    outcome.failed("Failed to list namespaces", "guarded", "403", "Access Denied").hides("not-the-token")


def test_no_token(lakemoor: Lakemoor) -> None:
    outcome = lakemoor.run(f"ATTACH '{setting('REST_AUTH')}' AS guarded (TYPE iceberg_rest)")
    outcome.failed("Failed to list namespaces", "guarded", "403")
